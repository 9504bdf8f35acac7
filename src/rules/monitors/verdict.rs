//! One figure against its thresholds: those that the monitor states, or else those that its past gives.

use assay_udfs::series::Pattern;

use super::baseline::{ADOPTED_AFTER, Baseline, Expectation, SIGMAS};
use super::memory::{Mark, Standing};
use crate::rules::{Outcome, Status};
use crate::syntax::{Metric, Thresholds};
use crate::words::{brief, percent};

pub const STILL_OPEN: &str = "this version is still being written";

/// A figure that is judged by its past.
pub struct Figure<'a> {
    /// `None` for one of the user's own.
    pub metric: Option<Metric>,
    pub name: &'a str,
    pub column: Option<&'a str>,
    pub value: Option<f64>,
    /// The rows or values that it is of.
    pub total: u64,
    /// What its own uncertainty could add or take away.
    pub noise: f64,
    pub is_estimate: bool,
    /// What it is, for a sentence; or for a distance, what changed.
    pub words: String,
}

/// A figure whose thresholds need no past.
#[derive(Clone)]
pub struct Fixed<'a> {
    pub metric: Metric,
    pub column: Option<&'a str>,
    pub value: f64,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub change: String,
}

#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    pub is_open: bool,
    pub is_accepted: bool,
    /// Whether the version is all the rows so far, which may pile up.
    pub is_whole_table: bool,
}

/// How far a metric may move, on the scale that it is judged on.
struct Leeway {
    /// The least change that matters.
    effect: f64,
    /// While the past is too short to tell how much it varies.
    young: f64,
    may_rise: bool,
    may_fall: bool,
}

