//! The state of a [`Counted`] metric under `GROUP BY`.
//!
//! Pairs of group and value are counted in a table that stays in cache. What overflows it is only logged,
//! and is put in the order of its groups when it is asked for. So a million small groups need no tally each.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, LargeBinaryArray};
use datafusion_common::Result;
use foldhash::HashMap;
use rayon::prelude::*;

use super::{State, for_each_record, from_bytes, save_each, with_bytes};
use crate::counting::{Counter, Distribution, KeyCounts, Tally, Workspace, hash, record};
use crate::metrics::{Counted, Frequencies, Reading};
use crate::values::{Kind, Value};

const FRONT_PAIRS: usize = 450_000;
const FRONT_BYTES: usize = 16 << 20;
/// With more groups than this, few pairs would meet in the table.
const FRONT_GROUPS: usize = 100_000;
/// After a front table that saved little, this many times its rows go straight to the log.
const BYPASS_FACTOR: usize = 32;
/// The log's repeats are added up once it has this size, and each time that it has grown fourfold.
const LEAST_COMPACTED_BYTES: usize = 64 << 20;
/// A group with fewer bytes of records is sorted, and one with more gets a tally.
const SORTED_BYTES: usize = 32 << 10;
/// Results are made for this many groups at a time, or for fewer if that keeps more cores busy.
const GROUPS_AT_ONCE: usize = 2048;

/// Stretches of records, each of one group. A value may be in several of its group's.
#[derive(Debug, Default)]
struct Log {
    records: Vec<u8>,
    /// Each stretch's group and length.
    stretches: Vec<(u32, u32)>,
}

impl Log {
    #[inline]
    fn add(&mut self, group: usize, value: &[u8], count: u64) {
        let start = self.records.len();
        record::write(&mut self.records, value, count);
        self.stretches.push((group as u32, (self.records.len() - start) as u32));
    }

    fn add_records(&mut self, group: usize, records: &[u8]) {
        self.records.extend_from_slice(records);
        self.stretches
            .extend(records.chunks(u32::MAX as usize).map(|part| (group as u32, part.len() as u32)));
    }

    fn by_group(self, groups: usize) -> ByGroup {
        let mut starts = vec![0; groups + 1];
        self.stretches.iter().for_each(|&(group, len)| starts[group as usize + 1] += len as usize);
        (1..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        if self.stretches.is_sorted_by_key(|(group, _)| group) {
            return ByGroup { records: self.records, starts, forgotten: 0 };
        }
        let (mut records, mut ends, mut rest) =
            (vec![0; self.records.len()], starts.clone(), &self.records[..]);
        for (group, len) in self.stretches {
            let (stretch, end) = (&rest[..len as usize], &mut ends[group as usize]);
            records[*end..][..stretch.len()].copy_from_slice(stretch);
            (*end, rest) = (*end + stretch.len(), &rest[stretch.len()..]);
        }
        ByGroup { records, starts, forgotten: 0 }
    }
}

/// The log in the order of its groups, which leave from its front.
#[derive(Debug)]
struct ByGroup {
    records: Vec<u8>,
    starts: Vec<usize>,
    forgotten: usize,
}

impl ByGroup {
    fn records(&self, group: usize) -> &[u8] {
        match self.starts.get(self.forgotten + group..self.forgotten + group + 2) {
            Some(&[start, end]) => &self.records[start..end],
            _ => &[],
        }
    }
}

/// One group's values, each once.
enum Different<'a, 'b> {
    Sorted(&'b [(Value<'a>, u64)]),
    Tallied(Box<Tally>),
}

