//! Reads rows into one sketch for each version.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::SchemaRef;
use assay_udfs::Placeholders;
use assay_udfs::values::{Kind, OwnedValue, spellings};
use datafusion::common::{Result, exec_err};
use datafusion::physical_plan::PhysicalExpr;
use hashbrown::HashMap;
use rayon::prelude::*;

use super::sketch::{Manner, Sketch};
use crate::error::Explained;
use crate::job::{Job, without_panic};
use crate::limits;
use crate::mask::masked_text;
use crate::sources::{self, Content, Listed, ReadOptions};

/// Rows are sketched together up to these limits. Within them, distinct values are counted exactly.
const MOST_ROWS: usize = 256 << 10;
const MOST_CELLS: usize = 4 << 20;
const MOST_BYTES: usize = 256 << 20;

/// From an object store, this many files are asked for at once, and this much of each.
pub const FETCHED_FILES: usize = 32;
const FETCHED_BYTES: u64 = 1 << 20;

/// Plans `VERSIONED BY` for a file's columns.
pub type VersionPlanner<'a> = dyn Fn(&SchemaRef) -> Result<Versioning> + Sync + 'a;

/// A file, with the version that its path gives it.
pub type Unread = (Listed, Option<String>);

/// `None` has the rows whose version is NULL.
pub type ByVersion = BTreeMap<Option<String>, Sketch>;

/// What says which version a row is of.
#[derive(Clone)]
pub enum Versioning {
    Fixed(Option<String>),
    ByRow(Arc<dyn PhysicalExpr>),
}

pub struct Sketcher {
    versioning: Versioning,
    manner: Manner,
    pending: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    sketches: ByVersion,
}

impl Sketcher {
    pub fn new(schema: &SchemaRef, versioning: Versioning, placeholders: &Placeholders) -> Self {
        Self::with(schema, versioning, Manner { placeholders: placeholders.clone(), ..Manner::default() })
    }

    /// It starts with an empty batch, so that a table with no rows still has its columns.
    fn with(schema: &SchemaRef, versioning: Versioning, manner: Manner) -> Self {
        let pending = vec![RecordBatch::new_empty(Arc::clone(schema))];
        Self { versioning, manner, pending, rows: 0, bytes: 0, sketches: ByVersion::new() }
    }

