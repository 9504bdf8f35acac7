//! The operator behind `compare`.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use assay_udfs::counting::Workspace;
use assay_udfs::values::Kind;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::cancel::{self, Cursor};
use super::codec::Codec;
use super::columns::Columns;
use super::differences::{self, Examples, Layout};
use super::merge::{Merged, Merger};
use super::runs::{KeyRange, Run, Spool};
use super::{Compare, Comparison, Counts};
use crate::job::{Job, lock};
use crate::plans::{self, Plannable};

/// Runs are written once and read once, which a file does about as fast as fresh memory. So half
/// of this, at most, is held, however much memory there is.
const MOST_MEMORY: usize = 900 << 20;
/// A range of keys stays in cache, unless there are so many runs that each would give only a sliver.
const RANGE_BYTES: usize = 2 << 20;
const RANGE_BYTES_PER_RUN: usize = 8 << 10;
const READ_AHEAD_BYTES: usize = 8 << 20;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

#[derive(Debug, Clone)]
pub struct MergeCompareExec {
    pub(super) node: Compare,
    inputs: [Arc<dyn ExecutionPlan>; 2],
    pub(super) job: Arc<Job>,
    properties: Arc<PlanProperties>,
}

impl MergeCompareExec {
    pub fn new(node: Compare, inputs: &[Arc<dyn ExecutionPlan>], job: &Arc<Job>) -> Self {
        let properties = plans::properties(differences::schema(&node.columns), 1);
        Self { node, inputs: [0, 1].map(|side| Arc::clone(&inputs[side])), job: Arc::clone(job), properties }
    }

    /// The inputs as pairs of stretches. If both are in key order, a pair has nearly the same keys,
    /// and the few rows whose partners are in another pair meet them after the sort.
    fn stretches(&self, context: &Arc<TaskContext>) -> Result<Vec<[Batches; 2]>> {
        let counts = self.inputs.each_ref().map(|input| input.output_partitioning().partition_count());
        let pairs = counts[0].min(counts[1]).max(1);
        let stretch = |pair: usize, side: usize| {
            let partitions = pair * counts[side] / pairs..(pair + 1) * counts[side] / pairs;
            let has_idle_cores = pairs < self.job.threads.current_num_threads();
            let start =
                |partition| self.inputs[side].execute(partition, Arc::clone(context)).map(StreamExt::boxed);
            let streams = partitions.map(start).collect::<Result<Vec<_>>>()?;
            let streams: Vec<_> = streams
                .into_iter()
                .map(
                    |batches| {
                        if has_idle_cores { plans::read_ahead(batches, READ_AHEAD_BYTES) } else { batches }
                    },
                )
                .collect();
            Ok::<Batches, datafusion::error::DataFusionError>(
                futures::stream::iter(streams).flatten().boxed(),
            )
        };
        (0..pairs).map(|pair| Ok([stretch(pair, 0)?, stretch(pair, 1)?])).collect()
    }

    async fn compare(self, context: Arc<TaskContext>) -> Result<Batches> {
        let stretches = self.stretches(&context)?;
        let sorter = Sorter::new(&self.node, &self.job, stretches.len(), true);
        let struck = stretches.into_iter().map(|batches| plans::spawn(sorter.strike(batches)));
        let (mut equal, mut runs): (_, [Vec<Run>; 2]) = Default::default();
        for (more_equal, more) in futures::future::try_join_all(struck).await? {
            equal += more_equal;
            runs.iter_mut().zip(more).for_each(|(runs, more)| runs.extend(more));
        }
        Ok(self.merge(&sorter, runs, equal))
    }

    /// Merges ranges in parallel, and gives their rows in order. The summary is published after the last.
    pub(super) fn merge(self, sorter: &Sorter, runs: [Vec<Run>; 2], equal: u64) -> Batches {
        let (merger, ranges) = sorter.merger(runs);
        let summary = Comparison {
            rows: Counts { equal, ..Counts::default() },
            changes: merger.columns.values.iter().map(|pair| (pair.name.clone(), 0)).collect(),
            schema: merger.columns.notes.clone(),
        };
        let (job, at_once) = (Arc::clone(&self.job), 2 * self.job.threads.current_num_threads());
        let merged = futures::stream::iter(ranges).map(move |range| {
            let (job, merger) = (Arc::clone(&job), Arc::clone(&merger));
            async move { job.compute(move || merger.merge(&range, |_| {})).await }
        });
        let (state, job) =
            ((merged.buffered(at_once), summary, self.node.examples.map(Examples::new)), self.job);
        let next = move |(mut merged, mut summary, mut examples): (
            futures::stream::Buffered<_>,
            Comparison,
            Option<Examples>,
        )| {
            let job = Arc::clone(&job);
            async move {
                let Some(Merged { rows, counts, changes }) = merged.try_next().await? else {
                    *lock(&job.comparison) = Some(summary);
                    return Ok(None);
                };
                summary.rows.add(counts);
                summary.changes.iter_mut().zip(changes).for_each(|((_, total), more)| *total += more);
                let rows =
                    examples.as_mut().map_or_else(|| Ok(rows.clone()), |examples| examples.pick(&rows))?;
                Ok(Some((rows, (merged, summary, examples))))
            }
        };
        futures::stream::try_unfold(state, next)
            .try_filter(|rows| std::future::ready(rows.num_rows() > 0))
            .boxed()
    }
}

