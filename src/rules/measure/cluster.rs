//! `Measure` on a cluster: each task saves its meters, and the client loads them all, in order.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, internal_err};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::ident;
use futures::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::exec::{MeasureExec, Section, State, attempt};
use super::{Gauge, Measurement, Shown};
use crate::cluster::{
    Cluster, ClusterExec, Plan, Running, Sent, Site, Step, StepExec, by_key, pack_arrays, unpack_arrays,
};
use crate::error::Error;
use crate::plans::Compiler;

/// A [`Measurement`] whose columns are named by their places.
#[derive(Serialize, Deserialize)]
struct Order {
    place: usize,
    has_scope: bool,
    by: usize,
    shape: Shape,
    /// As [`Measurement::expressions`] has them.
    expressions: Vec<Sent>,
}

#[derive(Serialize, Deserialize)]
enum Shape {
    Rows { labels: Vec<String> },
    Repeats { parts: usize },
    Aggregates { labels: Vec<String>, has_bounds: bool },
}

impl Order {
    fn new(measurement: &Measurement, schema: &DFSchema) -> Option<Self> {
        let labels = |shown: &[Shown]| shown.iter().map(|shown| shown.label.clone()).collect();
        let shape = match &measurement.gauge {
            Gauge::Rows { shown, .. } => Shape::Rows { labels: labels(shown) },
            Gauge::Repeats { key } => Shape::Repeats { parts: key.len() },
            Gauge::Aggregates { shown, bounds, .. } => {
                Shape::Aggregates { labels: labels(shown), has_bounds: bounds.is_some() }
            }
        };
        let by_place = |part: Expr| match &part {
            Expr::Column(column) => Ok(Transformed::yes(ident(schema.index_of_column(column)?.to_string()))),
            _ => Ok(Transformed::no(part)),
        };
        let sent = |expr: &mut Expr| Sent::new(&std::mem::take(expr).transform_up(by_place).data().ok()?);
        let expressions = measurement.clone().expressions().into_iter().map(sent).collect::<Option<_>>()?;
        let Measurement { place, scope, by, .. } = measurement;
        Some(Self { place: *place, has_scope: scope.is_some(), by: by.len(), shape, expressions })
    }

    fn measurement(self) -> Result<Measurement> {
        let shown = |labels: Vec<String>| {
            labels.into_iter().map(|label| Shown { label, value: Expr::default() }).collect()
        };
        let (condition, blanks) = (Expr::default(), |count| vec![Expr::default(); count]);
        let gauge = match self.shape {
            Shape::Rows { labels } => Gauge::Rows { condition, shown: shown(labels) },
            Shape::Repeats { parts } => Gauge::Repeats { key: blanks(parts) },
            Shape::Aggregates { labels, has_bounds } => {
                Gauge::Aggregates { condition, shown: shown(labels), bounds: has_bounds.then(Box::default) }
            }
        };
        let (place, scope, by) = (self.place, self.has_scope.then(Expr::default), blanks(self.by));
        let mut measurement = Measurement { place, name: String::new(), scope, by, gauge, counted: None };
        for (blank, sent) in measurement.expressions().into_iter().zip(self.expressions) {
            *blank = sent.expr()?;
        }
        Ok(measurement)
    }
}

impl Measurement {
    /// Whether its expressions can go to a cluster.
    pub(super) fn can_go(&self, schema: &DFSchema) -> bool {
        self.counted.is_none() && Order::new(self, schema).is_some()
    }
}

/// One section of one task.
#[derive(Serialize, Deserialize)]
struct Saved {
    rows: Vec<u64>,
    /// The keys of the groups, which the task has numbered in its own way.
    groups: ByteBuf,
    meters: Vec<(usize, Result<ByteBuf, String>)>,
}

impl State {
    fn save(self, section: &Section) -> Result<Saved> {
        let groups = section.slice.as_ref().ok().map(|slice| slice.finish()).transpose()?;
        let (count, keys) = groups.map_or((0, Vec::new()), |groups| (groups.count, groups.values));
        let save = |(mut slot, (place, _)): (_, &(usize, _))| {
            let mut saved = Vec::new();
            attempt(&mut slot, |meter| meter.save(count).map(|bytes| saved = bytes));
            (*place, slot.map(|_| saved.into()).map_err(|error| error.to_string()))
        };
        let meters = self.meters.into_iter().zip(&section.meters).map(save).collect();
        Ok(Saved { rows: self.rows, groups: pack_arrays(&keys)?.into(), meters })
    }

