//! The one operator of ours that executors run.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, exec_err, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use rayon::ThreadPool;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::parcels::{self, Outbox, pack, unpack};
use super::{ClusterExec, Plan};
use crate::job::{Job, StopOnDrop};
use crate::plans;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub type Running = BoxFuture<'static, Result<BoxStream<'static, Result<RecordBatch>>>>;

/// Work on one partition. It may be run again, on another machine, so it changes nothing outside itself.
#[typetag::serde]
pub trait Step: Send + Sync {
    fn run(self: Box<Self>, site: Site) -> Running;
}

/// What an executor gives each of its tasks.
pub(super) struct Host {
    pub threads: Arc<ThreadPool>,
    pub memory_limit: usize,
}

/// Where a step runs.
pub struct Site {
    /// Of its partition, among all.
    pub number: usize,
    /// What the client wrote for this partition alone.
    pub order: Vec<u8>,
    /// Each has one partition.
    pub inputs: Vec<Plan>,
    pub schema: SchemaRef,
    pub context: Arc<TaskContext>,
    pub(crate) job: Arc<Job>,
}

impl Site {
    /// What the step before sent here.
    pub fn messages<M: DeserializeOwned + Send + 'static>(&self) -> Result<BoxStream<'static, Result<M>>> {
        let batches = self.inputs[0].execute(0, Arc::clone(&self.context))?;
        Ok(batches.map_ok(|batch| futures::stream::iter(parcels::messages(batch))).try_flatten().boxed())
    }

    pub fn outbox(&self) -> Outbox {
        Outbox::new(&self.job.workspace)
    }
}

/// All of a step but its inputs. The scheduler never looks inside `step`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Sealed {
    version: String,
    label: String,
    #[serde(with = "serde_bytes")]
    step: Vec<u8>,
    schema: SchemaRef,
    /// The input that every partition reads whole.
    broadcast: Option<usize>,
}

/// Its first child has one order for each partition. Ballista gives a task its share of such a table,
/// which it cannot do with a source of ours.
#[derive(Debug, Clone)]
pub struct StepExec {
    pub(super) sealed: Arc<Sealed>,
    children: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl StepExec {
    /// Over inputs with equally many partitions. It gives parcels.
    pub fn over(label: &str, step: &dyn Step, inputs: Vec<Plan>) -> Result<Self> {
        let orders = vec![Vec::new(); inputs[0].output_partitioning().partition_count()];
        Self::with_orders(label, step, orders, inputs)
    }

    pub fn with_orders(
        label: &str,
        step: &dyn Step,
        orders: Vec<Vec<u8>>,
        inputs: Vec<Plan>,
    ) -> Result<Self> {
        let schema = Arc::new(Schema::new(vec![Field::new("order", DataType::LargeBinary, false)]));
        let partition = |(number, order): (usize, Vec<u8>)| {
            let order =
                LargeBinaryArray::from_iter_values([pack(&(number, serde_bytes::Bytes::new(&order)))?]);
            Ok(vec![RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(order)])?])
        };
        let partitions: Vec<_> = orders.into_iter().enumerate().map(partition).collect::<Result<_>>()?;
        let orders: Plan = MemorySourceConfig::try_new_exec(&partitions, schema, None)?;
        let (version, label, step) = (VERSION.into(), label.into(), pack(&step)?);
        let sealed = Sealed { version, label, step, schema: parcels::schema(), broadcast: None };
        Ok(Self::new(Arc::new(sealed), [vec![orders], inputs].concat()))
    }

    /// For a step that gives rows.
    pub fn giving(self, schema: SchemaRef) -> Self {
        Self::new(Arc::new(Sealed { schema, ..Arc::unwrap_or_clone(self.sealed) }), self.children)
    }

    /// Adds an input that every partition reads whole.
    pub fn with_broadcast(mut self, input: Plan) -> Self {
        Arc::make_mut(&mut self.sealed).broadcast = Some(self.children.len());
        self.children.push(Arc::new(CoalescePartitionsExec::new(input)));
        self
    }

    pub fn plan(self) -> Plan {
        Arc::new(self)
    }

    pub(super) fn new(sealed: Arc<Sealed>, children: Vec<Plan>) -> Self {
        let partitions = children[0].output_partitioning().partition_count();
        Self { properties: plans::properties(Arc::clone(&sealed.schema), partitions), sealed, children }
    }

    async fn start(
        self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let Sealed { version, step, schema, broadcast, .. } = &*self.sealed;
        if version != VERSION {
            return exec_err!("the client is assay {version}, but an executor is assay {VERSION}");
        }
        let missing = || internal_datafusion_err!("a step must run on an executor, with its order");
        let host = context.session_config().get_extension::<Host>().ok_or_else(missing)?;
        let order = self.children[0].execute(partition, Arc::clone(&context))?.try_next().await?;
        let order = order.ok_or_else(missing)?;
        let (number, order): (usize, serde_bytes::ByteBuf) =
            unpack(order.column(0).as_binary::<i64>().value(0))?;
        let own_part = |(at, input): (usize, &Plan)| {
            ClusterExec::one_partition(input, if Some(at) == *broadcast { 0 } else { partition })
        };
        let job = Arc::new(Job::new(host.memory_limit, &Arc::default(), &host.threads));
        let running = StopOnDrop(Arc::clone(&job));
        let inputs = self.children.iter().enumerate().skip(1).map(own_part).collect();
        let site = Site { number, order: order.into_vec(), inputs, schema: Arc::clone(schema), context, job };
        let batches = unpack::<Box<dyn Step>>(step)?.run(site).await?;
        Ok(batches.inspect(move |_| _ = &running).boxed())
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        let tasks = self.properties.partitioning.partition_count();
        write!(out, "StepExec: {}, tasks={tasks}", self.sealed.label)
    }
}

impl ExecutionPlan for StepExec {
    plans::operator_basics!("StepExec");

    fn children(&self) -> Vec<&Plan> {
        self.children.iter().collect()
    }

    fn required_input_distribution(&self) -> Vec<Distribution> {
        let of_child = |at| match self.sealed.broadcast == Some(at) {
            true => Distribution::SinglePartition,
            false => Distribution::UnspecifiedDistribution,
        };
        (0..self.children.len()).map(of_child).collect()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::new(Arc::clone(&self.sealed), children).plan())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = futures::stream::once(self.clone().start(partition, context)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
