//! Judges the versions that are new or have changed, and remembers how that went.

use std::collections::HashMap;
use std::sync::Arc;

use assay_udfs::series::Pattern;
use datafusion::common::Result;

use super::calendar::{Rhythm, key_order};
use super::judge::{Judge, series, stated};
use super::memory::{Record, Standing, Version};
use super::verdict::Fixed;
use super::{Digest, Survey, consistency, stable_hash};
use crate::error::{Error, suggest};
use crate::rules::{Outcome, Status};
use crate::syntax::{Metric, Monitor, Setting, Subject, Watched};

/// Records are kept for this many versions beyond a baseline, so that late rows for one of them need no fresh start.
const SPARE_RECORDS: usize = 16;

/// For each of a monitor's own metrics, its value by version.
pub type CustomValues = Vec<Result<HashMap<String, Option<f64>>, Error>>;

pub struct Review {
    pub survey: Survey,
    pub(super) monitor: Arc<Monitor>,
    pub(super) rhythm: Rhythm,
    /// The places of the first version to judge, of the first to report, and of the first that decides the status.
    judged_from: usize,
    reported_from: usize,
    current_from: usize,
}

impl Review {
    pub fn new(mut survey: Survey, monitor: &Arc<Monitor>) -> Self {
        let (rhythm, now) = (Rhythm::of(&survey.new.versions), survey.watch.now);
        let is_open = survey.is_dated && rhythm.is_open(&survey.new.versions, now);
        survey.new.versions.last_mut().into_iter().for_each(|newest| newest.is_open = is_open);
        let aggregates: Vec<String> =
            monitor.custom_metrics().map(|(_, aggregate)| aggregate.to_string()).collect();
        let settings: Vec<_> =
            monitor.settings.iter().map(|setting| (setting.label(), setting.thresholds)).collect();
        let step = (rhythm.is_daily(), rhythm.is_hourly());
        survey.new.rules =
            stable_hash(&format!("{step:?} {settings:?} {aggregates:?} {}", survey.new.manner));

        let (old, versions) = (&survey.watch.old, &survey.new.versions);
        let current_from = versions.len().saturating_sub(1 + usize::from(is_open));
        let (mut judged_from, mut reported_from) = (current_from, current_from);
        if survey.is_dated {
            let state = |version: &Version| (version.fingerprint, version.is_open);
            let is_same = |(new, old): &(&Version, &Version)| {
                new.key == old.key && new.makeup == old.makeup && state(new) == state(old)
            };
            judged_from = versions.iter().zip(&old.versions).take_while(is_same).count().min(current_from);
            // A version is news if its rows are, or if the one before it has gone.
            let earlier: HashMap<&String, usize> =
                old.versions.iter().enumerate().map(|(at, version)| (&version.key, at)).collect();
            let is_news = |at: &usize| {
                earlier.get(&versions[*at].key).is_none_or(|&was| {
                    state(&old.versions[was]) != state(&versions[*at])
                        || *at > 0 && earlier.get(&versions[at - 1].key) != was.checked_sub(1).as_ref()
                })
            };
            reported_from = (judged_from..current_from).find(is_news).unwrap_or(current_from);
            let first_recorded = old.versions.len() - old.records.len();
            // An incident of the version before may now turn out to have been a blip.
            let before = reported_from
                .checked_sub(1)
                .and_then(|at| earlier.get(&versions[at].key)?.checked_sub(first_recorded));
            let is_fresh_news = reported_from < current_from || is_news(&current_from);
            if is_fresh_news
                && before
                    .is_some_and(|at| old.records[at].marks.iter().any(|mark| mark.standing.is_incident()))
            {
                reported_from -= 1;
            }
            judged_from = judged_from.min(reported_from);
            if old.rules != survey.new.rules || judged_from.saturating_sub(rhythm.window()) < first_recorded {
                judged_from = 0;
            }
        }
        Self { survey, monitor: Arc::clone(monitor), rhythm, judged_from, reported_from, current_from }
    }

