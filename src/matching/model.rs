//! Weighs the evidence that two records are one, after Fellegi and Sunter.
//!
//! A level of agreement counts by how much more often it occurs between duplicates than between strangers. The second
//! is measured on pairs at random, and the first is learned from the candidates by expectation maximisation.

use rayon::prelude::*;

use super::records::{Cell, MISSING, Records};
use super::role::Role;
use super::similarity::{LEVELS, Level, overlap, scattered};

/// How often each level occurs, between duplicates and between strangers, before any data is seen; and as how many pairs that counts.
const AMONG_DUPLICATES: ([f64; LEVELS], f64) = ([0.66, 0.1, 0.08, 0.06, 0.02, 0.08], 20.0);
const AMONG_STRANGERS: ([f64; LEVELS], f64) = ([0.002, 0.001, 0.002, 0.005, 0.001, 0.989], 300.0);
const RANDOM_PAIRS: usize = 100_000;
const TRAINING_PAIRS: usize = 50_000;
const ROUNDS: usize = 5;
/// In bits: how much surer than even a pair must be to teach what duplicates are like.
const CAUTION: f32 = 3.0;
/// The most bits of each level, in a field that is made from one that is equal.
const ECHO: [f32; LEVELS] = [8.0, 3.0, -2.0, -2.0, 0.0, 0.0];
/// However often duplicates seem to differ in a field, a difference counts against them this much.
const MOST_DIFFERENT: f64 = 0.5;

pub struct Model {
    /// For each field and level, the bits of evidence. That of `Equal` lacks the value's rarity.
    bits: Vec<[f32; LEVELS]>,
    /// For fields `a` and `b`: the most bits that each level of `b` can add between records that agree in `a`, as a town adds little to a postcode.
    given: Vec<Vec<[f32; LEVELS]>>,
    weights: Vec<f32>,
    is_place: Vec<bool>,
    most_for_place: f32,
    /// The odds, in bits, that two records at random are duplicates.
    prior: f32,
}

pub fn levels<'a>(records: &'a Records, a: u32, b: u32) -> impl Iterator<Item = Level> + 'a {
    let (a, b) = (records.get(a), records.get(b));
    let value = move |cells: &[Cell], at: usize| records.fields[at].values.get(cells[at].code as usize);
    (0..a.len()).map(move |at| match (a[at].code, b[at].code) {
        (MISSING, _) | (_, MISSING) => Level::Missing,
        (a, b) if a == b => Level::Equal,
        _ => {
            let is_moved = |from: &[Cell], to: &[Cell]| {
                let is_there = |other: usize| {
                    to[other].signature == from[at].signature
                        && value(to, other).map(|own| own.text) == value(from, at).map(|own| own.text)
                };
                (0..to.len())
                    .any(|other| other != at && to[other].code != from[other].code && is_there(other))
            };
            match value(a, at)
                .zip(value(b, at))
                .map_or(Level::Missing, |(a, b)| records.fields[at].compare(a, b))
            {
                Level::Different if is_moved(a, b) || is_moved(b, a) => Level::Moved,
                level => level,
            }
        }
    })
}

/// The best that each level can be, by the signatures alone.
pub fn hoped_levels<'a>(records: &'a Records, a: u32, b: u32) -> impl Iterator<Item = Level> + 'a {
    let (ours, theirs) = (records.get(a), records.get(b));
    ours.iter().zip(theirs).zip(&records.fields).map(move |((a, b), field)| match () {
        () if a.code == MISSING || b.code == MISSING => Level::Missing,
        () if a.code == b.code => Level::Equal,
        () if overlap(a.signature, b.signature) >= field.near => Level::Slip,
        () if theirs.iter().any(|other| other.signature == a.signature) => Level::Moved,
        () => Level::Different,
    })
}

fn compared(records: &Records, pairs: &[(u32, u32)]) -> Vec<Level> {
    pairs.par_iter().flat_map_iter(|&(a, b)| levels(records, a, b)).collect()
}

fn shares(counts: [f64; LEVELS], (usual, worth): ([f64; LEVELS], f64)) -> [f64; LEVELS] {
    let total = counts.iter().sum::<f64>() + worth;
    std::array::from_fn(|level| (counts[level] + usual[level] * worth) / total)
}

/// For each field, how often each level occurs in pairs that count by their own weights.
fn tally(levels: &[Level], width: usize, weights: impl Iterator<Item = f64>) -> Vec<[f64; LEVELS]> {
    let mut counts = vec![[0.0; LEVELS]; width];
    for (levels, weight) in levels.chunks(width).zip(weights) {
        counts
            .iter_mut()
            .zip(levels)
            .filter_map(|(counts, &level)| counts.get_mut(level as usize))
            .for_each(|count| *count += weight);
    }
    counts
}

