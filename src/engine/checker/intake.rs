//! Reads a collection as a file of it would be read, and fits it to the suite's columns.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, StringViewArray, StructArray};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::Checker;
use super::fitting::{Misfits, fit_all, text_paths};
use crate::error::Error;
use crate::job::{Job, without_panic};
use crate::limits;
use crate::plans::{ROW_NUMBER, batch_of};
use crate::sources::{self, Content, ERROR_COLUMN, Format, ReadOptions, error_field};
use crate::writers::json;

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
    /// Values take the types of the suite's columns. One that cannot becomes NULL, and its record fails the check
    /// `readable_rows`. In JSON, a field that no record has is NULL. This blocks, and must be called inside the Tokio runtime.
    pub fn read(&self, bytes: &[u8], encoding: Encoding) -> Result<RecordBatch, Error> {
        let read = || {
            let (records, mut misfits) = (StructArray::from(self.parse(bytes, encoding)?), Misfits::new());
            if let Some(reserved) =
                [ROW_NUMBER, ERROR_COLUMN].iter().find(|name| records.column_by_name(name).is_some())
            {
                return exec_err!("the name `{reserved}` is reserved");
            }
            let mut columns = fit_all(&records, &self.columns, encoding == Encoding::Json, &mut misfits)?;
            // No check can be about these, and they could differ from one collection to the next in any way.
            let is_stray = |field: &FieldRef| {
                self.has_table && field.data_type().is_nested() && self.columns.find(field.name()).is_none()
            };
            for (field, values) in columns.iter_mut().filter(|(field, _)| is_stray(field)) {
                (*field, *values) = (
                    Arc::new(Field::new(field.name(), DataType::Utf8, true)),
                    Arc::new(json::as_texts(values)?),
                );
            }
            if !misfits.is_empty() {
                let mut reasons = vec![Vec::new(); records.len()];
                misfits.into_iter().for_each(|(row, why)| reasons[row].push(why));
                let reasons = reasons.iter().map(|own| (!own.is_empty()).then(|| own.join("; ")));
                columns.push((Arc::new(error_field()), Arc::new(reasons.collect::<StringViewArray>())));
            }
            let (fields, columns): (Vec<_>, _) = columns.into_iter().unzip();
            batch_of(&Arc::new(Schema::new(fields)), columns, records.len())
        };
        // The options of a reader are of no use to the sender.
        without_panic(read).map_err(|error| {
            Error::new(Error::from(error).to_string().split("; read_csv").next().unwrap_or_default())
        })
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
        let mut texts = Vec::new();
        self.columns.iter().for_each(|field| text_paths(field.name(), field.data_type(), &mut texts));
        let options = ReadOptions::of_collection(format, texts);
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
        if header.is_empty() && !after.is_empty() {
            return exec_err!("there is more after the end of the Arrow stream");
        } else if header.is_empty() {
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
