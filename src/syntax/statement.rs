//! Our statements. Any other goes to the standard parser.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{self, Expr, Ident};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::tokens::is_word;
use super::{Suite, Table, Words};
use crate::error::{Explained, Source, did_you_mean};
use crate::live::AttachOptions;

const FIRST_WORDS: [&str; 16] = [
    "SELECT", "FROM", "WITH", "VALUES", "CREATE", "DROP", "RUN", "EXPLAIN", "DESCRIBE", "SHOW", "COPY",
    "SET", "INSERT", "DELETE", "ATTACH", "DETACH",
];

pub enum Command {
    Sql(Box<ast::Statement>),
    CreateSuite { suite: Box<Suite>, replace: bool },
    DropSuite { name: Ident, if_exists: bool },
    Attach(Attach),
    Detach(Ident),
    Run(Run),
    ExplainRun(Run),
    Copy(Copy),
    Describe(Box<Table>),
    ShowTables,
    ShowSuites,
    SetPlaceholders(Box<Expr>),
}

#[derive(Debug)]
pub enum Suites {
    All,
    Named(Vec<Ident>),
}

#[derive(Debug)]
pub struct Run {
    pub suites: Suites,
    /// In place of each suite's own table.
    pub on: Option<Box<Table>>,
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
    let replace = parser.take("CREATE OR REPLACE SUITE");
    Ok(if replace || parser.take("CREATE SUITE") {
        Command::CreateSuite { suite: Box::new(Suite::parse(parser, source)?), replace }
    } else if parser.take("DROP SUITE") {
        Command::DropSuite { if_exists: parser.take("IF EXISTS"), name: parser.parse_identifier()? }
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
    } else if parser.take("SHOW SUITES") {
        Command::ShowSuites
    } else if parser.take("SET PLACEHOLDERS") {
        if !parser.take("TO") {
            parser.expect_token(&Token::Eq)?;
        }
        Command::SetPlaceholders(Box::new(parser.parse_expr()?))
    } else {
        Command::Sql(Box::new(parser.parse_statement()?))
    })
}

fn attach(parser: &mut Parser) -> Result<Attach, ParserError> {
    let (replace, _, url) = (parser.take("OR REPLACE"), parser.take("DATABASE"), parser.next_token());
    // What stands there may be a password, so it is not repeated.
    let Token::SingleQuotedString(url) = url.token else {
        return Err(ParserError::ParserError(format!("expected a URL in single quotes{}", url.span.start)));
    };
    if !parser.take("AS") {
        let place = parser.peek_token().span.start;
        return Err(ParserError::ParserError(format!("expected AS and a name after the URL{place}")));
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

fn run(parser: &mut Parser) -> Result<Run, ParserError> {
    let suites = if parser.take("ALL") {
        Suites::All
    } else {
        Suites::Named(parser.parse_comma_separated(Parser::parse_identifier)?)
    };
    Ok(Run { suites, on: parser.take("ON").then(|| Table::parse(parser).map(Box::new)).transpose()? })
}

fn copy(parser: &mut Parser) -> Result<Copy, ParserError> {
    let table = Box::new(Table::parse(parser)?);
    parser.require("TO")?;
    let path = parser.next_token();
    let Token::SingleQuotedString(path) = path.token else {
        return parser.expected("a path in single quotes", path);
    };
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
