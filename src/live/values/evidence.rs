//! What has been seen of a column's values, and the type that holds them all.

use arrow::datatypes::{DataType, Field, Fields};
use indexmap::IndexMap;

use super::slot::{EXACT_IN_FLOAT, Slot, long_units};
use super::{Cell, TIMESTAMP, decimal, instant};

const ORIGINAL_TYPE: &str = "assay.original_type";
const OBJECT_ID: &str = "ObjectId";

/// The kinds of value, as bits of a set.
mod kind {
    pub const BOOL: u16 = 1;
    pub const INT: u16 = 1 << 1;
    /// One that a float would round.
    pub const LONG_INT: u16 = 1 << 2;
    pub const FLOAT: u16 = 1 << 3;
    pub const DECIMAL: u16 = 1 << 4;
    pub const TEXT: u16 = 1 << 5;
    pub const BYTES: u16 = 1 << 6;
    pub const OBJECT_ID: u16 = 1 << 7;
    pub const DATE: u16 = 1 << 8;
    pub const TIMESTAMP: u16 = 1 << 9;
    pub const INSTANT: u16 = 1 << 10;
    pub const LIST: u16 = 1 << 11;
    pub const RECORD: u16 = 1 << 12;
    /// Those that have a type only where one is declared.
    pub const OTHER: u16 = 1 << 13;
}

#[derive(Debug, Clone, Default)]
pub struct Evidence {
    declared: Option<DataType>,
    has_misfit: bool,
    kinds: u16,
    /// The most digits before and after the point.
    digits: (usize, usize),
    item: Option<Box<Self>>,
    fields: IndexMap<String, Self, foldhash::fast::RandomState>,
}

impl Evidence {
    /// The type stands until a value does not fit it.
    pub fn declared(data_type: DataType) -> Self {
        Self { declared: Some(data_type), ..Self::default() }
    }

    /// For decimals whose digits are not declared.
    pub fn of_decimals() -> Self {
        Self { kinds: kind::DECIMAL, ..Self::default() }
    }

    pub fn observe(&mut self, cell: &Cell) {
        self.kinds |= match cell {
            Cell::Null => return,
            Cell::Bool(_) => kind::BOOL,
            Cell::Int(number) if number.unsigned_abs() > EXACT_IN_FLOAT => kind::LONG_INT,
            Cell::Int(_) => kind::INT,
            Cell::Float(_) => kind::FLOAT,
            Cell::Decimal { .. } | Cell::LongDecimal(_) => kind::DECIMAL,
            Cell::Text(_) => kind::TEXT,
            Cell::Bytes(_) => kind::BYTES,
            Cell::ObjectId(_) => kind::OBJECT_ID,
            Cell::Date(_) => kind::DATE,
            Cell::Timestamp(_) => kind::TIMESTAMP,
            Cell::Instant(_) => kind::INSTANT,
            Cell::Time(_) | Cell::Duration(_) | Cell::Interval { .. } => kind::OTHER,
            Cell::List(items) => {
                let evidence = self.item.get_or_insert_default();
                items.iter().for_each(|item| evidence.observe(item));
                kind::LIST
            }
            Cell::Record(fields) => {
                for (name, cell) in fields {
                    let place = self.fields.get_index_of(name.as_ref());
                    let place =
                        place.unwrap_or_else(|| self.fields.insert_full(name.to_string(), Self::default()).0);
                    self.fields[place].observe(cell);
                }
                kind::RECORD
            }
        };
        if let Some((whole, scale)) = cell.digits() {
            self.digits = (self.digits.0.max(whole), self.digits.1.max(scale));
        }
        self.has_misfit =
            self.has_misfit || self.declared.as_ref().is_some_and(|declared| !fits(declared, cell));
    }

    pub fn field(&self, name: &str) -> Field {
        let field = Field::new(name, self.own_type().unwrap_or_else(|| self.type_for_anything()), true);
        match self.kinds {
            kind::OBJECT_ID => field.with_metadata([(ORIGINAL_TYPE.to_owned(), OBJECT_ID.to_owned())].into()),
            _ => field,
        }
    }

    /// Whether the values arrive as their spellings, so that the source would compare them otherwise.
    pub fn is_respelt(&self) -> bool {
        self.own_type().is_none()
    }

    fn own_type(&self) -> Option<DataType> {
        if !self.has_misfit && self.declared.is_some() {
            return self.declared.clone();
        }
        let only = |kinds: u16| self.kinds & !kinds == 0;
        let nested = |name: &str, evidence: &Self| evidence.field(name).with_metadata(Default::default());
        Some(match self.kinds {
            _ if only(kind::INT | kind::LONG_INT) && self.kinds != 0 => DataType::Int64,
            _ if only(kind::INT | kind::FLOAT) && self.kinds != 0 => DataType::Float64,
            _ if only(kind::INT | kind::LONG_INT | kind::DECIMAL) && self.kinds != 0 => {
                // Room to spare, so that the type does not follow each new largest value.
                let (whole, scale) = self.digits;
                decimal([18, 28, 38, 76].into_iter().find(|&digits| digits >= whole + scale)? - scale, scale)?
            }
            _ if self.has_misfit => return None,
            0 | kind::TEXT | kind::OBJECT_ID => DataType::Utf8View,
            kind::BOOL => DataType::Boolean,
            kind::BYTES => DataType::BinaryView,
            kind::DATE => DataType::Date32,
            kind::TIMESTAMP => TIMESTAMP,
            kind::INSTANT => instant(),
            kind::LIST => DataType::List(nested("item", self.item.as_deref()?).into()),
            // Documents that use values as their keys would have a field for each.
            kind::RECORD if (1..=crate::limits::DOCUMENT_FIELDS).contains(&self.fields.len()) => {
                DataType::Struct(
                    self.fields.iter().map(|(name, field)| nested(name, field)).collect::<Fields>(),
                )
            }
            _ => return None,
        })
    }

    fn type_for_anything(&self) -> DataType {
        if self.kinds & kind::BYTES == 0 { DataType::Utf8View } else { DataType::BinaryView }
    }
}

/// Whether the column is one of MongoDB's ObjectIds, which are read as their 24 hexadecimal digits.
pub fn is_object_id(field: &Field) -> bool {
    field.metadata().get(ORIGINAL_TYPE).is_some_and(|name| name == OBJECT_ID)
}

fn fits(declared: &DataType, cell: &Cell) -> bool {
    match (declared, cell) {
        (_, Cell::Null) | (DataType::Utf8View, Cell::Text(_)) | (DataType::BinaryView, Cell::Bytes(_)) => {
            true
        }
        (DataType::List(item), Cell::List(items)) => items.iter().all(|cell| fits(item.data_type(), cell)),
        (&DataType::Decimal256(digits, scale), _) => long_units(cell, digits, scale as u8).is_some(),
        _ => Slot::of(declared).and_then(|slot| slot.hold(cell)).is_some(),
    }
}
