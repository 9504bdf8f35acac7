//! Rows as short strings of bytes: a key that sorts as its values do, and the other values.
//!
//! Arrow's row format does the same in about three times the bytes, and bytes are what a sort of
//! whole tables pays for. Every cell starts with a tag:
//!
//! | Cell | Bytes |
//! |---|---|
//! | NULL | `FF`, so that it sorts last |
//! | number | a tag that is the number itself if it is small, or else gives its sign and length |
//! | text in a key | each byte plus one, then `00`. UTF-8 has no byte above `F4` |
//! | other text | a tag that is its place in the column's dictionary, or gives its length |

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, MAX_INLINE_VIEW_LEN, StringViewArray, UInt8Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::UInt8Type;
use assay_udfs::values::{Kind, Repeats, Value};
use datafusion::common::Result;
use indexmap::IndexSet;

use crate::job::lock;

const NULL: u8 = 0xFF;
const SIGN: u64 = 1 << 63;
/// The tags of the numbers from zero up that need no more bytes.
const SMALL: std::ops::Range<u8> = 8..0xF6;
/// Tags below this are places in a dictionary; from here up, they are this plus a length.
const DICTIONARY: u8 = 0x80;
/// Eight bytes of length follow.
const LONG: u8 = 0xFE;
/// Short cells are stored as whole words, which needs no loop. Each row has room for the excess.
const SLACK: usize = 16;
/// Rows are written a column at a time, so many at once, which stay in the nearest cache.
const STRIP_ROWS: usize = 128;

#[derive(Debug)]
pub struct Codec {
    pub key: Vec<Kind>,
    pub values: Vec<Kind>,
    /// For each of `values`, the first texts that batches had many times. Both sides share them.
    dictionaries: Vec<Mutex<IndexSet<Box<str>>>>,
    /// For each of `values`, every bit that any of its numbers has had.
    bits: Vec<AtomicU64>,
    has_dictionaries: bool,
}

/// One column of a batch, ready to be written.
enum Cells {
    /// Cells that all have this many bytes, lowest first.
    Words(Vec<u64>, usize),
    Numbers(Vec<u64>, Option<NullBuffer>),
    KeyTexts(StringViewArray),
    /// With each row's place in the dictionary, or a higher tag if it has none.
    Texts(StringViewArray, Option<UInt8Array>),
}

/// Where a row starts, where its key ends, and where it ends.
pub type Span = [usize; 3];

impl Codec {
    pub fn new(key: Vec<Kind>, values: Vec<Kind>, has_dictionaries: bool) -> Self {
        let (dictionaries, bits) = values.iter().map(|_| (Mutex::default(), AtomicU64::new(0))).collect();
        Self { key, values, dictionaries, bits, has_dictionaries }
    }

    /// Writes rows to `out` after the last of `spans`, with gaps between them.
    pub fn encode(&self, columns: &[ArrayRef], out: &mut Vec<u8>, spans: &mut Vec<Span>) -> Result<()> {
        let cells: Vec<Cells> =
            columns.iter().enumerate().map(|(at, column)| self.prepare(at, column)).collect::<Result<_>>()?;
        let mut rooms = vec![0; columns[0].len()];
        let for_all = SLACK + cells.iter().map(|cells| cells.reserve(&mut rooms)).sum::<usize>();
        let (key, values) = cells.split_at(self.key.len());
        for (strip, rooms) in rooms.chunks(STRIP_ROWS).enumerate() {
            let (mut starts, mut end) = ([0; STRIP_ROWS], spans.last().map_or(0, |span| span[2]));
            for (start, room) in starts.iter_mut().zip(rooms) {
                (*start, end) = (end, end + room + for_all);
            }
            out.resize(end.max(out.len()), 0);
            let mut write = |cells: &[Cells], mut ends: [usize; STRIP_ROWS]| {
                cells.iter().for_each(|cells| cells.write(strip * STRIP_ROWS, &mut ends[..rooms.len()], out));
                ends
            };
            let key_ends = write(key, starts);
            let ends = write(values, key_ends);
            spans.extend((0..rooms.len()).map(|row| [starts[row], key_ends[row], ends[row]]));
        }
        Ok(())
    }

