//! What one metric's own past makes of its next value.

use assay_udfs::series::{deviation, median};

use super::calendar::{Rhythm, Slot};
use super::memory::{Record, Standing};

/// A change that has lasted this many versions, and grown by less than this factor in them, has become the normal.
const SETTLED: f32 = 1.3;
pub const ADOPTED_AFTER: usize = 14;
/// With fewer normal versions than this, a slot that has only had incidents takes those as its own normal.
const YOUNG: usize = 14;
/// The newest versions are kept out of the level, or a slow slide would carry it along.
const LAG: usize = 6;
/// A series that has never fallen in this many versions is expected not to.
const STEADY: usize = 10;
const LEVEL_VERSIONS: usize = 28;
/// The misses that it takes to learn how large they are.
const LEAST_MISSES: usize = 5;
/// The width of a learned band in standard deviations, once there are many misses.
pub const SIGMAS: f64 = 4.5;

pub struct Point<'a> {
    pub record: &'a Record,
    /// In steps before the version that is being judged.
    age: f64,
    pub slot: Slot,
    value: Option<f64>,
    miss: Option<f64>,
}

/// The past of one series.
pub struct Baseline<'a> {
    /// The versions that were normal, the oldest first.
    pub points: Vec<Point<'a>>,
    pub slot: Slot,
    /// The last misses, incidents' too, the newest first.
    pub last_misses: Vec<f64>,
    pub last_standing: Option<Standing>,
    /// Whether an incident has become the normal with this version.
    pub is_newly_adopted: bool,
}

pub struct Expectation {
    pub value: f64,
    /// How far from it a value may lie by the past's own noise, if that is known yet.
    pub spread: Option<f64>,
    pub points: usize,
    /// The rows that a version usually has.
    pub rows: f64,
    /// Whether the past has no day of this sort, weekend or not.
    pub is_strange_day: bool,
    /// The last value, of a series that has never fallen.
    pub floor: Option<f64>,
}

impl<'a> Baseline<'a> {
    /// `is_relative` is for a series of distances from the normal, which say nothing once the normal has changed.
    pub fn new(
        past: &'a [Record],
        series: u64,
        rhythm: Rhythm,
        time: Option<i64>,
        is_relative: bool,
    ) -> Self {
        let marked = past
            .iter()
            .rev()
            .take(rhythm.window())
            .zip(1..)
            .filter_map(|(record, age)| Some((record, age, record.mark(series)?)));
        let mut marked: Vec<_> = marked.collect();
        let last_misses = marked.iter().take(LAG).map_while(|(.., mark)| mark.miss.map(f64::from)).collect();
        let last_standing = marked.first().map(|(.., mark)| mark.standing);

        // The places, from the newest, at which the present normal began.
        let (mut beginning, mut run) = (0..0, 0);
        for (at, (.., mark)) in marked.iter().enumerate() {
            run = if mark.standing.is_incident() { run + 1 } else { 0 };
            let size = |from: usize| {
                marked[from..from + ADOPTED_AFTER / 2]
                    .iter()
                    .filter_map(|(.., mark)| mark.miss)
                    .sum::<f32>()
                    .abs()
            };
            let has_settled = run >= ADOPTED_AFTER
                && size(at + 1 - ADOPTED_AFTER) <= SETTLED * size(at + 1 - ADOPTED_AFTER / 2);
            if has_settled || mark.standing == Standing::NewNormal {
                beginning = at + 1 - run.clamp(1, ADOPTED_AFTER)..at + 1;
                break;
            }
        }
        marked.truncate(if beginning.is_empty() { marked.len() } else { beginning.end });
        let slot = rhythm.slot(time);
        let is_normal = |at: usize| !marked[at].2.standing.is_incident() || beginning.contains(&at);
        let normal = || (0..marked.len()).filter(|&at| is_normal(at));
        let is_own_slot = |at: usize| rhythm.slot(marked[at].0.time) == slot;
        let takes_incidents = normal().count() < YOUNG && !normal().any(is_own_slot);
        let point = |at: usize| {
            let (record, age, mark) = marked[at];
            let steps = || Some((time? - record.time?) as f64 / rhythm.step()? as f64);
            let was_incident = mark.standing != Standing::Normal;
            Point {
                record,
                age: steps().filter(|_| rhythm.is_daily() || rhythm.is_hourly()).unwrap_or(f64::from(age)),
                slot: rhythm.slot(record.time),
                value: mark.value.filter(|_| !(is_relative && was_incident)),
                miss: mark.miss.filter(|_| !was_incident).map(f64::from),
            }
        };
        let points = (0..marked.len())
            .rev()
            .filter(|&at| is_normal(at) || takes_incidents && is_own_slot(at))
            .map(point)
            .collect();
        Self {
            points,
            slot,
            last_misses,
            is_newly_adopted: beginning == (0..ADOPTED_AFTER),
            last_standing: last_standing.filter(|_| beginning.start > 0 || beginning.is_empty()),
        }
    }

