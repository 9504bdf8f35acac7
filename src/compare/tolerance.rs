//! How far apart two values may be, and still count as equal.

use arrow::datatypes::DataType;
use assay_udfs::values::{Class, Kind, Value};
use datafusion::common::{Result, ScalarValue, plan_err};

use crate::arguments::{Arguments, text};

const WANTED: &str = "a number, a percentage such as '0.1%' or an interval, none of them negative; or those by column, as in {price: 0.01}";

/// One of three limits. The default allows no difference.
#[derive(Debug, Clone, Copy, Default)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Tolerance {
    absolute: f64,
    /// As a share of the larger value.
    relative: f64,
    /// For dates, times and durations.
    nanos: f64,
}

impl Tolerance {
    fn read(value: &ScalarValue) -> Option<Self> {
        let mut tolerance = Self::default();
        match (value, text(value)) {
            (ScalarValue::IntervalMonthDayNano(Some(span)), _) if span.months == 0 => {
                tolerance.nanos = f64::from(span.days) * 86_400e9 + span.nanoseconds as f64;
            }
            (_, Some(typed)) => {
                tolerance.relative = typed.strip_suffix('%')?.trim().parse::<f64>().ok()? / 100.0
            }
            (ScalarValue::Float64(Some(number)), _) => tolerance.absolute = *number,
            _ if value.data_type().is_numeric() => {
                return Self::read(
                    &value.cast_to(&DataType::Float64).ok().filter(|number| !number.is_null())?,
                );
            }
            _ => return None,
        }
        tolerance.limits().iter().all(|limit| limit.is_finite() && *limit >= 0.0).then_some(tolerance)
    }

    fn limits(&self) -> [f64; 3] {
        [self.absolute, self.relative, self.nanos]
    }

    pub fn is_none(&self) -> bool {
        self.limits() == [0.0; 3]
    }

    /// The part of it that means something for values of `kind`.
    fn for_kind(self, kind: &Kind) -> Self {
        match kind.unit_nanos() {
            Some(_) => Self { nanos: self.nanos, ..Self::default() },
            None if kind.is_number() => Self { nanos: 0.0, ..self },
            None => Self::default(),
        }
    }

    /// For two values that are not the same.
    pub fn allows(&self, kind: &Kind, a: Value, b: Value) -> bool {
        let Some((distance, size)) = (!self.is_none()).then(|| kind.distance(a, b)).flatten() else {
            return false;
        };
        let allowed = kind
            .unit_nanos()
            .map_or(self.absolute.max(self.relative * size), |unit| self.nanos / unit as f64);
        // As floats, 1.01 and 1.00 are a hair more than 0.01 apart.
        let noise =
            if kind.class() == Class::Float { (size * f64::EPSILON).min(allowed / 100.0) } else { 0.0 };
        distance.is_finite() && distance <= allowed * (1.0 + f64::EPSILON) + noise
    }
}

impl PartialEq for Tolerance {
    fn eq(&self, other: &Self) -> bool {
        self.limits() == other.limits()
    }
}

impl Eq for Tolerance {}

impl std::hash::Hash for Tolerance {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.limits().map(|limit| limit as u64).hash(state);
    }
}

/// What a call asks for: one tolerance for all columns, and others by column.
#[derive(Debug, Clone, Default)]
pub struct Tolerances {
    pub for_all: Tolerance,
    pub by_column: Vec<(String, Tolerance)>,
}

impl Tolerances {
    /// The name that stands for every other column.
    const OTHERS: &str = "*";

    pub fn new(given: &mut Arguments) -> Result<Self> {
        let mut named = given.take("tolerance", WANTED, Self::read)?.unwrap_or_default();
        let for_all = named
            .extract_if(.., |(name, _)| name == Self::OTHERS)
            .last()
            .map(|(_, for_all)| for_all)
            .unwrap_or_default();
        Ok(Self { for_all, by_column: named })
    }

    fn read(value: &ScalarValue) -> Option<Vec<(String, Tolerance)>> {
        let ScalarValue::Struct(columns) = value else {
            return Some(vec![(Self::OTHERS.into(), Tolerance::read(value)?)]);
        };
        let read = |(name, value): (&str, &arrow::array::ArrayRef)| {
            Some((name.into(), Tolerance::read(&ScalarValue::try_from_array(value, 0).ok()?)?))
        };
        columns.column_names().into_iter().zip(columns.columns()).map(read).collect()
    }

    /// `own` is the one that names the column, which must suit it.
    pub fn for_column(&self, name: &str, own: Option<Tolerance>, kind: &Kind) -> Result<Tolerance> {
        match own {
            Some(own) if own.for_kind(kind) != own => {
                plan_err!(
                    "that tolerance does not suit `{name}`: numbers take a number or a percentage, and times an interval"
                )
            }
            _ => Ok(own.unwrap_or(self.for_all.for_kind(kind))),
        }
    }
}
