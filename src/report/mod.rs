//! Results as people and programs read them: text for a terminal, CSV, JSON and Parquet, pages, JUnit and alerts.

mod alert;
mod comparison;
mod concerns;
mod csv;
mod document;
mod file;
mod folder;
mod grid;
pub(crate) mod json;
mod junit;
mod monitors;
mod page;
mod profile;
mod results;
mod terminal;
mod versions;
mod writer;

use std::borrow::Cow;

pub use alert::Alert;
pub(crate) use concerns::{concerns, misspelt};
pub use document::Document;
pub(crate) use file::cannot_write;
pub use file::{FileWriter, write_whole};
pub(crate) use folder::{Existing, FolderWriter};
pub(crate) use grid::wrap;
pub use results::summary;
pub use terminal::Terminal;
pub(crate) use terminal::{brief, percent};
pub use writer::{FileFormat, Writer};

/// Text with its control characters spelt out, so that data cannot drive a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |character: char| {
        character.is_control() || matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let spell = |character: char| {
        if is_unsafe(character) { character.escape_default().to_string() } else { character.into() }
    };
    text.chars().map(spell).collect::<String>().into()
}

/// Such as `1,234,567`.
pub fn grouped(count: u64) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}
