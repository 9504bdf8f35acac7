//! Checks of a contract's properties: their types, keys and options.

use super::node::Node;
use super::{Script, Suite};
use crate::quoting::{quoted_name, quoted_text};
use crate::suite_text::listed;

const PROPERTY_KEYS: &str = "id name physicalType description businessName authoritativeDefinitions tags customProperties \
    primaryKey primaryKeyPosition logicalType logicalTypeOptions physicalName required unique partitioned partitionKeyPosition \
    classification encryptedName transformSourceObjects transformLogic transformDescription examples criticalDataElement \
    relationships quality properties items";

/// The regular expressions of the formats that assay has no test for.
const FORMATS: [(&str, &str); 3] = [
    ("uuid", "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"),
    (
        "hostname",
        r"^[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?)*$",
    ),
    ("byte", "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"),
];

/// What an option comes to.
enum Test {
    Holds(String),
    /// It says nothing that data could break.
    Nothing,
    Unknowable(&'static str),
}

impl Suite {
    /// `yes` is text in YAML 1.2, and must not count as false.
    fn flag(&mut self, property: Node, key: &str, column: &str) -> bool {
        match property.text(key).map(|flag| flag.to_lowercase()).as_deref() {
            Some("true" | "yes") => true,
            Some("false" | "no") => false,
            _ if property.get(key).is_none() => false,
            _ => {
                self.unchecked(
                    &format!("{column} {key}"),
                    &format!("`{key}` of {column} must be true or false"),
                    false,
                );
                false
            }
        }
    }
}

impl Script<'_> {
    /// Adds the checks of the properties of `owner`.
    pub(super) fn describe(&mut self, suite: &mut Suite, owner: Node) {
        let mut properties = Vec::new();
        for property in suite.list(owner, "properties") {
            match property.physical_name() {
                Some(name) => properties.push((name, property)),
                None => suite.unchecked("property", "a property has no name", false),
            }
        }
        self.describe_all(suite, &properties);
    }

    fn describe_all(&mut self, suite: &mut Suite, properties: &[(String, Node)]) {
        let shape: Vec<String> = properties
            .iter()
            .map(|(name, property)| {
                format!("{} {}", quoted_name(name), stated_type(*property, suite.is_text)).trim_end().into()
            })
            .collect();
        if !shape.is_empty() {
            suite.add("shape", format!("COLUMNS {}", listed(&shape)));
        }
        let mut key: Vec<_> =
            properties.iter().filter(|(name, property)| suite.flag(*property, "primaryKey", name)).collect();
        key.sort_by_key(|(_, property)| {
            property.get("primaryKeyPosition").and_then(|position| position.0.as_i64())
        });
        if !key.is_empty() {
            suite.add(
                "primary key",
                format!(
                    "PRIMARY KEY {}",
                    listed(&Vec::from_iter(key.iter().map(|(name, _)| quoted_name(name))))
                ),
            );
        }
        for (name, property) in properties {
            self.describe_one(suite, name, *property);
        }
    }

