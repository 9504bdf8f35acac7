//! One order for the values that have several forms: zero, NaN and intervals.
//!
//! Arrow goes by their bits, to which a computed NaN is the least of all, and 50 hours less than a day.

use arrow::datatypes::DataType;
use assay_udfs::values::is_text;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Case, Expr, ExprSchemable, LogicalPlan, Operator};

use super::comparison::is_comparison;
use super::functions::{INTERVAL, in_one_form, opaque};

pub fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let compared: Vec<&mut Expr> = match &mut expr {
        Expr::WindowFunction(call) => {
            let order = call.params.order_by.iter_mut().map(|order| &mut order.expr);
            let is_extreme = ["min", "max"].contains(&call.fun.name());
            call.params
                .partition_by
                .iter_mut()
                .chain(order)
                .chain(call.params.args.iter_mut().filter(|_| is_extreme))
                .collect()
        }
        Expr::Case(Case { expr: Some(value), when_then_expr, .. }) => {
            when_then_expr.iter_mut().map(|(when, _)| when.as_mut()).chain([value.as_mut()]).collect()
        }
        _ => Vec::new(),
    };
    compared.into_iter().for_each(|value| *value = canonical(std::mem::take(value), schema));
    let change = match &expr {
        Expr::ScalarFunction(call) if ["nullif", "greatest", "least"].contains(&call.name()) => canonical,
        Expr::BinaryExpr(both) if both.op == Operator::Eq && expr.contains_outer() => as_correlation_key,
        Expr::BinaryExpr(both) if is_comparison(both.op) => canonical,
        Expr::Between(_) | Expr::InList(_) => canonical,
        Expr::AggregateFunction(call)
            if call.params.distinct || ["min", "max"].contains(&call.func.name()) =>
        {
            canonical
        }
        _ => return Ok(expr),
    };
    expr.map_children(|operand| Ok(Transformed::yes(change(operand, schema)))).data()
}

/// For a plan that is optimized, by when `DISTINCT`, `EXCEPT` and subqueries have become groups and joins.
pub fn with_canonical_keys(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&plan);
    let key = |value: Expr, input: &LogicalPlan| {
        names.save(&value).restore(canonical(value.unalias(), input.schema()))
    };
    match &mut plan {
        LogicalPlan::Join(join) => {
            for (left, right) in &mut join.on {
                (*left, *right) =
                    (key(std::mem::take(left), &join.left), key(std::mem::take(right), &join.right));
            }
        }
        LogicalPlan::Aggregate(groups) => {
            for group in &mut groups.group_expr {
                *group = match std::mem::take(group) {
                    sets @ Expr::GroupingSet(_) => {
                        sets.map_children(|value| Ok(Transformed::yes(key(value, &groups.input))))?.data
                    }
                    value => key(value, &groups.input),
                };
            }
        }
        _ => return Ok(Transformed::no(plan)),
    }
    Ok(Transformed::yes(plan))
}

/// DataFusion groups a subquery's rows by the bare column, which would keep '7' and '007' apart.
fn as_correlation_key(key: Expr, schema: &DFSchema) -> Expr {
    match &key {
        Expr::Cast(to) if to.expr.get_type(schema).is_ok_and(|found| is_text(&found)) => opaque(key),
        _ => key,
    }
}

pub fn canonical(value: Expr, schema: &DFSchema) -> Expr {
    match value.get_type(schema) {
        Ok(DataType::Float32 | DataType::Float64 | INTERVAL) => in_one_form(value),
        _ => value,
    }
}
