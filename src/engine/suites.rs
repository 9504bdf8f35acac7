//! Runs suites.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::Task;
use super::bind::Binder;
use super::planning::Reads;
use super::run::Findings;
use crate::error::Error;
use crate::live::Depth;
use crate::rules::{Bind, Reading, SuitePlan, judge};
use crate::syntax::{Suite, Table};

/// For each check of a suite, its groups or its error.
type Readings = Vec<Result<Vec<Reading>, Error>>;

impl Task {
    /// One after another, since each can use every thread.
    pub(super) async fn run_suites(
        &self,
        suites: Vec<Arc<Suite>>,
        on: &Option<Box<Table>>,
    ) -> Result<Findings> {
        let mut findings = Findings::default();
        for suite in suites {
            findings.add(self.judge_suite(&self.plan_suite(suite, on, all_that_is_read).await?).await);
        }
        Ok(findings)
    }

    pub(super) async fn judge_suite(&self, plan: &SuitePlan) -> Findings {
        let ((readings, table_rows), mut findings) = (self.measure(plan).await, Findings::default());
        for (check, readings) in plan.checks.iter().zip(readings) {
            if let Some(error) = check.bound.as_ref().err().or(readings.as_ref().err()) {
                findings.add_error(error.or_at(&check.declared.source, check.declared.name.span));
            }
            findings.outcomes.extend(judge(&plan.suite, check, readings, table_rows));
        }
        findings
    }

    pub(super) async fn explain_suite(
        &self,
        suite: Arc<Suite>,
        on: &Option<Box<Table>>,
    ) -> Result<Vec<RecordBatch>> {
        let plan = self.plan_suite(suite, on, mistakes).await?;
        plan.checks.iter().try_for_each(|check| check.bound.as_ref().map(drop).map_err(Error::clone))?;
        self.explain(plan.measure(&plan.to_measure())?).await
    }

    pub(super) async fn plan_suite(
        &self,
        suite: Arc<Suite>,
        on: &Option<Box<Table>>,
        reads: fn(&SuitePlan) -> Reads,
    ) -> Result<SuitePlan> {
        let (statement, on) = (self.statement.clone(), on.as_deref().cloned());
        let plan = move |binder: &Binder| {
            Ok(match &on {
                None => SuitePlan::new(Arc::clone(&suite), binder.table(suite.own_table()?), binder),
                Some(table) => SuitePlan::new(
                    Arc::new(Suite { table: Some(table.clone()), ..Suite::clone(&suite) }),
                    binder.table(table).map_err(|error| statement.place(&error).into()),
                    binder,
                ),
            })
        };
        self.plan(plan, reads).await
    }

    /// All checks share one scan. If it fails, they are retried apart, by halves, so that only
    /// those at fault end in an error. Also gives the number of rows in the table.
    pub(super) async fn measure(&self, plan: &SuitePlan) -> (Readings, u64) {
        let (mut readings, mut table_rows): (Readings, _) = (vec![Ok(Vec::new()); plan.checks.len()], 0);
        let mut pending: Vec<Vec<usize>> =
            Some(plan.to_measure()).filter(|checks| !checks.is_empty()).into_iter().collect();
        while let Some(mut checks) = pending.pop() {
            match self.read(plan.measure(&checks)).await {
                Ok(found) => found.into_iter().for_each(|reading| {
                    match (readings.get_mut(reading.measurement), &reading.error) {
                        (None, _) => table_rows = reading.rows,
                        (Some(groups), Some(error)) => *groups = Err(Error::new(error)),
                        (Some(groups), None) => {
                            groups.iter_mut().for_each(|groups| groups.push(reading.clone()))
                        }
                    }
                }),
                Err(error) if error.is_outage && !plan.reads_other_tables(&checks) => {
                    let left = checks.into_iter().chain(pending.drain(..).flatten());
                    left.for_each(|check| readings[check] = Err(error.clone()));
                }
                Err(error) if checks.len() == 1 => readings[checks[0]] = Err(error),
                Err(_) => pending.extend([checks.split_off(checks.len() / 2), checks]),
            }
        }
        for (check, groups) in readings.iter_mut().enumerate() {
            let is_only_counted = |reading: &Reading| reading.failed > 0 && reading.detail.is_none();
            if let Some(counted) = groups.as_mut().ok().filter(|groups| groups.iter().any(is_only_counted)) {
                *groups = self.look_closer(plan, check, std::mem::take(counted)).await;
            }
        }
        (readings, table_rows)
    }

    async fn look_closer(
        &self,
        plan: &SuitePlan,
        check: usize,
        mut counted: Vec<Reading>,
    ) -> Result<Vec<Reading>, Error> {
        let Some((look, is_whole)) = plan.closer_look(check)? else { return Ok(counted) };
        let found = self.read(Ok(look)).await?;
        found
            .iter()
            .find_map(|reading| reading.error.as_ref())
            .map_or(Ok(()), |error| Err(Error::new(error)))?;
        if is_whole {
            return Ok(found);
        }
        let mut examples: HashMap<_, _> =
            found.into_iter().map(|reading| (reading.group_key, reading.detail)).collect();
        counted.iter_mut().for_each(|reading| reading.detail = examples.remove(&reading.group_key).flatten());
        Ok(counted)
    }

    async fn read(&self, plan: Result<LogicalPlan>) -> Result<Vec<Reading>, Error> {
        let rows = self.query(plan?).await?.collect().await?;
        Ok(rows.batches.iter().flat_map(Reading::all_in).collect())
    }
}

fn mistakes(plan: &SuitePlan) -> Reads {
    plan.checks.iter().filter_map(|check| Some(Err(check.bound.as_ref().err()?.clone().into()))).collect()
}

pub(super) fn all_that_is_read(plan: &SuitePlan) -> Reads {
    let checks = plan.to_measure();
    // If they cannot be planned together, each that can will be run by itself.
    let apart = checks.iter().map(|&check| plan.measure(&[check]));
    let shape = plan.has_shape_check().then(|| Ok(plan.table.clone()?));
    let plans = shape.into_iter().chain([plan.measure(&checks)]).chain(apart);
    plans.map(|plan| Ok((plan?, Depth::Values))).chain(mistakes(plan)).collect()
}
