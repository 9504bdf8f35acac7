//! Makes a suite of the probes' queries that are aggregates of one table, so that they share its scan.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{self, Expr, Ident, SelectItem, SetExpr, TableFactor};
use indexmap::IndexMap;

use crate::syntax::{Check, Probe, ProbeJob, Rule, Suite, Table};

pub struct Fused {
    pub suite: Arc<Suite>,
    /// For each check: the place of its probe, that of its query in the probe, and its alias.
    pub queries: Vec<(usize, usize, String)>,
}

/// A query that has its table to itself is left out, since alone its `WHERE` can skip rows.
pub fn fuse(probes: &[Arc<Probe>], is_aggregate: impl Fn(&str) -> bool) -> Vec<Fused> {
    let mut tables: IndexMap<String, (Suite, Vec<_>)> = IndexMap::new();
    for (at, probe) in probes.iter().enumerate() {
        let ProbeJob::Figures(operands) = &probe.job else { continue };
        for (number, operand) in operands.iter().enumerate() {
            let Some((table, scope, value, alias)) = as_aggregate(&operand.table, &is_aggregate) else {
                continue;
            };
            let blank = || (Suite::named(probe.name.clone(), Some(table.clone()), &probe.source), Vec::new());
            let (suite, queries) = tables.entry(table.0.to_string()).or_insert_with(blank);
            suite.checks.push(Check {
                scope,
                ..Check::named(probe.name.clone(), Rule::Metric(Box::new(value)), &probe.source)
            });
            queries.push((at, number, alias));
        }
    }
    let shared = tables.into_values().filter(|(_, queries)| queries.len() > 1);
    shared.map(|(suite, queries)| Fused { suite: Arc::new(suite), queries }).collect()
}

/// The parts of `SELECT aggregate [AS alias] FROM table [WHERE scope]`.
fn as_aggregate(
    table: &Table,
    is_aggregate: &impl Fn(&str) -> bool,
) -> Option<(Table, Option<Expr>, Expr, String)> {
    let TableFactor::Derived { subquery, .. } = &table.0 else { return None };
    let SetExpr::Select(select) = subquery.body.as_ref() else { return None };
    let ([item], [from]) = (&select.projection[..], &select.from[..]) else { return None };
    let (value, alias) = match item {
        SelectItem::UnnamedExpr(value) => (value, &Ident::new("")),
        SelectItem::ExprWithAlias { expr, alias } => (expr, alias),
        _ => return None,
    };
    let scope = select.selection.as_ref().map_or(String::new(), |scope| format!(" WHERE {scope}"));
    let is_plain = subquery.to_string() == format!("SELECT {item} FROM {}{scope}", from.relation);
    let find = |part: &Expr| match part {
        Expr::Function(call)
            if call.over.is_none() && is_aggregate(&call.name.to_string().to_lowercase()) =>
        {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    let has_aggregate = ast::visit_expressions(value, find).is_break();
    (is_plain && has_aggregate)
        .then(|| (Table(from.relation.clone()), select.selection.clone(), value.clone(), alias.value.clone()))
}
