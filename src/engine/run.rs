//! `RUN` and `EXPLAIN RUN`.

use std::sync::Arc;

use arrow::compute::concat_batches;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

use super::{Output, Task};
use crate::error::Error;
use crate::rules::{Bind, Reading, Status, SuitePlan, judge, results_batch};
use crate::syntax::{Run, Suite, Suites};

/// For each check of a suite, its groups or its error.
type Readings = Vec<Result<Vec<Reading>, Error>>;

impl Task {
    pub(super) async fn run_suites(&self, run: Run) -> Result<Output> {
        let (started, mut outcomes, mut errors) = (jiff::Timestamp::now(), Vec::new(), Vec::<Error>::new());
        for plan in self.plan_suites(run).await? {
            let (readings, table_rows) = self.measure(&plan).await;
            for (check, readings) in plan.checks.iter().zip(readings) {
                let error = check.bound.as_ref().err().cloned().or_else(|| {
                    Some(readings.as_ref().err()?.or_at(&plan.suite.source, check.declared.name.span))
                });
                errors.extend(
                    error.filter(|error| errors.iter().all(|known| known.to_string() != error.to_string())),
                );
                outcomes.extend(judge(&plan.suite, check, readings, table_rows));
            }
        }
        outcomes.sort_by_key(|outcome| std::cmp::Reverse(outcome.status));
        let status = outcomes.first().map_or(Status::Pass, |worst| worst.status);
        Ok(Output::of_batch(results_batch(&outcomes, started)?).judged(status, errors))
    }

    pub(super) async fn explain_suites(&self, run: Run) -> Result<Output> {
        let mut batches = Vec::new();
        for plan in self.plan_suites(run).await? {
            plan.checks.iter().try_for_each(|check| check.bound.as_ref().map(drop).map_err(Error::clone))?;
            let explained =
                LogicalPlanBuilder::from(plan.measure(&plan.to_measure())?).explain(false, false)?.build()?;
            batches.extend(self.query(explained).await?.collect().await?.batches);
        }
        Ok(Output::of_batch(concat_batches(&LogicalPlan::explain_schema(), &batches)?))
    }

    async fn plan_suites(&self, Run { suites, on }: Run) -> Result<Vec<SuitePlan>> {
        let suites: Vec<Arc<Suite>> = match suites {
            Suites::All => self.engine.declared().suites.values().cloned().collect(),
            Suites::Named(names) => names.iter().map(|name| self.suite(name)).collect::<Result<_>>()?,
        };
        if suites.is_empty() {
            return plan_err!("there are no suites to run");
        }
        let statement = self.statement.clone();
        self.bind(move |binder| {
            let plan = |suite: Arc<Suite>| match &on {
                None => SuitePlan::new(Arc::clone(&suite), binder.table(&suite.table), binder),
                Some(table) => {
                    let opened = binder.table(table).map_err(|error| statement.place(&error).into());
                    SuitePlan::new(
                        Arc::new(Suite { table: table.as_ref().clone(), ..Suite::clone(&suite) }),
                        opened,
                        binder,
                    )
                }
            };
            Ok(suites.into_iter().map(plan).collect())
        })
        .await
    }

    /// All checks share one scan. If it fails, they are retried apart, by halves, so that only
    /// those at fault end in an error. Also gives the number of rows in the table.
    async fn measure(&self, plan: &SuitePlan) -> (Readings, u64) {
        let (mut readings, mut table_rows): (Readings, _) = (vec![Ok(Vec::new()); plan.checks.len()], 0);
        let mut pending: Vec<Vec<usize>> =
            Some(plan.to_measure()).filter(|checks| !checks.is_empty()).into_iter().collect();
        while let Some(mut checks) = pending.pop() {
            match self.read(plan, &checks).await {
                Ok(found) => found.into_iter().for_each(|reading| {
                    match (checks.get(reading.measurement), &reading.error) {
                        (None, _) => table_rows = reading.rows,
                        (Some(&at), Some(error)) => readings[at] = Err(Error::new(error)),
                        (Some(&at), None) => {
                            readings[at].iter_mut().for_each(|groups| groups.push(reading.clone()))
                        }
                    }
                }),
                Err(error) if checks.len() == 1 => readings[checks[0]] = Err(error),
                Err(_) => pending.extend([checks.split_off(checks.len() / 2), checks]),
            }
        }
        (readings, table_rows)
    }

    async fn read(&self, plan: &SuitePlan, checks: &[usize]) -> Result<Vec<Reading>, Error> {
        let rows = self.query(plan.measure(checks)?).await?.collect().await?;
        Ok(rows.batches.iter().flat_map(Reading::all_in).collect())
    }
}
