//! What the SQL databases share. A [`Driver`] describes, reads and writes; `render` says which of
//! our expressions a database would give the same answer to, and `aggregates` sends them there.

mod aggregates;
mod dialect;
mod render;
mod table;
mod transaction;
mod write;

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use async_trait::async_trait;
use datafusion::common::{Result, plan_err};

pub use aggregates::{Pushable, Pushed, push_aggregates};
pub use dialect::Dialect;
pub use transaction::Transaction;
pub use write::{Filling, Rows, Write};

use super::link::Link;
use super::survey::read_through;
use super::{
    Cell, Column, Described, Evidence, Feed, Layout, Listing, Native, Reach, Reader, Relation, Request,
    Source, TableName, Trust,
};
use table::SqlTable;

#[async_trait]
pub trait Driver: Send + Sync {
    fn dialect(&self) -> Dialect;

    async fn list(self: Arc<Self>) -> Result<Listing>;

    async fn describe_table(self: Arc<Self>, name: &TableName) -> Result<TableFacts>;

    /// Refuses what is not one statement that only reads.
    async fn describe_query(&self, query: &Query) -> Result<Vec<SqlColumn>>;

    /// One reader for each of the query's slices, or one for the whole of it.
    async fn start(self: Arc<Self>, query: Query) -> Result<Vec<Reader>>;

    async fn begin(self: Arc<Self>) -> Result<Box<dyn Transaction>>;
}

#[derive(Debug, Clone, Default)]
pub struct Query {
    pub sql: String,
    /// The same rows in stretches, each a query of its own.
    pub slices: Vec<String>,
    pub params: Vec<Cell<'static>>,
    /// Whether a user wrote it.
    pub is_native: bool,
}

#[derive(Debug, Default)]
pub struct TableFacts {
    pub columns: Vec<SqlColumn>,
    /// The pages of a PostgreSQL table that can be read by ranges of them.
    pub pages: u64,
    pub lacks_transactions: bool,
}

#[derive(Debug, Clone)]
pub struct SqlColumn {
    pub(super) column: Column,
    /// What to select for its values.
    pub selected: String,
    /// What to compare so that the database means what we do, if anything does.
    pub operand: Option<String>,
    /// Aggregates that give values enough to settle its type.
    pub witnesses: Vec<String>,
    /// Whether the database tells its values apart by all of their length.
    pub is_groupable: bool,
    /// Whether an index on the bare column can find the rows that equal some text.
    pub is_plain_text: bool,
    pub is_array: bool,
    /// The type that the database rounds a value to as it stores it, and the digits that it keeps of a second.
    pub stores: Option<(DataType, u32)>,
}

impl SqlColumn {
    /// A column that `data_type` holds all of, and that the database compares as we do.
    pub fn new(name: &str, data_type: Option<DataType>, dialect: Dialect) -> Self {
        let trust = if data_type.is_some() { Trust::Sure } else { Trust::Hint };
        let evidence = data_type.clone().map(Evidence::declared).unwrap_or_default();
        Self {
            column: Column { name: name.into(), evidence, trust },
            selected: dialect.quote(name),
            operand: Some(dialect.quote(name)),
            witnesses: Vec::new(),
            is_groupable: true,
            is_plain_text: false,
            is_array: false,
            stores: data_type.map(|data_type| (data_type, 6)),
        }
    }

    /// A column of decimals whose digits are not declared.
    pub fn of_decimals(name: &str, dialect: Dialect) -> Self {
        let mut column = Self::new(name, None, dialect);
        column.column.evidence = Evidence::of_decimals();
        column
    }

    /// Says that the database rounds to so many decimals, though the type does not.
    pub fn keeping_scale(self, scale: i8) -> Self {
        Self { stores: Some((DataType::Decimal128(38, scale), 0)), ..self }
    }

    /// Says that the type does not hold the values for which the condition is true.
    pub fn unless(mut self, is_misfit: &str) -> Self {
        self.witnesses.push(format!("max(CASE WHEN {is_misfit} THEN '?' END)"));
        self.doubted(Trust::Likely)
    }

