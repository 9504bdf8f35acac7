//! Finds and profiles the tables for `suggest`, and tries its proposals on them.

use std::path::Path;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::DataFusionError;

use super::Engine;
use super::run::Findings;
use crate::error::Error;
use crate::quoting::{quoted_name, quoted_text};
use crate::row::Row;
use crate::rules::Outcome;
use crate::sources;
use crate::suggest::{self, LISTED, Subject};
use crate::suite_text::{Labels, comment};
use crate::syntax::{Command, Declaration, Statement, Table};

pub(super) async fn script(engine: &Engine, table: &str) -> Result<String, Error> {
    let tables = tables(engine, table).await?;
    let (mut subjects, mut left_out) = (Vec::new(), String::new());
    for (name, sql) in &tables {
        match subject(engine, name, sql).await {
            Ok(subject) => subjects.push(subject),
            Err(error) if tables.len() == 1 => return Err(error),
            Err(error) => {
                left_out.push_str(&format!("\n{}\n", comment(&format!("{name} has no suite: {error}"))))
            }
        }
    }
    if subjects.is_empty() {
        return Err(Error::new(format!("none of the tables can be read{left_out}")));
    }
    let (mut labels, mut names) = (Labels::default(), Vec::new());
    let mut script =
        "-- These checks hold on the data as it is now. A comment marks what looks wrong already,\n\
                      -- and TOLERATE lets that pass until you have mended it.\n"
            .to_owned();
    for subject in &subjects {
        let proposals = suggest::propose(subject, &subjects);
        let outcomes = if proposals.is_empty() {
            Vec::new()
        } else {
            try_out(engine, &suggest::trial(subject, &proposals)).await?
        };
        names.push(labels.make(&format!("{} ok", subject.name)));
        script.push_str(&format!(
            "\n{}",
            suggest::write(subject, &names[names.len() - 1], &proposals, &outcomes)
        ));
    }
    Ok(format!("{}{left_out}\nRUN {};\n", crate::secrets::redacted(&script), names.join(", ")))
}

/// Each with a short name, and as SQL.
async fn tables(engine: &Engine, typed: &str) -> Result<Vec<(String, String)>, Error> {
    let statement = only_statement(&format!("DESCRIBE {typed}"))?;
    let Command::Describe(table) = engine.task(&statement).parse().await? else {
        return Err(Error::new("that is not a table"));
    };
    let short = |path: &str| {
        Path::new(path)
            .file_prefix()
            .map_or("data".into(), |name| name.to_string_lossy().replace(['*', '?'], ""))
    };
    if let Some(path) = Table::path(&table.0).map(|path| path.value.clone()) {
        let root = path.clone();
        let found =
            engine.task(&statement).job.compute(move || sources::discover(&root)).await.unwrap_or_default();
        let table = |name: &str| {
            (
                short(name.split("/*").next().unwrap_or(name)),
                quoted_text(&format!("{}/{name}", path.trim_end_matches('/'))),
            )
        };
        return Ok(if found.len() > 1 {
            found.iter().map(|dataset| table(&dataset.name)).collect()
        } else {
            vec![(short(&path), typed.into())]
        });
    }
    let parts: Vec<String> = typed.split('.').map(|part| part.trim_matches('"').to_lowercase()).collect();
    let source = engine.declared().attached.get(&parts[0]).cloned().filter(|_| parts.len() <= 2);
    if let Some(source) = source {
        let listing = source.list().await?;
        let wanted = parts.get(1).or(listing.default_schema.as_ref());
        let is_wanted = |schema: &Option<String>| {
            wanted.is_none_or(|wanted| {
                schema.as_ref().is_some_and(|schema| schema.eq_ignore_ascii_case(wanted))
            })
        };
        let tables = listing.tables.iter().filter(|table| is_wanted(&table.schema));
        let tables: Vec<_> = tables
            .map(|table| {
                (
                    table.name.clone(),
                    Vec::from_iter(
                        [source.name()]
                            .into_iter()
                            .chain(table.schema.as_deref())
                            .chain([&*table.name])
                            .map(quoted_name),
                    )
                    .join("."),
                )
            })
            .collect();
        if !tables.is_empty() {
            return Ok(tables);
        }
    }
    let name = if typed.contains('(') { "data" } else { &parts[parts.len() - 1] };
    Ok(vec![(name.into(), typed.into())])
}

async fn subject(engine: &Engine, name: &str, sql: &str) -> Result<Subject, Error> {
    let whole = async |sql: String| -> Result<RecordBatch, Error> {
        let rows = engine.execute(&sql).await?.pop().ok_or_else(|| Error::new("that is not a table"))?;
        Ok(concat_batches(&rows.schema, &rows.batches).map_err(DataFusionError::from)?)
    };
    let described = whole(format!("DESCRIBE {sql}")).await?;
    let column = |row: Row| Some((row.text("column_name")?.into(), row.text("data_type")?.into()));
    let profile = whole(format!("FROM profile({sql}, top => {LISTED})")).await?;
    Ok(Subject {
        name: name.into(),
        sql: sql.into(),
        columns: Row::all(&described).filter_map(column).collect(),
        profile,
    })
}

/// The suite is neither declared nor recorded.
async fn try_out(engine: &Engine, sql: &str) -> Result<Vec<Outcome>, Error> {
    let task = engine.task(&only_statement(sql)?);
    let _running = crate::job::StopOnDrop(std::sync::Arc::clone(&task.job));
    let Command::Create { declaration: Declaration::Suite(suite), .. } = task.parse().await? else {
        return Ok(Vec::new());
    };
    let Findings { mut outcomes, errors, .. } = task.run_suites(vec![suite.into()], &None).await?;
    // A check that could not be tried is not one that does not hold.
    errors.into_iter().find(|error| error.is_outage).map_or(Ok(()), Err)?;
    outcomes.retain(|outcome| outcome.check_name != "readable_rows");
    Ok(outcomes)
}

fn only_statement(sql: &str) -> Result<Statement, Error> {
    Statement::split(sql, None).pop().ok_or_else(|| Error::new("that is not a table"))
}
