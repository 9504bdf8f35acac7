//! Keys of one or more columns, for uniqueness and references.
//!
//! A key becomes one 64-bit number where its parts fit, and a string of bytes where they do not.
//! Which of the two depends only on the key, so the two kinds never need comparing.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion_common::Result;

use super::{NumberTally, TextTally, Workspace, record};
use crate::values::{Kind, Value, for_each_text};

/// Where one column lies in a packed key: it holds the keys from `base` that fit in `bits`.
#[derive(Debug, Clone, Copy)]
struct Slot {
    base: u64,
    bits: u32,
}

/// The encoding of a key, shared by everything that must agree on it.
#[derive(Debug)]
pub struct KeyLayout {
    kinds: Vec<Kind>,
    /// Chosen from the first batch, with room to spare. Empty if keys are never packed.
    slots: OnceLock<Vec<Slot>>,
}

pub(super) enum Encoded<'a> {
    Packed(u64),
    Bytes(&'a [u8]),
}

impl KeyLayout {
    pub fn new<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Arc<Self> {
        Arc::new(Self { kinds: types.into_iter().map(Kind::of).collect(), slots: OnceLock::new() })
    }

    /// The rows in which no part of the key is null.
    pub fn known_rows(columns: &[ArrayRef]) -> Option<NullBuffer> {
        let union = |all: Option<NullBuffer>, column: &ArrayRef| {
            NullBuffer::union(all.as_ref(), column.logical_nulls().as_ref())
        };
        columns.iter().fold(None, union).filter(|nulls| nulls.null_count() > 0)
    }

    /// The parts of a key from [`KeyTally::for_each_repeat`], as people read them.
    pub fn spell(&self, mut key: &[u8]) -> Result<Vec<String>> {
        let mut parts = Vec::new();
        for kind in &self.kinds {
            let value = if kind.is_keyed() {
                let bytes = key.split_off(..8).and_then(|bytes| bytes.try_into().ok());
                bytes.map(|bytes| Value::Key(u64::from_be_bytes(bytes)))
            } else {
                let bytes = if self.kinds.len() == 1 { Some((key, 1)) } else { record::read(&mut key) };
                bytes.and_then(|(bytes, _)| str::from_utf8(bytes).ok()).map(Value::Text)
            };
            let text = kind.spell([Some(value.ok_or_else(record::damaged)?)].into_iter())?;
            parts.push(text.as_string::<i32>().value(0).to_owned());
        }
        Ok(parts)
    }

    /// The packed key of every row, if no row has a null or a key that does not fit.
    pub(super) fn pack_all(&self, columns: &[ArrayRef]) -> Result<Option<Vec<u64>>> {
        if !self.kinds.iter().all(Kind::is_keyed) || Self::known_rows(columns).is_some() {
            return Ok(None);
        }
        let mut keys = self.keys(columns)?;
        let slots = self.slots(&keys, None);
        if slots.len() <= 1 {
            return Ok(keys.pop().filter(|_| slots.len() == 1));
        }
        let (mut packed, mut excess) = (vec![0_u64; columns[0].len()], 0);
        for (keys, slot) in keys.iter().zip(slots) {
            for (packed, key) in packed.iter_mut().zip(keys) {
                let offset = key.wrapping_sub(slot.base);
                excess |= offset >> slot.bits;
                *packed = *packed << slot.bits | offset;
            }
        }
        Ok((excess == 0).then_some(packed))
    }

    /// Calls `visit` with each row whose key has no null part.
    pub(super) fn for_each(&self, columns: &[ArrayRef], mut visit: impl FnMut(usize, Encoded)) -> Result<()> {
        if let ([kind], [column]) = (&self.kinds[..], columns)
            && !kind.is_keyed()
        {
            let texts = kind.texts(column)?;
            for_each_text(&texts, |row, text| visit(row, Encoded::Bytes(text.as_bytes())));
            return Ok(());
        }
        let known = Self::known_rows(columns);
        if known.as_ref().is_some_and(|known| known.null_count() == known.len()) {
            return Ok(());
        }
        let keys = self.keys(columns)?;
        let slots = self.slots(&keys, known.as_ref());
        let mut texts = Vec::new();
        for (kind, column) in self.kinds.iter().zip(columns) {
            let views = |texts| {
                Ok::<_, datafusion_common::DataFusionError>(
                    cast(&texts, &DataType::Utf8View)?.as_string_view().clone(),
                )
            };
            texts.push((!kind.is_keyed()).then(|| views(kind.texts(column)?)).transpose()?);
        }
        let mut bytes = Vec::new();
        for row in 0..columns[0].len() {
            if known.as_ref().is_some_and(|known| known.is_null(row)) {
                continue;
            }
            if let Some(packed) = pack(slots, keys.iter().map(|keys| keys[row])) {
                visit(row, Encoded::Packed(packed));
                continue;
            }
            bytes.clear();
            for (keys, texts) in keys.iter().zip(&texts) {
                match texts {
                    Some(texts) => record::write(&mut bytes, texts.value(row).as_bytes(), 1),
                    None => bytes.extend(keys[row].to_be_bytes()),
                }
            }
            visit(row, Encoded::Bytes(&bytes));
        }
        Ok(())
    }

