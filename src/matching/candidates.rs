//! Finds the pairs that are worth comparing.
//!
//! The records are sorted by each pair of fields in turn, and each meets the few that follow it. So the work is the same
//! however many records share a value, and two records meet if they agree, or begin alike, in any two fields.

use rayon::prelude::*;

use super::model::{most_for_place, total};
use super::records::{Cell, MISSING, Records};
use super::role::Role;
use super::similarity::{Style, overlap};

const MOST_PASSES: usize = 28;
/// The meetings that all passes may have together, if that gives each record more than the least.
const MEETINGS: usize = 20_000_000;
const LEAST_NEIGHBOURS: usize = 2;
const MOST_NEIGHBOURS: usize = 100;
/// With no more fields than this, a slip at the start of each must not keep two records apart.
const FEW_FIELDS: usize = 4;

/// `block` is the field that both records of a pair must agree on, if any. `needed` is the bits of evidence that a pair must
/// seem able to reach, with each field's times its weight. The pairs come in order.
pub fn candidates(records: &Records, block: Option<usize>, weights: &[f32], needed: f32) -> Vec<(u32, u32)> {
    let keys = sort_keys(records, block);
    let mut passes: Vec<(usize, usize)> =
        (0..keys.len()).flat_map(|a| (0..keys.len()).map(move |b| (a, b))).collect();
    // The more common value comes first, so that a slip in the rarer one still leaves the two side by side.
    passes.retain(|&(a, b)| {
        keys.len() == 1 || keys[a].field != keys[b].field && (a > b || records.fields.len() <= FEW_FIELDS)
    });
    passes.sort_by(|x, y| (keys[y.0].bits + keys[y.1].bits).total_cmp(&(keys[x.0].bits + keys[x.1].bits)));
    passes.extend((0..keys.len()).map(|only| (only, only)).filter(|_| passes.is_empty()).collect::<Vec<_>>());
    passes.truncate(MOST_PASSES);
    let neighbours =
        (MEETINGS / (records.len() * passes.len()).max(1)).clamp(LEAST_NEIGHBOURS, MOST_NEIGHBOURS);

    let fields: Vec<(f32, f32, bool)> = weights
        .iter()
        .zip(&records.fields)
        .map(|(&weight, field)| (weight, field.near, field.role == Role::Place))
        .collect();
    let most_for_place = most_for_place(records);
    let pass = |&(first, second): &(usize, usize)| {
        let third = &keys[(0..keys.len()).find(|&key| key != first && key != second).unwrap_or(first)];
        let key = |record: u32| {
            let block = block.map_or(0, |block| records.get(record)[block].code);
            let [first, second, third] =
                [&keys[first], &keys[second], third].map(|key| key.of_record[record as usize]);
            let packed = [block, first, second, third >> 6]
                .into_iter()
                .fold(0, |key, part| key << 32 | u128::from(part));
            (block != MISSING && first != MISSING).then_some((packed, record))
        };
        let mut order: Vec<(u128, u32)> = (0..records.len() as u32).filter_map(key).collect();
        order.sort_unstable();
        let (width, mut pairs) = (records.fields.len(), Vec::new());
        // A stretch at a time is copied together, so that each record is fetched from memory once.
        for start in (0..order.len()).step_by(4096) {
            let stretch = &order[start..order.len().min(start + 4096 + neighbours)];
            let cells: Vec<Cell> =
                stretch.iter().flat_map(|&(_, record)| records.get(record)).copied().collect();
            for (at, &(key, a)) in stretch.iter().enumerate().take(4096) {
                for (next, &(other, b)) in stretch.iter().enumerate().skip(at + 1).take(neighbours) {
                    if key >> 96 == other >> 96
                        && promise(
                            &cells[at * width..][..width],
                            &cells[next * width..][..width],
                            &fields,
                            most_for_place,
                        ) >= needed
                    {
                        pairs.push((a.min(b), a.max(b)));
                    }
                }
            }
        }
        pairs.sort_unstable();
        pairs
    };
    let merge = |mut all: Vec<(u32, u32)>, more: Vec<_>| {
        all.extend(more);
        all.sort();
        all.dedup();
        all
    };
    passes.par_iter().map(pass).reduce(Vec::new, merge)
}

/// About the most bits of evidence that two records could have, from their signatures alone.
#[inline]
fn promise(a: &[Cell], b: &[Cell], fields: &[(f32, f32, bool)], most_for_place: f32) -> f32 {
    let of_field = |((a, b), &(weight, near, is_place)): ((&Cell, &Cell), &(f32, f32, bool))| {
        let shared = overlap(a.signature, b.signature);
        let bits = match () {
            () if a.code == MISSING || b.code == MISSING => 0.0,
            () if a.code == b.code => a.rarity,
            () if shared >= near => a.rarity.min(b.rarity).min(12.0) * shared,
            () => -2.5,
        };
        (weight * bits, is_place)
    };
    total(a.iter().zip(b).zip(fields).map(of_field), most_for_place)
}

/// An order of the records by one field.
struct SortKey {
    field: usize,
    of_record: Vec<u32>,
    /// How much a value tells, on average.
    bits: f32,
}

/// The most telling first.
fn sort_keys(records: &Records, block: Option<usize>) -> Vec<SortKey> {
    let of_field = |at: usize| {
        let (field, cells) =
            (&records.fields[at], || (0..records.len() as u32).map(move |record| records.get(record)[at]));
        let bits = field.bits * field.present as f32 / records.len() as f32;
        let ranked = |order: Vec<u32>| {
            let mut ranks = vec![0; order.len()];
            order.into_iter().zip(0..).for_each(|(code, rank)| ranks[code as usize] = rank);
            SortKey {
                field: at,
                of_record: cells()
                    .map(|cell| ranks.get(cell.code as usize).copied().unwrap_or(MISSING))
                    .collect(),
                bits: bits * 0.9,
            }
        };
        let mut keys = vec![SortKey { field: at, of_record: cells().map(|cell| cell.code).collect(), bits }];
        if records.fields.len() <= FEW_FIELDS {
            let (text, mut order) = (
                |code: &u32| field.values[*code as usize].text,
                Vec::from_iter(0..field.values.len() as u32),
            );
            order.sort_unstable_by(|a, b| text(a).bytes().rev().cmp(text(b).bytes().rev()));
            keys.push(ranked(order.clone()));
            if field.style == Style::Phrase {
                let count = |word: &&str| {
                    field.words.get(word).copied().filter(|&count| count > 1).unwrap_or(u32::MAX)
                };
                order.sort_by_cached_key(|code| (text(code).split(' ').min_by_key(count), *code));
                keys.push(ranked(order));
            }
        }
        keys
    };
    let fields = (0..records.fields.len())
        .into_par_iter()
        .filter(|&at| Some(at) != block && records.fields[at].present > 0);
    let mut keys: Vec<SortKey> = fields.flat_map_iter(of_field).collect();
    keys.sort_by(|a, b| b.bits.total_cmp(&a.bits));
    keys
}
