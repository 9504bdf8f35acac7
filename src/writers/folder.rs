//! A folder of Parquet files, perhaps in `key=value` folders, that is made aside and then put in place.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use assay_udfs::values::spellings;
use datafusion::common::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::TempDir;

use super::{FileFormat, FileWriter};
use crate::sources::NULL_PARTITION;
use crate::storage::{DRAFT_PREFIX, Existing, Location, folder_of, sync_folder};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b' ');

pub struct FolderWriter {
    target: Location,
    draft: TempDir,
    schema: SchemaRef,
    /// The columns that name the folders, and the others.
    columns: (Vec<usize>, Vec<usize>),
    file_name: String,
    /// The file being written, and its folder.
    current: Option<(String, FileWriter)>,
}

impl FolderWriter {
    /// The rows must come in the order of the `keys`.
    pub fn create(target: Location, schema: &SchemaRef, keys: Vec<usize>) -> Result<Self> {
        let (target, near) = match target {
            Location::Local(path) => {
                let path = fs::canonicalize(&path).unwrap_or_else(|_| path.components().collect());
                fs::create_dir_all(folder_of(&path))?;
                (Location::Local(path.clone()), folder_of(&path).to_owned())
            }
            cloud => (cloud, std::env::temp_dir()),
        };
        let others = (0..schema.fields().len()).filter(|column| !keys.contains(column)).collect();
        Ok(Self {
            target,
            draft: tempfile::Builder::new().prefix(DRAFT_PREFIX).suffix(".tmp").tempdir_in(near)?,
            schema: schema.clone(),
            columns: (keys, others),
            file_name: format!("part-{}.parquet", uuid::Uuid::now_v7()),
            current: None,
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (keys, rows) = (batch.project(&self.columns.0)?, batch.project(&self.columns.1)?);
        let all = || Vec::from_iter((batch.num_rows() > 0).then(|| 0..batch.num_rows()));
        let stretches =
            if keys.num_columns() == 0 { all() } else { arrow::compute::partition(keys.columns())?.ranges() };
        for stretch in stretches {
            let folder = folder_for(&keys.slice(stretch.start, 1))?;
            self.current
                .take_if(|(current, _)| *current != folder)
                .map_or(Ok(()), |(_, file)| file.finish())?;
            let (_, file) = match &mut self.current {
                Some(current) => current,
                none => {
                    // Values that differ may be spelt alike, and so come back to a folder.
                    let folder_path = self.draft.path().join(&folder);
                    let earlier = fs::read_dir(&folder_path).map_or(0, Iterator::count);
                    let path =
                        folder_path.join(self.file_name.replace(".parquet", &format!("-{earlier}.parquet")));
                    none.insert((
                        folder,
                        FileWriter::create(&path, FileFormat::Parquet, &rows.schema(), false)?,
                    ))
                }
            };
            file.write(&rows.slice(stretch.start, stretch.len()))?;
        }
        Ok(())
    }

    pub fn finish(self, existing: Existing) -> Result<()> {
        // A folder that is added to again and again may have very many files.
        let only_adds = existing == Existing::Append && self.current.is_some();
        let (draft, old) = (self.draft.path(), if only_adds { Vec::new() } else { self.target.files()? });
        match self.current {
            Some((_, file)) => file.finish()?,
            None if existing == Existing::Append && !old.is_empty() => return Ok(()),
            // So that the folder still reads as a table.
            None => {
                FileWriter::create(&draft.join(&self.file_name), FileFormat::Parquet, &self.schema, false)?
                    .finish()?
            }
        }
        match (&self.target, existing) {
            (Location::Local(target), _) if old.is_empty() && fs::rename(draft, target).is_ok() => {
                sync_folder(folder_of(target))
            }
            (_, Existing::Refuse) if !old.is_empty() => {
                return Err(io::Error::from(io::ErrorKind::AlreadyExists).into());
            }
            (Location::Local(target), Existing::Overwrite) => {
                fs::set_permissions(draft, fs::metadata(target)?.permissions())?;
                exchange(draft, target).map(|()| sync_folder(folder_of(target)))?
            }
            (target, _) => {
                for (below, _) in Location::Local(draft.into()).files()? {
                    match target.join(&below) {
                        Location::Cloud(object) => object.upload(File::open(draft.join(below))?)?,
                        Location::Local(path) => {
                            fs::create_dir_all(folder_of(&path))
                                .and_then(|()| fs::rename(draft.join(below), &path))?;
                            sync_folder(folder_of(&path));
                        }
                    }
                }
                old.iter()
                    .filter(|_| existing == Existing::Overwrite)
                    .try_for_each(|(below, _)| target.join(below).delete())?;
            }
        }
        Ok(())
    }
}

fn folder_for(key: &RecordBatch) -> Result<String> {
    let escaped = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
    let part = |(field, column): (&arrow::datatypes::FieldRef, _)| {
        let value = spellings(column)?.pop().flatten().map_or(NULL_PARTITION.into(), |value| escaped(&value));
        // Readers pass over a folder that looks hidden or temporary, by a dot at its start or near its end.
        let folder = format!("{}={value}", escaped(field.name()));
        Ok(if crate::sources::is_hidden(&folder) {
            folder.replace('.', "%2E").replace('_', "%5F")
        } else {
            folder
        })
    };
    Ok(key.schema().fields().iter().zip(key.columns()).map(part).collect::<Result<Vec<_>>>()?.join("/"))
}

/// Swaps two folders in one step, or where the system cannot, in three.
fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    if rustix::fs::renameat_with(rustix::fs::CWD, a, rustix::fs::CWD, b, rustix::fs::RenameFlags::EXCHANGE)
        .is_ok()
    {
        return Ok(());
    }
    let aside = a.with_extension("old");
    fs::rename(b, &aside)?;
    fs::rename(a, b).inspect_err(|_| drop(fs::rename(&aside, b)))?;
    fs::rename(&aside, a)
}
