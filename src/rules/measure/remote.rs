//! Has a SQL database take the measurements that it can, so that its rows stay there.
//!
//! It gives one row of counts and aggregates for each group, and the usual meters judge those.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Field, Int64Type};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::functions_aggregate::expr_fn::{count, count_distinct, first_value};
use datafusion::logical_expr::utils::{conjunction, find_aggregate_exprs};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Union, lit};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{Optimizer, OptimizerContext};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::prelude::ident;
use indexmap::{IndexMap, IndexSet};

use super::exec::{Meter, NewMeter, same_kind};
use super::slice::{Groups, Rows, Slice};
use super::{Gauge, Measure, Measurement, Reading};
use crate::live::Pushable;
use crate::plans::{Compiler, Plannable, node_of};
use crate::rules::Lookup;

/// Splits a `Measure` into one query for each grouping, and what is left to run here.
pub fn push_measurements(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let Some((Measure { measurements, may_push: true }, [input, ..])) = node_of::<Measure>(&plan) else {
        return Ok(Transformed::no(plan));
    };
    // A lookup keeps every row, so what does not need its column can be measured without it.
    let mut table = input;
    while let Some((_, [rows, ..])) = node_of::<Lookup>(table) {
        table = rows;
    }
    let Some(database) = Pushable::of(table) else { return Ok(Transformed::no(plan)) };
    let (mut queries, mut rest) = (IndexMap::<&[Expr], Query>::new(), Vec::new());
    for measurement in measurements {
        let mut alone = Query::default();
        if alone.add(measurement)? && database.accepts(&measurement.by, &Vec::from_iter(alone.aggregates)) {
            queries.entry(&measurement.by).or_default().add(measurement)?;
        } else {
            rest.push(measurement.clone());
        }
    }
    // The count of all rows, which comes last, is not worth a query of its own.
    if let Some(only) = queries.get(&[][..]).filter(|query| query.measurements.len() == 1 && !rest.is_empty())
    {
        rest.extend(measurements.iter().filter(|own| own.place == only.measurements[0].place).cloned());
        queries.shift_remove(&[][..]);
    }
    let pushed = queries.into_iter().map(|(by, query)| query.plan(by, &database, table.schema()));
    let Some(mut parts) = pushed.collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty()) else {
        return Ok(Transformed::no(plan));
    };
    if !rest.is_empty() {
        let here = Measure { measurements: rest, may_push: false }.over(vec![input.clone()])?;
        let narrowing = Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]);
        parts.push(narrowing.optimize(here, &OptimizerContext::new(), |_, _| {})?);
    }
    union_of(parts).map(Transformed::yes)
}

pub(super) fn union_of(mut parts: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    Ok(match parts.len() {
        1 => parts.remove(0),
        _ => LogicalPlan::Union(Union::try_new(parts.into_iter().map(Arc::new).collect())?),
    })
}

/// The aggregates to ask for, and the measurements as they read their results.
#[derive(Default)]
pub(super) struct Query {
    pub aggregates: IndexSet<Expr>,
    measurements: Vec<Measurement>,
}

impl Query {
    /// False for a measurement that is not a matter of aggregates.
    pub fn add(&mut self, measurement: &Measurement) -> Result<bool> {
        let Measurement { scope, by, gauge, .. } = measurement;
        let mut ask = |mut call: Expr, wanted: Option<Expr>| {
            if let Expr::AggregateFunction(call) = &mut call {
                let own = call.params.filter.take().map(|filter| *filter);
                call.params.filter =
                    conjunction(scope.iter().cloned().chain(own).chain(wanted)).map(Box::new);
            }
            ident(format!("value_{}", self.aggregates.insert_full(call).0))
        };
        let (all, none) = (|| count(lit(1_i64)), || lit(0_i64));
        let (rows, mut judged) = (ask(all(), None), Gauge::count());
        let [failed, unknown] = match gauge {
            _ if *gauge == Gauge::count() => [none(), none()],
            Gauge::Rows { condition: condition @ Expr::IsNotNull(_), .. } => {
                [ask(all(), Some(!condition.clone())), none()]
            }
            Gauge::Rows { condition, .. } => {
                [ask(all(), Some(!condition.clone())), ask(all(), Some(condition.clone().is_null()))]
            }
            // This tells only whether any key repeats. If one does, the rows are counted here.
            Gauge::Repeats { key } if let [key] = &key[..] => {
                let known = ask(count(key.clone()), None);
                [known.clone() - ask(count_distinct(key.clone()), None), rows.clone() - known]
            }
            Gauge::Repeats { .. } => return Ok(false),
            Gauge::Aggregates { .. } => {
                judged = gauge.clone();
                let calls = find_aggregate_exprs(judged.expressions().into_iter().map(|expr| &*expr));
                let results =
                    calls.into_iter().map(|call| (call.clone(), first_value(ask(call, None), Vec::new())));
                let results: HashMap<Expr, Expr> =
                    results.chain(by.iter().cloned().zip(group_columns(by))).collect();
                for expr in judged.expressions() {
                    let replace = |part: Expr| match results.get(&part) {
                        Some(result) => Ok(Transformed::new(
                            result.clone(),
                            true,
                            datafusion::common::tree_node::TreeNodeRecursion::Jump,
                        )),
                        None => Ok(Transformed::no(part)),
                    };
                    *expr = std::mem::take(expr).transform_down(replace).data()?;
                }
                [none(), none()]
            }
        };
        self.measurements.push(Measurement {
            // A group that has no row in the scope is no group of this measurement's.
            scope: (!by.is_empty()).then(|| rows.clone().gt(none())),
            by: group_columns(by).collect(),
            gauge: judged,
            counted: Some(Box::new([rows, failed, unknown])),
            ..measurement.clone()
        });
        Ok(true)
    }