impl Figure<'_> {
    fn is_count(&self) -> bool {
        self.metric == Some(Metric::RowCount)
    }

    pub fn is_distance(&self) -> bool {
        matches!(self.metric, Some(Metric::DataDrift | Metric::NewValues))
    }

    /// Counts change by factors.
    fn scaled(&self, value: f64) -> f64 {
        if self.is_count() { value.ln_1p() } else { value }
    }

    fn unscaled(&self, value: f64) -> f64 {
        match self.metric {
            Some(Metric::RowCount) => value.exp_m1().max(0.0),
            Some(_) => value.clamp(0.0, 100.0),
            None => value,
        }
    }

    fn spell(&self, value: f64) -> String {
        match self.metric {
            Some(Metric::RowCount) => brief(value.round()),
            Some(_) => percent(value),
            None => brief(value),
        }
    }

    /// `docs/monitors.md` has these figures too.
    fn leeway(&self, expected: &Expectation) -> Leeway {
        let (usual, rows) = (self.unscaled(expected.value), self.total.max(1) as f64);
        // Chance alone moves a share of so many rows this far, and a few rows are never news.
        let chance = || {
            let variance = usual * (100.0 - usual) / rows * (1.0 + 1.5 / expected.points as f64);
            SIGMAS * variance.sqrt() + (300.0 / rows).min(15.0)
        };
        let (effect, young, chance) = match self.metric {
            Some(Metric::RowCount) => {
                let factor: f64 = if expected.is_strange_day { 10.0 } else { 2.0 };
                (1.1_f64.ln(), factor.ln(), (SIGMAS / (usual + 1.0).sqrt()).min(0.6))
            }
            Some(Metric::FillRate | Metric::Conformity) => {
                (1.0 + 0.1 * usual.min(100.0 - usual), 5.0 + 0.3 * usual.min(100.0 - usual), chance())
            }
            Some(Metric::Uniqueness) => {
                // Values meet by chance more often among more rows.
                let repeats = (100.0 - usual) * (2.0 * rows / expected.rows.max(1.0) - 1.0).max(1.0);
                let effect = 0.5 + repeats.min(usual / 2.0).max(if usual < 50.0 { 10.0 } else { 0.0 });
                (effect, effect, chance())
            }
            Some(Metric::OutlierRate) => (2.0 + 0.3 * usual, 8.0 + 0.5 * usual, chance()),
            Some(Metric::DataDrift) => (8.0, 25.0, 0.0),
            Some(_) => (0.5, 3.0, 0.0),
            None => {
                let is_count = usual >= 0.0
                    && usual.fract() % 0.5 == 0.0
                    && self.value.is_some_and(|value| value.fract() == 0.0);
                (0.1 * usual.abs(), 0.5 * usual.abs(), if is_count { SIGMAS * usual.sqrt() } else { 0.0 })
            }
        };
        let noise = chance.hypot(self.noise);
        let is_bad_high = self.is_distance() || self.metric == Some(Metric::OutlierRate);
        let is_two_sided = self.is_count() || self.metric.is_none();
        Leeway {
            effect: effect.hypot(noise),
            young: young.max(effect.hypot(noise)),
            may_rise: !is_two_sided && !is_bad_high,
            may_fall: is_bad_high,
        }
    }

    /// The least and the most that the past allows.
    fn band(&self, expected: &Expectation, baseline: &Baseline, is_open: bool) -> (Option<f64>, Option<f64>) {
        let leeway = self.leeway(expected);
        let spread = expected.spread.filter(|_| !expected.is_strange_day);
        // A part of a day may differ from the whole in any way.
        let least = if is_open || spread.is_none() { leeway.young } else { leeway.effect };
        let spread = spread.unwrap_or(0.0);
        // After several misses to one side, chance is no longer a likely cause of the next.
        let width = |side: f64| {
            let leans = baseline.last_misses.iter().take_while(|&&miss| miss * side > 0.3 * spread).count();
            least.max(if leans >= 4 { 0.6 * spread } else { spread })
        };
        let floor = expected.floor.map_or(f64::MIN, |floor| {
            floor - leeway.effect.min(if self.is_count() { 0.02 } else { f64::MAX })
        });
        let min = self.unscaled((expected.value - width(-1.0)).max(floor));
        // However much a column varies, it never has leave to change altogether.
        let most = if self.is_distance() { least.max(0.75 * (100.0 - expected.value)) } else { f64::MAX };
        let max = self.unscaled(expected.value + width(1.0).min(most));
        let is_rate = self.metric.is_some() && !self.is_count();
        (
            Some(min).filter(|&min| !(leeway.may_fall || is_rate && min <= 0.0)),
            Some(max).filter(|&max| !(leeway.may_rise || is_rate && max >= 100.0)),
        )
    }

    /// The outcome lacks the names of its monitor, dataset and version.
    pub fn judge(
        &self,
        series: u64,
        baseline: &Baseline,
        stated: Thresholds,
        now: Circumstances,
    ) -> (Mark, Outcome) {
        let grows = self.is_count() || self.metric.is_none();
        let unknown = || Expectation {
            value: 0.0,
            spread: None,
            points: 0,
            rows: 0.0,
            is_strange_day: false,
            floor: None,
        };
        let mut expected =
            baseline.expect(|value| self.scaled(value), grows).or_else(|| self.is_distance().then(unknown));
        if let Some(expected) = expected.as_mut().filter(|_| self.is_count() && now.is_whole_table)
            && let Some(next) = baseline.next_of_young_pile(self.value)
        {
            expected.value = self.scaled(next);
        }
        let mut mark = Mark { series, value: self.value, miss: None, standing: Standing::Normal };
        let mut outcome = Outcome {
            check_name: self.name.into(),
            column_name: self.column.map(String::from),
            metric: self.value,
            total: Some(self.total as f64),
            message: self.is_estimate.then(|| "an estimate".into()),
            ..Outcome::default()
        };
        let Some(value) = self.value else {
            return (
                mark,
                Outcome { status: Status::Fail, message: Some(format!("{} is NULL", self.words)), ..outcome },
            );
        };
        let usual = expected.as_ref().map(|expected| self.unscaled(expected.value));
        let miss = expected.as_ref().map(|expected| self.scaled(value) - expected.value);
        mark.miss = miss
            .filter(|_| {
                expected.as_ref().is_some_and(|expected| expected.points >= 3 && !expected.is_strange_day)
            })
            .map(|miss| miss as f32);

        let (mut min, mut max) = match (&expected, usual, stated.drift) {
            (_, Some(usual), Some(drift)) => {
                (Some(usual - usual.abs() * drift / 100.0), Some(usual + usual.abs() * drift / 100.0))
            }
            (Some(expected), ..) if stated == Thresholds::default() => {
                self.band(expected, baseline, now.is_open)
            }
            _ => (None, None),
        };
        if let Some(usual) = usual.filter(|&usual| usual != 0.0) {
            let as_drift = |value: f64| 100.0 * (value - usual) / usual.abs();
            let bound = if value < usual { min.or(max) } else { max.or(min) };
            (outcome.drift, outcome.drift_allowed) =
                (Some(as_drift(value)), stated.drift.or(bound.map(|bound| as_drift(bound).abs())));
        }
        let (mut least, most) = (stated.min, stated.max);
        if self.is_count() && stated.min.is_none() && usual.is_none_or(|usual| usual >= 1.0) {
            min = min.map(|min| min.max(1.0));
            least = min.is_none().then_some(1.0);
        }
        if now.is_open && grows {
            (min, least) = (None, None);
            outcome.message = Some(STILL_OPEN.into());
        }
        if now.is_accepted && is_outside(value, min, max) {
            (min, max, mark.standing) = (None, None, Standing::NewNormal);
            outcome.message = Some("accepted as the new normal".into());
        }
        outcome.min_allowed = least.into_iter().chain(min).reduce(f64::max);
        outcome.max_allowed = most.into_iter().chain(max).reduce(f64::min);

        if is_outside(value, outcome.min_allowed, outcome.max_allowed) {
            let is_rise = outcome.max_allowed.is_some_and(|max| value > max);
            let is_gradual = match baseline.last_standing {
                Some(Standing::Incident { is_gradual, is_rise: was_rise }) if was_rise == is_rise => {
                    is_gradual
                }
                _ => miss.is_some_and(|miss| has_crept(miss, &baseline.last_misses)),
            };
            mark.standing = Standing::Incident { is_gradual, is_rise };
            let crossed = if is_rise { most } else { least }.filter(|_| is_outside(value, least, most));
            outcome.status = Status::Fail;
            outcome.pattern = Some(match crossed {
                Some(_) => Pattern::Threshold,
                None if is_gradual => Pattern::sliding(if is_rise { 1.0 } else { -1.0 }),
                None => Pattern::Sudden,
            });
            outcome.message = Some(self.sentence(value, usual, crossed, is_gradual));
        } else if baseline.is_newly_adopted && stated.min.or(stated.max).is_none() {
            outcome.status = Status::Warn;
            outcome.message = Some(format!(
                "a change of {} has lasted {ADOPTED_AFTER} versions, and is taken as normal from here on",
                self.name
            ));
        } else if mark.standing == Standing::Normal
            && (now.is_open && grows || outcome.min_allowed.or(outcome.max_allowed).is_none())
        {
            outcome.status = Status::Measured;
        }
        (mark, outcome)
    }

    fn sentence(&self, value: f64, usual: Option<f64>, crossed: Option<f64>, is_gradual: bool) -> String {
        let (words, now) =
            (&self.words, format!("{}{}", if self.is_estimate { "about " } else { "" }, self.spell(value)));
        let limit = crossed.map_or(String::new(), |limit| {
            format!(
                ", {} of {}",
                if value > limit { "above the maximum" } else { "below the minimum" },
                self.spell(limit)
            )
        });
        match usual.filter(|&usual| self.spell(usual) != self.spell(value)) {
            _ if self.is_distance() => format!("{words}{limit}"),
            Some(usual) => {
                let verb = [["fell", "rose"], ["slid", "crept up"]][usize::from(is_gradual)]
                    [usize::from(value > usual)];
                format!("{words} {verb} from the usual {} to {now}{limit}", self.spell(usual))
            }
            None => format!("{words} is {now}{limit}"),
        }
    }
}