pub fn probability(bits: f32) -> f64 {
    1.0 / (1.0 + f64::from(-bits).exp2())
}

impl Model {
    pub fn learn(records: &Records, candidates: &[(u32, u32)], weights: &[f32]) -> Self {
        let (width, count) = (records.fields.len(), records.len());
        let all_pairs = (count as f64 * (count as f64 - 1.0) / 2.0).max(1.0);
        let random = (0..RANDOM_PAIRS.min(all_pairs as usize))
            .map(|at| (scattered(2 * at, count), scattered(2 * at + 1, count)));
        let random: Vec<_> = random.filter(|(a, b)| a != b).collect();
        let training: Vec<_> =
            candidates.iter().copied().step_by(candidates.len() / TRAINING_PAIRS + 1).collect();
        let (of_random, of_training) = (compared(records, &random), compared(records, &training));
        let each_stands_for = candidates.len() as f64 / training.len().max(1) as f64;

        let unbounded = vec![vec![[f32::INFINITY; LEVELS]; width]; width];
        let is_place = records.fields.iter().map(|field| field.role == Role::Place).collect();
        let mut model = Self {
            bits: Vec::new(),
            given: unbounded,
            weights: weights.into(),
            is_place,
            most_for_place: most_for_place(records),
            prior: 0.0,
        };
        let (mut duplicates, mut found) = (vec![[0.0; LEVELS]; width], count as f64 / 10.0);
        let mut strangers = vec![[0.0; LEVELS]; width];
        for round in 0..ROUNDS {
            model.prior = (found.clamp(1.0, all_pairs / 2.0 + 1.0) / all_pairs).log2() as f32;
            model.bits = duplicates
                .iter()
                .zip(&strangers)
                .map(|(&duplicates, &strangers)| bits(duplicates, strangers))
                .collect();
            let chances = |pairs: &[(u32, u32)], levels: &[Level]| -> Vec<f64> {
                pairs
                    .par_iter()
                    .zip(levels.par_chunks(width))
                    .map(|(&(a, _), levels)| probability(model.odds(records.get(a), levels)))
                    .collect()
            };
            if round == 0 {
                // In a small table, a good part of all pairs may be duplicates.
                strangers = tally(
                    &of_random,
                    width,
                    chances(&random, &of_random)
                        .iter()
                        .map(|chance| if count < 1000 { 1.0 - chance } else { 1.0 }),
                );
                model.given = dependence(records);
                continue;
            }
            found = chances(&training, &of_training).iter().sum::<f64>() * each_stands_for;
            // A field is measured on the pairs that the others show to be duplicates, so that it cannot vouch for itself.
            let of_field = |field: usize| {
                let (mut counts, mut rest) = ([0.0; LEVELS], vec![Level::Missing; width]);
                for (&(a, _), levels) in training
                    .iter()
                    .zip(of_training.chunks(width))
                    .filter(|(_, levels)| levels[field] != Level::Missing)
                {
                    rest.copy_from_slice(levels);
                    rest[field] = Level::Missing;
                    counts[levels[field] as usize] +=
                        probability(model.odds(records.get(a), &rest) - CAUTION);
                }
                counts
            };
            duplicates = (0..width).into_par_iter().map(of_field).collect();
        }
        model
    }

    /// In bits. `cells` are those of either record.
    pub fn odds(&self, cells: &[Cell], levels: &[Level]) -> f32 {
        let of_field = |(at, &level): (usize, &Level)| {
            let rarity = || {
                let comes_first = |other: usize| {
                    level != Level::Equal || (cells[other].rarity, at) > (cells[at].rarity, other)
                };
                let is_echo = |other: usize| {
                    level != Level::Equal && levels[other] < Level::Moved && self.given[other][at] == ECHO
                };
                let known = (0..levels.len())
                    .filter(|&other| levels[other] == Level::Equal && comes_first(other) || is_echo(other));
                known.map(|other| self.given[other][at][level as usize]).fold(cells[at].rarity, f32::min)
            };
            let bits = match level {
                Level::Missing => 0.0,
                Level::Equal => (self.bits[at][0] + rarity()).max(0.0),
                Level::Different => self.bits[at][level as usize],
                // To be near a value says no more than to have it.
                _ => self.bits[at][level as usize].min(rarity()),
            };
            (self.weights[at] * bits, self.is_place[at])
        };
        self.prior + total(levels.iter().enumerate().map(of_field), self.most_for_place)
    }
}

