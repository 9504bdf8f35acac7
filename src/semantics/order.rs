//! One order for the values that have several forms: zero, NaN and intervals.
//!
//! Arrow goes by their bits, to which a computed NaN is the least of all, and 50 hours less than a day.

use arrow::datatypes::DataType;
use assay_udfs::values::is_text;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator};

use super::comparison::is_comparison;
use super::functions::{INTERVAL, in_one_form, opaque};

pub fn rewrite(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let change = match &expr {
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
