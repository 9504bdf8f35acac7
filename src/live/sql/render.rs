//! The allow-list: our expressions as a database's SQL, where it would give the same answer.
//! Everything else is `None`, and runs here.

use arrow::datatypes::DataType;
use assay_udfs::values::is_text;
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::{AggregateFunction, Case, Like, ScalarFunction};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator};

use super::{Dialect, SqlColumn};
use crate::live::{Cell, Layout};

/// A longer list could pass a limit of the database's.
const MOST_LISTED: usize = 1000;

pub(super) struct Renderer<'a> {
    dialect: Dialect,
    columns: &'a [SqlColumn],
    layout: &'a Layout,
    schema: DFSchema,
}

impl<'a> Renderer<'a> {
    pub fn new(dialect: Dialect, columns: &'a [SqlColumn], layout: &'a Layout) -> Option<Self> {
        Some(Self { dialect, columns, layout, schema: DFSchema::try_from(layout.schema.clone()).ok()? })
    }

    /// A condition for `WHERE`. Text that is equal to us is equal in any collation, so a plain
    /// comparison is added, which an index can serve.
    pub fn filter(&self, expr: &Expr) -> Option<String> {
        let (subject, values) = match expr {
            Expr::BinaryExpr(both) if both.op == Operator::Eq => {
                (&both.left, std::slice::from_ref(&*both.right))
            }
            Expr::InList(list) if !list.negated => (&list.expr, &list.list[..]),
            _ => return self.condition(expr),
        };
        let plain = |value: &Expr| {
            let text = value.as_literal()?.try_as_str()??;
            (text.is_ascii() && !text.contains('\\')).then(|| self.dialect.text(text))
        };
        let column = self.column(subject).filter(|column| column.is_plain_text);
        let indexed = column.zip(values.iter().map(plain).collect::<Option<Vec<_>>>());
        let indexed =
            indexed.map(|(column, values)| format!("{} IN ({}) AND ", column.selected, values.join(", ")));
        Some(indexed.unwrap_or_default() + &self.condition(expr)?)
    }

    /// A value to group by or to count the different ones of.
    pub fn key(&self, expr: &Expr) -> Option<String> {
        let columns: Vec<Expr> = expr.column_refs().into_iter().cloned().map(Expr::Column).collect();
        let is_groupable = |column| self.column(column).is_some_and(|column| column.is_groupable);
        self.value(expr).filter(|_| !columns.is_empty() && columns.iter().all(is_groupable))
    }

    pub fn aggregate(&self, expr: &Expr) -> Option<String> {
        let (AggregateFunction { func, params }, dialect) = match expr {
            Expr::Alias(alias) => return self.aggregate(&alias.expr),
            Expr::AggregateFunction(call) if call.params.order_by.is_empty() => (call, self.dialect),
            _ => return None,
        };
        let [input] = &params.args[..] else { return None };
        let filtered = |value: String| match &params.filter {
            Some(filter) => Some(format!("CASE WHEN {} THEN {value} END", self.condition(filter)?)),
            None => Some(value),
        };
        let data_type = self.type_of(input)?;
        Some(match (func.name(), params.distinct) {
            ("count", false) if input.as_literal().is_some_and(|value| !value.is_null()) => {
                format!("count({})", filtered(if params.filter.is_some() { "1" } else { "*" }.into())?)
            }
            ("count", false) => format!("count({})", filtered(self.nullable(input)?)?),
            ("count", true) => format!("count(DISTINCT {})", filtered(self.key(input)?)?),
            (name @ ("min" | "max"), _) if data_type != DataType::Boolean => {
                format!("{name}({})", filtered(self.value(input)?)?)
            }
            // SQLite's sums overflow, and others may sum in the column's own type.
            (_, true) => return None,
            _ if !matches!(dialect, Dialect::Postgres | Dialect::MySql) => return None,
            ("sum", _) if data_type.is_numeric() => format!("sum({})", filtered(self.value(input)?)?),
            ("avg", _) if data_type == DataType::Float64 => {
                let value = filtered(self.value(input).or_else(|| self.value(self.before_float(input)?))?)?;
                format!("{} / NULLIF(count({value}), 0)", self.as_float(&format!("sum({value})"))?)
            }
            _ => return None,
        })
    }

