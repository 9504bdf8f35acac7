//! Each metric in the plainest way that it can be written.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{Float64Type, Int64Type};
use arrow::util::display::array_value_to_string;

use crate::columns::{Cell, Column, DATES, EMAILS, Family, MISSING, NUMBERS};

#[derive(Debug)]
pub enum Expected {
    Null,
    Text(String),
    Number(f64),
    /// The entries, and the rows that their percentages are of.
    List(Vec<(String, usize)>, usize),
    /// Any round buckets will do, if each has the right count of these values.
    Histogram(Vec<Cell>),
}

fn count(count: usize) -> Expected {
    Expected::Number(count as f64)
}

fn text(text: Option<&String>) -> Expected {
    text.cloned().map_or(Expected::Null, Expected::Text)
}

fn ratio(part: f64, whole: usize) -> Expected {
    if whole == 0 { Expected::Null } else { Expected::Number(part / whole as f64) }
}

fn is_missing(cell: &Cell) -> bool {
    cell.number.is_some_and(f64::is_nan)
        || cell.family == Family::Text && MISSING.contains(&cell.text.as_str())
}

/// Each different value with its count, from the least.
fn tally(values: impl Iterator<Item = (i128, String)>) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().map(|((_, text), count)| (text, count)).collect()
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    let position = (sorted.len() - 1) as f64 * share;
    let (low, high) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    low + (high - low) * position.fract()
}

fn semantic_type(present: &[&Cell]) -> Option<(&'static str, usize)> {
    let conforming = |test: &dyn Fn(&Cell) -> bool| present.iter().filter(|cell| test(cell)).count();
    let types = [
        ("date", conforming(&|cell| cell.family == Family::Date || DATES.contains(&cell.text.as_str()))),
        ("email", conforming(&|cell| EMAILS.contains(&cell.text.as_str()))),
        ("boolean", conforming(&|cell| cell.family == Family::Boolean)),
    ];
    types.into_iter().find(|&(_, conforming)| conforming * 2 > present.len())
}

pub fn expected(metric: &str, cells: &[Option<Cell>]) -> Expected {
    let values: Vec<&Cell> = cells.iter().flatten().collect();
    let present: Vec<&Cell> = values.iter().copied().filter(|cell| !is_missing(cell)).collect();
    let texts = || values.iter().map(|cell| &cell.text);
    let lengths = || texts().map(|text| text.chars().count());
    let matching = |test: &dyn Fn(&Cell) -> bool| count(values.iter().filter(|cell| test(cell)).count());
    let counts = tally(values.iter().map(|cell| (cell.order, cell.text.clone())));
    let mask = |character: char| {
        if character.is_alphabetic() {
            'A'
        } else if character.is_ascii_digit() {
            '9'
        } else {
            character
        }
    };
    let patterns = tally(texts().map(|text| (0, text.chars().map(mask).collect())));
    let ranked = |entries: &[(String, usize)], most_first: bool, listed: usize| {
        let mut entries = entries.to_vec();
        entries.sort_by_key(|entry| if most_first { -(entry.1 as i64) } else { entry.1 as i64 });
        Expected::List(entries.into_iter().take(listed).collect(), values.len())
    };
    let mut finite: Vec<f64> =
        values.iter().filter_map(|cell| cell.number).filter(|number| number.is_finite()).collect();
    finite.sort_by(f64::total_cmp);
    let mean = finite.iter().sum::<f64>() / finite.len() as f64;
    match metric {
        "row_count" => count(cells.len()),
        "null_count" => count(cells.len() - values.len()),
        "not_null_count" => count(values.len()),
        "missing_count" => count(cells.len() - present.len()),
        "fill_rate" => ratio(100.0 * present.len() as f64, cells.len()),
        "distinct_count" => count(counts.len()),
        "unique_count" => count(counts.iter().filter(|entry| entry.1 == 1).count()),
        "mode" => text(counts.iter().min_by_key(|entry| Reverse(entry.1)).map(|entry| &entry.0)),
        "mode_count" => counts.iter().map(|entry| entry.1).max().map_or(Expected::Null, count),
        "top_values" => ranked(&counts, true, 3),
        "rare_values" => ranked(&counts, false, 5),
        "top_patterns" => ranked(&patterns, true, 5),
        "rare_patterns" => ranked(&patterns, false, 3),
        "frequency_chart" if counts.len() > 8 => Expected::Null,
        "frequency_chart" => ranked(&counts, true, 8),
        "first_not_null" => text(texts().next()),
        "min" => text(counts.first().map(|entry| &entry.0)),
        "max" => text(counts.last().map(|entry| &entry.0)),
        "min_length" => lengths().min().map_or(Expected::Null, count),
        "max_length" => lengths().max().map_or(Expected::Null, count),
        "avg_length" => ratio(lengths().sum::<usize>() as f64, values.len()),
        "shortest" => text(texts().min_by_key(|text| (text.chars().count(), *text))),
        "longest" => text(texts().max_by_key(|text| (text.chars().count(), *text))),
        "number_count" => {
            matching(&|cell| cell.number.is_some_and(f64::is_finite) || NUMBERS.contains(&cell.text.as_str()))
        }
        "date_count" => matching(&|cell| cell.family == Family::Date || DATES.contains(&cell.text.as_str())),
        "non_ascii_count" => matching(&|cell| !cell.text.is_ascii()),
        "non_printable" => {
            let having =
                |control: char| (control.to_string(), texts().filter(|text| text.contains(control)).count());
            Expected::List(
                ('\0'..='\x7F')
                    .filter(char::is_ascii_control)
                    .map(having)
                    .filter(|entry| entry.1 > 0)
                    .collect(),
                values.len(),
            )
        }
        "mean" | "median" if finite.is_empty() => Expected::Null,
        "mean" => Expected::Number(mean),
        "median" => Expected::Number(quantile(&finite, 0.5)),
        "stddev" if finite.len() < 2 => Expected::Null,
        "stddev" => Expected::Number(
            (finite.iter().map(|number| (number - mean).powi(2)).sum::<f64>() / (finite.len() - 1) as f64)
                .sqrt(),
        ),
        "outlier_count" if finite.is_empty() => count(0),
        "outlier_count" => {
            // In whole units, so that the reference's own rounding cannot move a fence.
            let mut units: Vec<f64> = values
                .iter()
                .filter(|cell| cell.number.is_some_and(f64::is_finite))
                .map(|cell| cell.order as f64)
                .collect();
            units.sort_by(f64::total_cmp);
            let (low, high) = (quantile(&units, 0.25), quantile(&units, 0.75));
            count(
                units
                    .iter()
                    .filter(|&&unit| unit < low - 1.5 * (high - low) || unit > high + 1.5 * (high - low))
                    .count(),
            )
        }
        "nan_count" => matching(&|cell| cell.number.is_some_and(f64::is_nan)),
        "infinite_count" => matching(&|cell| cell.number.is_some_and(f64::is_infinite)),
        "interval_chart" => Expected::Histogram(
            values.into_iter().filter(|cell| cell.number.is_none_or(f64::is_finite)).cloned().collect(),
        ),
        "time_unit_chart" => {
            let in_month = |month: u8| {
                (month.to_string(), texts().filter(|date| date[5..7].parse() == Ok(month)).count())
            };
            Expected::List((1..=12).map(in_month).collect(), values.len())
        }
        "semantic_type" => {
            semantic_type(&present).map_or(Expected::Null, |(name, _)| Expected::Text(name.into()))
        }
        "conformity" => semantic_type(&present)
            .map_or(Expected::Null, |(_, conforming)| ratio(100.0 * conforming as f64, present.len())),
        other => panic!("{other} has no reference"),
    }
}

