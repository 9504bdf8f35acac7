//! Functions that make texts comparable, and that say how alike they are.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion_common::{Result, exec_err};
use datafusion_expr::{
    ColumnarValue, Documentation, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use rphonetic::{DoubleMetaphone, Encoder, Soundex};

use crate::docs::FunctionDoc;
use crate::values::as_text;

/// The time to compare two texts grows with the product of their lengths.
const LONGEST_COMPARED: usize = 10_000;

#[derive(Debug)]
enum Kernel {
    Text(fn(&str, &mut String)),
    Similarity(fn(&str, &str) -> f64),
}

const fn of_two(doc: FunctionDoc) -> FunctionDoc {
    FunctionDoc { options: &["y"], required: 1, ..doc }
}

static FUNCTIONS: [(FunctionDoc, Kernel); 7] = [
    (
        FunctionDoc::new(
            "strip_accents",
            "The text with Latin letters in their plain forms. Other scripts stay.",
            ("strip_accents('Søren Müller-Łoś')", "Soren Muller-Los"),
        ),
        Kernel::Text(|text, out| out.extend(plain_letters(text))),
    ),
    (
        FunctionDoc::new(
            "normalize_text",
            "The words of the text, in lower case, with no accents or punctuation, and one space between them.",
            ("normalize_text(' O''Brien,  JOSÉ ')", "obrien jose"),
        ),
        Kernel::Text(normalize),
    ),
    (
        FunctionDoc::new(
            "digits_only",
            "The digits 0 to 9 of the text.",
            ("digits_only('+1 (555) 010-0199')", "15550100199"),
        ),
        Kernel::Text(|text, out| out.extend(text.chars().filter(char::is_ascii_digit))),
    ),
    (
        FunctionDoc::new(
            "soundex",
            "The American Soundex key of the Latin letters, which names that sound alike share. Empty if there are none.",
            ("soundex('Rupert')", "R163"),
        ),
        Kernel::Text(|text, out| out.push_str(&Soundex::default().encode(&latin_letters(text)))),
    ),
    (
        FunctionDoc::new(
            "metaphone",
            "The primary Double Metaphone key of the Latin letters, which is finer than Soundex.",
            ("metaphone('Schmidt')", "XMT"),
        ),
        Kernel::Text(|text, out| out.push_str(&DoubleMetaphone::new(Some(8)).encode(&latin_letters(text)))),
    ),
    (
        of_two(FunctionDoc::new(
            "jaro_winkler_similarity",
            "From 0 to 1. It suits names, since it favours a common start.",
            ("round(jaro_winkler_similarity('martha', 'marhta'), 3)", "0.961"),
        )),
        Kernel::Similarity(strsim::jaro_winkler),
    ),
    (
        of_two(FunctionDoc::new(
            "edit_similarity",
            "From 0 to 1: one, less the Levenshtein distance as a share of the longer text.",
            ("edit_similarity('1234', '1284')", "0.75"),
        )),
        Kernel::Similarity(strsim::normalized_levenshtein),
    ),
];

fn plain_letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(|letter| {
        let plain = match letter {
            '\u{300}'..='\u{36F}' => Some(""),
            'À'..='\u{24F}' | '\u{1E00}'..='\u{1EFF}' if letter.is_alphabetic() => {
                deunicode::deunicode_char(letter)
                    .filter(|plain| plain.bytes().all(|byte| byte.is_ascii_alphabetic()))
            }
            '！'..='～' => deunicode::deunicode_char(letter),
            _ => None,
        };
        plain.unwrap_or_default().chars().chain(plain.is_none().then_some(letter))
    })
}

/// The phonetic keys are defined for A to Z alone.
fn latin_letters(text: &str) -> String {
    plain_letters(text).filter(char::is_ascii_alphabetic).collect()
}

/// Adds the text to `out`, as `normalize_text` gives it.
pub fn normalize(text: &str, out: &mut String) {
    let (start, mut is_apart) = (out.len(), false);
    let mut add = |letter: char| match letter {
        '\'' | '’' => {}
        // The marks that Indic scripts and Thai join to a letter are part of its word.
        _ if !letter.is_alphanumeric()
            && !matches!(letter, '\u{900}'..='\u{963}' | '\u{966}'..='\u{EFF}') =>
        {
            is_apart = true
        }
        'ς' => out.push('σ'),
        _ => {
            out.extend((std::mem::take(&mut is_apart) && out.len() > start).then_some(' '));
            if letter.is_ascii() {
                out.push(letter.to_ascii_lowercase())
            } else {
                out.extend(letter.to_lowercase())
            }
        }
    };
    if text.is_ascii() { text.chars().for_each(&mut add) } else { plain_letters(text).for_each(&mut add) }
}

pub(crate) fn docs() -> impl Iterator<Item = &'static FunctionDoc> {
    FUNCTIONS.iter().map(|(doc, _)| doc)
}

pub(crate) fn functions() -> impl Iterator<Item = ScalarUDF> {
    FUNCTIONS.iter().map(|(doc, kernel)| {
        let signature = Signature::any(1 + doc.required, Volatility::Immutable);
        Function { name: doc.name, kernel, signature, documentation: doc.for_datafusion() }.into()
    })
}

#[derive(Debug)]
struct Function {
    name: &'static str,
    kernel: &'static Kernel,
    signature: Signature,
    documentation: Documentation,
}

crate::same_if_same!(Function, |function| (function.name, None));

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if matches!(self.kernel, Kernel::Text(_)) { DataType::Utf8View } else { DataType::Float64 })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let texts = |at: usize| -> Result<StringViewArray> {
            let values = as_text(&call.args[at].to_array(call.number_rows)?)?;
            let texts = cast(&values, &DataType::Utf8View)?.as_string_view().clone();
            // A phone number that a spreadsheet made a float has no zero at its end.
            Ok(match call.args[at].data_type().is_floating() {
                true => texts
                    .iter()
                    .map(|text| text.map(|text| text.strip_suffix(".0").unwrap_or(text)))
                    .collect(),
                false => texts,
            })
        };
        let results: ArrayRef = match self.kernel {
            Kernel::Text(clean) => {
                let cleaned = |text: &str| {
                    let mut out = String::with_capacity(text.len());
                    clean(text, &mut out);
                    out
                };
                Arc::new(texts(0)?.iter().map(|text| text.map(cleaned)).collect::<StringViewArray>())
            }
            Kernel::Similarity(compare) => {
                let compared = |(a, b): (Option<&str>, Option<&str>)| match a.zip(b) {
                    Some((a, b)) if a.len().max(b.len()) > LONGEST_COMPARED => {
                        exec_err!("{} takes texts of up to {LONGEST_COMPARED} bytes", self.name)
                    }
                    both => Ok(both.map(|(a, b)| compare(a, b))),
                };
                Arc::new(texts(0)?.iter().zip(&texts(1)?).map(compared).collect::<Result<Float64Array>>()?)
            }
        };
        Ok(ColumnarValue::Array(results))
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }
}
