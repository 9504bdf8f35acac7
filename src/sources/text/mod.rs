//! Text formats, whose types come from the whole input.
//!
//! A file is read twice. The survey finds where its pieces start (`pieces`) and gathers what each
//! column could be (`evidence`). The scan then converts the cells (`reading`).

pub mod csv;
mod decode;
mod evidence;
pub mod json;
mod json_shape;
mod numeral;
mod pieces;
mod reading;
mod xlsx;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use datafusion::common::Result;
use indexmap::IndexMap;

use super::ReadOptions;
use super::listing::Listed;
use evidence::{Evidence, Rules};
use reading::{Column, Reading};

/// Says what is wrong with a row, under `bad_rows => 'collect'`.
pub const ERROR_COLUMN: &str = "_error";
const LINE_COLUMN: &str = "_line";
const ERROR_MARK: &str = "assay.bad_rows";

/// Whether a field is the reader's own [`ERROR_COLUMN`], and not data of that name.
pub fn is_error_column(field: &Field) -> bool {
    field.metadata().contains_key(ERROR_MARK)
}

pub fn error_field() -> Field {
    Field::new(ERROR_COLUMN, DataType::Utf8View, true)
        .with_metadata([(ERROR_MARK.to_owned(), String::new())].into())
}

fn line_field() -> Field {
    Field::new(LINE_COLUMN, DataType::Int64, true)
}

/// Each partition key, with its value for every file, typed as a column of text is.
pub fn partition_columns(files: &[Listed]) -> Result<Vec<(String, ArrayRef)>> {
    let mut keys: IndexMap<String, (&String, Vec<Option<&str>>)> = IndexMap::new();
    for (at, file) in files.iter().enumerate() {
        for (key, value) in &file.partition {
            keys.entry(key.to_lowercase()).or_insert_with(|| (key, vec![None; files.len()])).1[at] =
                value.as_deref();
        }
    }
    let rules = Arc::new(Rules::new(&ReadOptions::default()));
    let column = |(key, values): (&String, Vec<Option<&str>>)| {
        let mut evidence = Evidence::default();
        values.iter().flatten().for_each(|value| evidence.add(value, &rules));
        // A float could not be told from its neighbours by a filter, and `1.10` is not `1.1`.
        let reading = Some(evidence.reading(&rules, None).0)
            .filter(|reading| !matches!(reading, Reading::Float { .. }));
        let mut column = Column::new(reading.unwrap_or(Reading::Text), &rules, values.len());
        values.into_iter().try_for_each(|value| column.push(value))?;
        Ok((key.clone(), column.finish()?))
    };
    keys.into_values().map(column).collect()
}

/// The methods of `DataFile`, for a type with `fields`, `pieces` and a method `convert`.
macro_rules! pieces_of_text {
    () => {
        fn fields(&self) -> &arrow::datatypes::Fields {
            &self.fields
        }

        fn pieces(&self) -> usize {
            self.pieces.len()
        }

        fn rows(&self, piece: usize) -> Option<u64> {
            Some(self.pieces[piece].rows)
        }

        fn bytes(&self, piece: usize, _: &[usize]) -> u64 {
            self.pieces[piece].bytes.end - self.pieces[piece].bytes.start
        }

        fn read(self: Arc<Self>, piece: usize, columns: &[usize]) -> Result<$crate::sources::Batches> {
            Ok($crate::sources::in_batches(self.convert(&self.pieces[piece], columns)))
        }
    };
}
use pieces_of_text;
