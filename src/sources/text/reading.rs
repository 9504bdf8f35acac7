//! Converts cells of text into a typed column.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanBuilder, Date32Builder, Decimal128Builder, Float64Builder, Int64Builder,
    StringViewBuilder,
};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::datatypes::{DataType, Decimal128Type, TimeUnit};
use assay_udfs::formats::{DayOrder, Moment};
use datafusion::common::Result;

use super::evidence::Rules;
use super::numeral::{Numeral, non_finite, short_integer};
use super::pieces::changed;

/// A column's type, with what is needed to read its cells. `point` is the decimal mark.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Reading {
    Text,
    Boolean,
    Integer { point: u8 },
    Float { point: u8 },
    Decimal { point: u8, digits: u8, scale: i8 },
    Date { order: DayOrder },
    Timestamp { order: DayOrder, is_utc: bool, in_nanos: bool },
}

impl Reading {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Text => DataType::Utf8View,
            Self::Boolean => DataType::Boolean,
            Self::Integer { .. } => DataType::Int64,
            Self::Float { .. } => DataType::Float64,
            Self::Decimal { digits, scale, .. } => DataType::Decimal128(digits, scale),
            Self::Date { .. } => DataType::Date32,
            Self::Timestamp { is_utc, in_nanos, .. } => {
                let unit = if in_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                DataType::Timestamp(unit, is_utc.then(|| crate::types::UTC.into()))
            }
        }
    }
}

enum Builder {
    Text(StringViewBuilder),
    Boolean(BooleanBuilder),
    Integer(Int64Builder, u8),
    Float(Float64Builder, u8),
    Decimal(Decimal128Builder, u8, u8, i8),
    Date(Date32Builder, DayOrder),
    /// With the nanoseconds in its unit.
    Timestamp(Int64Builder, DayOrder, i64),
}

pub struct Column<'a> {
    reading: Reading,
    rules: &'a Rules,
    builder: Builder,
}

impl<'a> Column<'a> {
    pub fn new(reading: Reading, rules: &'a Rules, rows: usize) -> Self {
        let builder = match reading {
            Reading::Text => Builder::Text(StringViewBuilder::with_capacity(rows)),
            Reading::Boolean => Builder::Boolean(BooleanBuilder::with_capacity(rows)),
            Reading::Integer { point } => Builder::Integer(Int64Builder::with_capacity(rows), point),
            Reading::Float { point } => Builder::Float(Float64Builder::with_capacity(rows), point),
            Reading::Decimal { point, digits, scale } => {
                Builder::Decimal(Decimal128Builder::with_capacity(rows), point, digits, scale)
            }
            Reading::Date { order } => Builder::Date(Date32Builder::with_capacity(rows), order),
            Reading::Timestamp { order, in_nanos, .. } => {
                Builder::Timestamp(Int64Builder::with_capacity(rows), order, if in_nanos { 1 } else { 1000 })
            }
        };
        Self { reading, rules, builder }
    }

    #[inline]
    pub fn push(&mut self, cell: Option<&str>) -> Result<()> {
        let cell = cell.filter(|cell| !self.rules.is_null(cell));
        macro_rules! append {
            ($builder:ident, |$text:ident| $read:expr) => {{
                let value = cell.map(str::trim_ascii).and_then(|$text| $read);
                if value.is_none() && cell.is_some_and(|cell| !self.rules.is_marker(cell)) {
                    return Err(changed(()));
                }
                $builder.append_option(value)
            }};
        }
        match &mut self.builder {
            Builder::Text(texts) => texts.append_option(cell),
            Builder::Boolean(flags) => append!(flags, |text| ["false", "true"]
                .iter()
                .position(|word| word.eq_ignore_ascii_case(text))
                .map(|at| at == 1)),
            Builder::Integer(numbers, point) => {
                append!(numbers, |text| short_integer(text).or_else(|| standard(text, *point)?.parse().ok()))
            }
            Builder::Float(numbers, point) => append!(numbers, |text| standard(text, *point)
                .map_or_else(|| non_finite(text), |text| text.parse().ok())),
            Builder::Decimal(numbers, point, digits, scale) => {
                append!(numbers, |text| standard(text, *point).and_then(|text| parse_decimal::<
                    Decimal128Type,
                >(
                    &text, *digits, *scale
                )
                .ok()));
            }
            Builder::Date(days, order) => {
                append!(days, |text| Moment::read(text, *order).map(|moment| moment.days))
            }
            Builder::Timestamp(units, order, nanos) => append!(units, |text| Moment::read(text, *order)
                .and_then(|moment| moment.epoch_units(*nanos))),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<ArrayRef> {
        Ok(match self.builder {
            Builder::Text(mut texts) => Arc::new(texts.finish()),
            Builder::Boolean(mut flags) => Arc::new(flags.finish()),
            Builder::Integer(mut numbers, _) => Arc::new(numbers.finish()),
            Builder::Float(mut numbers, _) => Arc::new(numbers.finish()),
            Builder::Decimal(mut numbers, ..) => {
                Arc::new(numbers.finish().with_data_type(self.reading.data_type()))
            }
            Builder::Date(mut days, _) => Arc::new(days.finish()),
            Builder::Timestamp(mut units, ..) => cast(&units.finish(), &self.reading.data_type())?,
        })
    }
}

#[inline]
fn standard(text: &str, point: u8) -> Option<std::borrow::Cow<'_, str>> {
    Some(Numeral::read(text, point)?.standard(text, point))
}
