//! Our statements. Any other goes to the standard parser.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{self, Expr, Ident};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::tokens::is_word;
use super::{Accept, Indicator, Macro, Monitor, Probe, Publish, Suite, Table, Words, refuse};
use crate::error::{Explained, Source, did_you_mean};

const FIRST_WORDS: [&str; 20] = [
    "SELECT", "FROM", "WITH", "VALUES", "CREATE", "DROP", "RUN", "EXPLAIN", "DESCRIBE", "SHOW", "COPY",
    "SET", "INSERT", "DELETE", "ATTACH", "DETACH", "PUBLISH", "STOP", "INCLUDE", "ACCEPT",
];

const LISTINGS: [&str; 7] = ["suites", "checks", "probes", "indicators", "monitors", "macros", "connections"];

pub enum Command {
    Sql(Box<ast::Statement>),
    Create { declaration: Declaration, replace: bool },
    Drop { kind: Kind, name: Ident, if_exists: bool },
    Attach(Attach),
    Detach(Ident),
    Run(Run),
    Accept(Accept),
    ExplainRun(Run),
    StopUnless(Gate),
    Publish(Box<Publish>),
    Copy(Copy),
    Include(String),
    Describe(Box<Table>),
    ShowTables,
    SetVariable(Ident, Box<Expr>),
    SetPlaceholders(Box<Expr>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Suite,
    Probe,
    Indicator,
    Macro,
    Monitor,
}

impl Kind {
    const ALL: [Self; 5] = [Self::Suite, Self::Probe, Self::Indicator, Self::Macro, Self::Monitor];

    pub fn word(self) -> &'static str {
        ["suite", "probe", "indicator", "macro", "monitor"][self as usize]
    }

    /// Takes `before`, if the word of a kind follows it.
    fn after(before: &str, parser: &mut Parser) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| parser.take(&format!("{before} {}", kind.word())))
    }
}

pub enum Declaration {
    Suite(Box<Suite>),
    Probe(Box<Probe>),
    Indicator(Box<Indicator>),
    Macro(Box<Macro>),
    Monitor(Box<Monitor>),
}

impl Declaration {
    fn parse(kind: Kind, parser: &mut Parser, source: &Arc<Source>) -> Result<Self, ParserError> {
        Ok(match kind {
            Kind::Suite => Self::Suite(Suite::parse(parser, source)?.into()),
            Kind::Probe => Self::Probe(Probe::parse(parser, source)?.into()),
            Kind::Indicator => Self::Indicator(Indicator::parse(parser, source)?.into()),
            Kind::Monitor => Self::Monitor(Monitor::parse(parser, source)?.into()),
            Kind::Macro => Self::Macro(Macro::parse(parser)?.into()),
        })
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Suite(_) => Kind::Suite,
            Self::Probe(_) => Kind::Probe,
            Self::Indicator(_) => Kind::Indicator,
            Self::Macro(_) => Kind::Macro,
            Self::Monitor(_) => Kind::Monitor,
        }
    }

    pub fn name(&self) -> Ident {
        match self {
            Self::Suite(suite) => suite.name.clone(),
            Self::Probe(probe) => probe.name.clone(),
            Self::Indicator(indicator) => Ident::with_span(indicator.place.1, &indicator.code),
            Self::Macro(own) => own.name.clone(),
            Self::Monitor(monitor) => monitor.name.clone(),
        }
    }
}

#[derive(Debug)]
pub struct Run {
    /// `None` for all.
    pub names: Option<Vec<Ident>>,
    /// In place of each suite's own table.
    pub on: Option<Box<Table>>,
}

pub enum Gate {
    Passes(Run),
    Holds(Box<Expr>),
}

#[derive(Debug)]
pub struct Copy {
    pub table: Box<Table>,
    pub path: String,
    /// If the extension is not to decide it.
    pub format: Option<Ident>,
}

pub struct Attach {
    pub url: String,
    pub name: Ident,
    pub options: AttachOptions,
    pub replace: bool,
}

pub fn parse(parser: &mut Parser, source: &Arc<Source>) -> Result<Command> {
    let first = parser.peek_token();
    if parser.take("CREATE EXTERNAL") {
        let help = "files are tables as they are: CREATE VIEW name AS FROM 'path'".into();
        return plan_err!("there are no external tables").at(first.span).help(Some(help));
    }
    let near_word = match &first.token {
        Token::Word(word) if !FIRST_WORDS.iter().any(|known| is_word(&first.token, known)) => {
            did_you_mean(&word.value, FIRST_WORDS)
        }
        _ => None,
    };
    let command = command(parser, source).map_err(Into::into).help(near_word)?;
    match parser.peek_token() {
        end if end.token == Token::EOF => Ok(command),
        extra => Ok(parser.expected("the end of the statement", extra)?),
    }
}

