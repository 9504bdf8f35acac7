//! `EXISTS`, `IN`, `ANY` and `ALL` with a subquery, anywhere, and unknown where a NULL makes them so.
//!
//! DataFusion has them only in a `WHERE`, where under an `OR` it plans a join that marks each row
//! true or false. That join is borrowed here, and the test is made from its marks.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, Result, ScalarValue, not_impl_err, plan_err};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Distinct, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, exists, lit, when,
};
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::{OptimizerContext, OptimizerRule};

use super::functions::opaque;

/// Whether it is a subquery that DataFusion can work out only as a join to the rows.
pub fn needs_join(expr: &Expr) -> bool {
    is_test(expr) || matches!(expr, Expr::ScalarSubquery(rows) if !rows.outer_ref_columns.is_empty())
}

fn is_test(expr: &Expr) -> bool {
    matches!(expr, Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_))
}

/// Refuses a subquery that DataFusion would turn into a join with another meaning.
pub fn rewrite(expr: Expr) -> Result<Expr> {
    let (Expr::ScalarSubquery(rows)
    | Expr::Exists(Exists { subquery: rows, .. })
    | Expr::InSubquery(InSubquery { subquery: rows, .. })
    | Expr::SetComparison(SetComparison { subquery: rows, .. })) = &expr
    else {
        return Ok(expr);
    };
    let depends = |plan: &LogicalPlan| !plan.all_out_ref_exprs().is_empty();
    rows.subquery.apply(|step| {
        let (what, part) = match step {
            LogicalPlan::Aggregate(node) if node.group_expr.is_empty() && is_test(&expr) => {
                ("an aggregate with no GROUP BY under EXISTS, IN, ANY or ALL", step)
            }
            LogicalPlan::Limit(node) if node.skip.is_some() => ("OFFSET", step),
            LogicalPlan::Window(_) => ("a window function", step),
            LogicalPlan::Distinct(Distinct::On(_)) => ("DISTINCT ON", step),
            LogicalPlan::Join(node)
                if node.join_type == JoinType::Left && !step.contains_outer_reference() =>
            {
                ("an outer join", node.right.as_ref())
            }
            LogicalPlan::Join(node) if node.join_type != JoinType::Inner => ("an outer join", step),
            _ => return Ok(TreeNodeRecursion::Continue),
        };
        match depends(part) {
            true => plan_err!(
                "in a subquery, {what} cannot depend on the outer row; compute it in a table and join to that"
            ),
            false => Ok(TreeNodeRecursion::Continue),
        }
    })?;
    // With no row it is NULL, though DataFusion takes it to be as nullable as its column.
    Ok(if is_test(&expr) { expr } else { opaque(expr) })
}

pub fn replace_tests(plan: LogicalPlan) -> Result<LogicalPlan> {
    let has_test = |expr: &Expr| expr.exists(|part| Ok(is_test(part))).unwrap_or(false);
    let input = match &plan {
        LogicalPlan::Projection(node) if node.expr.iter().any(has_test) => &node.input,
        LogicalPlan::Aggregate(node) if node.aggr_expr.iter().chain(&node.group_expr).any(has_test) => {
            &node.input
        }
        LogicalPlan::Filter(node) if has_test(&node.predicate) => {
            let mut marks = Marks(node.input.as_ref().clone());
            let parts = split_conjunction_owned(node.predicate.clone()).into_iter().map(|part| match part {
                // Here unknown drops the row just as false does, so DataFusion's own joins are right.
                Expr::Exists(_) | Expr::InSubquery(InSubquery { negated: false, .. }) => Ok(part),
                _ => marks.replace_all(part),
            });
            let condition = conjunction(parts.collect::<Result<Vec<_>>>()?).unwrap_or(lit(true));
            if condition == node.predicate {
                return Ok(plan);
            }
            let columns = plan.schema().columns().into_iter().map(Expr::Column);
            return LogicalPlanBuilder::from(marks.0).filter(condition)?.project(columns)?.build();
        }
        _ => return Ok(plan),
    };
    let (mut marks, names) = (Marks(input.as_ref().clone()), NamePreserver::new(&plan));
    let replace = |expr: Expr| {
        let name = names.save(&expr);
        Ok(name.restore(marks.replace_all(expr)?))
    };
    let exprs = plan.expressions().into_iter().map(replace).collect::<Result<_>>()?;
    plan.with_new_exprs(exprs, vec![marks.0])
}

