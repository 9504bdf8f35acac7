//! Table formats. Their folders also hold deleted rows, so the table's own log says which files to read, and how.

mod delta;
#[cfg(feature = "iceberg")]
mod iceberg;
#[cfg(feature = "iceberg")]
mod iceberg_storage;

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{DataFusionError, Result, exec_err, internal_err, plan_datafusion_err};

use super::{Batches, Content, DataFile, Format, Listed, in_file};
use crate::job::{Job, without_panic};
use crate::storage::Location;

pub const ICEBERG_METADATA: &str = ".metadata.json";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TableFormat {
    Delta,
    Iceberg,
    Hudi,
}

type Opener = dyn Fn(&Content) -> Result<Arc<dyn DataFile>> + Send + Sync;

/// What a table's log adds to one of its files.
#[derive(Clone)]
pub struct Managed {
    /// Changes when the file's rows do, as by a deletion or a new schema.
    pub identity: String,
    /// In seconds since 1970.
    pub written: i64,
    pub(super) open: Arc<Opener>,
}

impl fmt::Debug for Managed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.identity)
    }
}

impl Managed {
    fn listed(self, content: Content, below: String) -> Listed {
        Listed { content, below, partition: Vec::new(), format: Some(Format::Parquet), managed: Some(self) }
    }
}

/// What a log says of the table.
struct Snapshot {
    fields: Fields,
    files: Vec<Listed>,
    committed: i64,
}

impl TableFormat {
    /// A folder that may not be listed is none.
    pub fn of(folder: &Location) -> Option<Self> {
        let has = |name| folder.join(name).is_folder().unwrap_or(false);
        let is_described = |files: Vec<(String, u64)>| {
            files.iter().any(|(name, _)| name.ends_with(ICEBERG_METADATA) && !name.contains('/'))
        };
        match () {
            () if has("_delta_log") => Some(Self::Delta),
            () if has(".hoodie") => Some(Self::Hudi),
            () => folder.join("metadata").files().is_ok_and(is_described).then_some(Self::Iceberg),
        }
    }

    /// The folder and the format of the table that a file describes, if it does.
    pub fn described_by(path: &str) -> Option<(&str, Self)> {
        let before = |mark: &str| {
            let mut folders = path.match_indices(mark).map(|(at, _)| &path[..at]);
            folders.find(|folder| folder.is_empty() || folder.ends_with('/'))
        };
        let iceberg = before("metadata/").filter(|_| path.ends_with(ICEBERG_METADATA));
        let hudi = before(".hoodie/").zip(Some(Self::Hudi));
        before("_delta_log/").zip(Some(Self::Delta)).or(hudi).or(iceberg.zip(Some(Self::Iceberg)))
    }

    /// Fails if a Parquet file lies where a table keeps its own.
    pub fn refuse_part(file: &Location) -> Result<()> {
        if matches!(file, Location::Cloud(object) if object.is_web()) {
            return Ok(());
        }
        let folders =
            std::iter::successors(file.split(), |(folder, _)| folder.split()).map(|(folder, _)| folder);
        for folder in folders {
            // With column mapping, Delta gives its folders two random characters.
            let name = folder.split().map(|(_, name)| name).unwrap_or_default();
            if name.contains('=') {
                continue;
            } else if let Some(format) = Self::of(&folder) {
                return Err(format.not_plain_files(&folder));
            } else if name != "data" && name.len() != 2 {
                break;
            }
        }
        Ok(())
    }

    pub fn not_plain_files(self, folder: &Location) -> DataFusionError {
        let remedy = if self == Self::Hudi { "assay cannot read it" } else { "name that folder by itself" };
        plan_datafusion_err!(
            "'{folder}' is a table in {self:?} format, whose files alone would give wrong rows; {remedy}"
        )
    }

    /// The files of the table as it is now. One with no rows stands in for none, to give the columns.
    pub fn list(self, table: &Location, job: &Job) -> Result<Vec<Listed>> {
        let snapshot = || match self {
            Self::Delta => delta::snapshot(table),
            #[cfg(feature = "iceberg")]
            Self::Iceberg => iceberg::snapshot(table),
            #[cfg(not(feature = "iceberg"))]
            Self::Iceberg => {
                exec_err!("it is an Iceberg table, and this assay was built without the feature `iceberg`")
            }
            Self::Hudi => exec_err!("it is a Hudi table, which assay does not support"),
        };
        let Snapshot { fields, mut files, committed } =
            without_panic(snapshot).map_err(|error| in_file(&table.to_string(), error))?;
        files.sort_by(|a, b| a.content.name().cmp(b.content.name()));
        if files.is_empty() {
            let identity = format!("{fields:?}");
            let open = Arc::new(move |_: &Content| Ok(Arc::new(NoRows(fields.clone())) as _));
            let nothing = Content::copied(&table.to_string(), std::io::empty(), job)?;
            files.push(Managed { identity, written: committed, open }.listed(nothing, String::new()));
        }
        Ok(files)
    }
}

/// A field without the notes of its format.
fn plain_field(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain_field).collect()),
        DataType::List(item) => DataType::List(plain_field(item)),
        DataType::Map(entries, sorted) => DataType::Map(plain_field(entries), *sorted),
        other => other.clone(),
    };
    Arc::new(Field::new(field.name(), data_type, field.is_nullable()))
}

/// A log's word that a column has no NULL is not taken on trust.
fn shown_fields(fields: &Fields) -> Fields {
    let shown = |field| Field::new(Field::name(field), super::usual(field.data_type()), true);
    fields.iter().map(plain_field).collect::<Vec<_>>().iter().map(|field| shown(field)).collect()
}

#[derive(Debug)]
struct NoRows(Fields);

impl DataFile for NoRows {
    fn fields(&self) -> &Fields {
        &self.0
    }

    fn pieces(&self) -> usize {
        0
    }

    fn rows(&self, _: usize) -> Option<u64> {
        None
    }

    fn bytes(&self, _: usize, _: &[usize]) -> u64 {
        0
    }

    fn read(self: Arc<Self>, piece: usize, _: &[usize]) -> Result<Batches> {
        internal_err!("an empty table has no piece {piece}")
    }
}
