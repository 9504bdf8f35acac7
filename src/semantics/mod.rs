//! What expressions mean, where DataFusion as it comes would give a wrong or surprising value.
//!
//! Rules that change an expression's type apply as SQL is planned ([`Planner`]); the others in one
//! pass over the plan, before DataFusion's own coercion ([`Rewrite`]).

mod arithmetic;
mod casts;
mod comparison;
mod extremes;
mod flags;
mod functions;
mod order;
mod patterns;
mod strict;
mod subqueries;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawWindowExpr, TypePlanner,
};
use datafusion::logical_expr::registry::FunctionRegistry;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};
use datafusion::optimizer::{Analyzer, AnalyzerRule};
use datafusion::prelude::SessionConfig;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, TimezoneInfo};

pub use comparison::{common_type, is_moment};
pub use extremes::with_typed_extremes;
pub use flags::{FAILED_CHECKS, Flags};
pub use functions::AT_TIME_ZONE;
pub use order::{canonical, with_canonical_keys};
pub use strict::{strict, strict_value};
pub use subqueries::needs_join;

pub use crate::types::UTC;

/// A session with our functions, and our meaning of expressions.
pub fn session(builder: SessionStateBuilder, mut config: SessionConfig) -> Result<SessionState> {
    config.options_mut().execution.time_zone = Some(UTC.into());
    let mut analyzer: Vec<Arc<dyn AnalyzerRule + Send + Sync>> = vec![Arc::new(Rewrite)];
    analyzer.extend(Analyzer::new().rules);
    let mut planners = SessionStateDefaults::default_expr_planners();
    planners.insert(0, Arc::new(Planner));
    let builder = builder.with_config(config).with_default_features();
    let mut state = builder.with_expr_planners(planners).with_analyzer_rules(analyzer).build();
    assay_udfs::register_all(&mut state)?;
    state.register_udf(Arc::new(functions::at_time_zone()))?;
    Ok(state)
}

/// The functions that the rewrites put into plans.
#[cfg(feature = "cluster")]
pub fn unnamed_functions() -> impl Iterator<Item = datafusion::logical_expr::ScalarUDF> {
    functions::all().chain(arithmetic::all())
}

#[derive(Debug)]
pub struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match raw.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            BinaryOperator::Eq
            | BinaryOperator::NotEq
            | BinaryOperator::Lt
            | BinaryOperator::LtEq
            | BinaryOperator::Gt
            | BinaryOperator::GtEq => {
                return Ok(PlannerResult::Original(comparison::in_one_unit(raw, schema)));
            }
            _ => return Ok(PlannerResult::Original(raw)),
        };
        Ok(PlannerResult::Planned(arithmetic::plan(raw.left, operator, raw.right, schema)))
    }

    fn plan_aggregate(&self, mut raw: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        functions::widen_input(raw.func.name(), &mut raw.args);
        Ok(PlannerResult::Original(raw))
    }

    fn plan_window(&self, mut raw: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        functions::widen_input(raw.func_def.name(), &mut raw.args);
        Ok(PlannerResult::Original(raw))
    }
}

impl TypePlanner for Planner {
    /// Microseconds reach the year 9999, where nanoseconds end in 2262.
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        let zone = match sql_type {
            ast::DataType::Timestamp(None, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => Some(UTC.into()),
            ast::DataType::Timestamp(None, _) | ast::DataType::Datetime(None) => None,
            ast::DataType::Varchar(Some(_)) | ast::DataType::Char(Some(_)) => {
                return plan_err!(
                    "the length in {sql_type} would not be enforced; write TEXT, and check length(x)"
                );
            }
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", DataType::Timestamp(TimeUnit::Microsecond, zone), true))))
    }
}

#[derive(Debug)]
pub struct Rewrite;

impl AnalyzerRule for Rewrite {
    fn name(&self) -> &str {
        "assay_semantics"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|plan| {
            let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
            let sorts = matches!(plan, LogicalPlan::Sort(_));
            let named = |expr: Expr| {
                let name = names.save(&expr);
                let expr = rewrite(expr, &schema)?.data;
                Ok(Transformed::yes(name.restore(if sorts { order::canonical(expr, &schema) } else { expr })))
            };
            plan.map_expressions(|expr| match expr {
                Expr::GroupingSet(_) => expr.map_children(named),
                _ => named(expr),
            })?
            .map_data(|plan| subqueries::replace_tests(plan.recompute_schema()?))
        })
        .data()
    }
}

pub fn rewrite(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    expr.transform_up(|expr| {
        let expr = order::rewrite(comparison::rewrite(subqueries::rewrite(expr)?, schema)?, schema)?;
        let expr = casts::rewrite(patterns::rewrite(expr)?, schema);
        Ok(Transformed::yes(arithmetic::rewrite(expr, schema)))
    })
}
