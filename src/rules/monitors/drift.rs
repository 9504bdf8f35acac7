//! How far a column's values lie from those of the baseline, beyond what sampling alone would give.

use std::collections::BTreeMap;

use assay_udfs::series::median;

use super::baseline::{Baseline, SIGMAS};
use super::digest::{Column, is_named_as_id};
use super::memory::Record;
use super::sketch::{ColumnSketch, Family};
use crate::drift::divergence;
use crate::words::{brief, percent};

const POOLED_VERSIONS: usize = 28;
/// Bins end at these shares of the baseline's values, and at those of the new ones.
const OLD_ENDS: [f64; 11] = [0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99];
const NEW_ENDS: [f64; 3] = [0.03, 0.5, 0.97];

pub struct Distance {
    /// In percent.
    pub value: f64,
    /// What chance could still add.
    pub noise: f64,
    pub change: String,
}

/// The column in the versions of a baseline, the newest first.
pub struct Pool<'a> {
    all: Vec<&'a Column>,
    /// Those of the same weekday or hour.
    alike: Vec<&'a Column>,
}

impl<'a> Pool<'a> {
    /// `None` if no version has values to compare with.
    pub fn new(baseline: &Baseline<'a>, now: &Column, place: usize) -> Option<Self> {
        let columns = baseline
            .points
            .iter()
            .rev()
            .filter_map(|point| Some((point.slot, point.record.digest.column(&now.name, place)?)));
        let columns = columns
            .filter(|(_, column)| column.present > 0 && column.family.is_number() == now.family.is_number());
        let all: Vec<_> = columns.clone().map(|(_, column)| column).take(POOLED_VERSIONS).collect();
        let alike: Vec<_> = columns
            .filter(|(slot, _)| *slot == baseline.slot)
            .map(|(_, column)| column)
            .take(POOLED_VERSIONS)
            .collect();
        (now.present > 0 && !all.is_empty())
            .then(|| Self { alike: if alike.len() < all.len() { alike } else { Vec::new() }, all })
    }

    fn is_categorical(&self) -> bool {
        2 * self.all.iter().filter(|column| column.is_categorical()).count() > self.all.len()
    }

    /// The Jensen-Shannon distance from all the versions, or from those of the same slot if that is less.
    pub fn distance(&self, now: &Column) -> Option<Distance> {
        let from = |pool: &[&Column]| match now.family {
            _ if pool.is_empty() => None,
            Family::Whole | Family::Fraction => of_numbers(pool, now),
            _ if self.is_categorical() => of_labels(pool, now, categories, |label| {
                label.map_or("rare values".into(), |value| format!("'{value}'"))
            }),
            _ => of_labels(
                pool,
                now,
                |column| column.forms.clone(),
                |form| format!("texts of {}", ColumnSketch::spell_form(form)),
            ),
        };
        [from(&self.all), from(&self.alike)].into_iter().flatten().min_by(|a, b| a.value.total_cmp(&b.value))
    }

    /// The percent of values in categories that the baseline lacks.
    pub fn new_values(&self, now: &Column) -> Option<Distance> {
        let is_label =
            now.family != Family::Whole || is_named_as_id(&now.name) || self.all[0].distinct.count <= 12.0;
        if !self.is_categorical() || !is_label || now.family == Family::Fraction {
            return None;
        }
        let known = pooled(&self.all, |column| {
            column.common.iter().map(|(value, count)| (value.as_str(), *count)).collect()
        });
        let familiar: u64 = known.keys().map(|value| now.count_of(value)).sum();
        let mut strangers: Vec<_> =
            now.common.iter().filter(|(value, _)| !known.contains_key(value.as_str())).collect();
        strangers.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let named: Vec<String> = strangers.iter().take(3).map(|(value, _)| format!("'{value}'")).collect();
        let value = 100.0 * now.present.saturating_sub(familiar) as f64 / now.present as f64;
        // By Good and Turing, values that were seen once tell how much has not been seen.
        let unseen = known.values().filter(|&&count| count == 1).count() as f64
            / known.values().sum::<u64>().max(1) as f64;
        let noise = 100.0 * (3.0 * unseen + (4.0 / now.present as f64).min(0.15));
        let such_as = if named.is_empty() {
            String::new()
        } else {
            format!(": {}{}", named.join(", "), if strangers.len() > 3 { " and more" } else { "" })
        };
        Some(Distance {
            value,
            noise,
            change: format!("has new values in {} of its rows{such_as}", percent(value)),
        })
    }
}

