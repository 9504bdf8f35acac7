//! The little that we need to know of SOQL: its literals, and the names that a query selects.

use std::sync::LazyLock;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use regex::Regex;

use crate::live::Cell;

const AGGREGATES: [&str; 6] = ["COUNT", "COUNT_DISTINCT", "SUM", "AVG", "MIN", "MAX"];
/// The functions whose result keeps its field's name.
const CONVERSIONS: [&str; 3] = ["TOLABEL", "FORMAT", "CONVERTCURRENCY"];

/// Quoted text, a name or path, or any other one character.
static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?s)'(?:[^'\\]|\\.)*'|[\w.]+|\S").ok());

fn tokens(soql: &str) -> impl Iterator<Item = regex::Match<'_>> {
    TOKEN.iter().flat_map(move |token| token.find_iter(soql))
}

pub fn literal(value: &Cell) -> Result<String> {
    Ok(match value {
        Cell::Text(text) => {
            let escape = |character: char| match character {
                '\'' | '"' | '\\' | '\n' | '\r' | '\t' => character.escape_default().to_string(),
                _ if character.is_control() => format!("\\u{:04x}", u32::from(character)),
                _ => character.into(),
            };
            format!("'{}'", text.chars().map(escape).collect::<String>())
        }
        Cell::Null | Cell::Bool(_) | Cell::Date(_) => value.to_string(),
        &(Cell::Timestamp(micros) | Cell::Instant(micros)) => {
            Cell::Instant(micros - micros.rem_euclid(1_000_000)).to_string().replace(' ', "T")
        }
        Cell::List(items) => {
            format!("({})", items.iter().map(literal).collect::<Result<Vec<_>>>()?.join(","))
        }
        _ => value
            .plain_number()
            .ok_or_else(|| plan_datafusion_err!("{value} cannot be a parameter of SOQL"))?,
    })
}

/// SOQL has no parameters of its own, so each `?` becomes a literal.
pub fn with_params(text: &str, params: &[Cell]) -> Result<String> {
    let mut soql =
        text.trim_end_matches(|end: char| end == ';' || end.is_whitespace()).trim_start().to_owned();
    let marks: Vec<_> =
        tokens(&soql).filter(|token| token.as_str() == "?").map(|token| token.range()).collect();
    if marks.len() != params.len() {
        return plan_err!("the query has {} `?`, and params has {} value(s)", marks.len(), params.len());
    }
    for (mark, param) in marks.into_iter().zip(params).rev() {
        soql.replace_range(mark, &literal(param)?);
    }
    Ok(soql)
}

/// Whether it is an id of 18 characters, whose last three say which of the others are capitals.
/// SOQL refuses to compare an id with anything else.
pub fn is_id(text: &str) -> bool {
    let check = |block: &[u8]| {
        let capitals =
            block.iter().rev().fold(0, |bits, byte| bits << 1 | usize::from(byte.is_ascii_uppercase()));
        b"ABCDEFGHIJKLMNOPQRSTUVWXYZ012345"[capitals]
    };
    let (id, suffix) = text.as_bytes().split_at_checked(15).unwrap_or_default();
    suffix.len() == 3
        && id.iter().all(u8::is_ascii_alphanumeric)
        && id.chunks(5).map(check).eq(suffix.iter().copied())
}

pub struct Selected {
    /// As the records will have them, but for case. They are the columns even if no record comes.
    pub names: Vec<String>,
    pub is_count: bool,
    /// Whether there may be others, as with `FIELDS(ALL)`.
    pub is_open: bool,
}

pub fn selected(soql: &str) -> Result<Selected> {
    let is = |token: &str, words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(token));
    let (all, mut depth) = (Vec::from_iter(tokens(soql).map(|token| token.as_str())), 0);
    let with_depth = |&token| {
        depth += i32::from(token == "(") - i32::from(token == ")");
        (token, depth)
    };
    let all: Vec<(&str, i32)> = all.iter().map(with_depth).collect();
    let outer = |word: &str| all.iter().position(|&(token, depth)| depth == 0 && is(token, &[word]));
    let (Some(0), Some(from)) = (outer("SELECT"), outer("FROM")) else {
        return plan_err!("SOQL has the form SELECT ... FROM ...");
    };
    let items = all[1..from].split(|&item| item == (",", 0));
    let items: Vec<Vec<&str>> = items.map(|item| item.iter().map(|&(token, _)| token).collect()).collect();
    let is_grouped = outer("GROUP").is_some()
        || items.iter().any(|item| matches!(item[..], [name, "(", ..] if is(name, &AGGREGATES)));
    // A path may begin with the object's own name or alias.
    let own = |path: &str| match path.split_once('.') {
        _ if is_grouped => path.rsplit('.').next().unwrap_or(path).to_owned(),
        Some((first, rest)) if all[from + 1..].iter().take(3).any(|&(name, _)| is(first, &[name])) => {
            rest.into()
        }
        _ => path.into(),
    };
    let (mut unnamed, is_open) =
        (0.., all[1..from].iter().any(|&(token, _)| is(token, &["FIELDS", "TYPEOF"])));
    let name = |item: &Vec<&str>| match item[..] {
        [first, ..] if is(first, &["FIELDS", "TYPEOF"]) => None,
        ["(", ..] => {
            Some(item.iter().skip_while(|token| !is(token, &["FROM"])).nth(1)?.rsplit('.').next()?.into())
        }
        [path] => Some(own(path)),
        [function, "(", path, ")"] if is(function, &CONVERSIONS) => Some(own(path)),
        [.., ")"] => Some(format!("expr{}", unnamed.next()?)),
        [.., alias] => Some(alias.into()),
        [] => None,
    };
    // What follows TYPEOF has commas of its own.
    let has_typeof = |item: &&Vec<&str>| item.first().is_some_and(|first| is(first, &["TYPEOF"]));
    let is_count =
        matches!(&items[..], [only] if matches!(only[..], [name, "(", ")"] if is(name, &["COUNT"])));
    Ok(Selected {
        names: items.iter().take_while(|item| !has_typeof(item)).filter_map(name).collect(),
        is_count,
        is_open,
    })
}
