//! Runs the files in `tests/slt/`, each in an engine and a scratch folder of its own.
//!
//! `ASSAY_SLT=name` picks files by part of their name, and `ASSAY_UPDATE=1` rewrites their results.
//! Besides SQL there are four commands:
//!
//! - `FILE name`, then the content, with `\n`, `\r`, `\t`, `\s` (a space) and `\xFF` as escapes;
//! - `ON server`, then statements for that server's own driver to run (see `live::Servers`);
//! - `NOTICES`, which gives what the engine noted during the statement before;
//! - `RUN ... SHOWING a, b`, which gives only those columns of the results. With `HAVING word` after
//!   them, it gives only the rows that match that regular expression.

use std::sync::Arc;

use assay::Error;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner, default_column_validator, default_validator};

use crate::live::Servers;
use crate::support::{Session, is_updating, lines};

struct Database(Arc<Session>, Vec<String>, Arc<Servers>);

impl DB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let folder = format!("{}/", self.0.folder.path().display());
        let tidy = |text: &str| assay::report::printable(&text.replace(&folder, "")).into_owned();
        let found = self.lines(sql).map_err(|error| Error::new(tidy(&error.to_string())))?;
        Ok(found.map_or(DBOutput::StatementComplete(0), |lines| DBOutput::Rows {
            types: vec![DefaultColumnType::Text],
            rows: lines
                .iter()
                .map(|line| vec![if line.is_empty() { "(empty)".into() } else { tidy(line) }])
                .collect(),
        }))
    }
}

impl Database {
    fn lines(&mut self, sql: &str) -> Result<Option<Vec<String>>, Error> {
        if let Some(file) = sql.strip_prefix("FILE ") {
            let (name, content) = file.split_once('\n').unwrap_or((file, ""));
            self.0.write(name, unescape(content));
            return Ok(None);
        }
        if let Some((server, text)) = sql.strip_prefix("ON ").and_then(|rest| rest.split_once('\n')) {
            self.2.run(&server.to_lowercase(), text);
            return Ok(None);
        }
        if sql == "NOTICES" {
            return Ok(Some(self.1.clone()));
        }
        let (sql, shown) = sql.rsplit_once("SHOWING ").map_or((sql, None), |(sql, shown)| (sql, Some(shown)));
        let (shown, wanted) = shown.map(|shown| shown.split_once(" HAVING ").unwrap_or((shown, ""))).unzip();
        let (rows, wanted) = (self.0.try_run(sql), regex::Regex::new(wanted.unwrap_or_default()).unwrap());
        self.1 = self.0.engine.progress().take_notices();
        Ok(rows?.map(|mut rows| {
            if let Some(shown) = shown {
                let columns: Vec<usize> =
                    shown.split(", ").map(|name| rows.schema.index_of(name).unwrap()).collect();
                rows.batches.iter_mut().for_each(|batch| *batch = batch.project(&columns).unwrap());
            }
            lines(&rows).into_iter().filter(|line| wanted.is_match(line)).collect()
        }))
    }
}

fn unescape(text: &str) -> Vec<u8> {
    let escape = regex::bytes::Regex::new(r"\\([nrts]|x[0-9A-F]{2})").unwrap();
    let byte = |found: &regex::bytes::Captures| match &found[1] {
        [b'x', hex @ ..] => [u8::from_str_radix(str::from_utf8(hex).unwrap(), 16).unwrap()],
        letter => [b"\n\r\t "[b"nrts".iter().position(|known| *known == letter[0]).unwrap()]],
    };
    escape.replace_all(text.as_bytes(), byte).into_owned()
}

#[test]
fn sql_files() {
    let wanted = std::env::var("ASSAY_SLT").unwrap_or_default();
    let files: Vec<_> = glob::glob(&format!("tests/slt/*{wanted}*.slt").replace("**", "*"))
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert!(!files.is_empty());
    let mut failures = Vec::new();
    for file in files {
        let session = Arc::new(Session::new());
        let script = std::fs::read_to_string(&file).unwrap();
        let Some(servers) = Servers::named_in(&script, &session).map(Arc::new) else { continue };
        let database = || Database(Arc::clone(&session), Vec::new(), Arc::clone(&servers));
        let mut runner = Runner::new(|| std::future::ready(Ok(database())));
        // Spaces in a result count.
        runner.with_normalizer(String::clone);
        if is_updating() {
            futures::executor::block_on(runner.update_test_file(
                &file,
                " ",
                default_validator,
                String::clone,
                default_column_validator,
            ))
            .unwrap();
        } else if let Err(failure) = runner.run_file(&file) {
            failures.push(failure.to_string());
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
