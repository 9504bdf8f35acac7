//! S3, Google Cloud Storage, Azure and HTTP, with credentials from each one's usual environment variables.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{
    ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, WriteMultipart,
};
use tokio::runtime::{Builder, Runtime};

use crate::job::lock;
use crate::secrets::redacted;

const RETRIES: usize = 4;
const RETRY_TIME: Duration = Duration::from_secs(120);
/// With at most 10,000 parts to an upload, this allows 320 GB.
const PART_BYTES: usize = 32 << 20;
const PARTS_AT_ONCE: usize = 3;
/// Ranges that lie closer than this are fetched as one.
const GAP_BYTES: u64 = 256 << 10;
const REQUESTS_AT_ONCE: usize = 32;

/// Requests have threads of their own, so that they go on while the engine's are all busy or waiting for them.
static NETWORK: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).thread_name("assay-network").enable_all().build()
});

/// One client for each bucket, so that its connections and credentials are used again.
static STORES: LazyLock<Mutex<HashMap<String, Arc<dyn ObjectStore>>>> = LazyLock::new(Mutex::default);

#[derive(Clone)]
pub struct Object {
    pub store: Arc<dyn ObjectStore>,
    /// Such as `s3://bucket`. For HTTP it is the whole URL.
    pub root: Arc<str>,
    pub path: Path,
}

/// An object as it was when it was listed.
#[derive(Debug, Clone)]
pub struct Stored {
    pub object: Object,
    pub size: u64,
    pub tag: Option<String>,
    /// In seconds since 1970.
    pub modified: Option<i64>,
}

impl Object {
    pub(super) fn parse(scheme: &str, rest: &str) -> io::Result<Self> {
        let is_web = matches!(scheme, "http" | "https");
        let (bucket, key) = rest.split_once('/').filter(|_| !is_web).unwrap_or((rest, ""));
        let root = format!("{scheme}://{bucket}");
        let known = lock(&STORES).get(&root).cloned();
        let store = known.map_or_else(|| connect(scheme, &root), Ok)?;
        lock(&STORES).insert(root.clone(), Arc::clone(&store));
        Ok(Self { store, root: root.into(), path: Path::parse(key).map_err(io::Error::other)? })
    }

    pub fn in_memory() -> Self {
        Self {
            store: Arc::new(object_store::memory::InMemory::new()),
            root: "memory://".into(),
            path: Path::ROOT,
        }
    }

    /// A web server cannot be asked for a listing, and may not serve ranges.
    pub fn is_web(&self) -> bool {
        self.root.starts_with("http")
    }

    pub fn join(&self, below: &str) -> Self {
        let joined = format!("{}/{below}", self.path);
        Self { path: Path::parse(&joined).unwrap_or_else(|_| joined.into()), ..self.clone() }
    }

    pub fn head(&self) -> io::Result<Stored> {
        self.run(|own| async move { own.store.head(&own.path).await.map(|found| own.stored(found)) })
    }

    /// Each object below this path, with the rest of its own, in order.
    pub fn list(&self) -> io::Result<Vec<(String, Stored)>> {
        let list = || self.run(|own| own.store.list(Some(&own.path)).try_collect::<Vec<ObjectMeta>>());
        // The library tries a request again, but not a page of a listing that is cut short.
        let is_cut = |found: &io::Result<_>| {
            found.as_ref().is_err_and(|error| error.to_string().contains("response body"))
        };
        let found =
            std::iter::repeat_with(list).take(RETRIES).find(|found| !is_cut(found)).unwrap_or_else(list)?;
        let below = |found: ObjectMeta| {
            (
                found.location.as_ref()[self.path.as_ref().len()..].trim_start_matches('/').to_owned(),
                self.stored(found),
            )
        };
        let mut files: Vec<_> = found.into_iter().map(below).collect();
        files.sort_by(|a, b| a.0.split('/').cmp(b.0.split('/')));
        Ok(files)
    }

    pub(super) fn has_anything_below(&self) -> io::Result<bool> {
        self.run(|own| async move { Ok(own.store.list(Some(&own.path)).try_next().await?.is_some()) })
    }

    pub fn read(&self) -> io::Result<Bytes> {
        self.run(|own| async move { own.store.get(&own.path).await?.bytes().await })
    }

    pub fn download(&self, out: &mut impl Write) -> io::Result<()> {
        let mut chunks = self.run(|own| async move { Ok(own.store.get(&own.path).await?.into_stream()) })?;
        loop {
            let chunk;
            (chunk, chunks) = self.run(|_| async move { Ok((chunks.try_next().await?, chunks)) })?;
            let Some(chunk) = chunk else { return Ok(()) };
            out.write_all(&chunk)?;
        }
    }

    pub(super) fn create(&self, bytes: Vec<u8>) -> io::Result<()> {
        self.run(|own| async move {
            own.store.put_opts(&own.path, bytes.into(), PutMode::Create.into()).await.map(drop)
        })
    }

