//! Files as executors read them. The client has listed them and settled their types, and executors open
//! their own pieces, with their own credentials.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use datafusion::physical_plan::ExecutionPlan;
use futures::{FutureExt, StreamExt};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::content::{Address, END_BYTES};
use super::table::{Origin, Part};
use super::text::csv::CsvFile;
use super::text::json::JsonFile;
use super::{
    Content, DataFile, FileScanExec, FileTable, Format, Listed, Piece, STORED_RESULTS, ipc, parquet,
    with_name,
};
use crate::cluster::{Plan, Running, Site, Step, StepExec, pack, pack_arrays, unpack, unpack_arrays};
use crate::job::Job;

/// Some pieces of a file, as another machine can open them.
#[derive(Serialize, Deserialize)]
pub(super) struct Recipe {
    address: Address,
    reader: Reader,
    pieces: Vec<usize>,
}

/// Text goes with what the survey found.
#[derive(Serialize, Deserialize)]
pub(super) enum Reader {
    Parquet,
    Arrow,
    Csv(Box<CsvFile>),
    Json(Box<JsonFile>),
}

impl Recipe {
    /// `None` for bytes that only this machine has.
    pub fn new(content: &Content, reader: Reader, pieces: impl IntoIterator<Item = usize>) -> Option<Self> {
        Some(Self { address: content.address()?, reader, pieces: pieces.into_iter().collect() })
    }
}

#[derive(Serialize, Deserialize)]
struct FileOrder {
    recipe: Recipe,
    origins: Vec<Source>,
}

/// An [`Origin`], with its constant as bytes.
#[derive(Serialize, Deserialize)]
enum Source {
    Absent,
    Stored(usize),
    Constant(Vec<u8>),
}

impl FileOrder {
    fn new(pieces: &[Piece], columns: &[usize]) -> Option<Self> {
        let (part, pieces) = (&pieces[0].0, Vec::from_iter(pieces.iter().map(|(_, piece)| *piece)));
        let source = |&column: &usize| {
            Some(match part.origin(column) {
                Origin::Absent => Source::Absent,
                Origin::Stored(at) => Source::Stored(*at),
                Origin::Constant(value) => Source::Constant(pack_arrays(&[value.to_array().ok()?]).ok()?),
            })
        };
        Some(Self {
            recipe: part.file.recipe(&pieces)?,
            origins: columns.iter().map(source).collect::<Option<_>>()?,
        })
    }

    fn open(self, content: &Content, job: &Job) -> Result<Vec<Piece>> {
        let content =
            if self.recipe.address.is_compressed { content.decompressed(job)? } else { content.clone() };
        let name = content.name().to_owned();
        let file: Arc<dyn DataFile> = match self.recipe.reader {
            Reader::Parquet => Arc::new(parquet::ParquetFile::open(&content)?),
            Reader::Arrow => Arc::new(ipc::ArrowFile::open(&content)?),
            Reader::Csv(file) => Arc::new(file.reading(content)),
            Reader::Json(file) => Arc::new(file.reading(content)),
        };
        let origin = |source| {
            Ok(match source {
                Source::Absent => Origin::Absent,
                Source::Stored(at) => Origin::Stored(at),
                Source::Constant(bytes) => {
                    Origin::Constant(ScalarValue::try_from_array(&unpack_arrays(&bytes)?[0], 0)?)
                }
            })
        };
        let part = Arc::new(Part {
            name,
            file,
            origins: self.origins.into_iter().map(origin).collect::<Result<_>>()?,
        });
        Ok(self.recipe.pieces.into_iter().map(|piece| (Arc::clone(&part), piece)).collect())
    }
}

#[derive(Serialize, Deserialize)]
struct Scan {
    name: String,
    format: Format,
}