    fn keys(&self, columns: &[ArrayRef]) -> Result<Vec<Vec<u64>>> {
        let keys = |(kind, column): (&Kind, &ArrayRef)| {
            let mut keys = Vec::new();
            if kind.is_keyed() {
                kind.push_keys(column, &mut keys)?;
            }
            Ok(keys)
        };
        self.kinds.iter().zip(columns).map(keys).collect()
    }

    fn slots(&self, keys: &[Vec<u64>], known: Option<&NullBuffer>) -> &[Slot] {
        self.slots.get_or_init(|| {
            if !self.kinds.iter().all(Kind::is_keyed) {
                return Vec::new();
            }
            if keys.len() == 1 {
                return vec![Slot { base: 0, bits: 64 }];
            }
            let seen = |keys: &Vec<u64>| {
                let is_known = |row: &usize| known.is_none_or(|known| known.is_valid(*row));
                let keys = (0..keys.len()).filter(is_known).map(|row| keys[row]);
                let (least, most) = (keys.clone().min().unwrap_or(0), keys.max().unwrap_or(0));
                (least.midpoint(most), 65 - (most - least).leading_zeros())
            };
            let seen: Vec<(u64, u32)> = keys.iter().map(seen).collect();
            let Some(spare) = 64_u32.checked_sub(seen.iter().map(|(_, bits)| bits).sum()) else {
                return Vec::new();
            };
            let slot = |&(middle, bits): &(u64, u32)| {
                let bits = bits + spare / keys.len() as u32;
                Slot { base: middle.wrapping_sub(1 << (bits - 1)), bits }
            };
            seen.iter().map(slot).collect()
        })
    }

    fn unpack(&self, packed: u64, bytes: &mut Vec<u8>) {
        let slots = self.slots.get().map_or(&[][..], Vec::as_slice);
        let mut shift: u32 = slots.iter().map(|slot| slot.bits).sum();
        bytes.clear();
        for slot in slots {
            shift -= slot.bits;
            let offset = packed >> shift & u64::MAX >> (64 - slot.bits);
            bytes.extend(offset.wrapping_add(slot.base).to_be_bytes());
        }
    }
}

fn pack(slots: &[Slot], keys: impl Iterator<Item = u64>) -> Option<u64> {
    slots.first()?;
    slots.iter().zip(keys).try_fold(0_u64, |packed, (slot, key)| {
        let offset = key.wrapping_sub(slot.base);
        (offset.unbounded_shr(slot.bits) == 0).then(|| packed.unbounded_shl(slot.bits) | offset)
    })
}

/// Counts keys. Rows with a null part are left out.
#[derive(Debug)]
pub struct KeyTally {
    pub(super) layout: Arc<KeyLayout>,
    pub(super) packed: NumberTally,
    pub(super) bytes: TextTally,
}

impl KeyTally {
    pub fn new(layout: &Arc<KeyLayout>, workspace: &Arc<Workspace>, buffer_bytes: usize) -> Self {
        Self {
            layout: Arc::clone(layout),
            packed: NumberTally::new(workspace, buffer_bytes),
            bytes: TextTally::new(workspace, buffer_bytes),
        }
    }

    pub fn add(&mut self, columns: &[ArrayRef]) -> Result<()> {
        if columns[0].is_empty() {
            return Ok(());
        }
        if let Some(packed) = self.layout.pack_all(columns)? {
            return self.packed.add_keys(&packed);
        }
        let mut packed = Vec::new();
        self.layout.for_each(columns, |_, key| match key {
            Encoded::Packed(key) => packed.push(key),
            Encoded::Bytes(key) => self.bytes.add(key, 1),
        })?;
        self.bytes.settle()?;
        self.packed.add_keys(&packed)
    }

    /// Both tallies must share one layout.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        self.packed.merge(other.packed)?;
        self.bytes.merge(other.bytes)
    }

    /// Calls `visit` with each key that was seen more than once, and its count, in no order.
    /// A part that is a number takes eight big-endian bytes.
    pub fn for_each_repeat(&mut self, visit: impl FnMut(&[u8], u64) + Send) -> Result<()> {
        let visit = Mutex::new(visit);
        let lock = || visit.lock().unwrap_or_else(PoisonError::into_inner);
        self.packed.map(|counted| {
            if counted.counts.is_some() {
                let (mut visit, mut bytes) = (lock(), Vec::new());
                for (key, count) in counted.iter().filter(|&(_, count)| count > 1) {
                    self.layout.unpack(key, &mut bytes);
                    visit(&bytes, count);
                }
            }
            Ok(())
        })?;
        self.bytes.fold(
            || (),
            |(), counted| {
                let mut visit = lock();
                for (at, &count) in counted.counts.iter().enumerate().filter(|(_, count)| **count > 1) {
                    visit(counted.values.value(at), count);
                }
                Ok(())
            },
        )?;
        Ok(())
    }
}
