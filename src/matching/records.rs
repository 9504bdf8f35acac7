//! The records to match, with each value as a number. Records that are the same in every field are kept once.

use hashbrown::HashMap;
use rayon::prelude::*;

use super::role::Role;
use super::similarity::{Style, Value, are_serial, near};

pub const MISSING: u32 = u32::MAX;

/// One column's cleaned texts, end to end. An empty one is missing.
#[derive(Default)]
pub struct Texts {
    bytes: String,
    ends: Vec<usize>,
    pub role: Role,
}

impl Texts {
    pub fn push(&mut self, write: impl FnOnce(&mut String)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        [0].iter().chain(&self.ends).zip(&self.ends).map(|(&start, &end)| &self.bytes[start..end])
    }
}

pub struct Field<'a> {
    /// In order, so that codes sort as their texts do.
    pub values: Vec<Value<'a>>,
    /// Of each value, among the different records.
    pub counts: Vec<u32>,
    pub present: u64,
    /// How often a value that one other record has is really to be expected, after Good and Turing.
    once: f32,
    /// The overlap of signatures that two values at random seldom have.
    pub near: f32,
    /// How much a value tells, on average.
    pub bits: f32,
    pub style: Style,
    pub role: Role,
    /// Whether its values are numbered one after another, so that to be near one says nothing.
    pub is_serial: bool,
    /// For each word, the records that have it.
    pub words: HashMap<&'a str, u32>,
}

/// A record's value, with enough of it to tell most other values apart without reading them.
#[derive(Clone, Copy)]
pub struct Cell {
    pub code: u32,
    /// The bits of evidence that agreeing on it is, by its rarity.
    pub rarity: f32,
    pub signature: u64,
}

pub struct Records<'a> {
    pub fields: Vec<Field<'a>>,
    cells: Vec<Cell>,
    /// For each row, its record.
    pub of_row: Vec<u32>,
    /// For each record, its rows.
    pub copies: Vec<u32>,
}

impl<'a> Records<'a> {
    pub fn new(columns: &'a [Texts]) -> Self {
        let (mut fields, codes): (Vec<Field>, Vec<Vec<u32>>) = columns.par_iter().map(encode).unzip();
        let (width, rows) = (fields.len(), codes.first().map_or(0, Vec::len));
        let by_row: Vec<u32> = (0..rows).flat_map(|row| codes.iter().map(move |codes| codes[row])).collect();
        drop(codes);
        let (mut known, mut different, mut copies) = (HashMap::with_capacity(rows), Vec::new(), Vec::new());
        let record = |codes| {
            let record = *known.entry(codes).or_insert_with(|| {
                different.push(codes);
                copies.push(0);
                copies.len() as u32 - 1
            });
            copies[record as usize] += 1;
            record
        };
        let of_row = by_row.chunks(width.max(1)).map(record).collect();
        fields
            .par_iter_mut()
            .enumerate()
            .for_each(|(at, field)| field.count(different.iter().map(|codes: &&[u32]| codes[at])));
        let cell = |(&code, field): (&u32, &Field)| match field.values.get(code as usize) {
            Some(value) => {
                Cell { code, rarity: field.rarity(field.counts[code as usize]), signature: value.signature }
            }
            None => Cell { code, rarity: 0.0, signature: 0 },
        };
        let cells = different.par_iter().flat_map_iter(|codes| codes.iter().zip(&fields).map(cell)).collect();
        Self { fields, cells, of_row, copies }
    }

    pub fn len(&self) -> usize {
        self.copies.len()
    }

    pub fn get(&self, record: u32) -> &[Cell] {
        &self.cells[record as usize * self.fields.len()..][..self.fields.len()]
    }
}

fn encode(texts: &Texts) -> (Field<'_>, Vec<u32>) {
    let (mut known, mut values) = (HashMap::new(), Vec::new());
    // `555 0199` is `5550199`, and `wal mart` is `walmart`.
    let mut letters = Vec::new();
    let mut key = |text: &str| {
        letters.clear();
        letters.extend(text.bytes().filter(|&byte| byte != b' '));
        xxhash_rust::xxh3::xxh3_128(&letters)
    };
    let code = |text| match text {
        "" => MISSING,
        _ => *known.entry(key(text)).or_insert_with(|| {
            values.push((text, values.len() as u32));
            values.len() as u32 - 1
        }),
    };
    let mut codes: Vec<u32> = texts.iter().map(code).collect();
    values.sort_unstable();
    let mut ranks = vec![0; values.len()];
    values.iter().zip(0..).for_each(|(&(_, code), rank)| ranks[code as usize] = rank);
    codes.iter_mut().filter(|code| **code != MISSING).for_each(|code| *code = ranks[*code as usize]);
    let values: Vec<Value> = values.into_iter().map(|(text, _)| Value::new(text)).collect();
    (
        Field {
            counts: vec![0; values.len()],
            present: 0,
            once: 1.0,
            near: near(&values),
            bits: 0.0,
            style: Style::of(&values),
            role: texts.role,
            is_serial: false,
            values,
            words: HashMap::new(),
        },
        codes,
    )
}

impl Field<'_> {
    fn count(&mut self, codes: impl Iterator<Item = u32>) {
        codes.filter(|&code| code != MISSING).for_each(|code| self.counts[code as usize] += 1);
        self.present = self.counts.iter().map(|&count| u64::from(count)).sum();
        self.is_serial = 2 * self.values.len() as u64 >= self.present && are_serial(&self.values);
        let [once, twice] =
            [1, 2].map(|times| self.counts.iter().filter(|&&count| count == times).count() as f32);
        self.once = ((2.0 * twice + 1.0) / (once + 1.0)).clamp(0.05, 1.0);
        // However small the table, strangers hardly ever share one.
        self.once = if self.role == Role::Email { 0.02 } else { self.once };
        let bits =
            self.counts.iter().map(|&count| f64::from(count) * f64::from(self.rarity(count))).sum::<f64>();
        self.bits = (bits / self.present.max(1) as f64) as f32;
        for (value, count) in self.values.iter().zip(&self.counts).filter(|_| self.style == Style::Phrase) {
            value.text.split(' ').for_each(|word| *self.words.entry(word).or_default() += count);
        }
    }

    /// The bits that it takes to name one of so many records. One of them is the record being compared.
    pub fn rarity(&self, count: u32) -> f32 {
        let others = if count <= 2 { self.once } else { count as f32 - 1.0 };
        ((self.present as f32 + 1.0) / others).log2().max(0.0)
    }
}
