//! Exact ranks among keys that lie on many machines.
//!
//! Each machine sends its keys as a few [`Lump`]s. With every lump's rows at its first key, and again at
//! its last, they make two distributions, and the truth lies between. Where the two give the same answer
//! it is exact. Where they do not, the keys in doubt are noted, and the next round has finer lumps there.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion_common::Result;
use serde::{Deserialize, Serialize};

use super::{Distribution, KeyCounts, NumberTally, Workspace};

/// About how many lumps a window is cut into.
const LUMPS: u64 = 4096;
/// So many keys at each end stand alone: the least and the greatest finite value lie behind infinities and NaN.
const ENDS: u64 = 3;

/// Keys that are to be seen closely.
pub type Window = RangeInclusive<u64>;

/// Neighbouring keys, taken together.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Lump {
    first: u64,
    last: u64,
    rows: u64,
}

impl Distribution {
    /// Many lumps within each window, and one for what lies between two of them.
    pub fn lumps(&self, windows: &[Window]) -> Result<Vec<Lump>> {
        let mut cuts: Vec<u64> =
            windows.iter().flat_map(|window| [*window.start(), window.end().saturating_add(1)]).collect();
        cuts.sort_unstable();
        let segment_of = |key: u64| cuts.partition_point(|&cut| cut <= key);
        let mut sizes = vec![(0, 0); cuts.len() + 1];
        for pair in self.iter() {
            let (key, count) = pair?;
            let (keys, rows) = &mut sizes[segment_of(key)];
            (*keys, *rows) = (*keys + 1, *rows + count);
        }
        let all_keys: u64 = sizes.iter().map(|(keys, _)| keys).sum();
        let (mut lumps, mut segment, mut most_rows) = (Vec::<Lump>::new(), None, 0);
        for (place, pair) in (0..).zip(self.iter()) {
            let (key, rows) = pair?;
            let is_new_segment = segment.replace(segment_of(key)) != segment;
            if is_new_segment {
                most_rows = match sizes[segment_of(key)] {
                    _ if !windows.iter().any(|window| window.contains(&key)) => u64::MAX,
                    (..=LUMPS, _) => 0,
                    (_, rows) => rows / LUMPS,
                };
            }
            let is_apart = is_new_segment || place <= ENDS || place + ENDS >= all_keys;
            match lumps.last_mut() {
                Some(lump) if !is_apart && lump.rows + rows <= most_rows => {
                    (lump.last, lump.rows) = (key, lump.rows + rows)
                }
                _ => lumps.push(Lump { first: key, last: key, rows }),
            }
        }
        Ok(lumps)
    }
}

/// The lumps of one round, as they come in.
#[derive(Debug)]
pub struct Round([NumberTally; 2]);

impl Round {
    pub fn new(workspace: &Arc<Workspace>) -> Self {
        Self([(); 2].map(|()| NumberTally::new(workspace, workspace.buffer_bytes(1))))
    }

    pub fn add(&mut self, lumps: &[Lump]) -> Result<()> {
        let ends: [fn(&Lump) -> u64; 2] = [|lump| lump.first, |lump| lump.last];
        self.0.iter_mut().zip(ends).try_for_each(|(tally, end)| {
            tally
                .add_counted(KeyCounts::from_pairs(lumps.iter().map(|lump| (end(lump), lump.rows)).collect()))
        })
    }
}

/// What the rounds so far have shown.
#[derive(Debug, Default)]
pub(super) struct Outline {
    /// For each, the rows at the first keys of their lumps, and at the last.
    rounds: Vec<[Distribution; 2]>,
    doubts: Mutex<Vec<Window>>,
}

impl Outline {
    /// Gives the number of rows.
    pub fn add(&mut self, Round([mut low, mut high]): Round) -> Result<u64> {
        let (low, high) = (Distribution::of(&mut low, |_| ())?.0, Distribution::of(&mut high, |_| ())?.0);
        let rows = low.rows();
        self.rounds.push([low, high]);
        Ok(rows)
    }

    pub fn take_doubts(&mut self) -> Vec<Window> {
        std::mem::take(self.doubts.get_mut().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn rows_while(&self, is_low: &dyn Fn(u64) -> bool) -> Result<u64> {
        let [least, most] =
            self.bounds(|[low, high]| Ok([high.rows_while(is_low)?, low.rows_while(is_low)?]))?;
        if least != most {
            // The next round cuts at the first key that is not low.
            let [low, high] = &self.rounds[0];
            let (mut below, mut cut) = (low.key_at(0)?, high.key_at(high.rows() - 1)?);
            while cut - below > 1 {
                let middle = below.midpoint(cut);
                *if is_low(middle) { &mut below } else { &mut cut } = middle;
            }
            self.doubt(cut..=cut);
        }
        Ok(least)
    }

    pub fn key_at(&self, rank: u64) -> Result<u64> {
        let [least, most] = self.bounds(|[low, high]| Ok([low.key_at(rank)?, high.key_at(rank)?]))?;
        if least != most {
            self.doubt(least.min(most)..=least.max(most));
        }
        Ok(least)
    }

    /// The tightest that any round gives.
    fn bounds(&self, of_round: impl Fn(&[Distribution; 2]) -> Result<[u64; 2]>) -> Result<[u64; 2]> {
        let mut bounds = [0, u64::MAX];
        for round in &self.rounds {
            match of_round(round)? {
                [least, most] if least == most => return Ok([least; 2]),
                [least, most] => bounds = [bounds[0].max(least), bounds[1].min(most)],
            }
        }
        Ok(bounds)
    }

    fn doubt(&self, keys: Window) {
        self.doubts.lock().unwrap_or_else(PoisonError::into_inner).push(keys);
    }
}
