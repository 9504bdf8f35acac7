//! What a monitor keeps of one dataset: a small head, and blobs that the head points to.
//!
//! A run adds one segment of blobs, and then a head with the next number. Only one process can make
//! a given number, and that one deletes what no later head can point to.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Mutex;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::MOST_TRIES;
use crate::job::lock;
use crate::sources::Content;
use crate::storage::{Draft, Location, unless_absent};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    segment: u32,
    start: u64,
    length: u64,
    checksum: u32,
}

pub struct Shelf {
    folder: Location,
    /// That of the head which was read, or 0.
    number: u64,
    head: Option<Bytes>,
    names: Vec<String>,
    segments: HashMap<u32, String>,
    own: u32,
    draft: Mutex<Option<(File, Draft)>>,
}

fn number_of(name: &str) -> Option<u64> {
    name.split(['-', '.']).next()?.parse().ok()
}

fn head_name(number: u64) -> String {
    format!("{number:08}.head")
}

impl Shelf {
    pub(super) fn open(folder: Location) -> Result<Self> {
        for _ in 0..MOST_TRIES {
            let names: Vec<String> = folder.files()?.into_iter().map(|(name, _)| name).collect();
            let heads =
                names.iter().filter(|name| name.ends_with(".head")).filter_map(|name| number_of(name));
            let number = heads.max().unwrap_or(0);
            let head =
                (number > 0).then(|| unless_absent(folder.join(&head_name(number)).read())).transpose()?;
            if head == Some(None) {
                continue;
            }
            let id = |name: &String| {
                u32::from_str_radix(name.strip_suffix(".sketches")?.split_once('-')?.1, 16).ok()
            };
            let segments: HashMap<u32, String> =
                names.iter().filter_map(|name| Some((id(name)?, name.clone()))).collect();
            let mut ids = std::iter::repeat_with(|| xxh3_64(uuid::Uuid::now_v7().as_bytes()) as u32);
            let own = ids.find(|id| !segments.contains_key(id)).unwrap_or_default();
            return Ok(Self {
                folder,
                number,
                head: head.flatten(),
                names,
                segments,
                own,
                draft: Mutex::default(),
            });
        }
        Err(exec_datafusion_err!("its files keep changing"))
    }

    pub fn head<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let decode = |head: &Bytes| match head.split_first_chunk() {
            Some((&checksum, bytes)) => self.decode(bytes, u32::from_le_bytes(checksum)),
            None => Err(self.damage()),
        };
        self.head.as_ref().map(decode).transpose()
    }

    /// False if someone has deleted it.
    pub fn has(&self, place: &Place) -> bool {
        place.segment == self.own || self.segments.contains_key(&place.segment)
    }

    pub fn put(&self, blob: &impl Serialize) -> Result<Place> {
        let (bytes, mut draft) = (encode(blob)?, lock(&self.draft));
        let mut write = || {
            let (file, _) = match &mut *draft {
                Some(draft) => draft,
                none => none.insert(Draft::new(&self.folder.join(&self.own_name()))?),
            };
            file.seek(SeekFrom::End(0)).and_then(|start| file.write_all(&bytes).map(|()| start))
        };
        let start = write().map_err(|error| self.cannot_write(error))?;
        Ok(Place { segment: self.own, start, length: bytes.len() as u64, checksum: xxh3_64(&bytes) as u32 })
    }

    /// Those that lie together are fetched together.
    pub fn get<T: DeserializeOwned>(&self, places: &[Place]) -> Result<Vec<T>> {
        let mut blobs = Vec::with_capacity(places.len());
        for places in places.chunk_by(|a, b| a.segment == b.segment) {
            let range = |place: &Place| place.start..place.start + place.length;
            let stored =
                self.segments.get(&places[0].segment).map(|name| Content::at(&self.folder.join(name)));
            let stored = stored.map(|segment| segment?.open_ranges(places.iter().map(range))).transpose()?;
            for place in places {
                let mut bytes = Vec::with_capacity(place.length as usize);
                match (&stored, &mut *lock(&self.draft)) {
                    (Some(segment), _) => bytes = segment.read_range(range(place))?,
                    (None, Some((file, _))) => {
                        file.seek(SeekFrom::Start(place.start))?;
                        file.take(place.length).read_to_end(&mut bytes)?;
                    }
                    (None, None) => {}
                }
                blobs.push(self.decode(&bytes, place.checksum)?);
            }
        }
        Ok(blobs)
    }

    /// `places` are all that the head points to. False if another run was first, whose work then stands.
    pub fn save<'a>(self, head: &impl Serialize, places: impl Iterator<Item = &'a Place>) -> Result<bool> {
        let bytes = encode(head)?;
        let bytes = [&(xxh3_64(&bytes) as u32).to_le_bytes()[..], &bytes].concat();
        if self.head.as_deref() == Some(&bytes) {
            return Ok(true);
        }
        let used: HashSet<u32> = places.map(|place| place.segment).collect();
        let draft = lock(&self.draft).take().filter(|_| used.contains(&self.own));
        let save = || {
            draft.map_or(Ok(()), |(file, draft)| draft.commit(file, false))?;
            // Its number may be free again because a still later head has replaced it.
            let is_overtaken = |(name, _): &(String, u64)| {
                name.ends_with(".head") && number_of(name) > Some(self.number + 1)
            };
            if !self.folder.join(&head_name(self.number + 1)).create(bytes)?
                || self.folder.files()?.iter().any(is_overtaken)
            {
                return self.folder.join(&self.own_name()).delete().map(|()| false);
            }
            // The last run's files stay, for any run that is still reading them.
            let is_used = |name: &String| used.iter().any(|id| self.segments.get(id) == Some(name));
            let spent = self
                .names
                .iter()
                .filter(|name| number_of(name).is_some_and(|number| number < self.number) && !is_used(name));
            spent.map(|name| self.folder.join(name)).try_for_each(|file| file.delete()).map(|()| true)
        };
        save().map_err(|error| self.cannot_write(error))
    }

    fn own_name(&self) -> String {
        format!("{:08}-{:08x}.sketches", self.number + 1, self.own)
    }

    fn decode<T: DeserializeOwned>(&self, bytes: &[u8], checksum: u32) -> Result<T> {
        let whole = Some(bytes).filter(|bytes| xxh3_64(bytes) as u32 == checksum);
        whole.and_then(|bytes| postcard::from_bytes(bytes).ok()).ok_or_else(|| self.damage())
    }

    fn damage(&self) -> DataFusionError {
        exec_datafusion_err!(
            "what the monitor keeps in '{}' is damaged; delete that folder, and it learns anew",
            self.folder
        )
    }

    fn cannot_write(&self, error: std::io::Error) -> DataFusionError {
        exec_datafusion_err!("cannot write to the store at '{}': {error}", self.folder)
    }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_extend(value, Vec::new()).map_err(|error| DataFusionError::External(error.into()))
}
