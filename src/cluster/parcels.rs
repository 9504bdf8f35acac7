//! Messages between steps. Each is a row of a bucket and some bytes, so that Ballista can shuffle them.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayBuilder, ArrayRef, AsArray, LargeBinaryBuilder, RecordBatch, UInt32Builder};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use assay_udfs::counting::Workspace;
use datafusion::common::{Result, internal_datafusion_err};
use futures::StreamExt;
use futures::stream::BoxStream;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::job::lock;
use crate::plans::Kept;

const BATCH_BYTES: usize = 2 << 20;

pub fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("bucket", DataType::UInt32, false),
        Field::new("message", DataType::LargeBinary, false),
    ]))
}

pub fn pack(message: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    postcard::to_extend(message, Vec::new()).map_err(|error| internal_datafusion_err!("cannot send: {error}"))
}

pub fn unpack<M: DeserializeOwned>(bytes: &[u8]) -> Result<M> {
    postcard::from_bytes(bytes).map_err(|error| internal_datafusion_err!("a message is damaged: {error}"))
}

/// Arrays of one length.
pub fn pack_arrays(arrays: &[ArrayRef]) -> Result<Vec<u8>> {
    if arrays.is_empty() {
        return Ok(Vec::new());
    }
    let batch = RecordBatch::try_from_iter(arrays.iter().map(|array| ("", Arc::clone(array))))?;
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(&crate::plans::compact(&batch)?)?;
    Ok(writer.into_inner()?)
}

pub fn unpack_arrays(bytes: &[u8]) -> Result<Vec<ArrayRef>> {
    let reader = (!bytes.is_empty()).then(|| StreamReader::try_new(bytes, None)).transpose()?;
    Ok(reader.into_iter().flatten().next().transpose()?.map_or(Vec::new(), |batch| batch.columns().to_vec()))
}

pub fn messages<M: DeserializeOwned>(batch: RecordBatch) -> impl Iterator<Item = Result<M>> {
    (0..batch.num_rows()).map(move |row| unpack(batch.column(1).as_binary::<i64>().value(row)))
}

/// Collects a step's messages from any thread, in memory or on disk.
pub struct Outbox {
    workspace: Arc<Workspace>,
    parcels: Mutex<Parcels>,
}

#[derive(Default)]
struct Parcels {
    buckets: UInt32Builder,
    messages: LargeBinaryBuilder,
    kept: Vec<Kept>,
}

impl Parcels {
    fn keep(&mut self, workspace: &Arc<Workspace>) -> Result<()> {
        if !self.buckets.is_empty() {
            let columns: Vec<ArrayRef> =
                vec![Arc::new(self.buckets.finish()), Arc::new(self.messages.finish())];
            self.kept.push(Kept::new(&RecordBatch::try_new(schema(), columns)?, workspace)?);
        }
        Ok(())
    }
}

impl Outbox {
    pub(super) fn new(workspace: &Arc<Workspace>) -> Self {
        Self { workspace: Arc::clone(workspace), parcels: Mutex::default() }
    }

    /// In a shuffle, the messages of a bucket go to one task. Without one, they keep their order.
    pub fn send(&self, bucket: usize, message: &impl Serialize) -> Result<()> {
        let (message, mut parcels) = (pack(message)?, lock(&self.parcels));
        parcels.buckets.append_value(bucket as u32);
        parcels.messages.append_value(message);
        if parcels.messages.values_slice().len() >= BATCH_BYTES {
            parcels.keep(&self.workspace)
        } else {
            Ok(())
        }
    }

    pub fn finish(self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let mut parcels = std::mem::take(&mut *lock(&self.parcels));
        parcels.keep(&self.workspace)?;
        Ok(futures::stream::iter(parcels.kept).map(|kept| kept.batch()).boxed())
    }
}
