//! The small functions that the rewrites put into plans.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int64Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_null};
use arrow::datatypes::{
    DataType, Decimal128Type, Field, FieldRef, Float64Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
};
use assay_udfs::values::is_text;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, internal_err, plan_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::UTC;

const NANOS: DataType = DataType::Decimal128(38, 0);
const DAY_NANOS: i128 = 86_400_000_000_000;
pub const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
pub const AT_TIME_ZONE: &str = "at_time_zone";

/// `x AT TIME ZONE zone`: the same instant in that zone, or the instant at which its clocks show `x`.
pub fn at_time_zone() -> ScalarUDF {
    Function::new(Kind::AtTimeZone, 2)
}

/// Microseconds as nanoseconds. Times out of their range go to its ends, so they still compare rightly.
pub fn saturating_nanos(micros: Expr) -> Expr {
    Function::new(Kind::SaturatingNanos, 1).call(vec![micros])
}

/// The length of an interval or a duration, with a month as 30 days.
pub fn total_nanos(span: Expr) -> Expr {
    Function::new(Kind::TotalNanos, 1).call(vec![span])
}

/// A float with no sign on zero or NaN, or an interval as days and a part of a day.
pub fn in_one_form(value: Expr) -> Expr {
    Function::new(Kind::InOneForm, 1).call(vec![value])
}

/// The same value, which the optimizer cannot look into.
pub fn opaque(value: Expr) -> Expr {
    Function::new(Kind::Opaque, 1).call(vec![value])
}

/// Gives an aggregate's input a type in which its result cannot wrap or be cut short.
pub fn widen_input(aggregate: &str, arguments: &mut [Expr]) {
    let kind = match aggregate {
        "sum" => Kind::ForSum,
        "avg" | "median" | "percentile_cont" => Kind::ForAverage,
        "approx_distinct" => Kind::ForDistinct,
        _ if arguments.first().is_some_and(has_cast) => Kind::AsItIs,
        _ => return,
    };
    if let Some(first) = arguments.first_mut() {
        *first = Function::new(kind, 1).call(vec![std::mem::take(first)]);
    }
}

#[cfg(feature = "cluster")]
pub fn all() -> impl Iterator<Item = ScalarUDF> {
    use Kind::*;
    let kinds = [SaturatingNanos, TotalNanos, InOneForm, Opaque, ForSum, ForAverage, ForDistinct, AsItIs];
    kinds.into_iter().map(|kind| Function::new(kind, 1))
}

fn has_cast(expr: &Expr) -> bool {
    expr.exists(|part| Ok(matches!(part, Expr::Cast(_) | Expr::TryCast(_)))).unwrap_or(false)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    AtTimeZone,
    SaturatingNanos,
    TotalNanos,
    InOneForm,
    Opaque,
    ForSum,
    ForAverage,
    ForDistinct,
    AsItIs,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    kind: Kind,
    signature: Signature,
}

impl Function {
    #[expect(clippy::new_ret_no_self, reason = "it is only ever used wrapped")]
    fn new(kind: Kind, arguments: usize) -> ScalarUDF {
        Self { kind, signature: Signature::any(arguments, Volatility::Immutable) }.into()
    }

    /// The result's type, for the kinds that are only a cast.
    fn cast_type(&self, input: &DataType) -> Option<DataType> {
        Some(match (self.kind, input) {
            (
                Kind::AtTimeZone | Kind::SaturatingNanos | Kind::TotalNanos | Kind::InOneForm | Kind::Opaque,
                _,
            ) => return None,
            // A column with no values at all is text.
            (Kind::ForSum | Kind::ForAverage, _) if is_text(input) => DataType::Float64,
            (Kind::ForSum, DataType::Boolean) => DataType::Int32,
            (Kind::ForSum, DataType::Int64 | DataType::UInt64) => DataType::Decimal128(20, 0),
            (Kind::ForSum, DataType::Decimal128(digits @ 29.., scale)) => {
                DataType::Decimal256(*digits + 10, *scale)
            }
            (Kind::ForAverage, DataType::Boolean) => DataType::Float64,
            (Kind::ForAverage, _) if input.is_decimal() => DataType::Float64,
            (Kind::ForDistinct, _) if input.is_floating() => DataType::Utf8View,
            _ => input.clone(),
        })
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        match self.kind {
            Kind::AtTimeZone => AT_TIME_ZONE,
            Kind::SaturatingNanos => "saturating_nanos",
            Kind::TotalNanos => "total_nanos",
            Kind::InOneForm => "in_one_form",
            Kind::Opaque => "opaque",
            _ => "widened",
        }
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        // DataFusion leaves casts out of names, and then takes `max(x)` and `max(x::DATE)` for one.
        let name = |argument: &Expr| {
            if has_cast(argument) { argument.to_string() } else { argument.schema_name().to_string() }
        };
        let names: Vec<String> = arguments.iter().map(name).collect();
        Ok(match self.kind {
            Kind::AtTimeZone => names.join(" AT TIME ZONE "),
            Kind::ForSum | Kind::ForAverage | Kind::ForDistinct | Kind::AsItIs => names.concat(),
            _ => format!("{}({})", self.name(), names.concat()),
        })
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type comes from return_field_from_args")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let input = call.arg_fields[0].data_type();
        let (unit, zone) = match input {
            DataType::Timestamp(unit, zone) => (*unit, zone.clone()),
            _ => (TimeUnit::Microsecond, None),
        };
        let data_type = match (self.cast_type(input), call.scalar_arguments) {
            (Some(wide), _) => wide,
            _ if self.kind == Kind::TotalNanos => NANOS,
            _ if matches!(self.kind, Kind::InOneForm | Kind::Opaque) => input.clone(),
            (None, [_]) => DataType::Timestamp(TimeUnit::Nanosecond, zone),
            (None, [_, Some(zone)]) if let Some(Some(zone)) = zone.try_as_str() => {
                DataType::Timestamp(unit, Some(zone.into()))
            }
            _ => return plan_err!("AT TIME ZONE takes the name of a zone, in quotes"),
        };
        let is_nullable = self.kind != Kind::InOneForm || call.arg_fields[0].is_nullable();
        Ok(Arc::new(Field::new(self.name(), data_type, is_nullable)))
    }

