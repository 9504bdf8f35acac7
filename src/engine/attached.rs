//! `ATTACH`, and finding and writing the tables of what is attached.

use std::sync::Arc;

use datafusion::common::{Result, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, Spanned};

use super::Task;
use super::bind::spelling_among;
use crate::error::{Explained, suggest};
use crate::live::{Attachment, Filling, Listing, TableName, Write};
use crate::syntax::{Attach, Table};

/// The first parts of names that mean something already.
const RESERVED: [&str; 4] = ["assay", "datafusion", "information_schema", "public"];

/// Where a name points in an attached source.
pub(super) struct Located {
    pub source: Arc<Attachment>,
    pub table: TableName,
    /// If there is no such table: the error for one who wants to read it.
    pub absence: Option<crate::Error>,
}

impl Located {
    pub fn existing(self) -> Result<Self> {
        self.absence.clone().map_or(Ok(self), |error| Err(error.into()))
    }
}

impl Task {
    pub(super) async fn attach(&self, Attach { url, name, options, replace }: Attach) -> Result<()> {
        let key = name.value.to_lowercase();
        if RESERVED.contains(&key.as_str()) {
            return plan_err!("the name `{}` is reserved", name.value).at(name.span);
        }
        if !replace && self.engine.declared().attached.contains_key(&key) {
            let help = "ATTACH OR REPLACE replaces it".into();
            return plan_err!("`{}` is attached already", name.value).at(name.span).help(Some(help));
        }
        let source =
            Attachment::new(&name.value, &url, options, &self.engine.0.cleanups).await.at(name.span)?;
        self.engine.declared().attached.insert(key, Arc::new(source));
        Ok(())
    }

    pub(super) fn detach(&self, name: &Ident) -> Result<()> {
        self.attachment(name)
            .map(|_| drop(self.engine.declared().attached.shift_remove(&name.value.to_lowercase())))
    }

    pub(super) fn attachment(&self, name: &Ident) -> Result<Arc<Attachment>> {
        let attached = &self.engine.declared().attached;
        attached.get(&name.value.to_lowercase()).cloned().ok_or_else(|| {
            let names: Vec<&str> = attached.values().map(|source| source.name()).collect();
            let help =
                suggest(&name.value, "sources", &names).unwrap_or(format!("write ATTACH 'url' AS {name}"));
            plan_datafusion_err!("nothing is attached as `{}`", name.value).at(name.span).help(Some(help))
        })
    }

    /// The source that a name of several parts begins with.
    pub(super) fn source_of(&self, name: &ObjectName) -> Option<Arc<Attachment>> {
        self.attachment(name.0.first().filter(|_| name.0.len() > 1)?.as_ident()?).ok()
    }

    pub(super) async fn locate(&self, source: Arc<Attachment>, name: &ObjectName) -> Result<Located> {
        let parts: Vec<&Ident> = name.0.iter().skip(1).filter_map(|part| part.as_ident()).collect();
        let (schema, wanted) = match parts[..] {
            [table] => (None, table),
            [schema, table] => (Some(schema), table),
            _ => {
                return plan_err!("{name} has too many parts; a name with a dot in it goes in double quotes");
            }
        };
        let Listing { tables, default_schema } = source.list().await?;
        let in_schema = |schema: &Option<String>| {
            tables.iter().filter(|table| table.schema == *schema).collect::<Vec<_>>()
        };
        let find = |among: &[&TableName]| -> Vec<TableName> {
            let spelt =
                spelling_among(wanted, among.iter().map(|table| &table.name)).unwrap_or(wanted.value.clone());
            among.iter().filter(|table| table.name == spelt).map(|&table| table.clone()).collect()
        };
        let known_schemas: indexmap::IndexSet<&String> =
            tables.iter().filter_map(|table| table.schema.as_ref()).collect();
        let spelt = |schema: &Ident| {
            spelling_among(schema, known_schemas.iter().copied()).unwrap_or(schema.value.clone())
        };
        let home = schema.map(spelt).or(default_schema.clone());
        // Where the source has no schema of its own to start in, a name that only one has will do.
        let among = if home.is_none() { Vec::from_iter(&tables) } else { in_schema(&home) };
        let full = |table: &TableName| {
            [Some(source.name()), table.schema.as_deref(), Some(&table.name)]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(".")
        };
        let (table, absence) = match &find(&among)[..] {
            [one] => (one.clone(), None),
            [first, second, ..] => return plan_err!("{name} could be {} or {}", full(first), full(second)),
            [] => {
                let elsewhere = find(&Vec::from_iter(&tables))
                    .first()
                    .map(|table| format!("did you mean `{}`?", full(table)));
                let names: Vec<&str> = among.iter().map(|table| table.name.as_str()).collect();
                let help = elsewhere.or_else(|| suggest(&wanted.value, "tables", &names));
                let absence = plan_datafusion_err!("there is no table `{name}`").help(help).into();
                (TableName { schema: home, name: wanted.value.clone(), is_view: false }, Some(absence))
            }
        };
        Ok(Located { source, table, absence })
    }

