//! A page or a JUnit report, which unlike a file of rows is made when all of them have come.

use std::path::Path;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::common::DataFusionError;

use super::junit;
use super::page::{self, TimeUnitChart};
use super::terminal::Layout;
use crate::compare::{Comparison, Examples};
use crate::error::Error;
use crate::row::Row;

/// A page shows this many rows of a query, and of each kind of difference.
const MOST_ROWS: usize = 1000;
const MOST_EXAMPLES: usize = 200;

/// One self-contained HTML page, or a JUnit report. Social Security and card numbers are masked in both.
pub struct Document {
    is_page: bool,
    title: String,
    batches: Vec<RecordBatch>,
    rows: usize,
    examples: Examples,
    charts: Vec<TimeUnitChart>,
    /// What ended the script early.
    error: Option<String>,
}

impl Document {
    /// `None` unless the path ends with `.html`, or with `.xml` for JUnit.
    pub fn for_path(path: &Path, title: &str) -> Option<Self> {
        match path.extension()?.to_string_lossy().to_lowercase().as_str() {
            "html" | "htm" => Some(Self::page(title)),
            "xml" => Some(Self { is_page: false, ..Self::page(title) }),
            _ => None,
        }
    }

    /// A page with no rows yet.
    pub fn page(title: &str) -> Self {
        let examples = Examples::new(MOST_EXAMPLES);
        Self {
            is_page: true,
            title: title.into(),
            batches: Vec::new(),
            rows: 0,
            examples,
            charts: Vec::new(),
            error: None,
        }
    }

    /// Whether it is a JUnit report, and not a page.
    pub fn is_junit(&self) -> bool {
        !self.is_page
    }

    /// For a JUnit report: a case in error, for what ended the script.
    pub fn add_error(&mut self, error: &Error) {
        self.error = Some(error.to_string());
    }

    /// Adds rows: those of a profile, of runs, of a comparison, or of any query.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        let kept = match Layout::of(batch.schema_ref())? {
            Layout::Profile | Layout::Results => batch.clone(),
            _ if is_of_comparison(batch) => self.examples.pick(batch)?,
            _ => batch.slice(0, batch.num_rows().min(MOST_ROWS.saturating_sub(self.rows))),
        };
        self.rows += batch.num_rows();
        if kept.num_rows() > 0 || self.batches.is_empty() {
            self.batches.push(kept);
        }
        Ok(())
    }

    /// For the page of a profile: the result of `time_unit_chart` for one of its columns.
    pub fn add_time_unit_chart(&mut self, column: &str, unit: &str, chart: &ArrayRef) -> Result<(), Error> {
        let batch = RecordBatch::try_from_iter([("chart", chart.clone())]).map_err(DataFusionError::from)?;
        let counts =
            Row::all(&batch).flat_map(|row| row.entries("chart")).map(|(_, count, _)| count).collect();
        self.charts.push(TimeUnitChart { column: column.into(), unit: unit.into(), counts });
        Ok(())
    }

    /// `comparison` has the figures, if the rows are those of `compare`.
    pub fn render(&self, comparison: Option<&Comparison>) -> Result<String, Error> {
        let none = RecordBatch::new_empty(crate::results::results_schema()?);
        let first = self.batches.first().or(self.error.is_some().then_some(&none));
        let first = first.ok_or_else(|| Error::new("there are no rows for the report"))?;
        let rows = concat_batches(first.schema_ref(), &self.batches).map_err(DataFusionError::from)?;
        match (Layout::of(rows.schema_ref())?, comparison.filter(|_| is_of_comparison(&rows)), self.is_page) {
            (Layout::Results, _, false) => junit::of_results(&rows, self.error.as_deref()),
            (_, Some(comparison), false) => junit::of_comparison(&self.title, comparison),
            (.., false) => Err(Error::new("a JUnit report takes the results of RUN, or a comparison")),
            (Layout::Results, ..) => page::of_results(&self.title, &rows),
            (Layout::Profile, ..) => page::of_profile(&self.title, &rows, &self.charts),
            (_, Some(comparison), _) => page::of_comparison(&self.title, comparison, &rows),
            _ => page::of_table(&self.title, &rows, self.rows),
        }
    }
}

fn is_of_comparison(batch: &RecordBatch) -> bool {
    let schema = batch.schema_ref();
    matches!(&schema.fields()[..], [.., diff, changes] if diff.name() == "diff" && changes.name() == "changes" && changes.data_type().is_nested())
}
