//! The estimates of an approximate profile, on Apache DataSketches.

use std::hash::Hash;

use datafusion_common::{Result, internal_datafusion_err};
use datasketches::frequencies::{ErrorType, FrequentItemsSketch};
use datasketches::hll::{HllSketch, HllType, HllUnion};
use datasketches::kll::KllSketch;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::summary::Summary;
use crate::counting::{Distribution, KeyCounts};
use crate::metrics::Frequencies;
use crate::values::OwnedValue;

/// 16,384 registers: a standard error of 0.8% in the number of different values.
const LOG_REGISTERS: u8 = 14;
/// A rank error under 1%, 99 times in 100.
const RANK_ACCURACY: u16 = 400;
/// Of each stretch of rows, this many of the commonest values are remembered. With the sketch's
/// own error, a count then falls short by less than 1% of the rows.
pub const COMMONEST: usize = 256;
const COMMON_SLOTS: usize = 1024;

#[derive(Debug)]
pub struct Sketches {
    different: HllUnion,
    ranks: KllSketch<u64>,
    /// Of values, then of patterns.
    common: [FrequentItemsSketch<OwnedValue>; 2],
}

impl Sketches {
    pub fn new() -> Result<Self> {
        let build = || {
            Ok::<_, datasketches::error::Error>(Self {
                different: HllUnion::new(LOG_REGISTERS)?,
                ranks: KllSketch::new(RANK_ACCURACY)?.with_random_seed(1),
                common: [FrequentItemsSketch::new(COMMON_SLOTS)?, FrequentItemsSketch::new(COMMON_SLOTS)?],
            })
        };
        build().map_err(|error| internal_datafusion_err!("{error}"))
    }

    pub fn add_different(&mut self, values: impl Iterator<Item = impl Hash>) {
        values.for_each(|value| self.different.update_value(value));
    }

    pub fn add_ranks(&mut self, counted: &KeyCounts) {
        counted.iter().for_each(|(key, count)| self.ranks.update_with_weight(key, count));
    }

    /// Moves a stretch's counts into the sketches, and leaves what merges exactly.
    pub fn take_counts(&mut self, summary: Summary) -> Summary {
        for (sketch, frequencies) in self.common.iter_mut().zip([&summary.values, &summary.patterns]) {
            frequencies
                .commonest()
                .for_each(|(value, count)| sketch.update_with_weight(value.clone(), count));
        }
        let none = || Frequencies::new(0, 0);
        Summary { values: none(), patterns: none(), distribution: Distribution::default(), ..summary }
    }

    pub fn merge(&mut self, other: &Self) {
        self.different.update(&other.different.to_sketch(HllType::Hll8));
        self.ranks.merge(&other.ranks);
        self.common.iter_mut().zip(&other.common).for_each(|(ours, theirs)| ours.merge(theirs));
    }

    /// Fills a summary of `rows` values with estimates.
    pub fn estimate(&self, summary: Summary, rows: u64, listed: usize) -> Result<Summary> {
        let [mut values, patterns] = self.common.each_ref().map(|sketch| {
            let mut frequencies = Frequencies::new(listed, 0);
            for row in sketch.frequent_items(ErrorType::NoFalseNegatives) {
                frequencies.add(row.item().borrowed(), row.lower_bound());
            }
            frequencies.rows = rows;
            frequencies
        });
        values.distinct = (self.different.estimate().round() as u64).min(rows);
        let sample = self.ranks.sorted_view().iter().map(|(&key, weight)| (key, weight)).collect();
        let distribution = Distribution::in_memory(KeyCounts::from_pairs(sample))?;
        Ok(Summary { values, patterns, distribution, ..summary })
    }
}

/// The registers, the weighted sample, and the common values and patterns.
type Saved = (Vec<u8>, Vec<(u64, u64)>, [Vec<(OwnedValue, u64)>; 2]);

impl Serialize for Sketches {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let sample = self.ranks.sorted_view().iter().map(|(&key, weight)| (key, weight)).collect();
        let common = self.common.each_ref().map(|sketch| {
            let rows = sketch.frequent_items(ErrorType::NoFalseNegatives);
            rows.iter().map(|row| (row.item().clone(), row.lower_bound())).collect()
        });
        Saved::serialize(&(self.different.serialize(HllType::Hll8), sample, common), out)
    }
}

impl<'de> Deserialize<'de> for Sketches {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let (registers, sample, common) = Saved::deserialize(input)?;
        let mut sketches = Self::new().map_err(serde::de::Error::custom)?;
        sketches.different.update(&HllSketch::deserialize(&registers).map_err(serde::de::Error::custom)?);
        sketches.add_ranks(&KeyCounts::from_pairs(sample));
        for (sketch, common) in sketches.common.iter_mut().zip(common) {
            common.into_iter().for_each(|(value, count)| sketch.update_with_weight(value, count));
        }
        Ok(sketches)
    }
}
