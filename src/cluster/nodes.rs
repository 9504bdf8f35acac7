//! Ballista's scheduler and executor, with our functions and steps.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use ballista_core::JobId;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::error::BallistaError;
use ballista_core::execution_plans::create_shuffle_path;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_core::utils::default_config_producer;
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;

use super::codec::Codec;
use super::step::Host;
use super::{MESSAGE_BYTES, Plan, functions};
use crate::error::Error;
use crate::{job, semantics};

/// A busy executor reports every five seconds.
const SILENT_SECONDS: u64 = 10;
/// For what a client that died has left.
const KEPT_SECONDS: u64 = 3600;
/// Stands on both sides of a task's error, which Ballista wraps in several layers of its own.
const ERROR_MARK: &str = "@assay@";

/// Of a scheduler.
#[derive(Debug, Clone)]
pub(crate) struct Address {
    host: String,
    port: u16,
}

impl Address {
    pub fn parse(typed: &str) -> Result<Self, Error> {
        let url = url::Url::parse(typed).ok().filter(|url| url.scheme() == "df");
        let address = url.and_then(|url| Some(Self { host: url.host_str()?.into(), port: url.port()? }));
        address.ok_or_else(|| Error::new(format!("write the cluster as df://HOST:PORT, not '{typed}'")))
    }

    pub fn url(&self) -> String {
        format!("http://{}:{}", self.host, self.port)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "df://{}:{}", self.host, self.port)
    }
}

async fn bind(listen: &str) -> Result<TcpListener, Error> {
    TcpListener::bind(listen).await.map_err(|error| Error::new(format!("cannot listen on {listen}: {error}")))
}

/// Runs a scheduler at `listen`, which is `HOST:PORT`, until the future is dropped. `log` is told its URL.
pub async fn scheduler(listen: &str, log: fn(&str)) -> Result<(), Error> {
    let listener = bind(listen).await?;
    let address = listener.local_addr()?;
    let config = SchedulerConfig {
        bind_port: address.port(),
        // Executors ask for work, so each needs only one port.
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        executor_timeout_seconds: SILENT_SECONDS,
        expire_dead_executor_interval_seconds: 1,
        finished_job_data_clean_up_interval_seconds: KEPT_SECONDS,
        finished_job_state_clean_up_interval_seconds: KEPT_SECONDS,
        grpc_server_max_decoding_message_size: MESSAGE_BYTES as u32,
        grpc_server_max_encoding_message_size: MESSAGE_BYTES as u32,
        override_physical_codec: Some(Arc::new(Codec::default())),
        override_session_builder: Some(Arc::new(|config| {
            semantics::session(SessionStateBuilder::new(), config)
        })),
        ..SchedulerConfig::default()
    };
    let serve = async {
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let scheduler =
            create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
        log(&format!("scheduler at df://{address}"));
        start_grpc_service_with_listener(listener, scheduler).await
    };
    serve.await.map_err(|error| Error::new(format!("the scheduler stopped: {error}")))
}

/// Runs an executor for the scheduler at a `df://` URL, until SIGINT or SIGTERM. Others fetch its results
/// from `listen`. It runs a task on each of `threads`, which share the memory, and tells `log` of each.
pub async fn executor(
    scheduler: &str,
    listen: &str,
    threads: usize,
    memory_limit: usize,
    log: fn(&str),
) -> Result<(), Error> {
    let (scheduler, address) = (Address::parse(scheduler)?, bind(listen).await?.local_addr()?);
    let host = Arc::new(Host { threads: job::thread_pool(threads)?, memory_limit: memory_limit / threads });
    let (folder, with_port) =
        (tempfile::Builder::new().prefix("assay-executor-").tempdir()?, address.to_string());
    let ip = with_port.rsplit_once(':').map_or("", |(ip, _)| ip);
    let config = ExecutorProcessConfig {
        bind_host: ip.into(),
        // With none, the scheduler takes the address that the executor calls from.
        external_host: (!address.ip().is_unspecified()).then(|| ip.into()),
        port: address.port(),
        scheduler_host: scheduler.host.clone(),
        scheduler_port: scheduler.port,
        task_scheduling_policy: TaskSchedulingPolicy::PullStaged,
        vcores: threads,
        memory_pool_size: Some(memory_limit as u64),
        work_dir: Some(folder.path().to_string_lossy().into()),
        grpc_max_decoding_message_size: MESSAGE_BYTES as u32,
        grpc_max_encoding_message_size: MESSAGE_BYTES as u32,
        override_function_registry: Some(Arc::new(functions::state()?.into())),
        override_physical_codec: Some(Arc::new(Codec::default())),
        override_config_producer: Some(Arc::new(move || {
            default_config_producer().with_extension(Arc::clone(&host))
        })),
        override_execution_engine: Some(Arc::new(Reporting(log))),
        ..ExecutorProcessConfig::default()
    };
    log(&format!("executor at {address}, with {threads} thread(s), for {scheduler}"));
    start_executor_process(Arc::new(config)).await.map_err(|error| match error {
        BallistaError::GrpcConnectionError(_) => {
            Error::new(format!("cannot reach the scheduler at {scheduler}"))
        }
        other => Error::new(format!("the executor stopped: {other}")),
    })
}

