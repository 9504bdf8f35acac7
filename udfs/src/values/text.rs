//! Text in any of Arrow's encodings.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayAccessor, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, MAX_INLINE_VIEW_LEN,
    StringViewArray, StringViewBuilder, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion_common::Result;

pub fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_text(values),
        other => matches!(other, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View),
    }
}

/// The array without dictionary encoding.
pub fn plain(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        // Arrow's own cast would turn a NULL among the dictionary's values into an empty text.
        DataType::Dictionary(_, values) if is_text(values) => {
            let encoded = array.as_any_dictionary();
            arrow::compute::take(&cast(encoded.values(), &DataType::Utf8View)?, encoded.keys(), None)?
        }
        DataType::Dictionary(_, values) => cast(array, values)?,
        _ => Arc::clone(array),
    })
}

/// Text as it is, and any other value as its spelling. Different values are spelt differently.
pub fn as_text(array: &ArrayRef) -> Result<ArrayRef> {
    let array = plain(array)?;
    if is_text(array.data_type()) {
        return Ok(array);
    }
    let options = FormatOptions::new().with_null("NULL").with_quoted_strings(true);
    let formatter = ArrayFormatter::try_new(&array, &options)?;
    let nulls = array.logical_nulls();
    let mut texts = StringViewBuilder::with_capacity(array.len());
    let mut text = String::new();
    for row in 0..array.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            texts.append_null();
        } else {
            text.clear();
            if let Err(error) = formatter.value(row).write(&mut text) {
                text = beyond_calendar(&array.slice(row, 1)).ok_or(error)?;
            }
            texts.append_value(&text);
        }
    }
    Ok(Arc::new(texts.finish()))
}

/// Each value as [`as_text`] spells it; `None` for NULL.
pub fn spellings(array: &ArrayRef) -> Result<Vec<Option<String>>> {
    let mut spelt = vec![None; array.len()];
    for_each_text(&as_text(array)?, |row, text| spelt[row] = Some(text.to_owned()));
    Ok(spelt)
}

/// Spells a date or a time that no calendar reaches. Databases store infinity as the largest one.
fn beyond_calendar(time: &ArrayRef) -> Option<String> {
    let units = cast(time, &DataType::Int64).ok()?.as_primitive::<arrow::datatypes::Int64Type>().value(0);
    let largest = if *time.data_type() == DataType::Date32 { i32::MAX.into() } else { i64::MAX };
    Some(match units {
        _ if units == largest => "infinity".into(),
        _ if units == -largest => "-infinity".into(),
        _ => format!("out of range ({units})"),
    })
}

/// Calls `visit` with each row that is not null, of an array from [`as_text`].
#[inline]
pub fn for_each_text<'a>(texts: &'a ArrayRef, visit: impl FnMut(usize, &'a str)) {
    #[inline]
    fn each<'a>(texts: impl ArrayAccessor<Item = &'a str>, mut visit: impl FnMut(usize, &'a str)) {
        let nulls = texts.nulls().filter(|nulls| nulls.null_count() > 0);
        for row in 0..texts.len() {
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                visit(row, texts.value(row));
            }
        }
    }
    match texts.data_type() {
        DataType::Utf8 => each(texts.as_string::<i32>(), visit),
        DataType::LargeUtf8 => each(texts.as_string::<i64>(), visit),
        _ => each(texts.as_string_view(), visit),
    }
}

/// Whether all the text is ASCII, for an array from [`as_text`].
pub fn is_ascii(texts: &ArrayRef) -> bool {
    match texts.data_type() {
        DataType::Utf8 => texts.as_string::<i32>().is_ascii(),
        DataType::LargeUtf8 => texts.as_string::<i64>().is_ascii(),
        _ => buffers_are_ascii(texts.as_string_view()) || texts.as_string_view().is_ascii(),
    }
}

/// Values that were read from a file lie one after another, and reading that whole stretch of each
/// buffer is much quicker than reading them one by one. False may also mean that something between
/// the values is not ASCII, or that they lie too far apart.
fn buffers_are_ascii(texts: &StringViewArray) -> bool {
    const HIGH_BITS: u128 = u128::from_le_bytes([0x80; 16]) << 32;
    let (mut inline, mut first, mut last) = (0, u64::MAX, 0);
    for &view in texts.views() {
        // The buffer, then the offset in it.
        let (len, start) = (view as u32, ((view >> 64) as u64).rotate_left(32));
        let is_inline = len <= MAX_INLINE_VIEW_LEN;
        inline |= if is_inline { view } else { 0 };
        first = first.min(if is_inline { u64::MAX } else { start });
        last = last.max(if is_inline { 0 } else { start + u64::from(len) });
    }
    let stretch = |(index, buffer): (u64, &'_ Buffer)| {
        let place = |at: u64| (at.saturating_sub(index << 32) as usize).min(buffer.len());
        place(first).min(place(last))..place(last)
    };
    let stretches = || (0..).zip(texts.data_buffers().iter()).map(|pair| &pair.1[stretch(pair)]);
    inline & HIGH_BITS == 0
        && stretches().map(<[u8]>::len).sum::<usize>() <= 256 * texts.len()
        && stretches().all(|bytes| bytes.iter().fold(0, |all, byte| all | byte).is_ascii())
}

