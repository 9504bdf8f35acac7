//! A contract's quality rules.

use datafusion::sql::sqlparser::ast::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::node::Node;
use super::{Script, Suite};
use crate::quoting::{quoted_name, quoted_text};
use crate::suite_text::listed;

const RULE_KEYS: &str = "id authoritativeDefinitions businessImpact customProperties description dimension method name schedule \
    scheduler severity tags type unit metric rule arguments query engine implementation validValues mustBe mustNotBe \
    mustBeGreaterThan mustBeGreaterOrEqualTo mustBeLessThan mustBeLessOrEqualTo mustBeBetween mustNotBeBetween";
const OPERATORS: [(&str, &str); 6] = [
    ("mustBe", "="),
    ("mustNotBe", "<>"),
    ("mustBeGreaterThan", ">"),
    ("mustBeGreaterOrEqualTo", ">="),
    ("mustBeLessThan", "<"),
    ("mustBeLessOrEqualTo", "<="),
];

impl Script<'_> {
    /// `owner` is the property that the rule stands under, whose column is given, or else the object.
    pub(super) fn add_quality(&mut self, suite: &mut Suite, column: Option<&str>, owner: Node, rule: Node) {
        let metric = rule.text("metric").or_else(|| rule.text("rule"));
        let kind = rule.text("type").unwrap_or_else(|| {
            if rule.get("query").is_some() {
                "sql"
            } else if metric.is_some() {
                "library"
            } else {
                "text"
            }
            .into()
        });
        let label = rule.text("id").or_else(|| rule.text("name"));
        let label = label.unwrap_or_else(|| {
            format!("{} {}", column.unwrap_or_default(), metric.as_ref().unwrap_or(&kind))
        });
        suite.refuse_unknown(rule, RULE_KEYS, &format!("the rule {}", label.trim()));
        let only_warns = rule
            .text("severity")
            .is_some_and(|severity| ["info", "warn", "warning"].contains(&severity.to_lowercase().as_str()));
        let check = |value: &str| {
            conditions(rule, value)
                .map(|condition| format!("CHECK ({condition}){}", if only_warns { " WARN" } else { "" }))
        };
        let added = match kind.as_str() {
            "library" => library_metric(metric.as_deref().unwrap_or_default(), column, owner, rule)
                .and_then(|value| check(&value))
                .map(|check| suite.add(&label, check)),
            // A suite of its own, so that a query that cannot run costs no other check.
            "sql" => query(rule, &suite.table, column).and_then(|query| {
                let mut own = self.suite(
                    &format!("{} {label}", suite.name),
                    format!("(SELECT ({query})::DOUBLE AS metric)"),
                );
                check("max(metric)").map(|check| own.add(&label, check)).map(|()| self.suites.push(own))
            }),
            "text" => Err(format!("a rule in words: {}", rule.text("description").unwrap_or_default())),
            "custom" => {
                Err(format!("the rule is for {}", rule.text("engine").unwrap_or("another engine".into())))
            }
            other => Err(format!("`{other}` is not a type of rule")),
        };
        if let Err(why) = added {
            suite.unchecked(
                &label,
                &why,
                only_warns || kind == "text" && !rule.keys().any(|key| key.starts_with("must")),
            );
        }
    }
}

/// By the standard, a value is between two others only if it is neither of them.
fn conditions(rule: Node, value: &str) -> Result<String, String> {
    let number = |key: &str, node: Node| {
        node.0
            .as_bool()
            .map(|flag| u8::from(flag).to_string())
            .or(node.number())
            .ok_or(format!("`{key}` must be a number"))
    };
    if let Some(key) = rule.keys().find(|key| key.starts_with("must") && rule.get(key).is_none()) {
        return Err(format!("`{key}` has no value"));
    }
    let mut all = Vec::new();
    for (key, operator, bound) in
        OPERATORS.iter().filter_map(|&(key, operator)| Some((key, operator, rule.get(key)?)))
    {
        all.push(format!("{value} {operator} {}", number(key, bound)?));
    }
    for (key, bounds) in
        ["mustBeBetween", "mustNotBeBetween"].into_iter().filter_map(|key| Some((key, rule.get(key)?)))
    {
        let bounds: Vec<String> = bounds.items().map(|bound| number(key, bound)).collect::<Result<_, _>>()?;
        match &bounds[..] {
            [low, high] if low.parse::<f64>().ok() >= high.parse().ok() => {
                return Err(format!("`{key}` must have the lower number first"));
            }
            [low, high] if key == "mustBeBetween" => {
                all.push(format!("{value} > {low} AND {value} < {high}"))
            }
            [low, high] => all.push(format!("({value} <= {low} OR {value} >= {high})")),
            _ => return Err(format!("`{key}` must be a list of two numbers")),
        }
    }
    // Version 3.0 had this rule with no operator.
    if all.is_empty() && rule.get("validValues").is_some() {
        all.push(format!("{value} = 0"));
    }
    if all.is_empty() {
        Err("the rule has no operator, such as mustBe".into())
    } else {
        Ok(all.join(" AND "))
    }
}

