//! SQLite, which is built in. A declared type is only a hint there, so the values decide.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_err};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use rusqlite::types::{Assign, ToSql, ValueRef};
use rusqlite::{Connection, OpenFlags, params_from_iter};

use super::link::{Link, blocking};
use super::sql::{Dialect, Driver, Query, Rows, SqlColumn, TableFacts, Transaction, ask};
use super::values::TIMESTAMP;
use super::{Cell, Feed, Listing, Reader, TableName, Trust, reader};
use crate::job::lock;

const TABLES: &str =
    "SELECT name, type FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'";

struct Sqlite {
    path: PathBuf,
    link: Arc<Link>,
    /// Only then is the order of bytes that of code points.
    is_utf8: bool,
}

/// The path in what follows `sqlite:`.
pub(super) fn path(rest: &str) -> &str {
    rest.strip_prefix("//").unwrap_or(rest)
}

pub(super) async fn connect(rest: &str, is_writable: bool, link: &Arc<Link>) -> Result<Arc<dyn Driver>> {
    let mut driver = Sqlite { path: path(rest).into(), link: Arc::clone(link), is_utf8: true };
    if ["", ":memory:"].contains(&path(rest)) || !is_writable && !driver.path.exists() {
        return plan_err!("there is no file '{}'", path(rest));
    }
    let encoding = |connection: &mut Connection| {
        connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(())).map_err(describe)?;
        connection.query_row("PRAGMA encoding", [], |row| row.get::<_, String>(0)).map_err(describe)
    };
    driver.is_utf8 = driver.open(is_writable)?.run(encoding).await? == "UTF-8";
    Ok(Arc::new(driver))
}

/// A connection whose work runs on a thread of its own, and stops if it is dropped.
struct Session {
    connection: Arc<Mutex<Connection>>,
    link: Arc<Link>,
}

impl Session {
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (connection, handle) =
            (Arc::clone(&self.connection), lock(&self.connection).get_interrupt_handle());
        self.link
            .cancellable(async move { handle.interrupt() }, blocking(move || work(&mut lock(&connection))))
            .await
    }
}

impl Sqlite {
    fn open(&self, is_writable: bool) -> Result<Session> {
        let flags = match is_writable {
            true => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
            false => OpenFlags::SQLITE_OPEN_READ_ONLY,
        };
        let connection = Connection::open_with_flags(&self.path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)
            .map_err(describe)?;
        connection.busy_timeout(self.link.connect_time).map_err(describe)?;
        // Or a misspelt name in double quotes would be taken for text.
        connection
            .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML, false)
            .map_err(describe)?;
        Ok(Session { connection: Arc::new(connection.into()), link: Arc::clone(&self.link) })
    }
}

#[async_trait]
impl Driver for Sqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    async fn list(self: Arc<Self>) -> Result<Listing> {
        let table = |[name, kind]: [String; 2]| TableName { schema: None, name, is_view: kind == "view" };
        Ok(Listing {
            tables: ask(self, TABLES.into(), &[]).await?.into_iter().map(table).collect(),
            default_schema: None,
        })
    }

    async fn describe_table(self: Arc<Self>, name: &TableName) -> Result<TableFacts> {
        let all = Query { sql: format!("SELECT * FROM {}", Dialect::Sqlite.table(name)), ..Query::default() };
        Ok(TableFacts { columns: self.describe_query(&all).await?, ..TableFacts::default() })
    }

    async fn describe_query(&self, query: &Query) -> Result<Vec<SqlColumn>> {
        let (sql, is_utf8) = (query.sql.clone(), self.is_utf8);
        let describe = move |connection: &mut Connection| {
            let statement = connection.prepare(&sql).map_err(describe)?;
            if !statement.readonly() {
                return plan_err!("query() only reads, and this statement writes");
            }
            Ok(statement
                .columns()
                .map(|own| column(own.name(), own.decl_type().unwrap_or_default(), is_utf8))
                .collect())
        };
        self.open(false)?.run(describe).await
    }

    async fn start(self: Arc<Self>, query: Query) -> Result<Vec<Reader>> {
        Ok(vec![reader(move |feed| async move {
            self.open(false)?.run(move |connection| read(connection, &query, feed)).await
        })])
    }

    async fn begin(self: Arc<Self>) -> Result<Box<dyn Transaction>> {
        let session = self.open(true)?;
        // The rows may come from this same file. While it is being read, SQLite is to keep what
        // it cannot write out yet in memory, and not wait.
        let begin = |connection: &mut Connection| {
            connection
                .execute_batch("BEGIN IMMEDIATE")
                .and_then(|()| connection.busy_timeout(Duration::ZERO))
                .map_err(describe)
        };
        session.run(begin).await.map(|()| Box::new(session) as _)
    }
}

