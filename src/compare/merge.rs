//! Joins the sorted rows of one range of keys.

use arrow::array::RecordBatch;
use assay_udfs::counting::record::damaged;
use datafusion::common::Result;

use super::Counts;
use super::codec::{Cell, Decoder};
use super::columns::Columns;
use super::differences::{Differences, Layout};
use super::runs::{KeyRange, Row, Run, sorted};

/// Rows that share a key are matched within a tolerance by trying every pair, up to this many.
/// Past it, they are tried only against their neighbours in sorted order.
const MOST_TRIES: usize = 1 << 20;
const NEIGHBOURS: usize = 64;

pub struct Merger {
    pub columns: std::sync::Arc<Columns>,
    pub layout: Layout,
    pub decoder: Decoder,
    pub runs: [Vec<Run>; 2],
    pub examples: Option<usize>,
}

/// What one range of keys came to.
pub struct Merged {
    pub rows: RecordBatch,
    pub counts: Counts,
    /// For each column that is not in the key.
    pub changes: Vec<u64>,
}

impl Merger {
    /// `shown` is told the rows of each key that has a row in the result.
    pub fn merge(&self, range: &KeyRange, mut shown: impl FnMut([&[Row]; 2])) -> Result<Merged> {
        let buffers = [range.read(&self.runs[0])?, range.read(&self.runs[1])?];
        let sides = [sorted(&range.rows(&buffers[0])?), sorted(&range.rows(&buffers[1])?)];
        let (mut left, mut right) = (&sides[0][..], &sides[1][..]);
        let (mut found, mut cells) = (Differences::new(self), Vec::new());
        loop {
            let equal = left.iter().zip(right).take_while(|(a, b)| a.bytes == b.bytes).count();
            found.counts.equal += equal as u64;
            (left, right) = (&left[equal..], &right[equal..]);
            let Some(key) = left.first().into_iter().chain(right.first()).map(|row| row.key()).min() else {
                return found.finish();
            };
            let [on_left, on_right] = [&mut left, &mut right].map(|rows| {
                let (same, rest) = rows.split_at(rows.iter().take_while(|row| row.key() == key).count());
                *rows = rest;
                same
            });
            let before = found.rows();
            if on_left.is_empty() || on_right.is_empty() {
                found.add_unpaired(key, on_left.len(), on_right.len())?;
            } else {
                cells.clear();
                let mut rows = on_left.iter().chain(on_right);
                rows.try_for_each(|row| self.decoder.values(row.values(), &mut cells)).ok_or_else(damaged)?;
                let (on_left, on_right) = cells.split_at(on_left.len() * self.decoder.values.len());
                self.pair_off(key, on_left, on_right, &mut found)?;
            }
            if found.rows() > before {
                shown([on_left, on_right]);
            }
        }
    }

    /// Pairs the rows that share a key: first the equal ones, then those within the tolerance, and
    /// then the rest in the order of their values.
    fn pair_off<'a>(
        &self,
        key: &[u8],
        left: &[Cell<'a>],
        right: &[Cell<'a>],
        found: &mut Differences<'a>,
    ) -> Result<()> {
        let width = self.decoder.values.len();
        if left.len() == width && right.len() == width {
            return found.add_pair(key, left, right);
        }
        let [mut left, mut right] = [left, right].map(|cells| cells.chunks(width).collect::<Vec<_>>());
        left.sort_unstable();
        right.sort_unstable();
        let (before, mut theirs, mut unmatched) = (left.len(), right.into_iter().peekable(), Vec::new());
        left.retain(|row| {
            unmatched.extend(std::iter::from_fn(|| theirs.next_if(|other| other < row)));
            theirs.next_if_eq(row).is_none()
        });
        let mut right: std::collections::VecDeque<_> = unmatched.into_iter().chain(theirs).collect();
        if self.columns.values.iter().any(|pair| !pair.tolerance.is_none()) {
            let tries_all = left.len() * right.len() <= MOST_TRIES;
            left.retain(|row| {
                let near = right.partition_point(|other| other < row);
                let mut places = if tries_all {
                    0..right.len()
                } else {
                    near.saturating_sub(NEIGHBOURS)..(near + NEIGHBOURS).min(right.len())
                };
                let partner = places.find(|&place| self.changed(row, right[place]).next().is_none());
                partner.and_then(|place| right.remove(place)).is_none()
            });
        }
        found.counts.equal += (before - left.len()) as u64;
        left.iter().zip(&right).try_for_each(|(left, right)| found.add_pair(key, left, right))?;
        found.add_unpaired(
            key,
            left.len().saturating_sub(right.len()),
            right.len().saturating_sub(left.len()),
        )
    }

    /// The columns in which two rows differ, each with the places of the two cells to show.
    pub fn changed(&self, left: &[Cell], right: &[Cell]) -> impl Iterator<Item = (usize, [usize; 2])> {
        self.layout.cells.iter().enumerate().filter_map(move |(column, &(place, misfit))| {
            let shown =
                [left, right].map(|row| misfit.filter(|&misfit| row[misfit] != Cell::Null).unwrap_or(place));
            let (a, b) = (left[shown[0]], right[shown[1]]);
            let is_near = || {
                let tolerance = &self.columns.values[column].tolerance;
                !tolerance.is_none()
                    && shown == [place; 2]
                    && a.value()
                        .zip(b.value())
                        .is_some_and(|(a, b)| tolerance.allows(&self.decoder.values[place], a, b))
            };
            (shown[0] != shown[1] || a != b && !is_near()).then_some((column, shown))
        })
    }
}
