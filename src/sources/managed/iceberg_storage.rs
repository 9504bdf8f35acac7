//! Lets the Iceberg library read through our own storage, with its credentials and retries.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use iceberg::io::{
    FileMetadata, FileRead, FileWrite, InputFile, OutputFile, Storage, StorageConfig, StorageFactory,
};
use iceberg::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::sources::Content;
use crate::storage::Location;

/// Iceberg's paths are absolute, so those of a table that was copied or mounted elsewhere are moved with it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Files {
    stated_root: String,
    root: String,
}

impl Files {
    pub fn moved(stated_root: &str, root: &Location) -> Self {
        let folder = |path: &str| format!("{}/", path.trim_end_matches('/'));
        Self { stated_root: folder(stated_root), root: folder(&root.to_string()) }
    }

    pub fn locate(&self, path: &str) -> std::io::Result<Location> {
        match path.strip_prefix(&self.stated_root) {
            Some(below) => Location::parse(&format!("{}{below}", self.root)),
            // Java writes `file:/folder`.
            None => Location::parse(
                path.strip_prefix("file:").filter(|rest| !rest.starts_with("//")).unwrap_or(path),
            ),
        }
    }

    fn content(&self, path: &str) -> Result<Content> {
        self.locate(path).map_err(Into::into).and_then(|file| Content::at(&file)).map_err(unreadable(path))
    }
}

fn unreadable<E: Into<crate::Error>>(path: &str) -> impl Fn(E) -> Error {
    move |error| Error::new(ErrorKind::Unexpected, format!("cannot read '{path}': {}", error.into()))
}

fn read_only<T>() -> Result<T> {
    Err(Error::new(ErrorKind::FeatureUnsupported, "assay does not write to Iceberg tables"))
}

#[typetag::serde]
impl StorageFactory for Files {
    fn build(&self, _: &StorageConfig) -> Result<Arc<dyn Storage>> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
#[typetag::serde]
impl Storage for Files {
    async fn exists(&self, path: &str) -> Result<bool> {
        self.locate(path).and_then(|file| file.is_file()).map_err(unreadable(path))
    }

    async fn metadata(&self, path: &str) -> Result<FileMetadata> {
        Ok(FileMetadata { size: self.content(path)?.len() })
    }

    async fn read(&self, path: &str) -> Result<Bytes> {
        self.locate(path).and_then(|file| file.read()).map_err(unreadable(path))
    }

    async fn reader(&self, path: &str) -> Result<Box<dyn FileRead>> {
        Ok(Box::new(Ranges(self.content(path)?)))
    }

    fn new_input(&self, path: &str) -> Result<InputFile> {
        Ok(InputFile::new(Arc::new(self.clone()), path.into()))
    }

    async fn write(&self, _: &str, _: Bytes) -> Result<()> {
        read_only()
    }

    async fn writer(&self, _: &str) -> Result<Box<dyn FileWrite>> {
        read_only()
    }

    async fn delete(&self, _: &str) -> Result<()> {
        read_only()
    }

    async fn delete_prefix(&self, _: &str) -> Result<()> {
        read_only()
    }

    async fn delete_stream(&self, _: BoxStream<'static, String>) -> Result<()> {
        read_only()
    }

    fn new_output(&self, _: &str) -> Result<OutputFile> {
        read_only()
    }
}

struct Ranges(Content);

#[async_trait]
impl FileRead for Ranges {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let read =
            self.0.open_ranges([range.clone()].into_iter()).and_then(|reader| Ok(reader.read_range(range)?));
        read.map(Bytes::from).map_err(unreadable(self.0.name()))
    }
}
