//! Metrics that keep one of the values.

use std::cmp::Reverse;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use datafusion_common::Result;

use super::text::length;
use super::{Definition, Metric, Returns, counts};
use crate::docs::FunctionDoc;
use crate::values::{Kind, OwnedValue, Value, as_text, for_each_text, is_ascii};

pub static METRICS: [Definition; 5] = [
    Definition {
        doc: FunctionDoc::new(
            "first_not_null",
            "The first value that is not NULL, in the order of the files and their rows.",
            ("first_not_null(x) OF NULL, 7, 3", "7"),
        ),
        returns: Returns::Value,
        build: |kind, _| Ok(Metric::Pick(Pick::new(Rule::First, kind))),
    },
    Definition {
        doc: FunctionDoc::new(
            "min_length",
            "The least length, in characters.",
            ("min_length(x) OF 'Zoë', 'Anna'", "3"),
        ),
        returns: Returns::Count,
        build: |_, _| Ok(Metric::Pick(Pick::text(Rule::Shortest).as_length())),
    },
    Definition {
        doc: FunctionDoc::new(
            "max_length",
            "The greatest length, in characters.",
            ("max_length(x) OF 'Zoë', 'Al'", "3"),
        ),
        returns: Returns::Count,
        build: |_, _| Ok(Metric::Pick(Pick::text(Rule::Longest).as_length())),
    },
    Definition {
        doc: FunctionDoc::new(
            "shortest",
            "The shortest text. Of several, the first by code point.",
            ("shortest(x) OF 'bb', 'aa', 'ccc'", "aa"),
        ),
        returns: Returns::Text,
        build: |_, _| Ok(Metric::Pick(Pick::text(Rule::Shortest))),
    },
    Definition {
        doc: FunctionDoc::new(
            "longest",
            "The longest text. Of several, the last by code point.",
            ("longest(x) OF 'bb', 'aa', 'c'", "bb"),
        ),
        returns: Returns::Text,
        build: |_, _| Ok(Metric::Pick(Pick::text(Rule::Longest))),
    },
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    First,
    Shortest,
    Longest,
    Least,
    Greatest,
}

/// The value kept so far, after its length in characters if the rule goes by length.
pub(crate) type Picked = Option<(usize, OwnedValue)>;

#[derive(Debug, Clone)]
pub struct Pick {
    rule: Rule,
    kind: Kind,
    as_length: bool,
}

impl Pick {
    pub(crate) fn new(rule: Rule, kind: &Kind) -> Self {
        Self { rule, kind: kind.clone(), as_length: false }
    }

    /// Picks among the values' spellings.
    pub(crate) fn text(rule: Rule) -> Self {
        Self::new(rule, &Kind::of(&DataType::Utf8))
    }

    pub(crate) fn as_length(&self) -> Self {
        Self { as_length: true, ..self.clone() }
    }

    /// Of the values that it keeps.
    pub(crate) fn kept_kind(&self) -> Kind {
        if self.as_length { Kind::of(&DataType::UInt64) } else { self.kind.clone() }
    }

    /// Offers each row to its group's pick.
    pub(crate) fn add_grouped(
        &self,
        values: &ArrayRef,
        groups: &[usize],
        picks: &mut [Picked],
    ) -> Result<()> {
        self.kind.for_each(values, |row, value| self.offer(&mut picks[groups[row]], value))
    }

    pub(crate) fn add(&self, values: &ArrayRef, picked: &mut Picked) -> Result<()> {
        if self.rule == Rule::First {
            let first = values.logical_nulls().map_or(Some(0), |nulls| nulls.valid_indices().next());
            let first = first.filter(|&row| picked.is_none() && row < values.len());
            return first.map_or(Ok(()), |row| {
                self.kind.for_each(&values.slice(row, 1), |_, value| self.offer(picked, value))
            });
        }
        let texts = as_text(values)?;
        let all_ascii = matches!(self.rule, Rule::Shortest | Rule::Longest) && is_ascii(&texts);
        let ordered = |text| (Value::Text(text).prefix(), text);
        let best = match self.rule {
            Rule::Shortest => least_by(&texts, |text| (length(text, all_ascii), ordered(text))),
            Rule::Longest => least_by(&texts, |text| Reverse((length(text, all_ascii), ordered(text)))),
            Rule::Greatest => least_by(&texts, |text| Reverse(ordered(text))),
            _ => least_by(&texts, ordered),
        };
        best.into_iter().for_each(|text| self.offer(picked, Value::Text(text)));
        Ok(())
    }

    #[inline]
    pub(crate) fn offer(&self, picked: &mut Picked, value: Value) {
        let offered = match (self.rule, value) {
            (Rule::Shortest | Rule::Longest, Value::Text(text)) => {
                let length = length(text, false);
                (length, if self.as_length { Value::Key(length as u64) } else { value })
            }
            (Rule::Shortest | Rule::Longest, Value::Key(length)) => (length as usize, value),
            _ => (0, value),
        };
        let wins = picked.as_ref().is_none_or(|(length, kept)| match self.rule {
            Rule::First => false,
            Rule::Shortest | Rule::Least => offered < (*length, kept.borrowed()),
            Rule::Longest | Rule::Greatest => offered > (*length, kept.borrowed()),
        });
        if wins {
            *picked = Some((offered.0, offered.1.owned()));
        }
    }

    pub(crate) fn merge(&self, picked: &mut Picked, later: &Picked) {
        later.iter().for_each(|(_, value)| self.offer(picked, value.borrowed()));
    }

    pub(crate) fn finish(&self, picks: &[Picked]) -> Result<ArrayRef> {
        match self.rule {
            _ if self.as_length => Ok(counts(picks.iter().map(|picked| Some(picked.as_ref()?.0 as u64)))),
            Rule::First => self.kind.array(values(picks)),
            _ => self.spell(picks),
        }
    }

    pub(crate) fn spell(&self, picks: &[Picked]) -> Result<ArrayRef> {
        self.kind.spell(values(picks))
    }
}

fn values(picks: &[Picked]) -> impl Iterator<Item = Option<Value<'_>>> {
    picks.iter().map(|picked| Some(picked.as_ref()?.1.borrowed()))
}

/// The ranks start with something cheap, so that most values are settled without comparing text.
fn least_by<'a, R: Ord>(texts: &'a ArrayRef, rank: impl Fn(&'a str) -> R) -> Option<&'a str> {
    let mut best: Option<(R, &str)> = None;
    for_each_text(texts, |_, text| {
        let rank = rank(text);
        if best.as_ref().is_none_or(|(best, _)| rank < *best) {
            best = Some((rank, text));
        }
    });
    best.map(|(_, text)| text)
}
