//! Runs the metrics over a column's different values and their counts.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::ArrayRef;
use datafusion_common::Result;
use serde::{Deserialize, Serialize};

use super::Tallies;
use super::sketches::Sketches;
use crate::counting::{Distribution, KeyCounts, NumberTally, Tally, TextTally, Workspace};
use crate::metrics::conformity::Conformity;
use crate::metrics::picks::{Pick, Picked, Rule};
use crate::metrics::spread::{Moments, ranked_kind};
use crate::metrics::text::{AverageLength, Matching, NonPrintable};
use crate::metrics::{Frequencies, Sink, Sum};
use crate::missing::Placeholders;
use crate::pattern::patterns;
use crate::values::{Class, Kind, Value};

/// The sums that only text has, under their names in a profile.
pub const TEXT_SUMS: [&str; 4] = ["avg_length", "number_count", "non_ascii_count", "non_printable"];

/// The metrics of one column.
#[derive(Debug)]
pub struct Measures {
    pub kind: Kind,
    pub workspace: Arc<Workspace>,
    pub buffer_bytes: usize,
    pub conformity: Conformity,
    /// In the order of [`TEXT_SUMS`], or none.
    pub text_sums: Vec<Box<dyn Sum>>,
    /// The least and the greatest value, then for text the shortest and the longest.
    pub picks: Vec<Pick>,
}

/// The states of those metrics.
#[derive(Debug, Serialize, Deserialize)]
pub struct Summary {
    pub conformity: Vec<u64>,
    pub text_sums: Vec<Vec<u64>>,
    pub picks: Vec<Picked>,
    pub moments: Moments,
    pub values: Frequencies,
    pub patterns: Frequencies,
    #[serde(skip)]
    pub distribution: Distribution,
}

type SharedSketches<'a> = Option<&'a Mutex<Sketches>>;