    fn plan(self, by: &[Expr], database: &Pushable, table: &DFSchema) -> Option<LogicalPlan> {
        let (names, aggregates) = (self.column_names(by), Vec::from_iter(self.aggregates.iter().cloned()));
        let field = |(expr, name): (&Expr, String)| Some(Field::new(name, expr.get_type(table).ok()?, true));
        let fields: Vec<Field> = by.iter().chain(&aggregates).zip(names).map(field).collect::<Option<_>>()?;
        let schema = Arc::new(DFSchema::from_unqualified_fields(fields.into(), HashMap::new()).ok()?);
        self.over(database.aggregate(by, &aggregates, &schema)?).ok()
    }

    /// Of the groups and then the aggregates.
    pub fn column_names(&self, by: &[Expr]) -> Vec<String> {
        let values = (0..self.aggregates.len()).map(|at| format!("value_{at}"));
        (0..by.len()).map(|at| format!("group_{at}")).chain(values).collect()
    }

    pub fn over(self, results: LogicalPlan) -> Result<LogicalPlan> {
        Measure { measurements: self.measurements, may_push: false }.over(vec![results])
    }
}

fn group_columns(by: &[Expr]) -> impl Iterator<Item = Expr> {
    (0..by.len()).map(|at| ident(format!("group_{at}")))
}

/// A meter whose counts of rows come ready-made, one row of them for each group.
pub fn with_counts(
    inner: NewMeter,
    counts: &[Expr; 3],
    slice: &Slice,
    compiler: &Compiler,
) -> Result<NewMeter> {
    let counts: Vec<_> =
        counts.iter().map(|count| compiler.compile(count, &slice.schema)).collect::<Result<_>>()?;
    Ok(Box::new(move |bytes| {
        Ok(Box::new(Counted { inner: inner(bytes)?, counts: counts.clone(), found: Vec::new() }))
    }))
}

struct Counted {
    inner: Box<dyn Meter>,
    counts: Vec<Arc<dyn PhysicalExpr>>,
    found: Vec<(usize, [u64; 3])>,
}

impl Meter for Counted {
    fn add(&mut self, rows: &Rows) -> Result<()> {
        let counts = evaluate_expressions_to_arrays(&self.counts, &rows.batch)?;
        self.found.extend((0..rows.batch.num_rows()).map(|row| {
            let count = |at: usize| counts[at].as_primitive::<Int64Type>().value(row) as u64;
            (rows.groups.as_ref().map_or(0, |groups| groups[row]), std::array::from_fn(count))
        }));
        self.inner.add(rows)
    }

    fn merge(&mut self, later: Box<dyn Meter>) -> Result<()> {
        let later = same_kind::<Self>(later)?;
        self.found.extend(later.found);
        self.inner.merge(later.inner)
    }

    #[cfg(feature = "cluster")]
    fn save(&mut self, _: usize) -> Result<Vec<u8>> {
        datafusion::common::internal_err!("ready-made counts are judged by the client")
    }

    #[cfg(feature = "cluster")]
    fn load(&mut self, _: &[u8], _: &[usize], _: usize) -> Result<()> {
        self.save(0).map(drop)
    }

    fn finish(&mut self, groups: &Groups, readings: &mut [Reading]) -> Result<()> {
        self.inner.finish(groups, readings)?;
        for &(group, counts) in &self.found {
            let Reading { rows, failed, unknown, .. } = &mut readings[group];
            [*rows, *failed, *unknown] = counts;
        }
        Ok(())
    }
}
