//! The bytes of a file, which can be read at any place.
//!
//! What can only be read from the start (a pipe, a compressed or re-encoded file) is first copied
//! into the statement's workspace, which holds it in memory or on disk.

#[cfg(feature = "cluster")]
mod address;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::buffer::Buffer;
use assay_udfs::counting::Block;
use datafusion::common::{Result, exec_err};

use super::cloud::Fetched;
use crate::job::{Job, lock};
use crate::storage::{Location, Stored};

#[cfg(feature = "cluster")]
pub(super) use address::Address;

const BLOCK_BYTES: usize = 4 << 20;
/// Enough for the footer of most Parquet files.
pub(super) const END_BYTES: u64 = 32 << 10;

#[derive(Debug, Clone)]
pub struct Content {
    name: Arc<str>,
    len: u64,
    place: Place,
    /// The file that it was copied from, and whether that is compressed.
    source: Option<Arc<(Content, bool)>>,
}

impl Default for Content {
    fn default() -> Self {
        Self { name: "".into(), len: 0, place: Place::Blocks([].into()), source: None }
    }
}

#[derive(Debug, Clone)]
enum Place {
    File { path: PathBuf, stamp: Stamp },
    Blocks(Arc<[Block]>),
    Object(Box<Fetched>),
}

/// What changes when a file does. Programs can set `modified` back, but not `system`.
#[derive(Debug, Clone, PartialEq)]
struct Stamp {
    modified: Option<SystemTime>,
    system: [i64; 3],
}

impl Stamp {
    fn of(metadata: &std::fs::Metadata) -> Self {
        #[cfg(unix)]
        let system = {
            use std::os::unix::fs::MetadataExt;
            [metadata.ino() as i64, metadata.ctime(), metadata.ctime_nsec()]
        };
        #[cfg(not(unix))]
        let system = [0; 3];
        Self { modified: metadata.modified().ok(), system }
    }

    /// A new link or new permissions change the system's time too, and are no reason to stop reading.
    fn has_bytes_of(&self, earlier: &Self) -> bool {
        (self.modified, self.system[0]) == (earlier.modified, earlier.system[0])
    }
}

/// Standard input, kept so that several statements can read it.
#[derive(Debug, Default)]
pub struct StandardInput(Mutex<Option<Content>>);

impl StandardInput {
    pub(super) fn content(&self, job: &Job) -> Result<Content> {
        let mut kept = lock(&self.0);
        match &*kept {
            Some(content) => Ok(content.clone()),
            None => Ok(kept.insert(Content::copied("standard input", io::stdin().lock(), job)?).clone()),
        }
    }
}

impl Content {
    pub fn of_file(path: &Path, job: &Job) -> Result<Self> {
        match path.metadata()?.is_file() {
            true if job.progress.is_output(path) => {
                exec_err!("--output would replace it; write to another file")
            }
            true => Self::at(&Location::Local(path.into())),
            false => Self::copied(&path.to_string_lossy(), File::open(path)?, job),
        }
    }

    pub fn at(location: &Location) -> Result<Self> {
        let (path, metadata) = match location {
            Location::Local(path) => (path, path.metadata()?),
            Location::Cloud(object) => return Ok(Self::of_object(object.head()?)),
        };
        let place = Place::File { path: path.clone(), stamp: Stamp::of(&metadata) };
        Ok(Self { name: path.to_string_lossy().into(), len: metadata.len(), place, source: None })
    }

    pub(super) fn of_object(file: Stored) -> Self {
        let (name, len) = (file.object.to_string().into(), file.size);
        Self {
            name,
            len,
            place: Place::Object(Box::new(Fetched { file, stretches: Vec::new() })),
            source: None,
        }
    }

