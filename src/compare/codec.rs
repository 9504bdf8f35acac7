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

use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt8Array};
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

#[derive(Debug)]
pub struct Codec {
    pub key: Vec<Kind>,
    pub values: Vec<Kind>,
    /// For each of `values`, the first texts that batches had many times. Both sides share them.
    dictionaries: Vec<Mutex<IndexSet<Box<str>>>>,
}

/// One column of a batch, ready to be written.
enum Cells {
    Numbers(Vec<u64>, Option<NullBuffer>),
    KeyTexts(StringViewArray),
    /// With each row's place in the dictionary, or a higher tag if it has none.
    Texts(StringViewArray, Option<UInt8Array>),
}

/// The end of a row's key, and of the row.
pub type Ends = [usize; 2];

impl Codec {
    pub fn new(key: Vec<Kind>, values: Vec<Kind>) -> Self {
        Self { dictionaries: values.iter().map(|_| Mutex::default()).collect(), key, values }
    }

    pub fn encode(&self, columns: &[ArrayRef], out: &mut Vec<u8>, ends: &mut Vec<Ends>) -> Result<()> {
        let cells: Vec<Cells> =
            columns.iter().enumerate().map(|(at, column)| self.prepare(at, column)).collect::<Result<_>>()?;
        let (key, values) = cells.split_at(self.key.len());
        for row in 0..columns[0].len() {
            key.iter().for_each(|cells| cells.write(row, out));
            let key_end = out.len();
            values.iter().for_each(|cells| cells.write(row, out));
            ends.push([key_end, out.len()]);
        }
        Ok(())
    }

    fn prepare(&self, at: usize, column: &ArrayRef) -> Result<Cells> {
        let value = at.checked_sub(self.key.len());
        let kind = value.map_or_else(|| &self.key[at], |value| &self.values[value]);
        if kind.is_keyed() {
            let mut keys = Vec::new();
            kind.push_keys(column, &mut keys)?;
            return Ok(Cells::Numbers(keys, column.nulls().filter(|nulls| nulls.null_count() > 0).cloned()));
        }
        let texts = kind.texts(column)?;
        let Some(value) = value else {
            return Ok(Cells::KeyTexts(texts.as_string_view().clone()));
        };
        let places = Repeats::find(&texts)?.map(|repeats| {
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
        Ok(Cells::Texts(texts.as_string_view().clone(), places.transpose()?))
    }

    /// For when every row has been encoded.
    pub fn decoder(&self) -> Decoder {
        let dictionaries =
            self.dictionaries.iter().map(|texts| lock(texts).iter().cloned().collect()).collect();
        Decoder { key: self.key.clone(), values: self.values.clone(), dictionaries }
    }
}

impl Cells {
    #[inline(always)]
    fn write(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Numbers(keys, nulls) if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) => {
                write_number((keys[row] ^ SIGN) as i64, out)
            }
            Self::Texts(_, Some(places)) if places.values()[row] < DICTIONARY => {
                out.push(places.values()[row])
            }
            Self::Texts(texts, _) if texts.is_valid(row) => {
                let text = texts.value(row).as_bytes();
                match u8::try_from(text.len()).ok().filter(|&len| len < LONG - DICTIONARY) {
                    Some(len) => out.push(DICTIONARY + len),
                    None => out.extend([LONG].into_iter().chain((text.len() as u64).to_le_bytes())),
                }
                out.extend_from_slice(text);
            }
            Self::KeyTexts(texts) if texts.is_valid(row) => {
                out.extend(texts.value(row).bytes().map(|byte| byte + 1));
                out.push(0);
            }
            _ => out.push(NULL),
        }
    }
}

#[inline(always)]
fn write_number(number: i64, out: &mut Vec<u8>) {
    let is_small = (number as u64) < SMALL.len() as u64;
    let len = if is_small { 0 } else { (71 - ((number ^ number >> 63) | 1).leading_zeros()) / 8 };
    let tag = match () {
        () if is_small => SMALL.start + number as u8,
        () if number < 0 => SMALL.start - len as u8,
        () => SMALL.end - 1 + len as u8,
    };
    // All nine bytes are stored and the spare ones dropped, which needs no loop.
    let mut bytes = [tag; 9];
    bytes[1..].copy_from_slice(&(number as u64).wrapping_shl(64 - 8 * len).to_be_bytes());
    let end = out.len() + 1 + len as usize;
    out.extend_from_slice(&bytes);
    out.truncate(end);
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
