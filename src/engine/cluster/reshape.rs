//! Rewrites an optimized plan into one with the same rows, whose work can be shared out.

use std::sync::Arc;

use arrow::compute::concat_batches;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery, lit};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{Optimizer, OptimizerContext};
use datafusion::physical_plan::collect;

use crate::cluster::{Cluster, split_distinct};
use crate::rules::{narrow_lookup, split_measurements};
use crate::sources::can_be_reread;

pub async fn reshape(
    plan: LogicalPlan,
    planner: &(dyn QueryPlanner + Sync),
    session: &dyn Session,
) -> Result<LogicalPlan> {
    if session.config().get_extension::<Cluster>().is_none() {
        return Ok(plan);
    }
    let mut plan = with_values_of_subqueries(plan, planner, session).await?;
    plan = plan.transform_up(|node| narrow_lookup(node)?.transform_data(split_measurements))?.data;
    plan = plan.transform_up(|node| split_distinct(node, can_be_reread))?.data;
    let narrowing = Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]);
    narrowing.optimize(plan, &OptimizerContext::new(), |_, _| {})
}

/// A scalar subquery is run first, so that executors need only its value. `EXPLAIN` runs nothing, and has NULL.
async fn with_values_of_subqueries(
    plan: LogicalPlan,
    planner: &(dyn QueryPlanner + Sync),
    session: &dyn Session,
) -> Result<LogicalPlan> {
    let mut found: Vec<Subquery> = Vec::new();
    plan.apply(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                if let Expr::ScalarSubquery(query) = part
                    && query.outer_ref_columns.is_empty()
                    && !found.contains(query)
                {
                    found.push(query.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    let mut values = Vec::new();
    for Subquery { subquery, .. } in &found {
        let null = ScalarValue::try_from(subquery.schema().field(0).data_type())?;
        if matches!(plan, LogicalPlan::Explain(_)) {
            values.push(null);
            continue;
        }
        let physical = planner.create_physical_plan(subquery, session).await?;
        let rows = concat_batches(&physical.schema(), &collect(physical, session.task_ctx()).await?)?;
        values.push(match rows.num_rows() {
            0 => null,
            1 => ScalarValue::try_from_array(rows.column(0), 0)?,
            _ => return exec_err!("Scalar subquery returned more than one row"),
        });
    }
    let value_of = |part: Expr| match found
        .iter()
        .position(|query| matches!(&part, Expr::ScalarSubquery(own) if own == query))
    {
        Some(at) => Ok(Transformed::yes(lit(values[at].clone()))),
        None => Ok(Transformed::no(part)),
    };
    let replaced = plan.transform_up(|node| {
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(value_of)?.update_data(|expr| name.restore(expr)))
        })
    });
    Ok(replaced?.data)
}
