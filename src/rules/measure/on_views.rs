//! `length(x)` and `x LIKE '%word%'`, worked on whole buffers of text and not value by value.

use std::fmt;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ByteView, Int32Array, MAX_INLINE_VIEW_LEN, RecordBatch,
    StringViewArray,
};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema};
use assay_udfs::values::is_ascii;
use datafusion::common::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{LikeExpr, Literal};
use datafusion::physical_plan::PhysicalExpr;
use memchr::memmem::Finder;

type Physical = Arc<dyn PhysicalExpr>;

/// How far past a value one search goes, in the hope that the next values lie there.
const SEARCH_AHEAD: usize = 2048;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Operation {
    Length,
    Contains { word: String, negated: bool },
}

#[derive(Debug, Eq)]
pub struct OnViews {
    text: Physical,
    operation: Operation,
}

impl OnViews {
    pub fn of(expr: &Physical, schema: &Schema) -> Result<Option<Physical>> {
        let (text, operation) =
            match (expr.downcast_ref::<ScalarFunctionExpr>(), expr.downcast_ref::<LikeExpr>()) {
                (Some(call), _) if call.name() == "character_length" => (&call.args()[0], Operation::Length),
                (_, Some(like)) if let Some(word) = word_to_find(like) => {
                    (like.expr(), Operation::Contains { word: word.into(), negated: like.negated() })
                }
                _ => return Ok(None),
            };
        Ok((text.data_type(schema)? == DataType::Utf8View)
            .then(|| Arc::new(Self { text: Arc::clone(text), operation }) as _))
    }
}

fn word_to_find(like: &LikeExpr) -> Option<&str> {
    let pattern = like.pattern().downcast_ref::<Literal>()?.value().try_as_str()??;
    let word = pattern.strip_prefix('%')?.strip_suffix('%')?;
    (!like.case_insensitive() && !word.is_empty() && !word.contains(['%', '_', '\\'])).then_some(word)
}

fn lengths(values: &ArrayRef) -> Int32Array {
    let texts = values.as_string_view();
    match is_ascii(values) {
        true => {
            Int32Array::new(texts.views().iter().map(|&view| view as i32).collect(), texts.nulls().cloned())
        }
        false => Int32Array::from_unary(texts, |text| text.chars().count() as i32),
    }
}

/// Values that were read from a file lie one after another, so one search clears many of them.
fn contains(texts: &StringViewArray, word: &str) -> BooleanBuffer {
    let (finder, views) = (Finder::new(word), texts.views());
    // No match lies wholly within this range of this buffer.
    let (mut clear_buffer, mut clear) = (u32::MAX, 0..0);
    let mut previous_end = 0;
    BooleanBuffer::collect_bool(views.len(), |row| {
        let view = ByteView::from(views[row]);
        if view.length <= MAX_INLINE_VIEW_LEN {
            return views[row].to_le_bytes()[4..].contains(&word.as_bytes()[0])
                && texts.value(row).contains(word);
        }
        let (start, end) = (view.offset as usize, view.offset as usize + view.length as usize);
        let follows = start.wrapping_sub(std::mem::replace(&mut previous_end, end)) < SEARCH_AHEAD;
        if view.buffer_index == clear_buffer && clear.start <= start && end <= clear.end {
            return false;
        }
        let buffer = &texts.data_buffers()[view.buffer_index as usize];
        let reach = if follows { (end + SEARCH_AHEAD).min(buffer.len()) } else { end };
        let match_end = finder.find(&buffer[start..reach]).map(|at| start + at + word.len());
        (clear_buffer, clear) = (view.buffer_index, start..match_end.map_or(reach, |end| end - 1));
        match_end.is_some_and(|match_end| match_end <= end)
    })
}

impl PartialEq for OnViews {
    fn eq(&self, other: &Self) -> bool {
        self.text.eq(&other.text) && self.operation == other.operation
    }
}

impl std::hash::Hash for OnViews {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (&self.text, &self.operation).hash(state);
    }
}

impl fmt::Display for OnViews {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?} of {}", self.operation, self.text)
    }
}

impl PhysicalExpr for OnViews {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(if self.operation == Operation::Length { DataType::Int32 } else { DataType::Boolean })
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        self.text.nullable(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let values = self.text.evaluate(batch)?.into_array(batch.num_rows())?;
        Ok(ColumnarValue::Array(match &self.operation {
            Operation::Length => Arc::new(lengths(&values)),
            Operation::Contains { word, negated } => {
                let found = contains(values.as_string_view(), word);
                Arc::new(BooleanArray::new(if *negated { !&found } else { found }, values.nulls().cloned()))
            }
        }))
    }

    fn children(&self) -> Vec<&Physical> {
        vec![&self.text]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Physical>) -> Result<Physical> {
        Ok(Arc::new(Self { text: Arc::clone(&children[0]), operation: self.operation.clone() }))
    }

    fn fmt_sql(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
