//! The command line: the only part that prints.

mod arguments;
mod cluster;
mod commands;
mod compare;
mod console;
mod output_file;
mod printer;
mod repl;
mod script;

use std::io::IsTerminal;
use std::process::ExitCode;

use assay::report::{Alert, printable};
use assay::{Engine, Error, Options, STACK_BYTES, Status};
use clap::Parser;

use crate::serve;
use arguments::{Arguments, Command};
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
    options.output.clone_from(&arguments.output);
    options.cluster.clone_from(&arguments.cluster);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(options.threads())
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    if let Some(Command::Cluster(node)) = &arguments.command {
        let stopped = runtime.block_on(cluster::run(node, &options));
        runtime.shutdown_background();
        return stopped.map(|()| 0);
    }
    let engine = Engine::new(options)?;
    arguments.variables.iter().for_each(|(name, value)| engine.set_variable(name, value));
    let console = Console::new(&engine);

    let is_repl = arguments.command.is_none() && arguments.sql.is_empty() && std::io::stdin().is_terminal();
    let code = match is_repl {
        true if arguments.output.is_some() => {
            Err(Error::new("--output needs -c or a command; in the REPL, use COPY"))
        }
        true => repl::run(&engine, runtime.handle(), console, arguments.format).map(|()| 0),
        false => {
            let webhook = arguments
                .webhook
                .clone()
                .or_else(|| std::env::var("ASSAY_WEBHOOK").ok())
                .filter(|url| !url.is_empty());
            console.alert.replace(webhook.as_deref().map(Alert::new).transpose()?);
            let statements = commands::statements(&arguments);
            let work = async {
                let printer = Printer::for_scripts(arguments.format, &console);
                let outcome = async { commands::run(&engine, &arguments, statements?, &printer).await }.await;
                let Some(mut alert) = console.alert.take() else { return outcome };
                if let Err(error) = &outcome {
                    alert.add_line(&format!("error: {error}"));
                }
                match (outcome, alert.send().await) {
                    (Err(error), Err(unsent)) => Err(error).inspect_err(|_| console::report(&unsent)),
                    (outcome, sent) => sent.and(outcome),
                }
            };
            match (runtime.block_on(console.until_interrupted(work)), &arguments.command) {
                (Some(Ok(Status::Pass | Status::Warn | Status::Fail)), Some(Command::Serve(given))) => {
                    let settings = serve::Settings {
                        listen: &given.listen,
                        token: std::env::var("ASSAY_TOKEN")
                            .ok()
                            .map(|token| token.trim().to_owned())
                            .filter(|token| !token.is_empty()),
                        targets: [given.accepted.as_deref(), given.rejected.as_deref()],
                        webhook,
                        log: |line| console::say(&printable(line)),
                    };
                    runtime.block_on(serve::run(&engine, settings, console::interruption())).map(|()| 0)
                }
                (status, _) => status.map_or(Ok(INTERRUPTED), |status| status.map(Status::exit_code)),
            }
        }
    };
    runtime.block_on(engine.wind_down());
    // Waits for cancelled work to let go of its temporary files, but not for it to finish.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    code
}
