//! The results of `RUN`, for people.

use arrow::array::RecordBatch;
use datafusion::common::Result;
use nu_ansi_term::{Color, Style};

use super::grid::{Cell, Fit, Grid};
use super::terminal::{Row, brief};
use super::{Terminal, grouped};

/// In the order in which they are summed up, with the words for one and for several.
const STATUSES: [(&str, [&str; 2], Color); 5] = [
    ("error", ["error", "errors"], Color::Magenta),
    ("fail", ["failed"; 2], Color::Red),
    ("warn", ["warning", "warnings"], Color::Yellow),
    ("pass", ["passed"; 2], Color::Green),
    ("measured", ["measured"; 2], Color::Cyan),
];

pub fn render(batch: &RecordBatch, terminal: &Terminal) -> Result<String> {
    let has_several_suites =
        Row::all(batch).any(|row| row.text("suite_name") != Row(batch, 0).text("suite_name"));
    let mut grid = Grid::new([
        ("status", Fit::Cut),
        ("check", Fit::Wrap),
        ("metric", Fit::Number),
        ("total", Fit::Number),
        ("message", Fit::Wrap),
    ]);
    for row in Row::all(batch) {
        let text = |column| row.text(column).unwrap_or_default();
        let style = STATUSES
            .iter()
            .find(|status| status.0 == text("status"))
            .map_or(Style::new(), |status| status.2.bold());
        let suite = if has_several_suites { format!("{}.", text("suite_name")) } else { String::new() };
        let group = row.text("group_key").map_or(String::new(), |group| format!(" [{group}]"));
        let unknown =
            row.number("unknown").filter(|&unknown| unknown > 0.0 && Some(unknown) != row.number("total"));
        let notes = [
            row.text("message").map(String::from),
            unknown.map(|unknown| format!("{} unknown", brief(unknown))),
        ];
        let number = |column| Cell::plain(row.number(column).map_or(String::new(), brief));
        grid.rows.push(vec![
            Cell::new(text("status"), style),
            Cell::plain(format!("{suite}{}{group}", text("check_name"))),
            number("metric"),
            number("total"),
            Cell::plain(notes.into_iter().flatten().collect::<Vec<_>>().join("; ")),
        ]);
    }
    Ok(format!("{}\n{}\n", grid.render(terminal), summary(batch)))
}

/// Such as `2 failed, 1 warning, 37 passed`, for the rows of a `RUN`.
pub fn summary(results: &RecordBatch) -> String {
    let part = |(status, [one, several], _): (&str, [&str; 2], Color)| {
        let count = Row::all(results).filter(|row| row.text("status") == Some(status)).count();
        (count > 0).then(|| format!("{} {}", grouped(count as u64), if count == 1 { one } else { several }))
    };
    STATUSES.into_iter().filter_map(part).collect::<Vec<_>>().join(", ")
}
