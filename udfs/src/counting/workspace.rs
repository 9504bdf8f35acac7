//! The memory that tallies share, and the file that takes what does not fit.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::buffer::{Buffer, MutableBuffer};
use datafusion_common::{DataFusionError, Result, exec_err};

/// A memory limit, a spill file and a stop flag, shared by the tallies of one statement.
#[derive(Debug)]
pub struct Workspace {
    limit: usize,
    used: AtomicUsize,
    spilled: AtomicU64,
    stopped: AtomicBool,
    /// Has no name, so the system removes it however the process ends.
    file: Mutex<Option<File>>,
}

impl Workspace {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicUsize::new(0),
            spilled: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            file: Mutex::new(None),
        })
    }

    pub fn unlimited() -> Arc<Self> {
        Self::new(usize::MAX)
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spilled.load(Relaxed)
    }

    /// Makes long work end at its next step.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub fn check_running(&self) -> Result<()> {
        if self.stopped.load(Relaxed) { exec_err!("cancelled") } else { Ok(()) }
    }

    /// The working buffer of each of `tallies` that fill at once. Together they take a quarter
    /// of the limit; finished blocks take half, and the rest is for reading and for merging.
    pub fn buffer_bytes(&self, tallies: usize) -> usize {
        (self.limit / 4 / tallies.max(1)).clamp(64 << 10, 8 << 20)
    }

    /// Keeps finished data in memory if there is room, and on disk if not.
    pub fn keep(self: &Arc<Self>, data: Buffer) -> Result<Block> {
        let bytes = data.len();
        if self.used.fetch_add(bytes, Relaxed) + bytes <= self.limit / 2 {
            return Ok(Block::Memory(data, Some(Arc::clone(self))));
        }
        self.used.fetch_sub(bytes, Relaxed);
        self.spilled.fetch_add(bytes as u64, Relaxed);
        let start = self.with_file(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(&data).map(|()| start)
        })?;
        Ok(Block::Disk(start, Arc::clone(self)))
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = match &mut *file {
            Some(file) => work(file),
            None => tempfile::tempfile().and_then(|new| work(file.insert(new))),
        };
        outcome.map_err(|error| {
            DataFusionError::ResourcesExhausted(format!(
                "cannot spill to {}: {error}. Free some space, set TMPDIR, or raise the memory limit",
                std::env::temp_dir().display()
            ))
        })
    }
}

/// Bytes that no longer change.
#[derive(Debug)]
pub enum Block {
    /// With the workspace that is charged for them, if any.
    Memory(Buffer, Option<Arc<Workspace>>),
    Disk(u64, Arc<Workspace>),
}

impl Block {
    pub fn read(&self, bytes: Range<usize>) -> Result<Buffer> {
        match self {
            Block::Memory(data, _) => Ok(data.slice_with_length(bytes.start, bytes.len())),
            Block::Disk(start, workspace) => workspace.with_file(|file| {
                let mut data = MutableBuffer::from_len_zeroed(bytes.len());
                file.seek(SeekFrom::Start(start + bytes.start as u64))?;
                file.read_exact(&mut data).map(|()| data.into())
            }),
        }
    }

    pub fn memory(&self) -> usize {
        match self {
            Block::Memory(data, _) => data.len(),
            Block::Disk(..) => 0,
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Block::Memory(data, Some(workspace)) = self {
            workspace.used.fetch_sub(data.len(), Relaxed);
        }
    }
}