    /// The decimal that is being made a float. A database would round it otherwise than we do, which
    /// matters to a comparison, but is lost in a mean.
    fn before_float<'e>(&self, expr: &'e Expr) -> Option<&'e Expr> {
        let inner = match expr {
            Expr::Cast(cast) => &cast.expr,
            Expr::ScalarFunction(call) if call.name() == "widened" => &call.args[0],
            _ => return None,
        };
        self.type_of(inner)?.is_decimal().then_some(inner)
    }

    fn condition(&self, expr: &Expr) -> Option<String> {
        // Not every database has IS TRUE.
        let verdict = |inner: &Expr, [if_true, if_false, if_null]: [u8; 3]| {
            let inner = self.condition(inner)?;
            Some(match self.dialect {
                Dialect::Odbc(_) => format!(
                    "(CASE WHEN {inner} THEN {if_true} WHEN NOT {inner} THEN {if_false} ELSE {if_null} END = 1)"
                ),
                _ => {
                    let not = if if_true + if_false + if_null == 2 { "NOT " } else { "" };
                    let value = if if_true == if_false {
                        "NULL"
                    } else if if_false == if_null {
                        "TRUE"
                    } else {
                        "FALSE"
                    };
                    format!("({inner} IS {not}{value})")
                }
            })
        };
        let is_boolean = |inner: &Expr| self.type_of(inner) == Some(DataType::Boolean);
        let not = |negated: bool| if negated { "NOT " } else { "" };
        Some(match expr {
            Expr::Alias(alias) => self.condition(&alias.expr)?,
            Expr::Not(inner) => format!("(NOT {})", self.condition(inner)?),
            Expr::IsTrue(inner) => verdict(inner, [1, 0, 0])?,
            Expr::IsFalse(inner) => verdict(inner, [0, 1, 0])?,
            Expr::IsNotTrue(inner) => verdict(inner, [0, 1, 1])?,
            Expr::IsNotFalse(inner) => verdict(inner, [1, 0, 1])?,
            Expr::IsNull(inner) | Expr::IsUnknown(inner) if is_boolean(inner) => verdict(inner, [0, 0, 1])?,
            Expr::IsNotNull(inner) | Expr::IsNotUnknown(inner) if is_boolean(inner) => {
                verdict(inner, [1, 1, 0])?
            }
            Expr::IsNull(inner) => format!("({} IS NULL)", self.nullable(inner)?),
            Expr::IsNotNull(inner) => format!("({} IS NOT NULL)", self.nullable(inner)?),
            Expr::BinaryExpr(both) if matches!(both.op, Operator::And | Operator::Or) => {
                format!("({} {} {})", self.condition(&both.left)?, both.op, self.condition(&both.right)?)
            }
            Expr::BinaryExpr(both) => {
                self.comparison(&self.value(&both.left)?, both.op, &self.value(&both.right)?)?
            }
            Expr::Between(range) => {
                let [value, low, high] = [&range.expr, &range.low, &range.high].map(|part| self.value(part));
                format!("({} {}BETWEEN {} AND {})", value?, not(range.negated), low?, high?)
            }
            Expr::InList(list) if (1..=MOST_LISTED).contains(&list.list.len()) => {
                let values: Vec<String> =
                    list.list.iter().map(|item| self.value(item)).collect::<Option<_>>()?;
                format!("({} {}IN ({}))", self.value(&list.expr)?, not(list.negated), values.join(", "))
            }
            Expr::Like(like) => format!("({}{})", not(like.negated), self.like(like)?),
            Expr::ScalarFunction(call) => self.test(call)?,
            Expr::Column(_) | Expr::Literal(..) | Expr::Case(_) if !self.dialect.is_odbc() => {
                self.value(expr)?
            }
            _ => return None,
        })
    }

    fn comparison(&self, left: &str, operator: Operator, right: &str) -> Option<String> {
        use Operator::*;
        let same = match self.dialect {
            Dialect::Postgres => Some("IS NOT DISTINCT FROM"),
            Dialect::MySql => Some("<=>"),
            Dialect::Sqlite => Some("IS"),
            Dialect::Odbc(_) => None,
        };
        Some(match operator {
            Eq | Lt | LtEq | Gt | GtEq => format!("({left} {operator} {right})"),
            NotEq => format!("({left} <> {right})"),
            IsNotDistinctFrom => format!("({left} {} {right})", same?),
            IsDistinctFrom => format!("(NOT ({left} {} {right}))", same?),
            _ => return None,
        })
    }

    fn like(&self, like: &Like) -> Option<String> {
        let pattern = like.pattern.as_literal()?.try_as_str()??;
        if like.case_insensitive || like.escape_char.is_some() || pattern.contains('\\') {
            return None;
        }
        match self.dialect {
            // Among bytes, `_` would be one byte and not one character.
            Dialect::MySql if pattern.contains('_') => None,
            Dialect::Postgres | Dialect::MySql => {
                Some(format!("({} LIKE {})", self.value(&like.expr)?, self.value(&like.pattern)?))
            }
            _ => None,
        }
    }

    /// A function that gives true or false.
    fn test(&self, call: &ScalarFunction) -> Option<String> {
        let [input] = &call.args[..] else { return None };
        let data_type = self.type_of(input)?;
        // Only PostgreSQL stores NaN.
        let is_nan = || {
            let value = self.value(input).filter(|_| data_type.is_floating())?;
            Some(if self.dialect == Dialect::Postgres {
                format!("({value} = 'NaN')")
            } else {
                format!("({value} <> {value})")
            })
        };
        let Some(placeholders) =
            assay_udfs::placeholders_of(&call.func).filter(|_| call.name() == "is_missing")
        else {
            return match call.name() {
                "isnan" => is_nan(),
                "opaque" => self.condition(input),
                _ => None,
            };
        };
        let is_null = format!("{} IS NULL", self.nullable(input)?);
        let spaces = ('\0'..='\u{3000}').filter(|character| character.is_whitespace()).map(u32::from);
        let (trim, spaces) = match self.dialect {
            _ if data_type.is_floating() => return Some(format!("({is_null} OR {})", is_nan()?)),
            _ if !is_text(&data_type) => return Some(format!("({is_null})")),
            Dialect::Postgres => {
                ("btrim", format!("E'{}'", spaces.map(|code| format!("\\u{code:04X}")).collect::<String>()))
            }
            Dialect::Sqlite => (
                "trim",
                format!("char({})", spaces.map(|code| code.to_string()).collect::<Vec<_>>().join(",")),
            ),
            _ => return None,
        };
        // With these collations, `upper` changes only ASCII.
        let words = placeholders.words().iter().map(|word| word.to_ascii_uppercase()).chain([String::new()]);
        let words: Vec<String> =
            words.map(|word| self.dialect.literal(&Cell::text(word), &data_type)).collect::<Option<_>>()?;
        Some(format!(
            "({is_null} OR upper({trim}({}, {spaces})) IN ({}))",
            self.value(input)?,
            words.join(", ")
        ))
    }

    /// A value of which it matters only whether it is NULL.
    fn nullable(&self, expr: &Expr) -> Option<String> {
        self.column(expr).map(|column| column.selected.clone()).or_else(|| self.value(expr))
    }

    fn value(&self, expr: &Expr) -> Option<String> {
        let data_type = self.type_of(expr)?;
        match expr {
            Expr::Alias(alias) => self.value(&alias.expr),
            Expr::Column(_) => self.column(expr)?.operand.clone().filter(|_| !data_type.is_binary()),
            Expr::Literal(value, _) if has_nanos(value) => None,
            Expr::Literal(value, _) => self.dialect.literal(&Cell::of_scalar(value).ok()?, &data_type),
            Expr::Cast(cast) => self.cast(&cast.expr, &data_type),
            Expr::Case(case) if !self.dialect.is_odbc() => self.case(case),
            Expr::ScalarFunction(call) if data_type != DataType::Boolean => self.function(call, &data_type),
            _ if data_type == DataType::Boolean && !self.dialect.is_odbc() => self.condition(expr),
            _ => None,
        }
    }

    fn case(&self, case: &Case) -> Option<String> {
        let branch = |(when, then): &(Box<Expr>, Box<Expr>)| {
            Some(format!(" WHEN {} THEN {}", self.condition(when)?, self.value(then)?))
        };
        let branches: String = case.when_then_expr.iter().map(branch).collect::<Option<_>>()?;
        let otherwise =
            case.else_expr.as_ref().map_or(Some("NULL".into()), |otherwise| self.value(otherwise))?;
        case.expr.is_none().then(|| format!("(CASE{branches} ELSE {otherwise} END)"))
    }

    fn function(&self, call: &ScalarFunction, data_type: &DataType) -> Option<String> {
        let operator = [("add", '+'), ("subtract", '-'), ("multiply", '*')]
            .into_iter()
            .find(|known| known.0 == call.name());
        match (call.name(), &call.args[..], self.dialect) {
            ("in_one_form", [input], _) if data_type.is_floating() => self.value(input),
            ("opaque" | "widened", [input], _) => self.cast(input, data_type),
            ("character_length", [input], Dialect::Postgres) => {
                Some(format!("char_length({})", self.value(input)?))
            }
            ("character_length", [input], Dialect::MySql) => {
                Some(format!("char_length(CONVERT({} USING utf8mb4))", self.value(input)?))
            }
            // As decimals, so that nothing overflows there that would not here.
            (_, [left, right], Dialect::Postgres | Dialect::MySql)
                if digits(data_type).is_some_and(|(_, scale)| scale <= 30) =>
            {
                let exact = match self.dialect {
                    Dialect::Postgres => "NUMERIC".into(),
                    _ => format!("DECIMAL(65,{})", digits(&self.type_of(left)?)?.1),
                };
                Some(format!(
                    "(CAST({} AS {exact}) {} {})",
                    self.value(left)?,
                    operator?.1,
                    self.value(right)?
                ))
            }
            _ => None,
        }
    }

    /// Only a cast that keeps every value, which the database then has no need of.
    fn cast(&self, input: &Expr, to: &DataType) -> Option<String> {
        use DataType::*;
        let (from, value) = (self.type_of(input)?, self.value(input)?);
        let has_times = matches!(self.dialect, Dialect::Postgres | Dialect::MySql);
        let is_utc = |zone: &Option<std::sync::Arc<str>>| {
            zone.as_deref().is_none_or(|zone| zone == crate::semantics::UTC)
        };
        match (&from, to) {
            _ if from == *to || is_text(&from) && is_text(to) => Some(value),
            (Boolean, _) if to.is_integer() => {
                Some(format!("(CASE WHEN {value} THEN 1 WHEN NOT {value} THEN 0 END)"))
            }
            (_, Float64) if from.is_integer() || from == Float32 => self.as_float(&value),
            (Date32 | Timestamp(..), Timestamp(arrow::datatypes::TimeUnit::Microsecond, zone))
                if has_times && is_utc(zone) =>
            {
                Some(value)
            }
            _ if from.is_integer() && to.is_integer() => {
                let is_wider = to.primitive_width() > from.primitive_width();
                (is_wider && (to.is_signed_integer() || from.is_unsigned_integer())).then_some(value)
            }
            _ if to.is_decimal() => {
                let (from, to) = digits(&from).zip(digits(to))?;
                (to.0 >= from.0 && to.1 >= from.1).then_some(value)
            }
            _ => None,
        }
    }

    fn as_float(&self, value: &str) -> Option<String> {
        match self.dialect {
            Dialect::Postgres | Dialect::Sqlite => Some(format!("CAST({value} AS DOUBLE PRECISION)")),
            Dialect::MySql => Some(format!("({value} + 0e0)")),
            Dialect::Odbc(_) => None,
        }
    }

    fn column(&self, expr: &Expr) -> Option<&SqlColumn> {
        self.columns.get(self.layout.operand(expr)?.0)
    }

    fn type_of(&self, expr: &Expr) -> Option<DataType> {
        expr.get_type(&self.schema).ok()
    }
}

fn has_nanos(value: &datafusion::common::ScalarValue) -> bool {
    matches!(value, datafusion::common::ScalarValue::TimestampNanosecond(Some(nanos), _) if nanos % 1000 != 0)
}

/// Before and after the point.
fn digits(data_type: &DataType) -> Option<(i16, i16)> {
    match *data_type {
        DataType::Decimal128(digits, scale) | DataType::Decimal256(digits, scale) => {
            Some((i16::from(digits) - i16::from(scale), scale.into()))
        }
        _ if data_type.is_integer() => {
            Some(([3, 5, 10, 20][data_type.primitive_width()?.ilog2() as usize], 0))
        }
        _ => None,
    }
}
