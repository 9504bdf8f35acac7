//! One order for the values that have several forms: zero, NaN and intervals.
//!
//! Arrow goes by their bits, to which a computed NaN is the least of all, and 50 hours less than a day.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::comparison::is_comparison;
use super::functions::{INTERVAL, in_one_form};

pub fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let value = match &mut expr {
        Expr::BinaryExpr(both) if is_comparison(both.op) => None,
        Expr::Between(_) | Expr::InList(_) => None,
        Expr::AggregateFunction(call)
            if call.params.distinct || ["min", "max"].contains(&call.func.name()) =>
        {
            call.params.args.first_mut()
        }
        _ => return Ok(expr),
    };
    if let Some(value) = value {
        *value = canonical(std::mem::take(value), schema);
        return Ok(expr);
    }
    expr.map_children(|operand| Ok(Transformed::yes(canonical(operand, schema)))).data()
}

pub fn canonical(value: Expr, schema: &DFSchema) -> Expr {
    match value.get_type(schema) {
        Ok(DataType::Float32 | DataType::Float64 | INTERVAL) => in_one_form(value),
        _ => value,
    }
}