/// An input, with the marks added to it so far.
struct Marks(LogicalPlan);

impl Marks {
    fn replace_all(&mut self, expr: Expr) -> Result<Expr> {
        expr.transform_up(|part| self.replace(part).map(Transformed::yes)).data()
    }

    fn replace(&mut self, expr: Expr) -> Result<Expr> {
        let (test, negated) = match expr {
            Expr::Exists(Exists { subquery, negated }) => {
                (self.mark(Arc::unwrap_or_clone(subquery.subquery))?, negated)
            }
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                (self.any(*expr, Operator::Eq, &subquery.subquery)?, negated)
            }
            Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
                let opposite = op.negate().filter(|_| quantifier == SetQuantifier::All);
                (self.any(*expr, opposite.unwrap_or(op), &subquery.subquery)?, opposite.is_some())
            }
            other => return Ok(other),
        };
        Ok(if negated { !test } else { test })
    }

    fn any(&mut self, value: Expr, operator: Operator, rows: &LogicalPlan) -> Result<Expr> {
        const ITEM: &str = "__item";
        let rows = LogicalPlanBuilder::from(rows.clone())
            .project([Expr::Column(rows.schema().qualified_field(0).into()).alias(ITEM)])?;
        let item = || Expr::Column(Column::from_name(ITEM));
        let test = binary_expr(as_outer(value.clone(), self.0.schema())?, operator, item());
        let found = self.mark(rows.clone().filter(super::rewrite(test, rows.schema())?.data)?.build()?)?;
        let has_null = self.mark(rows.clone().filter(item().is_null())?.build()?)?;
        let is_unknown = has_null.or(value.is_null().and(self.mark(rows.build()?)?));
        when(found, lit(true)).when(is_unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(false))
    }

    /// Whether `rows` has any, for each row of the input.
    fn mark(&mut self, rows: LogicalPlan) -> Result<Expr> {
        // Where the rows are the same for all, one stands for them, and no join is needed.
        if rows.all_out_ref_exprs().is_empty() {
            let any = LogicalPlanBuilder::from(rows).limit(0, Some(1))?.project([lit(true)])?.build()?;
            return Ok(opaque(datafusion::logical_expr::scalar_subquery(Arc::new(any))).is_true());
        }
        let columns = self.0.schema().columns();
        let filtered = LogicalPlanBuilder::from(std::mem::take(&mut self.0))
            .filter(exists(Arc::new(rows)).or(lit(true)))?
            .build()?;
        let rewritten = DecorrelatePredicateSubquery::new().rewrite(filtered, &OptimizerContext::new())?.data;
        let is_join = |plan: &&LogicalPlan| matches!(plan, LogicalPlan::Join(join) if join.join_type == JoinType::LeftMark);
        let Some(join) = std::iter::successors(Some(&rewritten), |plan| plan.inputs().first().copied())
            .take(3)
            .find(is_join)
        else {
            return not_impl_err!("a subquery that depends on the row in this way");
        };
        let (name, mark) =
            (format!("__mark_{}", columns.len()), join.schema().qualified_field(columns.len()).into());
        let columns = columns.into_iter().map(Expr::Column).chain([Expr::Column(mark).alias(&name)]);
        self.0 = LogicalPlanBuilder::from(join.clone()).project(columns)?.build()?;
        Ok(Expr::Column(Column::from_name(name)))
    }
}

/// The expression as a subquery refers to it.
fn as_outer(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let outer = |part: Expr| match part {
        Expr::Column(column) => Ok(Transformed::yes(Expr::OuterReferenceColumn(
            Arc::clone(schema.field_from_column(&column)?),
            column,
        ))),
        other => Ok(Transformed::no(other)),
    };
    expr.transform_up(outer).data()
}
