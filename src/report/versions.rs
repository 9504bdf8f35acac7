//! Tells the rows of monitors from other results, and their newest versions from the past.

use std::collections::{BTreeSet, HashMap, HashSet};

use arrow::array::RecordBatch;

use crate::row::Row;
use crate::rules::monitors::{STILL_OPEN, key_order};

/// For each monitor and dataset, the first version that decides its status.
pub struct Versions<'a> {
    monitors: HashSet<&'a str>,
    current: HashMap<(&'a str, &'a str), &'a str>,
    /// The folder that all monitored datasets are in, if there are several.
    pub root: &'a str,
}

impl<'a> Versions<'a> {
    pub fn of(results: &'a RecordBatch) -> Self {
        let is = |row: &Row, check| row.text("check_name") == Some(check) && row.text("group_key").is_some();
        let monitors: HashSet<&str> = Row::all(results)
            .filter(|row| {
                is(row, "schema") && row.number("total").is_none()
                    || is(row, "fill_rate") && row.number("unknown").is_none()
            })
            .filter_map(|row| row.text("suite_name"))
            .collect();
        let mut current: HashMap<_, &str> = HashMap::new();
        // A version that never came has no total.
        let complete = Row::all(results).filter(|row| {
            is(row, "row_count") && row.number("total").is_some() && row.text("message") != Some(STILL_OPEN)
        });
        for (row, key) in complete.filter_map(|row| Some((row, row.text("group_key")?))) {
            let newest = current.entry(Self::dataset(row)).or_insert(key);
            *newest = std::cmp::max_by(*newest, key, |a, b| key_order(a, b));
        }
        let is_monitored = |row: &Row| row.text("suite_name").is_some_and(|name| monitors.contains(name));
        let names: BTreeSet<&str> =
            Row::all(results).filter(is_monitored).filter_map(|row| row.text("dataset")).collect();
        let root = names.first().zip(names.last()).filter(|_| names.len() > 1).and_then(|(first, last)| {
            first.rmatch_indices('/').map(|(at, _)| &first[..=at]).find(|folder| last.starts_with(folder))
        });
        Self { monitors, current, root: root.unwrap_or_default() }
    }

    pub fn dataset(row: Row<'a>) -> (&'a str, &'a str) {
        (row.text("suite_name").unwrap_or_default(), row.text("dataset").unwrap_or_default())
    }

    pub fn is_monitored(&self, row: Row) -> bool {
        row.text("suite_name").is_some_and(|name| self.monitors.contains(name))
    }

    pub fn is_past(&self, row: Row<'a>) -> bool {
        let keys = row.text("group_key").zip(self.current.get(&Self::dataset(row)));
        self.is_monitored(row) && keys.is_some_and(|(own, current)| key_order(own, current).is_lt())
    }
}