fn command(parser: &mut Parser, source: &Arc<Source>) -> Result<Command, ParserError> {
    let replaced = Kind::after("CREATE OR REPLACE", parser);
    Ok(if let Some(kind) = replaced.or_else(|| Kind::after("CREATE", parser)) {
        Command::Create {
            declaration: Declaration::parse(kind, parser, source)?,
            replace: replaced.is_some(),
        }
    } else if let Some(kind) = Kind::after("DROP", parser) {
        Command::Drop { kind, if_exists: parser.take("IF EXISTS"), name: parser.parse_identifier()? }
    } else if parser.take("PUBLISH") {
        Command::Publish(Publish::parse(parser)?.into())
    } else if parser.take("ACCEPT") {
        Command::Accept(Accept::parse(parser)?)
    } else if parser.take("STOP") {
        Command::StopUnless(parser.require("UNLESS").and_then(|()| gate(parser))?)
    } else if parser.take("INCLUDE") {
        Command::Include(parser.quoted("a path")?)
    } else if parser.take("SET VARIABLE") {
        Command::SetVariable(parser.parse_identifier()?, assigned(parser)?)
    } else if parser.take("ATTACH") {
        Command::Attach(attach(parser)?)
    } else if parser.take("DETACH") {
        Command::Detach(parser.parse_identifier()?)
    } else if parser.take("RUN") {
        Command::Run(run(parser)?)
    } else if parser.take("EXPLAIN RUN") {
        Command::ExplainRun(run(parser)?)
    } else if parser.take("COPY") {
        Command::Copy(copy(parser)?)
    } else if parser.take("DESCRIBE") || parser.take("DESC") {
        let is_query = ["SELECT", "FROM", "WITH", "VALUES"]
            .iter()
            .any(|word| is_word(&parser.peek_token_ref().token, word));
        Command::Describe(Box::new(if is_query {
            Table::of_query(parser.parse_query()?)
        } else {
            Table::parse(parser)?
        }))
    } else if parser.take("SHOW TABLES") {
        Command::ShowTables
    } else if let Some(name) = LISTINGS.into_iter().find(|name| parser.take(&format!("SHOW {name}"))) {
        let table = Table::named(vec![Ident::new("assay"), Ident::new(name)].into(), None);
        Command::Sql(Box::new(ast::Statement::Query(super::select_all(&table)?)))
    } else if parser.take("SET PLACEHOLDERS") {
        Command::SetPlaceholders(assigned(parser)?)
    } else {
        Command::Sql(Box::new(parser.parse_statement()?))
    })
}

fn attach(parser: &mut Parser) -> Result<Attach, ParserError> {
    let (replace, _, url) = (parser.take("OR REPLACE"), parser.take("DATABASE"), parser.next_token());
    // What stands there may be a password, so it is not repeated.
    let Token::SingleQuotedString(url) = url.token else {
        return Err(refuse("expected a URL in single quotes", url.span));
    };
    if !parser.take("AS") {
        return Err(refuse("expected AS and a name after the URL", parser.peek_token().span));
    }
    let (name, mut options) = (parser.parse_identifier()?, AttachOptions::default());
    let option = |parser: &mut Parser| {
        match ["READ_WRITE", "READ_ONLY", "NO_PUSHDOWN"].into_iter().find(|word| parser.take(word)) {
            Some("NO_PUSHDOWN") => options.keeps_work_here = true,
            Some(access) => options.is_writable = access == "READ_WRITE",
            None => return parser.expected("READ_WRITE, READ_ONLY or NO_PUSHDOWN", parser.peek_token()),
        }
        Ok(())
    };
    if parser.peek_token_ref().token == Token::LParen {
        parser.in_parentheses(|parser| parser.parse_comma_separated(option))?;
    }
    Ok(Attach { url, name, options, replace })
}

fn assigned(parser: &mut Parser) -> Result<Box<Expr>, ParserError> {
    if !parser.take("TO") {
        parser.expect_token(&Token::Eq)?;
    }
    parser.parse_expr().map(Box::new)
}

fn run(parser: &mut Parser) -> Result<Run, ParserError> {
    let names =
        (!parser.take("ALL")).then(|| parser.parse_comma_separated(Parser::parse_identifier)).transpose()?;
    Ok(Run { names, on: parser.take("ON").then(|| Table::parse(parser).map(Box::new)).transpose()? })
}

fn gate(parser: &mut Parser) -> Result<Gate, ParserError> {
    let [first, second] = parser.peek_tokens();
    let is_name = matches!(first, Token::Word(_))
        && !["TRUE", "FALSE", "NULL"].iter().any(|word| is_word(&first, word));
    match is_name && (matches!(second, Token::EOF | Token::Comma) || is_word(&second, "ON")) {
        true => run(parser).map(Gate::Passes),
        false => parser.parse_expr().map(|condition| Gate::Holds(Box::new(condition))),
    }
}

fn copy(parser: &mut Parser) -> Result<Copy, ParserError> {
    let table = Box::new(Table::parse(parser)?);
    parser.require("TO")?;
    let path = parser.quoted("a path")?;
    let format = if parser.take("STORED AS") {
        Some(parser.parse_identifier()?)
    } else if parser.peek_token_ref().token == Token::LParen {
        Some(
            parser
                .in_parentheses(|parser| parser.require("FORMAT").and_then(|()| parser.parse_identifier()))?,
        )
    } else {
        None
    };
    Ok(Copy { table, path, format })
}

#[derive(Debug, Clone, Copy, Default)]
pub struct AttachOptions {
    pub is_writable: bool,
    pub keeps_work_here: bool,
}
