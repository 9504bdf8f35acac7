//! The state of a [`Pick`]: one value for each group.

use arrow::array::{ArrayRef, LargeBinaryArray};
use datafusion_common::Result;

use super::{State, for_each_record, from_bytes, save_each, with_bytes};
use crate::counting::record;
use crate::metrics::Pick;
use crate::metrics::picks::Picked;
use crate::values::Kind;

/// A guess at the text that a pick holds, since adding it up would slow every batch.
const TYPICAL_TEXT_BYTES: usize = 32;

#[derive(Debug)]
pub struct Picks {
    pick: Pick,
    kind: Kind,
    picks: Vec<Picked>,
}

impl Picks {
    pub fn new(pick: &Pick) -> Self {
        Self { pick: pick.clone(), kind: pick.kept_kind(), picks: Vec::new() }
    }
}

impl State for Picks {
    fn grow(&mut self, groups: usize) {
        self.picks.resize(groups, None);
    }

    fn update(&mut self, values: &ArrayRef, groups: Option<&[usize]>) -> Result<()> {
        match groups {
            Some(groups) => self.pick.add_grouped(values, groups, &mut self.picks),
            None => self.pick.add(values, &mut self.picks[0]),
        }
    }

    fn merge(&mut self, group: usize, records: &[u8]) -> Result<()> {
        for_each_record(records, |bytes, _| {
            self.pick.offer(&mut self.picks[group], from_bytes(&self.kind, bytes)?);
            Ok(())
        })
    }

    fn save(&mut self, groups: usize) -> Result<LargeBinaryArray> {
        Ok(save_each(groups, |group, out| {
            if let Some((_, value)) = &self.picks[group] {
                with_bytes(value.borrowed(), |bytes| record::write(out, bytes, 1));
            }
        }))
    }

    fn finish(&mut self, groups: usize) -> Result<ArrayRef> {
        self.pick.finish(&self.picks[..groups])
    }

    fn forget(&mut self, groups: usize) -> Result<()> {
        self.picks.drain(..groups);
        Ok(())
    }

    fn memory(&self) -> usize {
        self.picks.capacity() * (size_of::<Picked>() + TYPICAL_TEXT_BYTES)
    }
}
