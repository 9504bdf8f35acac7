//! How alike two values of a field are, in a few levels.

use super::records::Field;
use super::role::Role;

/// Longer texts are compared by their words alone, and by no more than so many of those.
const LONGEST_SPELT: usize = 64;
const MOST_WORDS: usize = 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Equal,
    /// One slip of the hand apart.
    Slip,
    Close,
    Alike,
    /// In another field of the other record, as when a first and a last name have changed places.
    Moved,
    Different,
    Missing,
}

/// Those that tell anything.
pub const LEVELS: usize = Level::Missing as usize;

/// What a field's values are, which says how to compare them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    /// Such as a date, a postcode or a phone number, in which every character counts.
    Code,
    Word,
    Phrase,
}

impl Style {
    pub fn of(values: &[Value]) -> Self {
        let sample = || values.iter().step_by(values.len() / 1000 + 1).map(|value| value.text.as_bytes());
        let count = |is_such: fn(&u8) -> bool| sample().flatten().filter(|byte| is_such(byte)).count();
        match () {
            () if count(u8::is_ascii_digit) > count(|byte| !byte.is_ascii_digit() && *byte != b' ') => {
                Self::Code
            }
            () if 4 * count(|byte| *byte == b' ') > sample().count() => Self::Phrase,
            () => Self::Word,
        }
    }
}

pub struct Value<'a> {
    pub text: &'a str,
    /// A bit for each pair of neighbouring characters.
    pub signature: u64,
}

impl<'a> Value<'a> {
    pub fn new(text: &'a str) -> Self {
        let bytes = || text.bytes().filter(|&byte| byte != b' ');
        let pairs = [0].into_iter().chain(bytes()).zip(bytes().chain([0]));
        // In either order, so that two characters that have changed places keep theirs.
        let bit = |(a, b): (u8, u8)| {
            1 << ((u32::from(a.min(b)) << 8 | u32::from(a.max(b))).wrapping_mul(0x9E37_79B1) >> 26)
        };
        Self { text, signature: pairs.map(bit).fold(0, |bits: u64, bit: u64| bits | bit) }
    }
}

/// The share of the smaller signature's bits that the other has too.
#[inline]
pub fn overlap(a: u64, b: u64) -> f32 {
    (a & b).count_ones() as f32 / a.count_ones().min(b.count_ones()).max(1) as f32
}

/// The overlap that only 1 pair in 50 has by chance. It is high where values are long, or have a part in common.
pub fn near(values: &[Value]) -> f32 {
    let of_pair = |at: usize| {
        Some(overlap(
            values.get(scattered(2 * at, values.len()) as usize)?.signature,
            values[scattered(2 * at + 1, values.len()) as usize].signature,
        ))
    };
    let mut overlaps: Vec<f32> = (0..1000).filter_map(of_pair).collect();
    overlaps.sort_by(f32::total_cmp);
    overlaps.get(980).map_or(0.0, |&overlap| overlap).clamp(0.58, 0.88)
}

/// Whether most values differ from the next only in a digit. They are in order.
pub fn are_serial(values: &[Value]) -> bool {
    fn letters<'a>(value: &Value<'a>) -> impl Iterator<Item = u8> + 'a {
        value.text.bytes().filter(|byte| !byte.is_ascii_digit())
    }
    let pairs = values.windows(2).step_by(values.len() / 500 + 1);
    let follows = |pair: &&[Value]| {
        letters(&pair[0]).eq(letters(&pair[1])) && edits(pair[0].text, pair[1].text, 1) <= 1
    };
    values.len() >= 3 && 10 * pairs.clone().filter(follows).count() >= 6 * pairs.count()
}

/// The same on every run.
pub fn scattered(number: usize, below: usize) -> u32 {
    (xxhash_rust::xxh3::xxh3_64(&(number as u64).to_le_bytes()) % below.max(1) as u64) as u32
}

