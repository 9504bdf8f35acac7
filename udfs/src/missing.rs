//! What counts as a missing value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion_common::Result;
use serde::{Deserialize, Serialize};

use crate::values::{is_text, plain, test_texts};

/// Words that people write where they have no value. They match in any case, with any padding.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Placeholders {
    words: Arc<[String]>,
    longest: usize,
}

impl Default for Placeholders {
    fn default() -> Self {
        Self::new(Self::DEFAULT)
    }
}

impl Placeholders {
    pub const DEFAULT: [&str; 9] = ["NA", "N/A", "#N/A", "<NA>", "NULL", "(null)", "None", "NaN", "\\N"];

    pub fn new(words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let words: Arc<[String]> = words.into_iter().map(|word| word.as_ref().trim().into()).collect();
        Self { longest: words.iter().map(String::len).max().unwrap_or(0), words }
    }

    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// Whether the text is blank, or a placeholder.
    #[inline(always)]
    pub fn is_missing(&self, text: &str) -> bool {
        // Long text is ruled out by its ends, unless both could be padding.
        let is_solid = |byte: Option<u8>| byte.is_some_and(|byte| byte.is_ascii_graphic());
        if text.len() > self.longest && is_solid(text.bytes().next()) && is_solid(text.bytes().next_back()) {
            return false;
        }
        let text = text.trim();
        text.is_empty() || self.words.iter().any(|word| word.eq_ignore_ascii_case(text))
    }

    /// For each row, whether it is NULL, NaN, blank or a placeholder.
    pub fn missing_rows(&self, array: &ArrayRef) -> Result<BooleanBuffer> {
        let array = plain(array)?;
        let marked = if is_text(array.data_type()) {
            test_texts(&array, |text| self.is_missing(text))?.into_parts().0
        } else if array.data_type().is_floating() {
            let floats = cast(&array, &DataType::Float64)?;
            let floats = floats.as_primitive::<Float64Type>().values();
            BooleanBuffer::collect_bool(floats.len(), |row| floats[row].is_nan())
        } else {
            BooleanBuffer::new_unset(array.len())
        };
        Ok(match array.logical_nulls() {
            Some(nulls) => &marked | &!nulls.inner(),
            None => marked,
        })
    }
}
