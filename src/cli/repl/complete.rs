//! Completes paths, tables, suites, columns, functions and keywords.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use assay::Engine;
use assay::arrow::array::{Array, AsArray, RecordBatch};
use reedline::{Completer, CompletionResult, Span, Suggestion};
use tokio::runtime::Handle;

use super::COMMANDS;
use super::highlight::{KEYWORDS, pieces};

/// The types of a text file take a read of all of it, which Tab should not wait long for.
const PATIENCE: Duration = Duration::from_millis(1500);
const BEFORE_TABLE: [&str; 8] = ["from", "join", "on", "references", "describe", "copy", "profile", "into"];
const OWN_SCHEMA: &str = "datafusion.public.";
const BEFORE_SUITE: [&str; 6] = ["run", "publish", "unless", "failed_rows", "passed_rows", "suite"];

pub struct Completions {
    engine: Engine,
    runtime: Handle,
    functions: Vec<String>,
    /// The columns of each file that has been looked at.
    files: HashMap<String, Vec<String>>,
    /// The tables of the last line that had any, for a query whose `FROM` is not typed yet.
    recent: Vec<String>,
}

impl Completions {
    pub fn new(engine: &Engine, runtime: &Handle) -> Self {
        Self {
            engine: engine.clone(),
            runtime: runtime.clone(),
            functions: engine.function_names(),
            files: HashMap::new(),
            recent: Vec::new(),
        }
    }

    /// Nothing if it fails or is slow.
    fn patiently<T: Default>(&self, work: impl Future<Output = Result<T, assay::Error>>) -> T {
        let outcome = self.runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await });
        self.engine.progress().take_notices();
        outcome.ok().and_then(Result::ok).unwrap_or_default()
    }

    /// Some columns of each row of a query's result, as one name with dots.
    fn ask(&self, sql: &str, columns: &[&str]) -> Vec<String> {
        let name = |batch: &RecordBatch, row: usize| {
            let parts = columns
                .iter()
                .map(|&column| batch[column].as_string::<i32>())
                .filter(|part| part.is_valid(row));
            parts.map(|part| assay::quoted_name(part.value(row))).collect::<Vec<_>>().join(".")
        };
        let batches = self.patiently(self.engine.execute(sql)).into_iter().flat_map(|rows| rows.batches);
        batches.flat_map(|batch| (0..batch.num_rows()).map(move |row| name(&batch, row))).collect()
    }

    fn columns(&mut self, line: &str, tables: &[String]) -> Vec<String> {
        let is_table = |piece: &&str| match piece.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''))
        {
            Some(path) => {
                Path::new(path).is_file()
                    || Path::new(path).is_dir() && path.len() > 2
                    || path.contains('*') && path.contains('.')
            }
            None => tables.iter().any(|table| table.eq_ignore_ascii_case(piece)),
        };
        let named: Vec<String> = pieces(line)
            .map(|piece| piece.as_str())
            .chain(dotted_names(line))
            .filter(is_table)
            .map(String::from)
            .collect();
        if !named.is_empty() {
            self.recent = named;
        }
        let mut columns = Vec::new();
        for table in self.recent.clone() {
            let known = self
                .files
                .get(&table)
                .cloned()
                .unwrap_or_else(|| self.patiently(self.engine.column_names(&table)));
            self.files.extend(table.starts_with('\'').then(|| (table, known.clone())));
            columns.extend(known);
        }
        columns
    }

    /// The start of the text to replace, and what it could become.
    fn candidates(&mut self, line: &str, cursor: usize) -> (usize, Vec<String>) {
        let before: Vec<_> = pieces(&line[..cursor]).collect();
        let (start, typed) = before.last().map_or((cursor, ""), |last| (last.start(), last.as_str()));
        if let Some((name, rest)) = super::command(&line[..cursor]).filter(|_| line.starts_with('.')) {
            return match name.as_str() {
                _ if !line[..cursor].contains(' ') => (0, COMMANDS.map(|command| command.0.into()).into()),
                "help" => (line[..cursor].len() - rest.len(), self.functions.clone()),
                _ => (line[..cursor].len() - rest.len(), paths(rest, "")),
            };
        }
        if let Some(path) = typed.strip_prefix('\'').filter(|path| !path.ends_with('\'')) {
            return (start + 1, paths(path, if line[cursor..].starts_with('\'') { "" } else { "'" }));
        }
        let start =
            if typed.starts_with(|first: char| first.is_alphanumeric() || first == '_' || first == '"') {
                start
            } else {
                cursor
            };
        let previous = before
            .iter()
            .rev()
            .filter(|piece| piece.end() <= start)
            .map(|piece| piece.as_str())
            .find(|text| !text.trim().is_empty() && *text != "(");
        let follows = |words: &[&str]| {
            previous.is_some_and(|previous| words.iter().any(|word| word.eq_ignore_ascii_case(previous)))
        };
        if follows(&BEFORE_SUITE) {
            return (
                start,
                [self.ask("SHOW SUITES", &["suite_name"]), self.ask("SHOW PROBES", &["probe_name"])].concat(),
            );
        }
        let tables = self.ask("SHOW TABLES", &["table_catalog", "table_schema", "table_name"]);
        let tables: Vec<String> =
            tables.iter().map(|name| name.trim_start_matches(OWN_SCHEMA).into()).collect();
        let dotted = dotted_names(&line[..cursor]).last().filter(|name| line[..cursor].ends_with(name));
        let begins =
            |name: &&str| tables.iter().any(|table| table.to_lowercase().starts_with(&name.to_lowercase()));
        if let Some(name) = dotted.filter(begins) {
            return (cursor - name.len(), tables);
        }
        let columns = self.columns(line, &tables).iter().map(|name| assay::quoted_name(name)).collect();
        let mut candidates =
            if follows(&BEFORE_TABLE) { [tables, columns] } else { [columns, tables] }.concat();
        if start < cursor {
            let is_lower = line[start..].starts_with(char::is_lowercase);
            candidates.extend(
                KEYWORDS
                    .split(' ')
                    .map(|keyword| if is_lower { keyword.to_lowercase() } else { keyword.into() }),
            );
            candidates.extend(self.functions.iter().map(|function| format!("{function}(")));
        }
        (start, candidates)
    }
}

