//! Puts each macro's body in place of its call.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::{DFSchema, DataFusionError, Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, Query, SelectItem,
    SetExpr, Spanned, TableAlias, TableFactor, Visit, VisitMut, VisitorMut,
};

use super::Binder;
use super::repairs::flow;
use crate::error::{Explained, suggest};
use crate::limits;
use crate::rules::Bind;
use crate::syntax::{Macro, Table};

impl Binder<'_> {
    pub(in crate::engine) fn expand_macros(&self, syntax: &mut impl VisitMut) -> Result<()> {
        if self.task.engine.declared().macros.is_empty() {
            return Ok(());
        }
        syntax.visit(&mut Expander { binder: self, bytes: 0 }).break_value().map_or(Ok(()), Err)
    }

    fn macro_named(&self, name: &ObjectName) -> Option<Arc<Macro>> {
        let [part] = &name.0[..] else { return None };
        self.task.engine.declared().macros.get(&part.as_ident()?.value.to_lowercase()).cloned()
    }

    /// Inside a subquery of the body, an argument's column could be taken for one of that subquery's
    /// own table, and `c.id = id` would always hold. It is, if the body can be planned with that alone.
    fn refuse_capture(&self, called: &Macro, body: &Expr, arguments: &HashMap<String, Expr>) -> Result<()> {
        let mut uses = Vec::new();
        substitute(&mut body.clone(), |name, is_in_subquery| {
            uses.extend(arguments.get(name).map(|argument| Some(argument).filter(|_| is_in_subquery)));
            None
        })?;
        for (place, argument) in uses.into_iter().enumerate() {
            for column in argument.into_iter().flat_map(own_columns) {
                let (mut trial, mut at) = (body.clone(), 0..);
                substitute(&mut trial, |name, _| {
                    arguments.get(name)?;
                    Some(if at.next() == Some(place) {
                        column.clone()
                    } else {
                        Expr::value(ast::Value::Null)
                    })
                })?;
                if self.expr(&trial, &DFSchema::empty()).is_ok() {
                    return plan_err!(
                        "inside {}, `{column}` would mean a column of the macro's own table",
                        called.name
                    )
                    .at(column.span())
                    .help(Some("put before it a name for its table that the macro does not use".into()));
                }
            }
        }
        Ok(())
    }
}

struct Expander<'a, 'b> {
    binder: &'a Binder<'b>,
    bytes: usize,
}

impl VisitorMut for Expander<'_, '_> {
    type Break = DataFusionError;

