//! `CREATE SUITE`.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{DataType, Expr, Ident};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token};

use super::{Table, Words, refuse};
use crate::error::Source;

const KINDS: &str = "CHECK, NOT NULL, NOT MISSING, UNIQUE, PRIMARY KEY, FOREIGN KEY or COLUMNS";

#[derive(Debug, Clone)]
pub struct Suite {
    pub name: Ident,
    /// Without one, it is there for `LIKE` and for `RUN ... ON`.
    pub table: Option<Table>,
    pub filter: Option<Expr>,
    pub allow_empty: bool,
    /// Whether its rows are a few that were sent in, which may all lack a value. It has no syntax.
    pub is_on_collection: bool,
    pub checks: Vec<Check>,
    /// The suites whose checks it has too.
    pub likes: Vec<Ident>,
    /// Where it was declared, since its mistakes show only when it runs.
    pub source: Arc<Source>,
}

#[derive(Debug, Clone)]
pub struct Check {
    pub name: Ident,
    pub rule: Rule,
    pub scope: Option<Expr>,
    pub by: Vec<Expr>,
    pub tolerance: Option<Tolerance>,
    pub only_warns: bool,
    pub source: Arc<Source>,
    /// From after its name.
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum Rule {
    Columns {
        wanted: Vec<(Ident, Option<DataType>)>,
        only: bool,
    },
    NotNull(Vec<Expr>),
    NotMissing(Vec<Expr>),
    Unique(Vec<Expr>),
    PrimaryKey(Vec<Expr>),
    ForeignKey {
        key: Vec<Expr>,
        table: Box<Table>,
        referenced: Vec<Expr>,
    },
    Condition(Box<Expr>),
    /// Stands for a rule that assay cannot run, with the reason, so that it is reported.
    Unchecked(String),
    /// An aggregate that a probe wants measured. It has no syntax of its own.
    Metric(Box<Expr>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tolerance {
    Rows(u64),
    /// A percentage, as an exact fraction of the rows.
    Share {
        parts: u64,
        of: u64,
    },
}

impl Suite {
    pub fn named(name: Ident, table: Option<Table>, source: &Arc<Source>) -> Self {
        Self {
            name,
            table,
            filter: None,
            allow_empty: false,
            is_on_collection: false,
            checks: Vec::new(),
            likes: Vec::new(),
            source: Arc::clone(source),
        }
    }

    pub fn own_table(&self) -> datafusion::common::Result<&Table> {
        let name = &self.name;
        let absent = || {
            datafusion::common::plan_datafusion_err!(
                "the suite {name} has no table of its own; write {name} ON table"
            )
        };
        self.table.as_ref().ok_or_else(absent)
    }

    /// From after the word `SUITE`.
    pub(super) fn parse(parser: &mut Parser, source: &Arc<Source>) -> Result<Self, ParserError> {
        let name = parser.parse_identifier()?;
        let mut suite =
            Self::named(name, parser.take("ON").then(|| Table::parse(parser)).transpose()?, source);
        while !parser.take("CHECKS") {
            if suite.filter.is_none() && parser.take("WHERE") {
                suite.filter = Some(parser.parse_expr()?);
            } else if parser.take("ALLOW EMPTY") {
                suite.allow_empty = true;
            } else {
                return parser.expected(
                    if suite.table.is_some() { "CHECKS" } else { "ON or CHECKS" },
                    parser.peek_token(),
                );
            }
        }
        parser.in_parentheses(|parser| suite.parse_checks(parser)).map(|()| suite)
    }

    fn parse_checks(&mut self, parser: &mut Parser) -> Result<(), ParserError> {
        let mut names = std::collections::HashSet::new();
        loop {
            if parser.take("LIKE") {
                self.likes.push(parser.parse_identifier()?);
            } else {
                let check = Check::parse(parser, &self.source)?;
                if !names.insert(check.name.value.to_lowercase()) {
                    return Err(refuse(
                        &format!("there is a check `{}` already", check.name.value),
                        check.name.span,
                    ));
                }
                self.checks.push(check);
            }
            let has_comma = parser.consume_token(&Token::Comma);
            if parser.peek_token_ref().token == Token::RParen {
                return Ok(());
            }
            if !has_comma {
                return parser.expected(
                    "a comma, a closing parenthesis, WHERE, BY, TOLERATE or WARN",
                    parser.peek_token(),
                );
            }
        }
    }
}

fn expressions(parser: &mut Parser) -> Result<Vec<Expr>, ParserError> {
    parser.in_parentheses(|parser| parser.parse_comma_separated(Parser::parse_expr))
}

impl Check {
    pub fn named(name: Ident, rule: Rule, source: &Arc<Source>) -> Self {
        let (source, span) = (Arc::clone(source), name.span);
        Self { name, rule, scope: None, by: Vec::new(), tolerance: None, only_warns: false, source, span }
    }

    fn parse(parser: &mut Parser, source: &Arc<Source>) -> Result<Self, ParserError> {
        let start = parser.peek_token();
        let has_no_name = parser.peek_nth_token_ref(1).token == Token::LParen
            || parser.take("NOT NULL")
            || parser.take("NOT MISSING")
            || parser.take("PRIMARY KEY")
            || parser.take("FOREIGN KEY");
        if has_no_name || !matches!(start.token, Token::Word(_)) {
            return parser.expected("the name of a check, as in `positive CHECK (amount > 0)`", start);
        }
        let (name, first) = (parser.parse_identifier()?, parser.peek_token().span);
        let mut check = Self::named(name, Rule::parse(parser)?, source);
        loop {
            if check.scope.is_none() && parser.take("WHERE") {
                check.scope = Some(parser.parse_expr()?);
            } else if check.by.is_empty() && parser.take("BY") {
                check.by = expressions(parser)?;
            } else if check.tolerance.is_none() && parser.take("TOLERATE") {
                check.tolerance = Some(Tolerance::parse(parser)?);
            } else if parser.take("WARN") {
                check.only_warns = true;
            } else {
                break;
            }
        }
        check.span = first.union(&parser.token_at(parser.index() - 1).span);
        let is_about_rows = check.scope.is_some() || !check.by.is_empty() || check.tolerance.is_some();
        match check.rule {
            Rule::Columns { .. } if is_about_rows => {
                Err(refuse("COLUMNS looks at no rows, so it takes no WHERE, BY or TOLERATE", check.name.span))
            }
            Rule::ForeignKey { key, referenced, .. } if key.len() != referenced.len() => Err(refuse(
                &format!("the key has {} column(s) but references {}", key.len(), referenced.len()),
                check.name.span,
            )),
            _ => Ok(check),
        }
    }
}

impl Rule {
    fn parse(parser: &mut Parser) -> Result<Self, ParserError> {
        Ok(if parser.take("CHECK") {
            Self::Condition(Box::new(parser.in_parentheses(Parser::parse_expr)?))
        } else if parser.take("NOT NULL") {
            Self::NotNull(expressions(parser)?)
        } else if parser.take("NOT MISSING") {
            Self::NotMissing(expressions(parser)?)
        } else if parser.take("UNIQUE") {
            Self::Unique(expressions(parser)?)
        } else if parser.take("PRIMARY KEY") {
            Self::PrimaryKey(expressions(parser)?)
        } else if parser.take("FOREIGN KEY") {
            let key = expressions(parser)?;
            parser.require("REFERENCES")?;
            Self::ForeignKey {
                key,
                table: Box::new(Table::parse_before_columns(parser)?),
                referenced: expressions(parser)?,
            }
        } else if parser.take("UNCHECKED") {
            Self::Unchecked(parser.quoted("the reason")?)
        } else if parser.take("COLUMNS") {
            let only = parser.take("ONLY");
            let wanted = parser.in_parentheses(|parser| parser.parse_comma_separated(wanted_column))?;
            Self::Columns { wanted, only: only || parser.take("ONLY") }
        } else {
            return parser.expected(KINDS, parser.peek_token());
        })
    }
}

fn wanted_column(parser: &mut Parser) -> Result<(Ident, Option<DataType>), ParserError> {
    let name = parser.parse_identifier()?;
    let has_type = !matches!(parser.peek_token_ref().token, Token::Comma | Token::RParen);
    Ok((name, has_type.then(|| parser.parse_data_type()).transpose()?))
}

impl Tolerance {
    fn parse(parser: &mut Parser) -> Result<Self, ParserError> {
        let amount = parser.next_token();
        let text = if let Token::Number(text, _) = &amount.token { text.as_str() } else { "" };
        let tolerance = if parser.take("PERCENT") || parser.consume_token(&Token::Mod) {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let share =
                format!("{whole}{fraction}").parse().ok().zip(10_u64.checked_pow(fraction.len() as u32 + 2));
            share.filter(|(parts, of)| parts <= of).map(|(parts, of)| Self::Share { parts, of })
        } else {
            let _ = parser.take("ROWS") || parser.take("ROW");
            text.parse().ok().map(Self::Rows)
        };
        tolerance
            .map_or_else(|| parser.expected("a whole number of rows, or from 0 to 100 PERCENT", amount), Ok)
    }

    /// How many of `judged` rows may fail.
    pub fn rows(self, judged: u64) -> u64 {
        match self {
            Self::Rows(rows) => rows,
            Self::Share { parts, of } => (u128::from(judged) * u128::from(parts) / u128::from(of)) as u64,
        }
    }
}
