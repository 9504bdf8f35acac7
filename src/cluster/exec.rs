//! The operator that stands in the client's plan for work on the cluster.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
    displayable,
};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use tokio::sync::OnceCell;

use super::{Cluster, Plan, Running};
use crate::plans;

type Start = dyn Fn(usize, Arc<TaskContext>) -> Running + Send + Sync;

/// Has no children, so that nothing changes the plan that it shows.
#[derive(Clone)]
pub struct ClusterExec {
    heading: String,
    /// Marks the lines of what runs elsewhere.
    margin: &'static str,
    shown: Plan,
    start: Arc<Start>,
    properties: Arc<PlanProperties>,
}

impl ClusterExec {
    /// The rows of a plan, in the partitions that it has.
    pub fn rows(cluster: &Arc<Cluster>, plan: Plan, has_parent: bool) -> Result<Plan> {
        let partitioning = plan.output_partitioning().clone();
        let unknown = Partitioning::UnknownPartitioning(partitioning.partition_count());
        let properties = Arc::new(plan.properties().as_ref().clone().with_partitioning(unknown));
        let (heading, shown, cluster) =
            (format!("ClusterExec: on {cluster}"), Arc::clone(&plan), Arc::clone(cluster));
        let fetched = Arc::new(OnceCell::new());
        let start = move |partition: usize, context: Arc<TaskContext>| {
            let (cluster, plan, fetched) = (Arc::clone(&cluster), Arc::clone(&plan), Arc::clone(&fetched));
            async move {
                let fetched =
                    fetched.get_or_init(|| cluster.run(&plan, &context).map_ok(Arc::new).map_err(Arc::new));
                let (fetched, schema) =
                    (fetched.await.clone().map_err(DataFusionError::Shared)?, plan.schema());
                let batches = (0..).map_while(move |at| Some(fetched.0[partition].get(at)?.batch()));
                // The fields lose their metadata on the way.
                let as_planned = move |batch: RecordBatch| {
                    plans::batch_of(&schema, batch.columns().to_vec(), batch.num_rows())
                };
                Ok(futures::stream::iter(batches.map(move |batch| as_planned(batch?))).boxed())
            }
            .boxed()
        };
        let rows: Plan = Arc::new(Self { heading, margin: "| ", shown, start: Arc::new(start), properties });
        // The parent may pair these partitions with some that were hashed here.
        Ok(match partitioning {
            Partitioning::Hash(ref key, _)
                if has_parent && !key.iter().any(|part| part.is::<UnKnownColumn>()) =>
            {
                Arc::new(RepartitionExec::try_new(rows, partitioning)?.with_preserve_order())
            }
            _ => rows,
        })
    }

    /// One partition, which `start` puts together from what `shown` gives.
    pub fn gathering(
        cluster: &Cluster,
        what: &str,
        shown: Plan,
        schema: SchemaRef,
        start: impl Fn(Arc<TaskContext>) -> Running + Send + Sync + 'static,
    ) -> Plan {
        let (heading, start) =
            (format!("ClusterExec: {what}, on {cluster}"), Arc::new(move |_, context| start(context)));
        Arc::new(Self { heading, margin: "| ", shown, start, properties: plans::properties(schema, 1) })
    }

    /// The same plan, under a line for `EXPLAIN`.
    pub fn headed(heading: String, plan: Plan) -> Plan {
        Arc::new(Self { heading, properties: Arc::clone(plan.properties()), ..Self::passing(&plan, None) })
    }

    pub(super) fn one_partition(plan: &Plan, partition: usize) -> Plan {
        Arc::new(Self::passing(plan, Some(partition)))
    }

    fn passing(plan: &Plan, only: Option<usize>) -> Self {
        let (shown, plan) = (Arc::clone(plan), Arc::clone(plan));
        let start = move |partition, context| {
            std::future::ready(plan.execute(only.unwrap_or(partition), context).map(StreamExt::boxed)).boxed()
        };
        Self {
            heading: String::new(),
            margin: "",
            properties: plans::properties(shown.schema(), 1),
            shown,
            start: Arc::new(start),
        }
    }
}

impl fmt::Debug for ClusterExec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.heading)?;
        let shown = displayable(self.shown.as_ref()).indent(false).to_string();
        // A step's orders are no part of what it does.
        let mut after_step = false;
        let mut lines = shown
            .lines()
            .filter(|line| !std::mem::replace(&mut after_step, line.trim_start().starts_with("StepExec")));
        lines.try_for_each(|line| write!(out, "\n  {}{line}", self.margin))
    }
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{self:?}")
    }
}

impl ExecutionPlan for ClusterExec {
    plans::operator_basics!("ClusterExec");

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = futures::stream::once((self.start)(partition, context)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
