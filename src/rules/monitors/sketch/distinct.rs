//! The number of different values: exact within a batch, and across batches by a sample of their hashes.

use serde::{Deserialize, Serialize};

use super::{Counted, summed};

const SAMPLED: usize = 1024;
/// Leaves 44 bits of a hash, which tell tens of billions of values apart well enough.
const DROPPED_BITS: u32 = 20;
const HASHES: u64 = 1 << (64 - DROPPED_BITS);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Distinct {
    batches: u64,
    /// Of each batch's own number.
    sum: u64,
    /// Every hash below this is in the sample.
    ceiling: u64,
    /// Hashes in order, each with the number of batches that have it.
    sample: Vec<(u64, u64)>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Estimate {
    pub count: f64,
    /// The standard error as a share of the count, or `None` if that is exact.
    pub error: Option<f64>,
}

impl Default for Distinct {
    fn default() -> Self {
        Self { batches: 0, sum: 0, ceiling: HASHES, sample: Vec::new() }
    }
}

impl Distinct {
    /// `may_keep` is asked of the rows whose hashes would be in the sample.
    pub fn of(counted: &[Counted], may_keep: impl Fn(usize) -> bool) -> Self {
        // Hashes are even, so one pass leaves few more than are wanted.
        let ceiling = (HASHES as f64 * (1.25 * SAMPLED as f64 / counted.len() as f64).min(1.0)) as u64;
        let low = counted
            .iter()
            .filter(|value| value.hash >> DROPPED_BITS < ceiling && may_keep(value.first_row as usize));
        let sample = summed(low.map(|value| (value.hash >> DROPPED_BITS, 1)).collect());
        let mut own =
            Self { batches: u64::from(!counted.is_empty()), sum: counted.len() as u64, ceiling, sample };
        own.trim();
        own
    }

    pub fn merge(&mut self, other: Self) {
        (self.batches, self.sum) = (self.batches + other.batches, self.sum + other.sum);
        self.ceiling = self.ceiling.min(other.ceiling);
        let both = self.sample.drain(..).chain(other.sample);
        self.sample = summed(both.filter(|&(hash, _)| hash < self.ceiling).collect());
        self.trim();
    }

    fn trim(&mut self) {
        self.ceiling = self.sample.get(SAMPLED).map_or(self.ceiling, |&(hash, _)| hash);
        self.sample.truncate(SAMPLED);
    }

    /// The sum counts a value once for each batch that has it, and the sample tells how many that is on average.
    /// Where that differs much among values, how densely the hashes lie is the better guide.
    pub fn estimate(&self) -> Estimate {
        let (sum, sampled) = (self.sum as f64, self.sample.len() as f64);
        let seen: u64 = self.sample.iter().map(|&(_, batches)| batches).sum();
        if self.batches <= 1 || seen == self.sum {
            return Estimate { count: if self.batches <= 1 { sum } else { sampled }, error: None };
        } else if seen == 0 {
            return Estimate { count: sum, error: Some(0.0) };
        }
        let mean = seen as f64 / sampled;
        let squares: f64 = self.sample.iter().map(|&(_, batches)| (batches as f64 - mean).powi(2)).sum();
        let variation = (squares / sampled).sqrt() / mean;
        let count = if variation <= 1.0 {
            sum / mean
        } else {
            sum.min(sampled * HASHES as f64 / self.ceiling as f64)
        };
        Estimate { count, error: Some(variation.min(1.0) / sampled.sqrt()) }
    }
}
