//! Encoded rows, sorted by key into runs that are in memory or on disk.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::Buffer;
use assay_udfs::counting::{Block, Workspace, record};
use datafusion::common::Result;

use super::codec::{Codec, Ends};

/// A run remembers the key of a row about this often, to find a range without reading the rest.
const MARK_BYTES: usize = 2048;

#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    pub key: &'a [u8],
    pub values: &'a [u8],
}

/// The places of `rows` in the order of their keys. Rows that are in order already cost one pass.
pub fn sorted_order(rows: &[Row]) -> Vec<u32> {
    let Some(first) = rows.first().filter(|_| !rows.is_sorted_by_key(|row| row.key)) else {
        return (0..rows.len() as u32).collect();
    };
    // Each row becomes one number: the first bits in which keys differ, then its place.
    let shared = rows.iter().fold(first.key.len(), |shared, row| {
        first.key[..shared].iter().zip(row.key).take_while(|(a, b)| a == b).count()
    });
    let place_bits = rows.len().ilog2() + 1;
    let rank = |(place, row): (usize, &Row)| {
        let start = row.key[shared..]
            .iter()
            .take(8)
            .zip((0..8).rev())
            .fold(0, |start, (&byte, at)| start | u64::from(byte) << (8 * at));
        start >> place_bits << place_bits | place as u64
    };
    let mut ranks: Vec<u64> = rows.iter().enumerate().map(rank).collect();
    ranks.sort_unstable();
    let place = |rank: &u64| (rank & ((1 << place_bits) - 1)) as u32;
    for tied in ranks.chunk_by_mut(|a, b| a >> place_bits == b >> place_bits).filter(|tied| tied.len() > 1) {
        tied.sort_unstable_by_key(|rank| rows[place(rank) as usize].key);
    }
    ranks.iter().map(place).collect()
}

#[derive(Debug)]
pub struct Run {
    records: Block,
    bytes: usize,
    /// The marked rows: where each starts, and where its key lies in `marked_keys`.
    marks: Vec<(usize, std::ops::Range<u32>)>,
    marked_keys: Vec<u8>,
}

impl Run {
    /// Each marked key, with the bytes from its row to the next marked one.
    fn stretches(&self) -> impl Iterator<Item = (&[u8], usize)> {
        let ends = self.marks.iter().skip(1).map(|mark| mark.0).chain([self.bytes]);
        self.marks.iter().zip(ends).map(|(mark, end)| (self.key_of(mark), end - mark.0))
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
    pub fn covering<'a>(runs: impl Iterator<Item = &'a Run>, bytes: usize) -> Vec<Self> {
        let mut marks: Vec<(&[u8], usize)> = runs.flat_map(Run::stretches).collect();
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
        for mut records in buffers.iter().map(Buffer::as_slice) {
            let start = rows.len();
            while !records.is_empty() {
                let mut next =
                    || record::read(&mut records).map(|(bytes, _)| bytes).ok_or_else(record::damaged);
                rows.push(Row { key: next()?, values: next()? });
            }
            let end = start + rows[start..].partition_point(|row| self.is_before_end(row.key));
            rows.truncate(end);
            rows.drain(start..start + rows[start..].partition_point(|row| row.key < &self.from[..]));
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
    ends: Vec<Ends>,
    runs: Vec<Run>,
}

impl Spool {
    pub fn new(codec: &Arc<Codec>, workspace: &Arc<Workspace>, buffer_bytes: usize) -> Self {
        Self {
            codec: Arc::clone(codec),
            workspace: Arc::clone(workspace),
            buffer_bytes,
            bytes: Vec::new(),
            ends: Vec::new(),
            runs: Vec::new(),
        }
    }

    pub fn add(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.codec.encode(columns, &mut self.bytes, &mut self.ends)?;
        // Sorting takes some bytes for each row, however short it is.
        if self.bytes.len() + 32 * self.ends.len() >= self.buffer_bytes { self.seal() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Vec<Run>> {
        self.seal().map(|()| self.runs)
    }

    fn seal(&mut self) -> Result<()> {
        if self.ends.is_empty() {
            return Ok(());
        }
        let starts = [0].into_iter().chain(self.ends.iter().map(|ends| ends[1]));
        let row = |(start, &[key_end, end]): (usize, &Ends)| Row {
            key: &self.bytes[start..key_end],
            values: &self.bytes[key_end..end],
        };
        let rows: Vec<Row> = starts.zip(&self.ends).map(row).collect();
        let size = rows.iter().map(|row| record::size(row.key, 1) + record::size(row.values, 1)).sum();
        let (mut records, mut marks, mut marked_keys, mut next_mark) =
            (Vec::with_capacity(size), Vec::new(), Vec::new(), 0);
        for Row { key, values } in sorted_order(&rows).into_iter().map(|place| rows[place as usize]) {
            if records.len() >= next_mark {
                marks.push((records.len(), marked_keys.len() as u32..(marked_keys.len() + key.len()) as u32));
                marked_keys.extend_from_slice(key);
                next_mark = records.len() + MARK_BYTES.max(64 * key.len());
            }
            record::write(&mut records, key, 1);
            record::write(&mut records, values, 1);
        }
        self.runs.push(Run {
            records: self.workspace.keep(Buffer::from_vec(records))?,
            bytes: size,
            marks,
            marked_keys,
        });
        self.bytes.clear();
        self.ends.clear();
        Ok(())
    }
}
