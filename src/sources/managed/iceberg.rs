//! Iceberg tables, read by the Iceberg library, which applies their deletes.
//!
//! It has another version of Arrow than ours, so its batches come over as IPC.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Fields, Schema};
use arrow::ipc::reader::StreamReader;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err, internal_datafusion_err};
use futures::{StreamExt, TryStreamExt};
use iceberg::io::{FileIO, FileIOBuilder};
use iceberg::scan::FileScanTask;
use iceberg::spec::TableMetadata;
use iceberg::table::Table;
use iceberg::{Runtime, TableIdent};
use iceberg_arrow_ipc::writer::StreamWriter;
use xxhash_rust::xxh3::xxh3_64;

use super::iceberg_storage::Files;
use super::{ICEBERG_METADATA, Managed, Snapshot, shown_fields};
use crate::error::with_causes;
use crate::plans::batch_of;
use crate::sources::{BATCH_ROWS, Batches, Content, DataFile, convert};
use crate::storage::{Location, network, unless_absent};

fn failure(error: impl std::error::Error) -> DataFusionError {
    exec_datafusion_err!("{}", with_causes(&error))
}

/// The work is done on this thread, which would only wait otherwise.
fn finish<T>(work: impl Future<Output = iceberg::Result<T>>) -> Result<T> {
    let _inside = network()?.enter();
    tokio::task::block_in_place(|| futures::executor::block_on(work)).map_err(failure)
}

/// `location` is the table's folder, or one of its metadata files.
pub(super) fn snapshot(location: &Location) -> Result<Snapshot> {
    let (root, described) = match location.split().filter(|(_, name)| name.ends_with(ICEBERG_METADATA)) {
        Some((folder, _)) => (folder.split().map_or(folder, |(root, _)| root), location.clone()),
        None => (location.clone(), location.join(&format!("metadata/{}", newest_metadata(location)?))),
    };
    let file_io = |files: Files| FileIOBuilder::new(Arc::new(files)).build();
    let unmoved: FileIO = file_io(Files::default());
    let metadata = finish(TableMetadata::read_from(&unmoved, described.to_string()))?;
    let files = Files::moved(metadata.location(), &root);
    let table = Table::builder()
        .metadata(metadata)
        .identifier(TableIdent::from_strs(["lake", "table"]).map_err(failure)?)
        .file_io(file_io(files.clone()))
        .runtime(Runtime::new(network()?))
        .readonly(true);
    let table = Arc::new(table.build().map_err(failure)?);

    let (metadata, schema) = (table.metadata(), table.current_schema_ref());
    let theirs = iceberg::arrow::schema_to_arrow_schema(&schema).map_err(failure)?;
    let bytes =
        StreamWriter::try_new(Vec::new(), &theirs).and_then(StreamWriter::into_inner).map_err(failure)?;
    let fields = shown_fields(StreamReader::try_new(&bytes[..], None)?.schema().fields());
    let committed =
        metadata.current_snapshot().map_or(metadata.last_updated_ms(), |now| now.timestamp_ms()) / 1000;
    let times: HashMap<i64, i64> = metadata
        .snapshots()
        .map(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms() / 1000))
        .collect();
    let columns = xxh3_64(format!("{:?}", schema.as_struct().fields()).as_bytes());
    let tasks: Vec<FileScanTask> =
        finish(async { table.scan().build()?.plan_files().await?.try_collect().await })?;
    let listed = |task: FileScanTask| {
        let content = Content::of_size(files.locate(task.data_file_path())?, task.file_size_in_bytes())?;
        let below = task.data_file_path().strip_prefix(metadata.location()).unwrap_or_default();
        let below = below.rsplit_once('/').map_or(String::new(), |(folders, _)| format!("{folders}/"));
        let mut deletes: Vec<String> = task.deletes().iter().map(|delete| format!("{delete:?}")).collect();
        deletes.sort();
        let written =
            task.data_sequence_number().filter(|&number| number > 0).and_then(|number| times.get(&number));
        let file = Arc::new(IcebergFile { table: Arc::clone(&table), fields: fields.clone(), task });
        let managed = Managed {
            identity: format!("{columns} {}", xxh3_64(deletes.concat().as_bytes())),
            written: written.copied().unwrap_or(committed),
            open: Arc::new(move |_: &Content| Ok(Arc::clone(&file) as _)),
        };
        Ok(managed.listed(content, below))
    };
    Ok(Snapshot { files: tasks.into_iter().map(listed).collect::<Result<_>>()?, fields, committed })
}

