//! Finds the data files that a path, a glob or a folder stands for.

use std::fs;
use std::path::{Path, PathBuf};

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use percent_encoding::percent_decode_str;
use walkdir::WalkDir;

use super::content::Content;
use super::managed::{ICEBERG_METADATA, Managed, TableFormat};
use super::{Format, StandardInput, in_file};
use crate::error::{Explained, did_you_mean};
use crate::job::Job;
use crate::storage::Location;

pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// The ends of files that are still being written, or that only describe others.
const NOT_DATA: [&str; 10] = [
    ".tmp",
    ".temp",
    ".part",
    ".partial",
    ".inprogress",
    ".crdownload",
    ".crc",
    "._copying_",
    "_$folder$",
    "~",
];

/// One file of a table, not yet opened.
#[derive(Debug, Clone)]
pub struct Listed {
    pub content: Content,
    /// Its path below the folder that was named; empty if it was named itself.
    pub below: String,
    /// The `key=value` folders above it.
    pub partition: Vec<(String, Option<String>)>,
    /// `None` until its first bytes have told.
    pub(super) format: Option<Format>,
    pub(super) managed: Option<Managed>,
}

impl Listed {
    pub(super) fn new(content: Content, format: Option<Format>, below: &Path) -> Self {
        Self {
            content,
            below: below.to_string_lossy().into(),
            partition: partition(below),
            format,
            managed: None,
        }
    }

    /// The same as long as its rows are. `None` if there is no telling without reading them.
    pub fn identity(&self) -> Option<String> {
        let of_table = self.managed.as_ref().map(|managed| managed.identity.clone());
        let version = match (self.content.identity(), of_table) {
            (None, None) => return None,
            (own, of_table) => own.into_iter().chain(of_table).collect::<String>(),
        };
        Some(format!("{} {} {version}", self.content.name(), self.below))
    }

    /// Whether it is a text file with nothing in it, as a writer leaves for a day with no rows.
    pub fn is_blank(&self) -> bool {
        self.content.len() == 0 && matches!(self.format, None | Some(Format::Csv | Format::Json))
    }

    /// When it was written, in seconds since 1970.
    pub fn modified(&self) -> Option<i64> {
        self.managed.as_ref().map_or(self.content.modified(), |managed| Some(managed.written))
    }
}

pub(super) struct Found {
    pub path: PathBuf,
    /// The part of the path below the folder that was named, if one was.
    pub below: Option<PathBuf>,
    /// For a file that is not on this machine.
    pub content: Option<Content>,
}

impl Found {
    pub fn listed(self, stated: Option<Format>, job: &Job) -> Result<Listed> {
        let content = self.content.map_or_else(|| Content::of_file(&self.path, job), Ok);
        let content = content.map_err(|error| in_file(&self.path.to_string_lossy(), error))?;
        Ok(Listed::new(content, stated.or(Format::by_extension(&self.path)), &self.below.unwrap_or_default()))
    }
}

/// What a path leads to.
pub(super) enum Holding {
    Files(Vec<Found>),
    Table(TableFormat, Location),
}

/// The files in the order of their paths.
pub fn list(
    paths: &[String],
    stated: Option<Format>,
    stdin: &StandardInput,
    job: &Job,
) -> Result<Vec<Listed>> {
    if paths == ["-"] {
        return Ok(vec![Listed::new(stdin.content(job)?, stated, Path::new(""))]);
    }
    let (mut files, mut left_out) = (Vec::new(), Vec::new());
    for path in paths {
        let before = files.len();
        let found = match find(path, job)? {
            Holding::Files(found) => found,
            // Its metadata is JSON, which may be what is wanted.
            Holding::Table(_, Location::Local(file)) if stated == Some(Format::Json) && file.is_file() => {
                vec![Found { path: file, below: None, content: None }]
            }
            Holding::Table(format, location) => {
                files.extend(format.list(&location, job)?);
                continue;
            }
        };
        for found in found {
            let is_named = found.below.is_none() || Path::new(path).extension() == found.path.extension();
            match is_named || is_wanted(&found.path, stated) {
                true => files.push(found.listed(stated, job)?),
                false => left_out.push(found.path),
            }
        }
        if files.len() == before {
            return plan_err!("there are no {} files in '{path}'", stated.map_or("data", Format::name));
        }
        if let Some(first) = files[before..].iter().find(|file| file.format == Some(Format::Parquet)) {
            TableFormat::refuse_part(&Location::parse(first.content.name())?)?;
        }
    }
    if let Some(first) = left_out.first() {
        job.notice(format!(
            "left out {} file(s) of other formats, such as '{}'",
            left_out.len(),
            first.display()
        ));
    }
    Ok(files)
}

/// Whether a file that nobody named belongs to its folder's table.
pub(super) fn is_wanted(path: &Path, stated: Option<Format>) -> bool {
    match (Format::by_extension(path), Format::extension(path)) {
        (Some(format), _) => stated.is_none_or(|stated| stated == format),
        // Writers leave parts with no extension, or with only a number after the dot.
        (None, Some(extension))
            if extension.contains(|character: char| character.is_ascii_digit())
                && extension != "md5"
                && !extension.starts_with("sha") =>
        {
            true
        }
        (None, Some(extension)) => {
            stated == Some(Format::Csv) && matches!(extension.as_str(), "txt" | "dat" | "tbl")
        }
        (None, None) => !path.file_name().is_some_and(|name| {
            ["README", "LICENSE", "manifest"].iter().any(|known| name.eq_ignore_ascii_case(known))
        }),
    }
}

