//! Values as PostgreSQL sends them, in binary, and as it takes them, in text.

use std::fmt::Write;

use bytes::BytesMut;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

use crate::live::values::DAY_MICROS;
use crate::live::{Cell, Feed};

/// PostgreSQL counts from 2000.
const EPOCH_DAYS: i32 = 10_957;
const SIGNATURE: &[u8] = b"PGCOPY\n\xFF\r\n\0";

type BoxedError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, Clone, PartialEq)]
pub enum Wire {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Numeric,
    Text,
    /// `char(n)`, whose trailing spaces are no part of its value.
    Padded,
    Bytes,
    Uuid,
    Date,
    Time,
    Timestamp,
    Instant,
    Interval,
    Array(Box<Wire>),
}

impl Wire {
    /// `None` for a type that the server is asked to send as text.
    pub fn of(data_type: &Type) -> Option<Self> {
        Some(match *data_type {
            Type::BOOL => Self::Bool,
            Type::INT2 => Self::Int2,
            Type::INT4 => Self::Int4,
            Type::INT8 => Self::Int8,
            Type::FLOAT4 => Self::Float4,
            Type::FLOAT8 => Self::Float8,
            Type::NUMERIC => Self::Numeric,
            Type::TEXT | Type::VARCHAR | Type::NAME | Type::JSON => Self::Text,
            Type::BPCHAR => Self::Padded,
            Type::BYTEA => Self::Bytes,
            Type::UUID => Self::Uuid,
            Type::DATE => Self::Date,
            Type::TIME => Self::Time,
            Type::TIMESTAMP => Self::Timestamp,
            Type::TIMESTAMPTZ => Self::Instant,
            Type::INTERVAL => Self::Interval,
            _ => match data_type.kind() {
                Kind::Enum(_) => Self::Text,
                // Only of items that always fit their type.
                Kind::Array(item) if data_type.name().starts_with('_') => match Self::of(item)? {
                    Self::Numeric
                    | Self::Time
                    | Self::Timestamp
                    | Self::Instant
                    | Self::Interval
                    | Self::Array(_) => return None,
                    item => Self::Array(Box::new(item)),
                },
                _ => return None,
            },
        })
    }

    #[inline(always)]
    pub fn feed(&self, position: usize, bytes: Option<&[u8]>, feed: &mut Feed) -> Result<()> {
        // With the commonest types spelt out, each gets code of its own and no cell is ever built.
        match (self, bytes) {
            (_, None) => feed.push(position, &Cell::Null),
            (Self::Int4, Some(bytes)) => Self::Int4.push(position, bytes, feed),
            (Self::Int8, Some(bytes)) => Self::Int8.push(position, bytes, feed),
            (Self::Text, Some(bytes)) => Self::Text.push(position, bytes, feed),
            (Self::Date, Some(bytes)) => Self::Date.push(position, bytes, feed),
            (other, Some(bytes)) => other.push(position, bytes, feed),
        }
    }

    #[inline(always)]
    fn push(&self, position: usize, bytes: &[u8], feed: &mut Feed) -> Result<()> {
        match self.decode(bytes) {
            Some(cell) => feed.give(position, cell),
            None => Err(feed.unreadable(position, "is not what its type says, or is not UTF-8")),
        }
    }

