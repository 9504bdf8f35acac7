//! The options of `read_csv` and its kin.

use assay_udfs::formats::DayOrder;
use datafusion::common::{Result, ScalarValue};
use encoding_rs::Encoding;

use super::Format;
use crate::arguments::{Arguments, text};

/// Whatever is `None` is worked out from the file.
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct ReadOptions {
    pub format: Option<Format>,
    /// Adds `_file`, and for text formats `_line`.
    pub origin: bool,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) all_text: bool,
    /// The columns that get no type.
    pub(super) text: Vec<String>,
    pub(super) nulls: Vec<String>,
    pub(super) day_order: Option<DayOrder>,
    pub(super) decimal: Option<u8>,
    pub(super) delimiter: Option<u8>,
    /// `Some(None)` turns quoting off.
    pub(super) quote: Option<Option<u8>>,
    pub(super) escape: Option<u8>,
    pub(super) header: Option<bool>,
    pub(super) skip: Option<usize>,
    pub(super) trim: Option<bool>,
    pub(super) collect_bad_rows: bool,
    pub(super) sheet: Option<Sheet>,
}

#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub(super) enum Sheet {
    Named(String),
    /// From 1.
    Numbered(usize),
}

impl ReadOptions {
    /// For a quoted path, whose format is not stated.
    pub fn with_origin(origin: bool) -> Self {
        Self { origin, ..Self::default() }
    }

    /// For records that a program has sent. `text` are the columns that get no type.
    pub fn of_collection(format: Format, text: Vec<String>) -> Self {
        Self { format: Some(format), text, header: Some(true), skip: Some(0), ..Self::default() }
    }

    pub fn new(format: Format, mut given: Arguments) -> Result<Self> {
        let mut options =
            Self { format: Some(format), ..Self::with_origin(given.flag("origin")?.unwrap_or(false)) };
        if matches!(format, Format::Csv | Format::Json | Format::Xlsx) {
            options.all_text = given.flag("all_text")?.unwrap_or(false);
            options.text = given.texts("text")?.unwrap_or_default();
            options.nulls = given.texts("nulls")?.unwrap_or_default();
            options.day_order = given
                .flag("day_first")?
                .map(|day_first| if day_first { DayOrder::DayFirst } else { DayOrder::MonthFirst });
        }
        if matches!(format, Format::Csv | Format::Json) {
            let wanted = "the name of an encoding, such as 'windows-1252'";
            options.encoding = given.take("encoding", wanted, |name| {
                Encoding::for_label_no_replacement(text(name)?.as_bytes())
            })?;
        }
        if matches!(format, Format::Csv | Format::Xlsx) {
            options.header = given.flag("header")?;
            options.skip = given.count("skip")?;
            options.trim = given.flag("trim")?;
            options.decimal = given.choice("decimal", &[(".", b'.'), (",", b',')])?;
        }
        if format == Format::Csv {
            options.delimiter = given.take("delimiter", "one ASCII character", character)?;
            let quote = |value: &ScalarValue| {
                if text(value)?.is_empty() { Some(None) } else { character(value).map(Some) }
            };
            options.quote = given.take("quote", "one ASCII character, or '' for none", quote)?;
            options.escape = given.take("escape", "one ASCII character", character)?;
            options.collect_bad_rows =
                given.choice("bad_rows", &[("error", false), ("collect", true)])?.unwrap_or(false);
        }
        if format == Format::Xlsx {
            options.sheet = given.take("sheet", "a name, or a number from 1", |value| match value {
                ScalarValue::Int64(Some(number @ 1..)) => Some(Sheet::Numbered(*number as usize)),
                _ => Some(Sheet::Named(text(value)?.into())),
            })?;
        }
        given.finish().map(|()| options)
    }
}

fn character(value: &ScalarValue) -> Option<u8> {
    match text(value)?.as_bytes() {
        b"\\t" => Some(b'\t'),
        &[byte] if byte != b'\n' && byte != b'\r' => Some(byte),
        _ => None,
    }
}
