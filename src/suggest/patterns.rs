//! A regular expression for a column of codes, from the patterns in its profile.

use indexmap::IndexMap;

use super::Proposal;
use super::columns::Column;

/// A code has at most this many forms, of at most this many parts.
const MOST_FORMS: usize = 3;
const MOST_PARTS: usize = 10;
/// In percent of the values: what the forms must cover, and the least that makes one.
const COVERED: f64 = 97.0;
const LEAST_SHARE: f64 = 0.5;

/// Patterns that differ only in the lengths of their runs.
#[derive(Default)]
struct Form {
    share: f64,
    lengths: Vec<(usize, usize)>,
}

pub fn propose(column: Column, scope: &str) -> Option<Proposal> {
    let mut forms: IndexMap<Vec<char>, Form> = IndexMap::new();
    let scale = column.count("not_null_count") / column.present();
    let placeholders = assay_udfs::Placeholders::default();
    let missing: Vec<_> = column
        .0
        .entries("top_values")
        .into_iter()
        .filter(|(value, ..)| placeholders.is_missing(value))
        .collect();
    for (pattern, count, share) in column.0.entries("top_patterns") {
        if missing.iter().any(|(value, times, _)| *times == count && value.len() == pattern.len()) {
            continue;
        }
        let signs: Vec<char> = pattern.chars().collect();
        let runs = signs.chunk_by(|a, b| a == b && matches!(a, 'A' | '9'));
        let (parts, lengths): (Vec<char>, Vec<usize>) = runs.map(|run| (run[0], run.len())).unzip();
        let form = forms
            .entry(parts)
            .or_insert_with(|| Form { share: 0.0, lengths: vec![(usize::MAX, 0); lengths.len()] });
        form.share += share * scale;
        form.lengths
            .iter_mut()
            .zip(lengths)
            .for_each(|(known, length)| *known = (known.0.min(length), known.1.max(length)));
    }
    let all = forms.len();
    forms.retain(|parts, form| form.share >= LEAST_SHARE && !parts.is_empty());
    forms.sort_by(|_, a, _, b| b.share.total_cmp(&a.share));
    forms.truncate(MOST_FORMS);
    // Words of any length are prose or names, which may be anything.
    let (parts, first) = forms.first()?;
    let is_code = parts.contains(&'9') || first.lengths.iter().all(|(least, most)| least == most);
    let is_simple =
        forms.keys().all(|parts| parts.len() <= MOST_PARTS && !parts.iter().any(|sign| sign.is_control()));
    if !is_code || !is_simple || forms.values().map(|form| form.share).sum::<f64>() < COVERED {
        return None;
    }
    let seen: Vec<String> = ["top_values", "rare_values"]
        .iter()
        .flat_map(|list| column.0.entries(list))
        .map(|(value, ..)| value)
        .collect();
    let letters = match [char::is_uppercase, char::is_lowercase]
        .map(|is_such| seen.iter().any(|value| value.contains(is_such)))
    {
        _ if column.count("non_ascii_count") > 0.0 => r"\pL",
        [true, false] => "[A-Z]",
        [false, true] => "[a-z]",
        _ => "[A-Za-z]",
    };
    let part = |(&sign, &(least, most)): (&char, &(usize, usize))| {
        let class = match sign {
            'A' => letters.into(),
            '9' => r"\d".into(),
            other => return regex::escape(&other.to_string()).replace(r"\-", "-"),
        };
        let times = match least {
            _ if least < most => "+".into(),
            1 => String::new(),
            _ => format!("{{{least}}}"),
        };
        [class, times].concat()
    };
    let choices: Vec<String> =
        forms.iter().map(|(parts, form)| parts.iter().zip(&form.lengths).map(part).collect()).collect();
    let expression =
        if let [only] = &choices[..] { format!("^{only}$") } else { format!("^({})$", choices.join("|")) };
    let rule = format!("CHECK ({} ~ {}){scope}", column.sql(), crate::quoting::quoted_text(&expression));
    Some(
        Proposal::new(column.name(), "format", rule)
            .allowing(100.0 - COVERED, if all > 1 { 0.1 } else { 0.0 }),
    )
}
