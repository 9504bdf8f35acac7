//! Errors that name the cause, underline the place and suggest a fix.
//!
//! Inside the engine every error is DataFusion's, so that it passes through plans unchanged.
//! It becomes an [`Error`] on the way out.

mod describe;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use arrow::error::ArrowError;
use datafusion::common::{DataFusionError, Diagnostic, Span};
use datafusion::sql::sqlparser::tokenizer;

use crate::secrets::redacted;
use describe::describe;

/// SQL text, with the name that errors call it by.
#[derive(Debug, Default)]
pub(crate) struct Source {
    pub name: Option<String>,
    pub text: String,
}

impl Source {
    /// The byte at a line and a character, both counted from 1.
    pub fn offset(&self, line: u64, column: u64) -> usize {
        let lines = self.text.split_inclusive('\n').take(line.saturating_sub(1) as usize);
        let start: usize = lines.map(str::len).sum();
        let character = self.text[start..].char_indices().nth(column.saturating_sub(1) as usize);
        character.map_or(self.text.len(), |(at, _)| start + at)
    }

    /// The text at a place.
    pub fn excerpt(&self, span: tokenizer::Span) -> Option<String> {
        Some(self.text[self.range(Span::try_from_sqlparser_span(span)?)].into())
    }

    fn range(&self, span: Span) -> Range<usize> {
        let start = self.offset(span.start.line, span.start.column);
        start..self.offset(span.end.line, span.end.column).max(start)
    }
}

/// Why a statement could not run.
#[derive(Clone)]
pub struct Error {
    message: String,
    help: Option<String>,
    place: Option<(Arc<Source>, Range<usize>)>,
    /// Whether a source is out of reach, so that asking it something else would be no use.
    pub(crate) is_outage: bool,
}

impl Error {
    /// An error with no place in any SQL.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, place: None, is_outage: false }
    }

    /// For a build without the feature `cluster`, when it is asked to use one.
    #[cfg(not(feature = "cluster"))]
    pub fn without_cluster() -> Self {
        Self::new("this assay was built without Ballista; install it with --features cluster")
    }

    pub(crate) fn outage(message: impl Into<String>) -> DataFusionError {
        Self { is_outage: true, ..Self::new(message) }.into()
    }

    /// The error as a terminal shows it, with its place underlined.
    pub fn render(&self, colour: bool) -> String {
        let mut group = Group::with_title(Level::ERROR.primary_title(redacted(&self.message)));
        if let Some((source, range)) = &self.place {
            let snippet = Snippet::source(redacted(&source.text)).path(source.name.as_deref());
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(range.clone())));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(crate::words::printable(&redacted(help)).into_owned()));
        }
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }

    /// The error at `span`, unless it has a place.
    pub(crate) fn or_at(&self, source: &Arc<Source>, span: tokenizer::Span) -> Self {
        Self::placed(&self.clone().into(), source, Span::try_from_sqlparser_span(span))
    }

    /// `fallback` is the place to show if the error has none of its own.
    pub(crate) fn placed(error: &DataFusionError, source: &Arc<Source>, fallback: Option<Span>) -> Self {
        let (mut placed, span) = describe(error);
        if placed.place.is_none() {
            placed.place = span.or(fallback).map(|span| (Arc::clone(source), source.range(span)));
        }
        placed
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", redacted(&self.message))?;
        self.help.iter().try_for_each(|help| write!(out, "; {}", redacted(help)))
    }
}

/// Without the SQL, which may hold a password.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("Error").field(&self.to_string()).finish()
    }
}

impl std::error::Error for Error {}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        describe(&error).0
    }
}

impl From<&DataFusionError> for Error {
    fn from(error: &DataFusionError) -> Self {
        describe(error).0
    }
}

impl From<&ArrowError> for Error {
    fn from(error: &ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => inner
                .downcast_ref::<DataFusionError>()
                .map_or_else(|| Self::new(inner.to_string()), Self::from),
            ArrowError::CastError(text) | ArrowError::ParseError(text) | ArrowError::ComputeError(text) => {
                Self::new(text)
            }
            other => Self::new(other.to_string()),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

/// Adds a place or a suggestion to an error.
pub(crate) trait Explained: Sized {
    /// Does nothing to an error that has a place already.
    fn at(self, span: tokenizer::Span) -> Self;

    fn help(self, help: Option<String>) -> Self;
}

impl Explained for DataFusionError {
    fn at(self, span: tokenizer::Span) -> Self {
        self.with_diagnostic(Diagnostic::new_error("", Span::try_from_sqlparser_span(span)))
    }

    fn help(self, help: Option<String>) -> Self {
        match help {
            Some(help) => self.with_diagnostic(Diagnostic::new_error("", None).with_help(help, None)),
            None => self,
        }
    }
}

impl<T> Explained for Result<T, DataFusionError> {
    fn at(self, span: tokenizer::Span) -> Self {
        self.map_err(|error| error.at(span))
    }

    fn help(self, help: Option<String>) -> Self {
        self.map_err(|error| error.help(help))
    }
}

/// A library's error with its causes, which most leave out of their own message.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |message, cause| {
        if message.contains(&cause) { message } else { format!("{message}: {cause}") }
    })
}

/// "did you mean ...?", if one of the names is close.
pub(crate) fn did_you_mean(typed: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let typed = typed.to_lowercase();
    let scored = names
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&typed, &name.as_ref().to_lowercase()), name));
    let (distance, name) = scored.min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))?;
    (distance <= typed.chars().count().div_ceil(3).min(3) && distance < typed.len())
        .then(|| format!("did you mean `{}`?", name.as_ref()))
}

/// The near name if there is one, and otherwise the first few of `names`.
pub(crate) fn suggest(typed: &str, what: &str, names: &[impl AsRef<str>]) -> Option<String> {
    const SHOWN: usize = 12;
    did_you_mean(typed, names).or_else(|| {
        let shown: Vec<&str> = names
            .iter()
            .take(SHOWN)
            .map(AsRef::as_ref)
            .filter(|name| *name != crate::types::ROW_NUMBER)
            .collect();
        let more =
            if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
        (!names.is_empty()).then(|| format!("the {what} are {}{more}", shown.join(", ")))
    })
}

/// The innermost cause, without the layers of wrapping that DataFusion adds.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(error.to_string())
    }
}
