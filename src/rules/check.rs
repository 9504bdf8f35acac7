//! One declared check, with its names resolved against its table.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::expr::Exists;
use datafusion::logical_expr::utils::{conjunction, find_aggregate_exprs};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, cast, lit, try_cast,
};
use datafusion::sql::sqlparser::ast::{self, Spanned};

use super::measure::{Gauge, Shown};
use super::{Bind, shape};
use crate::error::Explained;
use crate::semantics::{common_type, needs_join, strict, strict_value, with_typed_extremes};
use crate::syntax::{Check, Rule, Table};
use crate::types::sql_name;

#[derive(Debug, Clone)]
pub struct Bound {
    /// The columns that it is about, for the results.
    pub columns: Option<String>,
    pub scope: Option<Expr>,
    pub by: Vec<Expr>,
    pub test: Test,
}

#[derive(Debug, Clone)]
pub enum Test {
    Shape {
        problems: Vec<String>,
        columns: usize,
    },
    /// `keys` has the referenced table's key, in the types of `key`.
    Reference {
        key: Vec<Expr>,
        keys: Box<LogicalPlan>,
        shown: Vec<Shown>,
    },
    Measured(Gauge),
}

pub fn bind(check: &Check, schema: &DFSchema, binder: &dyn Bind) -> Result<Bound> {
    let context = Context { schema, binder };
    let about = |exprs: &[ast::Expr]| Some(exprs.iter().map(label).collect::<Vec<_>>().join(", "));
    let (columns, test) = match &check.rule {
        Rule::Columns { wanted, only } => (
            None,
            Test::Shape {
                problems: shape::problems(wanted, *only, schema.fields(), binder)?,
                columns: if *only { schema.fields().len().max(wanted.len()) } else { wanted.len() },
            },
        ),
        Rule::Unchecked(why) if check.only_warns => {
            (None, Test::Shape { problems: vec![format!("not checked: {why}")], columns: 0 })
        }
        Rule::Unchecked(why) => return plan_err!("not checked: {why}").at(check.name.span),
        Rule::NotNull(values) => {
            let condition =
                conjunction(context.values(values)?.into_iter().map(Expr::is_not_null)).unwrap_or(lit(true));
            (about(values), Test::Measured(Gauge::Rows { condition, shown: Vec::new() }))
        }
        Rule::NotMissing(values) => {
            let present = |value| binder.call("is_missing", vec![value]).map(|missing| !missing);
            let present = context.values(values)?.into_iter().map(present).collect::<Result<Vec<_>>>()?;
            (
                about(values),
                Test::Measured(Gauge::Rows {
                    condition: conjunction(present).unwrap_or(lit(true)),
                    shown: context.shown(values)?,
                }),
            )
        }
        Rule::Unique(key) | Rule::PrimaryKey(key) => {
            (about(key), Test::Measured(Gauge::Repeats { key: context.values(key)? }))
        }
        Rule::ForeignKey { key, table, referenced } => {
            (about(key), context.reference(key, table, referenced)?)
        }
        Rule::Condition(condition) => context.condition(condition, check)?,
        Rule::Metric(value) => (None, context.metric(value)?),
    };
    let scope = check.scope.as_ref().map(|scope| row_condition(scope, schema, binder)).transpose()?;
    Ok(Bound { columns, scope, by: context.values(&check.by)?, test })
}

/// A `WHERE`.
pub fn row_condition(condition: &ast::Expr, schema: &DFSchema, binder: &dyn Bind) -> Result<Expr> {
    let context = Context { schema, binder };
    context.value(condition).and_then(|bound| context.require_boolean(bound)).at(condition.span())
}

/// An expression as the user wrote it, with no quotes around a name.
fn label(expr: &ast::Expr) -> String {
    match expr {
        ast::Expr::Identifier(name) => name.value.clone(),
        other => other.to_string(),
    }
}

struct Context<'a> {
    schema: &'a DFSchema,
    binder: &'a dyn Bind,
}

