//! `min` and `max` of text in a check. In the order of text, '99' is more than '1000', so where
//! the result is used as a number or a date, each value is converted first.

use arrow::datatypes::{DataType, TimeUnit};
use assay_udfs::values::is_text;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};

use super::casts::CHOOSERS;
use super::comparison::{Text, align, text_literal};
use super::functions::widen_input;

pub fn with_typed_extremes(condition: Expr, schema: &DFSchema) -> Result<Expr> {
    let convert = |expr: Expr| {
        let operands = align(expr.clone(), schema, Text::Convert).1;
        let meets_date = operands.iter().any(|operand| is_quoted_date(&operand.given));
        let cast_type =
            matches!(expr, Expr::Cast(_) | Expr::TryCast(_)).then(|| expr.get_type(schema)).transpose()?;
        expr.map_children(|child| {
            let wanted = match operands.iter().find(|operand| operand.given == child) {
                Some(_) if meets_date => Some(DataType::Timestamp(TimeUnit::Microsecond, None)),
                Some(operand) => Some(operand.aligned.get_type(schema)?),
                None => cast_type.clone(),
            };
            let wanted = wanted.filter(|wanted| !is_text(wanted));
            Ok(Transformed::yes(wanted.and_then(|wanted| typed(&child, &wanted, schema)).unwrap_or(child)))
        })
    };
    condition.transform_up(convert).data()
}

fn is_quoted_date(expr: &Expr) -> bool {
    let text = text_literal(expr).and_then(|text| text.get(..10));
    text.is_some_and(|day| ScalarValue::try_from_string(day.into(), &DataType::Date32).is_ok())
}

/// `None` if the value is not the least or the greatest of some text.
fn typed(value: &Expr, wanted: &DataType, schema: &DFSchema) -> Option<Expr> {
    let mut value = value.get_type(schema).is_ok_and(|found| is_text(&found)).then(|| value.clone())?;
    match &mut value {
        Expr::AggregateFunction(call) if ["min", "max"].contains(&call.func.name()) => {
            call.params.args[0] = cast(call.params.args[0].clone(), wanted.clone());
            widen_input(call.func.name(), &mut call.params.args);
        }
        Expr::ScalarFunction(call) if CHOOSERS.contains(&call.name()) => {
            call.args.iter().find_map(|choice| typed(choice, wanted, schema))?;
            for choice in &mut call.args {
                *choice =
                    typed(choice, wanted, schema).unwrap_or_else(|| cast(choice.clone(), wanted.clone()));
            }
        }
        _ => return None,
    }
    Some(value)
}
