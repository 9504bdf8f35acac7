//! Delta tables. delta-rs replays the log; the files are read as any Parquet is, less their deleted rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, ListArray, MapArray, RecordBatch,
    StringArray, StructArray, new_null_array,
};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_datafusion_err};
use deltalake_core::kernel;
use deltalake_core::logstore::{StorageConfig, default_logstore};
use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use xxhash_rust::xxh3::xxh3_64;

use super::{Managed, Snapshot, plain_field, shown_fields};
use crate::error::with_causes;
use crate::plans::batch_of;
use crate::secrets::redacted;
use crate::sources::parquet::ParquetFile;
use crate::sources::table::Origin;
use crate::sources::{Batches, Bounds, Content, DataFile, convert};
use crate::storage::{Location, on_network};
use crate::words::same_but_for_case;

const MAPPING_MODE: &str = "delta.columnMapping.mode";
const MAPPED_NAME: &str = "delta.columnMapping.physicalName";
const MAPPED_ID: &str = "delta.columnMapping.id";

/// How the table's columns are found in its files.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Mapping {
    None,
    Name,
    Id,
}

#[derive(Debug)]
struct Columns {
    /// With the notes that map them.
    stated: Fields,
    shown: Fields,
    mapping: Mapping,
    partitioned_by: Vec<String>,
}

fn failure(error: impl std::error::Error) -> DataFusionError {
    exec_datafusion_err!("{}", redacted(&with_causes(&error)))
}

pub(super) fn snapshot(table: &Location) -> Result<Snapshot> {
    let store: Arc<dyn ObjectStore> = match table {
        Location::Local(_) => Arc::new(LocalFileSystem::new()),
        Location::Cloud(object) => Arc::clone(&object.store),
    };
    let root = table.url()?;
    let log = default_logstore(Arc::clone(&store), store, &root, &StorageConfig::default());
    let url = root.clone();
    let (snapshot, engine, added) = on_network(async move {
        let engine = log.engine(None);
        let snapshot = kernel::Snapshot::try_new_with_engine(Arc::clone(&engine), url, None).await?;
        let (mut batches, mut added) =
            (snapshot.scan_builder().build()?.scan_metadata(Arc::clone(&engine)), Vec::new());
        while let Some(batch) = batches.try_next().await? {
            added = batch.visit_scan_files(added, |added, file| added.push(file))?;
        }
        Ok::<_, deltalake_core::DeltaTableError>((snapshot, engine, added))
    })?
    .map_err(failure)?;

    let (stated, metadata) = (snapshot.arrow_schema().fields().clone(), snapshot.metadata());
    let mapping = match metadata.configuration().get(MAPPING_MODE).map(|mode| mode.to_lowercase()).as_deref()
    {
        Some("name") => Mapping::Name,
        Some("id") => Mapping::Id,
        _ => Mapping::None,
    };
    let partitioned_by = metadata.partition_columns().to_vec();
    let columns = Arc::new(Columns { shown: shown_fields(&stated), stated, mapping, partitioned_by });
    let schema = xxh3_64(metadata.schema_string().as_bytes());
    let mut files = Vec::with_capacity(added.len());
    for file in added {
        let content =
            Content::of_size(Location::of_url(&root.join(&file.path).map_err(failure)?)?, file.size as u64)?;
        let partition = columns.partition(&file.partition_values);
        let folders = partition.iter().map(|(at, value)| {
            format!("{}={}/", columns.shown[*at].name(), value.as_deref().unwrap_or_default())
        });
        let (below, written) = (folders.collect(), file.modification_time / 1000);
        let identity = format!("{schema} {} {} {:?}", file.size, file.modification_time, file.dv_info);
        let (columns, engine, root) = (Arc::clone(&columns), Arc::clone(&engine), root.clone());
        let open = move |content: &Content| {
            let (vector, engine, root) = (file.dv_info.clone(), Arc::clone(&engine), root.clone());
            let deleted = match vector.has_vector() {
                true => {
                    on_network(async move { vector.get_row_indexes(&*engine, &root) })?.map_err(failure)?
                }
                false => None,
            };
            Ok(Arc::new(DeltaFile::open(content, &columns, &partition, deleted.unwrap_or_default())?) as _)
        };
        files.push(Managed { identity, written, open: Arc::new(open) }.listed(content, below));
    }
    let commit = Content::at(&table.join(&format!("_delta_log/{:020}.json", snapshot.version())));
    let committed = commit.ok().and_then(|commit| commit.modified()).unwrap_or_default();
    Ok(Snapshot { fields: columns.shown.clone(), files, committed })
}