    /// Runs a statement that changes an attached database. False if it is not about one.
    pub(super) async fn change_attached(&self, statement: &ast::Statement) -> Result<bool> {
        let Some(name) = changed_table(statement) else { return Ok(false) };
        let Some(source) = self.source_of(name) else { return Ok(false) };
        source.require_writable().at(name.span())?;
        let located = self.locate(source, name).await.at(name.span())?;
        let rows = async |query: &ast::Query| self.read_table(Table::of_query(Box::new(query.clone()))).await;
        let is_plain =
            |start: String, query: &ast::Query| statement.to_string() == format!("{start} {query}");
        let (source, write) = match statement {
            ast::Statement::Insert(ast::Insert { source: Some(query), columns, .. })
                if is_plain(format!("INSERT INTO {name}{}", column_list(columns)), query) =>
            {
                let Located { source, table, .. } = located.existing().at(name.span())?;
                let names =
                    columns.iter().filter_map(|column| Some(column.0.last()?.as_ident()?.value.clone()));
                let filling =
                    if columns.is_empty() { Filling::ByPosition } else { Filling::Named(names.collect()) };
                let (schema, batches) = rows(query).await?.into_parts();
                (source, Write::Insert { table, filling, replaces: false, schema, batches })
            }
            ast::Statement::CreateTable(ast::CreateTable { query: Some(query), .. })
                if is_plain(format!("CREATE TABLE {name} AS"), query) =>
            {
                if located.absence.is_none() {
                    return plan_err!("there is a table `{name}` already").at(name.span());
                }
                let (schema, batches) = rows(query).await?.into_parts();
                (located.source, Write::Create { table: located.table, schema, batches })
            }
            _ => {
                return not_impl_err!(
                    "an attached database takes only INSERT INTO table [(columns)] query, and CREATE TABLE table AS query"
                );
            }
        };
        source.write(write).await.map(|_| true)
    }
}

fn changed_table(statement: &ast::Statement) -> Option<&ObjectName> {
    fn named(factor: &ast::TableFactor) -> Option<&ObjectName> {
        if let ast::TableFactor::Table { name, .. } = factor { Some(name) } else { None }
    }
    match statement {
        ast::Statement::Insert(ast::Insert { table: ast::TableObject::TableName(name), .. })
        | ast::Statement::CreateTable(ast::CreateTable { name, .. })
        | ast::Statement::CreateView(ast::CreateView { name, .. }) => Some(name),
        ast::Statement::Drop { names, .. } => names.first(),
        ast::Statement::Update(update) => named(&update.table.relation),
        ast::Statement::Delete(delete) => {
            let (ast::FromTable::WithFromKeyword(tables) | ast::FromTable::WithoutKeyword(tables)) =
                &delete.from;
            named(&tables.first()?.relation)
        }
        _ => None,
    }
}

fn column_list(columns: &[ObjectName]) -> String {
    let names: Vec<String> = columns.iter().map(ToString::to_string).collect();
    if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) }
}
