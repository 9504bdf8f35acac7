//! Which of DataFusion's own operators give the same rows on a cluster.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    ExecutionPlanProperties, Partitioning, displayable, replace_children_if_necessary,
};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};

use super::codec::Codec;
use super::{Plan, functions};

/// Of a table in memory, which travels inside the plan.
const MOST_TABLE_BYTES: usize = 16 << 20;

/// Whether this one operator can, whatever is below it.
pub fn can_go(plan: &Plan) -> bool {
    let is_known = match plan.name() {
        "ProjectionExec" | "FilterExec" | "AggregateExec" | "CooperativeExec" | "SortExec"
        | "SortExec(TopK)" => true,
        "GlobalLimitExec" | "LocalLimitExec" | "WindowAggExec" | "BoundedWindowAggExec" => true,
        // Ballista drops the batches of a shuffle that have no bytes.
        "CoalescePartitionsExec" | "SortPreservingMergeExec" | "UnionExec" => {
            !plan.schema().fields().is_empty()
        }
        // Its shuffles keep no order, and know none of our functions.
        "RepartitionExec" => {
            matches!(plan.output_partitioning(), Partitioning::Hash(key, _) if key.iter().all(|part| part.is::<Column>()))
                && plan.output_ordering().is_none()
        }
        // The other joins share state between their partitions.
        _ if let Some(join) = plan.downcast_ref::<HashJoinExec>() => {
            *join.partition_mode() == PartitionMode::Partitioned && !join.null_aware
        }
        _ => is_small_table(plan),
    };
    is_known && arrives_whole(plan).unwrap_or(false)
}

/// Whether it gives the same rows each time, and needs no order but that of its partitions.
pub fn is_repeatable(plan: &Plan) -> bool {
    let is_fickle = |node: &Plan| {
        Ok(node.fetch().is_some()
            || ["Limit", "Sort", "Window"].iter().any(|word| node.name().contains(word)))
    };
    !plan.exists(is_fickle).unwrap_or(true)
}

fn is_small_table(plan: &Plan) -> bool {
    let source = plan.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
    source.and_then(|source| source.downcast_ref::<MemorySourceConfig>()).is_some_and(|table| {
        let batches = table.partitions().iter().flatten();
        // Ballista forgets a table's limit as it shares the table out.
        plan.fetch().is_none()
            && batches.map(|batch| batch.get_array_memory_size()).sum::<usize>() <= MOST_TABLE_BYTES
    })
}

/// Protobuf has no place for some settings and expressions, and leaves some out with no error.
fn arrives_whole(plan: &Plan) -> Result<bool> {
    let stand_in = |child: &&Plan| Arc::new(EmptyExec::new(child.schema())) as Plan;
    let children: Vec<Plan> = plan.children().iter().map(stand_in).collect();
    let sent = replace_children_if_necessary(Arc::clone(plan), children)?;
    let bytes = physical_plan_to_bytes_with_extension_codec(Arc::clone(&sent), &Codec::default())?;
    let arrived =
        physical_plan_from_bytes_with_extension_codec(&bytes, functions::context()?, &Codec::default())?;
    let shown = |plan: &Plan| displayable(plan.as_ref()).one_line().to_string();
    let types =
        |plan: &Plan| Vec::from_iter(plan.schema().fields().iter().map(|field| field.data_type().clone()));
    Ok(types(&sent) == types(&arrived) && shown(&sent) == shown(&arrived) && calls(&sent) == calls(&arrived))
}

/// What a plan's text does not show: a `FILTER`, `IGNORE NULLS`, or that the optimizer has turned a function round.
fn calls(plan: &Plan) -> String {
    if let Some(groups) = plan.downcast_ref::<AggregateExec>() {
        let call = |call: &Arc<AggregateFunctionExpr>| {
            let manner = (call.is_distinct(), call.ignore_nulls(), call.is_reversed());
            format!("{} {:?} {:?} {manner:?}", call.fun().name(), call.expressions(), call.order_bys())
        };
        return format!(
            "{:?} {:?}",
            Vec::from_iter(groups.aggr_expr().iter().map(call)),
            groups.filter_expr()
        );
    }
    let whole = plan.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr);
    format!(
        "{:?}",
        whole.or(plan.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr))
    )
}
