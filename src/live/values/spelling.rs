//! Any value as text that loses nothing of it. Nested values are JSON.

use std::fmt::{self, Display, Formatter};

use jiff::SignedDuration;
use jiff::civil::{Date, date};

use super::{Cell, DAY_MICROS};

/// The calendar repeats every 400 years, which takes a date of any year into the library's range.
const CYCLE_DAYS: i64 = 146_097;

/// A day of the calendar. The year 0 is 1 BC.
pub struct Day {
    pub year: i64,
    pub month: u8,
    pub day: u8,
}

impl Day {
    const EPOCH: Date = date(1970, 1, 1);

    pub fn after_epoch(days: i64) -> Self {
        let day = Self::EPOCH.saturating_add(SignedDuration::from_hours(24 * days.rem_euclid(CYCLE_DAYS)));
        let year = i64::from(day.year()) + 400 * days.div_euclid(CYCLE_DAYS);
        Self { year, month: day.month() as u8, day: day.day() as u8 }
    }

    /// `None` for a day that the calendar lacks, such as 0000-00-00.
    #[inline]
    pub fn since_epoch(&self) -> Option<i32> {
        let day = Date::new(self.year.try_into().ok()?, self.month as i8, self.day as i8).ok()?;
        Some((day.duration_since(Self::EPOCH).as_secs() / 86_400) as i32)
    }
}

impl Display for Day {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{:04}-{:02}-{:02}", self.year, self.month, self.day)
    }
}

/// Microseconds as `HH:MM:SS`, with any number of hours.
pub struct Clock(pub i64);

impl Display for Clock {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (seconds, micros) = (self.0.unsigned_abs() / 1_000_000, self.0.unsigned_abs() % 1_000_000);
        let sign = if self.0 < 0 { "-" } else { "" };
        write!(out, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        match micros {
            0 => Ok(()),
            _ if micros % 1000 == 0 => write!(out, ".{:03}", micros / 1000),
            _ => write!(out, ".{micros:06}"),
        }
    }
}

pub struct Hex<'a>(pub &'a [u8]);

impl Display for Hex<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&hex::encode(self.0))
    }
}

impl Cell<'_> {
    /// The day and time as PostgreSQL writes them, which also reads the years before 1.
    pub fn spell_moment(
        days: i64,
        micros: Option<i64>,
        zone: &str,
        out: &mut impl fmt::Write,
    ) -> fmt::Result {
        let day = Day::after_epoch(days);
        let (year, era) = if day.year < 1 { (1 - day.year, " BC") } else { (day.year, "") };
        write!(out, "{}", Day { year, ..day })?;
        micros.map_or(Ok(()), |micros| write!(out, " {}{zone}", Clock(micros)))?;
        out.write_str(era)
    }
}

impl Display for Cell<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let infinity = |is_negative: bool| if is_negative { "-infinity" } else { "infinity" };
        match *self {
            Self::Null => out.write_str("null"),
            Self::Bool(flag) => flag.fmt(out),
            Self::Int(number) => number.fmt(out),
            Self::Float(number) if number.is_infinite() => {
                write!(out, "{}Infinity", if number < 0.0 { "-" } else { "" })
            }
            Self::Float(number) => write!(out, "{number:?}"),
            Self::Decimal { units, scale: 0 } => units.fmt(out),
            Self::Decimal { units, scale } => {
                let (one, width) = (10_u128.pow(scale.into()), usize::from(scale));
                let (sign, units) = (if units < 0 { "-" } else { "" }, units.unsigned_abs());
                write!(out, "{sign}{}.{:0width$}", units / one, units % one)
            }
            Self::LongDecimal(ref digits) => out.write_str(digits),
            Self::Text(ref text) => out.write_str(text),
            Self::Bytes(ref bytes) => write!(out, "\\x{}", Hex(bytes)),
            Self::ObjectId(id) => Hex(&id).fmt(out),
            Self::Date(days) if days.unsigned_abs() == i32::MAX as u32 => out.write_str(infinity(days < 0)),
            Self::Date(days) => Self::spell_moment(days.into(), None, "", out),
            Self::Time(micros) | Self::Duration(micros) => Clock(micros).fmt(out),
            Self::Timestamp(micros) | Self::Instant(micros) if micros.unsigned_abs() == i64::MAX as u64 => {
                out.write_str(infinity(micros < 0))
            }
            Self::Timestamp(micros) | Self::Instant(micros) => {
                let zone = if matches!(self, Self::Instant(_)) { "Z" } else { "" };
                Self::spell_moment(
                    micros.div_euclid(DAY_MICROS),
                    Some(micros.rem_euclid(DAY_MICROS)),
                    zone,
                    out,
                )
            }
            Self::Interval { months, days, micros } => {
                write!(out, "{months} mons {days} days {}", Clock(micros))
            }
            Self::List(ref items) => {
                let items: Vec<String> = items.iter().map(json).collect();
                write!(out, "[{}]", items.join(","))
            }
            Self::Record(ref fields) => {
                let field = |(name, cell): &(_, Cell)| {
                    format!("{}:{}", json(&Cell::Text(Clone::clone(name))), json(cell))
                };
                write!(out, "{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(","))
            }
        }
    }
}

fn json(cell: &Cell) -> String {
    match cell {
        Cell::Null | Cell::Bool(_) | Cell::List(_) | Cell::Record(_) => cell.to_string(),
        Cell::Float(number) if number.is_finite() => cell.to_string(),
        _ if cell.digits().is_some() => cell.to_string(),
        _ => serde_json::Value::String(cell.to_string()).to_string(),
    }
}
