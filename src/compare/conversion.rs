//! Brings a column of each side to one type, so that values compare by their meaning.
//!
//! A value that the type cannot hold exactly, such as the text `007` among integers, goes to a
//! second column as text. There it differs from every value that does fit.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, StringViewArray, new_null_array};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_null, not, nullif};
use arrow::datatypes::{DataType, Field, Float64Type, TimeUnit};
use assay_udfs::formats::{DayOrder, Moment};
use assay_udfs::values::{Class, Kind, as_text, is_text, plain};
use datafusion::common::Result;

use crate::semantics::{UTC, is_moment};
use crate::sources::{convert, usual, widen};

#[derive(Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Conversion {
    /// Nested and binary values take this type, and are then compared as their spelling.
    common: DataType,
    /// Whether some values may not fit in it.
    pub has_misfits: bool,
    /// Whether one side has 32-bit floats.
    is_narrow: bool,
    /// For a key that became text: the type that its text is read as, to be spelt in the plain way.
    spelt_as: Option<DataType>,
}

fn is_binary(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_)
    )
}

impl Conversion {
    /// `None` for types that cannot be compared. A key is never split: where values might not fit,
    /// it is text.
    pub fn between(left: &DataType, right: &DataType, is_key: bool) -> Option<Self> {
        let sides = [usual(left), usual(right)];
        let (common, has_misfits) =
            common_type(&sides[0], &sides[1]).or_else(|| common_type(&sides[1], &sides[0]))?;
        let is_narrow = sides.contains(&DataType::Float32) && common == DataType::Float64;
        Some(match is_key && has_misfits {
            true if sides.iter().any(is_binary) => {
                Self { common: DataType::BinaryView, has_misfits: false, is_narrow: false, spelt_as: None }
            }
            true => Self {
                common: DataType::Utf8View,
                has_misfits: false,
                is_narrow: false,
                spelt_as: Some(common),
            },
            false => Self { common, has_misfits, is_narrow, spelt_as: None },
        })
    }

    /// The type of the first column from [`Conversion::apply`].
    pub fn data_type(&self) -> &DataType {
        if Kind::of(&self.common).class() == Class::Other { &DataType::Utf8View } else { &self.common }
    }

    /// Appends the values, and then the misfits if there can be any.
    pub fn apply(&self, column: &ArrayRef, out: &mut Vec<ArrayRef>) -> Result<()> {
        let (column, to) = (plain(column)?, &self.common);
        let values = match column.data_type() {
            from if let Some(typed) = self.spelt_as.as_ref().filter(|_| is_text(from)) => {
                let values = from_plain_spellings(&column, typed)?;
                zip(&is_null(&values)?, &views(&column)?, &plain_spellings(&values)?)?
            }
            from if from == to => Arc::clone(&column),
            _ if to.is_nested() => {
                convert(&column, &Arc::new(Field::new("a nested column", to.clone(), true)))?
            }
            from if is_text(to) && !is_text(from) && !is_binary(from) => plain_spellings(&column)?,
            from if is_text(from) && self.has_misfits => from_plain_spellings(&column, to)?,
            _ => cast(&column, to)?,
        };
        let mut columns = vec![values];
        if self.has_misfits {
            let is_misfit = match column.data_type() {
                from if from == to || from.is_floating() => BooleanArray::from(vec![false; column.len()]),
                from if is_text(from) => is_null(&columns[0])?,
                from => distinct(&cast(&columns[0], from)?, &column)?,
            };
            let misfits = match is_misfit.has_true() {
                true => nullif(&cast(&as_text(&column)?, &DataType::Utf8View)?, &not(&is_misfit)?)?,
                false => new_null_array(&DataType::Utf8View, column.len()),
            };
            columns = vec![nullif(&columns[0], &is_misfit)?, misfits];
        }
        columns[0] = match Kind::of(to).class() {
            Class::Other => as_text(&columns[0])?,
            Class::Float if self.is_narrow && column.data_type() != &DataType::Float32 => {
                as_narrow(&columns[0])
            }
            _ => Arc::clone(&columns[0]),
        };
        out.append(&mut columns);
        Ok(())
    }
}

/// With whether values may not fit. Each rule is written for one order of the two types.
fn common_type(a: &DataType, b: &DataType) -> Option<(DataType, bool)> {
    use DataType::*;
    let unit = |found: &DataType| match found {
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => *unit,
        _ => TimeUnit::Millisecond,
    };
    let zone = |found: &DataType| matches!(found, Timestamp(_, Some(_))).then(|| UTC.into());
    let finer = unit(a).max(unit(b));
    Some(match (a, b) {
        _ if a == b => (a.clone(), false),
        (Null, other) => (other.clone(), false),
        _ if a.is_nested() && b.is_nested() => (widen(a, b)?, false),
        _ if is_binary(a) && is_binary(b) => (BinaryView, false),
        _ if is_binary(a) && is_text(b) => (Utf8View, true),
        (Utf8View, other)
            if other.is_numeric() || is_moment(other) || matches!(other, Boolean | Time32(_) | Time64(_)) =>
        {
            // Text may have more digits than the other side's type does.
            (if other.is_floating() { Float64 } else { other.clone() }, true)
        }
        (Boolean, other) if other.is_numeric() => (other.clone(), false),
        (Float32 | Float64, Int64 | UInt64 | Decimal128(16.., _) | Decimal256(..)) => (Float64, true),
        (Float32 | Float64, other) if other.is_numeric() => (Float64, false),
        _ if a.is_floating() || b.is_floating() => return None,
        _ if a.is_numeric() && b.is_numeric() => (exact_type(a, b)?, false),
        _ if is_moment(a) && is_moment(b) => {
            (Timestamp(finer, zone(a).or(zone(b))), finer == TimeUnit::Nanosecond && unit(a) != unit(b))
        }
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) => (Time64(finer.max(TimeUnit::Microsecond)), false),
        (Duration(_), Duration(_)) => (Duration(finer), true),
        (Interval(_) | Duration(_), Interval(_)) => {
            (Interval(arrow::datatypes::IntervalUnit::MonthDayNano), false)
        }
        _ => return None,
    })
}

