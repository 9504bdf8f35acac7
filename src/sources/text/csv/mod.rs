//! Delimited text, and spreadsheets by way of it.

mod layout;
mod records;
mod rows;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::{Field, Fields, Schema};
use datafusion::common::Result;

use super::decode::decode;
use super::evidence::{Evidence, Rules};
use super::pieces::{self, PIECE_BYTES, Piece, Stop, Surveyed, Surveyor, changed};
use super::reading::{Column, Reading};
use super::{error_field, line_field, xlsx};
use crate::job::Job;
use crate::plans::batch_of;
use crate::sources::content::Content;
use crate::sources::widen::{Names, distinct_names};
use crate::sources::{DataFile, Format, ReadOptions, each_file};
use layout::Layout;
use rows::Rows;

/// A piece of a wide file is larger, to hold enough rows for a batch to be worth making.
const PIECE_BYTES_PER_COLUMN: u64 = 8 << 10;
const LARGEST_PIECE_BYTES: u64 = 16 << 20;

pub fn open(
    contents: &[Content],
    format: Format,
    options: &ReadOptions,
    job: &Job,
) -> Result<Vec<Arc<dyn DataFile>>> {
    let mut rules = Rules::new(options);
    let surveys = each_file(contents, |content| {
        let layout = match format {
            Format::Xlsx => {
                let options = ReadOptions { delimiter: Some(b','), ..options.clone() };
                Layout::find(&xlsx::as_csv(content, &options, job)?, &options, job)?
            }
            _ => Layout::find(&decode(content, options.encoding, job)?, options, job)?,
        };
        Survey::take(layout, &rules, options.collect_bad_rows, job)
    })?;
    rules.allows_decimal_comma = surveys.iter().all(|survey| survey.layout.dialect.delimiter != b',');

    let (mut names, mut table) = (Names::default(), Vec::<(&String, Evidence)>::new());
    let mut places = Vec::new();
    for survey in &surveys {
        places.push(names.place(survey.columns.iter().map(|column| &column.name)));
        for (column, &place) in survey.columns.iter().zip(places.last().into_iter().flatten()) {
            match table.get_mut(place) {
                Some((_, evidence)) => evidence.merge(&column.evidence),
                None => table.push((&column.name, column.evidence.clone())),
            }
        }
    }
    let common_point = Evidence::common_point(table.iter().map(|(_, evidence)| evidence), &rules);
    let reading = |(name, evidence): &(&String, Evidence)| {
        (evidence.settle(name, &rules, common_point, job), evidence.mostly(&rules, common_point))
    };
    let readings: Vec<_> = table.iter().map(reading).collect();

    let rules = Arc::new(rules);
    let file = |(survey, places): (Survey, Vec<usize>)| {
        let readings = places.into_iter().map(|place| readings[place]);
        Arc::new(CsvFile::new(survey, readings, &rules, options)) as _
    };
    Ok(surveys.into_iter().zip(places).map(file).collect())
}

/// What reading one file through showed.
struct Survey {
    layout: Layout,
    pieces: Vec<Piece>,
    columns: Vec<SurveyedColumn>,
}

struct SurveyedColumn {
    name: String,
    cell: usize,
    evidence: Evidence,
}

impl Survey {
    fn take(layout: Layout, rules: &Rules, collect_bad_rows: bool, job: &Job) -> Result<Self> {
        let (width, file) = (layout.names.len(), layout.rows.content.name());
        let mut all = Findings { columns: vec![Evidence::default(); width], ..Findings::default() };
        let is_settled: Vec<AtomicBool> = (0..width).map(|_| AtomicBool::new(false)).collect();
        let keep = |found: Findings| {
            all.columns.iter_mut().zip(&found.columns).for_each(|(all, found)| all.merge(found));
            is_settled.iter().zip(&all.columns).for_each(|(flag, all)| flag.store(all.is_settled(), Relaxed));
            all.bad_rows += found.bad_rows;
            all.last_row = found.last_row.or(all.last_row);
        };
        let piece_bytes = (width as u64 * PIECE_BYTES_PER_COLUMN).clamp(PIECE_BYTES, LARGEST_PIECE_BYTES);
        let surveyor = CsvSurveyor { layout: &layout, rules, collect_bad_rows, is_settled: &is_settled };
        let pieces = pieces::survey(&layout.rows, layout.first_line, piece_bytes, &surveyor, job, keep)?;
        if all.bad_rows > 0 {
            job.notice(format!(
                "'{file}': {} row(s) cannot be read; the column `_error` says why",
                all.bad_rows
            ));
        }
        if let Some(Some(doubt)) = all.last_row {
            job.notice(format!("'{file}': the last row {doubt}; it is kept as a row of data"));
        }
        // A column with no name and no values is only a stray separator.
        let columns = distinct_names(&layout.names).into_iter().zip(all.columns).enumerate();
        let columns = columns
            .filter(|(cell, (_, evidence))| {
                evidence.has_cells || !layout.has_header || !layout.names[*cell].is_empty()
            })
            .map(|(cell, (name, evidence))| SurveyedColumn { name, cell, evidence })
            .collect();
        Ok(Self { layout, pieces, columns })
    }
}

#[derive(Default)]
struct Findings {
    columns: Vec<Evidence>,
    bad_rows: usize,
    /// If there were rows, what makes the last one look like something other than data.
    last_row: Option<Option<&'static str>>,
}

