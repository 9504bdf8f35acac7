//! Unquoted names match whatever their case; an exact match wins.
//!
//! The planner matches names exactly, so each is first given the spelling that the statement's
//! tables and aliases have. Where they have several, the planner's complaint says which is meant.

use std::collections::HashSet;
use std::ops::ControlFlow;

use arrow::datatypes::{DataType, Fields, SchemaRef};
use datafusion::common::{DFSchema, DataFusionError, SchemaError};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, ExcludeSelectItem, Expr, FunctionArguments, Ident, JoinConstraint, JoinOperator, ObjectName,
    ObjectNamePart, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, TableAlias, TableFactor,
    Value, VisitMut, VisitorMut,
};

use crate::words::same_but_for_case;

/// The one of `names` that `name` means, if there is no doubt.
pub fn spelling_among<'a>(name: &Ident, names: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let alike: HashSet<&String> =
        names.into_iter().filter(|known| same_but_for_case(known, &name.value)).collect();
    let only = || alike.iter().next().filter(|_| alike.len() == 1 && name.quote_style.is_none());
    alike.get(&name.value).or_else(only).map(|known| (*known).clone())
}

#[derive(Default)]
pub struct KnownNames {
    tables: Vec<Fields>,
    /// Aliases and the names of tables, which the statement itself gives.
    defined: Vec<String>,
    /// The spellings that a complaint has led to, so that none is tried twice.
    tried: HashSet<(String, Option<datafusion::common::Span>)>,
}

impl KnownNames {
    pub fn add_table(&mut self, schema: SchemaRef) {
        self.tables.push(schema.fields().clone());
    }

    pub fn add_columns(&mut self, schema: Option<&DFSchema>) {
        if let Some(schema) = schema {
            self.tables.push(schema.fields().clone());
            self.defined.extend(schema.iter().find_map(|(table, _)| Some(table?.table().to_owned())));
        }
    }

    /// Says whether any was spelt otherwise.
    pub fn match_names(&mut self, syntax: &mut impl VisitMut) -> bool {
        let _ = syntax.visit(&mut Definitions(&mut self.defined));
        let mut names: Vec<&String> = self.defined.iter().collect();
        self.tables.iter().for_each(|fields| add_names(fields, &mut names));
        let has_column =
            |wanted: &str| self.tables.iter().flatten().any(|field| same_but_for_case(field.name(), wanted));
        let mut has_respelt = false;
        let respell = |name: &mut Ident| {
            if let Some(known) =
                spelling_among(name, names.iter().copied()).filter(|known| *known != name.value)
            {
                (name.value, has_respelt) = (known, true);
            }
        };
        let _ = syntax.visit(&mut Uses { respell, has_column });
        has_respelt
    }

    /// If `error` is of a column that is there in another case, respells it and says so.
    pub fn match_unknown_column(&mut self, syntax: &mut impl VisitMut, error: &DataFusionError) -> bool {
        let first = error.iter().next().map(DataFusionError::find_root);
        let Some(DataFusionError::SchemaError(complaint, _)) = first else { return false };
        let SchemaError::FieldNotFound { field, valid_fields } = complaint.as_ref() else { return false };
        let in_table =
            valid_fields.iter().filter(|valid| field.relation.is_none() || valid.relation == field.relation);
        let Some(spelling) = spelling_among(&Ident::new(&field.name), in_table.map(|valid| &valid.name))
        else {
            return false;
        };
        let (place, mut is_changed) = (error.diagnostic().and_then(|about| about.span), false);
        if !self.tried.insert((spelling.clone(), place)) {
            return false;
        }
        let respell = |name: &mut Ident| {
            let is_there = place.is_none_or(|place| {
                (place.end.line, place.end.column) == (name.span.end.line, name.span.end.column)
            });
            if is_there && name.quote_style.is_none() && name.value == field.name {
                (name.value, is_changed) = (spelling.clone(), true);
            }
        };
        let _ = syntax.visit(&mut Uses { respell, has_column: |_: &str| false });
        is_changed
    }
}

