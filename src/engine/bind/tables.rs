//! Opens the tables that a statement names.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{DataFusionError, Result, TableReference, internal_err, plan_datafusion_err};
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, TableType};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    self, Ident, ObjectName, ObjectNamePart, Query, Spanned, TableAlias, TableFactor, VisitMut, VisitorMut,
};

use super::Binder;
use super::names::{KnownNames, parts, spelling_among};
use crate::engine::own_tables;
use crate::error::{Explained, did_you_mean};
use crate::job::lock;
use crate::sources::{self, ReadOptions};
use crate::syntax::Table;

struct Opener<'a, 'b> {
    binder: &'a Binder<'b>,
    known: KnownNames,
    /// The names that `WITH` defines.
    defined: Vec<String>,
}

impl VisitorMut for Opener<'_, '_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        self.defined.extend(
            query.with.iter().flat_map(|with| &with.cte_tables).map(|table| table.alias.name.value.clone()),
        );
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        let span = factor.span();
        self.open(factor).at(span).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> ControlFlow<Self::Break> {
        if let ast::Statement::Insert(ast::Insert { table: ast::TableObject::TableName(name), .. }) =
            statement
        {
            self.binder.match_table_name(name);
        }
        ControlFlow::Continue(())
    }
}

impl Opener<'_, '_> {
    fn open(&mut self, factor: &mut TableFactor) -> Result<()> {
        if let Some(path) = Table::path(factor).map(|path| path.value.clone()) {
            self.binder.open_files(factor, vec![path], ReadOptions::default())?;
        }
        self.binder.open_own(factor)?;
        self.binder.open_attached(factor)?;
        self.binder.open_function(factor)?;
        let TableFactor::Table { name, args: None, .. } = factor else {
            return Ok(());
        };
        if let [ObjectNamePart::Identifier(name)] = &mut name.0[..]
            && let Some(defined) = spelling_among(name, &self.defined)
        {
            name.value = defined;
            return Ok(());
        }
        self.binder.match_table_name(name);
        self.known.add_table(
            self.binder.named_table(&object_name_to_table_reference(name.clone(), false)?)?.schema(),
        );
        Ok(())
    }
}

