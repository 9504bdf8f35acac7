//! SQL text to statements: standard SQL, and ours around it.

mod macros;
mod monitor;
mod probe;
mod publish;
mod statement;
mod suite;
mod table;
mod tokens;

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer, TokenizerError};

pub(crate) use macros::Macro;
pub(crate) use monitor::{Accept, Metric, Monitor, Setting, Subject, Thresholds, Watched};
pub(crate) use probe::{Indicator, Operand, Probe, ProbeJob, Strategy};
pub(crate) use publish::{NativeText, Place, Publish, Target};
pub(crate) use statement::{Attach, AttachOptions, Command, Copy, Declaration, Gate, Kind, Run};
pub(crate) use suite::{Check, Rule, Suite};
pub(crate) use table::{Table, select_all};
pub(crate) use tokens::{DISTINCT_OPERATORS, Variables, native_text};

use crate::error::{Error, Explained, Source};
use crate::limits;

/// One statement of a script, not yet parsed: variables are filled in when it runs.
#[derive(Debug, Clone)]
pub struct Statement {
    pub(crate) source: Arc<Source>,
    tokens: Result<Vec<TokenWithSpan>, Arc<TokenizerError>>,
}

impl Statement {
    pub(crate) fn none() -> Self {
        Self { source: Arc::new(Source { name: None, text: "".into() }), tokens: Ok(Vec::new()) }
    }

    /// The statements of a script. `name` is what errors call it, such as its path.
    ///
    /// This cannot fail: a mistake is reported when the statement that has it runs.
    pub fn split(sql: &str, name: Option<&str>) -> Vec<Self> {
        let source = Arc::new(Source {
            name: name.map(String::from),
            text: sql.trim_start_matches('\u{FEFF}').into(),
        });
        let mut tokens = Vec::new();
        let failure =
            Tokenizer::new(&GenericDialect, &source.text).tokenize_with_location_into_buf(&mut tokens).err();
        let mut statements: Vec<_> =
            tokens.split(|token| token.token == Token::SemiColon).map(|tokens| Ok(tokens.to_vec())).collect();
        if let (Some(failure), Some(last)) = (failure, statements.last_mut()) {
            *last = Err(Arc::new(failure));
        }
        statements
            .retain(|tokens| tokens.as_ref().map_or(true, |tokens| !tokens.iter().all(tokens::is_space)));
        statements.into_iter().map(|tokens| Self { source: Arc::clone(&source), tokens }).collect()
    }

    /// The statements of a file, or for `-`, of standard input.
    pub fn read(path: &Path) -> Result<Vec<Self>, Error> {
        Self::read_text(path).map(|(sql, name)| Self::split(&sql, Some(&name)))
    }

    /// The text of a script, and what errors call it.
    pub fn read_text(path: &Path) -> Result<(String, String), Error> {
        let is_piped = path == Path::new("-");
        let name = if is_piped { "standard input".into() } else { path.to_string_lossy() };
        let cannot_read =
            |why: &dyn std::fmt::Display| Error::new(format!("cannot read the script '{name}': {why}"));
        let mut bytes = Vec::new();
        let read = if is_piped {
            std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
        } else {
            std::fs::read(path)
        };
        match encoding_rs::UTF_8.decode(&read.map_err(|error| cannot_read(&error))?) {
            (sql, _, false) => Ok((sql.into_owned(), name.to_string())),
            (_, encoding, true) => Err(cannot_read(&format!("it is not {}", encoding.name()))),
        }
    }

    /// Whether the text ends with a semicolon that is outside any quote or comment.
    pub fn is_complete(sql: &str) -> bool {
        let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location();
        tokens.is_ok_and(|tokens| {
            tokens
                .iter()
                .rfind(|token| !tokens::is_space(token))
                .is_none_or(|last| last.token == Token::SemiColon)
        })
    }

    /// Whether it gives the results of checks, as `RUN` and `PUBLISH` do.
    pub fn is_run(&self) -> bool {
        self.starts_with(&["RUN", "PUBLISH"])
    }

    /// Whether this is an `INCLUDE`.
    pub fn is_include(&self) -> bool {
        self.starts_with(&["INCLUDE"])
    }

    /// Whether it gives a table of rows, as far as its first word tells.
    pub fn has_rows(&self) -> bool {
        !self.starts_with(&[
            "CREATE", "DROP", "SET", "COPY", "INSERT", "UPDATE", "DELETE", "ATTACH", "DETACH", "INCLUDE",
            "STOP", "ACCEPT",
        ])
    }

