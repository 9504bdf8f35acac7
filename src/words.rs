//! Numbers and text as messages spell them.

use std::borrow::Cow;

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

/// A number in few characters: `1,234,567`, `12.35`, `1.235e-7`.
pub fn brief(number: f64) -> String {
    let size = number.abs();
    if size != 0.0 && !(1e-4..1e15).contains(&size) {
        return format!("{number:.3e}");
    }
    let digits = format!("{size:.*}", if size >= 1.0 { 2 } else { 4 });
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let text =
        format!("{}{}.{fraction}", if number < 0.0 { "-" } else { "" }, grouped(whole.parse().unwrap_or(0)));
    text.trim_end_matches('0').trim_end_matches('.').into()
}

/// Never shows 0% or 100% for a share that is not quite either.
pub fn percent(percent: f64) -> String {
    match percent {
        0.0 | 100.0 => format!("{percent}%"),
        ..0.1 => "<0.1%".into(),
        99.9.. => ">99.9%".into(),
        _ => format!("{percent:.1}%").replace(".0%", "%"),
    }
}

pub fn same_but_for_case(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || !a.is_ascii() && a.to_lowercase() == b.to_lowercase()
}
