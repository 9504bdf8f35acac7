//! Sends aggregates over one table to its database, so that only their results cross the network.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchemaRef, Result, internal_datafusion_err};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;

use super::table::{MOST_SELECTED, SqlTable};
use crate::live::LiveTable;
use crate::live::scan::{Origin, RemoteScanExec};
use crate::plans::{Compiler, Plannable};

/// An optimized plan whose rows a database can work on itself.
pub struct Pushable {
    table: Arc<LiveTable>,
    filters: Vec<Expr>,
    /// Each column of the plan, in terms of the table's.
    columns: HashMap<Column, Expr>,
}

impl Pushable {
    pub fn of(plan: &LogicalPlan) -> Option<Self> {
        let names = plan.schema().columns().into_iter();
        match plan {
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
                let table = LiveTable::of_scan(scan).filter(|table| table.remote.link.pushes_down)?;
                let own = |column: Column| (column.clone(), Expr::Column(Column::from_name(column.name)));
                let filters = table.reach(None, &scan.filters, None, 1).filters;
                Some(Self { table, filters, columns: names.map(own).collect() })
                    .filter(|found| found.sql_table().is_some())
            }
            LogicalPlan::SubqueryAlias(alias) => {
                let exprs: Vec<Expr> = alias.input.schema().columns().into_iter().map(Expr::Column).collect();
                Some(Self::of(&alias.input)?.project(names, &exprs))
            }
            LogicalPlan::Projection(projection) => {
                Some(Self::of(&projection.input)?.project(names, &projection.expr))
            }
            _ => None,
        }
    }

    /// Whether the database can give these aggregates in those groups.
    pub fn accepts(&self, groups: &[Expr], aggregates: &[Expr]) -> bool {
        self.sql(groups, aggregates).is_some()
    }

    /// A plan of the groups and then the aggregates, which `schema` names.
    pub fn aggregate(
        &self,
        groups: &[Expr],
        aggregates: &[Expr],
        schema: &DFSchemaRef,
    ) -> Option<LogicalPlan> {
        let columns = (0..schema.fields().len()).collect();
        let request = self.sql_table()?.request_of(self.sql(groups, aggregates)?, Vec::new(), columns);
        let origin = Origin { link: Arc::clone(&self.table.remote.link), request, spool: None };
        Pushed { origin, schema: Arc::clone(schema) }.over(Vec::new()).ok()
    }

    fn sql(&self, groups: &[Expr], aggregates: &[Expr]) -> Option<String> {
        let (table, layout) = (self.sql_table()?, &self.table.layout);
        let renderer = table.renderer(layout).filter(|_| groups.len() + aggregates.len() <= MOST_SELECTED)?;
        let keys: Vec<String> =
            groups.iter().map(|key| renderer.key(&self.resolve(key)?)).collect::<Option<_>>()?;
        let values = aggregates.iter().map(|call| renderer.aggregate(&self.resolve(call)?));
        let list: Vec<String> = keys.iter().cloned().map(Some).chain(values).collect::<Option<_>>()?;
        let grouping = if keys.is_empty() { String::new() } else { format!(" GROUP BY {}", keys.join(", ")) };
        (!list.is_empty()).then(|| table.select(&list, &table.conditions(&self.filters, layout)) + &grouping)
    }

    fn sql_table(&self) -> Option<&SqlTable> {
        (self.table.remote.relation.as_ref() as &dyn std::any::Any).downcast_ref()
    }

    fn project(self, names: impl Iterator<Item = Column>, exprs: &[Expr]) -> Self {
        let columns = names.zip(exprs).filter_map(|(name, expr)| Some((name, self.resolve(expr)?))).collect();
        Self { columns, ..self }
    }

    fn resolve(&self, expr: &Expr) -> Option<Expr> {
        let substitute = |part: Expr| match &part {
            Expr::Column(column) => self
                .columns
                .get(column)
                .cloned()
                .map(Transformed::yes)
                .ok_or_else(|| internal_datafusion_err!("not remote")),
            _ => Ok(Transformed::no(part)),
        };
        expr.clone().unalias().transform_up(substitute).data().ok()
    }
}

/// Replaces each aggregation that its database can do.
pub fn push_aggregates(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(node) = &plan else {
        return Ok(Transformed::no(plan));
    };
    let pushed = Pushable::of(&node.input)
        .and_then(|input| input.aggregate(&node.group_expr, &node.aggr_expr, &node.schema));
    Ok(pushed.map_or(Transformed::no(plan), Transformed::yes))
}

/// The result of a query that a database runs for us.
#[derive(Debug, Clone)]
pub struct Pushed {
    origin: Origin,
    schema: DFSchemaRef,
}

impl PartialEq for Pushed {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.origin.request, &other.origin.request)
    }
}

impl Eq for Pushed {}

impl Hash for Pushed {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.schema.hash(hasher);
    }
}

impl Plannable for Pushed {
    const NAME: &'static str = "Pushed";

    fn schema(&self, _: &[LogicalPlan]) -> Result<DFSchemaRef> {
        Ok(Arc::clone(&self.schema))
    }

    fn explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.origin.request)
    }

    fn plan(&self, _: &[Arc<dyn ExecutionPlan>], _: &Compiler) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = (0..self.schema.fields().len()).collect();
        Ok(Arc::new(RemoteScanExec::new(self.origin.clone(), self.schema.inner(), columns)?))
    }
}
