//! Merges the small files of runs, so that a long history stays quick to read.
//!
//! Merged files are numbered, and each names the runs' files that it replaces. Only one process can
//! make a given number, and it first deletes what the one before replaced. So no run is merged
//! twice, and only the newest merged file can name files that are still there.

use std::collections::HashSet;

use bytes::Bytes;
use datafusion::common::Result;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::metadata::ParquetMetaDataReader;
use rayon::prelude::*;

use crate::job::Job;
use crate::sources::Content;
use crate::storage::Location;
use crate::writers::{FileFormat, Writer};

/// Enough that 10,000 runs make few files, and few enough that merging them is not felt.
const RUNS_TO_MERGE: usize = 48;
/// A larger run stays a file of its own.
const SMALL_BYTES: u64 = 256 << 10;
const REPLACES: &str = "assay.replaces";

pub fn run_name(run_id: &str) -> String {
    format!("run-{run_id}.parquet")
}

fn merged_name(number: u64) -> String {
    format!("merged-{number:08}.parquet")
}

pub struct Listing {
    folder: Location,
    /// The names of the files that are never deleted.
    lasting: Vec<String>,
    small: Vec<String>,
    /// Small files whose runs are in the newest merged file.
    replaced: Vec<String>,
    newest: u64,
}

impl Listing {
    pub fn new(folder: &Location) -> Result<Self> {
        let mut own = Self {
            folder: folder.clone(),
            lasting: Vec::new(),
            small: Vec::new(),
            replaced: Vec::new(),
            newest: 0,
        };
        for (name, size) in folder.files()? {
            match name.strip_suffix(".parquet").and_then(|stem| stem.split_once('-')) {
                Some(("merged", number)) if let Ok(number) = number.parse::<u64>() => {
                    own.newest = own.newest.max(number);
                    own.lasting.push(name);
                }
                Some(("run", _)) if size <= SMALL_BYTES => own.small.push(name),
                Some(("run", _)) => own.lasting.push(name),
                _ => {}
            }
        }
        if own.newest > 0 {
            let footer = ParquetMetaDataReader::new()
                .parse_and_finish(&Content::at(&folder.join(&merged_name(own.newest)))?.open()?)?;
            let notes = footer.file_metadata().key_value_metadata().into_iter().flatten();
            let names: HashSet<&str> = notes
                .filter(|note| note.key == REPLACES)
                .flat_map(|note| &note.value)
                .flat_map(|names| names.split(' '))
                .collect();
            own.replaced = own.small.extract_if(.., |name| names.contains(name.as_str())).collect();
        }
        Ok(own)
    }

    /// `None` if a merge may have hidden some runs from the listing.
    pub fn contents(&self, job: &Job) -> Result<Option<Vec<Content>>> {
        // The small ones are read now, before they can be deleted.
        let small = self.small.par_iter().map(|name| self.folder.join(name));
        let small = small.map(|file| Content::copied(&file.to_string(), &file.read()?[..], job));
        let lasting = self.lasting.par_iter().map(|name| Content::at(&self.folder.join(name)));
        let contents = lasting.chain(small).collect::<Result<_>>()?;
        Ok((!self.folder.join(&merged_name(self.newest + 1)).is_file()?).then_some(contents))
    }

    pub fn tidy(self) -> Result<()> {
        self.delete(&self.replaced)?;
        let Some(names) = self.small.get(..RUNS_TO_MERGE) else { return Ok(()) };
        let rows = |bytes: Bytes| {
            Ok(ParquetRecordBatchReaderBuilder::try_new(bytes)?.build()?.collect::<Result<Vec<_>, _>>()?)
        };
        let runs: Vec<_> =
            names.par_iter().map(|name| rows(self.folder.join(name).read()?)).collect::<Result<_>>()?;
        let schema = crate::results::results_schema()?;
        let mut writer = Writer::new(Vec::new(), FileFormat::Parquet, &schema, false)?;
        writer.write(&arrow::compute::concat_batches(&schema, runs.iter().flatten())?)?;
        writer.note(REPLACES, names.join(" "));
        match self.folder.join(&merged_name(self.newest + 1)).create(writer.finish()?)? {
            true => self.delete(names),
            false => Ok(()),
        }
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        Ok(names.iter().try_for_each(|name| self.folder.join(name).delete())?)
    }
}
