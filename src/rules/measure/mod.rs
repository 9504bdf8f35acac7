//! Takes many measurements in one pass over a table.
//!
//! It is an aggregation in which each measurement has its own filter and its own grouping, and in
//! which one that fails does not stop the others.

mod aggregates;
#[cfg(feature = "cluster")]
mod cluster;
mod exec;
mod kernels;
mod on_views;
#[cfg(feature = "cluster")]
mod passes;
mod reading;
mod remote;
mod repeats;
mod row_counts;
mod slice;

use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, expr_vec_fmt, lit};
use datafusion::physical_plan::ExecutionPlan;

use crate::plans::{Compiler, Plannable};
pub use exec::MeasureExec;
#[cfg(feature = "cluster")]
pub use passes::split_measurements;
pub use reading::Reading;
pub use remote::push_measurements;
pub use row_counts::SAMPLED_ROWS;

/// Gives one [`Reading`] for each group of each measurement.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Measure {
    pub(super) measurements: Vec<Measurement>,
    /// Whether a database may be asked to take them.
    pub(super) may_push: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Measurement {
    /// Its readings carry this number.
    pub place: usize,
    pub name: String,
    pub scope: Option<Expr>,
    pub by: Vec<Expr>,
    pub gauge: Gauge,
    /// Where each row stands for a whole group: its counts of rows, of failed ones and of unknown ones.
    pub counted: Option<Box<[Expr; 3]>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Gauge {
    /// Counts the rows for which the condition is false, and those for which it is NULL.
    Rows { condition: Expr, shown: Vec<Shown> },
    /// Counts the rows whose key repeats, and those whose key has a NULL part.
    Repeats { key: Vec<Expr> },
    /// Evaluates a condition on aggregates. With `bounds`, the first value shown is the metric.
    Aggregates { condition: Expr, shown: Vec<Shown>, bounds: Option<Box<[Expr; 2]>> },
}

/// A value to show in a message.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Shown {
    pub label: String,
    pub value: Expr,
}

impl Gauge {
    pub fn count() -> Self {
        Self::Rows { condition: lit(true), shown: Vec::new() }
    }

    fn expressions(&mut self) -> Vec<&mut Expr> {
        let (condition, shown, bounds) = match self {
            Self::Repeats { key } => return key.iter_mut().collect(),
            Self::Rows { condition, shown } => (condition, shown, &mut [][..]),
            Self::Aggregates { condition, shown, bounds } => {
                (condition, shown, bounds.as_mut().map_or(&mut [][..], |bounds| &mut bounds[..]))
            }
        };
        [condition].into_iter().chain(shown.iter_mut().map(|shown| &mut shown.value)).chain(bounds).collect()
    }
}

impl Measurement {
    pub fn expressions(&mut self) -> Vec<&mut Expr> {
        let counts = self.counted.iter_mut().flat_map(|counts| counts.iter_mut());
        self.scope.iter_mut().chain(&mut self.by).chain(self.gauge.expressions()).chain(counts).collect()
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.gauge {
            Gauge::Rows { condition, .. } => write!(out, "{}: rows({condition})", self.name)?,
            Gauge::Repeats { key } => write!(out, "{}: repeats({})", self.name, expr_vec_fmt!(key))?,
            Gauge::Aggregates { condition, .. } => write!(out, "{}: {condition}", self.name)?,
        }
        self.scope.iter().try_for_each(|scope| write!(out, " WHERE {scope}"))?;
        if self.by.is_empty() { Ok(()) } else { write!(out, " BY ({})", expr_vec_fmt!(self.by)) }
    }
}

impl Plannable for Measure {
    const NAME: &'static str = "Measure";

    fn schema(&self, _: &[LogicalPlan]) -> Result<DFSchemaRef> {
        Ok(Arc::new(DFSchema::try_from(Reading::batch(&[])?.schema())?))
    }

    fn expressions(&mut self) -> Vec<&mut Expr> {
        self.measurements.iter_mut().flat_map(Measurement::expressions).collect()
    }

    fn needs(&self, _: &[usize], _: usize) -> Vec<usize> {
        Vec::new()
    }

    fn explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} in one pass", self.measurements.len())?;
        self.measurements.iter().try_for_each(|measurement| write!(out, "\n  - {measurement}"))
    }

    fn plan(&self, inputs: &[Arc<dyn ExecutionPlan>], compiler: &Compiler) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(MeasureExec::new(&inputs[0], &self.measurements, compiler)?))
    }
}
