//! How often values occur.

use std::collections::BinaryHeap;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion_common::Result;
use serde::{Deserialize, Serialize};

use super::lists::Lists;
use super::{Counted, Definition, Metric, Prepare, Reading, Returns, counts};
use crate::counting::{KeyCounts, Tally};
use crate::docs::FunctionDoc;
use crate::options::Options;
use crate::values::{Kind, OwnedValue, Value, for_each_text};

/// The length of a list of values or patterns, unless another is asked for.
pub const LISTED: usize = 5;
const MOST_LISTED: u64 = 1_000_000;
const MAX_UNIQUE: usize = 1000;

pub static METRICS: [Definition; 9] = [
    Definition {
        doc: FunctionDoc::new(
            "distinct_count",
            "How many different values there are, leaving out NULL. NaN is one value, and so are 0.0 and -0.0.",
            ("distinct_count(x) OF 'a', 'a', 'a', 'b', 'b', 'c', NULL", "3"),
        ),
        returns: Returns::Count,
        build: |kind, _| of_values(kind, 0, 0, distinct_count),
    },
    Definition {
        doc: FunctionDoc::new(
            "unique_count",
            "How many values occur exactly once.",
            ("unique_count(x) OF 'a', 'a', 'a', 'b', 'b', 'c', NULL", "1"),
        ),
        returns: Returns::Count,
        build: |kind, _| of_values(kind, 0, 0, unique_count),
    },
    Definition {
        doc: FunctionDoc::new(
            "mode",
            "The most common value. Of several, the least.",
            ("mode(x) OF 3, 3, 1, 1, 2", "1"),
        ),
        returns: Returns::Value,
        build: |kind, _| {
            of_values(kind, 1, 0, |kind, groups| kind.array(groups.iter().map(Frequencies::mode)))
        },
    },
    Definition {
        doc: FunctionDoc::new(
            "mode_count",
            "How often the most common value occurs.",
            ("mode_count(x) OF 3, 3, 1", "2"),
        ),
        returns: Returns::Count,
        build: |kind, _| of_values(kind, 1, 0, mode_count),
    },
    Definition {
        doc: FunctionDoc::new(
            "top_values",
            "The `n` most common values, five by default. Ties go to the least. Percentages, here and in \
             every list, are of the values that are not NULL.",
            ("top_values(x, 1) OF 'a', 'b', 'b', 'b', NULL", "[{value: b, count: 3, percent: 75.0}]"),
        )
        .with_options(&["n"]),
        returns: Returns::List,
        build: |kind, options| of_values(kind, listed(options)?, 0, top),
    },
    Definition {
        doc: FunctionDoc::new(
            "rare_values",
            "The `n` least common values, five by default. Ties go to the least.",
            ("rare_values(x, 1) OF 'a', 'b', 'b', 'b'", "[{value: a, count: 1, percent: 25.0}]"),
        )
        .with_options(&["n"]),
        returns: Returns::List,
        build: |kind, options| of_values(kind, 0, listed(options)?, rare),
    },
    Definition {
        doc: FunctionDoc::new(
            "top_patterns",
            "The `n` most common results of `pattern`, five by default.",
            ("top_patterns(x, 1) OF 'M64 1se', 'B12 9zz'", "[{value: A99 9AA, count: 2, percent: 100.0}]"),
        )
        .with_options(&["n"]),
        returns: Returns::List,
        build: |_, options| of_patterns(listed(options)?, 0, top),
    },
    Definition {
        doc: FunctionDoc::new(
            "rare_patterns",
            "The `n` least common results of `pattern`, five by default.",
            ("rare_patterns(x, 1) OF 'ab', 'cd', 'ef', '1-2'", "[{value: 9-9, count: 1, percent: 25.0}]"),
        )
        .with_options(&["n"]),
        returns: Returns::List,
        build: |_, options| of_patterns(0, listed(options)?, rare),
    },
    Definition {
        doc: FunctionDoc::new(
            "frequency_chart",
            "Every value with its count, the most common first. NULL if there are more than \
             `max_unique` different values, 1,000 by default.",
            (
                "frequency_chart(x) OF 7, 5",
                "[{value: 5, count: 1, percent: 50.0}, {value: 7, count: 1, percent: 50.0}]",
            ),
        )
        .with_options(&["max_unique"]),
        returns: Returns::List,
        build: |kind, options| {
            let max_unique = options.count("max_unique", MOST_LISTED)?.unwrap_or(MAX_UNIQUE);
            of_values(kind, max_unique, 0, |kind, groups| {
                list(kind, groups, |group| (group.distinct <= group.top.wanted as u64).then_some(&group.top))
            })
        },
    },
];

type Finish = fn(&Kind, &[Frequencies]) -> Result<ArrayRef>;

fn listed(options: &Options) -> Result<usize> {
    Ok(options.count("n", MOST_LISTED)?.unwrap_or(LISTED))
}

fn of_values(kind: &Kind, top: usize, rare: usize, finish: Finish) -> Result<Metric> {
    let reading = Reading::Frequencies { top, rare, finish };
    Ok(Metric::Counted(Counted { prepare: Prepare::AsIs, kind: kind.clone(), reading }))
}

fn of_patterns(top: usize, rare: usize, finish: Finish) -> Result<Metric> {
    let reading = Reading::Frequencies { top, rare, finish };
    Ok(Metric::Counted(Counted { prepare: Prepare::Patterns, kind: Kind::of(&DataType::Utf8), reading }))
}

