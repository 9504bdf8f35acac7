//! PostgreSQL: tables by binary COPY, in parallel under one snapshot.

mod connection;
mod types;
mod wire;
mod write;

use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, exec_err, plan_err};
use futures::TryStreamExt;
use tokio_postgres::Statement;

use super::address::Address;
use super::link::Link;
use super::sql::{Dialect, Driver, Query, SqlColumn, TableFacts, Transaction, ask};
use super::{Feed, Listing, Reader, TableName, reader};
use connection::{Connection, Server, describe};
use wire::{AsText, Raw, Wire};

const READ_ONLY: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
/// Older servers would scan the whole table for each range of pages.
const FIRST_WITH_RANGE_SCANS: u32 = 14;

const TABLES: &str = "SELECT n.nspname::text, c.relname::text, c.relkind::text, current_schema()::text
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'";

/// A grant on some columns does not cover `ctid`.
const PAGES: &str =
    "SELECT pg_relation_size(oid) / current_setting('block_size')::bigint FROM pg_catalog.pg_class
    WHERE oid = $1::text::regclass AND relkind IN ('r', 'm') AND has_table_privilege(oid, 'SELECT')";

struct Postgres {
    server: Server,
    version: u32,
    /// Only then is the order of bytes that of code points.
    is_utf8: bool,
}

pub(super) async fn connect(address: Address, link: &Arc<Link>) -> Result<Arc<dyn Driver>> {
    let server = Server::new(address, link)?;
    let connection = server.begin(READ_ONLY).await?;
    let version = connection.version.split(|character: char| !character.is_ascii_digit()).next();
    let (version, is_utf8) =
        (version.and_then(|major| major.parse().ok()).unwrap_or(0), connection.encoding == "UTF8");
    server.release(connection).await?;
    Ok(Arc::new(Postgres { server, version, is_utf8 }))
}

#[async_trait]
impl Driver for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    async fn list(self: Arc<Self>) -> Result<Listing> {
        let mut listing = Listing { default_schema: Some("public".into()), ..Listing::default() };
        for [schema, name, kind, current] in ask(self, TABLES.into(), &[]).await? {
            listing.tables.push(TableName { schema: Some(schema), name, is_view: kind == "v" });
            listing.default_schema = Some(current).filter(|current| !current.is_empty());
        }
        Ok(listing)
    }

    async fn describe_table(self: Arc<Self>, name: &TableName) -> Result<TableFacts> {
        let table = Dialect::Postgres.table(name);
        let columns =
            self.describe_query(&Query { sql: format!("SELECT * FROM {table}"), ..Query::default() }).await?;
        let pages = match self.version >= FIRST_WITH_RANGE_SCANS {
            true => ask(self, PAGES.into(), &[&table]).await?.pop().and_then(|[pages]| pages.parse().ok()),
            false => None,
        };
        Ok(TableFacts { columns, pages: pages.unwrap_or(0), lacks_transactions: false })
    }

    async fn describe_query(&self, query: &Query) -> Result<Vec<SqlColumn>> {
        let connection = self.server.begin(READ_ONLY).await?;
        let statement = self.server.cancellable(&connection, connection.prepare(&query.sql)).await?;
        if statement.params().len() != query.params.len() {
            return plan_err!(
                "the query has {} parameter(s), and params has {}",
                statement.params().len(),
                query.params.len()
            );
        }
        self.server.release(connection).await?;
        Ok(statement.columns().iter().map(|column| types::column(column, self.is_utf8)).collect())
    }

    async fn start(self: Arc<Self>, query: Query) -> Result<Vec<Reader>> {
        let leader = self.server.begin(READ_ONLY).await?;
        // A server that cannot share a snapshot, or has no connections to spare, is read by one.
        let (connections, statements) = match query.slices.len() {
            0 => (vec![leader], vec![query.sql.clone()]),
            count => match self.join(leader, count).await {
                Ok(connections) => (connections, query.slices.clone()),
                Err(_) => (vec![self.server.begin(READ_ONLY).await?], vec![query.sql.clone()]),
            },
        };
        let start = |(connection, sql): (Connection, String)| {
            let (driver, query) = (Arc::clone(&self), Query { sql, slices: Vec::new(), ..query.clone() });
            reader(move |mut feed| async move {
                driver.server.cancellable(&connection, read(&connection, &query, &mut feed)).await?;
                // A user's query may have left locks or settings behind, so its connection is not kept.
                if query.is_native {
                    connection.finish().await?
                } else {
                    driver.server.release(connection).await?
                }
                Ok(feed)
            })
        };
        Ok(connections.into_iter().zip(statements).map(start).collect())
    }

    async fn begin(self: Arc<Self>) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(write::Writing { connection: self.server.begin("BEGIN").await?, driver: self }))
    }
}

