//! The last rule of physical planning: each largest part that can go to the cluster, goes.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::replace_children_if_necessary;
use indexmap::IndexSet;

use crate::cluster::{Cluster, ClusterExec, Plan, can_go, is_repeatable};
use crate::compare::MergeCompareExec;
use crate::job::Job;
use crate::live::RemoteScanExec;
use crate::profile::ProfileExec;
use crate::rules::{LookupExec, MeasureExec};
use crate::sources::FileScanExec;

pub struct Placement {
    pub cluster: Arc<Cluster>,
    pub job: Arc<Job>,
}

/// Part of a plan, in both its forms.
struct Placed {
    /// As the client would run it, with the cluster's help.
    here: Plan,
    /// As the cluster would, if it can.
    there: Option<Plan>,
    reads_files: bool,
}

impl PhysicalOptimizerRule for Placement {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let mut at_home = IndexSet::new();
        let plan = self.place(&plan, false, options.execution.target_partitions, &mut at_home)?.here;
        plan.apply(|node| {
            at_home.extend(
                node.downcast_ref::<FileScanExec>().map(|scan| format!("reading '{}'", scan.table_name())),
            );
            at_home.extend(
                node.downcast_ref::<RemoteScanExec>().map(|scan| format!("reading {}", scan.source())),
            );
            at_home.extend(
                crate::plans::Held::is_read_by(node).then(|| "checking rows that are to be written".into()),
            );
            Ok(TreeNodeRecursion::Continue)
        })?;
        if at_home.is_empty() {
            return Ok(plan);
        }
        let line = super::at_home(&Vec::from_iter(at_home).join(", "));
        self.job.notice(line.clone());
        Ok(ClusterExec::headed(format!("ClientExec: {line}"), plan))
    }

    fn name(&self) -> &str {
        "assay_placement"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

impl Placement {
    fn place(
        &self,
        plan: &Plan,
        has_parent: bool,
        tasks: usize,
        at_home: &mut IndexSet<String>,
    ) -> Result<Placed> {
        let children = plan.children().into_iter().map(|child| self.place(child, true, tasks, at_home));
        let children: Vec<Placed> = children.collect::<Result<_>>()?;
        let is_scan = plan.is::<FileScanExec>();
        let reads_files = is_scan || children.iter().any(|child| child.reads_files);
        let inputs: Option<Vec<Plan>> = children.iter().map(|child| child.there.clone()).collect();
        let stays = || {
            replace_children_if_necessary(
                Arc::clone(plan),
                children.iter().map(|child| Arc::clone(&child.here)).collect(),
            )
        };
        let Some(inputs) = inputs else { return Ok(Placed { here: stays()?, there: None, reads_files }) };
        if reads_files && let Some(here) = self.gathered(plan, &inputs, tasks)? {
            return Ok(Placed { here, there: None, reads_files });
        }
        let there = match (plan.downcast_ref::<FileScanExec>(), plan.downcast_ref::<LookupExec>()) {
            (Some(scan), _) => scan.on_cluster()?,
            (_, Some(lookup)) => lookup.on_cluster(&inputs, tasks)?,
            _ => can_go(plan).then(|| replace_children_if_necessary(Arc::clone(plan), inputs)).transpose()?,
        };
        if there.is_none() && reads_files && !is_scan {
            at_home.extend(work_of(plan));
        }
        // Nothing is gained by fetching all of a file through an executor, or by a last shuffle.
        let is_idle =
            is_scan && has_parent || plan.name() == "RepartitionExec" || plan.schema().fields().is_empty();
        let here = match &there {
            Some(there) if reads_files && !is_idle => {
                ClusterExec::rows(&self.cluster, Arc::clone(there), has_parent)?
            }
            _ => stays()?,
        };
        Ok(Placed { here, there, reads_files })
    }

    /// Our operators that end in a few rows have steps of their own, whose results the client puts together.
    fn gathered(&self, plan: &Plan, inputs: &[Plan], tasks: usize) -> Result<Option<Plan>> {
        match () {
            () if let Some(compare) = plan.downcast_ref::<MergeCompareExec>() => inputs
                .iter()
                .all(is_repeatable)
                .then(|| compare.on_cluster(inputs, &self.cluster, tasks))
                .transpose(),
            () if let Some(profile) = plan.downcast_ref::<ProfileExec>()
                && is_repeatable(&inputs[0]) =>
            {
                profile.on_cluster(Arc::clone(&inputs[0]), &self.cluster, tasks).map(Some)
            }
            () if let Some(measure) = plan.downcast_ref::<MeasureExec>()
                && is_repeatable(&inputs[0]) =>
            {
                measure.on_cluster(Arc::clone(&inputs[0]), &self.cluster, tasks)
            }
            () => Ok(None),
        }
    }
}

/// What an operator that must stay does, unless it is only what every client does with results.
fn work_of(plan: &Plan) -> Option<String> {
    let work = match plan.name() {
        "AnalyzeExec" | "DataSinkExec" | "CoalescePartitionsExec" => return None,
        "MeasureExec" if plan.downcast_ref::<MeasureExec>()?.is_only_judging() => return None,
        "MeasureExec" => "some checks",
        "MatchExec" => "match_records",
        "DriftExec" => "drift",
        "ProfileExec" => "profile",
        "MergeCompareExec" => "compare",
        name if name.contains("Join") => "a join",
        name if name.contains("Window") => "a window",
        "AggregateExec" => "an aggregate",
        _ => "part of the query",
    };
    Some(work.into())
}

impl fmt::Debug for Placement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Placement on {}", self.cluster)
    }
}
