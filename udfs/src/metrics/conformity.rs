//! Which semantic type a column has, and how well its values fit.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion_common::Result;

use super::{Definition, Metric, Returns, Sink, Sum, numbers, percent};
use crate::counting::KeyCounts;
use crate::docs::FunctionDoc;
use crate::missing::Placeholders;
use crate::semantic::{SemanticType, TYPES, has_luhn_digit};
use crate::values::{Class, Kind, Value, as_text, for_each_text};

pub static METRICS: [Definition; 2] = [
    Definition {
        doc: FunctionDoc::new(
            "semantic_type",
            "One of `date`, `ssn`, `email`, `gender`, `credit_card`, `ip`, `http_code`, `url` and \
             `boolean`, or NULL. More than half of the values that are not missing must pass the type's \
             test, or three quarters for `gender`, `http_code` and `boolean`, which codes fit by chance. \
             Each test's entry says what else detection needs.",
            ("semantic_type(x) OF 'a@example.com', 'b@example.org', 'c at home'", "email"),
        ),
        returns: Returns::Text,
        build: |kind, options| Metric::sum(Detection(Conformity::new(kind, options.placeholders()?, None))),
    },
    Definition {
        doc: FunctionDoc::new(
            "conformity",
            "The percent of values, of those not missing, that conform to the semantic type given, or \
             else to the one detected. NULL if there is no such type or no such value.",
            ("conformity(x, 'ip') OF '10.0.0.1', '10.0.0', 'N/A'", "50.0"),
        )
        .with_options(&["type"]),
        returns: Returns::Number,
        build: |kind, options| {
            let wanted = options.text("type")?.map(SemanticType::named).transpose()?;
            Metric::sum(Conformity::new(kind, options.placeholders()?, wanted))
        },
    },
];

/// Lengths from here up share an entry of `by_length`.
const LONG: usize = 255;

/// Counts the values that are not missing, then those of each form of each type.
#[derive(Debug)]
pub struct Conformity {
    kind: Kind,
    placeholders: Placeholders,
    /// Each type, with the first of its counters.
    types: Vec<(&'static SemanticType, usize)>,
    is_given: bool,
    /// The types that a value could have, as bits, by its first byte and by its length.
    by_start: [u16; 256],
    by_length: [u16; LONG + 1],
}

impl Conformity {
    pub fn new(kind: &Kind, placeholders: Placeholders, given: Option<&'static SemanticType>) -> Self {
        let wanted = given.map_or(TYPES.to_vec(), |given| vec![given]);
        let place = |next: &mut usize, kind: &'static SemanticType| {
            Some((kind, std::mem::replace(next, *next + kind.forms)))
        };
        let bits = |could_be: &dyn Fn(&SemanticType) -> bool| {
            wanted.iter().enumerate().map(|(bit, kind)| u16::from(could_be(kind)) << bit).sum()
        };
        Self {
            kind: kind.clone(),
            placeholders,
            is_given: given.is_some(),
            by_start: std::array::from_fn(|byte| bits(&|kind| (kind.starts)(byte as u8))),
            by_length: std::array::from_fn(|length| bits(&|kind| kind.lengths.contains(&length))),
            types: wanted.into_iter().scan(1, place).collect(),
        }
    }

    #[inline(always)]
    fn add_text(&self, text: &str, possible: u16, mut count: impl FnMut(usize)) {
        if self.placeholders.is_missing(text) {
            return;
        }
        count(0);
        let first = usize::from(text.as_bytes()[0]);
        let mut candidates = possible & self.by_start[first] & self.by_length[text.len().min(LONG)];
        while candidates != 0 {
            let (kind, start) = self.types[candidates.trailing_zeros() as usize];
            (kind.form)(text).into_iter().for_each(|form| count(start + form));
            candidates &= candidates - 1;
        }
    }

