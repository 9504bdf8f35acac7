//! MySQL and MariaDB, by prepared statements, whose rows stream in binary.

mod types;
mod write;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_err};
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, Row, SslOpts, Value};

use super::address::Address;
use super::link::{Link, failure};
use super::sql::{Dialect, Driver, Query, SqlColumn, TableFacts, Transaction, ask};
use super::tls::{Mode, Tls};
use super::{Feed, Listing, Reader, TableName, reader};
use crate::job::lock;
use types::Wire;

/// The server's own settings could cut a result short, or give up on a reader that is busy.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_select_limit = 18446744073709551615,
    group_concat_max_len = 4294967295, net_write_timeout = 86400, sql_auto_is_null = 0";
/// No mode may change what our own SQL means.
const OWN_READ: &[&str] =
    &["SET sql_mode = ''", "SET SESSION TRANSACTION READ ONLY", "START TRANSACTION READ ONLY"];
const NATIVE_READ: &[&str] = OWN_READ.split_at(1).1;
/// The rows that are handed on together stay in the processor's cache.
const FETCHED_BYTES: usize = 256 << 10;
const KEEPALIVE: Duration = Duration::from_secs(30);

const TABLES: &str = "SELECT table_schema, table_name, table_type FROM information_schema.tables
    WHERE CASE WHEN database() IS NULL
        THEN table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')
        ELSE table_schema = database() END";

const LACKS_TRANSACTIONS: &str =
    "SELECT 1 FROM information_schema.tables t JOIN information_schema.engines e USING (engine)
    WHERE t.table_schema = ? AND t.table_name = ? AND e.transactions <> 'YES'";

struct MySql {
    options: OptsBuilder,
    may_lack_tls: bool,
    database: Option<String>,
    link: Arc<Link>,
    /// Each has been set up for our own reading.
    idle: Mutex<Vec<Conn>>,
}

pub(super) async fn connect(mut address: Address, link: &Arc<Link>) -> Result<Arc<dyn Driver>> {
    let (host, port) = match &address.hosts[..] {
        [] => ("localhost".into(), None),
        [one] => one.clone(),
        _ => return plan_err!("the URL must have one host"),
    };
    let tls = Tls::take(&mut address)?;
    // The driver cannot leave out the check of the host alone, so verify-ca is as strict as verify-full.
    let mut ssl =
        SslOpts::default().with_danger_accept_invalid_certs(tls.mode < Mode::AnyHost).with_client_identity(
            tls.identity
                .clone()
                .map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into())),
        );
    if tls.mode >= Mode::AnyHost {
        let roots = tls.roots()?.iter().map(|root| root.to_vec().into()).collect();
        ssl = ssl.with_root_certs(roots).with_disable_built_in_roots(true);
    }
    let options = OptsBuilder::default()
        .ip_or_hostname(host)
        .tcp_port(port.unwrap_or(3306))
        .socket(address.take(&["socket"]))
        .prefer_socket(false)
        .user(address.user.clone())
        .pass(address.password.clone())
        .db_name(address.path.clone())
        .tcp_keepalive(Some(KEEPALIVE))
        .ssl_opts((tls.mode != Mode::Off).then_some(ssl))
        .init(vec![SETTINGS]);
    // Text always comes as UTF-8.
    address.take(&["charset"]);
    address.finish()?;
    let may_lack_tls = tls.mode == Mode::Preferred;
    let driver = MySql {
        options,
        may_lack_tls,
        database: address.path,
        link: Arc::clone(link),
        idle: Mutex::default(),
    };
    driver.release(driver.open(OWN_READ).await?).await?;
    Ok(Arc::new(driver))
}

impl MySql {
    async fn open(&self, setup: &[&str]) -> Result<Conn> {
        let open = async {
            let mut connection = match Conn::new(self.options.clone()).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                    if self.may_lack_tls =>
                {
                    Conn::new(self.options.clone().ssl_opts(None)).await?
                }
                other => other?,
            };
            for &statement in setup {
                connection.query_drop(statement).await?;
            }
            Ok(connection)
        };
        self.link.connecting(async { open.await.map_err(describe) }).await
    }

    async fn reading(&self, query: &Query) -> Result<Conn> {
        let idle = (!query.is_native).then(|| lock(&self.idle).pop()).flatten();
        // The server may have closed one that was idle.
        if let Some(mut idle) = idle
            && self
                .link
                .connecting(async { idle.query_drop(OWN_READ[2]).await.map_err(describe) })
                .await
                .is_ok()
        {
            return Ok(idle);
        }
        self.open(if query.is_native { NATIVE_READ } else { OWN_READ }).await
    }

    async fn release(&self, mut connection: Conn) -> Result<()> {
        connection.query_drop("ROLLBACK").await.map_err(describe).map(|()| lock(&self.idle).push(connection))
    }

    async fn cancellable<T>(
        self: &Arc<Self>,
        connection: u32,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let driver = Arc::clone(self);
        self.link
            .cancellable(async move { drop(driver.open(&[&format!("KILL QUERY {connection}")]).await) }, work)
            .await
    }
}

