//! A comparison for people: the figures first, then a few of the rows.

use arrow::array::{AsArray, RecordBatch};
use assay_udfs::values::spellings;
use datafusion::common::Result;
use nu_ansi_term::{Color, Style};

use super::grid::{Cell, Fit, Grid};
use super::{Terminal, grouped, printable};
use crate::compare::Comparison;
use crate::row::Row;
use crate::words::percent;

pub fn render(comparison: &Comparison, examples: &RecordBatch, terminal: &Terminal) -> Result<String> {
    let Comparison { rows, changes, schema, .. } = comparison;
    let (paired, all) = (rows.equal + rows.changed, rows.equal + rows.differences());
    let line = |label: &str, count: u64, whole: u64, style: Style| {
        let share = if count == 0 || whole == 0 {
            String::new()
        } else {
            percent(100.0 * count as f64 / whole as f64)
        };
        vec![
            Cell::plain(label),
            Cell::new(grouped(count), if count == 0 { Style::new() } else { style }),
            Cell::plain(share),
        ]
    };
    let mut figures = Grid::new([("", Fit::Cut), ("", Fit::Number), ("", Fit::Number)]);
    figures.rows = vec![
        line("left rows", paired + rows.only_left, 0, Style::new()),
        line("right rows", paired + rows.only_right, 0, Style::new()),
        line("equal", rows.equal, all, Color::Green.normal()),
        line("changed", rows.changed, all, Color::Red.normal()),
        line("only left", rows.only_left, all, Color::Red.normal()),
        line("only right", rows.only_right, all, Color::Red.normal()),
    ];
    let mut sections = vec![figures.render(terminal)];

    let mut changes: Vec<_> = changes.iter().filter(|(_, count)| *count > 0).collect();
    changes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let mut by_column =
        Grid::new([("column", Fit::Cut), ("changes", Fit::Number), ("of pairs", Fit::Number)]);
    by_column.rows =
        changes.into_iter().map(|(name, count)| line(name, *count, paired, Style::new())).collect();
    sections.extend((!by_column.rows.is_empty()).then(|| by_column.render(terminal)));

    let notes: String = schema.iter().map(|note| format!("  {}\n", printable(note))).collect();
    sections.extend(
        (!notes.is_empty()).then(|| format!("{}\n{notes}", terminal.paint("schema", Style::new().bold()))),
    );
    sections.push(if rows.differences() == 0 {
        "No rows differ.\n".into()
    } else {
        example_grid(examples)?.render(terminal)
    });
    Ok(sections.join("\n"))
}

fn example_grid(batch: &RecordBatch) -> Result<Grid> {
    let (schema, key_width) = (batch.schema(), batch.num_columns() - 2);
    let key: Vec<_> = batch.columns()[..key_width].iter().map(spellings).collect::<Result<_>>()?;
    let names: Vec<&str> = schema.fields()[..key_width].iter().map(|field| field.name().as_str()).collect();
    let mut grid = Grid::new([("example", Fit::Cut), (&names.join(", "), Fit::Wrap), ("", Fit::Wrap)]);
    let mut rows: Vec<Row> = Row::all(batch).collect();
    rows.sort_by_key(|row| row.text("diff"));
    for row in rows {
        let changes = RecordBatch::from(batch["changes"].as_list::<i32>().value(row.1).as_struct());
        let changes: Vec<String> = Row::all(&changes)
            .map(|change| {
                format!(
                    "{}: {} → {}",
                    change.text("column_name").unwrap_or_default(),
                    shown(change.text("left")),
                    shown(change.text("right"))
                )
            })
            .collect();
        let key: Vec<String> = key.iter().map(|part| shown(part[row.1].as_deref())).collect();
        grid.rows.push(
            [row.text("diff").unwrap_or_default(), &key.join(", "), &changes.join("   ")]
                .map(Cell::plain)
                .into(),
        );
    }
    Ok(grid)
}

fn shown(value: Option<&str>) -> String {
    match value {
        Some(text) if text.is_empty() || text.trim() != text || text == "NULL" => format!("'{text}'"),
        other => other.unwrap_or("NULL").into(),
    }
}
