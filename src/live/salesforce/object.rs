//! An object as a table: its fields from describe, and the SOQL that reads them.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, Operator, TableProviderFilterPushDown};
use serde::Deserialize;

use super::client::Client;
use super::records::{Reading, Shape};
use super::soql;
use crate::live::values::{DAY_MICROS, instant};
use crate::live::{Cell, Column, Described, Evidence, Layout, Reach, Relation, Request, Trust};

/// A query goes in a URL, which may have 16,384 bytes with its headers. Escapes can triple these.
const MOST_CONDITION_BYTES: usize = 1500;
/// The years 1700 to 4000, which are all that Salesforce takes.
const VALID_DAYS: std::ops::Range<i64> = -98_600..741_400;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Boolean,
    Integer,
    Decimal,
    Date,
    DateTime,
    Time,
}

impl Kind {
    /// Where no field is described, by the exact form that Salesforce gives dates in.
    pub fn of_text(text: &str) -> Self {
        match text.len() {
            10 => Self::Date,
            28 if text.ends_with("+0000") => Self::DateTime,
            _ => Self::Text,
        }
    }

    /// A value that is not of the kind stays text.
    pub fn cell(self, text: &str) -> Cell<'_> {
        let micros = |text: &str| {
            let moment = Cell::text(text).moment()?;
            Some(
                i64::from(moment.days) * DAY_MICROS + moment.nanos? / 1000
                    - i64::from(moment.offset?) * 1_000_000,
            )
        };
        let cell = match self {
            Self::Text => None,
            Self::Boolean => text.parse().ok().map(Cell::Bool),
            Self::Integer | Self::Decimal => Some(Cell::number(text)),
            Self::Date => Cell::text(text)
                .moment()
                .filter(|moment| moment.nanos.is_none())
                .map(|moment| Cell::Date(moment.days)),
            Self::DateTime => micros(text).map(Cell::Instant),
            Self::Time => micros(&format!("1970-01-01T{text}")).map(Cell::Time),
        };
        cell.unwrap_or(Cell::text(text))
    }
}

#[derive(Deserialize)]
struct Field {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    filterable: bool,
}

impl Field {
    fn is(&self, types: &[&str]) -> bool {
        types.iter().any(|name| name.eq_ignore_ascii_case(&self.type_name))
    }

    fn kind(&self) -> Kind {
        match self.type_name.to_lowercase().as_str() {
            "boolean" => Kind::Boolean,
            "int" | "long" => Kind::Integer,
            "double" | "currency" | "percent" => Kind::Decimal,
            "date" => Kind::Date,
            "datetime" => Kind::DateTime,
            "time" => Kind::Time,
            _ => Kind::Text,
        }
    }

    fn column(&self) -> Column {
        let data_type = match self.kind() {
            // Values may have more digits than their field declares.
            Kind::Decimal => {
                return Column {
                    name: self.name.clone(),
                    evidence: Evidence::of_decimals(),
                    trust: Trust::Hint,
                };
            }
            Kind::Text => DataType::Utf8View,
            Kind::Boolean => DataType::Boolean,
            Kind::Integer => DataType::Int64,
            Kind::Date => DataType::Date32,
            Kind::DateTime => instant(),
            Kind::Time => DataType::Time64(TimeUnit::Microsecond),
        };
        Column { name: self.name.clone(), evidence: Evidence::declared(data_type), trust: Trust::Sure }
    }

    /// A test that keeps at least the rows that ours does. SOQL ignores the case of text, compares
    /// amounts in the org's currency, and takes whole seconds.
    fn test(&self, operator: Operator, value: &Expr) -> Option<String> {
        let value = Cell::of_scalar(value.as_literal()?).ok()?;
        let is_order = matches!(operator, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq);
        let is_sent = match (&value, operator) {
            (Cell::Text(id), Operator::Eq) if self.is(&["id", "reference"]) => soql::is_id(id),
            (Cell::Text(text), Operator::Eq) => {
                self.is(&["string", "email", "phone", "url", "picklist"])
                    && !text.is_empty()
                    && text.trim() == text
            }
            _ if !is_order && operator != Operator::Eq => false,
            (Cell::Int(number), _) => i32::try_from(*number).is_ok(),
            (Cell::Decimal { .. }, _) => self.is(&["double", "percent"]),
            (Cell::Date(days), _) => VALID_DAYS.contains(&(*days).into()),
            (&Cell::Instant(micros), _) if is_order && VALID_DAYS.contains(&(micros / DAY_MICROS)) => {
                let (operator, later) =
                    if matches!(operator, Operator::Gt | Operator::GtEq) { (">=", 0) } else { ("<=", 1) };
                let bound =
                    soql::literal(&Cell::Instant((micros.div_euclid(1_000_000) + later) * 1_000_000)).ok()?;
                return Some(format!("{} {operator} {bound}", self.name));
            }
            _ => false,
        };
        Some(format!("{} {operator} {}", self.name, soql::literal(&value).ok().filter(|_| is_sent)?))
    }
}

