//! `RUN`, `EXPLAIN RUN` and `STOP UNLESS`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{self, Spanned};

use super::declared::Runnable;
use super::{Output, Task};
use crate::error::{Error, Explained};
use crate::rules::{Outcome, Status, results_batch};
use crate::syntax::{Gate, Monitor, Probe, Run, Suite, Table};

/// The rows of a run's results, and the different reasons why some could not be had.
#[derive(Default)]
pub(super) struct Findings {
    pub outcomes: Vec<Outcome>,
    /// Those of a monitor's earlier versions, which are given and stored, but decide nothing.
    pub past: Vec<Outcome>,
    pub errors: Vec<Error>,
}

impl Findings {
    pub fn add_error(&mut self, error: Error) {
        if self.errors.iter().all(|known| known.to_string() != error.to_string()) {
            self.errors.push(error);
        }
    }

    pub fn add(&mut self, more: Self) {
        self.outcomes.extend(more.outcomes);
        self.past.extend(more.past);
        more.errors.into_iter().for_each(|error| self.add_error(error));
    }

    pub fn status(&self) -> Status {
        self.outcomes.iter().map(|outcome| outcome.status).fold(Status::Pass, Status::max)
    }
}

/// What can run side by side, and then a probe that writes, which what follows it must wait for.
#[derive(Default)]
struct Stage {
    suites: Vec<Arc<Suite>>,
    probes: Vec<Arc<Probe>>,
    monitors: Vec<Arc<Monitor>>,
    writer: Option<Arc<Probe>>,
}

impl Task {
    pub(super) async fn run_rules(&self, run: Run) -> Result<Output> {
        let started = jiff::Timestamp::now();
        self.record(self.find(run).await?, started).await
    }

    async fn find(&self, run: Run) -> Result<Findings> {
        let mut findings = Findings::default();
        for Stage { suites, probes, monitors, writer } in self.stages(&run)? {
            let (of_suites, of_probes) =
                futures::try_join!(self.run_suites(suites, &run.on), self.run_probes(probes))?;
            [of_suites, of_probes].into_iter().for_each(|found| findings.add(found));
            for monitor in monitors {
                findings.add(self.run_monitor(&monitor).await);
            }
            if let Some(writer) = writer {
                findings.add(self.run_probes(vec![writer]).await?);
                *crate::job::lock(&self.opened) = Default::default();
            }
        }
        Ok(findings)
    }

    /// Results that cannot be stored are still given, with an error.
    pub(super) async fn record(&self, mut findings: Findings, started: jiff::Timestamp) -> Result<Output> {
        findings.outcomes.sort_by_key(|outcome| std::cmp::Reverse(outcome.status));
        let (run_id, mut status) = (uuid::Uuid::now_v7().to_string(), findings.status());
        findings.outcomes.append(&mut findings.past);
        let results = results_batch(&findings.outcomes, &run_id, started)?;
        if let Some((store, results)) = self.engine.0.store.clone().zip(Some(results.clone()))
            && let Err(error) = self.job.compute(move || store.record(&run_id, &results)).await
        {
            findings.errors.insert(0, error.into());
            status = Status::Error;
        }
        Ok(Output::judged(results, status, findings.errors))
    }

    pub(super) async fn explain_rules(&self, run: Run) -> Result<Output> {
        let mut batches = Vec::new();
        for Stage { suites, probes, monitors, writer } in self.stages(&run)? {
            for suite in suites {
                batches.extend(self.explain_suite(suite, &run.on).await?);
            }
            batches.extend(self.explain_probes(probes.into_iter().chain(writer).collect()).await?);
            for monitor in monitors {
                batches.push(self.explain_monitor(&monitor).await?);
            }
        }
        Ok(Output::of_batch(concat_batches(&LogicalPlan::explain_schema(), &batches)?))
    }

    pub(super) async fn explain(&self, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        Ok(self
            .query(LogicalPlanBuilder::from(plan).explain(false, false)?.build()?)
            .await?
            .collect()
            .await?
            .batches)
    }