/// Tests the spelling of each value. NULL stays NULL.
pub fn test_texts(array: &ArrayRef, test: impl Fn(&str) -> bool) -> Result<BooleanArray> {
    let run = |array: &ArrayRef| -> Result<BooleanArray> {
        let texts = as_text(array)?;
        let mut passed = BooleanBufferBuilder::new(texts.len());
        passed.append_n(texts.len(), false);
        for_each_text(&texts, |row, text| passed.set_bit(row, test(text)));
        Ok(BooleanArray::new(passed.finish(), texts.logical_nulls()))
    };
    match Repeats::find(array)? {
        Some(repeats) => Ok(repeats.spread_flags(&run(&repeats.values)?)),
        None => run(array),
    }
}

/// A batch of text with few different values, so that work is done once for each.
///
/// Equal short strings have equal views, and so do long ones that came from one Parquet
/// dictionary. Comparing views therefore finds repeats without reading any text.
pub struct Repeats {
    /// The values, with a NULL if the batch has one. Equal text may be here more than once.
    pub values: ArrayRef,
    /// For each row, its place in `values`.
    codes: Vec<u8>,
}

impl Repeats {
    const LEAST_ROWS: usize = 512;

    /// `None` unless the array holds string views, and at most 256 different ones.
    pub fn find(array: &ArrayRef) -> Result<Option<Self>> {
        let Some(texts) = array.as_string_view_opt().filter(|_| array.len() >= Self::LEAST_ROWS) else {
            return Ok(None);
        };
        let views = texts.views().iter().copied();
        let coded = match texts.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => {
                Coder::code(views.zip(nulls).map(|(view, is_valid)| if is_valid { view } else { NULL_VIEW }))
            }
            None => Coder::code(views),
        };
        let repeats = |(codes, first_rows)| {
            Ok(Self { values: take(array, &UInt32Array::from(first_rows), None)?, codes })
        };
        coded.map(repeats).transpose()
    }

    /// How many rows hold each of `values`.
    pub fn counts(&self) -> Vec<u64> {
        // Four counters a value, so that a run of one value does not wait on a single one.
        let mut lanes = [[0_u32; 256]; 4];
        for (row, &code) in self.codes.iter().enumerate() {
            lanes[row % 4][usize::from(code)] += 1;
        }
        let total = |code: usize| lanes.iter().map(|lane| u64::from(lane[code])).sum();
        (0..self.values.len()).map(total).collect()
    }

    /// One result for each of `values`, as one for each row.
    pub fn spread(&self, results: &ArrayRef) -> Result<ArrayRef> {
        if let Some(flags) = results.as_boolean_opt() {
            return Ok(Arc::new(self.spread_flags(flags)));
        }
        let codes: UInt32Array = self.codes.iter().map(|&code| u32::from(code)).collect();
        Ok(take(results, &codes, None)?)
    }

    fn spread_flags(&self, flags: &BooleanArray) -> BooleanArray {
        let rows = self.codes.len();
        let spread = |bits: &BooleanBuffer| match bits.count_set_bits() {
            0 => BooleanBuffer::new_unset(rows),
            set if set == bits.len() => BooleanBuffer::new_set(rows),
            _ => {
                let mut table = [0_u64; 256];
                bits.set_indices().for_each(|code| table[code] = 1);
                let word = |codes: &[u8]| {
                    let bits = codes.iter().enumerate();
                    bits.fold(0, |word, (bit, &code)| word | table[usize::from(code)] << bit)
                };
                let words: Vec<u64> = self.codes.chunks(64).map(word).collect();
                BooleanBuffer::new(words.into(), 0, rows)
            }
        };
        let nulls = flags.nulls().map(|nulls| NullBuffer::new(spread(nulls.inner())));
        BooleanArray::new(spread(flags.values()), nulls)
    }
}

// No real view is either of these, since it would be longer than any buffer.
const NULL_VIEW: u128 = u128::MAX;
const UNUSED: u128 = u128::MAX - 1;

/// Numbers the different views of a batch.
struct Coder {
    views: [u128; 256],
    first_rows: Vec<u32>,
}

impl Coder {
    /// Each row's code, and the first row that has each code.
    fn code(views: impl ExactSizeIterator<Item = u128>) -> Option<(Vec<u8>, Vec<u32>)> {
        let mut coder = Self { views: [UNUSED; 256], first_rows: Vec::new() };
        // By a hash of the view, the code that it last had.
        let mut guesses = [0_u8; 1 << 12];
        let mut codes = vec![0_u8; views.len()];
        for (row, (view, code)) in views.zip(&mut codes).enumerate() {
            let mixed =
                (view as u64 ^ ((view >> 64) as u64).rotate_left(7)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let guess = &mut guesses[(mixed >> 52) as usize];
            if coder.views[usize::from(*guess)] != view {
                *guess = coder.find_or_add(view, row)?;
            }
            *code = *guess;
        }
        Some((codes, coder.first_rows))
    }

    #[cold]
    fn find_or_add(&mut self, view: u128, row: usize) -> Option<u8> {
        let known = &self.views[..self.first_rows.len()];
        let place = known.iter().position(|&known| known == view).unwrap_or(known.len());
        // Sixty-four rows with no repeat mark a column that is not worth the search.
        let code = u8::try_from(place).ok().filter(|_| (place, row) != (64, 64))?;
        if place == known.len() {
            self.views[place] = view;
            self.first_rows.push(row as u32);
        }
        Some(code)
    }
}
