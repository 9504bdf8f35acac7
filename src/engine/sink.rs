//! Writes a plan's rows to a file, a folder or a database.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::Ident;

use super::Task;
use super::attached::Located;
use super::bind::spelling_among;
use crate::error::{Explained, suggest};
use crate::live::{Attachment, Cell, Filling, Write};
use crate::sources::{self, Content};
use crate::storage::{Existing, Location, folder_of};
use crate::syntax::{NativeText, Place, Target};
use crate::types::sql_name;
use crate::writers::{FileFormat, FileWriter, FolderWriter, cannot_write};

/// A target that has been found fit to write to.
pub(super) struct Sink {
    kind: Kind,
    existing: Existing,
    may_go_by_position: bool,
}

enum Kind {
    File(String, FileFormat),
    Folder(Location, Vec<Ident>),
    Table(Located, Vec<Ident>),
    Statement(Arc<Attachment>, String),
}

pub(super) fn identity_of_path(path: &str) -> String {
    let full = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path));
    full.map_or(path.into(), |path| format!("{}/", Path::new(&path).components().as_path().display()))
}

impl Sink {
    /// To append to a folder that is known to be fit.
    pub fn of_folder(folder: Location) -> Self {
        Self { kind: Kind::Folder(folder, Vec::new()), existing: Existing::Append, may_go_by_position: false }
    }

    /// For a query, whose columns fill a table as in `INSERT` if they have names of their own.
    pub fn or_by_position(self) -> Self {
        Self { may_go_by_position: true, ..self }
    }

    /// The same text for the same place, or for one inside a folder, text that begins alike.
    pub fn identity(&self) -> String {
        match &self.kind {
            Kind::File(path, _) => identity_of_path(path),
            Kind::Folder(folder, _) => identity_of_path(&folder.to_string()),
            Kind::Table(located, _) => {
                format!("{:?}", (located.source.name(), &located.table.schema, &located.table.name))
            }
            Kind::Statement(source, statement) => format!("{:?}", (source.name(), statement)),
        }
    }
}

impl Task {
    /// `usual` is what becomes of a target that exists, if it does not say.
    pub(super) async fn sink(&self, target: &Target, usual: Existing) -> Result<Sink> {
        let existing = target.existing.unwrap_or(usual);
        let found = async {
            Ok(match target.place.clone() {
                Place::Path { path, partition_by } => {
                    self.job.compute(move || inspect(path, partition_by, existing)).await?
                }
                Place::Table { name, columns } => {
                    let help = "a path goes in single quotes, and a table's name begins with that of an attached database";
                    let source = self.source_of(&name).ok_or_else(|| {
                        plan_datafusion_err!("cannot write to `{name}`").help(Some(help.into()))
                    })?;
                    source.require_writable()?;
                    let located = self.locate(source, &name).await?;
                    let located = if columns.is_empty() { located } else { located.existing()? };
                    let exists = located.absence.is_none();
                    (Kind::Table(located, columns), exists)
                }
                Place::Statement(statement) => match self.native_statement(&statement).await? {
                    (source, statement, params) if params.is_empty() && target.existing.is_none() => {
                        (Kind::Statement(source, statement), false)
                    }
                    _ => {
                        return plan_err!(
                            "this statement takes its values from the rows, and has no params, OVERWRITE or APPEND"
                        );
                    }
                },
            })
        };
        match found.await.at(target.span)? {
            (_, true) if existing == Existing::Refuse => plan_err!("{target} is there already")
                .at(target.span)
                .help(Some("add OVERWRITE or APPEND".into())),
            (kind, _) => Ok(Sink { kind, existing, may_go_by_position: false }),
        }
    }

    pub(super) async fn native_statement(
        &self,
        statement: &NativeText,
    ) -> Result<(Arc<Attachment>, String, Vec<Cell<'static>>)> {
        let (source, statement) = (self.attachment(&statement.source)?, statement.clone());
        source.require_writable().at(statement.source.span)?;
        let (text, params) = self.bind(move |binder| binder.native_statement(&statement)).await?;
        Ok((source, text, params))
    }