    /// Calls `count` with the counters that a key adds to, when the type is to be detected.
    #[inline(always)]
    fn add_key(&self, key: u64, mut count: impl FnMut(usize)) {
        match self.kind.class() {
            Class::Float if self.kind.number(key).is_nan() => {}
            // `date` is the first of the types.
            Class::Moment { .. } => [0, self.types[0].1].into_iter().for_each(count),
            Class::Boolean => self.add_text("true", u16::MAX, count),
            // Only a status code or a card number makes a column of integers something else.
            Class::Fixed { scale: 0 } | Class::Unsigned => match self.kind.units(key) {
                // Only a card has so many digits, and nine in ten such ids are seen to be none without their spelling.
                number @ 1_000_000_000_000_000.. if !has_luhn_digit(number as u64) => count(0),
                number @ (100..600 | 100_000_000_000..) => {
                    self.add_text(&(number as u64).to_string(), u16::MAX, count)
                }
                _ => count(0),
            },
            _ => count(0),
        }
    }

    pub fn add_counted(&self, counted: &KeyCounts, counters: &mut [u64]) {
        let mut add = |key, count| self.add_key(key, |counter| counters[counter] += count);
        match (self.kind.class(), counted.keys.first()) {
            // Every date conforms alike, so one stands for all.
            (Class::Moment { .. }, Some(&key)) => add(key, counted.rows_in(counted.keys.len())),
            (Class::Fixed { scale: 0 } | Class::Unsigned | Class::Boolean, _) => {
                counted.iter().for_each(|(key, count)| add(key, count))
            }
            // Other keys have no semantic type, and only NaN, which sorts last, is missing.
            _ => {
                counters[0] +=
                    counted.rows_in(counted.keys.partition_point(|&key| !self.kind.number(key).is_nan()))
            }
        }
    }

    /// The type of one group, with its conforming rows.
    pub fn fit(&self, counters: &[u64]) -> Option<(&'static SemanticType, u64)> {
        let fits = self.types.iter().rev().filter_map(|&(kind, start)| {
            let forms = &counters[start..start + kind.forms];
            (self.is_given || (kind.detect)(forms, counters[0])).then(|| (kind, forms.iter().sum()))
        });
        fits.max_by_key(|&(_, conforming)| conforming)
    }

    /// Of one group: each type, with the values that conform to it.
    pub fn conforming(&self, counters: &[u64]) -> impl Iterator<Item = (&'static SemanticType, u64)> {
        self.types.iter().map(|&(kind, start)| (kind, counters[start..start + kind.forms].iter().sum()))
    }

    /// Of one group: the values that are not missing, and those that are dates.
    pub fn present_and_dates(&self, counters: &[u64]) -> (u64, u64) {
        (counters[0], counters[self.types[0].1])
    }

    pub fn detected(&self, counters: &[u64]) -> ArrayRef {
        let names = counters.chunks_exact(self.width()).map(|group| Some(self.fit(group)?.0.name));
        Arc::new(names.collect::<StringArray>())
    }
}

impl Sum for Conformity {
    fn width(&self) -> usize {
        1 + self.types.iter().map(|(kind, _)| kind.forms).sum::<usize>()
    }

    fn add(&self, values: &ArrayRef, sink: &mut Sink) -> Result<()> {
        if self.kind.is_keyed() && !self.is_given {
            return self.kind.for_each(values, |row, value| {
                if let Value::Key(key) = value {
                    self.add_key(key, |counter| sink.add(row, counter, 1));
                }
            });
        }
        let texts = as_text(values)?;
        let lacks = |byte| {
            texts
                .as_string_opt::<i64>()
                .is_some_and(|texts| memchr::memchr(byte, texts.value_data()).is_none())
        };
        let possible = (0..)
            .zip(&self.types)
            .map(|(bit, (kind, _))| u16::from(!kind.needs.is_some_and(lacks)) << bit)
            .sum();
        for_each_text(&texts, |row, text| self.add_text(text, possible, |counter| sink.add(row, counter, 1)));
        Ok(())
    }

    fn finish(&self, counters: &[u64]) -> Result<ArrayRef> {
        Ok(numbers(counters.chunks_exact(self.width()).map(|group| percent(self.fit(group)?.1, group[0]))))
    }
}

#[derive(Debug)]
struct Detection(Conformity);

impl Sum for Detection {
    fn width(&self) -> usize {
        self.0.width()
    }

    fn add(&self, values: &ArrayRef, sink: &mut Sink) -> Result<()> {
        self.0.add(values, sink)
    }

    fn finish(&self, counters: &[u64]) -> Result<ArrayRef> {
        Ok(self.0.detected(counters))
    }
}