    /// Why the script is to stop, if it is.
    pub(super) async fn gate(&self, gate: Gate) -> Result<Option<String>> {
        let run = match gate {
            Gate::Passes(run) => run,
            Gate::Holds(condition) => {
                return match self.value(&condition).await? {
                    ScalarValue::Boolean(Some(true)) => Ok(None),
                    ScalarValue::Boolean(Some(false)) => Ok(Some(format!("{condition} is false"))),
                    unknown if unknown.is_null() => Ok(Some(format!("{condition} is NULL"))),
                    other => plan_err!("the condition must be true or false, and it is {other}")
                        .at(condition.span()),
                };
            }
        };
        let (started, findings) = (jiff::Timestamp::now(), self.find(run).await?);
        let worst = findings.status();
        let at_fault: Vec<Outcome> =
            findings.outcomes.iter().filter(|outcome| outcome.status == worst).cloned().collect();
        let is_unjudged = findings.outcomes.iter().all(|outcome| outcome.status == Status::Measured);
        let why = at_fault.first().map(|Outcome { suite_name, check_name, message, .. }| {
            let more = if at_fault.len() > 1 {
                format!(" (and {} more)", at_fault.len() - 1)
            } else {
                String::new()
            };
            format!("{suite_name}.{check_name}{more}: {}", message.as_deref().unwrap_or_default())
        });
        let recorded = self.record(findings, started).await?;
        match recorded.status() {
            Status::Error => {
                Err(recorded.errors().first().cloned().unwrap_or(Error::new(why.unwrap_or_default())).into())
            }
            _ if is_unjudged => plan_err!("nothing judges these probes, so they could never stop the script")
                .help(Some("give them an indicator with FAIL BELOW".into())),
            status => Ok(why.filter(|_| status == Status::Fail)),
        }
    }

    /// The value of an expression, which may have subqueries.
    pub(super) async fn value(&self, expr: &ast::Expr) -> Result<ScalarValue> {
        let rows = self.read_table(Table::of_value(expr)?).await?.collect().await?;
        ScalarValue::try_from_array(concat_batches(&rows.schema, &rows.batches)?.column(0), 0)
    }

    fn stages(&self, Run { names, on }: &Run) -> Result<Vec<Stage>> {
        let declared = self.engine.declared();
        let all = || {
            let suites = declared
                .suites
                .values()
                .filter(|suite| suite.table.is_some() || on.is_some())
                .map(|suite| &suite.name);
            suites
                .chain(
                    declared
                        .probes
                        .values()
                        .filter(|probe| !probe.writes() && on.is_none())
                        .map(|probe| &probe.name),
                )
                .chain(declared.monitors.values().filter(|_| on.is_none()).map(|monitor| &monitor.name))
                .collect()
        };
        let (names, mut stages): (Vec<_>, _) =
            (names.as_ref().map_or_else(all, Vec::from_iter), vec![Stage::default()]);
        if names.is_empty() {
            return plan_err!("there are no suites, probes or monitors to run");
        }
        for name in names {
            let last = stages.len() - 1;
            match declared.runnable(name)? {
                Runnable::Suite(suite) => stages[last].suites.push(suite),
                Runnable::Probe(_) if on.is_some() => {
                    return plan_err!("ON is for suites, and `{}` is a probe", name.value).at(name.span);
                }
                Runnable::Monitor(_) if on.is_some() => {
                    return plan_err!("ON is for suites, and `{}` is a monitor", name.value).at(name.span);
                }
                Runnable::Monitor(monitor) => stages[last].monitors.push(monitor),
                Runnable::Probe(probe) if probe.writes() => {
                    stages[last].writer = Some(probe);
                    stages.push(Stage::default());
                }
                Runnable::Probe(probe) => stages[last].probes.push(probe),
            }
        }
        Ok(stages)
    }
}
