//! Dates and times in the spellings that need no mask.

use std::sync::LazyLock;

use jiff::civil::{Date, date};
use serde::{Deserialize, Serialize};

use super::{Locale, digits, eat};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// How to read `01/02/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DayOrder {
    DayFirst,
    MonthFirst,
}

/// A date, perhaps with a time of day and an offset from UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// Since 1970-01-01.
    pub days: i32,
    /// Since midnight.
    pub nanos: Option<i64>,
    /// In seconds.
    pub offset: Option<i32>,
    /// Whether the date would read otherwise, or not at all, in the other [`DayOrder`].
    pub depends_on_order: bool,
}

impl Moment {
    /// Reads `2024-01-31`, `2024/1/31`, `31.01.2024`, `31/01/2024`, `1-31-2024`, `31 Jan 2024`,
    /// `31-Jan-2024` or `January 31, 2024`; then, after `T` or a space, a time such as `9:05`,
    /// `09:05:59.25` or `9:05 PM`; then `Z`, `UTC` or an offset such as `+02:00`.
    #[inline]
    pub fn read(text: &str, order: DayOrder) -> Option<Self> {
        if !could_be_date(text.as_bytes()) {
            return None;
        }
        let rest = &mut &*text;
        let (day, depends_on_order) = read_date(rest, order)?;
        let days = (day.duration_since(date(1970, 1, 1)).as_secs() / 86_400) as i32;
        let mut moment = Self { days, nanos: None, offset: None, depends_on_order };
        if !rest.is_empty() {
            *rest = rest.strip_prefix(", ").or_else(|| rest.strip_prefix([' ', 'T', 't']))?;
            moment.nanos = Some(read_time(rest)?);
        }
        if !rest.is_empty() {
            eat(rest, ' ');
            moment.offset = Some(read_offset(rest)?);
        }
        rest.is_empty().then_some(moment)
    }

    /// Whether the text is a date in either order.
    #[inline]
    pub fn is_date(text: &str) -> bool {
        let has_day_or_month_first = || text.bytes().take(3).any(|byte| matches!(byte, b'/' | b'-'));
        Self::read(text, DayOrder::DayFirst).is_some()
            || has_day_or_month_first() && Self::read(text, DayOrder::MonthFirst).is_some()
    }

    /// The time since 1970-01-01 in UTC, in units of `unit` nanoseconds, if that fits.
    /// A moment with no offset is taken to be in UTC.
    #[inline]
    pub fn epoch_units(&self, unit: i64) -> Option<i64> {
        let seconds = i64::from(self.days) * 86_400 - i64::from(self.offset.unwrap_or(0));
        seconds.checked_mul(NANOS_PER_SECOND / unit)?.checked_add(self.nanos.unwrap_or(0) / unit)
    }
}

/// Rules out most other text from its length, its start and its end.
#[inline]
fn could_be_date(text: &[u8]) -> bool {
    let is_mark = |byte: u8| matches!(byte, b'-' | b'/' | b'.' | b' ');
    match *text {
        _ if !(8..=48).contains(&text.len()) => false,
        [b'0'..=b'9', second, third, fourth, fifth, ..] => {
            is_mark(second) | is_mark(third) | (is_mark(fifth) & fourth.is_ascii_digit())
        }
        [.., last] => {
            matches!(last, b'0'..=b'9' | b'M' | b'm' | b'Z' | b'z' | b'C' | b'T') && starts_like_a_month(text)
        }
        [] => false,
    }
}

#[inline]
fn starts_like_a_month(text: &[u8]) -> bool {
    let start = text.first_chunk::<3>().map(|start| start.map(|byte| byte | 0x20));
    start.is_some_and(|start| b"janfebmaraprmayjunjulaugsepoctnovdec".as_chunks().0.contains(&start))
}

