//! The rows that `compare` gives.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StringArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use assay_udfs::counting::record::damaged;
use assay_udfs::values::Kind;
use datafusion::common::Result;

use super::Counts;
use super::codec::{Cell, KeyPart};
use super::columns::Columns;
use super::merge::{Merged, Merger};
use crate::error::Error;
use crate::sources::distinct_names;

/// The values of the column `diff`.
const KINDS: [&str; 3] = ["changed", "only_left", "only_right"];

fn change_fields() -> Fields {
    ["column_name", "left", "right"].into_iter().map(|name| Field::new(name, DataType::Utf8, true)).collect()
}

fn change_item() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(change_fields()), true))
}

/// The key, `diff` and `changes`. A key column with one of those two names gets `_2`.
pub fn schema(columns: &Columns) -> SchemaRef {
    let names: Vec<String> = ["diff", "changes"]
        .into_iter()
        .chain(columns.key.iter().map(|pair| pair.name.as_str()))
        .map(String::from)
        .collect();
    let key = distinct_names(&names)
        .into_iter()
        .skip(2)
        .zip(&columns.key)
        .map(|(name, pair)| Field::new(name, pair.conversion.data_type().clone(), true));
    let own = [
        Field::new("diff", DataType::Utf8, false),
        Field::new("changes", DataType::List(change_item()), false),
    ];
    Arc::new(Schema::new(key.chain(own).collect::<Fields>()))
}

/// How the columns that are not in the key lie among a row's cells.
pub struct Layout {
    pub kinds: Vec<Kind>,
    /// For each column, the place of its value, and of its misfit if it can have one.
    pub cells: Vec<(usize, Option<usize>)>,
}

impl Layout {
    pub fn new(columns: &Columns) -> Self {
        let (mut kinds, mut cells) = (Vec::new(), Vec::new());
        for conversion in columns.values.iter().map(|pair| &pair.conversion) {
            cells.push((kinds.len(), conversion.has_misfits.then_some(kinds.len() + 1)));
            kinds.push(Kind::of(conversion.data_type()));
            kinds.extend(conversion.has_misfits.then(|| Kind::of(&DataType::Utf8View)));
        }
        Self { kinds, cells }
    }
}

/// Counts the differences of one range of keys, and builds their rows.
pub struct Differences<'a> {
    merger: &'a Merger,
    pub counts: Counts,
    changes_by_column: Vec<u64>,
    key: Vec<Vec<KeyPart>>,
    /// For each row, its place in [`KINDS`] and its number of changes.
    rows: Vec<(usize, usize)>,
    built: [usize; 3],
    /// For each change, its column, and where each side's value is in `shown`.
    changes: Vec<(usize, [(usize, usize); 2])>,
    /// The values to spell, by their place among the cells.
    shown: Vec<Vec<Cell<'a>>>,
}

impl<'a> Differences<'a> {
    pub fn new(merger: &'a Merger) -> Self {
        Self {
            merger,
            counts: Counts::default(),
            changes_by_column: vec![0; merger.columns.values.len()],
            key: vec![Vec::new(); merger.columns.key.len()],
            rows: Vec::new(),
            built: [0; 3],
            changes: Vec::new(),
            shown: vec![Vec::new(); merger.layout.kinds.len()],
        }
    }