impl Postgres {
    /// `count` connections that see what the leader sees.
    async fn join(&self, leader: Connection, count: usize) -> Result<Vec<Connection>> {
        let snapshot = leader.client.query_one("SELECT pg_export_snapshot()", &[]).await.map_err(describe)?;
        let snapshot: &str = snapshot.try_get(0).map_err(describe)?;
        let begin = format!("{READ_ONLY}; SET TRANSACTION SNAPSHOT '{}'", snapshot.replace('\'', ""));
        let followers = futures::future::try_join_all((1..count).map(|_| self.server.begin(&begin))).await?;
        Ok([leader].into_iter().chain(followers).collect())
    }
}

async fn read(connection: &Connection, query: &Query, feed: &mut Feed) -> Result<()> {
    let mut statement = connection.prepare(&query.sql).await?;
    let sql = with_text_for_unknown_types(&query.sql, &statement);
    if sql != query.sql {
        statement = connection.prepare(&sql).await?;
    }
    let wires: Vec<Wire> = statement.columns().iter().filter_map(|column| Wire::of(column.type_())).collect();
    // COPY takes no parameters, and not every statement that gives rows.
    if query.is_native || !query.params.is_empty() {
        let params = query.params.iter().map(|cell| AsText(cell, true));
        let mut rows = pin!(connection.client.query_raw(&statement, params).await.map_err(describe)?);
        while let Some(row) = rows.try_next().await.map_err(describe)? {
            for (at, wire) in wires.iter().enumerate() {
                wire.feed(at, row.try_get::<_, Option<Raw>>(at).map_err(describe)?.map(|raw| raw.0), feed)?;
            }
            if feed.end_row()? {
                feed.flush().await?;
            }
        }
        return Ok(());
    }
    let copy = format!("COPY ({sql}) TO STDOUT (FORMAT binary)");
    let mut messages = pin!(connection.client.copy_out(&copy).await.map_err(describe)?);
    let (mut has_begun, mut has_ended) = (false, false);
    // The server sends whole rows in each message.
    while let Some(message) = messages.try_next().await.map_err(describe)? {
        let mut rest = if std::mem::replace(&mut has_begun, true) {
            &message[..]
        } else {
            wire::after_header(&message)?
        };
        while !rest.is_empty() {
            has_ended = !wire::feed_row(&mut rest, &wires, feed)?;
            if !has_ended && feed.end_row()? {
                feed.flush().await?;
            }
        }
    }
    if has_ended { Ok(()) } else { exec_err!("the rows stopped before their end") }
}

fn with_text_for_unknown_types(sql: &str, statement: &Statement) -> String {
    let is_known: Vec<bool> =
        statement.columns().iter().map(|column| Wire::of(column.type_()).is_some()).collect();
    if !is_known.contains(&false) {
        return sql.into();
    }
    let list = |cast: &str| {
        let name = |(at, &is_known): (usize, &bool)| format!("c{at}{}", if is_known { "" } else { cast });
        is_known.iter().enumerate().map(name).collect::<Vec<_>>().join(", ")
    };
    format!("WITH q ({}) AS ({sql}\n) SELECT {} FROM q", list(""), list("::text"))
}