    /// Asks for the ends of all objects side by side, where each would otherwise wait for the last.
    pub fn fetch_ends<'a>(contents: impl Iterator<Item = &'a mut Self>, bytes: u64) -> io::Result<()> {
        let objects = contents.filter_map(|content| {
            if let Place::Object(object) = &mut content.place { Some(object) } else { None }
        });
        let objects: Vec<_> = objects.filter(|object| object.stretches.is_empty()).collect();
        if !objects.is_empty() {
            let ends = Stored::read_ends(objects.iter().map(|object| object.file.clone()).collect(), bytes)?;
            objects.into_iter().zip(ends).for_each(|(object, end)| {
                object.stretches = vec![(object.file.size - end.len() as u64, end)]
            });
        }
        Ok(())
    }

    /// A reader for these ranges above all, which from an object store are fetched together.
    pub fn open_ranges(&self, ranges: impl Iterator<Item = Range<u64>>) -> Result<Reader> {
        let reader = self.open()?;
        if let Handle::Object(object) = &reader.handle {
            lock(object).fetch(ranges.map(|range| range.start..range.end.min(self.len)).collect())?;
        }
        Ok(reader)
    }

    pub fn copied(name: &str, mut input: impl Read, job: &Job) -> Result<Self> {
        let mut writer = ContentWriter::new(job);
        io::copy(&mut input, &mut writer)?;
        writer.finish(name)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same as long as the bytes are. `None` if there is no telling without reading them.
    pub(super) fn identity(&self) -> Option<String> {
        let version = match &self.place {
            Place::File { stamp, .. } => {
                format!("{} {:?}", stamp.modified?.duration_since(UNIX_EPOCH).ok()?.as_nanos(), stamp.system)
            }
            Place::Object(object) => format!("{} {}", object.file.modified?, object.file.tag.as_ref()?),
            Place::Blocks(_) => return None,
        };
        Some(format!("{} {version}", self.len))
    }

    /// In seconds since 1970.
    pub(super) fn modified(&self) -> Option<i64> {
        match &self.place {
            Place::File { stamp, .. } => Some(jiff::Timestamp::try_from(stamp.modified?).ok()?.as_second()),
            Place::Object(object) => object.file.modified,
            Place::Blocks(_) => None,
        }
    }

    /// A file that a table's log says is there. In an object store, that spares a request.
    pub(super) fn of_size(location: Location, size: u64) -> Result<Self> {
        match location {
            Location::Cloud(object) => {
                Ok(Self::of_object(Stored { object, size, tag: None, modified: None }))
            }
            local => Self::at(&local).map_err(|error| super::in_file(&local.to_string(), error)),
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn open(&self) -> Result<Reader> {
        let handle = match &self.place {
            Place::Blocks(blocks) => Handle::Blocks(Arc::clone(blocks)),
            Place::Object(object) => Handle::Object(Arc::new(Mutex::new(Fetched::clone(object)))),
            Place::File { path, stamp } => {
                let file = File::open(path)?;
                let now = file.metadata()?;
                if now.len() != self.len || !Stamp::of(&now).has_bytes_of(stamp) {
                    return exec_err!("the file changed while it was being read");
                }
                Handle::File(Arc::new(Mutex::new(file)))
            }
        };
        Ok(Reader { handle, position: 0, len: self.len })
    }

    /// The bytes of `range` that exist.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        Ok(self.open()?.read_range(range)?)
    }

    /// The content without gzip or zstd compression, and at hand, since text is read more than once.
    pub fn decompressed(&self, job: &Job) -> Result<Self> {
        let copied = |input: &mut dyn Read| {
            let source = self.source.as_ref().map_or_else(|| self.clone(), |source| source.0.clone());
            let is_compressed = !matches!(self.place, Place::Object(_));
            Self::copied(&self.name, input, job)
                .map(|copy| Self { source: Some(Arc::new((source, is_compressed))), ..copy })
        };
        if let Place::Object(_) = self.place {
            return copied(&mut self.open()?)?.decompressed(job);
        }
        match self.read(0..4)?[..] {
            [0x1F, 0x8B, ..] => copied(&mut flate2::read::MultiGzDecoder::new(self.open()?)),
            [0x28, 0xB5, 0x2F, 0xFD] => copied(&mut zstd::Decoder::new(self.open()?)?),
            _ => Ok(self.clone()),
        }
    }
}

/// Collects bytes into a [`Content`].
pub struct ContentWriter<'a> {
    job: &'a Job,
    blocks: Vec<Block>,
    pending: Vec<u8>,
}

impl<'a> ContentWriter<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, blocks: Vec::new(), pending: Vec::new() }
    }

    pub fn finish(mut self, name: &str) -> Result<Content> {
        let len = (self.blocks.len() * BLOCK_BYTES + self.pending.len()) as u64;
        self.keep_pending()?;
        Ok(Content { name: name.into(), len, place: Place::Blocks(self.blocks.into()), source: None })
    }

    fn keep_pending(&mut self) -> Result<()> {
        self.job.workspace.check_running()?;
        self.blocks.push(self.job.workspace.keep(Buffer::from(&self.pending[..]))?);
        self.pending.clear();
        Ok(())
    }
}

impl io::Write for ContentWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(BLOCK_BYTES - self.pending.len());
        self.pending.extend_from_slice(&bytes[..taken]);
        if self.pending.len() == BLOCK_BYTES {
            self.keep_pending().map_err(|error| io::Error::other(crate::Error::from(error)))?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An open [`Content`]. A clone shares the handle, and has a position of its own.
#[derive(Clone)]
pub struct Reader {
    handle: Handle,
    position: u64,
    len: u64,
}

#[derive(Clone)]
enum Handle {
    File(Arc<Mutex<File>>),
    Blocks(Arc<[Block]>),
    Object(Arc<Mutex<Fetched>>),
}

impl Reader {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }

    /// The bytes of `range` that exist.
    pub fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let wanted = range.end.min(self.len).saturating_sub(range.start);
        let mut bytes = Vec::with_capacity(wanted as usize);
        match &self.handle {
            // Straight from the file, which spares filling the buffer with zeros first.
            Handle::File(file) => {
                let mut file = lock(file);
                file.seek(SeekFrom::Start(range.start))?;
                (&mut *file).take(wanted).read_to_end(&mut bytes)?
            }
            _ => self.at(range.start).take(wanted).read_to_end(&mut bytes)?,
        };
        if bytes.len() as u64 == wanted { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (buffer.len() as u64).min(self.len.saturating_sub(self.position)) as usize;
        let read = match &self.handle {
            _ if wanted == 0 => 0,
            Handle::File(file) => {
                let mut file = lock(file);
                file.seek(SeekFrom::Start(self.position))?;
                file.read(&mut buffer[..wanted])?
            }
            Handle::Object(object) => lock(object).read(self.position)?.read(&mut buffer[..wanted])?,
            Handle::Blocks(blocks) => {
                let (block, start) =
                    (self.position as usize / BLOCK_BYTES, self.position as usize % BLOCK_BYTES);
                let bytes =
                    blocks[block].read(start..(start + wanted).min(BLOCK_BYTES)).map_err(io::Error::other)?;
                buffer[..bytes.len()].copy_from_slice(&bytes);
                bytes.len()
            }
        };
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.len.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or_else(|| io::Error::other("the file is too short"))?;
        Ok(self.position)
    }
}
