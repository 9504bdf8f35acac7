//! JSON as one record a line, as records one after another, or as one array of records.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{Field, Fields, Schema};
use datafusion::common::{Result, exec_err};
use jiter::{Jiter, JiterErrorType, JsonErrorType, Peek};

use super::decode::{Text, decode};
use super::evidence::Rules;
use super::json_shape::{Builder, Fault, Plan, Shape, fields, parser};
use super::line_field;
use super::pieces::{self, PIECE_BYTES, Piece, Stop, Surveyed, Surveyor, changed};
use crate::job::Job;
use crate::limits;
use crate::plans::batch_of;
use crate::sources::content::Content;
use crate::sources::{DataFile, ReadOptions, each_file};

/// The one column of records that are not objects.
const VALUE_COLUMN: &str = "value";
const OPENING_BYTES: u64 = 64 << 10;

pub fn open(contents: &[Content], options: &ReadOptions, job: &Job) -> Result<Vec<Arc<dyn DataFile>>> {
    let mut rules = Rules::new(options);
    (rules.decimal, rules.numbers_are_marked) = (Some(b'.'), true);
    let mut surveys =
        each_file(contents, |content| survey(decode(content, options.encoding, job)?, &rules, job))?;
    let mut shape = Shape::default();
    surveys.iter_mut().for_each(|(_, _, found)| shape.merge(std::mem::take(found)));
    if shape.leaves() > limits::COLUMNS {
        return exec_err!(
            "the records have {} different fields, and the limit is {}",
            shape.leaves(),
            limits::COLUMNS
        );
    }
    let (plan, rules) = (Arc::new(shape.settle("", &rules, job)), Arc::new(rules));
    let mut fields = match plan.as_ref() {
        Plan::Object(members) => fields(members).to_vec(),
        _ if surveys.iter().all(|(_, pieces, _)| pieces.is_empty()) => Vec::new(),
        other => vec![Arc::new(Field::new(VALUE_COLUMN, other.data_type(), true))],
    };
    let line_column = options.origin.then_some(fields.len());
    fields.extend(line_column.map(|_| Arc::new(line_field())));
    let fields = Fields::from(fields);
    let file = |(text, pieces, _)| {
        Arc::new(JsonFile {
            text,
            pieces,
            fields: fields.clone(),
            line_column,
            plan: Arc::clone(&plan),
            rules: Arc::clone(&rules),
        }) as _
    };
    Ok(surveys.into_iter().map(file).collect())
}

fn survey(mut text: Text, rules: &Rules, job: &Job) -> Result<(Text, Vec<Piece>, Shape)> {
    let opening = text.content.read(text.start..text.start + OPENING_BYTES)?;
    let mut skipped = opening.len() - opening.trim_ascii_start().len();
    let is_array = opening.get(skipped) == Some(&b'[') && !is_array_a_line(&opening);
    skipped += usize::from(is_array);
    text.start += skipped as u64;
    let (mut shape, mut is_closed) = (Shape::default(), false);
    let keep = |(found, closes): (Shape, bool)| {
        shape.merge(found);
        is_closed |= closes;
    };
    let first_line = 1 + pieces::count_lines(&opening[..skipped]);
    let pieces =
        pieces::survey(&text, first_line, PIECE_BYTES, &JsonSurveyor { rules, is_array }, job, keep)?;
    if is_array && !is_closed {
        return exec_err!("the file ends before its array is closed");
    }
    Ok((text, pieces, shape))
}

/// Whether the text has an array on each line, which makes each array a record.
fn is_array_a_line(opening: &[u8]) -> bool {
    let mut json = Jiter::new(opening).with_allow_inf_nan();
    json.next_skip().is_ok() && json.peek().is_ok_and(|next| next == Peek::Array)
}

/// The start of the next record, past spaces and commas.
#[inline]
fn next_record(bytes: &[u8], from: usize) -> usize {
    from + bytes[from..].iter().take_while(|byte| byte.is_ascii_whitespace() || **byte == b',').count()
}

struct JsonSurveyor<'a> {
    rules: &'a Rules,
    is_array: bool,
}

