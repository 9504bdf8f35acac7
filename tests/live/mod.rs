//! Tests of live sources, against the servers that `tests/servers` starts. Only Salesforce is a mock.

mod examples;
mod failures;
mod org;
mod pushdown;
mod repl;
mod salesforce;

use std::collections::HashMap;

use mysql_async::prelude::Queryable;
use tempfile::TempDir;

use crate::support::Session;
pub use org::Org;

const KINDS: [&str; 6] = ["postgres", "mysql", "mongodb", "odbc", "sqlite", "salesforce"];

/// The URL that `tests/servers` gave a server. `None`, and a line that says so, if it is not running.
pub fn server(kind: &str) -> Option<String> {
    let url = std::env::var(format!("ASSAY_{}", kind.to_uppercase())).ok();
    if url.is_none() {
        assert!(std::env::var_os("CI").is_none(), "{kind} is not running");
        // Past the harness, which hides the output of a test that passes.
        std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("skipped: a test needs {kind}\n").as_bytes(),
        )
        .unwrap();
    }
    url
}

/// An empty database on each of some servers, which one test has to itself.
pub struct Servers {
    pub urls: HashMap<&'static str, String>,
    pub org: Option<Org>,
    pub database: String,
    folder: TempDir,
    runtime: tokio::runtime::Runtime,
}

impl Servers {
    /// `None` if one of them is not running.
    pub fn new(kinds: &[&'static str]) -> Option<Self> {
        let (database, runtime) =
            (format!("t{}", fastrand::u64(..)), tokio::runtime::Runtime::new().unwrap());
        let mut own =
            Self { urls: HashMap::new(), org: None, database, folder: TempDir::new().unwrap(), runtime };
        for kind in KINDS
            .into_iter()
            .filter(|kind| kinds.contains(kind) || *kind == "postgres" && kinds.contains(&"odbc"))
        {
            let url = match kind {
                "sqlite" => format!("sqlite:{}", own.folder.path().join("test.db").display()),
                "salesforce" => own.org.insert(own.runtime.block_on(Org::start())).url(),
                "odbc" => server(kind)?.replace("Database=postgres", &format!("Database={}", own.database)),
                _ => {
                    let url = server(kind)?;
                    own.urls.insert(kind, url.clone());
                    if kind != "mongodb" {
                        own.run(
                            kind,
                            &format!(
                                "CREATE DATABASE {} {}",
                                own.database,
                                if kind == "mysql" { "CHARSET utf8mb4" } else { "" }
                            ),
                        );
                    }
                    format!("{}/{}", url.rsplit_once('/').unwrap().0, own.database)
                }
            };
            own.urls.insert(kind, url);
        }
        Some(own)
    }

    /// The servers that a script has as variables, such as `${postgres}`, which get their URLs.
    pub fn named_in(script: &str, session: &Session) -> Option<Self> {
        let kinds: Vec<_> =
            KINDS.into_iter().filter(|kind| script.contains(&format!("${{{kind}}}"))).collect();
        let servers = Self::new(&kinds)?;
        servers.urls.iter().for_each(|(kind, url)| session.engine.set_variable(kind, url));
        Some(servers)
    }

    /// The servers of the examples, with the sample in them, and the environment that names them.
    pub fn with_sample() -> Option<(Self, [(&'static str, String); 3])> {
        let servers = Self::new(&["postgres", "mongodb", "salesforce"])?;
        servers.run("postgres", include_str!("../../sql/probes/sample/erp.sql"));
        let commands: Vec<serde_json::Value> =
            serde_json::from_str(include_str!("../../sql/probes/sample/shop.json")).unwrap();
        commands.iter().for_each(|command| servers.run("mongodb", &command.to_string()));
        let names = [("ERP_URL", "postgres"), ("SHOP_URL", "mongodb"), ("CRM_URL", "salesforce")];
        let environment = names.map(|(name, kind)| (name, servers.urls[kind].clone()));
        Some((servers, environment))
    }

    /// Runs statements with the server's own driver. For MongoDB, it is one command in Extended JSON.
    pub fn run(&self, kind: &str, text: &str) {
        let url = &self.urls[kind];
        self.runtime.block_on(async {
            match kind {
                "postgres" => {
                    let (client, socket) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
                    tokio::spawn(socket);
                    client.batch_execute(text).await.unwrap();
                }
                "mysql" => {
                    let mut connection =
                        mysql_async::Conn::from_url(format!("{url}?prefer_socket=false")).await.unwrap();
                    let mut results =
                        connection.query_iter(format!("SET NAMES utf8mb4; {text}")).await.unwrap();
                    while !results.is_empty() {
                        results.collect::<mysql_async::Row>().await.unwrap();
                    }
                }
                "sqlite" => {
                    rusqlite::Connection::open(&url["sqlite:".len()..]).unwrap().execute_batch(text).unwrap()
                }
                _ => {
                    let client = mongodb::Client::with_uri_str(url).await.unwrap();
                    let reply = client
                        .default_database()
                        .unwrap()
                        .run_command(serde_json::from_str(text).unwrap())
                        .await
                        .unwrap();
                    assert!(!reply.contains_key("writeErrors"), "{reply}");
                }
            }
        });
    }
}