/// The format that the files share.
pub(super) fn settle_format(files: &mut [Listed], job: &Job) -> Result<Format> {
    let mut first: Option<(Format, String)> = None;
    for file in files {
        let name = file.content.name().to_owned();
        let format = match file.format {
            None if file.content.len() > 0 => {
                file.content = file.content.decompressed(job).map_err(|error| in_file(&name, error))?;
                Some(Format::by_content(&file.content.read(0..256)?))
            }
            known => known,
        };
        match (format, &first) {
            (Some(format), None) => first = Some((format, name)),
            (Some(format), Some((other, other_name))) if format != *other => {
                let help = format!("name one format with a glob, or with read_{}()", other.name());
                return plan_err!("'{other_name}' is {} but '{name}' is {}", other.name(), format.name())
                    .help(Some(help));
            }
            _ => {}
        }
    }
    Ok(first.map_or(Format::Csv, |(format, _)| format))
}

fn find(typed: &str, job: &Job) -> Result<Holding> {
    let location = Location::parse(typed).map_err(|error| in_file(typed, error.into()))?;
    if typed.ends_with(ICEBERG_METADATA) && !is_pattern(typed) {
        return Ok(Holding::Table(TableFormat::Iceberg, location));
    }
    let path = &match location {
        Location::Local(path) => path,
        Location::Cloud(object) => {
            return super::cloud::find(typed, &object, job)
                .map_err(|error| in_file(&object.to_string(), error));
        }
    };
    // A file that exists is never a pattern, whatever is in its name.
    let files = match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => match TableFormat::of(&Location::Local(path.clone())) {
            Some(format) => return Ok(Holding::Table(format, Location::Local(path.clone()))),
            None => walk(path, path),
        },
        Ok(_) => Ok(vec![Found { path: path.into(), below: None, content: None }]),
        Err(_) if is_pattern(typed) => expand(path),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            plan_err!("there is no file or folder '{typed}'").help(near_path(path))
        }
        Err(error) => Err(in_file(typed, error.into())),
    };
    files.map(Holding::Files)
}

pub(super) fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

fn near_path(path: &Path) -> Option<String> {
    let folder = path.parent()?;
    let entries = fs::read_dir(if folder.as_os_str().is_empty() { Path::new(".") } else { folder }).ok()?;
    let names: Vec<String> =
        entries.flatten().take(10_000).map(|entry| entry.file_name().to_string_lossy().into()).collect();
    did_you_mean(&path.file_name()?.to_string_lossy(), names)
}

fn expand(pattern: &Path) -> Result<Vec<Found>> {
    let is_root = |folder: &&Path| folder.is_dir() || !is_pattern(&folder.to_string_lossy());
    let root = pattern.ancestors().find(is_root).unwrap_or(Path::new(""));
    refuse_table_format(root)?;
    let rest = pattern.strip_prefix(root).unwrap_or(pattern);
    let escaped = Path::new(&glob::Pattern::escape(&root.to_string_lossy())).join(rest);
    let matches = glob::glob(&escaped.to_string_lossy()).map_err(|error| {
        plan_datafusion_err!("'{}' is not a valid pattern: {}", pattern.display(), error.msg)
    })?;
    // Hidden names match only a pattern that asks for them.
    let wants_hidden = rest.iter().any(|name| name.to_string_lossy().starts_with(['_', '.']));
    let (root, mut found) = (root.strip_prefix(".").unwrap_or(root), Vec::new());
    for path in matches {
        let path = path.map_err(|error| plan_datafusion_err!("{error}"))?;
        let path = path.strip_prefix(".").unwrap_or(&path);
        let below = path.strip_prefix(root).unwrap_or(path);
        if !wants_hidden && below.iter().any(|name| is_hidden(&name.to_string_lossy())) {
            continue;
        }
        if path.is_dir() {
            found.extend(walk(path, root)?);
        } else {
            found.push(Found { below: Some(below.into()), path: path.into(), content: None });
        }
    }
    found.sort_by(|a, b| a.path.cmp(&b.path));
    found.dedup_by(|a, b| a.path == b.path);
    if found.is_empty() { plan_err!("no file matches '{}'", pattern.display()) } else { Ok(found) }
}

fn walk(folder: &Path, root: &Path) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    for entry in
        entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy()))
    {
        let entry =
            entry.map_err(|error| plan_datafusion_err!("cannot list '{}': {error}", folder.display()))?;
        if entry.file_type().is_dir() {
            refuse_table_format(entry.path())?;
        } else if entry.file_type().is_file() {
            let below = entry.path().strip_prefix(root).unwrap_or(entry.path()).into();
            found.push(Found { path: entry.into_path(), below: Some(below), content: None });
        }
    }
    Ok(found)
}

pub fn is_hidden(name: &str) -> bool {
    let lower = name.to_lowercase();
    name.starts_with('.')
        || name.starts_with("~$")
        || name.starts_with('_') && !name.contains('=')
        || NOT_DATA.iter().any(|end| lower.ends_with(end))
}

fn refuse_table_format(folder: &Path) -> Result<()> {
    let folder = Location::Local(folder.into());
    TableFormat::of(&folder).map_or(Ok(()), |format| Err(format.not_plain_files(&folder)))
}

fn partition(below: &Path) -> Vec<(String, Option<String>)> {
    let decode =
        |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), String::from);
    let key_and_value = |folder: &std::ffi::OsStr| {
        let (key, value) = folder.to_str()?.split_once('=').filter(|(key, _)| !key.is_empty())?;
        Some((decode(key), (value != NULL_PARTITION).then(|| decode(value))))
    };
    below.parent().into_iter().flatten().filter_map(key_and_value).collect()
}
