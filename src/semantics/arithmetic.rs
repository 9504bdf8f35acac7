//! Arithmetic that never wraps or truncates.
//!
//! Integers are worked in 64 bits and overflow is an error. `/` is true division, and `/` and `%`
//! by zero are NULL. A literal such as `0.1` is exact unless it meets a float.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, Scalar};
use arrow::compute::kernels::{cmp, numeric};
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, TimeUnit};
use arrow::error::ArrowError;
use assay_udfs::values::is_text;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::type_coercion::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, binary_expr, cast, lit,
};

use super::UTC;
use super::comparison::{exact_literal, is_moment};

pub fn plan(left: Expr, operator: Operator, right: Expr, schema: &DFSchema) -> Expr {
    let (Ok(left_type), Ok(right_type)) = (left.get_type(schema), right.get_type(schema)) else {
        return binary_expr(left, operator, right);
    };
    let is_number = |found: &DataType| found.is_numeric() || found.is_null() || is_text(found);
    if !is_number(&left_type) || !is_number(&right_type) {
        // DataFusion would wrap a number of days that is too large.
        let days = |side: Expr, found: &DataType| {
            if found.is_integer() { cast(side, DataType::Int32) } else { side }
        };
        let (left, right) = (days(left, &left_type), days(right, &right_type));
        let [for_left, for_right] =
            [time_type(&left_type, &right, &right_type), time_type(&right_type, &left, &left_type)];
        return binary_expr(
            for_left.into_iter().fold(left, cast),
            operator,
            for_right.into_iter().fold(right, cast),
        );
    }
    let sides = [(left, left_type), (right, right_type)];
    let is_exact = |(side, found): &(Expr, DataType)| {
        !found.is_floating() && !is_text(found) || exact_literal(side).is_some()
    };
    let in_floats = operator == Operator::Divide || !sides.iter().all(is_exact);
    let [left, right] = sides.map(|(side, found)| match found {
        DataType::Float64 if in_floats => side,
        _ if in_floats => cast(side, DataType::Float64),
        DataType::Float64 => exact_literal(&side).unwrap_or(side),
        DataType::UInt64 => cast(side, DataType::Decimal128(20, 0)),
        DataType::Int64 => side,
        _ if found.is_decimal() => side,
        _ => cast(side, DataType::Int64),
    });
    match operator {
        Operator::Plus | Operator::Minus | Operator::Multiply if in_floats => {
            binary_expr(left, operator, right)
        }
        _ => ScalarUDF::from(Checked::new(operator)).call(vec![left, right]),
    }
}

/// The type that a date or a time must take to meet `other`, if not its own.
fn time_type(own: &DataType, other: &Expr, other_type: &DataType) -> Option<DataType> {
    let is_whole_days = matches!(other.as_literal(), Some(ScalarValue::IntervalMonthDayNano(Some(span))) if span.nanoseconds == 0);
    let has_zone = |found: &DataType| matches!(found, DataType::Timestamp(_, Some(_)));
    match (own, other_type) {
        (DataType::Date32, DataType::Interval(_) | DataType::Duration(_)) if !is_whole_days => {
            Some(DataType::Timestamp(TimeUnit::Microsecond, None))
        }
        (DataType::Date32, DataType::Timestamp(_, None)) => {
            Some(DataType::Timestamp(TimeUnit::Microsecond, None))
        }
        _ if !is_moment(own) || !is_moment(other_type) || has_zone(own) == has_zone(other_type) => None,
        (DataType::Timestamp(unit, _), _) => Some(DataType::Timestamp(*unit, Some(UTC.into()))),
        _ => Some(DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()))),
    }
}

/// Negation, and arithmetic whose types were not known when it was planned.
pub fn rewrite(expr: Expr, schema: &DFSchema) -> Expr {
    let is_integer = |side: &Expr| side.get_type(schema).is_ok_and(|found| found.is_integer());
    match expr {
        Expr::Negative(inner) if is_integer(&inner) => plan(lit(0_i64), Operator::Minus, *inner, schema),
        Expr::BinaryExpr(both)
            if both.op.is_numerical_operators() && is_integer(&both.left) && is_integer(&both.right) =>
        {
            plan(*both.left, both.op, *both.right, schema)
        }
        other => other,
    }
}

#[cfg(feature = "cluster")]
pub fn all() -> impl Iterator<Item = ScalarUDF> {
    let operators = [Operator::Plus, Operator::Minus, Operator::Multiply, Operator::Divide, Operator::Modulo];
    operators.into_iter().map(|operator| Checked::new(operator).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operator: Operator,
    signature: Signature,
}

impl Checked {
    fn new(operator: Operator) -> Self {
        Self { operator, signature: Signature::user_defined(Volatility::Immutable) }
    }

    fn apply(&self, left: &dyn Datum, right: &dyn Datum) -> Result<ArrayRef, ArrowError> {
        match self.operator {
            Operator::Plus => numeric::add(left, right),
            Operator::Minus => numeric::sub(left, right),
            Operator::Multiply => numeric::mul(left, right),
            Operator::Divide => numeric::div(left, right),
            _ => numeric::rem(left, right),
        }
    }
}

fn null_if_zero(divisor: &ArrayRef) -> Result<ArrayRef> {
    let is_zero = match divisor.as_primitive_opt::<Float64Type>() {
        // Arrow's own comparison tells -0.0 from 0.0.
        Some(floats) => arrow::array::BooleanArray::from_unary(floats, |value| value == 0.0),
        None => cmp::eq(divisor, &ScalarValue::new_zero(divisor.data_type())?.to_scalar()?)?,
    };
    Ok(nullif(divisor, &is_zero)?)
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            Operator::Multiply => "multiply",
            Operator::Divide => "divide",
            _ => "remainder",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let (left, right) = BinaryTypeCoercer::new(&types[0], &self.operator, &types[1]).get_input_types()?;
        Ok(vec![left, right])
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        BinaryTypeCoercer::new(&types[0], &self.operator, &types[1]).get_result_type()
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operand = |at: usize| -> Result<Box<dyn Datum>> {
            let (array, is_scalar) = match &call.args[at] {
                ColumnarValue::Array(array) => (Arc::clone(array), false),
                ColumnarValue::Scalar(value) => (value.to_array()?, true),
            };
            let is_divisor = at == 1 && matches!(self.operator, Operator::Divide | Operator::Modulo);
            let array = if is_divisor { null_if_zero(&array)? } else { array };
            Ok(if is_scalar { Box::new(Scalar::new(array)) } else { Box::new(array) })
        };
        let result = self.apply(operand(0)?.as_ref(), operand(1)?.as_ref())?;
        if let Some(decimals) =
            result.as_primitive_opt::<Decimal128Type>().filter(|decimals| decimals.precision() == 38)
        {
            decimals.validate_decimal_precision(38)?;
        }
        match call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            true => Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)),
            false => Ok(ColumnarValue::Array(result)),
        }
    }
}