/// Strangers may share an address, so one cannot make a match by itself.
pub fn most_for_place(records: &Records) -> f32 {
    (records.len() as f32).log2() + 2.0
}

/// Adds up the bits of fields, each with whether it is a part of an address. To have moved is one difference, not several.
#[inline]
pub fn total(fields: impl Iterator<Item = (f32, bool)>, most_for_place: f32) -> f32 {
    let (mut own, mut place, mut worst) = (0.0, 0.0, 0.0_f32);
    for (bits, is_place) in fields {
        match is_place {
            true => (place, worst) = (place + bits, worst.min(bits)),
            false => own += bits,
        }
    }
    own + f32::clamp(place, worst, (most_for_place - if own == 0.0 { 4.0 } else { 0.0 }).max(worst))
}

/// Whether one field is often made from another, as an email address is from a name.
fn echoes(records: &Records, field: usize, source: usize) -> bool {
    let text = |record: u32, at: usize| {
        Some(records.fields[at].values.get(records.get(record)[at].code as usize)?.text)
    };
    let sample = (0..records.len() as u32).step_by(records.len() / 500 + 1);
    let has_source = |record| {
        Some((text(record, field)?, text(record, source)?))
            .map(|(own, source)| source.len() >= 3 && own.contains(source))
    };
    let found: Vec<bool> = sample.filter_map(has_source).collect();
    4 * found.iter().filter(|&&has| has).count() > found.len()
}

/// From pairs that agree in one field, and that the rest show to be strangers.
fn dependence(records: &Records) -> Vec<Vec<[f32; LEVELS]>> {
    const PAIRS: usize = 4000;
    let (width, is_place) = (records.fields.len(), |at: usize| records.fields[at].role == Role::Place);
    // To differ in a field with few values, such as a category, makes no strangers.
    let telling = 0.75 * (records.len() as f32).log2();
    let of_field = |field: usize| {
        let mut last = vec![MISSING; records.fields[field].values.len()];
        let with_earlier = |record: u32| {
            Some((std::mem::replace(last.get_mut(records.get(record)[field].code as usize)?, record), record))
        };
        // Rows that lie together are often related.
        let mut order = Vec::from_iter(0..records.len() as u32);
        order.sort_unstable_by_key(|record| record.wrapping_mul(0x9E37_79B1));
        let pairs: Vec<_> =
            order.into_iter().filter_map(with_earlier).filter(|&(earlier, _)| earlier != MISSING).collect();
        let pairs: Vec<_> = pairs.iter().copied().step_by(pairs.len() / PAIRS + 1).collect();
        let levels = compared(records, &pairs);
        let of_other = |other: usize| {
            if other != field && echoes(records, other, field) {
                return ECHO;
            }
            let is_stranger = |levels: &&[Level]| {
                let tells = |&(at, &level): &(usize, &Level)| {
                    at != field && at != other && !is_place(at) && level != Level::Missing
                };
                let rest = || levels.iter().enumerate().filter(tells);
                let differing = || rest().filter(|(_, level)| **level == Level::Different);
                let is_telling = differing().map(|(at, _)| records.fields[at].bits).sum::<f32>() >= telling
                    || differing().any(|(at, _)| records.fields[at].role == Role::Name);
                levels[other] != Level::Missing && is_telling && 3 * differing().count() >= 2 * rest().count()
            };
            let found: Vec<Level> =
                levels.chunks(width).filter(is_stranger).map(|levels| levels[other]).collect();
            std::array::from_fn(|level| {
                match found.iter().filter(|&&found| found as usize <= level).count() as f32 {
                    // A few may be duplicates after all.
                    agreeing if other == field || agreeing < 5.0 || 8 * found.len() < pairs.len() => {
                        f32::INFINITY
                    }
                    agreeing => ((found.len() as f32 + 1.0) / (agreeing - 3.0)).log2(),
                }
            })
        };
        (0..width).map(of_other).collect()
    };
    (0..width).into_par_iter().map(of_field).collect()
}

fn bits(duplicates: [f64; LEVELS], strangers: [f64; LEVELS]) -> [f32; LEVELS] {
    let (mut duplicates, mut strangers) =
        (shares(duplicates, AMONG_DUPLICATES), shares(strangers, AMONG_STRANGERS));
    duplicates[Level::Different as usize] = duplicates[Level::Different as usize].min(MOST_DIFFERENT);
    strangers[Level::Equal as usize] = 1.0;
    std::array::from_fn(|level| (duplicates[level] / strangers[level]).log2() as f32)
}
