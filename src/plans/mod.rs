//! What our logical nodes and operators have in common.

mod held;
mod kept;
mod node;

use std::future::Future;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{Semaphore, mpsc};

use crate::job::panic_error;
pub use crate::types::ROW_NUMBER;
pub use held::Held;
pub use kept::Kept;
pub use node::{Compiler, Plannable, node_of, planner_of};

pub fn properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

/// The methods of `ExecutionPlan` that are alike for an operator with a `properties` field.
macro_rules! operator_basics {
    ($name:literal) => {
        fn name(&self) -> &str {
            $name
        }

        fn properties(&self) -> &std::sync::Arc<datafusion::physical_plan::PlanProperties> {
            &self.properties
        }

        // Our operators take their input's partitions as they are, which keeps the rows in order.
        fn benefits_from_input_partitioning(&self) -> Vec<bool> {
            vec![false; self.children().len()]
        }

        fn apply_expressions(
            &self,
            _: &mut dyn FnMut(
                &std::sync::Arc<dyn datafusion::physical_plan::PhysicalExpr>,
            )
                -> datafusion::common::Result<datafusion::common::tree_node::TreeNodeRecursion>,
        ) -> datafusion::common::Result<datafusion::common::tree_node::TreeNodeRecursion> {
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        }
    };
}
pub(crate) use operator_basics;

/// Runs a task that ends when its handle is dropped.
pub fn spawn<T: Send + 'static>(
    task: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let task = SpawnedTask::spawn(task);
    async {
        task.join().await.map_err(|error| match error.try_into_panic() {
            Ok(panic) => panic_error(&*panic),
            Err(_) => exec_datafusion_err!("cancelled"),
        })?
    }
}

/// Feeds each partition to a state of its own, in parallel. The states come back in order.
pub async fn fold_partitions<S: Send + 'static>(
    input: &Arc<dyn ExecutionPlan>,
    context: &Arc<TaskContext>,
    mut start: impl FnMut() -> Result<S>,
    step: fn(&mut S, RecordBatch) -> Result<()>,
) -> Result<Vec<S>> {
    let mut tasks = Vec::new();
    for partition in 0..input.output_partitioning().partition_count() {
        let (mut batches, mut state) = (input.execute(partition, Arc::clone(context))?, start()?);
        tasks.push(spawn(async move {
            while let Some(batch) = batches.try_next().await? {
                step(&mut state, batch)?;
            }
            Ok(state)
        }));
    }
    futures::future::try_join_all(tasks).await
}

/// The stream of an operator that gives all its rows at the end.
pub fn stream_of(
    schema: SchemaRef,
    batch: impl Future<Output = Result<RecordBatch>> + Send + 'static,
) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, futures::stream::once(batch)))
}

/// A batch that has its rows even if it has no columns.
pub fn batch_of(
    schema: &SchemaRef,
    columns: Vec<arrow::array::ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = arrow::array::RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// A view's buffers may have far more than its own text, and IPC would write it all.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let compact = |column: &ArrayRef| {
        column.as_string_view_opt().map_or(Arc::clone(column), |texts| Arc::new(texts.gc()))
    };
    batch_of(batch.schema_ref(), batch.columns().iter().map(compact).collect(), batch.num_rows())
}

/// Runs a stream in a task of its own, which stays up to about `bytes` ahead of the reader.
pub fn read_ahead(
    mut batches: BoxStream<'static, Result<RecordBatch>>,
    bytes: usize,
) -> BoxStream<'static, Result<RecordBatch>> {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let room = Arc::new(Semaphore::new(bytes));
    let task = spawn(async move {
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