    fn prepare(&self, at: usize, column: &ArrayRef) -> Result<Cells> {
        let value = at.checked_sub(self.key.len());
        let kind = value.map_or_else(|| &self.key[at], |value| &self.values[value]);
        if kind.is_keyed() {
            let mut keys = Vec::new();
            kind.push_keys(column, &mut keys)?;
            let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
            return Ok(match value.filter(|_| nulls.is_none()) {
                Some(value) => evenly_wide(keys, &self.bits[value]),
                None => Cells::Numbers(keys, nulls),
            });
        }
        let texts = kind.texts(column)?;
        let Some(value) = value else {
            return Ok(Cells::KeyTexts(texts.as_string_view().clone()));
        };
        let places = Repeats::find(&texts)?.filter(|_| self.has_dictionaries).map(|repeats| {
            let mut dictionary = lock(&self.dictionaries[value]);
            let mut place = |text: &str| match dictionary.get_index_of(text) {
                None if dictionary.len() < DICTIONARY.into() => dictionary.insert_full(text.into()).0 as u8,
                place => place.map_or(LONG, |place| place as u8),
            };
            let places = UInt8Array::from_iter_values(
                repeats.values.as_string_view().iter().map(|text| text.map_or(NULL, &mut place)),
            );
            repeats.spread(&(Arc::new(places) as _)).map(|places| places.as_primitive::<UInt8Type>().clone())
        });
        Ok(match places.transpose()? {
            Some(places) if texts.null_count() == 0 && !places.values().contains(&LONG) => {
                Cells::Words(places.values().iter().map(|&place| place.into()).collect(), 1)
            }
            places => Cells::Texts(texts.as_string_view().clone(), places),
        })
    }

    /// For when every row has been encoded.
    pub fn decoder(&self) -> Decoder {
        let dictionaries =
            self.dictionaries.iter().map(|texts| lock(texts).iter().cloned().collect()).collect();
        Decoder { key: self.key.clone(), values: self.values.clone(), dictionaries }
    }
}

/// Numbers at the width of the widest that their column has had on either side, which is quicker
/// to write than each at its own, and soon gives equal rows equal bytes.
fn evenly_wide(mut keys: Vec<u64>, bits: &AtomicU64) -> Cells {
    let own = keys.iter().fold(0, |bits, key| bits | key ^ SIGN);
    let bits = bits.fetch_or(own, Relaxed) | own;
    let (len, is_small) = (width(bits), bits < SMALL.len() as u64);
    if len == 8 {
        return Cells::Numbers(keys, None);
    }
    let (small, wide) = (u64::from(SMALL.start), u64::from(SMALL.end - 1) + len as u64);
    for key in &mut keys {
        let number = *key ^ SIGN;
        *key = if is_small { small + number } else { (number << (56 - 8 * len)).swap_bytes() | wide };
    }
    Cells::Words(keys, if is_small { 1 } else { 1 + len })
}

impl Cells {
    /// The most bytes that a cell takes: what this returns, plus what it adds to its row's room.
    fn reserve(&self, rooms: &mut [usize]) -> usize {
        match self {
            Self::Numbers(keys, _) => 1 + width(keys.iter().fold(0, |all, &key| all | magnitude(key))),
            Self::Words(_, len) => *len,
            Self::KeyTexts(texts) | Self::Texts(texts, _) => {
                for (room, len) in rooms.iter_mut().zip(texts.lengths()) {
                    *room += len as usize + if len < (LONG - DICTIONARY).into() { 0 } else { 8 };
                }
                1
            }
        }
    }

    /// Writes the cells from row `first` on, each at the end of its row, and moves those ends.
    fn write(&self, first: usize, ends: &mut [usize], out: &mut [u8]) {
        #[inline(always)]
        fn each(
            (first, ends, out): (usize, &mut [usize], &mut [u8]),
            nulls: Option<&NullBuffer>,
            write: impl Fn(usize, &mut [u8]) -> usize,
        ) {
            for (row, end) in (first..).zip(ends) {
                *end += match nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                    true => write(row, &mut out[*end..]),
                    false => write_tag(NULL, &mut out[*end..]),
                };
            }
        }
        let rows = (first, ends, out);
        match self {
            Self::Words(words, len) => {
                let (_, ends, out) = rows;
                for (word, end) in words[first..].iter().zip(ends) {
                    out[*end..][..8].copy_from_slice(&word.to_le_bytes());
                    *end += len;
                }
            }
            Self::Numbers(keys, None) => each(rows, None, |row, out| write_number(keys[row], out)),
            Self::Numbers(keys, nulls) => each(rows, nulls.as_ref(), |row, out| write_number(keys[row], out)),
            Self::Texts(texts, None) => each(rows, texts.nulls(), |row, out| write_text(texts, row, out)),
            Self::Texts(texts, Some(places)) => {
                each(rows, texts.nulls(), |row, out| match places.values()[row] {
                    LONG => write_text(texts, row, out),
                    place => write_tag(place, out),
                })
            }
            Self::KeyTexts(texts) => each(rows, texts.nulls(), |row, out| {
                let text = texts.value(row).as_bytes();
                out.iter_mut().zip(text).for_each(|(out, byte)| *out = byte + 1);
                text.len() + write_tag(0, &mut out[text.len()..])
            }),
        }
    }
}

#[inline(always)]
fn write_tag(tag: u8, out: &mut [u8]) -> usize {
    out[0] = tag;
    1
}

