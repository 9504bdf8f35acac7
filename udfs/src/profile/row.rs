//! The row of a profile.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::Result;

use super::ColumnProfiler;
use super::summary::{Summary, TEXT_SUMS};
use crate::metrics::interval_chart::Chart;
use crate::metrics::spread::{Finite, Outliers, ranked_kind};
use crate::metrics::{Ranked, Sum, counts, frequency, lists, numbers};
use crate::values::{Class, Kind};

/// The columns of a profile. One that does not apply to a column's type is NULL.
pub fn schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
        let [text, count, number, list] =
            &[DataType::Utf8, DataType::Int64, DataType::Float64, lists::data_type()];
        let columns: [(&[&str], &DataType); 16] = [
            (&["column_name", "data_type", "semantic_type"], text),
            (&["conformity"], number),
            (&["row_count", "null_count", "not_null_count", "missing_count"], count),
            (&["first_not_null"], text),
            (&["distinct_count", "unique_count"], count),
            (&["min", "max"], text),
            (&["mean", "stddev", "median"], number),
            (&["mode"], text),
            (&["mode_count", "outlier_count", "min_length"], count),
            (&["avg_length"], number),
            (&["max_length"], count),
            (&["shortest", "longest"], text),
            (&["number_count", "date_count", "non_ascii_count"], count),
            (
                &[
                    "non_printable",
                    "top_patterns",
                    "rare_patterns",
                    "top_values",
                    "rare_values",
                    "interval_chart",
                ],
                list,
            ),
            (&["exact"], &DataType::Boolean),
            (&["nan_count", "infinite_count"], count),
        ];
        let fields = columns.iter().flat_map(|&(names, data_type)| {
            names.iter().map(|&name| Field::new(name, data_type.clone(), true))
        });
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    });
    Arc::clone(&SCHEMA)
}

type Cells = HashMap<&'static str, ArrayRef>;

pub fn row(column: &ColumnProfiler, data_type: &str, summary: &Summary, exact: bool) -> Result<RecordBatch> {
    let mut cells = common_cells(column, summary)?;
    cells.insert("column_name", Arc::new(StringArray::from(vec![column.name.as_str()])));
    cells.insert("data_type", Arc::new(StringArray::from(vec![data_type])));
    cells.insert("exact", Arc::new(BooleanArray::from(vec![exact])));
    let kind = &column.measures.kind;
    if kind.class() == Class::Text {
        cells.extend(text_cells(column, summary)?);
    }
    if kind.is_number() {
        cells.extend(number_cells(&ranked_kind(kind), summary)?);
    }
    if Chart::takes(kind) {
        cells.insert(
            "interval_chart",
            Chart::automatic(kind).finish(std::slice::from_ref(&summary.distribution))?,
        );
    }
    if !exact {
        // No sketch can tell what is rare.
        cells.retain(|name, _| !matches!(*name, "unique_count" | "rare_values" | "rare_patterns"));
    }
    let schema = schema();
    let cell = |field: &Arc<Field>| {
        cells.remove(field.name().as_str()).unwrap_or_else(|| new_null_array(field.data_type(), 1))
    };
    Ok(RecordBatch::try_new(Arc::clone(&schema), schema.fields().iter().map(cell).collect())?)
}

fn count(count: u64) -> ArrayRef {
    counts([Some(count)])
}

fn common_cells(column: &ColumnProfiler, summary: &Summary) -> Result<Cells> {
    let (measures, values) = (&column.measures, std::slice::from_ref(&summary.values));
    let kind = &measures.kind;
    let (present, _) = measures.conformity.present_and_dates(&summary.conformity);
    Ok(Cells::from([
        ("semantic_type", measures.conformity.detected(&summary.conformity)),
        ("conformity", measures.conformity.finish(&summary.conformity)?),
        ("row_count", count(column.rows)),
        ("null_count", count(column.nulls)),
        ("not_null_count", count(column.rows - column.nulls)),
        ("missing_count", count(column.rows - present)),
        ("first_not_null", column.first_pick().spell(std::slice::from_ref(&column.first))?),
        ("distinct_count", frequency::distinct_count(kind, values)?),
        ("unique_count", frequency::unique_count(kind, values)?),
        ("min", measures.picks[0].spell(&summary.picks[0..1])?),
        ("max", measures.picks[1].spell(&summary.picks[1..2])?),
        ("mode", kind.spell([summary.values.mode()].into_iter())?),
        ("mode_count", frequency::mode_count(kind, values)?),
        ("top_values", frequency::top(kind, values)?),
        ("rare_values", frequency::rare(kind, values)?),
    ]))
}

fn text_cells(column: &ColumnProfiler, summary: &Summary) -> Result<Cells> {
    let (measures, patterns) = (&column.measures, std::slice::from_ref(&summary.patterns));
    let (shortest, longest) = (&summary.picks[2..3], &summary.picks[3..4]);
    let mut cells = Cells::from([
        ("min_length", measures.picks[2].as_length().finish(shortest)?),
        ("max_length", measures.picks[3].as_length().finish(longest)?),
        ("date_count", count(measures.conformity.present_and_dates(&summary.conformity).1)),
        ("shortest", measures.picks[2].spell(shortest)?),
        ("longest", measures.picks[3].spell(longest)?),
        ("top_patterns", frequency::top(&measures.kind, patterns)?),
        ("rare_patterns", frequency::rare(&measures.kind, patterns)?),
    ]);
    for ((name, sum), counters) in TEXT_SUMS.into_iter().zip(&measures.text_sums).zip(&summary.text_sums) {
        cells.insert(name, sum.finish(counters)?);
    }
    Ok(cells)
}

fn number_cells(kind: &Kind, summary: &Summary) -> Result<Cells> {
    let median = Finite::of(kind, &summary.distribution)?.map(|finite| finite.median()).transpose()?;
    Ok(Cells::from([
        ("mean", numbers([summary.moments.mean()])),
        ("stddev", numbers([summary.moments.sample_deviation()])),
        ("median", numbers([median])),
        ("outlier_count", Outliers(kind.clone()).finish(std::slice::from_ref(&summary.distribution))?),
        ("nan_count", count(summary.moments.nan)),
        ("infinite_count", count(summary.moments.infinite)),
    ]))
}
