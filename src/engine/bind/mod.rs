//! From parsed SQL to logical plans.
//!
//! Before DataFusion's planner sees a statement, four passes go over it: `macros` expands those, `repairs` rewrites what
//! that planner gets wrong or lacks, `tables` opens files and our table functions, and `names`
//! matches unquoted names in any case. `context` then answers the planner's questions.

mod context;
mod live;
mod macros;
mod names;
mod repairs;
mod table_functions;
mod tables;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::registry::FunctionRegistry;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, Spanned, VisitMut};

use super::Task;
use crate::error::Explained;
use crate::limits;
use crate::live::LiveTable;
use crate::rules::Bind;
use crate::sources::distinct_field_names;
use crate::syntax::{Table, select_all};
pub use macros::substitute;
pub use names::spelling_among;
pub use repairs::RECORD_DESCRIPTOR;
pub use table_functions::TABLE_FUNCTIONS;

/// Plans one statement.
pub struct Binder<'a> {
    task: &'a Task,
    /// What each table of the statement turned out to be, by the name that the planner asks for.
    opened: RefCell<HashMap<String, Arc<dyn TableProvider>>>,
    live: RefCell<Vec<Arc<LiveTable>>>,
    /// The calls of table functions whose arguments are tables, which the planner must plan first.
    calls: RefCell<Vec<table_functions::Deferred>>,
    depth: Cell<usize>,
    /// Whether a name was taken for one in another case.
    pub has_respelt: Cell<bool>,
}

impl<'a> Binder<'a> {
    pub fn new(task: &'a Task) -> Self {
        Self {
            task,
            opened: RefCell::default(),
            live: RefCell::default(),
            calls: RefCell::default(),
            depth: Cell::new(0),
            has_respelt: Cell::new(false),
        }
    }

    /// The tables of attached sources that it has planned with.
    pub fn live_tables(&self) -> Vec<Arc<LiveTable>> {
        self.live.borrow().clone()
    }

    pub fn statement(&self, mut statement: ast::Statement) -> Result<LogicalPlan> {
        repairs::name_columns(&mut statement);
        self.match_dropped_names(&mut statement);
        self.plan(statement, None, |planner, statement| planner.sql_statement_to_plan(statement))
    }

    /// The value of an expression that needs no table.
    pub fn constant(&self, expr: &ast::Expr) -> Result<ScalarValue> {
        let not_constant = || plan_datafusion_err!("{expr} is not a constant").at(expr.span());
        if matches!(expr, ast::Expr::Identifier(_)) {
            return Err(not_constant().help(Some("text goes in single quotes".into())));
        }
        let simplified = self.simplified(self.expr(expr, &DFSchema::empty())?)?;
        simplified.as_literal().cloned().ok_or_else(not_constant)
    }

    fn simplified(&self, expr: Expr) -> Result<Expr> {
        let state = &self.task.state;
        let context = SimplifyContext::builder()
            .with_config_options(Arc::clone(state.config_options()))
            .with_query_execution_start_time(state.execution_props().query_execution_start_time);
        let simplifier = ExprSimplifier::new(context.build());
        simplifier.simplify(simplifier.coerce(expr, &DFSchema::empty())?)
    }

    /// `schema` has the columns that the syntax may name besides those of its own tables.
    fn plan<S: VisitMut + Clone, T>(
        &self,
        mut syntax: S,
        schema: Option<&DFSchema>,
        plan: impl Fn(&SqlToRel<Self>, S) -> Result<T>,
    ) -> Result<T> {
        if self.depth.get() >= limits::SQL_NESTING {
            return plan_err!(
                "views and suites are built on one another more than {} deep; does one refer to itself?",
                limits::SQL_NESTING
            );
        }
        self.depth.set(self.depth.get() + 1);
        let planned = (|| {
            self.expand_macros(&mut syntax)?;
            repairs::repair(&mut syntax)?;
            let mut known = self.open_tables(&mut syntax)?;
            known.add_columns(schema);
            self.has_respelt.set(known.match_names(&mut syntax) || self.has_respelt.get());
            let options =
                ParserOptions::new().with_enable_ident_normalization(false).with_collect_spans(true);
            loop {
                match plan(&SqlToRel::new_with_options(self, options), syntax.clone()) {
                    Err(error) if known.match_unknown_column(&mut syntax, &error) => {}
                    outcome => return outcome,
                }
            }
        })();
        self.depth.set(self.depth.get() - 1);
        planned
    }
}

impl Bind for Binder<'_> {
    fn table(&self, table: &Table) -> Result<LogicalPlan> {
        let mut table = table.clone();
        if let ast::TableFactor::Derived { subquery, .. } = &mut table.0 {
            repairs::name_query_columns(subquery);
        }
        let plan = self.statement(ast::Statement::Query(select_all(&table)?))?;
        // The two sides of a join may have a name in common.
        let distinct = distinct_field_names(plan.schema().fields());
        if plan.schema().fields().iter().map(|field| field.name()).eq(&distinct) {
            return Ok(plan);
        }
        let columns = plan.schema().columns().into_iter().zip(distinct);
        LogicalPlanBuilder::from(plan)
            .project(columns.map(|(column, name)| Expr::Column(column).alias(name)))?
            .build()
    }

    fn expr(&self, expr: &ast::Expr, schema: &DFSchema) -> Result<Expr> {
        self.plan(expr.clone(), Some(schema), |planner, expr| {
            planner.sql_to_expr(expr, schema, &mut PlannerContext::new())
        })
    }

    fn data_type(&self, name: &ast::DataType) -> Result<DataType> {
        let null = ast::Expr::value(ast::Value::Null);
        let cast = ast::Expr::Cast {
            kind: ast::CastKind::Cast,
            expr: Box::new(null),
            data_type: name.clone(),
            array: false,
            format: None,
        };
        self.expr(&cast, &DFSchema::empty())?.get_type(&DFSchema::empty())
    }

    fn call(&self, function: &str, arguments: Vec<Expr>) -> Result<Expr> {
        Ok(self.task.state.udf(function)?.call(arguments))
    }
}
