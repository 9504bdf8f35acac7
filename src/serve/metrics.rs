//! What Prometheus is told.

use assay::{Status, Verdict};
use prometheus_client::encoding::{EncodeLabelValue, LabelValueEncoder, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Counters<const N: usize> = Family<[(&'static str, Label); N], Counter>;

/// The library writes a value as it is, and a name may have a quote in it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Label(String);

impl EncodeLabelValue for Label {
    fn encode(&self, out: &mut LabelValueEncoder) -> std::fmt::Result {
        self.0.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").encode(out)
    }
}

pub struct Metrics {
    registry: Registry,
    responses: Counters<1>,
    collections: Counters<2>,
    records: Counters<1>,
    findings: Counters<3>,
    monitor_runs: Counters<2>,
    pub seconds: Histogram,
}

fn count<const N: usize>(counters: &Counters<N>, labels: [(&'static str, &str); N], more: u64) {
    counters.get_or_create(&labels.map(|(name, value)| (name, Label(value.into())))).inc_by(more);
}

impl Metrics {
    pub fn new() -> Self {
        let mut own = Self {
            registry: Registry::with_prefix("assay"),
            responses: Family::default(),
            collections: Family::default(),
            records: Family::default(),
            findings: Family::default(),
            monitor_runs: Family::default(),
            seconds: Histogram::new(exponential_buckets(0.000_25, 4.0, 9)),
        };
        own.registry.register("responses", "Answers, by their HTTP code", own.responses.clone());
        own.registry.register("collections", "Collections that were judged", own.collections.clone());
        own.registry.register("records", "Records that were judged", own.records.clone());
        own.registry.register("findings", "Results of checks other than pass", own.findings.clone());
        own.registry.register("monitor_runs", "Runs of monitors", own.monitor_runs.clone());
        own.registry.register("response_seconds", "The time to answer", own.seconds.clone());
        own
    }

    pub fn add_response(&self, code: &str) {
        count(&self.responses, [("code", code)], 1);
    }

    pub fn add_verdict(&self, suite: &str, records: usize, verdict: &Verdict) {
        count(&self.collections, [("suite", suite), ("status", verdict.status().name())], 1);
        count(&self.records, [("suite", suite)], records as u64);
        for (check, status) in verdict.statuses().filter(|(_, status)| *status > Status::Pass) {
            count(&self.findings, [("suite", suite), ("check", check), ("status", status.name())], 1);
        }
    }

    pub fn add_monitor_run(&self, monitor: &str, status: Status) {
        count(&self.monitor_runs, [("monitor", monitor), ("status", status.name())], 1);
    }

    pub fn text(&self) -> String {
        let mut out = String::new();
        text::encode(&mut out, &self.registry).map(|()| out).unwrap_or_default()
    }
}
