//! `CREATE PROBE` and `CREATE INDICATOR`.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{self, Expr, Ident};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token};

use super::{NativeText, Table, Target, Words, refuse};
use crate::error::Source;

const TYPES: [&str; 6] =
    ["SINGLE METRIC", "DOUBLE METRICS", "TABULAR METRICS", "RECORDS COMPARISON", "COPY ROWS", "EXPORT ROWS"];

#[derive(Debug)]
pub struct Probe {
    pub name: Ident,
    pub code: String,
    /// As it is written, such as `SINGLE METRIC`.
    pub type_name: &'static str,
    pub job: ProbeJob,
    pub source: Arc<Source>,
}

#[derive(Debug)]
pub enum ProbeJob {
    /// The metric; or the total and the metric.
    Figures(Vec<Operand>),
    Tabular(Box<Operand>),
    Comparison {
        tables: Box<[Table; 2]>,
        key: Vec<Ident>,
    },
    Copy(NativeText),
    Export {
        table: Box<Table>,
        target: Target,
    },
}

#[derive(Debug)]
pub struct Operand {
    pub table: Table,
    /// Stands in for no row, or NULL.
    pub default: Option<f64>,
}

impl Probe {
    /// From after the word `PROBE`.
    pub(super) fn parse(parser: &mut Parser, source: &Arc<Source>) -> Result<Self, ParserError> {
        let name = parser.parse_identifier()?;
        let code = if parser.take("CODE") { parser.quoted("a code")? } else { name.value.clone() };
        let Some(type_name) = TYPES.into_iter().find(|words| parser.take(words)) else {
            return parser.expected(&TYPES.join(", "), parser.peek_token());
        };
        let second = |parser: &mut Parser| parser.expect_token(&Token::Comma).map(drop);
        let job = match type_name {
            "SINGLE METRIC" => ProbeJob::Figures(vec![Operand::parse(parser)?]),
            "DOUBLE METRICS" => ProbeJob::Figures(vec![
                Operand::parse(parser)?,
                second(parser).and_then(|()| Operand::parse(parser))?,
            ]),
            "TABULAR METRICS" => ProbeJob::Tabular(Box::new(Operand::parse(parser)?)),
            "RECORDS COMPARISON" => ProbeJob::Comparison {
                tables: Box::new([
                    Table::parse(parser)?,
                    second(parser).and_then(|()| Table::parse(parser))?,
                ]),
                key: if parser.take("KEY") { parser.names()? } else { Vec::new() },
            },
            "COPY ROWS" => ProbeJob::Copy(parser.require("ON").and_then(|()| NativeText::parse(parser))?),
            _ => ProbeJob::Export {
                table: Box::new(Table::parse(parser)?),
                target: parser.require("INTO").and_then(|()| Target::parse(parser))?,
            },
        };
        Ok(Self { name, code, type_name, job, source: Arc::clone(source) })
    }

    /// Such a probe runs only when it is named.
    pub fn writes(&self) -> bool {
        matches!(self.job, ProbeJob::Copy(_) | ProbeJob::Export { .. })
    }

    pub fn tables(&self) -> Vec<&Table> {
        match &self.job {
            ProbeJob::Figures(operands) => operands.iter().map(|operand| &operand.table).collect(),
            ProbeJob::Tabular(operand) => vec![&operand.table],
            ProbeJob::Comparison { tables, .. } => tables.iter().collect(),
            ProbeJob::Copy(_) => Vec::new(),
            ProbeJob::Export { table, .. } => vec![table],
        }
    }

    /// What it reads, as the `dataset` of its results.
    pub fn dataset(&self) -> String {
        let mut names: indexmap::IndexSet<String> =
            self.tables().into_iter().flat_map(Table::origins).collect();
        if let ProbeJob::Copy(statement) = &self.job {
            names.insert(statement.source.value.clone());
        }
        Vec::from_iter(names).join(", ")
    }
}

impl Operand {
    fn parse(parser: &mut Parser) -> Result<Self, ParserError> {
        Ok(Self {
            table: Table::parse(parser)?,
            default: parser.take("DEFAULT").then(|| parser.number()).transpose()?,
        })
    }
}

