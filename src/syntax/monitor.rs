//! `CREATE MONITOR` and `ACCEPT`.

use std::fmt;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use glob::Pattern;
use jiff::{SignedDuration, SpanRelativeTo};

use super::{Table, Words, refuse};
use crate::error::{Source, suggest};
use crate::words::same_but_for_case;

#[derive(Debug)]
pub struct Monitor {
    pub name: Ident,
    pub watched: Watched,
    pub versioned_by: Option<Expr>,
    pub consistent_with: Option<Table>,
    pub every: Option<SignedDuration>,
    pub settings: Vec<Setting>,
    pub source: Arc<Source>,
}

#[derive(Debug)]
pub enum Watched {
    Table(Box<Table>),
    /// Every dataset under a root.
    Lake {
        root: String,
        include: Vec<Pattern>,
        exclude: Vec<Pattern>,
    },
}

/// One entry of `METRICS`.
#[derive(Debug)]
pub struct Setting {
    pub name: Ident,
    pub subject: Subject,
    pub thresholds: Thresholds,
}

#[derive(Debug)]
pub enum Subject {
    Dataset(Metric),
    Column(Metric, Ident),
    EveryColumn(Metric),
    Custom(Box<Expr>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Thresholds {
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// In percent of the expected value.
    pub drift: Option<f64>,
    pub is_off: bool,
}

/// The metrics that every monitor has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    RowCount,
    Recency,
    Schema,
    FillRate,
    Uniqueness,
    OutlierRate,
    Conformity,
    DataDrift,
    NewValues,
    CategoricalConsistency,
    DatatypeConsistency,
    NormalizationConsistency,
}

impl Metric {
    const ALL: [(Self, &str); 12] = [
        (Self::RowCount, "row_count"),
        (Self::Recency, "recency"),
        (Self::Schema, "schema"),
        (Self::FillRate, "fill_rate"),
        (Self::Uniqueness, "uniqueness"),
        (Self::OutlierRate, "outlier_rate"),
        (Self::Conformity, "conformity"),
        (Self::DataDrift, "data_drift"),
        (Self::NewValues, "new_values"),
        (Self::CategoricalConsistency, "categorical_consistency"),
        (Self::DatatypeConsistency, "datatype_consistency"),
        (Self::NormalizationConsistency, "normalization_consistency"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|(_, known)| same_but_for_case(known, name)).map(|(metric, _)| metric)
    }

    pub fn is_consistency(self) -> bool {
        self as usize >= Self::CategoricalConsistency as usize
    }
}

impl Monitor {
    /// From after the word `MONITOR`.
    pub(super) fn parse(parser: &mut Parser, source: &Arc<Source>) -> Result<Self, ParserError> {
        let name = parser.parse_identifier()?;
        parser.require("ON")?;
        let is_lake =
            matches!(parser.peek_nth_token_ref(1).token, Token::SingleQuotedString(_)) && parser.take("LAKE");
        let watched = match is_lake {
            true => {
                Watched::Lake { root: parser.quoted("a path")?, include: Vec::new(), exclude: Vec::new() }
            }
            false => Watched::Table(Table::parse(parser)?.into()),
        };
        let source = Arc::clone(source);
        let mut own = Self {
            name,
            watched,
            versioned_by: None,
            consistent_with: None,
            every: None,
            settings: Vec::new(),
            source,
        };
        while parser.peek_token_ref().token != Token::EOF {
            own.parse_clause(parser)?;
        }
        let needs_other =
            |setting: &&Setting| Metric::named(&setting.name.value).is_some_and(Metric::is_consistency);
        match own.settings.iter().find(needs_other).filter(|_| own.consistent_with.is_none()) {
            Some(setting) => Err(refuse("this metric needs CONSISTENT WITH", setting.name.span)),
            None => Ok(own),
        }
    }

    fn parse_clause(&mut self, parser: &mut Parser) -> Result<(), ParserError> {
        if let Watched::Lake { include, exclude, .. } = &mut self.watched
            && let Some((_, list)) =
                [("INCLUDE", include), ("EXCLUDE", exclude)].into_iter().find(|(word, _)| parser.take(word))
        {
            list.extend(parser.in_parentheses(patterns)?);
        } else if self.versioned_by.is_none() && parser.take("VERSIONED BY") {
            self.versioned_by = Some(parser.parse_expr()?);
        } else if self.consistent_with.is_none() && parser.take("CONSISTENT WITH") {
            self.consistent_with = Some(Table::parse(parser)?);
        } else if self.every.is_none() && parser.take("EVERY") {
            let at = parser.peek_token().span;
            let span = parser.quoted("an interval")?.parse::<jiff::Span>();
            let every = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())).ok();
            let wrong =
                || refuse("expected an interval of a second or more, such as '30 minutes' or '1 day'", at);
            self.every = Some(every.filter(|every| every.as_secs() >= 1).ok_or_else(wrong)?);
        } else if self.settings.is_empty() && parser.take("METRICS") {
            for setting in parser.in_parentheses(|parser| parser.parse_comma_separated(Setting::parse))? {
                if self.settings.iter().any(|known| same_but_for_case(&known.label(), &setting.label())) {
                    return Err(refuse(&format!("{} is there already", setting.label()), setting.name.span));
                }
                self.settings.push(setting);
            }
        } else {
            return parser.expected("VERSIONED BY, CONSISTENT WITH, EVERY or METRICS", parser.peek_token());
        }
        Ok(())
    }

    pub fn custom_metrics(&self) -> impl Iterator<Item = (&Setting, &Expr)> {
        self.settings.iter().filter_map(|setting| match &setting.subject {
            Subject::Custom(aggregate) => Some((setting, &**aggregate)),
            _ => None,
        })
    }
}

