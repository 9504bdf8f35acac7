//! Shuffles, which bring what belongs together to one task.

use std::sync::{Arc, LazyLock};

use arrow::array::UInt32Array;
use arrow::datatypes::{DataType, Field};
use assay_udfs::counting::{BUCKETS, bucket_of};
use assay_udfs::values::{Kind, Value};
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{Partitioning, PhysicalExpr};

use super::Plan;

pub(super) static BUCKET: LazyLock<ScalarUDF> =
    LazyLock::new(|| Bucket(Signature::variadic_any(Volatility::Immutable)).into());

/// A small number that is the same for keys that we hold equal, as DataFusion's hash is not for NaN.
pub fn bucket(key: Vec<Expr>) -> Expr {
    BUCKET.call(key)
}

/// Of a step's messages.
pub fn by_parcel(parcels: Plan, tasks: usize) -> Result<Plan> {
    by_column(parcels, 0, tasks)
}

/// Of rows, by some of their columns.
pub fn by_key(rows: Plan, key: impl Iterator<Item = usize>, tasks: usize) -> Result<Plan> {
    let (key, width) = (key.map(|at| column(&rows, at)).collect(), rows.schema().fields().len());
    let field = Arc::new(Field::new("bucket", DataType::UInt32, true));
    let bucket = ScalarFunctionExpr::new("bucket", Arc::new(BUCKET.clone()), key, field, Arc::default());
    let rows = by_column(project(rows, 0..width, vec![Arc::new(bucket)])?, width, tasks)?;
    project(rows, 0..width, Vec::new())
}

/// Some of the columns, and then more.
pub fn project(
    rows: Plan,
    columns: impl Iterator<Item = usize>,
    more: Vec<Arc<dyn PhysicalExpr>>,
) -> Result<Plan> {
    let kept = columns.map(|at| (column(&rows, at), rows.schema().field(at).name().clone()));
    let more = more.into_iter().enumerate().map(|(at, value)| (value, format!("__added_{at}")));
    Ok(Arc::new(ProjectionExec::try_new(kept.chain(more).collect::<Vec<_>>(), rows)?))
}

fn column(rows: &Plan, at: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(rows.schema().field(at).name(), at))
}

fn by_column(rows: Plan, at: usize, tasks: usize) -> Result<Plan> {
    let partitioning = Partitioning::Hash(vec![column(&rows, at)], tasks);
    Ok(Arc::new(RepartitionExec::try_new(rows, partitioning)?))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bucket(Signature);

impl ScalarUDFImpl for Bucket {
    fn name(&self) -> &str {
        "bucket"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::UInt32)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut buckets = vec![0; call.number_rows];
        for part in call.args {
            let part = part.into_array(call.number_rows)?;
            Kind::of(part.data_type()).for_each(&part, |row, value| {
                let own = match value {
                    Value::Key(key) => bucket_of(&key.to_be_bytes()),
                    Value::Text(text) => bucket_of(text.as_bytes()),
                };
                buckets[row] = (buckets[row] * 31 + own as u32) % BUCKETS as u32;
            })?;
        }
        Ok(ColumnarValue::Array(Arc::new(UInt32Array::from(buckets))))
    }
}
