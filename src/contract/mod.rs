//! Contracts in the Open Data Contract Standard, version 3, as SQL: a view and a suite for each object.
//!
//! Whatever cannot be run, and each key that the standard lacks, becomes an `UNCHECKED` check, so that every run reports it.

mod node;
mod properties;
mod quality;
mod servers;

use std::path::Path;

use serde_json::Value;

use crate::error::Error;
use crate::quoting::{quoted_name, quoted_text};
use crate::suite_text::{Labels, Line, comment, suite_text};
use node::Node;

const CONTRACT_KEYS: &str = "version kind apiVersion id name tenant tags status servers dataProduct description domain schema support \
    price team roles slaDefaultElement slaProperties authoritativeDefinitions customProperties contractCreatedTs";
const OBJECT_KEYS: &str = "id name physicalType description businessName authoritativeDefinitions tags customProperties \
    logicalType physicalName dataGranularityDescription properties relationships quality";
const SERVICE_LEVEL_KEYS: &str =
    "id property value valueExt unit element driver description scheduler schedule";

/// Whether a file is a contract, by its name.
pub fn is_contract(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
    })
}

/// A script that declares the contract's suites and runs them.
///
/// An object is read from the path that a variable of its name has, or else from the contract's server, or else from
/// the table of its name. `server` chooses among several. `path` is the contract's own, from which local paths start.
pub fn to_sql(
    yaml: &str,
    path: &Path,
    server: Option<&str>,
    variables: &[(String, String)],
) -> Result<String, Error> {
    let invalid = |why: &dyn std::fmt::Display| {
        Error::new(format!("cannot read the contract '{}': {why}", path.display()))
    };
    // As in YAML 1.2, `NO` is Norway and `01234` a postcode.
    let options = serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true, with_snippet: false };
    let document: Value =
        serde_saphyr::from_str_with_options(yaml, options).map_err(|error| invalid(&error))?;
    let contract = Node(&document);
    if contract.text("kind").as_deref() != Some("DataContract")
        || !contract.text("apiVersion").is_some_and(|version| version.starts_with("v3."))
    {
        return Err(invalid(&"it must have `kind: DataContract`, and an `apiVersion` that begins with v3"));
    }
    let server = servers::choose(contract, server).map_err(|why| invalid(&why))?;
    let mut script = Script { contract, labels: Labels::default(), suites: Vec::new() };
    let mut own = script.suite("contract", "(SELECT 1)".into());
    own.refuse_unknown(contract, CONTRACT_KEYS, "the contract");
    let objects = own.list(contract, "schema");
    servers::check_variables(&objects, variables).map_err(|why| invalid(&why))?;
    let (mut sql, mut views, mut sources) = (String::new(), Vec::new(), Vec::new());
    for &object in &objects {
        let table = object.physical_name().ok_or_else(|| invalid(&"an object of its schema has no name"))?;
        let place = servers::place(object, server, path, variables);
        if let Some(path) = place.path {
            if sources.contains(&path) {
                return Err(invalid(&format!(
                    "several objects would be read from '{path}'; put {{object}} in the server's path"
                )));
            }
            sources.push(path);
        }
        views.push(place.is_text);
        sql.extend(place.attach.filter(|attach| !sql.contains(attach)));
        sql.extend(
            place
                .table
                .map(|from| format!("CREATE OR REPLACE VIEW {} AS FROM {from};\n", quoted_name(&table))),
        );
    }
    let mut latencies = Vec::new();
    for level in own.list(contract, "slaProperties") {
        own.refuse_unknown(level, SERVICE_LEVEL_KEYS, "a service level");
        let property = level.text("property").unwrap_or_default();
        match script.latency(level) {
            Some(Ok(latency)) => latencies.push(latency),
            Some(Err(why)) => own.unchecked(&format!("sla {property}"), &why, false),
            None => own.unchecked(
                &format!("sla {property}"),
                &format!("the service level `{property}` cannot be measured on the contract's objects"),
                true,
            ),
        }
    }
    for (object, is_text) in objects.iter().copied().zip(views) {
        let table = quoted_name(&object.physical_name().unwrap_or_default());
        let mut suite = Suite {
            is_text,
            table: table.clone(),
            ..script.suite(&object.text("name").unwrap_or_default(), table)
        };
        suite.refuse_unknown(object, OBJECT_KEYS, "the object");
        for (_, rule) in latencies.iter().filter(|(own, _)| std::ptr::eq(own.0, object.0)) {
            suite.add("latency", rule.clone());
        }
        let place = script.suites.len();
        script.describe(&mut suite, object);
        suite
            .list(object, "relationships")
            .into_iter()
            .for_each(|relationship| script.relate(&mut suite, None, relationship));
        suite
            .list(object, "quality")
            .into_iter()
            .for_each(|rule| script.add_quality(&mut suite, None, object, rule));
        if suite.lines.is_empty() {
            suite.add("present", "CHECK (count(*) > 0)".into());
        }
        script.suites.insert(place, suite);
    }
    if objects.is_empty() {
        own.unchecked("schema", "the contract has no object to check", true);
    }
    script.suites.push(own);
    script.suites.retain(|suite| !suite.lines.is_empty());
    let title =
        ["name", "id", "version"].iter().filter_map(|key| contract.text(key)).collect::<Vec<_>>().join(", ");
    let suites: String = script
        .suites
        .iter()
        .map(|suite| format!("\n{}", suite_text(&suite.name, &suite.on, &suite.lines)))
        .collect();
    let names: Vec<&str> = script.suites.iter().map(|suite| suite.name.as_str()).collect();
    Ok(format!(
        "{}\n{sql}{suites}\nRUN {};\n",
        comment(&format!("From the contract {title}")),
        names.join(", ")
    ))
}

