//! What each of MySQL's types is here, and its values in both directions.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;
use mysql_async::consts::ColumnFlags;
use mysql_async::consts::ColumnType::*;
use mysql_async::{Column, Value};

use crate::live::sql::{Dialect, Query, SqlColumn};
use crate::live::values::{Clock, DAY_MICROS, Day, TIMESTAMP, decimal, instant};
use crate::live::{Cell, Feed, Trust};

const BINARY_CHARSET: u16 = 63;
/// The server groups values by this many of their first bytes.
const SORTED_BYTES: u32 = 1024;

/// How to take a value whose own form does not tell.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wire {
    Decimal,
    Bits,
    Bytes,
    Date,
    Instant,
    Plain,
}

impl Wire {
    pub fn of(column: &Column) -> Self {
        match column.column_type() {
            MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => Self::Decimal,
            MYSQL_TYPE_BIT => Self::Bits,
            MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Self::Date,
            MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => Self::Instant,
            MYSQL_TYPE_JSON => Self::Plain,
            _ if column.character_set() == BINARY_CHARSET => Self::Bytes,
            _ => Self::Plain,
        }
    }

    #[inline(always)]
    pub fn feed(self, position: usize, value: &Value, feed: &mut Feed) -> Result<()> {
        // With the commonest values spelt out, each gets code of its own and no cell is ever built.
        match (value, self) {
            (&Value::Int(number), _) => feed.give(position, Cell::Int(number)),
            (Value::Bytes(bytes), Self::Plain) if let Ok(text) = simdutf8::basic::from_utf8(bytes) => {
                feed.give(position, Cell::text(text))
            }
            _ => match self.decode(value) {
                Some(cell) => feed.give(position, cell),
                None => Err(feed.unreadable(position, "is not UTF-8")),
            },
        }
    }

    #[inline]
    fn decode<'a>(self, value: &'a Value) -> Option<Cell<'a>> {
        let unsigned = |number: u64| {
            number.try_into().map_or(Cell::Decimal { units: number.into(), scale: 0 }, Cell::Int)
        };
        let micros = |hours: i64, minutes: u8, seconds: u8, micros: u32| {
            (hours * 3600 + i64::from(minutes) * 60 + i64::from(seconds)) * 1_000_000 + i64::from(micros)
        };
        Some(match (value, self) {
            (Value::NULL, _) => Cell::Null,
            (&Value::Int(number), _) => Cell::Int(number),
            (&Value::UInt(number), _) => unsigned(number),
            (&Value::Float(number), _) => Cell::Float(number.into()),
            (&Value::Double(number), _) => Cell::Float(number),
            (Value::Bytes(bytes), Self::Bytes) => Cell::Bytes(bytes.into()),
            (Value::Bytes(bytes), Self::Bits) => {
                unsigned(bytes.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
            }
            (Value::Bytes(bytes), Self::Decimal) => Cell::number(str::from_utf8(bytes).ok()?),
            (Value::Bytes(bytes), _) => Cell::text(simdutf8::basic::from_utf8(bytes).ok()?),
            (&Value::Time(is_negative, days, hours, minutes, seconds, fraction), _) => {
                let length = micros(i64::from(days) * 24 + i64::from(hours), minutes, seconds, fraction);
                Cell::Duration(if is_negative { -length } else { length })
            }
            (&Value::Date(year, month, day, hours, minutes, seconds, fraction), _) => {
                let (day, time) =
                    (Day { year: year.into(), month, day }, micros(hours.into(), minutes, seconds, fraction));
                match (day.since_epoch(), self) {
                    (Some(days), Self::Date) => Cell::Date(days),
                    (Some(days), Self::Instant) => Cell::Instant(i64::from(days) * DAY_MICROS + time),
                    (Some(days), _) => Cell::Timestamp(i64::from(days) * DAY_MICROS + time),
                    (None, Self::Date) => Cell::text(day.to_string()),
                    (None, _) => Cell::text(format!("{day} {}", Clock(time))),
                }
            }
        })
    }
}

