//! Keys, and references between tables.

use super::columns::Column;
use super::{Proposal, Subject};

/// A key of two columns is looked for among this many of the first.
const LEADING_COLUMNS: usize = 5;
/// The percent of rows that may have no match, where the names say that it is a reference and where only the values do.
const NAMED_ORPHANS: f64 = 25.0;
const UNNAMED_ORPHANS: f64 = 5.0;

/// Any column of many values may happen to have none twice.
fn is_key(place: usize, column: Column) -> bool {
    let is_code = column.is_text() && column.count("max_length") <= 40.0;
    column.is_unique()
        && (column.is_id() && (column.is_whole() || column.is_text())
            || place == 0 && (is_code || column.is_whole()))
}

fn keys(subject: &Subject) -> impl Iterator<Item = Column<'_>> {
    subject
        .plain_columns()
        .enumerate()
        .filter(|&(place, column)| is_key(place, column))
        .map(|(_, column)| column)
}

pub fn propose(subject: &Subject, all: &[Subject]) -> Vec<Proposal> {
    let single = |(at, key): (usize, Column)| {
        Proposal::new(
            key.name(),
            "key",
            format!("{} ({})", if at == 0 { "PRIMARY KEY" } else { "UNIQUE" }, key.sql()),
        )
    };
    // In a small table, references to another may all differ by chance.
    let mut proposals: Vec<Proposal> = keys(subject)
        .enumerate()
        .filter(|&(at, _)| at == 0 || subject.rows() >= 1000.0)
        .map(single)
        .collect();
    if proposals.is_empty() {
        proposals = near_key(subject).into_iter().chain(pairs(subject)).collect();
    }
    for column in subject.plain_columns().filter(|column| column.present() > 0.0) {
        let is_own_key = keys(subject).next().is_some_and(|key| key.name() == column.name());
        let others = all.iter().filter(|other| !std::ptr::eq(*other, subject));
        let mut references: Vec<Proposal> =
            others.filter_map(|other| reference(column, is_own_key, other, keys(other).next()?)).collect();
        references.sort_by(|a, b| b.may_fail.total_cmp(&a.may_fail));
        proposals.extend(references);
    }
    proposals
}

/// An id with a few repeats is a key with a few faults.
fn near_key(subject: &Subject) -> Option<Proposal> {
    let first = subject
        .plain_columns()
        .next()
        .filter(|first| first.is_id() && first.count("distinct_count") >= 0.99 * subject.rows())?;
    Some(Proposal::new(first.name(), "key", format!("PRIMARY KEY ({})", first.sql())).allowing(2.0, 0.0))
}

/// Those that have the fewest combinations come first, since they are the least likely to be keys by chance.
fn pairs(subject: &Subject) -> Vec<Proposal> {
    let is_part = |column: &Column| {
        column.count("missing_count") == 0.0
            && (column.is_whole() || column.is_text() || column.data_type() == "DATE")
    };
    let parts: Vec<Column> = subject.plain_columns().take(LEADING_COLUMNS).filter(is_part).collect();
    let combinations = |[a, b]: &[Column; 2]| a.count("distinct_count") * b.count("distinct_count");
    let pairs = parts.iter().enumerate().flat_map(|(at, &a)| parts[at + 1..].iter().map(move |&b| [a, b]));
    let is_likely = |pair: &[Column; 2]| {
        pair.iter().any(|part| part.is_id())
            && (subject.rows()..=subject.rows().powi(2) / 20.0).contains(&combinations(pair))
    };
    let mut pairs: Vec<_> = pairs.filter(is_likely).collect();
    pairs.sort_by(|a, b| combinations(a).total_cmp(&combinations(b)));
    let key = |[a, b]: &[Column; 2]| Proposal {
        label: "row key".into(),
        ..Proposal::new(a.name(), "", format!("PRIMARY KEY ({}, {})", a.sql(), b.sql()))
    };
    pairs.iter().take(3).map(key).collect()
}

fn reference(column: Column, is_own_key: bool, other: &Subject, key: Column) -> Option<Proposal> {
    let bare = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
    // As in `l_orderkey` and `o_orderkey`.
    let unprefixed = |name: &str| {
        bare(name.split_once('_').filter(|(prefix, _)| prefix.len() <= 2).map_or(name, |(_, rest)| rest))
    };
    let (own, theirs, table) = (unprefixed(column.name()), unprefixed(key.name()), bare(&other.name));
    let singulars = [
        table.clone(),
        table.trim_end_matches('s').into(),
        table.trim_end_matches("es").into(),
        table.trim_end_matches("ies").to_owned() + "y",
    ];
    let names_table = singulars.iter().any(|one| {
        own == *one || [&theirs, "id", "code"].iter().any(|end| own.ends_with(&format!("{one}{end}")))
    });
    let is_named = names_table
        || own == theirs && !is_own_key && !["id", "key", "code", "name", "index"].contains(&own.as_str());
    // Small numbers are in every id, so only texts can tell by their values.
    let form =
        |column: Column| column.0.entries("top_patterns").into_iter().next().map(|(pattern, ..)| pattern);
    let looks_alike = !is_own_key
        && form(column).is_some()
        && form(column) == form(key)
        && column.count("distinct_count") >= 3.0;
    let is_comparable = column.is_text() && key.is_text() || column.is_whole() && key.is_whole();
    let scope = if column.count("missing_count") > column.count("null_count") {
        format!(" WHERE NOT is_missing({})", column.sql())
    } else {
        String::new()
    };
    let rule = format!("FOREIGN KEY ({}) REFERENCES {} ({}){scope}", column.sql(), other.sql, key.sql());
    let orphans = if is_named { NAMED_ORPHANS } else { UNNAMED_ORPHANS };
    (is_comparable && (is_named || looks_alike))
        .then(|| Proposal::new(column.name(), "exists", rule).allowing(orphans, 0.0))
}