impl Context<'_> {
    fn bind(&self, expr: &ast::Expr) -> Result<Expr> {
        let bound = self.binder.expr(expr, self.schema)?;
        match bound.exists(|part| Ok(matches!(part, Expr::WindowFunction(_) | Expr::Unnest(_))))? {
            true => plan_err!("a check cannot have a window function or unnest")
                .at(expr.span())
                .help(Some("compute it in the suite's table, as in ON (SELECT *, lag(x) OVER (ORDER BY t) AS before FROM ...)".into())),
            false => Ok(bound),
        }
    }

    /// A value of one row.
    fn value(&self, expr: &ast::Expr) -> Result<Expr> {
        let bound = self.bind(expr)?;
        match find_aggregate_exprs([&bound]).is_empty() {
            true => Ok(bound),
            false => plan_err!("an aggregate can stand only inside CHECK (...)").at(expr.span()),
        }
    }

    /// A value that comes from the row. `'id'` in place of `id` would pass without a look at it.
    fn column(&self, expr: &ast::Expr) -> Result<Expr> {
        match self.value(expr)? {
            Expr::Literal(..) => plan_err!("{expr} is a constant, not a column")
                .at(expr.span())
                .help(Some("a column's name goes in double quotes, or in none".into())),
            value => Ok(value),
        }
    }

    fn values(&self, exprs: &[ast::Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.column(expr)).collect()
    }

    fn shown(&self, exprs: &[ast::Expr]) -> Result<Vec<Shown>> {
        exprs.iter().map(|expr| Ok(Shown { label: label(expr), value: self.value(expr)? })).collect()
    }

    fn require_boolean(&self, condition: Expr) -> Result<Expr> {
        match condition.get_type(self.schema)? {
            DataType::Boolean | DataType::Null => condition.cast_to(&DataType::Boolean, self.schema),
            other => plan_err!("a condition must be true or false, and this is {}", sql_name(&other)),
        }
    }

    fn reference(&self, key: &[ast::Expr], table: &Table, referenced: &[ast::Expr]) -> Result<Test> {
        let plan = self.binder.table(table)?;
        let other = Context { schema: plan.schema(), binder: self.binder };
        let (mut own_key, mut their_key) = (Vec::new(), Vec::new());
        for (own_name, their_name) in key.iter().zip(referenced) {
            let (own, theirs) = (self.column(own_name)?, other.column(their_name)?);
            let types = [own.get_type(self.schema)?, theirs.get_type(other.schema)?];
            let common = common_type(&types[0], &types[1]).ok_or_else(|| {
                let [own, theirs] = types.each_ref().map(sql_name);
                plan_datafusion_err!(
                    "{own_name} is {own}, which cannot be matched with {their_name}, which is {theirs}"
                )
                .at(own_name.span())
            })?;
            // A long integer that only rounds to a float must not match it.
            if common.is_floating() && types.iter().any(DataType::is_integer) {
                let survives = |value: &Expr, found: &DataType| match found.is_integer() {
                    true => try_cast(cast(value.clone(), common.clone()), found.clone())
                        .eq(value.clone())
                        .is_true(),
                    false => lit(true),
                };
                own_key.push(survives(&own, &types[0]));
                their_key.push(survives(&theirs, &types[1]));
            }
            own_key.push(own.cast_to(&common, self.schema)?);
            their_key.push(theirs.cast_to(&common, other.schema)?);
        }
        let their_key = their_key.into_iter().enumerate().map(|(at, part)| part.alias(format!("__key_{at}")));
        let keys = Box::new(LogicalPlanBuilder::from(plan.clone()).project(their_key)?.build()?);
        Ok(Test::Reference { key: own_key, keys, shown: self.shown(key)? })
    }

    fn condition(&self, written: &ast::Expr, check: &Check) -> Result<(Option<String>, Test)> {
        let bound = self.bind(written).and_then(|bound| self.require_boolean(bound)).at(written.span())?;
        let bound = with_typed_extremes(bound, self.schema)?;
        let (columns, aggregates) = (columns_of(&bound)?, find_aggregate_exprs([&bound]));
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let about = (!names.is_empty()).then(|| names.join(", "));
        let condition = strict(bound.clone(), self.schema)?;
        if aggregates.is_empty() {
            let shown = columns
                .into_iter()
                .map(|column| Shown { label: column.name.clone(), value: Expr::Column(column) });
            return Ok((about, Test::Measured(Gauge::Rows { condition, shown: shown.collect() })));
        }
        if check.tolerance.is_some() {
            return plan_err!("TOLERATE counts rows, so it cannot go with an aggregate").at(check.name.span);
        }
        self.require_aggregated(&bound, &self.values(&check.by)?).at(written.span())?;
        let (mut shown, mut bounds) = match one_comparison(&bound.clone().unalias(), written) {
            Some((metric, bounds)) => (vec![metric], Some(bounds)),
            None => (aggregates.into_iter().map(shown_aggregate).collect::<Result<_>>()?, None),
        };
        // What is shown must be measured just as the condition measures it.
        for value in shown.iter_mut().map(|shown| &mut shown.value).chain(bounds.iter_mut().flatten()) {
            *value = strict_value(value, &bound, self.schema)?;
        }
        Ok((about, Test::Measured(Gauge::Aggregates { condition, shown, bounds: bounds.map(Box::new) })))
    }

    fn metric(&self, written: &ast::Expr) -> Result<Test> {
        let value = self.bind(written)?;
        self.require_aggregated(&value, &[])?;
        if !value.get_type(self.schema)?.is_numeric() || find_aggregate_exprs([&value]).is_empty() {
            return plan_err!("{written} is not a numeric aggregate");
        }
        let (shown, bounds) =
            (vec![Shown { label: written.to_string(), value }], [(); 2].map(|()| lit(ScalarValue::Null)));
        Ok(Test::Measured(Gauge::Aggregates { condition: lit(true), shown, bounds: Some(Box::new(bounds)) }))
    }

    fn require_aggregated(&self, condition: &Expr, by: &[Expr]) -> Result<()> {
        let check = |part: &Expr| match part {
            _ if by.contains(part) => Ok(TreeNodeRecursion::Jump),
            Expr::AggregateFunction(_) => Ok(TreeNodeRecursion::Jump),
            _ if needs_join(part) => {
                plan_err!("beside an aggregate, a subquery must give one value for the whole table")
            }
            Expr::Column(column) => plan_err!(
                "`{}` must be inside an aggregate, or in BY (...), since the check has aggregates",
                column.name
            ),
            _ => Ok(TreeNodeRecursion::Continue),
        };
        condition.apply(check).map(drop)
    }
}

