//! Strict, whole-value readers of numbers and dates.

mod date_mask;
mod locale;
mod moment;
mod number_format;

pub use date_mask::DateMask;
pub use locale::Locale;
pub use moment::{DayOrder, Moment};
pub use number_format::{NumberFormat, is_plain_number};

/// A piece of a Java-style pattern: a character with a meaning, or quoted text.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Symbol {
    Bare(char),
    Quoted(char),
}

/// Resolves the quotes of a pattern: `'at'` is plain text, and `''` is one quote.
fn symbols(pattern: &str) -> Result<Vec<Symbol>, &'static str> {
    let (mut symbols, mut quoted) = (Vec::new(), false);
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\'' if characters.next_if_eq(&'\'').is_some() => symbols.push(Symbol::Quoted('\'')),
            '\'' => quoted = !quoted,
            _ if quoted => symbols.push(Symbol::Quoted(character)),
            _ => symbols.push(Symbol::Bare(character)),
        }
    }
    if quoted { Err("a quote is not closed") } else { Ok(symbols) }
}

/// Takes between `least` and `most` ASCII digits, at most nine, from the front of `text`.
#[inline]
fn digits(text: &mut &str, least: usize, most: usize) -> Option<u32> {
    let (mut number, mut taken) = (0, 0);
    for byte in text.bytes().take(most.min(9)).take_while(u8::is_ascii_digit) {
        (number, taken) = (number * 10 + u32::from(byte - b'0'), taken + 1);
    }
    (taken >= least).then(|| {
        *text = &text[taken..];
        number
    })
}

/// Takes `character` from the front of `text`, if it is there.
#[inline]
fn eat(text: &mut &str, character: char) -> bool {
    text.strip_prefix(character).map(|rest| *text = rest).is_some()
}