/// Whether a column only labels its rows or its version, so that its values are always new.
pub fn is_ever_new(past: &[Record], now: &Column, place: usize) -> bool {
    let earlier: Vec<&Column> = past
        .iter()
        .rev()
        .take(4)
        .filter_map(|record| record.digest.column(&now.name, place))
        .filter(|column| column.present > 0)
        .collect();
    let Some(last) = earlier.first() else { return false };
    let always = |differ: &dyn Fn(&Column, &Column) -> bool| {
        earlier.len() > 1 && earlier.windows(2).all(|pair| differ(pair[1], pair[0]))
    };
    let rises = |old: &Column, new: &Column| {
        new.quartiles[0] >= old.quartiles[2] && new.quartiles[1] > old.quartiles[1]
    };
    match last.family {
        Family::Whole | Family::Fraction => {
            let [low, middle, high] = last.quartiles;
            let is_dense =
                last.distinct.count >= 0.99 * last.values as f64 && high - low <= 2.0 * last.distinct.count;
            let is_id = last.family == Family::Whole
                && (is_dense && last.values >= 20 || is_named_as_id(&last.name) && !last.is_categorical());
            // A clock that is a number has hardly grown by its second version.
            let may_be_clock =
                earlier.len() == 1 && rises(last, now) && middle > 1e7 && now.quartiles[1] < 1.01 * middle;
            is_id || may_be_clock || always(&rises)
        }
        Family::Text => {
            let is_replaced = |old: &Column, new: &Column| {
                new.is_categorical()
                    && 2 * old.common.iter().map(|(value, _)| new.count_of(value)).sum::<u64>() < new.present
            };
            last.semantic_type.as_deref() == Some("date") || always(&is_replaced)
        }
        Family::Boolean => false,
        _ => true,
    }
}

/// The common values, and under `None` all others.
fn categories(column: &Column) -> Vec<(Option<&str>, u64)> {
    let rare = column.present.saturating_sub(column.common.iter().map(|&(_, count)| count).sum());
    column.common.iter().map(|(value, count)| (Some(value.as_str()), *count)).chain([(None, rare)]).collect()
}

fn pooled<'a, L: Ord>(pool: &[&'a Column], labels: impl Fn(&'a Column) -> Vec<(L, u64)>) -> BTreeMap<L, u64> {
    let mut counts = BTreeMap::new();
    pool.iter()
        .flat_map(|column| labels(column))
        .for_each(|(label, count)| *counts.entry(label).or_default() += count);
    counts
}

