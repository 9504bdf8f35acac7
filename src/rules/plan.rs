//! A suite as one logical plan, in which all its checks share a scan.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{self, Ident};

use super::check::{self, Bound, Test};
use super::measure::{Gauge, Measure, Measurement, SAMPLED_ROWS};
use super::{Bind, Lookup};
use crate::error::{Error, Source};
use crate::plans::Plannable;
use crate::semantics::needs_join;
use crate::sources::{ERROR_COLUMN, is_error_column};
use crate::syntax::{Check, Rule, Suite};

/// The check that a suite gains when its table collects unreadable rows.
const READABLE_ROWS: &str = "readable_rows";

/// The failing rows that are fetched from a database for the examples of all groups together.
const SAMPLED_ROWS_IN_GROUPS: usize = 10_000;

/// A check that is ready to run, or the reason why it cannot.
#[derive(Debug)]
pub struct Prepared {
    pub declared: Check,
    pub bound: Result<Bound, Error>,
}

#[derive(Debug)]
pub struct SuitePlan {
    pub suite: Arc<Suite>,
    /// The rows to check, after the suite's own `WHERE`.
    pub table: Result<LogicalPlan, Error>,
    pub checks: Vec<Prepared>,
}

impl SuitePlan {
    /// Never fails: each mistake is kept with the checks that it stops.
    pub fn new(suite: Arc<Suite>, table: Result<LogicalPlan>, binder: &dyn Bind) -> Self {
        let place = |error, source: &Arc<Source>, name: &Ident| {
            Error::placed(&error, source, datafusion::common::Span::try_from_sqlparser_span(name.span))
        };
        let table = table
            .and_then(|table| filtered(table, &suite, binder))
            .map_err(|error| place(error, &suite.source, &suite.name));
        let collects_bad_rows =
            table.iter().flat_map(|table| table.schema().fields()).any(|field| is_error_column(field));
        let readable = collects_bad_rows.then(|| {
            let is_readable =
                ast::Expr::IsNull(Box::new(ast::Expr::Identifier(Ident::with_quote('"', ERROR_COLUMN))));
            Check::named(Ident::new(READABLE_ROWS), Rule::Condition(Box::new(is_readable)), &suite.source)
        });
        let readable = readable.filter(|_| {
            !suite.checks.iter().any(|check| check.name.value.eq_ignore_ascii_case(READABLE_ROWS))
        });
        let prepare = |declared: Check| {
            let bound = table.as_ref().map_err(Error::clone).and_then(|table| {
                check::bind(&declared, table.schema(), binder)
                    .map_err(|error| place(error, &declared.source, &declared.name))
            });
            Prepared { declared, bound }
        };
        let checks = suite.checks.iter().cloned().chain(readable).map(prepare).collect();
        Self { suite, table, checks }
    }

    /// Has the checks read other rows, with at least the same columns; or fails them all.
    pub fn read_from(&mut self, table: Result<LogicalPlan, Error>) {
        if let Err(error) = &table {
            self.checks.iter_mut().for_each(|check| check.bound = Err(error.clone()));
        }
        self.table = table;
    }

    /// The places of the checks that need to read rows.
    pub fn to_measure(&self) -> Vec<usize> {
        let reads_rows = |&at: &usize| {
            self.checks[at].bound.as_ref().is_ok_and(|bound| !matches!(bound.test, Test::Shape { .. }))
        };
        (0..self.checks.len()).filter(reads_rows).collect()
    }

    /// The plan for some of those checks. Each reading has its check's place, and one past them all
    /// is a count of all rows.
    pub fn measure(&self, checks: &[usize]) -> Result<LogicalPlan> {
        let mut input = Input::new(self.table.clone()?);
        let mut measurements: Vec<_> =
            checks.iter().map(|&at| self.measurement(at, &mut input)).collect::<Result<_>>()?;
        let (place, name) = (self.checks.len(), "(all rows)".into());
        measurements.push(Measurement {
            place,
            name,
            scope: None,
            by: Vec::new(),
            gauge: Gauge::count(),
            counted: None,
        });
        Measure { measurements, may_push: true }.over(vec![input.plan])
    }