    /// A new table that only gains rows grows by large factors at first. `now` tells whether the second version is a gain.
    pub fn next_of_young_pile(&self, now: Option<f64>) -> Option<f64> {
        let counts: Vec<f64> = self.points.iter().filter_map(|point| point.value).collect();
        match counts[..] {
            [only] => (now? > 1.5 * only).then_some(1.5 * only),
            [first, .., last] if counts.len() < STEADY && counts.is_sorted() => {
                Some(last + (last - first) / (counts.len() - 1) as f64)
            }
            _ => None,
        }
    }

    /// `scale` is applied to each value first. With `grows`, a steady rise is expected to go on.
    pub fn expect(&self, scale: impl Fn(f64) -> f64, grows: bool) -> Option<Expectation> {
        let values: Vec<(&Point, f64)> =
            self.points.iter().filter_map(|point| Some((point, scale(point.value?)))).collect();
        let &(newest, last) = values.last()?;
        let has_never_fallen =
            grows && values.len() >= STEADY && values.windows(2).all(|pair| pair[1].1 >= pair[0].1);
        let is_like_day = |(point, _): &&(&Point, f64)| point.slot.is_weekend == self.slot.is_weekend;
        let value = if has_never_fallen {
            let rises = values
                .windows(2)
                .rev()
                .take(LAG)
                .map(|pair| (pair[1].1 - pair[0].1) / (pair[0].0.age - pair[1].0.age).max(0.5));
            last + median(rises).unwrap_or(0.0) * newest.age
        } else {
            let growth = if grows { growth(&values) } else { 0.0 };
            let levelled: Vec<(Slot, f64)> =
                values.iter().map(|&(point, value)| (point.slot, value + growth * point.age)).collect();
            seasonal_level(&levelled, self.slot)?
        };
        let misses: Vec<f64> = self.points.iter().filter_map(|point| point.miss).collect();
        let settled = &misses[..misses.len() - if misses.len() >= 3 * LAG { LAG } else { 0 }];
        // Few misses may happen to be small, so they count for more.
        let width = |count: f64| SIGMAS * (1.0 + 5.0 / count);
        Some(Expectation {
            value,
            spread: (settled.len() >= LEAST_MISSES)
                .then(|| width(settled.len() as f64) * deviation(settled.iter().copied())),
            points: values.len(),
            rows: median(values.iter().map(|(point, _)| point.record.digest.rows as f64))?,
            is_strange_day: values.iter().find(is_like_day).is_none(),
            floor: has_never_fallen.then_some(last),
        })
    }
}

/// The rise per step, from pairs in the same slot. A fall is not to be expected.
fn growth(values: &[(&Point, f64)]) -> f64 {
    let pairs = values
        .iter()
        .enumerate()
        .flat_map(|(at, later)| values[..at].iter().map(move |earlier| (earlier, later)));
    let pairs =
        pairs.filter(|(earlier, later)| earlier.0.slot == later.0.slot && earlier.0.age - later.0.age >= 3.0);
    let slopes: Vec<f64> =
        pairs.map(|(earlier, later)| (later.1 - earlier.1) / (earlier.0.age - later.0.age)).collect();
    if slopes.len() < 4 { 0.0 } else { median(slopes).unwrap_or(0.0).max(0.0) }
}

/// What is usual for the slot, moved by how far the later versions lie from what is usual for theirs.
fn seasonal_level(values: &[(Slot, f64)], slot: Slot) -> Option<f64> {
    let usual = |is_peer: &dyn Fn(Slot) -> bool| {
        median(values.iter().filter(|(own, _)| is_peer(*own)).map(|&(_, value)| value))
    };
    let mut slots: Vec<Slot> = values.iter().map(|&(slot, _)| slot).collect();
    slots.sort();
    slots.dedup();
    let levels: Vec<f64> = slots.iter().filter_map(|&slot| usual(&|own| own == slot)).collect();
    let level = |slot: Slot| slots.binary_search(&slot).ok().map(|at| levels[at]);
    let lag = if values.len() >= 3 * LAG { LAG } else { 0 };
    let later = values.iter().rev().skip(lag).take(LEVEL_VERSIONS);
    let shift = median(later.filter_map(|&(slot, value)| Some(value - level(slot)?)))?;
    let own =
        level(slot).or_else(|| usual(&|own| own.is_weekend == slot.is_weekend)).or_else(|| usual(&|_| true));
    Some(own? + shift)
}
