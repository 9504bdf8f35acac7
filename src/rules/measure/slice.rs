//! The rows that a `WHERE` leaves, in the groups of a `BY`. Measurements with the same two share one.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{SortColumn, filter_record_batch, lexsort_to_indices};
use arrow::datatypes::{Field, Schema};
use assay_udfs::values::spellings;
use datafusion::common::{Column, DFSchema, Result, exec_err};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::kernels;
use crate::job::lock;
use crate::limits;
use crate::plans::Compiler;
use crate::semantics::canonical;

pub struct Slice {
    /// The columns that its measurements read: only they are filtered.
    columns: Vec<usize>,
    pub schema: DFSchema,
    scope: Option<Arc<dyn PhysicalExpr>>,
    by: Vec<Arc<dyn PhysicalExpr>>,
    /// Shared by all partitions, so that a group has one number everywhere.
    groups: Option<Mutex<Box<dyn GroupValues>>>,
}

/// One batch's part of a slice.
pub struct Rows {
    pub batch: RecordBatch,
    /// Each row's group; `None` without `BY`.
    pub groups: Option<Vec<usize>>,
    /// The groups seen so far; 1 without `BY`.
    pub group_count: usize,
}

/// All the groups, once every row has been seen.
pub struct Groups {
    pub count: usize,
    pub values: Vec<ArrayRef>,
    /// Each group's number and key, in the order of the keys.
    pub in_order: Vec<(usize, Option<String>)>,
}

impl Slice {
    pub fn new<'a>(
        scope: Option<&Expr>,
        by: &[Expr],
        read: impl Iterator<Item = &'a Column>,
        compiler: &Compiler,
    ) -> Result<Self> {
        let by_columns: Vec<&Column> = by.iter().flat_map(Expr::column_refs).collect();
        let place = |column: &Column| compiler.schema.index_of_column(column);
        let mut columns: Vec<usize> =
            read.map(place).chain(by_columns.into_iter().map(place)).collect::<Result<_>>()?;
        columns.sort_unstable();
        columns.dedup();
        let fields = columns
            .iter()
            .map(|&at| compiler.schema.qualified_field(at))
            .map(|(table, field)| (table.cloned(), Arc::clone(field)));
        let schema = DFSchema::new_with_metadata(fields.collect(), Default::default())?;
        let by: Vec<_> = by
            .iter()
            .map(|part| compiler.compile(&canonical(part.clone(), &schema), &schema))
            .collect::<Result<_>>()?;
        let field =
            |part: &Arc<dyn PhysicalExpr>| Ok(Field::new("", part.data_type(schema.as_arrow())?, true));
        let key = Arc::new(Schema::new(by.iter().map(field).collect::<Result<Vec<_>>>()?));
        Ok(Self {
            scope: scope.map(|scope| kernels::compile(scope, compiler.schema, compiler)).transpose()?,
            groups: (!by.is_empty())
                .then(|| new_group_values(key, &GroupOrdering::None).map(Mutex::new))
                .transpose()?,
            columns,
            schema,
            by,
        })
    }

    pub fn is_grouped(&self) -> bool {
        self.groups.is_some()
    }

    pub fn rows(&self, all: &RecordBatch) -> Result<Rows> {
        let mut batch = all.project(&self.columns)?;
        if let Some(scope) = &self.scope {
            batch =
                filter_record_batch(&batch, scope.evaluate(all)?.into_array(all.num_rows())?.as_boolean())?;
        }
        if !self.is_grouped() {
            return Ok(Rows { batch, groups: None, group_count: 1 });
        }
        let (groups, group_count) = self.number(&evaluate_expressions_to_arrays(&self.by, &batch)?)?;
        Ok(Rows { batch, groups: Some(groups), group_count })
    }

    /// The group of each key, and how many groups there are so far.
    pub fn number(&self, key: &[ArrayRef]) -> Result<(Vec<usize>, usize)> {
        let Some(known) = &self.groups else { return Ok((vec![0], 1)) };
        let mut groups = Vec::new();
        let mut known = lock(known);
        if !key.is_empty() {
            known.intern(key, &mut groups)?;
        }
        if known.len() > limits::GROUPS {
            return exec_err!(
                "BY makes more than {} groups, and each would be a row of results",
                limits::GROUPS
            );
        }
        Ok((groups, known.len()))
    }

    pub fn finish(&self) -> Result<Groups> {
        let Some(mut known) = self.groups.as_ref().map(lock) else {
            return Ok(Groups { count: 1, values: Vec::new(), in_order: vec![(0, None)] });
        };
        let count = known.len();
        if count == 0 {
            return Ok(Groups { count, values: Vec::new(), in_order: Vec::new() });
        }
        let values = known.emit(datafusion::logical_expr::EmitTo::All)?;
        known.clear_shrink(0);
        let spelt: Vec<_> = values.iter().map(spellings).collect::<Result<_>>()?;
        let key = |group: usize| {
            spelt.iter().map(|part| part[group].as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join(", ")
        };
        let order = lexsort_to_indices(
            &values
                .iter()
                .map(|values| SortColumn { values: Arc::clone(values), options: None })
                .collect::<Vec<_>>(),
            None,
        )?;
        let in_order =
            order.values().iter().map(|&group| (group as usize, Some(key(group as usize)))).collect();
        Ok(Groups { count, values, in_order })
    }
}
