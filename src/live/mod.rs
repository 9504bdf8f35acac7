//! Live systems as tables: SQL databases, MongoDB and Salesforce.
//!
//!     ATTACH ──► Source ──► Relation ──► Request ──► cells ──► batches
//!
//! A driver is a [`Source`] of [`Relation`]s. A relation turns what a query needs into a [`Request`],
//! whose rows arrive as cells. All else is shared: `survey` settles the columns' types before any
//! row is given out, `values` makes Arrow of the cells, and `table` and `scan` are DataFusion's side.

mod address;
mod attachment;
mod link;
mod mongodb;
mod mysql;
#[cfg(feature = "odbc")]
mod odbc;
mod postgres;
mod salesforce;
mod scan;
mod sql;
mod sqlite;
mod survey;
mod table;
mod tls;
mod values;

use std::any::Any;
use std::fmt::{Debug, Display};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use futures::future::BoxFuture;

pub use attachment::Attachment;
#[cfg(feature = "cluster")]
pub use scan::RemoteScanExec;
pub use sql::{Filling, Pushable, Pushed, Write, push_aggregates};
pub use survey::{Depth, Remote, settle};
pub use table::{LiveTable, OTHER_FIELDS};
pub use values::{Cell, is_object_id};

use table::Layout;
use values::{Evidence, Feed};

#[async_trait]
trait Source: Send + Sync {
    async fn list(&self) -> Result<Listing>;

    async fn table(&self, name: &TableName) -> Result<Described>;

    async fn native(&self, query: Native) -> Result<Described>;
}

#[derive(Debug, Default)]
pub struct Listing {
    pub tables: Vec<TableName>,
    /// Where a name with no schema is looked for first.
    pub default_schema: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
    pub is_view: bool,
}

/// A query in the source's own language.
#[derive(Debug, Clone)]
pub struct Native {
    /// Given for a pipeline, and for nothing else.
    pub collection: Option<String>,
    pub text: String,
    pub params: Vec<Cell<'static>>,
}

struct Described {
    relation: Arc<dyn Relation>,
    columns: Vec<Column>,
    /// Whether rows may turn out to have more columns than these.
    is_open: bool,
}

#[derive(Debug, Clone)]
struct Column {
    name: String,
    evidence: Evidence,
    trust: Trust,
}

/// How far a column's declared type can be relied on to hold its values.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Trust {
    /// The values decide.
    Hint,
    /// It holds all but odd ones, such as NaN among decimals.
    Likely,
    Sure,
}

/// A table, or the result of a native query.
trait Relation: Any + Send + Sync {
    fn accepts(&self, _filter: &Expr, _layout: &Layout) -> TableProviderFilterPushDown {
        TableProviderFilterPushDown::Unsupported
    }

    /// It may give more columns or rows than are asked for, but for what an exact filter rules out.
    fn request(&self, reach: &Reach, layout: &Layout) -> Arc<dyn Request>;

    /// A request for the few values that decide the types of the columns, if the source can find them.
    fn witnesses(&self, _reach: &Reach, _layout: &Layout) -> Option<Arc<dyn Request>> {
        None
    }
}

/// The part of a relation that one scan needs.
#[derive(Debug, Clone, Default)]
struct Reach {
    /// `None` for all, known or not.
    columns: Option<Vec<usize>>,
    filters: Vec<Expr>,
    limit: Option<usize>,
    /// The most readers that are worth having.
    threads: usize,
}

/// Shown as the source will get it.
#[async_trait]
trait Request: Display + Debug + Send + Sync {
    /// The relation's column for each value of a row; `None` if they come by name, and all come.
    fn columns(&self) -> Option<&[usize]>;

    fn parts(&self) -> usize {
        1
    }

    /// At most [`Request::parts`] readers, which in turn give all the rows.
    async fn start(self: Arc<Self>) -> Result<Vec<Reader>>;
}

/// Gives its rows to a feed, and hands it back once it is sure that they were all.
type Reader = Box<dyn FnOnce(Feed) -> BoxFuture<'static, Result<Feed>> + Send>;

fn reader<F: Future<Output = Result<Feed>> + Send + 'static>(
    read: impl FnOnce(Feed) -> F + Send + 'static,
) -> Reader {
    Box::new(|feed| Box::pin(read(feed)))
}
