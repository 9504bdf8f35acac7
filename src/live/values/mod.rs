//! From a driver's values to Arrow, and back. No value changes on the way: one that a type cannot
//! hold exactly changes the type (`evidence`), or is an error (`builder`).

mod arrays;
mod builder;
mod cell;
mod evidence;
mod feed;
mod slot;
mod spelling;
mod spool;

pub use arrays::{Cells, cells_of};
pub use cell::Cell;
pub use evidence::{Evidence, is_object_id};
pub use feed::Feed;
pub use spelling::{Clock, Day, Hex};
pub use spool::Spool;

use arrow::datatypes::{DataType, TimeUnit};

pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub const DAY_MICROS: i64 = 86_400_000_000;

pub fn instant() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(crate::semantics::UTC.into()))
}

/// The decimal with those digits before and after the point, if there is one.
pub fn decimal(whole: usize, scale: usize) -> Option<DataType> {
    match (whole + scale).max(1) {
        digits @ ..=38 => Some(DataType::Decimal128(digits as u8, scale as i8)),
        digits @ ..=76 => Some(DataType::Decimal256(digits as u8, scale as i8)),
        _ => None,
    }
}
