//! The tables named `assay.*`: the store's results, and what has been declared.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::{Result, plan_datafusion_err, plan_err};

use super::Task;
use super::declared::Declared;
use crate::error::{Explained, suggest};
use crate::results::results_schema;
use crate::secrets::redacted;
use crate::sources;
use crate::syntax::{Check, Suite};

pub const SCHEMA: &str = "assay";
pub const TABLES: [&str; 8] =
    ["results", "suites", "checks", "probes", "indicators", "monitors", "macros", "connections"];

impl Task {
    /// Blocks, to read the store.
    pub(super) fn own_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        let rows = match name.to_lowercase().as_str() {
            "results" => {
                let store = self.engine.0.store.as_ref();
                match store
                    .ok_or_else(|| plan_datafusion_err!("there is no store, so no results are kept"))?
                    .results(&self.job)?
                {
                    none if none.is_empty() => RecordBatch::new_empty(results_schema()?),
                    files => {
                        return Ok(Arc::new(sources::open_parquet(
                            sources::STORED_RESULTS,
                            files,
                            &self.job,
                        )?));
                    }
                }
            }
            other => listing(&self.engine.declared(), other)?,
        };
        Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
    }
}

fn listing(declared: &Declared, name: &str) -> Result<RecordBatch> {
    // A suite whose LIKE is at fault shows its own checks.
    let suites =
        || declared.suites.values().map(|suite| declared.suite(&suite.name).unwrap_or(Arc::clone(suite)));
    let columns: Vec<(&str, ArrayRef)> = match name {
        "suites" => vec![
            ("suite_name", texts(suites(), |suite| suite.name.value.clone())),
            ("dataset", texts(suites(), |suite| suite.table.as_ref().map(ToString::to_string))),
            (
                "checks",
                Arc::new(Int64Array::from_iter_values(suites().map(|suite| suite.checks.len() as i64))),
            ),
        ],
        "checks" => {
            let suites: Vec<Arc<Suite>> = suites().collect();
            let checks: Vec<(&Suite, &Check)> =
                suites.iter().flat_map(|suite| suite.checks.iter().map(|check| (&**suite, check))).collect();
            vec![
                ("suite_name", texts(&checks, |(suite, _)| suite.name.value.clone())),
                ("check_name", texts(&checks, |(_, check)| check.name.value.clone())),
                ("definition", texts(&checks, |(_, check)| check.source.excerpt(check.span))),
            ]
        }
        "probes" => vec![
            ("probe_name", texts(declared.probes.values(), |probe| probe.name.value.clone())),
            ("code", texts(declared.probes.values(), |probe| probe.code.clone())),
            ("probe_type", texts(declared.probes.values(), |probe| probe.type_name.to_owned())),
            ("dataset", texts(declared.probes.values(), |probe| probe.dataset())),
        ],
        "indicators" => vec![
            ("code", texts(declared.indicators.values(), |indicator| indicator.code.clone())),
            (
                "score",
                texts(declared.indicators.values(), |indicator| indicator.place.0.excerpt(indicator.place.1)),
            ),
            (
                "warn_below",
                Arc::new(
                    declared
                        .indicators
                        .values()
                        .map(|indicator| indicator.warn_below)
                        .collect::<Float64Array>(),
                ),
            ),
            (
                "fail_below",
                Arc::new(
                    declared
                        .indicators
                        .values()
                        .map(|indicator| indicator.fail_below)
                        .collect::<Float64Array>(),
                ),
            ),
        ],
        "monitors" => vec![
            ("monitor_name", texts(declared.monitors.values(), |monitor| monitor.name.value.clone())),
            ("dataset", texts(declared.monitors.values(), |monitor| monitor.watched.to_string())),
            (
                "versioned_by",
                texts(declared.monitors.values(), |monitor| Some(monitor.versioned_by.as_ref()?.to_string())),
            ),
            ("every", texts(declared.monitors.values(), |monitor| Some(format!("{:#}", monitor.every?)))),
        ],
        "macros" => vec![
            ("macro_name", texts(declared.macros.values(), |own| own.name.value.clone())),
            (
                "parameters",
                texts(declared.macros.values(), |own| {
                    Vec::from_iter(own.parameters.iter().map(|(name, _)| name.as_str())).join(", ")
                }),
            ),
            (
                "is_table",
                Arc::new(declared.macros.values().map(|own| Some(own.is_table)).collect::<BooleanArray>()),
            ),
        ],
        "connections" => vec![
            ("connection_name", texts(declared.attached.values(), |source| source.name().to_owned())),
            ("connection_type", texts(declared.attached.values(), |source| source.kind.to_owned())),
            (
                "location",
                texts(declared.attached.values(), |source| {
                    Some(source.location.clone()).filter(|known| !known.is_empty())
                }),
            ),
            (
                "is_writable",
                Arc::new(
                    declared
                        .attached
                        .values()
                        .map(|source| Some(source.options.is_writable))
                        .collect::<BooleanArray>(),
                ),
            ),
        ],
        _ => return plan_err!("there is no table `{SCHEMA}.{name}`").help(suggest(name, "tables", &TABLES)),
    };
    Ok(RecordBatch::try_from_iter_with_nullable(
        columns.into_iter().map(|(name, column)| (name, column, true)),
    )?)
}

fn texts<T, S: Into<Option<String>>>(things: impl IntoIterator<Item = T>, text: impl Fn(T) -> S) -> ArrayRef {
    Arc::new(
        things
            .into_iter()
            .map(|thing| Some(redacted(&text(thing).into()?).into_owned()))
            .collect::<StringArray>(),
    )
}
