//! The queries that read one table of a database.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};

use super::render::Renderer;
use super::{Dialect, Driver, Query, Select, TableFacts};
use crate::live::{Layout, Reach, Relation, Request};

/// Fewer of PostgreSQL's 8 KB pages are not worth a connection of their own.
const LEAST_PAGES: u64 = 512;
/// More would take too many of a server's connections.
const MOST_SLICES: u64 = 8;
/// PostgreSQL's limit is 1,664, and SQLite's 2,000.
pub(super) const MOST_SELECTED: usize = 1600;

pub(super) struct SqlTable {
    pub driver: Arc<dyn Driver>,
    pub from: String,
    pub facts: TableFacts,
}

impl SqlTable {
    pub fn renderer<'a>(&'a self, layout: &'a Layout) -> Option<Renderer<'a>> {
        Renderer::new(self.driver.dialect(), &self.facts.columns, layout)
    }

    /// The filters have all been accepted.
    pub fn conditions(&self, filters: &[Expr], layout: &Layout) -> Vec<String> {
        self.renderer(layout)
            .iter()
            .flat_map(|renderer| filters.iter().filter_map(|filter| renderer.filter(filter)))
            .collect()
    }

    pub fn select(&self, list: &[String], conditions: &[String]) -> String {
        let list = if list.is_empty() { "1".into() } else { list.join(", ") };
        let conditions = if conditions.is_empty() {
            String::new()
        } else {
            format!(" WHERE {}", conditions.join(" AND "))
        };
        format!("SELECT {list} FROM {}{conditions}", self.from)
    }

    pub fn request_of(&self, sql: String, slices: Vec<String>, columns: Vec<usize>) -> Arc<dyn Request> {
        Arc::new(Select {
            driver: Arc::clone(&self.driver),
            query: Query { sql, slices, ..Query::default() },
            columns,
        })
    }

    fn columns(&self, reach: &Reach) -> Vec<usize> {
        reach.columns.clone().unwrap_or_else(|| (0..self.facts.columns.len()).collect())
    }

    /// ODBC has no one spelling of LIMIT. There, the read is dropped when enough rows have come.
    fn limit(&self, reach: &Reach) -> Option<usize> {
        reach.limit.filter(|_| !self.driver.dialect().is_odbc())
    }

    /// Conditions that split the table by its pages. The last is open, in case it has grown.
    fn ranges(&self, threads: usize) -> Vec<String> {
        let count = (self.facts.pages / LEAST_PAGES).min(MOST_SLICES).min(threads as u64);
        let start = |slice: u64| format!("'({},0)'", self.facts.pages * slice / count);
        let range = |slice: u64| match slice + 1 == count {
            true => format!("ctid >= {}", start(slice)),
            false => format!("ctid >= {} AND ctid < {}", start(slice), start(slice + 1)),
        };
        (0..count).filter(|_| count > 1).map(range).collect()
    }
}

impl Relation for SqlTable {
    fn accepts(&self, filter: &Expr, layout: &Layout) -> TableProviderFilterPushDown {
        match self.renderer(layout).and_then(|renderer| renderer.filter(filter)) {
            Some(_) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Unsupported,
        }
    }

    fn request(&self, reach: &Reach, layout: &Layout) -> Arc<dyn Request> {
        let (columns, conditions) = (self.columns(reach), self.conditions(&reach.filters, layout));
        let list: Vec<String> =
            columns.iter().map(|&column| self.facts.columns[column].selected.clone()).collect();
        let limit = self.limit(reach).map(|rows| format!(" LIMIT {}", rows.min(i64::MAX as usize)));
        let slice = |range: String| self.select(&list, &[&conditions[..], &[range]].concat());
        let slices = self.ranges(reach.threads).into_iter().map(slice).collect();
        self.request_of(self.select(&list, &conditions) + &limit.unwrap_or_default(), slices, columns)
    }

    /// With a limit, asking again might give other rows, so those few are read instead.
    fn witnesses(&self, reach: &Reach, layout: &Layout) -> Option<Arc<dyn Request>> {
        let witnesses =
            |column: usize| self.facts.columns[column].witnesses.iter().map(move |sql| (column, sql.clone()));
        let (columns, list): (Vec<usize>, Vec<String>) =
            self.columns(reach).into_iter().flat_map(witnesses).unzip();
        // SQLite's filters would pass over values of another type, which are what is being looked for.
        let is_sqlite = self.driver.dialect() == Dialect::Sqlite;
        let conditions = self.conditions(if is_sqlite { &[] } else { &reach.filters }, layout);
        let is_few = self.limit(reach).is_some() && (!is_sqlite || reach.filters.is_empty());
        (!is_few && list.len() <= MOST_SELECTED)
            .then(|| self.request_of(self.select(&list, &conditions), Vec::new(), columns))
    }
}
