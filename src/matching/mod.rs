//! `match_records`: groups of duplicates, with no labels to learn from.
//!
//!     records ──► candidates ──► model ──► groups
//!
//! `records` numbers the cleaned values; `candidates` finds the pairs worth comparing; `similarity` compares them;
//! `model` weighs the evidence; and `groups` joins the matches. `exec` is the operator.

mod candidates;
mod exec;
mod groups;
mod model;
mod records;
mod role;
mod similarity;

use std::fmt;
use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::{DataType, Field, Schema};
use assay_udfs::Placeholders;
use datafusion::common::{DFSchema, DFSchemaRef, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, expr_vec_fmt};
use datafusion::physical_plan::ExecutionPlan;

use crate::arguments::Arguments;
use crate::error::{Explained, suggest};
use crate::plans::{Compiler, Plannable};
use crate::words::same_but_for_case;
use role::Role;

const MOST_FIELDS: usize = 64;

fn added_fields() -> [Field; 3] {
    [
        Field::new("match_group", DataType::Int64, false),
        Field::new("match_score", DataType::Float64, true),
        Field::new("is_master", DataType::Boolean, false),
    ]
}

/// The options of one call.
pub struct MatchOptions {
    fields: Vec<String>,
    block_by: Vec<String>,
    weights: Vec<(String, f64)>,
    threshold: f64,
    placeholders: Placeholders,
}

impl MatchOptions {
    pub fn new(mut given: Arguments, placeholders: &Placeholders) -> Result<Self> {
        let number = |value: &ScalarValue| match value.cast_to(&DataType::Float64) {
            Ok(ScalarValue::Float64(number)) if value.data_type().is_numeric() => number,
            _ => None,
        };
        let weights = |value: &ScalarValue| {
            let ScalarValue::Struct(weights) = value else { return None };
            let weight = |(field, column): (&Arc<Field>, &Arc<dyn Array>)| {
                let weight = number(&ScalarValue::try_from_array(column, 0).ok()?)?;
                (0.0..=100.0).contains(&weight).then(|| (field.name().clone(), weight))
            };
            weights.fields().iter().zip(weights.columns()).map(weight).collect()
        };
        let threshold = |value: &ScalarValue| number(value).filter(|&chance| chance > 0.0 && chance <= 1.0);
        let options = Self {
            fields: given.texts("fields")?.unwrap_or_default(),
            block_by: given.texts("block_by")?.unwrap_or_default(),
            weights: given
                .take("weights", "numbers from 0 to 100 by field, as in {name: 2}", weights)?
                .unwrap_or_default(),
            threshold: given.take("threshold", "above 0, and at most 1", threshold)?.unwrap_or(0.5),
            placeholders: placeholders.clone(),
        };
        given.finish()?;
        let is_field = |name: &String| options.fields.iter().any(|field| same_but_for_case(field, name));
        match options.weights.iter().find(|(name, _)| !is_field(name)) {
            _ if !(1..=MOST_FIELDS).contains(&options.fields.len()) => {
                plan_err!(
                    "match_records needs 1 to {MOST_FIELDS} fields, as in fields => ['name', 'address']"
                )
            }
            Some((name, _)) => plan_err!("`{name}` has a weight, but is not among the fields"),
            None => Ok(options),
        }
    }

    pub fn plan(&self, table: LogicalPlan) -> Result<LogicalPlan> {
        let names: Vec<&String> = table.schema().fields().iter().map(|field| field.name()).collect();
        if let Some(added) = added_fields().iter().find(|added| names.contains(&added.name())) {
            return plan_err!("the table has a column `{}` already", added.name());
        }
        let column = |wanted: &String| {
            let in_any_case = || names.iter().position(|name| same_but_for_case(name, wanted));
            let place =
                names.iter().position(|name| *name == wanted).or_else(in_any_case).ok_or_else(|| {
                    plan_datafusion_err!("there is no column `{wanted}`")
                        .help(suggest(wanted, "columns", &names))
                })?;
            Ok(Expr::Column(table.schema().qualified_field(place).into()))
        };
        let (mut fields, mut ways) = (Vec::new(), Vec::new());
        for name in &self.fields {
            let weight =
                self.weights.iter().find(|(own, _)| same_but_for_case(own, name)).map_or(1.0, |own| own.1);
            if let Some(field) = Some(column(name)?).filter(|field| !fields.contains(field)) {
                fields.push(field);
                ways.push(Way { weight: (weight as f32).to_bits(), role: Role::of(name) });
            }
        }
        // Then it is addresses that are being matched.
        if ways.iter().all(|way| way.role == Role::Place) {
            ways.iter_mut().for_each(|way| way.role = Role::Other);
        }
        let block_by = self.block_by.iter().map(column).collect::<Result<_>>()?;
        let (threshold, placeholders) = (self.threshold.to_bits(), self.placeholders.clone());
        Match { fields, ways, block_by, threshold, placeholders }.over(vec![table])
    }
}

/// Numbers are kept as their bits, since a node must be `Eq`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Match {
    fields: Vec<Expr>,
    ways: Vec<Way>,
    block_by: Vec<Expr>,
    threshold: u64,
    placeholders: Placeholders,
}

/// How one field counts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Way {
    weight: u32,
    role: Role,
}

impl Plannable for Match {
    const NAME: &'static str = "Match";

    fn schema(&self, inputs: &[LogicalPlan]) -> Result<DFSchemaRef> {
        Ok(Arc::new(inputs[0].schema().join(&DFSchema::try_from(Schema::new(added_fields().to_vec()))?)?))
    }

    fn expressions(&mut self) -> Vec<&mut Expr> {
        self.fields.iter_mut().chain(&mut self.block_by).collect()
    }

    fn needs(&self, outputs: &[usize], input_width: usize) -> Vec<usize> {
        outputs.iter().copied().filter(|&column| column < input_width).collect()
    }

    fn explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "fields=[{}], block_by=[{}]", expr_vec_fmt!(self.fields), expr_vec_fmt!(self.block_by))
    }

    fn plan(&self, inputs: &[Arc<dyn ExecutionPlan>], compiler: &Compiler) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(exec::MatchExec::new(&inputs[0], self, compiler)?))
    }
}
