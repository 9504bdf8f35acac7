//! Results as text for people.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use assay_udfs::values::spellings;
use datafusion::common::Result;
use nu_ansi_term::Style;

use super::grid::{Cell, Fit, Grid};
use super::{printable, profile, results};
use crate::compare::Comparison;
use crate::error::Error;
use crate::results::results_schema;

/// The width of a profile or a run's results where there is no terminal to measure.
const USUAL_WIDTH: usize = 100;

/// What rows are, by their columns.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Profile,
    Results,
    Plans,
    Table,
}

impl Layout {
    pub fn of(schema: &Schema) -> Result<Self> {
        let columns = |schema: &Schema| {
            Vec::from_iter(
                schema.fields().iter().map(|field| (field.name().clone(), field.data_type().clone())),
            )
        };
        let known = [
            (Self::Profile, assay_udfs::profile::schema()),
            (Self::Results, results_schema()?),
            (Self::Plans, datafusion::logical_expr::LogicalPlan::explain_schema()),
        ];
        Ok(known
            .into_iter()
            .find(|(_, known)| columns(known) == columns(schema))
            .map_or(Self::Table, |(layout, _)| layout))
    }
}

/// How to show results as text. The default suits a file: no colour, and no value cut short.
#[derive(Debug, Clone, Copy, Default)]
pub struct Terminal {
    /// The columns to fit in.
    pub width: Option<usize>,
    /// Whether to use ANSI colours.
    pub colour: bool,
}

impl Terminal {
    /// A table of the rows. Profiles and the results of `RUN` have layouts of their own.
    pub fn render(&self, batch: &RecordBatch) -> Result<String, Error> {
        let usual = Self { width: self.width.or(Some(USUAL_WIDTH)), ..*self };
        Ok(match Layout::of(batch.schema_ref())? {
            Layout::Profile => profile::render(batch, &usual)?,
            Layout::Results => results::render(batch, self)?,
            Layout::Plans => self.plans(batch)?,
            Layout::Table => self.table(batch)?,
        })
    }

    /// The figures of a comparison, then `examples`, which are some of its rows.
    pub fn render_comparison(
        &self,
        comparison: &Comparison,
        examples: &RecordBatch,
    ) -> Result<String, Error> {
        Ok(super::comparison::render(
            comparison,
            examples,
            &Self { width: self.width.or(Some(USUAL_WIDTH)), ..*self },
        )?)
    }

    pub(super) fn paint(&self, text: &str, style: Style) -> String {
        if self.colour && !text.is_empty() { style.paint(text).to_string() } else { text.into() }
    }

    fn table(&self, batch: &RecordBatch) -> Result<String> {
        let schema = batch.schema();
        let columns: Vec<_> = batch.columns().iter().map(spellings).collect::<Result<_>>()?;
        let cell = |text: &Option<String>| {
            text.as_ref().map_or_else(|| Cell::new("NULL", Style::new().dimmed()), Cell::plain)
        };
        let fit = |data_type: &DataType| {
            if data_type.is_numeric() {
                Fit::Number
            } else if batch.num_rows() == 1 {
                Fit::Wrap
            } else {
                Fit::Cut
            }
        };
        let mut grid = Grid::new(schema.fields().iter().map(|field| (field.name(), fit(field.data_type()))));
        grid.rows = (0..batch.num_rows())
            .map(|row| columns.iter().map(|column| cell(&column[row])).collect())
            .collect();
        if grid.fits(self) || batch.num_rows() == 0 {
            return Ok(grid.render(self));
        }
        if batch.num_rows() <= 3 {
            // A few wide rows read better turned on their side.
            let mut turned =
                Grid::new([("", Fit::Cut)].into_iter().chain(vec![("", Fit::Wrap); batch.num_rows()]));
            turned.rows = grid
                .columns
                .into_iter()
                .zip(&columns)
                .map(|((name, _), column)| [name].into_iter().chain(column.iter().map(cell)).collect())
                .collect();
            return Ok(turned.render(self));
        }
        // The last column stays, since it is often the one that a query added.
        let mut hidden = Vec::new();
        while !grid.fits(self) && grid.columns.len() > 2 {
            let width = grid.columns.len();
            let gone =
                (width - 1).min(self.width.unwrap_or(USUAL_WIDTH) / 3).min(width - 2).max(1)..width - 1;
            grid.rows.iter_mut().for_each(|row| drop(row.drain(gone.clone())));
            grid.columns.drain(gone.clone());
            hidden.splice(0..0, schema.fields()[gone].iter().map(|field| field.name().as_str()));
        }
        let note = super::grid::cut(
            &printable(&format!("{} more columns: {}", hidden.len(), hidden.join(", "))),
            self.width.unwrap_or(USUAL_WIDTH),
        );
        Ok(format!("{}{}\n", grid.render(self), self.paint(&note, Style::new().dimmed())))
    }

    fn plans(&self, batch: &RecordBatch) -> Result<String> {
        let section = |(title, plan): (Option<String>, Option<String>)| {
            let lines: String =
                plan.unwrap_or_default().lines().map(|line| format!("  {}\n", printable(line))).collect();
            format!("{}\n{lines}", self.paint(&printable(&title.unwrap_or_default()), Style::new().bold()))
        };
        Ok(spellings(batch.column(0))?.into_iter().zip(spellings(batch.column(1))?).map(section).collect())
    }
}

/// A bar for each count, or a dot for none.
pub(super) fn bars(counts: &[f64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let tallest = counts.iter().copied().fold(1.0, f64::max);
    counts
        .iter()
        .map(|&count| if count <= 0.0 { '·' } else { BARS[(count / tallest * 7.0).round() as usize] })
        .collect()
}
