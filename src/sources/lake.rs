//! Finds the datasets under a root, from the paths of their files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use datafusion::common::{Result, plan_err};
use walkdir::WalkDir;

use super::layout::{family, is_partition, split, stem_length, wildcard};
use super::listing::{Found, is_hidden, is_wanted};
use super::managed::TableFormat;
use super::{Format, Listed, cloud, in_file};
use crate::error::Error;
use crate::job::Job;
use crate::storage::Location;

pub struct Dataset {
    /// Below the root: a folder, a file, or a pattern where a folder has several.
    pub name: String,
    /// Stays the same when its folder gains files or other datasets, which may change its name.
    pub key: String,
    holding: Holding,
}

enum Holding {
    Files(Vec<Found>),
    Table(TableFormat, Location),
    Unreadable(Error),
}

impl Dataset {
    pub fn list(self, job: &Job) -> Result<Vec<Listed>> {
        match self.holding {
            Holding::Files(found) => found.into_iter().map(|file| file.listed(None, job)).collect(),
            Holding::Table(format, location) => format.list(&location, job),
            Holding::Unreadable(error) => Err(error.into()),
        }
    }

    fn of_folder(folder: &str, holding: Holding) -> Self {
        let name = folder.trim_end_matches('/');
        Self { name: name.into(), key: name.into(), holding }
    }
}

/// In the order of their names.
pub fn discover(root: &str) -> Result<Vec<Dataset>> {
    let (mut datasets, files) = match Location::parse(root).map_err(|error| in_file(root, error.into()))? {
        Location::Local(folder) if !folder.is_dir() => return plan_err!("there is no folder '{root}'"),
        Location::Local(folder) => walk(&folder),
        Location::Cloud(object) => {
            let listing = object.list().map_err(|error| in_file(root, error.into()))?;
            let tables: BTreeMap<String, TableFormat> = listing
                .iter()
                .filter_map(|(below, _)| TableFormat::described_by(below))
                .filter(|(folder, _)| !folder.split('/').any(is_hidden))
                .map(|(folder, format)| (folder.into(), format))
                .collect();
            let is_plain = |below: &str| {
                let mut folders = below.match_indices('/').map(|(at, _)| &below[..=at]).chain([""]);
                !below.split('/').any(is_hidden) && !folders.any(|folder| tables.contains_key(folder))
            };
            let files = listing.into_iter().filter(|(below, _)| is_plain(below));
            let files = files.filter_map(|(below, file)| cloud::as_found(below, file)).collect();
            let table = |(folder, format): (&String, &TableFormat)| {
                Dataset::of_folder(folder, Holding::Table(*format, Location::Cloud(object.join(folder))))
            };
            (tables.iter().map(table).collect(), files)
        }
    };
    if let Some(file) = files.iter().find(|file| Format::by_extension(&file.path) == Some(Format::Parquet)) {
        TableFormat::refuse_part(&Location::of_path(&file.path)?)?;
    }
    datasets.extend(group(files));
    datasets.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(datasets)
}

/// The tables and the folders that cannot be listed, and then all other files.
fn walk(root: &Path) -> (Vec<Dataset>, Vec<Found>) {
    let (mut datasets, mut files) = (Vec::new(), Vec::new());
    let below = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut entries =
        entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy()));
    while let Some(entry) = entries.next() {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {
                let folder = Location::Local(entry.path().into());
                if let Some(format) = TableFormat::of(&folder) {
                    datasets.push(Dataset::of_folder(
                        &below(entry.path()).to_string_lossy(),
                        Holding::Table(format, folder),
                    ));
                    entries.skip_current_dir();
                }
            }
            Ok(entry) if entry.file_type().is_file() => {
                files.push(Found {
                    below: Some(below(entry.path())),
                    path: entry.into_path(),
                    content: None,
                });
            }
            Ok(_) => {}
            Err(error) => {
                let path = below(error.path().unwrap_or(root));
                let path = path.to_string_lossy();
                // Without one of its partitions, a dataset would only seem smaller.
                let name = if is_partition(path.rsplit('/').next().unwrap_or_default()) {
                    split(&path).0
                } else {
                    path.into_owned()
                };
                datasets.push(Dataset::of_folder(
                    &name,
                    Holding::Unreadable(Error::new(format!("cannot list: {error}"))),
                ));
            }
        }
    }
    let is_unreadable = |folder: &str| datasets.iter().any(|dataset: &Dataset| dataset.name == folder);
    files.retain(|file| !file.below.iter().any(|below| is_unreadable(&split(&below.to_string_lossy()).0)));
    (datasets, files)
}

/// A folder's files, by what their names have in common and their format.
type Families = BTreeMap<(String, &'static str), Vec<Found>>;

/// Where no name comes again in another partition, the names mean nothing.
fn without_random_names(families: Families) -> Families {
    let partitions = |files: &[Found]| -> BTreeSet<std::path::PathBuf> {
        files.iter().filter_map(|file| Some(file.below.as_ref()?.parent()?.to_owned())).collect()
    };
    let each: Vec<_> = families.values().map(|files| partitions(files)).collect();
    if each.iter().any(|own| own.len() > 1) || each.iter().flatten().collect::<BTreeSet<_>>().len() < 3 {
        return families;
    }
    let mut merged = Families::new();
    families
        .into_iter()
        .for_each(|((_, format), files)| merged.entry((String::new(), format)).or_default().extend(files));
    merged
}

/// Files are one dataset if their paths differ only in partitions, dates and serial numbers.
fn group(files: Vec<Found>) -> Vec<Dataset> {
    let mut folders: BTreeMap<String, Families> = BTreeMap::new();
    for mut file in files.into_iter().filter(|file| is_wanted(&file.path, None)) {
        let below = file.below.take().unwrap_or_default().to_string_lossy().into_owned();
        let (folder, rest) = split(&below);
        let format = Format::by_extension(&file.path).map_or("", Format::name);
        let family = (family(rest), format);
        // With no known extension, only the name of a part says that it is data.
        if format.is_empty() && !family.0.is_empty() && !rest.contains('=') {
            continue;
        }
        file.below = Some(rest.into());
        folders.entry(folder).or_default().entry(family).or_default().push(file);
    }
    let mut datasets = Vec::new();
    for (folder, families) in folders {
        let families = without_random_names(families);
        let is_alone = families.len() == 1;
        for ((family, format), files) in families {
            let paths: Vec<_> =
                files.iter().flat_map(|file| &file.below).map(|path| path.to_string_lossy()).collect();
            let own = match &paths[..] {
                _ if is_alone && !folder.is_empty() => String::new(),
                [only] if !only.contains('/') => only.to_string(),
                _ if is_alone => String::new(),
                _ => {
                    let (folders, file) =
                        paths[0].rsplit_once('/').map_or(("", &*paths[0]), |(_, file)| ("**/", file));
                    format!(
                        "{folders}{}{}",
                        wildcard(file, &family),
                        stem_length(file).map_or("", |at| &file[at..])
                    )
                }
            };
            let name = format!("{folder}/{own}").trim_matches('/').to_owned();
            datasets.push(Dataset {
                name,
                key: format!("{folder}/{family}*.{format}"),
                holding: Holding::Files(files),
            });
        }
    }
    datasets
}
