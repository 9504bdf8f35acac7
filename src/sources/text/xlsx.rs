//! A sheet of a workbook as CSV, so that titles, headers and types are found in one way.

use std::fmt::Write as _;
use std::io::{BufReader, Write};

use calamine::{DataRef, Reader as _, SheetType, SheetVisible, Xlsx, XlsxError};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};

use super::decode::Text;
use crate::error::{Explained, suggest};
use crate::job::Job;
use crate::sources::ReadOptions;
use crate::sources::content::{Content, ContentWriter, Reader};
use crate::sources::options::Sheet;
use crate::words::same_but_for_case;

type Workbook = Xlsx<BufReader<Reader>>;

pub fn as_csv(content: &Content, options: &ReadOptions, job: &Job) -> Result<Text> {
    let mut workbook = Workbook::new(BufReader::new(content.open()?)).map_err(damaged)?;
    let sheet = choose_sheet(&mut workbook, content.name(), options.sheet.as_ref(), job)?;
    // A sheet's stated size is often wrong, so its true width is known only at its end.
    let (mut unpadded, mut shapes) = (ContentWriter::new(job), Vec::<RowShape>::new());
    let (mut cells, mut text) = (workbook.worksheet_cells_reader(&sheet).map_err(damaged)?, String::new());
    let mut unworked = 0;
    while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
        let (row, column) = (cell.pos.0 as usize, cell.pos.1 as usize);
        if matches!(cell.value, DataRef::Empty) {
            unworked += usize::from(cell.formula.is_some());
            continue;
        }
        if row >= 1 << 20
            || column >= 1 << 14
            || row + 1 < shapes.len()
            || shapes.get(row).is_some_and(|shape| column <= shape.commas)
        {
            return exec_err!("the cells of sheet '{sheet}' are out of order, at row {}", row + 1);
        }
        shapes.resize(row + 1, RowShape::default());
        text.clear();
        text.extend(std::iter::repeat_n(',', column - shapes[row].commas));
        spell(&cell.value, &mut text)?;
        unpadded.write_all(text.as_bytes())?;
        shapes[row] = RowShape { commas: column, bytes: shapes[row].bytes + text.len() as u64 };
    }
    if unworked > 0 {
        job.notice(format!(
            "'{}': {unworked} formula(s) have no saved value, and are read as NULL; save it again from a spreadsheet",
            content.name()
        ));
    }
    let commas = ",".repeat(shapes.iter().map(|shape| shape.commas).max().unwrap_or(0));
    let (mut input, mut output) =
        (BufReader::with_capacity(1 << 20, unpadded.finish("")?.open()?), ContentWriter::new(job));
    for shape in shapes {
        if std::io::copy(&mut std::io::Read::take(&mut input, shape.bytes), &mut output)? > 0 {
            output.write_all(&commas.as_bytes()[shape.commas..])?;
        }
        output.write_all(b"\n")?;
    }
    Ok(Text { content: output.finish(content.name())?, start: 0 })
}

#[derive(Clone, Default)]
struct RowShape {
    commas: usize,
    bytes: u64,
}

fn damaged(error: XlsxError) -> DataFusionError {
    exec_datafusion_err!("it is damaged, or is not an xlsx workbook ({error})")
}

fn choose_sheet(workbook: &mut Workbook, file: &str, given: Option<&Sheet>, job: &Job) -> Result<String> {
    let names = workbook.sheet_names();
    match given {
        Some(Sheet::Named(name)) => {
            names.iter().find(|known| same_but_for_case(known, name)).cloned().ok_or_else(|| {
                exec_datafusion_err!("it has no sheet '{name}'").help(suggest(name, "sheets", &names))
            })
        }
        Some(Sheet::Numbered(number)) => names
            .get(number - 1)
            .cloned()
            .ok_or_else(|| exec_datafusion_err!("it has only {} sheet(s)", names.len())),
        None => {
            let sheets = workbook
                .sheets_metadata()
                .iter()
                .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
            let mut filled: Vec<String> = sheets.map(|sheet| sheet.name.clone()).collect();
            if filled.len() > 1 {
                filled.retain(|name| has_values(workbook, name).unwrap_or(true));
            }
            let Some((first, others)) = filled.split_first() else {
                return exec_err!("it has no sheet with any values");
            };
            if !others.is_empty() {
                job.notice(format!(
                    "'{file}': read the sheet '{first}'; for '{}', say read_xlsx(path, sheet => name)",
                    others.join("' or '")
                ));
            }
            Ok(first.clone())
        }
    }
}

fn has_values(workbook: &mut Workbook, sheet: &str) -> Result<bool, XlsxError> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    while let Some(cell) = cells.next_cell()? {
        if !matches!(cell.get_value(), DataRef::Empty) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn spell(value: &DataRef, out: &mut String) -> std::fmt::Result {
    let mut quoted = |text: &str| write!(out, "\"{}\"", text.replace('"', "\"\""));
    match value {
        DataRef::Empty => Ok(()),
        DataRef::SharedString(text) => quoted(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => quoted(text),
        DataRef::Int(number) => write!(out, "{number}"),
        DataRef::Float(number) if number.abs() >= 1e18 => write!(out, "{number:.16e}"),
        DataRef::Float(number) => write!(out, "{number}"),
        DataRef::Bool(flag) => write!(out, "{flag}"),
        DataRef::Error(error) => write!(out, "{error}"),
        // A time of day or a duration, in days.
        DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let (sign, seconds) =
                (if time.as_f64() < 0.0 { "-" } else { "" }, time.as_f64().abs() * 86_400.0);
            let millis = (seconds * 1000.0).round() as u64;
            write!(
                out,
                "{sign}{:02}:{:02}:{:02}",
                millis / 3_600_000,
                millis / 60_000 % 60,
                millis / 1000 % 60
            )?;
            if millis.is_multiple_of(1000) { Ok(()) } else { write!(out, ".{:03}", millis % 1000) }
        }
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, 0) => write!(out, "{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, milli) => {
                write!(out, "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{milli:03}")
            }
        },
    }
}
