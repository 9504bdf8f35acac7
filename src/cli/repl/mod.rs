//! The interactive prompt.

mod complete;
mod editor;
mod highlight;
mod history;

use std::io::Write;
use std::time::Instant;

use assay::report::grouped;
use assay::{Engine, Error, Script, Statement, Step, manual};
use clap::ValueEnum;
use reedline::Signal;
use tokio::runtime::Handle;

use super::arguments::{Format, table_sql};
use super::console::{self, Console};
use super::printer::{Printer, Stdout};
use super::script::{report_errors, report_stop};

const WELCOME: &str = "End a statement with ; and press Tab to complete. Try .help, or .profile FILE";

/// Each with what may follow it, and what it does.
const COMMANDS: [(&str, &str, &str); 7] = [
    (".help", "[NAME]", "describe a statement or a function"),
    (".profile", "TABLE", "describe every column of a file, a folder or a table"),
    (".tables", "", "list the tables and views"),
    (".read", "FILE", "run a script"),
    (".format", "table|csv|json|jsonl", "choose how results are printed"),
    (".timer", "on|off", "show how long each statement takes"),
    (".quit", "", "leave; so does Ctrl-D. Ctrl-C cancels only the query"),
];

struct Repl<'a> {
    engine: &'a Engine,
    runtime: &'a Handle,
    console: Console,
    format: Format,
    timer: bool,
}

pub fn run(engine: &Engine, runtime: &Handle, console: Console, format: Format) -> Result<(), Error> {
    let mut editor = editor::new(engine, runtime);
    let mut repl = Repl { engine, runtime, console, format, timer: true };
    repl.console.aside(&format!("assay {}. {WELCOME}", env!("CARGO_PKG_VERSION")));
    loop {
        let line = match editor.read_line(&editor::Prompt)? {
            Signal::Success(line) => line,
            Signal::CtrlD => return Ok(()),
            _ => continue,
        };
        let _ = editor.sync_history();
        let outcome = match command(&line) {
            Some((name, _)) if matches!(name.as_str(), "quit" | "exit" | "q") => return Ok(()),
            Some((name, rest)) => repl.command(&name, rest),
            None => repl.run(Statement::split(&line, None)),
        };
        outcome.err().iter().for_each(console::report);
    }
}

/// The name and the rest of a line that is a command, and not SQL. The commonest need no dot.
fn command(line: &str) -> Option<(String, &str)> {
    let line = line.trim().trim_end_matches(';');
    let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let name = first.trim_start_matches(['.', '\\']).to_lowercase();
    (first.starts_with(['.', '\\']) || matches!(name.as_str(), "help" | "quit" | "exit"))
        .then(|| (name, rest.trim()))
}

impl Repl<'_> {
    fn command(&mut self, name: &str, rest: &str) -> Result<(), Error> {
        let print = |text: String| Ok(Stdout::default().write_all(text.as_bytes())?);
        match (name, rest) {
            ("help" | "h" | "?", "") => {
                let lines: String = COMMANDS
                    .iter()
                    .map(|(name, rest, about)| format!("  {:30}{about}\n", format!("{name} {rest}")))
                    .collect();
                print(format!("Commands\n{lines}{}", manual::contents()))
            }
            ("help" | "h" | "?", topic) => print(manual::help(self.engine, topic)?),
            ("tables", "") => self.run(Statement::split("SHOW TABLES", None)),
            ("profile", table) if !table.is_empty() => {
                self.run(Statement::split(&format!("FROM profile({})", table_sql(table, self.engine)), None))
            }
            ("read", path) if !path.is_empty() => {
                self.run(Statement::read(path.trim_matches('\'').as_ref())?)
            }
            ("format", name) if let Ok(format) = Format::from_str(name, true) => {
                self.format = format;
                Ok(())
            }
            ("timer", "on" | "off") => {
                self.timer = rest == "on";
                Ok(())
            }
            _ => Err(Error::new(match COMMANDS.iter().find(|command| command.0[1..] == *name) {
                Some((name, rest, _)) => format!("write {name} {rest}"),
                None => format!("there is no command .{name}; .help lists them"),
            })),
        }
    }

    fn run(&self, statements: Vec<Statement>) -> Result<(), Error> {
        let (printer, mut script) =
            (Printer::for_repl(self.format, &self.console), Script::new(self.engine, statements));
        loop {
            let started = Instant::now();
            let work = async {
                let Some(Step { statement, output, .. }) = script.next().await? else {
                    return Ok::<_, Error>(None);
                };
                let Some(mut output) = output else { return Ok(Some(None)) };
                report_errors(&output, &printer);
                let rows = printer.print(&mut output, statement.is_run()).await?;
                Ok(Some((!statement.is_run()).then_some(rows)))
            };
            let rows = match self.runtime.block_on(self.console.until_interrupted(work)).transpose()? {
                Some(Some(rows)) => rows,
                Some(None) => break,
                None => {
                    self.console.aside("cancelled");
                    break;
                }
            };
            let rows =
                rows.map(|rows| format!("{} row{}", grouped(rows as u64), if rows == 1 { "" } else { "s" }));
            let time = self.timer.then(|| format!("{:.3} s", started.elapsed().as_secs_f64()));
            let footer: Vec<String> = rows.into_iter().chain(time).collect();
            if !footer.is_empty() {
                self.console.aside(&footer.join(" in "));
            }
        }
        report_stop(&script, &printer);
        Ok(())
    }
}