    /// The places in the listing of the files that have the versions to judge.
    pub fn files_to_judge(&self) -> Vec<(&str, &[usize])> {
        let versions = self.survey.new.versions[self.judged_from..].iter();
        versions
            .filter_map(|version| Some((version.key.as_str(), &self.survey.files_of.get(&version.key)?[..])))
            .collect()
    }

    pub fn newest(&self) -> &str {
        self.survey.new.versions.last().map_or("", |newest| &newest.key)
    }

    /// The outcomes that decide the status, and those of earlier versions.
    pub fn finish(
        mut self,
        dataset: &str,
        custom: &CustomValues,
        other: Option<&Result<Digest, Error>>,
    ) -> Result<[Vec<Outcome>; 2]> {
        let mut records = self.records_before();
        let mut judged: Vec<Vec<Outcome>> = Vec::new();
        for place in self.judged_from..self.survey.new.versions.len() {
            let digest = self.survey.digest(place)?;
            let (monitor, version) = (&*self.monitor, &self.survey.new.versions[place]);
            let value = |(values, (setting, _)): (&Result<HashMap<_, _>, Error>, (&Setting, _))| {
                let remembered =
                    || self.survey.record_of(version)?.mark(series(&setting.name.value, None))?.value;
                let found = values.as_ref().map_err(Error::clone)?.get(&version.key).copied().flatten();
                Ok(if version.is_retired { remembered() } else { found })
            };
            let mut judge = Judge {
                monitor,
                rhythm: self.rhythm,
                is_dated: self.survey.is_dated,
                past: &records,
                version,
                marks: Vec::new(),
                outcomes: Vec::new(),
            };
            judge.judge(&digest, &custom.iter().zip(monitor.custom_metrics()).map(value).collect::<Vec<_>>());
            let Judge { marks, mut outcomes, .. } = judge;
            let record = Record { time: version.time, digest, marks };
            if let Some(before) = judged.last_mut().filter(|_| !version.is_open) {
                mark_blips(before, &records, &record);
            }
            self.mark_replay(place, &mut outcomes);
            outcomes.extend(self.recency(place, &record.digest));
            if place + 1 == self.survey.new.versions.len() {
                outcomes.extend(self.of_newest(&record.digest, other, &outcomes));
            }
            outcomes.iter_mut().for_each(|outcome| outcome.group_key = Some(version.key.clone()));
            outcomes.extend(self.gap_before(place, version.time));
            judged.push(outcomes);
            records.push(record);
            records.drain(..records.len().saturating_sub(self.rhythm.window() + SPARE_RECORDS));
        }
        let mut current = judged.split_off(self.current_from - self.judged_from).concat();
        let is_overdue = current
            .iter()
            .rev()
            .find(|outcome| outcome.check_name == Metric::Recency.name())
            .is_some_and(|recency| recency.status == Status::Fail);
        let until = self.survey.watch.now - self.lateness();
        current.extend(self.gap_before(self.survey.new.versions.len(), Some(until)).filter(|_| is_overdue));
        let mut past: Vec<Outcome> =
            judged.drain(self.reported_from - self.judged_from..).flatten().collect();
        // A gap is news once, when the version after it comes.
        let first_current = self.survey.new.versions[self.current_from].key.clone();
        let is_old_gap = |outcome: &mut Outcome| {
            outcome.total.is_none()
                && outcome.check_name == Metric::RowCount.name()
                && outcome.group_key.as_ref().is_some_and(|key| *key < first_current)
        };
        past.extend(current.extract_if(.., is_old_gap));
        current.extend(self.missed(&past));
        self.survey.new.records = records;
        current.extend(self.losses());
        for outcome in current.iter_mut().chain(&mut past) {
            (outcome.suite_name, outcome.dataset) = (self.monitor.name.value.clone(), dataset.into());
        }
        // If another run was first, it saw the same data or later.
        self.survey.new.save(self.survey.watch.shelf)?;
        Ok([current, past])
    }

