//! Files, globs and folders as tables.
//!
//! `listing` finds the files; a format opens each as a [`DataFile`] that is read in pieces;
//! `table` joins them by column name; `scan` reads the pieces in parallel. For Delta and Iceberg, `managed`
//! does the listing. `lake` finds the tables under a root.

mod cloud;
#[cfg(feature = "cluster")]
mod cluster;
mod content;
mod format;
mod ipc;
mod lake;
mod layout;
mod listing;
mod managed;
mod options;
mod parquet;
mod pruning;
mod scan;
mod table;
mod text;
mod widen;

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Fields;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use rayon::prelude::*;

pub use content::{Content, StandardInput};
pub use format::Format;
pub use lake::{Dataset, discover};
pub use layout::date_in_path;
pub use listing::{Listed, NULL_PARTITION, is_hidden, list};
pub use options::ReadOptions;
pub use scan::FileScanExec;
pub use table::files_read_by;
pub use table::{FileTable, Piece};
pub use text::{ERROR_COLUMN, error_field, is_error_column};
pub use widen::{convert, distinct_field_names, distinct_names, places_among, usual, widen};
#[cfg(feature = "cluster")]
pub use {
    cluster::{SentFile, bytes_on_cluster, can_be_reread},
    scan::split_evenly,
};

use crate::error::Error;
use crate::job::{Job, without_panic};

/// The name of the table of the store's own files.
pub const STORED_RESULTS: &str = "assay.results";
/// The rows in a batch, at most.
const BATCH_ROWS: usize = 8192;

/// Opens the files that `paths` name as one table. Text formats are read through, for their types.
pub fn open(paths: &[String], options: &ReadOptions, stdin: &StandardInput, job: &Job) -> Result<FileTable> {
    open_listed(paths.join(", "), list(paths, options.format, stdin, job)?, options, job)
}

/// The same, for Parquet files that have been found already.
pub fn open_parquet(name: &str, contents: Vec<Content>, job: &Job) -> Result<FileTable> {
    let listed = contents.into_iter().map(|content| Listed::new(content, Some(Format::Parquet), "".as_ref()));
    open_listed(name.into(), listed.collect(), &ReadOptions::default(), job)
}

/// The same, for bytes that are at hand.
pub fn open_content(content: Content, options: &ReadOptions, job: &Job) -> Result<FileTable> {
    open_listed(content.name().into(), vec![Listed::new(content, options.format, "".as_ref())], options, job)
}

pub fn open_listed(
    name: String,
    mut listed: Vec<Listed>,
    options: &ReadOptions,
    job: &Job,
) -> Result<FileTable> {
    let format = listing::settle_format(&mut listed, job)?;
    let mut contents: Vec<Content> = listed.iter().map(|file| file.content.clone()).collect();
    let files = match format {
        Format::Parquet => {
            Content::fetch_ends(contents.iter_mut(), content::END_BYTES)
                .map_err(|error| in_file(&name, error.into()))?;
            let open = |(content, file): (&Content, &Listed)| {
                with_name(content, || match &file.managed {
                    Some(managed) => (managed.open)(content),
                    None => Ok(Arc::new(parquet::ParquetFile::open(content)?) as _),
                })
            };
            contents
                .par_iter()
                .zip(&listed)
                .map(open)
                .collect::<Vec<_>>()
                .into_iter()
                .collect::<Result<_>>()?
        }
        Format::Arrow => each_file(&contents, |content| Ok(Arc::new(ipc::ArrowFile::open(content)?) as _))?,
        Format::Csv | Format::Xlsx => text::csv::open(&contents, format, options, job)?,
        Format::Json => text::json::open(&contents, options, job)?,
    };
    FileTable::new(name, format, listed, files, options.origin, job)
}

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// One opened file, made of pieces that can be read independently.
trait DataFile: Debug + Send + Sync {
    fn fields(&self) -> &Fields;

    fn pieces(&self) -> usize;

    /// The rows of a piece, if they are known without reading it.
    fn rows(&self, piece: usize) -> Option<u64>;

    /// About how many bytes reading those columns of a piece takes.
    fn bytes(&self, piece: usize, columns: &[usize]) -> u64;

    /// `columns` are places in [`DataFile::fields`], in rising order.
    fn read(self: Arc<Self>, piece: usize, columns: &[usize]) -> Result<Batches>;

    /// Whether its records are not objects, and so were put in a column of their own.
    fn has_bare_values(&self) -> bool {
        false
    }

    /// `None` if only this machine can read it.
    #[cfg(feature = "cluster")]
    fn recipe(&self, _pieces: &[usize]) -> Option<cluster::Recipe> {
        None
    }

    /// For each piece, bounds on a column's values that are safe to skip pieces by.
    fn bounds(&self, _column: usize) -> Option<Bounds> {
        None
    }
}

struct Bounds {
    least: ArrayRef,
    greatest: ArrayRef,
}

/// Works on every file in parallel. The error is that of the first bad file, and names it.
fn each_file<T: Send>(contents: &[Content], work: impl Fn(&Content) -> Result<T> + Sync) -> Result<Vec<T>> {
    contents
        .par_iter()
        .map(|content| with_name(content, || work(content)))
        .collect::<Vec<_>>()
        .into_iter()
        .collect()
}

fn with_name<T>(content: &Content, work: impl FnOnce() -> Result<T>) -> Result<T> {
    without_panic(work).map_err(|error| in_file(content.name(), error))
}

pub fn in_file(name: &str, error: DataFusionError) -> DataFusionError {
    exec_datafusion_err!("cannot read '{name}': {}", Error::from(error))
}

fn in_batches(rows: Result<RecordBatch>) -> Batches {
    match rows {
        Ok(rows) => Box::new(
            (0..rows.num_rows())
                .step_by(BATCH_ROWS)
                .map(move |start| Ok(rows.slice(start, BATCH_ROWS.min(rows.num_rows() - start)))),
        ),
        Err(error) => Box::new([Err(error)].into_iter()),
    }
}
