//! Suites, probes and monitors: from declared checks to results.
//!
//!     plan ──► measure ──► judge ──► results
//!
//! `plan` makes one logical plan of a suite's checks; `measure` and `lookup` are its nodes;
//! `judge` turns what was measured into a status. `rows` plans `failed_rows` from the same checks.

mod check;
mod inline;
mod judge;
mod lookup;
mod measure;
pub mod monitors;
mod plan;
pub mod probes;
mod rows;
mod shape;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast;

pub use crate::results::{Outcome, Status, results_batch};
pub use inline::Inline;
pub use judge::judge;
pub use lookup::Lookup;
pub use measure::{Measure, Reading, push_measurements};
pub use plan::SuitePlan;
pub use rows::{Wanted, rows_plan};
pub use shape::usual_type;
#[cfg(feature = "cluster")]
pub use {
    lookup::{LookupExec, narrow_lookup},
    measure::{MeasureExec, split_measurements},
};

pub use crate::semantics::FAILED_CHECKS;

use crate::syntax::Table;

/// Resolves the names in a suite. Rules see sources only as tables.
pub trait Bind {
    fn table(&self, table: &Table) -> Result<LogicalPlan>;

    fn expr(&self, expr: &ast::Expr, schema: &DFSchema) -> Result<Expr>;

    fn data_type(&self, name: &ast::DataType) -> Result<DataType>;

    fn call(&self, function: &str, arguments: Vec<Expr>) -> Result<Expr>;
}
