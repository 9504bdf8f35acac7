//! Records as the rows of a table: each as wide as the header.

use std::borrow::Cow;

use super::layout::Layout;
use super::records::{Cell, Records};
use crate::sources::text::pieces::{Stop, next_line};

/// The cells split off at a time, which stay in cache while each column is taken from them.
const CELLS_AT_A_TIME: usize = 8192;
const SHOWN_CHARACTERS: usize = 200;

pub struct Rows<'a> {
    text: &'a str,
    layout: &'a Layout,
    records: Records<'a>,
    is_last: bool,
    collect_bad_rows: bool,
    cells: Vec<Cell>,
    /// Where each of the current rows starts.
    pub starts: Vec<usize>,
    /// The current rows that could not be read, and why. Their cells are empty.
    pub faults: Vec<(usize, String)>,
}

impl<'a> Rows<'a> {
    pub fn new(text: &'a str, layout: &'a Layout, is_last: bool, collect_bad_rows: bool) -> Self {
        let records = Records::new(text, layout.dialect, is_last);
        Self {
            text,
            layout,
            records,
            is_last,
            collect_bad_rows,
            cells: Vec::new(),
            starts: Vec::new(),
            faults: Vec::new(),
        }
    }

    pub fn position(&self) -> usize {
        self.records.position
    }

    /// Replaces the current rows with the next few that start before `stop`, and counts them.
    pub fn read_some(&mut self, stop: usize) -> Result<usize, Stop> {
        let width = self.layout.names.len();
        self.cells.clear();
        self.starts.clear();
        self.faults.clear();
        while self.cells.len() < CELLS_AT_A_TIME.max(16 * width) && self.position() < stop {
            let (start, before) = (self.position(), self.cells.len());
            let outcome = self.records.next(&mut self.cells);
            if outcome.is_err() || self.cells.len() - before != width {
                let is_row = self.mend(outcome, start, before)?;
                self.cells.resize(before + if is_row { width } else { 0 }, Cell::default());
                if !is_row {
                    continue;
                }
            }
            self.starts.push(start);
        }
        Ok(self.starts.len())
    }

    /// Deals with a record that is not a row as it stands, and says whether it is to count as one.
    #[cold]
    fn mend(&mut self, outcome: Result<(), Stop>, start: usize, before: usize) -> Result<bool, Stop> {
        let (width, cells) = (self.layout.names.len(), &self.cells[before..]);
        let are_blank = |cells: &[Cell]| cells.iter().all(|cell| cell.is_blank(self.text));
        let (at, fault) = match outcome {
            // In a file of one column, a blank line is as wide as the header, and so is a NULL.
            Ok(()) if cells.len() == 1 && are_blank(cells) => return Ok(false),
            Ok(()) if cells.get(width..).is_some_and(are_blank) => return Ok(true),
            Ok(()) => (start, format!("the row has {} field(s), where the first has {width}", cells.len())),
            Err(Stop::Fault(at, fault)) => {
                // Only the line with the stray quote is lost; reading goes on from the next.
                let line_end = next_line(&self.text.as_bytes()[at..]).map(|length| at + length);
                self.records.position =
                    line_end.or(self.is_last.then_some(self.text.len())).ok_or(Stop::Unfinished(start))?;
                (at, fault)
            }
            Err(unfinished) => return Err(unfinished),
        };
        if !self.collect_bad_rows {
            return Err(Stop::Fault(
                at,
                format!("{fault}; read_csv(path, bad_rows => 'collect') keeps such rows as findings"),
            ));
        }
        let shown = crate::mask::excerpt(self.text[start..self.position()].trim_end(), SHOWN_CHARACTERS);
        self.faults.push((self.starts.len(), format!("{fault}: {shown}")));
        self.cells.truncate(before);
        Ok(true)
    }

    /// One column of the current rows.
    #[inline]
    pub fn cells(&self, column: usize) -> impl Iterator<Item = Option<Cow<'a, str>>> {
        let Layout { dialect, trim, names, .. } = self.layout;
        self.cells[column..].iter().step_by(names.len()).map(|cell| cell.read(self.text, dialect, *trim))
    }

    /// Spreadsheets leave totals and empty rows at the end. They cannot be told from data for sure.
    pub fn doubt_about_last(&self) -> Option<&'static str> {
        let cells = &self.cells[self.cells.len() - self.layout.names.len()..];
        let texts: Vec<_> = cells
            .iter()
            .filter_map(|cell| cell.read(self.text, &self.layout.dialect, true))
            .take(2)
            .collect();
        let is_total = |text: &Cow<str>| {
            ["total", "totals", "grand total", "sum"]
                .iter()
                .any(|word| word.eq_ignore_ascii_case(text.trim_end_matches(':')))
        };
        match texts.first() {
            None if self.faults.is_empty() => Some("is empty"),
            Some(first) if is_total(first) => Some("looks like a total"),
            _ => None,
        }
    }
}
