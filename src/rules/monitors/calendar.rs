//! When versions are due: their rhythm, those that never came, and whether the newest is complete.

use std::cmp::Ordering;

use assay_udfs::series::median;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};

use super::memory::Version;

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
/// How much later than usual a version may come.
const PATIENCE: f64 = 1.5;
/// The versions whose times of arrival say what is usual.
const RECENT: usize = 14;
/// The steps that are looked at in one gap.
pub const MOST_STEPS: usize = 10_000;

/// The time that a version stands for, if its key is one, in seconds since 1970.
pub fn time_of(key: &str) -> Option<i64> {
    let is_year = key.starts_with("19") || key.starts_with('2') || key.find('-') == Some(4);
    let civil = || {
        let moment =
            key.parse().ok().or_else(|| format!("{key}-01").parse::<Date>().ok().map(DateTime::from));
        Some(moment?.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_secs())
    };
    key.parse().ok().map(Timestamp::as_second).or_else(civil).filter(|_| is_year)
}

/// Numbers in a key go by their size, so that `v9` comes before `v10`.
pub fn key_order(a: &str, b: &str) -> Ordering {
    fn words(key: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let words = key.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        words.map(|word| {
            let zeros = word.iter().take_while(|&&byte| byte == b'0').count();
            if word[0].is_ascii_digit() { (word.len() - zeros, &word[zeros..]) } else { (usize::MAX, word) }
        })
    }
    let number = |key: &str| key.parse().ok().filter(|number: &f64| number.is_finite()).unwrap_or(f64::MAX);
    number(a).total_cmp(&number(b)).then_with(|| words(a).cmp(words(b))).then(a.cmp(b))
}

pub fn spell_time(time: i64) -> String {
    let moment =
        Timestamp::from_second(time).map(|moment| Offset::UTC.to_datetime(moment)).unwrap_or_default();
    if time % DAY == 0 { moment.date().to_string() } else { moment.to_string() }
}

/// The usual time from one version to the next, in seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Rhythm(Option<i64>);

impl Rhythm {
    pub fn of(versions: &[Version]) -> Self {
        let gaps = versions.windows(2).rev().take(60).filter_map(|pair| Some(pair[1].time? - pair[0].time?));
        let mut gaps: Vec<i64> = gaps.filter(|&gap| gap > 0).collect();
        gaps.sort_unstable();
        let is_a_day = versions
            .last()
            .is_some_and(|only| only.time.is_some_and(|time| time % DAY == 0) && only.key.len() > 7);
        Self(gaps.get(gaps.len().saturating_sub(1) / 3).copied().or(is_a_day.then_some(DAY)))
    }

    pub fn is_daily(self) -> bool {
        self.0.is_some_and(|step| (20 * HOUR..=28 * HOUR).contains(&step))
    }

    pub fn is_hourly(self) -> bool {
        self.0.is_some_and(|step| (HOUR * 3 / 4..=12 * HOUR).contains(&step))
    }

    /// The versions that make a baseline.
    pub fn window(self) -> usize {
        if self.is_hourly() { 15 * 24 } else { 56 }
    }

    /// Versions in the same slot are expected to be alike.
    pub fn slot(self, time: Option<i64>) -> Slot {
        let Some(time) = time.filter(|_| self.is_daily() || self.is_hourly()) else { return Slot::default() };
        let weekday = (time.div_euclid(DAY) + 3).rem_euclid(7);
        Slot {
            place: if self.is_daily() { weekday } else { time.rem_euclid(DAY) / HOUR } as u8,
            is_weekend: weekday >= 5,
        }
    }

    fn after(self, time: i64) -> Option<i64> {
        let months = match self.0? / DAY {
            28..=31 => 1,
            89..=92 => 3,
            365..=366 => 12,
            _ => return Some(time + self.0?),
        };
        let moment = Offset::UTC.to_datetime(Timestamp::from_second(time).ok()?);
        // From the end of one month to the end of the next.
        let next = moment.checked_add(months.months()).ok()?;
        let next = if moment.date() == moment.date().last_of_month() { next.last_of_month() } else { next };
        Some(Offset::UTC.to_timestamp(next).ok()?.as_second())
    }

    /// The times after the last of `before` at which a version has usually come.
    pub fn due_after(self, before: &[Version]) -> impl Iterator<Item = i64> {
        let times: Vec<i64> =
            before.iter().rev().take(self.window() / 2).rev().filter_map(|version| version.time).collect();
        let last = times.last().copied();
        let steps = move |first: Option<i64>| {
            std::iter::successors(first, move |&time| self.after(time)).take(MOST_STEPS)
        };
        let past = steps(times.first().copied()).take_while(|&time| Some(time) <= last);
        let past: Vec<(Slot, bool)> =
            past.map(|time| (self.slot(Some(time)), times.binary_search(&time).is_ok())).collect();
        let is_usual = move |&time: &i64| {
            let own = self.slot(Some(time));
            let peers = |is_peer: &dyn Fn(&Slot) -> bool| {
                let came: Vec<bool> =
                    past.iter().filter(|(slot, _)| is_peer(slot)).map(|&(_, came)| came).collect();
                (came.len() >= 2).then(|| 4 * came.iter().filter(|&&came| came).count() >= 3 * came.len())
            };
            let of_like_days =
                || peers(&|slot| slot.is_weekend == own.is_weekend).filter(|_| !self.is_hourly());
            peers(&|slot| *slot == own).or_else(of_like_days).unwrap_or(false)
        };
        steps(last).skip(1).filter(is_usual)
    }

    /// How long after the last of `before` was written the next may take, in seconds. `due` is the next's own time.
    pub fn patience(self, before: &[Version], due: Option<i64>) -> Option<f64> {
        let waits = before
            .windows(2)
            .rev()
            .take(RECENT)
            .filter_map(|pair| Some((pair[1].written?.1 - pair[0].written?.1) as f64));
        let mut waits: Vec<f64> = waits.collect();
        waits.sort_by(f64::total_cmp);
        // The longest may have been late itself.
        let usual = (waits.len() >= 5).then(|| waits[waits.len() - 2]);
        match due.zip(before.last()?.time) {
            Some((due, last)) => Some((PATIENCE * (due - last) as f64).max(usual.unwrap_or(0.0) * 1.2)),
            None => usual.filter(|&usual| usual >= HOUR as f64 / 4.0).map(|usual| PATIENCE * usual),
        }
    }

    pub fn step(self) -> Option<i64> {
        self.0
    }

    /// Whether more rows are likely to come for the last version.
    pub fn is_open(self, versions: &[Version], now: i64) -> bool {
        let Some((newest, before)) = versions.split_last() else { return false };
        let recent = || before.iter().rev().take(RECENT / 2);
        // A batch of several files that is half written.
        let spans =
            median(recent().filter_map(|version| version.written.map(|(first, last)| (last - first) as f64)));
        let is_short =
            recent().map(|version| version.files).min().is_some_and(|fewest| newest.files < fewest);
        if is_short
            && newest
                .written
                .zip(spans)
                .is_some_and(|((first, _), span)| ((now - first) as f64) < PATIENCE * span)
        {
            return true;
        }
        let Some((start, end)) = newest.time.and_then(|start| Some((start, self.after(start)?))) else {
            return false;
        };
        // Rows may come all day, unless earlier versions were complete well before their own day's end.
        let lags = median(recent().filter_map(|version| Some((version.written?.1 - version.time?) as f64)));
        now < end && lags.is_none_or(|lag| lag > 0.8 * (end - start) as f64)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    place: u8,
    pub is_weekend: bool,
}
