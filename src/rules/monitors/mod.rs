//! Monitors: from a dataset's rows to findings, by what was normal before.
//!
//!     sketch ──► survey ──► digest ──► judge ──► results
//!
//! Each file is read once, into a `sketch`. The `survey` merges those by version, and keeps its `memory` in
//! the store. A version's `digest` has its figures, and `judge` holds them against the `baseline` of each.
//! `drift`, `schema` and `consistency` compare digests; `calendar` knows when versions are due, `succession` how they follow
//! on from the last run's, and `arrival` which are late or lost.

mod arrival;
mod baseline;
mod calendar;
mod consistency;
mod digest;
mod drift;
mod judge;
mod memory;
mod reading;
mod review;
mod schema;
mod sketch;
mod succession;
mod survey;
mod verdict;

pub use calendar::key_order;
pub use digest::{Digest, is_named_as_id};
pub use memory::{Roster, accept, update_roster};
#[cfg(feature = "cluster")]
pub use reading::ByVersion;
pub use reading::{FETCHED_FILES, Sketcher, Unread, Versioning, dates_of, merge_versions, sketch_files};
pub use review::{CustomValues, Review};
pub use survey::{Reader, Survey, Watch};
pub use verdict::STILL_OPEN;

use xxhash_rust::xxh3::xxh3_64;

/// The same in every run and release.
pub fn stable_hash(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}