impl Columns {
    /// The place of each partition column, with its value as the log spells it.
    fn partition(&self, values: &HashMap<String, String>) -> Vec<(usize, Option<String>)> {
        let of_column = |name: &String| {
            let (at, field) =
                self.stated.iter().enumerate().find(|(_, field)| field.name().eq_ignore_ascii_case(name))?;
            let value = values.iter().find(|(key, _)| key.eq_ignore_ascii_case(self.stored_name(field)));
            Some((at, value.map(|(_, value)| value.clone()).filter(|value| !value.is_empty())))
        };
        self.partitioned_by.iter().filter_map(of_column).collect()
    }

    fn stored_name<'a>(&self, field: &'a FieldRef) -> &'a str {
        field.metadata().get(MAPPED_NAME).filter(|_| self.mapping != Mapping::None).unwrap_or(field.name())
    }

    /// `None` for a column that was added after the file was written.
    fn find(&self, field: &FieldRef, stored: &Fields) -> Option<usize> {
        let id = |stored: &FieldRef| stored.metadata().get(PARQUET_FIELD_ID_META_KEY).cloned();
        if self.mapping == Mapping::Id && stored.iter().any(|stored| id(stored).is_some()) {
            return stored.iter().position(|stored| id(stored).as_ref() == field.metadata().get(MAPPED_ID));
        }
        let name = self.stored_name(field);
        let exact = stored.iter().position(|stored| stored.name() == name);
        exact.or_else(|| stored.iter().position(|stored| same_but_for_case(stored.name(), name)))
    }

    /// Stored values under the names and types that the table has now.
    fn conform(&self, array: &ArrayRef, field: &FieldRef) -> Result<ArrayRef> {
        let (plain, nulls) = (plain_field(field), array.nulls().cloned());
        Ok(match (field.data_type(), plain.data_type(), array.data_type()) {
            (DataType::Struct(wanted), DataType::Struct(shown), DataType::Struct(stored)) => {
                let column = |(field, shown): (&FieldRef, &FieldRef)| match self.find(field, stored) {
                    Some(at) => self.conform(array.as_struct().column(at), field),
                    None => Ok(new_null_array(shown.data_type(), array.len())),
                };
                let columns = wanted.iter().zip(shown).map(column).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(shown.clone(), columns, nulls, array.len())?)
            }
            (
                DataType::List(wanted),
                DataType::List(shown),
                DataType::List(item) | DataType::LargeList(item),
            ) => {
                let list = cast(array, &DataType::List(Arc::clone(item)))?;
                let (_, offsets, items, _) = list.as_list::<i32>().clone().into_parts();
                Arc::new(ListArray::try_new(
                    Arc::clone(shown),
                    offsets,
                    self.conform(&items, wanted)?,
                    nulls,
                )?)
            }
            (DataType::Map(wanted, _), DataType::Map(shown, sorted), DataType::Map(..))
                if let (DataType::Struct(wanted), DataType::Struct(pair)) =
                    (wanted.data_type(), shown.data_type()) =>
            {
                let map = array.as_map();
                let sides =
                    map.entries().columns().iter().zip(wanted).map(|(side, field)| self.conform(side, field));
                let entries = StructArray::try_new(pair.clone(), sides.collect::<Result<_>>()?, None)?;
                Arc::new(MapArray::try_new(
                    Arc::clone(shown),
                    map.offsets().clone(),
                    entries,
                    nulls,
                    *sorted,
                )?)
            }
            _ => convert(array, &plain)?,
        })
    }
}

