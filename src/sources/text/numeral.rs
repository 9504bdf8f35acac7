//! Numbers as files spell them, and whether a type can hold them without loss.

use std::fmt::Write;

/// A 64-bit float keeps any decimal number of this many digits.
const FLOAT_DIGITS: usize = 15;

/// The usual case, read quickly: up to 18 digits, with no leading zero and no plus sign, since
/// those belong to codes and phone numbers.
#[inline]
pub fn short_integer(text: &str) -> Option<i64> {
    let (sign, digits) =
        text.as_bytes().strip_prefix(b"-").map_or((1, text.as_bytes()), |digits| (-1, digits));
    if !matches!(digits, [b'1'..=b'9', ..] | [b'0']) || digits.len() > 18 {
        return None;
    }
    let add = |sum: i64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + i64::from(byte - b'0'));
    Some(sign * digits.iter().try_fold(0, add)?)
}

pub fn non_finite(text: &str) -> Option<f64> {
    let word = text.strip_prefix(['-', '+']).unwrap_or(text);
    ["nan", "inf", "infinity"]
        .iter()
        .any(|known| known.eq_ignore_ascii_case(word))
        .then(|| text.parse().ok())?
}

/// The form of a number.
#[derive(Debug, Clone, Copy)]
pub struct Numeral {
    pub whole_digits: usize,
    /// `None` with no decimal mark.
    pub fraction_digits: Option<usize>,
    pub has_exponent: bool,
    /// It has an exponent, but neither a decimal mark nor a sign there, like `1E5`.
    pub could_be_code: bool,
    /// Whether the standard library reads the text as it is.
    is_standard: bool,
}

impl Numeral {
    /// `point` is the decimal mark; the other of `.` and `,`, or a no-break space, marks thousands.
    #[inline]
    pub fn read(text: &str, point: u8) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+', '\u{2212}']).unwrap_or(text);
        let rest = &mut unsigned.as_bytes();
        let run = |rest: &mut &[u8]| {
            let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            *rest = &rest[digits..];
            digits
        };
        let (starts_with_zero, leading) = (rest.first() == Some(&b'0'), run(rest));
        let mut whole_digits = leading;
        let marks: [&[u8]; 3] =
            [if point == b'.' { b"," } else { b"." }, "\u{A0}".as_bytes(), "\u{202F}".as_bytes()];
        while let Some(after) = rest
            .first()
            .filter(|&&next| next != point)
            .and_then(|_| marks.iter().find_map(|mark| rest.strip_prefix(*mark)))
        {
            *rest = after;
            (run(rest) == 3 && (1..=3).contains(&leading)).then_some(())?;
            whole_digits += 3;
        }
        let fraction_digits = rest.strip_prefix(&[point]).map(|after| {
            *rest = after;
            run(rest)
        });
        let has_exponent = matches!(rest.first(), Some(b'e' | b'E'));
        let mut could_be_code = false;
        if has_exponent {
            let is_signed = matches!(rest.get(1), Some(b'+' | b'-'));
            let is_as_programs_write = rest[0] == b'e' && leading == 1;
            *rest = &rest[1 + usize::from(is_signed)..];
            (run(rest) > 0).then_some(())?;
            could_be_code = !is_signed && fraction_digits.is_none() && !is_as_programs_write;
        }
        let is_grouped = whole_digits > leading;
        let is_standard = point == b'.' && !is_grouped && text.len() - unsigned.len() < 2;
        let is_number = rest.is_empty()
            && fraction_digits.unwrap_or(whole_digits) > 0
            && !(starts_with_zero && whole_digits > 1)
            && !(text.starts_with('+') && fraction_digits.is_none());
        is_number.then_some(Self { whole_digits, fraction_digits, has_exponent, could_be_code, is_standard })
    }

    pub fn is_integer(&self) -> bool {
        self.fraction_digits.is_none() && !self.has_exponent
    }

    /// The number as the standard library reads it.
    #[inline]
    pub fn standard<'a>(&self, text: &'a str, point: u8) -> std::borrow::Cow<'a, str> {
        if self.is_standard {
            return text.into();
        }
        let standard = |character: char| match character {
            _ if character == char::from(point) => Some('.'),
            '\u{2212}' => Some('-'),
            '.' | ',' | '\u{A0}' | '\u{202F}' => None,
            _ => Some(character),
        };
        text.chars().filter_map(standard).collect::<String>().into()
    }

    /// Whether a float, written with as many digits, gives the same digits back.
    #[inline]
    pub fn fits_float(&self, text: &str, point: u8) -> bool {
        !self.has_exponent && self.whole_digits + self.fraction_digits.unwrap_or(0) <= FLOAT_DIGITS
            || survives_float(&self.standard(text, point))
    }
}

fn survives_float(standard: &str) -> bool {
    fn significant(number: &str) -> impl Iterator<Item = u8> + Clone {
        let digits = number.split(['e', 'E']).next().unwrap_or(number).trim_matches(['-', '+', '0', '.']);
        digits.bytes().filter(u8::is_ascii_digit)
    }
    let (digits, float) = (significant(standard), standard.parse().unwrap_or(f64::NAN));
    let count = digits.clone().count();
    if count == 0 || count <= FLOAT_DIGITS && float.is_normal() {
        return true;
    }
    // The shortest form is quicker to find, and is what most programs write.
    let mut written = String::with_capacity(32);
    let _ = write!(written, "{float:e}");
    float.is_finite()
        && count < 800
        && (significant(&written).eq(digits.clone())
            || significant(&format!("{float:.*e}", count - 1)).eq(digits))
}
