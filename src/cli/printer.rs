//! Standard output: results.

use std::io::{self, IsTerminal, Write};

use assay::arrow::array::RecordBatch;
use assay::arrow::compute::concat_batches;
use assay::arrow::datatypes::SchemaRef;
use assay::report::{Terminal, Writer, grouped};
use assay::{Comparison, Error, Output};

use super::arguments::Format;
use super::console::{Console, has_colour};

/// A longer table is printed in pages, so that it need not fit in memory.
const PAGE_ROWS: usize = 100_000;
/// The REPL shows this many rows of a query, and only counts the rest.
const REPL_ROWS: usize = 100;

pub struct Printer<'a> {
    pub format: Format,
    most_rows: usize,
    pub console: &'a Console,
}

impl<'a> Printer<'a> {
    pub fn for_scripts(format: Format, console: &'a Console) -> Self {
        Self { format, most_rows: usize::MAX, console }
    }

    pub fn for_repl(format: Format, console: &'a Console) -> Self {
        Self { format, most_rows: REPL_ROWS, console }
    }

    /// Prints the rows, and counts them. With `in_full`, even the REPL shows them all.
    pub async fn print(&self, output: &mut Output, in_full: bool) -> Result<usize, Error> {
        let Some(format) = self.format.for_programs() else {
            return self.print_table(output, if in_full { usize::MAX } else { self.most_rows }).await;
        };
        // Nothing is printed until the query has shown that it runs.
        let (mut next, mut rows) = (output.next().await?, 0);
        self.console.settle();
        let mut writer = Writer::new(Stdout::default(), format, output.schema(), true)?;
        while let Some(batch) = next.filter(|_| !writer.get_ref().is_closed) {
            self.console.settle();
            writer.write(&batch)?;
            (rows, next) = (rows + batch.num_rows(), output.next().await?);
        }
        writer.finish().map(|_| rows)
    }

    async fn print_table(&self, output: &mut Output, most_rows: usize) -> Result<usize, Error> {
        let (mut out, mut page, mut rows, mut printed) = (Stdout::default(), Vec::<RecordBatch>::new(), 0, 0);
        let most_rows =
            if output.schema().column_with_name("interval_chart").is_some() { usize::MAX } else { most_rows };
        loop {
            let batch = output.next().await?;
            if let Some(batch) = &batch {
                page.extend(
                    (rows < most_rows).then(|| batch.slice(0, batch.num_rows().min(most_rows - rows))),
                );
                rows += batch.num_rows();
            }
            let waiting = rows.min(most_rows) - printed;
            if waiting >= PAGE_ROWS || batch.is_none() && (waiting > 0 || printed == 0) {
                let rows = joined(output.schema(), &std::mem::take(&mut page))?;
                self.console.settle();
                out.write_all(terminal().render(&rows)?.as_bytes())?;
                printed += waiting;
            }
            if batch.is_none() || out.is_closed {
                break;
            }
        }
        if printed < rows && !out.is_closed {
            self.console.aside(&format!(
                "the first {printed} of {} rows; `.format csv` shows them all",
                grouped(rows as u64)
            ));
        }
        Ok(rows)
    }

    pub fn print_comparison(
        &self,
        comparison: &Comparison,
        schema: &SchemaRef,
        examples: &[RecordBatch],
    ) -> Result<(), Error> {
        self.console.settle();
        Ok(Stdout::default()
            .write_all(terminal().render_comparison(comparison, &joined(schema, examples)?)?.as_bytes())?)
    }

    /// Sets a result apart from the one before it.
    pub fn separate(&self) -> Result<(), Error> {
        Ok(Stdout::default().write_all(if self.format == Format::Table { b"\n" } else { b"" })?)
    }
}

fn joined(schema: &SchemaRef, batches: &[RecordBatch]) -> Result<RecordBatch, Error> {
    concat_batches(schema, batches).map_err(|error| Error::new(error.to_string()))
}

fn terminal() -> Terminal {
    let size = io::stdout().is_terminal().then(crossterm::terminal::size).and_then(Result::ok);
    Terminal {
        width: size.map(|(width, _)| usize::from(width)).filter(|&width| width > 0),
        colour: has_colour(&io::stdout()),
    }
}

/// A reader that has gone away, as `head` does, is not an error, and must not hide a failed check.
#[derive(Default)]
pub struct Stdout {
    is_closed: bool,
}

impl Stdout {
    fn unless_closed(&mut self, outcome: io::Result<()>) -> io::Result<()> {
        self.is_closed |= outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
        if self.is_closed {
            Ok(())
        } else {
            outcome.map_err(|error| io::Error::other(format!("cannot write the results: {error}")))
        }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unless_closed(io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.unless_closed(io::stdout().flush())
    }
}
