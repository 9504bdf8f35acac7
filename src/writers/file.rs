//! A file that appears whole or not at all.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::{FileFormat, Writer};
use crate::error::Error;
use crate::storage::{Draft, Location};

/// Writes aside, and takes its target's place when it finishes. If it is dropped first, nothing is left behind.
pub struct FileWriter {
    writer: Writer<File>,
    draft: Draft,
    name: String,
}

impl FileWriter {
    /// The path may be a URL. Makes any folders that it needs. For `guard_formulas`, see [`Writer::new`].
    pub fn create(
        path: &Path,
        format: FileFormat,
        schema: &SchemaRef,
        guard_formulas: bool,
    ) -> Result<Self, Error> {
        let name = path.display().to_string();
        let (file, draft) = Location::of_path(path)
            .and_then(|target| Draft::new(&target))
            .map_err(|error| cannot_write(&name, &error))?;
        let writer =
            Writer::new(file, format, schema, guard_formulas).map_err(|error| cannot_write(&name, &error))?;
        Ok(Self { writer, draft, name })
    }

    /// Starts a file of lines with those of an older one, byte for byte. It must have the same header, if any.
    pub(crate) fn continue_from(&mut self, old: &Path) -> Result<(), Error> {
        let copy = |mut new: &File| {
            let (mut header, mut first, mut old) = (Vec::new(), Vec::new(), BufReader::new(File::open(old)?));
            new.rewind().and_then(|()| new.read_to_end(&mut header))?;
            old.read_until(b'\n', &mut first)?;
            let bare = |line: &[u8]| {
                line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line).trim_ascii_end().to_vec()
            };
            if first.is_empty() {
                return Ok(());
            } else if !header.is_empty() && bare(&first) != bare(&header) {
                return Err(io::Error::other(format!(
                    "its header is not {}",
                    String::from_utf8_lossy(&bare(&header))
                )));
            }
            new.set_len(0)
                .and_then(|()| new.rewind())
                .and_then(|()| io::copy(&mut first.chain(old), &mut new))?;
            let mut last = [0];
            new.seek(SeekFrom::End(-1)).and_then(|_| new.read_exact(&mut last))?;
            new.write_all(if last == [b'\n'] { b"" } else { b"\n" })
        };
        copy(self.writer.get_ref()).map_err(|error| cannot_write(&self.name, &error))
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        self.writer.write(batch).map_err(|error| cannot_write(&self.name, &error))
    }

    /// Puts the file in place.
    pub fn finish(self) -> Result<(), Error> {
        self.commit(true)
    }

    pub(crate) fn commit(self, may_replace: bool) -> Result<(), Error> {
        let file = self.writer.finish().map_err(|error| cannot_write(&self.name, &error))?;
        self.draft.commit(file, may_replace).map_err(|error| cannot_write(&self.name, &error))
    }
}

/// Makes a file of these bytes, whole or not at all. The path may be a URL.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let write = || {
        let (mut file, draft) = Draft::new(&Location::of_path(path)?)?;
        file.write_all(bytes).and_then(|()| draft.commit(file, true))
    };
    write().map_err(|error| cannot_write(&path.to_string_lossy(), &error))
}

pub(crate) fn cannot_write(name: &str, cause: &dyn std::fmt::Display) -> Error {
    Error::new(format!("cannot write '{name}': {}", cause.to_string().trim_start_matches("External: ")))
}
