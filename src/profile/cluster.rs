//! `profile` on a cluster. `assay_udfs::profile::Shares` says how the work is divided.
//!
//!     Count ─► shuffle by value ─► Condense ─► shuffle by pattern ─► Condense ─► client

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::Field;
use assay_udfs::counting::Window;
use assay_udfs::profile::{Attempt, ColumnProfiler, Lane, ProfileOptions, Share, Shares, schema};
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use futures::{FutureExt, StreamExt, TryStreamExt};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::exec::ProfileExec;
use crate::cluster::{Cluster, ClusterExec, Outbox, Plan, Running, Site, Step, StepExec, by_parcel, project};
use crate::job::Job;
use crate::nested::leaves;
use crate::sources::FileScanExec;
use crate::types::sql_name;

/// Each narrows the doubt some thousand times, so only rows that differ from one read to the next need more.
const MOST_LOOKS: usize = 12;

#[derive(Serialize, Deserialize)]
struct Message {
    /// Its place among the leaves.
    column: usize,
    news: News,
}

#[derive(Serialize, Deserialize)]
enum News {
    Counts(Lane, #[serde(with = "serde_bytes")] Vec<u8>),
    /// With the turn of its step and the number of its task, which put shares in order.
    Share((u8, usize), Box<Share>),
}

/// Sends what `work` makes of a column.
fn send(
    outbox: &Outbox,
    column: usize,
    from: (u8, usize),
    work: impl FnOnce(&(dyn Fn(Lane, usize, Vec<u8>) -> Result<()> + Sync)) -> Result<Share>,
) -> Result<()> {
    let share = work(&|lane, bucket, records| {
        outbox.send(bucket, &Message { column, news: News::Counts(lane, records) })
    })?;
    outbox.send(from.1, &Message { column, news: News::Share(from, Box::new(share)) })
}

#[derive(Serialize, Deserialize)]
struct Count {
    options: ProfileOptions,
    /// For a closer look: of each leaf that is read, its place among all, and its keys in doubt.
    doubts: Option<Vec<(usize, Vec<Window>)>>,
}

#[typetag::serde]
impl Step for Count {
    fn run(self: Box<Self>, site: Site) -> Running {
        async move {
            let (rows, outbox, number) = (&site.inputs[0], site.outbox(), site.number);
            let columns =
                ProfileExec::new(rows, self.options.clone(), &site.job).count(rows, 1, &site.context).await?;
            let scatter = move || {
                columns.into_iter().flatten().enumerate().try_for_each(|(at, column)| {
                    match &self.doubts {
                        None => send(&outbox, at, (0, number), |send| column.scatter(send)),
                        Some(doubts) if doubts[at].1.is_empty() => Ok(()),
                        Some(doubts) => {
                            send(&outbox, doubts[at].0, (0, number), |_| column.look_closer(&doubts[at].1))
                        }
                    }
                })?;
                outbox.finish()
            };
            site.job.compute(scatter).await
        }
        .boxed()
    }
}

/// Takes counts in, many parcels at a time.
struct Inbox {
    leaves: Vec<Field>,
    options: ProfileOptions,
    job: Arc<Job>,
    waiting: HashMap<(usize, Lane), Vec<u8>>,
    columns: BTreeMap<usize, ColumnProfiler>,
}

impl Inbox {
    fn new(leaves: Vec<Field>, options: ProfileOptions, job: &Arc<Job>) -> Self {
        Self { leaves, options, job: Arc::clone(job), waiting: HashMap::new(), columns: BTreeMap::new() }
    }

    fn buffer_bytes(&self) -> usize {
        self.job.workspace.buffer_bytes(2 * self.leaves.len())
    }

    fn new_column(&self, column: usize) -> ColumnProfiler {
        ColumnProfiler::new(&self.leaves[column], &self.options, &self.job.workspace, self.buffer_bytes())
    }

    fn add(&mut self, column: usize, lane: Lane, records: &[u8]) -> Result<()> {
        let waiting = self.waiting.entry((column, lane)).or_default();
        waiting.extend_from_slice(records);
        if waiting.len() >= self.buffer_bytes() { self.hand_over(column, lane) } else { Ok(()) }
    }

    fn hand_over(&mut self, column: usize, lane: Lane) -> Result<()> {
        let mut profiler = self.columns.remove(&column).unwrap_or_else(|| self.new_column(column));
        profiler.receive(lane, &self.waiting.remove(&(column, lane)).unwrap_or_default())?;
        self.columns.insert(column, profiler);
        Ok(())
    }

