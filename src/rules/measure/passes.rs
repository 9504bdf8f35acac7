//! Splits a `Measure` into passes that a cluster can share out. They give the same readings anywhere.
//!
//! Most measurements stay in one pass. Each key has its own, to be shuffled. Distinct counts become an
//! aggregation, which can be shuffled too. And what cannot go must not keep the rest at home.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::find_aggregate_exprs;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::ident;
use indexmap::IndexMap;

use super::remote::{Query, union_of};
use super::{Gauge, Measure, Measurement};
use crate::cluster::{counts_distinct, needs_order};
use crate::plans::{Plannable, node_of};
use crate::rules::lookup::with_lookups_for;
use crate::sources::can_be_reread;

pub fn split_measurements(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let Some((Measure { measurements, .. }, [input, ..])) = node_of::<Measure>(&plan) else {
        return Ok(Transformed::no(plan));
    };
    if !can_be_reread(&with_lookups_for(input, &[])?) {
        return Ok(Transformed::no(plan));
    }
    let input_for = |measurements: &[Measurement]| with_lookups_for(input, &expressions_of(measurements));
    let (mut passes, mut shared, mut at_home) = (Vec::new(), Vec::new(), Vec::new());
    let mut distinct = IndexMap::<_, Query>::new();
    for measurement in measurements {
        let (own, Measurement { scope, by, .. }) = (std::slice::from_ref(measurement), measurement);
        let calls = find_aggregate_exprs(&expressions_of(own));
        if !measurement.can_go(input.schema()) || !can_be_reread(&input_for(own)?) {
            at_home.push(measurement.clone());
        } else if let Gauge::Repeats { .. } = measurement.gauge {
            passes.push(key_pass(measurement, in_scope(input_for(own)?, scope)?)?);
        } else if calls.iter().any(counts_distinct) && !calls.iter().any(needs_order) {
            distinct
                .entry((scope, by))
                .or_default()
                .add(&Measurement { scope: None, ..measurement.clone() })?;
        } else {
            shared.push(measurement.clone());
        }
    }
    for ((scope, by), query) in distinct {
        let read: Vec<Expr> = scope.iter().chain(by).chain(&query.aggregates).cloned().collect();
        passes.push(aggregation(query, by, in_scope(with_lookups_for(input, &read)?, scope)?)?);
    }
    for measurements in [shared, at_home].into_iter().filter(|measurements| !measurements.is_empty()) {
        let input = input_for(&measurements)?;
        passes.push(Measure { measurements, may_push: false }.over(vec![input])?);
    }
    union_of(passes).map(Transformed::yes)
}

fn expressions_of(measurements: &[Measurement]) -> Vec<Expr> {
    measurements.to_vec().iter_mut().flat_map(Measurement::expressions).map(std::mem::take).collect()
}

fn in_scope(rows: LogicalPlan, scope: &Option<Expr>) -> Result<LogicalPlan> {
    scope.iter().try_fold(LogicalPlanBuilder::from(rows), |rows, scope| rows.filter(scope.clone()))?.build()
}

fn key_pass(measurement: &Measurement, rows: LogicalPlan) -> Result<LogicalPlan> {
    let (mut measurement, mut columns) = (Measurement { scope: None, ..measurement.clone() }, Vec::new());
    for (at, expr) in measurement.expressions().into_iter().enumerate() {
        let name = format!("__part_{at}");
        columns.push(std::mem::replace(expr, ident(&name)).alias(name));
    }
    let rows = LogicalPlanBuilder::from(rows).project(columns)?.build()?;
    Measure { measurements: vec![measurement], may_push: false }.over(vec![rows])
}

fn aggregation(query: Query, by: &[Expr], rows: LogicalPlan) -> Result<LogicalPlan> {
    let names = query.column_names(by);
    let mut named =
        by.iter().chain(&query.aggregates).zip(names).map(|(expr, name)| expr.clone().alias(name));
    let groups: Vec<Expr> = named.by_ref().take(by.len()).collect();
    let results = LogicalPlanBuilder::from(rows).aggregate(groups, named)?.build()?;
    query.over(results)
}
