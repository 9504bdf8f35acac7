//! `PUBLISH`: checks a suite's rows, and writes just those.

use arrow::array::{AsArray, BooleanBufferBuilder};
use arrow::datatypes::UInt64Type;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::ident;

use super::run::Findings;
use super::sink::{Sink, identity_of_path};
use super::{Output, Task, suites};
use crate::error::{Error, Explained};
use crate::live::Depth;
use crate::plans::{Held, ROW_NUMBER};
use crate::rules::{Status, SuitePlan, Wanted, rows_plan};
use crate::sources::{FileScanExec, files_read_by, is_error_column};
use crate::storage::Existing;
use crate::syntax::Publish;
use crate::words::grouped;

impl Task {
    pub(super) async fn publish(&self, Publish { suite, on, target, quarantine }: Publish) -> Result<Output> {
        let (started, suite) = (jiff::Timestamp::now(), self.engine.declared().suite(&suite)?);
        let (sink, mut rejects) = (self.sink(&target, Existing::Refuse).await?, None);
        if let Some(quarantine) = &quarantine {
            let [own, other] =
                [&sink, rejects.insert(self.sink(quarantine, Existing::Refuse).await?)].map(Sink::identity);
            if own.starts_with(&other) || other.starts_with(&own) {
                return plan_err!("the quarantine must be apart from the target").at(quarantine.span);
            }
        }
        let reads = |plan: &SuitePlan| {
            let whole = plan.table.clone().map(|table| (table, Depth::Values)).map_err(Into::into);
            [whole].into_iter().chain(suites::all_that_is_read(plan)).collect()
        };
        let mut plan = self.plan_suite(suite, &on, reads).await?;
        if let (Some((sink, quarantine)), Ok(table)) =
            (rejects.as_ref().zip(quarantine.as_ref()), &plan.table)
            && files_read_by(table)?.iter().any(|file| identity_of_path(file).starts_with(&sink.identity()))
        {
            return plan_err!("the quarantine must be apart from the source").at(quarantine.span);
        }
        let held = async { Ok(self.hold(plan.table.clone()?).await?) }.await;
        // Files are checked where they are, so that only the columns of the checks are read.
        if !held.as_ref().is_ok_and(Held::is_of_files) {
            plan.read_from(held.clone().and_then(|held| Ok(held.plan()?)));
        }
        let findings = self.judge_suite(&plan).await;
        let may_publish = findings.status() < Status::Fail;
        let write = async {
            let (mut rows, mut quarantined) = (held?, String::new());
            // First, so that no row is ever in neither.
            if let Some((rejects, quarantine)) = rejects.zip(quarantine) {
                let count;
                (rows, count) = self.quarantine(&rows, plan, &findings, rejects).await.at(quarantine.span)?;
                quarantined = format!(", and quarantined {} in {quarantine}", in_words(count));
            }
            let published = match may_publish {
                true => {
                    in_words(self.write(sink, without(rows.plan()?, is_error_column)?).await.at(target.span)?)
                }
                false => "nothing".into(),
            };
            self.job.notice(format!("published {published} to {target}{quarantined}"));
            Ok(())
        };
        let written: Result<()> = write.await;
        let had_error = findings.status() == Status::Error;
        let results = self.record(findings, started).await?;
        match written {
            // That of the table is in the results already.
            Err(error)
                if !had_error
                    || results
                        .errors()
                        .iter()
                        .all(|known| known.to_string() != Error::from(&error).to_string()) =>
            {
                Err(error)
            }
            _ => Ok(results),
        }
    }

    /// Gives the other rows, and the number quarantined.
    async fn quarantine(
        &self,
        rows: &Held,
        mut plan: SuitePlan,
        findings: &Findings,
        sink: Sink,
    ) -> Result<(Held, u64)> {
        let has_failures = |name: &str| {
            findings.outcomes.iter().any(|found| found.check_name == name && found.metric > Some(0.0))
        };
        plan.checks.retain(|check| !check.declared.only_warns && has_failures(&check.declared.name.value));
        plan.read_from(Ok(rows.numbered()?.plan()?));
        let failed = rows_plan(&plan, Wanted::Failed)?;
        let failed = self
            .hold(if plan.checks.is_empty() {
                LogicalPlanBuilder::from(failed).limit(0, Some(0))?.build()?
            } else {
                failed
            })
            .await?;
        let (mut passed, numbers) = (
            BooleanBufferBuilder::new(rows.rows()),
            LogicalPlanBuilder::from(failed.plan()?).project([ident(ROW_NUMBER)])?,
        );
        passed.append_n(rows.rows(), true);
        let mut numbers = self.query(numbers.build()?).await?;
        while let Some(batch) = numbers.next().await? {
            batch
                .column(0)
                .as_primitive::<UInt64Type>()
                .values()
                .iter()
                .for_each(|&row| passed.set_bit(row as usize, false));
        }
        let count = self.write(sink, without(failed.plan()?, |field| field.name() == ROW_NUMBER)?).await?;
        Ok((rows.only(passed.finish()), count))
    }

    async fn hold(&self, plan: LogicalPlan) -> Result<Held> {
        let rows = self.state.create_physical_plan(&plan).await?;
        if let Some(sizes) = rows.downcast_ref::<FileScanExec>().and_then(FileScanExec::rows_by_partition) {
            return Ok(Held::of_files(plan.schema(), &rows, sizes));
        }
        Held::new(plan.schema(), &rows, &self.state.task_ctx(), self.engine.0.memory_limit).await
    }
}

fn without(plan: LogicalPlan, is_dropped: impl Fn(&arrow::datatypes::Field) -> bool) -> Result<LogicalPlan> {
    let columns: Vec<Expr> = plan
        .schema()
        .iter()
        .filter(|(_, field)| !is_dropped(field))
        .map(|column| Expr::Column(column.into()))
        .collect();
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}

fn in_words(count: u64) -> String {
    format!("{} row{}", grouped(count), if count == 1 { "" } else { "s" })
}
