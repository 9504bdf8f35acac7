//! Brings a dataset's versions up to date, reading only the files that are new.

use std::collections::{BTreeMap, HashMap};

use assay_udfs::Placeholders;
use datafusion::common::Result;
use rayon::prelude::*;

use super::calendar::time_of;
use super::memory::{KnownFile, Memory, Part, Record, Version};
use super::reading::{ByVersion, Unread, dates_of};
use super::sketch::Sketch;
use super::{Digest, stable_hash};
use crate::history::{Place, Shelf};
use crate::job::Job;
use crate::sources::{Listed, ReadOptions};

const MERGED_AT_ONCE: usize = 32;
/// Changes when sketches of the same rows would. Those of files are then made again.
const SKETCH_FORMAT: u32 = 1;

/// Makes the sketches of new files.
pub struct Reader<'a> {
    pub options: &'a ReadOptions,
    pub placeholders: &'a Placeholders,
    /// Whether rows say what version they are of. If not, dates in the paths do.
    pub is_by_row: bool,
    pub files_at_once: usize,
    pub read: &'a dyn Fn(&[Unread]) -> Result<Vec<ByVersion>>,
}

/// One dataset, with what is remembered of it.
pub struct Watch {
    pub(super) shelf: Shelf,
    pub(super) old: Memory,
    pub(super) now: i64,
}

/// A dataset as it is now.
pub struct Survey {
    pub(super) watch: Watch,
    pub(super) new: Memory,
    /// Whether its versions are in the data, and not one for each run.
    pub(super) is_dated: bool,
    /// By version, for those that were merged in this run.
    pub(super) digests: HashMap<String, Digest>,
    pub(super) rows_without_version: u64,
    /// The keys of versions that lie far in the future, and so are not judged.
    pub(super) strays: Vec<String>,
    /// By version, the places of its files in the listing.
    pub(super) files_of: HashMap<String, Vec<usize>>,
    pub files_read: usize,
}

/// A file's part of a version.
#[derive(Clone, Copy)]
struct Member {
    place: usize,
    identity: u64,
    sketch: Place,
    is_new: bool,
}

impl Watch {
    pub fn new(shelf: Shelf, now: jiff::Timestamp) -> Result<Self> {
        Ok(Self { old: shelf.head()?.unwrap_or_default(), shelf, now: now.as_second() })
    }

    pub fn survey_files(mut self, files: &[Listed], reader: &Reader, job: &Job) -> Result<Survey> {
        let Reader { options, placeholders, is_by_row, .. } = reader;
        let dates = (!is_by_row).then(|| dates_of(files)).flatten();
        let is_dated = *is_by_row || dates.is_some();
        let manner = stable_hash(&format!("{SKETCH_FORMAT} {is_dated} {options:?} {placeholders:?}"));
        let remembered =
            std::mem::take(&mut self.old.files).into_iter().filter(|_| manner == self.old.manner);
        let remembered: HashMap<u64, KnownFile> = remembered
            .filter(|file| file.parts.iter().all(|part| self.shelf.has(&part.sketch)))
            .map(|file| (file.identity, file))
            .collect();
        let identity =
            |file: &Listed| stable_hash(&file.identity().unwrap_or_else(|| uuid::Uuid::now_v7().to_string()));
        let identities: Vec<u64> = files.iter().map(identity).collect();
        let mut known: Vec<Option<KnownFile>> =
            identities.iter().map(|identity| remembered.get(identity).cloned()).collect();
        let unread: Vec<usize> = (0..files.len()).filter(|&place| known[place].is_none()).collect();
        job.progress.expect(unread.iter().map(|&place| files[place].content.len()).sum());

        let keep = |(&place, sketches): (&usize, ByVersion)| {
            let part = |(version, sketch): (_, Sketch)| {
                Ok(Part { version, rows: sketch.rows, sketch: self.shelf.put(&sketch)? })
            };
            Ok(KnownFile {
                identity: identities[place],
                parts: sketches.into_iter().map(part).collect::<Result<_>>()?,
            })
        };
        let version = |place: usize| dates.as_ref().map_or(Some(String::new()), |dates| dates[place].clone());
        for places in unread.chunks(reader.files_at_once) {
            let new: Vec<Unread> =
                places.iter().map(|&place| (files[place].clone(), version(place))).collect();
            let sketched: Vec<Result<KnownFile>> =
                places.par_iter().zip((reader.read)(&new)?).map(keep).collect();
            for (&place, file) in places.iter().zip(sketched) {
                known[place] = Some(file?);
            }
        }

        let known: Vec<KnownFile> = known.into_iter().flatten().collect();
        let (mut members, mut rows_without_version) = (BTreeMap::<&String, Vec<Member>>::new(), 0);
        for (place, file) in known.iter().enumerate() {
            for Part { version, rows, sketch } in &file.parts {
                let member = Member {
                    place,
                    identity: file.identity,
                    sketch: *sketch,
                    is_new: unread.binary_search(&place).is_ok(),
                };
                match version {
                    Some(version) => members.entry(version).or_default().push(member),
                    None => rows_without_version += rows,
                }
            }
        }
        let earlier: HashMap<&str, &Version> = match is_dated {
            true => self.old.versions.iter().map(|version| (version.key.as_str(), version)).collect(),
            false => self.old.versions.last().map(|last| ("", last)).into_iter().collect(),
        };
        let merge = |(key, members): (&&String, &Vec<Member>)| {
            let earlier = earlier.get(key.as_str()).copied().filter(|_| manner == self.old.manner);
            self.version(key, members, earlier, files)
                .map(|version| (version, members.iter().map(|member| member.place).collect()))
        };
        let (versions, places): (Vec<_>, Vec<Vec<usize>>) =
            members.par_iter().map(merge).collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let mut survey = self.survey(versions, manner, is_dated, rows_without_version)?;
        let keys = survey
            .new
            .versions
            .last()
            .filter(|_| !is_dated)
            .map_or_else(|| members.into_keys().cloned().collect(), |last| vec![last.key.clone()]);
        survey.files_of = keys.into_iter().zip(places).collect();
        (survey.new.files, survey.files_read) = (known, unread.len());
        Ok(survey)
    }

