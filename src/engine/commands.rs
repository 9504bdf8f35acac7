//! What each statement does.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use assay_udfs::Placeholders;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan, TableType};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::{self, Ident};

use super::{Output, Task};
use crate::arguments;
use crate::error::{Explained, suggest};
use crate::report::{FileFormat, FileWriter};
use crate::rules::Bind;
use crate::syntax::{Command, Copy, Suite, Table};
use crate::types::sql_name;

impl Task {
    pub(super) async fn run(self) -> Result<Option<Output>> {
        let (statement, variables) = (self.statement.clone(), self.engine.declared().variables.clone());
        match self.job.compute(move || statement.parse(&variables)).await? {
            Command::Sql(statement) => self.sql(*statement).await,
            Command::Run(run) => self.run_suites(run).await.map(Some),
            Command::ExplainRun(run) => self.explain_suites(run).await.map(Some),
            Command::Describe(table) => self.describe(*table).await.map(Some),
            Command::ShowTables => self.show_tables().await.map(Some),
            Command::ShowSuites => self.show_suites().map(Some),
            Command::CreateSuite { suite, replace } => self.create_suite(*suite, replace).map(|()| None),
            Command::DropSuite { name, if_exists } => self.drop_suite(&name, if_exists).map(|()| None),
            Command::Copy(copy) => self.copy(copy).await.map(|()| None),
            Command::SetPlaceholders(list) => self.set_placeholders(*list).await.map(|()| None),
        }
    }

    async fn sql(&self, statement: ast::Statement) -> Result<Option<Output>> {
        let written = statement.clone();
        let plan = self.bind(|binder| binder.statement(statement)).await?;
        // Settings belong to the engine's session; all else runs in this statement's.
        let context = match &plan {
            LogicalPlan::Statement(_) => self.engine.0.context.clone(),
            LogicalPlan::Ddl(_) | LogicalPlan::Dml(_) => {
                SessionContext::new_with_state(self.state_for(&plan)?)
            }
            _ => return self.query(plan).await.map(Some),
        };
        let view = match &plan {
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => Some(self.full_name(view.name.clone())),
            _ => None,
        };
        context.execute_logical_plan(plan).await?.collect().await?;
        self.engine.declared().views.extend(view.map(|name| (name, written)));
        Ok(None)
    }

    pub(super) async fn query(&self, plan: LogicalPlan) -> Result<Output> {
        let state = self.state_for(&plan)?;
        Output::of_plan(state.create_physical_plan(&plan).await?, &state.task_ctx())
    }

