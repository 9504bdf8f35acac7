//! A hash table of byte strings and their counts, laid out as an Arrow array.

use std::hash::{BuildHasher, Hasher};

use arrow::array::LargeBinaryArray;
use arrow::buffer::OffsetBuffer;
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::TextCounts;

#[inline(always)]
pub fn hash(value: &[u8]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(value);
    hasher.finish()
}

#[derive(Debug, Clone)]
pub struct Counter {
    table: HashTable<u32>,
    bytes: Vec<u8>,
    offsets: Vec<i64>,
    counts: Vec<u64>,
}

impl Default for Counter {
    fn default() -> Self {
        Self { table: HashTable::new(), bytes: Vec::new(), offsets: vec![0], counts: Vec::new() }
    }
}

#[inline]
fn entry<'a>(bytes: &'a [u8], offsets: &[i64], index: u32) -> &'a [u8] {
    &bytes[offsets[index as usize] as usize..offsets[index as usize + 1] as usize]
}

impl Counter {
    #[inline(always)]
    pub fn add(&mut self, value: &[u8], value_hash: u64, count: u64) {
        let Self { table, bytes, offsets, counts } = self;
        match table.find(value_hash, |&index| entry(bytes, offsets, index) == value) {
            Some(&index) => counts[index as usize] += count,
            None => {
                let rehash = |&index: &u32| hash(entry(bytes, offsets, index));
                table.insert_unique(value_hash, counts.len() as u32, rehash);
                bytes.extend_from_slice(value);
                offsets.push(bytes.len() as i64);
                counts.push(count);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.counts.len()
    }

    /// The bytes in use, which [`Counter::clear`] brings back to nothing.
    #[inline]
    pub fn filled(&self) -> usize {
        self.bytes.len() + 24 * self.counts.len()
    }

    pub fn memory(&self) -> usize {
        self.bytes.capacity() + 16 * self.counts.capacity() + 5 * self.table.capacity()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        (0..).zip(&self.counts).map(|(at, &count)| (entry(&self.bytes, &self.offsets, at), count))
    }

    pub fn clear(&mut self) {
        self.table.clear();
        self.bytes.clear();
        self.offsets.truncate(1);
        self.counts.clear();
    }

    /// Empties the counter, which keeps room for as much again.
    pub fn take(&mut self) -> TextCounts {
        fn take<T>(items: &mut Vec<T>) -> Vec<T> {
            std::mem::replace(items, Vec::with_capacity(items.len() + items.len() / 8))
        }
        let offsets = OffsetBuffer::new(take(&mut self.offsets).into());
        self.offsets.push(0);
        self.table.clear();
        let values = LargeBinaryArray::new(offsets, take(&mut self.bytes).into(), None);
        TextCounts { values, counts: take(&mut self.counts) }
    }
}