pub fn column(described: &Column, query: &Query) -> SqlColumn {
    let (name, is_unsigned) = (described.name_str(), described.flags().contains(ColumnFlags::UNSIGNED_FLAG));
    let quoted = Dialect::MySql.quote(&name);
    let typed = |data_type| SqlColumn::new(&name, Some(data_type), Dialect::MySql);
    let whole = |signed, unsigned| typed(if is_unsigned { unsigned } else { signed });
    let timed = |data_type| typed(data_type).keeping_digits(described.decimals().into());
    // Zero dates, dates with a zero in them, and days such as 31 February, which arithmetic does not
    // give back. The first test is much the quicker, and clears most.
    let is_odd = format!(
        "(dayofmonth({quoted}) BETWEEN 1 AND 28 AND month({quoted})) IS NOT TRUE AND NOT ({quoted} + INTERVAL 0 DAY <=> {quoted})"
    );
    let column = match (described.column_type(), Wire::of(described)) {
        // A parameter has no type until it has a value.
        _ if !query.params.is_empty() && described.org_table_ref().is_empty() => {
            SqlColumn::new(&name, None, Dialect::MySql)
        }
        (MYSQL_TYPE_TINY, _) => whole(DataType::Int8, DataType::UInt8),
        (MYSQL_TYPE_SHORT, _) => whole(DataType::Int16, DataType::UInt16),
        (MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG, _) => whole(DataType::Int32, DataType::UInt32),
        (MYSQL_TYPE_LONGLONG, _) => whole(DataType::Int64, DataType::UInt64),
        // The server takes 24 beside a year for 2024, and widens a float before it compares it.
        (MYSQL_TYPE_YEAR, _) => typed(DataType::Int16).compared_as(None),
        // With (m, d), a float is rounded and compared to its decimals.
        (kind @ (MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE), _) if described.decimals() <= 30 => {
            let float = typed(if kind == MYSQL_TYPE_FLOAT { DataType::Float32 } else { DataType::Float64 });
            float.compared_as(None).keeping_scale(described.decimals() as i8)
        }
        (MYSQL_TYPE_FLOAT, _) => typed(DataType::Float32).compared_as(None),
        (MYSQL_TYPE_DOUBLE, _) => typed(DataType::Float64),
        (MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2, _) => {
            timed(DataType::Duration(TimeUnit::Microsecond)).compared_as(None)
        }
        (MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2, _) => timed(TIMESTAMP).unless(&is_odd),
        (_, Wire::Instant) => timed(instant()).unless(&is_odd),
        (_, Wire::Date) => typed(DataType::Date32).unless(&is_odd),
        (_, Wire::Bits) => typed(DataType::UInt64).compared_as(None),
        (_, Wire::Bytes) => typed(DataType::BinaryView),
        (_, Wire::Decimal) => {
            // The length counts a sign and a point.
            let scale = usize::from(described.decimals());
            let digits = (described.column_length() as usize)
                .saturating_sub(usize::from(!is_unsigned) + usize::from(scale > 0));
            decimal(digits.saturating_sub(scale), scale)
                .map_or_else(|| SqlColumn::of_decimals(&name, Dialect::MySql), typed)
        }
        (kind, _) => SqlColumn {
            is_groupable: described.column_length() < SORTED_BYTES,
            is_plain_text: kind == MYSQL_TYPE_VAR_STRING,
            ..typed(DataType::Utf8View)
                .compared_as(Some(format!("CAST(CONVERT({quoted} USING utf8mb4) AS BINARY)")))
        },
    };
    // What the server says of an expression's digits is an estimate.
    if query.is_native && described.org_table_ref().is_empty() {
        column.doubted(Trust::Likely)
    } else {
        column
    }
}

pub fn value(cell: &Cell) -> Value {
    match *cell {
        Cell::Null => Value::NULL,
        Cell::Bool(flag) => Value::Int(flag.into()),
        Cell::Int(number) => Value::Int(number),
        Cell::Float(number) => Value::Double(number),
        Cell::Bytes(ref bytes) => Value::Bytes(bytes.to_vec()),
        // The session's zone is UTC.
        Cell::Instant(micros) => value(&Cell::Timestamp(micros)),
        _ => Value::Bytes(cell.to_string().into()),
    }
}
