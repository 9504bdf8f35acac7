//! Runs statements in turn, and sends each result to standard output or to `--output`.

use std::path::Path;

use assay::report::{FileFormat, FileWriter, summary};
use assay::{Engine, Error, Output, Statement, Status};

use super::console;
use super::printer::Printer;

/// The worst status of any check. A statement that cannot run ends the script, and leaves no file.
pub async fn run(
    engine: &Engine,
    statements: &[Statement],
    printer: &Printer<'_>,
    path: Option<&Path>,
) -> Result<Status, Error> {
    let mut target = path.map(|path| Target::new(path, statements)).transpose()?;
    let (mut worst, mut has_printed) = (Status::Pass, false);
    for (at, statement) in statements.iter().enumerate() {
        let Some(mut output) = engine.start(statement).await? else {
            continue;
        };
        worst = worst.max(output.status());
        report_errors(&output, printer);
        match target.as_mut().filter(|target| target.takes(at, statement)) {
            Some(target) => target.write(output, statement, printer).await?,
            None => {
                if std::mem::replace(&mut has_printed, true) {
                    printer.separate()?;
                }
                printer.print(&mut output, true).await?;
            }
        }
    }
    target.and_then(|target| target.file).map_or(Ok(()), FileWriter::finish).map(|()| worst)
}

/// Shows where in its suite each check that could not run went wrong.
pub fn report_errors(output: &Output, printer: &Printer) {
    const MOST_SHOWN: usize = 10;
    printer.console.settle();
    output.errors().iter().take(MOST_SHOWN).for_each(console::report);
}

/// The file of `--output`.
struct Target<'a> {
    path: &'a Path,
    format: FileFormat,
    /// The last statement that has rows, and whether it is a `RUN`.
    last: (usize, bool),
    file: Option<FileWriter>,
}

impl<'a> Target<'a> {
    fn new(path: &'a Path, statements: &[Statement]) -> Result<Self, Error> {
        let last = statements
            .iter()
            .rposition(Statement::has_rows)
            .ok_or_else(|| Error::new("no statement gives rows for --output"))?;
        Ok(Self {
            path,
            format: FileFormat::of_path(path)?,
            last: (last, statements[last].is_run()),
            file: None,
        })
    }

    fn takes(&self, at: usize, statement: &Statement) -> bool {
        at == self.last.0 || self.last.1 && statement.is_run()
    }

    async fn write(
        &mut self,
        mut output: Output,
        statement: &Statement,
        printer: &Printer<'_>,
    ) -> Result<(), Error> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(FileWriter::create(self.path, self.format, output.schema(), true)?),
        };
        while let Some(batch) = output.next().await? {
            file.write(&batch)?;
            if statement.is_run() {
                printer.console.aside(&summary(&batch));
            }
        }
        Ok(())
    }
}
