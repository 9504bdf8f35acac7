//! Finds a probe's metric, total and code among the columns of its query: by alias, or else by position.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type, Schema};
use assay_udfs::values::{is_text, spellings};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::Ident;

use crate::compare::CompareOptions;
use crate::error::{Error, Explained};
use crate::live::is_object_id;
use crate::mask::excerpt;
use crate::types::sql_name;

const MONGODB_ID: &str = "_id";
/// The differing keys that a message shows.
const EXAMPLES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Role {
    Metric,
    Total,
    Code,
}

impl Role {
    fn of(alias: &str) -> Option<Self> {
        match alias.replace('_', "").to_lowercase().as_str() {
            "metric" => Some(Self::Metric),
            "totalelements" => Some(Self::Total),
            "qualitycheckcode" => Some(Self::Code),
            _ => None,
        }
    }

    fn place(self, schema: &Schema) -> Option<usize> {
        schema.fields().iter().position(|field| Self::of(field.name()) == Some(self))
    }
}

/// What a probe found, under each code that it gave.
pub type Found = Vec<(Option<String>, Result<Figures, Error>)>;

/// What one probe found for one code.
#[derive(Debug, Clone, PartialEq)]
pub struct Figures {
    pub metric: f64,
    pub total: Option<f64>,
    /// What there is to say besides.
    pub detail: Option<String>,
}

/// What one query of a single or double probe gave.
#[derive(Debug, Clone)]
pub struct Figure {
    /// `None` if there was no row.
    values: Option<Vec<Option<f64>>>,
    /// For each value, what its alias says that it is.
    roles: Vec<Option<Role>>,
}

impl Figure {
    pub fn of_value(alias: &str, value: Option<f64>) -> Self {
        Self { values: Some(vec![value]), roles: vec![Role::of(alias)] }
    }

    /// The columns with an alias, and the first of the others if none is the metric.
    pub fn of_rows(rows: &RecordBatch, is_alone: bool) -> Result<Self> {
        if rows.num_rows() > 1 {
            return exec_err!("the query gives more than one row")
                .help(Some("TABULAR METRICS takes a row for each code".into()));
        }
        let schema = rows.schema();
        let mut columns: Vec<usize> =
            [Role::Metric, Role::Total].into_iter().filter_map(|role| role.place(&schema)).collect();
        if columns.is_empty() || is_alone && Role::Metric.place(&schema).is_none() {
            columns.splice(
                ..0,
                unnamed(&schema)
                    .first()
                    .copied()
                    .filter(|&at| columns.is_empty() || schema.field(at).name() != MONGODB_ID),
            );
        }
        let value = |&column: &usize| {
            numbers(rows.column(column), schema.field(column))?.remove(0).map_err(Into::into)
        };
        let values =
            (rows.num_rows() == 1).then(|| columns.iter().map(value).collect::<Result<_>>()).transpose()?;
        Ok(Self {
            values,
            roles: columns.iter().map(|&column| Role::of(schema.field(column).name())).collect(),
        })
    }

    /// The value in that role, or else the first.
    fn value(&self, role: Role, default: Option<f64>) -> Result<f64> {
        let at = self.roles.iter().position(|own| *own == Some(role)).unwrap_or(0);
        let what = if role == Role::Total { "total" } else { "metric" };
        let found = self.values.as_ref().map(|values| values.get(at).copied().flatten());
        let why = if found.is_some() {
            format!("the {what} is NULL")
        } else {
            format!("the query for the {what} gives no row")
        };
        let value = found.flatten().or(default);
        finite(value.ok_or_else(|| {
            exec_datafusion_err!("{why}").help(Some("DEFAULT after the query can stand in".into()))
        })?)
    }

    fn has(&self, role: Role) -> bool {
        self.roles.contains(&Some(role))
    }
}

impl Figures {
    /// Of one query, or of two: the total, then the metric. Each has its default.
    pub fn of_queries(queries: &[(Figure, Option<f64>)]) -> Result<Self> {
        let only = |figure: &Figure, role| figure.roles == [Some(role)];
        let (metric, total) = match queries {
            [one] => (one, Some(one).filter(|(figure, _)| figure.roles.len() > 1)),
            [first, second]
                if [Role::Metric, Role::Total]
                    .into_iter()
                    .any(|role| only(&first.0, role) && only(&second.0, role)) =>
            {
                return plan_err!(
                    "the two queries have the same alias; one must be the total_elements, and the other the metric"
                );
            }
            [first, second]
                if only(&first.0, Role::Metric)
                    || !second.0.has(Role::Metric) && second.0.has(Role::Total) =>
            {
                (first, Some(second))
            }
            [first, second] => (second, Some(first)),
            _ => return plan_err!("a probe has one query or two"),
        };
        let total = total.map(|(figure, default)| figure.value(Role::Total, *default)).transpose()?;
        Ok(Self { metric: metric.0.value(Role::Metric, metric.1)?, total, detail: None })
    }