    fn simplify(&self, mut arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let input = context.get_data_type(&arguments[0])?;
        Ok(match self.cast_type(&input) {
            Some(wide) if wide == input => ExprSimplifyResult::Simplified(arguments.remove(0)),
            _ => ExprSimplifyResult::Original(arguments),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let wanted = call.return_field.data_type();
        let input = || call.args[0].to_array(call.number_rows);
        Ok(ColumnarValue::Array(match (self.kind, wanted) {
            (Kind::SaturatingNanos, _) => {
                with_units(&input()?, wanted, |micros| micros.saturating_mul(1000))?
            }
            (Kind::TotalNanos, _) => lengths(&input()?)?,
            (Kind::InOneForm, _) => one_form(&input()?)?,
            (Kind::AtTimeZone, DataType::Timestamp(unit, _)) => in_zone(&input()?, *unit, wanted)?,
            _ => return call.args[0].cast_to(wanted, None),
        }))
    }
}

/// Changes the units of timestamps, and calls the result `data_type`.
fn with_units(times: &ArrayRef, data_type: &DataType, change: impl Fn(i64) -> i64) -> Result<ArrayRef> {
    let units: Int64Array = cast(times, &DataType::Int64)?.as_primitive::<Int64Type>().unary(change);
    Ok(cast(&units, data_type)?)
}

fn per_second(unit: TimeUnit) -> i64 {
    [1, 1_000, 1_000_000, 1_000_000_000][unit as usize]
}

fn lengths(spans: &ArrayRef) -> Result<ArrayRef> {
    let nanos: Decimal128Array = if let DataType::Duration(unit) = spans.data_type() {
        let unit = i128::from(1_000_000_000 / per_second(*unit));
        cast(spans, &DataType::Int64)?.as_primitive::<Int64Type>().unary(|units| i128::from(units) * unit)
    } else {
        cast(spans, &INTERVAL)?.as_primitive::<IntervalMonthDayNanoType>().unary(|span| {
            (i128::from(span.months) * 30 + i128::from(span.days)) * DAY_NANOS + i128::from(span.nanoseconds)
        })
    };
    Ok(Arc::new(nanos.with_data_type(NANOS)))
}

fn one_form(values: &ArrayRef) -> Result<ArrayRef> {
    let in_days =
        |nanos: i128| IntervalMonthDayNano::new(0, (nanos / DAY_NANOS) as i32, (nanos % DAY_NANOS) as i64);
    Ok(match values.data_type() {
        DataType::Float64 => Arc::new(
            values
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|value| if value.is_nan() { f64::NAN } else { value + 0.0 }),
        ),
        DataType::Float32 => cast(&one_form(&cast(values, &DataType::Float64)?)?, &DataType::Float32)?,
        DataType::Interval(IntervalUnit::MonthDayNano) => Arc::new(
            lengths(values)?.as_primitive::<Decimal128Type>().unary::<_, IntervalMonthDayNanoType>(in_days),
        ),
        _ => Arc::clone(values),
    })
}

fn in_zone(times: &ArrayRef, unit: TimeUnit, zoned: &DataType) -> Result<ArrayRef> {
    if matches!(times.data_type(), DataType::Timestamp(_, Some(_))) {
        return Ok(cast(&cast(times, &DataType::Timestamp(unit, Some(UTC.into())))?, zoned)?);
    }
    let naive = DataType::Timestamp(unit, None);
    let times = ColumnarValue::Array(Arc::clone(times)).cast_to(&naive, None)?.into_array(times.len())?;
    let placed = cast(&times, zoned)?;
    if placed.null_count() == times.null_count() {
        return Ok(placed);
    }
    // A time that the clocks skipped or showed twice takes the offset of the day before.
    let day = 86_400 * per_second(unit);
    let day_before = cast(&with_units(&times, &naive, |units| units.saturating_sub(day))?, zoned)?;
    Ok(zip(&is_null(&placed)?, &with_units(&day_before, zoned, |units| units.saturating_add(day))?, &placed)?)
}
