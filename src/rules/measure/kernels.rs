//! Faster ways to evaluate parts of a condition. None changes a result.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use assay_udfs::values::Repeats;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{ColumnarValue, Expr};
use datafusion::physical_expr::expressions::{Column, IsNotNullExpr, IsNullExpr};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::PhysicalExpr;

use super::on_views::OnViews;
use crate::plans::Compiler;

type Physical = Arc<dyn PhysicalExpr>;

pub fn compile(condition: &Expr, schema: &DFSchema, compiler: &Compiler) -> Result<Physical> {
    let condition = compiler.compile(condition, schema)?;
    let on_views = |part: Physical| {
        Ok(OnViews::of(&part, schema.as_arrow())?.map_or(Transformed::no(part), Transformed::yes))
    };
    let per_value = |part: Physical| match PerValue::of(&part, schema.as_arrow())? {
        Some(faster) => Ok(Transformed::new(Arc::new(faster) as Physical, true, TreeNodeRecursion::Jump)),
        None => Ok(Transformed::no(part)),
    };
    condition.transform_up(on_views).data()?.transform_down(per_value).data()
}

/// A test of one text column, evaluated once for each different value where a batch has few.
#[derive(Debug, Eq)]
struct PerValue {
    column: Physical,
    /// Over a batch of just that column.
    test: Physical,
    schema: SchemaRef,
}

impl PerValue {
    fn of(test: &Physical, schema: &Schema) -> Result<Option<Self>> {
        let columns: Vec<Column> = collect_columns(test).into_iter().collect();
        let is_cheap = test.is::<IsNullExpr>() || test.is::<IsNotNullExpr>();
        let [column] = &columns[..] else { return Ok(None) };
        let is_test_of_text = *schema.field(column.index()).data_type() == DataType::Utf8View
            && test.data_type(schema)? == DataType::Boolean;
        if !is_test_of_text || is_cheap || is_volatile(test) {
            return Ok(None);
        }
        let to_first = |part: Physical| match part.is::<Column>() {
            true => Ok(Transformed::yes(Arc::new(Column::new(column.name(), 0)) as Physical)),
            false => Ok(Transformed::no(part)),
        };
        let test = Arc::clone(test).transform_up(to_first).data()?;
        Ok(Some(Self {
            column: Arc::new(column.clone()),
            test,
            schema: Arc::new(schema.project(&[column.index()])?),
        }))
    }

    fn run(&self, values: &ArrayRef) -> Result<ArrayRef> {
        self.test
            .evaluate(&RecordBatch::try_new(Arc::clone(&self.schema), vec![Arc::clone(values)])?)?
            .into_array(values.len())
    }
}

impl PartialEq for PerValue {
    fn eq(&self, other: &Self) -> bool {
        self.column.eq(&other.column) && self.test.eq(&other.test)
    }
}

impl std::hash::Hash for PerValue {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.test.hash(state);
    }
}

impl fmt::Display for PerValue {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "per_value({})", self.test)
    }
}

impl PhysicalExpr for PerValue {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        self.test.nullable(&self.schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let values = self.column.evaluate(batch)?.into_array(batch.num_rows())?;
        Ok(ColumnarValue::Array(match Repeats::find(&values)? {
            Some(repeats) => repeats.spread(&self.run(&repeats.values)?)?,
            None => self.run(&values)?,
        }))
    }

    fn children(&self) -> Vec<&Physical> {
        vec![&self.column]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Physical>) -> Result<Physical> {
        Ok(Arc::new(Self {
            column: Arc::clone(&children[0]),
            test: Arc::clone(&self.test),
            schema: Arc::clone(&self.schema),
        }))
    }

    fn fmt_sql(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.test.fmt_sql(out)
    }
}
