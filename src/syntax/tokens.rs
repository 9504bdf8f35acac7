//! What is done to a statement's tokens before they are parsed.

use std::collections::{HashMap, HashSet};

use assay_udfs::formats::is_plain_number;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Word};

use crate::error::{Explained, did_you_mean};
use crate::limits;

pub type Variables = HashMap<String, String>;

/// The parser lets `a IS DISTINCT FROM b AND c` swallow the `AND`, so each of these is handed to
/// it as one operator, which binds rightly.
pub const DISTINCT_OPERATORS: [&str; 2] = ["IS DISTINCT FROM", "IS NOT DISTINCT FROM"];

/// The table functions whose arguments are tables.
const TAKE_TABLES: [&str; 3] = ["profile", "compare", "drift"];

const SET_OPERATORS: [&str; 3] = ["UNION", "EXCEPT", "INTERSECT"];

pub fn is_space(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

pub fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

pub fn prepare(tokens: &[TokenWithSpan], variables: &Variables) -> Result<Vec<TokenWithSpan>> {
    let (mut rest, mut filled) = (tokens, Vec::with_capacity(tokens.len()));
    while let Some(first) = rest.first() {
        let (token, taken) = fill_variables(rest, variables).at(first.span)?;
        filled.extend(
            (!is_space(first)).then(|| TokenWithSpan::new(token, first.span.union(&rest[taken - 1].span))),
        );
        rest = &rest[taken..];
    }
    check_depth(&filled)?;
    Ok(enclose_queries(complete_from_first(join_distinct_operators(&filled))))
}

/// The first token with its variables filled in, and how many tokens it stands for.
/// A value becomes part of one literal or one name, so it can never be read as SQL.
fn fill_variables(tokens: &[TokenWithSpan], variables: &Variables) -> Result<(Token, usize)> {
    let token = match &tokens[0].token {
        Token::SingleQuotedString(text) => Token::SingleQuotedString(fill(text, variables)?),
        Token::EscapedStringLiteral(text) => Token::EscapedStringLiteral(fill(text, variables)?),
        Token::Word(word) if word.quote_style.is_some() => {
            Token::Word(Word { value: fill(&word.value, variables)?, ..word.clone() })
        }
        other => match bare_name(tokens) {
            Some((name, taken)) => return Ok((bare_token(fill(&name, variables)?), taken)),
            None => other.clone(),
        },
    };
    Ok((token, 1))
}

/// A name with variables in it, such as `${table}` or `orders_${env}`, which is several tokens.
fn bare_name(tokens: &[TokenWithSpan]) -> Option<(String, usize)> {
    let (mut name, mut is_inside, mut taken) = (String::new(), false, 0);
    tokens.get(1).filter(|second| second.token == Token::LBrace)?;
    for token in tokens {
        match &token.token {
            Token::LBrace if name.ends_with('$') && !is_inside => is_inside = true,
            Token::RBrace if is_inside => is_inside = false,
            Token::Colon | Token::Period | Token::Minus if is_inside => {}
            Token::Word(Word { quote_style: None, .. }) | Token::Placeholder(_) | Token::Number(..) => {}
            _ => break,
        }
        name.push_str(&token.to_string());
        taken += 1;
    }
    name.contains("${").then_some((name, taken))
}

fn bare_token(value: String) -> Token {
    match value.to_ascii_lowercase().as_str() {
        "true" | "false" => Token::make_keyword(&value),
        _ if is_plain_number(&value) => Token::Number(value, false),
        _ => Token::Word(Word { value, quote_style: None, keyword: Keyword::NoKeyword }),
    }
}

/// `$${` stands for a plain `${`.
fn fill(mut text: &str, variables: &Variables) -> Result<String> {
    let mut filled = String::new();
    while let Some((before, after)) = text.split_once("${") {
        filled.push_str(before);
        text = match after.split_once('}') {
            _ if before.ends_with('$') => {
                filled.push('{');
                after
            }
            Some((name, rest)) => {
                filled.push_str(&value_of(name, variables)?);
                rest
            }
            None => {
                return plan_err!(
                    "a variable's `${{` has no `}}`; write `$${{` for those characters themselves"
                );
            }
        };
    }
    Ok(filled + text)
}

/// Text in a source's own language. A variable there could change its meaning, and if it were left
/// as it stands, a filter would match nothing.
pub fn native_text(text: &str) -> Result<String> {
    if text.contains("${") {
        let help = "write ? in its place, and add params => ['${name}']".into();
        return plan_err!("a variable cannot stand between $$ and $$").help(Some(help));
    }
    Ok(text.into())
}

fn value_of(name: &str, variables: &Variables) -> Result<String> {
    if let Some(name) = name.strip_prefix("env:") {
        let value =
            (!name.is_empty() && !name.contains(['=', '\0'])).then(|| std::env::var(name).ok()).flatten();
        return value.ok_or_else(|| plan_datafusion_err!("the environment variable {name} is not set"));
    }
    variables.get(name).cloned().ok_or_else(|| {
        let help = did_you_mean(name, variables.keys())
            .unwrap_or_else(|| format!("give it with --var {name}=VALUE"));
        plan_datafusion_err!("the variable `{name}` is not set").help(Some(help))
    })
}

/// Planning recurses once for each parenthesis and each operator of a chain.
fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    // The tokens so far in the chain at each level of parentheses.
    let (mut chains, mut total, mut unions) = (vec![0], 0, 0);
    for token in tokens {
        let is_any = |words: &[&str]| words.iter().any(|word| is_word(&token.token, word));
        match &token.token {
            Token::LParen | Token::LBracket | Token::LBrace => chains.push(0),
            Token::RParen | Token::RBracket | Token::RBrace if chains.len() > 1 => {
                total -= chains.pop().unwrap_or(0)
            }
            other if *other == Token::Comma || is_any(&["WHEN"]) => {
                total -= chains.last_mut().map_or(0, std::mem::take)
            }
            _ => unions += usize::from(is_any(&SET_OPERATORS)),
        }
        chains.last_mut().into_iter().for_each(|chain| *chain += 1);
        total += 1;
        if chains.len() > limits::SQL_NESTING {
            return plan_err!("the statement nests more than {} levels deep", limits::SQL_NESTING)
                .at(token.span);
        }
        if total + 4 * unions > limits::EXPRESSION_TOKENS {
            let help = "a long list of values fits in IN (...), or in a table".into();
            return plan_err!(
                "the expression is longer than the limit of {} tokens",
                limits::EXPRESSION_TOKENS
            )
            .at(token.span)
            .help(Some(help));
        }
    }
    Ok(())
}

