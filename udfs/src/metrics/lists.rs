//! The lists of `{value, count, percent}` that several metrics return.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion_common::Result;

use super::{counts, numbers, percent};

fn entry_fields() -> Fields {
    let fields = [("value", DataType::Utf8), ("count", DataType::Int64), ("percent", DataType::Float64)];
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

fn item_field() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(entry_fields()), true))
}

pub fn data_type() -> DataType {
    DataType::List(item_field())
}

/// One list for each group, with values of type `V` that are spelt together at the end.
#[derive(Debug)]
pub struct Lists<V> {
    values: Vec<V>,
    counts: Vec<u64>,
    percents: Vec<Option<f64>>,
    lengths: Vec<Option<usize>>,
}

impl<V> Lists<V> {
    pub fn new() -> Self {
        Self { values: Vec::new(), counts: Vec::new(), percents: Vec::new(), lengths: Vec::new() }
    }

    /// Adds a list whose percentages are of `rows`.
    pub fn push(&mut self, entries: impl IntoIterator<Item = (V, u64)>, rows: u64) {
        let start = self.values.len();
        for (value, count) in entries {
            self.values.push(value);
            self.counts.push(count);
            self.percents.push(percent(count, rows));
        }
        self.lengths.push(Some(self.values.len() - start));
    }

    pub fn push_null(&mut self) {
        self.lengths.push(None);
    }

    pub fn finish_with(self, spell: impl FnOnce(Vec<V>) -> Result<ArrayRef>) -> Result<ArrayRef> {
        let columns =
            vec![spell(self.values)?, counts(self.counts.into_iter().map(Some)), numbers(self.percents)];
        let entries = StructArray::try_new(entry_fields(), columns, None)?;
        let offsets = OffsetBuffer::from_lengths(self.lengths.iter().map(|length| length.unwrap_or(0)));
        let nulls: NullBuffer = self.lengths.iter().map(Option::is_some).collect();
        Ok(Arc::new(ListArray::try_new(item_field(), offsets, Arc::new(entries), Some(nulls))?))
    }
}

impl<V: AsRef<str>> Lists<V> {
    pub fn finish(self) -> Result<ArrayRef> {
        self.finish_with(|values| Ok(Arc::new(StringArray::from_iter_values(values))))
    }
}
