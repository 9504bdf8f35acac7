//! What the parts of one running statement share: threads, memory, progress and notices.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use assay_udfs::counting::Workspace;
use datafusion::common::{Result, exec_datafusion_err, internal_datafusion_err};
use datafusion::prelude::SessionConfig;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::Handle;
use tokio::sync::watch;

/// How the engine's current work is going. It can be read from any thread.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicU64,
    total: AtomicU64,
    notices: Mutex<Vec<String>>,
    /// The real path of a file that is to be replaced by results.
    output: Option<PathBuf>,
}

impl Progress {
    /// The bytes read so far, and the bytes that the statement is known to need.
    pub fn bytes(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }

    /// What the user should know about how their input was read, since the last call.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notices))
    }

    pub(crate) fn with_output(output: Option<PathBuf>) -> Self {
        Self { output: output.and_then(|path| path.canonicalize().ok()), ..Self::default() }
    }

    pub(crate) fn is_output(&self, path: &Path) -> bool {
        self.output.as_ref().is_some_and(|output| path.canonicalize().is_ok_and(|path| path == *output))
    }

    pub(crate) fn restart(&self) {
        self.done.store(0, Relaxed);
        self.total.store(0, Relaxed);
    }

    pub(crate) fn expect(&self, bytes: u64) {
        self.total.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Relaxed);
    }
}

#[derive(Debug)]
pub(crate) struct Job {
    pub workspace: Arc<Workspace>,
    pub progress: Arc<Progress>,
    pub threads: Arc<ThreadPool>,
    /// The figures of the `compare` that last finished.
    pub comparison: Mutex<Option<crate::comparison::Comparison>>,
    runtime: Handle,
    is_stopped: watch::Sender<bool>,
}

impl Job {
    /// A folder of a thousand odd files should not bury the result.
    const MOST_NOTICES: usize = 20;

    pub fn new(memory_limit: usize, progress: &Arc<Progress>, threads: &Arc<ThreadPool>) -> Self {
        Self {
            workspace: Workspace::new(memory_limit),
            progress: Arc::clone(progress),
            threads: Arc::clone(threads),
            comparison: Mutex::default(),
            runtime: Handle::current(),
            is_stopped: watch::Sender::new(false),
        }
    }

    pub fn fork(&self) -> Self {
        Self {
            workspace: Arc::clone(&self.workspace),
            runtime: self.runtime.clone(),
            is_stopped: self.is_stopped.clone(),
            ..Self::new(0, &self.progress, &self.threads)
        }
    }

    /// Ends its blocking work.
    pub fn stop(&self) {
        self.workspace.stop();
        self.is_stopped.send_replace(true);
    }

    /// Waits for the network, from inside blocking work.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut is_stopped = self.is_stopped.subscribe();
        self.runtime.block_on(async {
            tokio::select! {
                outcome = work => outcome,
                _ = is_stopped.wait_for(|&is_stopped| is_stopped) => Err(exec_datafusion_err!("cancelled")),
            }
        })
    }

    pub fn of(config: &SessionConfig) -> Result<Arc<Self>> {
        config.get_extension().ok_or_else(|| internal_datafusion_err!("this plan must run in an Engine"))
    }

    pub fn notice(&self, notice: String) {
        let mut notices = lock(&self.progress.notices);
        match notices.len().cmp(&Self::MOST_NOTICES) {
            _ if notices.contains(&notice) => {}
            std::cmp::Ordering::Less => notices.push(notice),
            std::cmp::Ordering::Equal => notices.push("there is more to note, which is left out".into()),
            std::cmp::Ordering::Greater => {}
        }
    }

    /// Runs blocking work on the engine's threads, where it can use parallel iterators.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        // Nobody listens if the statement was cancelled.
        self.threads.spawn(move || drop(sender.send(without_panic(work))));
        receiver.await.map_err(|_| exec_datafusion_err!("cancelled"))?
    }
}

/// How long a source is given to hear that its query is cancelled.
pub(crate) const CANCEL_TIME: Duration = Duration::from_secs(3);

/// Counts the remote queries that are running or being cancelled.
#[derive(Debug, Clone, Default)]
pub(crate) struct Cleanups(watch::Sender<()>);

impl Cleanups {
    /// It counts until this is dropped.
    pub fn begin(&self) -> watch::Receiver<()> {
        self.0.subscribe()
    }

    #[cfg(feature = "cluster")]
    pub fn spawn(&self, cleanup: impl Future<Output = ()> + Send + 'static) {
        let counted = self.begin();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { (cleanup.await, drop(counted)) });
        }
    }

    pub async fn wait(&self) {
        let _ = tokio::time::timeout(CANCEL_TIME, self.0.closed()).await;
    }
}

/// Stops a job's blocking work when it is dropped.
pub(crate) struct StopOnDrop(pub Arc<Job>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

pub(crate) fn thread_pool(threads: usize) -> Result<Arc<ThreadPool>> {
    let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(crate::limits::STACK_BYTES).build();
    pool.map(Arc::new).map_err(|error| exec_datafusion_err!("cannot start {threads} threads: {error}"))
}

/// Turns a panic into an error: libraries can panic on damaged files.
pub(crate) fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panic_error(&*panic)))
}

pub(crate) fn panic_error(panic: &(dyn std::any::Any + Send)) -> datafusion::error::DataFusionError {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    exec_datafusion_err!("unexpected failure: {}", text.unwrap_or("no cause given"))
}

/// Locks a mutex whose data stays sound even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
