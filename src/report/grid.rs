//! Lays out cells of text in columns that fit a width.

use nu_ansi_term::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Terminal, printable};

const GAP: &str = "  ";
/// A column is not narrowed below this.
const NARROWEST: usize = 12;

#[derive(Debug, Clone, Default)]
pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn new(text: impl AsRef<str>, style: Style) -> Self {
        Self { text: printable(text.as_ref()).into(), style }
    }

    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::new(text, Style::new())
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fit {
    /// Left-aligned, and cut short with `…` if it must be.
    Cut,
    /// Left-aligned, and continued on further lines.
    Wrap,
    /// Right-aligned and never narrowed, since a number that is cut short misleads.
    Number,
}

#[derive(Debug)]
pub struct Grid {
    pub columns: Vec<(Cell, Fit)>,
    pub rows: Vec<Vec<Cell>>,
}

impl Grid {
    pub fn new(columns: impl IntoIterator<Item = (impl AsRef<str>, Fit)>) -> Self {
        Self {
            columns: columns
                .into_iter()
                .map(|(name, fit)| (Cell::new(name, Style::new().bold()), fit))
                .collect(),
            rows: Vec::new(),
        }
    }

    /// Whether [`Grid::render`] can keep within the terminal's width.
    pub fn fits(&self, terminal: &Terminal) -> bool {
        terminal.width.is_none_or(|limit| total(&self.widths(terminal)) <= limit)
    }

    /// A grid whose columns have no names has no heading.
    pub fn render(&self, terminal: &Terminal) -> String {
        let (widths, mut out) = (self.widths(terminal), String::new());
        if self.columns.iter().any(|(name, _)| !name.text.is_empty()) {
            let (names, rules): (Vec<Cell>, Vec<Cell>) = self
                .columns
                .iter()
                .zip(&widths)
                .map(|((name, _), &width)| {
                    (name.clone(), Cell::new("─".repeat(width), Style::new().dimmed()))
                })
                .unzip();
            [names, rules].iter().for_each(|row| self.push_row(&mut out, row, &widths, terminal));
        }
        self.rows.iter().for_each(|row| self.push_row(&mut out, row, &widths, terminal));
        out
    }

    /// The widest columns give way first.
    fn widths(&self, terminal: &Terminal) -> Vec<usize> {
        let natural = |(at, (name, _)): (usize, &(Cell, Fit))| {
            self.rows
                .iter()
                .filter_map(|row| row.get(at))
                .chain([name])
                .map(|cell| cell.text.width())
                .max()
                .unwrap_or(0)
        };
        let (natural, limit): (Vec<usize>, _) =
            (self.columns.iter().enumerate().map(natural).collect(), terminal.width.unwrap_or(usize::MAX));
        let capped = |cap: usize| {
            natural
                .iter()
                .zip(&self.columns)
                .map(|(&width, (_, fit))| if *fit == Fit::Number { width } else { width.min(cap) })
                .collect::<Vec<_>>()
        };
        let widest = natural.iter().copied().max().unwrap_or(0).min(limit);
        capped((NARROWEST..=widest).rev().find(|&cap| total(&capped(cap)) <= limit).unwrap_or(NARROWEST))
    }

    fn push_row(&self, out: &mut String, row: &[Cell], widths: &[usize], terminal: &Terminal) {
        let cells = || row.iter().zip(widths).zip(self.columns.iter().map(|(_, fit)| *fit));
        let lines: Vec<Vec<String>> = cells()
            .map(
                |((cell, &width), fit)| {
                    if fit == Fit::Wrap { wrap(&cell.text, width) } else { vec![cut(&cell.text, width)] }
                },
            )
            .collect();
        for line in 0..lines.iter().map(Vec::len).max().unwrap_or(0) {
            for (((cell, &width), fit), lines) in cells().zip(&lines) {
                let text = lines.get(line).map_or("", String::as_str);
                let (padding, text) =
                    (" ".repeat(width.saturating_sub(text.width())), terminal.paint(text, cell.style));
                out.extend(if fit == Fit::Number { [&padding, &text, GAP] } else { [&text, &padding, GAP] });
            }
            out.truncate(out.trim_end_matches(' ').len());
            out.push('\n');
        }
    }
}

fn total(widths: &[usize]) -> usize {
    widths.iter().sum::<usize>() + GAP.len() * widths.len().saturating_sub(1)
}

/// The bytes of the longest start of `text` that fits in `width`.
fn fitting(text: &str, width: usize) -> usize {
    let mut used = 0;
    let overflows = |(_, character): &(usize, char)| {
        used += character.width().unwrap_or(0);
        used > width
    };
    text.char_indices().find(overflows).map_or(text.len(), |(at, _)| at)
}

pub fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        text.into()
    } else {
        format!("{}…", &text[..fitting(text, width.saturating_sub(1))])
    }
}

pub fn wrap(mut text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    while text.width() > width.max(2) {
        let end = fitting(text, width.max(2));
        // Between the items of a list if it can, and else between words.
        let (start, late) = (&text[..end], |at: &usize| *at > end / 3);
        let end = start.rfind("  ").filter(late).or_else(|| start.rfind(' ').filter(late)).unwrap_or(end);
        lines.push(text[..end].into());
        text = text[end..].trim_start_matches(' ');
    }
    lines.push(text.into());
    lines
}