fn add_names<'a>(fields: &'a [arrow::datatypes::FieldRef], names: &mut Vec<&'a String>) {
    for field in fields {
        names.push(field.name());
        match field.data_type() {
            DataType::Struct(inner) => add_names(inner, names),
            DataType::List(item) | DataType::LargeList(item) => add_names(std::slice::from_ref(item), names),
            _ => {}
        }
    }
}

/// Gathers the names that a statement gives.
struct Definitions<'a>(&'a mut Vec<String>);

impl Definitions<'_> {
    fn add_alias(&mut self, alias: &TableAlias) {
        self.0.extend(
            alias
                .columns
                .iter()
                .map(|column| &column.name)
                .chain([&alias.name])
                .map(|name| name.value.clone()),
        );
    }
}

impl VisitorMut for Definitions<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        query.with.iter().flat_map(|with| &with.cte_tables).for_each(|table| self.add_alias(&table.alias));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let alias = |item: &SelectItem| {
            if let SelectItem::ExprWithAlias { alias, .. } = item { Some(alias.value.clone()) } else { None }
        };
        self.0.extend(select.projection.iter().filter_map(alias));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        match factor {
            TableFactor::Table { alias: Some(alias), .. }
            | TableFactor::Derived { alias: Some(alias), .. }
            | TableFactor::UNNEST { alias: Some(alias), .. } => {
                self.add_alias(alias);
            }
            TableFactor::Table { name, .. } => self.0.extend(parts(name).map(|part| part.value.clone())),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

pub fn parts(name: &mut ObjectName) -> impl DoubleEndedIterator<Item = &mut Ident> {
    name.0
        .iter_mut()
        .filter_map(|part| if let ObjectNamePart::Identifier(part) = part { Some(part) } else { None })
}

/// Visits every use of a column's or a table's name.
struct Uses<R, H> {
    respell: R,
    has_column: H,
}

impl<R: FnMut(&mut Ident), H: Fn(&str) -> bool> VisitorMut for Uses<R, H> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        // A column called `current_date` is that column, not today.
        if let Expr::Function(call) = expr
            && call.args == FunctionArguments::None
            && let Some(name) = call
                .name
                .0
                .first()
                .and_then(ObjectNamePart::as_ident)
                .filter(|name| (self.has_column)(&name.value))
        {
            *expr = Expr::Identifier(name.clone());
        }
        match expr {
            Expr::Identifier(name) => (self.respell)(name),
            Expr::CompoundIdentifier(names) => names.iter_mut().for_each(&mut self.respell),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// In `f(x).a` or `x[1].a`, the planner takes the field's name only as a text.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::CompoundFieldAccess { root, access_chain } = expr {
            let mut is_name = matches!(**root, Expr::Identifier(_));
            for access in access_chain {
                match access {
                    AccessExpr::Dot(field) if !is_name => {
                        if let Expr::Identifier(name) = field {
                            *field = Expr::value(Value::SingleQuotedString(std::mem::take(&mut name.value)));
                        }
                    }
                    AccessExpr::Dot(_) => {}
                    AccessExpr::Subscript(_) => is_name = false,
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        for item in &mut select.projection {
            let options = match item {
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) => {
                    parts(table).for_each(&mut self.respell);
                    options
                }
                SelectItem::Wildcard(options) => options,
                _ => continue,
            };
            let excluded = options.opt_exclude.iter_mut().flat_map(|exclude| match exclude {
                ExcludeSelectItem::Single(name) => std::slice::from_mut(name),
                ExcludeSelectItem::Multiple(names) => names,
            });
            let excepted = options
                .opt_except
                .iter_mut()
                .flat_map(|except| except.additional_elements.iter_mut().chain([&mut except.first_element]));
            let replaced = options
                .opt_replace
                .iter_mut()
                .flat_map(|replace| &mut replace.items)
                .map(|item| &mut item.column_name);
            excluded.flat_map(parts).chain(excepted).chain(replaced).for_each(&mut self.respell);
        }
        for join in select.from.iter_mut().flat_map(|table| &mut table.joins) {
            use JoinOperator::*;
            if let Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on)
            | FullOuter(on) | LeftSemi(on) | LeftAnti(on) = &mut join.join_operator
                && let JoinConstraint::Using(columns) = on
            {
                columns.iter_mut().flat_map(parts).for_each(&mut self.respell);
            }
        }
        ControlFlow::Continue(())
    }
}