    /// The object appears only when all of the file has arrived.
    pub fn upload(&self, mut file: File) -> io::Result<()> {
        let size = file.metadata()?.len();
        file.rewind()?;
        let mut next = move || {
            let mut part = Vec::new();
            let read = (&mut file).take(PART_BYTES as u64).read_to_end(&mut part);
            read.map(|_| Bytes::from(part))
                .map_err(|error| object_store::Error::Generic { store: "the draft", source: error.into() })
        };
        self.run(|own| async move {
            if size <= PART_BYTES as u64 {
                return own.store.put(&own.path, next()?.into()).await.map(drop);
            }
            let mut upload =
                WriteMultipart::new_with_chunk_size(own.store.put_multipart(&own.path).await?, PART_BYTES);
            for _ in 0..size.div_ceil(PART_BYTES as u64) {
                if let Err(error) = upload
                    .wait_for_capacity(PARTS_AT_ONCE)
                    .await
                    .and_then(|()| next().map(|part| upload.put(part)))
                {
                    return upload.abort().await.and(Err(error));
                }
            }
            upload.finish().await.map(drop)
        })
    }

    pub(super) fn delete(&self) -> io::Result<()> {
        self.run(|own| async move { own.store.delete(&own.path).await })
    }

    fn stored(&self, found: ObjectMeta) -> Stored {
        let object = Self { path: found.location, ..self.clone() };
        Stored { object, size: found.size, tag: found.e_tag, modified: Some(found.last_modified.timestamp()) }
    }

    fn run<T: Send + 'static, F>(&self, request: impl FnOnce(Self) -> F) -> io::Result<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        wait(request(self.clone()))
    }
}

impl Stored {
    /// Fails if the object is no longer the one that was listed.
    async fn fetch(&self, range: Range<u64>) -> object_store::Result<Bytes> {
        let options =
            GetOptions { if_match: self.tag.clone(), range: Some(range.into()), ..GetOptions::default() };
        self.object.store.get_opts(&self.object.path, options).await?.bytes().await
    }

    pub fn read_ranges(&self, ranges: Vec<Range<u64>>) -> io::Result<Vec<Bytes>> {
        let own = self.clone();
        wait(async move { object_store::coalesce_ranges(&ranges, |range| own.fetch(range), GAP_BYTES).await })
    }

    /// The last bytes of each, which are asked for side by side.
    pub fn read_ends(objects: Vec<Self>, bytes: u64) -> io::Result<Vec<Bytes>> {
        let end = move |own: Self| async move {
            if own.size == 0 {
                Ok(Bytes::new())
            } else {
                own.fetch(own.size.saturating_sub(bytes)..own.size).await
            }
        };
        wait(futures::stream::iter(objects).map(end).buffered(REQUESTS_AT_ONCE).try_collect())
    }
}

fn wait<T: Send + 'static>(
    request: impl Future<Output = object_store::Result<T>> + Send + 'static,
) -> io::Result<T> {
    on_network(request)?.map_err(describe)
}

/// Waits for work that does little but make requests.
pub fn on_network<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> io::Result<T> {
    let (sender, receiver) = std::sync::mpsc::channel();
    network()?.spawn(async move { sender.send(work.await).is_ok() });
    tokio::task::block_in_place(|| receiver.recv())
        .map_err(|_| io::Error::other("a request ended with no answer"))
}

pub fn network() -> io::Result<&'static Runtime> {
    NETWORK.as_ref().map_err(|error| io::Error::other(error.to_string()))
}

fn connect(scheme: &str, root: &str) -> io::Result<Arc<dyn ObjectStore>> {
    let retry = RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_TIME, ..RetryConfig::default() };
    let built: object_store::Result<Arc<dyn ObjectStore>> = match scheme {
        "s3" | "s3a" => {
            let mut builder = AmazonS3Builder::from_env().with_url(root).with_retry(retry);
            let endpoint = builder
                .get_config_value(&AmazonS3ConfigKey::Endpoint)
                .and_then(|url| url::Url::parse(&url).ok());
            if endpoint.is_some_and(|url| url.scheme() == "http") {
                builder = builder.with_allow_http(true);
            }
            builder.build().map(|store| Arc::new(store) as _)
        }
        "gs" => GoogleCloudStorageBuilder::from_env()
            .with_url(root)
            .with_retry(retry)
            .build()
            .map(|store| Arc::new(store) as _),
        "az" | "azure" | "abfs" | "abfss" => MicrosoftAzureBuilder::from_env()
            .with_url(root)
            .with_retry(retry)
            .build()
            .map(|store| Arc::new(store) as _),
        "http" | "https" => {
            let options = ClientOptions::new().with_allow_http(scheme == "http");
            HttpBuilder::new()
                .with_url(root)
                .with_client_options(options)
                .with_retry(retry)
                .build()
                .map(|store| Arc::new(store) as _)
        }
        _ => {
            return Err(io::Error::other(
                "a URL of files begins with s3://, gs://, az:// or https://; a database takes ATTACH",
            ));
        }
    };
    built.map_err(describe)
}

fn describe(error: object_store::Error) -> io::Error {
    use object_store::Error::*;
    match error {
        NotFound { .. } => io::Error::new(io::ErrorKind::NotFound, "it is not there"),
        AlreadyExists { .. } => io::Error::new(io::ErrorKind::AlreadyExists, "it is there already"),
        Precondition { .. } => io::Error::other("the file changed while it was being read"),
        other => io::Error::other(redacted(&crate::error::with_causes(&other)).into_owned()),
    }
}

/// Without any query, which may be a signature.
impl fmt::Display for Object {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.is_web() {
            true => out.write_str(&redacted(self.root.split('?').next().unwrap_or_default())),
            false => write!(out, "{}/{}", self.root, self.path),
        }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{self}")
    }
}
