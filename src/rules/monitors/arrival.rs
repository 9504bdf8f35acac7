//! Findings on when versions come: late, never, twice, or to be deleted again.

use assay_udfs::series::Pattern;

use super::calendar::{HOUR, MOST_STEPS, spell_time};
use super::judge::stated;
use super::memory::Version;
use super::verdict::Fixed;
use super::{Digest, Review};
use crate::rules::{Outcome, Status};
use crate::syntax::{Metric, Thresholds};
use crate::words::{brief, grouped};

/// After this many versions that all differed, one that repeats the last is a finding.
const VARIED: usize = 5;
/// A version that is this many steps old, in files that were all just written, may be stale.
const STALE_STEPS: i64 = 4;

impl Review {
    /// How long after its own time the newest version was complete.
    pub(super) fn lateness(&self) -> i64 {
        let lag = |newest: &Version| Some(newest.written?.1 - newest.time?);
        self.survey.new.versions.last().and_then(lag).or(self.rhythm.step()).unwrap_or(0)
    }

    /// For the newest version, its age. For an earlier one, the age that the data had reached when it came.
    pub(super) fn recency(&self, place: usize, digest: &Digest) -> Option<Outcome> {
        let (versions, stated) = (&self.survey.new.versions, stated(&self.monitor, Metric::Recency, None));
        let (is_newest, written) =
            (place + 1 == versions.len(), |at: usize| Some(versions.get(at)?.written?.1));
        let before = &versions[..place + usize::from(is_newest)];
        let due = if is_newest { self.rhythm.due_after(before).next() } else { versions[place].time }
            .filter(|_| self.survey.is_dated);
        let mut patience = self.rhythm.patience(before, due);
        let seconds = match written(place) {
            Some(written) if is_newest => self.survey.watch.now - written,
            // One that was written again after the next had come no longer tells when it first came.
            Some(own) if own <= written(place + 1)? + self.rhythm.step()? / 2 => {
                own - written(place.checked_sub(1)?)?
            }
            None if is_newest => {
                // Rows tell when they happened, and may take a step more to arrive.
                patience = patience.zip(self.rhythm.step()).map(|(patience, step)| patience + step as f64);
                let moments = digest.columns.iter().filter_map(|column| column.newest);
                self.survey.watch.now
                    - moments.chain(versions[place].time.filter(|_| self.survey.is_dated)).max()?
            }
            _ => return None,
        };
        let (value, max) =
            (seconds.max(0) as f64 / HOUR as f64, patience.map(|patience| patience / HOUR as f64));
        let allowed =
            stated.max.or(max).map_or(String::new(), |max| format!(", where {} are allowed", brief(max)));
        let change = match is_newest {
            true => format!("the newest data is {} hours old{allowed}", brief(value)),
            false => format!("it came {} hours after the version before{allowed}", brief(value)),
        };
        let mut outcome =
            Fixed { metric: Metric::Recency, column: None, value, min: None, max, change }.judge(stated);
        let learned = if is_newest { Pattern::Sudden } else { Pattern::Blip };
        outcome.pattern =
            outcome.pattern.map(|pattern| if stated == Thresholds::default() { learned } else { pattern });
        if is_newest
            && outcome.status != Status::Fail
            && let Some(doubt) = self.may_be_stale()
        {
            (outcome.status, outcome.message) = (Status::Warn, Some(doubt));
        }
        (!stated.is_off).then_some(outcome)
    }

    /// The versions that were due before the one at `place`, which stands for `until`, and never came.
    pub(super) fn gap_before(&self, place: usize, until: Option<i64>) -> Option<Outcome> {
        let (versions, stated) = (&self.survey.new.versions, stated(&self.monitor, Metric::RowCount, None));
        let next =
            self.rhythm.step().zip(versions.get(place.checked_sub(1)?)?.time).map(|(step, last)| last + step);
        if !self.survey.is_dated || stated.is_off || stated.min == Some(0.0) || next >= until {
            return None;
        }
        let missed: Vec<i64> =
            self.rhythm.due_after(&versions[..place]).take_while(|&due| Some(due) < until).collect();
        let (first, last) = (spell_time(*missed.first()?), spell_time(*missed.last()?));
        Some(Outcome {
            check_name: Metric::RowCount.name().into(),
            status: Status::Fail,
            metric: Some(0.0),
            min_allowed: Some(1.0),
            pattern: Some(if place < versions.len() && missed.len() == 1 {
                Pattern::Blip
            } else {
                Pattern::Sudden
            }),
            message: Some(match missed.len() {
                1 => format!("the version {first} never arrived"),
                count if count > MOST_STEPS / 2 => format!("the versions from {first} on never arrived"),
                count => {
                    format!("the {} versions from {first} to {last} never arrived", grouped(count as u64))
                }
            }),
            group_key: Some(first),
            ..Outcome::default()
        })
    }