#[typetag::serde]
impl Step for Scan {
    fn run(self: Box<Self>, site: Site) -> Running {
        async move {
            let (job, order) = (Arc::clone(&site.job), site.order);
            let open = move || {
                let files: Vec<FileOrder> = unpack(&order)?;
                let mut contents: Vec<Content> =
                    files.iter().map(|file| file.recipe.address.content()).collect::<Result<_>>()?;
                let is_parquet = |(_, file): &(_, &FileOrder)| matches!(file.recipe.reader, Reader::Parquet);
                let with_footers =
                    contents.iter_mut().zip(&files).filter(is_parquet).map(|(content, _)| content);
                // If one cannot be had, the error comes as it is opened, with its name.
                drop(Content::fetch_ends(with_footers, END_BYTES));
                let open =
                    |(file, content): (FileOrder, Content)| with_name(&content, || file.open(&content, &job));
                files.into_par_iter().zip(contents).map(open).collect::<Result<Vec<_>>>()
            };
            let (pieces, columns) =
                (site.job.compute(open).await?.concat(), (0..site.schema.fields().len()).collect());
            let table =
                FileTable { name: self.name, format: self.format, schema: site.schema, parts: Vec::new() };
            Ok(FileScanExec::new(&table, pieces, columns, 1, site.job)?.execute(0, site.context)?.boxed())
        }
        .boxed()
    }
}

impl FileScanExec {
    /// The same rows in the same partitions, if executors can read the files.
    pub fn on_cluster(&self) -> Result<Option<Plan>> {
        let order = |stretch: &std::ops::Range<usize>| {
            let files = self.pieces[stretch.clone()].chunk_by(|a, b| Arc::ptr_eq(&a.0, &b.0));
            files.map(|pieces| FileOrder::new(pieces, &self.columns)).collect::<Option<Vec<_>>>()
        };
        let orders: Option<Vec<_>> = self.stretches.iter().map(order).collect();
        let Some(orders) = orders.filter(|_| self.name != STORED_RESULTS) else { return Ok(None) };
        let (orders, scan) = (
            orders.iter().map(pack).collect::<Result<_>>()?,
            Scan { name: self.name.clone(), format: self.format },
        );
        let label = format!("read {}", self.description());
        Ok(Some(StepExec::with_orders(&label, &scan, orders, Vec::new())?.giving(self.schema()).plan()))
    }

    pub fn table_name(&self) -> &str {
        &self.name
    }
}

/// The size of a table of files that executors can read.
fn bytes_for_cluster(scan: &TableScan) -> Option<u64> {
    let table = source_as_provider(&scan.source).ok()?;
    let table = (table.as_ref() as &dyn Any)
        .downcast_ref::<FileTable>()
        .filter(|table| table.name != STORED_RESULTS)?;
    table.parts.iter().map(|part| Some(part.file.recipe(&[])?.address.len)).sum()
}

/// The size of the files in a plan that executors can read.
pub fn bytes_on_cluster(plan: &LogicalPlan) -> Result<u64> {
    let mut bytes = 0;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            bytes += bytes_for_cluster(scan).unwrap_or(0);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(bytes)
}

/// Whether executors can read all of a plan, and would get the same rows each time.
pub fn can_be_reread(plan: &LogicalPlan) -> bool {
    let stands_in_the_way = |node: &LogicalPlan| {
        let is_steady = match node {
            LogicalPlan::TableScan(scan) => scan.fetch.is_none() && bytes_for_cluster(scan).is_some(),
            LogicalPlan::Extension(own) => own.node.name() == "Lookup",
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => true,
            LogicalPlan::Union(_) | LogicalPlan::Join(_) | LogicalPlan::Values(_) => true,
            // Some aggregates depend on the order of their rows.
            LogicalPlan::Aggregate(groups) => groups.aggr_expr.is_empty(),
            _ => false,
        };
        Ok(!is_steady || node.expressions().iter().any(|expr| expr.is_volatile()))
    };
    !plan.exists(stands_in_the_way).unwrap_or(true)
}

/// A [`Listed`], as another machine can open it.
#[derive(Serialize, Deserialize)]
pub struct SentFile {
    address: Address,
    below: String,
    format: Option<Format>,
}

impl SentFile {
    /// `None` for a file of a Delta or Iceberg table, and for bytes that only this machine has.
    pub fn new(file: &Listed) -> Option<Self> {
        let address = file.content.address().filter(|_| file.managed.is_none())?;
        Some(Self { address, below: file.below.clone(), format: file.format })
    }

    pub fn listed(self) -> Result<Listed> {
        Ok(Listed::new(self.address.content()?, self.format, self.below.as_ref()))
    }
}
