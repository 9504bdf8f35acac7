//! How the values of one Arrow type become keys or text, and come back.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal256Array, Float64Array, Int64Array, StringViewArray,
    UInt64Array, make_array, new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, DataType, Decimal256Type, Float64Type, TimeUnit, i256};
use datafusion_common::{Result, exec_datafusion_err};

use super::{Value, as_text, for_each_text, is_text, plain};

const SIGN: u64 = 1 << 63;
const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// The families of types that metrics tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Boolean,
    /// Signed integers, and decimals that fit in 64 bits.
    Fixed {
        scale: i8,
    },
    Unsigned,
    Float,
    /// Dates and timestamps, with the length of their unit.
    Moment {
        nanos: i64,
    },
    /// Times of day and durations.
    Span,
    /// Decimals past 18 digits, held as text that sorts in their order.
    WideDecimal {
        scale: i8,
    },
    Text,
    /// Binary, nested and interval values, held as their spelling.
    Other,
}

/// A column's type, with its mapping to [`Value`]s.
#[derive(Clone, Debug, PartialEq)]
pub struct Kind {
    data_type: DataType,
    class: Class,
    /// Ten to the power of a decimal's scale.
    divisor: f64,
}

impl Kind {
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        let class = match data_type {
            Dictionary(_, values) => return Self::of(values),
            Boolean => Class::Boolean,
            Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 => Class::Fixed { scale: 0 },
            UInt64 => Class::Unsigned,
            Float16 | Float32 | Float64 => Class::Float,
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(..=18, scale) => {
                Class::Fixed { scale: *scale }
            }
            Decimal128(_, scale) | Decimal256(_, scale) => Class::WideDecimal { scale: *scale },
            Date32 => Class::Moment { nanos: NANOS_PER_DAY },
            Date64 => Class::Moment { nanos: 1_000_000 },
            Timestamp(unit, _) => Class::Moment { nanos: nanos_in(*unit) },
            Time32(_) | Time64(_) | Duration(_) => Class::Span,
            text if is_text(text) => Class::Text,
            _ => Class::Other,
        };
        let divisor = if let Class::Fixed { scale } | Class::WideDecimal { scale } = class {
            10_f64.powi(scale.into())
        } else {
            1.0
        };
        Self { data_type: data_type.clone(), class, divisor }
    }

    pub fn class(&self) -> Class {
        self.class
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Whether values are [`Value::Key`]s.
    pub fn is_keyed(&self) -> bool {
        !matches!(self.class, Class::WideDecimal { .. } | Class::Text | Class::Other)
    }

    pub fn is_number(&self) -> bool {
        self.data_type.is_numeric()
    }

    /// The type that [`Kind::array`] returns.
    pub fn result_type(&self) -> DataType {
        match self.class {
            Class::Text | Class::Other => DataType::Utf8View,
            _ => self.data_type.clone(),
        }
    }

    /// Appends a key for every row. The key of a null row means nothing.
    pub fn push_keys(&self, array: &ArrayRef, keys: &mut Vec<u64>) -> Result<()> {
        fn signed<T: ArrowNativeType>(array: &dyn Array, keys: &mut Vec<u64>, widen: impl Fn(T) -> i64) {
            let data = array.to_data();
            let values = &data.buffer::<T>(0)[..array.len()];
            keys.extend(values.iter().map(|&value| widen(value) as u64 ^ SIGN));
        }
        let array = plain(array)?;
        match (self.class, array.data_type().primitive_width()) {
            (Class::Boolean, _) => keys.extend(array.as_boolean().values().iter().map(u64::from)),
            (Class::Float, _) => {
                let floats = cast(&array, &DataType::Float64)?;
                let floats = floats.as_primitive::<Float64Type>().values();
                keys.extend(floats.iter().map(|&value| Self::float_key(value)));
            }
            (Class::Unsigned, _) => signed(&array, keys, |value: i64| value ^ i64::MIN),
            (_, Some(16)) => signed(&array, keys, |value: i128| value as i64),
            (_, Some(8)) => signed(&array, keys, |value: i64| value),
            (_, Some(4)) if !array.data_type().is_unsigned_integer() => {
                signed(&array, keys, |value: i32| i64::from(value));
            }
            _ => signed(&cast(&array, &DataType::Int64)?, keys, |value: i64| value),
        }
        Ok(())
    }

    /// The text that stands for each value of a kind that is not keyed.
    pub fn texts(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let Class::WideDecimal { scale } = self.class else {
            return as_text(array);
        };
        let wide = cast(array, &DataType::Decimal256(76, scale))?;
        let spell = |value: i256| {
            let (low, high) = value.to_parts();
            format!("{:032x}{low:032x}", (high ^ i128::MIN) as u128)
        };
        let values = wide.as_primitive::<Decimal256Type>().iter();
        Ok(Arc::new(values.map(|value| value.map(spell)).collect::<StringViewArray>()))
    }

    /// Calls `visit` with each row that is not null.
    pub fn for_each(&self, array: &ArrayRef, mut visit: impl FnMut(usize, Value)) -> Result<()> {
        if !self.is_keyed() {
            for_each_text(&self.texts(array)?, |row, text| visit(row, Value::Text(text)));
            return Ok(());
        }
        let mut keys = Vec::with_capacity(array.len());
        self.push_keys(array, &mut keys)?;
        match array.logical_nulls() {
            Some(nulls) => nulls.valid_indices().for_each(|row| visit(row, Value::Key(keys[row]))),
            None => keys.iter().enumerate().for_each(|(row, &key)| visit(row, Value::Key(key))),
        }
        Ok(())
    }

    /// The key of a float. Both zeros share one, as do all NaNs, which sort last.
    pub fn float_key(value: f64) -> u64 {
        let bits = if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits();
        if bits & SIGN == 0 { bits | SIGN } else { !bits }
    }

    /// The whole number of units behind a key that is not a float's.
    pub fn units(&self, key: u64) -> i128 {
        match self.class {
            Class::Boolean | Class::Unsigned => i128::from(key),
            _ => i128::from((key ^ SIGN) as i64),
        }
    }

    /// The inverse of [`Kind::units`], for a number in or out of the keys' range.
    pub fn key_of_units(&self, units: i128) -> i128 {
        units - self.units(0)
    }

    /// The number behind a key.
    #[inline(always)]
    pub fn number(&self, key: u64) -> f64 {
        match self.class {
            Class::Float => f64::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN }),
            Class::Boolean | Class::Unsigned => key as f64,
            Class::Fixed { scale } if scale != 0 => (key ^ SIGN) as i64 as f64 / self.divisor,
            _ => (key ^ SIGN) as i64 as f64,
        }
    }

    /// The length of one unit, for dates, times and durations.
    pub fn unit_nanos(&self) -> Option<i64> {
        match (self.class, &self.data_type) {
            (Class::Moment { nanos }, _) => Some(nanos),
            (_, DataType::Time32(unit) | DataType::Time64(unit) | DataType::Duration(unit)) => {
                Some(nanos_in(*unit))
            }
            _ => None,
        }
    }

    /// How far apart two numbers or times are, and the size of the larger. Exact values are
    /// subtracted before anything is rounded.
    pub fn distance(&self, a: Value, b: Value) -> Option<(f64, f64)> {
        let (distance, a, b) = match (self.class, a, b) {
            (Class::Float, Value::Key(a), Value::Key(b)) => {
                (self.number(a) - self.number(b), self.number(a), self.number(b))
            }
            (_, Value::Key(a), Value::Key(b)) => {
                (a.abs_diff(b) as f64 / self.divisor, self.number(a), self.number(b))
            }
            (Class::WideDecimal { .. }, Value::Text(a), Value::Text(b)) => {
                let (a, b) = (read_wide(a)?, read_wide(b)?);
                let number =
                    |units: i256| units.to_string().parse::<f64>().ok().map(|units| units / self.divisor);
                (number(a.checked_sub(b)?)?, number(a)?, number(b)?)
            }
            _ => return None,
        };
        Some((distance.abs(), a.abs().max(b.abs())))
    }

    /// Values back as an array of [`Kind::result_type`].
    pub fn array<'a>(&self, values: impl Iterator<Item = Option<Value<'a>>>) -> Result<ArrayRef> {
        if !self.is_keyed() {
            let texts = values.map(|value| match value {
                Some(Value::Text(text)) => Some(text),
                _ => None,
            });
            return match self.class {
                Class::WideDecimal { scale } => self.wide_decimals(texts, scale),
                _ => Ok(Arc::new(texts.collect::<StringViewArray>())),
            };
        }
        let keys = values.map(|value| match value {
            Some(Value::Key(key)) => Some(key),
            _ => None,
        });
        let array: ArrayRef = match self.class {
            Class::Boolean => Arc::new(keys.map(|key| Some(key? == 1)).collect::<BooleanArray>()),
            Class::Unsigned => Arc::new(keys.collect::<UInt64Array>()),
            Class::Float => Arc::new(keys.map(|key| Some(self.number(key?))).collect::<Float64Array>()),
            _ => {
                let units: Int64Array = keys.map(|key| Some(self.units(key?) as i64)).collect();
                return self.reinterpret(&units);
            }
        };
        Ok(cast(&array, &self.data_type)?)
    }

    /// Values as people read them.
    pub fn spell<'a>(&self, values: impl Iterator<Item = Option<Value<'a>>>) -> Result<ArrayRef> {
        Ok(cast(&as_text(&self.array(values)?)?, &DataType::Utf8)?)
    }

    fn reinterpret(&self, units: &Int64Array) -> Result<ArrayRef> {
        if units.null_count() == units.len() {
            return Ok(new_null_array(&self.data_type, units.len()));
        }
        let same_width = match self.data_type.primitive_width() {
            _ if self.data_type.is_integer() => self.data_type.clone(),
            Some(4) => DataType::Int32,
            Some(16) => DataType::Decimal128(38, 0),
            _ => DataType::Int64,
        };
        let data = cast(units, &same_width)?.into_data().into_builder();
        Ok(make_array(data.data_type(self.data_type.clone()).build()?))
    }

    fn wide_decimals<'a>(&self, texts: impl Iterator<Item = Option<&'a str>>, scale: i8) -> Result<ArrayRef> {
        let damaged = || exec_datafusion_err!("the state of a decimal metric is damaged");
        let wide: Decimal256Array = texts
            .map(|text| text.map(|text| read_wide(text).ok_or_else(damaged)).transpose())
            .collect::<Result<_>>()?;
        Ok(cast(&wide.with_precision_and_scale(76, scale)?, &self.data_type)?)
    }
}

fn nanos_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

fn read_wide(text: &str) -> Option<i256> {
    let (high, low) = text.split_at_checked(32)?;
    let high = u128::from_str_radix(high, 16).ok()? as i128 ^ i128::MIN;
    Some(i256::from_parts(u128::from_str_radix(low, 16).ok()?, high))
}
