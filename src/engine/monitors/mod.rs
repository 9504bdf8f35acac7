//! Runs monitors, and `ACCEPT`.

mod planning;
mod watched;

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast;
use futures::StreamExt;

use super::Task;
use super::run::Findings;
use crate::error::{Error, Explained};
use crate::plans;
use crate::rules::monitors::{
    self, CustomValues, Digest, Reader, Review, Sketcher, Survey, Unread, Watch, sketch_files,
};
use crate::rules::{Bind, Outcome, Status};
use crate::secrets::redacted;
use crate::sources::{self, Listed, ReadOptions};
use crate::syntax::{Accept, Metric, Monitor, Subject, Table, Watched};
use crate::words::{grouped, same_but_for_case};
use watched::{Source, Target, shelf_name};

/// While one dataset waits for the store or is judged, others keep the cores busy.
const SIDE_BY_SIDE: usize = 4;
/// On a cluster. Their sketches all come back at once.
const FILES_IN_A_JOB: usize = 4096;

/// What a dataset's rows are read from.
#[derive(Clone)]
enum Rows {
    Files(Arc<[Listed]>, Box<ReadOptions>),
    Table(Box<Table>),
}

impl Task {
    /// A dataset that cannot be read gives a row with its error, and the others go on.
    pub(super) async fn run_monitor(&self, monitor: &Arc<Monitor>) -> Findings {
        let failed = |dataset: &str, error| {
            let error = Error::placed(&error, &monitor.source, None);
            let outcome = Outcome {
                suite_name: monitor.name.value.clone(),
                check_name: Metric::RowCount.name().into(),
                dataset: dataset.into(),
                status: Status::Error,
                message: Some(error.to_string()),
                ..Outcome::default()
            };
            Findings { outcomes: vec![outcome], past: Vec::new(), errors: vec![error] }
        };
        let targets = match self.targets(monitor, &[], true).await {
            Ok(targets) => targets,
            Err(error) => return failed(&monitor.watched.to_string(), error),
        };
        let other = match &monitor.consistent_with {
            Some(table) => Some(Arc::new(self.digest_of(monitor, table).await.map_err(Error::from))),
            None => None,
        };
        let watch = async |target: Target| {
            let name = target.name.clone();
            self.watch(monitor, target, other.clone())
                .await
                .unwrap_or_else(|error| (failed(&name, error), [0; 2]))
        };
        let each: Vec<_> = targets.into_iter().map(|target| watch(target)).collect();
        let (mut findings, mut files, mut read) = (Findings::default(), 0, 0);
        for (found, counts) in futures::stream::iter(each).buffered(SIDE_BY_SIDE).collect::<Vec<_>>().await {
            findings.add(found);
            (files, read) = (files + counts[0], read + counts[1]);
        }
        // In a lake, a setting is for the datasets that it fits, but it must fit one.
        let settings = monitor.settings.iter().filter(|setting| !setting.thresholds.is_off);
        for setting in settings.filter(|_| matches!(monitor.watched, Watched::Lake { .. })) {
            let Subject::Column(_, column) = &setting.subject else { continue };
            let mut columns = findings.outcomes.iter().flat_map(|outcome| &outcome.column_name);
            if !columns.any(|name| same_but_for_case(name, &column.value)) {
                let error =
                    datafusion::common::plan_datafusion_err!("no dataset has a column `{}`", column.value);
                findings.add(failed(&monitor.watched.to_string(), error));
            }
        }
        if files > 0 {
            self.job.notice(format!(
                "{}: read {} of {} file(s)",
                monitor.name.value,
                grouped(read),
                grouped(files)
            ));
        }
        findings
    }

    pub(super) async fn explain_monitor(&self, monitor: &Arc<Monitor>) -> Result<RecordBatch> {
        let mut lines = Vec::new();
        for Target { name, source, .. } in self.targets(monitor, &[], false).await? {
            if matches!(source, Source::Gone { .. }) {
                lines.push(format!("{}: gone", redacted(&name)));
                continue;
            }
            let stated = monitor.versioned_by.as_ref().map(|version| format!("a version for each {version}"));
            let rows = self.rows_of(source).await?;
            let place = self.placement_of(if let Rows::Files(files, _) = &rows { Some(files) } else { None });
            let place = place.map_or(String::new(), |(_, place)| format!("; {place}"));
            let (reads, is_dated) = match rows {
                Rows::Table(_) => ("read whole".into(), false),
                Rows::Files(files, _) => {
                    (format!("{} file(s), each read once", files.len()), monitors::dates_of(&files).is_some())
                }
            };
            let versions = stated.unwrap_or(format!(
                "a version for each {}",
                if is_dated { "date in its paths" } else { "run" }
            ));
            lines.push(format!("{}: {reads}, {versions}{place}", redacted(&name)));
        }
        let columns = [format!("monitor {}", monitor.name.value), lines.join("\n")]
            .map(|text| Arc::new(StringArray::from(vec![text])) as _);
        Ok(RecordBatch::try_new(LogicalPlan::explain_schema(), columns.into())?)
    }

    pub(super) async fn accept(&self, Accept { monitor: name, only }: Accept) -> Result<()> {
        let monitor = self.engine.declared().monitor(&name)?;
        let (targets, store, job) = (
            self.targets(&monitor, &only, false).await?,
            self.engine.0.memory.clone(),
            Arc::clone(&self.job),
        );
        let accept = move || {
            let mut has_any = false;
            for target in targets {
                let accepted = match &target.source {
                    Source::Gone { roster, key } => {
                        monitors::update_roster(&store, roster, |roster| drop(roster.remove(key)))?;
                        Some("the end".into())
                    }
                    _ => monitors::accept(&store, &target.shelf)?,
                };
                has_any |= accepted
                    .inspect(|version| {
                        job.notice(format!("accepted {version} of {}", redacted(&target.name)))
                    })
                    .is_some();
            }
            if has_any {
                Ok(())
            } else {
                plan_err!("`{}` has judged no version yet; run it first", name.value).at(name.span)
            }
        };
        self.job.compute(accept).await
    }

