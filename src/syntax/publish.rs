//! `PUBLISH`, and the places that rows can be written to.

use std::fmt;

use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token};

use super::{Table, Words, refuse};
use crate::storage::Existing;

#[derive(Debug)]
pub struct Publish {
    pub suite: Ident,
    pub on: Option<Box<Table>>,
    pub target: Target,
    pub quarantine: Option<Target>,
}

#[derive(Debug, Clone)]
pub struct Target {
    pub place: Place,
    /// If it is stated.
    pub existing: Option<Existing>,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum Place {
    Path {
        path: String,
        partition_by: Vec<Ident>,
    },
    Table {
        name: ObjectName,
        columns: Vec<Ident>,
    },
    /// Runs once for each row.
    Statement(NativeText),
}

/// `source $$ text $$ [, params => [...]]`
#[derive(Debug, Clone)]
pub struct NativeText {
    pub source: Ident,
    pub text: Box<Expr>,
    pub params: Option<Box<Expr>>,
}

impl Publish {
    /// From after the word `PUBLISH`. If only one of its targets says what to do with an old one, that holds for both.
    pub(super) fn parse(parser: &mut Parser) -> Result<Self, ParserError> {
        let suite = parser.parse_identifier()?;
        let on = parser.take("ON").then(|| Table::parse(parser).map(Box::new)).transpose()?;
        let mut target = parser.require("TO").and_then(|()| Target::parse(parser))?;
        let mut quarantine = parser.take("QUARANTINE").then(|| Target::parse(parser)).transpose()?;
        if let Some(quarantine) = &mut quarantine {
            (target.existing, quarantine.existing) =
                (target.existing.or(quarantine.existing), quarantine.existing.or(target.existing));
        }
        Ok(Self { suite, on, target, quarantine })
    }
}

impl Target {
    pub fn of_text(text: &str) -> Result<Self, crate::Error> {
        let parse = || {
            let mut parser =
                Parser::new(&datafusion::sql::sqlparser::dialect::GenericDialect).try_with_sql(text)?;
            Self::parse(&mut parser).and_then(|target| parser.expect_token(&Token::EOF).map(|_| target))
        };
        parse().map_err(|error| crate::Error::new(format!("{text} is not a place to write to: {error}")))
    }

    pub(super) fn parse(parser: &mut Parser) -> Result<Self, ParserError> {
        let first = parser.peek_token();
        let mut place = match (&first.token, &parser.peek_nth_token_ref(1).token) {
            (Token::SingleQuotedString(_), _) => {
                Place::Path { path: parser.quoted("a path")?, partition_by: Vec::new() }
            }
            (_, Token::DollarQuotedString(_)) => Place::Statement(NativeText::parse(parser)?),
            _ => Place::Table {
                name: parser.parse_object_name(false)?,
                columns: if parser.peek_token_ref().token == Token::LParen {
                    parser.names()?
                } else {
                    Vec::new()
                },
            },
        };
        let (span, mut existing) = (first.span.union(&parser.get_current_token().span), None);
        loop {
            let (at, modes) = (
                parser.peek_token().span,
                [("OVERWRITE", Existing::Overwrite), ("APPEND", Existing::Append)],
            );
            if let Some((_, mode)) =
                modes.into_iter().find(|(word, _)| existing.is_none() && parser.take(word))
            {
                existing = Some(mode);
            } else if parser.take("PARTITION BY") || parser.take("PARTITIONED BY") {
                let Place::Path { partition_by, .. } = &mut place else {
                    return Err(refuse("only a folder has partitions", at));
                };
                *partition_by = parser.names()?;
            } else {
                return Ok(Self { place, existing, span });
            }
        }
    }
}

impl NativeText {
    pub(super) fn parse(parser: &mut Parser) -> Result<Self, ParserError> {
        let source = parser.parse_identifier()?;
        if !matches!(parser.peek_token_ref().token, Token::DollarQuotedString(_)) {
            return parser.expected("the source's own statement, between $$ and $$", parser.peek_token());
        }
        let text = Box::new(Expr::Value(parser.parse_value()?));
        let has_params = parser.consume_token(&Token::Comma) | parser.take("PARAMS");
        let params = has_params
            .then(|| parser.expect_token(&Token::RArrow).and_then(|_| parser.parse_expr()).map(Box::new));
        Ok(Self { source, text, params: params.transpose()? })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.place {
            Place::Path { path, .. } => write!(out, "'{path}'"),
            Place::Table { name, .. } => name.fmt(out),
            Place::Statement(statement) => statement.source.fmt(out),
        }
    }
}
