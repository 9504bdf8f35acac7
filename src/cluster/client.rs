//! Submits a plan to the scheduler, waits for it, and fetches its rows from the executors.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ballista_core::client::BallistaClient;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobStatusParams, KeyValuePair,
    PartitionLocation, execute_query_params, execute_query_result, job_status,
};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};

use super::codec::Codec;
use super::nodes::{Address, error_of_task};
use super::{MESSAGE_BYTES, Plan, parcels};
use crate::error::Error;
use crate::job::{Cleanups, Job};
use crate::plans::Kept;

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// For one request, such as that which has a large plan.
const REQUEST_TIME: Duration = Duration::from_secs(120);
/// Executors that were started with the scheduler need a moment to register.
const TIME_WITHOUT_EXECUTORS: Duration = Duration::from_secs(3);
/// For any other answer of the scheduler or an executor, and for the scheduler to take note of a new job.
const SILENT_TIME: Duration = Duration::from_secs(15);
const POLL_TIME: Duration = Duration::from_millis(10);
const FETCHES_AT_ONCE: usize = 8;
/// Ballista makes again what a lost executor had, but not once the job is over.
const SUBMISSIONS: usize = 3;

const SETTINGS: [(&str, &str); 4] = [
    // Turning one join into another would undo a partitioning that the plan counts on.
    ("ballista.optimizer.broadcast_join_threshold_bytes", "0"),
    ("ballista.scheduler.max_partitions_per_task", "1"),
    ("ballista.client.io_retry_wait_time_ms", "300"),
    ("ballista.client.grpc_max_message_size", "1073741824"),
];

type Scheduler = SchedulerGrpcClient<Channel>;

/// A cluster, for the time of one statement.
pub struct Cluster {
    address: Address,
    job: Arc<Job>,
    cleanups: Cleanups,
    /// Once it is known to be down, nothing waits for it again.
    outage: OnceLock<String>,
}

/// A plan's batches, by partition.
pub struct Fetched(pub(super) Vec<Vec<Kept>>);

impl Fetched {
    /// Of a step, in the order of its partitions. It blocks.
    pub fn messages<M: DeserializeOwned>(self) -> impl Iterator<Item = Result<M>> {
        self.0.into_iter().flatten().flat_map(|kept| {
            let (batch, error) =
                kept.batch().map_or_else(|error| (None, Some(Err(error))), |batch| (Some(batch), None));
            batch.into_iter().flat_map(parcels::messages).chain(error)
        })
    }
}

impl Cluster {
    pub fn new(address: &Address, job: &Arc<Job>, cleanups: &Cleanups) -> Arc<Self> {
        let (address, job, cleanups) = (address.clone(), Arc::clone(job), cleanups.clone());
        Arc::new(Self { address, job, cleanups, outage: OnceLock::new() })
    }

    /// All of the result is fetched before any is given, so none is given twice.
    pub async fn run(&self, plan: &Plan, context: &TaskContext) -> Result<Fetched> {
        if let Some(outage) = self.outage.get() {
            return Err(Error::outage(outage));
        }
        let endpoint = Endpoint::new(self.address.url()).map_err(|error| self.lost(&error))?;
        let channel = endpoint.connect_timeout(CONNECT_TIME).timeout(REQUEST_TIME).connect().await;
        let mut scheduler = Scheduler::new(channel.map_err(|error| self.lost(&error))?)
            .max_decoding_message_size(MESSAGE_BYTES)
            .max_encoding_message_size(MESSAGE_BYTES);
        let mut submissions = 0;
        loop {
            self.wait_for_executors().await?;
            let id = self.submit(&mut scheduler, plan, context).await?;
            let mut submitted =
                Submitted { id, is_over: false, scheduler: scheduler.clone(), cleanups: &self.cleanups };
            let places = self.wait(&mut submitted).await?;
            submissions += 1;
            match self.fetch(places, plan.output_partitioning().partition_count()).await {
                Err(error) if error.is_outage && submissions < SUBMISSIONS => {}
                outcome => return Ok(outcome?),
            }
        }
    }