    /// A database only counts, so a check that fails there needs a look at its rows: at the first that
    /// fail, for examples, or for a key, at all of them. Also says whether the look is at all of them.
    pub fn closer_look(&self, check: usize) -> Result<Option<(LogicalPlan, bool)>> {
        let mut input = Input::new(self.table.clone()?);
        let measurement = self.measurement(check, &mut input)?;
        let (rows, is_whole) = match &measurement.gauge {
            Gauge::Repeats { .. } => (input.plan, true),
            Gauge::Rows { condition, shown } if !shown.is_empty() => {
                let fails = measurement.scope.iter().cloned().fold(!condition.clone(), Expr::and);
                let rows = if measurement.by.is_empty() { SAMPLED_ROWS } else { SAMPLED_ROWS_IN_GROUPS };
                (LogicalPlanBuilder::from(input.plan).filter(fails)?.limit(0, Some(rows))?.build()?, false)
            }
            _ => return Ok(None),
        };
        Ok(Some((Measure { measurements: vec![measurement], may_push: false }.over(vec![rows])?, is_whole)))
    }

    pub fn reads_other_tables(&self, checks: &[usize]) -> bool {
        let mut scans = [0, 0];
        for (count, plan) in scans.iter_mut().zip([self.measure(&[]), self.measure(checks)]) {
            let _ = plan.and_then(|plan| {
                plan.apply_with_subqueries(|node| {
                    *count += usize::from(matches!(node, LogicalPlan::TableScan(_)));
                    Ok(TreeNodeRecursion::Continue)
                })
            });
        }
        scans[1] > scans[0]
    }

    /// Whether a check needs the table's columns and their types, and not only its rows.
    pub fn has_shape_check(&self) -> bool {
        self.checks.iter().any(|check| matches!(check.declared.rule, Rule::Columns { .. }))
    }

    fn measurement(&self, place: usize, input: &mut Input) -> Result<Measurement> {
        let Prepared { declared, bound } = &self.checks[place];
        let Bound { scope, by, test, .. } = bound.clone()?;
        let gauge = match test {
            Test::Measured(gauge) => gauge,
            Test::Reference { key, keys, shown } => {
                Gauge::Rows { condition: input.look_up(key, *keys, 1)?, shown }
            }
            Test::Shape { .. } => Gauge::count(),
        };
        let mut measurement =
            Measurement { place, name: declared.name.value.clone(), scope, by, gauge, counted: None };
        for expr in measurement.expressions() {
            *expr = input.join_subqueries(std::mem::take(expr))?;
        }
        Ok(measurement)
    }
}

fn filtered(table: LogicalPlan, suite: &Suite, binder: &dyn Bind) -> Result<LogicalPlan> {
    let Some(filter) = &suite.filter else {
        return Ok(table);
    };
    let condition = check::row_condition(filter, table.schema(), binder)?;
    // A row that could not be read has no values, so no filter may drop it.
    let unreadable = table
        .schema()
        .iter()
        .find(|(_, field)| is_error_column(field))
        .map(|column| Expr::Column(column.into()).is_not_null());
    let (columns, mut input) = (table.schema().columns(), Input::new(table));
    let condition = input.join_subqueries(condition.or(unreadable.unwrap_or(lit(false))))?;
    LogicalPlanBuilder::from(input.plan)
        .filter(condition)?
        .project(columns.into_iter().map(Expr::Column))?
        .build()
}

/// The table, with the columns that checks add to it from other tables.
pub struct Input {
    pub plan: LogicalPlan,
    added: usize,
}

impl Input {
    pub fn new(plan: LogicalPlan) -> Self {
        Self { plan, added: 0 }
    }

    /// Whether each row's `key` is among `keys` at least `least_count` times.
    pub fn look_up(&mut self, key: Vec<Expr>, keys: LogicalPlan, least_count: u64) -> Result<Expr> {
        let key = key.into_iter().map(|part| self.join_subqueries(part)).collect::<Result<_>>()?;
        let column = self.new_column("found");
        self.plan = Lookup { key, least_count, column: column.clone(), ..Lookup::default() }
            .over(vec![std::mem::take(&mut self.plan), keys])?;
        Ok(Expr::Column(Column::from_name(column)))
    }

    /// Replaces each subquery that depends on the row with a column, which DataFusion makes by a join.
    pub fn join_subqueries(&mut self, expr: Expr) -> Result<Expr> {
        let replace = |part: Expr| {
            if !needs_join(&part) {
                return Ok(Transformed::no(part));
            }
            let (name, columns) = (self.new_column("subquery"), self.plan.schema().columns());
            let columns = columns.into_iter().map(Expr::Column).chain([part.alias(&name)]);
            self.plan = LogicalPlanBuilder::from(std::mem::take(&mut self.plan)).project(columns)?.build()?;
            Ok(Transformed::yes(Expr::Column(Column::from_name(name))))
        };
        expr.transform_up(replace).data()
    }

    fn new_column(&mut self, what: &str) -> String {
        self.added += 1;
        format!("__{what}_{}", self.added)
    }
}
