//! What each subcommand does.

use std::io::Write;
use std::path::Path;

use assay::arrow::array::AsArray;
use assay::report::write_whole;
use assay::{Engine, Error, Statement, Status, contract, quoted_name};
use clap::CommandFactory;

use super::arguments::{Arguments, Command, table_sql};
use super::output_file::OutputFile;
use super::printer::{Printer, Stdout};
use super::{compare, script};

/// A page has room for longer lists than a terminal.
const LISTED_IN_A_PAGE: usize = 10;

/// Those of `-c`, and then those of the scripts or of standard input.
pub fn statements(arguments: &Arguments) -> Result<Vec<Statement>, Error> {
    let mut statements: Vec<Statement> =
        arguments.sql.iter().flat_map(|sql| Statement::split(sql, None)).collect();
    match &arguments.command {
        Some(Command::Run { files, server, print }) => {
            for file in files {
                let (sql, name) = script_in(file, server.as_deref(), arguments)?;
                match print {
                    true => Stdout::default().write_all(sql.as_bytes())?,
                    false => statements.extend(Statement::split(&sql, Some(&name))),
                }
            }
        }
        Some(Command::Serve(serve)) => {
            for file in &serve.files {
                let (sql, name) = script_in(file, None, arguments)?;
                // A script that is also run in batch is served for what it declares.
                statements.extend(
                    Statement::split(&sql, Some(&name)).into_iter().filter(|statement| !statement.is_run()),
                );
            }
        }
        None if arguments.sql.is_empty() => statements = Statement::read(Path::new("-"))?,
        _ => {}
    }
    Ok(statements)
}

/// Its SQL, and its name for messages.
fn script_in(file: &Path, server: Option<&str>, arguments: &Arguments) -> Result<(String, String), Error> {
    let (text, name) = Statement::read_text(file)?;
    Ok(match contract::is_contract(file) {
        true => (contract::to_sql(&text, file, server, &arguments.variables)?, name + " as SQL"),
        false => (text, name),
    })
}

pub async fn run(
    engine: &Engine,
    arguments: &Arguments,
    statements: Vec<Statement>,
    printer: &Printer<'_>,
) -> Result<Status, Error> {
    let path = arguments.output.as_deref();
    let file = |title: &str| path.map(|path| OutputFile::new(path, title)).transpose();
    let run_sql = async |sql: &str, file| {
        Ok::<_, Error>(script::run(engine, Statement::split(sql, None), printer, file).await?.status)
    };
    let own_file = match &arguments.command {
        None => file("")?,
        Some(Command::Run { files, print: false, .. }) => file(&files[0].to_string_lossy())?,
        Some(_) => None,
    };
    let only_declares = !statements.iter().any(Statement::does_work);
    let before = script::run(engine, statements, printer, own_file).await?;
    let status = match &arguments.command {
        _ if before.is_stopped => before.status,
        // In CI, this would be green for ever.
        Some(Command::Run { print: false, .. }) if only_declares && engine.has_rules() => {
            return Err(Error::new("the script declares checks, but runs none; end it with RUN ALL"));
        }
        None | Some(Command::Run { .. } | Command::Serve(_) | Command::Cluster(_)) => before.status,
        Some(Command::Compare(tables)) => compare::run(engine, tables, printer, path).await?,
        Some(Command::Monitor(monitor)) => run_sql(&monitor.sql(), file(&monitor.path)?).await?,
        Some(Command::Profile { table, approximate }) => {
            let (mut file, table, mut options) =
                (file(table)?, table_sql(table, engine), format!("approximate => {approximate}"));
            if let Some(document) = file.as_mut().and_then(OutputFile::document) {
                options.push_str(&format!(", top => {LISTED_IN_A_PAGE}"));
                add_time_units(engine, &table, document).await?;
            }
            run_sql(&format!("FROM profile({table}, {options})"), file).await?
        }
        Some(Command::Suggest { .. })
            if path.is_some_and(|path| path.extension().is_some_and(|end| end != "sql")) =>
        {
            return Err(Error::new("a suggested suite is SQL, so its --output must end with .sql"));
        }
        Some(Command::Suggest { .. }) if let Some(path) = path.filter(|path| path.exists()) => {
            return Err(Error::new(format!(
                "'{}' is there already, and may have your edits; remove it first",
                path.display()
            )));
        }
        Some(Command::Suggest { table }) => {
            let sql = engine.suggest(&table_sql(table, engine)).await?;
            printer.console.settle();
            match path {
                Some(path) => write_whole(path, sql.as_bytes())?,
                None => Stdout::default().write_all(sql.as_bytes())?,
            }
            Status::Pass
        }
        Some(Command::Report) => {
            let path = path.unwrap_or(Path::new("report.html"));
            let mut file = OutputFile::new(path, "History")?;
            let Some(history) = engine.history().await? else {
                return Err(Error::new(format!(
                    "the store '{}' has no results yet; a RUN or `assay monitor` adds some",
                    arguments.store
                )));
            };
            file.write(&history).and_then(|()| file.finish(None))?;
            printer.console.aside(&format!("wrote {}", path.display()));
            Status::Pass
        }
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "assay", &mut script);
            Stdout::default().write_all(&script).map(|()| Status::Pass)?
        }
    };
    Ok(before.status.max(status))
}

/// A profile has no charts by weekday, month or hour, so a page gets them from a query of their own.
async fn add_time_units(
    engine: &Engine,
    table: &str,
    document: &mut assay::report::Document,
) -> Result<(), Error> {
    let mut charts = Vec::new();
    for batch in engine.execute(&format!("DESCRIBE {table}")).await?.iter().flat_map(|rows| &rows.batches) {
        let [names, types] = [0, 1].map(|at| batch.column(at).as_string::<i32>().iter().flatten());
        for (name, data_type) in names.zip(types) {
            let units: &[&str] = match data_type {
                "DATE" => &["day_of_week", "month"],
                "TIMESTAMP" | "TIMESTAMPTZ" => &["day_of_week", "month", "hour"],
                _ => &[],
            };
            charts.extend(units.iter().map(|&unit| (name.to_owned(), unit)));
        }
    }
    if charts.is_empty() {
        return Ok(());
    }
    let calls: Vec<String> = charts
        .iter()
        .map(|(name, unit)| format!("time_unit_chart({}, '{unit}')", quoted_name(name)))
        .collect();
    for batch in engine
        .execute(&format!("SELECT {} FROM {table}", calls.join(", ")))
        .await?
        .iter()
        .flat_map(|rows| &rows.batches)
    {
        charts
            .iter()
            .zip(batch.columns())
            .try_for_each(|((name, unit), chart)| document.add_time_unit_chart(name, unit, chart))?;
    }
    Ok(())
}
