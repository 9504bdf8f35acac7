//! Evaluates a condition on aggregates, for the table or for each group.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::{cast, filter};
use arrow::datatypes::{DataType, Field, Float64Type, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::utils::find_aggregate_exprs;
use datafusion::logical_expr::{Accumulator, EmitTo, Expr, ExprSchemable, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::LoweredAggregate;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::prelude::ident;

use super::exec::{Meter, NewMeter, same_kind};
use super::reading::show;
use super::slice::{Groups, Rows, Slice};
use super::{Reading, Shown};
use crate::plans::{Compiler, batch_of};

struct Spec {
    aggregates: Vec<LoweredAggregate>,
    /// Of the groups' keys and then the aggregates' values, which the fields below are over.
    results: SchemaRef,
    condition: Arc<dyn PhysicalExpr>,
    shown: Vec<(String, Arc<dyn PhysicalExpr>)>,
    bounds: Option<Vec<Arc<dyn PhysicalExpr>>>,
}

pub fn compile(
    condition: &Expr,
    shown: &[Shown],
    bounds: Option<&[Expr; 2]>,
    by: &[Expr],
    slice: &Slice,
    compiler: &Compiler,
) -> Result<NewMeter> {
    let calls = find_aggregate_exprs(
        [condition]
            .into_iter()
            .chain(shown.iter().map(|shown| &shown.value))
            .chain(bounds.into_iter().flatten()),
    );
    let aggregates: Vec<_> =
        calls.iter().map(|call| compiler.compile_aggregate(call, &slice.schema)).collect::<Result<_>>()?;
    if aggregates.iter().any(|call| {
        !call.aggregate.order_bys().is_empty() && call.aggregate.order_sensitivity().hard_requires()
    }) {
        return not_impl_err!("this aggregate with ORDER BY in a check; compute it in a subquery");
    }
    let inputs: Vec<&Expr> = by.iter().chain(&calls).collect();
    let field =
        |(at, input): (usize, &&Expr)| Ok(Field::new(at.to_string(), input.get_type(&slice.schema)?, true));
    let results = Arc::new(Schema::new(inputs.iter().enumerate().map(field).collect::<Result<Vec<_>>>()?));
    let results_schema = DFSchema::try_from(Arc::clone(&results))?;
    let over_results = |expr: &Expr| {
        let as_column = |part: Expr| match inputs.iter().position(|input| **input == part) {
            Some(at) => Ok(Transformed::yes(ident(at.to_string()))),
            None => Ok(Transformed::no(part)),
        };
        compiler.compile(&expr.clone().transform_down(as_column).data()?, &results_schema)
    };
    let spec = Arc::new(Spec {
        condition: over_results(condition)?,
        shown: shown
            .iter()
            .map(|shown| Ok((shown.label.clone(), over_results(&shown.value)?)))
            .collect::<Result<_>>()?,
        bounds: bounds.map(|bounds| bounds.iter().map(over_results).collect()).transpose()?,
        aggregates,
        results,
    });
    let is_grouped = slice.is_grouped();
    Ok(Box::new(move |_| {
        let states =
            spec.aggregates.iter().map(|call| State::new(call, is_grouped)).collect::<Result<_>>()?;
        Ok(Box::new(Aggregates { spec: Arc::clone(&spec), states, group_count: 0 }))
    }))
}

enum State {
    Whole(Box<dyn Accumulator>),
    Grouped(Box<dyn GroupsAccumulator>),
}

impl State {
    fn new(call: &LoweredAggregate, is_grouped: bool) -> Result<Self> {
        let aggregate = Arc::clone(&call.aggregate);
        Ok(match is_grouped {
            false => Self::Whole(aggregate.create_accumulator()?),
            true if aggregate.groups_accumulator_supported() => {
                Self::Grouped(aggregate.create_groups_accumulator()?)
            }
            true => {
                Self::Grouped(Box::new(GroupsAccumulatorAdapter::new(move || aggregate.create_accumulator())))
            }
        })
    }

    fn take(&mut self) -> Result<Vec<ArrayRef>> {
        match self {
            Self::Whole(state) => state.state()?.iter().map(ScalarValue::to_array).collect(),
            Self::Grouped(state) => state.state(EmitTo::All),
        }
    }

    /// Takes in what was taken from a later state, whose groups are `groups` here, of `count` in all.
    fn merge(&mut self, later: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        match self {
            Self::Whole(state) => state.merge_batch(later),
            Self::Grouped(state) => state.merge_batch(later, groups, count),
        }
    }

    fn add(&mut self, call: &LoweredAggregate, rows: &Rows) -> Result<()> {
        let wanted = call
            .filter
            .as_ref()
            .map(|wanted| wanted.evaluate(&rows.batch)?.into_array(rows.batch.num_rows()))
            .transpose()?;
        let wanted: Option<&BooleanArray> = wanted.as_ref().map(AsArray::as_boolean);
        let inputs = call
            .aggregate
            .expressions()
            .into_iter()
            .chain(call.aggregate.order_bys().iter().map(|order| Arc::clone(&order.expr)));
        // Only the rows that the filter keeps are evaluated, since it may guard against an error.
        let evaluate = |input: Arc<dyn PhysicalExpr>| match wanted {
            Some(wanted) => input.evaluate_selection(&rows.batch, wanted)?.into_array(wanted.len()),
            None => input.evaluate(&rows.batch)?.into_array(rows.batch.num_rows()),
        };
        let values: Vec<ArrayRef> = inputs.map(evaluate).collect::<Result<_>>()?;
        match (self, wanted) {
            (Self::Grouped(state), _) => state.update_batch(
                &values,
                rows.groups.as_deref().unwrap_or_default(),
                wanted,
                rows.group_count,
            ),
            (Self::Whole(state), None) => state.update_batch(&values),
            (Self::Whole(state), Some(wanted)) => state.update_batch(
                &values.iter().map(|values| filter(values, wanted)).collect::<Result<Vec<_>, _>>()?,
            ),
        }
    }
}

struct Aggregates {
    spec: Arc<Spec>,
    states: Vec<State>,
    group_count: usize,
}

impl Meter for Aggregates {
    fn add(&mut self, rows: &Rows) -> Result<()> {
        self.group_count = rows.group_count;
        self.states.iter_mut().zip(&self.spec.aggregates).try_for_each(|(state, call)| state.add(call, rows))
    }

    fn merge(&mut self, later: Box<dyn Meter>) -> Result<()> {
        let later = same_kind::<Self>(later)?;
        let groups: Vec<usize> = (0..later.group_count).collect();
        self.group_count = self.group_count.max(later.group_count);
        let mut pairs = self.states.iter_mut().zip(later.states).filter(|_| !groups.is_empty());
        pairs.try_for_each(|(state, mut later)| state.merge(&later.take()?, &groups, self.group_count))
    }

    #[cfg(feature = "cluster")]
    fn save(&mut self, groups: usize) -> Result<Vec<u8>> {
        let states = self.states.iter_mut().filter(|_| groups > 0);
        let saved =
            states.map(|state| crate::cluster::pack_arrays(&state.take()?).map(serde_bytes::ByteBuf::from));
        crate::cluster::pack(&saved.collect::<Result<Vec<_>>>()?)
    }

    #[cfg(feature = "cluster")]
    fn load(&mut self, saved: &[u8], groups: &[usize], count: usize) -> Result<()> {
        let mut pairs =
            self.states.iter_mut().zip(crate::cluster::unpack::<Vec<serde_bytes::ByteBuf>>(saved)?);
        pairs.try_for_each(|(state, saved)| {
            state.merge(&crate::cluster::unpack_arrays(&saved)?, groups, count)
        })
    }

    fn finish(&mut self, groups: &Groups, readings: &mut [Reading]) -> Result<()> {
        let value = |state: &mut State| match state {
            State::Whole(state) => state.evaluate()?.to_array(),
            State::Grouped(state) => state.evaluate(EmitTo::All),
        };
        let columns = groups
            .values
            .iter()
            .cloned()
            .map(Ok)
            .chain(self.states.iter_mut().map(value))
            .collect::<Result<_>>()?;
        let (spec, results) = (&self.spec, batch_of(&self.spec.results, columns, groups.count)?);
        let holds = spec.condition.evaluate(&results)?.into_array(groups.count)?;
        let values = evaluate_expressions_to_arrays(spec.shown.iter().map(|(_, value)| value), &results)?;
        let shown: Vec<Vec<String>> = values.iter().map(show).collect::<Result<_>>()?;
        let bounds = evaluate_expressions_to_arrays(spec.bounds.iter().flatten(), &results)?;
        let figures: Vec<ArrayRef> =
            values.iter().take(bounds.len().min(1)).chain(&bounds).map(as_numbers).collect::<Result<_>>()?;
        for (group, reading) in readings.iter_mut().enumerate() {
            let figure = |at: usize| {
                figures
                    .get(at)
                    .filter(|figure| figure.is_valid(group))
                    .map(|figure| figure.as_primitive::<Float64Type>().value(group))
            };
            (reading.metric, reading.min_allowed, reading.max_allowed) = (figure(0), figure(1), figure(2));
            reading.unknown = results.columns()[groups.values.len()..]
                .iter()
                .filter(|value| value.logical_nulls().is_some_and(|nulls| nulls.is_null(group)))
                .count() as u64;
            reading.holds = holds.is_valid(group).then(|| holds.as_boolean().value(group));
            let parts: Vec<String> = spec
                .shown
                .iter()
                .zip(&shown)
                .map(|((label, _), values)| format!("{label} is {}", values[group]))
                .collect();
            reading.detail = Some(parts.join(" and "));
        }
        Ok(())
    }
}

/// NULL for what is not a number.
fn as_numbers(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type().is_numeric() {
        true => cast(values, &DataType::Float64)?,
        false => arrow::array::new_null_array(&DataType::Float64, values.len()),
    })
}
