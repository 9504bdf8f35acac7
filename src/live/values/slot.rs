//! The types of fixed width, and which values each holds exactly.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit, i256};

use super::{Cell, DAY_MICROS};

/// Every whole number up to this is exact as a float.
pub const EXACT_IN_FLOAT: u64 = 1 << 53;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Slot {
    /// Booleans and whole numbers too. The bounds are in units of the last digit.
    Exact {
        least: i128,
        most: i128,
        scale: u8,
    },
    Float {
        is_narrow: bool,
    },
    Date,
    Time,
    Timestamp {
        unit_nanos: i128,
    },
    Duration,
    Interval,
}

impl Slot {
    pub fn of(data_type: &DataType) -> Option<Self> {
        let bits = 8 * data_type.primitive_width().unwrap_or(0) as u32;
        Some(match *data_type {
            DataType::Boolean => Self::Exact { least: 0, most: 1, scale: 0 },
            _ if data_type.is_unsigned_integer() => Self::Exact { least: 0, most: (1 << bits) - 1, scale: 0 },
            _ if data_type.is_integer() => {
                Self::Exact { least: -(1 << (bits - 1)), most: (1 << (bits - 1)) - 1, scale: 0 }
            }
            DataType::Decimal128(digits, scale @ 0..) => {
                let most = 10_i128.pow(digits.into()) - 1;
                Self::Exact { least: -most, most, scale: scale as u8 }
            }
            DataType::Float32 | DataType::Float64 => Self::Float { is_narrow: bits == 32 },
            DataType::Date32 => Self::Date,
            DataType::Time64(TimeUnit::Microsecond) => Self::Time,
            DataType::Timestamp(unit, _) => Self::Timestamp { unit_nanos: 1000_i128.pow(3 - unit as u32) },
            DataType::Duration(TimeUnit::Microsecond) => Self::Duration,
            DataType::Interval(IntervalUnit::MonthDayNano) => Self::Interval,
            _ => return None,
        })
    }

    /// The value as Arrow stores it, in the low bytes; `None` if the type cannot hold it.
    #[inline(always)]
    pub fn hold(&self, cell: &Cell) -> Option<i128> {
        match (self, cell) {
            (&Self::Exact { least, most, scale: 0 }, &Cell::Int(number)) => {
                Some(number.into()).filter(|units| (least..=most).contains(units))
            }
            (&Self::Exact { least, most, scale }, &Cell::Decimal { units, scale: own }) if own == scale => {
                Some(units).filter(|units| (least..=most).contains(units))
            }
            (Self::Float { is_narrow: false }, Cell::Float(number)) => Some(number.to_bits().into()),
            (Self::Date, &Cell::Date(days)) => Some(days.into()),
            (Self::Timestamp { unit_nanos: 1000 }, &(Cell::Timestamp(micros) | Cell::Instant(micros))) => {
                Some(micros.into())
            }
            _ => self.convert(cell),
        }
    }

    fn convert(&self, cell: &Cell) -> Option<i128> {
        match (*self, cell) {
            (Self::Exact { least, most, scale }, _) => {
                let units = match *cell {
                    Cell::Bool(flag) => rescale(flag.into(), 0, scale),
                    Cell::Int(number) => rescale(number.into(), 0, scale),
                    Cell::Decimal { units, scale: own } => rescale(units, own, scale),
                    Cell::LongDecimal(_) => long_units(cell, 38, scale)?.to_i128(),
                    _ => None,
                };
                units.filter(|units| (least..=most).contains(units))
            }
            (Self::Float { is_narrow: true }, &Cell::Float(number)) => (f64::from(number as f32) == number
                || number.is_nan())
            .then(|| (number as f32).to_bits().into()),
            (Self::Float { .. }, &Cell::Int(number)) if number.unsigned_abs() <= EXACT_IN_FLOAT => {
                self.hold(&Cell::Float(number as f64))
            }
            (Self::Date, _) => {
                cell.moment().filter(|moment| moment.nanos.is_none()).map(|moment| moment.days.into())
            }
            (Self::Time, &Cell::Time(micros)) if micros < DAY_MICROS => Some(micros.into()),
            (Self::Time, Cell::Text(text)) => {
                let moment = Cell::text(format!("1970-01-01 {text}"))
                    .moment()
                    .filter(|moment| moment.offset.is_none());
                moment?.nanos.filter(|nanos| nanos % 1000 == 0).map(|nanos| (nanos / 1000).into())
            }
            (Self::Timestamp { unit_nanos }, _) => {
                let nanos = match *cell {
                    Cell::Timestamp(micros) | Cell::Instant(micros) => i128::from(micros) * 1000,
                    Cell::Date(days) => i128::from(days) * i128::from(DAY_MICROS) * 1000,
                    _ => {
                        let moment = cell.moment().filter(|moment| moment.offset.is_none())?;
                        i128::from(moment.days) * i128::from(DAY_MICROS) * 1000
                            + i128::from(moment.nanos.unwrap_or(0))
                    }
                };
                Some(nanos / unit_nanos)
                    .filter(|&units| nanos % unit_nanos == 0 && i64::try_from(units).is_ok())
            }
            (Self::Duration, &Cell::Duration(micros)) => Some(micros.into()),
            (Self::Interval, &Cell::Interval { months, days, micros }) => {
                let nanos = i128::from(micros.checked_mul(1000)?);
                Some(nanos << 64 | i128::from(days as u32) << 32 | i128::from(months as u32))
            }
            _ => None,
        }
    }
}

fn rescale(units: i128, from: u8, to: u8) -> Option<i128> {
    let factor = 10_i128.checked_pow(from.abs_diff(to).into())?;
    if from <= to { units.checked_mul(factor) } else { (units % factor == 0).then(|| units / factor) }
}

/// The units of a decimal with up to 76 digits.
pub fn long_units(cell: &Cell, digits: u8, scale: u8) -> Option<i256> {
    let plain = cell.digits().and_then(|_| cell.plain_number())?;
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let fits = whole.trim_start_matches(['-', '0']).len() + usize::from(scale) <= digits.into();
    let zeros = usize::from(scale).checked_sub(fraction.len()).filter(|_| fits)?;
    i256::from_string(&format!("{whole}{fraction}{}", "0".repeat(zeros)))
}
