//! Every metric of one version, against the versions before it.

use assay_udfs::series::Pattern;
use datafusion::sql::sqlparser::ast::{self, Expr};

use super::baseline::{Baseline, SIGMAS};
use super::calendar::Rhythm;
use super::digest::{Column, Digest};
use super::drift::{Distance, Pool, is_ever_new};
use super::memory::{Mark, Record, Standing, Version};
use super::sketch::Estimate;
use super::verdict::{Circumstances, Figure, Fixed};
use super::{schema, stable_hash};
use crate::error::Error;
use crate::rules::{Outcome, Status};
use crate::syntax::{Metric, Monitor, Subject, Thresholds};
use crate::words::{percent, same_but_for_case};

/// The metrics that a dataset has as the mean of its columns', with their words.
const MEANS: [(Metric, &str); 5] = [
    (Metric::FillRate, "the share of cells with a value"),
    (Metric::OutlierRate, "the share of outliers"),
    (Metric::Conformity, "the share of valid values"),
    (Metric::DataDrift, "the drift of a column is on average"),
    (Metric::NewValues, "the share of new values in a column is on average"),
];

pub fn series(name: &str, column: Option<&str>) -> u64 {
    stable_hash(&format!("{name}\0{}", column.unwrap_or_default()).to_lowercase())
}

/// What `METRICS` says of a default metric.
pub fn stated(monitor: &Monitor, metric: Metric, column: Option<&str>) -> Thresholds {
    let closeness = |subject: &Subject| match (subject, column) {
        (Subject::Dataset(own), None) if *own == metric => Some(2),
        (Subject::Column(own, name), Some(column))
            if *own == metric && same_but_for_case(&name.value, column) =>
        {
            Some(2)
        }
        (Subject::EveryColumn(own), Some(_)) if *own == metric => Some(1),
        _ => None,
    };
    let settings = monitor
        .settings
        .iter()
        .filter_map(|setting| Some((closeness(&setting.subject)?, setting.thresholds)));
    settings.max_by_key(|&(closeness, _)| closeness).map(|(_, thresholds)| thresholds).unwrap_or_default()
}

pub struct Judge<'a> {
    pub monitor: &'a Monitor,
    pub rhythm: Rhythm,
    pub is_dated: bool,
    pub past: &'a [Record],
    pub version: &'a Version,
    pub marks: Vec<Mark>,
    pub outcomes: Vec<Outcome>,
}

impl<'a> Judge<'a> {
    /// `custom` has a value for each of the monitor's own metrics.
    pub fn judge(&mut self, digest: &Digest, custom: &[Result<Option<f64>, Error>]) {
        let rows = digest.rows;
        self.settle(figure(Metric::RowCount, None, rows as f64, rows, "the number of rows".into()));
        let has_other_columns = self.schema(digest);
        if rows > 0 {
            self.settle(uniqueness(None, digest.different_rows, rows, "the share of different rows".into()));
            digest.columns.iter().enumerate().for_each(|(place, column)| self.column(column, place, rows));
        }
        for (metric, words) in MEANS {
            let of_columns = self
                .outcomes
                .iter()
                .filter(|found| found.check_name == metric.name() && found.column_name.is_some());
            let (values, worst): (Vec<f64>, _) = (
                of_columns.clone().filter_map(|found| found.metric).collect(),
                of_columns.max_by_key(|found| found.status),
            );
            let Some(worst) = worst else { continue };
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            let mut mean = figure(metric, None, mean, rows, words.into());
            mean.words += &if mean.is_distance() {
                format!(" {}", percent(mean.value.unwrap_or(0.0)))
            } else {
                String::new()
            };
            // A mean is noisy where its columns are, and moves when they are others. So it follows their verdicts.
            let is_explained = has_other_columns || worst.status != Status::Fail;
            self.settle_mean(mean, is_explained);
        }
        for ((setting, _), value) in self.monitor.custom_metrics().zip(custom) {
            let name = &setting.name.value;
            match value {
                Ok(value) => {
                    let value = value.filter(|value| value.is_finite());
                    let own = Figure {
                        metric: None,
                        name,
                        value,
                        words: name.clone(),
                        ..figure(Metric::RowCount, None, 0.0, rows, String::new())
                    };
                    self.settle_by(&own, &self.baseline(name, None, false), setting.thresholds);
                }
                Err(error) => self.outcomes.push(Outcome {
                    check_name: name.clone(),
                    status: Status::Error,
                    message: Some(error.to_string()),
                    ..Outcome::default()
                }),
            }
        }
        self.marks.sort_by_key(|mark| mark.series);
    }

