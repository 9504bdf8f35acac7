//! Gives the operands of a comparison one type, without losing what they say.

use arrow::datatypes::{DataType, TimeUnit};
use assay_udfs::formats::is_plain_number;
use assay_udfs::values::is_text;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::planner::RawBinaryExpr;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{
    Between, Expr, ExprSchemable, Operator, Volatility, binary_expr, cast, lit, try_cast,
};

use super::UTC;
use super::casts::with_seconds;
use super::functions::{INTERVAL, opaque, saturating_nanos, total_nanos};
use crate::types::MOSTLY;

/// Every whole number up to this is exact as a float.
const EXACT_IN_FLOAT: f64 = (1_u64 << 53) as f64;

/// What becomes of text that cannot be the number or date that it is compared with.
#[derive(Clone, Copy, PartialEq)]
pub enum Text {
    /// An error.
    Convert,
    /// NULL.
    TryToConvert,
}

/// An operand, before and after [`align`].
pub struct Operand {
    pub given: Expr,
    pub aligned: Expr,
}

pub fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match &mut expr {
        // DataFusion's simplifications of lists lose the unknown that a NULL in one gives.
        Expr::InList(list) if list.list.iter().any(is_null_literal) => {
            list.list.retain(|item| !is_null_literal(item));
            let (operator, unknown) =
                (if list.negated { Operator::And } else { Operator::Or }, lit(ScalarValue::Boolean(None)));
            return Ok(if list.list.is_empty() {
                unknown
            } else {
                binary_expr(rewrite(expr, schema)?, operator, unknown)
            });
        }
        // They would also merge two lists into a constant, which is never unknown.
        Expr::BinaryExpr(both) if matches!((&*both.left, &*both.right), (Expr::InList(a), Expr::InList(b)) if a.expr == b.expr) =>
        {
            *both.right = opaque(std::mem::take(&mut both.right));
        }
        _ => {}
    }
    let (expr, operands) = align(expr, schema, Text::Convert);
    let has = |test: fn(&DataType) -> bool| {
        operands.iter().any(|operand| operand.given.get_type(schema).is_ok_and(|found| test(&found)))
    };
    if has(is_moment) && has(DataType::is_numeric) {
        return plan_err!(
            "a date or a time cannot be compared with a number; write a date in quotes, as in '2024-01-31'"
        );
    }
    Ok(expr)
}

fn is_null_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Cast(to) => is_null_literal(&to.expr),
        other => other.as_literal().is_some_and(ScalarValue::is_null),
    }
}

/// The comparison with its operands aligned. Any other expression comes back as it is.
pub fn align(expr: Expr, schema: &DFSchema, text: Text) -> (Expr, Vec<Operand>) {
    let given: Vec<Expr> = match &expr {
        Expr::BinaryExpr(both) if is_comparison(both.op) => vec![*both.left.clone(), *both.right.clone()],
        Expr::Between(range) => vec![*range.expr.clone(), *range.low.clone(), *range.high.clone()],
        Expr::InList(list) => [list.expr.as_ref()].into_iter().chain(&list.list).cloned().collect(),
        _ => return (expr, Vec::new()),
    };
    let is_ordered = matches!(&expr, Expr::Between(_))
        || matches!(&expr, Expr::BinaryExpr(both) if matches!(both.op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq));
    let mut aligned = given.clone();
    if is_ordered && let Some(wanted) = meant_type(&given, schema) {
        aligned = aligned.into_iter().map(|operand| converted(operand, &wanted, text)).collect();
    }
    for rule in [align_text, align_numbers, align_moments, align_times, align_spans] {
        match aligned.iter().map(|operand| operand.get_type(schema)).collect::<Result<Vec<_>, _>>() {
            Ok(types) => aligned = rule(aligned, &types, text),
            Err(_) => return (expr, Vec::new()),
        }
    }
    let mut operands = aligned.clone().into_iter();
    let mut next = || Box::new(operands.next().unwrap_or_default());
    let expr = match expr {
        Expr::BinaryExpr(both) => binary_expr(*next(), both.op, *next()),
        Expr::Between(range) => Expr::Between(Between::new(next(), range.negated, next(), next())),
        Expr::InList(list) => {
            let subject = next();
            Expr::InList(InList::new(subject, operands.collect(), list.negated))
        }
        other => other,
    };
    (expr, given.into_iter().zip(aligned).map(|(given, aligned)| Operand { given, aligned }).collect())
}

