//! Separators, month names and weekday names, by language.

use std::sync::LazyLock;

use datafusion_common::{Result, plan_datafusion_err};

/// The spellings of each month or weekday, in lower case.
#[derive(Debug)]
pub(super) struct Names(Vec<Vec<&'static str>>);

impl Names {
    /// Takes the longest name from the front of `text`, in any case. The first name is number 1.
    pub fn take(&self, text: &mut &str) -> Option<u32> {
        let names = (1..).zip(&self.0).flat_map(|(number, names)| {
            // An abbreviation is known with and without its full stop.
            names.iter().flat_map(move |name| [(*name, number), (name.trim_end_matches('.'), number)])
        });
        let matches = names.filter_map(|(name, number)| Some((prefix_len(text, name)?, number)));
        let (length, number) = matches.max()?;
        *text = &text[length..];
        Some(number)
    }
}

fn prefix_len(text: &str, name: &str) -> Option<usize> {
    let mut characters = text.chars();
    for wanted in name.chars() {
        let found = characters.next()?;
        if found != wanted && found.to_lowercase().next() != Some(wanted) {
            return None;
        }
    }
    Some(text.len() - characters.as_str().len())
}

#[derive(Debug)]
pub struct Locale {
    tag: &'static str,
    pub(super) decimal: char,
    group: char,
    pub(super) long_months: Names,
    pub(super) short_months: Names,
    pub(super) weekdays: Names,
}

static LOCALES: LazyLock<Vec<Locale>> = LazyLock::new(|| {
    let rows = include_str!("locales.txt").lines().filter(|line| !line.starts_with('#'));
    rows.filter_map(Locale::from_row).collect()
});

impl Locale {
    /// Finds `de`, `de-CH`, `de_DE` or `de.DE`. An unknown region falls back to its language.
    pub fn named(name: &str) -> Result<&'static Self> {
        let tag = name.to_lowercase().replace(['_', '.'], "-");
        let language = tag.split('-').next().unwrap_or_default();
        let find = |tag: &str| LOCALES.iter().find(|locale| locale.tag == tag);
        find(&tag).or_else(|| find(language)).ok_or_else(|| {
            plan_datafusion_err!("unknown locale '{name}'; the locales are {}", Self::tags().join(", "))
        })
    }

    pub fn tags() -> Vec<&'static str> {
        LOCALES.iter().map(|locale| locale.tag).collect()
    }

    /// Whether `character` separates thousands. People type a plain space or quote for the
    /// typographic ones.
    pub(super) fn is_group(&self, character: char) -> bool {
        const ALIKE: [&[char]; 2] = [&[' ', '\u{A0}', '\u{202F}'], &['\'', '\u{2019}']];
        character == self.group
            || ALIKE.iter().any(|alike| alike.contains(&character) && alike.contains(&self.group))
    }

    fn from_row(row: &'static str) -> Option<Self> {
        let [tag, decimal, group, months, weekdays] = row.split('|').collect::<Vec<_>>()[..] else {
            return None;
        };
        let names = |lists: Vec<&'static str>| {
            Names(lists.into_iter().map(|list| list.split('/').collect()).collect())
        };
        let (long, short) = months.split(',').filter_map(|month| month.split_once(':')).unzip();
        Some(Self {
            tag,
            decimal: decimal.chars().next()?,
            group: group.chars().next()?,
            long_months: names(long),
            short_months: names(short),
            weekdays: names(weekdays.split(',').collect()),
        })
    }
}