    /// Says that the type holds every value if it holds the least and the greatest.
    pub fn within_extremes(mut self) -> Self {
        self.witnesses.extend(["min", "max"].map(|extreme| format!("{extreme}({})", self.selected)));
        self.doubted(Trust::Likely)
    }

    pub(super) fn doubted(mut self, trust: Trust) -> Self {
        self.column.trust = if trust < self.column.trust { trust } else { self.column.trust };
        self
    }

    pub fn compared_as(self, operand: Option<String>) -> Self {
        Self { operand, ..self }
    }

    pub fn keeping_digits(self, of_a_second: u32) -> Self {
        Self { stores: self.stores.map(|(data_type, _)| (data_type, of_a_second.min(6))), ..self }
    }
}

#[derive(Clone)]
pub struct Database {
    pub driver: Arc<dyn Driver>,
    pub link: Arc<Link>,
}

#[async_trait]
impl Source for Database {
    async fn list(&self) -> Result<Listing> {
        Arc::clone(&self.driver).list().await
    }

    async fn table(&self, name: &TableName) -> Result<Described> {
        let facts = Arc::clone(&self.driver).describe_table(name).await?;
        let columns = facts.columns.iter().map(|column| column.column.clone()).collect();
        let from = self.driver.dialect().table(name);
        let relation = Arc::new(SqlTable { driver: Arc::clone(&self.driver), from, facts });
        Ok(Described { relation, columns, is_open: false })
    }

    async fn native(&self, Native { text, params, .. }: Native) -> Result<Described> {
        let sql = self.driver.dialect().one_statement(&text, params.len())?;
        let query = Query { sql, params, is_native: true, slices: Vec::new() };
        let columns: Vec<Column> =
            self.driver.describe_query(&query).await?.into_iter().map(|column| column.column).collect();
        if columns.is_empty() {
            return plan_err!("query() only reads, and this statement gives no rows");
        }
        let request =
            Select { driver: Arc::clone(&self.driver), query, columns: (0..columns.len()).collect() };
        Ok(Described { relation: Arc::new(NativeQuery(Arc::new(request))), columns, is_open: false })
    }
}

/// It is sent as it was written, so nothing is pushed into it.
struct NativeQuery(Arc<Select>);

impl Relation for NativeQuery {
    fn request(&self, _: &Reach, _: &Layout) -> Arc<dyn Request> {
        Arc::clone(&self.0) as _
    }
}

struct Select {
    driver: Arc<dyn Driver>,
    query: Query,
    columns: Vec<usize>,
}

#[async_trait]
impl Request for Select {
    fn columns(&self) -> Option<&[usize]> {
        Some(&self.columns)
    }

    fn parts(&self) -> usize {
        self.query.slices.len().max(1)
    }

    async fn start(self: Arc<Self>) -> Result<Vec<Reader>> {
        Arc::clone(&self.driver).start(self.query.clone()).await
    }
}

impl fmt::Display for Select {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.query.sql)
    }
}

impl fmt::Debug for Select {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{self}")
    }
}

/// The rows of a query of the catalog, as text. NULL is empty.
pub async fn ask<const N: usize>(
    driver: Arc<dyn Driver>,
    sql: String,
    params: &[&str],
) -> Result<Vec<[String; N]>> {
    let schema = Arc::new(Schema::new(vec![Field::new("", DataType::Utf8View, true); N]));
    let (columns, (sender, mut receiver)) = (Vec::from_iter(0..N), tokio::sync::mpsc::channel(1));
    let feed = Feed::of_batches(std::iter::empty(), &columns, &schema, sender)?;
    let params = params.iter().map(|&param| Cell::text(param.to_owned())).collect();
    let request = Arc::new(Select { driver, query: Query { sql, params, ..Query::default() }, columns });
    let collect = async {
        let mut rows = Vec::new();
        while let Some(batch) = receiver.recv().await {
            let batch: RecordBatch = batch?;
            let row = |row| std::array::from_fn(|at| batch.column(at).as_string_view().value(row).to_owned());
            rows.extend((0..batch.num_rows()).map(row));
        }
        Ok(rows)
    };
    futures::try_join!(async { read_through(request, feed).await.map(drop) }, collect).map(|((), rows)| rows)
}
