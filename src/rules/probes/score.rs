//! From a probe's figures to a score from 0 to 100, and from that to a status.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::sql::sqlparser::ast::Expr;

use super::{Figures, Found};
use crate::error::Error;
use crate::rules::{Outcome, Status};
use crate::syntax::{Indicator, Probe, ProbeJob, Strategy};
use crate::words::same_but_for_case;

/// Codes match whatever their case.
pub struct Scorer<'a> {
    pub indicators: &'a [Arc<Indicator>],
    /// All that are declared, whether they run or not.
    pub probes: &'a [Arc<Probe>],
    /// The value of an expression of the metric and the total.
    pub evaluate: &'a Evaluate<'a>,
}

type Evaluate<'a> = dyn Fn(&Expr, f64, &dyn Fn() -> Result<f64>) -> Result<Option<f64>> + 'a;

impl Scorer<'_> {
    pub fn judge(&self, probe: &Probe, mut found: Found) -> Vec<Outcome> {
        let mut seen = HashSet::new();
        for (code, figures) in &mut found {
            match code {
                None => *figures = Err(Error::new("a row's code is NULL")),
                Some(code) if !seen.insert(code.to_lowercase()) => {
                    *figures = Err(Error::new("this is a second row for the code"))
                }
                Some(_) => {}
            }
        }
        let is_missed = |indicator: &&Arc<Indicator>| {
            !seen.contains(&indicator.code.to_lowercase()) && self.expects(probe, indicator)
        };
        let missed = |indicator: &Arc<Indicator>| {
            (Some(indicator.code.clone()), Err(Error::new("the query gives no row for this code")))
        };
        found.extend(self.indicators.iter().filter(is_missed).map(missed));
        let blank =
            Outcome { suite_name: probe.name.value.clone(), dataset: probe.dataset(), ..Outcome::default() };
        let outcome = |(code, figures): (Option<String>, Result<Figures, Error>)| {
            let mut outcome = Outcome { check_name: code.unwrap_or(probe.code.clone()), ..blank.clone() };
            let indicator = self.indicator(&outcome.check_name).or_else(|| self.indicator(&probe.code));
            if let Err(error) =
                figures.and_then(|figures| Ok(self.score(&figures, indicator, &mut outcome)?))
            {
                (outcome.status, outcome.message) = (Status::Error, Some(error.to_string()));
            }
            outcome
        };
        found.into_iter().map(outcome).collect()
    }

    fn indicator(&self, code: &str) -> Option<&Indicator> {
        self.indicators.iter().find(|indicator| same_but_for_case(&indicator.code, code)).map(Arc::as_ref)
    }

    /// Whether the code begins with a tabular probe's, and with no longer one of another probe.
    fn expects(&self, probe: &Probe, indicator: &Indicator) -> bool {
        let code = indicator.code.to_lowercase();
        let claims = |probe: &Probe| match probe.job {
            ProbeJob::Tabular(_) => code.starts_with(&probe.code.to_lowercase()),
            _ => code == probe.code.to_lowercase(),
        };
        let is_nearer = |other: &Arc<Probe>| other.code.len() > probe.code.len() && claims(other);
        claims(probe) && code != probe.code.to_lowercase() && !self.probes.iter().any(is_nearer)
    }

    fn score(&self, figures: &Figures, indicator: Option<&Indicator>, outcome: &mut Outcome) -> Result<()> {
        let Figures { metric, total, detail } = figures;
        (outcome.metric, outcome.total, outcome.message) = (Some(*metric), *total, detail.clone());
        let (strategy, warn_below, fail_below) = match (indicator, total) {
            (Some(indicator), _) => (&indicator.strategy, indicator.warn_below, indicator.fail_below),
            (None, Some(_)) => (&Strategy::ErrorPercentage, None, Some(100.0)),
            (None, None) => {
                outcome.status = Status::Measured;
                return Ok(());
            }
        };
        let score = *outcome.score.insert(self.unbounded(strategy, *metric, *total)?.clamp(0.0, 100.0));
        let thresholds = [(fail_below, Status::Fail), (warn_below, Status::Warn)];
        let crossed = thresholds
            .into_iter()
            .find_map(|(below, status)| Some((below.filter(|&below| score < below)?, status)));
        let usual = if warn_below.or(fail_below).is_some() { Status::Pass } else { Status::Measured };
        outcome.status = crossed.map_or(usual, |(_, status)| status);
        // Rounded down, so that it never looks like the threshold that it is below.
        let said = format!("the score is {}", (score * 1e4).floor() / 1e4);
        let said = crossed.map_or(said.clone(), |(below, _)| format!("{said}, below {below}"));
        outcome.message = Some([said].into_iter().chain(detail.clone()).collect::<Vec<_>>().join("; "));
        Ok(())
    }

    fn unbounded(&self, strategy: &Strategy, metric: f64, total: Option<f64>) -> Result<f64> {
        let total = || match total {
            None => exec_err!("the score needs a total, and the probe gives none"),
            Some(0.0) => exec_err!("the total is zero, so there is nothing to score"),
            Some(total) => Ok(total),
        };
        // A share that is off by any amount must not round to a full score.
        let short_by = |gap: f64, whole: f64| {
            if gap > 0.0 { (100.0 * (whole - gap) / whole).min(100_f64.next_down()) } else { 100.0 }
        };
        Ok(match *strategy {
            Strategy::ErrorPercentage if metric < 0.0 || total()? < 0.0 => {
                return exec_err!(
                    "error_percentage takes a count of errors and a total, and one is negative"
                );
            }
            Strategy::ErrorPercentage => short_by(metric, total()?),
            Strategy::PercentageDeviation if metric == total()? && metric.abs() >= 2_f64.powi(53) => {
                return exec_err!(
                    "the figures have too many digits to be told equal; take each % 1000000000000037"
                );
            }
            Strategy::PercentageDeviation => short_by((total()? - metric).abs(), total()?.abs()),
            Strategy::Linear { lowest, expected, highest } => {
                let bound = if metric < expected { lowest } else { highest };
                bound.map_or(100.0, |bound| short_by((expected - metric).abs(), (expected - bound).abs()))
            }
            Strategy::Expression(ref expr) => (self.evaluate)(expr, metric, &total)?
                .filter(|score| !score.is_nan())
                .ok_or_else(|| exec_datafusion_err!("the score's expression gives no number"))?,
        })
    }
}