    /// Whether it may do more than declare or set something.
    pub fn does_work(&self) -> bool {
        !self.starts_with(&["CREATE", "DROP", "SET", "ATTACH", "DETACH"])
    }

    /// Checks the syntax, and does nothing else.
    pub fn check_syntax(&self) -> Result<(), Error> {
        self.parse(&HashMap::new()).map(drop).map_err(|error| self.place(&error))
    }

    pub(crate) fn place(&self, error: &DataFusionError) -> Error {
        // An error with no place of its own, in a script of several statements, points at its statement.
        let first = self.words().next().filter(|_| self.source.name.is_some());
        Error::placed(
            error,
            &self.source,
            first.and_then(|first| datafusion::common::Span::try_from_sqlparser_span(first.span)),
        )
    }

    pub(crate) fn parse(&self, variables: &Variables) -> Result<Command> {
        let tokens = self.tokens.as_ref().map_err(|error| ParserError::TokenizerError(error.to_string()))?;
        let end = self.words().next_back().map_or(Span::empty(), |last| last.span);
        let mut parser = parser_of(tokens::prepare(tokens, variables)?);
        // The parser has no place for the end of its input.
        statement::parse(&mut parser, &self.source).at(end)
    }

    fn words(&self) -> impl DoubleEndedIterator<Item = &TokenWithSpan> {
        self.tokens.iter().flatten().filter(|token| !tokens::is_space(token))
    }

    fn starts_with(&self, words: &[&str]) -> bool {
        self.words().next().is_some_and(|first| words.iter().any(|word| tokens::is_word(&first.token, word)))
    }
}

fn parser_of(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    Parser::new(&GenericDialect)
        .with_recursion_limit(2 * limits::SQL_NESTING)
        .with_tokens_with_locations(tokens)
}

fn refuse(message: &str, at: Span) -> ParserError {
    ParserError::ParserError(format!("{message}{}", at.start))
}

/// Our words are not the parser's keywords, so they are matched by their spelling.
trait Words {
    /// Takes the words, separated by spaces, if they all come next.
    fn take(&mut self, words: &str) -> bool;

    fn require(&mut self, words: &str) -> Result<(), ParserError>;

    /// Text in single quotes. `what` is for the error.
    fn quoted(&mut self, what: &str) -> Result<String, ParserError>;

    fn number(&mut self) -> Result<f64, ParserError>;

    /// A list in parentheses.
    fn names(&mut self) -> Result<Vec<Ident>, ParserError>;

    fn in_parentheses<T>(
        &mut self,
        inside: impl FnOnce(&mut Self) -> Result<T, ParserError>,
    ) -> Result<T, ParserError>;
}

impl Words for Parser<'_> {
    fn take(&mut self, words: &str) -> bool {
        let come_next = words
            .split(' ')
            .enumerate()
            .all(|(ahead, word)| tokens::is_word(&self.peek_nth_token_ref(ahead).token, word));
        words.split(' ').filter(|_| come_next).for_each(|_| self.advance_token());
        come_next
    }

    fn require(&mut self, words: &str) -> Result<(), ParserError> {
        if self.take(words) { Ok(()) } else { self.expected(words, self.peek_token()) }
    }

    fn quoted(&mut self, what: &str) -> Result<String, ParserError> {
        match self.next_token() {
            TokenWithSpan { token: Token::SingleQuotedString(text), .. } => Ok(text),
            other => self.expected(&format!("{what} in single quotes"), other),
        }
    }

    fn number(&mut self) -> Result<f64, ParserError> {
        let (sign, next) = (if self.consume_token(&Token::Minus) { -1.0 } else { 1.0 }, self.next_token());
        match &next.token {
            Token::Number(digits, _)
                if let Some(number) = digits.parse::<f64>().ok().filter(|number| number.is_finite()) =>
            {
                Ok(sign * number)
            }
            _ => self.expected("a number", next),
        }
    }

    fn names(&mut self) -> Result<Vec<Ident>, ParserError> {
        self.in_parentheses(|parser| parser.parse_comma_separated(Parser::parse_identifier))
    }

    fn in_parentheses<T>(
        &mut self,
        inside: impl FnOnce(&mut Self) -> Result<T, ParserError>,
    ) -> Result<T, ParserError> {
        self.expect_token(&Token::LParen)?;
        let value = inside(self)?;
        self.expect_token(&Token::RParen).map(|_| value)
    }
}