    fn describe_one(&mut self, suite: &mut Suite, name: &str, property: Node) {
        let (column, kind) = (quoted_name(name), property.text("logicalType").unwrap_or_default());
        suite.refuse_unknown(property, PROPERTY_KEYS, &format!("the property {name}"));
        for (key, rule) in [("required", "NOT NULL"), ("unique", "UNIQUE")] {
            if suite.flag(property, key, name) {
                suite.add(&format!("{name} {key}"), format!("{rule} ({column})"));
            }
        }
        let is_text = suite.is_text;
        let mut add = |aspect: &str, test: Option<Test>| match test {
            Some(Test::Holds(condition)) => {
                suite.add(&format!("{name} {aspect}"), format!("CHECK ({column} IS NULL OR {condition})"))
            }
            Some(Test::Nothing) => {}
            Some(Test::Unknowable(why)) => {
                suite.unchecked(&format!("{name} {aspect}"), &format!("`{aspect}` of {name}: {why}"), true)
            }
            None => suite.unchecked(
                &format!("{name} {aspect}"),
                &format!("`{aspect}` of {name} is unknown, or has a value that it cannot have"),
                false,
            ),
        };
        add("logicalType", type_test(&column, &kind, is_text));
        // As in varchar(18).
        let physical = property.text("physicalType").unwrap_or_default().to_lowercase();
        let length = physical.split_once('(').filter(|(kind, _)| kind.contains("char")).map(|(_, rest)| rest);
        if let Some(length) =
            length.and_then(|rest| rest.split([')', ' ']).find(|word| !word.is_empty())?.parse::<u64>().ok())
        {
            add("physicalType", Some(Test::Holds(format!("length({column}::TEXT) <= {length}"))));
        }
        if let Some(options) = property.get("logicalTypeOptions") {
            options.keys().for_each(|key| add(key, option_test(&column, &kind, key, options, is_text)));
            if !options.0.is_object() {
                add("logicalTypeOptions", None);
            }
        }
        suite
            .list(property, "relationships")
            .into_iter()
            .for_each(|relationship| self.relate(suite, Some(name), relationship));
        suite
            .list(property, "quality")
            .into_iter()
            .for_each(|rule| self.add_quality(suite, Some(name), property, rule));

        // What is inside it is checked as a table of its own.
        let (outer, outer_name) = (suite.table.clone(), suite.name.clone());
        let inner = |script: &mut Self, select: String| {
            let table = format!("(SELECT {select} FROM {outer} WHERE {column} IS NOT NULL)");
            let own = script.suite(&format!("{outer_name} {name}"), table);
            Suite { on: format!("{} ALLOW EMPTY", own.table), is_text, ..own }
        };
        if property.get("items").is_some_and(|items| !items.0.is_object()) {
            suite.unchecked(&format!("{name} items"), &format!("`items` of {name} must be a mapping"), false);
        } else if let Some(items) = property.get("items") {
            let mut inside = inner(self, format!("unnest({column}) AS item"));
            self.describe_all(&mut inside, &[("item".into(), items)]);
            self.suites.push(inside);
        }
        if let Some(fields) = property
            .get("properties")
            .filter(|fields| fields.0.as_array().is_none_or(|fields| !fields.is_empty()))
        {
            let names = fields.items().filter_map(Node::physical_name);
            let select: Vec<String> = names
                .map(|field| format!("{column}[{}] AS {}", quoted_text(&field), quoted_name(&field)))
                .collect();
            let mut inside = inner(self, if select.is_empty() { column.clone() } else { select.join(", ") });
            self.describe(&mut inside, property);
            self.suites.push(inside);
        }
    }
}

/// In a text file, a string may look like a number, and a date may be spelt in any way.
fn stated_type(property: Node, is_text: bool) -> &'static str {
    let has_zone =
        property.get("logicalTypeOptions").and_then(|options| options.get("timezone")?.0.as_bool());
    match (property.text("logicalType").unwrap_or_default().as_str(), is_text) {
        ("array", _) => "LIST",
        ("object", _) => "OBJECT",
        (_, true) => "",
        ("string", _) => "TEXT",
        ("integer", _) => "WHOLE",
        ("number", _) => "NUMBER",
        ("boolean", _) => "BOOLEAN",
        ("timestamp", _) if has_zone == Some(true) => "TIMESTAMPTZ",
        ("timestamp", _) if has_zone == Some(false) => "TIMESTAMP",
        ("date" | "timestamp", _) => "MOMENT",
        ("time", _) => "TIME",
        _ => "",
    }
}

/// For a text file, the values tell what its types do not.
fn type_test(column: &str, kind: &str, is_text: bool) -> Option<Test> {
    Some(Test::Holds(match kind {
        "string" if is_text => format!("arrow_typeof({column}) !~ '^(Struct|List)'"),
        "" | "string" | "array" | "object" => return Some(Test::Nothing),
        "integer" | "number" | "boolean" | "date" | "timestamp" | "time" if !is_text => {
            return Some(Test::Nothing);
        }
        "integer" => format!(r"{column}::TEXT ~ '^[-+]?\d+(\.0*)?$'"),
        "number" => format!("TRY_CAST({column}::TEXT AS DOUBLE) IS NOT NULL"),
        "boolean" => format!("is_boolean({column})"),
        "date" | "timestamp" => format!("is_date({column})"),
        "time" => format!("TRY_CAST({column}::TEXT AS TIME) IS NOT NULL"),
        _ => return None,
    }))
}

