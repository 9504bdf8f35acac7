//! Counted keys in order, which answer questions of rank.

use datafusion_common::{Result, internal_err};

use super::number_tally::Run;
use super::outline::Outline;
use super::{KeyCounts, NumberTally, Round, Window};

#[derive(Debug)]
struct Stretch {
    first_key: u64,
    rows_before: u64,
    run: Run,
}

#[derive(Debug, Default)]
pub struct Distribution {
    stretches: Vec<Stretch>,
    rows: u64,
    /// In place of the stretches, where the keys are on other machines.
    outline: Option<Box<Outline>>,
}

impl Distribution {
    /// The distribution of a tally, and what `also` makes of each range of its keys.
    pub fn of<T: Send>(
        tally: &mut NumberTally,
        also: impl Fn(&KeyCounts) -> T + Sync,
    ) -> Result<(Self, Vec<T>)> {
        let workspace = tally.workspace.clone();
        let ranges = tally.map(|counted| {
            let (first_key, rows) = (counted.keys[0], counted.rows_in(counted.keys.len()));
            Ok((also(&counted), first_key, rows, Run::new(counted, Some(&workspace))?))
        })?;
        let (mut distribution, mut extras) = (Self::default(), Vec::new());
        for (extra, first_key, rows, run) in ranges {
            extras.push(extra);
            distribution.push(first_key, rows, run);
        }
        Ok((distribution, extras))
    }

    pub fn in_memory(counted: KeyCounts) -> Result<Self> {
        let mut distribution = Self::default();
        if let Some(&first_key) = counted.keys.first() {
            let rows = counted.rows_in(counted.keys.len());
            distribution.push(first_key, rows, Run::new(counted, None)?);
        }
        Ok(distribution)
    }

    /// From now on, answers come from lumps, and hold only if [`Self::take_doubts`] then gives nothing.
    pub fn add_round(&mut self, round: Round) -> Result<()> {
        self.rows = self.outline.get_or_insert_default().add(round)?;
        Ok(())
    }

    pub fn take_doubts(&mut self) -> Vec<Window> {
        self.outline.as_mut().map(|outline| outline.take_doubts()).unwrap_or_default()
    }

    fn push(&mut self, first_key: u64, rows: u64, run: Run) {
        self.stretches.push(Stretch { first_key, rows_before: self.rows, run });
        self.rows += rows;
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Each key with its count, in order.
    pub fn iter(&self) -> impl Iterator<Item = Result<(u64, u64)>> {
        self.stretches.iter().flat_map(|stretch| {
            let (pairs, error) = match stretch.run.read_all() {
                Ok(counted) => (counted.iter().collect(), None),
                Err(error) => (Vec::new(), Some(Err(error))),
            };
            pairs.into_iter().map(Ok).chain(error)
        })
    }

    /// How many rows have a key for which `is_low` holds. It must hold for a prefix of the keys.
    pub fn rows_while(&self, is_low: impl Fn(u64) -> bool) -> Result<u64> {
        if let Some(outline) = &self.outline {
            return outline.rows_while(&is_low);
        }
        let after = self.stretches.partition_point(|stretch| is_low(stretch.first_key));
        let Some(stretch) = self.stretches[..after].last() else {
            return Ok(0);
        };
        let counted = stretch.run.read_all()?;
        Ok(stretch.rows_before + counted.rows_in(counted.keys.partition_point(|&key| is_low(key))))
    }

    /// The key of the row that has `rank` rows before it.
    pub fn key_at(&self, rank: u64) -> Result<u64> {
        if let Some(outline) = &self.outline {
            return outline.key_at(rank);
        }
        let after = self.stretches.partition_point(|stretch| stretch.rows_before <= rank);
        if let Some(stretch) = self.stretches[..after].last() {
            let (counted, mut left) = (stretch.run.read_all()?, rank - stretch.rows_before);
            let place = match &counted.counts {
                Some(counts) => {
                    counts.iter().position(|&count| left.checked_sub(count).map(|rest| left = rest).is_none())
                }
                None => Some(left as usize),
            };
            if let Some(&key) = place.and_then(|place| counted.keys.get(place)) {
                return Ok(key);
            }
        }
        internal_err!("rank {rank} is past the {} counted rows", self.rows)
    }
}