fn of_labels<'a, L: Ord + Copy>(
    pool: &[&'a Column],
    now: &'a Column,
    labels: impl Fn(&'a Column) -> Vec<(L, u64)>,
    spell: impl Fn(L) -> String,
) -> Option<Distance> {
    let mut bins: BTreeMap<L, [u64; 2]> =
        pooled(pool, &labels).into_iter().map(|(label, count)| (label, [count, 0])).collect();
    labels(now).into_iter().for_each(|(label, count)| bins.entry(label).or_default()[1] = count);
    let (labels, bins): (Vec<L>, Vec<[u64; 2]>) = bins.into_iter().unzip();
    of_bins(&bins, |at, [before, after]| {
        format!("{} went from {before} to {after} of its values", spell(labels[at]))
    })
}

fn of_numbers(pool: &[&Column], now: &Column) -> Option<Distance> {
    // Bins end where every version's buckets do, so their counts are exact.
    let coarsest = pool.iter().chain([&now]).map(|column| column.numbers.dropped_bits).max()?;
    let end =
        |column: &Column, share: f64| (u64::from(column.numbers.key_at(share) >> coarsest) + 1) << coarsest;
    let mut ends: Vec<u64> = OLD_ENDS
        .iter()
        .map(|&share| end(pool[0], share))
        .chain(NEW_ENDS.map(|share| end(now, share)))
        .collect();
    ends.sort_unstable();
    // A value that fills several shares gets a bin to itself.
    let starts: Vec<u64> =
        ends.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0] - (1 << coarsest)).collect();
    ends.extend(starts.into_iter().chain([0, u64::MAX]));
    ends.sort_unstable();
    ends.dedup();
    let before = |end: u64| {
        [pool.iter().map(|column| column.numbers.count_before(end)).sum(), now.numbers.count_before(end)]
    };
    let totals: Vec<[u64; 2]> = ends.iter().map(|&end| before(end)).collect();
    let bins: Vec<[u64; 2]> =
        totals.windows(2).map(|pair| [pair[1][0] - pair[0][0], pair[1][1] - pair[0][1]]).collect();
    of_bins(&bins, |at, [before, after]| {
        let usual = [0, 1, 2].map(|at| median(pool.iter().map(|column| column.quartiles[at])).unwrap_or(0.0));
        let moved = |at: usize| {
            (now.quartiles[at] - usual[at]).abs() > 0.1 * (usual[2] - usual[0])
                && rough(usual[at]) != rough(now.quartiles[at])
        };
        match [(1, "median"), (0, "lower quartile"), (2, "upper quartile")]
            .into_iter()
            .find(|&(at, _)| moved(at))
        {
            Some((at, name)) => {
                format!("its {name} went from {} to {}", rough(usual[at]), rough(now.quartiles[at]))
            }
            None => {
                let column = if bins[at][1] > 0 { now } else { pool[0] };
                let middle = (column.numbers.count_before(ends[at])
                    + column.numbers.count_before(ends[at + 1])) as f64
                    / 2.0;
                let near = column.numbers.quantile(middle / column.numbers.count().max(1) as f64);
                format!("values near {} went from {before} to {after} of all", rough(near))
            }
        }
    })
}

/// To three digits, which is about what the buckets know.
fn rough(number: f64) -> String {
    brief(format!("{number:.2e}").parse().unwrap_or(number))
}

/// `describe` gets the bin that changed most, with its shares.
fn of_bins(bins: &[[u64; 2]], describe: impl Fn(usize, [String; 2]) -> String) -> Option<Distance> {
    let totals = [0, 1].map(|side| bins.iter().map(|bin| bin[side]).sum::<u64>() as f64);
    if totals.contains(&0.0) {
        return None;
    }
    let shares = |bin: &[u64; 2]| [0, 1].map(|side| bin[side] as f64 / totals[side]);
    let parts: Vec<f64> = bins.iter().map(shares).map(|[before, after]| divergence(before, after)).collect();
    // Between samples of the same values, the divergence is this unit times a chi-squared variable.
    let unit = (1.0 / totals[0] + 1.0 / totals[1]) / (8.0 * std::f64::consts::LN_2);
    let freedom = bins.iter().filter(|bin| **bin != [0, 0]).count() as f64 - 1.0;
    let most = (0..bins.len()).max_by(|&a, &b| parts[a].total_cmp(&parts[b]))?;
    Some(Distance {
        value: 100.0 * (parts.iter().sum::<f64>() - unit * freedom).max(0.0).sqrt(),
        noise: 100.0 * (unit * (SIGMAS * (2.0 * freedom).sqrt() + 12.0)).sqrt(),
        change: describe(most, shares(&bins[most]).map(|share| percent(100.0 * share))),
    })
}
