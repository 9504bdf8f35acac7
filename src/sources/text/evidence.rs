//! What a column of text could be, from every one of its values.
//!
//! A column gets a type only if every value converts without loss. Evidence merges, so pieces and
//! files are surveyed apart.

use assay_udfs::Placeholders;
use assay_udfs::formats::{DayOrder, Moment};

use super::numeral::{Numeral, non_finite, short_integer};
use super::reading::Reading;
use crate::job::Job;
use crate::sources::ReadOptions;

/// The decimal marks, in the order of [`Evidence::numbers`].
const POINTS: [u8; 2] = [b'.', b','];
const ORDERS: [DayOrder; 2] = [DayOrder::DayFirst, DayOrder::MonthFirst];
/// After this many values of plain text, a piece's column is looked at no further.
const ENOUGH_TEXT: u64 = 16;
/// In the order of [`Family`], without text.
const FAMILY_NAMES: [&str; 3] = ["numbers", "booleans", "dates"];
const DECIMAL_DIGITS: usize = 38;

/// How cells are to be understood.
#[derive(Debug)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Rules {
    pub all_text: bool,
    text: Vec<String>,
    nulls: Vec<String>,
    markers: Placeholders,
    day_order: Option<DayOrder>,
    pub decimal: Option<u8>,
    /// Whether `2,5` can be a number with no option. Where commas separate cells, it may be a list.
    pub allows_decimal_comma: bool,
    /// Whether the format itself tells numbers from text, as JSON does.
    pub numbers_are_marked: bool,
}

impl Rules {
    pub fn new(options: &ReadOptions) -> Self {
        Self {
            all_text: options.all_text,
            text: options.text.iter().map(|name| name.to_lowercase()).collect(),
            nulls: options.nulls.clone(),
            markers: Placeholders::default(),
            day_order: options.day_order,
            decimal: options.decimal,
            allows_decimal_comma: false,
            numbers_are_marked: false,
        }
    }

    /// NULL in any column.
    #[inline]
    pub fn is_null(&self, cell: &str) -> bool {
        !self.nulls.is_empty() && self.nulls.iter().any(|null| null == cell)
    }

    /// NULL in a column that is not text.
    pub fn is_marker(&self, cell: &str) -> bool {
        self.markers.is_missing(cell)
    }
}

/// What is known of a column's numbers, if they are written with one decimal mark.
#[derive(Debug, Clone, Copy, Default)]
struct Numbers {
    is_ruled_out: bool,
    has_fraction: bool,
    /// Of those like `1E5`.
    could_be_codes: u64,
    /// An exponent, an infinity or NaN.
    needs_float: bool,
    loses_in_float: bool,
    whole_digits: usize,
    fraction_digits: usize,
}

impl Numbers {
    fn merge(&mut self, other: Self) {
        self.is_ruled_out |= other.is_ruled_out;
        self.has_fraction |= other.has_fraction;
        self.could_be_codes += other.could_be_codes;
        self.needs_float |= other.needs_float;
        self.loses_in_float |= other.loses_in_float;
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.fraction_digits = self.fraction_digits.max(other.fraction_digits);
    }

    #[inline]
    fn of(cell: &str, point: u8) -> Option<Self> {
        let numeral = Numeral::read(cell, point)?;
        // A whole number past 64 bits is an id, not a quantity.
        if numeral.is_integer() && numeral.standard(cell, point).parse::<i64>().is_err() {
            return None;
        }
        Some(Self {
            is_ruled_out: false,
            has_fraction: numeral.fraction_digits.is_some(),
            could_be_codes: numeral.could_be_code.into(),
            needs_float: numeral.has_exponent,
            loses_in_float: !numeral.fits_float(cell, point),
            whole_digits: numeral.whole_digits,
            fraction_digits: numeral.fraction_digits.unwrap_or(0),
        })
    }

