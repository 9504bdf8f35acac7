//! A profile gives what the reference does, however its column is split and however little memory it has.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch, StringViewArray};
use arrow::datatypes::{Field, Float64Type, Int64Type};
use assay_udfs::counting::Workspace;
use assay_udfs::profile::{ColumnProfiler, ProfileOptions};

use crate::columns::{self, Column, Family};
use crate::reference::{assert_agrees, expected};

const OF_ANY: &str = "row_count null_count not_null_count missing_count first_not_null distinct_count unique_count min max mode mode_count rare_values semantic_type conformity";
const OF_TEXT: &str = "min_length avg_length max_length shortest longest number_count date_count non_ascii_count non_printable top_patterns";
const OF_NUMBERS: &str = "mean stddev median outlier_count interval_chart nan_count infinite_count";

fn profile(
    array: &ArrayRef,
    parts: usize,
    workspace: &Arc<Workspace>,
    options: &ProfileOptions,
) -> RecordBatch {
    let field = Field::new("x", array.data_type().clone(), true);
    let part = |part: usize| {
        let mut profiler = ColumnProfiler::new(&field, options, workspace, workspace.buffer_bytes(1));
        let (start, end) = (array.len() * part / parts, array.len() * (part + 1) / parts);
        (start..end).step_by(2000).for_each(|at| profiler.add(&array.slice(at, 2000.min(end - at))).unwrap());
        profiler
    };
    let mut whole = part(0);
    (1..parts).for_each(|later| whole.merge(part(later)).unwrap());
    whole.finish("").unwrap()
}

fn check(column: &Column, row: &RecordBatch) {
    let family = column.cells.iter().flatten().next().map(|cell| cell.family);
    let own = match family {
        Some(Family::Text) => OF_TEXT,
        Some(Family::Number) => OF_NUMBERS,
        Some(Family::Date) => "interval_chart",
        _ => "",
    };
    for metric in OF_ANY.split(' ').chain(own.split_whitespace()) {
        assert_agrees(&row[metric], 0, &expected(metric, &column.cells), metric, column);
    }
}

#[test]
fn agrees_with_the_reference() {
    for seed in 0..crate::SEEDS {
        for column in columns::all(&mut fastrand::Rng::with_seed(seed), [0, 1, 9, 900][seed as usize % 4]) {
            check(
                &column,
                &profile(
                    &column.array,
                    1 + seed as usize % 3,
                    &Workspace::unlimited(),
                    &ProfileOptions::default(),
                ),
            );
        }
    }
}

/// Many different values, with some that are common.
fn large_columns() -> [ArrayRef; 2] {
    let mut rng = fastrand::Rng::with_seed(1);
    let numbers: Vec<u32> =
        (0..300_000).map(|_| if rng.u8(..10) == 0 { rng.u32(..3) } else { rng.u32(..400_000) }).collect();
    let texts = numbers
        .iter()
        .map(|number| format!("{number:o}-{}", "x".repeat(*number as usize % 23)).replace(['3', '5'], "."));
    [
        Arc::new(Float64Array::from_iter_values(numbers.iter().map(|&number| f64::from(number) / 7.0))),
        Arc::new(StringViewArray::from_iter_values(texts)),
    ]
}

#[test]
fn spilling_changes_nothing() {
    for array in large_columns() {
        let small = Workspace::new(200_000);
        let spilled = profile(&array, 3, &small, &ProfileOptions::default());
        let held = profile(&array, 1, &Workspace::unlimited(), &ProfileOptions::default());
        assert!(small.spilled_bytes() > 1_000_000);
        for (field, (a, b)) in held.schema().fields().iter().zip(spilled.columns().iter().zip(held.columns()))
        {
            match a.as_primitive_opt::<Float64Type>().zip(b.as_primitive_opt::<Float64Type>()) {
                Some((a, b)) => {
                    assert!((a.value(0) - b.value(0)).abs() <= 1e-9 * b.value(0).abs(), "{}", field.name())
                }
                None => assert_eq!(a, b, "{}", field.name()),
            }
        }
        let spelt = assay_udfs::values::as_text(&array).unwrap();
        let different: std::collections::HashSet<_> = spelt.as_string_view().iter().collect();
        assert_eq!(held["distinct_count"].as_primitive::<Int64Type>().value(0), different.len() as i64);
    }
}

#[test]
fn estimates_keep_within_their_stated_error() {
    let approximate = ProfileOptions { approximate: true, ..ProfileOptions::default() };
    for array in large_columns() {
        let (estimate, exact) = (
            profile(&array, 2, &Workspace::new(1_000_000), &approximate),
            profile(&array, 1, &Workspace::unlimited(), &ProfileOptions::default()),
        );
        let count = |row: &RecordBatch, metric: &str| row[metric].as_primitive::<Int64Type>().value(0) as f64;
        assert!(!estimate["exact"].as_boolean().value(0));
        assert!((count(&estimate, "distinct_count") / count(&exact, "distinct_count") - 1.0).abs() < 0.025);
        assert!((0.0..3000.0).contains(&(count(&exact, "mode_count") - count(&estimate, "mode_count"))));
        for metric in ["row_count", "missing_count", "min", "max", "longest", "avg_length", "first_not_null"]
        {
            assert_eq!(&estimate[metric], &exact[metric], "{metric}");
        }
        assert_eq!(estimate["unique_count"].null_count(), 1);
        if let Some(numbers) = array.as_primitive_opt::<Float64Type>() {
            let median = estimate["median"].as_primitive::<Float64Type>().value(0);
            assert!(
                (147_000..153_000)
                    .contains(&numbers.values().iter().filter(|&&number| number < median).count())
            );
        }
    }
}
