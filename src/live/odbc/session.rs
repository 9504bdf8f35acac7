//! A connection whose work runs on a thread of its own, in a transaction, and can be cancelled.

use std::sync::{Arc, Mutex};

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use odbc_api::handles::{AsStatementRef, Statement, StatementImpl};
use odbc_api::sys::{HStmt, SQLCancel, SqlReturn};
use odbc_api::{Connection, ConnectionOptions, Prepared};

use crate::job::lock;
use crate::live::link::{Link, blocking};

pub struct Session {
    work: Arc<Mutex<Work>>,
    running: Running,
    link: Arc<Link>,
}

pub struct Work {
    pub connection: Connection<'static>,
    running: Running,
}

/// The address of the statement that is running, for as long as that is so.
type Running = Arc<Mutex<Option<usize>>>;

impl Session {
    pub async fn open(connection_string: &str, link: &Arc<Link>) -> Result<Self> {
        let (connection_string, seconds) = (connection_string.to_owned(), link.connect_time.as_secs() as u32);
        let connect = move || {
            let options =
                ConnectionOptions { login_timeout_sec: Some(seconds), ..ConnectionOptions::default() };
            let connection =
                odbc_api::environment()?.connect_with_connection_string(&connection_string, options)?;
            connection.set_autocommit(false).map(|()| connection)
        };
        let (connection, running) =
            (link.connecting(blocking(move || connect().map_err(describe))).await?, Running::default());
        Ok(Self {
            work: Arc::new(Work { connection, running: Arc::clone(&running) }.into()),
            running,
            link: Arc::clone(link),
        })
    }

    pub async fn run<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Work) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (work, running) = (Arc::clone(&self.work), Arc::clone(&self.running));
        let cancel = async move { drop(blocking(move || Ok(cancel(&running))).await) };
        self.link.cancellable(cancel, blocking(move || task(&lock(&work)))).await
    }
}

#[expect(unsafe_code, reason = "the library has no safe way to cancel")]
fn cancel(running: &Running) -> bool {
    // SAFETY: the lock is held, so the statement cannot be freed; ODBC allows this call from any thread.
    lock(running).is_some_and(|address| unsafe { SQLCancel(HStmt(address as _)) } == SqlReturn::SUCCESS)
}

impl Work {
    pub fn with_statement<T>(
        &self,
        sql: &str,
        task: impl FnOnce(&mut Prepared<StatementImpl>) -> Result<T>,
    ) -> Result<T> {
        let mut statement = self.connection.prepare(sql).map_err(describe)?;
        *lock(&self.running) = Some(statement.as_stmt_ref().as_sys().0 as usize);
        let outcome = crate::job::without_panic(|| task(&mut statement));
        *lock(&self.running) = None;
        outcome
    }
}

impl Drop for Work {
    /// Some drivers would commit on closing.
    fn drop(&mut self) {
        let _ = self.connection.rollback();
    }
}

pub fn describe(error: odbc_api::Error) -> DataFusionError {
    let message = match &error {
        odbc_api::Error::Diagnostics { record, .. } => {
            odbc_api::handles::slice_to_cow_utf8(&record.message).into_owned()
        }
        other => other.to_string(),
    };
    exec_datafusion_err!("{}", message.split_whitespace().collect::<Vec<_>>().join(" "))
}
