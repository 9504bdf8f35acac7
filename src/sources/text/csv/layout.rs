//! Works out a delimited file's separator, title rows and header from its first records.

use assay_udfs::semantic::SemanticType;
use datafusion::common::{Result, exec_err};

use super::records::{Dialect, Records};
use crate::job::Job;
use crate::limits;
use crate::sources::ReadOptions;
use crate::sources::text::decode::Text;
use crate::sources::text::evidence::{Evidence, Family, Rules};
use crate::sources::text::pieces::{Stop, as_utf8, at_line, count_lines, next_line};

/// In the order of preference, where two fit equally well.
const DELIMITERS: [u8; 4] = [b'\t', b';', b',', b'|'];
const SAMPLE_BYTES: u64 = 64 << 10;
const SAMPLE_RECORDS: usize = 100;
const MOST_TITLE_ROWS: usize = 30;

#[derive(Debug, Clone)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Layout {
    pub dialect: Dialect,
    /// Empty where the header has no name.
    pub names: Vec<String>,
    pub has_header: bool,
    /// Whether the spaces around cells are padding.
    pub trim: bool,
    /// The text from the first row of data, which is on `first_line`.
    pub rows: Text,
    pub first_line: u64,
}

/// A record of the sample.
struct Row {
    start: usize,
    end: usize,
    cells: Vec<String>,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim_ascii().is_empty()).count()
    }
}

impl Layout {
    pub fn find(text: &Text, options: &ReadOptions, job: &Job) -> Result<Self> {
        let mut size = SAMPLE_BYTES;
        loop {
            let bytes = text.content.read(text.start..text.start + size)?;
            let is_last = text.start + size >= text.content.len();
            let outcome = as_utf8(&bytes, is_last)
                .and_then(|sample| Self::from_sample(text, sample, is_last, options, job));
            return match outcome {
                Ok(layout) if layout.names.len() > limits::COLUMNS => {
                    exec_err!("it has {} columns, and the limit is {}", layout.names.len(), limits::COLUMNS)
                }
                Ok(layout) => Ok(layout),
                Err(Stop::Fault(at, fault)) => Err(at_line(1 + count_lines(&bytes[..at]), &fault)),
                Err(Stop::Unfinished(_)) if size > limits::RECORD_BYTES as u64 => {
                    exec_err!(
                        "its first record is longer than the limit of {} MB; is a quote not closed?",
                        limits::RECORD_BYTES >> 20
                    )
                }
                Err(Stop::Unfinished(_)) => {
                    size = (size * 8).min(limits::RECORD_BYTES as u64 + 8);
                    continue;
                }
            };
        }
    }

    fn from_sample(
        text: &Text,
        sample: &str,
        is_last: bool,
        options: &ReadOptions,
        job: &Job,
    ) -> Result<Self, Stop> {
        if sample.bytes().take(4).any(|byte| byte == 0) {
            return Err(Stop::Fault(
                0,
                "this is not UTF-8 text; if it is UTF-16, say read_csv(path, encoding => 'utf-16le')".into(),
            ));
        }
        let (mut skipped, mut delimiter) = (0, options.delimiter);
        for _ in 0..options.skip.unwrap_or(0) {
            match next_line(&sample.as_bytes()[skipped..]) {
                Some(length) => skipped += length,
                None if is_last => {
                    return Err(Stop::Fault(
                        sample.len(),
                        "the file ends before the lines to skip do".into(),
                    ));
                }
                None => return Err(Stop::Unfinished(0)),
            }
        }
        // Excel's own way to state the separator.
        if let line @ [b's', b'e', b'p', b'=', stated, b'\r' | b'\n', ..] = &sample.as_bytes()[skipped..] {
            (skipped, delimiter) = (skipped + next_line(line).unwrap_or(0), delimiter.or(Some(*stated)));
        }
        let read = |delimiter| {
            let dialect =
                Dialect { delimiter, quote: options.quote.unwrap_or(Some(b'"')), escape: options.escape };
            Sample::read(sample, skipped, dialect, is_last, options)
        };
        let others = DELIMITERS
            .into_iter()
            .filter(|_| delimiter.is_none())
            .rev()
            .filter_map(|delimiter| read(delimiter).ok());
        let best = others.filter(|sample| sample.fit() > (0, 0)).max_by_key(Sample::fit);
        let Sample { dialect, rows, first } = best.map_or_else(|| read(delimiter.unwrap_or(b',')), Ok)?;

        let name = text.content.name();
        if rows[..first].iter().any(|row| row.filled() > 0) {
            let lines = count_lines(&sample.as_bytes()[..rows[first].start]);
            job.notice(format!("'{name}': skipped {lines} line(s) above the table; skip => 0 keeps them"));
        }
        let has_header = options.header.unwrap_or_else(|| !looks_like_data(&rows[first..]));
        if !has_header && options.header.is_none() {
            job.notice(format!("'{name}': the first row looks like data, so the columns are numbered; header => true overrides that"));
        }
        let cells = rows.get(first).map_or(&[][..], |row| &row.cells);
        let padded = cells.iter().filter(|cell| cell.trim_ascii().len() < cell.len()).count();
        let start = rows.get(first).map_or(sample.len(), |row| if has_header { row.end } else { row.start });
        Ok(Self {
            dialect,
            names: cells
                .iter()
                .map(|cell| if has_header { cell.trim().into() } else { String::new() })
                .collect(),
            has_header,
            trim: options.trim.unwrap_or(cells.len() > 1 && padded * 2 >= cells.len()),
            rows: Text { content: text.content.clone(), start: text.start + start as u64 },
            first_line: 1 + count_lines(&sample.as_bytes()[..start]),
        })
    }
}

