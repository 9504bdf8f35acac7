//! A file that appears whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use tempfile::TempPath;

use super::{FileFormat, Writer};
use crate::error::Error;

/// Writes beside its target under a hidden name, and takes the target's place when it finishes.
/// If it is dropped first, nothing is left behind.
pub struct FileWriter {
    writer: Writer<File>,
    /// `None` for a target that is not a file, such as a pipe, which is written directly.
    draft: Option<TempPath>,
    target: PathBuf,
}

impl FileWriter {
    /// Makes any folders that the path needs. For `guard_formulas`, see [`Writer::new`].
    pub fn create(
        path: &Path,
        format: FileFormat,
        schema: &SchemaRef,
        guard_formulas: bool,
    ) -> Result<Self, Error> {
        // A link is written through, not replaced.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let (file, draft) = open(&target).map_err(|error| cannot_write(path, &error))?;
        let writer =
            Writer::new(file, format, schema, guard_formulas).map_err(|error| cannot_write(path, &error))?;
        Ok(Self { writer, draft, target })
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        self.writer.write(batch).map_err(|error| cannot_write(&self.target, &error))
    }

    /// Puts the file in place.
    pub fn finish(self) -> Result<(), Error> {
        let file = self.writer.finish().map_err(|error| cannot_write(&self.target, &error))?;
        let placed = self
            .draft
            .map_or(Ok(()), |draft| file.sync_all().and_then(|()| Ok(draft.persist(&self.target)?)));
        placed.map_err(|error| cannot_write(&self.target, &error))
    }
}

fn open(target: &Path) -> std::io::Result<(File, Option<TempPath>)> {
    let existing = fs::metadata(target).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return Ok((File::options().write(true).open(target)?, None));
    }
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let (file, draft) = tempfile::Builder::new()
        .prefix(".assay-")
        .suffix(".tmp")
        .make_in(folder, |path| File::create_new(path))?
        .into_parts();
    existing.map_or(Ok(()), |existing| file.set_permissions(existing.permissions()))?;
    Ok((file, Some(draft)))
}

fn cannot_write(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::new(format!(
        "cannot write '{}': {}",
        path.display(),
        cause.to_string().trim_start_matches("External: ")
    ))
}
