//! Every metric as a DataFusion aggregate.
//!
//! Each sort of metric has one [`State`], which serves both with and without `GROUP BY`. Partial
//! results of all three travel as one binary value for each group, made of counting records.

mod counted;
mod grouped_counts;
mod picks;
mod sums;

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray, RecordBatch};
use arrow::compute::{filter, prep_null_mask_filter};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion_common::{Result, ScalarValue, plan_err};
use datafusion_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, Documentation, EmitTo, GroupsAccumulator,
    Signature, Volatility,
};

use crate::counting::record;
use crate::metrics::{self, Definition, Metric};
use crate::missing::Placeholders;
use crate::options::Options;
use crate::values::{Kind, Value};

pub fn functions(placeholders: &Placeholders) -> impl Iterator<Item = AggregateUDF> {
    metrics::all().map(|definition| {
        AggregateUDF::from(Function {
            definition,
            placeholders: placeholders.clone(),
            signature: Signature::user_defined(Volatility::Immutable),
            documentation: definition.doc.for_datafusion(),
        })
    })
}

/// The placeholders that an aggregate goes by, if it is one of these.
pub fn placeholders_of_aggregate(function: &AggregateUDF) -> Option<&Placeholders> {
    Some(&function.inner().downcast_ref::<Function>()?.placeholders)
}

/// An accumulator of one group, with no planner needed.
pub fn accumulator(metric: &Metric) -> Box<dyn Accumulator> {
    let mut state = match metric {
        Metric::Counted(counted) => Box::new(counted::Counts::new(counted)),
        other => grouped_state(other),
    };
    state.grow(1);
    Box::new(Ungrouped(state))
}

pub fn groups_accumulator(metric: &Metric) -> Box<dyn GroupsAccumulator> {
    Box::new(Grouped { state: grouped_state(metric), metric: metric.clone(), groups: 0 })
}

fn grouped_state(metric: &Metric) -> Box<dyn State> {
    match metric {
        Metric::Sum(sum) => Box::new(sums::Sums::new(sum)),
        Metric::Pick(pick) => Box::new(picks::Picks::new(pick)),
        Metric::Counted(counted) => Box::new(grouped_counts::GroupedCounts::new(counted)),
    }
}

/// The state of some groups. Where `groups` is `None`, there is one.
trait State: Debug + Send + Sync {
    fn grow(&mut self, groups: usize);

    fn update(&mut self, values: &ArrayRef, groups: Option<&[usize]>) -> Result<()>;

    /// Takes in what [`State::save`] wrote for one group.
    fn merge(&mut self, group: usize, records: &[u8]) -> Result<()>;

    /// The records of the first `groups` groups.
    fn save(&mut self, groups: usize) -> Result<LargeBinaryArray>;

    /// The results of the first `groups` groups.
    fn finish(&mut self, groups: usize) -> Result<ArrayRef>;

    /// Forgets the first `groups` groups, and moves the others up.
    fn forget(&mut self, groups: usize) -> Result<()>;

    fn memory(&self) -> usize;
}

/// One binary value for each group, from what `write` appends.
fn save_each(groups: usize, mut write: impl FnMut(usize, &mut Vec<u8>)) -> LargeBinaryArray {
    let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
    for group in 0..groups {
        write(group, &mut bytes);
        offsets.push(bytes.len() as i64);
    }
    LargeBinaryArray::new(arrow::buffer::OffsetBuffer::new(offsets.into()), bytes.into(), None)
}

fn with_bytes<T>(value: Value, use_bytes: impl FnOnce(&[u8]) -> T) -> T {
    match value {
        Value::Key(key) => use_bytes(&key.to_be_bytes()),
        Value::Text(text) => use_bytes(text.as_bytes()),
    }
}

fn from_bytes<'a>(kind: &Kind, bytes: &'a [u8]) -> Result<Value<'a>> {
    let value = match kind.is_keyed() {
        true => bytes.try_into().ok().map(|bytes| Value::Key(u64::from_be_bytes(bytes))),
        false => str::from_utf8(bytes).ok().map(Value::Text),
    };
    value.ok_or_else(record::damaged)
}

fn for_each_record<'a>(
    mut records: &'a [u8],
    mut visit: impl FnMut(&'a [u8], u64) -> Result<()>,
) -> Result<()> {
    while !records.is_empty() {
        let (bytes, count) = record::read(&mut records).ok_or_else(record::damaged)?;
        visit(bytes, count)?;
    }
    Ok(())
}

