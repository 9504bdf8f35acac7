//! Counts 64-bit keys, and gives them back in order.
//!
//! Keys gather in a buffer, which becomes a sorted run: by counting in an array where their
//! range is small, and by sorting where it is not. Runs are merged one range of keys at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::ScalarBuffer;
use datafusion_common::Result;
use rayon::prelude::*;

use super::Workspace;
use super::workspace::Block;
use crate::values::Kind;

/// The buffer of a column with few values, which then stays in cache.
const SMALL_BUFFER: usize = 32 << 10;
/// A run remembers one key in this many, to find a range without reading the rest.
const MARK_EVERY: usize = 1024;
/// About how many marks each merged range spans.
const MARKS_PER_RANGE: usize = 128;

/// Different keys in rising order, each with its count.
#[derive(Debug, Clone)]
pub struct KeyCounts {
    pub keys: ScalarBuffer<u64>,
    /// `None` when every count is 1, as in a key column.
    pub counts: Option<ScalarBuffer<u64>>,
}

impl KeyCounts {
    pub fn iter(&self) -> impl Iterator<Item = (u64, u64)> + Clone {
        let counts = self.counts.as_deref().unwrap_or_default();
        let keys = self.keys.iter().enumerate();
        keys.map(|(at, &key)| (key, counts.get(at).copied().unwrap_or(1)))
    }

    /// The rows that the first `entries` keys stand for.
    pub fn rows_in(&self, entries: usize) -> u64 {
        self.counts.as_ref().map_or(entries as u64, |counts| counts[..entries].iter().sum())
    }

    /// From pairs in any order, in which a key may repeat. Sorted stretches are merged.
    pub fn from_pairs(mut pairs: Vec<(u64, u64)>) -> Self {
        pairs.sort_by_key(|pair| pair.0);
        Self::collapse(pairs.iter().copied())
    }

    fn from_keys(keys: &mut [u64]) -> Self {
        // As signed numbers, which the processor can compare several at a time.
        let signed = keys.iter().map(|&key| (key ^ 1 << 63) as i64);
        let (least, most) =
            signed.fold((i64::MAX, i64::MIN), |(least, most), key| (least.min(key), most.max(key)));
        let (least, most) = (least as u64 ^ 1 << 63, most as u64 ^ 1 << 63);
        if most.wrapping_sub(least) >= 4 * keys.len() as u64 || keys.is_empty() {
            keys.sort_unstable();
            return Self::from_sorted(keys);
        }
        let mut slots = vec![0_u32; (most - least) as usize + 1];
        keys.iter().for_each(|key| slots[(key - least) as usize] += 1);
        let used = slots.iter().filter(|&&count| count > 0).count();
        let (mut found, mut counts, mut end) = (vec![0; used + 1], vec![0; used + 1], 0);
        for (offset, &count) in slots.iter().enumerate() {
            (found[end], counts[end]) = (least + offset as u64, u64::from(count));
            end += usize::from(count > 0);
        }
        let counts = (used < keys.len()).then(|| ScalarBuffer::from(counts).slice(0, used));
        Self { keys: ScalarBuffer::from(found).slice(0, used), counts }
    }

    fn from_sorted(keys: &[u64]) -> Self {
        if keys.is_sorted_by(|a, b| a < b) {
            return Self { keys: keys.to_vec().into(), counts: None };
        }
        Self::collapse(keys.iter().map(|&key| (key, 1)))
    }

    /// Adds up neighbours with the same key, with no branch for the processor to guess.
    fn collapse(sorted: impl ExactSizeIterator<Item = (u64, u64)>) -> Self {
        let (mut keys, mut counts) = (vec![0; sorted.len()], vec![0; sorted.len()]);
        let (mut end, mut previous, mut sum) = (0, None, 0);
        for (key, count) in sorted {
            let is_new = previous != Some(key);
            end += usize::from(is_new);
            sum = if is_new { count } else { sum + count };
            (keys[end - 1], counts[end - 1], previous) = (key, sum, Some(key));
        }
        for items in [&mut keys, &mut counts] {
            items.truncate(end);
            items.shrink_to_fit();
        }
        Self { keys: keys.into(), counts: Some(counts.into()) }
    }

    fn merge(mut parts: Vec<Self>) -> Self {
        parts.retain(|part| !part.keys.is_empty());
        if parts.len() == 1 {
            return parts.swap_remove(0);
        }
        if parts.iter().all(|part| part.counts.is_none()) {
            let mut keys = parts.iter().map(|part| &part.keys[..]).collect::<Vec<_>>().concat();
            keys.sort();
            return Self::from_sorted(&keys);
        }
        let mut pairs = Vec::with_capacity(parts.iter().map(|part| part.keys.len()).sum());
        parts.iter().for_each(|part| pairs.extend(part.iter()));
        Self::from_pairs(pairs)
    }

    pub fn slice(&self, entries: Range<usize>) -> Self {
        let slice = |items: &ScalarBuffer<u64>| items.slice(entries.start, entries.len());
        Self { keys: slice(&self.keys), counts: self.counts.as_ref().map(slice) }
    }
}

/// [`KeyCounts`] in memory or on disk.
#[derive(Debug)]
pub(super) struct Run {
    keys: Block,
    counts: Option<Block>,
    len: usize,
    marks: Vec<u64>,
}

impl Run {
    pub fn new(counted: KeyCounts, workspace: Option<&Arc<Workspace>>) -> Result<Self> {
        let keep = |items: ScalarBuffer<u64>| match workspace {
            Some(workspace) => workspace.keep(items.into_inner()),
            None => Ok(Block::Memory(items.into_inner(), None)),
        };
        Ok(Self {
            len: counted.keys.len(),
            marks: counted.keys.iter().step_by(MARK_EVERY).copied().collect(),
            keys: keep(counted.keys)?,
            counts: counted.counts.map(keep).transpose()?,
        })
    }