impl<'a, 'b> Different<'a, 'b> {
    fn of(kind: &Kind, records: &'a [u8], pairs: &'b mut Vec<(Value<'a>, u64)>) -> Result<Self> {
        if records.len() > SORTED_BYTES {
            let workspace = Workspace::unlimited();
            let mut tally = Box::new(Tally::new(kind, &workspace, workspace.buffer_bytes(1)));
            return tally.add_records(records).map(|()| Self::Tallied(tally));
        }
        pairs.clear();
        for_each_record(records, |bytes, count| {
            from_bytes(kind, bytes).map(|value| pairs.push((value, count)))
        })?;
        pairs.sort_unstable_by_key(|(value, _)| *value);
        pairs.dedup_by(|(value, count), (kept, total)| {
            *total += if value == kept { *count } else { 0 };
            value == kept
        });
        Ok(Self::Sorted(pairs))
    }
}

#[derive(Debug)]
pub struct GroupedCounts {
    metric: Counted,
    groups: usize,
    keys: HashMap<(u32, u64), u64>,
    /// Of a group's number and then a text.
    texts: Counter,
    front_rows: usize,
    bypass_rows: usize,
    log: Log,
    compacted_at: usize,
    /// In place of all those, once it has been asked for.
    sorted: Option<ByGroup>,
}

impl GroupedCounts {
    pub fn new(metric: &Counted) -> Self {
        Self {
            metric: metric.clone(),
            groups: 0,
            keys: HashMap::default(),
            texts: Counter::default(),
            front_rows: 0,
            bypass_rows: 0,
            log: Log::default(),
            compacted_at: LEAST_COMPACTED_BYTES,
            sorted: None,
        }
    }

    fn empty_front(&mut self) {
        let Self { keys, texts, log, .. } = self;
        keys.drain().for_each(|((group, key), count)| log.add(group as usize, &key.to_be_bytes(), count));
        for (pair, count) in texts.iter() {
            pair.split_first_chunk()
                .into_iter()
                .for_each(|(group, text)| log.add(u32::from_le_bytes(*group) as usize, text, count));
        }
        texts.clear();
        self.front_rows = 0;
    }

    fn sorted(&mut self) -> &ByGroup {
        self.empty_front();
        self.sorted.get_or_insert_with(|| std::mem::take(&mut self.log).by_group(self.groups))
    }

    /// Puts the groups that were not emitted back in the log, to take more rows.
    fn reopen(&mut self) {
        if let Some(sorted) = self.sorted.take() {
            (0..self.groups).for_each(|group| self.log.add_records(group, sorted.records(group)));
        }
    }

    /// So that memory follows the different values, and not the rows.
    fn compact_if_grown(&mut self) -> Result<()> {
        if self.log.records.len() < self.compacted_at {
            return Ok(());
        }
        let (sorted, mut pairs) = (std::mem::take(&mut self.log).by_group(self.groups), Vec::new());
        for group in 0..self.groups {
            let mut records = Vec::new();
            match Different::of(&self.metric.kind, sorted.records(group), &mut pairs)? {
                Different::Tallied(mut tally) => records = tally.records()?,
                Different::Sorted(pairs) => pairs.iter().for_each(|&(value, count)| {
                    with_bytes(value, |bytes| record::write(&mut records, bytes, count))
                }),
            }
            self.log.add_records(group, &records);
        }
        self.compacted_at = LEAST_COMPACTED_BYTES.max(4 * self.log.records.len());
        Ok(())
    }
}

fn results(
    Counted { kind, reading, .. }: &Counted,
    sorted: &ByGroup,
    groups: Range<usize>,
) -> Result<ArrayRef> {
    let mut pairs = Vec::new();
    match reading {
        &Reading::Frequencies { top, rare, finish } => {
            let frequencies = |group| match Different::of(kind, sorted.records(group), &mut pairs)? {
                Different::Tallied(mut tally) => Frequencies::of_tally(&mut tally, top, rare),
                Different::Sorted(pairs) => {
                    let mut frequencies = Frequencies::new(top, rare);
                    pairs.iter().for_each(|&(value, count)| frequencies.add(value, count));
                    Ok(frequencies)
                }
            };
            finish(kind, &groups.map(frequencies).collect::<Result<Vec<_>>>()?)
        }
        Reading::Ranks(ranked) => {
            let distribution = |group| match Different::of(kind, sorted.records(group), &mut pairs)? {
                Different::Tallied(tally) => {
                    tally.into_keys().map_or(Ok(Distribution::default()), |mut keys| {
                        Ok(Distribution::of(&mut keys, |_| ())?.0)
                    })
                }
                Different::Sorted(pairs) => {
                    let (keys, counts): (Vec<u64>, Vec<u64>) =
                        pairs.iter().map(|&(value, count)| (value.prefix(), count)).unzip();
                    Distribution::in_memory(KeyCounts { keys: keys.into(), counts: Some(counts.into()) })
                }
            };
            ranked.finish(&groups.map(distribution).collect::<Result<Vec<_>>>()?)
        }
    }
}

impl State for GroupedCounts {
    fn grow(&mut self, groups: usize) {
        self.groups = groups;
    }

