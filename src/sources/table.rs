//! Files joined into one table.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use assay_udfs::values::is_text;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::listing::Listed;
use super::widen::{Names, convert, distinct_field_names, usual, widen};
use super::{BATCH_ROWS, Batches, DataFile, FileScanExec, Format, pruning, text};
use crate::job::Job;
use crate::limits;
use crate::plans::batch_of;
use crate::types::sql_name;

const FILE_COLUMN: &str = "_file";

/// Where one file gets one of the table's columns from.
#[derive(Debug, Clone)]
pub(super) enum Origin {
    Absent,
    Stored(usize),
    Constant(ScalarValue),
}

impl Origin {
    /// The file's own columns behind these, in rising order.
    pub fn stored<'a>(origins: impl Iterator<Item = &'a Self>) -> Vec<usize> {
        let stored = |origin: &Self| if let Self::Stored(at) = origin { Some(*at) } else { None };
        let mut stored: Vec<usize> = origins.filter_map(stored).collect();
        stored.sort_unstable();
        stored.dedup();
        stored
    }

    /// The column for a batch of the file's `stored` columns.
    pub fn values(
        &self,
        batch: &RecordBatch,
        stored: &[usize],
        field: &Field,
        convert: impl FnOnce(&ArrayRef) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        match self {
            Self::Absent => Ok(new_null_array(field.data_type(), batch.num_rows())),
            Self::Constant(value) => value.to_array_of_size(batch.num_rows()),
            Self::Stored(at) => convert(batch.column(stored.partition_point(|other| other < at))),
        }
    }
}

/// A file, and the number of one of its pieces.
pub type Piece = (Arc<Part>, usize);

#[derive(Debug)]
pub struct Part {
    pub(super) name: String,
    pub(super) file: Arc<dyn DataFile>,
    /// For each column of the table. It may stop short of those that are absent.
    pub(super) origins: Vec<Origin>,
}

#[derive(Debug)]
pub struct FileTable {
    pub(super) name: String,
    pub(super) format: Format,
    pub(super) schema: SchemaRef,
    pub(super) parts: Vec<Arc<Part>>,
}

impl FileTable {
    pub(super) fn new(
        name: String,
        format: Format,
        listed: Vec<Listed>,
        files: Vec<Arc<dyn DataFile>>,
        origin: bool,
        job: &Job,
    ) -> Result<Self> {
        let mut columns = Columns::default();
        let mut parts = Vec::with_capacity(files.len());
        for (listed, file) in listed.iter().zip(files) {
            let name = listed.content.name().to_owned();
            parts.push(Part { origins: columns.add_stored(&name, file.as_ref(), job)?, name, file });
        }
        columns.note_absent(&parts, job);
        for (key, values) in text::partition_columns(&listed)? {
            columns.add_constant(&key, &values, &mut parts)?;
        }
        if origin {
            let names = arrow::array::StringViewArray::from_iter_values(parts.iter().map(|part| &part.name));
            columns.add_constant(FILE_COLUMN, &(Arc::new(names) as _), &mut parts)?;
        }
        match columns.fields.len() {
            0 => plan_err!("'{name}' is empty: it has no columns"),
            count if count > limits::COLUMNS => {
                plan_err!("'{name}' has {count} columns, and the limit is {}", limits::COLUMNS)
            }
            _ => {
                let parts = parts.into_iter().map(Arc::new).collect();
                Ok(Self { name, format, schema: Arc::new(Schema::new(columns.fields)), parts })
            }
        }
    }

    /// Whether its types were worked out from text, and not stated by its files.
    pub fn has_inferred_types(&self) -> bool {
        !matches!(self.format, Format::Parquet | Format::Arrow)
    }

    pub fn has_bare_values(&self) -> bool {
        self.parts.iter().any(|part| part.file.has_bare_values())
    }

    pub fn pieces(&self) -> Vec<Piece> {
        self.parts
            .iter()
            .flat_map(|part| (0..part.file.pieces()).map(|piece| (Arc::clone(part), piece)))
            .collect()
    }

    /// All the columns of a piece, apart from any plan.
    pub fn read(&self, (part, piece): &Piece) -> Result<Batches> {
        part.read(*piece, &(0..self.schema.fields().len()).collect(), &self.schema)
    }

    /// If they are known without reading.
    pub fn rows(&self) -> Option<u64> {
        self.parts.iter().flat_map(|part| (0..part.file.pieces()).map(|piece| part.file.rows(piece))).sum()
    }
}

