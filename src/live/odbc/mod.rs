//! Any other SQL database, through the system's ODBC driver manager.

mod session;
mod types;
mod url;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use odbc_api::{Cursor, ResultSetMetadata};

use super::link::Link;
use super::sql::{Dialect, Driver, Query, SqlColumn, TableFacts, Transaction};
use super::{Cell, Listing, Reader, TableName, reader};
use session::{Session, describe};

/// The first words of statements that only read. Whatever else they do is rolled back.
const READERS: [&str; 4] = ["SELECT", "WITH", "VALUES", "SHOW"];

struct Odbc {
    connection_string: String,
    dialect: Dialect,
    link: Arc<Link>,
}

pub(super) async fn connect(scheme: &str, rest: &str, link: &Arc<Link>) -> Result<Arc<dyn Driver>> {
    let connection_string = url::connection_string(scheme, rest, link)?;
    let session = Session::open(&connection_string, link).await?;
    let quote = session.run(|work| work.connection.identifier_quote_char().map_err(describe)).await?;
    Ok(Arc::new(Odbc {
        connection_string,
        dialect: Dialect::Odbc(quote.unwrap_or('"')),
        link: Arc::clone(link),
    }))
}

impl Odbc {
    async fn open(&self) -> Result<Session> {
        Session::open(&self.connection_string, &self.link).await
    }
}

#[async_trait]
impl Driver for Odbc {
    fn dialect(&self) -> Dialect {
        self.dialect
    }

    async fn list(self: Arc<Self>) -> Result<Listing> {
        let list = |work: &session::Work| {
            let (catalog, mut tables) = (work.connection.current_catalog().unwrap_or_default(), Vec::new());
            let mut statement = work.connection.preallocate().map_err(describe)?;
            let mut rows = statement.tables_cursor(&catalog, "%", "%", "TABLE,VIEW").map_err(describe)?;
            while let Some(mut row) = rows.next_row().map_err(describe)? {
                let mut text = |column| -> Result<String> {
                    let mut wide = Vec::new();
                    row.get_wide_text(column, &mut wide).map_err(describe)?;
                    Ok(String::from_utf16_lossy(&wide))
                };
                tables.push(TableName {
                    schema: Some(text(2)?).filter(|schema| !schema.is_empty()),
                    name: text(3)?,
                    is_view: text(4)? == "VIEW",
                });
            }
            Ok(Listing { tables, default_schema: None })
        };
        self.open().await?.run(list).await
    }

    async fn describe_table(self: Arc<Self>, name: &TableName) -> Result<TableFacts> {
        // Some drivers run a query to describe it.
        let none = Query {
            sql: format!("SELECT * FROM {} WHERE 1 = 0", self.dialect.table(name)),
            ..Query::default()
        };
        Ok(TableFacts { columns: self.describe_query(&none).await?, ..TableFacts::default() })
    }

    async fn describe_query(&self, query: &Query) -> Result<Vec<SqlColumn>> {
        if !self.dialect.first_word(&query.sql).is_some_and(|first| READERS.contains(&first.as_str())) {
            return plan_err!("query() only reads, so the text must begin with {}", READERS.join(", "));
        }
        let (sql, dialect) = (query.sql.clone(), self.dialect);
        let describe_all = move |work: &session::Work| {
            let mut statement = work.connection.prepare(&sql).map_err(describe)?;
            let count = statement.num_result_cols().map_err(describe)? as u16;
            (1..=count)
                .map(|number| types::column(&mut statement, number, dialect).map_err(describe))
                .collect()
        };
        self.open().await?.run(describe_all).await
    }

    async fn start(self: Arc<Self>, query: Query) -> Result<Vec<Reader>> {
        Ok(vec![reader(move |mut feed| async move {
            let read = move |work: &session::Work| {
                work.with_statement(&query.sql, |statement| {
                    let Some(mut cursor) =
                        statement.execute(&types::params(&query.params)[..]).map_err(describe)?
                    else {
                        return plan_err!("the statement gave no result");
                    };
                    let count = cursor.num_result_cols().map_err(describe)? as u16;
                    let wires = (1..=count).map(|number| cursor.col_data_type(number).map(types::Wire::of));
                    let (wires, mut scratch) =
                        (wires.collect::<Result<Vec<_>, _>>().map_err(describe)?, types::Scratch::default());
                    // One value at a time, since a buffer for many rows would have to cut long ones.
                    while let Some(mut row) = cursor.next_row().map_err(describe)? {
                        for (at, wire) in wires.iter().enumerate() {
                            feed.push(at, &wire.read(&mut row, at as u16 + 1, &mut scratch)?)?;
                        }
                        feed.end_row_blocking()?;
                    }
                    Ok(feed)
                })
            };
            self.open().await?.run(read).await
        })])
    }

    async fn begin(self: Arc<Self>) -> Result<Box<dyn Transaction>> {
        let session = self.open().await?;
        let system =
            session.run(|work| work.connection.database_management_system_name().map_err(describe)).await?;
        Ok(Box::new(Writing { session, takes_many_rows: !system.contains("Oracle") }))
    }
}

struct Writing {
    session: Session,
    takes_many_rows: bool,
}

#[async_trait]
impl Transaction for Writing {
    async fn execute(&mut self, sql: &str, params: Vec<Cell<'static>>) -> Result<u64> {
        let sql = sql.to_owned();
        let execute = move |work: &session::Work| {
            work.with_statement(&sql, |statement| {
                statement.execute(&types::params(&params)[..]).map_err(describe)?;
                Ok(statement.row_count().map_err(describe)?.unwrap_or(0) as u64)
            })
        };
        self.session.run(execute).await
    }

    /// Under SQL Server's limit of 1,000 rows. Arrays of parameters are not used, since a driver may
    /// answer the failure of some rows with only a warning.
    fn most_params(&self) -> usize {
        if self.takes_many_rows { 999 } else { 0 }
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        self.session.run(|work| work.connection.commit().map_err(describe)).await
    }
}