fn read_date(text: &mut &str, order: DayOrder) -> Option<(Date, bool)> {
    let before = text.len();
    let Some(first) = digits(text, 1, 4) else {
        let month = month_name(text)?;
        eat(text, ' ').then_some(())?;
        let day = digits(text, 1, 2)?;
        eat(text, ',');
        eat(text, ' ').then_some(())?;
        return Some((civil(digits(text, 4, 4)?, month, day)?, false));
    };
    let width = before - text.len();
    let separator = text.chars().next().filter(|mark| matches!(mark, '-' | '/' | '.' | ' '))?;
    eat(text, separator);
    let next = |text: &mut &str, least, most| eat(text, separator).then(|| digits(text, least, most))?;
    match (width, separator) {
        (4, '-' | '/') => {
            let least = if separator == '-' { 2 } else { 1 };
            Some((civil(first, digits(text, least, 2)?, next(text, least, 2)?)?, false))
        }
        (3.., _) => None,
        _ => match digits(text, 1, 2) {
            None => {
                let month = month_name(text)?;
                Some((civil(next(text, 4, 4)?, month, first)?, false))
            }
            Some(_) if separator == ' ' => None,
            // Dates with full stops are written day first everywhere.
            Some(month) if separator == '.' => Some((civil(next(text, 4, 4)?, month, first)?, false)),
            Some(second) => {
                let (month, day) = match order {
                    DayOrder::DayFirst => (second, first),
                    DayOrder::MonthFirst => (first, second),
                };
                Some((civil(next(text, 4, 4)?, month, day)?, month != day))
            }
        },
    }
}

fn month_name(text: &mut &str) -> Option<u32> {
    static ENGLISH: LazyLock<Option<&Locale>> = LazyLock::new(|| Locale::named("en").ok());
    let english = ENGLISH.filter(|_| starts_like_a_month(text.as_bytes()))?;
    english.long_months.take(text).or_else(|| english.short_months.take(text))
}

pub(super) fn civil(year: u32, month: u32, day: u32) -> Option<Date> {
    Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()
}

fn read_time(text: &mut &str) -> Option<i64> {
    let mut hour = digits(text, 1, 2)?;
    let minute = eat(text, ':').then(|| digits(text, 2, 2))??;
    let (mut second, mut fraction) = (0, 0);
    if eat(text, ':') {
        second = digits(text, 2, 2)?;
        if eat(text, '.') {
            let before = text.len();
            fraction = digits(text, 1, 9)?;
            fraction *= 10_u32.pow((9 - (before - text.len())) as u32);
        }
    }
    let mut half = text.strip_prefix(' ').unwrap_or(text);
    if let Some(is_pm) = read_half_of_day(&mut half) {
        (1..=12).contains(&hour).then_some(())?;
        (hour, *text) = (hour % 12 + 12 * u32::from(is_pm), half);
    }
    let seconds = i64::from(hour * 3600 + minute * 60 + second);
    (hour < 24 && minute < 60 && second < 60).then_some(seconds * NANOS_PER_SECOND + i64::from(fraction))
}

/// Takes `AM` or `PM`, and says whether it was `PM`.
pub(super) fn read_half_of_day(text: &mut &str) -> Option<bool> {
    let (half, rest) = text.split_at_checked(2)?;
    let is_pm = half.eq_ignore_ascii_case("pm");
    (is_pm || half.eq_ignore_ascii_case("am")).then(|| {
        *text = rest;
        is_pm
    })
}

pub(super) fn read_offset(text: &mut &str) -> Option<i32> {
    if let Some(rest) = ["Z", "z", "UTC", "GMT"].iter().find_map(|name| text.strip_prefix(name)) {
        *text = rest;
        return Some(0);
    }
    let sign = if eat(text, '-') { -1 } else { eat(text, '+').then_some(1)? };
    let hours = digits(text, 2, 2)?;
    let minutes = if eat(text, ':') { digits(text, 2, 2)? } else { digits(text, 2, 2).unwrap_or(0) };
    (hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60) as i32)
}