    /// DataFusion merges partitions in the order that they finish, so a query that asks for a
    /// first value runs as one.
    fn state_for(&self, plan: &LogicalPlan) -> Result<datafusion::execution::SessionState> {
        let mut state = self.state.as_ref().clone();
        let is_first = |part: &Expr| {
            Ok(matches!(part, Expr::AggregateFunction(call) if call.func.name() == "first_not_null"))
        };
        plan.apply_with_subqueries(|node| {
            if matches!(node, LogicalPlan::Aggregate(aggregate) if aggregate.aggr_expr.iter().any(|call| call.exists(is_first).unwrap_or(true))) {
                state.config_mut().options_mut().execution.target_partitions = 1;
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(state)
    }

    pub(super) fn full_name(&self, name: datafusion::common::TableReference) -> String {
        let defaults = &self.state.config_options().catalog;
        name.resolve(&defaults.default_catalog, &defaults.default_schema).to_string()
    }

    pub(super) fn suite(&self, name: &Ident) -> Result<Arc<Suite>> {
        let suites = &self.engine.declared().suites;
        suites.get(&name.value.to_lowercase()).cloned().ok_or_else(|| {
            let names: Vec<&str> = suites.values().map(|suite| suite.name.value.as_str()).collect();
            plan_datafusion_err!("there is no suite `{}`", name.value).at(name.span).help(suggest(
                &name.value,
                "suites",
                &names,
            ))
        })
    }

    fn create_suite(&self, suite: Suite, replace: bool) -> Result<()> {
        let (key, suites) = (suite.name.value.to_lowercase(), &mut self.engine.declared().suites);
        if !replace && suites.contains_key(&key) {
            let help = "CREATE OR REPLACE SUITE replaces it".into();
            return plan_err!("there is a suite `{}` already", suite.name.value)
                .at(suite.name.span)
                .help(Some(help));
        }
        suites.insert(key, Arc::new(suite));
        Ok(())
    }

    fn drop_suite(&self, name: &Ident, if_exists: bool) -> Result<()> {
        if !if_exists {
            self.suite(name)?;
        }
        self.engine.declared().suites.shift_remove(&name.value.to_lowercase());
        Ok(())
    }

    async fn copy(&self, Copy { table, path, format }: Copy) -> Result<()> {
        let format = match format {
            Some(name) => FileFormat::named(&name.value).map_err(Into::into).at(name.span)?,
            None => FileFormat::of_path(Path::new(&path))?,
        };
        let mut rows = self.query(self.bind(move |binder| binder.table(&table)).await?).await?;
        let mut file = FileWriter::create(Path::new(&path), format, rows.schema(), false)?;
        while let Some(batch) = rows.next().await? {
            file.write(&batch)?;
        }
        Ok(file.finish()?)
    }

    async fn describe(&self, table: Table) -> Result<Output> {
        let plan = self.bind(move |binder| binder.table(&table)).await?;
        let fields = plan.schema().fields();
        listing([
            ("column_name", texts(fields.iter().map(|field| field.name()))),
            ("data_type", texts(fields.iter().map(|field| sql_name(field.data_type())))),
            (
                "is_nullable",
                Arc::new(fields.iter().map(|field| Some(field.is_nullable())).collect::<BooleanArray>()),
            ),
        ])
    }

    async fn show_tables(&self) -> Result<Output> {
        let (catalogs, mut rows) = (self.state.catalog_list(), Vec::new());
        for (catalog_name, catalog) in catalogs
            .catalog_names()
            .into_iter()
            .filter_map(|name| Some((name.clone(), catalogs.catalog(&name)?)))
        {
            for (schema_name, schema) in catalog
                .schema_names()
                .into_iter()
                .filter_map(|name| Some((name.clone(), catalog.schema(&name)?)))
            {
                for name in schema.table_names() {
                    let kind = if schema.table_type(&name).await? == Some(TableType::View) {
                        "VIEW"
                    } else {
                        "BASE TABLE"
                    };
                    rows.push([catalog_name.clone(), schema_name.clone(), name, kind.into()]);
                }
            }
        }
        rows.sort();
        let column = |at: usize| texts(rows.iter().map(|row| &row[at]));
        listing([
            ("table_catalog", column(0)),
            ("table_schema", column(1)),
            ("table_name", column(2)),
            ("table_type", column(3)),
        ])
    }

    fn show_suites(&self) -> Result<Output> {
        let suites = &self.engine.declared().suites;
        listing([
            ("suite_name", texts(suites.values().map(|suite| &suite.name.value))),
            ("dataset", texts(suites.values().map(|suite| suite.table.to_string()))),
            (
                "checks",
                Arc::new(Int64Array::from_iter_values(
                    suites.values().map(|suite| suite.checks.len() as i64),
                )),
            ),
        ])
    }

    async fn set_placeholders(&self, list: ast::Expr) -> Result<()> {
        let list = self.bind(move |binder| binder.constant(&list)).await?;
        let words = arguments::texts(&list)
            .ok_or_else(|| plan_datafusion_err!("placeholders are a list of texts, such as ['NA', '?']"))?;
        let placeholders = Placeholders::new(words);
        assay_udfs::register_with(&mut *self.engine.0.context.state_ref().write(), &placeholders)?;
        self.engine.declared().placeholders = placeholders;
        Ok(())
    }
}

fn texts(texts: impl Iterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(texts))
}

fn listing<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<Output> {
    Ok(Output::of_batch(RecordBatch::try_from_iter(columns)?))
}
