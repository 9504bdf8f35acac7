//! What each statement does.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use assay_udfs::Placeholders;
use assay_udfs::values::spellings;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan, TableType};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::{self, Ident};

use super::{Done, Output, Task};
use crate::arguments;
use crate::error::Explained;
use crate::live::{Depth, OTHER_FIELDS};
use crate::rules::Bind;
use crate::storage::Existing;
use crate::syntax::{Command, Copy, Declaration, Table};
use crate::types::sql_name;
use crate::writers::FileFormat;

impl Task {
    pub(super) async fn run(self) -> Result<Done> {
        Ok(Done::Output(match self.parse().await? {
            Command::Sql(statement) => self.sql(*statement).await?,
            Command::Run(run) => Some(self.run_rules(run).await?),
            Command::ExplainRun(run) => Some(self.explain_rules(run).await?),
            Command::Publish(publish) => Some(self.publish(*publish).await?),
            Command::Describe(table) => Some(self.describe(*table).await?),
            Command::ShowTables => Some(self.show_tables().await?),
            Command::Include(path) => return Ok(Done::Include(path)),
            Command::StopUnless(gate) => {
                return Ok(self.gate(gate).await?.map_or(Done::Output(None), Done::Stop));
            }
            Command::Accept(accept) => self.accept(accept).await.map(|()| None)?,
            Command::Attach(attach) => self.attach(attach).await.map(|()| None)?,
            Command::Detach(name) => self.detach(&name).map(|()| None)?,
            Command::Create { declaration, replace } => self.create(declaration, replace).map(|()| None)?,
            Command::Drop { kind, name, if_exists } => {
                self.engine.declared().remove(kind, &name, if_exists).map(|()| None)?
            }
            Command::Copy(copy) => self.copy(copy).await.map(|()| None)?,
            Command::SetVariable(name, value) => self.set_variable(name, &value).await.map(|()| None)?,
            Command::SetPlaceholders(list) => self.set_placeholders(*list).await.map(|()| None)?,
        }))
    }

    pub(super) async fn parse(&self) -> Result<Command> {
        let (statement, variables) = (self.statement.clone(), self.engine.declared().variables());
        self.job.compute(move || statement.parse(&variables)).await
    }

    /// For a `DESCRIBE`.
    pub(super) async fn column_names(&self) -> Result<Vec<String>> {
        let Command::Describe(table) = self.parse().await? else { return Ok(Vec::new()) };
        let plan = self.bind(move |binder| binder.table(&table)).await?;
        Ok(plan
            .schema()
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .filter(|name| name != OTHER_FIELDS)
            .collect())
    }

    async fn sql(&self, statement: ast::Statement) -> Result<Option<Output>> {
        if self.change_attached(&statement).await? {
            return Ok(None);
        }
        let written = statement.clone();
        let plan = self.plan_query(move |binder| binder.statement(statement.clone())).await?;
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
        let state = self.state.as_ref().clone();
        #[cfg(feature = "cluster")]
        let state = self.with_cluster(state, plan)?;
        let mut state = state;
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

    fn create(&self, declaration: Declaration, replace: bool) -> Result<()> {
        if let Declaration::Macro(new) = &declaration
            && self.engine.function_names().contains(&new.name.value.to_lowercase())
        {
            return plan_err!("there is a function `{}` already", new.name.value).at(new.name.span);
        }
        self.engine.declared().create(declaration, replace)
    }

    /// The value is not worked out if one was given from outside.
    async fn set_variable(&self, name: Ident, value: &ast::Expr) -> Result<()> {
        if !self.engine.declared().given_variables.contains_key(&name.value) {
            let spelt = spellings(&self.value(value).await?.to_array()?)?.pop().flatten();
            let spelt =
                spelt.ok_or_else(|| plan_datafusion_err!("a variable cannot be NULL").at(name.span))?;
            self.engine.declared().own_variables.insert(name.value, spelt);
        }
        Ok(())
    }

    async fn copy(&self, Copy { table, path, format }: Copy) -> Result<()> {
        let format = match format {
            Some(name) => FileFormat::named(&name.value).map_err(Into::into).at(name.span)?,
            None => FileFormat::of_path(Path::new(&path))?,
        };
        let plan = self.plan_query(move |binder| binder.table(&table)).await?;
        self.write_file(&path, format, Existing::Overwrite, plan).await.map(drop)
    }

    async fn describe(&self, table: Table) -> Result<Output> {
        let reads = |plan: &LogicalPlan| vec![Ok((plan.clone(), Depth::Undeclared))];
        let plan = self.plan(move |binder| binder.table(&table), reads).await?;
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
        let attached: Vec<_> = self.engine.declared().attached.values().cloned().collect();
        let listings = futures::future::try_join_all(attached.iter().map(|source| source.list())).await?;
        for (source, table) in attached
            .iter()
            .zip(listings)
            .flat_map(|(source, listing)| std::iter::repeat(source).zip(listing.tables))
        {
            let kind = if table.is_view { "VIEW" } else { "BASE TABLE" };
            rows.push([source.name().into(), table.schema.unwrap_or_default(), table.name, kind.into()]);
        }
        rows.sort();
        let column = |at: usize| -> ArrayRef {
            Arc::new(
                rows.iter()
                    .map(|row| Some(&row[at]).filter(|text| !text.is_empty()))
                    .collect::<StringArray>(),
            )
        };
        listing([
            ("table_catalog", column(0)),
            ("table_schema", column(1)),
            ("table_name", column(2)),
            ("table_type", column(3)),
        ])
    }

    async fn set_placeholders(&self, list: ast::Expr) -> Result<()> {
        let list = self.bind(move |binder| binder.constant(&list)).await?;
        let words = arguments::texts(&list)
            .ok_or_else(|| plan_datafusion_err!("placeholders are a list of texts, such as ['NA', '?']"))?;
        self.engine.use_placeholders(Placeholders::new(words))
    }
}

fn texts(texts: impl Iterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(texts))
}

fn listing<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<Output> {
    Ok(Output::of_batch(RecordBatch::try_from_iter(columns)?))
}
