//! The state of a [`Sum`]: its counters, group after group.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray};
use datafusion_common::Result;

use super::{State, for_each_record, save_each};
use crate::counting::record;
use crate::metrics::{Sink, Sum};
use crate::values::Repeats;

#[derive(Debug)]
pub struct Sums {
    sum: Arc<dyn Sum>,
    width: usize,
    counters: Vec<u64>,
}

impl Sums {
    pub fn new(sum: &Arc<dyn Sum>) -> Self {
        Self { sum: Arc::clone(sum), width: sum.width(), counters: Vec::new() }
    }
}

impl State for Sums {
    fn grow(&mut self, groups: usize) {
        self.counters.resize(groups * self.width, 0);
    }

    fn update(&mut self, values: &ArrayRef, groups: Option<&[usize]>) -> Result<()> {
        let repeats = if groups.is_none() { Repeats::find(values)? } else { None };
        let weights = repeats.as_ref().map(Repeats::counts);
        let mut sink =
            Sink { counters: &mut self.counters, width: self.width, groups, weights: weights.as_deref() };
        self.sum.add(repeats.as_ref().map_or(values, |repeats| &repeats.values), &mut sink)
    }

    fn merge(&mut self, group: usize, records: &[u8]) -> Result<()> {
        let counters = &mut self.counters[group * self.width..][..self.width];
        for_each_record(records, |place, count| {
            let place = place.try_into().ok().map(|place| usize::from(u16::from_be_bytes(place)));
            *place.and_then(|place| counters.get_mut(place)).ok_or_else(record::damaged)? += count;
            Ok(())
        })
    }

    /// Only counters that are not zero are written, each under its place.
    fn save(&mut self, groups: usize) -> Result<LargeBinaryArray> {
        Ok(save_each(groups, |group, out| {
            let counters = (0_u16..).zip(&self.counters[group * self.width..][..self.width]);
            for (place, &count) in counters.filter(|(_, count)| **count > 0) {
                record::write(out, &place.to_be_bytes(), count);
            }
        }))
    }

    fn finish(&mut self, groups: usize) -> Result<ArrayRef> {
        self.sum.finish(&self.counters[..groups * self.width])
    }

    fn forget(&mut self, groups: usize) -> Result<()> {
        self.counters.drain(..groups * self.width);
        Ok(())
    }

    fn memory(&self) -> usize {
        8 * self.counters.capacity()
    }
}
