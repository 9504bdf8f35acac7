//! BSON as cells.

use datafusion::common::{Result, exec_err};
use mongodb::bson::error::Result as Read;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Bson, RawBsonRef};

use crate::limits;
use crate::live::link::failure;
use crate::live::{Cell, Feed};

pub fn feed(document: RawBsonRef, feed: &mut Feed) -> Result<()> {
    let RawBsonRef::Document(document) = document else {
        return exec_err!("the server sent something that is not a document");
    };
    document.iter().try_for_each(|field| {
        let (name, value) = field.map_err(failure)?;
        feed.push_named(name.as_str(), &cell(value, 1).map_err(failure)?)
    })
}

#[inline]
fn cell(value: RawBsonRef, depth: usize) -> Read<Cell> {
    Ok(match value {
        RawBsonRef::Null | RawBsonRef::Undefined => Cell::Null,
        RawBsonRef::Boolean(flag) => Cell::Bool(flag),
        RawBsonRef::Int32(number) => Cell::Int(number.into()),
        RawBsonRef::Int64(number) => Cell::Int(number),
        RawBsonRef::Double(number) => Cell::Float(number),
        RawBsonRef::Decimal128(number) => Cell::number(&number.to_string()).into_owned(),
        RawBsonRef::String(text) | RawBsonRef::Symbol(text) => Cell::text(text),
        RawBsonRef::ObjectId(id) => Cell::ObjectId(id.bytes()),
        RawBsonRef::DateTime(time) => match time.timestamp_millis().checked_mul(1000) {
            Some(micros) => Cell::Instant(micros),
            None => Cell::text(format!("Date({})", time.timestamp_millis())),
        },
        RawBsonRef::Binary(binary) => match uuid::Uuid::from_slice(binary.bytes) {
            Ok(id) if binary.subtype == BinarySubtype::Uuid => Cell::text(id.to_string()),
            _ => Cell::Bytes(binary.bytes.into()),
        },
        RawBsonRef::Array(items) if depth < limits::NESTING => {
            Cell::List(items.into_iter().map(|item| cell(item?, depth + 1)).collect::<Read<_>>()?)
        }
        RawBsonRef::Document(fields) if depth < limits::NESTING => {
            let fields = fields.iter().map(|field| {
                field.and_then(|(name, value)| Ok((name.as_str().into(), cell(value, depth + 1)?)))
            });
            Cell::Record(fields.collect::<Read<_>>()?)
        }
        other => Cell::text(Bson::try_from(other)?.to_string()),
    })
}
