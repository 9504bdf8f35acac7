//! The metrics. Each is one of three sorts, by the state that it needs:
//!
//! - a [`Sum`] keeps a few counters;
//! - a [`Pick`] keeps one value;
//! - a [`Counted`] is worked out from every different value and its count.
//!
//! To add one, write its [`Definition`] and add it to its file's `METRICS`.

pub mod conformity;
pub(crate) mod frequency;
pub(crate) mod interval_chart;
pub(crate) mod lists;
mod nulls;
pub(crate) mod picks;
pub(crate) mod spread;
pub(crate) mod text;
mod time_unit_chart;

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array};
use arrow::datatypes::DataType;
use datafusion_common::Result;

use crate::counting::Distribution;
use crate::docs::FunctionDoc;
use crate::options::Options;
use crate::values::Kind;

pub use crate::aggregate::{accumulator, groups_accumulator};
pub use frequency::Frequencies;
pub use picks::Pick;

pub fn all() -> impl Iterator<Item = &'static Definition> {
    let files: [&[Definition]; 8] = [
        &nulls::METRICS,
        &frequency::METRICS,
        &picks::METRICS,
        &text::METRICS,
        &spread::METRICS,
        &interval_chart::METRICS,
        &time_unit_chart::METRICS,
        &conformity::METRICS,
    ];
    files.into_iter().flatten()
}

#[derive(Debug)]
pub struct Definition {
    pub doc: FunctionDoc,
    pub returns: Returns,
    /// The metric for a column of one kind, with one call's options.
    pub build: fn(&Kind, &Options) -> Result<Metric>,
}

#[derive(Debug, Clone, Copy)]
pub enum Returns {
    Count,
    Number,
    Text,
    /// A value of the column's own type.
    Value,
    /// A list of `{value, count, percent}`.
    List,
}

impl Returns {
    pub fn data_type(self, kind: &Kind) -> DataType {
        match self {
            Self::Count => DataType::Int64,
            Self::Number => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::Value => kind.result_type(),
            Self::List => lists::data_type(),
        }
    }
}

#[derive(Debug, Clone)]
pub enum Metric {
    Sum(Arc<dyn Sum>),
    Pick(Pick),
    Counted(Counted),
}

impl Metric {
    fn sum(sum: impl Sum + 'static) -> Result<Self> {
        Ok(Self::Sum(Arc::new(sum)))
    }
}

/// A metric whose state is a fixed number of counters, which merge by addition.
pub trait Sum: Debug + Send + Sync {
    fn width(&self) -> usize;

    fn add(&self, values: &ArrayRef, sink: &mut Sink) -> Result<()>;

    /// One result for each `width` counters.
    fn finish(&self, counters: &[u64]) -> Result<ArrayRef>;
}

/// Where a [`Sum`] puts its counts, whether rows have groups, weights or neither.
pub struct Sink<'a> {
    pub counters: &'a mut [u64],
    pub width: usize,
    pub groups: Option<&'a [usize]>,
    /// How many rows each value stands for.
    pub weights: Option<&'a [u64]>,
}

impl Sink<'_> {
    #[inline(always)]
    pub fn add(&mut self, row: usize, counter: usize, amount: u64) {
        let start = self.groups.map_or(0, |groups| groups[row] * self.width);
        self.counters[start + counter] += amount * self.weights.map_or(1, |weights| weights[row]);
    }

    /// Counts the rows whose bit is set.
    pub fn add_rows(&mut self, rows: &arrow::buffer::BooleanBuffer, counter: usize) {
        if self.groups.is_none() && self.weights.is_none() {
            self.counters[counter] += rows.count_set_bits() as u64;
        } else {
            rows.set_indices().for_each(|row| self.add(row, counter, 1));
        }
    }
}

/// A metric of a column's different values and their counts.
#[derive(Debug, Clone)]
pub struct Counted {
    /// Turns the column into the values to count.
    pub prepare: Prepare,
    /// The kind of those values.
    pub kind: Kind,
    pub reading: Reading,
}

#[derive(Debug, Clone)]
pub enum Prepare {
    AsIs,
    Patterns,
    Cast,
}

#[derive(Debug, Clone)]
pub enum Reading {
    /// From the most and least common values, of which so many are needed.
    Frequencies { top: usize, rare: usize, finish: fn(&Kind, &[Frequencies]) -> Result<ArrayRef> },
    /// From the values in order.
    Ranks(Arc<dyn Ranked>),
}

pub trait Ranked: Debug + Send + Sync {
    fn finish(&self, groups: &[Distribution]) -> Result<ArrayRef>;
}

impl Counted {
    pub(crate) fn prepare(&self, values: &ArrayRef) -> Result<ArrayRef> {
        match self.prepare {
            Prepare::AsIs => Ok(Arc::clone(values)),
            Prepare::Patterns => crate::pattern::patterns(values),
            Prepare::Cast => Ok(arrow::compute::cast(values, self.kind.data_type())?),
        }
    }
}

pub(crate) fn counts(counts: impl IntoIterator<Item = Option<u64>>) -> ArrayRef {
    Arc::new(counts.into_iter().map(|count| Some(count? as i64)).collect::<Int64Array>())
}

pub(crate) fn numbers(numbers: impl IntoIterator<Item = Option<f64>>) -> ArrayRef {
    Arc::new(numbers.into_iter().collect::<Float64Array>())
}

/// NULL of nothing.
fn percent(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| 100.0 * part as f64 / whole as f64)
}
