//! Runs probes, side by side.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use assay_udfs::values::spellings;
use datafusion::common::{Result, ScalarValue, exec_err, internal_datafusion_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast;
use futures::{StreamExt, TryStreamExt};

use super::bind::{Binder, substitute};
use super::run::Findings;
use super::sink::is_folder;
use super::{Task, suites};
use crate::error::Error;
use crate::job::lock;
use crate::limits;
use crate::live::Write;
use crate::mask::excerpt;
use crate::rules::Bind;
use crate::rules::probes::{Figure, Figures, Found, Fused, Scorer, comparison_plan, fuse};
use crate::storage::Existing;
use crate::syntax::{Operand, Place, Probe, ProbeJob, Table};
use crate::words::grouped;

/// The probes that run at once. Each may hold a few of a server's connections.
const SIDE_BY_SIDE: usize = 8;

/// By the place of the probe, and that of the query in it.
type Shared = HashMap<(usize, usize), Result<Figure, Error>>;

impl Task {
    pub(super) async fn run_probes(&self, probes: Vec<Arc<Probe>>) -> Result<Findings> {
        let scans: Vec<_> = self.fuse(&probes).into_iter().map(|fused| self.share_scan(fused)).collect();
        let shared: Vec<Shared> = futures::stream::iter(scans).buffered(SIDE_BY_SIDE).try_collect().await?;
        let shared: Shared = shared.into_iter().flatten().collect();
        let each: Vec<_> =
            probes.iter().enumerate().map(|(at, probe)| self.probe(probe, at, &shared)).collect();
        let found: Vec<Result<Found>> = futures::stream::iter(each).buffered(SIDE_BY_SIDE).collect().await;
        let (indicators, declared): (Vec<_>, Vec<_>) = {
            let declared = self.engine.declared();
            (declared.indicators.values().cloned().collect(), declared.probes.values().cloned().collect())
        };
        let judge = move |binder: &Binder| {
            let scorer = Scorer {
                indicators: &indicators,
                probes: &declared,
                evaluate: &|expr, metric, total| evaluate(binder, expr, metric, total),
            };
            let mut findings = Findings::default();
            for (probe, found) in probes.iter().zip(found) {
                let span = datafusion::common::Span::try_from_sqlparser_span(probe.name.span);
                let found = found.unwrap_or_else(|error| {
                    let error = Error::placed(&error, &probe.source, span);
                    findings.add_error(error.clone());
                    vec![(Some(probe.code.clone()), Err(error))]
                });
                findings.outcomes.extend(scorer.judge(probe, found));
            }
            Ok(findings)
        };
        self.bind(judge).await
    }

    fn fuse(&self, probes: &[Arc<Probe>]) -> Vec<Fused> {
        fuse(probes, |name| self.state.aggregate_functions().contains_key(name))
    }

    /// A query that cannot be measured so is left out, to run by itself.
    async fn share_scan(&self, Fused { suite, queries }: Fused) -> Result<Shared> {
        let readings = self.measure(&self.plan_suite(suite, &None, suites::all_that_is_read).await?).await.0;
        let figure = |((probe, query, alias), readings): (
            (_, _, String),
            Result<Vec<crate::rules::Reading>, Error>,
        )| match readings {
            Ok(readings) => Some(((probe, query), Ok(Figure::of_value(&alias, readings.first()?.metric)))),
            Err(error) => error.is_outage.then_some(((probe, query), Err(error))),
        };
        Ok(queries.into_iter().zip(readings).filter_map(figure).collect())
    }

    async fn probe(&self, probe: &Probe, place: usize, shared: &Shared) -> Result<Found> {
        let written = |rows: u64| Figures { metric: rows as f64, total: None, detail: None };
        let figures = match &probe.job {
            ProbeJob::Figures(operands) => {
                let figure = async |at: usize, Operand { table, default }: &Operand| -> Result<_> {
                    let figure = match shared.get(&(place, at)) {
                        Some(figure) => figure.clone()?,
                        None => Figure::of_rows(&self.first_rows(table, 2).await?, operands.len() == 1)?,
                    };
                    Ok((figure, *default))
                };
                let queries: Vec<_> =
                    operands.iter().enumerate().map(|(at, operand)| figure(at, operand)).collect();
                Figures::of_queries(&futures::future::try_join_all(queries).await?)?
            }
            ProbeJob::Tabular(operand) => match self.first_rows(&operand.table, limits::GROUPS + 1).await? {
                rows if rows.num_rows() > limits::GROUPS => {
                    return exec_err!("the query gives more than {} rows", limits::GROUPS);
                }
                none if none.num_rows() == 0 => {
                    Figures::of_queries(&[(Figure::of_rows(&none.project(&[])?, true)?, operand.default)])?
                }
                rows => return Figures::of_table(&rows, operand.default),
            },
            ProbeJob::Comparison { .. } => self.fork().compare(probe).await?,
            ProbeJob::Copy(statement) => {
                let (source, statement, params) = self.native_statement(statement).await?;
                written(source.write(Write::Statement { statement, params }).await?)
            }
            ProbeJob::Export { table, target } => {
                // As with COPY and INSERT. A folder may have files that others put there.
                let usual = match &target.place {
                    Place::Path { path, partition_by } if is_folder(path, partition_by) => Existing::Refuse,
                    Place::Path { .. } => Existing::Overwrite,
                    _ => Existing::Append,
                };
                let (sink, table) = (self.sink(target, usual).await?.or_by_position(), Table::clone(table));
                written(self.write(sink, self.plan_query(move |binder| binder.table(&table)).await?).await?)
            }
        };
        Ok(vec![(Some(probe.code.clone()), Ok(figures))])
    }

    async fn first_rows(&self, table: &Table, most: usize) -> Result<RecordBatch> {
        let table = table.clone();
        let first = move |binder: &Binder| {
            LogicalPlanBuilder::from(binder.table(&table)?).limit(0, Some(most))?.build()
        };
        let rows = self.query(self.plan_query(first).await?).await?.collect().await?;
        Ok(concat_batches(&rows.schema, &rows.batches)?)
    }

    async fn compare(&self, probe: &Probe) -> Result<Figures> {
        let plans = plans_of(probe, &[]);
        let rows = self
            .query(self.plan_query(move |binder| Ok(plans(binder)?.remove(0))).await?)
            .await?
            .collect()
            .await?;
        let counts = lock(&self.job.comparison)
            .take()
            .ok_or_else(|| internal_datafusion_err!("the comparison did not finish"))?
            .rows;
        // The key's columns are followed by `diff` and `changes`.
        let examples = concat_batches(&rows.schema, &rows.batches)?;
        let keys: Vec<_> =
            examples.columns()[..examples.num_columns() - 2].iter().map(spellings).collect::<Result<_>>()?;
        let key = |row: usize| {
            Vec::from_iter(keys.iter().map(|part| excerpt(part[row].as_deref().unwrap_or("NULL"), 60)))
                .join("/")
        };
        let [changed, left, right] = [counts.changed, counts.only_left, counts.only_right].map(grouped);
        let shown = Vec::from_iter((0..examples.num_rows().min(3)).map(key)).join(", ");
        let detail = (counts.differences() > 0)
            .then(|| format!("{changed} changed, {left} only left and {right} only right, such as {shown}"));
        Ok(Figures {
            metric: counts.differences() as f64,
            total: Some((counts.differences() + counts.equal) as f64),
            detail,
        })
    }

    pub(super) async fn explain_probes(&self, probes: Vec<Arc<Probe>>) -> Result<Vec<RecordBatch>> {
        let (mut batches, mut fused_queries) = (Vec::new(), Vec::new());
        for Fused { suite, queries } in self.fuse(&probes) {
            if let Ok(explained) = self.explain_suite(suite, &None).await {
                batches.extend(explained);
                fused_queries.extend(queries);
            }
        }
        for (at, probe) in probes.iter().enumerate() {
            let fused: Vec<usize> =
                fused_queries.iter().filter(|query| query.0 == at).map(|query| query.1).collect();
            let plans = self.plan(plans_of(probe, &fused), |_| Vec::new()).await;
            for plan in plans.map_err(|error| Error::placed(&error, &probe.source, None))? {
                batches.extend(self.explain(plan).await?);
            }
            let write = match &probe.job {
                ProbeJob::Copy(statement) => {
                    format!("On {}: {}", statement.source, self.native_statement(statement).await?.1.trim())
                }
                ProbeJob::Export { target, .. } => format!("Into {target}"),
                _ => continue,
            };
            let column = |text: &str| Arc::new(StringArray::from(vec![text])) as ArrayRef;
            batches.push(RecordBatch::try_new(
                LogicalPlan::explain_schema(),
                vec![column("write"), column(&write)],
            )?);
        }
        Ok(batches)
    }
}

/// How to plan what a probe reads, less the queries at the places `left_out`.
fn plans_of(
    probe: &Probe,
    left_out: &[usize],
) -> impl Fn(&Binder) -> Result<Vec<LogicalPlan>> + Send + Sync + use<> {
    let tables = probe.tables().into_iter().enumerate().filter(|(at, _)| !left_out.contains(at));
    let tables: Vec<Table> = tables.map(|(_, table)| table.clone()).collect();
    let key = if let ProbeJob::Comparison { key, .. } = &probe.job { Some(key.clone()) } else { None };
    move |binder| {
        let plans: Vec<LogicalPlan> =
            tables.iter().map(|table| binder.table(table)).collect::<Result<_>>()?;
        match (&key, &plans[..]) {
            (Some(key), [left, right]) => Ok(vec![comparison_plan([left.clone(), right.clone()], key)?]),
            _ => Ok(plans),
        }
    }
}

fn evaluate(
    binder: &Binder,
    expr: &ast::Expr,
    metric: f64,
    total: &dyn Fn() -> Result<f64>,
) -> Result<Option<f64>> {
    let (mut expr, mut failure) = (expr.clone(), None);
    substitute(&mut expr, |name, _| {
        let figure =
            if name == "metric" { metric } else { total().map_err(|error| failure = Some(error)).ok()? };
        Some(ast::Expr::value(ast::Value::Number(format!("{figure:e}"), false)))
    })?;
    match failure.map_or_else(|| binder.constant(&expr), Err)? {
        score if !score.data_type().is_numeric() => Ok(None),
        score => Ok(if let ScalarValue::Float64(score) = score.cast_to(&DataType::Float64)? {
            score
        } else {
            None
        }),
    }
}
