//! Runs statements in turn, and sends each result to standard output or to `--output`.

use assay::report::summary;
use assay::{Comparison, Engine, Error, Output, Script, Statement, Status, Step};

use super::console;
use super::output_file::OutputFile;
use super::printer::Printer;

/// How a script ended.
#[derive(Clone, Copy)]
pub struct Ending {
    /// The worst of any check.
    pub status: Status,
    pub is_stopped: bool,
}

/// A statement that cannot run ends the script, and leaves no file but a JUnit report, where an old one would look like a pass.
pub async fn run(
    engine: &Engine,
    statements: Vec<Statement>,
    printer: &Printer<'_>,
    file: Option<OutputFile<'_>>,
) -> Result<Ending, Error> {
    let mut target = file.map(|file| Target::new(file, &statements)).transpose()?;
    let ending = run_all(engine, statements, printer, &mut target).await;
    let Some(Target { mut file, comparison, .. }) = target else { return ending };
    match (&ending, file.has_begun(), file.document().filter(|document| document.is_junit())) {
        (Err(error), _, Some(junit)) => {
            junit.add_error(error);
            file.finish(None).unwrap_or_else(|error| console::report(&error));
        }
        (Ok(_), true, _) => file.finish(comparison.as_ref())?,
        (Ok(ending), ..) if !ending.is_stopped => return Err(Error::new(NO_ROWS)),
        _ => {}
    }
    ending
}

async fn run_all(
    engine: &Engine,
    statements: Vec<Statement>,
    printer: &Printer<'_>,
    target: &mut Option<Target<'_>>,
) -> Result<Ending, Error> {
    let (mut script, mut status, mut has_printed) = (Script::new(engine, statements), Status::Pass, false);
    while let Some(Step { statement, place, output, .. }) = script.next().await? {
        let Some(mut output) = output else { continue };
        status = status.max(output.status());
        report_errors(&output, printer);
        printer
            .console
            .alert(|alert| output.results().into_iter().for_each(|results| alert.add_results(results)));
        match target.as_mut().filter(|target| target.takes(place, &statement)) {
            Some(target) => target.write(output, &statement, printer).await?,
            None => {
                if std::mem::replace(&mut has_printed, true) {
                    printer.separate()?;
                }
                printer.print(&mut output, true).await?;
            }
        }
    }
    let is_stopped = report_stop(&script, printer);
    printer.console.alert(|alert| {
        script.stopped().into_iter().for_each(|why| alert.add_line(&format!("stopped: {why}")))
    });
    Ok(Ending { status, is_stopped })
}

/// Shows where in its suite each check that could not run went wrong.
pub fn report_errors(output: &Output, printer: &Printer) {
    const MOST_SHOWN: usize = 10;
    printer.console.settle();
    output.errors().iter().take(MOST_SHOWN).for_each(console::report);
}

/// Says why the script was stopped, and whether it was.
pub fn report_stop(script: &Script, printer: &Printer) -> bool {
    printer.console.settle();
    script.stopped().inspect(|why| printer.console.aside(&format!("stopped: {why}"))).is_some()
}

const NO_ROWS: &str = "no statement gives rows for --output";

/// The file of `--output`.
struct Target<'a> {
    file: OutputFile<'a>,
    /// The last statement that has rows, unless it is a `RUN` or in an included file.
    last_query: Option<usize>,
    comparison: Option<Comparison>,
}

impl<'a> Target<'a> {
    fn new(mut file: OutputFile<'a>, statements: &[Statement]) -> Result<Self, Error> {
        let last = statements.iter().rposition(Statement::has_rows);
        if last.is_none() && !statements.iter().any(Statement::is_include) {
            return Err(Error::new(NO_ROWS));
        }
        let is_of_runs = file.document().is_some_and(|document| document.is_junit())
            && statements.iter().any(|statement| statement.is_run() || statement.is_include());
        let last_query = last.filter(|&last| !statements[last].is_run() && !is_of_runs);
        Ok(Self { file, last_query, comparison: None })
    }

    fn takes(&self, place: usize, statement: &Statement) -> bool {
        self.last_query.map_or(statement.is_run(), |last| place == last)
    }

    async fn write(
        &mut self,
        mut output: Output,
        statement: &Statement,
        printer: &Printer<'_>,
    ) -> Result<(), Error> {
        self.file.begin(output.schema())?;
        while let Some(batch) = output.next().await? {
            self.file.write(&batch)?;
            if statement.is_run() {
                printer.console.aside(&summary(&batch));
            }
        }
        self.comparison = output.comparison();
        Ok(())
    }
}
