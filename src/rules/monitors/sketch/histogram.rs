//! Numbers counted in buckets, which are the leading bits of each as a 32-bit float: as many bits as leave few
//! enough buckets. The counts are exact, and no bounds need be known beforehand.

use serde::{Deserialize, Serialize};

use super::summed;

const BUCKETS: usize = 1024;
const SIGN: u32 = 1 << 31;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Histogram {
    dropped_bits: u32,
    /// In order, each with its count.
    buckets: Vec<(u32, u64)>,
}

fn key_of(number: f64) -> u32 {
    let bits = ((number as f32).clamp(f32::MIN, f32::MAX) + 0.0).to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

fn number_of(key: u32) -> f64 {
    f32::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN }).into()
}

impl Histogram {
    /// From numbers with their counts. Those that are not finite are left out.
    pub fn of(numbers: impl Iterator<Item = (f64, u32)>) -> Self {
        let finite = numbers.filter(|(number, _)| number.is_finite());
        let mut packed: Vec<u64> =
            finite.map(|(number, count)| u64::from(key_of(number)) << 32 | u64::from(count)).collect();
        packed.sort_unstable();
        let buckets = packed.into_iter().map(|pair| ((pair >> 32) as u32, u64::from(pair as u32))).collect();
        Self { dropped_bits: 0, buckets }.at_most(BUCKETS)
    }

    pub fn merge(&mut self, other: Self) {
        let dropped_bits = self.dropped_bits.max(other.dropped_bits);
        let aligned = |own: Self| {
            own.buckets
                .into_iter()
                .map(move |(bucket, count)| (bucket >> (dropped_bits - own.dropped_bits), count))
        };
        let buckets = summed(aligned(std::mem::take(self)).chain(aligned(other)).collect());
        *self = Self { dropped_bits, buckets }.at_most(BUCKETS);
    }

    /// A bucket may come several times in a row.
    pub fn at_most(&self, most: usize) -> Self {
        // How many neighbours become one when each further bit is dropped.
        let mut joined = [0; 33];
        self.buckets
            .windows(2)
            .for_each(|pair| joined[(32 - (pair[0].0 ^ pair[1].0).leading_zeros()) as usize] += 1);
        let mut left = self.buckets.len();
        let is_enough = |joined: &usize| {
            left -= joined;
            left <= most
        };
        let more = joined.iter().position(is_enough).unwrap_or(0) as u32;
        let runs = self.buckets.chunk_by(|a, b| a.0 >> more == b.0 >> more);
        let buckets = runs.map(|run| (run[0].0 >> more, run.iter().map(|&(_, count)| count).sum())).collect();
        Self { dropped_bits: self.dropped_bits + more, buckets }
    }

    pub fn ranks(&self) -> Ranks {
        let add_up = |total: &mut u64, &(bucket, count): &(u32, u64)| {
            *total += count;
            Some((bucket, *total))
        };
        Ranks { dropped_bits: self.dropped_bits, buckets: self.buckets.iter().scan(0, add_up).collect() }
    }
}

/// A histogram whose buckets have the count up to and with them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ranks {
    pub dropped_bits: u32,
    buckets: Vec<(u32, u64)>,
}

impl Ranks {
    pub fn count(&self) -> u64 {
        self.buckets.last().map_or(0, |&(_, count)| count)
    }

    /// The least key of the bucket that has the value with this share of all below it.
    pub fn key_at(&self, share: f64) -> u32 {
        let rank = (self.count().saturating_sub(1) as f64 * share.clamp(0.0, 1.0)) as u64;
        self.bucket_at(rank) << self.dropped_bits
    }

    fn bucket_at(&self, rank: u64) -> u32 {
        let at = self.buckets.partition_point(|&(_, count)| count <= rank);
        self.buckets.get(at).or(self.buckets.last()).map_or(SIGN >> self.dropped_bits, |&(bucket, _)| bucket)
    }

    /// The count in the buckets that begin before a key.
    pub fn count_before(&self, key: u64) -> u64 {
        self.count_while(|bucket| u64::from(bucket) << self.dropped_bits < key)
    }

    fn count_while(&self, is_low: impl Fn(u32) -> bool) -> u64 {
        self.buckets[..self.buckets.partition_point(|&(bucket, _)| is_low(bucket))]
            .last()
            .map_or(0, |&(_, count)| count)
    }

    /// The end of a bucket that is nearer to zero, so that round numbers stay as they are.
    fn value(&self, bucket: u32) -> f64 {
        let key = bucket << self.dropped_bits;
        number_of(if key & SIGN == 0 { key | ((1 << self.dropped_bits) - 1) } else { key })
    }

    /// Between two values, it lies in proportion.
    pub fn quantile(&self, share: f64) -> f64 {
        let rank = self.count().saturating_sub(1) as f64 * share.clamp(0.0, 1.0);
        let [low, high] = [rank.floor(), rank.ceil()].map(|rank| self.value(self.bucket_at(rank as u64)));
        low + (high - low) * rank.fract()
    }

    /// The count beyond 1.5 times the range between the quartiles, when each quartile's rank is moved out by `slack`.
    pub fn outliers(&self, slack: f64) -> u64 {
        let (low, high) = (self.quantile(0.25 - slack), self.quantile(0.75 + slack));
        let reach = 1.5 * (high - low);
        self.count_while(|bucket| self.value(bucket) < low - reach) + self.count()
            - self.count_while(|bucket| self.value(bucket) <= high + reach)
    }
}
