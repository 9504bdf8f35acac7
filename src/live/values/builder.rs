//! Makes one Arrow column of cells.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryViewBuilder, BooleanArray, ListArray, NullBufferBuilder, StringViewBuilder,
    StructArray, make_array,
};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Fields, i256};
use assay_udfs::values::is_text;
use datafusion::common::{Result, internal_err};

use super::Cell;
use super::slot::{Slot, long_units};

pub struct Builder {
    data_type: DataType,
    values: Values,
    rows: usize,
    null_rows: Vec<usize>,
}

enum Values {
    Fixed(Slot, Vec<i128>),
    LongDecimal {
        digits: u8,
        scale: u8,
        units: Vec<i256>,
    },
    /// With room to spell a value that is not text.
    Text(StringViewBuilder, String),
    Bytes(BinaryViewBuilder),
    List(FieldRef, Vec<usize>, Box<Builder>),
    Record(Fields, Vec<Builder>),
}

impl Builder {
    pub fn new(data_type: &DataType) -> Result<Self> {
        let values = match data_type {
            _ if let Some(slot) = Slot::of(data_type) => Values::Fixed(slot, Vec::new()),
            &DataType::Decimal256(digits, scale) => {
                Values::LongDecimal { digits, scale: scale as u8, units: Vec::new() }
            }
            _ if is_text(data_type) => Values::Text(StringViewBuilder::new(), String::new()),
            DataType::BinaryView => Values::Bytes(BinaryViewBuilder::new()),
            DataType::List(item) => {
                Values::List(Arc::clone(item), Vec::new(), Box::new(Self::new(item.data_type())?))
            }
            DataType::Struct(fields) => {
                let builders = fields.iter().map(|field| Self::new(field.data_type()));
                Values::Record(fields.clone(), builders.collect::<Result<_>>()?)
            }
            other => return internal_err!("no source gives {other}"),
        };
        Ok(Self { data_type: data_type.clone(), values, rows: 0, null_rows: Vec::new() })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rows
    }

    /// The bytes that the value takes, roughly. `None` if the type cannot hold it, which spoils the builder.
    #[inline(always)]
    pub fn push(&mut self, cell: &Cell) -> Option<usize> {
        let bytes = match (&mut self.values, cell) {
            (_, Cell::Null) => {
                self.push_null();
                return Some(0);
            }
            (Values::Fixed(slot, values), _) => {
                values.push(slot.hold(cell)?);
                0
            }
            (Values::Text(texts, _), Cell::Text(text)) => {
                texts.try_append_value(text).ok().map(|()| text.len())?
            }
            _ => self.push_other(cell)?,
        };
        self.rows += 1;
        Some(bytes)
    }

    fn push_other(&mut self, cell: &Cell) -> Option<usize> {
        let rows = self.len();
        match (&mut self.values, cell) {
            (Values::LongDecimal { digits, scale, units }, _) => {
                units.push(long_units(cell, *digits, *scale)?);
                Some(0)
            }
            // MySQL compares text as bytes for us, and gives it back as such.
            (Values::Text(texts, _), Cell::Bytes(bytes)) => {
                texts.try_append_value(str::from_utf8(bytes).ok()?).ok().map(|()| bytes.len())
            }
            (Values::Text(texts, spelt), _) => {
                spelt.clear();
                write!(spelt, "{cell}").ok()?;
                texts.try_append_value(&*spelt).ok().map(|()| spelt.len())
            }
            (Values::Bytes(values), Cell::Bytes(bytes)) => {
                values.try_append_value(bytes).ok().map(|()| bytes.len())
            }
            (Values::Bytes(_), _) => self.push_other(&Cell::Bytes(cell.to_string().into_bytes().into())),
            (Values::List(_, lengths, builder), Cell::List(items)) => {
                lengths.push(items.len());
                items.iter().map(|item| Some(builder.push(item)? + size_of::<i128>())).sum()
            }
            (Values::Record(fields, builders), Cell::Record(given)) => {
                let mut bytes = size_of::<i128>() * fields.len();
                for (at, (name, cell)) in given.iter().enumerate() {
                    let is_in_order = fields.get(at).is_some_and(|field| field.name() == name);
                    let builder = &mut builders[if is_in_order { at } else { fields.find(name)?.0 }];
                    bytes += (builder.len() == rows).then(|| builder.push(cell))??;
                }
                builders.iter_mut().filter(|builder| builder.len() == rows).for_each(Self::push_null);
                Some(bytes)
            }
            _ => None,
        }
    }

    pub fn push_null(&mut self) {
        self.null_rows.push(self.rows);
        self.rows += 1;
        match &mut self.values {
            Values::Fixed(_, values) => values.push(0),
            Values::LongDecimal { units, .. } => units.push(i256::ZERO),
            Values::Text(texts, _) => texts.append_null(),
            Values::Bytes(values) => values.append_null(),
            Values::List(_, lengths, _) => lengths.push(0),
            Values::Record(_, builders) => builders.iter_mut().for_each(Self::push_null),
        }
    }

    /// The column so far. The builder starts again.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        let rows = std::mem::take(&mut self.rows);
        let mut nulls = NullBufferBuilder::new_with_len(rows);
        self.null_rows.drain(..).for_each(|row| nulls.set_bit(row, false));
        let nulls = nulls.finish();
        let buffer = match &mut self.values {
            Values::Fixed(_, values) => match self.data_type.primitive_width() {
                None => {
                    let flags = values.drain(..).map(|value| value != 0).collect();
                    return Ok(Arc::new(BooleanArray::new(flags, nulls)));
                }
                Some(1) => narrowed(values, |value| value as i8),
                Some(2) => narrowed(values, |value| value as i16),
                Some(4) => narrowed(values, |value| value as i32),
                Some(8) => narrowed(values, |value| value as i64),
                Some(_) => narrowed(values, |value| value),
            },
            Values::LongDecimal { units, .. } => Buffer::from_vec(std::mem::take(units)),
            Values::Text(texts, _) => return Ok(cast(&texts.finish(), &self.data_type)?),
            Values::Bytes(values) => return Ok(Arc::new(values.finish())),
            Values::List(item, lengths, builder) => {
                let offsets = OffsetBuffer::from_lengths(lengths.drain(..));
                return Ok(Arc::new(ListArray::try_new(
                    Arc::clone(item),
                    offsets,
                    builder.finish()?,
                    nulls,
                )?));
            }
            Values::Record(fields, builders) => {
                let columns = builders.iter_mut().map(Self::finish).collect::<Result<_>>()?;
                return Ok(Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?));
            }
        };
        Ok(make_array(
            ArrayData::builder(self.data_type.clone()).len(rows).nulls(nulls).add_buffer(buffer).build()?,
        ))
    }
}

fn narrowed<T: arrow::datatypes::ArrowNativeType>(
    values: &mut Vec<i128>,
    narrow: impl Fn(i128) -> T,
) -> Buffer {
    Buffer::from_vec(values.drain(..).map(narrow).collect::<Vec<T>>())
}
