//! Columns that were added, dropped or retyped.

use super::baseline::Baseline;
use super::digest::{Column, Digest};

#[derive(Default)]
pub struct Changes {
    pub added: Vec<String>,
    /// Dropped or retyped, which unlike a new column stays wrong until it is undone or accepted.
    pub lost: Vec<String>,
}

/// `None` if there is nothing to compare with.
pub fn changes(baseline: &Baseline, now: &Digest) -> Option<Changes> {
    let earlier = || {
        baseline
            .points
            .iter()
            .rev()
            .map(|point| &point.record.digest)
            .filter(|digest| !digest.columns.is_empty())
    };
    let (last, mut changes) = (earlier().next().filter(|_| !now.columns.is_empty())?, Changes::default());
    for (place, column) in now.columns.iter().enumerate() {
        let known: Vec<&Column> = earlier().filter_map(|digest| digest.column(&column.name, place)).collect();
        match known.iter().find(|known| !known.data_type.is_empty()) {
            _ if known.is_empty() => changes.added.push(format!("`{}` was added", column.name)),
            Some(known) if !column.data_type.is_empty() && known.data_type != column.data_type => {
                changes
                    .lost
                    .push(format!("`{}` went from {} to {}", column.name, known.data_type, column.data_type));
            }
            _ => {}
        }
    }
    // JSON names a field only where it has a value, so a rare one may be absent by chance.
    let is_rare = |column: &Column| {
        column.values > 0 && 20 * column.values < last.rows && column.values * now.rows < 10 * last.rows
    };
    let dropped = last
        .columns
        .iter()
        .enumerate()
        .filter(|(place, column)| now.column(&column.name, *place).is_none() && !is_rare(column));
    changes.lost.extend(dropped.map(|(_, column)| format!("`{}` was dropped", column.name)));
    Some(changes)
}
