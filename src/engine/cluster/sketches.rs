//! A monitor's new files, sketched on the cluster. The client keeps the sketches, and judges.

use std::num::NonZero;
use std::sync::Arc;

use assay_udfs::Placeholders;
use datafusion::common::Result;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use futures::FutureExt;
use serde::{Deserialize, Serialize};

use super::{at_home, tasks_for};
use crate::cluster::{Running, Site, Step, StepExec, pack, unpack};
use crate::engine::bind::Binder;
use crate::engine::{Engine, Options, Task};
use crate::rules::monitors::{ByVersion, Unread, sketch_files};
use crate::sources::{ReadOptions, SentFile, split_evenly};
use crate::syntax::Statement;

#[derive(Serialize, Deserialize)]
struct Sketch {
    options: ReadOptions,
    placeholders: Placeholders,
    /// As SQL with no macros, since it is planned for the columns of each file.
    versioned_by: Option<String>,
}

#[typetag::serde]
impl Step for Sketch {
    fn run(self: Box<Self>, site: Site) -> Running {
        let (job, outbox) = (Arc::clone(&site.job), site.outbox());
        async move {
            let planning = self.versioned_by.as_deref().map(|sql| self.planning(sql)).transpose()?;
            let sketch = move || {
                let files = unpack::<Vec<(SentFile, Option<String>)>>(&site.order)?.into_iter();
                let files: Vec<Unread> =
                    files.map(|(file, version)| Ok((file.listed()?, version))).collect::<Result<_>>()?;
                let by_row = planning.as_ref().map(|(task, version)| task.version_planner(version));
                let by_row = by_row.as_ref().map(|by_row| by_row as _);
                let sketches = sketch_files(&files, &self.options, &self.placeholders, by_row, &site.job)?;
                outbox.send(0, &(sketches, site.job.progress.take_notices()))?;
                outbox.finish()
            };
            job.compute(sketch).await
        }
        .boxed()
    }
}

impl Sketch {
    fn planning(&self, sql: &str) -> Result<(Task, ast::Expr)> {
        let engine = Engine::new(Options { threads: NonZero::new(1), ..Options::default() })?;
        engine.use_placeholders(self.placeholders.clone())?;
        let statement = Statement::split(&format!("SELECT {sql}"), None).remove(0);
        Ok((engine.task(&statement), Parser::new(&GenericDialect).try_with_sql(sql)?.parse_expr()?))
    }
}

impl Task {
    /// `None` if there is no cluster, or it cannot read these files. It blocks.
    pub(in crate::engine) fn sketch_on_cluster(
        &self,
        files: &[Unread],
        options: &ReadOptions,
        placeholders: &Placeholders,
        version: Option<&ast::Expr>,
    ) -> Result<Option<Vec<ByVersion>>> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        let sent: Option<Vec<_>> =
            files.iter().map(|(file, version)| Some((SentFile::new(file)?, version))).collect();
        let Some(sent) = sent else {
            self.job.notice(at_home("reading Delta or Iceberg tables, or what was downloaded or piped"));
            return Ok(None);
        };
        let mut version = version.cloned();
        version.iter_mut().try_for_each(|version| Binder::new(self).expand_macros(version))?;
        let versioned_by = version.map(|version| version.to_string());
        let sketch = Sketch { options: options.clone(), placeholders: placeholders.clone(), versioned_by };
        let sizes: Vec<u64> = files.iter().map(|(file, _)| file.content.len()).collect();
        let stretches = split_evenly(&sizes, tasks_for(sizes.iter().sum()));
        let orders = stretches.into_iter().map(|stretch| pack(&sent[stretch])).collect::<Result<_>>()?;
        let plan = StepExec::with_orders("sketch files", &sketch, orders, Vec::new())?.plan();
        let mut all = Vec::new();
        for message in self.job.wait(cluster.run(&plan, &self.state.task_ctx()))?.messages() {
            let (sketches, notices): (Vec<ByVersion>, Vec<String>) = message?;
            all.extend(sketches);
            notices.into_iter().for_each(|notice| self.job.notice(notice));
        }
        self.job.progress.advance(sizes.iter().sum());
        Ok(Some(all))
    }

    /// If there is a cluster: whether a monitor's rows are read there, and that in words.
    pub(in crate::engine) fn placement_of(
        &self,
        files: Option<&[crate::sources::Listed]>,
    ) -> Option<(bool, String)> {
        let can_go = files.is_some_and(|files| files.iter().all(|file| SentFile::new(file).is_some()));
        self.cluster
            .as_ref()
            .map(|cluster| (can_go, if can_go { format!("on {cluster}") } else { at_home("reading it") }))
    }

    pub(in crate::engine) fn note_at_home(&self, what: &str) {
        self.cluster.iter().for_each(|_| self.job.notice(at_home(what)));
    }
}
