//! The store: the results of every run, as plain Parquet, and what monitors remember. `docs/store.md` has its format.
//!
//! It takes no locks. A file is only ever made whole under a new name, or deleted once it is merged.

mod merge;
mod shelf;

use std::io;

use arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use serde::Deserialize;

use crate::error::Error;
use crate::job::Job;
use crate::sources::Content;
use crate::storage::{Location, Object, unless_absent};
use crate::writers::{FileFormat, Writer};
use merge::Listing;
pub use shelf::{Place, Shelf};

const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "format.json";
const RESULTS: &str = "results";
const MONITORS: &str = "monitors";
/// A reading starts again if files are merged while it lists them.
const MOST_TRIES: usize = 20;

#[derive(Debug, Clone)]
pub struct Store(Location);

impl Store {
    pub fn new(location: &str) -> Result<Self> {
        Location::parse(location)
            .map(Self)
            .map_err(|error| exec_datafusion_err!("cannot use the store '{location}': {error}"))
    }

    /// One that lasts as long as it is held.
    pub fn in_memory() -> Self {
        Self(Location::Cloud(Object::in_memory()))
    }

    /// What a monitor keeps of one dataset.
    pub fn shelf(&self, name: &str) -> Result<Shelf> {
        self.prepare()
            .and_then(|()| Shelf::open(self.0.join(MONITORS).join(name)))
            .map_err(|error| self.blame("read", error))
    }

    pub fn record(&self, run_id: &str, results: &RecordBatch) -> Result<()> {
        let record = || {
            self.prepare()?;
            let mut writer = Writer::new(Vec::new(), FileFormat::Parquet, &results.schema(), false)?;
            writer.write(&crate::mask::masked(results)?)?;
            Ok(self.0.join(RESULTS).join(&merge::run_name(run_id)).create(writer.finish()?)?)
        };
        record().map_err(|error| self.blame("record the results in", error))?;
        // The run is safe. If this fails, a later one does it.
        let _ = Listing::new(&self.0.join(RESULTS)).and_then(Listing::tidy);
        Ok(())
    }

    /// Files that together have every run once, the oldest first.
    pub fn results(&self, job: &Job) -> Result<Vec<Content>> {
        let read = || {
            self.check_format()?;
            for _ in 0..MOST_TRIES {
                match Listing::new(&self.0.join(RESULTS)).and_then(|listing| listing.contents(job)) {
                    Ok(Some(contents)) => return Ok(contents),
                    Err(DataFusionError::IoError(error)) if error.kind() == io::ErrorKind::NotFound => {}
                    Ok(None) => {}
                    Err(error) => return Err(error),
                }
            }
            exec_err!("its files keep changing")
        };
        read().map_err(|error| self.blame("read", error))
    }

    fn prepare(&self) -> Result<()> {
        if !self.check_format()? {
            self.0.join(FORMAT_FILE).create(format!("{{\"format\": {FORMAT}}}\n").into())?;
            // Results quote values of the data, and the default store lies in a project's folder.
            if let Location::Local(_) = self.0 {
                self.0.join(".gitignore").create(b"*\n".into())?;
            }
        }
        Ok(())
    }

    /// False if there is no store yet.
    fn check_format(&self) -> Result<bool> {
        #[derive(Deserialize)]
        struct Stated {
            format: u32,
        }
        match unless_absent(self.0.join(FORMAT_FILE).read())?.map(|bytes| serde_json::from_slice(&bytes)) {
            None => Ok(false),
            Some(Ok(Stated { format: FORMAT })) => Ok(true),
            Some(Ok(Stated { format })) => exec_err!("it has format {format}, which needs a newer assay"),
            Some(Err(error)) => exec_err!("its {FORMAT_FILE} is damaged: {error}"),
        }
    }

    fn blame(&self, doing: &str, error: DataFusionError) -> DataFusionError {
        exec_datafusion_err!("cannot {doing} the store '{}': {}", self.0, Error::from(error))
    }
}
