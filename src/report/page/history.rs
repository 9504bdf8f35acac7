//! Results as a page takes them: for each dataset, each check or metric as a series over runs or versions.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use super::shown;
use crate::mask::is_card;
use crate::report::results::{label, rank};
use crate::report::versions::Versions;
use crate::row::Row;
use crate::rules::monitors::key_order;

/// Of one dataset. The newest steps and the worst series are kept.
const MOST_STEPS: usize = 120;
const MOST_SERIES: usize = 2000;

#[derive(Serialize)]
pub struct Dataset {
    suite: String,
    /// What its name has in common with the other monitored datasets, and the rest.
    root: String,
    name: String,
    is_monitored: bool,
    /// Its versions, or the times of its runs.
    steps: Vec<String>,
    /// The first step that decides its health.
    current: usize,
    series: Vec<Series>,
    series_left_out: usize,
}

#[derive(Serialize)]
struct Series {
    label: String,
    /// For each step, the first letter of its status, or a space.
    statuses: String,
    values: Vec<Short>,
    /// These two are empty if they have no number.
    mins: Vec<Short>,
    maxs: Vec<Short>,
    total: Option<f64>,
    /// Each step that has something to say, with its pattern and its message.
    notes: Vec<(usize, Option<String>, String)>,
}

/// A number in few digits, which keeps the page of a large lake small.
#[derive(Clone, Copy, Default)]
struct Short(Option<f64>);

impl Serialize for Short {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.filter(|&number| number.is_finite() && !is_card(number)) {
            None => out.serialize_none(),
            Some(whole) if whole.fract() == 0.0 && whole.abs() < 1e15 => out.serialize_i64(whole as i64),
            Some(number @ (-1e6..=-1.0 | 1.0..=1e6)) => out.serialize_f64((number * 1e3).round() / 1e3),
            Some(number) => out.serialize_f32(number as f32),
        }
    }
}

pub fn datasets(results: &RecordBatch) -> Vec<Dataset> {
    let (versions, mut grouped) = (Versions::of(results), IndexMap::<_, Vec<Row>>::new());
    Row::all(results).for_each(|row| grouped.entry(Versions::dataset(row)).or_default().push(row));
    grouped.into_iter().map(|((suite, name), rows)| dataset(suite, name, rows, &versions)).collect()
}

fn dataset<'a>(suite: &str, name: &str, mut rows: Vec<Row<'a>>, versions: &Versions<'a>) -> Dataset {
    let run = |row: Row<'a>| row.text("run_id").unwrap_or_default();
    let is_monitored = rows.first().is_some_and(|&row| versions.is_monitored(row));
    let step = |row: Row<'a>| if is_monitored { row.text("group_key") } else { Some(run(row)) };
    // A version counts as its last run judged it. What has no version counts only if the last run of all had it.
    let mut last_runs: HashMap<Option<&str>, &str> =
        HashMap::from([(None, rows.iter().map(|&row| run(row)).max().unwrap_or_default())]);
    for &row in &rows {
        last_runs.entry(step(row)).and_modify(|last| *last = run(row).max(last)).or_insert(run(row));
    }
    rows.retain(|&row| last_runs[&step(row)] == run(row));

    let firsts: HashMap<&str, Row> = rows.iter().filter_map(|&row| Some((step(row)?, row))).collect();
    let mut keys: Vec<&str> = firsts.keys().copied().collect();
    keys.sort_by(|a, b| if is_monitored { key_order(a, b) } else { a.cmp(b) });
    keys.drain(..keys.len().saturating_sub(MOST_STEPS));
    let places: HashMap<&str, usize> = keys.iter().zip(0..).map(|(&key, place)| (key, place)).collect();
    let count = keys.len().max(1);
    let current = if is_monitored {
        keys.iter().position(|key| !versions.is_past(firsts[key])).unwrap_or(0)
    } else {
        count - 1
    };

    let mut cells = IndexMap::<String, Vec<Option<Row>>>::new();
    for &row in &rows {
        let Some(place) = step(row).map_or(Some(count - 1), |key| places.get(key).copied()) else { continue };
        let cell = &mut cells.entry(label(row, versions)).or_insert_with(|| vec![None; count])[place];
        *cell = cell.filter(|&other| rank(other) <= rank(row)).or(Some(row));
    }
    let worst =
        |cells: &[Option<Row>]| cells.iter().flatten().map(|&row| rank(row).min(3)).min().unwrap_or(4);
    cells.sort_by_cached_key(|_, cells| (worst(&cells[current..]), worst(cells)));
    let spell = |key: &&str| match is_monitored {
        true => shown(key),
        false => {
            let at = firsts[key]
                .number("run_at")
                .and_then(|at| jiff::Timestamp::from_second((at / 1e6) as i64).ok());
            at.map(|at| at.strftime("%Y-%m-%d %H:%M:%S").to_string()).unwrap_or_default()
        }
    };
    let root = if is_monitored { versions.root } else { "" };
    Dataset {
        suite: shown(suite),
        root: shown(root),
        name: shown(name.strip_prefix(root).unwrap_or(name)),
        is_monitored,
        steps: if keys.is_empty() { vec![String::new()] } else { keys.iter().map(spell).collect() },
        current,
        series_left_out: cells.len().saturating_sub(MOST_SERIES),
        series: cells.iter().take(MOST_SERIES).map(|(label, cells)| series(label, cells)).collect(),
    }
}

fn series(label: &str, cells: &[Option<Row>]) -> Series {
    let numbers = |column| {
        let numbers: Vec<Short> =
            cells.iter().map(|&row| Short(row.and_then(|row| row.number(column)))).collect();
        if numbers.iter().all(|number| number.0.is_none()) { Vec::new() } else { numbers }
    };
    let note = |(place, &row): (usize, &Option<Row>)| {
        let is_worth_keeping = rank(row?) < 3 || place + 1 == cells.len();
        Some((
            place,
            row?.text("pattern").map(String::from),
            shown(row?.text("message").filter(|_| is_worth_keeping)?),
        ))
    };
    Series {
        label: shown(label),
        statuses: cells
            .iter()
            .map(|&row| row.and_then(|row| row.text("status")?.chars().next()).unwrap_or(' '))
            .collect(),
        values: numbers("metric"),
        mins: numbers("min_allowed"),
        maxs: numbers("max_allowed"),
        total: cells
            .iter()
            .flatten()
            .last()
            .and_then(|row| row.number("total"))
            .filter(|&total| !is_card(total)),
        notes: cells.iter().enumerate().filter_map(note).collect(),
    }
}
