//! What a statement gives back.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::compare::Comparison;
use crate::error::Error;
use crate::job::{StopOnDrop, lock};
use crate::plans;
use crate::rules::Status;
use crate::sources::distinct_field_names;

/// What all partitions together may have ready while an earlier one is being read.
const READ_AHEAD_BYTES: usize = 64 << 20;

/// The rows of a statement, as they come.
pub struct Output {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
    status: Status,
    errors: Vec<Error>,
    results: Option<RecordBatch>,
    running: Option<StopOnDrop>,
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

    /// For a `RUN`, all its rows, whether or not they have been read.
    pub fn results(&self) -> Option<&RecordBatch> {
        self.results.as_ref()
    }

    /// For a query of `compare` that has been read to its end, the figures of the comparison.
    pub fn comparison(&self) -> Option<Comparison> {
        lock(&self.running.as_ref()?.0.comparison).clone()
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
            Ok(plans::read_ahead(batches.boxed(), READ_AHEAD_BYTES / count))
        });
        let batches = futures::stream::iter(partitions.collect::<Result<Vec<_>>>()?).flatten();
        // A join can give two columns one name, and readers of JSON or Parquet would lose one of them.
        let given = plan.schema();
        let names = distinct_field_names(given.fields());
        let fields =
            given.fields().iter().zip(names).map(|(field, name)| field.as_ref().clone().with_name(name));
        let schema =
            Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), given.metadata().clone()));
        if schema == given {
            return Ok(Self::new(given, batches.boxed()));
        }
        let renamed = Arc::clone(&schema);
        let rename =
            move |batch: RecordBatch| plans::batch_of(&renamed, batch.columns().to_vec(), batch.num_rows());
        Ok(Self::new(schema, batches.map(move |batch| batch.and_then(&rename)).boxed()))
    }

    pub(super) fn into_parts(self) -> (SchemaRef, BoxStream<'static, Result<RecordBatch>>) {
        (self.schema, self.batches)
    }

    pub(super) fn judged(results: RecordBatch, status: Status, errors: Vec<Error>) -> Self {
        Self { status, errors, results: Some(results.clone()), ..Self::of_batch(results) }
    }

    pub(super) fn tied_to(self, running: StopOnDrop) -> Self {
        Self { running: Some(running), ..self }
    }

    fn new(schema: SchemaRef, batches: BoxStream<'static, Result<RecordBatch>>) -> Self {
        Self { schema, batches, status: Status::Pass, errors: Vec::new(), results: None, running: None }
    }
}
