//! Random columns, each as plain values and as an Arrow array.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringArray, UInt64Array,
};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use fastrand::Rng;

/// A value with its spelling, and its number if it has one.
#[derive(Debug, Clone, PartialEq)]
pub struct Cell {
    pub text: String,
    pub number: Option<f64>,
    /// Its place in the order of a column that is not text.
    pub order: i128,
    pub family: Family,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Family {
    Text,
    Number,
    Date,
    Boolean,
}

pub struct Column {
    pub cells: Vec<Option<Cell>>,
    pub array: ArrayRef,
}

/// The reference knows which of these are emails, dates, numbers and so on by these lists alone.
pub const EMAILS: [&str; 3] = ["ada@example.com", "b.c@mail.example.org", "zoë@example.net"];
pub const DATES: [&str; 2] = ["2024-02-29", "31 Jan 1999"];
pub const NUMBERS: [&str; 3] = ["12", "-0.5", "1e-3"];
pub const MISSING: [&str; 4] = ["", "  ", "N/A", " null"];
const OTHERS: [&str; 8] = [
    "2021-02-30",
    "12a",
    "Zoë",
    "日本語",
    "tab\there",
    "del\x7F\t",
    "M64 1se",
    "a much longer text than a view holds",
];

fn text(rng: &mut Rng, email_share: u8) -> String {
    match rng.u8(..100) {
        share if share < email_share => rng.choice(EMAILS).unwrap().into(),
        _ if rng.u8(..4) == 0 => {
            (0..rng.usize(1..20)).map(|_| rng.choice(['q', 'Z', '_', 'é']).unwrap()).collect()
        }
        _ => rng.choice([&DATES[..], &NUMBERS, &MISSING, &OTHERS].concat()).unwrap().into(),
    }
}

/// Columns of every family and encoding. Each array is a slice that starts past its first row.
pub fn all(rng: &mut Rng, rows: usize) -> Vec<Column> {
    let null_share = rng.choice([0, 0, 20, 20, 100]).unwrap();
    let (email_share, spread) = (rng.choice([5, 85]).unwrap(), rng.choice([3, 40, 1 << 40]).unwrap());
    let texts: Vec<Option<String>> =
        (0..=rows).map(|_| (rng.u8(..100) >= null_share).then(|| text(rng, email_share))).collect();
    let whole = |rng: &mut Rng| if rng.u8(..30) == 0 { 50 * spread + 1000 } else { rng.i64(-spread..spread) };
    let wholes: Vec<Option<i64>> =
        (0..=rows).map(|_| (rng.u8(..100) >= null_share).then(|| whole(rng))).collect();
    let odd = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    let floats: Vec<Option<f64>> = wholes
        .iter()
        .map(|whole| whole.map(|whole| *odd.get(rng.usize(..40)).unwrap_or(&(whole as f64 / 8.0))))
        .collect();

    let column =
        |array: ArrayRef, family, cell: &dyn Fn(usize) -> Option<(String, Option<f64>, i128)>| Column {
            cells: (1..=rows)
                .map(|row| cell(row).map(|(text, number, order)| Cell { text, number, order, family }))
                .collect(),
            array: array.slice(1, rows),
        };
    let of_wholes = |array: ArrayRef, family, cell: &dyn Fn(i64) -> (String, Option<f64>, i128)| {
        column(array, family, &|row| wholes[row].map(cell))
    };
    let decimals = |digits| {
        Arc::new(
            wholes
                .iter()
                .map(|whole| whole.map(i128::from))
                .collect::<Decimal128Array>()
                .with_precision_and_scale(digits, 2)
                .unwrap(),
        )
    };
    let decimal = |whole: i64| {
        (
            format!("{}{}.{:02}", if whole < 0 { "-" } else { "" }, whole.abs() / 100, whole.abs() % 100),
            Some(whole as f64 / 100.0),
            whole.into(),
        )
    };
    let day = |whole: i64| (whole % 20_000) as i32;
    let date = |whole: i64| jiff::civil::date(1970, 1, 1) + jiff::Span::new().days(day(whole));
    let float = |float: f64| {
        (
            format!("{float:?}"),
            Some(float),
            if float.is_nan() { i128::MAX } else { (float * 8.0).clamp(-1e30, 1e30) as i128 },
        )
    };
    let small = |whole: i64| whole % 90;

    let mut columns = vec![
        of_wholes(Arc::new(Int64Array::from(wholes.clone())), Family::Number, &|whole| {
            (whole.to_string(), Some(whole as f64), whole.into())
        }),
        of_wholes(
            cast(&wholes.iter().map(|whole| whole.map(small)).collect::<Int64Array>(), &DataType::Int8)
                .unwrap(),
            Family::Number,
            &|whole| (small(whole).to_string(), Some(small(whole) as f64), small(whole).into()),
        ),
        of_wholes(
            Arc::new(wholes.iter().map(|whole| whole.map(i64::unsigned_abs)).collect::<UInt64Array>()),
            Family::Number,
            &|whole| (whole.abs().to_string(), Some(whole.abs() as f64), whole.abs().into()),
        ),
        of_wholes(decimals(18), Family::Number, &decimal),
        of_wholes(
            Arc::new(wholes.iter().map(|whole| whole.map(day)).collect::<Date32Array>()),
            Family::Date,
            &|whole| (date(whole).to_string(), None, day(whole).into()),
        ),
        of_wholes(
            Arc::new(wholes.iter().map(|whole| whole.map(|whole| whole > 0)).collect::<BooleanArray>()),
            Family::Boolean,
            &|whole| ((whole > 0).to_string(), None, (whole > 0).into()),
        ),
        column(Arc::new(Float64Array::from(floats.clone())), Family::Number, &|row| floats[row].map(float)),
    ];
    // Wide decimals are ranked as floats, in which only whole amounts are sure to be exact.
    let amounts =
        wholes.iter().map(|whole| whole.map(|whole| i128::from(whole) * 100)).collect::<Decimal128Array>();
    columns.push(of_wholes(
        Arc::new(amounts.with_precision_and_scale(38, 2).unwrap()),
        Family::Number,
        &|whole| decimal(whole * 100),
    ));
    let dictionary = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
    for encoding in [DataType::Utf8, DataType::LargeUtf8, DataType::Utf8View, dictionary] {
        let array = cast(&StringArray::from(texts.clone()), &encoding).unwrap();
        columns.push(column(array, Family::Text, &|row| Some((texts[row].clone()?, None, 0))));
    }
    columns
}