fn join_distinct_operators(mut tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut joined = Vec::with_capacity(tokens.len());
    while let Some(first) = tokens.first() {
        let comes_next = |operator: &&str| {
            operator
                .split(' ')
                .enumerate()
                .all(|(at, word)| tokens.get(at).is_some_and(|token| is_word(&token.token, word)))
        };
        let operator = DISTINCT_OPERATORS.into_iter().find(comes_next);
        joined.push(operator.map_or_else(
            || first.clone(),
            |operator| TokenWithSpan::new(Token::CustomBinaryOperator(operator.into()), first.span),
        ));
        tokens = &tokens[operator.map_or(1, |operator| operator.split(' ').count())..];
    }
    joined
}

/// Puts `SELECT *` before a query that starts with `FROM` and has no `SELECT`.
fn complete_from_first(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    #[derive(Default)]
    struct Clause {
        /// Whether a `FROM` here would start a query. `None` until the first word tells.
        awaits_query: Option<bool>,
        from: Option<usize>,
    }
    let (mut clause, mut outer, mut bare) = (Clause::default(), Vec::new(), HashSet::new());
    for (at, TokenWithSpan { token, .. }) in tokens.iter().enumerate() {
        let is_any = |words: &[&str]| words.iter().any(|word| is_word(token, word));
        if is_any(&SET_OPERATORS) {
            clause = Clause::default();
        } else if is_any(&["SELECT", "FROM"]) {
            if clause.awaits_query.replace(false) != Some(false) && is_any(&["FROM"]) {
                bare.insert(*clause.from.insert(at));
            } else if let Some(from) = clause.from.filter(|_| is_any(&["SELECT"])) {
                bare.remove(&from);
            }
        } else if !is_any(&["ALL", "DISTINCT", "BY", "NAME"]) {
            clause.awaits_query.get_or_insert(is_any(&["WITH", "CREATE", "INSERT", "EXPLAIN", "DESCRIBE"]));
        }
        match token {
            Token::LParen => outer.push(std::mem::take(&mut clause)),
            Token::RParen => clause = outer.pop().unwrap_or_default(),
            _ => {}
        }
    }
    let complete = |(at, token): (usize, TokenWithSpan)| {
        let added = bare.contains(&at).then(|| select_all(token.span));
        added.into_iter().flatten().chain([token])
    };
    tokens.into_iter().enumerate().flat_map(complete).collect()
}

fn select_all(span: Span) -> [TokenWithSpan; 2] {
    [Token::make_keyword("SELECT"), Token::Mul].map(|token| TokenWithSpan::new(token, span))
}

/// Makes subqueries of the arguments of our table functions, and of `EXISTS`, however they are
/// written: the parser wants each to start with `(SELECT` or `(WITH`.
fn enclose_queries(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    // For each open parenthesis: whether it is such a function's, and whether it was doubled.
    let (mut enclosed, mut open) = (Vec::with_capacity(tokens.len()), Vec::<(bool, bool)>::new());
    for (at, token) in tokens.iter().enumerate() {
        let has_word = |at: usize, words: &[&str]| {
            tokens.get(at).is_some_and(|token| words.iter().any(|word| is_word(&token.token, word)))
        };
        enclosed.push(token.clone());
        if token.token == Token::RParen && open.pop().is_some_and(|(_, is_doubled)| is_doubled) {
            enclosed.push(token.clone());
        } else if token.token == Token::LParen {
            let is_call = has_word(at.wrapping_sub(1), &TAKE_TABLES);
            let is_doubled = is_call && has_word(at + 1, &["SELECT", "FROM", "WITH", "VALUES"]);
            let is_argument = is_call
                || open.last().is_some_and(|(is_call, is_doubled)| *is_call && !is_doubled)
                || has_word(at.wrapping_sub(1), &["EXISTS"]);
            enclosed.extend(is_doubled.then(|| token.clone()));
            if is_argument && has_word(at + 1, &["VALUES"]) {
                enclosed.extend(select_all(token.span));
                enclosed.push(TokenWithSpan::new(Token::make_keyword("FROM"), token.span));
            }
            open.push((is_call, is_doubled));
        }
    }
    enclosed
}