    fn load(&mut self, section: &Section, saved: Saved) -> Result<()> {
        if !saved.meters.iter().map(|meter| meter.0).eq(section.meters.iter().map(|meter| meter.0)) {
            return internal_err!("an executor has put the checks in another order");
        }
        let Ok(slice) = &section.slice else { return Ok(()) };
        let numbered = slice.number(&unpack_arrays(&saved.groups)?).map_err(Error::from);
        if let Ok((groups, count)) = &numbered {
            add_by_group(&mut self.rows, &saved.rows, groups, *count);
        }
        for (slot, (_, meter)) in self.meters.iter_mut().zip(saved.meters) {
            attempt(slot, |own| {
                match (meter.map_err(Error::new)?, numbered.as_ref().map_err(Error::clone)?) {
                    (_, (groups, _)) if groups.is_empty() => Ok(()),
                    (bytes, (groups, count)) => own.load(&bytes, groups, *count),
                }
            });
        }
        Ok(())
    }
}

/// Adds counts whose groups have the numbers `groups` here, of `count` in all.
pub(super) fn add_by_group(counts: &mut Vec<u64>, more: &[u64], groups: &[usize], count: usize) {
    counts.resize(count, 0);
    groups.iter().zip(more).for_each(|(&group, more)| counts[group] += more);
}

#[derive(Serialize, Deserialize)]
struct Meters(Vec<Order>);

#[typetag::serde]
impl Step for Meters {
    fn run(self: Box<Self>, site: Site) -> Running {
        async move {
            let (rows, outbox) = (&site.inputs[0], site.outbox());
            let by_place =
                |(at, field): (usize, &Arc<Field>)| field.as_ref().clone().with_name(at.to_string());
            let schema = DFSchema::try_from(Schema::new(Vec::from_iter(
                rows.schema().fields().iter().enumerate().map(by_place),
            )))?;
            let measurements: Vec<_> = self.0.into_iter().map(Order::measurement).collect::<Result<_>>()?;
            let (session, context) = (Sent::session(&site.context)?, PhysicalPlanningContext::default());
            let compiler = Compiler {
                schema: &schema,
                job: Arc::clone(&site.job),
                session: &session,
                context: &context,
            };
            let save = move |sections: &[Section], states: Vec<State>| {
                let saved = states.into_iter().zip(sections).map(|(state, section)| state.save(section));
                outbox.send(0, &saved.collect::<Result<Vec<_>>>()?)?;
                outbox.finish()
            };
            MeasureExec::new(rows, &measurements, &compiler)?.measure(site.context, save).await
        }
        .boxed()
    }
}

impl MeasureExec {
    /// Whether it only judges figures that were worked out elsewhere.
    pub fn is_only_judging(&self) -> bool {
        self.planned.0.iter().all(|measurement| measurement.counted.is_some())
    }

    /// Keys can be counted only by themselves, and as columns: see `passes`.
    pub fn on_cluster(&self, mut rows: Plan, cluster: &Arc<Cluster>, tasks: usize) -> Result<Option<Plan>> {
        let (measurements, schema) = &*self.planned;
        let order = |measurement: &Measurement| {
            Order::new(measurement, schema).filter(|_| measurement.counted.is_none())
        };
        let Some(orders) = measurements.iter().map(order).collect() else { return Ok(None) };
        for measurement in measurements {
            let Gauge::Repeats { key } = &measurement.gauge else { continue };
            let key: Option<Vec<_>> =
                key.iter().map(|part| schema.maybe_index_of_column(part.try_as_col()?)).collect();
            let Some(key) = key.filter(|_| measurements.len() == 1) else { return Ok(None) };
            rows = by_key(rows, key.into_iter(), tasks)?;
        }
        let plan = StepExec::over(
            &format!("take {} measurement(s)", measurements.len()),
            &Meters(orders),
            vec![rows],
        )?
        .plan();
        let (own, target) = (self.clone(), Arc::clone(cluster));
        Ok(Some(ClusterExec::gathering(
            cluster,
            "measure",
            Arc::clone(&plan),
            self.schema(),
            move |context| {
                let (own, cluster, plan) = (own.clone(), Arc::clone(&target), Arc::clone(&plan));
                async move {
                    let (fetched, job) = (cluster.run(&plan, &context).await?, Arc::clone(&own.job));
                    let readings = job.compute(move || own.add_up(fetched.messages())).await;
                    Ok(futures::stream::iter([readings]).boxed())
                }
                .boxed()
            },
        )))
    }

    fn add_up(&self, tasks: impl Iterator<Item = Result<Vec<Saved>>>) -> Result<RecordBatch> {
        let mut states: Vec<State> =
            self.sections.iter().map(|section| section.start(self.job.workspace.buffer_bytes(1))).collect();
        for saved in tasks {
            let mut sections = states.iter_mut().zip(self.sections.iter()).zip(saved?);
            sections.try_for_each(|((state, section), saved)| state.load(section, saved))?;
        }
        Section::readings(&self.sections, states)
    }
}
