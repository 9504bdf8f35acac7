//! Java-style number formats, such as `#,##0.00`.

use datafusion_common::{Result, plan_datafusion_err};

use super::{Locale, Symbol, eat, symbols};

/// Whether the text is a number as SQL writes one: `-12`, `.5`, `1.5e-3`.
#[inline]
pub fn is_plain_number(text: &str) -> bool {
    let is_part =
        |byte: Option<u8>| byte.is_some_and(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.'));
    is_part(text.bytes().next())
        && is_part(text.bytes().next_back())
        && Digits::PLAIN.matches_signed(text, '.')
}

/// The part of a format between its prefix and its suffix.
#[derive(Debug, Clone, Copy)]
struct Digits {
    /// The size of the last group of the whole part, and of the groups before it.
    groups: Option<(usize, usize)>,
    has_fraction: bool,
    has_exponent: bool,
}

#[derive(Debug, Clone)]
struct Affixes {
    prefix: String,
    suffix: String,
}

#[derive(Debug, Clone)]
pub struct NumberFormat {
    digits: Digits,
    /// For a positive and for a negative number.
    affixes: [Affixes; 2],
    locale: &'static Locale,
}

impl NumberFormat {
    pub fn new(format: &str, locale: &'static Locale) -> Result<Self> {
        let refuse = |why: &str| plan_datafusion_err!("cannot use the number format '{format}': {why}");
        let symbols = symbols(format).map_err(refuse)?;
        let mut halves = symbols.split(|&symbol| symbol == Symbol::Bare(';')).map(read_half);
        let (positive, digits) = halves.next().unwrap_or(Err("it is empty")).map_err(refuse)?;
        let negative = match halves.next() {
            Some(half) => half.map_err(refuse)?.0,
            None => Affixes { prefix: format!("-{}", positive.prefix), ..positive.clone() },
        };
        match halves.next() {
            Some(_) => Err(refuse("it has more than one ;")),
            None => Ok(Self { digits, affixes: [positive, negative], locale }),
        }
    }

    /// Whether all of the text fits. Grouping may be left out, but not misplaced; as in Java,
    /// `0` and `#` do not limit the number of digits.
    pub fn matches(&self, text: &str) -> bool {
        self.affixes.iter().any(|Affixes { prefix, suffix }| {
            let inner = text.strip_prefix(prefix).and_then(|text| text.strip_suffix(suffix));
            let is_group = |mark| self.locale.is_group(mark);
            inner.is_some_and(|text| self.digits.matches(text, self.locale.decimal, is_group))
        })
    }
}

fn read_half(symbols: &[Symbol]) -> Result<(Affixes, Digits), &'static str> {
    let is_digit = |symbol: &Symbol| matches!(symbol, Symbol::Bare('0' | '#'));
    let is_number = |symbol: &Symbol| is_digit(symbol) || matches!(symbol, Symbol::Bare(',' | '.'));
    let end = symbols.iter().rposition(is_digit).ok_or("it has no 0 or #")? + 1;
    let start = symbols.iter().position(is_number).unwrap_or(0);
    let spell = |symbols: &[Symbol]| -> String {
        symbols.iter().map(|(Symbol::Bare(character) | Symbol::Quoted(character))| character).collect()
    };
    let number = spell(&symbols[start..end]);
    let (mantissa, exponent) = number.split_once('E').map_or((&*number, None), |(a, b)| (a, Some(b)));
    let (whole, fraction) = mantissa.split_once('.').map_or((mantissa, None), |(a, b)| (a, Some(b)));
    let groups: Vec<&str> = whole.rsplit(',').collect();
    let mut parts = groups.iter().chain(&fraction).chain(&exponent);
    if parts.any(|part| part.contains(|mark| mark != '0' && mark != '#')) {
        return Err(
            "write it with , for grouping and . for the decimal point, and give a locale for other separators",
        );
    }
    let groups = match groups[..] {
        [last, _] => Some((last.len(), last.len())),
        [last, before, _, ..] => Some((last.len(), before.len())),
        _ => None,
    };
    if groups.is_some_and(|(last, before)| last == 0 || before == 0) {
        return Err("a group has no digits");
    }
    let affixes = Affixes { prefix: spell(&symbols[..start]), suffix: spell(&symbols[end..]) };
    Ok((affixes, Digits { groups, has_fraction: fraction.is_some(), has_exponent: exponent.is_some() }))
}

impl Digits {
    const PLAIN: Self = Self { groups: None, has_fraction: true, has_exponent: true };

    fn matches_signed(&self, text: &str, decimal: char) -> bool {
        self.matches(text.strip_prefix(['+', '-']).unwrap_or(text), decimal, |_| false)
    }

    #[inline]
    fn matches(&self, mut text: &str, decimal: char, is_group: impl Fn(char) -> bool) -> bool {
        let text = &mut text;
        let run = |text: &mut &str| {
            let length = text.bytes().take_while(u8::is_ascii_digit).count();
            *text = &text[length..];
            length
        };
        let leading = run(text);
        if let Some((last, before)) = self.groups.filter(|_| text.starts_with(&is_group)) {
            let mut size = leading;
            let mut fits = (1..=before).contains(&leading);
            while let Some(rest) = text.strip_prefix(&is_group) {
                *text = rest;
                size = run(text);
                fits &= size == before || !text.starts_with(&is_group);
            }
            if !fits || size != last {
                return false;
            }
        }
        let fraction = if self.has_fraction && eat(text, decimal) { run(text) } else { 0 };
        if self.has_exponent && (eat(text, 'e') || eat(text, 'E')) {
            *text = text.strip_prefix(['+', '-']).unwrap_or(text);
            if run(text) == 0 {
                return false;
            }
        }
        leading + fraction > 0 && text.is_empty()
    }
}
