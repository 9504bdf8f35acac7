//! Makes a logical node of ours from the little that is particular to it.

use std::cmp::Ordering;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_expr::aggregate::{LoweredAggregate, LoweredAggregateBuilder};
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

use crate::job::Job;

/// One of our logical nodes, which knows how to become an operator.
pub trait Plannable: fmt::Debug + Clone + PartialEq + Eq + std::hash::Hash + Send + Sync + 'static {
    const NAME: &'static str;

    fn schema(&self, inputs: &[LogicalPlan]) -> Result<DFSchemaRef>;

    /// The expressions over the first input, which the optimizer may rewrite.
    fn expressions(&mut self) -> Vec<&mut Expr> {
        Vec::new()
    }

    /// The columns of the first input that are needed for `outputs`, besides those in expressions.
    fn needs(&self, _outputs: &[usize], input_width: usize) -> Vec<usize> {
        (0..input_width).collect()
    }

    fn explain(&self, out: &mut fmt::Formatter) -> fmt::Result;

    fn plan(&self, inputs: &[Arc<dyn ExecutionPlan>], compiler: &Compiler) -> Result<Arc<dyn ExecutionPlan>>;

    fn over(self, inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(Node::new(self, inputs)?) }))
    }
}

/// Turns a node's expressions into ones that run.
pub struct Compiler<'a> {
    /// Of the node's first input.
    pub schema: &'a DFSchema,
    pub job: Arc<Job>,
    pub session: &'a dyn Session,
    pub context: &'a PhysicalPlanningContext,
}

impl Compiler<'_> {
    pub fn compile(&self, expr: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
        create_physical_expr(expr, schema, self.session.execution_props(), self.context)
    }

    pub fn compile_aggregate(&self, expr: &Expr, schema: &DFSchema) -> Result<LoweredAggregate> {
        LoweredAggregateBuilder::new(
            expr,
            schema,
            schema.as_arrow(),
            self.session.execution_props(),
            self.context,
        )
        .build()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Node<T> {
    own: T,
    inputs: Vec<LogicalPlan>,
    schema: DFSchemaRef,
}

impl<T: Plannable> Node<T> {
    fn new(own: T, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { schema: own.schema(&inputs)?, own, inputs })
    }
}

impl<T: Plannable> PartialOrd for Node<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl<T: Plannable> UserDefinedLogicalNodeCore for Node<T> {
    fn name(&self) -> &str {
        T::NAME
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.own.clone().expressions().into_iter().map(std::mem::take).collect()
    }

    fn with_exprs_and_inputs(&self, expressions: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let mut own = self.own.clone();
        own.expressions()
            .into_iter()
            .zip(expressions)
            .for_each(|(place, expr)| *place = expr.unalias_nested().data);
        Self::new(own, inputs)
    }

    fn necessary_children_exprs(&self, outputs: &[usize]) -> Option<Vec<Vec<usize>>> {
        let needs = |(at, input): (usize, &LogicalPlan)| match (at, input.schema().fields().len()) {
            (0, width) => self.own.needs(outputs, width),
            (_, width) => (0..width).collect(),
        };
        Some(self.inputs.iter().enumerate().map(needs).collect())
    }

    fn fmt_for_explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: ", T::NAME)?;
        self.own.explain(out)
    }
}

/// The node and its inputs, if the plan is one of that kind.
pub fn node_of<T: Plannable>(plan: &LogicalPlan) -> Option<(&T, &[LogicalPlan])> {
    let LogicalPlan::Extension(Extension { node }) = plan else { return None };
    node.as_any().downcast_ref::<Node<T>>().map(|node| (&node.own, &node.inputs[..]))
}

pub fn planner_of<T: Plannable>() -> Arc<dyn ExtensionPlanner + Send + Sync> {
    Arc::new(PlannerOf::<T>(PhantomData))
}

struct PlannerOf<T>(PhantomData<T>);

#[async_trait]
impl<T: Plannable> ExtensionPlanner for PlannerOf<T> {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        logical_inputs: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(node) = node.as_any().downcast_ref::<Node<T>>() else {
            return Ok(None);
        };
        let compiler = Compiler {
            schema: logical_inputs.first().map_or(&node.schema, |input| input.schema()),
            job: Job::of(session.config())?,
            session,
            context,
        };
        node.own.plan(inputs, &compiler).map(Some)
    }
}
