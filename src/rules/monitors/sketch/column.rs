//! What is kept of one column. Its values are counted first, so that all else is done once for each.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Float64Type};
use assay_udfs::metrics::conformity::Conformity;
use assay_udfs::metrics::{Sink, Sum};
use assay_udfs::values::{Class, Kind, as_text, plain};
use datafusion::common::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::histogram::Histogram;
use super::{Counted, Distinct, Manner, mixed, summed, tally};
use crate::mask::{harmless, is_card, is_named_as_secret, masked_text};
use crate::types::sql_name;

/// A batch with no more different values than this has them all counted. Otherwise, only those in 1 row of `COMMON`.
const FEW_VALUES: usize = 256;
const COMMON: u64 = 1000;
const MOST_COMMON_VALUES: usize = 1024;
const LONGEST_COMMON_VALUE: usize = 120;
/// The bytes of a text that tell its form.
const FORM_BYTES: usize = 48;
const NULL_HASH: u64 = 0x9E37_79B9_7F4A_7C15;

/// Types that hold the same sort of value. The later wins in a merge.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Family {
    #[default]
    Unknown,
    Boolean,
    Whole,
    Fraction,
    Date,
    Timestamp,
    Other,
    Text,
}

impl Family {
    fn of(kind: &Kind) -> Self {
        match (kind.class(), kind.data_type()) {
            (_, DataType::Null) => Self::Unknown,
            (Class::Boolean, _) => Self::Boolean,
            (Class::Fixed { scale: 0 } | Class::WideDecimal { scale: 0 } | Class::Unsigned, _) => Self::Whole,
            _ if kind.is_number() => Self::Fraction,
            (Class::Moment { .. }, DataType::Timestamp(..)) => Self::Timestamp,
            (Class::Moment { .. }, _) => Self::Date,
            (Class::Text, _) => Self::Text,
            _ => Self::Other,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Whole | Self::Fraction)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ColumnSketch {
    pub name: String,
    pub place: usize,
    /// Empty if the values do not tell.
    pub types: BTreeSet<String>,
    pub family: Family,
    /// Those that are not NULL.
    pub values: u64,
    pub distinct: Distinct,
    /// The counters of [`Conformity`], whose first is the values that are not missing.
    pub conformity: Vec<u64>,
    pub numbers: Histogram,
    /// `None` once they are too many.
    pub common: Option<BTreeMap<String, u64>>,
    /// Texts by the sorts of character that they have.
    pub forms: Vec<(u8, u64)>,
    /// Of dates and timestamps, in seconds since 1970.
    pub newest: Option<i64>,
}

impl ColumnSketch {
    /// Also gives a hash for each row.
    pub(super) fn of(
        name: &str,
        place: usize,
        values: &ArrayRef,
        manner: &Manner,
    ) -> Result<(Self, Vec<u64>)> {
        let is_partition = manner.is_partition(name);
        let values = plain(values)?;
        let (kind, nulls) = (Kind::of(values.data_type()), values.logical_nulls());
        let mut hashes = hashes(&kind, &values)?;
        let counted = match nulls.filter(|nulls| nulls.null_count() > 0) {
            None => tally(hashes.iter().copied().enumerate()),
            Some(nulls) => {
                (!nulls.inner()).set_indices().for_each(|row| hashes[row] = NULL_HASH);
                tally(hashes.iter().copied().enumerate().filter(|&(row, _)| nulls.is_valid(row)))
            }
        };
        let different = match counted.len() == values.len() {
            true => values.clone(),
            false => {
                take(&values, &counted.iter().map(|value| value.first_row).collect::<UInt32Array>(), None)?
            }
        };
        let different = if is_partition { as_text(&different)? } else { different };
        let kind = Kind::of(different.data_type());
        let counts: Vec<u64> = counted.iter().map(|value| value.count.into()).collect();
        let mut own = Self {
            name: name.into(),
            place,
            family: Family::of(&kind),
            values: counts.iter().sum(),
            common: Some(BTreeMap::new()),
            ..Self::default()
        };
        let conformity = Conformity::new(&kind, manner.placeholders.clone(), None);
        own.conformity = vec![0; conformity.width()];
        if kind.is_keyed() || own.family == Family::Text {
            let counters = &mut own.conformity;
            conformity.add(
                &different,
                &mut Sink { width: counters.len(), counters, groups: None, weights: Some(&counts) },
            )?;
        } else {
            own.conformity[0] = own.values;
        }
        // A hash of nine or sixteen digits could be found by trying them all.
        let is_sensitive = conformity
            .conforming(&own.conformity)
            .any(|(kind, count)| count > 0 && matches!(kind.name, "ssn" | "credit_card"));
        let is_harmless = |row| {
            let spelt = assay_udfs::values::spellings(&values.slice(row, 1)).unwrap_or_default();
            spelt.iter().flatten().all(|text| masked_text(text) == **text && !text.parse().is_ok_and(is_card))
        };
        own.distinct = Distinct::of(&counted, |row| !is_sensitive || is_harmless(row));
        own.add_values(&kind, &different, &counted, manner)?;
        let dates = conformity.present_and_dates(&own.conformity).1;
        own.types.extend(own.type_name(&kind, manner.has_inferred_types && !is_partition, dates));
        if own.types.is_empty() && own.conformity[0] == 0 {
            own.family = Family::Unknown;
        }
        Ok((own, hashes))
    }

    fn add_values(
        &mut self,
        kind: &Kind,
        different: &ArrayRef,
        counted: &[Counted],
        manner: &Manner,
    ) -> Result<()> {
        let counts = || counted.iter().map(|value| value.count);
        if self.family.is_number() {
            let numbers = cast(different, &DataType::Float64)?;
            self.numbers =
                Histogram::of(numbers.as_primitive::<Float64Type>().values().iter().copied().zip(counts()));
        } else if let Class::Moment { nanos } = kind.class() {
            let (mut keys, soon) = (Vec::new(), jiff::Timestamp::now().as_second() + 2 * 86_400);
            kind.push_keys(different, &mut keys)?;
            let seconds =
                keys.into_iter().map(|key| (kind.units(key) * i128::from(nanos) / 1_000_000_000) as i64);
            self.newest = seconds.filter(|&moment| moment < soon).max();
        }
        if self.family == Family::Text {
            let (texts, mut forms) = (cast(different, &DataType::Utf8View)?, [0; 256]);
            for (text, count) in texts.as_string_view().iter().flatten().zip(counts()) {
                forms[usize::from(form(text))] +=
                    if manner.placeholders.is_missing(text) { 0 } else { u64::from(count) };
            }
            self.forms = (0..=u8::MAX).zip(forms).filter(|&(_, count)| count > 0).collect();
        }
        if matches!(self.family, Family::Text | Family::Boolean | Family::Whole) {
            let least = if counted.len() <= FEW_VALUES { 1 } else { (self.values / COMMON).max(5) };
            let (places, counts): (Vec<u32>, Vec<u32>) =
                (0..).zip(counts()).filter(|&(_, count)| u64::from(count) >= least).unzip();
            let texts = assay_udfs::values::spellings(&take(different, &UInt32Array::from(places), None)?)?;
            let common = self.common.get_or_insert_default();
            for (text, count) in
                texts.iter().flatten().zip(counts).filter(|(text, _)| !manner.placeholders.is_missing(text))
            {
                let text = if is_named_as_secret(&self.name) { "***".into() } else { harmless(text) };
                *common.entry(text[..text.floor_char_boundary(LONGEST_COMMON_VALUE)].into()).or_default() +=
                    u64::from(count);
            }
        }
        Ok(())
    }

    /// A type that was worked out from one day's text may differ from the next day's for no good reason.
    fn type_name(&self, kind: &Kind, is_inferred: bool, dates: u64) -> Option<String> {
        let is_digits = self.forms.iter().all(|&(sorts, _)| sorts == form("0"));
        match self.family {
            Family::Unknown => None,
            _ if !is_inferred => Some(sql_name(kind.data_type())),
            Family::Whole | Family::Fraction => Some("NUMBER".into()),
            Family::Text if is_digits || dates == self.conformity[0] => None,
            _ => Some(sql_name(kind.data_type())),
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        (self.place, self.family) = (self.place.min(other.place), self.family.max(other.family));
        (self.values, self.newest) = (self.values + other.values, self.newest.max(other.newest));
        self.types.extend(other.types);
        self.distinct.merge(other.distinct);
        self.conformity.iter_mut().zip(other.conformity).for_each(|(count, more)| *count += more);
        self.numbers.merge(other.numbers);
        self.forms = summed(self.forms.drain(..).chain(other.forms).collect());
        self.common = self.common.take().zip(other.common).and_then(|(mut common, more)| {
            more.into_iter().for_each(|(value, count)| *common.entry(value).or_default() += count);
            (common.len() <= MOST_COMMON_VALUES).then_some(common)
        });
    }

    /// The sorts of character in a form, in words.
    pub fn spell_form(form: u8) -> String {
        const SORTS: [&str; 6] =
            ["digits", "capitals", "small letters", "spaces", "marks", "non-ASCII characters"];
        let sorts = SORTS.into_iter().enumerate().filter(|(bit, _)| form >> bit & 1 == 1);
        sorts.map(|(_, sort)| sort).collect::<Vec<_>>().join(" + ")
    }
}

/// That of a NULL row means nothing.
fn hashes(kind: &Kind, values: &ArrayRef) -> Result<Vec<u64>> {
    if kind.is_keyed() {
        let mut keys = Vec::with_capacity(values.len());
        kind.push_keys(values, &mut keys)?;
        keys.iter_mut().for_each(|key| *key = mixed(key.wrapping_add(NULL_HASH)));
        return Ok(keys);
    }
    let texts = cast(&kind.texts(values)?, &DataType::Utf8View)?;
    let texts: &StringViewArray = texts.as_string_view();
    // A view holds a short text whole.
    let hash = |(row, &view): (usize, &u128)| match view as u32 {
        ..=arrow::array::MAX_INLINE_VIEW_LEN => mixed(view as u64 ^ mixed((view >> 64) as u64 ^ NULL_HASH)),
        _ if texts.is_null(row) => NULL_HASH,
        _ => xxh3_64(texts.value(row).as_bytes()),
    };
    Ok(texts.views().iter().enumerate().map(hash).collect())
}

/// A bit for each sort of character that [`ColumnSketch::spell_form`] names.
fn form(text: &str) -> u8 {
    static SORTS: [u8; 256] = {
        let (mut sorts, mut byte) = ([0; 256], 0);
        while byte < 256 {
            sorts[byte] = match byte as u8 {
                b'0'..=b'9' => 1,
                b'A'..=b'Z' => 2,
                b'a'..=b'z' => 4,
                b' ' => 8,
                ..0x80 => 16,
                _ => 32,
            };
            byte += 1;
        }
        sorts
    };
    text.as_bytes()[..text.len().min(FORM_BYTES)]
        .iter()
        .fold(0, |sorts, &byte| sorts | SORTS[usize::from(byte)])
}
