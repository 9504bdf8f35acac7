//! Java-style date masks, such as `d MMMM yyyy`.

use datafusion_common::{Result, plan_datafusion_err};

use super::moment::{civil, read_half_of_day, read_offset};
use super::{Locale, Symbol, digits, eat, symbols};

const NUMERIC_LETTERS: &str = "yuMLdDHhKkmsS";
const OTHER_LETTERS: &str = "EaXxZz";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Item {
    Literal(char),
    Field { letter: char, width: usize },
}

#[derive(Debug, Clone)]
pub struct DateMask {
    items: Vec<Item>,
    locale: &'static Locale,
}

/// The fields that must agree with one another.
#[derive(Default)]
struct Fields {
    year: Option<u32>,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    weekday: Option<u32>,
}

impl DateMask {
    pub fn new(mask: &str, locale: &'static Locale) -> Result<Self> {
        let refuse = |why: &str| plan_datafusion_err!("cannot use the date mask '{mask}': {why}");
        let mut items = Vec::new();
        for symbol in symbols(mask).map_err(refuse)? {
            match (symbol, items.last_mut()) {
                (Symbol::Bare(next), Some(Item::Field { letter, width })) if next == *letter => *width += 1,
                (Symbol::Bare(letter), _) if letter.is_ascii_alphabetic() => {
                    if !NUMERIC_LETTERS.contains(letter) && !OTHER_LETTERS.contains(letter) {
                        let why = format!(
                            "'{letter}' means nothing; masks look like yyyy-MM-dd HH:mm:ss, with other letters in quotes"
                        );
                        return Err(refuse(&why));
                    }
                    items.push(Item::Field { letter, width: 1 });
                }
                (Symbol::Bare(literal) | Symbol::Quoted(literal), _) => items.push(Item::Literal(literal)),
            }
        }
        if !items.iter().any(|item| matches!(item, Item::Field { .. })) {
            return Err(refuse("it has no field"));
        }
        Ok(Self { items, locale })
    }

    /// Whether all of the text fits the mask, and names a day that exists.
    pub fn matches(&self, text: &str) -> bool {
        self.read(text).is_some()
    }

    fn read(&self, mut text: &str) -> Option<()> {
        let mut fields = Fields::default();
        for item in &self.items {
            match *item {
                Item::Literal(literal) => eat(&mut text, literal).then_some(())?,
                Item::Field { letter, width } => self.read_field(&mut text, letter, width, &mut fields)?,
            }
        }
        text.is_empty().then_some(())?;
        // With no year, 29 February exists.
        let day = civil(fields.year.unwrap_or(2000), fields.month.unwrap_or(1), fields.day.unwrap_or(1))?;
        let has_day = fields.month.is_some() && fields.day.is_some();
        let day_of_year_fits = fields.day_of_year.is_none_or(|wanted| match has_day {
            true => wanted == day.day_of_year() as u32,
            false => wanted <= day.days_in_year() as u32,
        });
        let weekday = fields.weekday.filter(|_| has_day && fields.year.is_some());
        let weekday_fits = weekday.is_none_or(|wanted| wanted == day.weekday().to_monday_one_offset() as u32);
        (day_of_year_fits && weekday_fits).then_some(())
    }

    fn read_field(&self, text: &mut &str, letter: char, width: usize, fields: &mut Fields) -> Option<()> {
        // One letter allows any number of digits that the field can have; more fix the width.
        let mut number = |widest: usize, range: std::ops::RangeInclusive<u32>| {
            let most = if width == 1 { widest } else { width };
            digits(text, width, most).filter(|number| range.contains(number))
        };
        match (letter, width) {
            ('y' | 'u', 2) => fields.year = Some(2000 + number(2, 0..=99)?),
            ('y' | 'u', _) => fields.year = Some(number(4, 0..=9999)?),
            ('M' | 'L', 1 | 2) => fields.month = Some(number(2, 1..=12)?),
            ('M' | 'L', 3) => fields.month = Some(self.locale.short_months.take(text)?),
            ('M' | 'L', _) => fields.month = Some(self.locale.long_months.take(text)?),
            ('d', _) => fields.day = Some(number(2, 1..=31)?),
            ('D', _) => fields.day_of_year = Some(number(3, 1..=366)?),
            ('E', _) => fields.weekday = Some(self.locale.weekdays.take(text)?),
            ('H', _) => _ = number(2, 0..=23)?,
            ('k', _) => _ = number(2, 1..=24)?,
            ('h', _) => _ = number(2, 1..=12)?,
            ('K', _) => _ = number(2, 0..=11)?,
            ('m' | 's', _) => _ = number(2, 0..=59)?,
            ('S', _) => _ = number(9, 0..=u32::MAX)?,
            ('a', _) => _ = read_half_of_day(text)?,
            ('z', _) if read_offset(&mut &**text).is_none() => {
                let letters = text.bytes().take_while(u8::is_ascii_uppercase).count();
                *text = (3..=5).contains(&letters).then(|| &text[letters..])?;
            }
            _ => _ = read_offset(text)?,
        }
        Some(())
    }
}
