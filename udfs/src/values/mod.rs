//! Every Arrow type, reduced to one of two shapes: an ordered 64-bit key, or text.
//!
//! The counting code and the metrics know only these two, so each is written once.

mod kind;
mod text;

use serde::{Deserialize, Serialize};

pub use kind::{Class, Kind};
pub use text::{Repeats, as_text, for_each_text, is_ascii, is_text, plain, spellings, test_texts};

/// One value of a column. Values of one [`Kind`] order as the column's own do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value<'a> {
    Key(u64),
    Text(&'a str),
}

/// A [`Value`] that outlives its batch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum OwnedValue {
    Key(u64),
    Text(Box<str>),
}

impl Value<'_> {
    /// A number that never orders two values the other way round, and is quick to compare.
    #[inline(always)]
    pub fn prefix(self) -> u64 {
        match self {
            Value::Key(key) => key,
            Value::Text(text) => match text.as_bytes().first_chunk() {
                Some(&start) => u64::from_be_bytes(start),
                None => text.bytes().zip((0..8).rev()).map(|(byte, at)| u64::from(byte) << (8 * at)).sum(),
            },
        }
    }

    pub fn owned(self) -> OwnedValue {
        match self {
            Value::Key(key) => OwnedValue::Key(key),
            Value::Text(text) => OwnedValue::Text(text.into()),
        }
    }
}

impl OwnedValue {
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            OwnedValue::Key(key) => Value::Key(*key),
            OwnedValue::Text(text) => Value::Text(text),
        }
    }
}
