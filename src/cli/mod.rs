//! The command line: the only part that prints.

mod arguments;
mod compare;
mod console;
mod printer;
mod repl;
mod script;

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use assay::{Engine, Error, Options, STACK_BYTES, Statement, Status};
use clap::Parser;

use arguments::{Arguments, Command, table_sql};
use console::Console;
use printer::Printer;

/// As a shell reports a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

pub fn main() -> ExitCode {
    // The engine turns a panic into an error, which is then reported once, in the usual way.
    std::panic::set_hook(Box::new(|panic| {
        if std::thread::current().name() == Some("main") {
            console::report(&Error::new(panic.to_string()));
        }
    }));
    let outcome = std::panic::catch_unwind(|| run(Arguments::parse()).inspect_err(console::report));
    ExitCode::from(outcome.ok().and_then(Result::ok).unwrap_or(Status::Error.exit_code()))
}

fn run(arguments: Arguments) -> Result<u8, Error> {
    let mut options = Options::default();
    (options.threads, options.memory_limit) = (arguments.threads, arguments.memory_limit);
    options.store = (!arguments.no_store).then(|| arguments.store.clone());
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(options.threads())
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    let engine = Engine::new(options)?;
    arguments.variables.iter().for_each(|(name, value)| engine.set_variable(name, value));
    let console = Console::new(&engine);

    let code = match statements(&arguments)? {
        None if arguments.output.is_some() => {
            Err(Error::new("--output needs -c or a command; in the REPL, use COPY"))
        }
        None => repl::run(&engine, runtime.handle(), console, arguments.format).map(|()| 0),
        Some(statements) => {
            let printer = Printer::for_scripts(arguments.format, &console);
            let (path, printer) = (arguments.output.as_deref(), &printer);
            let work = async {
                let is_all = matches!(arguments.command, None | Some(Command::Run { .. }));
                let before = script::run(&engine, statements, printer, path.filter(|_| is_all)).await?;
                let status = match &arguments.command {
                    _ if before.is_stopped => before.status,
                    Some(Command::Compare(tables)) => compare::run(&engine, tables, printer, path).await?,
                    Some(Command::Profile { table, approximate }) => {
                        let sql = format!(
                            "FROM profile({}, approximate => {approximate})",
                            table_sql(table, &engine)
                        );
                        script::run(&engine, Statement::split(&sql, None), printer, path).await?.status
                    }
                    Some(Command::Monitor(monitor)) => {
                        script::run(&engine, Statement::split(&monitor.sql(), None), printer, path)
                            .await?
                            .status
                    }
                    _ => before.status,
                };
                Ok(before.status.max(status))
            };
            runtime
                .block_on(console.until_interrupted(work))
                .map_or(Ok(INTERRUPTED), |status| status.map(Status::exit_code))
        }
    };
    runtime.block_on(engine.wind_down());
    // Waits for cancelled work to let go of its temporary files, but not for it to finish.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    code
}

/// `None` if there are none to be had, and someone is there to type them.
fn statements(arguments: &Arguments) -> Result<Option<Vec<Statement>>, Error> {
    let mut statements: Vec<Statement> =
        arguments.sql.iter().flat_map(|sql| Statement::split(sql, None)).collect();
    match &arguments.command {
        Some(Command::Run { files }) => {
            for file in files {
                statements.extend(Statement::read(file)?);
            }
        }
        Some(_) => {}
        None if !arguments.sql.is_empty() => {}
        None if std::io::stdin().is_terminal() => return Ok(None),
        None => statements = Statement::read(Path::new("-"))?,
    }
    Ok(Some(statements))
}
