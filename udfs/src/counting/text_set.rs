//! A set of byte strings that is far larger than the cache, and is asked about many at once.

use std::ops::Range;

use super::counter::hash;
use super::record;
use super::text_tally::{PARTS, part_of};

/// Above these bits of a slot are some of its value's hash.
const PLACE_BITS: u32 = 44;
/// So many values have their memory asked for together, before any of it is needed.
const STRIP: usize = 256;

#[derive(Debug)]
pub struct TextSet {
    /// Zero, or one more than where a record starts. Each part of a tally has a stretch, which is filled in cache.
    slots: Vec<u64>,
    records: Vec<u8>,
}

impl TextSet {
    /// Of so many records with different values.
    pub fn new(records: Vec<u8>, len: usize) -> Self {
        let mut set = Self { slots: vec![0; (2 * len).next_power_of_two().max(PARTS)], records: Vec::new() };
        let mut rest = &records[..];
        while let (start, Some((value, _))) = (records.len() - rest.len(), record::read(&mut rest)) {
            let hash = hash(value);
            let free = set.places(hash).find(|&place| set.slots[place] == 0).unwrap_or_default();
            set.slots[free] = tag(hash) | (start as u64 + 1);
        }
        Self { records, ..set }
    }

    /// Calls `found` with the row of each value that is in the set. The values lie in `bytes`.
    pub fn find(&self, bytes: &[u8], values: &[(usize, Range<usize>)], mut found: impl FnMut(usize)) {
        for strip in values.chunks(STRIP) {
            let hashes: Vec<u64> = strip.iter().map(|(_, range)| hash(&bytes[range.clone()])).collect();
            let slots: Vec<u64> = hashes.iter().map(|&hash| self.slots[self.first_place(hash)]).collect();
            std::hint::black_box(
                slots.iter().fold(0, |all, &slot| all ^ self.record(slot).first().unwrap_or(&0)),
            );
            for ((row, range), &hash) in strip.iter().zip(&hashes) {
                let mut slots =
                    self.places(hash).map(|place| self.slots[place]).take_while(|&slot| slot != 0);
                let is_it = |slot| {
                    record::read(&mut self.record(slot)).is_some_and(|(own, _)| *own == bytes[range.clone()])
                };
                if slots.any(|slot| tag(slot) == tag(hash) && is_it(slot)) {
                    found(*row);
                }
            }
        }
    }

    fn record(&self, slot: u64) -> &[u8] {
        &self.records[((slot ^ tag(slot)) as usize).saturating_sub(1)..]
    }

    fn first_place(&self, hash: u64) -> usize {
        let stretch = self.slots.len() / PARTS;
        part_of(hash) * stretch + (hash as usize & (stretch - 1))
    }

    fn places(&self, hash: u64) -> impl Iterator<Item = usize> + use<> {
        let last = self.slots.len() - 1;
        (self.first_place(hash)..).map(move |place| place & last)
    }
}

fn tag(bits: u64) -> u64 {
    bits >> PLACE_BITS << PLACE_BITS
}