    fn update(&mut self, values: &ArrayRef, groups: Option<&[usize]>) -> Result<()> {
        self.reopen();
        let (values, group_of) =
            (self.metric.prepare(values)?, |row: usize| groups.map_or(0, |groups| groups[row]));
        let Self { metric, keys, texts, log, .. } = self;
        if self.bypass_rows > 0
            || self.groups > FRONT_GROUPS
            || self.groups >= values.len() && self.front_rows == 0
        {
            metric.kind.for_each(&values, |row, value| {
                with_bytes(value, |bytes| log.add(group_of(row), bytes, 1))
            })?;
            self.bypass_rows = self.bypass_rows.saturating_sub(values.len());
            return self.compact_if_grown();
        }
        let mut pair = Vec::new();
        metric.kind.for_each(&values, |row, value| match value {
            Value::Key(key) => *keys.entry((group_of(row) as u32, key)).or_default() += 1,
            Value::Text(text) => {
                pair.clear();
                pair.extend_from_slice(&(group_of(row) as u32).to_le_bytes());
                pair.extend_from_slice(text.as_bytes());
                texts.add(&pair, hash(&pair), 1);
            }
        })?;
        self.front_rows += values.len();
        let pairs = keys.len() + texts.len();
        if pairs > FRONT_PAIRS || texts.filled() > FRONT_BYTES {
            self.bypass_rows =
                if self.front_rows < pairs * 3 / 2 { self.front_rows * BYPASS_FACTOR } else { 0 };
            self.empty_front();
        }
        self.compact_if_grown()
    }

    fn merge(&mut self, group: usize, records: &[u8]) -> Result<()> {
        self.reopen();
        self.log.add_records(group, records);
        self.compact_if_grown()
    }

    fn save(&mut self, groups: usize) -> Result<LargeBinaryArray> {
        let sorted = self.sorted();
        Ok(save_each(groups, |group, out| out.extend_from_slice(sorted.records(group))))
    }

    fn finish(&mut self, groups: usize) -> Result<ArrayRef> {
        let (metric, step) =
            (self.metric.clone(), groups.div_ceil(4 * rayon::current_num_threads()).clamp(1, GROUPS_AT_ONCE));
        let (sorted, starts) = (self.sorted(), (0..groups.max(1)).into_par_iter().step_by(step));
        let parts: Vec<_> = starts
            .map(|start| results(&metric, sorted, start..groups.min(start + step)))
            .collect::<Result<_>>()?;
        Ok(arrow::compute::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
    }

    fn forget(&mut self, groups: usize) -> Result<()> {
        self.sorted();
        self.sorted.iter_mut().for_each(|sorted| sorted.forgotten += groups);
        self.groups -= groups;
        Ok(())
    }

    fn memory(&self) -> usize {
        let sorted = self.sorted.as_ref().map_or(0, |sorted| sorted.records.len() + 8 * sorted.starts.len());
        25 * self.keys.capacity()
            + self.texts.memory()
            + self.log.records.len()
            + 8 * self.log.stretches.len()
            + sorted
    }
}