struct Script<'a> {
    contract: Node<'a>,
    labels: Labels,
    suites: Vec<Suite>,
}

#[derive(Default)]
struct Suite {
    name: String,
    /// What its rows are read from, and the same with any `ALLOW EMPTY`.
    table: String,
    on: String,
    /// Whether its types are worked out from text, and so say less than its values do.
    is_text: bool,
    labels: Labels,
    lines: Vec<Line>,
}

impl Suite {
    fn add(&mut self, label: &str, rule: String) {
        self.lines.push(Line { comments: Vec::new(), name: self.labels.make(label), rule });
    }

    fn unchecked(&mut self, label: &str, why: &str, only_warns: bool) {
        self.add(
            label,
            format!(
                "UNCHECKED {}{}",
                quoted_text(&why.replace(char::is_control, " ")),
                if only_warns { " WARN" } else { "" }
            ),
        );
    }

    /// A misspelt key could be a rule, so only one that is marked as an extension is a mere warning.
    fn refuse_unknown(&mut self, node: Node, known: &str, place: &str) {
        for key in node.keys().filter(|key| !known.split_whitespace().any(|known| known == *key)) {
            let near = crate::error::did_you_mean(key, known.split_whitespace())
                .map_or(String::new(), |near| format!("; {near}"));
            self.unchecked(
                &format!("unknown {key}"),
                &format!("{place} has the unknown key `{key}`{near}"),
                key.starts_with("x-"),
            );
        }
    }

    /// The mappings under a key.
    fn list<'a>(&mut self, node: Node<'a>, key: &str) -> Vec<Node<'a>> {
        match node.get(key).map(|list| list.0) {
            None => Vec::new(),
            Some(Value::Array(items)) if items.iter().all(Value::is_object) => {
                items.iter().map(Node).collect()
            }
            Some(_) => {
                self.unchecked(key, &format!("`{key}` must be a list of mappings"), false);
                Vec::new()
            }
        }
    }
}

impl<'a> Script<'a> {
    fn suite(&mut self, name: &str, table: String) -> Suite {
        Suite { name: self.labels.make(name), on: table.clone(), table, ..Suite::default() }
    }