/// Slips of the hand between two texts, spaces apart. More than `most` may be given as any greater number.
fn edits(a: &str, b: &str, most: usize) -> usize {
    let [a, b] = [a, b].map(|text| text.chars().filter(|&character| character != ' ').collect::<Vec<char>>());
    let start = a.iter().zip(&b).take_while(|(a, b)| a == b).count();
    let end = a[start..].iter().rev().zip(b[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let [a, b] = [&a, &b].map(|text| &text[start..text.len() - end]);
    let letters = |text: &[char]| text.iter().fold(0_u64, |bits, &letter| bits | 1 << (letter as u32 % 64));
    let least = (letters(a) & !letters(b)).count_ones().max((letters(b) & !letters(a)).count_ones()) as usize;
    match least.max(a.len().abs_diff(b.len())) {
        least if least > most || a.is_empty() || b.is_empty() => least,
        _ => strsim::osa_distance(&String::from_iter(a), &String::from_iter(b)),
    }
}

/// The number that an address begins with, and what follows it.
fn house_number(text: &str) -> Option<(&str, &str)> {
    text.split_once(' ').filter(|(first, _)| first.starts_with(|first: char| first.is_ascii_digit()))
}

impl Field<'_> {
    /// Of two values that are not the same.
    pub fn compare(&self, a: &Value, b: &Value) -> Level {
        if self.is_serial || overlap(a.signature, b.signature) < 0.3 {
            return Level::Different;
        }
        let by_words =
            if self.style == Style::Phrase { self.compare_words(a.text, b.text) } else { Level::Different };
        let longest = a.text.chars().count().max(b.text.chars().count());
        if longest > LONGEST_SPELT {
            return by_words;
        }
        let edits = edits(a.text, b.text, (longest / 5).max(2));
        let level = by_words.min(match self.style {
            _ if edits == 0 || edits == 1 && longest >= 3 => Level::Slip,
            Style::Code if edits == 2 && longest >= 6 => Level::Close,
            Style::Code => Level::Different,
            _ if edits * 5 <= longest || edits == 2 && longest >= 6 => Level::Close,
            Style::Word if strsim::jaro_winkler(a.text, b.text) >= 0.85 => Level::Alike,
            _ => Level::Different,
        });
        match house_number(a.text).zip(house_number(b.text)).filter(|_| self.role == Role::Place) {
            Some(((a, rest), (b, other)))
                if a == b && rest.split(' ').any(|word| other.split(' ').any(|same| same == word)) =>
            {
                level.min(Level::Alike)
            }
            // Another number in the same street is another place.
            Some(((a, _), (b, _))) if a != b && edits > 0 => {
                if edits == 1 {
                    Level::Alike
                } else {
                    Level::Different
                }
            }
            _ => level,
        }
    }

    /// Rare words count for more. A word also matches its abbreviation, and itself with a slip.
    fn compare_words(&self, a: &str, b: &str) -> Level {
        let weighed = |text| {
            let weight = |word| (word, self.rarity(self.words.get(word).copied().unwrap_or(1) + 1) + 0.1);
            str::split(text, ' ').take(MOST_WORDS).map(weight).collect::<Vec<(&str, f32)>>()
        };
        let (a, mut b) = (weighed(a), weighed(b));
        let totals = [&a, &b].map(|words| words.iter().map(|(_, weight)| weight).sum::<f32>());
        let mut shared = [0.0; 2];
        for (word, weight) in a {
            let is_like = |other: &str| {
                let (short, long) = if word.len() <= other.len() { (word, other) } else { (other, word) };
                let is_slip = || {
                    short.len() >= 4
                        && long.len() - short.len() <= 1
                        && long.len() <= LONGEST_SPELT
                        && edits(short, long, 1) == 1
                };
                !long.starts_with(|first: char| first.is_ascii_digit())
                    && (long.starts_with(short) && short.len() >= 2 || is_slip())
            };
            if let Some(at) = b
                .iter()
                .position(|(other, _)| *other == word)
                .or_else(|| b.iter().position(|(other, _)| is_like(other)))
            {
                shared = [shared[0] + weight, shared[1] + b.swap_remove(at).1];
            }
        }
        let [one, other] = [0, 1].map(|side| shared[side] / totals[side]);
        match (one.max(other), one.min(other)) {
            (0.99.., 0.3..) | (_, 0.75..) => Level::Close,
            // Two people of one family share half their words.
            (0.99.., _) | (0.7.., 0.4..) => Level::Alike,
            _ => Level::Different,
        }
    }
}
