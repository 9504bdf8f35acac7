//! Where numbers lie. Everything here is over the finite values.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion_common::{Result, plan_err};
use serde::{Deserialize, Serialize};

use super::{Counted, Definition, Metric, Prepare, Ranked, Reading, Returns, counts};
use crate::counting::{Distribution, KeyCounts};
use crate::docs::FunctionDoc;
use crate::values::{Class, Kind};

pub static METRICS: [Definition; 1] = [Definition {
    doc: FunctionDoc::new(
        "outlier_count",
        "How many finite numbers lie more than 1.5 times the interquartile range beyond the quartiles. \
         Quartiles are interpolated between neighbours.",
        ("outlier_count(x) OF 1, 2, 3, 4, 100", "1"),
    ),
    returns: Returns::Count,
    build: |kind, _| {
        if !kind.is_number() && kind.data_type() != &DataType::Null {
            return plan_err!("outlier_count takes numbers, not {}", kind.data_type());
        }
        let kind = ranked_kind(kind);
        let reading = Reading::Ranks(Arc::new(Outliers(kind.clone())));
        Ok(Metric::Counted(Counted { prepare: Prepare::Cast, kind, reading }))
    },
}];

/// The kind in which a column's values are put in order: its own, or floats if it has no keys.
pub fn ranked_kind(kind: &Kind) -> Kind {
    if kind.is_keyed() { kind.clone() } else { Kind::of(&DataType::Float64) }
}

/// The keys of finite values.
pub fn finite_keys(kind: &Kind) -> std::ops::RangeInclusive<u64> {
    match kind.class() {
        Class::Float => Kind::float_key(f64::MIN)..=Kind::float_key(f64::MAX),
        _ => 0..=u64::MAX,
    }
}

/// The finite values of a distribution.
pub struct Finite<'a> {
    pub kind: &'a Kind,
    pub all: &'a Distribution,
    pub ranks: Range<u64>,
}

impl<'a> Finite<'a> {
    /// `None` if there are none.
    pub fn of(kind: &'a Kind, all: &'a Distribution) -> Result<Option<Self>> {
        let keys = finite_keys(kind);
        let ranks = all.rows_while(|key| key < *keys.start())?..all.rows_while(|key| key <= *keys.end())?;
        Ok((!ranks.is_empty()).then_some(Self { kind, all, ranks }))
    }

    pub fn rows(&self) -> u64 {
        self.ranks.end - self.ranks.start
    }

    /// How many of them have a key for which `is_low` holds.
    pub fn rows_while(&self, is_low: impl Fn(u64) -> bool) -> Result<u64> {
        Ok(self.all.rows_while(is_low)?.clamp(self.ranks.start, self.ranks.end) - self.ranks.start)
    }

    pub fn median(&self) -> Result<f64> {
        self.quartile(2, |key| self.kind.number(key))
    }

    fn quartile(&self, quarters: u64, number: impl Fn(u64) -> f64) -> Result<f64> {
        let position = (self.rows() - 1) * quarters;
        let (rank, share) = (self.ranks.start + position / 4, (position % 4) as f64 / 4.0);
        let low = number(self.all.key_at(rank)?);
        if share == 0.0 {
            return Ok(low);
        }
        let high = number(self.all.key_at(rank + 1)?);
        Ok(if low == high { low } else { low * (1.0 - share) + high * share })
    }

    pub fn outliers(&self) -> Result<u64> {
        // Whole units from the middle are exact, so rounding cannot move a value across a fence.
        let middle = self.all.key_at(self.ranks.start + self.rows() / 2)?;
        let number = |key: u64| match self.kind.class() {
            Class::Float => self.kind.number(key),
            _ => (i128::from(key) - i128::from(middle)) as f64,
        };
        let (low, high) = (self.quartile(1, number)?, self.quartile(3, number)?);
        let reach = 1.5 * (high - low);
        let below = self.rows_while(|key| number(key) < low - reach)?;
        Ok(below + self.rows() - self.rows_while(|key| number(key) <= high + reach)?)
    }
}

#[derive(Debug)]
pub struct Outliers(pub Kind);

impl Ranked for Outliers {
    fn finish(&self, groups: &[Distribution]) -> Result<ArrayRef> {
        let outliers = |all| Finite::of(&self.0, all)?.map_or(Ok(0), |finite| finite.outliers()).map(Some);
        Ok(counts(groups.iter().map(outliers).collect::<Result<Vec<_>>>()?))
    }
}

/// The mean and deviation of the finite values, and counts of the others.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Moments {
    finite: u64,
    mean: f64,
    /// Of whole numbers it is exact, so the mean does not depend on how they were divided.
    total: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
    pub nan: u64,
    pub infinite: u64,
}

impl Moments {
    pub fn of(kind: &Kind, counted: &KeyCounts) -> Self {
        let range = finite_keys(kind);
        let place = |is_low: &dyn Fn(u64) -> bool| counted.keys.partition_point(|&key| is_low(key));
        let (start, end) = (place(&|key| key < *range.start()), place(&|key| key <= *range.end()));
        let rows = counted.rows_in(counted.keys.len());
        let finite = counted.rows_in(end) - counted.rows_in(start);
        let nan = rows - counted.rows_in(place(&|key| !kind.number(key).is_nan()));
        let mut moments = Self { finite, nan, infinite: rows - finite - nan, ..Self::default() };
        if finite > 0 {
            let values = counted.slice(start..end);
            let total = sum_over(kind, &values, |value| value);
            // Shares of the total cannot overflow, where a sum of large values could.
            let mean = if total.is_finite() {
                total / finite as f64
            } else {
                sum_over(kind, &values, |value| value / finite as f64)
            };
            moments.total = total;
            moments.mean = mean.clamp(kind.number(values.keys[0]), kind.number(counted.keys[end - 1]));
            moments.squares = sum_over(kind, &values, |value| (value - moments.mean).powi(2));
        }
        moments
    }

    /// By the formula of Chan, Golub and LeVeque.
    pub fn merge(&mut self, other: Self) {
        if other.finite > 0 {
            let share = other.finite as f64 / (self.finite + other.finite) as f64;
            let gap = other.mean - self.mean;
            self.squares += other.squares + gap * (gap * self.finite as f64 * share);
            self.total += other.total;
            let (mean, ends) = (self.total / (self.finite + other.finite) as f64, [self.mean, other.mean]);
            self.mean = match self.finite {
                0 => other.mean,
                _ if mean.is_finite() => mean.clamp(ends[0].min(ends[1]), ends[0].max(ends[1])),
                _ => self.mean + (other.mean * share - self.mean * share),
            };
        }
        self.finite += other.finite;
        self.nan += other.nan;
        self.infinite += other.infinite;
    }

    pub fn mean(&self) -> Option<f64> {
        (self.finite > 0).then_some(self.mean)
    }

    pub fn sample_deviation(&self) -> Option<f64> {
        (self.finite > 1).then(|| (self.squares / (self.finite - 1) as f64).sqrt())
    }
}

fn sum_over(kind: &Kind, counted: &KeyCounts, term: impl Fn(f64) -> f64) -> f64 {
    counted.iter().map(|(key, count)| term(kind.number(key)) * count as i64 as f64).sum()
}
