//! Rows that were read once, and are kept so that they can be read again just as they were.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use assay_udfs::counting::{Block, Workspace};
use datafusion::common::{DFSchema, DFSchemaRef, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

use super::{Compiler, Plannable, batch_of, fold_partitions};

/// The column that numbers the rows, from 0.
pub const ROW_NUMBER: &str = "__row";
/// Half of this is held in memory. Keeping more there is no faster than the system's cache.
const MEMORY_BYTES: usize = 128 << 20;

#[derive(Debug, Clone)]
pub struct Held {
    schema: DFSchemaRef,
    batches: Arc<[Batch]>,
    is_numbered: bool,
    /// By their numbers, the rows to give.
    wanted: Option<BooleanBuffer>,
}

#[derive(Debug)]
struct Batch {
    block: Block,
    bytes: usize,
    rows: std::ops::Range<usize>,
}

impl Held {
    pub async fn new(
        schema: &DFSchemaRef,
        rows: &Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
        memory_limit: usize,
    ) -> Result<Self> {
        let workspace = Workspace::new(memory_limit.min(MEMORY_BYTES));
        let keep = |(workspace, kept): &mut (Arc<Workspace>, Vec<_>), batch: RecordBatch| {
            // A view's buffers may have far more than its own text.
            let compact = |column: &ArrayRef| {
                column.as_string_view_opt().map_or(Arc::clone(column), |texts| Arc::new(texts.gc()))
            };
            let batch = batch_of(
                batch.schema_ref(),
                batch.columns().iter().map(compact).collect(),
                batch.num_rows(),
            )?;
            let mut writer = StreamWriter::try_new(
                Vec::with_capacity(batch.get_array_memory_size().min(4 << 20)),
                batch.schema_ref(),
            )?;
            let bytes = writer.write(&batch).and_then(|()| writer.into_inner())?;
            kept.push((bytes.len(), batch.num_rows(), workspace.keep(Buffer::from_vec(bytes))?));
            Ok(())
        };
        let (partitions, mut end) =
            (fold_partitions(rows, context, || Ok((Arc::clone(&workspace), Vec::new())), keep).await?, 0);
        let numbered = |(bytes, rows, block)| {
            end += rows;
            Batch { block, bytes, rows: end - rows..end }
        };
        let batches = partitions.into_iter().flat_map(|(_, kept)| kept).map(numbered).collect();
        Ok(Self { schema: Arc::clone(schema), batches, is_numbered: false, wanted: None })
    }

    pub fn rows(&self) -> usize {
        self.batches.last().map_or(0, |last| last.rows.end)
    }

    /// The rows in order, under the names that they had.
    pub fn plan(&self) -> Result<LogicalPlan> {
        self.clone().over(Vec::new())
    }

    /// With a last column, [`ROW_NUMBER`].
    pub fn numbered(&self) -> Result<Self> {
        let number = DFSchema::try_from(Schema::new(vec![Field::new(ROW_NUMBER, DataType::UInt64, false)]))?;
        Ok(Self { schema: Arc::new(self.schema.join(&number)?), is_numbered: true, ..self.clone() })
    }

    pub fn only(&self, wanted: BooleanBuffer) -> Self {
        Self { wanted: Some(wanted), ..self.clone() }
    }

    fn read(&self, Batch { block, bytes, rows }: &Batch) -> Result<RecordBatch> {
        let batch = StreamDecoder::new().decode(&mut block.read(0..*bytes)?)?;
        let mut columns =
            batch.ok_or_else(|| internal_datafusion_err!("a held batch is cut short"))?.columns().to_vec();
        columns.extend(self.is_numbered.then(|| {
            Arc::new(UInt64Array::from_iter_values(rows.clone().map(|row| row as u64))) as ArrayRef
        }));
        let batch = batch_of(self.schema.inner(), columns, rows.len())?;
        match &self.wanted {
            Some(wanted) => Ok(filter_record_batch(
                &batch,
                &BooleanArray::new(wanted.slice(rows.start, rows.len()), None),
            )?),
            None => Ok(batch),
        }
    }
}

impl PartialEq for Held {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.batches, &other.batches)
            && (self.is_numbered, &self.wanted) == (other.is_numbered, &other.wanted)
    }
}

impl Eq for Held {}

impl std::hash::Hash for Held {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.schema.hash(hasher);
    }
}

impl Plannable for Held {
    const NAME: &'static str = "Held";

    fn schema(&self, _: &[LogicalPlan]) -> Result<DFSchemaRef> {
        Ok(Arc::clone(&self.schema))
    }

    fn explain(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} rows", self.rows())
    }

    fn plan(&self, _: &[Arc<dyn ExecutionPlan>], compiler: &Compiler) -> Result<Arc<dyn ExecutionPlan>> {
        let (count, parts) = (self.batches.len(), compiler.job.threads.current_num_threads());
        let stretch =
            |part| Arc::new(Stretch(self.clone(), count * part / parts..count * (part + 1) / parts)) as _;
        Ok(Arc::new(StreamingTableExec::try_new(
            Arc::clone(self.schema.inner()),
            (0..parts).map(stretch).collect(),
            None,
            [],
            false,
            None,
        )?))
    }
}

#[derive(Debug)]
struct Stretch(Held, std::ops::Range<usize>);

impl PartitionStream for Stretch {
    fn schema(&self) -> &SchemaRef {
        self.0.schema.inner()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let held = self.0.clone();
        let batches = self.1.clone().map(move |batch| held.read(&held.batches[batch]));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(self.schema()), futures::stream::iter(batches)))
    }
}
