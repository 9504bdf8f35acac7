//! A column that is profiled on many machines, by the same [`ColumnProfiler`].
//!
//! Each reader counts its rows, and scatters the counts. Each receiver then has all the counts of some
//! values, and condenses them to a [`Share`]. The patterns of those values are scattered and condensed
//! once more. The shares add up to the profile, but for its ranks, which may take a closer look.

use arrow::array::RecordBatch;
use datafusion_common::Result;
use serde::{Deserialize, Serialize};

use super::sketches::Sketches;
use super::summary::Summary;
use super::{ColumnProfiler, row};
use crate::counting::{Distribution, Lump, Round, Tally, TextTally, Window};
use crate::metrics::Frequencies;
use crate::metrics::picks::Picked;

/// What is counted of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Lane {
    Values,
    Floats,
    Patterns,
}

/// Takes a parcel of records for a bucket.
pub type Send<'a> = &'a (dyn Fn(Lane, usize, Vec<u8>) -> Result<()> + Sync);

/// What one machine found that needs no other's values.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Share {
    rows: u64,
    nulls: u64,
    first: Picked,
    summary: Option<Summary>,
    sketches: Option<Sketches>,
    lumps: Vec<Lump>,
}

impl ColumnProfiler {
    /// For a reader.
    pub fn scatter(mut self, send: Send) -> Result<Share> {
        if self.folded.is_some() {
            self.fold_into_sketches()?;
        }
        self.tallies.values.scatter(|bucket, parcel| send(Lane::Values, bucket, parcel))?;
        if let Some(floats) = self.tallies.floats {
            Tally::Keys(floats).scatter(|bucket, parcel| send(Lane::Floats, bucket, parcel))?;
        }
        let (summary, sketches) = self.folded.unzip();
        Ok(Share {
            rows: self.rows,
            nulls: self.nulls,
            first: self.first,
            summary,
            sketches,
            lumps: Vec::new(),
        })
    }

    pub fn receive(&mut self, lane: Lane, records: &[u8]) -> Result<()> {
        let new_texts = || Tally::Texts(TextTally::new(&self.measures.workspace, self.measures.buffer_bytes));
        match lane {
            Lane::Values => self.tallies.values.add_records(records)?,
            Lane::Patterns => self.tallies.patterns.get_or_insert_with(new_texts).add_records(records)?,
            Lane::Floats => {
                let mut floats = self.tallies.floats.take().map(Tally::Keys);
                floats.iter_mut().try_for_each(|floats| floats.add_records(records))?;
                self.tallies.floats = floats.and_then(Tally::into_keys);
            }
        }
        self.fold_if_full()
    }

    /// For a receiver.
    pub fn condense(mut self, send: Send) -> Result<Share> {
        let (listed, received) = (self.options.listed, self.tallies.patterns.take());
        let mut summary = self.measures.summarize_values(&mut self.tallies, listed, None)?;
        if let Some(mut found) = self.tallies.patterns {
            found.scatter(|bucket, parcel| send(Lane::Patterns, bucket, parcel))?;
        }
        if let Some(mut received) = received {
            summary.patterns = Frequencies::of_tally(&mut received, listed, listed)?;
        }
        Ok(Share {
            lumps: summary.distribution.lumps(&[0..=u64::MAX])?,
            summary: Some(summary),
            ..Share::default()
        })
    }

    /// For a reader, on a closer look.
    pub fn look_closer(self, windows: &[Window]) -> Result<Share> {
        let Some(mut keys) = self.tallies.floats.or(self.tallies.values.into_keys()) else {
            return Ok(Share::default());
        };
        Ok(Share { lumps: Distribution::of(&mut keys, |_| ())?.0.lumps(windows)?, ..Share::default() })
    }
}

/// Adds up the shares of a column, which must come in the order of their rows.
#[derive(Debug)]
pub struct Shares {
    column: ColumnProfiler,
    summary: Summary,
    round: Round,
}

pub enum Attempt {
    Row(RecordBatch),
    /// Every reader must look closer at these keys, and give another share.
    InDoubt(Box<Shares>, Vec<Window>),
}

impl Shares {
    /// An approximate profile has no receivers but this `column`.
    pub fn new(column: ColumnProfiler) -> Self {
        let (summary, round) =
            (column.measures.empty(column.options.listed), Round::new(&column.measures.workspace));
        Self { column, summary, round }
    }

    /// These are most of a share, and need no order.
    pub fn take_lumps(&mut self, share: &mut Share) -> Result<()> {
        self.round.add(&std::mem::take(&mut share.lumps))
    }

    /// The rest of it.
    pub fn add(&mut self, share: Share) {
        self.column.add_rows(share.rows, share.nulls, &share.first);
        match (share.summary, share.sketches) {
            (Some(summary), Some(sketches)) => self.column.keep_folded((summary, sketches)),
            (Some(summary), None) => self.column.measures.merge(&mut self.summary, summary),
            (None, _) => {}
        }
    }

    pub fn finish(mut self, data_type: &str) -> Result<Attempt> {
        if self.column.options.approximate {
            return self.column.finish(data_type).map(Attempt::Row);
        }
        let round = std::mem::replace(&mut self.round, Round::new(&self.column.measures.workspace));
        self.summary.distribution.add_round(round)?;
        let row = row::row(&self.column, data_type, &self.summary, true);
        match self.summary.distribution.take_doubts() {
            windows if windows.is_empty() => row.map(Attempt::Row),
            windows => Ok(Attempt::InDoubt(Box::new(self), windows)),
        }
    }
}
