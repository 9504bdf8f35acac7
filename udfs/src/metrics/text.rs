//! What text is made of, and what it can become.

use arrow::array::{ArrayRef, AsArray};
use datafusion_common::Result;

use super::lists::Lists;
use super::{Definition, Metric, Returns, Sink, Sum, counts, numbers};
use crate::docs::FunctionDoc;
use crate::formats::{DateMask, Moment, NumberFormat, is_plain_number};
use crate::options::Options;
use crate::values::{as_text, for_each_text, is_ascii};

pub static METRICS: [Definition; 5] = [
    Definition {
        doc: FunctionDoc::new("avg_length", "The mean length, in characters.", ("avg_length(x) OF 'Zoë', 'Al', NULL", "2.5")),
        returns: Returns::Number,
        build: |_, _| Metric::sum(AverageLength),
    },
    Definition {
        doc: FunctionDoc::new(
            "number_count",
            "How many values are a number from end to end. With no format, that is `-12`, `.5` or \
             `1.5e-3`. A format is written as in Java: `0` and `#` are digits, `,` marks groups, `.` the \
             fraction, `E0` an exponent, `;` the negative form, and other text must be there. Grouping \
             may be left out of a value, but not misplaced, and the number of digits is free. The locale \
             gives the separators.",
            ("number_count(x, '#,##0.00', 'de') OF '1.234,50', '1,234.50', '7'", "2"),
        )
        .with_options(&["format", "locale"]),
        returns: Returns::Count,
        build: |_, options| Metric::sum(Matching::numbers(options)?),
    },
    Definition {
        doc: FunctionDoc::new(
            "date_count",
            "How many values are a day that exists, from end to end. With no mask, those that pass \
             `is_date`. A mask is written as in Java, with `y`, `M`, `d`, `D`, `E`, `H`, `h`, `K`, `k`, `m`, \
             `s`, `S`, `a`, `X`, `Z` and `z`, and other letters in quotes. A doubled letter needs two digits, \
             `MMM` is a month's short name and `MMMM` its full one. The locale gives the names.",
            ("date_count(x, 'd MMMM yyyy', 'fr') OF '1 août 2024', '30 février 2024'", "1"),
        )
        .with_options(&["mask", "locale"]),
        returns: Returns::Count,
        build: |_, options| Metric::sum(Matching::dates(options)?),
    },
    Definition {
        doc: FunctionDoc::new(
            "non_ascii_count",
            "How many values have a character outside ASCII.",
            ("non_ascii_count(x) OF 'Zoë', 'Al'", "1"),
        ),
        returns: Returns::Count,
        build: |_, _| Metric::sum(Matching::NotAscii),
    },
    Definition {
        doc: FunctionDoc::new(
            "non_printable",
            "The ASCII control characters that occur, tabs and line ends among them, each with the \
             number of values that have it.",
            ("ascii(non_printable(x)[1].value) OF 'a' || chr(27), 'b'", "27"),
        ),
        returns: Returns::List,
        build: |_, _| Metric::sum(NonPrintable),
    },
];

/// A count of the values whose text passes a test.
#[derive(Debug)]
pub enum Matching {
    NotAscii,
    Number,
    Date,
    Format(NumberFormat),
    Mask(DateMask),
}

impl Matching {
    fn numbers(options: &Options) -> Result<Self> {
        Ok(match (options.text("format")?, options.get("locale")) {
            (None, None) => Self::Number,
            (format, _) => Self::Format(NumberFormat::new(format.unwrap_or("#,##0.#"), options.locale()?)?),
        })
    }

    fn dates(options: &Options) -> Result<Self> {
        match (options.text("mask")?, options.get("locale")) {
            (None, None) => Ok(Self::Date),
            (None, Some(_)) => Err(options.refuse("mask", "given with a locale")),
            (Some(mask), _) => Ok(Self::Mask(DateMask::new(mask, options.locale()?)?)),
        }
    }
}

impl Sum for Matching {
    fn width(&self) -> usize {
        1
    }

    fn add(&self, values: &ArrayRef, sink: &mut Sink) -> Result<()> {
        fn count(texts: &ArrayRef, sink: &mut Sink, test: impl Fn(&str) -> bool) {
            for_each_text(texts, |row, text| {
                if test(text) {
                    sink.add(row, 0, 1);
                }
            });
        }
        let texts = &as_text(values)?;
        match self {
            Self::NotAscii if is_ascii(texts) => {}
            Self::NotAscii => count(texts, sink, |text| !text.is_ascii()),
            Self::Number => count(texts, sink, is_plain_number),
            Self::Date => count(texts, sink, Moment::is_date),
            Self::Format(format) => count(texts, sink, |text| format.matches(text)),
            Self::Mask(mask) => count(texts, sink, |text| mask.matches(text)),
        }
        Ok(())
    }

    fn finish(&self, counters: &[u64]) -> Result<ArrayRef> {
        Ok(counts(counters.iter().copied().map(Some)))
    }
}

/// The length in characters. `all_ascii` spares counting them.
#[inline]
pub fn length(text: &str, all_ascii: bool) -> usize {
    if all_ascii || text.is_ascii() { text.len() } else { text.chars().count() }
}

#[derive(Debug)]
pub struct AverageLength;

impl Sum for AverageLength {
    fn width(&self) -> usize {
        2
    }

    fn add(&self, values: &ArrayRef, sink: &mut Sink) -> Result<()> {
        let texts = as_text(values)?;
        let all_ascii = is_ascii(&texts);
        for_each_text(&texts, |row, text| {
            sink.add(row, 0, length(text, all_ascii) as u64);
            sink.add(row, 1, 1);
        });
        Ok(())
    }

    fn finish(&self, counters: &[u64]) -> Result<ArrayRef> {
        let mean = |&[total, rows]: &[u64; 2]| (rows > 0).then(|| total as f64 / rows as f64);
        Ok(numbers(counters.as_chunks().0.iter().map(mean)))
    }
}

/// Counts the rows that have each of the characters 0 to 31, then DEL, then all rows.
#[derive(Debug)]
pub struct NonPrintable;

impl NonPrintable {
    const DEL: usize = 32;
    const ROWS: usize = 33;
}

fn has_control(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |any, byte| any | byte.is_ascii_control())
}

impl Sum for NonPrintable {
    fn width(&self) -> usize {
        Self::ROWS + 1
    }

    fn add(&self, values: &ArrayRef, sink: &mut Sink) -> Result<()> {
        let texts = as_text(values)?;
        let all_clean = texts.as_string_opt::<i64>().is_some_and(|texts| !has_control(texts.value_data()));
        for_each_text(&texts, |row, text| {
            sink.add(row, Self::ROWS, 1);
            if !all_clean && has_control(text.as_bytes()) {
                let controls = text.bytes().filter(u8::is_ascii_control);
                let seen = controls.fold(0_u64, |seen, byte| seen | 1 << usize::from(byte).min(Self::DEL));
                (0..=Self::DEL).filter(|at| seen >> at & 1 == 1).for_each(|at| sink.add(row, at, 1));
            }
        });
        Ok(())
    }

    fn finish(&self, counters: &[u64]) -> Result<ArrayRef> {
        let mut lists = Lists::new();
        for group in counters.chunks_exact(self.width()) {
            let characters = ('\0'..' ').chain(['\x7F']).map(String::from);
            lists.push(characters.zip(group.iter().copied()).filter(|entry| entry.1 > 0), group[Self::ROWS]);
        }
        lists.finish()
    }
}