    pub fn read_all(&self) -> Result<KeyCounts> {
        self.read(0..self.len)
    }

    fn read(&self, entries: Range<usize>) -> Result<KeyCounts> {
        let read = |block: &Block| block.read(entries.start * 8..entries.end * 8).map(Into::into);
        Ok(KeyCounts { keys: read(&self.keys)?, counts: self.counts.as_ref().map(read).transpose()? })
    }

    /// The keys from `from`, up to but not including `until`.
    fn between(&self, from: u64, until: Option<u64>) -> Result<KeyCounts> {
        let below = |key: &u64| until.is_none_or(|until| *key < until);
        let start = self.marks.partition_point(|&mark| mark <= from).saturating_sub(1) * MARK_EVERY;
        let end = (self.marks.partition_point(below) * MARK_EVERY).min(self.len);
        let near = self.read(start..end)?;
        let first = near.keys.partition_point(|&key| key < from);
        Ok(near.slice(first..near.keys.partition_point(below)))
    }
}

#[derive(Debug)]
pub struct NumberTally {
    pub(super) workspace: Arc<Workspace>,
    buffer: Vec<u64>,
    capacity: usize,
    largest_capacity: usize,
    /// Small runs are merged here as they come, so a column with few values has just one.
    few: Option<KeyCounts>,
    runs: Vec<Run>,
}

impl NumberTally {
    pub fn new(workspace: &Arc<Workspace>, buffer_bytes: usize) -> Self {
        let largest_capacity = buffer_bytes / 8;
        Self {
            workspace: Arc::clone(workspace),
            buffer: Vec::new(),
            capacity: SMALL_BUFFER.min(largest_capacity),
            largest_capacity,
            few: None,
            runs: Vec::new(),
        }
    }

    /// Counts the rows that are not null.
    pub fn add_array(&mut self, kind: &Kind, array: &ArrayRef) -> Result<()> {
        let start = self.buffer.len();
        kind.push_keys(array, &mut self.buffer)?;
        if let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            let mut end = start;
            for row in nulls.valid_indices() {
                self.buffer[end] = self.buffer[start + row];
                end += 1;
            }
            self.buffer.truncate(end);
        }
        self.add_keys(&[])
    }

    pub fn add_keys(&mut self, keys: &[u64]) -> Result<()> {
        self.buffer.extend_from_slice(keys);
        if self.buffer.len() >= self.capacity && self.would_gain_from_more() {
            self.capacity = self.largest_capacity;
        }
        if self.buffer.len() >= self.capacity { self.seal() } else { Ok(()) }
    }

    pub fn add_counted(&mut self, mut counted: KeyCounts) -> Result<()> {
        let limit = SMALL_BUFFER.min(self.largest_capacity) / 4;
        if counted.keys.len() <= limit {
            counted = KeyCounts::merge(self.few.take().into_iter().chain([counted]).collect());
        }
        if counted.keys.len() <= limit {
            self.few = Some(counted);
        } else {
            self.runs.push(Run::new(counted, Some(&self.workspace))?);
        }
        Ok(())
    }

    pub fn merge(&mut self, mut other: Self) -> Result<()> {
        other.seal()?;
        self.runs.append(&mut other.runs);
        other.few.map_or(Ok(()), |few| self.add_counted(few))
    }

    pub fn memory(&self) -> usize {
        let run = |run: &Run| run.keys.memory() + run.counts.as_ref().map_or(0, Block::memory);
        let few = self.few.as_ref().map_or(0, |few| 16 * few.keys.len());
        8 * self.buffer.capacity() + few + self.runs.iter().map(run).sum::<usize>()
    }

    /// Maps ranges of the different keys, in parallel. The results are in the keys' order.
    pub fn map<T: Send>(&mut self, each: impl Fn(KeyCounts) -> Result<T> + Sync) -> Result<Vec<T>> {
        self.seal()?;
        self.buffer = Vec::new();
        let few = self.few.clone().map(|few| Run::new(few, None)).transpose()?;
        let runs: Vec<&Run> = self.runs.iter().chain(&few).collect();
        let mut marks: Vec<u64> = runs.iter().flat_map(|run| &run.marks).copied().collect();
        marks.sort_unstable();
        let mut starts: Vec<u64> = marks.into_iter().step_by(MARKS_PER_RANGE).collect();
        starts.dedup();
        let range = |at: usize| {
            self.workspace.check_running()?;
            let parts = runs.iter().map(|run| run.between(starts[at], starts.get(at + 1).copied()));
            each(KeyCounts::merge(parts.collect::<Result<_>>()?))
        };
        (0..starts.len()).into_par_iter().map(range).collect()
    }

    /// Turns the buffer into a run.
    pub fn seal(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let counted = KeyCounts::from_keys(&mut self.buffer);
        self.buffer.clear();
        self.add_counted(counted)
    }

    /// Few keys make small runs, and rising keys make runs that do not overlap. Any others are
    /// best sorted in as few runs as can be.
    fn would_gain_from_more(&self) -> bool {
        const SAMPLE: usize = 256;
        if self.capacity == self.largest_capacity || self.buffer.is_sorted() {
            return false;
        }
        let mut sample: Vec<u64> = self.buffer.iter().step_by(self.buffer.len() / SAMPLE).copied().collect();
        sample.sort_unstable();
        sample.windows(2).filter(|pair| pair[0] == pair[1]).count() < SAMPLE / 64
    }
}
