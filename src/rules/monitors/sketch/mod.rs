//! What is kept of some rows. Sketches merge to the same result in any order, so a run that adds new
//! files to old sketches gives just what a fresh run would.

mod column;
mod distinct;
mod histogram;

use arrow::array::RecordBatch;
use assay_udfs::Placeholders;
use datafusion::common::Result;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::stable_hash;
use crate::nested::{flatten, leaves};
pub use column::{ColumnSketch, Family};
pub use distinct::{Distinct, Estimate};
pub use histogram::Ranks;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sketch {
    pub rows: u64,
    /// The same for the same rows, in whatever order and partition.
    pub checksum: u64,
    pub different_rows: Distinct,
    /// In the order of their names in lower case.
    pub columns: Vec<ColumnSketch>,
}

/// How a table's columns are to be taken.
#[derive(Debug, Clone, Default)]
pub struct Manner {
    pub placeholders: Placeholders,
    pub has_inferred_types: bool,
    /// Those that come from the names of folders. They are taken as text, since one name tells too little of a type.
    pub partition_columns: Vec<String>,
}

impl Manner {
    fn is_partition(&self, column: &str) -> bool {
        self.partition_columns.iter().any(|key| key.eq_ignore_ascii_case(column))
    }
}

impl Sketch {
    /// Exact for the batch, which should be large.
    pub fn of(batch: &RecordBatch, manner: &Manner) -> Result<Self> {
        let (fields, mut arrays) = (leaves(batch.schema_ref().fields(), ""), Vec::new());
        batch.columns().iter().try_for_each(|column| flatten(column, &mut arrays))?;
        let (mut rows, mut columns) = (vec![0_u64; batch.num_rows()], Vec::with_capacity(fields.len()));
        let mut partitions = vec![0_u64; batch.num_rows()];
        for (place, (field, values)) in fields.iter().zip(&arrays).enumerate() {
            let (column, hashes) = ColumnSketch::of(field.name(), place, values, manner)?;
            let salt = stable_hash(&field.name().to_lowercase());
            let sums = if manner.is_partition(field.name()) { &mut partitions } else { &mut rows };
            sums.iter_mut().zip(hashes).for_each(|(row, hash)| *row = row.wrapping_add(mixed(hash ^ salt)));
            columns.push(column);
        }
        columns.sort_by_cached_key(|column| (column.name.to_lowercase(), column.name.clone()));
        rows.iter_mut().for_each(|row| *row = mixed(*row));
        Ok(Self {
            rows: rows.len() as u64,
            checksum: rows.iter().fold(0, |sum, row| sum.wrapping_add(*row)),
            different_rows: Distinct::of(
                &tally(rows.iter().zip(partitions).map(|(row, more)| row ^ more).enumerate()),
                |_| true,
            ),
            columns,
        })
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.rows += other.rows;
        self.checksum = self.checksum.wrapping_add(other.checksum);
        self.different_rows.merge(other.different_rows);
        let mut columns = std::mem::take(&mut self.columns);
        let own = columns.len();
        columns.extend(other.columns);
        // Names match in any case, but a table that has both `a` and `A` keeps them apart.
        let mut sided: Vec<_> = columns
            .into_iter()
            .enumerate()
            .map(|(at, column)| (column.name.to_lowercase(), at < own, column))
            .collect();
        sided.sort_by(|a, b| (&a.0, &a.2.name).cmp(&(&b.0, &b.2.name)));
        let mut waiting: Option<(String, bool)> = None;
        for (name, is_own, column) in sided {
            match (waiting.take(), self.columns.last_mut()) {
                (Some(earlier), Some(last)) if earlier.0 == name && earlier.1 != is_own => last.merge(column),
                _ => {
                    waiting = Some((name, is_own));
                    self.columns.push(column);
                }
            }
        }
        self
    }

    /// The same for the same rows under the same columns.
    pub fn fingerprint(&self) -> u64 {
        let columns: Vec<_> = self.columns.iter().map(|column| (&column.name, &column.types)).collect();
        stable_hash(&format!("{} {} {columns:?}", self.rows, self.checksum))
    }
}

/// One of the different values of a batch.
pub struct Counted {
    hash: u64,
    first_row: u32,
    count: u32,
}

/// From rows with their hashes.
fn tally(rows: impl Iterator<Item = (usize, u64)>) -> Vec<Counted> {
    let (mut places, mut counted) =
        (HashTable::<u32>::with_capacity(rows.size_hint().1.unwrap_or(0)), Vec::<Counted>::new());
    for (row, hash) in rows {
        match places.find(hash, |&place| counted[place as usize].hash == hash) {
            Some(&place) => counted[place as usize].count += 1,
            None => {
                places.insert_unique(hash, counted.len() as u32, |&place| counted[place as usize].hash);
                counted.push(Counted { hash, first_row: row as u32, count: 1 });
            }
        }
    }
    counted
}

/// The last step of SplitMix64, which gives each number a hash of its own.
#[inline(always)]
fn mixed(number: u64) -> u64 {
    let number = (number ^ number >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let number = (number ^ number >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    number ^ number >> 31
}

/// Adds up the counts of pairs that have the same key. They come back in order.
fn summed<K: Ord + Copy>(mut pairs: Vec<(K, u64)>) -> Vec<(K, u64)> {
    pairs.sort_by_key(|&(key, _)| key);
    pairs.dedup_by(|later, kept| {
        kept.1 += if later.0 == kept.0 { later.1 } else { 0 };
        later.0 == kept.0
    });
    pairs
}
