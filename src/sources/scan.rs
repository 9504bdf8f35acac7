//! The operator that reads files.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::SchedulingType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use futures::StreamExt;

use super::table::Piece;
use super::{Batches, FileTable, Format, in_batches, in_file};
use crate::job::{Job, without_panic};
use crate::plans;

/// Below this many rows in a piece, opening it once for each column costs more than it saves.
const ROWS_WORTH_A_PASS: u64 = 10_000;

/// Reads pieces in order. Each partition has a stretch of them, so the partitions in turn give
/// the rows in the order of the files.
#[derive(Debug, Clone)]
pub struct FileScanExec {
    pub(super) name: String,
    pub(super) format: Format,
    pub(super) pieces: Arc<[Piece]>,
    pub(super) stretches: Arc<[Range<usize>]>,
    table_schema: SchemaRef,
    pub(super) columns: Arc<[usize]>,
    properties: Arc<PlanProperties>,
    job: Arc<Job>,
}

impl FileScanExec {
    pub(super) fn new(
        table: &FileTable,
        pieces: Vec<Piece>,
        columns: Vec<usize>,
        partitions: usize,
        job: Arc<Job>,
    ) -> Result<Self> {
        let sizes: Vec<u64> =
            pieces.iter().map(|(part, piece)| part.file.bytes(*piece, &part.stored(&columns))).collect();
        job.progress.expect(sizes.iter().sum());
        let stretches = split_evenly(&sizes, partitions);
        Ok(Self {
            name: table.name.clone(),
            format: table.format,
            properties: properties(&table.schema, &columns, stretches.len())?,
            pieces: pieces.into(),
            stretches: stretches.into(),
            table_schema: Arc::clone(&table.schema),
            columns: columns.into(),
            job,
        })
    }

    /// One scan for each column, if reading them apart costs no more than reading them together.
    pub fn by_column(&self) -> Result<Option<Vec<Arc<dyn ExecutionPlan>>>> {
        let rows_per_piece = self.rows().unwrap_or(0) / self.pieces.len().max(1) as u64;
        if self.format != Format::Parquet || rows_per_piece < ROWS_WORTH_A_PASS {
            return Ok(None);
        }
        (0..self.columns.len())
            .map(|at| Ok(Arc::new(self.only(&[at])?) as _))
            .collect::<Result<_>>()
            .map(Some)
    }

    /// With only those of its columns.
    pub fn only(&self, places: &[usize]) -> Result<Self> {
        let columns: Arc<[usize]> = places.iter().map(|&at| self.columns[at]).collect();
        Ok(Self {
            properties: properties(&self.table_schema, &columns, self.stretches.len())?,
            columns,
            ..self.clone()
        })
    }

    pub(super) fn description(&self) -> String {
        let schema = self.schema();
        let columns: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let (name, format, pieces) = (&self.name, self.format.name(), self.pieces.len());
        format!("'{name}', format={format}, pieces={pieces}, columns=[{}]", columns.join(", "))
    }

    /// If they are known without reading.
    pub fn rows_by_partition(&self) -> Option<Vec<usize>> {
        let rows = |(part, piece): &Piece| Some(part.file.rows(*piece)? as usize);
        self.stretches.iter().map(|stretch| self.pieces[stretch.clone()].iter().map(rows).sum()).collect()
    }

    fn rows(&self) -> Option<u64> {
        self.pieces.iter().map(|(part, piece)| part.file.rows(*piece)).sum()
    }

    fn read(&self, (part, piece): &Piece) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
        let opened = without_panic(|| part.read(*piece, &self.columns, &self.schema()));
        let mut batches: Batches = opened.unwrap_or_else(|error| in_batches(Err(error)));
        let (bytes, rows) = (part.file.bytes(*piece, &part.stored(&self.columns)), part.file.rows(*piece));
        let (part, job, mut has_failed) = (Arc::clone(part), Arc::clone(&self.job), false);
        std::iter::from_fn(move || {
            if has_failed {
                return None;
            }
            let batch = without_panic(|| batches.next().transpose())
                .map_err(|error| in_file(&part.name, error))
                .transpose();
            match (&batch, rows) {
                (Some(Ok(batch)), Some(rows @ 1..)) => job
                    .progress
                    .advance((u128::from(bytes) * batch.num_rows() as u128 / u128::from(rows)) as u64),
                (None, None) => job.progress.advance(bytes),
                (batch, _) => has_failed = matches!(batch, Some(Err(_))),
            }
            batch
        })
    }
}

fn properties(table: &SchemaRef, columns: &[usize], partitions: usize) -> Result<Arc<PlanProperties>> {
    let properties = plans::properties(Arc::new(table.project(columns)?), partitions);
    Ok(Arc::new(Arc::unwrap_or_clone(properties).with_scheduling_type(SchedulingType::Cooperative)))
}

/// At least one stretch and at most `wanted`, of about equal size.
pub fn split_evenly(sizes: &[u64], wanted: usize) -> Vec<Range<usize>> {
    let total: u64 = sizes.iter().map(|size| size + 1).sum();
    let (mut stretches, mut before, mut last_share) = (vec![0..0; 1], 0, None);
    for (piece, size) in sizes.iter().map(|size| size + 1).enumerate() {
        let share = u128::from(before + size / 2) * wanted as u128 / u128::from(total);
        match stretches.last_mut() {
            Some(stretch) if last_share.is_none_or(|last| last == share) => stretch.end = piece + 1,
            _ => stretches.push(piece..piece + 1),
        }
        (before, last_share) = (before + size, Some(share));
    }
    stretches
}

impl DisplayAs for FileScanExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "FileScanExec: {}", self.description())
    }
}

impl ExecutionPlan for FileScanExec {
    plans::operator_basics!("FileScanExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// Only for choosing the side of a join: with exact figures, queries would skip the scan.
    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows = self.rows().map_or(Precision::Absent, |rows| Precision::Inexact(rows as usize));
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let scan = self.clone();
        let batches = self.stretches[partition].clone().flat_map(move |piece| scan.read(&scan.pieces[piece]));
        // Reading never waits, so it gives way after each batch to let a cancellation through.
        let batches = futures::stream::iter(batches).then(|batch| async {
            tokio::task::yield_now().await;
            batch
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
