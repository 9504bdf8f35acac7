//! A relation as DataFusion plans with it.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::scan::{Origin, RemoteScanExec};
use super::{Column, Reach, Remote, Trust};

/// Stands for the columns that are not known yet. A plan that keeps it, as `*` does, needs them all.
pub const OTHER_FIELDS: &str = "(other fields)";

/// The columns and their types, at one time.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Layout {
    pub schema: SchemaRef,
    is_respelt: Vec<bool>,
    pub is_open: bool,
    /// Whether no type is more than a hint.
    pub is_loose: bool,
}

impl Layout {
    pub fn new(columns: &[Column], is_open: bool) -> Self {
        let others = is_open.then(|| Field::new(OTHER_FIELDS, DataType::Utf8View, true));
        let fields = columns.iter().map(|column| column.evidence.field(&column.name)).chain(others);
        Self {
            schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            is_respelt: columns.iter().map(|column| column.evidence.is_respelt()).collect(),
            is_open,
            is_loose: columns.iter().all(|column| column.trust == Trust::Hint),
        }
    }

    /// The column that an expression is, if the source has the same values for it as we do.
    pub fn operand(&self, expr: &Expr) -> Option<(usize, &Field)> {
        let (place, field) = self.schema.column_with_name(&expr.try_as_col()?.name)?;
        (self.is_respelt.get(place) == Some(&false)).then_some((place, field))
    }
}

pub struct LiveTable {
    pub(super) remote: Arc<Remote>,
    pub(super) layout: Layout,
}

impl LiveTable {
    pub(super) fn of_scan(scan: &TableScan) -> Option<Arc<Self>> {
        (source_as_provider(&scan.source).ok()? as Arc<dyn std::any::Any + Send + Sync>).downcast().ok()
    }

    pub(super) fn reach(
        &self,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
        threads: usize,
    ) -> Reach {
        let width = self.layout.schema.fields().len();
        let columns = projection.cloned().unwrap_or_else(|| (0..width).collect());
        Reach {
            columns: Some(columns).filter(|columns| !self.layout.is_open || !columns.contains(&(width - 1))),
            filters: filters.iter().cloned().map(unnormalize_col).collect(),
            limit: limit.filter(|_| self.remote.link.pushes_down),
            threads,
        }
    }
}

impl fmt::Debug for LiveTable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "LiveTable({:?})", self.remote.link)
    }
}

#[async_trait]
impl TableProvider for LiveTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.layout.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let accepts = |&filter: &&Expr| match self.remote.link.pushes_down {
            true => self.remote.relation.accepts(&unnormalize_col(filter.clone()), &self.layout),
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(accepts).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // With one partition, LIMIT gives the first rows.
        let threads = if limit.is_some() { 1 } else { session.config().target_partitions() };
        let reach = self.reach(projection, filters, limit, threads);
        let origin = Origin {
            link: Arc::clone(&self.remote.link),
            request: self.remote.relation.request(&reach, &self.layout),
            spool: self.remote.spool(&reach, &self.layout).map(|spool| (spool, threads)),
        };
        let all = || (0..self.layout.schema.fields().len()).collect();
        Ok(Arc::new(RemoteScanExec::new(
            origin,
            &self.layout.schema,
            projection.cloned().unwrap_or_else(all),
        )?))
    }
}
