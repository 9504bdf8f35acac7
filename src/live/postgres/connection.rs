//! Connections to one server, each inside a transaction while it is in use.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use tokio_postgres::config::{ChannelBinding, SslMode, TargetSessionAttrs};
use tokio_postgres::error::Severity;
use tokio_postgres::{Client, Config, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::Error;
use crate::job::lock;
use crate::live::address::Address;
use crate::live::link::{Link, failure};
use crate::live::tls::{Mode, Tls};

/// What our SQL and our reading of text count on. They last only for the transaction, so that they
/// do not reach whoever gets the session next from a pooler.
const SETTINGS: &str =
    "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL extra_float_digits = 3;
    SET LOCAL standard_conforming_strings = on";
/// A server that has gone without a word is noticed after about two minutes.
const KEEPALIVE: Duration = Duration::from_secs(30);

pub struct Server {
    config: Config,
    tls: MakeRustlsConnect,
    link: Arc<Link>,
    idle: Mutex<Vec<Connection>>,
}

pub struct Connection {
    pub client: Client,
    pub version: String,
    pub encoding: String,
    /// Dropping it closes the socket, even with rows still to come.
    _socket: SpawnedTask<()>,
}

impl Server {
    pub fn new(mut address: Address, link: &Arc<Link>) -> Result<Self> {
        let port = address.number("port")?.and_then(|port| port.try_into().ok());
        if let Some(host) = address.take(&["host"]).or(address.hosts.is_empty().then(|| "localhost".into())) {
            address.hosts = vec![(host, address.hosts.first().and_then(|first| first.1))];
        }
        let (tls, mut config) = (Tls::take(&mut address)?, Config::new());
        for (host, own_port) in &address.hosts {
            config.host(host).port(own_port.or(port).unwrap_or(5432));
        }
        let password = address.password.clone().or_else(|| std::env::var("PGPASSWORD").ok());
        password.iter().for_each(|password| link.keep_secret(password));
        password.map(|password| config.password(password));
        address.user.clone().or_else(|| std::env::var("PGUSER").ok()).map(|user| config.user(user));
        address.take(&["dbname"]).or(address.path.clone()).map(|database| config.dbname(database));
        let schema = address
            .take(&["currentschema"])
            .map(|schema| format!("-c search_path={}", schema.replace(' ', "\\ ")));
        let options: Vec<String> = address.take(&["options"]).into_iter().chain(schema).collect();
        (!options.is_empty()).then(|| config.options(options.join(" ")));
        if address.take(&["channelbinding"]).is_some_and(|binding| binding == "require") {
            config.channel_binding(ChannelBinding::Require);
        }
        if address
            .take(&["targetsessionattrs"])
            .is_some_and(|wanted| wanted == "read-write" || wanted == "primary")
        {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        config.application_name(address.take(&["applicationname"]).unwrap_or("assay".into()));
        config.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE).keepalives_retries(3);
        config.ssl_mode(match tls.mode {
            Mode::Off => SslMode::Disable,
            Mode::Preferred => SslMode::Prefer,
            _ => SslMode::Require,
        });
        address.finish()?;
        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(tls.client_config()?),
            link: Arc::clone(link),
            idle: Mutex::default(),
        })
    }

    /// A connection on which `begin` has run.
    pub async fn begin(&self, begin: &str) -> Result<Connection> {
        let begin = async |connection: Connection| {
            connection
                .client
                .batch_execute(&format!("{begin}; {SETTINGS}"))
                .await
                .map_err(describe)
                .map(|()| connection)
        };
        // The server may have closed one that was idle.
        let idle = lock(&self.idle).pop();
        if let Some(idle) = idle
            && let Ok(connection) = self.link.connecting(begin(idle)).await
        {
            return Ok(connection);
        }
        self.link.connecting(async { begin(self.connect().await?).await }).await
    }

    async fn connect(&self) -> Result<Connection> {
        let (client, socket) = self.config.connect(self.tls.clone()).await.map_err(describe)?;
        let parameter = |name| socket.parameter(name).unwrap_or_default().to_owned();
        let (version, encoding) = (parameter("server_version"), parameter("server_encoding"));
        // Its failure shows as that of whatever is being asked.
        Ok(Connection {
            client,
            version,
            encoding,
            _socket: SpawnedTask::spawn(async { drop(socket.await) }),
        })
    }

    pub async fn release(&self, connection: Connection) -> Result<()> {
        connection.finish().await.map(|()| lock(&self.idle).push(connection))
    }

    pub async fn cancellable<T>(
        &self,
        connection: &Connection,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (token, tls) = (connection.client.cancel_token(), self.tls.clone());
        self.link.cancellable(async move { drop(token.cancel_query(tls).await) }, work).await
    }
}

impl Connection {
    pub async fn prepare(&self, sql: &str) -> Result<Statement> {
        self.client.prepare(sql).await.map_err(describe)
    }

    /// Ends the transaction. It also shows that the server got to the end of the last statement.
    pub async fn finish(&self) -> Result<()> {
        self.client.batch_execute("ROLLBACK").await.map_err(describe)
    }
}

pub fn describe(error: tokio_postgres::Error) -> DataFusionError {
    let Some(refusal) = error.as_db_error() else {
        return failure(error);
    };
    let parts: Vec<&str> =
        [refusal.message()].into_iter().chain(refusal.detail()).chain(refusal.hint()).collect();
    match refusal.parsed_severity() {
        Some(Severity::Fatal | Severity::Panic) => Error::outage(parts.join("; ")),
        _ => exec_datafusion_err!("{}", parts.join("; ")),
    }
}