#[inline(always)]
fn write_text(texts: &StringViewArray, row: usize, out: &mut [u8]) -> usize {
    let view = texts.views()[row];
    let len = view as u32 as usize;
    if len <= MAX_INLINE_VIEW_LEN as usize {
        out[..16].copy_from_slice(&(view >> 32 << 8 | u128::from(DICTIONARY + len as u8)).to_le_bytes());
        return 1 + len;
    }
    let start = if len < (LONG - DICTIONARY).into() {
        write_tag(DICTIONARY + len as u8, out)
    } else {
        out[1..9].copy_from_slice(&(len as u64).to_le_bytes());
        write_tag(LONG, out) + 8
    };
    out[start..][..len].copy_from_slice(texts.value(row).as_bytes());
    start + len
}

/// The bits of a number that differ from its sign.
#[inline(always)]
fn magnitude(key: u64) -> u64 {
    let number = (key ^ SIGN) as i64;
    (number ^ number >> 63) as u64
}

#[inline(always)]
fn width(magnitude: u64) -> usize {
    (71 - (magnitude | 1).leading_zeros() as usize) / 8
}

#[inline(always)]
fn write_number(key: u64, out: &mut [u8]) -> usize {
    let (number, len) = (key ^ SIGN, width(magnitude(key)) as u8);
    let is_small = number < SMALL.len() as u64;
    let tag = select_unpredictable(key < SIGN, SMALL.start - len, SMALL.end - 1 + len);
    out[1..9].copy_from_slice(&(number << (64 - 8 * len)).to_be_bytes());
    write_tag(select_unpredictable(is_small, SMALL.start.wrapping_add(number as u8), tag), out)
        + select_unpredictable(is_small, 0, len.into())
}

#[inline]
fn read_number(tag: u8, bytes: &mut &[u8]) -> Option<u64> {
    let (len, start) = match tag {
        _ if SMALL.contains(&tag) => (0, u64::from(tag - SMALL.start)),
        _ if tag < SMALL.start => (SMALL.start - tag, u64::MAX),
        _ => (tag + 1 - SMALL.end, 0),
    };
    Some(
        bytes
            .split_off(..usize::from(len))?
            .iter()
            .fold(start, |number, &byte| number << 8 | u64::from(byte))
            ^ SIGN,
    )
}

#[derive(Debug)]
pub struct Decoder {
    pub key: Vec<Kind>,
    pub values: Vec<Kind>,
    dictionaries: Vec<Vec<Box<str>>>,
}

/// A part of a key. Its text had to be decoded, so it is owned.
#[derive(Debug, Clone)]
pub enum KeyPart {
    Null,
    Number(u64),
    Text(String),
}

impl KeyPart {
    pub fn value(&self) -> Option<Value<'_>> {
        match self {
            Self::Null => None,
            Self::Number(key) => Some(Value::Key(*key)),
            Self::Text(text) => Some(Value::Text(text)),
        }
    }
}

/// A value's text is not checked as UTF-8 until it is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell<'a> {
    Number(u64),
    Text(&'a [u8]),
    Null,
}

impl<'a> Cell<'a> {
    pub fn value(self) -> Option<Value<'a>> {
        match self {
            Self::Null => None,
            Self::Number(key) => Some(Value::Key(key)),
            Self::Text(text) => str::from_utf8(text).ok().map(Value::Text),
        }
    }
}

impl Decoder {
    /// Appends each part to its column. `None` if the bytes are damaged.
    pub fn key(&self, mut bytes: &[u8], columns: &mut [Vec<KeyPart>]) -> Option<()> {
        for (kind, column) in self.key.iter().zip(columns) {
            let tag = *bytes.first()?;
            column.push(if tag == NULL || kind.is_keyed() {
                bytes = &bytes[1..];
                if tag == NULL { KeyPart::Null } else { KeyPart::Number(read_number(tag, &mut bytes)?) }
            } else {
                let (text, rest) = bytes.split_at(memchr::memchr(0, bytes)?);
                bytes = &rest[1..];
                KeyPart::Text(String::from_utf8(text.iter().map(|byte| byte - 1).collect()).ok()?)
            });
        }
        Some(())
    }

    /// Appends one cell for each column. `None` if the bytes are damaged.
    pub fn values<'a>(&'a self, mut bytes: &'a [u8], cells: &mut Vec<Cell<'a>>) -> Option<()> {
        for (kind, dictionary) in self.values.iter().zip(&self.dictionaries) {
            cells.push(match *bytes.split_off_first()? {
                NULL => Cell::Null,
                tag if kind.is_keyed() => Cell::Number(read_number(tag, &mut bytes)?),
                place @ ..DICTIONARY => Cell::Text(dictionary.get(usize::from(place))?.as_bytes()),
                LONG => {
                    let len = u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
                    Cell::Text(bytes.split_off(..len as usize)?)
                }
                tag => Cell::Text(bytes.split_off(..usize::from(tag - DICTIONARY))?),
            });
        }
        Some(())
    }
}
