//! Casts, written and implied, that keep the value people expect.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::functions::datetime::expr_fn::to_local_time;
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};

use super::comparison::text_literal;
use super::functions::{at_time_zone, opaque, total_nanos};

/// The functions whose result is one of their arguments.
pub const CHOOSERS: [&str; 6] = ["coalesce", "nvl", "nullif", "greatest", "least", "make_array"];

pub fn rewrite(mut expr: Expr, schema: &DFSchema) -> Expr {
    match &mut expr {
        Expr::Cast(to) => prepare(&mut to.expr, to.field.data_type(), schema),
        Expr::TryCast(to) => prepare(&mut to.expr, to.field.data_type(), schema),
        Expr::Case(case) => {
            let results = case.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut case.else_expr);
            keep_floats(results.map(Box::as_mut).collect(), schema);
        }
        Expr::ScalarFunction(call) if CHOOSERS.contains(&call.name()) => {
            keep_floats(call.args.iter_mut().collect(), schema)
        }
        // The result's type depends on the digits, which coercion would hide behind a cast for a while.
        Expr::ScalarFunction(call) if call.name() == "round" => {
            if let Some(digits) = call.args.get_mut(1)
                && let Some(Ok(narrow)) = digits.as_literal().map(|digits| digits.cast_to(&DataType::Int32))
            {
                *digits = lit(narrow);
            }
        }
        // It works in nanoseconds, and would give NULL for a time that they do not reach.
        Expr::ScalarFunction(call) if call.name() == "date_bin" => {
            if let Some(time) = call.args.get_mut(1)
                && let Ok(DataType::Timestamp(unit, zone)) = time.get_type(schema)
            {
                let in_nanos =
                    cast(std::mem::take(time), DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()));
                *time = cast(in_nanos, DataType::Timestamp(unit, zone));
            }
        }
        // The seconds in a difference of times would lose their fraction.
        Expr::ScalarFunction(call) if call.name() == "date_part" => {
            if let [part, span] = &call.args[..]
                && part.as_literal().is_some_and(|part| part.to_string().eq_ignore_ascii_case("epoch"))
                && matches!(span.get_type(schema), Ok(DataType::Duration(_)))
            {
                return cast(total_nanos(span.clone()), DataType::Float64) / lit(1e9);
            }
        }
        _ => {}
    }
    if loses_detail(&expr, schema) { opaque(expr) } else { expr }
}

/// The optimizer would drop such a cast from a comparison with a literal.
fn loses_detail(expr: &Expr, schema: &DFSchema) -> bool {
    use DataType::*;
    let (value, to, may_be_null) = match expr {
        Expr::Cast(to) => (&to.expr, to.field.data_type(), false),
        Expr::TryCast(to) => (&to.expr, to.field.data_type(), true),
        _ => return false,
    };
    value.get_type(schema).is_ok_and(|from| match (&from, to) {
        _ if may_be_null && !assay_udfs::values::is_text(&from) => true,
        (Timestamp(from, _), Timestamp(to, _)) => from > to,
        (Timestamp(..) | Date64, Date32) => true,
        (Decimal128(_, from), Decimal128(_, to)) => from > to,
        _ => false,
    })
}

/// Changes the value that is about to be cast.
fn prepare(value: &mut Expr, to: &DataType, schema: &DFSchema) {
    let Ok(from) = value.get_type(schema) else { return };
    let change: &dyn Fn(Expr) -> Expr = match (&from, to) {
        // 1.9 becomes 2, not 1.
        (from, to)
            if to.is_integer() && (from.is_floating() || matches!(from, DataType::Decimal128(_, 1..))) =>
        {
            &|value| round(vec![value])
        }
        // Arrow divides by a power of ten, which can miss the float nearest to a long literal.
        (DataType::Decimal128(16.., 1..), DataType::Float64) if matches!(value, Expr::Cast(to) if to.expr.as_literal().is_some()) => {
            &|value| cast(value, DataType::Utf8)
        }
        // Dropping the zone keeps the clock time there, as a cast to a date does.
        (DataType::Timestamp(_, Some(_)), DataType::Timestamp(_, None)) => {
            &|value| to_local_time(vec![value])
        }
        (DataType::Timestamp(_, None), DataType::Timestamp(_, Some(zone)))
            if !zone.starts_with(['+', '-']) =>
        {
            &|value| at_time_zone().call(vec![value, lit(zone.as_ref())])
        }
        // A number is seconds since 1970, whatever the unit.
        (from, DataType::Timestamp(TimeUnit::Microsecond, zone)) if from.is_integer() => {
            &|value| cast(value, DataType::Timestamp(TimeUnit::Second, zone.clone()))
        }
        (_, DataType::Timestamp(..)) => &with_seconds,
        _ => return,
    };
    *value = change(std::mem::take(value));
}

/// Where floats and decimals are alternatives, DataFusion would round the floats, and fail on NaN.
fn keep_floats(alternatives: Vec<&mut Expr>, schema: &DFSchema) {
    let has_type =
        |expr: &Expr, test: fn(&DataType) -> bool| expr.get_type(schema).is_ok_and(|found| test(&found));
    if alternatives.iter().any(|expr| has_type(expr, DataType::is_floating) && expr.as_literal().is_none()) {
        for decimal in alternatives.into_iter().filter(|expr| has_type(expr, DataType::is_decimal)) {
            *decimal = cast(std::mem::take(decimal), DataType::Float64);
        }
    }
}

/// Arrow cannot read the literal `'2024-01-31 09:30'`.
pub fn with_seconds(value: Expr) -> Expr {
    match text_literal(&value) {
        Some(typed) if typed.len() == 16 && typed.as_bytes()[13] == b':' => lit(format!("{typed}:00")),
        _ => value,
    }
}