/// Only a catalog knows for sure. Without one, it is the file that the hint names, or else the one with the highest number.
fn newest_metadata(table: &Location) -> Result<String> {
    let number = |name: &str| name.trim_start_matches('v').split(['-', '.']).next()?.parse::<u64>().ok();
    let hint = unless_absent(table.join("metadata/version-hint.text").read())?;
    let hint = hint.map(|hint| String::from_utf8_lossy(&hint).trim().to_owned());
    let mut names: Vec<String> = table.join("metadata").files()?.into_iter().map(|(name, _)| name).collect();
    names.retain(|name| name.ends_with(ICEBERG_METADATA));
    // A writer renames `vN` into place first and updates the hint after, so there the files know better.
    if let Some(named) =
        hint.and_then(|hint| names.iter().find(|name| hint.contains('-') && name.starts_with(&hint)))
    {
        return Ok(named.clone());
    }
    let highest = names.iter().map(|name| number(name)).max().flatten();
    names.retain(|name| number(name) == highest);
    match &names[..] {
        [only] => Ok(only.clone()),
        _ => exec_err!(
            "any of {} could be its current metadata; name that file, as its catalog has it",
            names.join(", ")
        ),
    }
}

#[derive(Debug)]
struct IcebergFile {
    table: Arc<Table>,
    fields: Fields,
    task: FileScanTask,
}

impl IcebergFile {
    /// A task has the schema of the last commit of data. Columns may have been added or renamed since.
    fn task_for(&self, columns: &[usize]) -> iceberg::Result<FileScanTask> {
        let (task, schema) = (&self.task, self.table.current_schema_ref());
        // Rows cannot be counted with no column at all.
        let columns = if columns.is_empty() { &[0] } else { columns };
        let ids = columns.iter().map(|&column| schema.as_struct().fields()[column].id).collect();
        FileScanTask::builder()
            .with_file_size_in_bytes(task.file_size_in_bytes())
            .with_start(task.start())
            .with_length(task.length())
            .with_record_count(task.record_count())
            .with_first_row_id(task.first_row_id())
            .with_data_sequence_number(task.data_sequence_number())
            .with_data_file_path(task.data_file_path().into())
            .with_data_file_format(task.data_file_format())
            .with_schema(schema)
            .with_project_field_ids(ids)
            .with_deletes(task.deletes().into())
            .with_partition(task.partition().cloned())
            .with_partition_spec(task.partition_spec().cloned())
            .with_name_mapping(task.name_mapping().cloned())
            .with_unified_partition_type(task.unified_partition_type().cloned())
            .with_case_sensitive(task.case_sensitive())
            .with_key_metadata(task.key_metadata().map(Into::into))
            .build()
    }
}

impl DataFile for IcebergFile {
    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn pieces(&self) -> usize {
        1
    }

    fn rows(&self, _: usize) -> Option<u64> {
        self.task.record_count().filter(|_| self.task.deletes().is_empty())
    }

    fn bytes(&self, _: usize, columns: &[usize]) -> u64 {
        self.task.length() * columns.len() as u64 / self.fields.len().max(1) as u64
    }

    fn read(self: Arc<Self>, _: usize, columns: &[usize]) -> Result<Batches> {
        let schema = Arc::new(Schema::new(self.fields.clone()).project(columns)?);
        let reader =
            self.table.reader_builder().with_data_file_concurrency_limit(1).with_batch_size(BATCH_ROWS);
        let tasks = futures::stream::iter([self.task_for(columns)]).boxed();
        let mut batches = finish(async { Ok(reader.build().read(tasks)?.stream()) })?;
        let mut next = move || {
            let Some(theirs) = finish(batches.try_next())? else { return Ok(None) };
            let mut writer = StreamWriter::try_new(Vec::new(), theirs.schema_ref()).map_err(failure)?;
            let bytes = writer.write(&theirs).and_then(|()| writer.into_inner()).map_err(failure)?;
            let batch: RecordBatch = StreamReader::try_new(&bytes[..], None)?
                .next()
                .ok_or_else(|| internal_datafusion_err!("a batch is cut short"))??;
            let ours = |(array, field): (_, &FieldRef)| convert(array, field);
            let columns = batch.columns().iter().zip(schema.fields()).map(ours).collect::<Result<_>>()?;
            batch_of(&schema, columns, batch.num_rows()).map(Some)
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}
