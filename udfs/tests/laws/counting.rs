//! Keys of several columns, packed or not, against a plain map.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringViewArray};
use assay_udfs::counting::{KeyLayout, KeySet, KeyTally, Workspace};

type Key = Vec<Option<i64>>;

/// Later rows may lie far outside the range that the first batch suggests.
fn keys(rng: &mut fastrand::Rng, rows: usize, parts: usize) -> Vec<Key> {
    let spread = rng.choice([4, 300, 100_000]).unwrap();
    let mut part = |row: usize| match rng.u8(..40) {
        0 => None,
        1 if row > 500 => rng.choice([i64::MIN, i64::MAX, 1 << 40]),
        _ => Some(rng.i64(-spread..spread)),
    };
    (0..rows).map(|row| (0..parts).map(|_| part(row)).collect()).collect()
}

fn columns(keys: &[Key], parts: usize, last_is_text: bool) -> Vec<ArrayRef> {
    let column = |part: usize| match last_is_text && part == parts - 1 {
        true => Arc::new(
            keys.iter().map(|key| key[part].map(|value| value.to_string())).collect::<StringViewArray>(),
        ) as ArrayRef,
        false => Arc::new(keys.iter().map(|key| key[part]).collect::<Int64Array>()),
    };
    (0..parts).map(column).collect()
}

#[test]
fn repeats_and_lookups_agree_with_a_map() {
    for seed in 0..24 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (parts, last_is_text) = (1 + seed as usize % 3, seed % 4 == 3);
        let mut all = keys(rng, [0, 30, 20_000][seed as usize / 3 % 3], parts);
        if seed % 2 == 0 {
            all.retain(|key| !key.contains(&None));
        }
        let mut counts: HashMap<Vec<String>, u64> = HashMap::new();
        let spelt =
            |key: &Key| key.iter().map(|part| part.map(|part| part.to_string())).collect::<Option<Vec<_>>>();
        all.iter().filter_map(spelt).for_each(|key| *counts.entry(key).or_default() += 1);

        let workspace = Workspace::new(if seed % 5 == 0 { 2_000_000 } else { usize::MAX });
        let layout =
            KeyLayout::new(columns(&[], parts, last_is_text).iter().map(|column| column.data_type()));
        let mut tallies = [(); 2].map(|()| KeyTally::new(&layout, &workspace, 16 << 10));
        all.chunks(500)
            .enumerate()
            .for_each(|(at, batch)| tallies[at % 2].add(&columns(batch, parts, last_is_text)).unwrap());
        let [mut tally, other] = tallies;
        tally.merge(other).unwrap();

        let mut repeats = HashMap::new();
        tally
            .for_each_repeat(|key, count| {
                assert!(repeats.insert(layout.spell(key).unwrap(), count).is_none())
            })
            .unwrap();
        assert_eq!(
            repeats,
            counts.clone().into_iter().filter(|(_, count)| *count > 1).collect(),
            "seed {seed}"
        );

        let least = 1 + seed / 12;
        let (set, probes) = (KeySet::new(tally, least).unwrap(), [keys(rng, 700, parts), all].concat());
        for batch in probes.chunks(700) {
            let found: Vec<Option<bool>> =
                set.contains(&columns(batch, parts, last_is_text)).unwrap().iter().collect();
            let wanted: Vec<Option<bool>> = batch
                .iter()
                .map(|key| Some(counts.get(&spelt(key)?).is_some_and(|&count| count >= least)))
                .collect();
            assert_eq!(found, wanted, "seed {seed}");
        }
    }
}
