//! Merges two streams as if they were in key order, and strikes out the rows that are equal.
//!
//! It only has to be sure of the rows that it strikes out. Any other goes on to be sorted, so it
//! compares bytes, a column at a time, over stretches of rows whose keys line up.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, DynComparator, MAX_INLINE_VIEW_LEN,
    StringViewArray, make_comparator,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::{SortOptions, cast, filter};
use arrow::datatypes::DataType;

use datafusion::common::Result;

/// Keys are lined up this many rows at a time.
const WINDOW: usize = 512;
/// After a row that has no partner, so many more are tried before the order of the keys decides.
const LOOK_AHEAD: usize = 4;

/// A column as the bytes of its values.
struct Raw {
    values: Values,
    nulls: Option<NullBuffer>,
}

enum Values {
    Fixed { bytes: Buffer, width: usize },
    Texts(StringViewArray),
}

impl Raw {
    fn new(column: &ArrayRef) -> Result<Self> {
        let values = match (column.as_string_view_opt(), column.data_type().primitive_width()) {
            (Some(texts), _) => Values::Texts(texts.clone()),
            (_, Some(width)) => {
                let data = column.to_data();
                Values::Fixed { bytes: data.buffers()[0].slice(data.offset() * width), width }
            }
            _ => return Self::new(&cast(column, &DataType::UInt8)?),
        };
        Ok(Self { values, nulls: column.nulls().filter(|nulls| nulls.null_count() > 0).cloned() })
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Calls `differs` with each offset, not in order, at which two stretches do.
    fn compare(&self, other: &Self, [ours, theirs]: [usize; 2], len: usize, mut differs: impl FnMut(usize)) {
        if self.nulls.is_some() || other.nulls.is_some() {
            let valid = |raw: &Self, start| {
                raw.nulls.as_ref().map_or_else(
                    || arrow::buffer::BooleanBuffer::new_set(len),
                    |nulls| nulls.inner().slice(start, len),
                )
            };
            (&valid(self, ours) ^ &valid(other, theirs)).set_indices().for_each(&mut differs);
        }
        // What lies under a NULL means nothing.
        let mut differs = |at: usize| {
            if !self.is_null(ours + at) {
                differs(at);
            }
        };
        match (&self.values, &other.values) {
            (Values::Fixed { bytes: a, width }, Values::Fixed { bytes: b, .. }) => {
                const BLOCK: usize = 64;
                let (a, b) = (&a[ours * width..][..len * width], &b[theirs * width..][..len * width]);
                let blocks = a.chunks(BLOCK * width).zip(b.chunks(BLOCK * width)).enumerate();
                for (block, (a, b)) in
                    (a != b).then_some(blocks).into_iter().flatten().filter(|(_, (a, b))| a != b)
                {
                    let values = a.chunks(*width).zip(b.chunks(*width)).enumerate();
                    values.filter(|(_, (a, b))| a != b).for_each(|(at, _)| differs(block * BLOCK + at));
                }
            }
            (Values::Texts(a), Values::Texts(b)) => {
                let pairs = a.views()[ours..][..len].iter().zip(&b.views()[theirs..][..len]);
                // Values from a dictionary come in the same few pairs of views again and again.
                let mut known = [(0_u128, 0_u128); 16];
                for (at, (&one, &other)) in pairs.enumerate() {
                    let is_same = if one as u32 <= MAX_INLINE_VIEW_LEN {
                        one == other
                    } else {
                        let slot = &mut known[one as usize % 16];
                        *slot == (one, other)
                            || one as u64 == other as u64 && a.value(ours + at) == b.value(theirs + at) && {
                                *slot = (one, other);
                                true
                            }
                    };
                    if !is_same {
                        differs(at);
                    }
                }
            }
            _ => (0..len).for_each(differs),
        }
    }
}

/// A batch of one side, as far as it has been merged.
pub struct Cursor {
    columns: Vec<ArrayRef>,
    raw: Vec<Raw>,
    next: usize,
    is_struck: BooleanBufferBuilder,
}

impl Cursor {
    pub fn new(columns: Vec<ArrayRef>) -> Result<Self> {
        let mut is_struck = BooleanBufferBuilder::new(columns[0].len());
        is_struck.append_n(columns[0].len(), false);
        Ok(Self { raw: columns.iter().map(Raw::new).collect::<Result<_>>()?, columns, next: 0, is_struck })
    }

    fn left(&self) -> usize {
        self.is_struck.len() - self.next
    }

    pub fn is_done(&self) -> bool {
        self.left() == 0
    }