    /// Also gives the number of its files, and of those that were read.
    async fn watch(
        &self,
        monitor: &Arc<Monitor>,
        target: Target,
        other: Option<Arc<Result<Digest, Error>>>,
    ) -> Result<(Findings, [u64; 2])> {
        if let Source::Gone { .. } = target.source {
            let gone = Outcome {
                suite_name: monitor.name.value.clone(),
                check_name: Metric::RowCount.name().into(),
                dataset: target.name,
                status: Status::Fail,
                metric: Some(0.0),
                message: Some("the dataset is gone".into()),
                ..Outcome::default()
            };
            return Ok((Findings { outcomes: vec![gone], ..Findings::default() }, [0; 2]));
        }
        let rows = self.rows_of(target.source).await?;
        let review =
            Review::new(self.survey(target.shelf, &rows, monitor.versioned_by.clone()).await?, monitor);
        let files =
            [if let Rows::Files(files, _) = &rows { files.len() } else { 0 }, review.survey.files_read];
        let mut custom = CustomValues::new();
        for (_, aggregate) in monitor.custom_metrics() {
            let values = self.custom_metric(monitor, aggregate, &rows, &review).await;
            custom.push(values.map_err(|error| Error::placed(&error, &monitor.source, None)));
        }
        let mistakes = custom
            .iter()
            .filter_map(|values| values.as_ref().err())
            .chain(other.iter().filter_map(|other| other.as_ref().as_ref().err()));
        let errors = mistakes.cloned().collect();
        let [outcomes, past] =
            self.job.compute(move || review.finish(&target.name, &custom, other.as_deref())).await?;
        Ok((Findings { outcomes, past, errors }, files.map(|count| count as u64)))
    }

    async fn digest_of(&self, monitor: &Monitor, table: &Table) -> Result<Digest> {
        let rows = Rows::Table(Box::new(table.clone()));
        self.survey(shelf_name(monitor, &table.to_string(), "other"), &rows, None).await?.into_digest()
    }

    async fn rows_of(&self, source: Source) -> Result<Rows> {
        let task = self.clone();
        self.bind(move |binder| match source {
            Source::Discovered(dataset) => Ok(Rows::Files(dataset.list(&task.job)?.into(), Box::default())),
            Source::Gone { .. } => plan_err!("the dataset is gone"),
            Source::Named(table) => Ok(match binder.files_of(&table)? {
                Some((paths, options)) => Rows::Files(
                    sources::list(&paths, options.format, &task.engine.0.stdin, &task.job)?.into(),
                    options.into(),
                ),
                None => Rows::Table(table),
            }),
        })
        .await
    }

    async fn survey(&self, shelf: String, rows: &Rows, version: Option<ast::Expr>) -> Result<Survey> {
        let (task, placeholders) = (self.clone(), self.engine.declared().placeholders.clone());
        let open = move |task: &Task| Watch::new(task.engine.0.memory.shelf(&shelf)?, jiff::Timestamp::now());
        let table = match rows.clone() {
            Rows::Table(table) => table,
            Rows::Files(files, options) => {
                let survey = move || {
                    let by_row = version.as_ref().map(|version| task.version_planner(version));
                    let read = |files: &[Unread]| {
                        #[cfg(feature = "cluster")]
                        if let Some(sketches) =
                            task.sketch_on_cluster(files, &options, &placeholders, version.as_ref())?
                        {
                            return Ok(sketches);
                        }
                        sketch_files(
                            files,
                            &options,
                            &placeholders,
                            by_row.as_ref().map(|by_row| by_row as _),
                            &task.job,
                        )
                    };
                    let is_far = task.placement_of(Some(&files)).is_some_and(|(is_far, _)| is_far);
                    let files_at_once = if is_far { FILES_IN_A_JOB } else { monitors::FETCHED_FILES };
                    let (options, placeholders, is_by_row) = (&options, &placeholders, version.is_some());
                    let reader = Reader { options, placeholders, is_by_row, files_at_once, read: &read };
                    open(&task)?.survey_files(&files, &reader, &task.job)
                };
                return self.job.compute(survey).await;
            }
        };
        #[cfg(feature = "cluster")]
        self.note_at_home(&format!("reading {}", redacted(&table.to_string())));
        let plan = self
            .state
            .create_physical_plan(&self.plan_query(move |binder| binder.table(&table)).await?)
            .await?;
        let (schema, is_dated) = (plan.schema(), version.is_some());
        let versioning = self.job.compute({
            let (task, schema) = (self.clone(), Arc::clone(&schema));
            move || task.versioning(version.as_ref(), &schema)
        });
        let versioning = versioning.await?;
        let start = || Ok(Sketcher::new(&schema, versioning.clone(), &placeholders));
        let parts = plans::fold_partitions(&plan, &self.state.task_ctx(), start, Sketcher::add).await?;
        self.job
            .compute(move || {
                let sketches = parts.into_iter().try_fold(Default::default(), |all, part| {
                    monitors::merge_versions(all, part.finish()?)
                })?;
                open(&task)?.survey_table(sketches, is_dated)
            })
            .await
    }

    #[cfg(not(feature = "cluster"))]
    fn placement_of(&self, _: Option<&[Listed]>) -> Option<(bool, String)> {
        None
    }
}