    /// The columns that were sent anything.
    fn finish(&mut self) -> Result<BTreeMap<usize, ColumnProfiler>> {
        let waiting: Vec<_> = self.waiting.keys().copied().collect();
        waiting.into_iter().try_for_each(|(column, lane)| self.hand_over(column, lane))?;
        Ok(std::mem::take(&mut self.columns))
    }
}

#[derive(Serialize, Deserialize)]
struct Condense {
    leaves: Vec<Field>,
    options: ProfileOptions,
    turn: u8,
}

#[typetag::serde]
impl Step for Condense {
    fn run(self: Box<Self>, site: Site) -> Running {
        async move {
            let (mut messages, outbox, from) =
                (site.messages::<Message>()?, site.outbox(), (self.turn, site.number));
            let mut inbox = Inbox::new(self.leaves, self.options, &site.job);
            while let Some(message) = messages.try_next().await? {
                match &message.news {
                    News::Counts(lane, records) => inbox.add(message.column, *lane, records)?,
                    News::Share((_, number), _) => outbox.send(*number, &message)?,
                }
            }
            let condense = move || {
                let mut columns = inbox.finish()?.into_iter();
                columns.try_for_each(|(at, column)| send(&outbox, at, from, |send| column.condense(send)))?;
                outbox.finish()
            };
            site.job.compute(condense).await
        }
        .boxed()
    }
}

/// A profile, with its input as the cluster runs it.
#[derive(Clone)]
struct Spread {
    own: ProfileExec,
    rows: Plan,
    leaves: Vec<Field>,
    cluster: Arc<Cluster>,
}

impl ProfileExec {
    pub fn on_cluster(&self, rows: Plan, cluster: &Arc<Cluster>, tasks: usize) -> Result<Plan> {
        let (options, leaves) = (&self.options, leaves(rows.schema().fields(), ""));
        let count = Count { options: options.clone(), doubts: None };
        let mut plan = StepExec::over("count each column's values", &count, vec![Arc::clone(&rows)])?.plan();
        // An approximate profile leaves its readers so little that the client can take it all.
        for (turn, label) in
            [(1, "condense values"), (2, "condense patterns")].into_iter().filter(|_| !options.approximate)
        {
            let condense = Condense { leaves: leaves.clone(), options: options.clone(), turn };
            plan = StepExec::over(label, &condense, vec![by_parcel(plan, tasks)?])?.plan();
        }
        let spread = Spread { own: self.clone(), rows, leaves, cluster: Arc::clone(cluster) };
        Ok(ClusterExec::gathering(cluster, "profile", Arc::clone(&plan), schema(), move |context| {
            let rows = spread.clone().gather(Arc::clone(&plan), context);
            async { Ok(futures::stream::once(rows).boxed()) }.boxed()
        }))
    }
}

impl Spread {
    async fn gather(self, mut plan: Plan, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let (mut rows, mut open) = (BTreeMap::new(), None);
        for _ in 0..MOST_LOOKS {
            let (fetched, own, known) = (self.cluster.run(&plan, &context).await?, self.clone(), open.take());
            let attempts = self.own.job.compute(move || own.add_up(fetched.messages(), known)).await?;
            let (mut shares, mut doubts) = (BTreeMap::new(), BTreeMap::new());
            for (column, attempt) in attempts {
                match attempt {
                    Attempt::Row(row) => drop(rows.insert(column, row)),
                    Attempt::InDoubt(so_far, windows) => {
                        drop((shares.insert(column, *so_far), doubts.insert(column, windows)))
                    }
                }
            }
            if doubts.is_empty() {
                return Ok(concat_batches(&schema(), rows.values())?);
            }
            (plan, open) = (self.closer_look(doubts)?, Some(shares));
        }
        exec_err!("the median cannot be found, since the rows differ each time that they are read")
    }

    fn add_up(
        &self,
        messages: impl Iterator<Item = Result<Message>>,
        known: Option<BTreeMap<usize, Shares>>,
    ) -> Result<Vec<(usize, Attempt)>> {
        let mut inbox = Inbox::new(self.leaves.clone(), self.own.options.clone(), &self.own.job);
        let start =
            || (0..self.leaves.len()).map(|column| (column, Shares::new(inbox.new_column(column)))).collect();
        let (mut columns, mut shares) = (known.unwrap_or_else(start), Vec::new());
        for message in messages {
            match message? {
                Message { column, news: News::Counts(lane, records) } => inbox.add(column, lane, &records)?,
                Message { column, news: News::Share(from, mut share) } => {
                    columns.get_mut(&column).map_or(Ok(()), |column| column.take_lumps(&mut share))?;
                    shares.push((from, column, share));
                }
            }
        }
        columns.extend(inbox.finish()?.into_iter().map(|(column, counted)| (column, Shares::new(counted))));
        shares.sort_by_key(|(from, ..)| *from);
        for (_, column, share) in shares {
            columns.get_mut(&column).into_iter().zip([*share]).for_each(|(column, share)| column.add(share));
        }
        let finish = |(column, shares): (usize, Shares)| {
            Ok((column, shares.finish(&sql_name(self.leaves[column].data_type()))?))
        };
        columns.into_par_iter().map(finish).collect()
    }

    /// Reads only the columns that have a leaf in doubt.
    fn closer_look(&self, mut in_doubt: BTreeMap<usize, Vec<Window>>) -> Result<Plan> {
        let (mut columns, mut doubts, mut end) = (Vec::new(), Vec::new(), 0);
        for (column, field) in self.rows.schema().fields().iter().enumerate() {
            let own = end..end + leaves(&[Arc::clone(field)].into(), "").len();
            end = own.end;
            if in_doubt.range(own.clone()).next().is_some() {
                columns.push(column);
                doubts.extend(own.map(|leaf| (leaf, in_doubt.remove(&leaf).unwrap_or_default())));
            }
        }
        let scan =
            self.own.input.downcast_ref::<FileScanExec>().map(|scan| scan.only(&columns)?.on_cluster());
        let rows = match scan.transpose()?.flatten() {
            Some(scan) => scan,
            None => project(Arc::clone(&self.rows), columns.into_iter(), Vec::new())?,
        };
        let count = Count { options: self.own.options.clone(), doubts: Some(doubts) };
        Ok(StepExec::over("look closer at ranks", &count, vec![rows])?.plan())
    }
}
