//! `failed_rows` and `passed_rows`, from the same bound checks that `RUN` counts with.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, cast, lit, when,
};

use super::check::{Bound, Test};
use super::measure::Gauge;
use super::plan::{Input, Prepared, SuitePlan};
use crate::semantics::{FAILED_CHECKS, Flags};
use crate::syntax::Rule;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wanted {
    Failed,
    Passed,
}

/// A check that cannot run is an error here, since no row could be said to have passed it.
pub fn rows_plan(suite: &SuitePlan, wanted: Wanted) -> Result<LogicalPlan> {
    let table = suite.table.clone()?;
    let (mut input, mut names, mut failures) = (Input::new(table.clone()), Vec::new(), Vec::new());
    for Prepared { declared, bound } in &suite.checks {
        let Bound { scope, by, test, .. } = bound.clone()?;
        let holds = match test {
            Test::Shape { .. } | Test::Measured(Gauge::Aggregates { .. }) => continue,
            Test::Measured(Gauge::Rows { condition, .. }) => condition,
            Test::Reference { key, keys, .. } => input.look_up(key, *keys, 1)?,
            Test::Measured(Gauge::Repeats { key }) => {
                let key: Vec<Expr> = by.into_iter().map(group_as_key).chain(key).collect();
                let is_repeated =
                    input.look_up(key.clone(), keys_in_scope(&table, scope.clone(), key)?, 2)?;
                if matches!(declared.rule, Rule::PrimaryKey(_)) {
                    is_repeated.is_false()
                } else {
                    !is_repeated
                }
            }
        };
        let holds = match scope {
            Some(scope) => when(scope, holds).end()?,
            None => holds,
        };
        failures.push(input.join_subqueries(holds.is_false())?);
        names.push(declared.name.value.clone());
    }
    // Each test becomes a column first, so that the filter and the list cannot disagree.
    let flag = |at: usize| format!("__failed_{at}");
    let columns = || table.schema().columns().into_iter().map(Expr::Column);
    let flags: Vec<Expr> =
        (0..names.len()).map(|at| datafusion::prelude::ident(flag(at))).chain([lit(false)]).collect();
    let tests = failures.into_iter().enumerate().map(|(at, failure)| failure.alias(flag(at)));
    let rows = LogicalPlanBuilder::from(input.plan).project(columns().chain(tests))?;
    let any_failed = Flags::function(None).call(flags.clone());
    match wanted {
        Wanted::Passed => rows.filter(!any_failed)?.project(columns())?.build(),
        Wanted::Failed => {
            let own = columns()
                .filter(|column| column.try_as_col().is_none_or(|column| column.name != FAILED_CHECKS));
            rows.filter(any_failed)?
                .project(own.chain([Flags::function(Some(names)).call(flags).alias(FAILED_CHECKS)]))?
                .build()
        }
    }
}

/// NULL is a group like any other, where a key with a NULL part would be left out.
fn group_as_key(group: Expr) -> Expr {
    coalesce(vec![binary_expr(lit("="), Operator::StringConcat, cast(group, DataType::Utf8)), lit("")])
}

fn keys_in_scope(table: &LogicalPlan, scope: Option<Expr>, key: Vec<Expr>) -> Result<LogicalPlan> {
    let mut input = Input::new(table.clone());
    let scope = input.join_subqueries(conjunction(scope).unwrap_or(lit(true)))?;
    let key = key.into_iter().enumerate().map(|(at, part)| part.alias(format!("__key_{at}")));
    LogicalPlanBuilder::from(input.plan).filter(scope)?.project(key)?.build()
}
