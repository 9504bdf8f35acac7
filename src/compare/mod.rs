//! `compare(left, right)`: the rows that differ, by an ordered merge-join.
//!
//!     left  ─┐             ┌─► runs ─┐
//!            ├─► cancel ───┤         ├─► merge ─► differences, in key order
//!     right ─┘             └─► runs ─┘
//!
//! Two equal rows can be struck out whenever they meet, whatever comes later. So `cancel` merges
//! the inputs as they stream, as if they were in key order, and strikes out the equal rows. What is
//! left is sorted into `runs`, which `merge` joins. Input in key order leaves only its differences
//! to sort; input in any other order leaves more, and the answer is the same. No order is trusted.

mod cancel;
#[cfg(feature = "cluster")]
mod cluster;
mod codec;
mod columns;
mod conversion;
mod differences;
mod exec;
mod merge;
mod runs;
mod tolerance;

use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::ExecutionPlan;

use crate::arguments::Arguments;
pub use crate::comparison::{Comparison, Counts};
use crate::plans::{Compiler, Plannable};
use columns::Columns;
pub use differences::Examples;
pub use exec::MergeCompareExec;
use tolerance::Tolerances;

/// The options of one call.
#[derive(Debug, Clone)]
pub struct CompareOptions {
    key: Vec<String>,
    ignore: Vec<String>,
    by_position: bool,
    tolerances: Tolerances,
    examples: Option<usize>,
}

impl CompareOptions {
    pub fn new(mut given: Arguments) -> Result<Self> {
        let options = Self {
            key: given.texts("key")?.unwrap_or_default(),
            ignore: given.texts("ignore")?.unwrap_or_default(),
            by_position: given.flag("by_position")?.unwrap_or(false),
            tolerances: Tolerances::new(&mut given)?,
            examples: given.count("examples")?,
        };
        given.finish().map(|()| options)
    }

    pub fn by_position(key: Vec<String>, examples: usize) -> Self {
        Self {
            key,
            ignore: Vec::new(),
            by_position: true,
            tolerances: Tolerances::default(),
            examples: Some(examples),
        }
    }

    /// Every mistake in the options or the types shows here, before any row is read.
    pub fn plan(&self, tables: [LogicalPlan; 2]) -> Result<LogicalPlan> {
        let (columns, places) = Columns::pair(tables.each_ref().map(|table| table.schema().fields()), self)?;
        let paired = |(table, places): (LogicalPlan, Vec<usize>)| {
            let columns: Vec<Expr> = places
                .into_iter()
                .map(|at| Expr::Column(table.schema().qualified_field(at).into()))
                .collect();
            LogicalPlanBuilder::from(table).project(columns)?.build()
        };
        let inputs = tables.into_iter().zip(places).map(paired).collect::<Result<_>>()?;
        Compare { columns: Arc::new(columns), examples: self.examples }.over(inputs)
    }
}

/// Its two inputs have the paired columns in the same order, the key first.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Compare {
    columns: Arc<Columns>,
    /// At most this many rows of each kind are given, though all are counted.
    examples: Option<usize>,
}

impl Plannable for Compare {
    const NAME: &'static str = "Compare";

    fn schema(&self, _: &[LogicalPlan]) -> Result<DFSchemaRef> {
        Ok(Arc::new(DFSchema::try_from(differences::schema(&self.columns))?))
    }

    fn explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let names = |pairs: &[columns::Pair]| {
            pairs.iter().map(|pair| pair.name.as_str()).collect::<Vec<_>>().join(", ")
        };
        write!(out, "key=[{}], values=[{}]", names(&self.columns.key), names(&self.columns.values))
    }

    fn plan(&self, inputs: &[Arc<dyn ExecutionPlan>], compiler: &Compiler) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(MergeCompareExec::new(self.clone(), inputs, &compiler.job)))
    }
}
