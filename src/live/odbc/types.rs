//! What each of ODBC's types is here. Exact numbers and times come as text, which cuts nothing.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;
use odbc_api::parameter::{InputParameter, VarBinaryBox, VarWCharBox};
use odbc_api::sys::SqlDataType;
use odbc_api::{CursorRow, DataType as Sql, Nullable, ResultSetMetadata};

use super::session::describe;
use crate::live::Cell;
use crate::live::link::failure;
use crate::live::sql::{Dialect, SqlColumn};
use crate::live::values::{TIMESTAMP, decimal};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wire {
    Exact,
    Float4,
    Float8,
    Bytes,
    Uuid,
    Text,
}

#[derive(Default)]
pub struct Scratch {
    wide: Vec<u16>,
    bytes: Vec<u8>,
}

impl Wire {
    pub fn of(data_type: Sql) -> Self {
        match data_type {
            Sql::Bit
            | Sql::TinyInt
            | Sql::SmallInt
            | Sql::Integer
            | Sql::BigInt
            | Sql::Numeric { .. }
            | Sql::Decimal { .. } => Self::Exact,
            Sql::Real => Self::Float4,
            Sql::Float { .. } | Sql::Double => Self::Float8,
            Sql::Binary { .. } | Sql::Varbinary { .. } | Sql::LongVarbinary { .. } => Self::Bytes,
            Sql::Other { data_type: SqlDataType::EXT_GUID, .. } => Self::Uuid,
            _ => Self::Text,
        }
    }

    pub fn read<'a>(self, row: &mut CursorRow, number: u16, scratch: &'a mut Scratch) -> Result<Cell<'a>> {
        let cell = match self {
            Self::Float4 => {
                let mut value = Nullable::<f32>::null();
                row.get_data(number, &mut value).map_err(describe)?;
                value.into_opt().map(|value| Cell::Float(value.into()))
            }
            Self::Float8 => {
                let mut value = Nullable::<f64>::null();
                row.get_data(number, &mut value).map_err(describe)?;
                value.into_opt().map(Cell::Float)
            }
            Self::Bytes => row
                .get_binary(number, &mut scratch.bytes)
                .map_err(describe)?
                .then(|| Cell::Bytes((&scratch.bytes).into())),
            _ if !row.get_wide_text(number, &mut scratch.wide).map_err(describe)? => None,
            Self::Exact => Some(Cell::number(&String::from_utf16_lossy(&scratch.wide)).into_owned()),
            Self::Uuid => Some(Cell::text(String::from_utf16_lossy(&scratch.wide).to_lowercase())),
            Self::Text => Some(Cell::text(String::from_utf16(&scratch.wide).map_err(failure)?)),
        };
        Ok(cell.unwrap_or(Cell::Null))
    }
}

/// Only exact numbers and dates are compared there: on text, databases differ in every way.
pub fn column(
    result: &mut impl ResultSetMetadata,
    number: u16,
    dialect: Dialect,
) -> Result<SqlColumn, odbc_api::Error> {
    let (name, data_type) = (result.col_name(number)?, result.col_data_type(number)?);
    let (quoted, is_unsigned) = (dialect.quote(&name), result.column_is_unsigned(number)?);
    let typed = |data_type| SqlColumn::new(&name, Some(data_type), dialect);
    let whole = |signed, unsigned| typed(if is_unsigned { unsigned } else { signed });
    let column = match (data_type, Wire::of(data_type)) {
        (Sql::Bit, _) => typed(DataType::Boolean).compared_as(None),
        (Sql::TinyInt, _) => whole(DataType::Int8, DataType::UInt8),
        (Sql::SmallInt, _) => whole(DataType::Int16, DataType::UInt16),
        (Sql::Integer, _) => whole(DataType::Int32, DataType::UInt32),
        (Sql::BigInt, _) => whole(DataType::Int64, DataType::UInt64),
        (Sql::Numeric { precision, scale } | Sql::Decimal { precision, scale }, _) => {
            // Where the database declares no digits, a driver makes some up.
            let (digits, scale) =
                if precision == 0 || scale < 0 { (38, 10) } else { (precision, scale as usize) };
            let data_type =
                decimal(digits.saturating_sub(scale), scale).unwrap_or(DataType::Decimal256(76, 20));
            typed(data_type).within_extremes().unless(&format!("{quoted} <> round({quoted}, {scale})"))
        }
        (Sql::Date, _) => typed(DataType::Date32).within_extremes(),
        (Sql::Time { precision: ..=6 }, _) => {
            typed(DataType::Time64(TimeUnit::Microsecond)).within_extremes().compared_as(None)
        }
        (Sql::Timestamp { precision }, _) => {
            let data_type =
                if precision <= 6 { TIMESTAMP } else { DataType::Timestamp(TimeUnit::Nanosecond, None) };
            typed(data_type).within_extremes().keeping_digits(precision.max(0) as u32).compared_as(None)
        }
        (_, Wire::Float4) => typed(DataType::Float32).compared_as(None),
        (_, Wire::Float8) => typed(DataType::Float64).compared_as(None),
        (_, Wire::Bytes) => typed(DataType::BinaryView),
        _ => typed(DataType::Utf8View).compared_as(None),
    };
    Ok(column)
}

/// As text, which each driver converts to the type that is needed.
fn spelt(cell: &Cell) -> Option<Vec<u16>> {
    let text = match *cell {
        Cell::Null => return None,
        Cell::Bool(flag) => u8::from(flag).to_string(),
        _ => cell.to_string(),
    };
    Some(text.encode_utf16().collect())
}

pub fn params(cells: &[Cell]) -> Vec<Box<dyn InputParameter>> {
    let param = |cell: &Cell| -> Box<dyn InputParameter> {
        match cell {
            Cell::Bytes(bytes) => Box::new(VarBinaryBox::from_vec(bytes.to_vec())),
            &Cell::Int(number) => Box::new(number),
            other => Box::new(spelt(other).map_or_else(VarWCharBox::null, VarWCharBox::from_vec)),
        }
    };
    cells.iter().map(param).collect()
}