pub fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// A float literal as the decimal that was typed.
pub fn exact_literal(expr: &Expr) -> Option<Expr> {
    let Expr::Literal(ScalarValue::Float64(Some(number)), _) = expr else {
        return None;
    };
    let typed = number.to_string();
    let (whole, fraction) = typed.split_once('.').unwrap_or((&typed, ""));
    let digits = whole.trim_start_matches('-').len() + fraction.len();
    let units = format!("{whole}{fraction}").parse().ok().filter(|_| digits <= 20)?;
    Some(lit(ScalarValue::Decimal128(Some(units), digits as u8, fraction.len() as i8)))
}

pub fn text_literal(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str().flatten()
}

fn number_literal(expr: &Expr) -> Option<f64> {
    match expr.as_literal()? {
        ScalarValue::Float64(number) => *number,
        ScalarValue::Int64(number) => number.map(|number| number as f64),
        _ => None,
    }
}

pub fn is_moment(found: &DataType) -> bool {
    matches!(found, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
}

/// Times meet in UTC, so that one with no zone means the same whatever zone the other is shown in.
fn zone_among(types: &[DataType]) -> Option<std::sync::Arc<str>> {
    types.iter().any(|found| matches!(found, DataType::Timestamp(_, Some(_)))).then(|| UTC.into())
}

fn map(operands: Vec<Expr>, types: &[DataType], each: impl Fn(Expr, &DataType) -> Expr) -> Vec<Expr> {
    operands.into_iter().zip(types).map(|(operand, found)| each(operand, found)).collect()
}

/// Text that meets a number or a date is read as one.
fn align_text(operands: Vec<Expr>, types: &[DataType], text: Text) -> Vec<Expr> {
    let fits_float = |(operand, found): (&Expr, &DataType)| {
        !found.is_numeric()
            || found.is_floating()
            || number_literal(operand).is_some_and(|number| number.abs() < EXACT_IN_FLOAT)
    };
    let wanted = match () {
        () if !types.iter().any(is_text) => return operands,
        () if types.iter().any(is_moment) => {
            let in_nanos =
                types.iter().any(|found| matches!(found, DataType::Timestamp(TimeUnit::Nanosecond, _)));
            let has_nanos = operands
                .iter()
                .filter_map(text_literal)
                .any(|text| text.split_once('.').is_some_and(|(_, fraction)| fraction.len() > 6));
            DataType::Timestamp(
                if in_nanos && has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond },
                zone_among(types),
            )
        }
        () if !types.iter().any(DataType::is_numeric) => return operands,
        () if operands.iter().zip(types).all(fits_float) => DataType::Float64,
        () => DataType::Decimal256(76, 30),
    };
    map(operands, types, |operand, found| match text_literal(&operand) {
        _ if !is_text(found) => operand,
        Some(typed) if wanted.is_numeric() && is_plain_number(typed) => {
            typed.parse::<i64>().map(lit).or_else(|_| typed.parse::<f64>().map(lit)).unwrap_or(operand)
        }
        Some(typed) if typed.len() <= 10 && types.contains(&DataType::Date32) => {
            cast(operand, DataType::Date32)
        }
        _ => converted(operand, &wanted, text),
    })
}

fn converted(operand: Expr, wanted: &DataType, text: Text) -> Expr {
    match text_literal(&operand) {
        None if text == Text::TryToConvert => try_cast(operand, wanted.clone()),
        _ => cast(with_seconds(operand), wanted.clone()),
    }
}

/// One odd value makes a column text, and in the order of text, '100' is less than '20'.
fn meant_type(operands: &[Expr], schema: &DFSchema) -> Option<DataType> {
    let mostly = |operand: &Expr| match schema
        .field(schema.maybe_index_of_column(operand.try_as_col()?)?)
        .metadata()
        .get(MOSTLY)?
        .as_str()
    {
        "numbers" => Some(DataType::Float64),
        "dates" => Some(DataType::Timestamp(TimeUnit::Microsecond, None)),
        _ => None,
    };
    let are_texts =
        operands.iter().all(|operand| operand.get_type(schema).is_ok_and(|found| is_text(&found)));
    operands.iter().find_map(mostly).filter(|_| are_texts)
}

/// For a select list, whose types are asked for before [`rewrite`] has run.
pub fn in_one_unit(mut raw: RawBinaryExpr, schema: &DFSchema) -> RawBinaryExpr {
    if let (Ok(left), Ok(right)) = (raw.left.get_type(schema), raw.right.get_type(schema)) {
        let mut aligned = align_times(vec![raw.left, raw.right], &[left, right], Text::Convert).into_iter();
        (raw.left, raw.right) = (aligned.next().unwrap_or_default(), aligned.next().unwrap_or_default());
    }
    raw
}

