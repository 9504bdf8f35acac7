//! Every aggregate against a plain reference, on seeded random columns: whole, split and merged,
//! in groups, empty, all null, sliced, and in each string encoding.

mod columns;
mod counting;
mod formats;
mod profile;
mod reference;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::concat;
use assay_udfs::metrics::{self, Definition, Metric, accumulator, groups_accumulator};
use assay_udfs::values::Kind;
use assay_udfs::{Options, Placeholders};
use columns::{Cell, Column};
use datafusion_common::ScalarValue;
use datafusion_expr::EmitTo;
use reference::{assert_agrees, expected};

const SEEDS: u64 = 12;

/// The options that each metric is tried with; the reference knows the same ones.
fn options(name: &str) -> Vec<ScalarValue> {
    match name {
        "time_unit_chart" => vec!["month".into()],
        "frequency_chart" => vec![8_i64.into()],
        "top_values" | "rare_patterns" => vec![3_i64.into()],
        _ => Vec::new(),
    }
}

fn build(definition: &Definition, array: &ArrayRef) -> Option<Metric> {
    let options = Options {
        doc: &definition.doc,
        values: &options(definition.doc.name),
        placeholders: &Placeholders::default(),
    };
    (definition.build)(&Kind::of(array.data_type()), &options).ok()
}

/// Calls `check` for every metric that takes each random column, and makes sure that each metric had some.
fn for_each_case(mut check: impl FnMut(&str, &Metric, &Column, &mut fastrand::Rng)) {
    for definition in metrics::all() {
        let mut cases = 0;
        for seed in 0..SEEDS {
            let rng = &mut fastrand::Rng::with_seed(seed);
            for column in columns::all(rng, [0, 1, 7, 60, 700][seed as usize % 5]) {
                if let Some(metric) = build(definition, &column.array) {
                    check(definition.doc.name, &metric, &column, rng);
                    cases += 1;
                }
            }
        }
        assert!(cases >= SEEDS, "{} took only {cases} columns", definition.doc.name);
    }
}

fn cuts(rng: &mut fastrand::Rng, rows: usize) -> Vec<std::ops::Range<usize>> {
    let mut cuts: Vec<usize> = (0..3).map(|_| rng.usize(..=rows)).chain([0, rows]).collect();
    cuts.sort_unstable();
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

#[test]
fn whole_columns_agree_with_the_reference() {
    for_each_case(|name, metric, column, _| {
        let mut state = accumulator(metric);
        state.update_batch(&[Arc::clone(&column.array)]).unwrap();
        // A window asks for the value again and again.
        for _ in 0..2 {
            assert_agrees(
                &state.evaluate().unwrap().to_array().unwrap(),
                0,
                &expected(name, &column.cells),
                name,
                column,
            );
        }
    });
}

#[test]
fn parts_merge_into_the_whole() {
    for_each_case(|name, metric, column, rng| {
        let mut whole = accumulator(metric);
        for part in cuts(rng, column.cells.len()) {
            let mut state = accumulator(metric);
            state.update_batch(&[column.array.slice(part.start, part.len())]).unwrap();
            whole.merge_batch(&[state.state().unwrap()[0].to_array().unwrap()]).unwrap();
        }
        assert_agrees(
            &whole.evaluate().unwrap().to_array().unwrap(),
            0,
            &expected(name, &column.cells),
            name,
            column,
        );
    });
}

#[test]
fn filtered_groups_merge_and_leave_in_any_way() {
    const GROUPS: usize = 5;
    for_each_case(|name, metric, column, rng| {
        // The last group gets no rows.
        let groups: Vec<usize> = column.cells.iter().map(|_| rng.usize(..GROUPS - 1)).collect();
        let wanted: BooleanArray =
            column.cells.iter().map(|_| (rng.u8(..10) > 0).then(|| rng.u8(..10) > 0)).collect();
        let mut whole = groups_accumulator(metric);
        for (at, part) in cuts(rng, groups.len()).into_iter().enumerate() {
            let (values, wanted) =
                ([column.array.slice(part.start, part.len())], wanted.slice(part.start, part.len()));
            let mut state = groups_accumulator(metric);
            if at == 1 {
                whole
                    .merge_batch(
                        &state.convert_to_state(&values, Some(&wanted)).unwrap(),
                        &groups[part],
                        GROUPS,
                    )
                    .unwrap();
                continue;
            }
            state.update_batch(&values, &groups[part], Some(&wanted), GROUPS).unwrap();
            whole.merge_batch(&state.state(EmitTo::First(2)).unwrap(), &[0, 1], GROUPS).unwrap();
            state.update_batch(&[values[0].slice(0, 0)], &[], None, GROUPS - 2).unwrap();
            whole.merge_batch(&state.state(EmitTo::All).unwrap(), &[2, 3, 4], GROUPS).unwrap();
        }
        let (first, rest) = (whole.evaluate(EmitTo::First(1)).unwrap(), whole.evaluate(EmitTo::All).unwrap());
        let results = concat(&[&first, &rest]).unwrap();
        assert_eq!(results.len(), GROUPS);
        for group in 0..GROUPS {
            let is_in = |row: &usize| groups[*row] == group && wanted.is_valid(*row) && wanted.value(*row);
            let cells: Vec<Option<Cell>> =
                (0..groups.len()).filter(is_in).map(|row| column.cells[row].clone()).collect();
            assert_agrees(&results, group, &expected(name, &cells), name, column);
        }
    });
}
