//! A file that takes its place only when it is whole.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{Location, Object};

/// Readers pass over names that begin with a dot.
pub const DRAFT_PREFIX: &str = ".assay-";

/// If it is dropped before it is committed, nothing is left behind.
pub enum Draft {
    /// Written beside its target under a hidden name.
    Beside(TempPath, PathBuf),
    /// Written to a temporary file with no name.
    ForUpload(Object),
    /// A target that is not a file, such as a pipe, is written directly.
    Direct,
}

impl Draft {
    /// Makes any folders that the target needs.
    pub fn new(target: &Location) -> io::Result<(File, Self)> {
        let target = match target {
            // A link is written through, not replaced.
            Location::Local(path) => fs::canonicalize(path).unwrap_or_else(|_| path.clone()),
            Location::Cloud(object) => return Ok((tempfile::tempfile()?, Self::ForUpload(object.clone()))),
        };
        let existing = fs::metadata(&target).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok((File::options().write(true).open(target)?, Self::Direct));
        }
        fs::create_dir_all(folder_of(&target))?;
        let mut names = tempfile::Builder::new();
        let draft = names
            .prefix(DRAFT_PREFIX)
            .suffix(".tmp")
            .make_in(folder_of(&target), |path| File::create_new(path))?;
        let (file, path) = draft.into_parts();
        existing.map_or(Ok(()), |existing| file.set_permissions(existing.permissions()))?;
        Ok((file, Self::Beside(path, target)))
    }

    pub fn commit(self, file: File, may_replace: bool) -> io::Result<()> {
        match self {
            Self::Beside(draft, target) => {
                file.sync_all()?;
                if may_replace { draft.persist(&target) } else { draft.persist_noclobber(&target) }?;
                sync_folder(folder_of(&target));
                Ok(())
            }
            Self::ForUpload(object) if !may_replace && Location::Cloud(object.clone()).is_file()? => {
                Err(io::ErrorKind::AlreadyExists.into())
            }
            Self::ForUpload(object) => object.upload(file),
            Self::Direct => Ok(()),
        }
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a new name survive a power cut, on the systems that can.
pub fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}