struct Object {
    client: Arc<Client>,
    name: String,
    fields: Vec<Field>,
}

pub async fn describe(client: &Arc<Client>, name: &str) -> Result<Described> {
    #[derive(Deserialize)]
    struct Description {
        fields: Vec<Field>,
    }
    let Description { mut fields } =
        client.get(&client.path(&format!("sobjects/{name}/describe")), &[]).await?;
    // The parts of a compound are fields too.
    fields.retain(|field| !field.is(&["address", "location"]));
    let columns = fields.iter().map(Field::column).collect();
    Ok(Described {
        relation: Arc::new(Object { client: Arc::clone(client), name: name.into(), fields }),
        columns,
        is_open: false,
    })
}

impl Object {
    fn condition(&self, filter: &Expr, layout: &Layout) -> Option<String> {
        let field = |expr: &Expr| self.fields.get(layout.operand(expr)?.0).filter(|field| field.filterable);
        // A boolean is never NULL, and `= null` would mean false.
        let nullable = |expr: &Expr| field(expr).filter(|field| field.kind() != Kind::Boolean);
        Some(match filter {
            Expr::BinaryExpr(both) if matches!(both.op, Operator::And | Operator::Or) => {
                format!(
                    "({} {} {})",
                    self.condition(&both.left, layout)?,
                    both.op,
                    self.condition(&both.right, layout)?
                )
            }
            Expr::BinaryExpr(both) => field(&both.left)?.test(both.op, &both.right)?,
            Expr::InList(list) if !list.negated => {
                let tests = list.list.iter().map(|item| field(&list.expr)?.test(Operator::Eq, item));
                format!("({})", tests.collect::<Option<Vec<_>>>()?.join(" OR "))
            }
            Expr::Column(_) => format!("{} = true", field(filter)?.name),
            Expr::Not(flag) => format!("{} = false", field(flag)?.name),
            Expr::IsNull(value) => format!("{} = null", nullable(value)?.name),
            Expr::IsNotNull(value) => format!("{} != null", nullable(value)?.name),
            _ => return None,
        })
    }
}

impl Relation for Object {
    fn accepts(&self, filter: &Expr, layout: &Layout) -> TableProviderFilterPushDown {
        match self.condition(filter, layout) {
            Some(_) => TableProviderFilterPushDown::Inexact,
            None => TableProviderFilterPushDown::Unsupported,
        }
    }

    fn request(&self, reach: &Reach, layout: &Layout) -> Arc<dyn Request> {
        let columns = reach.columns.clone().unwrap_or_else(|| (0..self.fields.len()).collect());
        let chosen: Vec<&Field> = columns.iter().map(|&column| &self.fields[column]).collect();
        let names: Vec<&str> = chosen.iter().map(|field| field.name.as_str()).collect();
        let mut soql = format!(
            "SELECT {} FROM {}",
            if names.is_empty() { "Id".into() } else { names.join(",") },
            self.name
        );
        let (start, conditions) =
            (soql.len(), reach.filters.iter().filter_map(|filter| self.condition(filter, layout)));
        for condition in conditions {
            if soql.len() - start + condition.len() <= MOST_CONDITION_BYTES {
                soql = format!("{soql} {} {condition}", if soql.len() == start { "WHERE" } else { "AND" });
            }
        }
        soql.extend(
            reach.limit.and_then(|rows| i32::try_from(rows).ok()).map(|rows| format!(" LIMIT {rows}")),
        );
        let shape = Shape::Fields {
            may_use_bulk: !chosen.iter().any(|field| field.is(&["base64"])),
            fields: chosen.iter().map(|field| (field.name.clone(), field.kind())).collect(),
            columns,
        };
        Arc::new(Reading { client: Arc::clone(&self.client), soql, shape })
    }
}
