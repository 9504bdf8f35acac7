//! Every metric of one column, from one count of its values.

mod row;
mod shares;
mod sketches;
mod summary;

use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use datafusion_common::Result;

use crate::counting::{NumberTally, Tally, Workspace};
use crate::metrics::frequency::LISTED;
use crate::metrics::picks::{Pick, Picked, Rule};
use crate::metrics::spread::ranked_kind;
use crate::missing::Placeholders;
use crate::values::{Class, Kind};
pub use row::schema;
use serde::{Deserialize, Serialize};
pub use shares::{Attempt, Lane, Share, Shares};
use sketches::Sketches;
use summary::{Measures, Summary};

/// An approximate profile counts exactly up to a few times this, then folds the counts into sketches.
const APPROXIMATE_BUFFER_BYTES: usize = 2 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProfileOptions {
    pub approximate: bool,
    /// The length of the lists of values and patterns.
    pub listed: usize,
    pub placeholders: Placeholders,
}

impl Default for ProfileOptions {
    fn default() -> Self {
        Self { approximate: false, listed: LISTED, placeholders: Placeholders::default() }
    }
}

/// Profiles a part of one column. Parts merge, in the order of their rows.
#[derive(Debug)]
pub struct ColumnProfiler {
    name: String,
    measures: Measures,
    options: ProfileOptions,
    rows: u64,
    nulls: u64,
    first: Picked,
    tallies: Tallies,
    /// What has left the tallies, in an approximate profile.
    folded: Option<(Summary, Sketches)>,
}

#[derive(Debug)]
struct Tallies {
    values: Tally,
    /// The same values as floats, for decimals too wide to have keys.
    floats: Option<NumberTally>,
    /// Counted from the different values, once those are known.
    patterns: Option<Tally>,
}

impl Tallies {
    fn new(measures: &Measures) -> Self {
        let Measures { kind, workspace, buffer_bytes, .. } = measures;
        let is_wide = matches!(kind.class(), Class::WideDecimal { .. });
        Self {
            values: Tally::new(kind, workspace, *buffer_bytes),
            floats: is_wide.then(|| NumberTally::new(workspace, *buffer_bytes)),
            patterns: None,
        }
    }
}

impl ColumnProfiler {
    /// `buffer_bytes` comes from [`Workspace::buffer_bytes`].
    pub fn new(
        field: &Field,
        options: &ProfileOptions,
        workspace: &Arc<Workspace>,
        buffer_bytes: usize,
    ) -> Self {
        let buffer_bytes =
            if options.approximate { buffer_bytes.min(APPROXIMATE_BUFFER_BYTES) } else { buffer_bytes };
        let workspace = if options.approximate { &Workspace::unlimited() } else { workspace };
        let measures =
            Measures::new(Kind::of(field.data_type()), &options.placeholders, workspace, buffer_bytes);
        Self {
            name: field.name().clone(),
            tallies: Tallies::new(&measures),
            measures,
            options: options.clone(),
            rows: 0,
            nulls: 0,
            first: None,
            folded: None,
        }
    }

    pub fn add(&mut self, values: &ArrayRef) -> Result<()> {
        let kind = &self.measures.kind;
        self.rows += values.len() as u64;
        self.nulls += values.logical_null_count() as u64;
        if self.first.is_none() {
            self.first_pick().add(values, &mut self.first)?;
        }
        self.tallies.values.add(kind, values)?;
        if let Some(floats) = &mut self.tallies.floats {
            floats.add_array(&ranked_kind(kind), &cast(values, &DataType::Float64)?)?;
        }
        self.fold_if_full()
    }

    /// Takes in the rows that follow this part's.
    pub fn merge(&mut self, later: Self) -> Result<()> {
        self.add_rows(later.rows, later.nulls, &later.first);
        self.tallies.values.merge(later.tallies.values)?;
        if let (Some(floats), Some(later)) = (&mut self.tallies.floats, later.tallies.floats) {
            floats.merge(later)?;
        }
        later.folded.into_iter().for_each(|folded| self.keep_folded(folded));
        Ok(())
    }

    /// One row of [`schema`]. `data_type` is the column's type as the user should read it.
    pub fn finish(mut self, data_type: &str) -> Result<RecordBatch> {
        if self.folded.is_some() {
            self.fold_into_sketches()?;
        }
        let listed = self.options.listed;
        let (summary, exact) = match self.folded.take() {
            Some((summary, sketches)) => (sketches.estimate(summary, self.rows - self.nulls, listed)?, false),
            None => (self.measures.summarize(&mut self.tallies, listed, None)?, true),
        };
        row::row(&self, data_type, &summary, exact)
    }

    fn first_pick(&self) -> Pick {
        Pick::new(Rule::First, &self.measures.kind)
    }

    fn add_rows(&mut self, rows: u64, nulls: u64, first: &Picked) {
        (self.rows, self.nulls) = (self.rows + rows, self.nulls + nulls);
        self.first_pick().merge(&mut self.first, first);
    }

    fn fold_if_full(&mut self) -> Result<()> {
        let is_full =
            self.options.approximate && self.tallies.values.memory() > 4 * self.measures.buffer_bytes;
        if is_full { self.fold_into_sketches() } else { Ok(()) }
    }

    fn fold_into_sketches(&mut self) -> Result<()> {
        let mut tallies = std::mem::replace(&mut self.tallies, Tallies::new(&self.measures));
        let sketches = Mutex::new(Sketches::new()?);
        let summary = self.measures.summarize(&mut tallies, sketches::COMMONEST, Some(&sketches))?;
        let mut sketches = sketches.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner);
        let summary = sketches.take_counts(summary);
        self.keep_folded((summary, sketches));
        Ok(())
    }

    fn keep_folded(&mut self, (summary, sketches): (Summary, Sketches)) {
        match &mut self.folded {
            Some(kept) => {
                self.measures.merge(&mut kept.0, summary);
                kept.1.merge(&sketches);
            }
            None => self.folded = Some((summary, sketches)),
        }
    }
}
