//! Semantic types: what a column's values are, beyond their data type.
//!
//! Each type has a test for one value and a rule for a column. The two differ on purpose: `1` is
//! a valid boolean and `200` a valid HTTP code, yet a column of counts is neither.

mod boolean;
mod credit_card;
mod date;
mod email;
mod gender;
mod http_code;
mod ip;
mod ssn;
mod url;

pub(crate) use credit_card::has_luhn_digit;

use datafusion_common::{Result, plan_datafusion_err};

use crate::docs::FunctionDoc;

/// In the order of preference, for a column that fits two equally well.
pub static TYPES: [&SemanticType; 9] = [
    &date::TYPE,
    &ssn::TYPE,
    &email::TYPE,
    &gender::TYPE,
    &credit_card::TYPE,
    &ip::TYPE,
    &http_code::TYPE,
    &url::TYPE,
    &boolean::TYPE,
];

#[derive(Debug)]
pub struct SemanticType {
    pub name: &'static str,
    /// Of its scalar test.
    pub doc: FunctionDoc,
    /// Values outside these lengths, in bytes, are not tested.
    pub(crate) lengths: std::ops::RangeInclusive<usize>,
    /// The bytes that a value can start with, for the same purpose.
    pub(crate) starts: fn(u8) -> bool,
    /// A byte that every value has, so that a whole buffer without it is not tested.
    pub(crate) needs: Option<u8>,
    /// How many forms `form` tells apart.
    pub(crate) forms: usize,
    /// Which form a conforming value has.
    pub(crate) form: fn(&str) -> Option<usize>,
    /// Whether a column is of this type, from its rows of each form and its rows not missing.
    pub(crate) detect: fn(&[u64], u64) -> bool,
}

impl SemanticType {
    pub fn named(name: &str) -> Result<&'static Self> {
        TYPES.into_iter().find(|kind| kind.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known = TYPES.map(|kind| kind.name).join(", ");
            plan_datafusion_err!("unknown semantic type '{name}'; the types are {known}")
        })
    }

    pub fn conforms(&self, text: &str) -> bool {
        self.lengths.contains(&text.len())
            && text.bytes().next().is_some_and(self.starts)
            && (self.form)(text).is_some()
    }
}

/// The rule for a type that other text hardly ever fits by chance: most rows have form 0.
fn by_majority(forms: &[u64], rows: u64) -> bool {
    forms[0] * 2 > rows
}

/// The share that a type needs when codes can fit it by chance.
fn is_three_quarters(conforming: u64, rows: u64) -> bool {
    conforming > 0 && conforming * 4 >= rows * 3
}

/// The index of the list that holds `text`, in any case.
fn listed(lists: &[&[&str]], text: &str) -> Option<usize> {
    lists.iter().position(|words| words.iter().any(|word| word.eq_ignore_ascii_case(text)))
}
