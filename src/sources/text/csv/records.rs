//! Splits delimited text into records and cells.
//!
//! General CSV readers hide three things that a quality check needs: whether an empty cell was
//! quoted, a blank line, and a quote that is never closed.

use std::borrow::Cow;

use wide::u8x32;

use crate::sources::text::pieces::Stop;

#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Takes the meaning from the next character inside quotes, besides a doubled quote.
    pub escape: Option<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Default)]
enum Form {
    #[default]
    Bare,
    Quoted,
    Escaped,
}

/// A place in the text, without any quotes. The default is an empty cell.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cell {
    start: u32,
    end: u32,
    form: Form,
}

impl Cell {
    /// `None` for an empty cell with no quotes.
    #[inline]
    pub fn read<'a>(self, text: &'a str, dialect: &Dialect, trim: bool) -> Option<Cow<'a, str>> {
        let raw = &text[self.start as usize..self.end as usize];
        match self.form {
            Form::Bare => Some(if trim { raw.trim_ascii() } else { raw })
                .filter(|raw| !raw.is_empty())
                .map(Cow::Borrowed),
            Form::Quoted => Some(raw.into()),
            Form::Escaped => Some(unescape(raw, dialect).into()),
        }
    }

    #[inline]
    pub fn is_blank(self, text: &str) -> bool {
        self.form == Form::Bare
            && text.as_bytes()[self.start as usize..self.end as usize].trim_ascii().is_empty()
    }
}

fn unescape(raw: &str, dialect: &Dialect) -> String {
    let is_escape = |character: char| {
        [dialect.quote, dialect.escape].iter().flatten().any(|&mark| character == char::from(mark))
    };
    let mut characters = raw.chars();
    let next = || {
        characters.next().map(|character| {
            if is_escape(character) { characters.next().unwrap_or(character) } else { character }
        })
    };
    std::iter::from_fn(next).collect()
}

pub struct Records<'a> {
    bytes: &'a [u8],
    dialect: Dialect,
    /// Whether the file ends with these bytes.
    is_last: bool,
    pub position: usize,
    /// The delimiters and line ends among the 64 bytes from `window`, as bits.
    breaks: u64,
    window: usize,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, dialect: Dialect, is_last: bool) -> Self {
        let mut records =
            Self { bytes: text.as_bytes(), dialect, is_last, position: 0, breaks: 0, window: 0 };
        records.load(0);
        records
    }

    /// Appends the cells of the record at `position`, and moves past it.
    #[inline]
    pub fn next(&mut self, cells: &mut Vec<Cell>) -> Result<(), Stop> {
        let mut start = self.position;
        loop {
            let first = self.bytes.get(start).copied();
            let quoted = match first == self.dialect.quote || first == Some(b' ') {
                true => self.quoted(start)?,
                false => None,
            };
            let (cell, end) = quoted.unwrap_or_else(|| {
                let end = self.next_break(start);
                (Cell { start: start as u32, end: end as u32, form: Form::Bare }, end)
            });
            cells.push(cell);
            self.position = match self.bytes[end..] {
                [byte, ..] if byte == self.dialect.delimiter => {
                    start = end + 1;
                    continue;
                }
                [] | [b'\r'] if !self.is_last => return Err(Stop::Unfinished(self.position)),
                [] => end,
                [b'\r', b'\n', ..] => end + 2,
                _ => end + 1,
            };
            return Ok(());
        }
    }

    /// The quoted cell at `start`, and the place of the break after it. Spaces may pad the quotes.
    fn quoted(&self, start: usize) -> Result<Option<(Cell, usize)>, Stop> {
        let Dialect { delimiter, quote, escape } = self.dialect;
        let past_spaces = |from: usize| {
            from + self.bytes[from..].iter().take_while(|&&byte| byte == b' ' && byte != delimiter).count()
        };
        let open = past_spaces(start);
        let Some(quote) = quote.filter(|quote| self.bytes.get(open) == Some(quote)) else {
            return Ok(None);
        };
        let (mut from, mut form) = (open + 1, Form::Quoted);
        loop {
            let rest = self.bytes.get(from..).unwrap_or_default();
            let Some(mark) = memchr::memchr2(quote, escape.unwrap_or(quote), rest).map(|at| from + at) else {
                return Err(if self.is_last { not_closed(open) } else { Stop::Unfinished(self.position) });
            };
            if self.bytes[mark] != quote || self.bytes.get(mark + 1) == Some(&quote) {
                (from, form) = (mark + 2, Form::Escaped);
                continue;
            }
            let after = past_spaces(mark + 1);
            return match self.bytes.get(after) {
                Some(&next) if next != delimiter && next != b'\n' && next != b'\r' => {
                    // Within a line, as in `"Big" Joe`, the quotes are part of the text.
                    memchr::memchr2(b'\n', b'\r', &self.bytes[open..mark])
                        .map_or(Ok(None), |_| Err(not_closed(open)))
                }
                _ => Ok(Some((Cell { start: open as u32 + 1, end: mark as u32, form }, after))),
            };
        }
    }

    /// The first delimiter or line end at or after `from`, or the end of the text.
    #[inline]
    fn next_break(&mut self, mut from: usize) -> usize {
        loop {
            if from.wrapping_sub(self.window) >= 64 {
                if from >= self.bytes.len() {
                    return self.bytes.len();
                }
                self.load(from);
            }
            let ahead = self.breaks >> (from - self.window);
            if ahead != 0 {
                return from + ahead.trailing_zeros() as usize;
            }
            from = self.window + 64;
        }
    }

    #[inline]
    fn load(&mut self, window: usize) {
        let (rest, delimiter) = (&self.bytes[window..], self.dialect.delimiter);
        let in_half = |half: &[u8; 32]| {
            let half = u8x32::from(*half);
            let is = |byte: u8| half.simd_eq(u8x32::splat(byte));
            u64::from((is(delimiter) | is(b'\n') | is(b'\r')).to_bitmask())
        };
        self.window = window;
        self.breaks = match rest.as_chunks().0 {
            [low, high, ..] => in_half(low) | in_half(high) << 32,
            _ => (0..)
                .zip(rest)
                .map(|(bit, byte)| u64::from([delimiter, b'\n', b'\r'].contains(byte)) << bit)
                .sum(),
        };
    }
}

fn not_closed(at: usize) -> Stop {
    Stop::Fault(at, "a quote opens and is never closed".into())
}