/// What the two sides of a comparison share while their rows become runs.
pub(super) struct Sorter {
    node: Compare,
    codec: Arc<Codec>,
    workspace: Arc<Workspace>,
    buffer_bytes: usize,
}

impl Sorter {
    /// For so many pairs of stretches at once.
    pub fn new(node: &Compare, job: &Job, pairs: usize, has_dictionaries: bool) -> Self {
        let key = node.columns.key.iter().map(|pair| Kind::of(pair.conversion.data_type())).collect();
        let codec = Arc::new(Codec::new(key, Layout::new(&node.columns).kinds, has_dictionaries));
        let workspace = Workspace::new(job.workspace.limit().min(MOST_MEMORY));
        Self { node: node.clone(), codec, buffer_bytes: workspace.buffer_bytes(6 * pairs), workspace }
    }

    pub fn spool(&self) -> Spool {
        Spool::new(&self.codec, &self.workspace, self.buffer_bytes)
    }

    pub fn strike(
        &self,
        batches: [Batches; 2],
    ) -> impl Future<Output = Result<(u64, [Vec<Run>; 2])>> + use<> {
        let sides = batches.map(|batches| Side { batches, cursor: None, spool: self.spool() });
        cancel_equal_rows(sides, Arc::clone(&self.node.columns))
    }

    /// For when every row is in a run.
    pub fn merger(&self, runs: [Vec<Run>; 2]) -> (Arc<Merger>, Vec<KeyRange>) {
        let range_bytes = RANGE_BYTES
            .max(RANGE_BYTES_PER_RUN * (runs[0].len() + runs[1].len()))
            .min(self.workspace.buffer_bytes(1) * 4);
        let (ranges, Compare { columns, examples }) =
            (KeyRange::covering(runs.iter().flatten(), range_bytes), self.node.clone());
        (
            Arc::new(Merger {
                layout: Layout::new(&columns),
                columns,
                decoder: self.codec.decoder(),
                runs,
                examples,
            }),
            ranges,
        )
    }
}

struct Side {
    batches: Batches,
    /// `None` before the first batch and after the last.
    cursor: Option<Cursor>,
    spool: Spool,
}

impl Side {
    /// Spools what is left of the batch, and moves to the next.
    async fn advance(&mut self, columns: &Columns) -> Result<()> {
        if let Some(cursor) = self.cursor.take() {
            self.spool.add(&cursor.survivors()?)?;
        }
        if let Some(batch) = self.batches.try_next().await? {
            let mut converted = Vec::new();
            columns
                .key
                .iter()
                .chain(&columns.values)
                .zip(batch.columns())
                .try_for_each(|(pair, column)| pair.conversion.apply(column, &mut converted))?;
            self.cursor = Some(Cursor::new(converted)?);
        }
        Ok(())
    }
}

/// The pairs that were equal, and the runs of each side's other rows.
async fn cancel_equal_rows(
    [mut left, mut right]: [Side; 2],
    columns: Arc<Columns>,
) -> Result<(u64, [Vec<Run>; 2])> {
    let (mut equal, mut is_used_up) = (0, [true; 2]);
    while is_used_up != [false; 2] {
        for (side, _) in
            [&mut left, &mut right].into_iter().zip(is_used_up).filter(|(_, is_used_up)| *is_used_up)
        {
            side.advance(&columns).await?;
        }
        is_used_up = match (&mut left.cursor, &mut right.cursor) {
            (Some(left), Some(right)) => {
                equal += cancel::merge([left, right], columns.key.len())?;
                [left.is_done(), right.is_done()]
            }
            (left, right) => [left.is_some(), right.is_some()],
        };
    }
    Ok((equal, [left.spool.finish()?, right.spool.finish()?]))
}

impl DisplayAs for MergeCompareExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("MergeCompareExec: ")?;
        self.node.explain(out)
    }
}

impl ExecutionPlan for MergeCompareExec {
    plans::operator_basics!("MergeCompareExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.node.clone(), &children, &self.job)))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = futures::stream::once(self.clone().compare(context)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