impl Completer for Completions {
    fn complete(&mut self, line: &str, cursor: usize) -> CompletionResult {
        let (start, candidates) = self.candidates(line, cursor);
        let typed = line.get(start..cursor).unwrap_or_default().trim_start_matches('"').to_lowercase();
        let matching: indexmap::IndexSet<String> = candidates
            .into_iter()
            .filter(|candidate| candidate.trim_start_matches('"').to_lowercase().starts_with(&typed))
            .collect();
        let suggest =
            |value: String| Suggestion { value, span: Span::new(start, cursor), ..Suggestion::default() };
        CompletionResult::Fresh {
            suggestions: matching
                .into_iter()
                .filter(|value| !value.contains(char::is_control))
                .map(suggest)
                .collect::<Vec<_>>()
                .into(),
            partial: None,
        }
    }
}

/// Such as `crm.public.orders`, or the start of one.
fn dotted_names(line: &str) -> impl Iterator<Item = &str> {
    line.split(|character: char| !character.is_alphanumeric() && !"_.\"".contains(character))
        .filter(|name| name.contains('.'))
}

/// What is in the folder of `typed`. `closing` follows the name of a file.
fn paths(typed: &str, closing: &str) -> Vec<String> {
    let (folder, name) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let entries =
        std::fs::read_dir(if folder.is_empty() { "." } else { folder }).into_iter().flatten().flatten();
    let visible = entries
        .filter(|entry| name.starts_with('.') || !entry.file_name().to_string_lossy().starts_with('.'));
    let spell = |entry: std::fs::DirEntry| {
        let name =
            entry.file_name().to_string_lossy().replace('\'', if closing.is_empty() { "'" } else { "''" });
        format!("{folder}{name}{}", if entry.path().is_dir() { "/" } else { closing })
    };
    let mut paths: Vec<String> = visible.map(spell).collect();
    paths.sort();
    paths
}