/// DataFusion cannot compare times of day in different units.
fn align_times(operands: Vec<Expr>, types: &[DataType], _: Text) -> Vec<Expr> {
    let is_time = |found: &DataType| matches!(found, DataType::Time32(_) | DataType::Time64(_));
    match types.iter().all(is_time) && types.iter().any(|found| *found != types[0]) {
        true => map(operands, types, |operand, _| cast(operand, DataType::Time64(TimeUnit::Nanosecond))),
        false => operands,
    }
}

/// DataFusion would round a float to meet a decimal, and an integer to meet a 32-bit float.
fn align_numbers(operands: Vec<Expr>, types: &[DataType], _: Text) -> Vec<Expr> {
    if !types.iter().any(DataType::is_floating)
        || !types.iter().all(|found| found.is_numeric() || found.is_null())
    {
        return operands;
    }
    let others = || {
        operands
            .iter()
            .zip(types)
            .filter(|(operand, found)| number_literal(operand).is_none() && !found.is_null())
    };
    let literals = || operands.iter().filter_map(number_literal);
    let is_exact =
        |(operand, found): (&Expr, &DataType)| !found.is_floating() || exact_literal(operand).is_some();
    let needs_digits =
        types.iter().any(DataType::is_decimal) || literals().any(|number| number.abs() >= EXACT_IN_FLOAT);
    if needs_digits && operands.iter().zip(types).all(is_exact) {
        return map(operands, types, |operand, _| exact_literal(&operand).unwrap_or(operand));
    }
    // `0.1` beside a 32-bit column means the 0.1 that such a column holds.
    let is_narrow = others().next().is_some()
        && others().all(|(_, found)| *found == DataType::Float32)
        && literals().all(|number| (number as f32).to_string() == number.to_string());
    let wanted = if is_narrow { DataType::Float32 } else { DataType::Float64 };
    map(
        operands,
        types,
        |operand, found| if *found == wanted { operand } else { cast(operand, wanted.clone()) },
    )
}

/// DataFusion would meet in nanoseconds, which end in 2262.
fn align_moments(operands: Vec<Expr>, types: &[DataType], _: Text) -> Vec<Expr> {
    let is_timestamp = |found: &DataType| matches!(found, DataType::Timestamp(..));
    let moments = || types.iter().filter(|found| is_moment(found));
    if !types.iter().any(is_timestamp) || moments().all(|found| Some(found) == moments().next()) {
        return operands;
    }
    let in_nanos = |found: &DataType| matches!(found, DataType::Timestamp(TimeUnit::Nanosecond, _));
    let is_clock = |operand: &Expr| {
        let is_stable = |part: &Expr| {
            Ok(
                matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable),
            )
        };
        operand.column_refs().is_empty() && operand.exists(is_stable).unwrap_or(false)
    };
    let needs_nanos =
        operands.iter().zip(types).any(|(operand, found)| in_nanos(found) && !is_clock(operand));
    let zone = zone_among(types);
    map(operands, types, |operand, found| match needs_nanos {
        _ if !is_moment(found) => operand,
        true if in_nanos(found) => cast(operand, DataType::Timestamp(TimeUnit::Nanosecond, zone.clone())),
        true => saturating_nanos(cast(operand, DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))),
        false => cast(operand, DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
    })
}

/// DataFusion compares the months, then the days, then the rest, so that to it any number of
/// hours is less than a day.
fn align_spans(operands: Vec<Expr>, types: &[DataType], _: Text) -> Vec<Expr> {
    let is_span = |found: &DataType| matches!(found, DataType::Interval(_) | DataType::Duration(_));
    if !types.iter().any(is_span)
        || !types.iter().all(|found| is_span(found) || is_text(found) || found.is_null())
    {
        return operands;
    }
    map(operands, types, |operand, found| {
        total_nanos(if is_span(found) { operand } else { cast(operand, INTERVAL) })
    })
}

/// The type in which keys of two types are matched. Text matches only a value's plain spelling.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    let both = [a.clone(), b.clone()];
    match (a, b) {
        (DataType::Dictionary(_, values), other) | (other, DataType::Dictionary(_, values)) => {
            common_type(values, other)
        }
        _ if a == b => Some(a.clone()),
        _ if a.is_nested() || b.is_nested() => comparison_coercion(a, b),
        _ if is_text(a) || is_text(b) => Some(DataType::Utf8View),
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => {
            Some(DataType::Float64)
        }
        _ if is_moment(a) && is_moment(b) => {
            let in_nanos =
                both.iter().any(|found| matches!(found, DataType::Timestamp(TimeUnit::Nanosecond, _)));
            Some(DataType::Timestamp(
                if in_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond },
                zone_among(&both),
            ))
        }
        _ => comparison_coercion(a, b),
    }
}
