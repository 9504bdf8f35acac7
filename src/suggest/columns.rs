//! What to check of one column: missing values, sets, ranges and formats.

use super::{Proposal, numbers, patterns};
use crate::profile::misspelt;
use crate::quoting::{quoted_name, quoted_text};
use crate::row::Row;
use crate::rules::monitors::is_named_as_id;
use crate::suite_text::listed;

/// The length of the profile's lists.
pub const LISTED: usize = 200;
/// A set has at most this many values and characters, so that people can still read it.
const MOST_IN_A_SET: usize = 60;
const LONGEST_SET: usize = 1000;
/// With fewer values than this, a column tells too little of what it may hold.
const FEWEST_VALUES: f64 = 20.0;

/// A row of a profile.
#[derive(Clone, Copy)]
pub struct Column<'a>(pub Row<'a>);

impl<'a> Column<'a> {
    pub fn name(self) -> &'a str {
        self.0.text("column_name").unwrap_or_default()
    }

    pub fn sql(self) -> String {
        quoted_name(self.name())
    }

    pub fn data_type(self) -> &'a str {
        self.0.text("data_type").unwrap_or_default()
    }

    pub fn count(self, figure: &str) -> f64 {
        self.0.number(figure).unwrap_or(0.0)
    }

    pub fn present(self) -> f64 {
        self.count("row_count") - self.count("missing_count")
    }

    pub fn is_text(self) -> bool {
        self.data_type() == "TEXT"
    }

    pub fn is_whole(self) -> bool {
        self.data_type().contains("INT") && self.0.number("mean").is_some()
            || self.data_type().ends_with(",0)")
    }

    /// Whether every row has a value of its own.
    pub fn is_unique(self) -> bool {
        self.present() > 1.0
            && self.count("missing_count") == 0.0
            && self.count("distinct_count") == self.present()
    }

    pub fn is_id(self) -> bool {
        let is_dense = || self.count("stddev") < self.present();
        is_named_as_id(self.name()) || self.is_whole() && self.is_unique() && is_dense()
    }
}

pub fn propose(column: Column) -> Vec<Proposal> {
    if column.present() == 0.0 {
        return Vec::new();
    }
    let (name, sql) = (column.name(), column.sql());
    let has_placeholders = column.count("missing_count") > column.count("null_count");
    let rule =
        format!("NOT {} ({sql})", if column.is_text() || has_placeholders { "MISSING" } else { "NULL" });
    // An instrument fails now and then, but a name or an id is always there.
    let is_measured = column.0.number("mean").is_some() && !column.is_whole() && column.present() >= 1000.0;
    let mut proposals =
        vec![Proposal::new(name, "present", rule).allowing(40.0, if is_measured { 0.1 } else { 0.0 })];
    let scope = if has_placeholders { format!(" WHERE NOT is_missing({sql})") } else { String::new() };
    let semantic = column
        .0
        .text("semantic_type")
        .filter(|&kind| column.is_text() || matches!(kind, "http_code" | "credit_card"));
    if let Some(kind) = semantic {
        proposals.push(
            Proposal::new(name, "format", format!("CHECK (is_{kind}({sql})){scope}")).allowing(25.0, 0.0),
        );
    } else if column.present() < FEWEST_VALUES {
        return proposals;
    } else if column.is_text() {
        let is_number = (column.count("number_count") >= 0.9 * column.present()).then(|| {
            Proposal::new(
                name,
                "format",
                format!("CHECK (TRY_CAST({sql} AS DOUBLE) IS NOT NULL) WHERE NOT is_missing({sql})"),
            )
            .allowing(10.0, 0.0)
        });
        proposals.extend(set(column, &scope).map_or_else(
            || patterns::propose(column, &scope).into_iter().chain(is_number).collect(),
            |set| vec![set],
        ));
    } else if matches!(column.data_type(), "DATE" | "TIMESTAMP" | "TIMESTAMPTZ") {
        proposals.extend(times(column).into_iter().flatten());
    } else {
        let scoped = |proposal: Proposal| Proposal { rule: proposal.rule + &scope, ..proposal };
        proposals.extend(numbers::ranges(column).into_iter().flatten().map(scoped));
    }
    proposals
}

fn set(column: Column, scope: &str) -> Option<Proposal> {
    let (mut values, slips) = (column.0.entries("top_values"), misspelt(column.0));
    let placeholders = assay_udfs::Placeholders::default();
    values
        .retain(|(value, ..)| !placeholders.is_missing(value) && slips.iter().all(|(slip, _)| slip != value));
    // By Good and Turing, values seen once tell what share of tomorrow's will be new.
    let unseen = 100.0 * values.iter().filter(|value| value.1 == 1.0).count() as f64 / column.present();
    let is_closed = column.count("distinct_count") <= MOST_IN_A_SET as f64
        && column.present() >= 10.0 * values.len() as f64
        && unseen <= 0.2;
    let is_readable = values.iter().map(|value| value.0.len()).sum::<usize>() <= LONGEST_SET
        && !values.iter().any(|value| value.0.contains(char::is_control));
    if !is_closed || !is_readable || crate::mask::is_named_as_secret(column.name()) {
        return None;
    }
    let has_rare = values.iter().any(|&(_, count, share)| count <= 3.0 || share < 0.1);
    let mut texts: Vec<String> = values.iter().map(|(value, ..)| quoted_text(value)).collect();
    texts.sort();
    let rule = format!("CHECK ({} IN {}){scope}", column.sql(), listed(&texts));
    Some(
        Proposal::new(column.name(), "known", rule)
            .allowing(5.0, if has_rare { (3.0 * unseen).max(0.1) } else { 0.0 }),
    )
}

fn times(column: Column) -> Option<Vec<Proposal>> {
    let [first, last] =
        ["min", "max"].map(|end| column.0.text(end)?.get(..10)?.parse::<jiff::civil::Date>().ok());
    let (first, last, today) =
        (first?, last?, jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date());
    let (name, sql, years) =
        (column.name(), column.sql(), (last.year().min(today.year()) - first.year()).clamp(1, 30));
    let start = format!("DATE '{:04}-01-01'", (first.year() - years).max(1));
    let mut proposals = vec![
        Proposal::new(name, "range", format!("CHECK ({sql} BETWEEN {start} AND now() + INTERVAL '1 day')"))
            .allowing(0.5, 0.0),
        Proposal::new(name, "range", format!("CHECK ({sql} >= {start})")),
    ];
    if (0..=2).contains(&(today - last).get_days()) {
        let rule = format!("CHECK (max({sql}) > now() - INTERVAL '7 days')");
        proposals.push(Proposal { is_of_rows: false, ..Proposal::new(name, "fresh", rule) });
    }
    Some(proposals)
}
