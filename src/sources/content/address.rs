//! Where another machine finds the same bytes. It has no credentials.

use std::path::PathBuf;
use std::time::SystemTime;

use datafusion::common::{Result, exec_datafusion_err};
use serde::{Deserialize, Serialize};

use super::{Content, Place};
use crate::error::Explained;
use crate::sources::in_file;
use crate::storage::{Location, Stored};

#[derive(Serialize, Deserialize)]
pub struct Address {
    name: String,
    pub len: u64,
    pub is_compressed: bool,
    version: Version,
}

#[derive(Serialize, Deserialize)]
enum Version {
    File { path: PathBuf, modified: Option<SystemTime> },
    Object { tag: Option<String>, modified: Option<i64> },
}

impl Content {
    /// Of the file that it was copied or decompressed from, if it was.
    pub(in crate::sources) fn address(&self) -> Option<Address> {
        let version = match &self.place {
            Place::Blocks(_) => {
                let (source, is_compressed) = self.source.as_deref()?;
                return Some(Address { is_compressed: *is_compressed, ..source.address()? });
            }
            Place::File { path, stamp } => {
                let path = std::path::absolute(path).ok().filter(|path| path.to_str().is_some())?;
                Version::File { path, modified: stamp.modified }
            }
            Place::Object(object) => {
                Version::Object { tag: object.file.tag.clone(), modified: object.file.modified }
            }
        };
        Some(Address { name: self.name.to_string(), len: self.len, is_compressed: false, version })
    }
}

impl Address {
    /// It is an error if the file here is not the one that the client saw.
    pub fn content(&self) -> Result<Content> {
        let found = || match (&self.version, Location::parse(&self.name)?) {
            (Version::Object { tag, modified }, Location::Cloud(object)) => Ok(Content::of_object(Stored {
                object,
                size: self.len,
                tag: tag.clone(),
                modified: *modified,
            })),
            (Version::File { path, modified }, _) => {
                let shared =
                    || Some("every executor must have the client's files, under the same paths".into());
                let content = Content::at(&Location::Local(path.clone())).help(shared())?;
                match &content.place {
                    Place::File { stamp, .. } if (stamp.modified, content.len) == (*modified, self.len) => {
                        Ok(Content { name: self.name.as_str().into(), ..content })
                    }
                    _ => Err(exec_datafusion_err!("it has changed, or an executor has another file there")
                        .help(shared())),
                }
            }
            (Version::Object { .. }, Location::Local(_)) => Err(exec_datafusion_err!("it is not a URL")),
        };
        found().map_err(|error| in_file(&self.name, error))
    }
}
