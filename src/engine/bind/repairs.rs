//! Rewrites the syntax that DataFusion's planner misreads or lacks into syntax that it has.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, Query, SelectItem, SetExpr, Spanned, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Tokenizer;

use crate::error::{Explained, suggest};
use crate::semantics::AT_TIME_ZONE;
use crate::syntax::DISTINCT_OPERATORS;

/// A float keeps any number of this many digits. A longer literal becomes a decimal.
const FLOAT_DIGITS: usize = 15;
pub const RECORD_DESCRIPTOR: &str = "record_descriptor";

pub fn repair(syntax: &mut impl VisitMut) -> Result<()> {
    syntax.visit(&mut Repairs).break_value().map_or(Ok(()), Err)
}

pub(super) fn flow(outcome: Result<()>) -> ControlFlow<DataFusionError> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

struct Repairs;

impl VisitorMut for Repairs {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        flow(refuse_counting_operators(&query.body))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        flow(repaired(expr).map(|repaired| repaired.into_iter().for_each(|repaired| *expr = repaired)))
    }
}

/// DataFusion plans these as joins that take no account of how often a row occurs.
fn refuse_counting_operators(body: &SetExpr) -> Result<()> {
    match body {
        SetExpr::SetOperation { op, set_quantifier: ast::SetQuantifier::All, .. }
            if *op != ast::SetOperator::Union =>
        {
            plan_err!("{op} ALL is not supported").help(Some("compare(a, b) counts repeated rows".into()))
        }
        SetExpr::SetOperation { left, right, .. } => {
            refuse_counting_operators(left).and(refuse_counting_operators(right))
        }
        _ => Ok(()),
    }
}

fn repaired(expr: &mut Expr) -> Result<Option<Expr>> {
    Ok(Some(match expr {
        Expr::BinaryOp { left, op: BinaryOperator::Custom(operator), right }
            if DISTINCT_OPERATORS.contains(&operator.as_str()) =>
        {
            let build = if operator == DISTINCT_OPERATORS[0] {
                Expr::IsDistinctFrom
            } else {
                Expr::IsNotDistinctFrom
            };
            build(left.clone(), right.clone())
        }
        Expr::AtTimeZone { timestamp, time_zone } => {
            fill(&format!("{AT_TIME_ZONE}(_0, _1)"), &[timestamp, time_zone])?
        }
        Expr::Value(literal) if let Value::Number(typed, _) = &literal.value => match long_decimal(typed) {
            Some(decimal) => fill(&decimal, &[])?,
            None => return Ok(None),
        },
        Expr::TypedString(ast::TypedString {
            data_type: ast::DataType::Timestamp(digits @ None, _),
            value,
            ..
        }) => {
            let fraction = value
                .to_string()
                .split_once('.')
                .map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
            *digits = (fraction > 6).then_some(9);
            return Ok(None);
        }
        Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case(RECORD_DESCRIPTOR) => {
            record_descriptor(call)?
        }
        Expr::Function(call) => return repaired_call(call),
        _ => return Ok(None),
    }))
}

/// `group_id:group_size:position`, with the groups numbered in the order of their keys.
fn record_descriptor(call: &Function) -> Result<Expr> {
    let window = match &call.over {
        Some(ast::WindowType::WindowSpec(
            window @ ast::WindowSpec { window_name: None, window_frame: None, .. },
        )) if call.args.to_string() == "()" && call.filter.is_none() => window,
        _ => {
            return plan_err!("write {RECORD_DESCRIPTOR}() OVER (PARTITION BY columns [ORDER BY columns])")
                .at(call.name.span());
        }
    };
    let keys: Vec<String> = (0..window.partition_by.len()).map(|at| format!("_{at}")).collect();
    let [group, size] = ["ORDER", "PARTITION"]
        .map(|word| if keys.is_empty() { String::new() } else { format!("{word} BY {}", keys.join(", ")) });
    let position = Expr::Function(Function { name: vec![Ident::new("row_number")].into(), ..call.clone() });
    let values: Vec<&Expr> = window.partition_by.iter().chain([&position]).collect();
    fill(
        &format!("concat_ws(':', dense_rank() OVER ({group}), count(*) OVER ({size}), _{})", keys.len()),
        &values,
    )
}

fn long_decimal(typed: &str) -> Option<String> {
    let (whole, fraction) = typed.split_once('.').unwrap_or((typed, ""));
    let (digits, significant) = (whole.len() + fraction.len(), typed.trim_matches(['0', '.']).len());
    let is_plain =
        typed.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') && typed.parse::<u64>().is_err();
    let survives = significant <= FLOAT_DIGITS && !fraction.is_empty()
        || typed.parse::<f64>().is_ok_and(|float| float.to_string() == typed && !fraction.is_empty());
    (is_plain && !survives && digits <= 38)
        .then(|| format!("CAST('{typed}' AS DECIMAL({digits}, {}))", fraction.len()))
}

