//! An Arrow column as cells, for writing to a database and for parameters.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, IntervalMonthDayNanoType,
    IntervalUnit, TimeUnit,
};
use assay_udfs::values::{as_text, plain};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};

use super::Cell;

type Read = Box<dyn for<'a> Fn(&'a Cells, usize) -> Cell<'a> + Send + Sync>;

pub struct Cells {
    array: ArrayRef,
    children: Vec<Cells>,
    read: Read,
}

impl Cells {
    #[inline]
    pub fn get(&self, row: usize) -> Cell<'_> {
        if self.array.is_null(row) { Cell::Null } else { (self.read)(self, row) }
    }
}

impl Cell<'static> {
    pub fn of_scalar(value: &ScalarValue) -> Result<Self> {
        Ok(cells_of(&value.to_array()?)?.get(0).into_owned())
    }
}

/// No database keeps less than a microsecond, so that much of a time is dropped.
pub fn cells_of(array: &ArrayRef) -> Result<Cells> {
    use DataType::*;
    let array = plain(array)?;
    let cast =
        |to: &DataType| cast_with_options(&array, to, &CastOptions { safe: false, ..Default::default() });
    let times = |unit: &TimeUnit, cell: fn(i64) -> Cell<'static>| {
        let units = cast(&Int64)?;
        let units = units.as_primitive::<Int64Type>();
        let micros = units.try_unary::<_, Int64Type, _>(|units| match unit {
            TimeUnit::Nanosecond => Ok(units.div_euclid(1000)),
            _ => (units.checked_mul(1000_i64.pow(2 - *unit as u32)))
                .ok_or_else(|| exec_datafusion_err!("a time is too far off for any database")),
        })?;
        Ok(primitive::<Int64Type>(&(std::sync::Arc::new(micros) as ArrayRef), cell))
    };
    let of = |array: ArrayRef, children, read: Read| Ok(Cells { array, children, read });
    match array.data_type() {
        Null => of(array.clone(), Vec::new(), Box::new(|_, _| Cell::Null)),
        Boolean => {
            of(array.clone(), Vec::new(), Box::new(|own, row| Cell::Bool(own.array.as_boolean().value(row))))
        }
        UInt64 => cells_of(&cast(&Decimal128(20, 0))?),
        whole if whole.is_integer() => Ok(primitive::<Int64Type>(&cast(&Int64)?, Cell::Int)),
        // A 32-bit 0.1 means 0.1.
        Float16 | Float32 => Ok(primitive::<Float32Type>(&cast(&Float32)?, |narrow| {
            Cell::Float(narrow.to_string().parse().unwrap_or(narrow.into()))
        })),
        Float64 => Ok(primitive::<Float64Type>(&array, Cell::Float)),
        &Decimal128(_, scale @ 0..) => {
            Ok(primitive::<Decimal128Type>(&array, move |units| Cell::Decimal { units, scale: scale as u8 }))
        }
        wide if wide.is_decimal() => of(
            as_text(&array)?,
            Vec::new(),
            Box::new(|own, row| Cell::number(own.array.as_string_view().value(row))),
        ),
        Date32 | Date64 => Ok(primitive::<Date32Type>(&cast(&Date32)?, Cell::Date)),
        Timestamp(unit, None) => times(unit, Cell::Timestamp),
        Timestamp(unit, Some(_)) => times(unit, Cell::Instant),
        Time32(unit) | Time64(unit) => times(unit, Cell::Time),
        Duration(unit) => times(unit, Cell::Duration),
        Interval(_) => {
            Ok(primitive::<IntervalMonthDayNanoType>(&cast(&Interval(IntervalUnit::MonthDayNano))?, |span| {
                Cell::Interval { months: span.months, days: span.days, micros: span.nanoseconds / 1000 }
            }))
        }
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
            let read: Read = Box::new(|own, row| Cell::Bytes(own.array.as_binary_view().value(row).into()));
            of(cast(&BinaryView)?, Vec::new(), read)
        }
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            let lists = cast(&List(item.clone()))?;
            let items = cells_of(lists.as_list::<i32>().values())?;
            let read: Read = Box::new(|own, row| {
                let offsets = own.array.as_list::<i32>().value_offsets();
                Cell::List(
                    (offsets[row]..offsets[row + 1]).map(|item| own.children[0].get(item as usize)).collect(),
                )
            });
            of(lists, vec![items], read)
        }
        Struct(_) => {
            let read: Read = Box::new(|own, row| {
                let fields = own.array.as_struct().fields().iter().zip(&own.children);
                Cell::Record(fields.map(|(field, cells)| (field.name().into(), cells.get(row))).collect())
            });
            of(array.clone(), array.as_struct().columns().iter().map(cells_of).collect::<Result<_>>()?, read)
        }
        _ => {
            let texts = arrow::compute::cast(&as_text(&array)?, &Utf8View)?;
            of(texts, Vec::new(), Box::new(|own, row| Cell::text(own.array.as_string_view().value(row))))
        }
    }
}

fn primitive<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    cell: impl Fn(T::Native) -> Cell<'static> + Send + Sync + 'static,
) -> Cells {
    let values = array.as_primitive::<T>().values().clone();
    Cells { array: array.clone(), children: Vec::new(), read: Box::new(move |_, row| cell(values[row])) }
}
