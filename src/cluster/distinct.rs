//! Distinct counts that are shuffled. DataFusion would bring all the values of a group to one task.
//!
//! Values are counted within their buckets, by the same functions, and those counts add up.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::expr_fn::{first_value, sum};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, Union, lit, when,
};
use datafusion::prelude::ident;
use indexmap::IndexMap;

use super::routing::bucket;

fn call_in(expr: &Expr) -> Option<&AggregateFunction> {
    match expr {
        Expr::Alias(alias) => call_in(&alias.expr),
        Expr::AggregateFunction(call) => Some(call),
        _ => None,
    }
}

pub fn counts_distinct(expr: &Expr) -> bool {
    call_in(expr).is_some_and(|call| match call.func.name() {
        "count" => call.params.distinct,
        name => matches!(name, "distinct_count" | "unique_count"),
    })
}

pub fn needs_order(expr: &Expr) -> bool {
    call_in(expr).is_some_and(|call| call.func.name() == "first_not_null")
}

/// One branch for the values of each count, one for the other aggregates, and then one row for each group.
pub fn split_distinct(
    plan: LogicalPlan,
    can_be_reread: fn(&LogicalPlan) -> bool,
) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(Aggregate { input, group_expr: groups, aggr_expr: calls, schema, .. }) = &plan
    else {
        return Ok(Transformed::no(plan));
    };
    let is_plain =
        |expr: &Expr| !matches!(expr, Expr::GroupingSet(_)) && !expr.is_volatile() && !needs_order(expr);
    if !(calls.iter().any(counts_distinct)
        && groups.iter().chain(calls).all(is_plain)
        && can_be_reread(input))
    {
        return Ok(Transformed::no(plan));
    }
    let mut branches = IndexMap::<Option<&Expr>, Vec<usize>>::new();
    for (at, call) in calls.iter().enumerate() {
        let counted = call_in(call).filter(|_| counts_distinct(call)).map(|call| &call.params.args[0]);
        branches.entry(counted).or_default().push(at);
    }
    let (group, value) = (|at: usize| format!("__group_{at}"), |at: usize| format!("__value_{at}"));
    let group_columns = || (0..groups.len()).map(|at| ident(group(at)));
    let branch = |(counted, own): (&Option<&Expr>, &Vec<usize>)| {
        let keys = groups.iter().enumerate().map(|(at, key)| key.clone().unalias().alias(group(at)));
        let keys = keys.chain(counted.map(|counted| bucket(vec![counted.clone()]).alias("__bucket")));
        let mut columns = Vec::from_iter(group_columns().chain([lit(counted.is_none()).alias("__is_whole")]));
        for at in 0..calls.len() {
            let null = || ScalarValue::try_from(schema.field(groups.len() + at).data_type()).map(lit);
            columns.push(if own.contains(&at) { ident(value(at)) } else { null()?.alias(value(at)) });
        }
        let own = own.iter().map(|&at| calls[at].clone().unalias_nested().data.alias(value(at)));
        LogicalPlanBuilder::from(Arc::clone(input))
            .aggregate(keys, own)?
            .project(columns)?
            .build()
            .map(Arc::new)
    };
    let all = match branches.iter().map(branch).collect::<Result<Vec<_>>>()? {
        one if one.len() == 1 => Arc::clone(&one[0]),
        several => Arc::new(LogicalPlan::Union(Union::try_new(several)?)),
    };
    let (mut totals, mut results) = (Vec::new(), Vec::from_iter(group_columns()));
    for (at, call) in calls.iter().enumerate() {
        let (part, total) = (ident(value(at)), ident(format!("__total_{at}")));
        let (all_parts, result) = match counts_distinct(call) {
            true => (sum(part), when(total.clone().is_not_null(), total).otherwise(lit(0_i64))?),
            false => (first_value(part, Vec::new()).filter(ident("__is_whole")).build()?, total),
        };
        totals.push(all_parts.alias(format!("__total_{at}")));
        results.push(result);
    }
    let named = results
        .into_iter()
        .zip(schema.iter())
        .map(|(result, (table, field))| result.alias_qualified(table.cloned(), field.name()));
    LogicalPlanBuilder::from(all)
        .aggregate(group_columns(), totals)?
        .project(named)?
        .build()
        .map(Transformed::yes)
}
