//! The results of monitors, for people: a line for each dataset, and then what is wrong now.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::Terminal;
use super::grid::{Cell, Fit, Grid};
use super::results::{rank, status_cell};
use super::terminal::bars;
use super::versions::Versions;
use crate::row::Row;
use crate::rules::monitors::key_order;
use crate::words::brief;

const VERSIONS_DRAWN: usize = 14;

pub fn render<'a>(
    rows: impl Iterator<Item = Row<'a>>,
    versions: &Versions<'a>,
    terminal: &Terminal,
) -> String {
    let mut datasets: IndexMap<_, Vec<Row>> = IndexMap::new();
    rows.for_each(|row| datasets.entry(Versions::dataset(row)).or_default().push(row));
    let worst = |rows: &[Row<'a>]| {
        rows.iter().copied().filter(|&row| !versions.is_past(row)).min_by_key(|&row| rank(row))
    };
    datasets.sort_by_cached_key(|&name, rows| (worst(rows).map(rank), name));
    let mut lines = Grid::new([
        ("status", Fit::Cut),
        ("dataset", Fit::Wrap),
        ("version", Fit::Cut),
        ("rows", Fit::Number),
        ("lately", Fit::Cut),
        ("earlier", Fit::Wrap),
    ]);
    let mut findings = Grid::new([
        ("status", Fit::Cut),
        ("dataset", Fit::Wrap),
        ("metric", Fit::Cut),
        ("pattern", Fit::Cut),
        ("what changed", Fit::Wrap),
    ]);
    for ((_, dataset), rows) in &datasets {
        let dataset = dataset.strip_prefix(versions.root).unwrap_or(dataset);
        let text = |row: Row<'a>, column| row.text(column).unwrap_or_default();
        let is_finding = |row: &Row<'a>| matches!(text(*row, "status"), "error" | "fail" | "warn");
        let mut counts: Vec<Row> = rows
            .iter()
            .copied()
            .filter(|&row| text(row, "check_name") == "row_count" && row.text("group_key").is_some())
            .collect();
        counts.sort_by(|&a, &b| key_order(text(a, "group_key"), text(b, "group_key")));
        let past: Vec<Row> = rows.iter().copied().filter(|&row| versions.is_past(row)).collect();
        let failed: BTreeSet<&str> =
            past.iter().copied().filter(is_finding).map(|row| text(row, "group_key")).collect();
        let earlier = match (
            counts.iter().filter(|&&row| versions.is_past(row)).count(),
            failed.iter().max_by(|a, b| key_order(a, b)),
        ) {
            (0, _) => String::new(),
            (all, None) => format!("{all} with no finding"),
            (all, Some(last)) => format!("{} of {all} with findings, last {last}", failed.len()),
        };
        let drawn: Vec<f64> =
            counts.iter().rev().take(VERSIONS_DRAWN).rev().filter_map(|row| row.number("metric")).collect();
        lines.rows.push(vec![
            worst(rows).map(status_cell).unwrap_or_default(),
            Cell::plain(dataset),
            Cell::plain(counts.last().map_or("", |&row| text(row, "group_key"))),
            Cell::plain(drawn.last().copied().map(brief).unwrap_or_default()),
            Cell::plain(if drawn.len() > 2 { bars(&drawn) } else { String::new() }),
            Cell::plain(earlier),
        ]);
        let current: Vec<Row> =
            rows.iter().copied().filter(|row| is_finding(row) && !versions.is_past(*row)).collect();
        // A dataset's mean says no more than the columns behind it.
        let is_mean = |own: Row<'a>| {
            let is_behind = |&row: &Row<'a>| {
                text(row, "check_name") == text(own, "check_name") && row.text("column_name").is_some()
            };
            own.text("column_name").is_none()
                && text(own, "check_name") != "uniqueness"
                && current.iter().any(is_behind)
        };
        for &row in current.iter().filter(|&&row| !is_mean(row)) {
            let cells = [dataset, text(row, "check_name"), text(row, "pattern"), text(row, "message")]
                .map(Cell::plain);
            findings.rows.push([status_cell(row)].into_iter().chain(cells).collect());
        }
    }
    let findings =
        if findings.rows.is_empty() { String::new() } else { format!("\n{}", findings.render(terminal)) };
    lines.render(terminal) + &findings
}