    fn reading(&self, point: u8) -> Result<Reading, &'static str> {
        let digits = self.whole_digits + self.fraction_digits;
        match self {
            Self { has_fraction: false, needs_float: false, .. } => Ok(Reading::Integer { point }),
            Self { loses_in_float: false, .. } => Ok(Reading::Float { point }),
            Self { needs_float: false, .. } if digits <= DECIMAL_DIGITS => {
                Ok(Reading::Decimal { point, digits: digits as u8, scale: self.fraction_digits as i8 })
            }
            _ => Err("no number type holds all its digits"),
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Moments {
    /// For each of [`ORDERS`].
    is_ruled_out: [bool; 2],
    depends_on_order: bool,
    has_time: bool,
    has_offset: bool,
    lacks_offset: bool,
    has_nanos: bool,
    is_beyond_nanos: bool,
}

impl Moments {
    fn merge(&mut self, other: Self) {
        self.is_ruled_out = [0, 1].map(|order| self.is_ruled_out[order] | other.is_ruled_out[order]);
        self.depends_on_order |= other.depends_on_order;
        self.has_time |= other.has_time;
        self.has_offset |= other.has_offset;
        self.lacks_offset |= other.lacks_offset;
        self.has_nanos |= other.has_nanos;
        self.is_beyond_nanos |= other.is_beyond_nanos;
    }

    #[inline]
    fn of(cell: &str) -> Option<Self> {
        let day_first = Moment::read(cell, DayOrder::DayFirst);
        let month_first = match day_first {
            Some(moment) if !moment.depends_on_order => day_first,
            _ => Moment::read(cell, DayOrder::MonthFirst),
        };
        let moment = day_first.or(month_first)?;
        Some(Self {
            is_ruled_out: [day_first.is_none(), month_first.is_none()],
            depends_on_order: moment.depends_on_order,
            has_time: moment.nanos.is_some(),
            has_offset: moment.offset.is_some(),
            lacks_offset: moment.offset.is_none(),
            has_nanos: moment.nanos.is_some_and(|nanos| nanos % 1000 != 0),
            is_beyond_nanos: moment.epoch_units(1).is_none(),
        })
    }

    fn reading(&self, given: Option<DayOrder>) -> Result<Reading, &'static str> {
        let orders = ORDERS.into_iter().zip(self.is_ruled_out);
        let mut orders =
            orders.filter(|&(order, is_ruled_out)| !is_ruled_out && given.is_none_or(|given| given == order));
        let (order, _) = orders.next().ok_or("its dates do not all have the day in the same place")?;
        match self {
            Self { depends_on_order: true, .. } if orders.next().is_some() => Err(
                "its dates could have the day or the month first; say which with day_first => true or false",
            ),
            Self { has_offset: true, lacks_offset: true, .. } => {
                Err("only some of its times have an offset from UTC")
            }
            Self { has_nanos: true, is_beyond_nanos: true, .. } => {
                Err("no timestamp type holds all its values")
            }
            Self { has_time: false, .. } => Ok(Reading::Date { order }),
            _ => Ok(Reading::Timestamp { order, is_utc: self.has_offset, in_nanos: self.has_nanos }),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Evidence {
    /// How many values were numbers, booleans, dates, and none of those.
    counts: [u64; 4],
    /// The first value of each of those families.
    examples: [Option<Box<str>>; 4],
    numbers: [Numbers; 2],
    moments: Moments,
    /// Whether any cell had something in it, if only a marker.
    pub has_cells: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Family {
    Number,
    Boolean,
    Moment,
    Text,
}

const FAMILIES: [Family; 4] = [Family::Number, Family::Boolean, Family::Moment, Family::Text];

impl Evidence {
    /// Whether more values could not change the outcome.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.counts[Family::Text as usize] >= ENOUGH_TEXT
    }

    #[inline]
    pub fn add(&mut self, cell: &str, rules: &Rules) {
        self.has_cells = true;
        if rules.is_null(cell) {
            return;
        }
        let trimmed = cell.trim_ascii();
        if self.add_number(trimmed) {
            self.count(Family::Number, cell);
        } else if trimmed.eq_ignore_ascii_case("true") || trimmed.eq_ignore_ascii_case("false") {
            self.count(Family::Boolean, cell);
        } else {
            self.add_word(cell, rules);
        }
    }

    /// For a value that cannot be a number or a boolean, such as a string in JSON.
    #[inline]
    pub fn add_word(&mut self, cell: &str, rules: &Rules) {
        if let Some(moments) = Moments::of(cell.trim_ascii()) {
            self.moments.merge(moments);
            self.count(Family::Moment, cell);
        } else if !rules.is_marker(cell) && !rules.is_null(cell) {
            self.count(Family::Text, cell);
        }
    }

    #[inline]
    fn add_number(&mut self, cell: &str) -> bool {
        if let Some(integer) = short_integer(cell) {
            for numbers in &mut self.numbers {
                numbers.whole_digits = numbers.whole_digits.max(cell.len());
                numbers.loses_in_float |= integer as f64 as i64 != integer;
            }
            return true;
        }
        if non_finite(cell).is_some() {
            self.numbers.iter_mut().for_each(|numbers| numbers.needs_float = true);
            return true;
        }
        let with_point = Numbers::of(cell, POINTS[0]);
        let needs_both = with_point.is_none() || !self.numbers[1].is_ruled_out;
        let read = [with_point, needs_both.then(|| Numbers::of(cell, POINTS[1])).flatten()];
        if read.iter().all(Option::is_none) {
            return false;
        }
        for (numbers, read) in self.numbers.iter_mut().zip(read) {
            numbers.merge(read.unwrap_or(Numbers { is_ruled_out: true, ..Numbers::default() }));
        }
        true
    }

    #[inline]
    fn count(&mut self, family: Family, cell: &str) {
        self.counts[family as usize] += 1;
        self.examples[family as usize].get_or_insert_with(|| crate::mask::excerpt(cell, 40).into());
    }

    pub fn merge(&mut self, other: &Self) {
        for family in 0..FAMILIES.len() {
            self.counts[family] += other.counts[family];
            self.examples[family] = self.examples[family].take().or_else(|| other.examples[family].clone());
        }
        self.numbers.iter_mut().zip(other.numbers).for_each(|(ours, theirs)| ours.merge(theirs));
        self.moments.merge(other.moments);
        self.has_cells |= other.has_cells;
    }

    /// The family of all the values: text if they are mixed, and `None` if there are none.
    pub fn family(&self) -> Option<Family> {
        let mut seen = FAMILIES.into_iter().filter(|&family| self.counts[family as usize] > 0);
        let first = seen.next()?;
        Some(if seen.next().is_some() { Family::Text } else { first })
    }

    /// The decimal mark of a table, if those of its columns that leave no doubt agree.
    pub fn common_point<'a>(columns: impl Iterator<Item = &'a Self>, rules: &Rules) -> Option<u8> {
        let mut points =
            columns.filter(|column| column.family() == Some(Family::Number)).filter_map(|column| {
                let is_sure = |&at: &usize| {
                    !column.numbers[at].is_ruled_out
                        && column.numbers[at].has_fraction
                        && column.numbers[1 - at].is_ruled_out
                };
                (0..1 + usize::from(rules.allows_decimal_comma)).find(is_sure).map(|at| POINTS[at])
            });
        let first = points.next()?;
        points.all(|point| point == first).then_some(first)
    }

    /// How to read the column `name`. The user is told if it stays text for a reason.
    pub fn settle(&self, name: &str, rules: &Rules, common_point: Option<u8>, job: &Job) -> Reading {
        if rules.text.contains(&name.to_lowercase()) {
            return Reading::Text;
        }
        let (reading, why) = self.reading(rules, common_point);
        why.into_iter().for_each(|why| job.notice(format!("`{name}` is read as text: {why}")));
        reading
    }

    /// How to read the column, and why, if it stays text though it looks like something else.
    pub fn reading(&self, rules: &Rules, common_point: Option<u8>) -> (Reading, Option<String>) {
        let reading = match self.family() {
            _ if rules.all_text => Ok(Reading::Text),
            None => Ok(Reading::Text),
            Some(Family::Text) => return (Reading::Text, self.odd_one_out()),
            Some(Family::Boolean) => Ok(Reading::Boolean),
            Some(Family::Moment) => self.moments.reading(rules.day_order),
            Some(Family::Number) if self.could_be_codes() && !rules.numbers_are_marked => Ok(Reading::Text),
            Some(Family::Number) => {
                self.point(rules, common_point).and_then(|at| self.numbers[at].reading(POINTS[at]))
            }
        };
        reading.map_or_else(|why| (Reading::Text, Some(why.into())), |reading| (reading, None))
    }

    /// `1E5` is a number only beside fractions, or as the odd one among many whole numbers.
    fn could_be_codes(&self) -> bool {
        let doubtful = self.numbers[0].could_be_codes;
        doubtful * 20 > self.counts[Family::Number as usize]
            && !self.numbers.iter().any(|numbers| numbers.has_fraction)
    }

    /// The place in [`POINTS`] of the column's decimal mark.
    fn point(&self, rules: &Rules, common: Option<u8>) -> Result<usize, &'static str> {
        const UNSURE: &str =
            "its commas could mark decimals or thousands; say which with decimal => ',' or '.'";
        let [point, comma] = &self.numbers;
        let comma_is_known = rules.decimal == Some(b',') || common == Some(b',');
        match (!point.is_ruled_out, !comma.is_ruled_out) {
            (true, _) if rules.decimal == Some(b'.') => Ok(0),
            (true, true)
                if rules.decimal.is_none() && comma_is_known && point.has_fraction && !comma.has_fraction =>
            {
                Err("its points could mark decimals or thousands; say which with decimal => '.' or ','")
            }
            (_, true) if comma_is_known => Ok(1),
            _ if rules.decimal.is_some() => Err("not all its numbers have the decimal mark that was given"),
            (false, false) => Err("it mixes decimal points and decimal commas"),
            (true, true) if comma.has_fraction && common != Some(b'.') => Err(UNSURE),
            (true, _) => Ok(0),
            (false, true) if comma.has_fraction && rules.allows_decimal_comma => Ok(1),
            (false, true) if comma.has_fraction => {
                Err("its commas may mark decimals; if so, say decimal => ','")
            }
            (false, true) => Err("its points may mark thousands; if so, say decimal => ','"),
        }
    }

    /// Names a value that keeps a column from being what most of its values are.
    /// What most values are, if they have a type that the column could not be given.
    pub fn mostly(&self, rules: &Rules, common_point: Option<u8>) -> Option<&'static str> {
        self.reading(rules, common_point).1.and(Some(FAMILY_NAMES[self.commonest_family()?]))
    }

    fn commonest_family(&self) -> Option<usize> {
        (0..FAMILY_NAMES.len()).find(|&family| self.counts[family] * 2 > self.counts.iter().sum())
    }

    fn odd_one_out(&self) -> Option<String> {
        let most = self.commonest_family()?;
        let odd = (0..4)
            .rev()
            .filter(|&family| family != most)
            .find_map(|family| self.examples[family].as_deref())?;
        let looks_like_a_code = odd.trim_start_matches('+').bytes().all(|byte| byte.is_ascii_digit());
        (!looks_like_a_code).then(|| format!("it has '{odd}' among its {}", FAMILY_NAMES[most]))
    }
}
