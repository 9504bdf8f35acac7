//! Our table functions. To add one, name it in [`TABLE_FUNCTIONS`] and give it an arm in `open_function`.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{Result, ScalarValue, internal_err, plan_datafusion_err, plan_err};
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArgOperator, Ident, Spanned, TableFactor, TableFunctionArgs,
};

use super::Binder;
use super::tables::replace;
use crate::arguments::{self, Argument, Arguments};
use crate::compare::CompareOptions;
use crate::drift::Drift;
use crate::error::{Error, Explained, did_you_mean};
use crate::matching::MatchOptions;
use crate::plans::Plannable;
use crate::profile::Profile;
use crate::rules::{Bind, SuitePlan, Wanted, rows_plan};
use crate::sources::{Format, ReadOptions};
use crate::syntax::{Table, select_all};

pub const TABLE_FUNCTIONS: [&str; 13] = [
    "profile",
    "compare",
    "drift",
    "match_records",
    "failed_rows",
    "passed_rows",
    "query",
    "pipeline",
    "read_csv",
    "read_json",
    "read_parquet",
    "read_xlsx",
    "read_arrow",
];

/// A table that is an argument may be one that `WITH` defines, which only the planner knows. So
/// the call becomes `DEFERRED(number, EXISTS (SELECT * FROM table), ...)`, and is finished when
/// the planner hands those back as plans.
pub(super) const DEFERRED: &str = "__assay";

pub(super) type Deferred = Box<dyn Fn(Vec<LogicalPlan>) -> Result<LogicalPlan>>;

/// The arguments of one call.
pub(super) struct Call {
    pub function: String,
    positional: Vec<ast::Expr>,
    pub options: Arguments,
}

impl Call {
    /// Exactly `N` arguments with no name. `usage` is what goes between the parentheses.
    pub fn positional<const N: usize>(&mut self, usage: &str) -> Result<[ast::Expr; N]> {
        let help = format!("write {}({usage}), then any options as name => value", self.function);
        let wrong = |given: Vec<_>| {
            plan_datafusion_err!("{} takes {N} unnamed argument(s), not {}", self.function, given.len())
                .help(Some(help))
        };
        std::mem::take(&mut self.positional).try_into().map_err(wrong)
    }
}