    fn column(&mut self, column: &Column, place: usize, rows: u64) {
        let (name, own) = (&column.name, Some(column.name.as_str()));
        let share = |part: u64, whole: u64| 100.0 * part as f64 / whole as f64;
        let words = format!("the share of rows with a value in `{name}`");
        self.settle(figure(Metric::FillRate, own, share(column.present, rows), rows, words));
        if column.present == 0 {
            return;
        }
        self.settle(uniqueness(
            own,
            column.distinct,
            column.values,
            format!("the share of different values in `{name}`"),
        ));

        let baseline = self.baseline(Metric::Conformity.name(), own, false);
        let mut earlier =
            baseline.points.iter().rev().filter_map(|point| point.record.digest.column(name, place));
        let is_accepted = self.version.is_accepted;
        match earlier.find_map(|column| column.semantic_type.as_ref()).or(column.semantic_type.as_ref()) {
            Some(_) if is_accepted && column.semantic_type.is_none() => {
                self.note(Metric::Conformity, own, Standing::NewNormal)
            }
            Some(kind) => {
                let valid =
                    column.conforming.iter().find(|(name, _)| name == kind).map_or(0, |&(_, count)| count);
                let words = format!("the share of valid {kind} values in `{name}`");
                let conformity =
                    figure(Metric::Conformity, own, share(valid, column.present), column.present, words);
                self.settle_by(&conformity, &baseline, stated(self.monitor, Metric::Conformity, own));
            }
            None => {}
        }

        let is_label = self.is_version_column(name) || is_ever_new(self.past, column, place);
        if let count @ 1.. = column.numbers.count()
            && !self.is_version_column(name)
        {
            let [all, certain] = column.outliers.map(|outliers| share(outliers, count));
            let outliers =
                figure(Metric::OutlierRate, own, all, count, format!("the share of outliers in `{name}`"));
            let is_estimate = column.distinct.count > 1000.0;
            self.settle(Figure { noise: all - certain, is_estimate, ..outliers });
        }
        for metric in [Metric::DataDrift, Metric::NewValues] {
            let baseline = self.baseline(metric.name(), own, true);
            let pool = Pool::new(&baseline, column, place).filter(|_| !is_label);
            let found = pool.and_then(|pool| {
                if metric == Metric::DataDrift { pool.distance(column) } else { pool.new_values(column) }
            });
            let Some(Distance { value, noise, change }) = found else {
                self.note(metric, own, Standing::Normal);
                continue;
            };
            let how = if metric == Metric::DataDrift {
                format!("drifted by {}: ", percent(value))
            } else {
                String::new()
            };
            let distance = Figure {
                noise,
                ..figure(metric, own, value, column.present, format!("`{name}` {how}{change}"))
            };
            self.settle_by(&distance, &baseline, stated(self.monitor, metric, own));
        }
    }