pub fn distinct_count(_: &Kind, groups: &[Frequencies]) -> Result<ArrayRef> {
    Ok(counts(groups.iter().map(|group| Some(group.distinct))))
}

pub fn unique_count(_: &Kind, groups: &[Frequencies]) -> Result<ArrayRef> {
    Ok(counts(groups.iter().map(|group| Some(group.unique))))
}

pub fn mode_count(_: &Kind, groups: &[Frequencies]) -> Result<ArrayRef> {
    Ok(counts(groups.iter().map(|group| Some(group.top.best()?.count))))
}

pub fn top(kind: &Kind, groups: &[Frequencies]) -> Result<ArrayRef> {
    list(kind, groups, |group| Some(&group.top))
}

pub fn rare(kind: &Kind, groups: &[Frequencies]) -> Result<ArrayRef> {
    list(kind, groups, |group| Some(&group.rare))
}

fn list(kind: &Kind, groups: &[Frequencies], side: fn(&Frequencies) -> Option<&Leaders>) -> Result<ArrayRef> {
    let mut lists = Lists::new();
    for group in groups {
        let Some(leaders) = side(group) else {
            lists.push_null();
            continue;
        };
        let mut entries: Vec<&Entry> = leaders.heap.iter().collect();
        entries.sort_unstable();
        lists.push(entries.into_iter().map(|entry| (entry.value.borrowed(), entry.count)), group.rows);
    }
    lists.finish_with(|values| kind.spell(values.into_iter().map(Some)))
}

/// What is known of a column from seeing each different value once.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Frequencies {
    pub(crate) rows: u64,
    pub(crate) distinct: u64,
    unique: u64,
    top: Leaders,
    rare: Leaders,
}

impl Frequencies {
    pub(crate) fn new(top: usize, rare: usize) -> Self {
        Self { rows: 0, distinct: 0, unique: 0, top: Leaders::new(top), rare: Leaders::new(rare) }
    }

    pub(crate) fn of_tally(tally: &mut Tally, top: usize, rare: usize) -> Result<Self> {
        let start = || Self::new(top, rare);
        let parts = match tally {
            Tally::Keys(tally) => tally.map(|counted| Ok(start().with_keys(&counted)))?,
            Tally::Texts(tally) => tally.fold(start, |part, counted| {
                part.add_texts(&counted.texts()?, &counted.counts);
                Ok(())
            })?,
        };
        let mut all = start();
        parts.into_iter().for_each(|part| all.merge(part));
        Ok(all)
    }

    pub(crate) fn with_keys(mut self, counted: &KeyCounts) -> Self {
        // Where each occurs once, only the least can be listed.
        let len = counted.keys.len();
        let listed =
            if counted.counts.is_none() { len.min(self.top.wanted.max(self.rare.wanted)) } else { len };
        counted.iter().take(listed).for_each(|(key, count)| self.add(Value::Key(key), count));
        [&mut self.rows, &mut self.distinct, &mut self.unique]
            .into_iter()
            .for_each(|total| *total += (len - listed) as u64);
        self
    }

    pub(crate) fn add_texts(&mut self, texts: &ArrayRef, counts: &[u64]) {
        for_each_text(texts, |at, text| self.add(Value::Text(text), counts[at]));
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, value: Value, count: u64) {
        self.rows += count;
        self.distinct += 1;
        self.unique += u64::from(count == 1);
        self.top.offer(!count, value, count);
        self.rare.offer(count, value, count);
    }

    /// The other must have seen other values.
    pub(crate) fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.distinct += other.distinct;
        self.unique += other.unique;
        for (ours, theirs) in [(&mut self.top, other.top), (&mut self.rare, other.rare)] {
            theirs.heap.iter().for_each(|entry| ours.offer(entry.rank, entry.value.borrowed(), entry.count));
        }
    }

    pub(crate) fn commonest(&self) -> impl Iterator<Item = (&OwnedValue, u64)> {
        self.top.heap.iter().map(|entry| (&entry.value, entry.count))
    }

    pub(crate) fn mode(&self) -> Option<Value<'_>> {
        Some(self.top.best()?.value.borrowed())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    rank: u64,
    value: OwnedValue,
    count: u64,
}

/// The `wanted` least entries.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Leaders {
    wanted: usize,
    heap: BinaryHeap<Entry>,
    /// An entry that sorts after this cannot be among them.
    cutoff: (u64, u64),
}

impl Leaders {
    fn new(wanted: usize) -> Self {
        let cutoff = if wanted == 0 { (0, 0) } else { (u64::MAX, u64::MAX) };
        Self { wanted, heap: BinaryHeap::new(), cutoff }
    }

    #[inline(always)]
    fn offer(&mut self, rank: u64, value: Value, count: u64) {
        if rank <= self.cutoff.0 && (rank, value.prefix()) <= self.cutoff {
            self.consider(rank, value, count);
        }
    }

    fn consider(&mut self, rank: u64, value: Value, count: u64) {
        if self.heap.len() == self.wanted {
            if self.heap.peek().is_none_or(|worst| (rank, value) >= (worst.rank, worst.value.borrowed())) {
                return;
            }
            self.heap.pop();
        }
        self.heap.push(Entry { rank, value: value.owned(), count });
        if let Some(worst) = self.heap.peek().filter(|_| self.heap.len() == self.wanted) {
            self.cutoff = (worst.rank, worst.value.borrowed().prefix());
        }
    }

    fn best(&self) -> Option<&Entry> {
        self.heap.iter().min()
    }
}
