//! Where files are: on this machine, or in an object store. Everything here blocks.

mod cloud;
mod draft;

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

#[cfg(feature = "iceberg")]
pub use cloud::network;
pub use cloud::{Object, Stored, on_network};
pub use draft::{DRAFT_PREFIX, Draft, folder_of, sync_folder};

/// What is to become of a target that is there already.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Existing {
    #[default]
    Refuse,
    Overwrite,
    Append,
}

/// A file or a folder, which need not exist.
#[derive(Debug, Clone)]
pub enum Location {
    Local(PathBuf),
    Cloud(Object),
}

impl Location {
    pub fn parse(text: &str) -> io::Result<Self> {
        match text.split_once("://") {
            Some(("file", path)) => Ok(Self::Local(path.into())),
            Some((scheme, rest)) if !scheme.contains('/') => Object::parse(scheme, rest).map(Self::Cloud),
            _ => Ok(Self::Local(text.into())),
        }
    }

    pub fn of_path(path: &Path) -> io::Result<Self> {
        path.to_str().map_or(Ok(Self::Local(path.into())), Self::parse)
    }

    pub fn of_url(url: &Url) -> io::Result<Self> {
        let path = percent_decode_str(url.path()).decode_utf8().map_err(io::Error::other)?;
        Self::parse(&format!("{}{path}", &url[..Position::BeforePath]))
    }

    /// As a folder, so with a slash at its end.
    pub fn url(&self) -> io::Result<Url> {
        let url = match self {
            Self::Local(path) => Url::from_directory_path(fs::canonicalize(path)?).ok(),
            Self::Cloud(object) => Url::parse(&object.root).ok().and_then(|mut url| {
                url.path_segments_mut().ok()?.pop_if_empty().extend(object.path.parts()).push("");
                Some(url)
            }),
        };
        url.ok_or_else(|| io::Error::other("it has no URL"))
    }

    /// The folder that it is in, and its own name.
    pub fn split(&self) -> Option<(Self, String)> {
        match self {
            Self::Local(path) => {
                let path = std::path::absolute(path).ok()?;
                Some((Self::Local(path.parent()?.into()), path.file_name()?.to_string_lossy().into()))
            }
            Self::Cloud(object) => {
                let folder = Object { path: object.path.parent()?, ..object.clone() };
                Some((Self::Cloud(folder), object.path.filename()?.into()))
            }
        }
    }

    pub fn is_folder(&self) -> io::Result<bool> {
        match self {
            Self::Local(path) => Ok(path.is_dir()),
            Self::Cloud(object) => object.has_anything_below(),
        }
    }

    /// `below` has `/` between its parts.
    pub fn join(&self, below: &str) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(below)),
            Self::Cloud(object) => Self::Cloud(object.join(below)),
        }
    }

    /// Whether a file is there.
    pub fn is_file(&self) -> io::Result<bool> {
        match self {
            Self::Local(path) => Ok(unless_absent(fs::metadata(path))?.is_some_and(|found| found.is_file())),
            Self::Cloud(object) => Ok(unless_absent(object.head())?.is_some()),
        }
    }

    /// The path below this folder and the size of each file in it, at any depth, in order.
    pub fn files(&self) -> io::Result<Vec<(String, u64)>> {
        let folder = match self {
            Self::Local(folder) => folder,
            Self::Cloud(object) => {
                return Ok(object.list()?.into_iter().map(|(below, file)| (below, file.size)).collect());
            }
        };
        let file = |entry: walkdir::Result<walkdir::DirEntry>| {
            let (metadata, entry) = entry.and_then(|entry| Ok((entry.metadata()?, entry)))?;
            let below =
                entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy().into_owned();
            Ok((!metadata.is_dir()).then_some((below, metadata.len())))
        };
        let entries = walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
        entries.filter_map(|entry| unless_absent(file(entry)).map(Option::flatten).transpose()).collect()
    }

    pub fn read(&self) -> io::Result<Bytes> {
        match self {
            Self::Local(path) => fs::read(path).map(Bytes::from),
            Self::Cloud(object) => object.read(),
        }
    }

    /// Makes the file whole or not at all. False, and no change, if there is one already.
    pub fn create(&self, bytes: Vec<u8>) -> io::Result<bool> {
        let created = match self {
            Self::Cloud(object) => object.create(bytes),
            Self::Local(_) => Draft::new(self).and_then(|(mut file, draft)| {
                io::Write::write_all(&mut file, &bytes)?;
                draft.commit(file, false)
            }),
        };
        match created {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// It is no error if the file is gone already.
    pub fn delete(&self) -> io::Result<()> {
        let deleted = match self {
            Self::Local(path) => fs::remove_file(path),
            Self::Cloud(object) => object.delete(),
        };
        unless_absent(deleted).map(drop)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(out),
            Self::Cloud(object) => object.fmt(out),
        }
    }
}

pub fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
