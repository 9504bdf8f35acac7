//! Exact counting of values, in bounded memory and on every core.
//!
//! A tally takes a column and gives back each different value once, with its count. Metrics are
//! then worked out from those pairs, which for most columns are far fewer than the rows.

mod counter;
mod distribution;
mod key_set;
mod keys;
mod number_tally;
mod outline;
pub mod record;
mod scatter;
mod text_set;
mod text_tally;
mod workspace;

pub(crate) use counter::{Counter, hash};
pub use distribution::Distribution;
pub use key_set::KeySet;
pub use keys::{KeyLayout, KeyTally};
pub use number_tally::{KeyCounts, NumberTally};
pub use outline::{Lump, Round, Window};
pub use scatter::{BUCKETS, Scatter, bucket_of};
pub use text_tally::{TextCounts, TextTally};
pub use workspace::{Block, Workspace};

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion_common::{Result, internal_err};

use crate::values::Kind;

/// The tally that suits a column.
#[derive(Debug)]
pub enum Tally {
    Keys(NumberTally),
    Texts(TextTally),
}

impl Tally {
    pub fn new(kind: &Kind, workspace: &Arc<Workspace>, buffer_bytes: usize) -> Self {
        match kind.is_keyed() {
            true => Self::Keys(NumberTally::new(workspace, buffer_bytes)),
            false => Self::Texts(TextTally::new(workspace, buffer_bytes)),
        }
    }

    /// Counts the rows that are not null.
    pub fn add(&mut self, kind: &Kind, values: &ArrayRef) -> Result<()> {
        match self {
            Self::Keys(tally) => tally.add_array(kind, values),
            Self::Texts(tally) => tally.add_texts(&kind.texts(values)?, None),
        }
    }

    pub fn merge(&mut self, other: Self) -> Result<()> {
        match (self, other) {
            (Self::Keys(tally), Self::Keys(other)) => tally.merge(other),
            (Self::Texts(tally), Self::Texts(other)) => tally.merge(other),
            _ => internal_err!("tallies of different kinds cannot merge"),
        }
    }

    pub fn into_keys(self) -> Option<NumberTally> {
        if let Self::Keys(tally) = self { Some(tally) } else { None }
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Keys(tally) => tally.memory(),
            Self::Texts(tally) => tally.memory(),
        }
    }
}
