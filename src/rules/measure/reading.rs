//! What one measurement found in one group, and its form as a row.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, RecordBatch, StringArray, UInt64Array,
};
use arrow::datatypes::{Float64Type, UInt64Type};
use assay_udfs::values::{is_text, spellings};
use datafusion::common::Result;

/// The characters of a value that a message shows.
const SHOWN_CHARACTERS: usize = 120;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reading {
    /// The measurement's place in its plan.
    pub measurement: usize,
    pub group_key: Option<String>,
    pub rows: u64,
    pub failed: u64,
    /// The rows, or else the aggregates, that are NULL.
    pub unknown: u64,
    /// The value of a condition on aggregates.
    pub holds: Option<bool>,
    pub metric: Option<f64>,
    pub min_allowed: Option<f64>,
    pub max_allowed: Option<f64>,
    /// Some offending values, or the values of the aggregates.
    pub detail: Option<String>,
    /// Why the measurement could not be taken.
    pub error: Option<String>,
}

impl Reading {
    pub(super) fn batch(readings: &[Self]) -> Result<RecordBatch> {
        let text = |cell: fn(&Self) -> &Option<String>| {
            Arc::new(readings.iter().map(cell).collect::<StringArray>()) as ArrayRef
        };
        let count = |cell: fn(&Self) -> u64| {
            Arc::new(UInt64Array::from_iter_values(readings.iter().map(cell))) as ArrayRef
        };
        let number = |cell: fn(&Self) -> Option<f64>| {
            Arc::new(readings.iter().map(cell).collect::<Float64Array>()) as ArrayRef
        };
        let columns = [
            ("measurement", count(|row| row.measurement as u64)),
            ("group_key", text(|row| &row.group_key)),
            ("rows", count(|row| row.rows)),
            ("failed", count(|row| row.failed)),
            ("unknown", count(|row| row.unknown)),
            ("holds", Arc::new(readings.iter().map(|row| row.holds).collect::<BooleanArray>())),
            ("metric", number(|row| row.metric)),
            ("min_allowed", number(|row| row.min_allowed)),
            ("max_allowed", number(|row| row.max_allowed)),
            ("detail", text(|row| &row.detail)),
            ("error", text(|row| &row.error)),
        ];
        Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))?)
    }

    /// The rows of a batch that a `Measure` plan gave.
    pub fn all_in(batch: &RecordBatch) -> impl Iterator<Item = Self> {
        (0..batch.num_rows()).map(|row| {
            let cell = |name: &str| Some(&batch[name]).filter(|column| column.is_valid(row));
            let text = |name| cell(name).map(|column| column.as_string::<i32>().value(row).to_owned());
            let count = |name: &str| batch[name].as_primitive::<UInt64Type>().value(row);
            let number = |name| cell(name).map(|column| column.as_primitive::<Float64Type>().value(row));
            Self {
                measurement: count("measurement") as usize,
                group_key: text("group_key"),
                rows: count("rows"),
                failed: count("failed"),
                unknown: count("unknown"),
                holds: cell("holds").map(|column| column.as_boolean().value(row)),
                metric: number("metric"),
                min_allowed: number("min_allowed"),
                max_allowed: number("max_allowed"),
                detail: text("detail"),
                error: text("error"),
            }
        })
    }
}

/// Each value as a message shows it: text in quotes, so that spaces can be seen.
pub(super) fn show(values: &ArrayRef) -> Result<Vec<String>> {
    let is_text = is_text(values.data_type());
    Ok(spellings(values)?
        .iter()
        .map(|value| value.as_ref().map_or("NULL".into(), |value| show_one(value, is_text)))
        .collect())
}

pub(super) fn show_one(value: &str, is_text: bool) -> String {
    let (quote, shown) = (if is_text { "'" } else { "" }, crate::mask::excerpt(value, SHOWN_CHARACTERS));
    format!("{quote}{shown}{}{quote}", if shown.len() < value.len() { "…" } else { "" })
}

/// One value by itself, and several in parentheses.
pub(super) fn tuple(parts: &[impl std::borrow::Borrow<str>]) -> String {
    if parts.len() == 1 { parts.join("") } else { format!("({})", parts.join(", ")) }
}