    /// For a table that has no files, and so was read whole.
    pub fn survey_table(self, mut sketches: ByVersion, is_dated: bool) -> Result<Survey> {
        let rows_without_version = sketches.remove(&None).map_or(0, |sketch| sketch.rows);
        let version = |(key, sketch): (Option<String>, Sketch)| {
            (
                Version { fingerprint: sketch.fingerprint(), ..blank(key.unwrap_or_default()) },
                Some(Digest::of(&sketch)),
            )
        };
        self.survey(sketches.into_par_iter().map(version).collect(), 0, is_dated, rows_without_version)
    }

    /// Where files were only added, they are merged into the sketch that the version had.
    fn version(
        &self,
        key: &str,
        members: &[Member],
        earlier: Option<&Version>,
        files: &[Listed],
    ) -> Result<(Version, Option<Digest>)> {
        let makeup = |members: &mut dyn Iterator<Item = &Member>| {
            members.fold(0_u64, |sum, member| sum.wrapping_add(member.identity))
        };
        let times = || members.iter().filter_map(|member| files[member.place].modified());
        let mut version = Version {
            makeup: makeup(&mut members.iter()),
            files: members.len() as u64,
            written: times().min().zip(times().max()),
            ..blank(key.into())
        };
        let earlier = earlier
            .filter(|earlier| earlier.makeup == makeup(&mut members.iter().filter(|member| !member.is_new)));
        let base = earlier.and_then(|earlier| earlier.sketch).filter(|sketch| self.shelf.has(sketch));
        let added =
            members.iter().filter(|member| member.is_new || base.is_none()).map(|member| member.sketch);
        let mut places: Vec<Place> = base.into_iter().chain(added).collect();
        if let (Some(earlier), Some(_), [only]) = (earlier, base, &places[..]) {
            return Ok((Version { fingerprint: earlier.fingerprint, sketch: Some(*only), ..version }, None));
        }
        places.sort();
        let merged = |places: &[Place]| {
            Ok(self.shelf.get(places)?.into_iter().reduce(Sketch::merge).unwrap_or_default())
        };
        let sketch: Result<Sketch> = places
            .par_chunks(MERGED_AT_ONCE)
            .map(merged)
            .try_reduce_with(|a, b| Ok(a.merge(b)))
            .unwrap_or(Ok(Sketch::default()));
        let sketch = sketch?;
        version.fingerprint = sketch.fingerprint();
        version.sketch = Some(if let [only] = places[..] { only } else { self.shelf.put(&sketch)? });
        Ok((version, Some(Digest::of(&sketch))))
    }
}

fn blank(key: String) -> Version {
    let time = time_of(&key);
    Version {
        key,
        time,
        makeup: 0,
        fingerprint: 0,
        files: 0,
        written: None,
        sketch: None,
        is_open: false,
        is_accepted: false,
        is_retired: false,
    }
}

impl Survey {
    /// Of the newest version.
    pub fn into_digest(mut self) -> Result<Digest> {
        self.digest(self.new.versions.len() - 1)
    }

    /// From the last run, if the version has not changed.
    pub(super) fn record_of(&self, version: &Version) -> Option<&Record> {
        let mut recorded = self.watch.old.versions.iter().rev().zip(self.watch.old.records.iter().rev());
        let same =
            recorded.find(|(earlier, _)| earlier.key == version.key && earlier.makeup == version.makeup);
        same.map(|(_, record)| record)
    }

    pub(super) fn digest(&mut self, place: usize) -> Result<Digest> {
        let version = &self.new.versions[place];
        match (self.digests.remove(&version.key), version.sketch) {
            (Some(digest), _) => Ok(digest),
            (None, _) if let Some(record) = self.record_of(version) => Ok(record.digest.clone()),
            (None, sketch) => {
                Ok(Digest::of(&self.watch.shelf.get(sketch.as_slice())?.pop().unwrap_or_default()))
            }
        }
    }
}
