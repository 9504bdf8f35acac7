//! Runs the plan of a suite on one batch, at once and on the caller's thread, as often as is wanted.
//!
//! DataFusion's operators keep state and start tasks, which for one record costs more than the checks do.
//! So the few that a suite's plan is made of are stepped through here.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::{FilterExec, batch_filter};
use datafusion::physical_plan::projection::ProjectionExec;

use super::lookup::LookupExec;
use super::measure::MeasureExec;
use crate::plans::{Held, batch_of};

type Step = Box<dyn Fn(&RecordBatch) -> Result<RecordBatch> + Send + Sync>;

pub struct Inline(Step);

impl Inline {
    /// The batch stands in for the plan's [`Held`] rows. Other tables are read now.
    /// `None` if the plan has any other operator, such as the join of a subquery.
    pub async fn of(plan: &Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Result<Option<Self>> {
        if Held::is_read_by(plan) {
            return Ok(Some(Self(Box::new(|batch| Ok(batch.clone())))));
        }
        let Some(&input) = plan.children().first() else { return Ok(None) };
        let Some(Self(input)) = Box::pin(Self::of(input, context)).await? else { return Ok(None) };
        let step: Step = if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let (exprs, schema) =
                (Vec::from_iter(projection.expr().iter().map(|own| own.expr.clone())), plan.schema());
            Box::new(move |batch| {
                let rows = input(batch)?;
                batch_of(&schema, evaluate_expressions_to_arrays(&exprs, &rows)?, rows.num_rows())
            })
        } else if let Some(filter) =
            plan.downcast_ref::<FilterExec>().filter(|filter| filter.fetch().is_none())
        {
            let (condition, columns) = (Arc::clone(filter.predicate()), filter.projection().clone());
            Box::new(move |batch| {
                let rows = batch_filter(&input(batch)?, &condition)?;
                Ok(columns.as_ref().map_or(Ok(rows.clone()), |columns| rows.project(columns))?)
            })
        } else if let Some(measure) = plan.downcast_ref::<MeasureExec>().cloned() {
            Box::new(move |batch| measure.measure_one(&input(batch)?))
        } else if let Some(lookup) = plan.downcast_ref::<LookupExec>().cloned() {
            let keys = plan.children()[1];
            match Box::pin(Self::of(keys, context)).await? {
                Some(Self(keys)) => {
                    Box::new(move |batch| lookup.mark(&input(batch)?, &lookup.set_of(&keys(batch)?)?))
                }
                None if reads_batch(keys) => return Ok(None),
                None => {
                    let set = lookup.build_set(context).await?;
                    Box::new(move |batch| lookup.mark(&input(batch)?, &set))
                }
            }
        } else if plan.downcast_ref::<CooperativeExec>().is_some() {
            input
        } else {
            return Ok(None);
        };
        Ok(Some(Self(step)))
    }

    pub fn run(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        crate::job::without_panic(|| self.0(batch))
    }
}

fn reads_batch(plan: &Arc<dyn ExecutionPlan>) -> bool {
    Held::is_read_by(plan) || plan.children().into_iter().any(reads_batch)
}