    /// Gives the number of rows written.
    pub(super) async fn write(&self, sink: Sink, plan: LogicalPlan) -> Result<u64> {
        let Sink { kind, existing, may_go_by_position } = sink;
        let (source, write) = match kind {
            Kind::File(path, format) => return self.write_file(&path, format, existing, plan).await,
            Kind::Folder(folder, keys) => return self.write_folder(folder, &keys, existing, plan).await,
            Kind::Statement(source, statement) => {
                let (schema, batches) = self.query(plan).await?.into_parts();
                (source, Write::EachRow { statement, schema, batches })
            }
            Kind::Table(Located { source, table, absence }, columns) => {
                let (schema, batches) = self.query(plan).await?.into_parts();
                let filling = match &columns[..] {
                    [] if may_go_by_position => Filling::Matching,
                    [] => Filling::Named(schema.fields().iter().map(|field| field.name().clone()).collect()),
                    _ => Filling::Named(columns.into_iter().map(|name| name.value).collect()),
                };
                let replaces = existing == Existing::Overwrite;
                (
                    source,
                    if absence.is_some() {
                        Write::Create { table, schema, batches }
                    } else {
                        Write::Insert { table, filling, replaces, schema, batches }
                    },
                )
            }
        };
        source.write(write).await
    }

    pub(super) async fn write_file(
        &self,
        path: &str,
        format: FileFormat,
        existing: Existing,
        mut plan: LogicalPlan,
    ) -> Result<u64> {
        // Appending is rewriting, so those who append in one folder take turns.
        let (turn, old_path) = (self.job.clone(), Path::new(path).to_owned());
        let folder = folder_of(&old_path).to_owned();
        let take_turn = move || {
            Ok(std::fs::create_dir_all(&folder)
                .and_then(|()| File::open(folder))
                .and_then(|folder| folder.lock().map(|()| folder))?)
        };
        let turn = if existing == Existing::Append { Some(turn.compute(take_turn).await?) } else { None };
        let continues = turn.is_some() && old_path.is_file();
        let mut old_rows = 0;
        if continues && format == FileFormat::Parquet {
            let (job, old_path) = (Arc::clone(&self.job), old_path.clone());
            let old = self.job.compute(move || {
                sources::open_parquet("old", vec![Content::at(&Location::Local(old_path))?], &job)
            });
            let old = old.await?;
            old_rows = old.rows().unwrap_or(0);
            plan =
                after_old_rows(old, plan).map_err(|error| cannot_write(path, &crate::Error::from(error)))?;
        }
        let (mut rows, mut count) = (self.query(plan).await?, 0);
        let mut file = FileWriter::create(&old_path, format, rows.schema(), false)?;
        if continues && format != FileFormat::Parquet {
            file.continue_from(&old_path)?;
        }
        while let Some(batch) = rows.next().await? {
            file.write(&batch)?;
            count += batch.num_rows() as u64;
        }
        file.commit(existing != Existing::Refuse)?;
        Ok(count - old_rows)
    }

    async fn write_folder(
        &self,
        folder: Location,
        keys: &[Ident],
        existing: Existing,
        plan: LogicalPlan,
    ) -> Result<u64> {
        let names: Vec<String> = plan.schema().fields().iter().map(|field| field.name().clone()).collect();
        let place = |key: &Ident| {
            let spelt = spelling_among(key, &names).unwrap_or(key.value.clone());
            let absent = || {
                plan_datafusion_err!("there is no column `{}`", key.value)
                    .at(key.span)
                    .help(suggest(&key.value, "columns", &names))
            };
            names.iter().position(|name| *name == spelt).ok_or_else(absent)
        };
        let keys: Vec<usize> =
            keys.iter().map(place).collect::<Result<indexmap::IndexSet<_>>>()?.into_iter().collect();
        if keys.len() == names.len() {
            return plan_err!("PARTITION BY leaves no column for the files");
        }
        let order: Vec<_> = keys
            .iter()
            .map(|&key| Expr::Column(plan.schema().qualified_field(key).into()).sort(true, false))
            .collect();
        let plan =
            if order.is_empty() { plan } else { LogicalPlanBuilder::from(plan).sort(order)?.build()? };
        let (name, mut rows, mut count) = (folder.to_string(), self.query(plan).await?, 0);
        let failed = |error| cannot_write(&name, &crate::Error::from(error));
        let mut writer = FolderWriter::create(folder, rows.schema(), keys).map_err(failed)?;
        while let Some(batch) = rows.next().await? {
            writer.write(&batch).map_err(failed)?;
            count += batch.num_rows() as u64;
        }
        Ok(writer.finish(existing).map_err(failed).map(|()| count)?)
    }
}