fn repaired_call(call: &mut Function) -> Result<Option<Expr>> {
    let (name, FunctionArguments::List(list)) = (call.name.to_string().to_lowercase(), &mut call.args) else {
        return Ok(None);
    };
    let plain = |expr: Expr| FunctionArg::Unnamed(expr.into());
    match (name.as_str(), &list.args[..]) {
        ("row_count", [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]) => {
            list.args = vec![plain(Expr::value(Value::Boolean(true)))]
        }
        ("first_not_null", _) if !list.clauses.is_empty() => {
            return plan_err!("first_not_null goes by the table's own order")
                .help(Some("write first_value(x ORDER BY t) FILTER (WHERE x IS NOT NULL)".into()));
        }
        // As with one column, a row with a NULL is not counted.
        ("count", several @ [_, _, ..]) if list.duplicate_treatment == Some(DuplicateTreatment::Distinct) => {
            let values: Vec<&Expr> = several
                .iter()
                .filter_map(|argument| {
                    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument {
                        Some(value)
                    } else {
                        None
                    }
                })
                .collect();
            let places: Vec<String> = (0..values.len()).map(|at| format!("_{at}")).collect();
            let template = format!(
                "CASE WHEN {} IS NOT NULL THEN struct({}) END",
                places.join(" IS NOT NULL AND "),
                places.join(", ")
            );
            list.args = vec![plain(fill(&template, &values)?)];
        }
        _ => {}
    }
    // The planner cannot leave out an option that comes before a named one. NULL stands for it.
    let doc = assay_udfs::aggregate_docs().chain(assay_udfs::scalar_docs()).find(|doc| doc.name == name);
    let Some(doc) =
        doc.filter(|_| list.args.iter().any(|argument| matches!(argument, FunctionArg::Named { .. })))
    else {
        return Ok(None);
    };
    let mut placed: Vec<Option<FunctionArg>> = Vec::new();
    for (at, argument) in std::mem::take(&mut list.args).into_iter().enumerate() {
        let FunctionArg::Named { name: option, arg, .. } = argument else {
            placed.resize(placed.len().max(at + 1), None);
            placed[at] = Some(argument);
            continue;
        };
        let wanted = option.value.to_lowercase();
        if wanted == "interval" && arg.to_string().parse::<f64>().is_ok() {
            return plan_err!("an interval is for dates; for numbers, give `buckets`").at(option.span);
        }
        let wanted = if wanted == "interval" { "buckets" } else { &wanted };
        let Some(place) = doc.options.iter().position(|known| *known == wanted) else {
            return plan_err!("{name} has no option `{}`", option.value).at(option.span).help(suggest(
                wanted,
                "options",
                doc.options,
            ));
        };
        placed.resize(placed.len().max(place + 2), None);
        if placed[place + 1].replace(FunctionArg::Unnamed(arg)).is_some() {
            return plan_err!("the option `{}` is given twice", option.value).at(option.span);
        }
    }
    list.args = placed
        .into_iter()
        .map(|argument| argument.unwrap_or_else(|| plain(Expr::value(Value::Null))))
        .collect();
    Ok(None)
}

/// Parses a template, and puts `values` in place of `_0`, `_1` and so on.
fn fill(template: &str, values: &[&Expr]) -> Result<Expr> {
    // Without places of its own, the template cannot mislead an error about where it is.
    let tokens = Tokenizer::new(&GenericDialect, template).tokenize().map_err(ParserError::from)?;
    let mut expr = Parser::new(&GenericDialect).with_tokens(tokens).parse_expr()?;
    let _ = ast::visit_expressions_mut(&mut expr, |part| {
        if let Expr::Identifier(name) = part
            && let Some(value) =
                name.value.strip_prefix('_').and_then(|place| values.get(place.parse::<usize>().ok()?))
        {
            *part = Expr::Nested(Box::new((*value).clone()));
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(expr)
}

/// Names each column of a result that has no alias as it was written: `sum(x)`, not `sum(t.x)`.
pub fn name_columns(statement: &mut ast::Statement) {
    match statement {
        ast::Statement::Query(query) | ast::Statement::CreateView(ast::CreateView { query, .. }) => {
            name_query_columns(query)
        }
        ast::Statement::CreateTable(ast::CreateTable { query: Some(query), .. }) => name_query_columns(query),
        _ => {}
    }
}

pub fn name_query_columns(query: &mut Query) {
    name_body_columns(&mut query.body);
    // After DISTINCT, the planner finds a sort key only by its name.
    if let SetExpr::Select(select) = query.body.as_ref()
        && select.distinct == Some(ast::Distinct::Distinct)
        && let Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(keys), .. }) = &mut query.order_by
    {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { expr, alias } = item
                && !matches!(expr, Expr::Identifier(_) | Expr::Value(_))
            {
                keys.iter_mut()
                    .filter(|key| key.expr == *expr)
                    .for_each(|key| key.expr = Expr::Identifier(alias.clone()));
            }
        }
    }
}

fn name_body_columns(body: &mut SetExpr) {
    let select = match body {
        SetExpr::Query(query) => return name_query_columns(query),
        SetExpr::SetOperation { left, right, .. } => {
            return [left, right].into_iter().for_each(|side| name_body_columns(side));
        }
        SetExpr::Select(select) => select,
        _ => return,
    };
    let mut taken = HashSet::new();
    for item in &mut select.projection {
        let SelectItem::UnnamedExpr(expr) = item else { continue };
        let written = expr.to_string();
        let column = match expr {
            Expr::Identifier(name) => Some(&*name),
            Expr::CompoundIdentifier(names) => names.last(),
            _ => None,
        };
        // `unnest` of a struct is several columns.
        if written.to_lowercase().starts_with("unnest(")
            || column.is_some_and(|name| taken.insert(name.value.to_lowercase()))
        {
            continue;
        }
        let mut names =
            (1..).map(|copy| if copy == 1 { written.clone() } else { format!("{written}_{copy}") });
        let name = names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default();
        *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', name) };
    }
}