impl Surveyor for JsonSurveyor<'_> {
    /// With whether the piece closes the array.
    type Found = (Shape, bool);

    fn guess_start(&self, bytes: &[u8]) -> Option<usize> {
        let follows_a_record = |&at: &usize| {
            let before = bytes[..at].trim_ascii_end();
            let has_new_line = bytes[before.len()..at].contains(&b'\n');
            match self.is_array {
                true => {
                    before.strip_suffix(b",").is_some_and(|before| before.trim_ascii_end().ends_with(b"}"))
                }
                false => has_new_line && (before.is_empty() || before.ends_with(b"}")),
            }
        };
        memchr::memchr_iter(b'{', bytes).find(follows_a_record)
    }

    fn survey(&self, text: &str, stop: usize, is_last: bool) -> Result<Surveyed<Self::Found>, Stop> {
        let (mut shape, mut rows, mut at) = (Shape::default(), 0, next_record(text.as_bytes(), 0));
        while at < stop {
            let rest = &text[at..];
            if let Some(after) = rest.strip_prefix(']').filter(|_| self.is_array) {
                return match after.trim_ascii_start().len() {
                    0 if is_last => Ok(Surveyed { found: (shape, true), rows, end: text.len() }),
                    0 => Err(Stop::Unfinished(at)),
                    left => Err(Stop::Fault(text.len() - left, "there is more text after the array".into())),
                };
            }
            let mut json = parser(rest);
            let outcome = json
                .peek()
                .map_err(Fault::from)
                .and_then(|next| shape.add(&mut json, next, rest, self.rules, 0));
            let end = at + json.current_index();
            match outcome {
                // A number at the very end may have more digits to come.
                Ok(()) if end < text.len() || is_last => {}
                Ok(()) => return Err(Stop::Unfinished(at)),
                Err(Fault::Syntax(error)) if is_cut_short(&error.error_type) && !is_last => {
                    return Err(Stop::Unfinished(at));
                }
                Err(Fault::Syntax(error)) if is_cut_short(&error.error_type) => {
                    return Err(Stop::Fault(at, "the file ends inside the record that starts here".into()));
                }
                Err(Fault::Syntax(error)) => {
                    return Err(Stop::Fault(
                        (at + error.index).min(text.len()),
                        format!("this is not JSON: {}", error.error_type),
                    ));
                }
                Err(Fault::Other(fault)) => return Err(Stop::Fault(end, fault)),
            }
            (at, rows) = (next_record(text.as_bytes(), end), rows + 1);
        }
        Ok(Surveyed { found: (shape, false), rows, end: at })
    }
}

fn is_cut_short(error: &JiterErrorType) -> bool {
    use JsonErrorType::*;
    matches!(
        error,
        JiterErrorType::JsonError(
            EofWhileParsingList | EofWhileParsingObject | EofWhileParsingString | EofWhileParsingValue
        )
    )
}

#[derive(Debug, Clone)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct JsonFile {
    text: Text,
    pieces: Vec<Piece>,
    fields: Fields,
    line_column: Option<usize>,
    plan: Arc<Plan>,
    rules: Arc<Rules>,
}

impl JsonFile {
    #[cfg(feature = "cluster")]
    pub fn reading(mut self, content: Content) -> Self {
        self.text.content = content;
        self
    }

    fn convert(&self, piece: &Piece, wanted: &[usize]) -> Result<RecordBatch> {
        let bytes = pieces::read(&self.text, piece)?;
        let text = pieces::as_utf8(&bytes, true).map_err(changed)?;
        let plan = match self.plan.as_ref() {
            Plan::Object(members) => {
                let members = wanted.iter().filter_map(|&column| members.get_index(column));
                Plan::Object(members.map(|(name, plan)| (name.clone(), plan.clone())).collect())
            }
            whole => whole.clone(),
        };
        let (mut builder, mut starts, mut at) =
            (Builder::new(&plan, &self.rules, piece.rows as usize), Vec::new(), 0);
        for _ in 0..piece.rows {
            at = next_record(&bytes, at);
            starts.push(at);
            let mut json = parser(&text[at..]);
            let next = json.peek().map_err(changed)?;
            builder.push(&mut json, next, &text[at..])?;
            at += json.current_index();
        }
        let records = builder.finish()?;
        let mut arrays = match plan {
            Plan::Object(_) => records.as_struct().columns().to_vec(),
            _ => wanted.contains(&0).then_some(records).into_iter().collect(),
        };
        if self.line_column.is_some_and(|column| wanted.contains(&column)) {
            arrays.push(Arc::new(Int64Array::from(pieces::line_numbers(text, piece, &starts))));
        }
        batch_of(&Arc::new(Schema::new(self.fields.clone()).project(wanted)?), arrays, starts.len())
    }
}

impl DataFile for JsonFile {
    #[cfg(feature = "cluster")]
    fn recipe(&self, pieces: &[usize]) -> Option<crate::sources::cluster::Recipe> {
        use crate::sources::cluster::{Reader, Recipe};
        let own =
            Self { pieces: pieces.iter().map(|&piece| self.pieces[piece].clone()).collect(), ..self.clone() };
        Recipe::new(&self.text.content, Reader::Json(Box::new(own)), 0..pieces.len())
    }

    super::pieces_of_text!();

    fn has_bare_values(&self) -> bool {
        !matches!(*self.plan, Plan::Object(_))
    }
}
