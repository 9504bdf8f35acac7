//! `compare` on a cluster.
//!
//!     Strike ─► shuffle by key ─► Join ─► client
//!
//! Equal rows that meet as they are read are never shuffled. Each `Join` counts its differences, and sends
//! on the rows behind those that are to be shown. The client merges these again, which puts them in key order.

use std::sync::Arc;

use assay_udfs::counting::{Scatter, bucket_of, record};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{FutureExt, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::exec::{Batches, MergeCompareExec, Sorter};
use super::runs::{Row, Run, Spool};
use super::{Compare, Counts, Examples};
use crate::cluster::{Cluster, ClusterExec, Outbox, Plan, Running, Site, Step, StepExec, by_parcel};
use crate::job::{Job, lock};

#[derive(Serialize, Deserialize)]
enum Message {
    /// Records of one side, as in a run.
    Rows(usize, #[serde(with = "serde_bytes")] Vec<u8>),
    /// With the changes of each column.
    Figures(Counts, Vec<u64>),
}

/// Each machine would have dictionaries of its own.
fn sorter(node: &Compare, job: &Job) -> Sorter {
    Sorter::new(node, job, 1, false)
}

#[derive(Serialize, Deserialize)]
struct Strike {
    node: Compare,
    /// Of its inputs.
    sides: Vec<usize>,
}

#[typetag::serde]
impl Step for Strike {
    fn run(self: Box<Self>, site: Site) -> Running {
        async move {
            let mut sides: [Batches; 2] = [(); 2].map(|()| futures::stream::empty().boxed());
            for (&side, input) in self.sides.iter().zip(&site.inputs) {
                sides[side] = input.execute(0, Arc::clone(&site.context))?.boxed();
            }
            let ((equal, runs), outbox) = (sorter(&self.node, &site.job).strike(sides).await?, site.outbox());
            outbox.send(site.number, &Message::Figures(Counts { equal, ..Counts::default() }, Vec::new()))?;
            for (side, runs) in runs.into_iter().enumerate() {
                let mut scatter =
                    Scatter::new(|bucket, records| outbox.send(bucket, &Message::Rows(side, records)));
                for run in runs {
                    for_each_row(&run.records()?, |row| {
                        scatter.add(bucket_of(row.key()), row.bytes, row.key().len() as u64)
                    })?;
                }
                scatter.finish()?;
            }
            outbox.finish()
        }
        .boxed()
    }
}

fn for_each_row(mut records: &[u8], mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
    while !records.is_empty() {
        let (bytes, key_len) = record::read(&mut records).ok_or_else(record::damaged)?;
        visit(Row { bytes, key_len: key_len as usize })?;
    }
    Ok(())
}

struct Inbox {
    spools: [Spool; 2],
    counts: Counts,
    changes: Vec<u64>,
}

impl Inbox {
    fn new(sorter: &Sorter, node: &Compare) -> Self {
        Self {
            spools: [(); 2].map(|()| sorter.spool()),
            counts: Counts::default(),
            changes: vec![0; node.columns.values.len()],
        }
    }

    fn add(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Rows(side, records) => {
                return for_each_row(&records, |row| self.spools[side].add_row(row));
            }
            Message::Figures(counts, changes) => {
                self.counts.add(counts);
                self.changes.iter_mut().zip(changes).for_each(|(total, more)| *total += more);
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<([Vec<Run>; 2], Counts, Vec<u64>)> {
        let [left, right] = self.spools;
        Ok(([left.finish()?, right.finish()?], self.counts, self.changes))
    }
}

#[derive(Serialize, Deserialize)]
struct Join(Compare);

#[typetag::serde]
impl Step for Join {
    fn run(self: Box<Self>, site: Site) -> Running {
        async move {
            let (sorter, outbox, mut messages) =
                (sorter(&self.0, &site.job), site.outbox(), site.messages()?);
            let mut inbox = Inbox::new(&sorter, &self.0);
            while let Some(message) = messages.try_next().await? {
                inbox.add(message)?;
            }
            site.job.compute(move || self.join(&sorter, inbox, outbox)).await
        }
        .boxed()
    }
}

impl Join {
    fn join(&self, sorter: &Sorter, inbox: Inbox, outbox: Outbox) -> Result<Batches> {
        let ((runs, counts, changes), mut examples) = (inbox.finish()?, self.0.examples.map(Examples::new));
        outbox.send(0, &Message::Figures(counts, changes))?;
        let (merger, ranges) = sorter.merger(runs);
        for range in ranges {
            let mut shown = [Vec::new(), Vec::new()];
            let merged = merger.merge(&range, |sides| {
                for (records, rows) in shown.iter_mut().zip(sides) {
                    rows.iter().for_each(|row| record::write(records, row.bytes, row.key().len() as u64));
                }
            })?;
            let wanted = examples.as_mut().map(|examples| examples.pick(&merged.rows)).transpose()?;
            if wanted.as_ref().unwrap_or(&merged.rows).num_rows() > 0 {
                shown
                    .into_iter()
                    .enumerate()
                    .try_for_each(|(side, records)| outbox.send(0, &Message::Rows(side, records)))?;
            }
            outbox.send(0, &Message::Figures(merged.counts, merged.changes))?;
        }
        outbox.finish()
    }
}

impl MergeCompareExec {
    pub fn on_cluster(&self, inputs: &[Plan], cluster: &Arc<Cluster>, tasks: usize) -> Result<Plan> {
        let strike = |label: &str, sides: &[usize]| {
            let (step, inputs) = (
                Strike { node: self.node.clone(), sides: sides.into() },
                sides.iter().map(|&side| Arc::clone(&inputs[side])),
            );
            StepExec::over(label, &step, inputs.collect()).map(StepExec::plan)
        };
        let rows = match [0, 1].map(|side| inputs[side].output_partitioning().partition_count()) {
            [left, right] if left == right => strike("strike out equal rows", &[0, 1])?,
            _ => {
                UnionExec::try_new(vec![strike("encode the left", &[0])?, strike("encode the right", &[1])?])?
            }
        };
        let plan =
            StepExec::over("merge by key", &Join(self.node.clone()), vec![by_parcel(rows, tasks)?])?.plan();
        let (own, target) = (self.clone(), Arc::clone(cluster));
        Ok(ClusterExec::gathering(cluster, "compare", Arc::clone(&plan), self.schema(), move |context| {
            own.clone().gather(Arc::clone(&plan), Arc::clone(&target), context).boxed()
        }))
    }

    async fn gather(self, plan: Plan, cluster: Arc<Cluster>, context: Arc<TaskContext>) -> Result<Batches> {
        let (fetched, sorter, job) =
            (cluster.run(&plan, &context).await?, sorter(&self.node, &self.job), Arc::clone(&self.job));
        let mut inbox = Inbox::new(&sorter, &self.node);
        let receive = move || {
            fetched.messages().try_for_each(|message| inbox.add(message?)).and_then(|()| inbox.finish())
        };
        let (runs, counts, changes) = job.compute(receive).await?;
        // What the client counts is only what it was sent to show.
        let correct = async move {
            if let Some(summary) = lock(&job.comparison).as_mut() {
                summary.rows = counts;
                summary.changes.iter_mut().zip(changes).for_each(|((_, total), all)| *total = all);
            }
        };
        Ok(self
            .merge(&sorter, runs, 0)
            .chain(futures::stream::once(correct).filter_map(|()| async { None }))
            .boxed())
    }
}
