//! Encoded rows, sorted by key into runs that are in memory or on disk.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::Buffer;
use assay_udfs::counting::{Block, Workspace, record};
use datafusion::common::Result;

use super::codec::{Codec, Span};

/// A run remembers the key of a row about this often, to find a range without reading the rest.
const MARK_BYTES: usize = 2048;

/// No key is the start of another, so rows in the order of their bytes are in that of their keys.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    pub bytes: &'a [u8],
    pub key_len: usize,
}

impl<'a> Row<'a> {
    pub fn key(self) -> &'a [u8] {
        &self.bytes[..self.key_len]
    }

    pub fn values(self) -> &'a [u8] {
        &self.bytes[self.key_len..]
    }
}

/// The rows in the order of their keys.
pub fn sorted<'a>(rows: &[Row<'a>]) -> Vec<Row<'a>> {
    let Some(first) = rows.first().map(|row| row.key()) else {
        return Vec::new();
    };
    // Each row becomes one number: the first bits in which rows differ, then its place.
    let shared = rows.iter().fold(first.len(), |shared, row| {
        first[..shared].iter().zip(row.bytes).take_while(|(a, b)| a == b).count()
    });
    let place_bits = rows.len().ilog2() + 1;
    let rank = |(place, row): (usize, &Row)| {
        let rest = &row.bytes[shared..];
        let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        let start = u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded));
        start >> place_bits << place_bits | place as u64
    };
    let mut ranks: Vec<u64> = rows.iter().enumerate().map(rank).collect();
    ranks.sort_unstable();
    let row = |rank: &u64| rows[(rank & ((1 << place_bits) - 1)) as usize];
    for tied in ranks.chunk_by_mut(|a, b| a >> place_bits == b >> place_bits).filter(|tied| tied.len() > 1) {
        tied.sort_unstable_by_key(|rank| row(rank).key());
    }
    ranks.iter().map(row).collect()
}

#[derive(Debug)]
pub struct Run {
    /// One record for each row, whose count is the length of its key.
    records: Block,
    bytes: usize,
    /// The marked rows: where each starts, and where its key lies in `marked_keys`.
    marks: Vec<(usize, std::ops::Range<u32>)>,
    marked_keys: Vec<u8>,
}

impl Run {
    #[cfg(feature = "cluster")]
    pub fn records(&self) -> Result<Buffer> {
        self.records.read(0..self.bytes)
    }

    /// Every `step`th marked key, with the bytes from its row to the next such row.
    fn stretches(&self, step: usize) -> impl Iterator<Item = (&[u8], usize)> {
        let marks = self.marks.iter().step_by(step);
        let ends = marks.clone().skip(1).map(|mark| mark.0).chain([self.bytes]);
        marks.zip(ends).map(|(mark, end)| (self.key_of(mark), end - mark.0))
    }

    fn key_of(&self, (_, key): &(usize, std::ops::Range<u32>)) -> &[u8] {
        &self.marked_keys[key.start as usize..key.end as usize]
    }

    /// Records that include every row of the range, and a few on either side.
    fn read_around(&self, range: &KeyRange) -> Result<Buffer> {
        let first = self.marks.partition_point(|mark| self.key_of(mark) < &range.from[..]).saturating_sub(1);
        let last = self.marks.partition_point(|mark| range.is_before_end(self.key_of(mark)));
        let start = |mark: usize| self.marks.get(mark).map_or(self.bytes, |mark| mark.0);
        self.records.read(start(first)..start(last))
    }
}

#[derive(Debug)]
pub struct KeyRange {
    from: Vec<u8>,
    until: Option<Vec<u8>>,
}

