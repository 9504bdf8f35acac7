//! Puts DataFusion's errors into our words. It goes by their text, so look here after an upgrade.

use std::fmt;

use datafusion::common::{DataFusionError, Location, SchemaError, Span};
use datafusion::sql::sqlparser::parser::ParserError;

use super::{Error, suggest};

pub(super) fn describe(error: &DataFusionError) -> (Error, Option<Span>) {
    use DataFusionError as E;
    let plain = |message: &dyn fmt::Display| (Error::new(message.to_string()), None);
    match error {
        E::Context(_, inner) => describe(inner),
        E::Shared(inner) => describe(inner),
        E::Collection(errors) if !errors.is_empty() => describe(&errors[0]),
        E::Diagnostic(diagnostic, inner) => {
            let (mut error, span) = describe(inner);
            // DataFusion's own diagnostics have a message, and repeat in their help what it says.
            let ours = diagnostic.helps.first().filter(|_| diagnostic.message.is_empty());
            error.help = error.help.or(ours.map(|help| help.message.clone()));
            (error, span.or(diagnostic.span))
        }
        E::External(inner) => match (inner.downcast_ref::<Error>(), inner.downcast_ref::<E>()) {
            (Some(error), _) => (error.clone(), None),
            (_, Some(error)) => describe(error),
            _ => plain(inner),
        },
        E::ArrowError(inner, _) => (inner.as_ref().into(), None),
        E::SQL(inner, _) => describe_syntax(inner),
        E::SchemaError(inner, _) => match inner.as_ref() {
            SchemaError::FieldNotFound { field, valid_fields } => {
                let names: indexmap::IndexSet<&str> =
                    valid_fields.iter().map(|column| column.name.as_str()).collect();
                let help = suggest(&field.name, "columns", &Vec::from_iter(names));
                (
                    Error { help, ..Error::new(format!("there is no column `{}`", field.flat_name())) },
                    field.spans().first(),
                )
            }
            other => plain(other),
        },
        E::Plan(text) | E::Execution(text) | E::Configuration(text) => plain(&innermost(text)),
        E::ResourcesExhausted(text) if text.contains("allocat") => {
            plain(&"this query needs more memory than the limit allows; raise --memory-limit")
        }
        E::ResourcesExhausted(text) => plain(text),
        E::NotImplemented(text) if text.contains("expression ScalarSubquery") => plain(
            &"a subquery that depends on the outer row must be an aggregate, tied to it by `column = ...` with no conversion; write this one as a join",
        ),
        E::NotImplemented(text)
            if text.contains("expression InSubquery") || text.contains("expression Exists") =>
        {
            plain(&"EXISTS or IN with a subquery cannot stand here; move it to the select list or to WHERE")
        }
        E::NotImplemented(text) => plain(&format!("not supported: {text}")),
        E::IoError(inner) => plain(inner),
        E::ParquetError(inner) => plain(inner),
        other => plain(&other.strip_backtrace()),
    }
}

/// DataFusion puts a function's own refusal of its arguments inside a longer text.
fn innermost(text: &str) -> &str {
    match text.split_once("user-defined coercion failed with: ") {
        Some((_, ours)) => {
            let ours = ours.trim_start_matches("Error during planning: ");
            ours.split(". No function matches").next().unwrap_or(ours)
        }
        None => text,
    }
}

/// The parser gives a place only as text: "... at Line: 1, Column: 8".
fn describe_syntax(error: &ParserError) -> (Error, Option<Span>) {
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
        let message = format!("the statement nests more than {} levels deep", crate::limits::SQL_NESTING);
        return (Error::new(message), None);
    };
    let (message, place) = text.rsplit_once(" at Line: ").unwrap_or((text, ""));
    let span = place.split_once(", Column: ").and_then(|(line, column)| {
        let start = Location { line: line.parse().ok()?, column: column.parse().ok()? };
        let width = message.rsplit_once("found: ").map_or(1, |(_, token)| token.chars().count());
        Some(Span::new(start, Location { column: start.column + width as u64, ..start }))
    });
    let message = message.replacen("Expected: ", "expected ", 1).replacen("found: EOF", "found the end", 1);
    (Error::new(format!("syntax error: {}", message.replacen("found: ", "found ", 1))), span)
}
