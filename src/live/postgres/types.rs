//! What each of PostgreSQL's types is here, and which of its values that type cannot hold.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use tokio_postgres::Column;
use tokio_postgres::types::{Kind, Type};

use super::wire::Wire;
use crate::live::sql::{Dialect, SqlColumn};
use crate::live::values::{TIMESTAMP, decimal, instant};

/// Microseconds since 1970 end in January of this year, and PostgreSQL's go on for 29 more.
const LAST_YEAR: &str = "294247-01-01";
/// Nanoseconds reach a little further.
const MOST_INTERVAL_HOURS: u32 = 2_562_046;

pub fn column(described: &Column, is_utf8: bool) -> SqlColumn {
    let (name, modifier) = (described.name(), described.type_modifier());
    let quoted = Dialect::Postgres.quote(name);
    let typed = |data_type| SqlColumn::new(name, Some(data_type), Dialect::Postgres);
    let timed = |data_type| typed(data_type).keeping_digits(modifier.try_into().unwrap_or(6));
    let as_text =
        || typed(DataType::Utf8View).compared_as(is_utf8.then(|| format!("{quoted}::text COLLATE \"C\"")));
    let mut column = match Wire::of(described.type_()) {
        None if *described.type_() == Type::MONEY => {
            SqlColumn { selected: format!("{quoted}::text"), ..as_text().keeping_scale(2) }
        }
        None => SqlColumn { selected: format!("{quoted}::text"), ..as_text() },
        Some(Wire::Numeric) => numeric(name, modifier),
        Some(Wire::Time) => {
            timed(DataType::Time64(TimeUnit::Microsecond)).unless(&format!("{quoted} = '24:00'"))
        }
        Some(wire @ (Wire::Timestamp | Wire::Instant)) => {
            timed(plain_type(&wire)).unless(&format!("{quoted} >= '{LAST_YEAR}' AND isfinite({quoted})"))
        }
        Some(Wire::Interval) => typed(DataType::Interval(IntervalUnit::MonthDayNano))
            .unless(&format!("abs(extract(hour FROM {quoted})) > {MOST_INTERVAL_HOURS}"))
            .compared_as(None),
        Some(Wire::Array(item)) => typed(DataType::new_list(plain_type(&item), true))
            .unless(&format!("array_ndims({quoted}) > 1"))
            .compared_as(None),
        Some(wire) if plain_type(&wire) == DataType::Utf8View => {
            SqlColumn { is_plain_text: [Type::TEXT, Type::VARCHAR].contains(described.type_()), ..as_text() }
        }
        Some(wire) => typed(plain_type(&wire)),
    };
    column.is_array = matches!(described.type_().kind(), Kind::Array(_));
    column
}

fn plain_type(wire: &Wire) -> DataType {
    match wire {
        Wire::Bool => DataType::Boolean,
        Wire::Int2 => DataType::Int16,
        Wire::Int4 => DataType::Int32,
        Wire::Int8 => DataType::Int64,
        Wire::Float4 => DataType::Float32,
        Wire::Float8 => DataType::Float64,
        Wire::Bytes => DataType::BinaryView,
        Wire::Date => DataType::Date32,
        Wire::Timestamp => TIMESTAMP,
        Wire::Instant => instant(),
        _ => DataType::Utf8View,
    }
}

/// Past its first four, the modifier has the digits in its high half, and a scale of 11 bits with a sign.
fn numeric(name: &str, modifier: i32) -> SqlColumn {
    let (digits, scale) = ((modifier - 4) >> 16, ((modifier - 4) << 21) >> 21);
    let declared =
        (modifier >= 4).then(|| decimal((digits - scale).max(0) as usize, scale.max(0) as usize)).flatten();
    let quoted = Dialect::Postgres.quote(name);
    let mut column = match declared {
        Some(declared) => {
            let column =
                SqlColumn::new(name, Some(declared), Dialect::Postgres).unless(&format!("{quoted} = 'NaN'"));
            return if scale < 0 { column.keeping_scale(scale as i8) } else { column };
        }
        None => SqlColumn::of_decimals(name, Dialect::Postgres).within_extremes(),
    };
    column.witnesses.push(format!("round(0, max(scale({quoted})))"));
    column
}