    /// The object and the property that `object.property` or `schema/id/properties/id` names.
    fn resolve(&self, reference: &str) -> Option<(Node<'a>, Node<'a>)> {
        let (object, property) = match reference.trim_start_matches('/').split('/').collect::<Vec<_>>()[..] {
            ["schema", object, "properties", property] => (object, property),
            [short] => short.split_once('.')?,
            _ => return None,
        };
        let object = self.contract.child("schema", object)?;
        Some((object, object.child("properties", property)?))
    }

    /// The object that a service level is about, with a check of its age. `None` if it is not about an age.
    fn latency(&self, level: Node) -> Option<Result<(Node<'a>, String), String>> {
        level
            .text("property")
            .filter(|property| ["latency", "ly", "freshness"].contains(&property.to_lowercase().as_str()))?;
        let element = level.text("element").or_else(|| self.contract.text("slaDefaultElement"))?;
        let in_only_object = || match self.contract.get("schema")?.items().collect::<Vec<_>>()[..] {
            [only] => Some((only, only.child("properties", &element)?)),
            _ => None,
        };
        let check = || {
            let found = self.resolve(&element).or_else(in_only_object);
            let (object, property) = found.ok_or(format!("the contract has no property `{element}`"))?;
            let unit = match level.text("unit").unwrap_or_default().to_lowercase().as_str() {
                "y" | "yr" | "year" | "years" => "years",
                "month" | "months" => "months",
                "w" | "wk" | "week" | "weeks" => "weeks",
                "d" | "day" | "days" => "days",
                "h" | "hr" | "hour" | "hours" => "hours",
                "min" | "minute" | "minutes" => "minutes",
                "s" | "sec" | "second" | "seconds" => "seconds",
                other => return Err(format!("`{other}` is not a unit of time, such as d, h or min")),
            };
            let value =
                level.get("value").and_then(Node::number).ok_or("a latency's `value` must be a number")?;
            let column = quoted_name(&property.physical_name().unwrap_or_default());
            Ok((object, format!("CHECK (max({column}) >= now() - INTERVAL '{value} {unit}')")))
        };
        Some(check())
    }

    /// `column` is the one that the relationship stands under, if any.
    fn relate(&self, suite: &mut Suite, column: Option<&str>, relationship: Node) {
        suite.refuse_unknown(relationship, "type from to customProperties", "a relationship");
        let [from, to] = ["from", "to"].map(|key| relationship.texts(key));
        let resolved = |references: &[String]| {
            references.iter().map(|reference| self.resolve(reference)).collect::<Option<Vec<_>>>()
        };
        let names = |properties: &[(Node, Node)]| {
            properties
                .iter()
                .map(|(_, property)| Some(quoted_name(&property.physical_name()?)))
                .collect::<Option<Vec<_>>>()
        };
        let rule = || {
            let (own, theirs) = (
                column.map_or_else(|| names(&resolved(&from)?), |column| Some(vec![quoted_name(column)]))?,
                resolved(&to)?,
            );
            let table = theirs
                .first()
                .filter(|(first, _)| {
                    own.len() == theirs.len()
                        && theirs.iter().all(|(object, _)| std::ptr::eq(object.0, first.0))
                })?
                .0;
            Some(format!(
                "FOREIGN KEY ({}) REFERENCES {} ({})",
                own.join(", "),
                quoted_name(&table.physical_name()?),
                names(&theirs)?.join(", ")
            ))
        };
        let label = format!("{} to {}", column.unwrap_or("rows"), to.first().map_or("", String::as_str));
        match rule().filter(|_| relationship.text("type").is_none_or(|kind| kind == "foreignKey")) {
            Some(rule) => suite.add(&label, rule),
            None => suite.unchecked(
                &label,
                &format!(
                    "the relationship to {} is no foreign key among the contract's own objects",
                    to.join(", ")
                ),
                false,
            ),
        }
    }
}
