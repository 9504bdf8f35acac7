//! `profile(table)`: one row for each column, from one read of the data.

#[cfg(feature = "cluster")]
mod cluster;
mod concerns;
mod exec;

use std::fmt;
use std::sync::Arc;

use assay_udfs::Placeholders;
use assay_udfs::profile::{ProfileOptions, schema};
use datafusion::common::{DFSchema, DFSchemaRef, Result, ScalarValue};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;

use crate::arguments::Arguments;
use crate::plans::{Compiler, Plannable};
pub use concerns::{concerns, misspelt};
pub use exec::ProfileExec;

const MOST_LISTED: i64 = 10_000;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Profile(ProfileOptions);

impl Profile {
    pub fn new(mut given: Arguments, placeholders: &Placeholders) -> Result<Self> {
        let listed =
            given.take("top", &format!("a whole number from 1 to {MOST_LISTED}"), |value| match value {
                ScalarValue::Int64(Some(listed @ 1..=MOST_LISTED)) => Some(*listed as usize),
                _ => None,
            })?;
        let options = ProfileOptions {
            approximate: given.flag("approximate")?.unwrap_or(false),
            listed: listed.unwrap_or(ProfileOptions::default().listed),
            placeholders: given
                .texts("placeholders")?
                .map_or_else(|| placeholders.clone(), Placeholders::new),
        };
        given.finish().map(|()| Self(options))
    }
}

impl Plannable for Profile {
    const NAME: &'static str = "Profile";

    fn schema(&self, _: &[LogicalPlan]) -> Result<DFSchemaRef> {
        Ok(Arc::new(DFSchema::try_from(schema())?))
    }

    fn explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if self.0.approximate { "approximate" } else { "exact" })
    }

    fn plan(&self, inputs: &[Arc<dyn ExecutionPlan>], compiler: &Compiler) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(ProfileExec::new(&inputs[0], self.0.clone(), &compiler.job)))
    }
}
