//! `Lookup` on a cluster.
//!
//! Rows must keep their order, and no one machine should need all the keys. So the keys are first shuffled
//! to find the few that matter, which are those that are missing or that repeat. Every task then gets those.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_expr::expressions::Column as PhysicalColumn;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use datafusion::prelude::ident;
use futures::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};

use super::{Lookup, LookupExec};
use crate::cluster::{Plan, Running, Site, Step, StepExec, by_key, can_go, project};
use crate::plans::{Plannable, node_of};
use crate::sources::{bytes_on_cluster, can_be_reread};

/// The same rows, with only the lookups whose columns are read.
pub fn with_lookups_for(rows: &LogicalPlan, read: &[Expr]) -> Result<LogicalPlan> {
    match (rows, node_of::<Lookup>(rows)) {
        (_, Some((lookup, [rows, keys]))) => {
            let (column, rows) = (Column::from_name(&lookup.column), with_lookups_for(rows, read)?);
            let is_read = read.iter().any(|expr| expr.column_refs().contains(&column));
            if is_read { lookup.clone().over(vec![rows, keys.clone()]) } else { Ok(rows) }
        }
        // The optimizer puts these between lookups.
        (LogicalPlan::Projection(only), _)
            if only.expr.iter().all(|expr| expr.try_as_col().is_some())
                && node_of::<Lookup>(&only.input).is_some() =>
        {
            with_lookups_for(&only.input, read)
        }
        _ => Ok(rows.clone()),
    }
}

/// Gives a `Lookup` only the keys that matter. It marks the same rows anywhere.
pub fn narrow_lookup(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let Some((lookup, [rows, keys])) = node_of::<Lookup>(&plan) else { return Ok(Transformed::no(plan)) };
    let table = with_lookups_for(rows, &[])?;
    let is_plain = |part: &Expr| {
        !part.is_volatile() && part.get_type(table.schema()).is_ok_and(|found| !found.is_nested())
    };
    if !(lookup.key.iter().all(is_plain) && can_be_reread(&table) && can_be_reread(keys))
        || bytes_on_cluster(keys)? == 0
    {
        return Ok(Transformed::no(plan));
    }
    let names = Vec::from_iter((0..lookup.key.len()).map(|at| format!("__wanted_{at}")));
    let key = Vec::from_iter(names.iter().map(ident));
    let wanted = LogicalPlanBuilder::from(table)
        .project(lookup.key.iter().zip(&names).map(|(part, name)| part.clone().alias(name)))?
        .aggregate(key.clone(), Vec::<Expr>::new())?;
    let marked = Lookup { key: key.clone(), is_shuffled: true, ..lookup.clone() }
        .over(vec![wanted.build()?, keys.clone()])?;
    let (found, is_inverted) = (ident(&lookup.column), lookup.least_count == 1);
    let few =
        LogicalPlanBuilder::from(marked).filter(if is_inverted { !found } else { found })?.project(key)?;
    Lookup { least_count: 1, is_inverted, ..lookup.clone() }
        .over(vec![rows.clone(), few.build()?])
        .map(Transformed::yes)
}

/// The key is in the last columns of its rows.
#[derive(Serialize, Deserialize)]
struct Mark {
    least_count: u64,
    is_inverted: bool,
}

#[typetag::serde]
impl Step for Mark {
    fn run(self: Box<Self>, site: Site) -> Running {
        let (rows, parts) = (site.inputs[0].schema(), site.inputs[1].schema().fields().len());
        let column =
            |at: usize| Arc::new(PhysicalColumn::new(rows.field(at).name(), at)) as Arc<dyn PhysicalExpr>;
        let key = (rows.fields().len() - parts..rows.fields().len()).map(column).collect();
        let column = site.schema.field(rows.fields().len()).name().clone();
        let node = Lookup {
            least_count: self.least_count,
            is_inverted: self.is_inverted,
            column,
            ..Lookup::default()
        };
        let marked = LookupExec::new(&site.inputs, key, node, &site.job).execute(0, site.context);
        std::future::ready(marked.map(StreamExt::boxed)).boxed()
    }
}

impl LookupExec {
    pub fn on_cluster(&self, inputs: &[Plan], tasks: usize) -> Result<Option<Plan>> {
        let (width, parts) = (inputs[0].schema().fields().len(), self.key.len());
        let (rows, keys) =
            (project(Arc::clone(&inputs[0]), 0..width, self.key.clone())?, Arc::clone(&inputs[1]));
        if !can_go(&rows) {
            return Ok(None);
        }
        let schema =
            Self::new(&[Arc::clone(&rows), Arc::clone(&keys)], Vec::new(), self.node.clone(), &self.job)
                .schema();
        let mark = Mark { least_count: self.node.least_count, is_inverted: self.node.is_inverted };
        let marked = match self.node.is_shuffled {
            // These rows are nothing but their keys.
            true => {
                let rows =
                    project(by_key(Arc::clone(&inputs[0]), 0..parts, tasks)?, 0..width, self.key.clone())?;
                StepExec::over("look up keys", &mark, vec![rows, by_key(keys, 0..parts, tasks)?])?
            }
            false => StepExec::over("mark rows", &mark, vec![rows])?.with_broadcast(keys),
        };
        project(marked.giving(schema).plan(), (0..width).chain([width + parts]), Vec::new()).map(Some)
    }
}
