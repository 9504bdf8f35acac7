//! Reads a collection as a file of it would be read, and fits it to the suite's columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use assay_udfs::values::is_text;
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::Checker;
use crate::error::Error;
use crate::job::{Job, without_panic};
use crate::limits;
use crate::plans::{ROW_NUMBER, batch_of};
use crate::sources::{self, Content, Format, ReadOptions, convert, places_among, widen};

/// How a collection is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// An array of objects, one object, or one a line.
    Json,
    /// With a header.
    Csv,
    /// An IPC stream, not compressed.
    Arrow,
}

impl Checker {
    /// A column takes the suite's type where that loses nothing. In JSON, one that no record has is NULL.
    /// This blocks, and must be called inside the Tokio runtime.
    pub fn read(&self, bytes: &[u8], encoding: Encoding) -> Result<RecordBatch, Error> {
        let records = without_panic(|| self.parse(bytes, encoding))?;
        let (schema, rows) = (records.schema(), records.num_rows());
        let mut columns: Vec<Option<(FieldRef, ArrayRef)>> = vec![None; self.columns.len()];
        let places = places_among(&self.columns, schema.fields());
        for ((field, values), place) in schema.fields().iter().zip(records.columns()).zip(places) {
            match self.columns.get(place) {
                Some(known) => columns[place] = Some(fit(values, known)),
                None if field.name() == ROW_NUMBER => {
                    return Err(Error::new(format!("the name `{ROW_NUMBER}` is reserved")));
                }
                None => columns.push(Some((Arc::clone(field), Arc::clone(values)))),
            }
        }
        for (column, known) in columns.iter_mut().zip(&self.columns).filter(|_| encoding == Encoding::Json) {
            column.get_or_insert_with(|| fit(&new_null_array(&DataType::Utf8View, rows), known));
        }
        let (fields, columns): (Vec<_>, _) = columns.into_iter().flatten().unzip();
        Ok(batch_of(&Arc::new(Schema::new(fields)), columns, rows)?)
    }

    fn parse(&self, bytes: &[u8], encoding: Encoding) -> Result<RecordBatch> {
        let format = match (encoding, bytes.trim_ascii_start()) {
            // A few bytes could stand for any number.
            (_, [0x1F, 0x8B, ..] | [0x28, 0xB5, 0x2F, 0xFD, ..]) => {
                return exec_err!("a collection cannot be compressed");
            }
            (_, []) => return exec_err!("the collection is empty; for no records, send []"),
            (Encoding::Json, [b'[', rest @ ..]) if rest.trim_ascii() == b"]" => {
                return Ok(RecordBatch::new_empty(Arc::new(Schema::empty())));
            }
            (Encoding::Json, _) => Format::Json,
            (Encoding::Csv, _) => Format::Csv,
            (Encoding::Arrow, _) => check_stream(bytes).map(|()| Format::Arrow)?,
        };
        let job = Job::new(self.engine.0.memory_limit, &Arc::default(), &self.engine.0.threads);
        let texts = self.columns.iter().filter(|field| is_text(field.data_type()));
        let options = ReadOptions::of_collection(format, texts.map(|field| field.name().clone()).collect());
        let table = sources::open_content(Content::copied("the collection", bytes, &job)?, &options, &job)?;
        let schema = table.schema();
        if table.has_bare_values() {
            return exec_err!("each record must be a JSON object with at least one field");
        }
        check_size(
            table
                .rows()
                .unwrap_or(0)
                .saturating_mul(schema.flattened_fields().len().max(self.columns.len()) as u64),
        )?;
        let mut batches = Vec::new();
        for piece in table.pieces() {
            batches.extend(table.read(&piece)?.collect::<Result<Vec<_>>>()?);
        }
        Ok(if batches.len() == 1 { batches.remove(0) } else { concat_batches(&schema, &batches)? })
    }
}

fn fit(values: &ArrayRef, known: &FieldRef) -> (FieldRef, ArrayRef) {
    let (found, wanted) = (values.data_type(), known.data_type());
    let fitted = match wanted {
        _ if found == wanted => return (Arc::clone(known), Arc::clone(values)),
        DataType::Null => None,
        _ if values.logical_null_count() == values.len() => Some(new_null_array(wanted, values.len())),
        _ if found.is_numeric() && wanted.is_numeric() => {
            let is_kept =
                |fitted: &ArrayRef| arrow::compute::cast(fitted, found).is_ok_and(|back| *back == **values);
            convert(values, known).ok().filter(is_kept)
        }
        _ => widen(found, wanted).filter(|wide| wide == wanted).and_then(|_| convert(values, known).ok()),
    };
    let values = fitted.unwrap_or_else(|| Arc::clone(values));
    (Arc::new(Field::new(known.name(), values.data_type().clone(), true)), values)
}

fn check_size(values: u64) -> Result<()> {
    match values > limits::COLLECTION_VALUES {
        true => {
            exec_err!("the collection has more than {} values; send it in parts", limits::COLLECTION_VALUES)
        }
        false => Ok(()),
    }
}

/// Arrow's reader sets aside as much memory as a stream says that it needs.
fn check_stream(mut rest: &[u8]) -> Result<()> {
    let (damaged, mut values) = (|| exec_datafusion_err!("this is not a whole Arrow IPC stream"), 0_u64);
    while !rest.is_empty() {
        let (length, after) =
            rest.strip_prefix(&[0xFF; 4]).and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
        let (header, after) =
            after.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(damaged)?;
        if header.is_empty() {
            break;
        }
        let message = arrow::ipc::root_as_message(header).map_err(|_| damaged())?;
        if let Some(batch) =
            message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data())
        {
            if batch.compression().is_some() {
                return exec_err!("a collection cannot be compressed");
            }
            let lengths =
                batch.nodes().into_iter().flatten().map(|node| node.length()).chain([batch.length()]);
            values = lengths.fold(values, |sum, length| sum.saturating_add(length as u64));
        }
        rest = after.get(message.bodyLength() as usize..).ok_or_else(damaged)?;
    }
    check_size(values)
}