    /// For each row, its code and its figures. With no alias, the code is the first column of text.
    pub fn of_table(rows: &RecordBatch, default: Option<f64>) -> Result<Found> {
        let schema = rows.schema();
        let mut others = unnamed(&schema);
        let has_aliases = others.len() < schema.fields().len();
        let mut take = |wanted: &dyn Fn(&Field) -> bool| {
            others.iter().position(|&at| wanted(schema.field(at))).map(|at| others.remove(at))
        };
        let code = Role::Code.place(&schema).or_else(|| take(&|field| is_text(field.data_type())));
        let (Some(metric), Some(code)) =
            (Role::Metric.place(&schema).or_else(|| take(&|_| true)), code.or_else(|| take(&|_| true)))
        else {
            return plan_err!("the query must have the columns metric and quality_check_code");
        };
        let total =
            Role::Total.place(&schema).or_else(|| take(&|field| !has_aliases && field.name() != MONGODB_ID));
        let column = |at: usize| numbers(rows.column(at), schema.field(at));
        let (metrics, mut totals) = (column(metric)?, total.map(column).transpose()?.map(Vec::into_iter));
        let figures = |metric: Result<Option<f64>, Error>| {
            let total = totals.as_mut().and_then(Iterator::next);
            let values: Vec<_> = [metric].into_iter().chain(total).collect::<Result<_, _>>()?;
            let roles = [Some(Role::Metric), Some(Role::Total)][..values.len()].into();
            Ok(Self::of_queries(&[(Figure { values: Some(values), roles }, default)])?)
        };
        Ok(spellings(rows.column(code))?.into_iter().zip(metrics.into_iter().map(figures)).collect())
    }
}

/// The columns that have no alias of ours. The `_id` that a pipeline adds comes last.
fn unnamed(schema: &Schema) -> Vec<usize> {
    let mut columns: Vec<usize> =
        (0..schema.fields().len()).filter(|&at| Role::of(schema.field(at).name()).is_none()).collect();
    columns.sort_by_key(|&at| schema.field(at).name() == MONGODB_ID);
    columns
}

fn numbers(column: &ArrayRef, field: &Field) -> Result<Vec<Result<Option<f64>, Error>>> {
    let data_type = column.data_type();
    if !(data_type.is_numeric()
        || is_text(data_type)
        || matches!(data_type, DataType::Boolean | DataType::Null))
    {
        return plan_err!("`{}` is {}, and not a number", field.name(), sql_name(data_type));
    }
    let floats = cast(column, &DataType::Float64)?;
    let number = |(float, spelt): (Option<f64>, Option<String>)| match (float, spelt) {
        (None, Some(text)) => {
            Err(Error::new(format!("`{}` is '{}', which is not a number", field.name(), excerpt(&text, 60))))
        }
        // By its digits, a decimal becomes the float that is nearest to it.
        (float, spelt) => Ok(spelt.and_then(|digits| digits.parse().ok()).or(float)),
    };
    Ok(floats.as_primitive::<Float64Type>().iter().zip(spellings(column)?).map(number).collect())
}

fn finite(figure: f64) -> Result<f64> {
    if figure.is_finite() {
        Ok(figure)
    } else {
        exec_err!("the query gives {figure}, which cannot be scored")
    }
}

/// Pairs the columns by position, less an id that MongoDB made up. The key is the first unless it is given.
pub fn comparison_plan(tables: [LogicalPlan; 2], key: &[Ident]) -> Result<LogicalPlan> {
    let without_id = |table: LogicalPlan| {
        let is_kept = |field: &Field| {
            field.name() != MONGODB_ID
                || !is_object_id(field)
                || key.iter().any(|name| name.value == MONGODB_ID)
        };
        let columns: Vec<Expr> = table
            .schema()
            .iter()
            .filter(|(_, field)| is_kept(field))
            .map(|column| Expr::Column(column.into()))
            .collect();
        LogicalPlanBuilder::from(table).project(columns)?.build()
    };
    let [left, right] = tables.map(without_id);
    let (left, mut key) = (left?, Vec::from_iter(key.iter().map(|name| name.value.clone())));
    let right = right?;
    if left.schema().fields().len() != right.schema().fields().len() {
        let [left, right] = [&left, &right].map(|table| {
            Vec::from_iter(table.schema().fields().iter().map(|field| field.name().as_str())).join(", ")
        });
        return plan_err!("columns pair by position, but one query has ({left}) and the other ({right})");
    }
    key.extend(left.schema().fields().first().filter(|_| key.is_empty()).map(|first| first.name().clone()));
    CompareOptions::by_position(key, EXAMPLES).plan([left, right])
}