impl Setting {
    fn parse(parser: &mut Parser) -> Result<Self, ParserError> {
        let name = parser.parse_identifier()?;
        let subject = match (parser.take("AS"), Metric::named(&name.value)) {
            (true, None) => Subject::Custom(parser.parse_expr()?.into()),
            (true, Some(_)) => {
                return Err(refuse("every monitor has a metric of this name; choose another", name.span));
            }
            (false, None) => {
                let known =
                    suggest(&name.value, "metrics", &Metric::ALL.map(|(_, name)| name)).unwrap_or_default();
                let message = format!(
                    "there is no metric `{}`, and one of your own is `name AS aggregate`; {known}",
                    name.value
                );
                return Err(refuse(&message, name.span));
            }
            (false, Some(metric)) if parser.peek_token_ref().token != Token::LParen => {
                Subject::Dataset(metric)
            }
            (false, Some(Metric::RowCount | Metric::Recency | Metric::Schema)) => {
                return Err(refuse("this metric is of the whole dataset, and takes no column", name.span));
            }
            (false, Some(metric)) => parser.in_parentheses(|parser| {
                if parser.consume_token(&Token::Mul) {
                    return Ok(Subject::EveryColumn(metric));
                }
                let mut column = parser.parse_identifier()?;
                while parser.consume_token(&Token::Period) {
                    column.value = format!("{}.{}", column.value, parser.parse_identifier()?.value);
                }
                Ok(Subject::Column(metric, column))
            })?,
        };
        let mut thresholds = Thresholds { is_off: parser.take("OFF"), ..Thresholds::default() };
        while !thresholds.is_off {
            let Thresholds { min, max, drift, .. } = &mut thresholds;
            let places = [("MIN", min), ("MAX", max), ("DRIFT", drift)];
            match places.into_iter().find(|(word, place)| place.is_none() && parser.take(word)) {
                Some((_, place)) => *place = Some(parser.number()?),
                None => break,
            }
            parser.take("PERCENT");
        }
        let is_bare = thresholds == Thresholds::default() && !matches!(subject, Subject::Custom(_));
        match thresholds {
            _ if is_bare => parser.expected("MIN, MAX, DRIFT or OFF", parser.peek_token()),
            Thresholds { min: Some(min), max: Some(max), .. } if min > max => {
                Err(refuse("MIN is above MAX", name.span))
            }
            Thresholds { drift: Some(..0.0), .. } => Err(refuse("DRIFT cannot be negative", name.span)),
            Thresholds { drift: Some(_), .. }
                if Metric::named(&name.value).is_some_and(|metric| {
                    matches!(metric, Metric::Recency | Metric::Schema) || metric.is_consistency()
                }) =>
            {
                Err(refuse("this metric has no usual value to drift from; give it MIN or MAX", name.span))
            }
            _ => Ok(Self { name, subject, thresholds }),
        }
    }

    /// Such as `fill_rate(email)`.
    pub fn label(&self) -> String {
        match &self.subject {
            Subject::Column(metric, column) => format!("{}({})", metric.name(), column.value),
            Subject::EveryColumn(metric) => format!("{}(*)", metric.name()),
            _ => self.name.value.clone(),
        }
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Table(table) => table.fmt(out),
            Self::Lake { root, .. } => out.write_str(root),
        }
    }
}

#[derive(Debug)]
pub struct Accept {
    pub monitor: Ident,
    /// Of a lake's datasets. With none, it is all.
    pub only: Vec<Pattern>,
}

impl Accept {
    /// From after the word `ACCEPT`.
    pub(super) fn parse(parser: &mut Parser) -> Result<Self, ParserError> {
        let monitor = parser.parse_identifier()?;
        Ok(Self { monitor, only: if parser.take("ON") { patterns(parser)? } else { Vec::new() } })
    }
}

fn patterns(parser: &mut Parser) -> Result<Vec<Pattern>, ParserError> {
    parser.parse_comma_separated(|parser| {
        let at = parser.peek_token().span;
        let pattern = Pattern::new(parser.quoted("a pattern")?.trim_end_matches('/'));
        pattern.map_err(|error| refuse(&format!("this is not a valid pattern: {}", error.msg), at))
    })
}
