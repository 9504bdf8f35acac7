//! The operator that reads from a live source.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use tokio::sync::Mutex;

use super::link::Link;
use super::values::{Feed, Spool};
use super::{Reader, Request};
use crate::plans;

/// The batches that a reader may have ready.
const BATCHES_AHEAD: usize = 4;

#[derive(Debug, Clone)]
pub(super) struct Origin {
    pub link: Arc<Link>,
    pub request: Arc<dyn Request>,
    /// The request's rows, if they have been read already, and how many threads are to share them.
    pub spool: Option<(Arc<Spool>, usize)>,
}

#[derive(Clone)]
pub struct RemoteScanExec {
    origin: Origin,
    relation: SchemaRef,
    columns: Arc<[usize]>,
    /// The first partition to run starts the readers of all, and each takes its own.
    readers: Arc<Mutex<Vec<Option<Option<Reader>>>>>,
    properties: Arc<PlanProperties>,
}

impl RemoteScanExec {
    pub(super) fn new(origin: Origin, relation: &SchemaRef, columns: Vec<usize>) -> Result<Self> {
        let parts = origin.spool.as_ref().map_or(origin.request.parts(), |&(_, threads)| threads);
        Ok(Self {
            properties: plans::properties(Arc::new(relation.project(&columns)?), parts),
            origin,
            relation: Arc::clone(relation),
            columns: columns.into(),
            readers: Arc::default(),
        })
    }

    async fn read(&self, partition: usize, mut feed: Feed) -> Result<()> {
        if let Some((spool, parts)) = &self.origin.spool {
            spool.replay(partition, *parts, &mut feed).await?;
        } else if let Some(read) = self.reader(partition).await? {
            feed = read(feed).await?;
        }
        feed.flush().await
    }

    /// `None` if the other partitions have all the rows.
    async fn reader(&self, partition: usize) -> Result<Option<Reader>> {
        let mut readers = self.readers.lock().await;
        if readers.get(partition).is_none_or(Option::is_none) {
            let mut started = Arc::clone(&self.origin.request).start().await?.into_iter();
            *readers = (0..self.origin.request.parts()).map(|_| Some(started.next())).collect();
        }
        Ok(readers[partition].take().flatten())
    }
}

#[cfg(feature = "cluster")]
impl RemoteScanExec {
    pub fn source(&self) -> &str {
        &self.origin.link.name
    }
}

impl fmt::Debug for RemoteScanExec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Origin { link, request, .. } = &self.origin;
        write!(out, "RemoteScanExec: source={}, parts={}, query={request}", link.name, request.parts())
    }
}

impl DisplayAs for RemoteScanExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{self:?}")
    }
}

impl ExecutionPlan for RemoteScanExec {
    plans::operator_basics!("RemoteScanExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (scan, mut stream) =
            (self.clone(), RecordBatchReceiverStream::builder(self.schema(), BATCHES_AHEAD));
        let names = self.relation.fields().iter().map(|field| field.name().clone());
        let feed = Feed::of_batches(names, &self.columns, &self.schema(), stream.tx())?;
        let feed = feed.in_order(self.origin.request.columns());
        stream.spawn(async move {
            scan.read(partition, feed).await.map_err(|error| scan.origin.link.blame(error))
        });
        Ok(stream.build())
    }
}
