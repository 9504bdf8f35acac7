//! Adds a column that says whether each row's key is among the keys of another input.
//!
//! It is a mark join that keeps the rows in order, on the key sets of `assay_udfs`: a bitmap where
//! keys are dense integers. It serves `FOREIGN KEY`, and finds the rows that fail `UNIQUE`.

#[cfg(feature = "cluster")]
mod cluster;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use assay_udfs::counting::{KeyLayout, KeySet, KeyTally};
use datafusion::common::{DFSchema, DFSchemaRef, DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, expr_vec_fmt};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PhysicalExpr, PlanProperties,
};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::OnceCell;

use crate::job::Job;
use crate::plans::{self, Compiler, Plannable};
#[cfg(feature = "cluster")]
pub use cluster::{narrow_lookup, with_lookups_for};

/// Its inputs are the rows, then the keys. The column is NULL for a key with a NULL part.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Lookup {
    pub key: Vec<Expr>,
    /// How often a key must occur to count as found.
    pub least_count: u64,
    pub column: String,
    /// Whether the keys are those that are not to be found.
    pub is_inverted: bool,
    /// Whether the rows are only keys, in no order, so that a cluster may shuffle both inputs.
    pub is_shuffled: bool,
}

impl Lookup {
    fn field(&self) -> Field {
        Field::new(&self.column, DataType::Boolean, true)
    }
}

impl Plannable for Lookup {
    const NAME: &'static str = "Lookup";

    fn schema(&self, inputs: &[LogicalPlan]) -> Result<DFSchemaRef> {
        Ok(Arc::new(inputs[0].schema().join(&DFSchema::try_from(Schema::new(vec![self.field()]))?)?))
    }

    fn expressions(&mut self) -> Vec<&mut Expr> {
        self.key.iter_mut().collect()
    }

    fn needs(&self, outputs: &[usize], input_width: usize) -> Vec<usize> {
        outputs.iter().copied().filter(|&column| column < input_width).collect()
    }

    fn explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let not = if self.is_inverted { "NOT " } else { "" };
        write!(
            out,
            "{not}({}) occurs {}+ times AS {}",
            expr_vec_fmt!(self.key),
            self.least_count,
            self.column
        )
    }

    fn plan(&self, inputs: &[Arc<dyn ExecutionPlan>], compiler: &Compiler) -> Result<Arc<dyn ExecutionPlan>> {
        let key =
            self.key.iter().map(|part| compiler.compile(part, compiler.schema)).collect::<Result<_>>()?;
        Ok(Arc::new(LookupExec::new(inputs, key, self.clone(), &compiler.job)))
    }
}

#[derive(Debug, Clone)]
pub struct LookupExec {
    rows: Arc<dyn ExecutionPlan>,
    keys: Arc<dyn ExecutionPlan>,
    key: Vec<Arc<dyn PhysicalExpr>>,
    node: Lookup,
    job: Arc<Job>,
    /// Built by the first partition to start, for all of them.
    set: Arc<OnceCell<Result<Arc<KeySet>, Arc<DataFusionError>>>>,
    properties: Arc<PlanProperties>,
}

impl LookupExec {
    fn new(
        inputs: &[Arc<dyn ExecutionPlan>],
        key: Vec<Arc<dyn PhysicalExpr>>,
        node: Lookup,
        job: &Arc<Job>,
    ) -> Self {
        let (rows, keys, input) = (Arc::clone(&inputs[0]), Arc::clone(&inputs[1]), inputs[0].schema());
        let fields: Vec<_> = input.fields().iter().cloned().chain([Arc::new(node.field())]).collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, input.metadata().clone()));
        let properties = plans::properties(schema, rows.output_partitioning().partition_count());
        Self { rows, keys, key, node, job: Arc::clone(job), set: Arc::default(), properties }
    }

    pub async fn build_set(&self, context: &Arc<TaskContext>) -> Result<Arc<KeySet>> {
        let (workspace, least_count) = (&self.job.workspace, self.node.least_count);
        let layout = KeyLayout::new(self.keys.schema().fields().iter().map(|field| field.data_type()));
        let buffer_bytes = workspace.buffer_bytes(self.keys.output_partitioning().partition_count());
        let start = || Ok(KeyTally::new(&layout, workspace, buffer_bytes));
        let mut tallies =
            plans::fold_partitions(&self.keys, context, start, |tally, batch| tally.add(batch.columns()))
                .await?;
        let build = move || {
            let mut all =
                tallies.pop().ok_or_else(|| internal_datafusion_err!("a plan has no partitions"))?;
            tallies.into_iter().try_for_each(|tally| all.merge(tally))?;
            KeySet::new(all, least_count).map(Arc::new)
        };
        self.job.compute(build).await
    }

    /// Of keys that are at hand.
    pub fn set_of(&self, keys: &RecordBatch) -> Result<KeySet> {
        let layout = KeyLayout::new(keys.columns().iter().map(|column| column.data_type()));
        let mut tally = KeyTally::new(&layout, &self.job.workspace, self.job.workspace.buffer_bytes(1));
        tally.add(keys.columns())?;
        KeySet::new(tally, self.node.least_count)
    }

    pub fn mark(&self, batch: &RecordBatch, set: &KeySet) -> Result<RecordBatch> {
        let found = set.contains(&evaluate_expressions_to_arrays(&self.key, batch)?)?;
        let found = if self.node.is_inverted { arrow::compute::not(&found)? } else { found };
        Ok(RecordBatch::try_new(
            self.schema(),
            batch.columns().iter().cloned().chain([Arc::new(found) as _]).collect(),
        )?)
    }
}

impl DisplayAs for LookupExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("LookupExec: ")?;
        self.node.explain(out)
    }
}

impl ExecutionPlan for LookupExec {
    plans::operator_basics!("LookupExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.rows, &self.keys]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(&children, self.key.clone(), self.node.clone(), &self.job)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let this = self.clone();
        let marked = async move {
            let set =
                this.set.get_or_init(|| async { this.build_set(&context).await.map_err(Arc::new) }).await;
            let set = set.clone().map_err(DataFusionError::Shared)?;
            Ok::<_, DataFusionError>(
                this.rows.execute(partition, context)?.map(move |batch| this.mark(&batch?, &set)),
            )
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::once(marked).try_flatten(),
        )))
    }
}