/// The columns that an expression reads, in the order that it names them.
fn columns_of(expr: &Expr) -> Result<Vec<Column>> {
    let mut columns = indexmap::IndexSet::new();
    expr.apply(|part| {
        let outer = match part {
            Expr::ScalarSubquery(subquery) | Expr::Exists(Exists { subquery, .. }) => {
                &subquery.outer_ref_columns[..]
            }
            _ => &[],
        };
        for part in outer.iter().chain([part]) {
            if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = part {
                columns.insert(column.clone());
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(columns.into_iter().collect())
}

fn shown_aggregate(value: Expr) -> Result<Shown> {
    let unqualified = value.clone().transform(|part| match part {
        Expr::Column(column) => Ok(Transformed::yes(Expr::Column(Column::from_name(column.name)))),
        other => Ok(Transformed::no(other)),
    });
    Ok(Shown {
        label: unqualified.data()?.schema_name().to_string().replace("count(Int64(1))", "count(*)"),
        value,
    })
}

/// For a condition that is one comparison: its side with the aggregate, and the least and the
/// greatest value that the other side allows.
fn one_comparison(bound: &Expr, written: &ast::Expr) -> Option<(Shown, [Expr; 2])> {
    let none = || lit(ScalarValue::Null);
    let shown =
        |value: &Expr, written: &ast::Expr| Shown { label: written.to_string(), value: value.clone() };
    match (bound, written) {
        (_, ast::Expr::Nested(inner)) => one_comparison(bound, inner),
        (Expr::Between(range), ast::Expr::Between { expr, .. }) => {
            let bounds =
                if range.negated { [none(), none()] } else { [*range.low.clone(), *range.high.clone()] };
            Some((shown(&range.expr, expr), bounds))
        }
        (Expr::BinaryExpr(both), ast::Expr::BinaryOp { left, right, .. }) => {
            let (metric, operator, limit) = match find_aggregate_exprs([both.left.as_ref()]).is_empty() {
                false => (shown(&both.left, left), both.op, *both.right.clone()),
                true => (shown(&both.right, right), both.op.swap()?, *both.left.clone()),
            };
            let bounds = match operator {
                Operator::Gt | Operator::GtEq => [limit, none()],
                Operator::Lt | Operator::LtEq => [none(), limit],
                Operator::Eq => [limit.clone(), limit],
                Operator::NotEq => [none(), none()],
                _ => return None,
            };
            Some((metric, bounds))
        }
        _ => None,
    }
}