    /// A bad version that came and was followed by another since the last run must still be heard of, once.
    fn missed(&self, past: &[Outcome]) -> Option<Outcome> {
        let last_seen = self.survey.watch.old.versions.iter().rfind(|version| !version.is_open)?;
        let is_new = |outcome: &&Outcome| {
            outcome.group_key.as_ref().is_some_and(|key| key_order(key, &last_seen.key).is_gt())
        };
        let mut failed = past.iter().filter(|outcome| outcome.status == Status::Fail).filter(is_new);
        let Outcome { group_key, message, .. } = failed.next()?;
        Some(Outcome {
            check_name: "since_last_run".into(),
            status: Status::Fail,
            metric: Some(1.0 + failed.count() as f64),
            message: Some(format!("in {}, {}", group_key.as_ref()?, message.as_ref()?)),
            ..Outcome::default()
        })
    }

    fn records_before(&self) -> Vec<Record> {
        let old = &self.survey.watch.old;
        let kept = match self.survey.is_dated {
            true => self.judged_from.saturating_sub(old.versions.len() - old.records.len()),
            false => self.judged_from,
        };
        old.records[..kept].to_vec()
    }

    /// Consistency, and an error for each stated threshold that had nothing to judge.
    fn of_newest(
        &self,
        digest: &Digest,
        other: Option<&Result<Digest, Error>>,
        so_far: &[Outcome],
    ) -> Vec<Outcome> {
        let error = |metric: Metric, column: Option<&String>, message: String| Outcome {
            check_name: metric.name().into(),
            column_name: column.cloned(),
            status: Status::Error,
            message: Some(message),
            ..Outcome::default()
        };
        let judge = |figure: Fixed| {
            Some(stated(&self.monitor, figure.metric, figure.column))
                .filter(|stated| !stated.is_off)
                .map(|stated| figure.judge(stated))
        };
        let mut outcomes = match other {
            Some(Ok(other)) if other.rows == 0 => {
                vec![error(Metric::DatatypeConsistency, None, "the other dataset has no rows".into())]
            }
            Some(Ok(other)) => consistency::figures(digest, other).into_iter().filter_map(judge).collect(),
            Some(Err(why)) => vec![error(Metric::DatatypeConsistency, None, why.to_string())],
            None => Vec::new(),
        };
        for setting in self.monitor.settings.iter().filter(|setting| !setting.thresholds.is_off) {
            let (metric, column) = match &setting.subject {
                Subject::Dataset(metric) => (*metric, None),
                Subject::Column(metric, column) => (*metric, Some(&column.value)),
                _ => continue,
            };
            let own = series(metric.name(), column.map(String::as_str));
            let is_absent = column.is_some_and(|column| digest.column(column, 0).is_none());
            let awaits_past = matches!(metric, Metric::DataDrift | Metric::NewValues)
                && self.survey.new.versions.len() == 1
                && !is_absent;
            // In a lake, a setting is for the datasets that it fits.
            if awaits_past
                || matches!(self.monitor.watched, Watched::Lake { .. })
                || so_far
                    .iter()
                    .chain(&outcomes)
                    .any(|found| series(&found.check_name, found.column_name.as_deref()) == own)
            {
                continue;
            }
            let names: Vec<&String> = digest.columns.iter().map(|column| &column.name).collect();
            outcomes.push(error(
                metric,
                column,
                match column.filter(|_| is_absent) {
                    Some(column) => format!(
                        "there is no column `{column}`; {}",
                        suggest(column, "columns", &names).unwrap_or_default()
                    ),
                    None => format!("{} has nothing to measure in this version", setting.label()),
                },
            ));
        }
        outcomes
    }
}

/// An incident was a blip if it began with the last version, and is over by the next.
fn mark_blips(outcomes: &mut [Outcome], records: &[Record], next: &Record) {
    let before = records.len().checked_sub(2).map(|at| &records[at]);
    for outcome in outcomes.iter_mut().filter(|outcome| outcome.pattern == Some(Pattern::Sudden)) {
        let own = series(&outcome.check_name, outcome.column_name.as_deref());
        let standing = |record: Option<&Record>| Some(record?.mark(own)?.standing);
        let was_incident = |record| standing(record).is_some_and(Standing::is_incident);
        if was_incident(records.last())
            && !was_incident(before)
            && standing(Some(next)) == Some(Standing::Normal)
        {
            outcome.pattern = Some(Pattern::Blip);
        }
    }
}
