//! Writes batches in one of the formats for programs.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use datafusion::common::Result;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{csv, json};
use crate::error::Error;

/// Readers split their work by row group, and a writer holds one in memory.
const ROW_GROUP_ROWS: usize = 128 << 10;

/// A format that rows can be written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileFormat {
    /// With Snappy compression.
    Parquet,
    /// With a header. NULL is an empty field, and empty text is `""`.
    Csv,
    /// As CSV, with tabs.
    Tsv,
    /// One array of objects.
    Json,
    /// One object a line.
    JsonLines,
    /// An IPC stream.
    Arrow,
}

impl FileFormat {
    /// The format with that extension.
    pub fn named(name: &str) -> Result<Self, Error> {
        Ok(match name.to_lowercase().as_str() {
            "parquet" => Self::Parquet,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonLines,
            "arrows" => Self::Arrow,
            _ => {
                return Err(Error::new(format!(
                    "`{name}` is not a format to write; they are parquet, csv, tsv, json, jsonl and arrows"
                )));
            }
        })
    }

    /// The format that a path's extension names.
    pub fn of_path(path: &Path) -> Result<Self, Error> {
        Self::named(&path.extension().unwrap_or_default().to_string_lossy()).map_err(|_| {
            Error::new(format!(
                "cannot tell the format of '{}'; end it with .parquet, .csv, .tsv, .json, .jsonl or .arrows",
                path.display()
            ))
        })
    }
}

/// Writes one result to a stream of bytes.
pub struct Writer<W: Write + Send> {
    state: State<W>,
}

enum State<W: Write + Send> {
    Parquet(Box<ArrowWriter<W>>),
    Arrow(Box<StreamWriter<W>>),
    Csv(W, csv::Style),
    Json { out: W, is_array: bool, has_rows: bool },
}

impl<W: Write + Send> Writer<W> {
    /// With `guard_formulas`, CSV text that a spreadsheet would run gets a leading apostrophe.
    pub fn new(
        mut out: W,
        format: FileFormat,
        schema: &SchemaRef,
        guard_formulas: bool,
    ) -> Result<Self, Error> {
        let state = match format {
            FileFormat::Parquet => State::Parquet(Box::new(parquet_writer(out, schema)?)),
            FileFormat::Arrow => {
                State::Arrow(Box::new(StreamWriter::try_new(out, schema).map_err(std::io::Error::other)?))
            }
            FileFormat::Csv | FileFormat::Tsv => {
                let style = csv::Style {
                    delimiter: if format == FileFormat::Tsv { '\t' } else { ',' },
                    guard_formulas,
                };
                out.write_all(style.header(schema).as_bytes())?;
                State::Csv(out, style)
            }
            FileFormat::Json | FileFormat::JsonLines => {
                State::Json { out, is_array: format == FileFormat::Json, has_rows: false }
            }
        };
        Ok(Self { state })
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        match &mut self.state {
            State::Parquet(writer) => {
                writer.write(batch).map_err(datafusion::error::DataFusionError::from)?
            }
            State::Arrow(writer) => {
                writer.write(&crate::plans::compact(batch)?).map_err(std::io::Error::other)?
            }
            State::Csv(out, style) => out.write_all(style.rows(batch)?.as_bytes())?,
            State::Json { out, is_array, has_rows } => {
                let mut bytes = Vec::new();
                json::for_each_row(batch, |row| {
                    let (before, after): (&[u8], &[u8]) = match (*is_array, std::mem::replace(has_rows, true))
                    {
                        (false, _) => (b"", b"\n"),
                        (true, false) => (b"[\n", b""),
                        (true, true) => (b",\n", b""),
                    };
                    [before, row, after].into_iter().for_each(|part| bytes.extend_from_slice(part));
                })?;
                out.write_all(&bytes)?;
            }
        }
        Ok(())
    }

    /// Adds to a Parquet file's footer.
    pub(crate) fn note(&mut self, key: &str, value: String) {
        if let State::Parquet(writer) = &mut self.state {
            writer.append_key_value_metadata(parquet::file::metadata::KeyValue::new(key.into(), value));
        }
    }

    /// The stream that is being written to.
    pub fn get_ref(&self) -> &W {
        match &self.state {
            State::Parquet(writer) => writer.inner(),
            State::Arrow(writer) => writer.get_ref(),
            State::Csv(out, _) | State::Json { out, .. } => out,
        }
    }

    /// Ends the result, and gives the stream back.
    pub fn finish(self) -> Result<W, Error> {
        let mut out = match self.state {
            State::Parquet(writer) => {
                writer.into_inner().map_err(datafusion::error::DataFusionError::from)?
            }
            State::Arrow(writer) => writer.into_inner().map_err(std::io::Error::other)?,
            State::Csv(out, _) | State::Json { out, is_array: false, .. } => out,
            State::Json { mut out, has_rows, .. } => {
                out.write_all(if has_rows { b"\n]\n" } else { b"[]\n" }).map(|()| out)?
            }
        };
        out.flush()?;
        Ok(out)
    }
}

fn parquet_writer<W: Write + Send>(out: W, schema: &SchemaRef) -> Result<ArrowWriter<W>> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
    let mut properties = properties.build();
    let stated = Schema::new(schema.fields().iter().map(without_views).collect::<Vec<_>>());
    add_encoded_arrow_schema_to_metadata(&stated, &mut properties);
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(out, Arc::clone(schema), options)?)
}

/// The file asks for plain strings, since many readers do not know Arrow's views.
fn without_views(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::List(item) => DataType::List(without_views(item)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(without_views).collect()),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
