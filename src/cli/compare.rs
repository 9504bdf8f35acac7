//! `assay compare`.

use std::path::Path;

use assay::{Engine, Error, Examples, Statement, Status, quoted_text};

use super::arguments::{Compare, Format, table_sql};
use super::output_file::OutputFile;
use super::printer::Printer;

/// The rows of each kind that the summary shows.
const EXAMPLES: usize = 5;

/// With `--format table`, prints the summary. With any other, prints the rows that differ.
pub async fn run(
    engine: &Engine,
    arguments: &Compare,
    printer: &Printer<'_>,
    path: Option<&Path>,
) -> Result<Status, Error> {
    let title = format!("{} against {}", arguments.left, arguments.right);
    let mut file = path.map(|path| OutputFile::new(path, &title)).transpose()?;
    let wants_all_rows = path.is_some() || printer.format != Format::Table;
    let statement = Statement::split(&sql(arguments, wants_all_rows, engine), None).pop();
    let statement = statement.ok_or_else(|| Error::new("a table's quotes do not close"))?;
    let mut output = engine.start(&statement).await?.ok_or_else(|| Error::new("those are not two tables"))?;
    let (mut examples, mut picker) = (Vec::new(), Examples::new(EXAMPLES));
    if wants_all_rows && path.is_none() {
        printer.print(&mut output, true).await?;
    }
    file.iter_mut().try_for_each(|file| file.begin(output.schema()))?;
    while let Some(batch) = output.next().await? {
        file.iter_mut().try_for_each(|file| file.write(&batch))?;
        examples.push(picker.pick(&batch)?);
    }
    let comparison = output.comparison().ok_or_else(|| Error::new("the comparison did not finish"))?;
    file.map_or(Ok(()), |file| file.finish(Some(&comparison)))?;
    if comparison.rows.differences() > 0 {
        printer.console.alert(|alert| {
            alert.add_line(&format!("{title}: {} row(s) differ", comparison.rows.differences()))
        });
    }
    if printer.format == Format::Table {
        printer.print_comparison(&comparison, output.schema(), &examples)?;
    }
    Ok(if comparison.rows.differences() == 0 { Status::Pass } else { Status::Fail })
}

fn sql(
    Compare { left, right, key, ignore, tolerance, by_position }: &Compare,
    wants_all_rows: bool,
    engine: &Engine,
) -> String {
    let list =
        |names: &[String]| names.iter().map(|name| quoted_text(name.trim())).collect::<Vec<_>>().join(", ");
    let limit = |typed: &String| {
        let (column, amount) = typed.rsplit_once('=').unwrap_or(("*", typed));
        let amount = match amount.trim() {
            percent if percent.ends_with('%') => quoted_text(percent),
            number if number.parse::<f64>().is_ok_and(f64::is_finite) => number.into(),
            span => format!("INTERVAL {}", quoted_text(span)),
        };
        format!("{}, {amount}", quoted_text(column))
    };
    let options = [
        (!key.is_empty()).then(|| format!("key => [{}]", list(key))),
        (!ignore.is_empty()).then(|| format!("ignore => [{}]", list(ignore))),
        (!tolerance.is_empty()).then(|| {
            format!(
                "tolerance => named_struct({})",
                tolerance.iter().map(limit).collect::<Vec<_>>().join(", ")
            )
        }),
        by_position.then(|| "by_position => true".into()),
        (!wants_all_rows).then(|| format!("examples => {EXAMPLES}")),
    ];
    let arguments: Vec<String> = [left, right]
        .map(|table| table_sql(table, engine))
        .into_iter()
        .chain(options.into_iter().flatten())
        .collect();
    format!("FROM compare({})", arguments.join(", "))
}
