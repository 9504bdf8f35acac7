//! The results of `RUN`, for people.

use arrow::array::RecordBatch;
use datafusion::common::Result;
use nu_ansi_term::{Color, Style};

use super::grid::{Cell, Fit, Grid};
use super::versions::Versions;
use super::{Terminal, grouped};
use crate::row::Row;
use crate::words::brief;

/// In the order in which they are summed up, with the words for one and for several.
const STATUSES: [(&str, [&str; 2], Color); 5] = [
    ("error", ["error", "errors"], Color::Magenta),
    ("fail", ["failed"; 2], Color::Red),
    ("warn", ["warning", "warnings"], Color::Yellow),
    ("pass", ["passed"; 2], Color::Green),
    ("measured", ["measured"; 2], Color::Cyan),
];

/// The place of a row's status, from the worst.
pub(super) fn rank(row: Row) -> usize {
    STATUSES.iter().position(|status| Some(status.0) == row.text("status")).unwrap_or(STATUSES.len())
}

/// Such as `volume [web]`, or for a monitor `fill_rate(email)`.
pub(super) fn label(row: Row, versions: &Versions) -> String {
    let check = row.text("check_name").unwrap_or_default();
    match (versions.is_monitored(row), row.text("column_name"), row.text("group_key")) {
        (true, Some(column), _) => format!("{check}({column})"),
        (false, _, Some(group)) => format!("{check} [{group}]"),
        _ => check.into(),
    }
}

pub(super) fn status_cell(row: Row) -> Cell {
    Cell::new(
        row.text("status").unwrap_or_default(),
        STATUSES.get(rank(row)).map_or(Style::new(), |status| status.2.bold()),
    )
}

pub fn render(batch: &RecordBatch, terminal: &Terminal) -> Result<String> {
    let versions = Versions::of(batch);
    let (monitored, others): (Vec<Row>, Vec<Row>) =
        Row::all(batch).partition(|&row| versions.is_monitored(row));
    let has_several_suites =
        Row::all(batch).any(|row| row.text("suite_name") != Row(batch, 0).text("suite_name"));
    let mut grid = Grid::new([
        ("status", Fit::Cut),
        ("check", Fit::Wrap),
        ("metric", Fit::Number),
        ("total", Fit::Number),
        ("message", Fit::Wrap),
    ]);
    for &row in &others {
        let text = |column| row.text(column).unwrap_or_default();
        let suite = if has_several_suites { format!("{}.", text("suite_name")) } else { String::new() };
        let unknown =
            row.number("unknown").filter(|&unknown| unknown > 0.0 && Some(unknown) != row.number("total"));
        let notes = [
            row.text("message").map(String::from),
            unknown.map(|unknown| format!("{} unknown", brief(unknown))),
        ];
        let number = |column| Cell::plain(row.number(column).map_or(String::new(), brief));
        grid.rows.push(vec![
            status_cell(row),
            Cell::plain(suite + &label(row, &versions)),
            number("metric"),
            number("total"),
            Cell::plain(notes.into_iter().flatten().collect::<Vec<_>>().join("; ")),
        ]);
    }
    let checks = (!others.is_empty() || monitored.is_empty()).then(|| grid.render(terminal));
    let datasets =
        (!monitored.is_empty()).then(|| super::monitors::render(monitored.into_iter(), &versions, terminal));
    Ok(checks.into_iter().chain(datasets).chain([summary(batch) + "\n"]).collect::<Vec<_>>().join("\n"))
}

/// Such as `2 failed, 1 warning, 37 passed`, for the rows of a `RUN`. A monitor's past is not counted.
pub fn summary(results: &RecordBatch) -> String {
    let versions = Versions::of(results);
    let current: Vec<Row> = Row::all(results).filter(|&row| !versions.is_past(row)).collect();
    let part = |(status, [one, several], _): (&str, [&str; 2], Color)| {
        let count = current.iter().filter(|row| row.text("status") == Some(status)).count();
        (count > 0).then(|| format!("{} {}", grouped(count as u64), if count == 1 { one } else { several }))
    };
    STATUSES.into_iter().filter_map(part).collect::<Vec<_>>().join(", ")
}
