//! `SIMILAR TO` as the standard has it, and `\d` as the ten digits.

use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::comparison::text_literal;

pub fn rewrite(mut expr: Expr) -> Result<Expr> {
    use Operator::*;
    let pattern = match &mut expr {
        Expr::SimilarTo(similar) => {
            let Some(pattern) = text_literal(&similar.pattern) else {
                return not_impl_err!("SIMILAR TO with a pattern that is not a literal");
            };
            let regex = ascii_digits(&similar_as_regex(pattern, similar.escape_char.unwrap_or('\\')));
            let operator = if similar.negated { RegexNotMatch } else { RegexMatch };
            return Ok(binary_expr(std::mem::take(&mut similar.expr), operator, lit(regex)));
        }
        Expr::BinaryExpr(both)
            if matches!(both.op, RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch) =>
        {
            both.right.as_mut()
        }
        Expr::ScalarFunction(call) if call.name().starts_with("regexp_") && call.args.len() > 1 => {
            &mut call.args[1]
        }
        _ => return Ok(expr),
    };
    if let Some(typed) = text_literal(pattern) {
        // The optimizer takes a bare `.*` for `IS NOT NULL`, which is never unknown.
        *pattern = lit(ascii_digits(if typed == ".*" { "(?:.*)" } else { typed }));
    }
    Ok(expr)
}

/// In the regex library `\d` takes the digits of every script, which no format check intends.
fn ascii_digits(pattern: &str) -> String {
    let (mut result, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            Some('d') => result.push_str("[0-9]"),
            Some('D') => result.push_str("[^0-9]"),
            escaped => result.extend([character].into_iter().chain(escaped)),
        }
    }
    result
}

fn similar_as_regex(pattern: &str, escape: char) -> String {
    let (mut regex, mut characters, mut in_class) = (String::from("(?s)^(?:"), pattern.chars(), false);
    while let Some(character) = characters.next() {
        match character {
            _ if character == escape => match characters.next().unwrap_or(escape) {
                class @ ('d' | 'D' | 's' | 'S' | 'w' | 'W') => regex.extend(['\\', class]),
                plain => regex.push_str(&regex::escape(plain.encode_utf8(&mut [0; 4]))),
            },
            '%' if !in_class => regex.push_str(".*"),
            '_' if !in_class => regex.push('.'),
            '.' | '^' | '$' | '\\' if !in_class => regex.extend(['\\', character]),
            _ => {
                in_class = character == '[' || in_class && character != ']';
                regex.push(character);
            }
        }
    }
    regex + ")$"
}