/// An integer or decimal type with the digits of both, on either side of the point.
fn exact_type(a: &DataType, b: &DataType) -> Option<DataType> {
    let digits = |found: &DataType| match found {
        DataType::Decimal128(digits, scale) | DataType::Decimal256(digits, scale) => {
            (i16::from(*digits) - i16::from(*scale), i16::from(*scale))
        }
        integer => ([3, 5, 10, 20][integer.primitive_width().map_or(3, |bytes| bytes.ilog2() as usize)], 0),
    };
    let (whole, scale) = (digits(a).0.max(digits(b).0), digits(a).1.max(digits(b).1));
    match whole + scale {
        _ if a.is_integer() && b.is_integer() => widen(a, b),
        digits @ ..=38 => Some(DataType::Decimal128(digits as u8, scale as i8)),
        digits @ ..=76 => Some(DataType::Decimal256(digits as u8, scale as i8)),
        _ => None,
    }
}

/// `1.50` as `1.5`, and `7.0` as `7`.
fn without_trailing_zeros(number: &str) -> &str {
    match number.split_once('.') {
        Some((_, fraction)) if !fraction.is_empty() && fraction.bytes().all(|byte| byte.is_ascii_digit()) => {
            number.trim_end_matches('0').trim_end_matches('.')
        }
        _ => number,
    }
}

fn views(column: &ArrayRef) -> Result<StringViewArray> {
    Ok(cast(&as_text(column)?, &DataType::Utf8View)?.as_string_view().clone())
}

/// Values as text, spelt alike whatever their type, so that the keys `7`, `7.0` and `'7'` meet.
fn plain_spellings(column: &ArrayRef) -> Result<ArrayRef> {
    let texts: StringViewArray = match column.data_type() {
        found if found.is_floating() => {
            let floats = cast(column, &DataType::Float64)?;
            // The shortest form of a large whole number is another integer.
            let is_whole = |float: f64| float.fract() == 0.0 && float.abs() <= u64::MAX as f64;
            let spell =
                |float: f64| if is_whole(float) { format!("{:.0}", float + 0.0) } else { float.to_string() };
            floats.as_primitive::<Float64Type>().iter().map(|float| float.map(spell)).collect()
        }
        found if found.is_decimal() => {
            views(column)?.iter().map(|text| text.map(without_trailing_zeros)).collect()
        }
        DataType::Timestamp(unit, _) => {
            let in_utc = cast(&cast(column, &DataType::Int64)?, &DataType::Timestamp(*unit, None))?;
            views(&in_utc)?
                .iter()
                .map(|text| Some(text?.trim_end_matches("T00:00:00").replace('T', " ")))
                .collect()
        }
        _ => views(column)?,
    };
    Ok(Arc::new(texts))
}

/// NULL for text that is not the plain spelling of a value of type `to`.
fn from_plain_spellings(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let given = views(column)?;
    let tidy = |text| match to {
        DataType::Boolean => {
            ["true", "false"].into_iter().find(|word| word.eq_ignore_ascii_case(text)).unwrap_or(text)
        }
        _ if to.is_numeric() => without_trailing_zeros(text),
        _ => text,
    };
    let tidied: StringViewArray = given.iter().map(|text| text.map(tidy)).collect();
    let values = cast(&tidied, to)?;
    let is_other: BooleanArray = match Kind::of(to).class() {
        // Any ISO form will do, if nothing of it is lost.
        Class::Moment { nanos: unit } => {
            let is_whole = |text: &str| {
                Moment::read(text, DayOrder::DayFirst).is_some_and(|moment| {
                    moment.nanos.unwrap_or(0) % unit == 0
                        && (unit < 1_000_000_001 || moment.offset.unwrap_or(0) == 0)
                })
            };
            given.iter().map(|text| Some(!text.is_some_and(is_whole))).collect()
        }
        _ => {
            let (plain, usual) = (plain_spellings(&values)?, views(&values)?);
            let spellings = plain.as_string_view().iter().zip(&usual);
            tidied
                .iter()
                .zip(spellings)
                .map(|(text, (plain, usual))| Some(text != plain && text != usual))
                .collect()
        }
    };
    Ok(nullif(&values, &is_other)?)
}

/// A 32-bit `0.1` means 0.1, so a 64-bit 0.1 becomes the value that the other side has for it.
fn as_narrow(floats: &ArrayRef) -> ArrayRef {
    let narrowed: Float64Array = floats.as_primitive::<Float64Type>().unary(|float| {
        let narrow = float as f32;
        if f64::from(narrow) != float && narrow.to_string().parse() == Ok(float) {
            narrow.into()
        } else {
            float
        }
    });
    Arc::new(narrowed)
}
