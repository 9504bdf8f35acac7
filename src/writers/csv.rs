//! Rows as CSV. Arrow's own writer has no nested values, and writes NULL and empty text alike.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use assay_udfs::formats::is_plain_number;
use assay_udfs::values::{as_text, is_text};
use datafusion::common::Result;

use super::json;

#[derive(Debug, Clone, Copy)]
pub struct Style {
    pub delimiter: char,
    pub guard_formulas: bool,
}

impl Style {
    pub fn header(&self, schema: &Schema) -> String {
        let mut line = String::new();
        self.push_row(&mut line, schema.fields().iter().map(|field| (Some(field.name().as_str()), true)));
        line
    }

    pub fn rows(&self, batch: &RecordBatch) -> Result<String> {
        let as_views = |column: &ArrayRef| {
            let texts = if column.data_type().is_nested() {
                Arc::new(json::as_texts(column)?)
            } else {
                as_text(column)?
            };
            Ok((cast(&texts, &DataType::Utf8View)?.as_string_view().clone(), is_text(column.data_type())))
        };
        let (columns, mut lines) =
            (batch.columns().iter().map(as_views).collect::<Result<Vec<_>>>()?, String::new());
        for row in 0..batch.num_rows() {
            self.push_row(
                &mut lines,
                columns
                    .iter()
                    .map(|(texts, is_text)| (texts.is_valid(row).then(|| texts.value(row)), *is_text)),
            );
        }
        Ok(lines)
    }

    /// Each cell comes with whether it is the user's text.
    fn push_row<'a>(&self, out: &mut String, cells: impl Iterator<Item = (Option<&'a str>, bool)>) {
        for (at, (cell, is_text)) in cells.enumerate() {
            out.extend((at > 0).then_some(self.delimiter));
            let Some(text) = cell else { continue };
            let is_formula = text.starts_with(['\t', '\r'])
                || text.trim_start().starts_with(['=', '+', '-', '@']) && !is_plain_number(text);
            let guard = if self.guard_formulas && is_text && is_formula { "'" } else { "" };
            let is_special = |byte: u8| {
                matches!(byte, b'"' | b'\n' | b'\r' | b';' | b'\t') || char::from(byte) == self.delimiter
            };
            if text.is_empty() || text.bytes().any(is_special) || text.trim_ascii().len() < text.len() {
                out.extend(["\"", guard, &text.replace('"', "\"\""), "\""]);
            } else {
                out.extend([guard, text]);
            }
        }
        out.push('\n');
    }
}