impl Binder<'_> {
    /// Does nothing to a factor that is not a call of one of ours.
    pub(super) fn open_function(&self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, args: Some(given), .. } = factor else {
            return Ok(());
        };
        let function = name.to_string().to_lowercase();
        let theirs = self.task.state.table_functions();
        if theirs.contains_key(&function) || function == DEFERRED {
            return Ok(());
        }
        if !TABLE_FUNCTIONS.contains(&function.as_str()) {
            let names = TABLE_FUNCTIONS.into_iter().chain(theirs.keys().map(String::as_str));
            return plan_err!("there is no table function `{name}`")
                .at(name.span())
                .help(did_you_mean(&function, names));
        }
        let mut call = self.read_call(&function, &given.args)?;
        match function.as_str() {
            "profile" => {
                let [table] = call.positional("table")?;
                let profile = Profile::new(call.options, &self.task.engine.declared().placeholders)?;
                self.defer(factor, &function, &[table], Box::new(move |tables| profile.clone().over(tables)))
            }
            "compare" => {
                let tables: [_; 2] = call.positional("left, right")?;
                let options = CompareOptions::new(call.options)?;
                let plan = move |tables: Vec<_>| {
                    options.plan(tables.try_into().or(internal_err!("compare has two tables"))?)
                };
                self.defer(factor, &function, &tables, Box::new(plan))
            }
            "drift" => {
                let tables: [_; 2] = call.positional("before, after")?;
                call.options.finish()?;
                self.defer(factor, &function, &tables, Box::new(|tables| Drift.over(tables)))
            }
            "match_records" => {
                let [table] = call.positional("table")?;
                let options = MatchOptions::new(call.options, &self.task.engine.declared().placeholders)?;
                self.defer(
                    factor,
                    &function,
                    &[table],
                    Box::new(move |mut tables| options.plan(tables.remove(0))),
                )
            }
            "query" | "pipeline" => self.open_native(factor, call),
            "failed_rows" => self.suite_rows(factor, call, Wanted::Failed),
            "passed_rows" => self.suite_rows(factor, call, Wanted::Passed),
            _ => self
                .reader_arguments(call)
                .and_then(|(paths, options)| self.open_files(factor, paths, options)),
        }
    }

    /// The paths and the options of a table that is nothing but files.
    pub fn files_of(&self, Table(factor): &Table) -> Result<Option<(Vec<String>, ReadOptions)>> {
        match (Table::path(factor), factor) {
            (Some(path), _) => Ok(Some((vec![path.value.clone()], ReadOptions::default()))),
            (_, TableFactor::Table { name, args: Some(given), .. })
                if let function = name.to_string().to_lowercase()
                    && function.starts_with("read_")
                    && TABLE_FUNCTIONS.contains(&function.as_str()) =>
            {
                self.reader_arguments(self.read_call(&function, &given.args)?).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn reader_arguments(&self, mut call: Call) -> Result<(Vec<String>, ReadOptions)> {
        let ([paths], reader) = (call.positional("'path'")?, &call.function);
        let wrong = || plan_datafusion_err!("{reader} takes a path, or a list of paths").at(paths.span());
        let paths =
            arguments::texts(&self.constant(&paths)?).filter(|paths| !paths.is_empty()).ok_or_else(wrong)?;
        let format =
            Format::ALL.into_iter().find(|format| reader.ends_with(format.name())).ok_or_else(wrong)?;
        Ok((paths, ReadOptions::new(format, call.options)?))
    }

    fn read_call(&self, function: &str, given: &[FunctionArg]) -> Result<Call> {
        let (mut positional, mut named) = (Vec::new(), Vec::new());
        for argument in given {
            let (name, value) = match argument {
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name, value),
                // `name = value` is a natural slip, and has no other meaning here.
                FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::BinaryOp {
                    left,
                    op: ast::BinaryOperator::Eq,
                    right,
                })) if let ast::Expr::Identifier(name) = left.as_ref() => (name, right.as_ref()),
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                    positional.push(value.clone());
                    continue;
                }
                other => return plan_err!("{function} cannot take {other}").at(other.span()),
            };
            let (span, name) = (name.span, name.value.to_lowercase());
            let value = if name == "params" {
                self.constant(&super::live::as_struct(value))
            } else {
                self.constant(value)
            };
            named.push(Argument { name, value: value?, span });
        }
        Ok(Call { function: function.into(), positional, options: Arguments::new(function, named) })
    }

    fn defer(
        &self,
        factor: &mut TableFactor,
        function: &str,
        tables: &[ast::Expr],
        finish: Deferred,
    ) -> Result<()> {
        let mut arguments =
            vec![ast::Expr::value(ast::Value::Number(self.calls.borrow().len().to_string(), false))];
        for argument in tables {
            let mut table = Table::of_argument(argument).ok_or_else(|| {
                plan_datafusion_err!(
                    "{function} takes a table: a name, a quoted path, a table function or a subquery"
                )
                .at(argument.span())
            })?;
            if let TableFactor::Derived { subquery, .. } = &mut table.0 {
                super::repairs::name_query_columns(subquery);
            }
            arguments.push(ast::Expr::Exists { subquery: select_all(&table)?, negated: false });
        }
        self.calls.borrow_mut().push(finish);
        let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(argument.into())).collect();
        replace(factor, DEFERRED.into(), Some(TableFunctionArgs { args, settings: None }), function);
        Ok(())
    }

    pub(super) fn finish_call(&self, arguments: Vec<Expr>) -> Result<Arc<dyn TableProvider>> {
        let table = |argument: &Expr| {
            if let Expr::Exists(exists) = argument {
                Some(exists.subquery.subquery.as_ref().clone())
            } else {
                None
            }
        };
        let calls = self.calls.borrow();
        match arguments.first().and_then(Expr::as_literal) {
            Some(ScalarValue::Int64(Some(number))) if let Some(finish) = calls.get(*number as usize) => {
                Ok(Arc::new(ViewTable::new(finish(arguments.iter().filter_map(table).collect())?, None)))
            }
            _ => internal_err!("{DEFERRED} is not for use in SQL"),
        }
    }

    fn suite_rows(&self, factor: &mut TableFactor, mut call: Call, wanted: Wanted) -> Result<()> {
        let suite = match &call.positional("suite")? {
            [ast::Expr::Identifier(name)] => self.task.engine.declared().suite(name)?,
            [ast::Expr::Value(name)] if let ast::Value::SingleQuotedString(text) = &name.value => {
                self.task.engine.declared().suite(&Ident::with_span(name.span, text))?
            }
            [other] => return plan_err!("{} takes the name of a suite", call.function).at(other.span()),
        };
        let origin = call.options.flag("origin")?.unwrap_or(false);
        call.options.finish()?;
        let table = if origin { self.with_origin(suite.own_table()?)? } else { suite.own_table()?.clone() };
        let plan = rows_plan(&SuitePlan::new(Arc::clone(&suite), self.table(&table), self), wanted);
        let plan = plan.map_err(|error| Error::placed(&error, &suite.source, None))?;
        let name = self
            .keep(&format!("{}({})", call.function, suite.name.value), Arc::new(ViewTable::new(plan, None)));
        replace(factor, name, None, &call.function);
        Ok(())
    }

    /// The same files, with `_file` and `_line`.
    fn with_origin(&self, table: &Table) -> Result<Table> {
        let mut factor = table.0.clone();
        match (Table::path(&table.0), &mut factor) {
            (Some(path), factor) => {
                self.open_files(factor, vec![path.value.clone()], ReadOptions::with_origin(true))?
            }
            (_, TableFactor::Table { name, args: Some(given), .. })
                if name.to_string().to_lowercase().starts_with("read_") =>
            {
                given.args.retain(|argument| !matches!(argument, FunctionArg::Named { name, .. } if name.value.eq_ignore_ascii_case("origin")));
                let arg = ast::Expr::value(ast::Value::Boolean(true)).into();
                given.args.push(FunctionArg::Named {
                    name: Ident::new("origin"),
                    arg,
                    operator: FunctionArgOperator::RightArrow,
                });
            }
            _ => {
                let help = "inside a view or a subquery, say read_csv(path, origin => true), or the like for its format".into();
                return plan_err!("origin needs a suite that is directly on files").help(Some(help));
            }
        }
        Ok(Table(factor))
    }
}