impl Binder<'_> {
    /// Rewrites each path and each of our table functions into something that the planner can ask for.
    pub(super) fn open_tables(&self, syntax: &mut impl VisitMut) -> Result<KnownNames> {
        let mut opener = Opener { binder: self, known: KnownNames::default(), defined: Vec::new() };
        syntax.visit(&mut opener).break_value().map_or(Ok(opener.known), Err)
    }

    /// Replaces `factor` with a name for the files. Unless it has an alias, the first file's stem is one.
    pub(super) fn open_files(
        &self,
        factor: &mut TableFactor,
        paths: Vec<String>,
        options: ReadOptions,
    ) -> Result<()> {
        let stem = paths
            .first()
            .and_then(|path| Some(Path::new(path).file_prefix()?.to_string_lossy().into_owned()));
        let known = lock(&self.task.opened)
            .files
            .iter()
            .find(|known| known.0 == paths && known.1 == options)
            .cloned();
        let table = match known {
            Some((.., table)) => table,
            None => {
                let table =
                    Arc::new(sources::open(&paths, &options, &self.task.engine.0.stdin, &self.task.job)?);
                lock(&self.task.opened).files.push((paths.clone(), options, Arc::clone(&table) as _));
                table
            }
        };
        let name = self.keep(&format!("'{}'", paths.join("', '")), table);
        replace(factor, name, None, stem.as_deref().unwrap_or("files"));
        Ok(())
    }

    /// Does nothing to a factor that is not `assay.name`.
    fn open_own(&self, factor: &mut TableFactor) -> Result<()> {
        if let TableFactor::Table { name, args: None, .. } = factor
            && let [ObjectNamePart::Identifier(schema), ObjectNamePart::Identifier(table)] =
                &name.0.clone()[..]
            && schema.value.eq_ignore_ascii_case(own_tables::SCHEMA)
        {
            let kept = self.keep(&name.to_string(), self.task.own_table(&table.value)?);
            replace(factor, kept, None, &table.value);
        }
        Ok(())
    }

    /// Keeps a table for the planner, under a name that plans will show.
    pub(super) fn keep(&self, wanted: &str, table: Arc<dyn TableProvider>) -> String {
        let mut opened = self.opened.borrow_mut();
        let mut names =
            (1..).map(|copy| if copy == 1 { wanted.to_owned() } else { format!("{wanted} #{copy}") });
        let name = names
            .find(|name| opened.get(name).is_none_or(|kept| Arc::ptr_eq(kept, &table)))
            .unwrap_or_default();
        opened.insert(name.clone(), table);
        name
    }

    pub(super) fn named_table(&self, name: &TableReference) -> Result<Arc<dyn TableProvider>> {
        let (kept, full_name) =
            (self.opened.borrow().get(name.table()).cloned(), self.task.full_name(name.clone()));
        if let Some(table) =
            kept.filter(|_| name.schema().is_none()).or_else(|| self.opened.borrow().get(&full_name).cloned())
        {
            return Ok(table);
        }
        let schema = self.task.state.schema_for_ref(name.clone()).ok();
        let found = schema
            .as_ref()
            .map(|schema| futures::executor::block_on(schema.table(name.table())))
            .transpose()?
            .flatten();
        let Some(mut table) = found else {
            let names = schema.map(|schema| schema.table_names()).unwrap_or_default();
            let as_path = || {
                (Path::new(&name.to_string()).exists() || name.table().contains(['/', '.']))
                    .then(|| format!("a path goes in single quotes: '{name}'"))
            };
            return Err(plan_datafusion_err!("there is no table `{name}`")
                .help(as_path().or_else(|| did_you_mean(name.table(), names))));
        };
        let definition = self.task.engine.declared().views.get(&full_name).cloned();
        if let Some(definition) = definition.filter(|_| table.table_type() == TableType::View) {
            // Places in the view's own text would point at nothing in this statement's.
            let planned = self.statement(definition).map_err(crate::Error::from)?;
            let LogicalPlan::Ddl(DdlStatement::CreateView(view)) = planned else {
                return internal_err!("the definition of {name} is not a view");
            };
            table = Arc::new(ViewTable::new(Arc::unwrap_or_clone(view.input), view.definition));
        }
        self.opened.borrow_mut().insert(full_name, Arc::clone(&table));
        Ok(table)
    }

    /// Gives each unquoted part of a table's name the case that the catalog has.
    fn match_table_name(&self, name: &mut ObjectName) {
        let (catalogs, defaults) =
            (self.task.state.catalog_list(), &self.task.state.config_options().catalog);
        let mut parts = parts(name).rev();
        let (table, schema, catalog) = (parts.next(), parts.next(), parts.next());
        let settle = |part: Option<&mut Ident>, names: Vec<String>| {
            let part = part?;
            part.value = spelling_among(part, &names).unwrap_or_else(|| part.value.clone());
            Some(part.value.clone())
        };
        let catalog =
            settle(catalog, catalogs.catalog_names()).unwrap_or_else(|| defaults.default_catalog.clone());
        let schemas = catalogs.catalog(&catalog).map(|catalog| catalog.schema_names()).unwrap_or_default();
        let schema = settle(schema, [schemas, vec!["information_schema".into()]].concat())
            .unwrap_or_else(|| defaults.default_schema.clone());
        let tables = self
            .task
            .state
            .schema_for_ref(TableReference::full(catalog, schema, ""))
            .map(|schema| schema.table_names());
        settle(table, tables.unwrap_or_default());
    }

    pub(super) fn match_dropped_names(&self, statement: &mut ast::Statement) {
        match statement {
            ast::Statement::Drop { names, .. } => {
                names.iter_mut().for_each(|name| self.match_table_name(name))
            }
            ast::Statement::CreateTable(ast::CreateTable { name, .. })
            | ast::Statement::CreateView(ast::CreateView { name, .. }) => {
                self.match_table_name(name);
            }
            _ => {}
        }
    }
}

/// Makes `factor` stand for `name`, with `default_alias` unless it has one.
pub(super) fn replace(
    factor: &mut TableFactor,
    new_name: String,
    new_args: Option<ast::TableFunctionArgs>,
    default_alias: &str,
) {
    if let TableFactor::Table { name, args, alias, .. } = factor {
        let new_name = if new_args.is_some() {
            Ident::with_span(name.span(), new_name)
        } else {
            Ident::with_quote_and_span('"', name.span(), new_name)
        };
        (*name, *args) = (vec![new_name].into(), new_args);
        alias.get_or_insert_with(|| TableAlias {
            explicit: true,
            name: Ident::with_quote('"', default_alias),
            columns: Vec::new(),
            at: None,
        });
    }
}
