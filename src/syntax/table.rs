//! A *table*: a name, a quoted path, a table function or a subquery.

use std::fmt;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArguments, Ident, ObjectName, Query, SelectItem, SetExpr, TableFactor, TableFunctionArgs,
    Value, Visit, Visitor,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token};

use super::Words;

#[derive(Debug, Clone, PartialEq)]
pub struct Table(pub TableFactor);

impl Table {
    pub(super) fn parse(parser: &mut Parser) -> Result<Self, ParserError> {
        Self::parse_with(parser, |_| true)
    }

    /// For a table that a list of columns follows, where `t (a)` is not a call.
    pub(super) fn parse_before_columns(parser: &mut Parser) -> Result<Self, ParserError> {
        Self::parse_with(parser, |parser| {
            let mut depth = 0;
            let closes = |ahead: &usize| {
                match parser.peek_nth_token_ref(*ahead).token {
                    Token::LParen => depth += 1,
                    Token::RParen => depth -= 1,
                    Token::EOF => depth = 0,
                    _ => {}
                }
                depth == 0
            };
            (0..)
                .find(closes)
                .is_some_and(|close| parser.peek_nth_token_ref(close + 1).token == Token::LParen)
        })
    }

    fn parse_with(parser: &mut Parser, is_call: fn(&Parser) -> bool) -> Result<Self, ParserError> {
        let next = parser.peek_token();
        match next.token {
            Token::LParen => Ok(Self::of_query(parser.in_parentheses(Parser::parse_query)?)),
            Token::SingleQuotedString(path) => {
                parser.advance_token();
                Ok(Self::of_path(path, next.span))
            }
            Token::Word(_) => {
                let name = parser.parse_object_name(false)?;
                let has_arguments = parser.peek_token_ref().token == Token::LParen
                    && is_call(parser)
                    && parser.consume_token(&Token::LParen);
                let args = has_arguments.then(|| parser.parse_optional_args()).transpose()?;
                Ok(Self::named(name, args.map(|args| TableFunctionArgs { args, settings: None })))
            }
            _ => parser.expected("a table: a name, a quoted path, a table function or a subquery", next),
        }
    }

    /// The table that an argument of a table function stands for.
    pub fn of_argument(argument: &Expr) -> Option<Self> {
        Some(match argument.clone() {
            Expr::Identifier(name) => Self::named(vec![name].into(), None),
            Expr::CompoundIdentifier(names) => Self::named(names.into(), None),
            Expr::Subquery(query) => Self::of_query(query),
            Expr::Nested(inner) => return Self::of_argument(&inner),
            Expr::Value(value) => match value.value {
                Value::SingleQuotedString(path) => Self::of_path(path, value.span),
                _ => return None,
            },
            Expr::Function(call) => match call.args {
                FunctionArguments::List(list) => {
                    Self::named(call.name, Some(TableFunctionArgs { args: list.args, settings: None }))
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    pub fn named(name: ObjectName, args: Option<TableFunctionArgs>) -> Self {
        Self(TableFactor::Table {
            name,
            args,
            alias: None,
            with_hints: Vec::new(),
            version: None,
            with_ordinality: false,
            partitions: Vec::new(),
            json_path: None,
            sample: None,
            index_hints: Vec::new(),
        })
    }

    pub fn of_query(subquery: Box<Query>) -> Self {
        Self(TableFactor::Derived { lateral: false, subquery, alias: None, sample: None })
    }

    fn of_path(path: String, span: Span) -> Self {
        Self::named(vec![Ident::with_quote_and_span('\'', span, path)].into(), None)
    }

    /// `(SELECT value)`.
    pub fn of_value(value: &Expr) -> Result<Self, ParserError> {
        let mut query = Parser::new(&GenericDialect).try_with_sql("SELECT 1")?.parse_query()?;
        if let SetExpr::Select(select) = query.body.as_mut() {
            select.projection =
                vec![SelectItem::ExprWithAlias { expr: value.clone(), alias: Ident::new("value") }];
        }
        Ok(Self::of_query(query))
    }

    /// The names and paths that it reads from. For a native query, that is its source and any collection.
    pub fn origins(&self) -> Vec<String> {
        struct Finder(Vec<String>);
        impl Visitor for Finder {
            type Break = ();

            fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
                let TableFactor::Table { name, args, .. } = factor else { return ControlFlow::Continue(()) };
                let given = args.iter().flat_map(|given| &given.args).map(ToString::to_string);
                let given: Vec<String> = given
                    .take_while(|text| !text.starts_with('$'))
                    .map(|text| text.trim_matches('\'').into())
                    .collect();
                self.0.push(match name.to_string().to_lowercase().as_str() {
                    "query" | "pipeline" if args.is_some() => given.join("."),
                    _ => Table::named(name.clone(), args.clone()).to_string(),
                });
                ControlFlow::Continue(())
            }
        }
        let mut finder = Finder(Vec::new());
        let _ = self.0.visit(&mut finder);
        finder.0
    }

    /// The path, if the table is one in single quotes.
    pub fn path(factor: &TableFactor) -> Option<&Ident> {
        match factor {
            TableFactor::Table { name, args: None, .. } if name.0.len() == 1 => {
                name.0[0].as_ident().filter(|name| name.quote_style == Some('\''))
            }
            _ => None,
        }
    }
}

/// As the `dataset` of a result.
impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match Self::path(&self.0) {
            Some(path) => out.write_str(&path.value),
            None => self.0.fmt(out),
        }
    }
}

/// `SELECT * FROM table`.
pub fn select_all(table: &Table) -> Result<Box<Query>, ParserError> {
    let mut query = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t")?.parse_query()?;
    if let SetExpr::Select(select) = query.body.as_mut() {
        select.from[0].relation = table.0.clone();
    }
    Ok(query)
}
