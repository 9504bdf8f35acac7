//! Rows that were read to learn their types, kept so that the source is asked only once.

use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Mutex;

use datafusion::common::Result;
use tempfile::SpooledTempFile;

use super::{Cell, Feed};
use crate::job::lock;
use crate::live::link::failure;

const IN_MEMORY_BYTES: usize = 64 << 20;

/// Chunks of whole rows. A row is its cells, each with its column, and then `None`.
#[derive(Debug)]
pub struct Spool {
    file: Mutex<SpooledTempFile>,
    chunks: Vec<Range<u64>>,
    /// The chunk that is being written.
    pending: Vec<u8>,
}

impl Spool {
    pub(super) fn new() -> Self {
        Self {
            file: tempfile::spooled_tempfile(IN_MEMORY_BYTES).into(),
            chunks: Vec::new(),
            pending: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, entry: Option<(usize, &Cell)>) -> Result<()> {
        self.pending = postcard::to_extend(&entry, std::mem::take(&mut self.pending)).map_err(failure)?;
        Ok(())
    }

    pub(super) fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    /// Gives the bytes so far.
    pub(super) fn end_chunk(&mut self) -> Result<u64> {
        let start = self.chunks.last().map_or(0, |chunk| chunk.end);
        let end = start + self.pending.len() as u64;
        lock(&self.file).write_all(&self.pending)?;
        self.pending.clear();
        self.chunks.push(start..end);
        Ok(end)
    }

    /// Feeds one of `parts` stretches of the rows.
    pub async fn replay(&self, part: usize, parts: usize, feed: &mut Feed) -> Result<()> {
        let (mut bytes, count) = (Vec::new(), self.chunks.len());
        for chunk in &self.chunks[(count * part).div_ceil(parts)..(count * (part + 1)).div_ceil(parts)] {
            bytes.resize((chunk.end - chunk.start) as usize, 0);
            self.read(chunk.start, &mut bytes)?;
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let entry: Option<(usize, Cell)>;
                (entry, rest) = postcard::take_from_bytes(rest).map_err(failure)?;
                match entry {
                    Some((column, cell)) => feed.push_to(column, &cell)?,
                    None if feed.end_row()? => feed.flush().await?,
                    None => {}
                }
            }
        }
        Ok(())
    }

    fn read(&self, start: u64, bytes: &mut [u8]) -> std::io::Result<()> {
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(bytes)
    }
}