impl Fixed<'_> {
    pub fn judge(self, stated: Thresholds) -> Outcome {
        let (min, max) =
            if stated == Thresholds::default() { (self.min, self.max) } else { (stated.min, stated.max) };
        let fails = is_outside(self.value, min, max);
        Outcome {
            check_name: self.metric.name().into(),
            column_name: self.column.map(String::from),
            status: if fails {
                Status::Fail
            } else if min.or(max).is_some() {
                Status::Pass
            } else {
                Status::Measured
            },
            metric: Some(self.value),
            min_allowed: min,
            max_allowed: max,
            pattern: fails.then_some(Pattern::Threshold),
            message: fails.then_some(self.change),
            ..Outcome::default()
        }
    }
}

/// Rounding puts no value outside.
fn is_outside(value: f64, min: Option<f64>, max: Option<f64>) -> bool {
    let slack = 1e-12 * value.abs();
    min.is_some_and(|min| value < min - slack) || max.is_some_and(|max| value > max + slack)
}

/// Whether the versions before had gone a good part of the way already.
fn has_crept(miss: f64, before: &[f64]) -> bool {
    let shares = || before.iter().take(4).map(|earlier| earlier / miss);
    before.len() >= 4
        && shares().filter(|&share| share > 0.0).count() >= 3
        && shares().map(|share| share.min(1.0)).sum::<f64>() / 4.0 > 0.35
}
