//! Plans a statement, again if need be, until the types of its live tables are settled.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};

use super::bind::Binder;
use super::{Output, Task};
use crate::live::{self, Depth, Remote};
use crate::rules::Bind;
use crate::sources::ReadOptions;
use crate::syntax::Table;

/// The tables of one statement. However often it is planned, each is opened once.
#[derive(Default)]
pub(super) struct Opened {
    pub files: Vec<(Vec<String>, ReadOptions, Arc<dyn TableProvider>)>,
    pub remotes: HashMap<String, Arc<Remote>>,
}

/// What something that has been planned is going to read. An error is a part that could not be planned.
pub(super) type Reads = Vec<Result<(LogicalPlan, Depth)>>;

impl Task {
    /// Plans on the engine's own threads, since opening a text file reads all of it.
    pub(super) async fn bind<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Binder) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let task = self.clone();
        self.job.compute(move || work(&Binder::new(&task))).await
    }

    pub(super) async fn plan<T: Send + 'static>(
        &self,
        work: impl Fn(&Binder) -> Result<T> + Send + Sync + 'static,
        reads: fn(&T) -> Reads,
    ) -> Result<T> {
        let work = Arc::new(work);
        loop {
            let (work, state) = (Arc::clone(&work), Arc::clone(&self.state));
            let attempt = move |binder: &Binder| {
                let (planned, tables) = (work(binder), binder.live_tables());
                let reads = planned.iter().filter(|_| !tables.is_empty()).flat_map(reads);
                let (mut plans, mut mistakes) =
                    (Vec::new(), Vec::from_iter(planned.as_ref().err().map(ToString::to_string)));
                // A later document may have the field as it was typed.
                mistakes.extend(binder.has_respelt.get().then(String::new));
                for read in reads {
                    match read.and_then(|(plan, depth)| Ok((state.optimize(&plan)?, depth))) {
                        Ok(plan) => plans.push(plan),
                        Err(mistake) => mistakes.push(mistake.to_string()),
                    }
                }
                Ok((planned, tables, plans, mistakes))
            };
            let (planned, tables, plans, mistakes) = self.bind(attempt).await?;
            if !live::settle(&tables, &plans, &mistakes).await? {
                return planned;
            }
        }
    }

    pub(super) async fn plan_query(
        &self,
        work: impl Fn(&Binder) -> Result<LogicalPlan> + Send + Sync + 'static,
    ) -> Result<LogicalPlan> {
        let reads = |plan: &LogicalPlan| match plan {
            LogicalPlan::Explain(_) | LogicalPlan::Ddl(DdlStatement::CreateView(_)) => Vec::new(),
            _ => vec![Ok((plan.clone(), Depth::Values))],
        };
        self.plan(work, reads).await
    }

    pub(super) async fn read_table(&self, table: Table) -> Result<Output> {
        self.query(self.plan_query(move |binder| binder.table(&table)).await?).await
    }
}
