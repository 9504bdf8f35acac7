//! DataFusion, set up with our functions, our meaning of expressions and our operators.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::compare::Compare;
use crate::drift::Drift;
use crate::live::{Pushed, push_aggregates};
use crate::matching::Match;
use crate::plans::{Held, planner_of};
use crate::profile::Profile;
use crate::rules::{Lookup, Measure, push_measurements};
use crate::semantics;

pub fn new(threads: usize, memory_limit: usize) -> Result<SessionContext> {
    let mut config = SessionConfig::new()
        .with_information_schema(true)
        .with_target_partitions(threads)
        // Dealing batches out to threads would lose the order of a file's rows.
        .with_round_robin_repartition(false);
    let sort_reserve = &mut config.options_mut().execution.sort_spill_reservation_bytes;
    *sort_reserve = (*sort_reserve).min(memory_limit / 8 / threads);

    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(memory_limit))).build_arc()?;
    let builder = SessionStateBuilder::new().with_runtime_env(runtime).with_query_planner(Arc::new(Planner));
    semantics::session(builder, config).map(SessionContext::new_with_state)
}

#[derive(Debug)]
struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let planners = vec![
            planner_of::<Profile>(),
            planner_of::<Measure>(),
            planner_of::<Lookup>(),
            planner_of::<Compare>(),
            planner_of::<Drift>(),
            planner_of::<Match>(),
            planner_of::<Pushed>(),
            planner_of::<Held>(),
        ];
        // Only now, so that until here each table's scan shows all that is needed of it.
        let push = |node| push_aggregates(node)?.transform_data(push_measurements);
        let plan = plan.clone().transform_up_with_subqueries(push)?.data;
        #[cfg(feature = "cluster")]
        let plan = super::cluster::reshape(plan, self, session).await?;
        let plan = plan.transform_up_with_subqueries(semantics::with_canonical_keys)?.data;
        DefaultPhysicalPlanner::with_extension_planners(planners).create_physical_plan(&plan, session).await
    }
}
