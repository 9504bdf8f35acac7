//! Decides what runs on the cluster. `reshape` makes a logical plan fit to be shared out, and `placement`
//! moves the operators that can go. Monitors need no plan: `sketches` deals out their files.

mod placement;
mod reshape;
mod sketches;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;

use super::Task;
use crate::sources::bytes_on_cluster;
pub(super) use reshape::reshape;

/// Of files, for one task. The number of executors is not asked for, since it may change.
const TASK_BYTES: u64 = 32 << 20;
const TASKS: [usize; 2] = [4, 1024];

fn tasks_for(bytes: u64) -> usize {
    (bytes.div_ceil(TASK_BYTES) as usize).next_power_of_two().clamp(TASKS[0], TASKS[1])
}

impl Task {
    /// The state in which to plan, if the engine has a cluster.
    pub(super) fn with_cluster(&self, mut state: SessionState, plan: &LogicalPlan) -> Result<SessionState> {
        let Some(cluster) = &self.cluster else { return Ok(state) };
        if let bytes @ 1.. = bytes_on_cluster(plan)? {
            state.config_mut().set_extension(Arc::clone(cluster));
            let options = state.config_mut().options_mut();
            options.execution.target_partitions = tasks_for(bytes);
            // Reshaping may make a column nullable.
            options.execution.skip_physical_aggregate_schema_check = true;
            // These need the partitions of an operator to be in one process.
            let optimizer = &mut options.optimizer;
            (
                optimizer.hash_join_single_partition_threshold,
                optimizer.hash_join_single_partition_threshold_rows,
            ) = (0, 0);
            optimizer.enable_join_dynamic_filter_pushdown = false;
            optimizer.enable_topk_dynamic_filter_pushdown = false;
            optimizer.enable_aggregate_dynamic_filter_pushdown = false;
            optimizer.enable_dynamic_filter_pushdown = false;
        }
        let placement = placement::Placement { cluster: Arc::clone(cluster), job: Arc::clone(&self.job) };
        Ok(SessionStateBuilder::new_from_existing(state)
            .with_physical_optimizer_rule(Arc::new(placement))
            .build())
    }
}

/// The line that tells what is left here.
fn at_home(what: &str) -> String {
    format!("on this machine, not on the cluster: {what}")
}
