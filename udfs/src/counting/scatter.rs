//! Shares counted values out, so that all the counts of one value meet on one machine.

use datafusion_common::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::{KeyCounts, Tally, record};

/// A cluster deals these out among its tasks.
pub const BUCKETS: usize = 4096;
/// Receivers hold thousands of parcels at a time.
const PARCEL_BYTES: usize = 8 << 10;
const PAIRS_AT_ONCE: usize = 256 << 10;

/// The same on every machine.
pub fn bucket_of(value: &[u8]) -> usize {
    xxh3_64(value) as usize % BUCKETS
}

/// Gathers records by bucket, and hands them to `send` a parcel at a time.
pub struct Scatter<F> {
    parcels: Vec<Vec<u8>>,
    send: F,
}

impl<F: Fn(usize, Vec<u8>) -> Result<()>> Scatter<F> {
    pub fn new(send: F) -> Self {
        Self { parcels: vec![Vec::new(); BUCKETS], send }
    }

    #[inline]
    pub fn add(&mut self, bucket: usize, value: &[u8], count: u64) -> Result<()> {
        let parcel = &mut self.parcels[bucket];
        record::write(parcel, value, count);
        if parcel.len() >= PARCEL_BYTES { (self.send)(bucket, std::mem::take(parcel)) } else { Ok(()) }
    }

    pub fn finish(self) -> Result<()> {
        let mut parcels = self.parcels.into_iter().enumerate().filter(|(_, parcel)| !parcel.is_empty());
        parcels.try_for_each(|(bucket, parcel)| (self.send)(bucket, parcel))
    }
}

impl Tally {
    /// Sends each different value, with its count, to its bucket.
    pub fn scatter(&mut self, send: impl Fn(usize, Vec<u8>) -> Result<()> + Sync) -> Result<()> {
        match self {
            Self::Keys(tally) => {
                let scatter = std::sync::Mutex::new(Scatter::new(&send));
                tally.map(|counted| {
                    let mut scatter = scatter.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
                    let mut pairs = counted.iter().map(|(key, count)| (key.to_be_bytes(), count));
                    pairs.try_for_each(|(key, count)| scatter.add(bucket_of(&key), &key, count))
                })?;
                scatter.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner).finish()
            }
            Self::Texts(tally) => {
                let scatters = tally.fold(
                    || Scatter::new(&send),
                    |scatter, counted| {
                        let mut pairs = counted.values.iter().flatten().zip(&counted.counts);
                        pairs.try_for_each(|(value, &count)| scatter.add(bucket_of(value), value, count))
                    },
                )?;
                scatters.into_iter().try_for_each(Scatter::finish)
            }
        }
    }

    /// Each different value, with its count.
    pub fn records(&mut self) -> Result<Vec<u8>> {
        let pieces = match self {
            Tally::Texts(tally) => tally.fold(Vec::new, |out, counted| {
                let values = counted.values.iter().flatten().zip(counted.counts);
                values.for_each(|(value, count)| record::write(out, value, count));
                Ok(())
            })?,
            Tally::Keys(tally) => tally.map(|counted| {
                let mut out = Vec::new();
                counted.iter().for_each(|(key, count)| record::write(&mut out, &key.to_be_bytes(), count));
                Ok(out)
            })?,
        };
        Ok(pieces.concat())
    }

    /// Takes in records of values and their counts. Many at once are cheaper.
    pub fn add_records(&mut self, mut records: &[u8]) -> Result<()> {
        let mut pairs = Vec::new();
        while !records.is_empty() {
            let (value, count) = record::read(&mut records).ok_or_else(record::damaged)?;
            match self {
                Self::Texts(tally) => {
                    tally.add(value, count);
                    tally.settle()?;
                }
                Self::Keys(tally) => {
                    pairs.push((u64::from_be_bytes(value.try_into().map_err(|_| record::damaged())?), count));
                    if pairs.len() == PAIRS_AT_ONCE || records.is_empty() {
                        tally.add_counted(KeyCounts::from_pairs(std::mem::take(&mut pairs)))?;
                    }
                }
            }
        }
        Ok(())
    }
}