pub fn files_read_by(plan: &LogicalPlan) -> Result<Vec<String>> {
    let mut files = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(table) = source_as_provider(&scan.source)
            && let Some(table) = (table.as_ref() as &dyn std::any::Any).downcast_ref::<FileTable>()
        {
            files.extend(table.parts.iter().map(|part| part.name.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(files)
}

/// The table's columns, as its files are added.
#[derive(Default)]
struct Columns {
    names: Names,
    fields: Vec<Field>,
}

impl Columns {
    fn add_stored(&mut self, file_name: &str, file: &dyn DataFile, job: &Job) -> Result<Vec<Origin>> {
        let stored = file.fields();
        let names = distinct_field_names(stored);
        let places = self.names.place(names.iter());
        let mut origins = vec![Origin::Absent; self.names.len()];
        for (at, ((field, name), place)) in stored.iter().zip(names).zip(places).enumerate() {
            origins[place] = Origin::Stored(at);
            let Some(known) = self.fields.get_mut(place) else {
                self.fields
                    .push(field.as_ref().clone().with_name(name).with_data_type(usual(field.data_type())));
                continue;
            };
            known.set_nullable(known.is_nullable() || field.is_nullable());
            let (before, here) = (known.data_type(), &usual(field.data_type()));
            if before == here {
                continue;
            }
            let clash = format!(
                "`{name}` is {} in '{file_name}' but {} in earlier files",
                sql_name(here),
                sql_name(before)
            );
            let Some(wide) = widen(before, here) else {
                return plan_err!("{clash}");
            };
            if is_text(&wide) && ![before, here].contains(&&DataType::Null) {
                job.notice(format!("{clash}, so it is read as text"));
            }
            known.set_data_type(wide);
        }
        Ok(origins)
    }

    fn note_absent(&mut self, parts: &[Part], job: &Job) {
        for (column, field) in self.fields.iter_mut().enumerate() {
            let mut lacking = parts
                .iter()
                .filter(|part| matches!(part.origin(column), Origin::Absent) && part.file.pieces() > 0);
            if let Some(first) = lacking.next() {
                field.set_nullable(true);
                job.notice(format!(
                    "{} file(s), such as '{}', have no column `{}`: it is NULL there",
                    1 + lacking.count(),
                    first.name,
                    field.name()
                ));
            }
        }
    }

    /// Adds a column with one value for each file. A column that the files store comes first.
    fn add_constant(&mut self, name: &str, values: &ArrayRef, parts: &mut [Part]) -> Result<()> {
        let place = self.names.place([name.to_owned()].iter())[0];
        if place == self.fields.len() {
            self.fields.push(Field::new(name, values.data_type().clone(), true));
        }
        for (at, part) in parts.iter_mut().enumerate() {
            part.origins.resize(self.fields.len(), Origin::Absent);
            if matches!(part.origins[place], Origin::Absent) {
                let value =
                    ScalarValue::try_from_array(values, at)?.cast_to(self.fields[place].data_type())?;
                part.origins[place] = Origin::Constant(value);
            }
        }
        Ok(())
    }
}

impl Part {
    pub(super) fn origin(&self, column: usize) -> &Origin {
        self.origins.get(column).unwrap_or(&Origin::Absent)
    }

    /// The file's own columns behind some of the table's, in rising order.
    pub fn stored(&self, columns: &[usize]) -> Vec<usize> {
        Origin::stored(columns.iter().map(|&column| self.origin(column)))
    }

    /// Reads the table's `columns` from one piece, as batches of `schema`.
    pub fn read(
        self: &Arc<Self>,
        piece: usize,
        columns: &Arc<[usize]>,
        schema: &SchemaRef,
    ) -> Result<Batches> {
        let stored = self.stored(columns);
        let batches = match self.file.rows(piece) {
            Some(rows) if stored.is_empty() => Box::new((0..rows).step_by(BATCH_ROWS).map(move |start| {
                batch_of(&Arc::new(Schema::empty()), Vec::new(), BATCH_ROWS.min((rows - start) as usize))
            })),
            _ => Arc::clone(&self.file).read(piece, &stored)?,
        };
        let (part, columns, schema) = (Arc::clone(self), Arc::clone(columns), Arc::clone(schema));
        Ok(Box::new(batches.map(move |batch| {
            let batch = batch?;
            let array = |(&column, field): (&usize, &FieldRef)| {
                part.origin(column).values(&batch, &stored, field, |array| convert(array, field))
            };
            batch_of(
                &schema,
                columns.iter().zip(schema.fields()).map(array).collect::<Result<_>>()?,
                batch.num_rows(),
            )
        })))
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let pieces = pruning::pieces_to_read(self, filters, session);
        // With one partition, LIMIT gives the first rows.
        let partitions = if limit.is_some() { 1 } else { session.config().target_partitions() };
        Ok(Arc::new(FileScanExec::new(self, pieces, columns, partitions, Job::of(session.config())?)?))
    }
}