    /// How many rows it will give.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    fn wants(&self, kind: usize) -> bool {
        self.merger.examples.is_none_or(|examples| self.built[kind] < examples)
    }

    fn add_row(&mut self, key: &[u8], kind: usize, changes: usize) -> Result<()> {
        if self.wants(kind) {
            self.built[kind] += 1;
            self.rows.push((kind, changes));
            self.merger.decoder.key(key, &mut self.key).ok_or_else(damaged)?;
        }
        Ok(())
    }

    pub fn add_unpaired(&mut self, key: &[u8], on_left: usize, on_right: usize) -> Result<()> {
        self.counts.only_left += on_left as u64;
        self.counts.only_right += on_right as u64;
        std::iter::repeat_n(1, on_left)
            .chain(std::iter::repeat_n(2, on_right))
            .try_for_each(|kind| self.add_row(key, kind, 0))
    }

    /// Two rows that are partners, whether or not they differ.
    pub fn add_pair(&mut self, key: &[u8], left: &[Cell<'a>], right: &[Cell<'a>]) -> Result<()> {
        let (is_wanted, mut changes) = (self.wants(0), 0);
        for (column, places) in self.merger.changed(left, right) {
            self.changes_by_column[column] += 1;
            changes += 1;
            if is_wanted {
                let show = |(row, place): (&[Cell<'a>], usize)| {
                    self.shown[place].push(row[place]);
                    (place, self.shown[place].len() - 1)
                };
                let values = [(left, places[0]), (right, places[1])].map(show);
                self.changes.push((column, values));
            }
        }
        *if changes == 0 { &mut self.counts.equal } else { &mut self.counts.changed } += 1;
        if changes == 0 { Ok(()) } else { self.add_row(key, 0, changes) }
    }

    pub fn finish(self) -> Result<Merged> {
        let Merger { columns, decoder, .. } = self.merger;
        let spelt = decoder
            .values
            .iter()
            .zip(&self.shown)
            .map(|(kind, cells)| kind.spell(cells.iter().map(|cell| cell.value())));
        let spelt: Vec<ArrayRef> =
            spelt.chain([Ok(Arc::new(StringArray::new_null(0)) as _)]).collect::<Result<_>>()?;
        let spelt: Vec<&dyn Array> = spelt.iter().map(AsRef::as_ref).collect();
        let side = |side: usize| {
            interleave(&spelt, &self.changes.iter().map(|change| change.1[side]).collect::<Vec<_>>())
        };
        let names =
            StringArray::from_iter_values(self.changes.iter().map(|change| &columns.values[change.0].name));
        let changes = StructArray::try_new(change_fields(), vec![Arc::new(names), side(0)?, side(1)?], None)?;

        let key = decoder
            .key
            .iter()
            .zip(&self.key)
            .map(|(kind, parts)| kind.array(parts.iter().map(KeyPart::value)));
        let mut arrays: Vec<ArrayRef> = key.collect::<Result<_>>()?;
        arrays.push(Arc::new(StringArray::from_iter_values(self.rows.iter().map(|row| KINDS[row.0]))));
        arrays.push(Arc::new(ListArray::try_new(
            change_item(),
            OffsetBuffer::from_lengths(self.rows.iter().map(|row| row.1)),
            Arc::new(changes),
            None,
        )?));
        Ok(Merged {
            rows: RecordBatch::try_new(schema(columns), arrays)?,
            counts: self.counts,
            changes: self.changes_by_column,
        })
    }
}

/// Picks the first few rows of each kind from the result of `compare`.
#[derive(Debug, Clone)]
pub struct Examples {
    wanted: [usize; 3],
}

impl Examples {
    /// For so many each of `changed`, `only_left` and `only_right`.
    pub fn new(of_each_kind: usize) -> Self {
        Self { wanted: [of_each_kind; 3] }
    }

    /// Those that are in the next batch.
    pub fn pick(&mut self, batch: &RecordBatch) -> Result<RecordBatch, Error> {
        let kinds = batch.column_by_name("diff").and_then(|kinds| kinds.as_string_opt::<i32>());
        let is_wanted = |name: Option<&str>| {
            let wanted = &mut self.wanted[KINDS.iter().position(|kind| Some(*kind) == name)?];
            Some(std::mem::replace(wanted, wanted.saturating_sub(1)) > 0)
        };
        let wanted = kinds
            .ok_or_else(|| Error::new("these rows are not from compare"))?
            .iter()
            .map(is_wanted)
            .collect();
        arrow::compute::filter_record_batch(batch, &wanted).map_err(|error| Error::new(error.to_string()))
    }
}
