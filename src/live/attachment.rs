//! One attached source, as the engine uses it.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{Result, plan_err};

use super::address::{Address, CONNECT_TIME};
use super::link::Link;
use super::sql::{Database, Driver, Write};
use super::{Listing, Native, Remote, Source, TableName, mongodb, mysql, postgres, salesforce, sqlite};
use crate::error::Explained;
use crate::job::Cleanups;
use crate::syntax::AttachOptions;

const SCHEMES: &str = "postgres://, mysql://, sqlite:, mongodb://, salesforce:// or odbc:";

pub struct Attachment {
    /// Such as `postgres`.
    pub kind: &'static str,
    /// The host and database, or the file: nothing secret.
    pub location: String,
    pub options: AttachOptions,
    link: Arc<Link>,
    system: System,
}

enum System {
    Sql(Database),
    Other(Box<dyn Source>),
}

impl Attachment {
    /// Connects once, so that a wrong address or password shows here.
    pub async fn new(name: &str, url: &str, options: AttachOptions, cleanups: &Cleanups) -> Result<Self> {
        let url = url.trim();
        let jdbc = url.get(..5).filter(|start| start.eq_ignore_ascii_case("jdbc:")).map(|_| &url[5..]);
        let (scheme, rest) = jdbc.unwrap_or(url).split_once(':').unwrap_or_default();
        // SQLAlchemy names its driver, as in `postgresql+psycopg2`.
        let kind = match scheme.to_lowercase().split('+').next() {
            Some("postgres" | "postgresql") => "postgres",
            Some("mysql" | "mariadb") => "mysql",
            Some("sqlite") => "sqlite",
            Some("mongodb") => "mongodb",
            Some("salesforce") => "salesforce",
            Some("odbc" | "sqlserver" | "oracle") => "odbc",
            _ => return plan_err!("ATTACH takes a URL that begins with {SCHEMES}"),
        };
        let mut address = match (kind, rest.strip_prefix("//")) {
            ("sqlite" | "odbc", _) => Address::default(),
            (_, Some(rest)) => Address::parse(rest, jdbc.is_some())?,
            _ => return plan_err!("the URL must begin with {scheme}://"),
        };
        let unit =
            if kind == "mysql" && jdbc.is_some() { Duration::from_millis(1) } else { Duration::from_secs(1) };
        let link = Arc::new(Link {
            name: name.into(),
            pushes_down: !options.keeps_work_here,
            connect_time: if kind == "mongodb" { CONNECT_TIME } else { address.connect_time(unit)? },
            secrets: address.secrets().into(),
            cleanups: cleanups.clone(),
        });
        let location = if kind == "sqlite" { sqlite::path(rest).into() } else { location(&address) };
        let sql = |driver: Arc<dyn Driver>| System::Sql(Database { driver, link: Arc::clone(&link) });
        let connect = async {
            Ok(match kind {
                "postgres" => sql(postgres::connect(address, &link).await?),
                "mysql" => sql(mysql::connect(address, &link).await?),
                "sqlite" => sql(sqlite::connect(rest, options.is_writable, &link).await?),
                #[cfg(feature = "odbc")]
                "odbc" => sql(super::odbc::connect(&scheme.to_lowercase(), rest, &link).await?),
                #[cfg(not(feature = "odbc"))]
                "odbc" => return plan_err!("this build has no ODBC; build assay with `--features odbc`"),
                _ if options.is_writable => return plan_err!("only SQL databases can be READ_WRITE"),
                "mongodb" => System::Other(mongodb::connect(jdbc.unwrap_or(url), &address, &link).await?),
                _ => System::Other(salesforce::connect(address, &link).await?),
            })
        };
        let system = connect.await.map_err(|error| link.blame(error))?;
        Ok(Self { kind, location, options, link, system })
    }

    pub fn name(&self) -> &str {
        &self.link.name
    }

    pub async fn list(&self) -> Result<Listing> {
        self.source().list().await.map_err(|error| self.link.blame(error))
    }

    pub async fn table(&self, name: &TableName) -> Result<Arc<Remote>> {
        let described = self.source().table(name).await.map_err(|error| self.link.blame(error))?;
        Ok(Remote::new(described, &self.link))
    }

    pub async fn native(&self, query: Native) -> Result<Arc<Remote>> {
        let name = self.name();
        match (self.kind == "mongodb", query.collection.is_some()) {
            (true, false) => {
                return plan_err!("`{name}` is MongoDB, which takes pipeline({name}, 'collection', ...)");
            }
            (false, true) => return plan_err!("`{name}` is not MongoDB; it takes query({name}, ...)"),
            _ => {}
        }
        let described = self.source().native(query).await.map_err(|error| self.link.blame(error))?;
        Ok(Remote::new(described, &self.link))
    }

    pub fn require_writable(&self) -> Result<()> {
        self.database().map(drop)
    }

    /// All or nothing. Gives the number of rows written.
    pub async fn write(&self, write: Write) -> Result<u64> {
        self.database()?.write(write).await
    }

    fn database(&self) -> Result<&Database> {
        match &self.system {
            System::Sql(database) if self.options.is_writable => Ok(database),
            System::Sql(_) => plan_err!("`{}` is read-only", self.name())
                .help(Some(format!("attach it with ATTACH '...' AS {} (READ_WRITE)", self.name()))),
            System::Other(_) => {
                plan_err!("`{}` is read-only: only SQL databases can be written", self.name())
            }
        }
    }

    fn source(&self) -> &dyn Source {
        match &self.system {
            System::Sql(database) => database,
            System::Other(source) => source.as_ref(),
        }
    }
}

fn location(address: &Address) -> String {
    let host =
        |(host, port): &(String, Option<u16>)| port.map_or(host.clone(), |port| format!("{host}:{port}"));
    let hosts: Vec<String> = address.hosts.iter().map(host).collect();
    [hosts.join(",")].into_iter().chain(address.path.clone()).collect::<Vec<_>>().join("/")
}
