//! What a statement gives back.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use assay_udfs::counting::Workspace;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{Semaphore, mpsc};

use crate::error::Error;
use crate::plans;
use crate::rules::Status;

/// What all partitions together may have ready while an earlier one is being read.
const READ_AHEAD_BYTES: usize = 64 << 20;

/// The rows of a statement, as they come.
pub struct Output {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
    status: Status,
    errors: Vec<Error>,
    _running: Option<Running>,
}

/// All the rows of a statement.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Rows {
    /// The columns, which are there even if there is no batch.
    pub schema: SchemaRef,
    /// The rows, in order.
    pub batches: Vec<RecordBatch>,
    /// For a `RUN`, the worst status among its checks. Otherwise [`Status::Pass`].
    pub status: Status,
}

/// Stops a statement's blocking work when it is dropped.
pub(super) struct Running(pub Arc<Workspace>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl Output {
    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// For a `RUN`, the worst status among its checks. Otherwise [`Status::Pass`].
    pub fn status(&self) -> Status {
        self.status
    }

    /// For a `RUN`, the different reasons why checks could not run, each with its place in the suite.
    pub fn errors(&self) -> &[Error] {
        &self.errors
    }

    /// The next batch, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>, Error> {
        Ok(self.batches.try_next().await?)
    }

    /// Waits for all the rows.
    pub async fn collect(mut self) -> Result<Rows, Error> {
        Ok(Rows {
            batches: (&mut self.batches).try_collect().await?,
            schema: self.schema,
            status: self.status,
        })
    }

    pub(super) fn of_batch(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), futures::stream::iter([Ok(batch)]).boxed())
    }

    /// Runs all partitions at once, and gives their rows one partition after another.
    pub(super) fn of_plan(plan: Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Result<Self> {
        let count = plan.output_partitioning().partition_count();
        let partitions = (0..count).map(|partition| {
            let batches = plan.execute(partition, Arc::clone(context))?;
            Ok(read_ahead(batches.boxed(), READ_AHEAD_BYTES / count))
        });
        Ok(Self::new(
            plan.schema(),
            futures::stream::iter(partitions.collect::<Result<Vec<_>>>()?).flatten().boxed(),
        ))
    }

    pub(super) fn judged(self, status: Status, errors: Vec<Error>) -> Self {
        Self { status, errors, ..self }
    }

    pub(super) fn tied_to(self, running: Running) -> Self {
        Self { _running: Some(running), ..self }
    }

    fn new(schema: SchemaRef, batches: BoxStream<'static, Result<RecordBatch>>) -> Self {
        Self { schema, batches, status: Status::Pass, errors: Vec::new(), _running: None }
    }
}

fn read_ahead(
    mut batches: BoxStream<'static, Result<RecordBatch>>,
    bytes: usize,
) -> BoxStream<'static, Result<RecordBatch>> {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let room = Arc::new(Semaphore::new(bytes));
    let task = plans::spawn(async move {
        while let Some(batch) = batches.try_next().await? {
            let space = Arc::clone(&room)
                .acquire_many_owned(batch.get_array_memory_size().min(bytes / 2) as u32)
                .await;
            if sender.send((batch, space)).is_err() {
                break;
            }
        }
        Ok(())
    });
    let ready =
        futures::stream::poll_fn(move |context| receiver.poll_recv(context)).map(|(batch, _)| Ok(batch));
    ready.chain(futures::stream::once(task).filter_map(|outcome| async { outcome.err().map(Err) })).boxed()
}
