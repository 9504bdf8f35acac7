//! Results as a JUnit report, which CI systems show: a test suite for each suite and dataset, and a case for each row.

use arrow::array::RecordBatch;
use indexmap::IndexMap;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::results::label;
use super::versions::Versions;
use super::{grouped, printable};
use crate::compare::Comparison;
use crate::error::Error;
use crate::mask::harmless;
use crate::row::Row;

/// XML has no way to spell most control characters, or these two.
fn safe(text: &str) -> String {
    printable(&harmless(text)).replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")
}

fn case(suite: &str, name: &str, status: &str, message: &str) -> TestCase {
    let mut verdict = match status {
        "fail" => TestCaseStatus::non_success(NonSuccessKind::Failure),
        "error" => TestCaseStatus::non_success(NonSuccessKind::Error),
        "measured" => TestCaseStatus::skipped(),
        _ => TestCaseStatus::success(),
    };
    verdict.set_message(safe(if message.is_empty() { "nothing judges this value" } else { message }));
    let mut case = TestCase::new(safe(name), verdict);
    case.set_classname(safe(suite));
    if status == "warn" {
        case.set_system_out(format!("warning: {}", safe(message)));
    }
    case
}

fn render(suites: impl IntoIterator<Item = TestSuite>) -> Result<String, Error> {
    Report::new("assay").add_test_suites(suites).to_string().map_err(|error| Error::new(error.to_string()))
}

/// A monitor's past is left out, since it decides nothing.
pub fn of_results(results: &RecordBatch, error: Option<&str>) -> Result<String, Error> {
    let (versions, mut suites) = (Versions::of(results), IndexMap::new());
    for row in Row::all(results).filter(|&row| !versions.is_past(row)) {
        let (suite, dataset) = Versions::dataset(row);
        let name = if versions.is_monitored(row) { format!("{suite}.{dataset}") } else { suite.into() };
        let own = case(
            &name,
            &label(row, &versions),
            row.text("status").unwrap_or_default(),
            row.text("message").unwrap_or_default(),
        );
        let new = || {
            let mut suite = TestSuite::new(safe(&name));
            suite.add_property(("dataset".to_owned(), safe(dataset)));
            suite
        };
        suites.entry((suite, dataset)).or_insert_with(new).add_test_case(own);
    }
    let ending = error.map(|error| {
        let mut suite = TestSuite::new("script");
        suite.add_test_case(case("script", "runs to its end", "error", error));
        suite
    });
    render(suites.into_values().chain(ending))
}

pub fn of_comparison(title: &str, comparison: &Comparison) -> Result<String, Error> {
    let (rows, mut suite) = (comparison.rows, TestSuite::new(safe(title)));
    for (name, count) in
        [("changed", rows.changed), ("only_left", rows.only_left), ("only_right", rows.only_right)]
    {
        suite.add_test_case(case(
            "compare",
            name,
            if count > 0 { "fail" } else { "pass" },
            &format!("{} row(s)", grouped(count)),
        ));
    }
    render([suite])
}
