//! Self-contained HTML pages. Each is the same shell around its data as JSON, which a script draws as it
//! comes into view. The script sets only text, so nothing in the data can become markup.

mod history;

use arrow::array::RecordBatch;
use assay_udfs::values::spellings;
use serde::Serialize;
use serde_json::{Value, json};

use crate::compare::Comparison;
use crate::error::Error;
use crate::mask::{harmless, is_card, masked_text};
use crate::profile::concerns;
use crate::row::Row;

/// The characters of a value that a page has.
const LONGEST_VALUE: usize = 500;

pub struct TimeUnitChart {
    pub column: String,
    pub unit: String,
    pub counts: Vec<f64>,
}

fn page(kind: &str, script: &str, title: &str, data: &impl Serialize) -> Result<String, Error> {
    let about =
        json!({ "kind": kind, "title": harmless(title), "made": jiff::Timestamp::now().as_millisecond() });
    let data = serde_json::to_string(&(about, data)).map_err(|error| Error::new(error.to_string()))?;
    Ok(format!(
        include_str!("shell.html"),
        style = include_str!("style.css"),
        // Inside a script element, only `<` could end it.
        data = data.replace('<', "\\u003c"),
        script = [include_str!("common.js"), include_str!("charts.js"), script].concat(),
    ))
}

fn shown(text: &str) -> String {
    let mut text = harmless(text);
    if let Some((end, _)) = text.char_indices().nth(LONGEST_VALUE) {
        text.replace_range(end.., "…");
    }
    text
}

fn masked(value: Value) -> Value {
    match value {
        Value::String(text) => shown(&text).into(),
        Value::Number(number) if number.as_f64().is_some_and(is_card) => Value::Null,
        Value::Array(values) => values.into_iter().map(masked).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, masked(value))).collect(),
        other => other,
    }
}

fn objects(batch: &RecordBatch) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    super::json::for_each_row(batch, |row| objects.push(serde_json::from_slice(row).unwrap_or_default()))?;
    Ok(objects)
}

pub fn of_profile(title: &str, profile: &RecordBatch, charts: &[TimeUnitChart]) -> Result<String, Error> {
    let column = |(row, mut column): (Row, Value)| {
        let own = charts.iter().filter(|chart| Some(chart.column.as_str()) == row.text("column_name"));
        column["time_units"] = own.map(|chart| (chart.unit.clone(), json!(chart.counts))).collect();
        column["concerns"] = concerns(row).into();
        // Where numbers are such, their middle one is too.
        let is_sensitive = ["min", "max", "mode"]
            .iter()
            .filter_map(|name| row.text(name))
            .any(|value| masked_text(value) != value);
        if is_sensitive && row.number("mean").is_some() {
            ["mean", "median", "stddev"].iter().for_each(|name| column[name] = Value::Null);
            column["concerns"] =
                concerns(row).into_iter().filter(|concern| !concern.contains("lies far")).collect();
        }
        if row.text("column_name").is_some_and(crate::mask::is_named_as_secret) {
            let with_values = ["first_not_null", "min", "max", "mode", "shortest", "longest"];
            with_values.iter().for_each(|name| column[name] = Value::Null);
            ["top_values", "rare_values", "concerns"].iter().for_each(|name| column[name] = json!([]));
        }
        masked(column)
    };
    page(
        "Profile",
        include_str!("profile.js"),
        title,
        &Vec::from_iter(Row::all(profile).zip(objects(profile)?).map(column)),
    )
}

pub fn of_results(title: &str, results: &RecordBatch) -> Result<String, Error> {
    page("Results", include_str!("results.js"), title, &history::datasets(results))
}

pub fn of_comparison(title: &str, comparison: &Comparison, examples: &RecordBatch) -> Result<String, Error> {
    let Comparison { rows, changes, schema } = comparison;
    let keys = examples
        .project(&Vec::from_iter(0..examples.num_columns() - 2))
        .map_err(datafusion::error::DataFusionError::from)?;
    let differences = objects(examples)?.into_iter().map(|row| json!([row["diff"], row["changes"]]));
    let data = json!({
        "counts": { "equal": rows.equal, "changed": rows.changed, "only_left": rows.only_left, "only_right": rows.only_right },
        "changes": changes,
        "schema": schema,
        "keys": table(&keys)?,
        "differences": Vec::from_iter(differences),
    });
    page("Comparison", include_str!("comparison.js"), title, &masked(data))
}

/// `all` is the number of rows, of which these are the first.
pub fn of_table(title: &str, rows: &RecordBatch, all: usize) -> Result<String, Error> {
    page("Query", include_str!("table.js"), title, &(masked(table(rows)?), all))
}

/// Values are text, since JavaScript would round a long number.
fn table(batch: &RecordBatch) -> Result<Value, Error> {
    let columns: Vec<_> = batch.columns().iter().map(spellings).collect::<Result<_, _>>()?;
    let rows: Vec<Vec<_>> =
        (0..batch.num_rows()).map(|row| columns.iter().map(|column| &column[row]).collect()).collect();
    let fields =
        batch.schema_ref().fields().iter().map(|field| (field.name(), field.data_type().is_numeric()));
    Ok(json!({ "columns": Vec::from_iter(fields), "rows": rows }))
}