    pub fn add(&mut self, batch: RecordBatch) -> Result<()> {
        (self.rows, self.bytes) = (self.rows + batch.num_rows(), self.bytes + batch.get_array_memory_size());
        let is_full =
            self.rows >= MOST_ROWS.min(MOST_CELLS / batch.num_columns().max(1)) || self.bytes >= MOST_BYTES;
        self.pending.push(batch);
        if is_full { self.flush() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<ByVersion> {
        self.flush().map(|()| self.sketches)
    }

    fn flush(&mut self) -> Result<()> {
        let Some(last) = self.pending.last() else { return Ok(()) };
        let batch = concat_batches(last.schema_ref(), &self.pending)?;
        (self.pending, self.rows, self.bytes) = (Vec::new(), 0, 0);
        let sketch = |(version, rows): (Option<String>, Vec<u32>)| {
            let rows = if rows.len() == batch.num_rows() {
                batch.clone()
            } else {
                take_record_batch(&batch, &UInt32Array::from(rows))?
            };
            Ok(ByVersion::from([(version, Sketch::of(&rows, &self.manner)?)]))
        };
        let new = match &self.versioning {
            Versioning::Fixed(version) => {
                ByVersion::from([(version.clone(), Sketch::of(&batch, &self.manner)?)])
            }
            Versioning::ByRow(version) => rows_by_version(version, &batch)?
                .into_iter()
                .map(sketch)
                .try_fold(ByVersion::new(), |all, one: Result<_>| merge_versions(all, one?))?,
        };
        self.sketches = merge_versions(std::mem::take(&mut self.sketches), new)?;
        Ok(())
    }
}

fn rows_by_version(
    version: &Arc<dyn PhysicalExpr>,
    batch: &RecordBatch,
) -> Result<Vec<(Option<String>, Vec<u32>)>> {
    let values = version.evaluate(batch)?.into_array(batch.num_rows())?;
    let (mut places, mut groups, mut last) =
        (HashMap::<OwnedValue, usize>::new(), Vec::<Vec<u32>>::new(), None::<(OwnedValue, usize)>);
    Kind::of(values.data_type()).for_each(&values, |row, value| {
        let place = match &last {
            Some((known, place)) if known.borrowed() == value => *place,
            _ => last.insert((value.owned(), *places.entry(value.owned()).or_insert(groups.len()))).1,
        };
        groups.resize(groups.len().max(place + 1), Vec::new());
        groups[place].push(row as u32);
    })?;
    check_count(groups.len())?;
    let unversioned =
        values.logical_nulls().map(|nulls| (!nulls.inner()).set_indices_u32().collect::<Vec<_>>());
    groups.extend(unversioned.filter(|rows| !rows.is_empty()));
    let named = |rows: Vec<u32>| {
        let version = spellings(&values.slice(rows[0] as usize, 1))?.pop().flatten();
        Ok((version.map(|version| masked_text(&version).into_owned()), rows))
    };
    groups.into_iter().map(named).collect()
}

pub fn merge_versions(mut all: ByVersion, more: ByVersion) -> Result<ByVersion> {
    for (version, sketch) in more {
        let merged = match all.remove(&version) {
            Some(known) => known.merge(sketch),
            None => sketch,
        };
        all.insert(version, merged);
    }
    check_count(all.len()).map(|()| all)
}

fn check_count(versions: usize) -> Result<()> {
    match versions > limits::VERSIONS {
        true => exec_err!("VERSIONED BY gives more than {} versions", limits::VERSIONS)
            .help(Some("for the day of a timestamp, write VERSIONED BY placed_at::DATE".into())),
        false => Ok(()),
    }
}

/// `by_row` comes before the version that each file has.
pub fn sketch_files(
    files: &[Unread],
    options: &ReadOptions,
    placeholders: &Placeholders,
    by_row: Option<&VersionPlanner>,
    job: &Job,
) -> Result<Vec<ByVersion>> {
    let read = |(file, version): Unread| {
        let (bytes, fixed) = (file.content.len(), |_: &SchemaRef| Ok(Versioning::Fixed(version.clone())));
        let sketches = match file.is_blank() {
            true => ByVersion::from_iter(by_row.is_none().then(|| (version.clone(), Sketch::default()))),
            false => sketch_file(file, options, placeholders, by_row.unwrap_or(&fixed), job)?,
        };
        job.progress.advance(bytes);
        Ok(sketches)
    };
    let mut all: Vec<Result<ByVersion>> = Vec::new();
    for files in files.chunks(FETCHED_FILES) {
        let mut fetched = files.to_vec();
        Content::fetch_ends(fetched.iter_mut().map(|(file, _)| &mut file.content), FETCHED_BYTES)?;
        all.par_extend(fetched.into_par_iter().map(read));
    }
    all.into_iter().collect()
}

/// A file is opened by itself, so that its sketch depends on no other.
fn sketch_file(
    file: Listed,
    options: &ReadOptions,
    placeholders: &Placeholders,
    versioning: impl FnOnce(&SchemaRef) -> Result<Versioning>,
    job: &Job,
) -> Result<ByVersion> {
    let (name, partition_columns) =
        (file.content.name().to_owned(), file.partition.iter().map(|(key, _)| key.clone()).collect());
    job.workspace.check_running()?;
    let table = sources::open_listed(name.clone(), vec![file], options, job)?;
    let schema = datafusion::catalog::TableProvider::schema(&table);
    let manner = Manner {
        placeholders: placeholders.clone(),
        has_inferred_types: table.has_inferred_types(),
        partition_columns,
    };
    let (versioning, pieces) = (versioning(&schema)?, table.pieces());
    let sketch = |pieces: &[sources::Piece]| {
        let mut sketcher = Sketcher::with(&schema, versioning.clone(), manner.clone());
        for piece in pieces {
            job.workspace.check_running()?;
            without_panic(|| table.read(piece)?.try_for_each(|batch| sketcher.add(batch?)))
                .map_err(|error| sources::in_file(&name, error))?;
        }
        sketcher.finish()
    };
    match pieces.is_empty() {
        true => sketch(&[]),
        false => pieces.par_chunks(4).map(sketch).try_reduce(ByVersion::new, merge_versions),
    }
}

/// The date in each file's path, if most have one. A stray file must not cost a dataset its versions.
pub fn dates_of(files: &[Listed]) -> Option<Vec<Option<String>>> {
    let dates: Vec<Option<String>> = files.iter().map(|file| sources::date_in_path(&file.below)).collect();
    (2 * dates.iter().flatten().count() > files.len()).then_some(dates)
}