    /// Versions that were deleted, and rows that no version judges.
    pub(super) fn losses(&mut self) -> Vec<Outcome> {
        let finding = |status, count: u64, message: String| Outcome {
            check_name: Metric::RowCount.name().into(),
            status,
            metric: Some(count as f64),
            message: Some(message),
            ..Outcome::default()
        };
        let listed = |keys: &[String]| {
            format!("{} version(s), such as {},", grouped(keys.len() as u64), keys[keys.len() - 1])
        };
        let (survey, mut findings) = (&mut self.survey, Vec::new());
        if !survey.new.lost.is_empty() {
            findings.push(finding(Status::Fail, 0, format!("{} were deleted", listed(&survey.new.lost))));
        }
        if !survey.strays.is_empty() {
            let message = format!("{} lie far in the future, and so are not judged", listed(&survey.strays));
            findings.push(finding(Status::Warn, 0, message));
        }
        let (rows, usual) = (survey.rows_without_version, survey.watch.old.rows_without_version);
        let smallest_load =
            survey.new.records.iter().rev().take(VARIED).map(|record| record.digest.rows).min();
        let is_a_load = usual.zip(smallest_load).is_some_and(|(usual, load)| rows > usual + load / 2);
        survey.new.rows_without_version = if is_a_load { usual } else { Some(rows) };
        if rows > 0 {
            let why = match self.monitor.versioned_by {
                Some(_) => "VERSIONED BY is NULL for them",
                None => "their paths have no date",
            };
            let message = format!("{} row(s) are in no version, and so are not judged: {why}", grouped(rows));
            findings.push(finding(if is_a_load { Status::Fail } else { Status::Warn }, rows, message));
        }
        findings.retain(|_| !stated(&self.monitor, Metric::RowCount, None).is_off);
        findings
    }

    /// Fails the uniqueness of a version whose rows are those of the one before.
    pub(super) fn mark_replay(&self, place: usize, outcomes: &mut [Outcome]) {
        let versions = &self.survey.new.versions[..=place];
        let mut repeats = versions.windows(2).rev().map(|pair| pair[0].fingerprint == pair[1].fingerprint);
        let run = repeats.clone().take_while(|&repeats| repeats).count();
        let was_varied =
            place >= run + VARIED && !repeats.by_ref().skip(run).take(VARIED).any(|repeats| repeats);
        let is_accepted = versions[place - run..].iter().any(|version| version.is_accepted);
        let own = |found: &&mut Outcome| {
            found.check_name == Metric::Uniqueness.name() && found.column_name.is_none()
        };
        if let Some(outcome) = outcomes.iter_mut().find(own).filter(|_| run > 0 && was_varied && !is_accepted)
        {
            (outcome.status, outcome.pattern) = (Status::Fail, Some(Pattern::Sudden));
            outcome.message = Some(format!("its rows are those of {} again", versions[place - run].key));
        }
    }

    /// Files that were all written at once, as by a copy, do not tell how late versions usually come.
    fn may_be_stale(&self) -> Option<String> {
        let (versions, step) = (&self.survey.new.versions, self.rhythm.step()?);
        let (newest, earlier) = (versions.last()?, &versions[versions.len().checked_sub(3)?]);
        let is_copied = newest.written?.1 - earlier.written?.1 < step / 2;
        (self.survey.is_dated && is_copied && self.survey.watch.now - newest.time? > STALE_STEPS * step)
            .then(|| format!("its files are new, but the newest version in them is {}", newest.key))
    }
}