fn lock(sketches: SharedSketches<'_>) -> Option<MutexGuard<'_, Sketches>> {
    sketches.map(|sketches| sketches.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Measures {
    pub fn new(
        kind: Kind,
        placeholders: &Placeholders,
        workspace: &Arc<Workspace>,
        buffer_bytes: usize,
    ) -> Self {
        let mut picks = vec![Pick::new(Rule::Least, &kind), Pick::new(Rule::Greatest, &kind)];
        let mut text_sums: Vec<Box<dyn Sum>> = Vec::new();
        if kind.class() == Class::Text {
            picks.extend([Rule::Shortest, Rule::Longest].map(Pick::text));
            text_sums = vec![
                Box::new(AverageLength),
                Box::new(Matching::Number),
                Box::new(Matching::NotAscii),
                Box::new(NonPrintable),
            ];
        }
        let conformity = Conformity::new(&kind, placeholders.clone(), None);
        Self { kind, workspace: Arc::clone(workspace), buffer_bytes, conformity, text_sums, picks }
    }

    pub(super) fn summarize(
        &self,
        tallies: &mut Tallies,
        listed: usize,
        sketches: SharedSketches,
    ) -> Result<Summary> {
        let mut summary = self.summarize_values(tallies, listed, sketches)?;
        if let Some(mut patterns) = tallies.patterns.take() {
            summary.patterns = Frequencies::of_tally(&mut patterns, listed, listed)?;
        }
        Ok(summary)
    }

    /// Leaves the patterns counted in `tallies`.
    pub(super) fn summarize_values(
        &self,
        tallies: &mut Tallies,
        listed: usize,
        sketches: SharedSketches,
    ) -> Result<Summary> {
        let mut summary = match &mut tallies.values {
            Tally::Keys(tally) => self.summarize_keys(tally, listed, sketches)?,
            Tally::Texts(tally) => {
                let (summary, patterns) = self.summarize_texts(tally, listed, sketches)?;
                tallies.patterns = Some(Tally::Texts(patterns));
                summary
            }
        };
        if let Some(floats) = &mut tallies.floats {
            let kind = ranked_kind(&self.kind);
            let (distribution, moments) = Distribution::of(floats, |counted| {
                lock(sketches).iter_mut().for_each(|sketches| sketches.add_ranks(counted));
                Moments::of(&kind, counted)
            })?;
            summary.distribution = distribution;
            moments.into_iter().for_each(|part| summary.moments.merge(part));
        }
        Ok(summary)
    }

    /// All but the distribution, which is made whole.
    pub fn merge(&self, summary: &mut Summary, other: Summary) {
        let counters = summary.text_sums.iter_mut().flatten().chain(&mut summary.conformity);
        counters
            .zip(other.text_sums.iter().flatten().chain(&other.conformity))
            .for_each(|(sum, more)| *sum += more);
        for ((pick, picked), offered) in self.picks.iter().zip(&mut summary.picks).zip(&other.picks) {
            pick.merge(picked, offered);
        }
        summary.moments.merge(other.moments);
        summary.values.merge(other.values);
        summary.patterns.merge(other.patterns);
    }

    pub(super) fn empty(&self, listed: usize) -> Summary {
        Summary {
            conformity: vec![0; self.conformity.width()],
            text_sums: self.text_sums.iter().map(|sum| vec![0; sum.width()]).collect(),
            picks: vec![None; self.picks.len()],
            moments: Moments::default(),
            values: Frequencies::new(listed, listed),
            patterns: Frequencies::new(listed, listed),
            distribution: Distribution::default(),
        }
    }

    fn summarize_keys(
        &self,
        tally: &mut NumberTally,
        listed: usize,
        sketches: SharedSketches,
    ) -> Result<Summary> {
        let (distribution, parts) = Distribution::of(tally, |counted| {
            if let Some(mut sketches) = lock(sketches) {
                sketches.add_ranks(counted);
                sketches.add_different(counted.keys.iter());
            }
            self.summarize_range(counted, listed)
        })?;
        let mut summary = Summary { distribution, ..self.empty(listed) };
        parts.into_iter().for_each(|part| self.merge(&mut summary, part));
        Ok(summary)
    }

    fn summarize_range(&self, counted: &KeyCounts, listed: usize) -> Summary {
        let mut summary = self.empty(listed);
        summary.values = summary.values.with_keys(counted);
        self.conformity.add_counted(counted, &mut summary.conformity);
        if self.kind.is_number() {
            summary.moments = Moments::of(&self.kind, counted);
        }
        for (pick, picked) in self.picks.iter().zip(&mut summary.picks) {
            let ends = [counted.keys.first(), counted.keys.last()];
            ends.into_iter().flatten().for_each(|&key| pick.offer(picked, Value::Key(key)));
        }
        summary
    }

    fn summarize_texts(
        &self,
        tally: &mut TextTally,
        listed: usize,
        sketches: SharedSketches,
    ) -> Result<(Summary, TextTally)> {
        // Patterns can be nearly as many as values, so they have a tally of their own.
        let new_tally = || TextTally::new(&self.workspace, self.buffer_bytes);
        let parts = tally.fold(
            || (self.empty(listed), new_tally()),
            |(summary, pattern_tally), counted| {
                lock(sketches)
                    .iter_mut()
                    .for_each(|sketches| sketches.add_different(counted.values.iter().flatten()));
                self.add_texts(summary, pattern_tally, &counted.texts()?, &counted.counts)
            },
        )?;
        let (mut summary, mut pattern_tally) = (self.empty(listed), new_tally());
        for (part, patterns) in parts {
            self.merge(&mut summary, part);
            pattern_tally.merge(patterns)?;
        }
        Ok((summary, pattern_tally))
    }

    fn add_texts(
        &self,
        summary: &mut Summary,
        pattern_tally: &mut TextTally,
        texts: &ArrayRef,
        counts: &[u64],
    ) -> Result<()> {
        summary.values.add_texts(texts, counts);
        for (pick, picked) in self.picks.iter().zip(&mut summary.picks) {
            pick.add(texts, picked)?;
        }
        if self.kind.class() != Class::Text {
            summary.conformity[0] += counts.iter().sum::<u64>();
            return Ok(());
        }
        let sums = self.text_sums.iter().map(Box::as_ref).chain([&self.conformity as &dyn Sum]);
        for (sum, counters) in sums.zip(summary.text_sums.iter_mut().chain([&mut summary.conformity])) {
            sum.add(
                texts,
                &mut Sink { width: counters.len(), counters, groups: None, weights: Some(counts) },
            )?;
        }
        pattern_tally.add_texts(&patterns(texts)?, Some(counts))
    }
}