    /// A job would wait for ever for its first executor.
    async fn wait_for_executors(&self) -> Result<()> {
        let (started, client) =
            (Instant::now(), reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false));
        let client = client.timeout(CONNECT_TIME).build().map_err(|error| self.lost(&error))?;
        loop {
            let answer = client.get(format!("{}/readyz", self.address.url())).send().await;
            match answer.map_err(|error| self.lost(&error))?.status().as_u16() {
                200 => return Ok(()),
                503 if started.elapsed() < TIME_WITHOUT_EXECUTORS => tokio::time::sleep(10 * POLL_TIME).await,
                503 => {
                    return Err(self.down(format!(
                        "the cluster at {self} has no executors; start one with: assay cluster executor --scheduler {self}"
                    )));
                }
                _ => return Err(self.down(format!("what answers at {self} is not a scheduler"))),
            }
        }
    }

    async fn submit(&self, scheduler: &mut Scheduler, plan: &Plan, context: &TaskContext) -> Result<String> {
        let plan = physical_plan_to_bytes_with_extension_codec(Arc::clone(plan), &Codec::default())?;
        let own =
            context.session_config().options().entries().into_iter().map(|entry| (entry.key, entry.value));
        let settings = own.chain(SETTINGS.map(|(key, value)| (key.into(), Some(value.into()))));
        let id = uuid::Uuid::now_v7().to_string();
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(execute_query_params::Query::PhysicalPlan(plan.into())),
            settings: settings.map(|(key, value)| KeyValuePair { key, value }).collect(),
            session_id: id.clone(),
            operation_id: id,
        });
        ballista_core::version::insert_version_header(request.metadata_mut());
        match scheduler.execute_query(request).await.map_err(|error| self.lost(&error))?.into_inner().result {
            Some(execute_query_result::Result::Success(accepted)) => Ok(accepted.job_id),
            refusal => exec_err!("the scheduler at {self} refused the plan: {refusal:?}"),
        }
    }

    async fn wait(&self, job: &mut Submitted<'_>) -> Result<Vec<PartitionLocation>> {
        let (started, mut checked) = (Instant::now(), Instant::now());
        loop {
            let asked = job.scheduler.get_job_status(GetJobStatusParams { job_id: job.id.clone() });
            let status = timeout(SILENT_TIME, asked).await.map_err(|error| self.lost(&error))?;
            let status = status.map_err(|error| self.lost(&error))?.into_inner().status;
            if status.is_none() && started.elapsed() > SILENT_TIME {
                return Err(self.down(format!("the scheduler at {self} has lost the job")));
            }
            job.is_over = true;
            match status.and_then(|status| status.status) {
                Some(job_status::Status::Successful(done)) => return Ok(done.partition_location),
                Some(job_status::Status::Failed(failed)) => {
                    let of_cluster = || self.down(format!("the cluster at {self} failed: {}", failed.error));
                    return Err(error_of_task(&failed.error)
                        .map_or_else(of_cluster, |error| exec_datafusion_err!("{error}")));
                }
                _ => job.is_over = false,
            }
            if checked.elapsed() > Duration::from_secs(1) {
                self.wait_for_executors().await?;
                checked = Instant::now();
            }
            tokio::time::sleep((started.elapsed() / 100).clamp(POLL_TIME, 50 * POLL_TIME)).await;
        }
    }

    async fn fetch(&self, places: Vec<PartitionLocation>, partitions: usize) -> Result<Fetched, Error> {
        let fetches: Vec<_> = places.into_iter().map(|place| self.fetch_one(place)).collect();
        let mut fetches = futures::stream::iter(fetches).buffered(FETCHES_AT_ONCE);
        let mut all: Vec<Vec<Kept>> = std::iter::repeat_with(Vec::new).take(partitions).collect();
        while let Some((partition, batches)) = fetches.try_next().await? {
            all.get_mut(partition)
                .ok_or_else(|| internal_datafusion_err!("the result has a partition too many"))?
                .extend(batches);
        }
        Ok(Fetched(all))
    }

    async fn fetch_one(&self, place: PartitionLocation) -> Result<(usize, Vec<Kept>)> {
        let layout = place.layout();
        let (Some(executor), Some(id), Some(written)) =
            (place.executor_meta, place.partition_id, place.partition_stats)
        else {
            return exec_err!("the scheduler at {self} does not say where a result is");
        };
        let (host, port, partition) = (&executor.host, executor.port as u16, id.partition_id as usize);
        let lost = |error: &dyn fmt::Display| {
            Error::outage(format!("cannot fetch results from the executor at {host}:{port}: {error}"))
        };
        let connecting = BallistaClient::try_new(host, port, MESSAGE_BYTES, false, None, 1, 0, 0, 0);
        let (mut client, id) = (in_time(connecting).await.map_err(|error| lost(&error))?, id.into());
        let batches = in_time(client.fetch_partition(&executor.id, &id, place.file_id, layout, false)).await;
        let (mut batches, mut kept, mut rows) = (batches.map_err(|error| lost(&error))?, Vec::new(), 0);
        while let Some(batch) = in_time(batches.try_next()).await.map_err(|error| lost(&error))? {
            rows += batch.num_rows() as i64;
            kept.push(Kept::new(&batch, &self.job.workspace)?);
        }
        if rows == written.num_rows { Ok((partition, kept)) } else { Err(lost(&"they are cut short")) }
    }

    fn lost(&self, error: &(dyn std::error::Error + 'static)) -> DataFusionError {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        self.down(format!("cannot reach the scheduler at {self}: {cause}"))
    }

    fn down(&self, why: String) -> DataFusionError {
        Error::outage(self.outage.get_or_init(|| why))
    }
}

async fn in_time<T>(answer: impl Future<Output = Result<T, impl fmt::Display>>) -> Result<T, String> {
    timeout(SILENT_TIME, answer).await.map_err(|_| "it is silent")?.map_err(|error| error.to_string())
}

impl fmt::Display for Cluster {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.address.fmt(out)
    }
}

/// When it is dropped, the job is cancelled if need be, and its files are removed.
struct Submitted<'a> {
    id: String,
    is_over: bool,
    scheduler: Scheduler,
    cleanups: &'a Cleanups,
}

impl Drop for Submitted<'_> {
    fn drop(&mut self) {
        let (mut scheduler, job_id, is_over) = (self.scheduler.clone(), self.id.clone(), self.is_over);
        // If this fails, the scheduler removes them in its own time.
        self.cleanups.spawn(async move {
            if !is_over {
                drop(scheduler.cancel_job(CancelJobParams { job_id: job_id.clone() }).await);
            }
            drop(scheduler.clean_job_data(CleanJobDataParams { job_id, remove_stage_ids: Vec::new() }).await);
        });
    }
}
