//! The operator behind `profile`.
//!
//! Parquet is profiled a column at a time, so that memory holds the counts of only a few columns,
//! and a file with a single row group still uses every core. Other input takes one pass for all.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::Field;
use assay_udfs::profile::{ColumnProfiler, ProfileOptions, schema};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{StreamExt, TryStreamExt};
use rayon::prelude::*;

use crate::job::Job;
use crate::nested::{flatten, leaves};
use crate::plans;
use crate::sources::FileScanExec;
use crate::types::sql_name;

#[derive(Debug, Clone)]
pub struct ProfileExec {
    pub(super) input: Arc<dyn ExecutionPlan>,
    pub(super) options: ProfileOptions,
    pub(super) job: Arc<Job>,
    properties: Arc<PlanProperties>,
}

impl ProfileExec {
    pub fn new(input: &Arc<dyn ExecutionPlan>, options: ProfileOptions, job: &Arc<Job>) -> Self {
        Self {
            input: Arc::clone(input),
            options,
            job: Arc::clone(job),
            properties: plans::properties(schema(), 1),
        }
    }

    async fn profile(self, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let by_column =
            self.input.downcast_ref::<FileScanExec>().map(FileScanExec::by_column).transpose()?.flatten();
        let passes = by_column.unwrap_or_else(|| vec![Arc::clone(&self.input)]);
        let at_once = passes.len().clamp(1, self.job.threads.current_num_threads());
        let passes = passes.into_iter().enumerate().map(|(place, input)| {
            let pass = self.clone().pass(input, at_once, Arc::clone(&context));
            async move { pass.await.map(|rows| (place, rows)) }
        });
        let mut done: Vec<_> =
            futures::stream::iter(passes.collect::<Vec<_>>()).buffer_unordered(at_once).try_collect().await?;
        done.sort_by_key(|(place, _)| *place);
        Ok(concat_batches(&schema(), done.iter().flat_map(|(_, rows)| rows))?)
    }

    /// Each leaf of `input` in its partitions, counted while up to `at_once` passes run.
    pub(super) async fn count(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        at_once: usize,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<Vec<ColumnProfiler>>> {
        let (leaves, partitions) =
            (leaves(input.schema().fields(), ""), input.output_partitioning().partition_count());
        let buffer_bytes = self.job.workspace.buffer_bytes(leaves.len() * partitions * at_once);
        let has_idle_cores = partitions * at_once < self.job.threads.current_num_threads();
        let start = || {
            let profiler = |leaf| ColumnProfiler::new(leaf, &self.options, &self.job.workspace, buffer_bytes);
            Ok(Partition {
                profilers: leaves.iter().map(profiler).collect(),
                helpers: has_idle_cores.then(|| Arc::clone(&self.job)),
            })
        };
        let partitions = plans::fold_partitions(input, context, start, Partition::add).await?;

        let mut columns: Vec<Vec<ColumnProfiler>> = leaves.iter().map(|_| Vec::new()).collect();
        for partition in partitions {
            columns.iter_mut().zip(partition.profilers).for_each(|(parts, part)| parts.push(part));
        }
        Ok(columns)
    }

    async fn pass(
        self,
        input: Arc<dyn ExecutionPlan>,
        at_once: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<RecordBatch>> {
        let (columns, leaves) =
            (self.count(&input, at_once, &context).await?, leaves(input.schema().fields(), ""));
        let workspace = Arc::clone(&self.job.workspace);
        let finish = move |(mut parts, leaf): (Vec<ColumnProfiler>, Field)| {
            let empty = || ColumnProfiler::new(&leaf, &self.options, &workspace, workspace.buffer_bytes(1));
            let mut whole = if parts.is_empty() { empty() } else { parts.remove(0) };
            parts.into_iter().try_for_each(|part| whole.merge(part))?;
            whole.finish(&sql_name(leaf.data_type()))
        };
        self.job.compute(|| columns.into_par_iter().zip(leaves).map(finish).collect()).await
    }
}

struct Partition {
    profilers: Vec<ColumnProfiler>,
    /// With fewer partitions than cores, the columns of each batch are shared out.
    helpers: Option<Arc<Job>>,
}

impl Partition {
    fn add(&mut self, batch: RecordBatch) -> Result<()> {
        let mut arrays = Vec::with_capacity(self.profilers.len());
        batch.columns().iter().try_for_each(|column| flatten(column, &mut arrays))?;
        match &self.helpers {
            Some(job) => job.threads.install(|| {
                self.profilers
                    .par_iter_mut()
                    .zip(&arrays)
                    .try_for_each(|(profiler, values)| profiler.add(values))
            }),
            None => {
                self.profilers.iter_mut().zip(&arrays).try_for_each(|(profiler, values)| profiler.add(values))
            }
        }
    }
}

impl DisplayAs for ProfileExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "ProfileExec: approximate={}", self.options.approximate)
    }
}

impl ExecutionPlan for ProfileExec {
    plans::operator_basics!("ProfileExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    // The first value of a column depends on the order of the rows, so a sort below must stay.
    fn required_input_ordering(&self) -> Vec<Option<datafusion::physical_expr::OrderingRequirements>> {
        vec![self.input.output_ordering().cloned().map(Into::into)]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(&children[0], self.options.clone(), &self.job)))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(plans::stream_of(schema(), self.clone().profile(context)))
    }
}
