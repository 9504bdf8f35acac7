//! The rows that every `RUN` returns.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::SchemaRef;
use assay_udfs::series::Pattern;
use datafusion::common::Result;
use serde::{Serialize, Serializer};

use crate::secrets::redacted;
use crate::types::UTC;

/// The verdict on a check, or the worst of several. The later is the worse.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// A probe or a monitor gave a value, and nothing judges it.
    Measured,
    /// The check holds.
    #[default]
    Pass,
    /// It does not hold, but it is marked `WARN`; or its `WHERE` left nothing to judge.
    Warn,
    /// It does not hold.
    Fail,
    /// It could not run.
    Error,
}

impl Status {
    /// As in the `status` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Pass => "pass",
            Self::Warn => "warn",
            Self::Fail => "fail",
            Self::Error => "error",
        }
    }

    /// The command line's exit code: 0 if nothing failed, 1 if a check did, 2 if one could not run.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Measured | Self::Pass | Self::Warn => 0,
            Self::Fail => 1,
            Self::Error => 2,
        }
    }
}

impl Serialize for Status {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

/// One row of the results. As JSON, it has the columns that tell anything of a collection.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Outcome {
    #[serde(skip)]
    pub suite_name: String,
    pub check_name: String,
    #[serde(skip)]
    pub dataset: String,
    pub column_name: Option<String>,
    pub group_key: Option<String>,
    pub status: Status,
    pub metric: Option<f64>,
    pub total: Option<f64>,
    pub unknown: Option<u64>,
    pub score: Option<f64>,
    pub min_allowed: Option<f64>,
    pub max_allowed: Option<f64>,
    #[serde(skip)]
    pub drift: Option<f64>,
    #[serde(skip)]
    pub drift_allowed: Option<f64>,
    #[serde(skip)]
    pub pattern: Option<Pattern>,
    pub message: Option<String>,
}

pub fn results_batch(outcomes: &[Outcome], run_id: &str, run_at: jiff::Timestamp) -> Result<RecordBatch> {
    let text = |cell: &dyn Fn(&Outcome) -> Option<&str>| {
        Arc::new(outcomes.iter().map(cell).collect::<StringArray>()) as ArrayRef
    };
    let number = |cell: fn(&Outcome) -> Option<f64>| {
        Arc::new(outcomes.iter().map(cell).collect::<Float64Array>()) as ArrayRef
    };
    let count = |cell: fn(&Outcome) -> Option<u64>| {
        Arc::new(outcomes.iter().map(|row| Some(cell(row)? as i64)).collect::<Int64Array>()) as ArrayRef
    };
    let columns = [
        ("run_id", Arc::new(StringArray::new_repeated(run_id, outcomes.len())) as ArrayRef),
        (
            "run_at",
            Arc::new(
                TimestampMicrosecondArray::from_value(run_at.as_microsecond(), outcomes.len())
                    .with_timezone(UTC),
            ),
        ),
        ("suite_name", text(&|row| Some(&row.suite_name))),
        ("check_name", text(&|row| Some(&row.check_name))),
        (
            "dataset",
            Arc::new(StringArray::from_iter_values(outcomes.iter().map(|row| redacted(&row.dataset)))),
        ),
        ("column_name", text(&|row| row.column_name.as_deref())),
        ("group_key", text(&|row| row.group_key.as_deref())),
        ("status", text(&|row| Some(row.status.name()))),
        ("metric", number(|row| row.metric)),
        ("total", number(|row| row.total)),
        ("unknown", count(|row| row.unknown)),
        ("score", number(|row| row.score)),
        ("min_allowed", number(|row| row.min_allowed)),
        ("max_allowed", number(|row| row.max_allowed)),
        ("drift", number(|row| row.drift)),
        ("drift_allowed", number(|row| row.drift_allowed)),
        ("pattern", text(&|row| row.pattern.map(Pattern::name))),
        ("message", text(&|row| row.message.as_deref())),
    ];
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))?)
}

pub fn results_schema() -> Result<SchemaRef> {
    Ok(results_batch(&[], "", jiff::Timestamp::UNIX_EPOCH)?.schema())
}
