//! Comparisons inside a check: NaN, and text that cannot be converted, never make a row pass.
//!
//! Such a comparison counts against the row: it is false where the check wants it true, and true
//! under a `NOT`. So `NOT (x > 5)` fails on NaN, while `isnan(x) OR x > 5` still lets it through.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::functions::math::expr_fn::isnan;
use datafusion::logical_expr::utils::disjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr, lit};

use super::comparison::{Operand, Text, align};

pub fn strict(condition: Expr, schema: &DFSchema) -> Result<Expr> {
    Strict(schema).condition(condition, true)
}

/// A part of a condition, as [`strict`] leaves it.
pub fn strict_value(value: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(Strict(schema).value(value)?.0)
}

struct Strict<'a>(&'a DFSchema);

impl Strict<'_> {
    /// `wanted` is the value of `expr` that helps the row to pass.
    fn condition(&self, expr: Expr, wanted: bool) -> Result<Expr> {
        let inner = |expr: Box<Expr>, wanted| self.condition(*expr, wanted).map(Box::new);
        Ok(match expr {
            Expr::BinaryExpr(both) if matches!(both.op, Operator::And | Operator::Or) => {
                binary_expr(*inner(both.left, wanted)?, both.op, *inner(both.right, wanted)?)
            }
            Expr::Not(expr) => Expr::Not(inner(expr, !wanted)?),
            Expr::IsFalse(expr) => Expr::IsFalse(inner(expr, !wanted)?),
            Expr::IsNotTrue(expr) => Expr::IsNotTrue(inner(expr, !wanted)?),
            Expr::IsTrue(expr) => Expr::IsTrue(inner(expr, wanted)?),
            Expr::IsNotFalse(expr) => Expr::IsNotFalse(inner(expr, wanted)?),
            // Only the branches that a row reaches can fail it.
            Expr::Case(mut case) if case.expr.is_none() => {
                for (when, then) in std::mem::take(&mut case.when_then_expr) {
                    let (when, spoilt) = self.value(*when)?;
                    case.when_then_expr
                        .extend(spoilt.map(|spoilt| (Box::new(spoilt), Box::new(lit(!wanted)))));
                    case.when_then_expr.push((Box::new(when), inner(then, wanted)?));
                }
                case.else_expr = case.else_expr.map(|otherwise| inner(otherwise, wanted)).transpose()?;
                Expr::Case(case)
            }
            other => match self.value(other)? {
                (expr, Some(spoilt)) if wanted => expr.and(!spoilt),
                (expr, Some(spoilt)) => expr.or(spoilt),
                (expr, None) => expr,
            },
        })
    }

    /// The expression with lenient conversions, and a test of whether any comparison in it is spoilt.
    fn value(&self, expr: Expr) -> Result<(Expr, Option<Expr>)> {
        let mut spoilt = Vec::new();
        let expr = expr.transform_down(|expr| {
            if let Expr::AggregateFunction(mut call) = expr {
                // Inside an aggregate the comparison is of one row, and the verdict is not.
                call.params.filter = call
                    .params
                    .filter
                    .map(|filter| self.condition(*filter, true).map(Box::new))
                    .transpose()?;
                let strict_if_test = |argument: Expr| match argument.get_type(self.0) {
                    Ok(arrow::datatypes::DataType::Boolean) => self.condition(argument, true),
                    _ => Ok(argument),
                };
                call.params.args = call.params.args.into_iter().map(strict_if_test).collect::<Result<_>>()?;
                return Ok(Transformed::new(Expr::AggregateFunction(call), true, TreeNodeRecursion::Jump));
            }
            let orders = match &expr {
                Expr::BinaryExpr(both) => {
                    matches!(both.op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)
                }
                other => matches!(other, Expr::Between(_)),
            };
            let (expr, operands) = align(expr, self.0, Text::TryToConvert);
            spoilt.extend(operands.into_iter().flat_map(|operand| self.spoilers(operand, orders)).flatten());
            Ok(Transformed::yes(expr))
        });
        Ok((expr.data()?, disjunction(spoilt)))
    }

    fn spoilers(&self, Operand { given, aligned }: Operand, orders: bool) -> [Option<Expr>; 2] {
        let has_type = |expr: &Expr, test: fn(&arrow::datatypes::DataType) -> bool| {
            expr.get_type(self.0).is_ok_and(|found| test(&found))
        };
        let is_text = has_type(&given, assay_udfs::values::is_text);
        let is_converted = is_text && aligned != given && given.as_literal().is_none();
        let may_be_nan = (is_text || has_type(&given, |found| found.is_floating()))
            && has_type(&aligned, |found| found.is_floating());
        let is_plain_literal = aligned.as_literal().is_some();
        [
            (orders && may_be_nan && !is_plain_literal).then(|| isnan(aligned.clone()).is_true()),
            is_converted.then(|| given.is_not_null().and(aligned.is_null())),
        ]
    }
}
