//! A set of keys, for looking up the rows of another table.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use datafusion_common::{Result, resources_err};
use foldhash::HashSet;

use super::keys::Encoded;
use super::text_set::TextSet;
use super::{KeyLayout, KeyTally, record};

/// A bitmap is used while it has at most this many bits for each key: half a hash set's size.
const BITS_PER_KEY: u64 = 64;

#[derive(Debug)]
enum Numbers {
    Dense { least: u64, words: Vec<u64> },
    Sparse(HashSet<u64>),
}

impl Numbers {
    fn new(sorted: Vec<Vec<u64>>) -> Self {
        let len: usize = sorted.iter().map(Vec::len).sum();
        let mut keys = sorted.iter().flatten().copied();
        let least = keys.next().unwrap_or(0);
        let range = keys.next_back().unwrap_or(least) - least;
        if range / BITS_PER_KEY > len as u64 {
            let mut set = HashSet::with_capacity_and_hasher(len, Default::default());
            set.extend(sorted.into_iter().flatten());
            return Self::Sparse(set);
        }
        let mut words = vec![0; (range / 64) as usize + 1];
        for offset in sorted.iter().flatten().map(|key| key - least) {
            words[(offset / 64) as usize] |= 1 << (offset % 64);
        }
        Self::Dense { least, words }
    }

    #[inline]
    fn contains(&self, key: u64) -> bool {
        match self {
            Self::Dense { least, words } => {
                let offset = key.wrapping_sub(*least);
                words.get((offset / 64) as usize).is_some_and(|word| word >> (offset % 64) & 1 == 1)
            }
            Self::Sparse(set) => set.contains(&key),
        }
    }
}

#[derive(Debug)]
pub struct KeySet {
    layout: Arc<KeyLayout>,
    packed: Numbers,
    bytes: TextSet,
}

impl KeySet {
    /// The keys that the tally saw at least `least_count` times. They must fit in memory.
    pub fn new(mut tally: KeyTally, least_count: u64) -> Result<Self> {
        let (limit, used) = (tally.packed.workspace.limit(), AtomicUsize::new(0));
        let reserve = |bytes: usize| match used.fetch_add(bytes, Relaxed) + bytes > limit {
            true => resources_err!("the keys to look up do not fit in memory; raise the memory limit"),
            false => Ok(()),
        };
        let packed = tally.packed.map(|counted| {
            let wanted = counted.iter().filter(|&(_, count)| count >= least_count);
            let keys: Vec<u64> = wanted.map(|(key, _)| key).collect();
            reserve(8 * keys.len()).map(|()| keys)
        })?;
        let parts = tally.bytes.fold(<(Vec<u8>, usize)>::default, |(records, len), counted| {
            let before = (records.len(), *len);
            for (key, _) in counted
                .values
                .iter()
                .flatten()
                .zip(&counted.counts)
                .filter(|(_, count)| **count >= least_count)
            {
                record::write(records, key, 1);
                *len += 1;
            }
            reserve(records.len() - before.0 + 24 * (*len - before.1))
        })?;
        let (mut records, mut len) = (Vec::new(), 0);
        for (part, more) in parts {
            if records.is_empty() {
                records = part
            } else {
                records.extend(part)
            }
            len += more;
        }
        let bytes = TextSet::new(records, len);
        Ok(Self { layout: tally.layout, packed: Numbers::new(packed), bytes })
    }

    /// Whether each row's key is in the set; NULL where a part of it is null.
    pub fn contains(&self, columns: &[ArrayRef]) -> Result<BooleanArray> {
        let rows = columns[0].len();
        if let Some(keys) = self.layout.pack_all(columns)? {
            let found = BooleanBuffer::collect_bool(rows, |row| self.packed.contains(keys[row]));
            return Ok(BooleanArray::new(found, None));
        }
        let mut found = BooleanBufferBuilder::new(rows);
        found.append_n(rows, false);
        let (mut bytes, mut keys) = (Vec::new(), Vec::new());
        self.layout.for_each(columns, |row, key| match key {
            Encoded::Packed(key) => found.set_bit(row, self.packed.contains(key)),
            Encoded::Bytes(key) => {
                keys.push((row, bytes.len()..bytes.len() + key.len()));
                bytes.extend_from_slice(key);
            }
        })?;
        self.bytes.find(&bytes, &keys, |row| found.set_bit(row, true));
        Ok(BooleanArray::new(found.finish(), KeyLayout::known_rows(columns)))
    }
}