/// The words are tried in the order of SQLite's own rules.
fn column(name: &str, declared: &str, is_utf8: bool) -> SqlColumn {
    let (declared, quoted) = (declared.to_uppercase(), Dialect::Sqlite.quote(name));
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    let typed = |data_type| SqlColumn::new(name, data_type, Dialect::Sqlite);
    let is_whole_second =
        format!("datetime(substr({quoted}, 1, 19)) IS replace(substr({quoted}, 1, 19), 'T', ' ')");
    let fraction = format!("substr({quoted}, 20)");
    let is_timestamp = format!(
        "date({quoted}) IS {quoted} OR {is_whole_second} AND length({quoted}) <= 26
        AND ({fraction} = '' OR {fraction} GLOB '.[0-9]*' AND {fraction} NOT GLOB '.*[^0-9]*')"
    );
    let is_text = format!("typeof({quoted}) = 'text'");
    // Text is stored as it is, unless the column turns what looks like a number into one.
    let (column, stores) = match () {
        () if has(&["INT"]) => (typed(Some(DataType::Int64)), None),
        () if has(&["CHAR", "CLOB", "TEXT"]) => (typed(Some(DataType::Utf8View)), None),
        () if declared.is_empty() || has(&["BLOB"]) => (typed(None), None),
        () if has(&["REAL", "FLOA", "DOUB"]) => (typed(Some(DataType::Float64)), Some(DataType::Float64)),
        () if has(&["BOOL"]) => (typed(Some(DataType::Boolean)), None),
        () if has(&["DATETIME", "TIMESTAMP"]) => {
            (typed(Some(TIMESTAMP)).unless(&format!("{is_text} AND NOT ({is_timestamp})")), None)
        }
        () if has(&["DATE"]) => (
            typed(Some(DataType::Date32)).unless(&format!("{is_text} AND date({quoted}) IS NOT {quoted}")),
            None,
        ),
        () => (typed(None), Some(DataType::Float64)),
    };
    // Numbers sort before text, and text before blobs. So the extremes show every kind of value but these two.
    let mut column = column.within_extremes().doubted(Trust::Hint);
    let of_kind = |(extreme, kind)| format!("{extreme}({quoted}) FILTER (WHERE typeof({quoted}) = '{kind}')");
    column.witnesses.extend([("max", "real"), ("min", "integer"), ("max", "integer")].map(of_kind));
    // With `+`, the column's type does not convert the other side.
    let operand = (is_utf8 && !has(&["DATETIME", "TIMESTAMP"])).then(|| format!("+{quoted} COLLATE BINARY"));
    SqlColumn { stores: stores.map(|data_type| (data_type, 6)), ..column.compared_as(operand) }
}

fn read(connection: &Connection, query: &Query, mut feed: Feed) -> Result<Feed> {
    let mut statement = connection.prepare(&query.sql).map_err(describe)?;
    let width = statement.column_count();
    let mut rows = statement.query(params_from_iter(&query.params)).map_err(describe)?;
    while let Some(row) = rows.next().map_err(describe)? {
        for at in 0..width {
            let cell = match row.get_ref(at).map_err(describe)? {
                ValueRef::Null => Cell::Null,
                ValueRef::Integer(number) => Cell::Int(number),
                ValueRef::Real(number) => Cell::Float(number),
                ValueRef::Blob(bytes) => Cell::Bytes(bytes.into()),
                ValueRef::Text(bytes) => Cell::text(
                    simdutf8::basic::from_utf8(bytes)
                        .map_err(|_| feed.unreadable(at, "is not UTF-8; cast it to BLOB in query()"))?,
                ),
            };
            feed.push(at, &cell)?;
        }
        feed.end_row_blocking()?;
    }
    Ok(feed)
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        match self {
            Cell::Null => ValueRef::Null.to_sql(to),
            Cell::Bool(flag) => flag.to_sql(to),
            Cell::Int(number) => number.to_sql(to),
            Cell::Float(number) => number.to_sql(to),
            Cell::Text(text) => text.to_sql(to),
            Cell::Bytes(bytes) => ValueRef::Blob(bytes).to_sql(to),
            // SQLite's own times are in UTC, and do not say so.
            Cell::Instant(micros) => Cell::Timestamp(*micros).to_sql(to),
            other => other.to_string().to_sql(to),
        }
    }
}

#[async_trait]
impl Transaction for Session {
    async fn execute(&mut self, sql: &str, params: Vec<Cell<'static>>) -> Result<u64> {
        let sql = sql.to_owned();
        self.run(move |connection| {
            Ok(connection.execute(&sql, params_from_iter(params)).map_err(describe)? as u64)
        })
        .await
    }

    async fn execute_each(
        &mut self,
        sql: &str,
        mut batches: BoxStream<'static, Result<Rows>>,
    ) -> Result<u64> {
        let mut written = 0;
        while let Some(rows) = batches.try_next().await? {
            let sql = sql.to_owned();
            let write = move |connection: &mut Connection| {
                let mut statement = connection.prepare(&sql).map_err(describe)?;
                let each =
                    |row| Ok(statement.execute(params_from_iter(rows.row(row)?)).map_err(describe)? as u64);
                (0..rows.count).map(each).sum::<Result<u64>>()
            };
            written += self.run(write).await?;
        }
        Ok(written)
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        let patience = self.link.connect_time;
        self.run(move |connection| {
            connection
                .busy_timeout(patience)
                .and_then(|()| connection.execute_batch("COMMIT"))
                .map_err(describe)
        })
        .await
    }
}

fn describe(error: rusqlite::Error) -> DataFusionError {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => exec_datafusion_err!("{msg}"),
        other => exec_datafusion_err!("{other}"),
    }
}
