//! Rows as JSON, with nulls written out.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch, StringArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use assay_udfs::values::as_text;
use datafusion::common::Result;

pub fn for_each_row(batch: &RecordBatch, mut visit: impl FnMut(&[u8])) -> Result<()> {
    for_each_value(&StructArray::from(batch.clone()), |row| visit(row.unwrap_or_default()))
}

/// Each value as JSON text.
pub fn as_texts(values: &ArrayRef) -> Result<StringArray> {
    let mut texts = Vec::with_capacity(values.len());
    for_each_value(values, |value| {
        texts.push(value.map(|value| String::from_utf8_lossy(value).into_owned()))
    })?;
    Ok(texts.into())
}

fn for_each_value(values: &dyn Array, mut visit: impl FnMut(Option<&[u8]>)) -> Result<()> {
    let field = Arc::new(Field::new("", values.data_type().clone(), true));
    let options =
        EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Lossless));
    let (mut encoder, mut bytes) = (make_encoder(&field, values, &options)?, Vec::new());
    for row in 0..values.len() {
        bytes.clear();
        visit((!encoder.is_null(row)).then(|| {
            encoder.encode(row, &mut bytes);
            &bytes[..]
        }));
    }
    Ok(())
}

/// Arrow would write NaN and the infinities as `null`, write an error in place of an infinite date,
/// and refuse a map whose keys are not text.
#[derive(Debug)]
struct Lossless;

impl EncoderFactory for Lossless {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        values: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let floats: Option<Float64Array> = values
            .data_type()
            .is_floating()
            .then(|| cast(values, &DataType::Float64))
            .transpose()?
            .map(|floats| floats.as_primitive::<Float64Type>().clone());
        let has_odd_floats =
            floats.as_ref().is_some_and(|floats| floats.iter().flatten().any(|float| !float.is_finite()));
        let has_odd_keys =
            values.as_map_opt().is_some_and(|map| !assay_udfs::values::is_text(map.key_type()));
        let is_time = matches!(values.data_type(), DataType::Date32 | DataType::Timestamp(..));
        if !has_odd_floats && !has_odd_keys && !is_time {
            return Ok(None);
        }
        let texts =
            cast(&as_text(&values.slice(0, values.len()))?, &DataType::Utf8)?.as_string::<i32>().clone();
        Ok(Some(NullableEncoder::new(Box::new(Spelt { texts, floats }), values.logical_nulls())))
    }
}

/// Writes a value's spelling as a string, unless it is a finite float.
struct Spelt {
    texts: StringArray,
    floats: Option<Float64Array>,
}

impl Encoder for Spelt {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match self.floats.as_ref().is_some_and(|floats| floats.value(row).is_finite()) {
            true => out.extend(self.texts.value(row).bytes()),
            false => out.extend(serde_json::Value::from(self.texts.value(row)).to_string().bytes()),
        }
    }
}
