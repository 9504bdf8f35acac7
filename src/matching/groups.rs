//! From records to groups of duplicates.

use rayon::prelude::*;

use super::candidates::candidates;
use super::model::{Model, hoped_levels, levels, probability};
use super::records::{MISSING, Records};
use super::similarity::Level;

/// In bits: how far short of a match a pair may seem, and still be compared in full.
const BENEFIT_OF_DOUBT: f32 = 5.0;
/// In bits: how far short of a match two groups' members may be on average, if one pair of them is a match.
const COHESION: f32 = 8.0;
/// So many pairs are all compared in full.
const FEW_PAIRS: usize = 100_000;
/// The members of a group that speak for it.
const SPEAKERS: usize = 3;

pub struct Settings {
    /// The field that duplicates must agree on.
    pub block: Option<usize>,
    pub weights: Vec<f32>,
    /// The least probability of a match.
    pub threshold: f64,
}

/// For one row.
pub struct Membership {
    /// From 1, in the order of the groups' first rows.
    pub group: u64,
    /// That of its best match, if it has any.
    pub score: Option<f64>,
    pub is_master: bool,
}

pub fn group(records: &Records, Settings { block, weights, threshold }: &Settings) -> Vec<Membership> {
    let least = (threshold / (1.0 - threshold)).log2().clamp(-60.0, 60.0) as f32;
    let pairs = candidates(records, *block, weights, (records.len() as f32).log2() - BENEFIT_OF_DOUBT);
    let is_small = pairs.len() < FEW_PAIRS;
    let model = Model::learn(records, &pairs, weights);
    let odds = |a: u32, b: u32| model.odds(records.get(a), &levels(records, a, b).collect::<Vec<Level>>());
    let is_hopeful = |&(a, b): &(u32, u32)| {
        is_small
            || model.odds(records.get(a), &hoped_levels(records, a, b).collect::<Vec<Level>>())
                >= least - BENEFIT_OF_DOUBT
    };
    let mut links: Vec<(f32, u32, u32)> = pairs
        .into_par_iter()
        .filter(is_hopeful)
        .map(|(a, b)| (odds(a, b), a, b))
        .filter(|link| link.0 >= least)
        .collect();
    links.par_sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2))));

    let mut parents: Vec<u32> = (0..records.len() as u32).collect();
    let mut speakers: Vec<[u32; SPEAKERS]> =
        parents.iter().map(|&own| std::array::from_fn(|at| if at == 0 { own } else { MISSING })).collect();
    let mut scores: Vec<Option<f64>> = vec![None; records.len()];
    for (bits, a, b) in links {
        let (first, second) = (root(&mut parents, a), root(&mut parents, b));
        if first == second {
            continue;
        }
        // A record with few values may match two that do not match one another, and must not join them.
        let [ours, theirs] =
            [first, second].map(|root| speakers[root as usize].into_iter().filter(|&own| own != MISSING));
        let across = ours.clone().flat_map(|one| theirs.clone().map(move |other| (one, other)));
        let across = across.map(|pair| {
            if pair == (a, b) { bits } else { odds(pair.0, pair.1) }.min(least + COHESION) - least + COHESION
        });
        if across.sum::<f32>() >= 0.0 {
            let mut both = ours.chain(theirs);
            speakers[first as usize] = std::array::from_fn(|_| both.next().unwrap_or(MISSING));
            parents[second as usize] = first;
            [a, b]
                .into_iter()
                .for_each(|record| _ = scores[record as usize].get_or_insert(probability(bits)));
        }
    }

    // Rows that are the same in every field are duplicates, unless too much is missing to tell.
    let filled = |record: u32| records.get(record).iter().filter(|cell| cell.code != MISSING).count();
    let in_use = records.fields.iter().filter(|field| field.present > 0).count();
    let is_blocked = |record: u32| block.is_none_or(|block| records.get(record)[block].code != MISSING);
    for record in (0..records.len() as u32)
        .filter(|&record| records.copies[record as usize] > 1 && filled(record) > 0 && is_blocked(record))
    {
        let own = if filled(record) == in_use { 1.0 } else { probability(odds(record, record)) };
        scores[record as usize] =
            scores[record as usize].into_iter().chain((own >= *threshold).then_some(own)).reduce(f64::max);
    }

    let (mut numbers, mut masters, mut rows) =
        (vec![0; records.len()], Vec::<usize>::new(), Vec::with_capacity(records.of_row.len()));
    for (row, &record) in records.of_row.iter().enumerate() {
        let (score, number) = (scores[record as usize], &mut numbers[root(&mut parents, record) as usize]);
        if *number == 0 || score.is_none() {
            masters.push(row);
            *number = masters.len();
        } else if filled(record) > filled(records.of_row[masters[*number - 1]]) {
            masters[*number - 1] = row;
        }
        rows.push(Membership { group: *number as u64, score, is_master: false });
    }
    masters.into_iter().for_each(|row| rows[row].is_master = true);
    rows
}

fn root(parents: &mut [u32], mut record: u32) -> u32 {
    while parents[record as usize] != record {
        parents[record as usize] = parents[parents[record as usize] as usize];
        record = parents[record as usize];
    }
    record
}
