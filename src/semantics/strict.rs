//! Comparisons inside a check: NaN, and text that cannot be converted, never make a row pass.
//!
//! Such a comparison counts against the row: it is false where the check wants it true, and true
//! under a `NOT`. So `NOT (x > 5)` fails on NaN, while `isnan(x) OR x > 5` still lets it through.
//! Inside an aggregate nothing says which value helps, so the check must hold with either.

use arrow::datatypes::DataType;
use assay_udfs::values::is_text;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::functions::math::expr_fn::isnan;
use datafusion::logical_expr::utils::disjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr, lit, when};

use super::comparison::{Operand, Text, align};

pub fn strict(condition: Expr, schema: &DFSchema) -> Result<Expr> {
    let [if_false, if_true] = Strict(schema).verdicts(&condition)?;
    Ok(if if_false == if_true { if_false } else { if_false.and(if_true) })
}

/// A part of a condition, as [`strict`] measures it: in the way that fails, if only one does.
pub fn strict_value(value: &Expr, condition: &Expr, schema: &DFSchema) -> Result<Expr> {
    let strict = Strict(schema);
    let measured = |wanted| strict.value(strict.aggregates(value.clone(), wanted)?).map(|(value, _)| value);
    let (if_false, if_true) = (measured(true)?, measured(false)?);
    if if_false == if_true {
        return Ok(if_false);
    }
    let [holds_if_false, holds_if_true] = strict.verdicts(condition)?;
    when(holds_if_false.and(holds_if_true.is_not_true()), if_true).otherwise(if_false)
}

struct Strict<'a>(&'a DFSchema);

impl Strict<'_> {
    /// The condition with the spoilt comparisons inside its aggregates all false, and all true.
    fn verdicts(&self, condition: &Expr) -> Result<[Expr; 2]> {
        let verdict = |wanted| self.condition(self.aggregates(condition.clone(), wanted)?, true);
        Ok([verdict(true)?, verdict(false)?])
    }

    /// Makes a spoilt test inside an aggregate the opposite of `wanted`.
    fn aggregates(&self, expr: Expr, wanted: bool) -> Result<Expr> {
        let test = |part: Expr| match part.get_type(self.0) {
            Ok(DataType::Boolean) => {
                Ok(Transformed::new(self.condition(part, wanted)?, true, TreeNodeRecursion::Jump))
            }
            _ => Ok(Transformed::no(part)),
        };
        let inside = |part: Expr| match part {
            Expr::AggregateFunction(_) => {
                let call = part.map_children(|input| input.transform_down(test).data().map(Transformed::yes));
                Ok(Transformed::yes(call.data()?))
            }
            other => Ok(Transformed::no(other)),
        };
        expr.transform_up(inside).data()
    }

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
            if matches!(expr, Expr::AggregateFunction(_)) {
                return Ok(Transformed::new(expr, false, TreeNodeRecursion::Jump));
            }
            if let Expr::SetComparison(test) = &expr
                && !matches!(test.op, Operator::Eq | Operator::NotEq)
                && test.expr.get_type(self.0)?.is_floating()
            {
                spoilt.push(isnan(*test.expr.clone()).is_true());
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
        let has_type =
            |expr: &Expr, test: fn(&DataType) -> bool| expr.get_type(self.0).is_ok_and(|found| test(&found));
        let is_text = has_type(&given, is_text);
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