#[derive(Debug)]
struct DeltaFile {
    columns: Arc<Columns>,
    file: Arc<ParquetFile>,
    origins: Vec<Origin>,
    /// The places of the deleted rows in the file, in order.
    deleted: Vec<u64>,
    /// The place of each piece's first row, and of the end.
    starts: Vec<u64>,
}

impl DeltaFile {
    fn open(
        content: &Content,
        columns: &Arc<Columns>,
        partition: &[(usize, Option<String>)],
        deleted: Vec<u64>,
    ) -> Result<Self> {
        let file = Arc::new(ParquetFile::open(content)?);
        let origin = |field| columns.find(field, file.fields()).map_or(Origin::Absent, Origin::Stored);
        let mut origins: Vec<Origin> = columns.stated.iter().map(origin).collect();
        for (at, value) in partition {
            let value =
                convert(&(Arc::new(StringArray::from(vec![value.clone()])) as _), &columns.shown[*at])?;
            origins[*at] = Origin::Constant(ScalarValue::try_from_array(&value, 0)?);
        }
        let mut starts = vec![0];
        (0..file.pieces()).for_each(|piece| starts.push(starts[piece] + file.rows(piece).unwrap_or(0)));
        Ok(Self { columns: Arc::clone(columns), file, origins, deleted, starts })
    }

    fn deleted_in(&self, rows: std::ops::Range<u64>) -> &[u64] {
        let before = |end| self.deleted.partition_point(|&row| row < end);
        &self.deleted[before(rows.start)..before(rows.end)]
    }

    fn without_deleted(&self, batch: RecordBatch, start: u64) -> Result<RecordBatch> {
        let deleted = self.deleted_in(start..start + batch.num_rows() as u64);
        if deleted.is_empty() {
            return Ok(batch);
        }
        let mut kept = BooleanBufferBuilder::new(batch.num_rows());
        kept.append_n(batch.num_rows(), true);
        deleted.iter().for_each(|row| kept.set_bit((row - start) as usize, false));
        Ok(filter_record_batch(&batch, &BooleanArray::new(kept.finish(), None))?)
    }

    fn stored(&self, columns: &[usize]) -> Vec<usize> {
        Origin::stored(columns.iter().map(|&column| &self.origins[column]))
    }
}

impl DataFile for DeltaFile {
    fn fields(&self) -> &Fields {
        &self.columns.shown
    }

    fn pieces(&self) -> usize {
        self.file.pieces()
    }

    fn rows(&self, piece: usize) -> Option<u64> {
        Some(
            self.file.rows(piece)? - self.deleted_in(self.starts[piece]..self.starts[piece + 1]).len() as u64,
        )
    }

    fn bytes(&self, piece: usize, columns: &[usize]) -> u64 {
        self.file.bytes(piece, &self.stored(columns))
    }

    fn read(self: Arc<Self>, piece: usize, columns: &[usize]) -> Result<Batches> {
        let (stored, columns, mut next) = (self.stored(columns), columns.to_vec(), self.starts[piece]);
        let schema = Arc::new(Schema::new(self.columns.shown.clone()).project(&columns)?);
        Ok(Box::new(Arc::clone(&self.file).read(piece, &stored)?.map(move |batch| {
            let batch = batch?;
            let start = next;
            next += batch.num_rows() as u64;
            let batch = self.without_deleted(batch, start)?;
            let array = |(&column, shown): (&usize, &FieldRef)| {
                self.origins[column].values(&batch, &stored, shown, |array| {
                    match shown.data_type().is_nested() {
                        true => self.columns.conform(array, &self.columns.stated[column]),
                        false => convert(array, shown),
                    }
                })
            };
            batch_of(
                &schema,
                columns.iter().zip(schema.fields()).map(array).collect::<Result<_>>()?,
                batch.num_rows(),
            )
        })))
    }

    fn bounds(&self, column: usize) -> Option<Bounds> {
        match &self.origins[column] {
            Origin::Stored(at) => self.file.bounds(*at),
            Origin::Constant(value) => {
                let values = value
                    .to_array_of_size(self.pieces())
                    .ok()
                    .filter(|_| !value.data_type().is_floating())?;
                Some(Bounds { least: Arc::clone(&values), greatest: values })
            }
            Origin::Absent => None,
        }
    }
}
