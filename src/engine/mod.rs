//! The one way in: the REPL, scripts, subcommands and the library all run statements here.

mod attached;
mod bind;
mod checker;
#[cfg(feature = "cluster")]
mod cluster;
mod commands;
mod declared;
mod monitors;
mod options;
mod output;
mod own_tables;
mod planning;
mod probes;
mod publish;
mod run;
mod script;
mod session;
mod sink;
mod suggest;
mod suites;

use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use assay_udfs::Placeholders;
use datafusion::catalog::MemTable;
use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Documentation;
use datafusion::prelude::SessionContext;
use rayon::ThreadPool;

pub(crate) use bind::{RECORD_DESCRIPTOR, TABLE_FUNCTIONS};
pub use checker::{Checker, Encoding, Outlet, Verdict};
pub use options::Options;
pub use output::{Output, Rows};
pub use script::{Script, Step};

use crate::error::Error;
use crate::history::Store;
use crate::job::{Cleanups, Job, Progress, StopOnDrop, lock, thread_pool};
use crate::sources::StandardInput;
use crate::syntax::Statement;
use declared::Declared;

/// Runs SQL, and holds what statements declare. A clone is a handle to the same engine.
///
/// It must be used inside a multi-threaded Tokio runtime.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    context: SessionContext,
    threads: Arc<ThreadPool>,
    memory_limit: usize,
    progress: Arc<Progress>,
    stdin: StandardInput,
    store: Option<Store>,
    /// Where monitors keep their past: the store, or else memory.
    memory: Store,
    cleanups: Cleanups,
    #[cfg(feature = "cluster")]
    cluster: Option<crate::cluster::Address>,
    declared: Mutex<Declared>,
}

/// What a statement came to.
enum Done {
    Output(Option<Output>),
    Include(String),
    /// With the reason.
    Stop(String),
}

/// One statement at work.
#[derive(Clone)]
struct Task {
    engine: Engine,
    state: Arc<SessionState>,
    job: Arc<Job>,
    statement: Statement,
    opened: Arc<Mutex<planning::Opened>>,
    #[cfg(feature = "cluster")]
    cluster: Option<Arc<crate::cluster::Cluster>>,
}

impl Engine {
    /// An engine with nothing declared.
    pub fn new(options: Options) -> Result<Self, Error> {
        let (threads, memory_limit) = (options.threads(), options.memory_limit()?);
        #[cfg(feature = "cluster")]
        let cluster = options.cluster.as_deref().map(crate::cluster::Address::parse).transpose()?;
        #[cfg(not(feature = "cluster"))]
        options.cluster.iter().try_for_each(|_| Err(Error::without_cluster()))?;
        let store = options.store.as_deref().map(Store::new).transpose()?;
        Ok(Self(Arc::new(Shared {
            context: session::new(threads, memory_limit)?,
            threads: thread_pool(threads)?,
            memory_limit,
            progress: Arc::new(Progress::with_output(options.output)),
            stdin: StandardInput::default(),
            memory: store.clone().unwrap_or_else(Store::in_memory),
            store,
            cleanups: Cleanups::default(),
            #[cfg(feature = "cluster")]
            cluster,
            declared: Mutex::default(),
        })))
    }

    /// Runs every statement of a script, and collects the rows of those that give any.
    /// It ends at the first that cannot run, or at a `STOP UNLESS` that does not hold: [`Script`] tells which.
    /// A check that fails is not an error: see [`Rows::status`].
    pub async fn execute(&self, sql: &str) -> Result<Vec<Rows>, Error> {
        let (mut script, mut results) = (Script::new(self, Statement::split(sql, None)), Vec::new());
        while let Some(step) = script.next().await? {
            if let Some(output) = step.output {
                results.push(output.collect().await?);
            }
        }
        Ok(results)
    }

    /// Runs one statement, and gives its rows as a stream; `None` for one such as `CREATE`.
    /// Dropping the future or the output cancels the work.
    pub async fn start(&self, statement: &Statement) -> Result<Option<Output>, Error> {
        match self.step(statement).await? {
            Done::Output(output) => Ok(output),
            Done::Include(_) => Err(Error::new("INCLUDE runs only in a script")),
            Done::Stop(why) => Err(Error::new(format!("stopped: {why}"))),
        }
    }

    async fn step(&self, statement: &Statement) -> Result<Done, Error> {
        let task = self.task(statement);
        let running = StopOnDrop(Arc::clone(&task.job));
        Ok(match crate::plans::spawn(task.run()).await.map_err(|error| statement.place(&error))? {
            Done::Output(output) => Done::Output(output.map(|output| output.tied_to(running))),
            other => other,
        })
    }

    /// The names of a table's columns, as far as they are known without reading an attached source.
    pub async fn column_names(&self, table: &str) -> Result<Vec<String>, Error> {
        let Some(statement) = Statement::split(&format!("DESCRIBE {table}"), None).pop() else {
            return Ok(Vec::new());
        };
        let task = self.task(&statement);
        let _running = StopOnDrop(Arc::clone(&task.job));
        Ok(task.column_names().await?)
    }