/// The first records under one dialect. The table starts at `first`.
struct Sample {
    dialect: Dialect,
    rows: Vec<Row>,
    first: usize,
}

impl Sample {
    fn read(
        text: &str,
        start: usize,
        dialect: Dialect,
        is_last: bool,
        options: &ReadOptions,
    ) -> Result<Self, Stop> {
        let (mut records, mut rows, mut cells) =
            (Records::new(text, dialect, is_last), Vec::<Row>::new(), Vec::new());
        records.position = start;
        while rows.len() < SAMPLE_RECORDS && records.position < text.len() {
            let start = records.position;
            cells.clear();
            match records.next(&mut cells) {
                Ok(()) => {}
                // The survey reports a fault among the rows.
                Err(Stop::Fault(..)) if !rows.is_empty() => break,
                Err(Stop::Unfinished(_))
                    if rows.len() > 2 || !rows.is_empty() && text.len() > limits::RECORD_BYTES / 8 =>
                {
                    break;
                }
                Err(stop) => return Err(stop),
            }
            let cells = cells
                .iter()
                .map(|cell| cell.read(text, &dialect, false).unwrap_or_default().into())
                .collect();
            rows.push(Row { start, end: records.position, cells });
        }
        let is_blank = |row: &&Row| row.filled() == 0 && options.header != Some(false);
        let top = rows.iter().take_while(is_blank).count();
        let titles = if options.skip.is_none() && options.header != Some(false) {
            title_rows(&rows[top..])
        } else {
            0
        };
        Ok(Self { dialect, rows, first: top + titles })
    }

    /// Larger for a dialect that gives more rows as many cells as the first, then for more cells.
    fn fit(&self) -> (usize, usize) {
        let rows = &self.rows[self.first..];
        let Some(width) = rows.first().map(|row| row.cells.len()).filter(|&width| width > 1) else {
            return (0, 0);
        };
        let filled = rows.iter().filter(|row| row.filled() > 0);
        (100 * filled.clone().filter(|row| row.cells.len() == width).count() / filled.count().max(1), width)
    }
}

/// How many rows stand above the header. It takes good signs, since a ragged file must not lose rows.
fn title_rows(rows: &[Row]) -> usize {
    let mut widths: Vec<usize> =
        rows.iter().filter(|row| row.filled() > 0).map(|row| row.cells.len()).collect();
    widths.sort_unstable();
    let width = widths.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).map_or(0, |same| same[0]);
    let is_full = |row: &Row| {
        row.cells.len() == width && (row.filled() * 2 > width || width == 2 && row.cells[0].is_empty())
    };
    let Some(header @ 1..) = rows.iter().take(MOST_TITLE_ROWS).position(is_full).filter(|_| width > 1) else {
        return 0;
    };
    let above = &rows[header - 1];
    let is_set_apart = above.filled() == 0 || above.cells[0].starts_with('#');
    let names_typed_columns = (0..width).any(|column| is_typed(family(&rows[header + 1..], column)));
    let is_all_words = (0..width).all(|column| !is_typed(family(&rows[header..=header], column)));
    if is_set_apart && !looks_like_data(&rows[header..]) || names_typed_columns && is_all_words {
        header
    } else {
        0
    }
}

fn family(rows: &[Row], column: usize) -> Option<Family> {
    let (rules, mut evidence) = (Rules::new(&ReadOptions::default()), Evidence::default());
    rows.iter().filter_map(|row| row.cells.get(column)).for_each(|cell| evidence.add(cell, &rules));
    evidence.family()
}

fn is_typed(family: Option<Family>) -> bool {
    family.is_some_and(|family| family != Family::Text)
}

/// Whether the first row is like the rows below it, in every column that can tell.
fn looks_like_data(rows: &[Row]) -> bool {
    let Some((first, below)) = rows.split_first() else {
        return false;
    };
    let is_year = |cell: &str| cell.trim().parse().is_ok_and(|year: u32| (1800..2200).contains(&year));
    let is_address = |cell: &str| {
        ["email", "url", "ip", "ssn"]
            .into_iter()
            .any(|name| SemanticType::named(name).is_ok_and(|kind| kind.conforms(cell)))
    };
    let verdicts = first.cells.iter().enumerate().filter_map(|(column, cell)| {
        let (own, others) = (family(&rows[..1], column)?, family(below, column));
        match (own, others) {
            (Family::Text, Some(Family::Text) | None) if is_address(cell) => Some(true),
            (Family::Text, None) => Some(false),
            (_, Some(Family::Text)) => None,
            (_, None) => Some(true),
            // A year above amounts is the name of a column.
            _ if is_year(cell)
                && !below.iter().filter_map(|row| row.cells.get(column)).any(|cell| is_year(cell)) =>
            {
                Some(false)
            }
            _ => Some(Some(own) == others),
        }
    });
    verdicts.reduce(|all, verdict| all && verdict).unwrap_or(false)
}
