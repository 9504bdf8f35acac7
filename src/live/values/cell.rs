//! One value, as any source can give or take it.

use std::borrow::Cow;

use assay_udfs::formats::{DayOrder, Moment};
use serde::{Deserialize, Serialize};

/// A number with a greater exponent is kept as it was spelt.
const MOST_ZEROS: i64 = 400;

/// Times are in microseconds and dates in days, since 1970. The largest is infinity.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Decimal {
        units: i128,
        scale: u8,
    },
    /// In plain digits.
    LongDecimal(String),
    Text(#[serde(borrow)] Cow<'a, str>),
    Bytes(#[serde(borrow)] Cow<'a, [u8]>),
    ObjectId([u8; 12]),
    Date(i32),
    Time(i64),
    /// With no zone.
    Timestamp(i64),
    Instant(i64),
    Duration(i64),
    Interval {
        months: i32,
        days: i32,
        micros: i64,
    },
    List(#[serde(borrow)] Vec<Cell<'a>>),
    Record(#[serde(borrow)] Vec<(Cow<'a, str>, Cell<'a>)>),
}

impl<'a> Cell<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    /// The exact value of a numeral such as `-1.50` or `1.2E7`. Anything else, such as `NaN`, is text.
    pub fn number(text: &'a str) -> Self {
        Self::parse_number(text).unwrap_or(Self::text(text))
    }

    fn parse_number(text: &str) -> Option<Cell<'static>> {
        Self::parse_short(text.as_bytes()).or_else(|| Self::parse_any(text))
    }

    /// The usual amount, in one pass.
    #[inline]
    fn parse_short(text: &[u8]) -> Option<Cell<'static>> {
        let (digits, mut units, mut point) = (text.strip_prefix(b"-").unwrap_or(text), 0_i64, None);
        for (at, &byte) in
            digits.get(..).filter(|digits| (2..=18).contains(&digits.len()))?.iter().enumerate()
        {
            match byte {
                b'0'..=b'9' => units = units * 10 + i64::from(byte - b'0'),
                b'.' if point.is_none() => point = Some(digits.len() - at - 1),
                _ => return None,
            }
        }
        Some(Cell::Decimal {
            units: if digits.len() < text.len() { -units } else { units }.into(),
            scale: point.unwrap_or(0) as u8,
        })
    }

    fn parse_any(text: &str) -> Option<Cell<'static>> {
        let (digits, exponent) = match text.bytes().position(|byte| matches!(byte, b'e' | b'E')) {
            Some(at) => (&text[..at], text[at + 1..].parse::<i32>().ok()?.into()),
            None => (text, 0_i64),
        };
        let (is_negative, digits) =
            (digits.starts_with('-'), digits.strip_prefix(['-', '+']).unwrap_or(digits));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let (count, all) = (whole.len() + fraction.len(), || whole.bytes().chain(fraction.bytes()));
        if count == 0 || exponent.abs() > MOST_ZEROS || !all().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let scale = fraction.len() as i64 - exponent;
        let (zeros, scale) = ((-scale).max(0) as usize, scale.max(0) as usize);
        if count + zeros <= 38 && scale <= 38 {
            let units =
                all().fold(0, |units, byte| units * 10 + i128::from(byte - b'0')) * 10_i128.pow(zeros as u32);
            return Some(Cell::Decimal {
                units: if is_negative { -units } else { units },
                scale: scale as u8,
            });
        }
        let digits = format!("{whole}{fraction}{}", "0".repeat(zeros));
        let digits = format!("{}{digits}", "0".repeat((scale + 1).saturating_sub(digits.len())));
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let whole = &whole[whole.bytes().take_while(|&byte| byte == b'0').count().min(whole.len() - 1)..];
        let (sign, point) = (if is_negative { "-" } else { "" }, if scale > 0 { "." } else { "" });
        Some(Cell::LongDecimal(format!("{sign}{whole}{point}{fraction}")))
    }

    /// For a whole number or a decimal, its digits before and after the point.
    pub fn digits(&self) -> Option<(usize, usize)> {
        let count = |units: u128| units.checked_ilog10().map_or(0, |power| power as usize + 1);
        match self {
            Self::Int(number) => Some((count(number.unsigned_abs().into()), 0)),
            Self::Decimal { units, scale } => {
                Some((count(units.unsigned_abs()).saturating_sub(usize::from(*scale)), usize::from(*scale)))
            }
            Self::LongDecimal(digits) => {
                let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
                Some((whole.trim_start_matches(['-', '0']).len(), fraction.len()))
            }
            _ => None,
        }
    }

    /// A number, or text that is one, in digits that are the same for any spelling of it.
    pub fn plain_number(&self) -> Option<String> {
        let spelt = match self {
            Self::Text(text) => Self::parse_number(text.trim())?.to_string(),
            Self::Float(number) if number.is_finite() => (number + 0.0).to_string(),
            other => other.digits().map(|_| other.to_string())?,
        };
        Some(if spelt.contains('.') {
            spelt.trim_end_matches('0').trim_end_matches('.').into()
        } else {
            spelt
        })
    }

    /// For text in ISO form, with a year of four digits first.
    pub fn moment(&self) -> Option<Moment> {
        match self {
            Self::Text(text)
                if text.as_bytes().get(4) == Some(&b'-') && text.as_bytes().get(7) == Some(&b'-') =>
            {
                Moment::read(text, DayOrder::DayFirst)
            }
            _ => None,
        }
    }

    pub fn into_owned(self) -> Cell<'static> {
        let field = |(name, cell): (Cow<str>, Self)| (name.into_owned().into(), cell.into_owned());
        match self {
            Self::Text(text) => Cell::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Cell::Bytes(bytes.into_owned().into()),
            Self::List(items) => Cell::List(items.into_iter().map(Self::into_owned).collect()),
            Self::Record(fields) => Cell::Record(fields.into_iter().map(field).collect()),
            Self::Null => Cell::Null,
            Self::Bool(flag) => Cell::Bool(flag),
            Self::Int(number) => Cell::Int(number),
            Self::Float(number) => Cell::Float(number),
            Self::Decimal { units, scale } => Cell::Decimal { units, scale },
            Self::LongDecimal(digits) => Cell::LongDecimal(digits),
            Self::ObjectId(id) => Cell::ObjectId(id),
            Self::Date(days) => Cell::Date(days),
            Self::Time(micros) => Cell::Time(micros),
            Self::Timestamp(micros) => Cell::Timestamp(micros),
            Self::Instant(micros) => Cell::Instant(micros),
            Self::Duration(micros) => Cell::Duration(micros),
            Self::Interval { months, days, micros } => Cell::Interval { months, days, micros },
        }
    }
}