pub(super) fn is_folder(path: &str, partition_by: &[Ident]) -> bool {
    path.ends_with('/') || !partition_by.is_empty() || Path::new(path).is_dir()
}

/// What a path is, and whether something is there.
fn inspect(path: String, partition_by: Vec<Ident>, existing: Existing) -> Result<(Kind, bool)> {
    let location = Location::parse(&path).map_err(|error| cannot_write(&path, &error))?;
    let is_file = location.is_file().map_err(|error| cannot_write(&path, &error))?;
    if !is_folder(&path, &partition_by) {
        let format = FileFormat::of_path(Path::new(&path))
            .map_err(Into::into)
            .help(Some("a folder ends with /".into()))?;
        return match location {
            _ if existing == Existing::Append && format == FileFormat::Json => {
                plan_err!("a JSON array cannot be appended to; write .jsonl")
            }
            _ if existing == Existing::Append && format == FileFormat::Arrow => {
                plan_err!("an Arrow stream cannot be appended to; write .parquet")
            }
            Location::Cloud(_) if existing == Existing::Append => {
                plan_err!("an object cannot be appended to; write a folder, which ends with /")
            }
            Location::Cloud(_) => Ok((Kind::File(path, format), is_file)),
            Location::Local(path) => Ok((Kind::File(path.to_string_lossy().into(), format), is_file)),
        };
    }
    let files = location.files().map_err(|error| cannot_write(&path, &error))?;
    // Overwriting removes them all, and appending beside a table format's log would not add to its table.
    let is_foreign = |(below, size): &&(String, u64)| {
        let is_marker = *size == 0 || below.ends_with(".crc") || below.contains(crate::storage::DRAFT_PREFIX);
        !is_marker && (!below.ends_with(".parquet") || below.split('/').any(sources::is_hidden))
    };
    match files.iter().find(is_foreign) {
        _ if is_file => plan_err!("'{path}' is a file, and not a folder"),
        Some((below, _)) => plan_err!("'{path}' is not only a folder of Parquet files: it has '{below}'"),
        None => Ok((Kind::Folder(location, partition_by), !files.is_empty())),
    }
}

/// The rows of a Parquet file, and then the new ones, which must have the same columns.
fn after_old_rows(old: sources::FileTable, new: LogicalPlan) -> Result<LogicalPlan> {
    let old =
        LogicalPlanBuilder::scan("old", datafusion::datasource::provider_as_source(Arc::new(old)), None)?;
    let columns = |schema: &datafusion::common::DFSchema| {
        let mut columns: Vec<String> = schema
            .fields()
            .iter()
            .map(|field| format!("{} {}", field.name(), sql_name(field.data_type())))
            .collect();
        columns.sort();
        columns
    };
    let (had, has) = (columns(old.schema()), columns(new.schema()));
    if had != has {
        let only = |these: &[String], those: &[String]| {
            Vec::from_iter(these.iter().filter(|column| !those.contains(column)).map(String::as_str))
                .join(", ")
        };
        return plan_err!(
            "the columns differ: only the file has ({}), and only the new rows ({})",
            only(&had, &has),
            only(&has, &had)
        );
    }
    let in_order: Vec<Expr> =
        old.schema().fields().iter().map(|field| datafusion::prelude::ident(field.name())).collect();
    old.union(LogicalPlanBuilder::from(new).project(in_order)?.build()?)?.build()
}