    /// All the results in the store, in the columns of a `RUN`. `None` if it has none.
    pub async fn history(&self) -> Result<Option<RecordBatch>, Error> {
        let (schema, mut batches) = (crate::results::results_schema()?, Vec::new());
        for batch in self.execute("FROM assay.results").await?.iter().flat_map(|rows| &rows.batches) {
            let columns = batch
                .columns()
                .iter()
                .zip(schema.fields())
                .map(|(column, field)| crate::sources::convert(column, field));
            batches.push(crate::plans::batch_of(
                &schema,
                columns.collect::<Result<_, _>>()?,
                batch.num_rows(),
            )?);
        }
        let all = arrow::compute::concat_batches(&schema, &batches)
            .map_err(datafusion::error::DataFusionError::from)?;
        Ok(Some(all).filter(|all| all.num_rows() > 0))
    }

    /// A script of suites that hold on a table as it is now, with comments on what looks wrong.
    /// `table` is SQL, and may also be a quoted folder of several tables, or an attached source or one of its schemas.
    pub async fn suggest(&self, table: &str) -> Result<String, Error> {
        suggest::script(self, table).await
    }

    /// Whether any suite, probe or monitor is declared.
    pub fn has_rules(&self) -> bool {
        let declared = self.declared();
        declared.suites.len() + declared.probes.len() + declared.monitors.len() > 0
    }

    /// Whether a name is that of a table or a view, or is or begins with that of an attached source.
    pub fn knows_table(&self, name: &str) -> bool {
        match name.split_once('.') {
            Some((first, _))
                if first == own_tables::SCHEMA
                    || self.declared().attached.contains_key(&first.to_lowercase()) =>
            {
                true
            }
            None if self.declared().attached.contains_key(&name.to_lowercase()) => true,
            _ => self.0.context.table_exist(TableReference::bare(name)).unwrap_or(false),
        }
    }

    /// Waits, for a few seconds at most, until attached sources have been told to stop the queries
    /// of statements that were cancelled. Call it before the runtime ends.
    pub async fn wind_down(&self) {
        self.0.cleanups.wait().await;
    }

    /// Gives `${name}` a value, which wins over any `SET VARIABLE`.
    pub fn set_variable(&self, name: &str, value: &str) {
        self.declared().given_variables.insert(name.into(), value.into());
    }

    /// Makes Arrow batches a table, in place of any with that name. There must be at least one batch.
    pub fn register(&self, name: &str, batches: Vec<RecordBatch>) -> Result<(), Error> {
        let schema = batches
            .first()
            .ok_or_else(|| Error::new("a table needs at least one batch, for its columns"))?
            .schema();
        let table = Arc::new(MemTable::try_new(schema, vec![batches])?);
        self.0.context.deregister_table(TableReference::bare(name))?;
        self.0.context.register_table(TableReference::bare(name), table)?;
        Ok(())
    }

    /// How the current statement is going, and what it has to tell about its input.
    pub fn progress(&self) -> &Arc<Progress> {
        &self.0.progress
    }

    /// The names of all functions, table functions among them, in order.
    pub fn function_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self
            .functions()
            .into_iter()
            .map(|(name, _)| name)
            .chain(TABLE_FUNCTIONS.into_iter().chain([RECORD_DESCRIPTOR]).map(String::from))
            .collect();
        names.sort();
        names.dedup();
        names
    }

    /// Every function by name, with its documentation if it has any.
    pub(crate) fn functions(&self) -> Vec<(String, Option<Documentation>)> {
        let state = self.0.context.state();
        let scalars =
            state.scalar_functions().iter().map(|(name, function)| (name, function.documentation()));
        let aggregates =
            state.aggregate_functions().iter().map(|(name, function)| (name, function.documentation()));
        let windows =
            state.window_functions().iter().map(|(name, function)| (name, function.documentation()));
        let lambdas =
            state.higher_order_functions().iter().map(|(name, function)| (name, function.documentation()));
        scalars
            .chain(aggregates)
            .chain(windows)
            .chain(lambdas)
            .map(|(name, doc)| (name.clone(), doc.cloned()))
            .collect()
    }

    fn task(&self, statement: &Statement) -> Task {
        let Shared { context, threads, memory_limit, progress, .. } = &*self.0;
        progress.restart();
        let (job, mut state) = (Arc::new(Job::new(*memory_limit, progress, threads)), context.state());
        state.config_mut().set_extension(Arc::clone(&job));
        Task {
            #[cfg(feature = "cluster")]
            cluster: self
                .0
                .cluster
                .as_ref()
                .map(|address| crate::cluster::Cluster::new(address, &job, &self.0.cleanups)),
            engine: self.clone(),
            state: Arc::new(state),
            job,
            statement: statement.clone(),
            opened: Arc::default(),
        }
    }

    fn use_placeholders(&self, placeholders: Placeholders) -> datafusion::common::Result<()> {
        assay_udfs::register_with(&mut *self.0.context.state_ref().write(), &placeholders)?;
        self.declared().placeholders = placeholders;
        Ok(())
    }

    fn declared(&self) -> std::sync::MutexGuard<'_, Declared> {
        lock(&self.0.declared)
    }
}

impl Task {
    /// The same statement, with a place of its own for the figures of a comparison.
    fn fork(&self) -> Self {
        let (job, mut state) = (Arc::new(self.job.fork()), self.state.as_ref().clone());
        state.config_mut().set_extension(Arc::clone(&job));
        Self { job, state: Arc::new(state), ..self.clone() }
    }
}
