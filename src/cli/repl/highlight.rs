//! Colours SQL as it is typed. The text is seldom valid yet, so it is split loosely.

use std::sync::LazyLock;

use nu_ansi_term::{Color, Style};
use reedline::{Highlighter, StyledText};
use regex::Regex;

pub const KEYWORDS: &str = "\
    ACCEPT ALL ALLOW AND APPEND AS ASC ATTACH BELOW BETWEEN BY CASE CAST CHECK CHECKS COLUMNS COPY CREATE CROSS \
    DATE DESC DESCRIBE DETACH DISTINCT DROP ELSE EMPTY END EXCEPT EXCLUDE EXISTS EXPLAIN FAIL FALSE FILTER \
    FOREIGN FROM FULL GROUP HAVING ILIKE IN INCLUDE INDICATOR INNER INSERT INTERVAL INTO IS JOIN KEY LEFT \
    LIKE LIMIT MACRO METRICS MISSING MONITOR NOT NULL OFFSET ON ONLY OR ORDER OVER OVERWRITE PARTITION PERCENT PRIMARY PROBE \
    PUBLISH QUARANTINE REFERENCES REPLACE RIGHT RUN SELECT SET SHOW STOP SUITE SUITES TABLE TABLES THEN \
    TIMESTAMP TO TOLERATE TRUE UNION UNIQUE UNLESS USING VALUES VARIABLE VERSIONED VIEW WARN WHEN WHERE WITH";

/// Comments, quoted text, words and single characters, which together make up all of `line`.
pub fn pieces(line: &str) -> impl Iterator<Item = regex::Match<'_>> {
    static PIECE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?s)--[^\n]*|/\*.*?(?:\*/|$)|'[^']*'?|"[^"]*"?|\w+|."#).ok());
    PIECE.iter().flat_map(|piece| piece.find_iter(line))
}

pub struct Highlight;

impl Highlighter for Highlight {
    fn highlight(&self, line: &str, _: usize) -> StyledText {
        let mut styled = StyledText::new();
        for piece in pieces(line) {
            let text = piece.as_str();
            let style = match text.as_bytes() {
                [b'-', b'-', ..] | [b'/', b'*', ..] => Style::new().dimmed(),
                [b'\'', ..] => Color::Green.normal(),
                [b'0'..=b'9', ..] => Color::Magenta.normal(),
                _ if KEYWORDS.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(text)) => {
                    Color::Blue.bold()
                }
                [first, ..] if first.is_ascii_alphabetic() && line[piece.end()..].starts_with('(') => {
                    Color::Cyan.normal()
                }
                _ => Style::new(),
            };
            styled.push((style, text.into()));
        }
        styled
    }
}
