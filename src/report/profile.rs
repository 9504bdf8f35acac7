//! A profile for people: one line for each column, then a few more on each.

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::Result;
use nu_ansi_term::{Color, Style};

use super::grid::{Cell, Fit, Grid, cut};
use super::terminal::bars;
use super::{Terminal, printable};
use crate::profile::concerns;
use crate::row::Row;
use crate::words::{brief, percent};

/// Past this many columns, only the overview is shown.
const MOST_IN_DETAIL: usize = 60;
const VALUE_WIDTH: usize = 32;

pub fn render(batch: &RecordBatch, terminal: &Terminal) -> Result<String> {
    let rows = Row::all(batch).filter_map(|row| row.number("row_count")).fold(0.0, f64::max);
    let mut out =
        format!("{} rows, {} columns\n\n{}", brief(rows), batch.num_rows(), overview(batch).render(terminal));
    if !Row::all(batch).all(is_exact) {
        out.push_str("~ marks an estimate\n");
    }
    let mut wrong = Grid::new([("", Fit::Cut), ("", Fit::Wrap)]);
    let of_column = |row| {
        concerns(row).into_iter().map(move |concern| {
            vec![
                Cell::plain(format!("  {}", Row::text(row, "column_name").unwrap_or_default())),
                Cell::plain(concern),
            ]
        })
    };
    wrong.rows = Row::all(batch).flat_map(of_column).take(MOST_IN_DETAIL).collect();
    if !wrong.rows.is_empty() {
        out.push_str(&format!(
            "\n{}\n{}",
            terminal.paint("Worth a look", Color::Yellow.bold()),
            wrong.render(terminal)
        ));
    }
    if batch.num_rows() > MOST_IN_DETAIL {
        return Ok(
            out + "\nFor more on some columns: SELECT * FROM profile(...) WHERE column_name IN (...)\n"
        );
    }
    for row in Row::all(batch) {
        let mut grid = Grid::new([("", Fit::Cut), ("", Fit::Wrap)]);
        let lines = details(row).into_iter().filter(|(_, items)| !items.is_empty());
        grid.rows = lines
            .map(|(label, items)| {
                vec![Cell::new(format!("  {label:8}"), Style::new().dimmed()), Cell::plain(items.join("   "))]
            })
            .collect();
        if !grid.rows.is_empty() {
            let name = cut(
                &printable(row.text("column_name").unwrap_or_default()),
                terminal.width.unwrap_or(usize::MAX),
            );
            out.push_str(&format!(
                "\n{}\n{}",
                terminal.paint(&name, Style::new().bold()),
                grid.render(terminal)
            ));
        }
    }
    Ok(out)
}

fn is_exact(row: Row) -> bool {
    row.0.column_by_name("exact").is_some_and(|exact| exact.as_boolean().value(row.1))
}

/// A figure that is an estimate in an approximate profile.
fn figure(row: Row, column: &str) -> Option<String> {
    row.number(column).map(|number| format!("{}{}", if is_exact(row) { "" } else { "~" }, brief(number)))
}

fn overview(batch: &RecordBatch) -> Grid {
    let mut grid = Grid::new([
        ("column", Fit::Cut),
        ("type", Fit::Cut),
        ("missing", Fit::Number),
        ("distinct", Fit::Number),
        ("min", Fit::Cut),
        ("max", Fit::Cut),
    ]);
    for row in Row::all(batch) {
        let text = |column| row.text(column).unwrap_or_default();
        let missing = match (row.number("missing_count"), row.number("row_count")) {
            (Some(missing @ 1.0..), Some(rows)) => Cell::new(
                format!("{} {:>6}", brief(missing), percent(100.0 * missing / rows)),
                Color::Yellow.normal(),
            ),
            _ => Cell::default(),
        };
        let semantic = row
            .text("semantic_type")
            .filter(|_| text("data_type") == "TEXT" || text("data_type").contains("INT"));
        grid.rows.push(vec![
            Cell::plain(text("column_name")),
            Cell::plain(semantic.map_or_else(
                || text("data_type").into(),
                |semantic| format!("{} {semantic}", text("data_type")),
            )),
            missing,
            Cell::plain(figure(row, "distinct_count").unwrap_or_default()),
            Cell::plain(text("min")),
            Cell::plain(text("max")),
        ]);
    }
    grid
}