#[async_trait]
impl Driver for MySql {
    fn dialect(&self) -> Dialect {
        Dialect::MySql
    }

    async fn list(self: Arc<Self>) -> Result<Listing> {
        let table = |[schema, name, kind]: [String; 3]| TableName {
            schema: Some(schema),
            name,
            is_view: kind.contains("VIEW"),
        };
        let default_schema = self.database.clone();
        Ok(Listing {
            tables: ask(self, TABLES.into(), &[]).await?.into_iter().map(table).collect(),
            default_schema,
        })
    }

    async fn describe_table(self: Arc<Self>, name: &TableName) -> Result<TableFacts> {
        let all = Query { sql: format!("SELECT * FROM {}", Dialect::MySql.table(name)), ..Query::default() };
        let columns = self.describe_query(&all).await?;
        let params = [name.schema.as_deref().unwrap_or_default(), &name.name];
        let lacks_transactions = !ask::<1>(self, LACKS_TRANSACTIONS.into(), &params).await?.is_empty();
        Ok(TableFacts { columns, pages: 0, lacks_transactions })
    }

    async fn describe_query(&self, query: &Query) -> Result<Vec<SqlColumn>> {
        let mut connection = self.reading(query).await?;
        let statement = connection.prep(&query.sql).await.map_err(describe)?;
        let columns = statement.columns().iter().map(|column| types::column(column, query)).collect();
        // The driver would give the same columns again, even after the table has changed.
        connection.close(statement).await.map_err(describe)?;
        if !query.is_native {
            self.release(connection).await?;
        }
        Ok(columns)
    }

    async fn start(self: Arc<Self>, query: Query) -> Result<Vec<Reader>> {
        Ok(vec![reader(move |mut feed| async move {
            let (connection, is_native) = (self.reading(&query).await?, query.is_native);
            let connection = self.cancellable(connection.id(), read(connection, query, &mut feed)).await?;
            if !is_native {
                self.release(connection).await?;
            }
            Ok(feed)
        })])
    }

    async fn begin(self: Arc<Self>) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(write::Writing { connection: self.open(write::SETUP).await?, driver: self }))
    }
}

/// The driver's parsing of rows costs as much as all that we do with them, so the two run side by side.
async fn read(mut connection: Conn, query: Query, feed: &mut Feed) -> Result<Conn> {
    let (sender, mut fetched) = tokio::sync::mpsc::channel::<Vec<Row>>(2);
    let fetching = crate::plans::spawn(async move {
        let params: Vec<_> = query.params.iter().map(types::value).collect();
        let (mut result, mut rows) =
            (connection.exec_iter(&query.sql, params).await.map_err(describe)?, Vec::new());
        let mut bytes = 0;
        while let Some(row) = result.next().await.map_err(describe)? {
            bytes += (0..row.len()).map(|at| if let Some(Value::Bytes(value)) = row.as_ref(at) { value.len() } else { 0 } + size_of::<Value>()).sum::<usize>();
            rows.push(row);
            if bytes >= FETCHED_BYTES {
                (bytes, ()) = (0, sender.send(std::mem::take(&mut rows)).await.map_err(failure)?);
            }
        }
        sender.send(rows).await.map_err(failure).map(|()| connection)
    });
    while let Some(rows) = fetched.recv().await {
        let wires: Vec<Wire> = rows.first().iter().flat_map(|row| row.columns_ref()).map(Wire::of).collect();
        for row in rows {
            for (at, wire) in wires.iter().enumerate() {
                wire.feed(at, row.as_ref(at).unwrap_or(&Value::NULL), feed)?;
            }
            if feed.end_row()? {
                feed.flush().await?;
            }
        }
    }
    fetching.await
}

fn describe(error: mysql_async::Error) -> DataFusionError {
    match error {
        mysql_async::Error::Server(refusal) => exec_datafusion_err!("{}", refusal.message),
        mysql_async::Error::Io(mysql_async::IoError::Io(cause)) => failure(cause),
        mysql_async::Error::Driver(cause) => failure(cause),
        other => failure(other),
    }
}