fn entries(lists: &ArrayRef, row: usize) -> Vec<(String, usize, Option<f64>)> {
    let entries = lists.as_list::<i32>().value(row);
    let entries = entries.as_struct();
    let (values, counts) =
        (entries["value"].as_string::<i32>(), entries["count"].as_primitive::<Int64Type>());
    let percents = entries["percent"].as_primitive::<Float64Type>().iter();
    percents
        .enumerate()
        .map(|(at, percent)| (values.value(at).into(), counts.value(at) as usize, percent))
        .collect()
}

fn is_in_bucket(cell: &Cell, label: &str) -> bool {
    let (from, to) = label[1..label.len() - 1].split_once(", ").unwrap();
    let against = |edge: &str| {
        cell.number.map_or_else(
            || cell.text.as_str().cmp(edge),
            |number| number.partial_cmp(&edge.parse().unwrap()).unwrap(),
        )
    };
    against(from).is_ge() && (against(to).is_lt() || against(to).is_eq() && label.ends_with(']'))
}

pub fn assert_agrees(results: &ArrayRef, row: usize, expected: &Expected, metric: &str, column: &Column) {
    let found = array_value_to_string(results, row).unwrap();
    let agrees = match expected {
        Expected::Null => results.is_null(row),
        _ if results.is_null(row) => false,
        Expected::Text(text) => found == *text,
        Expected::Number(number) => {
            found.parse::<f64>().is_ok_and(|found| (found - number).abs() <= 1e-9 * number.abs().max(1.0))
        }
        Expected::List(list, rows) => {
            let percent = |count: usize| (*rows > 0).then(|| 100.0 * count as f64 / *rows as f64);
            entries(results, row)
                == list
                    .iter()
                    .map(|(value, count)| (value.clone(), *count, percent(*count)))
                    .collect::<Vec<_>>()
        }
        Expected::Histogram(cells) => {
            let buckets = entries(results, row);
            buckets.len() <= 100
                && buckets.iter().map(|bucket| bucket.1).sum::<usize>() == cells.len()
                && buckets.iter().all(|(label, count, _)| {
                    cells.iter().filter(|cell| is_in_bucket(cell, label)).count() == *count
                })
        }
    };
    assert!(
        agrees,
        "{metric} of {} {} values: got {found}, expected {expected:?}",
        column.cells.len(),
        column.array.data_type()
    );
}