fn details(row: Row) -> [(&'static str, Vec<String>); 7] {
    let number = |label: &str, column| row.number(column).map(|number| format!("{label} {}", brief(number)));
    let some = |label: &str, column| {
        figure(row, column).filter(|_| row.number(column) > Some(0.0)).map(|count| format!("{count} {label}"))
    };
    let exactly =
        |label: &str, column| some(label, column).map(|text| text.trim_start_matches('~').to_owned());
    let conformity = row
        .text("semantic_type")
        .zip(row.number("conformity"))
        .filter(|_| row.text("data_type") == Some("TEXT") || row.number("conformity") < Some(100.0));
    let lengths = row
        .number("min_length")
        .zip(row.number("max_length"))
        .map(|(least, most)| format!("length {} to {}", brief(least), brief(most)));
    let controls: Vec<String> = row
        .entries("non_printable")
        .into_iter()
        .map(|(value, count, _)| format!("{} with {}", brief(count), value.escape_default()))
        .collect();
    let spread = [
        number("mean", "mean"),
        number("deviation", "stddev"),
        figure(row, "median").map(|median| format!("median {median}")),
        some("outliers", "outlier_count"),
        exactly("NaN", "nan_count"),
        exactly("infinite", "infinite_count"),
    ];
    let text = [
        lengths,
        exactly("numbers", "number_count"),
        exactly("dates", "date_count"),
        exactly("not ASCII", "non_ascii_count"),
    ];
    let is_all_different = row.number("mode_count") == Some(1.0) && is_exact(row);
    [
        (
            "conforms",
            conformity
                .map(|(kind, share)| format!("{} are valid as {kind}", percent(share)))
                .into_iter()
                .collect(),
        ),
        ("numbers", spread.into_iter().flatten().collect()),
        ("spread", sparkline(&row.entries("interval_chart")).into_iter().collect()),
        ("text", text.into_iter().flatten().chain(controls).collect()),
        (
            "common",
            if is_all_different { vec!["no value repeats".into()] } else { shares(row, "top_values") },
        ),
        ("patterns", shares(row, "top_patterns")),
        ("rare", rare_patterns(row)),
    ]
}

/// In quotes if its ends could not be seen otherwise.
fn shown(value: &str) -> String {
    let quote = if value.is_empty() || value.trim() != value { "'" } else { "" };
    format!("{quote}{}{quote}", cut(&printable(value), VALUE_WIDTH))
}

fn shares(row: Row, column: &str) -> Vec<String> {
    row.entries(column)
        .into_iter()
        .map(|(value, _, share)| format!("{} ({})", shown(&value), percent(share)))
        .collect()
}

fn rare_patterns(row: Row) -> Vec<String> {
    let common = row.entries("top_patterns");
    let rare = row.entries("rare_patterns").into_iter().filter(|entry| !common.contains(entry));
    rare.take(3).map(|(value, count, _)| format!("{} (×{})", shown(&value), brief(count))).collect()
}

/// Such as `0 ▁▃█▂·▁ 600`, where a dot is an empty bucket.
fn sparkline(buckets: &[(String, f64, f64)]) -> Option<String> {
    let [(first, ..), .., (last, ..)] = buckets else { return None };
    let counts: Vec<f64> = buckets.iter().map(|bucket| bucket.1).collect();
    let (from, to) =
        (first.strip_prefix('[')?.split_once(", ")?.0, last.strip_suffix(']')?.split_once(", ")?.1);
    Some(format!("{from} {} {to}", bars(&counts)))
}
