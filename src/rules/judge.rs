//! From what was measured to a status. Nothing passes unseen.

use super::check::{Bound, Test};
use super::measure::{Gauge, Reading};
use super::plan::Prepared;
use crate::error::Error;
use crate::results::{Outcome, Status};
use crate::syntax::{Check, Rule, Suite};
use crate::words::grouped;

/// The rows of one check's result. `readings` has one for each group; `table_rows` is after the
/// suite's `WHERE`.
pub fn judge(
    suite: &Suite,
    check: &Prepared,
    readings: Result<Vec<Reading>, Error>,
    table_rows: u64,
) -> Vec<Outcome> {
    let blank = Outcome {
        suite_name: suite.name.value.clone(),
        check_name: check.declared.name.value.clone(),
        dataset: suite.table.iter().map(ToString::to_string).collect(),
        column_name: check.bound.as_ref().ok().and_then(|bound| bound.columns.clone()),
        ..Outcome::default()
    };
    let (Bound { test, .. }, mut readings) =
        match check.bound.as_ref().map_err(Error::clone).and_then(|bound| Ok((bound, readings?))) {
            Ok(both) => both,
            Err(error) => {
                return vec![Outcome { status: Status::Error, message: Some(error.to_string()), ..blank }];
            }
        };
    if readings.is_empty() {
        readings.push(Reading::default());
    }
    let judge = Judge {
        check: &check.declared,
        allow_empty: suite.allow_empty,
        is_on_collection: suite.is_on_collection,
        table_rows,
    };
    let is_secret = blank.column_name.as_deref().is_some_and(crate::mask::is_named_as_secret);
    let outcome = |mut reading: Reading| {
        // A figure gives nothing away, but `min(password)` would.
        if is_secret && reading.metric.is_none() {
            reading.detail =
                matches!(test, Test::Measured(Gauge::Aggregates { .. })).then(|| "a secret".into());
        }
        let mut outcome = Outcome {
            group_key: reading.group_key.clone(),
            total: Some(reading.rows as f64),
            ..blank.clone()
        };
        let (status, message) = match test {
            Test::Shape { problems, columns } => {
                (outcome.metric, outcome.total) =
                    (Some(problems.len() as f64), Some(problems.len().max(*columns) as f64));
                outcome.max_allowed = Some(0.0);
                if problems.is_empty() {
                    (Status::Pass, None)
                } else {
                    (Status::Fail, Some(problems.join("; ")))
                }
            }
            Test::Measured(Gauge::Aggregates { .. }) => judge.aggregate(&reading, &mut outcome),
            _ => judge.rows(&reading, &mut outcome),
        };
        let status = if status == Status::Fail && check.declared.only_warns { Status::Warn } else { status };
        Outcome { status, message, ..outcome }
    };
    readings.into_iter().map(outcome).collect()
}

type Verdict = (Status, Option<String>);

struct Judge<'a> {
    check: &'a Check,
    allow_empty: bool,
    is_on_collection: bool,
    table_rows: u64,
}

impl Judge<'_> {
    fn rows(&self, reading: &Reading, outcome: &mut Outcome) -> Verdict {
        let Reading { rows, mut failed, mut unknown, .. } = *reading;
        let mut findings: Vec<String> = (failed > 0).then(|| self.failure(reading)).into_iter().collect();
        if matches!(self.check.rule, Rule::PrimaryKey(_)) && unknown > 0 {
            findings.push(format!(
                "{} {} a NULL in the key",
                of_rows(unknown, rows),
                if unknown == 1 { "has" } else { "have" }
            ));
            (failed, unknown) = (failed + unknown, 0);
        }
        let judged = rows - unknown;
        let allowed = self.check.tolerance.map_or(0, |tolerance| tolerance.rows(judged));
        (outcome.metric, outcome.unknown, outcome.max_allowed) =
            (Some(failed as f64), Some(unknown), Some(allowed as f64));
        outcome.score = (judged > 0).then(|| 100.0 * (judged - failed) as f64 / judged as f64);
        if allowed > 0 && failed > 0 {
            findings.push(format!("{} tolerated", grouped(allowed)));
        }
        match judged {
            0 => self.nothing_to_judge(rows),
            _ => (
                if failed > allowed { Status::Fail } else { Status::Pass },
                (failed > 0).then(|| findings.join("; ")),
            ),
        }
    }

    fn failure(&self, reading: &Reading) -> String {
        let [one, many] = match self.check.rule {
            Rule::NotNull(_) => ["is NULL", "are NULL"],
            Rule::NotMissing(_) => ["is missing", "are missing"],
            Rule::Unique(_) | Rule::PrimaryKey(_) => ["shares a key", "share a key"],
            Rule::ForeignKey { .. } => ["has no match", "have no match"],
            _ => ["fails", "fail"],
        };
        let examples =
            reading.detail.as_ref().map_or(String::new(), |examples| format!(", such as {examples}"));
        format!(
            "{} {}{examples}",
            of_rows(reading.failed, reading.rows),
            if reading.failed == 1 { one } else { many }
        )
    }

    fn aggregate(&self, reading: &Reading, outcome: &mut Outcome) -> Verdict {
        (outcome.metric, outcome.min_allowed, outcome.max_allowed) =
            (reading.metric, reading.min_allowed, reading.max_allowed);
        let Rule::Condition(condition) = &self.check.rule else {
            return (Status::Error, None);
        };
        let detail = reading.detail.as_deref().unwrap_or_default();
        match reading.holds {
            Some(false) if reading.rows > 0 || self.table_rows > 0 || self.allow_empty => {
                (Status::Fail, Some(format!("{detail}, which fails {condition}")))
            }
            _ if reading.rows == 0 => self.nothing_to_judge(0),
            Some(_) => (Status::Pass, reading.metric.is_none().then(|| detail.into())),
            None if self.is_on_collection && reading.unknown > 0 => {
                (Status::Pass, Some(format!("nothing to judge: {detail}")))
            }
            None => (Status::Fail, Some(format!("{detail}, so {condition} is unknown"))),
        }
    }

    fn nothing_to_judge(&self, rows_in_scope: u64) -> Verdict {
        let (status, why) = match (self.table_rows, rows_in_scope) {
            (0, _) => (Status::Fail, "the table has no rows".into()),
            (_, 0) => (Status::Warn, "its WHERE leaves no rows".into()),
            (_, rows) => (Status::Fail, format!("it is unknown (NULL) for all {} row(s)", grouped(rows))),
        };
        (if self.allow_empty { Status::Pass } else { status }, Some(format!("nothing to judge: {why}")))
    }
}

fn of_rows(part: u64, rows: u64) -> String {
    format!("{} of {} row{}", grouped(part), grouped(rows), if rows == 1 { "" } else { "s" })
}