/// As an aggregate.
fn library_metric(metric: &str, column: Option<&str>, owner: Node, rule: Node) -> Result<String, String> {
    let (arguments, own) = (rule.get("arguments"), column.map(quoted_name));
    let argument = |key| arguments.and_then(|arguments| arguments.get(key)).or(rule.get(key));
    let own = || own.clone().ok_or(format!("`{metric}` is a metric of a property"));
    let (count, takes): (String, &[&str]) = match metric {
        "rowCount" => ("count(*)".into(), &[]),
        "nullValues" | "nullCount" => (format!("null_count({})", own()?), &[]),
        "missingValues" => {
            let listed = argument("missingValues").map(|values| is_among(&own()?, values)).transpose()?;
            (
                listed.map_or(format!("missing_count({})", own()?), |is_missing| {
                    format!("count(*) FILTER (WHERE {is_missing})")
                }),
                &["missingValues"],
            )
        }
        "invalidValues" | "validValues" => {
            let pattern = argument("pattern").map(|pattern| {
                let pattern = pattern.spelling().ok_or("`pattern` must be one text")?;
                Ok(format!("{}::TEXT ~ {}", own()?, quoted_text(&pattern)))
            });
            let tests =
                argument("validValues").map(|values| is_among(&own()?, values)).into_iter().chain(pattern);
            let tests: Vec<String> = tests.collect::<Result<_, String>>()?;
            let valid = Some(tests.join(" AND "))
                .filter(|valid| !valid.is_empty())
                .ok_or("`invalidValues` needs the argument validValues or pattern")?;
            (format!("count({}) FILTER (WHERE NOT ({valid}))", own()?), &["validValues", "pattern"])
        }
        "duplicateValues" | "duplicateCount" if column.is_some() => {
            (format!("count({0}) - distinct_count({0})", own()?), &[])
        }
        "duplicateValues" | "duplicateCount" => {
            let physical = |name: &String| {
                quoted_name(
                    &owner.child("properties", name).and_then(Node::physical_name).unwrap_or(name.clone()),
                )
            };
            let names: Vec<String> = arguments
                .map(|arguments| arguments.texts("properties"))
                .unwrap_or_default()
                .iter()
                .map(physical)
                .collect();
            if names.is_empty() {
                return Err(format!("`{metric}` of an object needs the argument properties"));
            }
            (format!("count(*) - count(DISTINCT struct({}))", names.join(", ")), &["properties"])
        }
        other => return Err(format!("`{other}` is not one of the standard's metrics")),
    };
    if arguments.is_some_and(|arguments| !arguments.0.is_object()) {
        return Err("`arguments` must be a mapping".into());
    }
    let mut given =
        arguments.into_iter().flat_map(Node::keys).chain(rule.keys().filter(|key| *key == "validValues"));
    if let Some(unknown) = given.find(|key| !takes.contains(key)) {
        return Err(format!("`{metric}` has no argument `{unknown}`"));
    }
    match rule.text("unit").as_deref() {
        None | Some("rows" | "row") => Ok(count),
        Some("percent" | "%") if metric != "rowCount" => Ok(format!("100 * ({count}) / count(*)")),
        Some(other) => Err(format!("`{metric}` cannot be in {other}")),
    }
}

/// Texts are compared as text, and numbers as numbers.
fn is_among(column: &str, values: Node) -> Result<String, String> {
    let (mut tests, is_null) = (Vec::new(), |value: &Node| value.0.is_null());
    // A DOUBLE would take two long ids for one.
    let is_long = |value: Node| value.0.is_number() && !value.0.is_f64() && value.0.to_string().len() > 15;
    let number = if values.items().any(is_long) { "DECIMAL(38, 12)" } else { "DOUBLE" };
    for (own, is_wanted) in
        [(format!("{column}::TEXT"), false), (format!("TRY_CAST({column} AS {number})"), true)]
    {
        let literal = |value: Node| {
            if is_wanted { value.literal() } else { value.spelling().map(|text| quoted_text(&text)) }
        };
        let literals =
            values.items().filter(|value| !is_null(value) && value.0.is_number() == is_wanted).map(literal);
        let literals: Vec<String> =
            literals.collect::<Option<_>>().ok_or("a list of values cannot have lists in it")?;
        tests.extend(
            (!literals.is_empty()).then(|| format!("coalesce({own} IN {}, false)", listed(&literals))),
        );
    }
    tests.extend(values.items().any(|value| is_null(&value)).then(|| format!("{column} IS NULL")));
    if tests.is_empty() {
        Err("expected a list of values".into())
    } else {
        Ok(format!("({})", tests.join(" OR ")))
    }
}

/// It is parsed and written out again, so that it can be nothing but one query.
fn query(rule: Node, table: &str, column: Option<&str>) -> Result<String, String> {
    let mut text = rule.text("query").ok_or("the rule has no query")?;
    let column = column.map(quoted_name);
    let marks = ["object", "table", "model"]
        .map(|mark| (mark, Some(table)))
        .into_iter()
        .chain(["property", "column", "field"].map(|mark| (mark, column.as_deref())));
    for (mark, name) in marks.filter_map(|(mark, name)| Some((mark, name?))) {
        text = text.replace(&format!("${{{mark}}}"), name).replace(&format!("{{{mark}}}"), name);
    }
    match Parser::parse_sql(&GenericDialect, &text)
        .map_err(|error| format!("its query cannot be read: {error}"))?
        .as_slice()
    {
        [Statement::Query(query)] => Ok(query.to_string().replace("${", "$${")),
        _ => Err("its query must be one SELECT".into()),
    }
}