    /// The rows that were not struck out.
    pub fn survivors(mut self) -> Result<Vec<ArrayRef>> {
        let survives = BooleanArray::new(!&self.is_struck.finish(), None);
        Ok(self.columns.iter().map(|column| filter(column, &survives)).collect::<Result<_, _>>()?)
    }
}

/// Merges until one of the batches is used up, and counts the pairs struck out.
/// The first `key_width` columns are the key.
pub fn merge(sides: [&mut Cursor; 2], key_width: usize) -> Result<u64> {
    let [left, right] = sides;
    let order = KeyOrder::new(&left.columns[..key_width], &right.columns[..key_width])?;
    let (mut struck, mut is_different, mut was_aligned) = (0, Vec::new(), true);
    while !left.is_done() && !right.is_done() {
        let starts = [left.next, right.next];
        let len =
            if order.of(starts[0], starts[1]).is_eq() { aligned_rows(left, right, key_width) } else { 0 };
        if len == 0 {
            let [on_left, on_right] = order.rows_to_pass(
                left.next..left.is_struck.len(),
                right.next..right.is_struck.len(),
                was_aligned,
            );
            (left.next, right.next, was_aligned) = (left.next + on_left, right.next + on_right, false);
            continue;
        }
        is_different.clear();
        is_different.resize(len, false);
        for (ours, theirs) in left.raw.iter().zip(&right.raw).skip(key_width) {
            ours.compare(theirs, starts, len, |at| is_different[at] = true);
        }
        for at in (0..len).filter(|&at| !is_different[at]) {
            left.is_struck.set_bit(starts[0] + at, true);
            right.is_struck.set_bit(starts[1] + at, true);
            struck += 1;
        }
        (left.next, right.next, was_aligned) = (starts[0] + len, starts[1] + len, true);
    }
    Ok(struck)
}

/// How many rows from the cursors have the same keys.
fn aligned_rows(left: &Cursor, right: &Cursor, key_width: usize) -> usize {
    let (starts, most) = ([left.next, right.next], left.left().min(right.left()));
    let (mut aligned, mut window) = (0, LOOK_AHEAD);
    while aligned < most {
        let (mut len, from) = (window.min(most - aligned), starts.map(|start| start + aligned));
        let whole = len;
        for (ours, theirs) in left.raw.iter().zip(&right.raw).take(key_width) {
            ours.compare(theirs, from, len, |at| len = len.min(at));
        }
        aligned += len;
        if len < whole {
            break;
        }
        window = (window * 4).min(WINDOW);
    }
    aligned
}

/// Compares a key of the left with one of the right.
struct KeyOrder(Vec<DynComparator>);

impl KeyOrder {
    fn new(left: &[ArrayRef], right: &[ArrayRef]) -> Result<Self> {
        let nulls_last = SortOptions { descending: false, nulls_first: false };
        Ok(Self(
            left.iter()
                .zip(right)
                .map(|(a, b)| make_comparator(a, b, nulls_last))
                .collect::<Result<_, _>>()?,
        ))
    }

    fn of(&self, left: usize, right: usize) -> Ordering {
        self.0.iter().map(|column| column(left, right)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// How many rows of each side to pass over, where the next two do not line up. It is at least one.
    fn rows_to_pass(&self, left: Range<usize>, right: Range<usize>, was_aligned: bool) -> [usize; 2] {
        // Two tables in the same order, even if not the key's, line up again after a missing row.
        let lines_up = |&[a, b]: &[usize; 2]| {
            a < left.len() && b < right.len() && self.of(left.start + a, right.start + b).is_eq()
        };
        let near = (1..=LOOK_AHEAD)
            .filter(|_| was_aligned)
            .flat_map(|rows| [[rows, 0], [0, rows], [rows, rows]])
            .find(lines_up);
        near.unwrap_or_else(|| match self.of(left.start, right.start) {
            Ordering::Greater => {
                [0, leading(right.len(), |rows| self.of(left.start, right.start + rows).is_gt())]
            }
            _ => [leading(left.len(), |rows| self.of(left.start + rows, right.start).is_lt()), 0],
        })
    }
}

/// How many of `len` rows are behind the other side, if they are in order; the first is.
/// It gallops, so that rows in no order are passed over in a few steps.
fn leading(len: usize, is_behind: impl Fn(usize) -> bool) -> usize {
    let mut behind = 0;
    let mut step = 1;
    while step > 0 {
        match behind + step < len && is_behind(behind + step) {
            true => (behind, step) = (behind + step, step * 2),
            false => step /= 2,
        }
    }
    behind + 1
}
