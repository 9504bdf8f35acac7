//! The figures of one version: little enough to keep for every version of the baseline.

use arrow::datatypes::DataType;
use assay_udfs::Placeholders;
use assay_udfs::metrics::conformity::Conformity;
use assay_udfs::values::Kind;
use serde::{Deserialize, Serialize};

use super::sketch::{ColumnSketch, Estimate, Family, Ranks, Sketch};
use crate::words::same_but_for_case;

const BUCKETS: usize = 160;
/// A column with more different values than this has no categories.
pub const MOST_CATEGORIES: usize = 200;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Digest {
    pub(super) rows: u64,
    pub(super) different_rows: Estimate,
    /// In the table's order.
    pub(super) columns: Vec<Column>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Column {
    pub name: String,
    /// Empty if the values do not tell.
    pub data_type: String,
    pub family: Family,
    /// Those that are not NULL, and those that are not missing.
    pub values: u64,
    pub present: u64,
    pub distinct: Estimate,
    pub semantic_type: Option<String>,
    /// The semantic types that any value conforms to.
    pub conforming: Vec<(String, u64)>,
    pub numbers: Ranks,
    pub quartiles: [f64; 3],
    /// All of them, and those that are outliers even if chance has moved the quartiles.
    pub outliers: [u64; 2],
    /// The commonest values, in the order of their text.
    pub common: Vec<(String, u64)>,
    pub forms: Vec<(u8, u64)>,
    pub newest: Option<i64>,
}

impl Digest {
    pub fn of(sketch: &Sketch) -> Self {
        let conformity = Conformity::new(&Kind::of(&DataType::Utf8), Placeholders::default(), None);
        let mut columns: Vec<&ColumnSketch> = sketch.columns.iter().collect();
        columns.sort_by_key(|column| column.place);
        let columns = columns.into_iter().map(|column| Column::of(column, &conformity)).collect();
        Self { rows: sketch.rows, different_rows: sketch.different_rows.estimate(), columns }
    }

    /// An exact name wins. `place` is where it is likely to be.
    pub(super) fn column(&self, name: &str, place: usize) -> Option<&Column> {
        let exact =
            self.columns.get(place).into_iter().chain(&self.columns).find(|column| column.name == name);
        exact.or_else(|| self.columns.iter().find(|column| same_but_for_case(&column.name, name)))
    }
}

impl Column {
    fn of(sketch: &ColumnSketch, conformity: &Conformity) -> Self {
        let ranks = sketch.numbers.ranks();
        let slack = 0.02 + 1.5 / (ranks.count().max(1) as f64).sqrt();
        let mut common: Vec<(String, u64)> = sketch.common.clone().into_iter().flatten().collect();
        common.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        common.truncate(MOST_CATEGORIES);
        common.sort();
        let conforming = conformity.conforming(&sketch.conformity).filter(|&(_, count)| count > 0);
        Self {
            name: sketch.name.clone(),
            data_type: Vec::from_iter(sketch.types.iter().map(String::as_str)).join(" and "),
            family: sketch.family,
            values: sketch.values,
            present: sketch.conformity[0],
            distinct: sketch.distinct.estimate(),
            semantic_type: conformity.fit(&sketch.conformity).map(|(kind, _)| kind.name.into()),
            conforming: conforming.map(|(kind, count)| (kind.name.into(), count)).collect(),
            numbers: sketch.numbers.at_most(BUCKETS).ranks(),
            quartiles: [0.25, 0.5, 0.75].map(|share| ranks.quantile(share)),
            outliers: [ranks.outliers(0.0), ranks.outliers(slack)],
            common,
            forms: sketch.forms.clone(),
            newest: sketch.newest,
        }
    }

    /// Whether it has few values, each of which comes again and again.
    pub fn is_categorical(&self) -> bool {
        let listed: u64 = self.common.iter().map(|&(_, count)| count).sum();
        self.present > 0
            && self.distinct.count <= MOST_CATEGORIES.min(self.values as usize / 3) as f64
            && listed as f64 >= 0.99 * self.present as f64
    }

    pub fn count_of(&self, value: &str) -> u64 {
        self.common.binary_search_by(|(known, _)| known.as_str().cmp(value)).map_or(0, |at| self.common[at].1)
    }
}

/// Whether a column's name says that its values only label things.
pub fn is_named_as_id(name: &str) -> bool {
    let lower = name.to_lowercase();
    let last_word = lower.rsplit(['_', '.', ' ', '-']).next().unwrap_or_default();
    matches!(last_word, "id" | "no" | "nr" | "seq")
        || name.ends_with("Id")
        || name.ends_with("ID") && !name.ends_with("AID")
        || lower.ends_with("key")
}
