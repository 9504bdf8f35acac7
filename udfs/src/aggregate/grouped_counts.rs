//! The state of a [`Counted`] metric under `GROUP BY`.
//!
//! One tally counts every pair of group and value, so a million small groups cost no more than
//! one large one.

use arrow::array::{ArrayRef, LargeBinaryArray};
use datafusion_common::Result;
use rayon::prelude::*;

use super::{State, for_each_record, from_bytes, save_each, with_bytes};
use crate::counting::{Distribution, KeyCounts, TextCounts, TextTally, Workspace, record};
use crate::metrics::{Counted, Frequencies, Reading};
use crate::values::Value;

#[derive(Debug)]
pub struct GroupedCounts {
    metric: Counted,
    tally: TextTally,
    pair: Vec<u8>,
    /// The counts by group, once they have been asked for. Groups leave from its front.
    sorted: Option<ByGroup>,
}

/// Records of values and their counts, ordered by group.
#[derive(Debug)]
struct ByGroup {
    records: Vec<u8>,
    starts: Vec<usize>,
    forgotten: usize,
}

impl ByGroup {
    fn new(counted: &[TextCounts]) -> Self {
        let pairs = || {
            let pairs = counted.iter().flat_map(|part| part.values.iter().flatten().zip(&part.counts));
            pairs.filter_map(|(pair, &count)| {
                pair.split_first_chunk()
                    .map(|(group, value)| (u32::from_le_bytes(*group) as usize, value, count))
            })
        };
        let mut starts = vec![0];
        for (group, value, count) in pairs() {
            starts.resize(starts.len().max(group + 2), 0);
            starts[group + 1] += record::size(value, count);
        }
        (1..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        let (mut records, mut ends, mut one) =
            (vec![0; starts[starts.len() - 1]], starts.clone(), Vec::new());
        for (group, value, count) in pairs() {
            one.clear();
            record::write(&mut one, value, count);
            records[ends[group]..][..one.len()].copy_from_slice(&one);
            ends[group] += one.len();
        }
        Self { records, starts, forgotten: 0 }
    }

    fn len(&self) -> usize {
        (self.starts.len() - 1).saturating_sub(self.forgotten)
    }

    fn records(&self, group: usize) -> &[u8] {
        match self.starts.get(self.forgotten + group..self.forgotten + group + 2) {
            Some(&[start, end]) => &self.records[start..end],
            _ => &[],
        }
    }
}

impl GroupedCounts {
    pub fn new(metric: &Counted) -> Self {
        Self { metric: metric.clone(), tally: new_tally(), pair: Vec::new(), sorted: None }
    }

    fn sorted(&mut self) -> Result<&ByGroup> {
        let sorted = match self.sorted.take() {
            Some(sorted) => sorted,
            None => {
                let parts =
                    std::mem::replace(&mut self.tally, new_tally()).fold(Vec::new, |parts, part| {
                        parts.push(part);
                        Ok(())
                    })?;
                ByGroup::new(&parts.into_iter().flatten().collect::<Vec<_>>())
            }
        };
        Ok(self.sorted.insert(sorted))
    }

    /// Puts the groups that were not emitted back in the tally, to take more rows.
    fn reopen(&mut self) -> Result<()> {
        let Some(sorted) = self.sorted.take() else {
            return Ok(());
        };
        (0..sorted.len()).try_for_each(|group| self.merge(group, sorted.records(group)))
    }
}

fn new_tally() -> TextTally {
    TextTally::new(&Workspace::unlimited(), usize::MAX)
}

#[inline]
fn add_pair(tally: &mut TextTally, pair: &mut Vec<u8>, group: usize, value: &[u8], count: u64) {
    pair.clear();
    pair.extend_from_slice(&(group as u32).to_le_bytes());
    pair.extend_from_slice(value);
    tally.add(pair, count);
}

impl State for GroupedCounts {
    fn grow(&mut self, _: usize) {}

    fn update(&mut self, values: &ArrayRef, groups: Option<&[usize]>) -> Result<()> {
        self.reopen()?;
        self.metric.kind.for_each(&self.metric.prepare(values)?, |row, value| {
            let group = groups.map_or(0, |groups| groups[row]);
            with_bytes(value, |bytes| add_pair(&mut self.tally, &mut self.pair, group, bytes, 1));
        })?;
        self.tally.settle()
    }

    fn merge(&mut self, group: usize, records: &[u8]) -> Result<()> {
        self.reopen()?;
        record::for_each(records, |bytes, count| {
            add_pair(&mut self.tally, &mut self.pair, group, bytes, count)
        })?;
        self.tally.settle()
    }

    fn save(&mut self, groups: usize) -> Result<LargeBinaryArray> {
        let sorted = self.sorted()?;
        Ok(save_each(groups, |group, out| out.extend_from_slice(sorted.records(group))))
    }

    fn finish(&mut self, groups: usize) -> Result<ArrayRef> {
        let Counted { kind, reading, .. } = self.metric.clone();
        let sorted = self.sorted()?;
        let each_value = |group: usize, visit: &mut dyn FnMut(Value, u64)| {
            for_each_record(sorted.records(group), |bytes, count| {
                from_bytes(&kind, bytes).map(|value| visit(value, count))
            })
        };
        let groups = (0..groups).into_par_iter();
        match reading {
            Reading::Frequencies { top, rare, finish } => {
                let frequencies = |group| {
                    let mut frequencies = Frequencies::new(top, rare);
                    each_value(group, &mut |value, count| frequencies.add(value, count)).map(|()| frequencies)
                };
                finish(&kind, &groups.map(frequencies).collect::<Result<Vec<_>>>()?)
            }
            Reading::Ranks(ranked) => {
                let distribution = |group| {
                    let mut pairs = Vec::new();
                    each_value(group, &mut |value, count| {
                        if let Value::Key(key) = value {
                            pairs.push((key, count));
                        }
                    })?;
                    Distribution::in_memory(KeyCounts::from_pairs(pairs))
                };
                ranked.finish(&groups.map(distribution).collect::<Result<Vec<_>>>()?)
            }
        }
    }

    fn forget(&mut self, groups: usize) -> Result<()> {
        self.sorted()?;
        self.sorted.iter_mut().for_each(|sorted| sorted.forgotten += groups);
        Ok(())
    }

    fn memory(&self) -> usize {
        let sorted = self.sorted.as_ref().map_or(0, |sorted| sorted.records.len() + 8 * sorted.starts.len());
        self.tally.memory() + sorted
    }
}