impl KeyRange {
    /// Ranges that cover all keys in order, each with about `bytes` of rows, or else with one key.
    pub fn covering<'a>(runs: impl Iterator<Item = &'a Run> + Clone, bytes: usize) -> Vec<Self> {
        let step = (bytes / MARK_BYTES / runs.clone().count().max(1)).max(1);
        let mut marks: Vec<(&[u8], usize)> = runs.flat_map(|run| run.stretches(step)).collect();
        marks.sort_by_key(|(key, _)| *key);
        let (mut starts, mut filled) = (Vec::new(), bytes);
        for (key, stretch) in marks {
            if filled >= bytes {
                starts.push(key);
                filled = 0;
            }
            filled += stretch;
        }
        starts.dedup();
        (0..starts.len())
            .map(|at| Self { from: starts[at].into(), until: starts.get(at + 1).map(|&key| key.into()) })
            .collect()
    }

    fn is_before_end(&self, key: &[u8]) -> bool {
        self.until.as_deref().is_none_or(|until| key < until)
    }

    pub fn read(&self, runs: &[Run]) -> Result<Vec<Buffer>> {
        runs.iter().map(|run| run.read_around(self)).collect()
    }

    /// The rows of the range among what [`KeyRange::read`] gave, run after run.
    pub fn rows<'a>(&self, buffers: &'a [Buffer]) -> Result<Vec<Row<'a>>> {
        let mut rows = Vec::new();
        for records in buffers.iter().map(Buffer::as_slice) {
            let start = rows.len();
            record::for_each(records, |bytes, key_len| rows.push(Row { bytes, key_len: key_len as usize }))?;
            let end = start + rows[start..].partition_point(|row| self.is_before_end(row.key()));
            rows.truncate(end);
            rows.drain(start..start + rows[start..].partition_point(|row| row.key() < &self.from[..]));
        }
        Ok(rows)
    }
}

/// Gathers the rows of one side, and sorts each bufferful into a run.
pub struct Spool {
    codec: Arc<Codec>,
    workspace: Arc<Workspace>,
    buffer_bytes: usize,
    bytes: Vec<u8>,
    spans: Vec<Span>,
    runs: Vec<Run>,
}

impl Spool {
    pub fn new(codec: &Arc<Codec>, workspace: &Arc<Workspace>, buffer_bytes: usize) -> Self {
        Self {
            codec: Arc::clone(codec),
            workspace: Arc::clone(workspace),
            buffer_bytes,
            bytes: Vec::new(),
            spans: Vec::new(),
            runs: Vec::new(),
        }
    }

    pub fn add(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.codec.encode(columns, &mut self.bytes, &mut self.spans)?;
        self.seal_if_full()
    }

    #[cfg(feature = "cluster")]
    pub fn add_row(&mut self, row: Row) -> Result<()> {
        let start = self.spans.last().map_or(0, |span| span[2]);
        self.bytes.truncate(start);
        self.bytes.extend_from_slice(row.bytes);
        self.spans.push([start, start + row.key_len, self.bytes.len()]);
        self.seal_if_full()
    }

    fn seal_if_full(&mut self) -> Result<()> {
        // Sorting takes some bytes for each row, however short it is.
        let used = self.spans.last().map_or(0, |span| span[2]) + 48 * self.spans.len();
        if used >= self.buffer_bytes { self.seal() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Vec<Run>> {
        self.seal().map(|()| self.runs)
    }

    fn seal(&mut self) -> Result<()> {
        if self.spans.is_empty() {
            return Ok(());
        }
        let row =
            |&[start, key_end, end]: &Span| Row { bytes: &self.bytes[start..end], key_len: key_end - start };
        let rows: Vec<Row> = self.spans.iter().map(row).collect();
        let size = rows.iter().map(|row| record::size(row.bytes, row.key_len as u64)).sum();
        let (mut records, mut marks, mut marked_keys, mut next_mark) =
            (Vec::with_capacity(size), Vec::new(), Vec::new(), 0);
        for row in sorted(&rows) {
            if records.len() >= next_mark {
                let key = row.key();
                marks.push((records.len(), marked_keys.len() as u32..(marked_keys.len() + key.len()) as u32));
                marked_keys.extend_from_slice(key);
                next_mark = records.len() + MARK_BYTES.max(64 * key.len());
            }
            record::write(&mut records, row.bytes, row.key_len as u64);
        }
        self.runs.push(Run {
            records: self.workspace.keep(Buffer::from_vec(records))?,
            bytes: size,
            marks,
            marked_keys,
        });
        self.spans.clear();
        Ok(())
    }
}