/// `None` if the option is not one of its type's, or its value is wrong.
fn option_test(column: &str, kind: &str, key: &str, options: Node, is_text: bool) -> Option<Test> {
    let (value, text) = (options.get(key)?, if is_text { format!("{column}::TEXT") } else { column.into() });
    let (is_number, is_time) =
        (matches!(kind, "integer" | "number" | ""), matches!(kind, "date" | "timestamp" | "time"));
    let bound = |operator: &str| {
        let typed = if kind == "time" { format!("TRY_CAST({column} AS TIME)") } else { column.into() };
        Some(format!(
            "{typed} {operator} {}",
            if is_time { quoted_text(&value.spelling()?) } else { value.number()? }
        ))
    };
    // Before 3.1, these only said whether the bound itself is allowed.
    let is_set = |key| options.get(key).is_some_and(|flag| flag.0.as_bool() == Some(true));
    Some(Test::Holds(match key {
        "minLength" => format!("length({text}) >= {}", value.number()?),
        "maxLength" => format!("length({text}) <= {}", value.number()?),
        "pattern" => format!("{text} ~ {}", quoted_text(&value.spelling()?)),
        "exclusiveMinimum" | "exclusiveMaximum" if value.0.is_boolean() => return Some(Test::Nothing),
        "minimum" if is_number || is_time => bound(if is_set("exclusiveMinimum") { ">" } else { ">=" })?,
        "maximum" if is_number || is_time => bound(if is_set("exclusiveMaximum") { "<" } else { "<=" })?,
        "exclusiveMinimum" if is_number || is_time => bound(">")?,
        "exclusiveMaximum" if is_number || is_time => bound("<")?,
        "multipleOf" if value.0.is_u64() => format!("{column} % {} = 0", value.number()?),
        "multipleOf" => format!("abs({column} / {0} - round({column} / {0})) < 0.000001", value.number()?),
        "minItems" => format!("array_length({column}) >= {}", value.number()?),
        "maxItems" => format!("array_length({column}) <= {}", value.number()?),
        "uniqueItems" if value.0.as_bool()? => {
            format!("array_length(array_distinct({column})) = array_length({column})")
        }
        "required" => {
            let present: Vec<String> = options
                .texts(key)
                .iter()
                .map(|field| format!("{column}[{}] IS NOT NULL", quoted_text(field)))
                .collect();
            Some(present.join(" AND ")).filter(|all| !all.is_empty())?
        }
        "format" | "timezone" if is_time && is_text => {
            return Some(Test::Unknowable("a date's spelling is gone once it has been read"));
        }
        "format" | "timezone" if is_time => return Some(Test::Nothing),
        "defaultTimezone" if !value.spelling()?.ends_with("UTC") => {
            return Some(Test::Unknowable("times with no zone are taken as UTC"));
        }
        "minProperties" | "maxProperties" => {
            return Some(Test::Unknowable("a column has the same fields in every row"));
        }
        "uniqueItems" | "defaultTimezone" => return Some(Test::Nothing),
        "format" => return format_test(column, &text, &value.spelling()?),
        _ => return None,
    }))
}

fn format_test(column: &str, text: &str, format: &str) -> Option<Test> {
    Some(Test::Holds(match (format, format.get(1..).and_then(|bits| bits.parse::<u32>().ok())) {
        ("email", _) => format!("is_email({column})"),
        ("uri" | "url", _) => format!(r"{text} ~ '^[A-Za-z][A-Za-z0-9+.-]*:\S+$'"),
        ("ipv4", _) => format!("is_ip({column}) AND {text} NOT LIKE '%:%'"),
        ("ipv6", _) => format!("is_ip({column}) AND {text} LIKE '%:%'"),
        ("f32", _) => format!("abs({column}) <= 3.4028235e38"),
        ("password" | "binary" | "f64" | "i128", _) => return Some(Test::Nothing),
        ("u128", _) => format!("{column} >= 0"),
        (_, Some(bits @ (8 | 16 | 32 | 64))) if format.starts_with('i') => {
            format!("{column} BETWEEN {} AND {}", -(1_i128 << (bits - 1)), (1_i128 << (bits - 1)) - 1)
        }
        (_, Some(bits @ (8 | 16 | 32 | 64))) if format.starts_with('u') => {
            format!("{column} BETWEEN 0 AND {}", (1_i128 << bits) - 1)
        }
        _ => match FORMATS.iter().find(|(name, _)| *name == format) {
            Some((_, expression)) => format!("{text} ~ '{expression}'"),
            None => return Some(Test::Unknowable("assay does not know this format")),
        },
    }))
}
