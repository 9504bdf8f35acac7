//! What a comparison found, in figures.

/// The figures of one `compare`, over all rows.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// How the rows fared.
    pub rows: Counts,
    /// Each column that is not in the key, with the number of rows in which it changed.
    pub changes: Vec<(String, u64)>,
    /// How the two tables' columns differ, in words.
    pub schema: Vec<String>,
}

/// Rows by how they compare. `equal` and `changed` count pairs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Counts {
    /// The same on both sides, within any tolerance.
    pub equal: u64,
    /// With the same key and other values.
    pub changed: u64,
    /// With no partner on the right.
    pub only_left: u64,
    /// With no partner on the left.
    pub only_right: u64,
}

impl Counts {
    /// The rows that `compare` gives.
    pub fn differences(&self) -> u64 {
        self.changed + self.only_left + self.only_right
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.equal += more.equal;
        self.changed += more.changed;
        self.only_left += more.only_left;
        self.only_right += more.only_right;
    }
}
