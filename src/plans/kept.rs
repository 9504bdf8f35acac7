//! A batch that waits in memory or on disk.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use assay_udfs::counting::{Block, Workspace};
use datafusion::common::{Result, internal_datafusion_err};

#[derive(Debug)]
pub struct Kept {
    block: Block,
    length: usize,
}

impl Kept {
    pub fn new(batch: &RecordBatch, workspace: &Arc<Workspace>) -> Result<Self> {
        let batch = super::compact(batch)?;
        let room = Vec::with_capacity(batch.get_array_memory_size().min(4 << 20));
        let mut writer = StreamWriter::try_new(room, batch.schema_ref())?;
        let bytes = writer.write(&batch).and_then(|()| writer.into_inner())?;
        Ok(Self { length: bytes.len(), block: workspace.keep(Buffer::from_vec(bytes))? })
    }

    pub fn batch(&self) -> Result<RecordBatch> {
        let batch = StreamDecoder::new().decode(&mut self.block.read(0..self.length)?)?;
        batch.ok_or_else(|| internal_datafusion_err!("a kept batch is cut short"))
    }
}
