//! `CREATE MACRO`.

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::{Words, parser_of, refuse};

/// Its expressions are kept as tokens, so that each use can give them its own place for errors.
#[derive(Debug)]
pub struct Macro {
    pub name: Ident,
    /// In lower case, each with its default.
    pub parameters: Vec<(String, Option<Tokens>)>,
    pub is_table: bool,
    body: Tokens,
}

#[derive(Debug)]
pub struct Tokens(Vec<Token>);

impl Tokens {
    /// The tokens that `parse` takes.
    fn of<T>(
        parser: &mut Parser,
        parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
    ) -> Result<Self, ParserError> {
        let start = parser.index();
        parse(parser)?;
        Ok(Self((start..parser.index()).map(|at| parser.token_at(at).token.clone()).collect()))
    }

    pub fn expr(&self, at: Span) -> Result<Expr, ParserError> {
        parser_of(self.0.iter().map(|token| TokenWithSpan::new(token.clone(), at)).collect()).parse_expr()
    }
}

impl Macro {
    /// From after the word `MACRO`.
    pub(super) fn parse(parser: &mut Parser) -> Result<Self, ParserError> {
        let (name, mut seen) = (parser.parse_identifier()?, std::collections::HashSet::new());
        let parameter = |parser: &mut Parser| {
            let name = parser.parse_identifier()?;
            if !seen.insert(name.value.to_lowercase()) {
                return Err(refuse(&format!("there is a parameter `{}` already", name.value), name.span));
            }
            let has_default =
                [Token::Assignment, Token::RArrow].iter().any(|token| parser.consume_token(token))
                    || parser.take("DEFAULT");
            Ok((
                name.value.to_lowercase(),
                has_default.then(|| Tokens::of(parser, |parser| parser.parse_expr())).transpose()?,
            ))
        };
        let parameters =
            parser.in_parentheses(|parser| parser.parse_comma_separated0(parameter, Token::RParen))?;
        let is_table = parser.require("AS").map(|()| parser.take("TABLE"))?;
        let body = match is_table {
            true => Tokens(
                [
                    vec![Token::LParen],
                    Tokens::of(parser, |parser| parser.parse_query())?.0,
                    vec![Token::RParen],
                ]
                .concat(),
            ),
            false => Tokens::of(parser, |parser| parser.parse_expr())?,
        };
        Ok(Self { name, parameters, is_table, body })
    }

    /// For a table macro, it is a subquery.
    pub fn body(&self, at: Span) -> Result<Expr, ParserError> {
        self.body.expr(at)
    }

    /// The names that it calls, in lower case.
    pub fn calls(&self) -> impl Iterator<Item = String> {
        let all = self.parameters.iter().filter_map(|(_, default)| default.as_ref()).chain([&self.body]);
        all.flat_map(|tokens| tokens.0.windows(2)).filter_map(|pair| match pair {
            [Token::Word(name), Token::LParen] => Some(name.value.to_lowercase()),
            _ => None,
        })
    }
}