/// The error that a task had, from the scheduler's account of its job.
pub(super) fn error_of_task(account: &str) -> Option<String> {
    String::from_utf8(hex::decode(account.split(ERROR_MARK).nth(1)?).ok()?).ok()
}

/// Ballista's own engine, with a line for each task, and with errors that arrive as they were.
struct Reporting(fn(&str));

impl ExecutionEngine for Reporting {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Plan,
        folder: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let name = (job.clone(), stage, task);
        let inner = DefaultExecutionEngine::new()
            .create_query_stage_exec(job, stage, task, partitions, plan, folder, config)?;
        Ok(Arc::new(Task { name, folder: folder.into(), inner, log: self.0 }))
    }
}

#[derive(Debug)]
struct Task {
    /// With its job and its stage.
    name: (JobId, usize, usize),
    folder: String,
    inner: Arc<dyn QueryStageExecutor>,
    log: fn(&str),
}

impl Task {
    /// As they are on disk and on the network, which is compressed.
    fn bytes_of(&self, parts: &[ShuffleWritePartition]) -> u64 {
        let (job, stage, _) = &self.name;
        let path = |part: &ShuffleWritePartition| {
            create_shuffle_path(
                &self.folder,
                job,
                *stage,
                part.partition_id as usize,
                part.file_id,
                part.is_sort_shuffle,
            )
            .ok()
        };
        let files: HashSet<_> = parts.iter().filter_map(path).collect();
        files.iter().flat_map(std::fs::metadata).map(|file| file.len()).sum()
    }
}

impl fmt::Display for Task {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (job, stage, task) = &self.name;
        write!(out, "job {job}, stage {stage}, task {task}")
    }
}

#[async_trait::async_trait]
impl QueryStageExecutor for Task {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        let started = Instant::now();
        let outcome = self.inner.execute_query_stage(task, context).await;
        (self.log)(&match &outcome {
            Ok(parts) => format!(
                "{self}: done in {:.2} s, {} bytes",
                started.elapsed().as_secs_f64(),
                self.bytes_of(parts)
            ),
            Err(_) => format!("{self}: failed"),
        });
        let marked = |own: Error| {
            Error::new(format!(
                "{ERROR_MARK}{}{ERROR_MARK}",
                hex::encode(own.to_string().replace("--memory-limit", "the executors' --memory-limit"))
            ))
            .into()
        };
        outcome.map_err(|error| own_error(&error).map_or(error, marked))
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        self.inner.collect_plan_metrics()
    }
}

/// `None` for an error of Ballista's, which it must see to run again what a lost executor had.
fn own_error(error: &DataFusionError) -> Option<Error> {
    let DataFusionError::External(cause) = error.find_root() else { return Some(error.into()) };
    match cause.downcast_ref::<BallistaError>() {
        None => Some(error.into()),
        Some(BallistaError::DataFusionError(inner)) => own_error(inner),
        Some(BallistaError::ArrowError(inner)) => Some(inner.as_ref().into()),
        Some(_) => None,
    }
}
