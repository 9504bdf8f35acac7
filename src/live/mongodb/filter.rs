//! Our filters as MongoDB's, which keep at least the documents that ours would. Ours run again here.

use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::{Expr, Operator};
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, DateTime, Document, doc};

use crate::live::{Cell, Layout, is_object_id};

const TYPES: [&str; 20] = [
    "double",
    "string",
    "object",
    "array",
    "binData",
    "undefined",
    "objectId",
    "bool",
    "date",
    "regex",
    "dbPointer",
    "javascript",
    "symbol",
    "javascriptWithScope",
    "int",
    "timestamp",
    "long",
    "decimal",
    "minKey",
    "maxKey",
];

/// Whether MongoDB takes the name for a field of the document itself.
pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('$') && !name.contains('.')
}

pub fn at_least(filter: &Expr, layout: &Layout) -> Option<Document> {
    let field = |expr: &Expr| {
        let expr = match expr {
            Expr::ScalarFunction(call) if call.name() == "in_one_form" => &call.args[0],
            other => other,
        };
        layout.operand(expr).map(|(_, field)| field).filter(|field| is_plain_name(field.name()))
    };
    match filter {
        Expr::BinaryExpr(both) if both.op == Operator::And => {
            Some(doc! { "$and": [at_least(&both.left, layout)?, at_least(&both.right, layout)?] })
        }
        Expr::BinaryExpr(both) if both.op == Operator::Or => {
            Some(doc! { "$or": [at_least(&both.left, layout)?, at_least(&both.right, layout)?] })
        }
        Expr::BinaryExpr(both) => {
            let field = field(&both.left)?;
            let (low, high) = bounds(&both.right, field)?;
            let is_ordered = field.data_type().is_numeric() || field.data_type().is_temporal();
            let tests = match both.op {
                Operator::Eq => vec![doc! { "$eq": low }],
                // To us, NaN is the greatest number.
                Operator::Gt | Operator::GtEq if field.data_type().is_floating() => {
                    vec![doc! { "$gte": low }, doc! { "$eq": f64::NAN }]
                }
                Operator::Gt | Operator::GtEq if is_ordered => vec![doc! { "$gte": low }],
                Operator::Lt | Operator::LtEq if is_ordered => vec![doc! { "$lte": high }],
                _ => return None,
            };
            or_of_another_type(field, tests)
        }
        Expr::InList(list) if !list.negated => {
            let field = field(&list.expr)?;
            let values: Vec<Bson> =
                list.list.iter().map(|item| Some(bounds(item, field)?.0)).collect::<Option<_>>()?;
            or_of_another_type(field, vec![doc! { "$in": values }])
        }
        Expr::Not(flag) => or_of_another_type(field(flag)?, vec![doc! { "$eq": false }]),
        Expr::Column(_) => or_of_another_type(field(filter)?, vec![doc! { "$eq": true }]),
        Expr::IsNull(value) => or_of_another_type(field(value)?, vec![doc! { "$eq": null }]),
        Expr::IsNotNull(value) => Some(doc! { field(value)?.name(): { "$exists": true } }),
        _ => None,
    }
}

/// MongoDB's tests pass over values of other types. Those are let through, so that they are seen and
/// change the column's type, as they would with no filter.
fn or_of_another_type(field: &Field, tests: Vec<Document>) -> Option<Document> {
    let own: &[&str] = match field.data_type() {
        _ if is_object_id(field) => &["objectId"],
        DataType::Utf8View => &["string"],
        DataType::Boolean => &["bool"],
        DataType::Int64 => &["int", "long"],
        DataType::Float64 => &["int", "double"],
        DataType::Timestamp(..) => &["date"],
        _ => return None,
    };
    let others: Vec<&str> = TYPES.into_iter().filter(|name| !own.contains(name)).collect();
    let tests = tests.into_iter().chain([doc! { "$type": others }]);
    Some(doc! { "$or": tests.map(|test| doc! { field.name(): test }).collect::<Vec<_>>() })
}

/// The nearest values that BSON has, at or below and at or above a literal.
fn bounds(literal: &Expr, field: &Field) -> Option<(Bson, Bson)> {
    let value = match Cell::of_scalar(literal.as_literal()?).ok()? {
        Cell::Text(hex) if is_object_id(field) => Bson::ObjectId(ObjectId::parse_str(hex).ok()?),
        Cell::Text(text) => Bson::String(text.into()),
        Cell::Bool(flag) => Bson::Boolean(flag),
        Cell::Int(number) => Bson::Int64(number),
        Cell::Float(number) if number.is_finite() => Bson::Double(number),
        Cell::Instant(micros) => {
            let [low, high] =
                [0, 1].map(|later| Bson::DateTime(DateTime::from_millis(micros.div_euclid(1000) + later)));
            return Some((low, high));
        }
        _ => return None,
    };
    Some((value.clone(), value))
}
