//! What a monitor remembers of a dataset between runs. This is a stored format: see `docs/store.md`.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use datafusion::common::{Result, exec_err};
use serde::{Deserialize, Serialize};

use super::{Digest, key_order};
use crate::history::{Place, Shelf, Store};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    /// Of all that verdicts depend on besides the data.
    pub rules: u64,
    /// Of all that sketches depend on besides the data.
    pub manner: u64,
    pub files: Vec<KnownFile>,
    /// In order.
    pub versions: Vec<Version>,
    /// Those of the last versions.
    pub records: Vec<Record>,
    /// The keys of versions that were deleted, until they are back or that is accepted.
    pub lost: Vec<String>,
    /// How many were last taken as normal.
    pub rows_without_version: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KnownFile {
    pub identity: u64,
    pub parts: Vec<Part>,
}

/// A file's rows of one version.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part {
    pub version: Option<String>,
    pub rows: u64,
    pub sketch: Place,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Version {
    pub key: String,
    /// What it stands for, in seconds since 1970, if that is a time.
    pub time: Option<i64>,
    /// The sum of its files' identities.
    pub makeup: u64,
    /// Of its rows.
    pub fingerprint: u64,
    pub files: u64,
    /// When its first and its last file were written.
    pub written: Option<(i64, i64)>,
    pub sketch: Option<Place>,
    /// Whether it seemed to be still being written.
    pub is_open: bool,
    pub is_accepted: bool,
    /// Whether its rows are gone, so that only its record is left.
    pub is_retired: bool,
}

/// A version as later ones are held against it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    pub time: Option<i64>,
    pub digest: Digest,
    /// In the order of their series.
    pub marks: Vec<Mark>,
}

/// One metric of one version.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Mark {
    /// A hash of the metric and the column.
    pub series: u64,
    pub value: Option<f64>,
    /// How far it lay from what was expected, if the past was long enough to expect much.
    pub miss: Option<f32>,
    pub standing: Standing,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    Normal,
    /// Normal, and what came before no longer counts.
    NewNormal,
    Incident {
        is_gradual: bool,
        is_rise: bool,
    },
}

impl Version {
    pub fn order(&self, other: &Self) -> Ordering {
        self.time.cmp(&other.time).then_with(|| key_order(&self.key, &other.key))
    }
}

impl Standing {
    pub fn is_incident(self) -> bool {
        matches!(self, Self::Incident { .. })
    }
}

impl Record {
    pub fn mark(&self, series: u64) -> Option<&Mark> {
        self.marks.binary_search_by_key(&series, |mark| mark.series).ok().map(|at| &self.marks[at])
    }
}

impl Memory {
    pub fn save(&self, shelf: Shelf) -> Result<bool> {
        let of_files = self.files.iter().flat_map(|file| &file.parts).map(|part| &part.sketch);
        shelf.save(self, of_files.chain(self.versions.iter().flat_map(|version| &version.sketch)))
    }
}

/// Makes what failed in the newest version the new normal. Gives that version, if the dataset has been judged.
pub fn accept(store: &Store, shelf_name: &str) -> Result<Option<String>> {
    const TRIES: usize = 5;
    for _ in 0..TRIES {
        let shelf = store.shelf(shelf_name)?;
        let mut memory: Memory = shelf.head()?.unwrap_or_default();
        let Some(newest) = memory.versions.last().cloned() else { return Ok(None) };
        (memory.lost, memory.rows_without_version) = (Vec::new(), None);
        let current = 1 + usize::from(newest.is_open);
        memory.versions.iter_mut().rev().take(current).for_each(|version| version.is_accepted = true);
        let marks = memory.records.iter_mut().rev().take(current).flat_map(|record| &mut record.marks);
        marks.filter(|mark| mark.standing.is_incident()).for_each(|mark| mark.standing = Standing::NewNormal);
        if memory.save(shelf)? {
            return Ok(Some(newest.key));
        }
    }
    exec_err!("other runs keep changing what the monitor remembers; try again")
}

/// The datasets that a lake has had: the name of each, by its key.
pub type Roster = BTreeMap<String, String>;

/// If another run is first, the next one makes the change again.
pub fn update_roster(store: &Store, shelf_name: &str, change: impl FnOnce(&mut Roster)) -> Result<Roster> {
    let shelf = store.shelf(shelf_name)?;
    let before: Roster = shelf.head()?.unwrap_or_default();
    let mut roster = before.clone();
    change(&mut roster);
    if roster != before {
        shelf.save(&roster, [].iter())?;
    }
    Ok(roster)
}
