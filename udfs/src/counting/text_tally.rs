//! Counts byte strings.
//!
//! A small table in front takes columns with few values whole. What overflows it is split by
//! hash into 256 parts, and each part is later counted on its own, in cache and in parallel.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{ArrayRef, LargeBinaryArray, LargeStringArray};
use arrow::buffer::Buffer;
use datafusion_common::Result;
use rayon::prelude::*;

use super::counter::{Counter, hash};
use super::workspace::Block;
use super::{Workspace, record};
use crate::values::{Repeats, for_each_text};

pub(super) const PARTS: usize = 256;
/// The front table and the staged parts each stay about the size of a core's own cache.
const CACHE_BYTES: usize = 1 << 20;
/// After a front table that saved little, this many times its rows go straight to the parts.
const BYPASS_FACTOR: u64 = 32;

/// Different values, in no order, each with its count.
#[derive(Debug)]
pub struct TextCounts {
    pub values: LargeBinaryArray,
    pub counts: Vec<u64>,
}

impl TextCounts {
    pub fn texts(&self) -> Result<ArrayRef> {
        Ok(Arc::new(LargeStringArray::try_from_binary(self.values.clone())?))
    }
}

/// Records, ordered by part.
#[derive(Debug)]
struct Run {
    records: Block,
    starts: Vec<usize>,
}

#[derive(Debug)]
pub struct TextTally {
    workspace: Arc<Workspace>,
    buffer_bytes: usize,
    front: Counter,
    front_rows: u64,
    bypass_rows: u64,
    staged: Vec<Vec<u8>>,
    staged_bytes: usize,
    runs: Vec<Run>,
}

impl TextTally {
    pub fn new(workspace: &Arc<Workspace>, buffer_bytes: usize) -> Self {
        Self {
            workspace: Arc::clone(workspace),
            buffer_bytes: (buffer_bytes / 4).min(CACHE_BYTES),
            front: Counter::default(),
            front_rows: 0,
            bypass_rows: 0,
            staged: Vec::new(),
            staged_bytes: 0,
            runs: Vec::new(),
        }
    }

    /// Counts the rows of a text array that are not null, each `weights` times or else once.
    pub fn add_texts(&mut self, texts: &ArrayRef, weights: Option<&[u64]>) -> Result<()> {
        match weights {
            Some(weights) => for_each_text(texts, |row, text| self.add(text.as_bytes(), weights[row])),
            None => match Repeats::find(texts)? {
                Some(repeats) => return self.add_texts(&repeats.values, Some(&repeats.counts())),
                None => for_each_text(texts, |_, text| self.add(text.as_bytes(), 1)),
            },
        }
        self.settle()
    }

    /// Call [`TextTally::settle`] after each batch of these.
    #[inline(always)]
    pub fn add(&mut self, value: &[u8], count: u64) {
        if self.bypass_rows > 0 {
            self.bypass_rows -= 1;
            return self.stage(value, count);
        }
        self.front.add(value, hash(value), count);
        self.front_rows += 1;
        if self.front.filled() > self.buffer_bytes {
            let saved_little = self.front_rows < self.front.len() as u64 * 3 / 2;
            self.bypass_rows = if saved_little { self.front_rows * BYPASS_FACTOR } else { 0 };
            self.empty_front();
        }
    }

    /// Hands full buffers to the workspace.
    pub fn settle(&mut self) -> Result<()> {
        if self.staged_bytes > self.buffer_bytes { self.seal() } else { Ok(()) }
    }

    pub fn merge(&mut self, mut other: Self) -> Result<()> {
        other.seal()?;
        self.runs.append(&mut other.runs);
        other.front.iter().for_each(|(value, count)| self.add(value, count));
        self.settle()
    }

    pub fn memory(&self) -> usize {
        let run = |run: &Run| run.records.memory() + 8 * PARTS;
        self.front.memory() + 2 * self.staged_bytes + self.runs.iter().map(run).sum::<usize>()
    }

    /// Feeds every different value, once, to one of the returned states: one for each core.
    pub fn fold<S: Send>(
        &mut self,
        start: impl Fn() -> S + Sync,
        step: impl Fn(&mut S, TextCounts) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        if self.runs.is_empty() && self.staged_bytes == 0 {
            let mut state = start();
            step(&mut state, self.front.clone().take())?;
            return Ok(vec![state]);
        }
        self.empty_front();
        self.seal()?;
        let workers = rayon::current_num_threads().min(PARTS);
        let room = (self.workspace.limit() / 16 / workers).clamp(1 << 20, 1 << 30);
        let next_part = AtomicUsize::new(0);
        let work = |_| {
            let (mut state, mut counter) = (start(), Counter::default());
            loop {
                let part = next_part.fetch_add(1, Relaxed);
                if part >= PARTS {
                    return Ok(state);
                }
                self.workspace.check_running()?;
                self.count_part(part, room, &mut counter, |counts| step(&mut state, counts))?;
            }
        };
        (0..workers).into_par_iter().map(work).collect()
    }

    /// A part too large for `room` is counted in several passes, split by more bits of the hash.
    fn count_part(
        &self,
        part: usize,
        room: usize,
        counter: &mut Counter,
        mut emit: impl FnMut(TextCounts) -> Result<()>,
    ) -> Result<()> {
        let range = |run: &Run| run.starts[part]..run.starts[part + 1];
        let bytes: usize = self.runs.iter().map(|run| range(run).len()).sum();
        let passes = bytes.div_ceil(room) as u64;
        for pass in 0..passes {
            for run in &self.runs {
                record::for_each(&run.records.read(range(run))?, |value, count| {
                    let value_hash = hash(value);
                    if passes == 1 || (value_hash >> 28 & 0xF_FFFF) % passes == pass {
                        counter.add(value, value_hash, count);
                    }
                })?;
            }
            emit(counter.take())?;
        }
        Ok(())
    }

    #[inline(always)]
    fn stage(&mut self, value: &[u8], count: u64) {
        record::write(&mut self.staged[part_of(hash(value))], value, count);
        self.staged_bytes += value.len() + 1;
    }

    #[cold]
    fn empty_front(&mut self) {
        self.staged.resize_with(PARTS, Vec::new);
        let mut front = std::mem::take(&mut self.front);
        front.iter().for_each(|(value, count)| self.stage(value, count));
        front.clear();
        (self.front, self.front_rows) = (front, 0);
    }

    fn seal(&mut self) -> Result<()> {
        if self.staged_bytes == 0 {
            return Ok(());
        }
        let mut records = Vec::with_capacity(self.staged.iter().map(Vec::len).sum());
        let mut starts = Vec::with_capacity(PARTS + 1);
        starts.push(0);
        for part in &mut self.staged {
            records.append(part);
            starts.push(records.len());
        }
        self.staged_bytes = 0;
        self.runs.push(Run { records: self.workspace.keep(Buffer::from_vec(records))?, starts });
        Ok(())
    }
}

/// The hash table uses the lowest bits and the highest seven, so the part comes from others.
#[inline(always)]
pub(super) fn part_of(hash: u64) -> usize {
    usize::from((hash >> 48) as u8)
}
