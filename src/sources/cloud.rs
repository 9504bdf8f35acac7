//! Finds the files that a URL stands for, and reads them by ranges.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use glob::{MatchOptions, Pattern};

use super::content::{Content, ContentWriter};
use super::listing::{Found, Holding, is_hidden, is_pattern};
use super::managed::TableFormat;
use crate::job::Job;
use crate::storage::{Location, Object, Stored, unless_absent};

/// What is fetched for a read that nothing has prepared for.
const WINDOW_BYTES: u64 = 4 << 20;

pub(super) fn find(typed: &str, object: &Object, job: &Job) -> Result<Holding> {
    let one = |content: Content| {
        Holding::Files(vec![Found { path: content.name().into(), below: None, content: Some(content) }])
    };
    if object.is_web() {
        let mut writer = ContentWriter::new(job);
        object.download(&mut writer)?;
        return Ok(one(writer.finish(&object.to_string())?));
    }
    let may_be_file = !typed.ends_with('/') && !object.path.as_ref().is_empty();
    if let Some(file) =
        may_be_file.then(|| unless_absent(object.head())).transpose()?.flatten().filter(|file| file.size > 0)
    {
        return Ok(one(Content::of_object(file)));
    }
    let parts: Vec<&str> = object.path.as_ref().split('/').collect();
    let (root, pattern) =
        parts.split_at(parts.iter().position(|part| is_pattern(part)).unwrap_or(parts.len()));
    let Location::Cloud(root) = Location::parse(&format!("{}/{}", object.root, root.join("/")))? else {
        return Ok(Holding::Files(Vec::new()));
    };
    let wants_hidden = pattern.iter().any(|name| name.starts_with(['_', '.']));
    let matcher = Pattern::new(&pattern.join("/"))
        .map_err(|error| plan_datafusion_err!("it is not a valid pattern: {}", error.msg))?;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let mut found = Vec::new();
    for (below, file) in root.list()? {
        match TableFormat::described_by(&below) {
            Some(("", format)) if pattern.is_empty() => {
                return Ok(Holding::Table(format, Location::Cloud(root)));
            }
            Some((folder, format)) => return Err(format.not_plain_files(&Location::Cloud(root.join(folder)))),
            None => {}
        }
        // A pattern that matches a folder takes all that is in it.
        let is_matched = pattern.is_empty()
            || Path::new(&below).ancestors().any(|path| matcher.matches_path_with(path, options));
        if is_matched && (wants_hidden || !below.split('/').any(is_hidden)) {
            found.extend(as_found(below, file));
        }
    }
    if found.is_empty() { plan_err!("no file is there") } else { Ok(Holding::Files(found)) }
}

/// `None` for the empty object with which some tools mark a folder.
pub(super) fn as_found(below: String, file: Stored) -> Option<Found> {
    let content =
        (file.size > 0 || Path::new(&below).extension().is_some()).then(|| Content::of_object(file))?;
    Some(Found { path: content.name().into(), below: Some(PathBuf::from(below)), content: Some(content) })
}

/// An object, with the stretches of it that have been fetched.
#[derive(Debug, Clone)]
pub(super) struct Fetched {
    pub file: Stored,
    pub stretches: Vec<(u64, Bytes)>,
}

impl Fetched {
    pub fn fetch(&mut self, mut ranges: Vec<Range<u64>>) -> io::Result<()> {
        ranges.retain(|range| {
            !range.is_empty()
                && self.at(range.start).is_none_or(|rest| (rest.len() as u64) < range.end - range.start)
        });
        let starts: Vec<u64> = ranges.iter().map(|range| range.start).collect();
        self.stretches.extend(starts.into_iter().zip(self.file.read_ranges(ranges)?));
        Ok(())
    }

    /// Some bytes from that place on.
    pub fn read(&mut self, position: u64) -> io::Result<&[u8]> {
        if self.at(position).is_none() {
            // Only the newest window is kept.
            self.stretches.retain(|(_, bytes)| bytes.len() as u64 != WINDOW_BYTES);
            self.fetch(std::iter::once(position..self.file.size.min(position + WINDOW_BYTES)).collect())?;
        }
        self.at(position).ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn at(&self, position: u64) -> Option<&[u8]> {
        let rests = self
            .stretches
            .iter()
            .filter_map(|(start, bytes)| bytes.get(position.checked_sub(*start)? as usize..));
        rests.max_by_key(|rest| rest.len()).filter(|rest| !rest.is_empty())
    }
}
