//! Rows that can be read again just as they were the first time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use assay_udfs::counting::Workspace;
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

use futures::{StreamExt, TryStreamExt};

use super::{Compiler, Kept, Plannable, batch_of, fold_partitions};
use crate::types::ROW_NUMBER;

/// Half of this is held in memory. Keeping more there is no faster than the system's cache.
const MEMORY_BYTES: usize = 128 << 20;

#[derive(Debug, Clone)]
pub struct Held {
    schema: DFSchemaRef,
    stretches: Arc<[Stretch]>,
    is_numbered: bool,
    /// By their numbers, the rows to give.
    wanted: Option<BooleanBuffer>,
}

/// The rows of one partition, with their numbers.
#[derive(Debug)]
struct Stretch {
    rows: Range<usize>,
    source: Source,
}

#[derive(Debug)]
enum Source {
    Kept(Vec<Kept>),
    Given(RecordBatch),
    /// A partition of a scan of files, which fails if one of them has changed.
    Scanned(Arc<dyn ExecutionPlan>, usize),
}

impl Held {
    /// `sizes` are the rows of each partition of a scan of files. Nothing need be kept of those.
    pub fn of_files(schema: &DFSchemaRef, scan: &Arc<dyn ExecutionPlan>, sizes: Vec<usize>) -> Self {
        let source = |(partition, rows)| (rows, Source::Scanned(Arc::clone(scan), partition));
        Self::of(schema, sizes.into_iter().enumerate().map(source))
    }

    pub fn of_batch(batch: RecordBatch) -> Result<Self> {
        let schema = Arc::new(DFSchema::try_from(batch.schema())?);
        Ok(Self::of(&schema, [(batch.num_rows(), Source::Given(batch))].into_iter()))
    }

    /// Whether this is the operator that gives held rows, with all their columns.
    pub fn is_read_by(plan: &Arc<dyn ExecutionPlan>) -> bool {
        plan.downcast_ref::<StreamingTableExec>()
            .is_some_and(|exec| exec.projection().is_none() && exec.limit().is_none())
    }

    pub async fn new(
        schema: &DFSchemaRef,
        rows: &Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
        memory_limit: usize,
    ) -> Result<Self> {
        let workspace = Workspace::new(memory_limit.min(MEMORY_BYTES));
        let keep = |(workspace, kept): &mut (Arc<Workspace>, Vec<_>), batch: RecordBatch| {
            kept.push((batch.num_rows(), Kept::new(&batch, workspace)?));
            Ok(())
        };
        let partitions =
            fold_partitions(rows, context, || Ok((Arc::clone(&workspace), Vec::new())), keep).await?;
        let mut batches: Vec<_> = partitions.into_iter().flat_map(|(_, kept)| kept).collect();
        let count = context.session_config().target_partitions();
        let stretch = |left: usize| {
            let (rows, blocks): (Vec<usize>, _) = batches.drain(..batches.len() / left).unzip();
            (rows.iter().sum(), Source::Kept(blocks))
        };
        Ok(Self::of(schema, (1..=count).rev().map(stretch)))
    }

    fn of(schema: &DFSchemaRef, sources: impl Iterator<Item = (usize, Source)>) -> Self {
        let mut end = 0;
        let numbered = |(rows, source)| {
            end += rows;
            Stretch { rows: end - rows..end, source }
        };
        Self {
            schema: Arc::clone(schema),
            stretches: sources.map(numbered).collect(),
            is_numbered: false,
            wanted: None,
        }
    }

    pub fn rows(&self) -> usize {
        self.stretches.last().map_or(0, |last| last.rows.end)
    }

    pub fn is_of_files(&self) -> bool {
        self.stretches.iter().all(|stretch| matches!(stretch.source, Source::Scanned(..)))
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

    fn finish(&self, batch: &RecordBatch, rows: Range<usize>) -> Result<RecordBatch> {
        let mut columns = batch.columns().to_vec();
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
        Arc::ptr_eq(&self.stretches, &other.stretches)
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

    fn plan(&self, _: &[Arc<dyn ExecutionPlan>], _: &Compiler) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(StreamingTableExec::try_new(
            Arc::clone(self.schema.inner()),
            (0..self.stretches.len()).map(|at| Arc::new(Replay(self.clone(), at)) as _).collect(),
            None,
            [],
            false,
            None,
        )?))
    }
}

#[derive(Debug)]
struct Replay(Held, usize);

impl PartitionStream for Replay {
    fn schema(&self) -> &SchemaRef {
        self.0.schema.inner()
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (held, stretches, at) = (self.0.clone(), Arc::clone(&self.0.stretches), self.1);
        let batches = match &held.stretches[at].source {
            Source::Scanned(scan, partition) => {
                futures::stream::iter([scan.execute(*partition, context)]).try_flatten().boxed()
            }
            Source::Given(batch) => futures::stream::iter([Ok(batch.clone())]).boxed(),
            Source::Kept(_) => {
                futures::stream::iter((0..).map_while(move |batch| match &stretches[at].source {
                    Source::Kept(blocks) => blocks.get(batch).map(Kept::batch),
                    _ => None,
                }))
                .boxed()
            }
        };
        let mut end = held.stretches[at].rows.start;
        let finish = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            end += batch.num_rows();
            held.finish(&batch, end - batch.num_rows()..end)
        };
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(self.schema()), batches.map(finish)))
    }
}