    #[inline(always)]
    fn decode<'a>(&self, mut bytes: &'a [u8]) -> Option<Cell<'a>> {
        let rest = &mut bytes;
        Some(match self {
            Self::Bool => Cell::Bool(take::<1>(rest)? != [0]),
            Self::Int2 => Cell::Int(i16::from_be_bytes(take(rest)?).into()),
            Self::Int4 => Cell::Int(i32::from_be_bytes(take(rest)?).into()),
            Self::Int8 => Cell::Int(i64::from_be_bytes(take(rest)?)),
            Self::Float4 => Cell::Float(f32::from_be_bytes(take(rest)?).into()),
            Self::Float8 => Cell::Float(f64::from_be_bytes(take(rest)?)),
            Self::Numeric => numeric(rest)?,
            Self::Text => Cell::text(simdutf8::basic::from_utf8(rest).ok()?),
            Self::Padded => Cell::text(simdutf8::basic::from_utf8(rest).ok()?.trim_end_matches(' ')),
            Self::Bytes => Cell::Bytes((*rest).into()),
            Self::Uuid => Cell::text(uuid::Uuid::from_bytes(take(rest)?).to_string()),
            Self::Date => Cell::Date(match i32::from_be_bytes(take(rest)?) {
                i32::MAX => i32::MAX,
                i32::MIN => -i32::MAX,
                days => days.checked_add(EPOCH_DAYS)?,
            }),
            Self::Time => Cell::Time(i64::from_be_bytes(take(rest)?)),
            Self::Timestamp => timestamp(i64::from_be_bytes(take(rest)?), Cell::Timestamp, "")?,
            Self::Instant => timestamp(i64::from_be_bytes(take(rest)?), Cell::Instant, "Z")?,
            Self::Interval => match (i64::from_be_bytes(take(rest)?), int(rest)?, int(rest)?) {
                (i64::MAX, i32::MAX, i32::MAX) => Cell::text("infinity"),
                (i64::MIN, i32::MIN, i32::MIN) => Cell::text("-infinity"),
                (micros, days, months) => Cell::Interval { months, days, micros },
            },
            Self::Array(item) => array(item, rest)?,
        })
    }
}

#[inline(always)]
fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    let (bytes, after) = rest.split_first_chunk()?;
    *rest = after;
    Some(*bytes)
}

#[inline(always)]
fn int(rest: &mut &[u8]) -> Option<i32> {
    take(rest).map(i32::from_be_bytes)
}

/// A length and that many bytes; the inner `None` is NULL.
#[inline(always)]
fn field<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(int(rest)?) {
        Ok(length) => rest.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

fn timestamp(since_2000: i64, cell: fn(i64) -> Cell<'static>, zone: &str) -> Option<Cell<'static>> {
    Some(match (since_2000, since_2000.checked_add(i64::from(EPOCH_DAYS) * DAY_MICROS)) {
        (i64::MAX, _) => cell(i64::MAX),
        (i64::MIN, _) => cell(-i64::MAX),
        (_, Some(micros)) if micros < i64::MAX => cell(micros),
        _ => {
            let (days, mut spelt) = (since_2000 / DAY_MICROS + i64::from(EPOCH_DAYS), String::new());
            Cell::spell_moment(days, Some(since_2000 % DAY_MICROS), zone, &mut spelt).ok()?;
            Cell::text(spelt)
        }
    })
}

/// The count of its digits in base 10,000, the power of the first, the sign, the scale, and those digits.
#[inline(always)]
fn numeric(rest: &mut &[u8]) -> Option<Cell<'static>> {
    let mut word = || take(rest).map(u16::from_be_bytes);
    let (count, weight, sign, scale) = (i32::from(word()?), i32::from(word()? as i16), word()?, word()?);
    let groups = rest.as_chunks().0.iter().map(|&group| u16::from_be_bytes(group));
    // The power of ten that takes the digits as they stand to units of the scale.
    let shift = 4 * (weight + 1 - count) + i32::from(scale);
    match sign {
        0 | 0x4000 if count <= 4 && (-4..=18).contains(&shift) && scale <= 38 => {
            let digits = groups.fold(0, |digits, group| digits * 10_000 + u64::from(group));
            let factor = 10_u64.pow(shift.unsigned_abs());
            let units =
                if shift < 0 { (digits / factor).into() } else { i128::from(digits) * i128::from(factor) };
            Some(Cell::Decimal { units: if sign == 0 { units } else { -units }, scale: scale as u8 })
        }
        _ => long_numeric(groups.map(|group| format!("{group:04}")).collect(), shift, sign, scale.into()),
    }
}

#[cold]
fn long_numeric(mut digits: String, shift: i32, sign: u16, scale: usize) -> Option<Cell<'static>> {
    let sign = match sign {
        0 => "",
        0x4000 => "-",
        0xC000 => return Some(Cell::text("NaN")),
        0xD000 => return Some(Cell::text("Infinity")),
        0xF000 => return Some(Cell::text("-Infinity")),
        _ => return None,
    };
    digits.truncate(digits.len().saturating_sub((-shift).max(0) as usize));
    let digits = format!("{}{}{}", "0".repeat(scale + 1), digits, "0".repeat(shift.max(0) as usize));
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    Some(Cell::number(&format!("{sign}{whole}.{fraction}")).into_owned())
}