    /// A column is named for the call, and not for the body.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        if let SetExpr::Select(select) = query.body.as_mut() {
            for item in &mut select.projection {
                if let SelectItem::UnnamedExpr(expr @ Expr::Function(call)) = &*item
                    && self.binder.macro_named(&call.name).is_some()
                {
                    *item = SelectItem::ExprWithAlias {
                        alias: Ident::with_quote('"', expr.to_string()),
                        expr: expr.clone(),
                    };
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        let Expr::Function(ast::Function {
            name, args: FunctionArguments::List(given), filter, over, ..
        }) = &*expr
        else {
            return ControlFlow::Continue(());
        };
        let Some(called) = self.binder.macro_named(name) else { return ControlFlow::Continue(()) };
        if filter.is_some()
            || over.is_some()
            || given.duplicate_treatment.is_some()
            || !given.clauses.is_empty()
        {
            return flow(plan_err!("a macro takes no DISTINCT, ORDER BY, FILTER or OVER").at(name.span()));
        }
        flow(self.expand(&called, name, &given.args).map(|body| *expr = body))
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        let TableFactor::Table { name, args: Some(given), alias, .. } = &*factor else {
            return ControlFlow::Continue(());
        };
        let Some(called) = self.binder.macro_named(name) else { return ControlFlow::Continue(()) };
        let own = TableAlias {
            explicit: true,
            name: Ident::new(&called.name.value),
            columns: Vec::new(),
            at: None,
        };
        let (alias, span) = (Some(alias.clone().unwrap_or(own)), name.span());
        flow(self.expand(&called, name, &given.args).and_then(|body| match body {
            Expr::Subquery(mut subquery) if called.is_table => {
                super::repairs::name_query_columns(&mut subquery);
                *factor = TableFactor::Derived { lateral: false, subquery, alias, sample: None };
                Ok(())
            }
            _ => plan_err!("{} gives a value, and not a table", called.name).at(span),
        }))
    }
}

impl Expander<'_, '_> {
    fn expand(&mut self, called: &Macro, name: &ObjectName, given: &[FunctionArg]) -> Result<Expr> {
        let (arguments, mut body) =
            (arguments(called, name, given).at(name.span())?, called.body(name.span())?);
        if !called.is_table {
            self.binder.refuse_capture(called, &body, &arguments)?;
        }
        substitute(&mut body, |name, _| arguments.get(name).cloned())?;
        self.bytes += body.to_string().len();
        if self.bytes > limits::MACRO_BYTES {
            return plan_err!("the macros grow to more than {} MB of SQL", limits::MACRO_BYTES >> 20)
                .at(name.span());
        }
        VisitMut::visit(&mut body, self).break_value().map_or(Ok(enclosed(body)), Err)
    }
}

fn arguments(called: &Macro, name: &ObjectName, given: &[FunctionArg]) -> Result<HashMap<String, Expr>> {
    let (names, mut arguments): (Vec<&String>, _) =
        (called.parameters.iter().map(|(name, _)| name).collect(), HashMap::new());
    for (at, argument) in given.iter().enumerate() {
        let (parameter, value) = match argument {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                (name.value.to_lowercase(), value)
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if at < names.len() => {
                (names[at].clone(), value)
            }
            _ => return plan_err!("{name} takes {} argument(s), so it cannot take {argument}", names.len()),
        };
        if !names.contains(&&parameter) {
            return plan_err!("{name} has no parameter `{parameter}`").help(suggest(
                &parameter,
                "parameters",
                &names,
            ));
        } else if arguments.insert(parameter.clone(), value.clone()).is_some() {
            return plan_err!("`{parameter}` is given twice");
        }
    }
    for (parameter, default) in &called.parameters {
        match default {
            _ if arguments.contains_key(parameter) => {}
            Some(default) => drop(arguments.insert(parameter.clone(), default.expr(name.span())?)),
            None => return plan_err!("{name} needs a value for `{parameter}`"),
        }
    }
    Ok(arguments)
}

/// In parentheses, if it could be misread without.
fn enclosed(expr: Expr) -> Expr {
    match expr {
        Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::Value(_)
        | Expr::Function(_)
        | Expr::Subquery(_)
        | Expr::Array(_)
        | Expr::Nested(_) => expr,
        other => Expr::Nested(Box::new(other)),
    }
}

/// The columns that an expression names outside its subqueries.
fn own_columns(expr: &Expr) -> Vec<Expr> {
    struct Finder(Vec<Expr>, usize);
    impl ast::Visitor for Finder {
        type Break = ();

        fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.1 += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.1 -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
            self.0.extend(
                (self.1 == 0 && matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)))
                    .then(|| expr.clone()),
            );
            ControlFlow::Continue(())
        }
    }
    let mut finder = Finder(Vec::new(), 0);
    let _ = Visit::visit(expr, &mut finder);
    finder.0
}

/// Replaces each bare name, of a value or of a table, for which `value` has something. That is given
/// the name in lower case, and whether it is a value's inside a subquery.
pub fn substitute(expr: &mut Expr, value: impl FnMut(&str, bool) -> Option<Expr>) -> Result<()> {
    struct Substitution<F>(F, usize);
    impl<F: FnMut(&str, bool) -> Option<Expr>> VisitorMut for Substitution<F> {
        type Break = DataFusionError;

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
            self.1 += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
            self.1 -= 1;
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
            if let Expr::Identifier(name) = expr
                && let Some(value) = (self.0)(&name.value.to_lowercase(), self.1 > 0)
            {
                *expr = enclosed(value);
            }
            ControlFlow::Continue(())
        }

        fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
            if let TableFactor::Table { name, args: None, alias, .. } = factor
                && let [ast::ObjectNamePart::Identifier(name @ Ident { quote_style: None, .. })] = &name.0[..]
                && let Some(value) = (self.0)(&name.value.to_lowercase(), false)
            {
                let Some(Table(mut table)) = Table::of_argument(&value) else {
                    return flow(
                        plan_err!("`{name}` stands for a table, and {value} is not one").at(value.span()),
                    );
                };
                if let TableFactor::Table { alias: own, .. } | TableFactor::Derived { alias: own, .. } =
                    &mut table
                {
                    *own = alias.take().or(Some(TableAlias {
                        explicit: true,
                        name: name.clone(),
                        columns: Vec::new(),
                        at: None,
                    }));
                }
                *factor = table;
            }
            ControlFlow::Continue(())
        }
    }
    VisitMut::visit(expr, &mut Substitution(value, 0)).break_value().map_or(Ok(()), Err)
}