struct CsvSurveyor<'a> {
    layout: &'a Layout,
    rules: &'a Rules,
    collect_bad_rows: bool,
    /// The columns that earlier pieces have shown to be text.
    is_settled: &'a [AtomicBool],
}

impl Surveyor for CsvSurveyor<'_> {
    type Found = Findings;

    fn guess_start(&self, bytes: &[u8]) -> Option<usize> {
        pieces::next_line(bytes)
    }

    fn survey(&self, text: &str, stop: usize, is_last: bool) -> Result<Surveyed<Findings>, Stop> {
        let mut rows = Rows::new(text, self.layout, is_last, self.collect_bad_rows);
        let mut found =
            Findings { columns: vec![Evidence::default(); self.layout.names.len()], ..Findings::default() };
        let mut count = 0;
        while rows.read_some(stop)? > 0 {
            for (column, evidence) in
                found.columns.iter_mut().enumerate().filter(|(at, _)| !self.is_settled[*at].load(Relaxed))
            {
                for cell in rows.cells(column).flatten() {
                    if evidence.is_settled() {
                        break;
                    }
                    evidence.add(&cell, self.rules);
                }
            }
            count += rows.starts.len() as u64;
            found.bad_rows += rows.faults.len();
            found.last_row = Some(rows.doubt_about_last());
        }
        Ok(Surveyed { found, rows: count, end: rows.position() })
    }
}

#[derive(Debug, Clone, Copy)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
enum Output {
    Cell(usize, Reading),
    Fault,
    Line,
}

#[derive(Debug, Clone)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct CsvFile {
    layout: Layout,
    pieces: Vec<Piece>,
    fields: Fields,
    outputs: Vec<Output>,
    rules: Arc<Rules>,
    collect_bad_rows: bool,
}

impl CsvFile {
    #[cfg(feature = "cluster")]
    pub fn reading(mut self, content: Content) -> Self {
        self.layout.rows.content = content;
        self
    }

    fn new(
        survey: Survey,
        readings: impl Iterator<Item = (Reading, Option<&'static str>)>,
        rules: &Arc<Rules>,
        options: &ReadOptions,
    ) -> Self {
        let cells = survey.columns.into_iter().zip(readings);
        let cells = cells.map(|(column, (reading, mostly))| {
            let metadata =
                mostly.map(|family| (crate::types::MOSTLY.into(), family.into())).into_iter().collect();
            (
                Field::new(column.name, reading.data_type(), true).with_metadata(metadata),
                Output::Cell(column.cell, reading),
            )
        });
        let extras = [
            options.collect_bad_rows.then(|| (error_field(), Output::Fault)),
            options.origin.then(|| (line_field(), Output::Line)),
        ];
        let (fields, outputs): (Vec<_>, _) = cells.chain(extras.into_iter().flatten()).unzip();
        let Survey { layout, pieces, .. } = survey;
        Self {
            layout,
            pieces,
            fields: fields.into(),
            outputs,
            rules: Arc::clone(rules),
            collect_bad_rows: options.collect_bad_rows,
        }
    }

    fn convert(&self, piece: &Piece, wanted: &[usize]) -> Result<RecordBatch> {
        let bytes = pieces::read(&self.layout.rows, piece)?;
        let text = pieces::as_utf8(&bytes, true).map_err(changed)?;
        let outputs = || wanted.iter().map(|&column| self.outputs[column]);
        let column = |output| match output {
            Output::Cell(cell, reading) => {
                Some((cell, Column::new(reading, &self.rules, piece.rows as usize)))
            }
            _ => None,
        };
        let mut columns: Vec<(usize, Column)> = outputs().filter_map(column).collect();
        let (mut rows, mut starts, mut faults) =
            (Rows::new(text, &self.layout, true, self.collect_bad_rows), Vec::new(), Vec::new());
        while rows.read_some(text.len()).map_err(changed)? > 0 {
            for (cell, column) in &mut columns {
                rows.cells(*cell).try_for_each(|cell| column.push(cell.as_deref()))?;
            }
            faults.extend(rows.faults.drain(..).map(|(row, fault)| (starts.len() + row, fault)));
            starts.extend(&rows.starts);
        }
        let lines = || pieces::line_numbers(text, piece, &starts);
        let mut arrays: Vec<ArrayRef> =
            columns.into_iter().map(|(_, column)| column.finish()).collect::<Result<_>>()?;
        for output in outputs() {
            match output {
                Output::Cell(..) => {}
                Output::Line => arrays.push(Arc::new(Int64Array::from(lines()))),
                Output::Fault => {
                    let (lines, mut texts) = (lines(), vec![None; starts.len()]);
                    faults.iter().for_each(|(row, fault)| {
                        texts[*row] = Some(format!("line {}: {fault}", lines[*row]))
                    });
                    arrays.push(Arc::new(StringViewArray::from(texts)));
                }
            }
        }
        batch_of(&Arc::new(Schema::new(self.fields.clone()).project(wanted)?), arrays, starts.len())
    }
}

impl DataFile for CsvFile {
    #[cfg(feature = "cluster")]
    fn recipe(&self, pieces: &[usize]) -> Option<crate::sources::cluster::Recipe> {
        use crate::sources::cluster::{Reader, Recipe};
        let own =
            Self { pieces: pieces.iter().map(|&piece| self.pieces[piece].clone()).collect(), ..self.clone() };
        Recipe::new(&self.layout.rows.content, Reader::Csv(Box::new(own)), 0..pieces.len())
    }

    super::pieces_of_text!();
}
