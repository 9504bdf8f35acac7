//! `assay suggest`: checks that a careful engineer would write from a profile.
//!
//! `columns` and `keys` propose; the proposals are run on the data; and those that hold, or all but hold, are written out.

mod columns;
mod keys;
mod numbers;
mod patterns;

use arrow::array::RecordBatch;

use crate::mask::masked_text;
use crate::profile::concerns;
use crate::quoting::quoted_name;
use crate::row::Row;
use crate::rules::{Outcome, Status};
use crate::suite_text::{Labels, Line, comment, listed, suite_text};
use crate::words::brief;
pub use columns::LISTED;

/// A table with its profile.
pub struct Subject {
    pub name: String,
    pub sql: String,
    /// The name and type of each of its own columns. The profile has nested fields too.
    pub columns: Vec<(String, String)>,
    pub profile: RecordBatch,
}

impl Subject {
    fn rows(&self) -> f64 {
        Row::all(&self.profile).find_map(|column| column.number("row_count")).unwrap_or(0.0)
    }

    fn plain_columns(&self) -> impl Iterator<Item = columns::Column<'_>> {
        let is_own = |column: &columns::Column| self.columns.iter().any(|(name, _)| name == column.name());
        Row::all(&self.profile).map(columns::Column).filter(is_own)
    }
}

/// A check that may be worth having. Of those with one label, the first that holds is taken.
#[derive(Debug, Clone, Default)]
pub struct Proposal {
    column: String,
    label: String,
    rule: String,
    /// The percent of today's rows that may fail it, and are then taken to be wrong.
    may_fail: f64,
    /// The percent to tolerate even if none fails today.
    room: f64,
    is_of_rows: bool,
}

impl Proposal {
    fn new(column: &str, aspect: &str, rule: String) -> Self {
        Self {
            column: column.into(),
            label: format!("{column} {aspect}"),
            rule,
            is_of_rows: true,
            ..Self::default()
        }
    }

    fn allowing(self, may_fail: f64, room: f64) -> Self {
        Self { may_fail, room, ..self }
    }
}

pub fn propose(subject: &Subject, all: &[Subject]) -> Vec<Proposal> {
    let mut proposals = keys::propose(subject, all);
    proposals.extend(subject.plain_columns().flat_map(columns::propose));
    proposals.retain(|proposal| masked_text(&proposal.rule) == proposal.rule);
    proposals
}

/// A suite with a check for each proposal, in order.
pub fn trial(subject: &Subject, proposals: &[Proposal]) -> String {
    let line = |(at, proposal): (usize, &Proposal)| Line {
        comments: Vec::new(),
        name: format!("c{at}"),
        rule: proposal.rule.clone(),
    };
    suite_text("trial", &subject.sql, &proposals.iter().enumerate().map(line).collect::<Vec<_>>())
}

/// `outcomes` are those of the trial.
pub fn write(subject: &Subject, name: &str, proposals: &[Proposal], outcomes: &[Outcome]) -> String {
    let (mut labels, rows) = (Labels::default(), subject.rows());
    let mut held: Vec<(&Proposal, String)> = Vec::new();
    for (proposal, outcome) in proposals.iter().zip(outcomes) {
        if let Some(tolerance) = tolerance(proposal, outcome)
            .filter(|_| held.iter().all(|(other, _)| other.label != proposal.label))
        {
            held.push((proposal, tolerance));
        }
    }
    // A key says already that its columns have values.
    let keys: Vec<&String> = held
        .iter()
        .filter(|(proposal, _)| proposal.rule.starts_with("PRIMARY KEY"))
        .map(|(key, _)| &key.column)
        .collect();
    held.retain(|(proposal, _)| !(proposal.rule.starts_with("NOT NULL") && keys.contains(&&proposal.column)));

    let shape =
        subject.columns.iter().filter(|(name, _)| masked_text(name) == *name).map(|(name, data_type)| {
            let is_stated = !data_type.contains(['<', '['])
                && !["NULL", "MAP", "UNION", "INTERVAL"].contains(&data_type.as_str())
                && !data_type.ends_with("UNSIGNED");
            format!(
                "{}{}{}",
                quoted_name(name),
                if is_stated { " " } else { "" },
                if is_stated { data_type } else { "" }
            )
        });
    let shape: Vec<String> = shape.collect();
    let rule =
        if shape.is_empty() { "CHECK (count(*) >= 1)".into() } else { format!("COLUMNS {}", listed(&shape)) };
    let mut lines = vec![Line { comments: Vec::new(), name: labels.make("shape"), rule }];
    if rows > 0.0 {
        let rule = format!("CHECK (count(*) >= {})", numbers::round_down((rows / 4.0).max(1.0)));
        lines.push(Line { comments: Vec::new(), name: labels.make("volume"), rule });
    }
    let mut comments = Vec::new();
    for column in Row::all(&subject.profile) {
        let own = column.text("column_name").unwrap_or_default();
        comments.extend(concerns(column).into_iter().map(|concern| format!("{own}: {concern}")));
        for (proposal, tolerance) in held.iter().filter(|(proposal, _)| proposal.column == own) {
            let failing = proposals
                .iter()
                .zip(outcomes)
                .find(|(other, _)| std::ptr::eq(*other, *proposal))
                .and_then(|(_, outcome)| outcome.message.as_ref());
            // Of values, its concerns have told already.
            comments.extend(
                failing
                    .filter(|_| {
                        proposal.rule.starts_with("FOREIGN")
                            || comments.is_empty()
                                && proposal.is_of_rows
                                && !proposal.rule.starts_with("NOT ")
                    })
                    .map(|message| format!("{own}: {message}")),
            );
            lines.push(Line {
                comments: std::mem::take(&mut comments),
                name: labels.make(&proposal.label),
                rule: format!("{}{tolerance}", proposal.rule),
            });
        }
    }
    let about =
        comment(&format!("{}: {} rows, {} columns", subject.name, brief(rows), subject.columns.len()));
    let rest: String = comments.iter().map(|own| comment(own) + "\n").collect();
    format!("{about}\n{}{rest}", suite_text(name, &subject.sql, &lines))
}

/// `None` if too many rows fail it today.
fn tolerance(proposal: &Proposal, outcome: &Outcome) -> Option<String> {
    let judged = outcome.total.unwrap_or(0.0) - outcome.unknown.unwrap_or(0) as f64;
    let failed = if proposal.is_of_rows { outcome.metric? } else { 0.0 };
    let share = 100.0 * failed / judged;
    if outcome.status != Status::Pass
        && !(outcome.status == Status::Fail && failed > 0.0 && share <= proposal.may_fail)
    {
        return None;
    }
    // Tomorrow may have twice as many, and some more by chance.
    let room =
        if failed > 0.0 { (2.0 * share).min(share + 15.0) + 300.0 * failed.sqrt() / judged } else { 0.0 };
    Some(match room.max(proposal.room) {
        0.0 => String::new(),
        room => format!(
            " TOLERATE {} PERCENT",
            numbers::round_up(room.max(0.1)).parse().unwrap_or(0.0_f64).min(90.0)
        ),
    })
}