/// The count of dimensions, a flag, the items' type, each dimension's length and start, and the items.
fn array<'a>(item: &Wire, rest: &mut &'a [u8]) -> Option<Cell<'a>> {
    fn items<'a>(item: &Wire, lengths: &[i32], rest: &mut &'a [u8]) -> Option<Cell<'a>> {
        match lengths {
            [] => field(rest)?.map_or(Some(Cell::Null), |bytes| item.decode(bytes)),
            [length, inner @ ..] => {
                (0..*length).map(|_| items(item, inner, rest)).collect::<Option<_>>().map(Cell::List)
            }
        }
    }
    let (dimensions, _) = (int(rest)?, take::<8>(rest)?);
    let lengths: Vec<i32> =
        (0..dimensions).map(|_| Some(int(rest).zip(int(rest))?.0)).collect::<Option<_>>()?;
    if lengths.is_empty() { Some(Cell::List(Vec::new())) } else { items(item, &lengths, rest) }
}

fn garbled() -> DataFusionError {
    exec_datafusion_err!("the server's rows are not in PostgreSQL's binary format")
}

pub fn after_header(message: &[u8]) -> Result<&[u8]> {
    let mut rest = message.strip_prefix(SIGNATURE).ok_or_else(garbled)?;
    // The high flags change the format. After them comes an extension, which can be skipped.
    int(&mut rest)
        .filter(|flags| flags >> 16 == 0)
        .and_then(|_| field(&mut rest))
        .map(|_| rest)
        .ok_or_else(garbled)
}

/// False for the mark after the last row.
#[inline]
pub fn feed_row(rest: &mut &[u8], wires: &[Wire], feed: &mut Feed) -> Result<bool> {
    match take(rest).map(i16::from_be_bytes) {
        Some(-1) => return Ok(false),
        Some(count) if count as usize == wires.len() => {}
        _ => return Err(garbled()),
    }
    for (at, wire) in wires.iter().enumerate() {
        wire.feed(at, field(rest).ok_or_else(garbled)?, feed)?;
    }
    Ok(true)
}

/// A value of any type, undecoded.
pub struct Raw<'a>(pub &'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Result<Self, BoxedError> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// A value as text, which the server reads as whatever type it needs. With `true`, a list is an array and not JSON.
#[derive(Debug)]
pub struct AsText<'a>(pub &'a Cell<'a>, pub bool);

impl std::fmt::Display for AsText<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let item = |item: &Cell| match item {
            Cell::Null => "NULL".into(),
            Cell::List(_) => AsText(item, true).to_string(),
            _ => format!("\"{}\"", item.to_string().replace('\\', "\\\\").replace('"', "\\\"")),
        };
        match self {
            Self(Cell::List(items), true) => {
                write!(out, "{{{}}}", items.iter().map(item).collect::<Vec<_>>().join(","))
            }
            Self(cell, _) => cell.fmt(out),
        }
    }
}

impl ToSql for AsText<'_> {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, BoxedError> {
        if *self.0 == Cell::Null {
            return Ok(IsNull::Yes);
        }
        write!(out, "{}", AsText(self.0, matches!(wanted.kind(), Kind::Array(_))))?;
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
