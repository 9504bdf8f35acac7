//! The state of a [`Counted`] metric with no groups: a tally, as in a profile.

use arrow::array::{ArrayRef, LargeBinaryArray};
use datafusion_common::{Result, internal_err};

use super::{State, save_each};
use crate::counting::{Distribution, Tally, Workspace};
use crate::metrics::{Counted, Frequencies, Reading};

#[derive(Debug)]
pub struct Counts {
    metric: Counted,
    tally: Tally,
}

impl Counts {
    pub fn new(metric: &Counted) -> Self {
        let workspace = Workspace::unlimited();
        Self {
            metric: metric.clone(),
            tally: Tally::new(&metric.kind, &workspace, workspace.buffer_bytes(1)),
        }
    }
}

impl State for Counts {
    fn grow(&mut self, _: usize) {}

    fn update(&mut self, values: &ArrayRef, _: Option<&[usize]>) -> Result<()> {
        self.tally.add(&self.metric.kind, &self.metric.prepare(values)?)
    }

    fn merge(&mut self, _: usize, records: &[u8]) -> Result<()> {
        self.tally.add_records(records)
    }

    fn save(&mut self, _: usize) -> Result<LargeBinaryArray> {
        let records = self.tally.records()?;
        Ok(save_each(1, |_, out| out.extend(&records)))
    }

    fn finish(&mut self, _: usize) -> Result<ArrayRef> {
        match (&self.metric.reading, &mut self.tally) {
            (Reading::Frequencies { top, rare, finish }, tally) => {
                finish(&self.metric.kind, &[Frequencies::of_tally(tally, *top, *rare)?])
            }
            (Reading::Ranks(ranked), Tally::Keys(tally)) => {
                ranked.finish(&[Distribution::of(tally, |_| ())?.0])
            }
            (Reading::Ranks(_), Tally::Texts(_)) => internal_err!("text has no ranks"),
        }
    }

    fn forget(&mut self, _: usize) -> Result<()> {
        *self = Self::new(&self.metric);
        Ok(())
    }

    fn memory(&self) -> usize {
        self.tally.memory()
    }
}