    /// Whether the columns are others than in the version before.
    fn schema(&mut self, digest: &Digest) -> bool {
        let names = |digest: &Digest| {
            digest.columns.iter().map(|column| column.name.to_lowercase()).collect::<Vec<_>>()
        };
        let baseline = self.baseline(Metric::Schema.name(), None, false);
        let found = schema::changes(&baseline, digest);
        let changes = found.as_ref().map_or(Vec::new(), |found| [&found.lost[..], &found.added[..]].concat());
        let more =
            if changes.len() > 5 { format!(", and {} more", changes.len() - 5) } else { String::new() };
        let max = found.as_ref().filter(|_| !self.version.is_accepted).map(|_| 0.0);
        let change = changes[..changes.len().min(5)].join(", ") + &more;
        let stated = stated(self.monitor, Metric::Schema, None);
        let mut outcome = Fixed {
            metric: Metric::Schema,
            column: None,
            value: changes.len() as f64,
            min: None,
            max,
            change,
        }
        .judge(stated);
        outcome.pattern = outcome
            .pattern
            .map(|pattern| if stated == Thresholds::default() { Pattern::Sudden } else { pattern });
        let standing = match found.is_some_and(|found| !found.lost.is_empty()) {
            true if outcome.status == Status::Fail => Standing::Incident { is_gradual: false, is_rise: true },
            true => Standing::NewNormal,
            false => Standing::Normal,
        };
        self.note(Metric::Schema, None, standing);
        self.outcomes.extend((!stated.is_off).then_some(outcome));
        self.past.last().is_some_and(|last| names(&last.digest) != names(digest))
    }

    /// Such a column has one value, or one day's, in each version.
    fn is_version_column(&self, name: &str) -> bool {
        let Some(version) = &self.monitor.versioned_by else {
            let is_part_of_date =
                ["year", "month", "day", "hour", "hr"].iter().any(|part| same_but_for_case(part, name));
            return is_part_of_date && self.version.time.is_some();
        };
        let find = |expr: &Expr| match expr {
            Expr::Identifier(own) if same_but_for_case(&own.value, name) => std::ops::ControlFlow::Break(()),
            _ => std::ops::ControlFlow::Continue(()),
        };
        ast::visit_expressions(version, find).is_break()
    }

    fn baseline(&self, name: &str, column: Option<&str>, is_relative: bool) -> Baseline<'a> {
        Baseline::new(self.past, series(name, column), self.rhythm, self.version.time, is_relative)
    }

    /// Makes this version part of a baseline in which it has no value of its own.
    fn note(&mut self, metric: Metric, column: Option<&str>, standing: Standing) {
        self.marks.push(Mark { series: series(metric.name(), column), value: None, miss: None, standing });
    }

    fn settle(&mut self, figure: Figure) {
        let stated =
            figure.metric.map(|metric| stated(self.monitor, metric, figure.column)).unwrap_or_default();
        self.settle_by(&figure, &self.baseline(figure.name, figure.column, figure.is_distance()), stated);
    }

    fn settle_mean(&mut self, mean: Figure, is_explained: bool) {
        let is_learned =
            mean.metric.is_some_and(|metric| stated(self.monitor, metric, None) == Thresholds::default());
        self.settle(mean);
        if let Some((mark, outcome)) = self.marks.last_mut().zip(self.outcomes.last_mut())
            && is_learned
            && is_explained
            && outcome.status == Status::Fail
        {
            mark.standing = Standing::Normal;
            let (check_name, metric, total) = (outcome.check_name.clone(), outcome.metric, outcome.total);
            *outcome = Outcome { check_name, metric, total, status: Status::Measured, ..Outcome::default() };
        }
    }

    fn settle_by(&mut self, figure: &Figure, baseline: &Baseline, stated: Thresholds) {
        if !stated.is_off {
            let now = Circumstances {
                is_open: self.version.is_open,
                is_accepted: self.version.is_accepted,
                is_whole_table: !self.is_dated,
            };
            let (mark, outcome) = figure.judge(series(figure.name, figure.column), baseline, stated, now);
            self.marks.push(mark);
            self.outcomes.push(outcome);
        }
    }
}

fn figure(metric: Metric, column: Option<&str>, value: f64, total: u64, words: String) -> Figure<'_> {
    Figure {
        metric: Some(metric),
        name: metric.name(),
        column,
        value: Some(value),
        total,
        noise: 0.0,
        is_estimate: false,
        words,
    }
}

fn uniqueness(column: Option<&str>, distinct: Estimate, total: u64, words: String) -> Figure<'_> {
    let value = 100.0 * distinct.count / total as f64;
    let noise = SIGMAS * value * distinct.error.unwrap_or(0.0);
    Figure {
        noise,
        is_estimate: distinct.error.is_some(),
        ..figure(Metric::Uniqueness, column, value, total, words)
    }
}
