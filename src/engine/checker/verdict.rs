//! What a suite makes of one collection.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, ListBuilder, RecordBatch, StringBuilder};
use arrow::compute::{filter_record_batch, not};
use arrow::datatypes::{Field, Schema, UInt64Type};
use datafusion::common::Result;

use crate::error::Error;
use crate::plans::batch_of;
use crate::rules::{FAILED_CHECKS, Outcome, Status, SuitePlan, results_batch};
use crate::writers::json;

/// A collection of records, judged.
pub struct Verdict {
    records: RecordBatch,
    outcomes: Vec<Outcome>,
    /// The checks that judge records one by one, and that some record failed; each with whether it only warns.
    failed_by_some: Vec<(String, bool)>,
    /// The numbers of the records that failed, and the list of each one's checks.
    pub(super) failures: Option<RecordBatch>,
}

impl Verdict {
    pub(super) fn new(suite: &SuitePlan, records: &RecordBatch, outcomes: Vec<Outcome>) -> Self {
        let counted =
            outcomes.iter().filter(|outcome| outcome.unknown.is_some() && outcome.metric > Some(0.0));
        let declared = |outcome: &Outcome| {
            let check = suite.checks.iter().find(|check| check.declared.name.value == outcome.check_name)?;
            Some((outcome.check_name.clone(), check.declared.only_warns))
        };
        Self {
            records: records.clone(),
            failed_by_some: counted.filter_map(declared).collect(),
            outcomes,
            failures: None,
        }
    }

    pub(super) fn has_failed_records(&self) -> bool {
        !self.failed_by_some.is_empty()
    }

    pub(super) fn could_not_run(&self, check: &str) -> bool {
        self.outcomes.iter().any(|outcome| outcome.status == Status::Error && outcome.check_name == check)
    }

    /// The worst of any check.
    pub fn status(&self) -> Status {
        self.outcomes.iter().map(|outcome| outcome.status).fold(Status::Pass, Status::max)
    }

    /// The name and status of each check, or of each of its groups.
    pub fn statuses(&self) -> impl Iterator<Item = (&str, Status)> {
        self.outcomes.iter().map(|outcome| (outcome.check_name.as_str(), outcome.status))
    }

    /// In the columns of a `RUN`.
    pub fn results(&self) -> Result<RecordBatch, Error> {
        Ok(results_batch(&self.outcomes, &uuid::Uuid::now_v7().to_string(), jiff::Timestamp::now())?)
    }

    /// The records in their order, with the list `failed_checks`.
    pub fn records(&self) -> Result<RecordBatch, Error> {
        Ok(self.with_checks(&self.failed_checks())?)
    }

    /// The accepted records, and the rejected ones with `failed_checks`. A record is rejected if it fails a check
    /// that is not marked `WARN`. All are, if a check of the whole collection fails, or any cannot run.
    pub fn split(&self) -> Result<[RecordBatch; 2], Error> {
        let of_all = self
            .outcomes
            .iter()
            .filter(|outcome| outcome.status >= Status::Fail && outcome.unknown.is_none());
        let of_all: indexmap::IndexSet<&str> = of_all.map(|outcome| outcome.check_name.as_str()).collect();
        let mut checks = self.failed_checks();
        checks.iter_mut().for_each(|own| own.extend(&of_all));
        let only_warns =
            |check: &&str| self.failed_by_some.iter().any(|(name, warns)| name == check && *warns);
        let is_accepted: BooleanArray = checks.iter().map(|own| Some(own.iter().all(only_warns))).collect();
        let split = || -> Result<_> {
            let rejected = filter_record_batch(&self.with_checks(&checks)?, &not(&is_accepted)?)?;
            Ok([filter_record_batch(&self.records, &is_accepted)?, rejected])
        };
        Ok(split()?)
    }

    /// An object with `status`, `results` and `records`.
    pub fn to_json(&self) -> Result<Vec<u8>, Error> {
        let mut out = format!(r#"{{"status":"{}","results":"#, self.status().name()).into_bytes();
        serde_json::to_writer(&mut out, &self.outcomes).map_err(std::io::Error::from)?;
        out.extend(br#","records":["#);
        json::for_each_row(&self.records()?, |record| {
            out.extend_from_slice(record);
            out.push(b',');
        })?;
        out.pop_if(|last| *last == b',');
        out.extend(b"]}\n");
        Ok(out)
    }

    fn failed_checks(&self) -> Vec<Vec<&str>> {
        let mut checks = vec![Vec::new(); self.records.num_rows()];
        if let Some(failures) = &self.failures {
            let (rows, lists) =
                (failures.column(0).as_primitive::<UInt64Type>(), failures.column(1).as_list::<i32>());
            for (&row, ends) in rows.values().iter().zip(lists.offsets().windows(2)) {
                checks[row as usize].extend(
                    (ends[0]..ends[1]).map(|at| lists.values().as_string::<i32>().value(at as usize)),
                );
            }
        }
        checks
    }

    fn with_checks(&self, checks: &[Vec<&str>]) -> Result<RecordBatch> {
        let mut lists = ListBuilder::with_capacity(StringBuilder::with_capacity(0, 0), checks.len());
        checks.iter().for_each(|own| lists.append_value(own.iter().map(Some)));
        let (lists, schema) = (lists.finish(), self.records.schema());
        let own = schema.fields().iter().cloned().zip(self.records.columns().iter().cloned());
        let added =
            (Arc::new(Field::new(FAILED_CHECKS, lists.data_type().clone(), true)), Arc::new(lists) as _);
        let (fields, columns): (Vec<_>, _) =
            own.filter(|(field, _)| field.name() != FAILED_CHECKS).chain([added]).unzip();
        batch_of(&Arc::new(Schema::new(fields)), columns, checks.len())
    }
}
