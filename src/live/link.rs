//! What all work on one attached source shares: its errors, its patience, and tidying up after it.

use std::sync::Mutex;
use std::time::Duration;

use datafusion::common::{DataFusionError, Result};
use futures::future::BoxFuture;
use tokio::sync::watch;

use crate::error::Error;
use crate::job::{CANCEL_TIME, Cleanups, lock};

/// Masking a shorter secret would garble a message, and so give the secret away.
const SHORTEST_MASKED: usize = 4;

pub struct Link {
    /// As it was attached.
    pub name: String,
    pub pushes_down: bool,
    pub(super) connect_time: Duration,
    pub(super) secrets: Mutex<Vec<String>>,
    pub(super) cleanups: Cleanups,
}

impl Link {
    pub fn keep_secret(&self, secret: &str) {
        lock(&self.secrets).push(secret.into());
    }

    /// The error with the source's name, and without its secrets.
    pub fn blame(&self, error: DataFusionError) -> DataFusionError {
        let secrets = lock(&self.secrets);
        let secrets = secrets.iter().filter(|secret| secret.len() >= SHORTEST_MASKED);
        let error = Error::from(error);
        let message = secrets.fold(error.to_string(), |text, secret| text.replace(secret, "***"));
        let message = format!("{}: {message}", self.name);
        if error.is_outage { Error::outage(message) } else { Error::new(message).into() }
    }

    pub async fn connecting<T>(&self, connect: impl Future<Output = Result<T>>) -> Result<T> {
        match tokio::time::timeout(self.connect_time, connect).await {
            Ok(connected) => connected,
            Err(_) => Err(Error::outage(format!("no answer in {} s", self.connect_time.as_secs_f64()))),
        }
    }

    /// Does the work. If it fails or is dropped, `cancel` runs in the background.
    pub async fn cancellable<T>(
        &self,
        cancel: impl Future<Output = ()> + Send + 'static,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut guard = CancelOnDrop(Some((Box::pin(cancel), self.cleanups.begin())));
        work.await.inspect(|_| guard.0 = None)
    }
}

impl std::fmt::Debug for Link {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.name)
    }
}

struct CancelOnDrop(Option<(BoxFuture<'static, ()>, watch::Receiver<()>)>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some((cancel, counted)), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move {
                let _ = tokio::time::timeout(CANCEL_TIME, cancel).await;
                drop(counted);
            });
        }
    }
}

/// A failure of the connection.
pub fn failure(error: impl std::error::Error) -> DataFusionError {
    Error::outage(crate::error::with_causes(&error))
}

/// Runs a blocking driver's work off the threads that run queries.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(|| crate::job::without_panic(work)).await.map_err(failure)?
}
