//! Reads the rows of our own results by the names of their columns.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};

/// One row of a result whose columns are known.
#[derive(Clone, Copy)]
pub struct Row<'a>(pub &'a RecordBatch, pub usize);

impl<'a> Row<'a> {
    pub fn all(batch: &'a RecordBatch) -> impl Iterator<Item = Self> + Clone {
        (0..batch.num_rows()).map(move |row| Self(batch, row))
    }

    pub fn text(self, column: &str) -> Option<&'a str> {
        self.0
            .column_by_name(column)?
            .as_string_opt::<i32>()
            .filter(|texts| texts.is_valid(self.1))
            .map(|texts| texts.value(self.1))
    }

    pub fn number(self, column: &str) -> Option<f64> {
        let column = self.0.column_by_name(column).filter(|column| column.is_valid(self.1))?;
        if let Some(numbers) = column.as_primitive_opt::<Float64Type>() {
            return Some(numbers.value(self.1));
        }
        let number = cast(&column.slice(self.1, 1), &DataType::Float64).ok()?;
        number.as_primitive::<Float64Type>().iter().next().flatten()
    }

    /// The value, count and percent of each entry of a list.
    pub fn entries(self, column: &str) -> Vec<(String, f64, f64)> {
        let Some(lists) = self.0.column_by_name(column).filter(|lists| lists.is_valid(self.1)) else {
            return Vec::new();
        };
        let entries = RecordBatch::from(lists.as_list::<i32>().value(self.1).as_struct());
        let entry = |entry: Row| {
            Some((
                entry.text("value")?.into(),
                entry.number("count")?,
                entry.number("percent").unwrap_or(0.0),
            ))
        };
        Row::all(&entries).filter_map(entry).collect()
    }
}