#[derive(Debug)]
struct Ungrouped(Box<dyn State>);

impl Accumulator for Ungrouped {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.update(&values[0], None)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_binary::<i64>().iter().flatten().try_for_each(|records| self.0.merge(0, records))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&self.0.save(1)?, 0)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.0.finish(1)?, 0)
    }

    fn size(&self) -> usize {
        self.0.memory()
    }
}

struct Grouped {
    metric: Metric,
    state: Box<dyn State>,
    groups: usize,
}

impl Grouped {
    fn grow(&mut self, groups: usize) {
        self.groups = groups;
        self.state.grow(groups);
    }

    fn emit<T>(
        &mut self,
        emit_to: EmitTo,
        read: impl FnOnce(&mut dyn State, usize) -> Result<T>,
    ) -> Result<T> {
        let groups = match emit_to {
            EmitTo::All => self.groups,
            EmitTo::First(groups) => groups,
        };
        let emitted = read(self.state.as_mut(), groups)?;
        self.groups -= groups;
        match self.groups {
            0 => self.state = grouped_state(&self.metric),
            _ => self.state.forget(groups)?,
        }
        Ok(emitted)
    }
}

impl GroupsAccumulator for Grouped {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        wanted: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.grow(total);
        let Some(wanted) = wanted else {
            return self.state.update(&values[0], Some(groups));
        };
        let wanted = if wanted.null_count() > 0 { &prep_null_mask_filter(wanted) } else { wanted };
        let groups: Vec<usize> = wanted.values().set_indices().map(|row| groups[row]).collect();
        self.state.update(&filter(&values[0], wanted)?, Some(&groups))
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.grow(total);
        let mut states = states[0].as_binary::<i64>().iter().zip(groups);
        states.try_for_each(|(records, &group)| self.state.merge(group, records.unwrap_or_default()))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(self.emit(emit_to, |state, groups| state.save(groups))?)])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        self.emit(emit_to, |state, groups| state.finish(groups))
    }

    fn convert_to_state(&self, values: &[ArrayRef], wanted: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let rows: Vec<usize> = (0..values[0].len()).collect();
        let mut each_row_alone = groups_accumulator(&self.metric);
        each_row_alone.update_batch(values, &rows, wanted, rows.len())?;
        each_row_alone.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.state.memory()
    }
}

#[derive(Debug)]
struct Function {
    definition: &'static Definition,
    placeholders: Placeholders,
    signature: Signature,
    documentation: Documentation,
}

crate::same_if_same!(Function, |function| (function.definition.doc.name, &function.placeholders));

impl Function {
    fn metric(&self, call: &AccumulatorArgs) -> Result<Metric> {
        let doc = &self.definition.doc;
        if call.is_distinct {
            return plan_err!("{} does not take DISTINCT", doc.name);
        }
        let no_columns = RecordBatch::new_empty(Arc::new(Schema::empty()));
        let mut values = Vec::new();
        for option in &call.exprs[1..] {
            match option.evaluate(&no_columns) {
                Ok(ColumnarValue::Scalar(value)) => values.push(value),
                _ => return Err(Options::not_constant(doc)),
            }
        }
        let options = Options { doc, values: &values, placeholders: &self.placeholders };
        (self.definition.build)(&Kind::of(call.expr_fields[0].data_type()), &options)
    }
}

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        self.definition.doc.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Options::check_count(&self.definition.doc, types.len()).map(|()| types.to_vec())
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(self.definition.returns.data_type(&Kind::of(&types[0])))
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        // What a subquery gives for no rows: zero for most counts.
        let doc = &self.definition.doc;
        let options = Options { doc, values: &[], placeholders: &self.placeholders };
        let of_nothing = (self.definition.build)(&Kind::of(&DataType::Null), &options)
            .and_then(|metric| accumulator(&metric).evaluate());
        of_nothing
            .ok()
            .filter(|value| value.data_type() == *data_type)
            .map_or_else(|| data_type.try_into(), Ok)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format_state_name(call.name, "records"), DataType::LargeBinary, true))])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        match self.name() {
            "first_not_null" => AggregateOrderSensitivity::HardRequirement,
            _ => AggregateOrderSensitivity::Insensitive,
        }
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(accumulator(&self.metric(&call)?))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(groups_accumulator(&self.metric(&call)?))
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }
}
