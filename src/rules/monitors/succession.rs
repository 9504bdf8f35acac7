//! Puts the versions that were found in order, and joins them to those of the last run.

use std::collections::{HashMap, HashSet};

use datafusion::common::{Result, exec_err};

use super::calendar::{DAY, Rhythm, spell_time, time_of};
use super::memory::{Memory, Version};
use super::{Digest, Survey, Watch};

/// A version in the future that is this many steps after the one before has a mistaken date.
const STRAY_STEPS: i64 = 10;

impl Watch {
    pub(super) fn survey(
        self,
        found: Vec<(Version, Option<Digest>)>,
        manner: u64,
        is_dated: bool,
        rows_without_version: u64,
    ) -> Result<Survey> {
        let (mut versions, mut digests) = (Vec::new(), HashMap::new());
        for (mut version, digest) in found {
            if !is_dated {
                versions = self.runs_before(&mut version);
            }
            digests.extend(digest.map(|digest| (version.key.clone(), digest)));
            versions.push(version);
        }
        if versions.is_empty() {
            return exec_err!(
                "it has no rows{}",
                if rows_without_version > 0 { " whose version is not NULL" } else { ", and so no version" }
            );
        }
        let (mut strays, mut new) = (Vec::new(), Memory { manner, ..Memory::default() });
        if is_dated {
            put_in_order(&mut versions)?;
            strays = self.split_off_strays(&mut versions);
        }
        if is_dated && manner == self.old.manner {
            new.lost = self.follow_on(&mut versions);
        }
        // What was accepted is those rows, and no others that come under the same key.
        let accepted: HashMap<&String, u64> = self
            .old
            .versions
            .iter()
            .filter(|old| old.is_accepted)
            .map(|old| (&old.key, old.fingerprint))
            .collect();
        versions.iter_mut().for_each(|version| {
            version.is_accepted = accepted.get(&version.key) == Some(&version.fingerprint)
        });
        new.versions = versions;
        Ok(Survey {
            watch: self,
            new,
            is_dated,
            digests,
            rows_without_version,
            strays,
            files_of: HashMap::new(),
            files_read: 0,
        })
    }

    fn split_off_strays(&self, versions: &mut Vec<Version>) -> Vec<String> {
        let present = versions.partition_point(|version| version.time <= Some(self.now + 2 * DAY));
        let step = Rhythm::of(&versions[..present]).step();
        let is_stray = |at: usize| Some(versions[at].time? - versions[at - 1].time? > STRAY_STEPS * step?);
        let first = (present.max(1)..versions.len()).find(|&at| is_stray(at) == Some(true));
        versions.drain(first.unwrap_or(versions.len())..).map(|version| version.key).collect()
    }

    /// The oldest versions may be deleted as new ones come, and stay part of the past. Gives the keys of any others
    /// that are gone.
    fn follow_on(&self, versions: &mut Vec<Version>) -> Vec<String> {
        let old = &self.old.versions;
        let earlier: HashMap<&String, &Version> = old.iter().map(|old| (&old.key, old)).collect();
        for version in versions.iter_mut() {
            // To write the same rows again does not make them newer.
            let same = earlier.get(&version.key).filter(|old| old.fingerprint == version.fingerprint);
            version.written = same.map_or(version.written, |same| same.written);
        }
        let keys: HashSet<&String> = versions.iter().map(|version| &version.key).collect();
        let expired = old.iter().take_while(|old| old.order(&versions[0]).is_lt()).count();
        let retired = old.iter().take_while(|old| old.is_retired).count().min(expired);
        let arrived = keys.iter().filter(|key| !earlier.contains_key(**key)).count();
        let is_purged = expired - retired > (arrived + 1).max((old.len() - retired) / 2);
        let gone = old[if is_purged { retired } else { expired }..].iter().filter(|old| !old.is_retired);
        let lost = self.old.lost.iter().chain(gone.map(|old| &old.key)).filter(|key| !keys.contains(key));
        let lost = lost.cloned().collect();
        let recorded = old.len() - self.old.records.len();
        let kept = old[recorded.min(expired)..expired].iter();
        versions.splice(..0, kept.map(|old| Version { sketch: None, is_retired: true, ..old.clone() }));
        lost
    }

    /// Where each run is a version, one that finds the same rows as the last is that version again.
    fn runs_before(&self, version: &mut Version) -> Vec<Version> {
        let mut before = self.old.versions[self.old.versions.len() - self.old.records.len()..].to_vec();
        before.iter_mut().for_each(|earlier| earlier.sketch = None);
        (version.key, version.time) = match before.pop_if(|last| last.fingerprint == version.fingerprint) {
            Some(same) => (same.key, same.time),
            None => {
                let after = before.last().and_then(|last| time_of(&last.key)).map_or(0, |last| last + 1);
                let seen = self.now.max(after);
                let key = spell_time(seen);
                (
                    if key.contains('T') { key } else { format!("{key}T00:00:00") },
                    Some(version.written.map_or(seen, |(_, last)| last)),
                )
            }
        };
        before
    }
}

fn put_in_order(versions: &mut [Version]) -> Result<()> {
    let is_local_date = |key: &&String| {
        let lengths: Vec<usize> =
            key.split(|sign: char| !sign.is_ascii_digit()).map(str::len).take(3).collect();
        matches!(lengths[..], [1..=2, 1..=2, 4])
    };
    if let Some(key) = versions.iter().map(|version| &version.key).find(is_local_date) {
        return exec_err!(
            "VERSIONED BY gives text such as '{key}', whose order is unclear; make it a date with to_date()"
        );
    } else if versions.iter().any(|version| version.time.is_none()) {
        versions.iter_mut().for_each(|version| version.time = None);
    }
    versions.sort_by(Version::order);
    Ok(())
}
