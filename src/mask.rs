//! Keeps Social Security and card numbers, and secrets, out of what is stored or sent.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Float64Type};
use assay_udfs::semantic::SemanticType;
use datafusion::common::Result;
use regex::{Captures, Regex};

use crate::secrets::redacted;

/// The digits that stay, so that people can tell numbers apart.
const SHOWN_DIGITS: usize = 4;

/// Groups of digits with single spaces or hyphens between them.
static DIGITS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("[0-9](?:[ -]?[0-9]){8,}").ok());

fn is(kind: &str, text: &str) -> bool {
    SemanticType::named(kind).is_ok_and(|kind| kind.conforms(text))
}

/// A number may stand among others, as in `2024 4111 1111 1111 1111`.
pub fn masked_text(text: &str) -> Cow<'_, str> {
    let mask = |found: &Captures| {
        let (digits, mut masked) = (&found[0], found[0].as_bytes().to_vec());
        let marks: Vec<usize> =
            digits.match_indices([' ', '-']).map(|(at, _)| at).chain([digits.len()]).collect();
        for (first, start) in [0].into_iter().chain(marks.iter().map(|mark| mark + 1)).enumerate() {
            let is_sensitive =
                |end: &&usize| is("ssn", &digits[start..**end]) || is("credit_card", &digits[start..**end]);
            for &end in marks.iter().skip(first).take(19).filter(is_sensitive) {
                masked[start..end - SHOWN_DIGITS]
                    .iter_mut()
                    .filter(|byte| byte.is_ascii_digit())
                    .for_each(|byte| *byte = b'*');
            }
        }
        String::from_utf8_lossy(&masked).into_owned()
    };
    DIGITS.as_ref().map_or(text.into(), |digits| digits.replace_all(text, mask))
}

pub fn is_card(figure: f64) -> bool {
    figure >= 1e11 && is("credit_card", &figure.to_string())
}

/// A figure that is a card number becomes NULL. One of nine digits stays, since most such are counts or sums.
pub fn masked(results: &RecordBatch) -> Result<RecordBatch> {
    let column = |(field, column): (&arrow::datatypes::FieldRef, &ArrayRef)| -> ArrayRef {
        match column.data_type() {
            DataType::Utf8 if field.name() != "run_id" => {
                let texts = column.as_string::<i32>().iter();
                Arc::new(texts.map(|text| Some(harmless(text?))).collect::<StringArray>())
            }
            DataType::Float64 => {
                let figures = column.as_primitive::<Float64Type>().iter();
                Arc::new(
                    figures.map(|figure| figure.filter(|figure| !is_card(*figure))).collect::<Float64Array>(),
                )
            }
            _ => Arc::clone(column),
        }
    };
    let schema = results.schema();
    Ok(RecordBatch::try_new(
        Arc::clone(&schema),
        schema.fields().iter().zip(results.columns()).map(column).collect(),
    )?)
}

/// For text that leaves in a page, a report or an alert. A card number that became a float has no digits worth showing.
pub fn harmless(text: &str) -> String {
    match text.contains('e') && text.parse().is_ok_and(is_card) {
        true => "****".into(),
        false => masked_text(&redacted(text)).into_owned(),
    }
}

/// At most so many characters. A number is left out whole, since a part of one would not be masked.
pub fn excerpt(text: &str, characters: usize) -> &str {
    const LONGEST_NUMBER: usize = 40;
    let Some((end, _)) = text.char_indices().nth(characters) else { return text };
    let before = text[..end].trim_end_matches(|last: char| last.is_ascii_digit() || " -".contains(last));
    if end - before.len() < LONGEST_NUMBER { before } else { &text[..end] }
}

/// Whether a column's name, or one in a list, says that its values must not be shown.
pub fn is_named_as_secret(name: &str) -> bool {
    static SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r"(?i)(password|passwd|pwd|secret|token|(api|private|access|secret)[ _-]?key)([ _-]?hash)?(,|$)",
        )
        .ok()
    });
    SECRET.as_ref().is_some_and(|secret| secret.is_match(name))
}