#[derive(Debug)]
pub struct Indicator {
    pub code: String,
    pub strategy: Strategy,
    pub warn_below: Option<f64>,
    pub fail_below: Option<f64>,
    /// Where its strategy is written.
    pub place: (Arc<Source>, Span),
}

#[derive(Debug)]
pub enum Strategy {
    ErrorPercentage,
    PercentageDeviation,
    /// 100 at the expected value and 0 at a bound. Past the expected value on a side with no bound, 100.
    Linear {
        lowest: Option<f64>,
        expected: f64,
        highest: Option<f64>,
    },
    Expression(Box<Expr>),
}

impl Indicator {
    /// From after the word `INDICATOR`.
    pub(super) fn parse(parser: &mut Parser, source: &Arc<Source>) -> Result<Self, ParserError> {
        let code = parser.parse_identifier()?.value;
        parser.require("SCORE")?;
        let (start, strategy) = (parser.peek_token().span, Strategy::parse(parser)?);
        let place = (Arc::clone(source), start.union(&parser.get_current_token().span));
        let mut own = Self { code, strategy, warn_below: None, fail_below: None, place };
        loop {
            let threshold = match () {
                () if own.warn_below.is_none() && parser.take("WARN BELOW") => &mut own.warn_below,
                () if own.fail_below.is_none() && parser.take("FAIL BELOW") => &mut own.fail_below,
                () => return Ok(own),
            };
            let at = parser.peek_token().span;
            if !(0.0..=100.0).contains(threshold.insert(parser.number()?)) {
                return Err(refuse("a threshold is a score, from 0 to 100", at));
            } else if own.warn_below.zip(own.fail_below).is_some_and(|(warn, fail)| warn < fail) {
                return Err(refuse("WARN BELOW cannot be lower than FAIL BELOW", at));
            }
        }
    }
}

impl Strategy {
    fn parse(parser: &mut Parser) -> Result<Self, ParserError> {
        let start = parser.peek_token().span;
        let bounded =
            [("minimum", &["lowest"][..]), ("maximum", &["highest"]), ("distance", &["lowest", "highest"])];
        for (name, strategy) in
            [("error_percentage", Self::ErrorPercentage), ("percentage_deviation", Self::PercentageDeviation)]
        {
            if parser.take(name) {
                let _ = parser.consume_tokens(&[Token::LParen, Token::RParen]);
                return Ok(strategy);
            }
        }
        let Some((name, bounds)) = bounded.into_iter().find(|(name, _)| parser.take(name)) else {
            let expr = parser.parse_expr()?;
            let unknown = |part: &Expr| match part {
                Expr::Identifier(name)
                    if !["metric", "total"].contains(&name.value.to_lowercase().as_str()) =>
                {
                    std::ops::ControlFlow::Break(name.span)
                }
                _ => std::ops::ControlFlow::Continue(()),
            };
            let message = "a score is error_percentage, percentage_deviation, minimum(...), maximum(...), distance(...), \
                or an expression of metric and total";
            return ast::visit_expressions(&expr, unknown)
                .break_value()
                .map_or(Ok(Self::Expression(Box::new(expr))), |at| Err(refuse(message, at)));
        };
        let option = |parser: &mut Parser| {
            let name = parser.parse_identifier()?.value.to_lowercase();
            parser.expect_token(&Token::RArrow).and_then(|_| Ok((name, parser.number()?)))
        };
        let given = parser.in_parentheses(|parser| parser.parse_comma_separated(option))?;
        let value = |wanted: &str| given.iter().find(|(name, _)| name == wanted).map(|&(_, value)| value);
        let (lowest, highest) = (value("lowest"), value("highest"));
        match value("expected")
            .filter(|_| given.len() == bounds.len() + 1 && bounds.iter().all(|bound| value(bound).is_some()))
        {
            None => Err(refuse(
                &format!("{name} takes expected => number, {} => number", bounds.join(" => number, ")),
                start,
            )),
            Some(expected)
                if lowest.is_some_and(|lowest| lowest > expected)
                    || highest.is_some_and(|highest| highest < expected) =>
            {
                Err(refuse("the order must be lowest, expected, highest", start))
            }
            Some(expected) => Ok(Self::Linear { lowest, expected, highest }),
        }
    }
}
