//! Reads a pipeline as people paste it: JSON, Extended JSON, or the literals of the MongoDB shell.
//! It is turned into Extended JSON, which the driver reads.

use assay_udfs::formats::{DayOrder, Moment};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use mongodb::bson::Bson;
use serde_json::{Map, Value, json};

use crate::limits;
use crate::live::Cell;

/// A quote, and those that close it. Word processors curl them.
const QUOTES: [(char, &str); 7] =
    [('"', "\""), ('\'', "'"), ('`', "`"), ('“', "”“\""), ('”', "”“\""), ('‘', "’‘'"), ('’', "’‘'")];

/// Each bare `?` takes the next of `params`.
pub fn parse(text: &str, params: &[Cell]) -> Result<Bson> {
    let call = text.trim_start().starts_with("db.").then(|| text.split_once(".aggregate(")).flatten();
    let mut parser =
        Parser { text, rest: call.map_or(text, |(_, arguments)| arguments), params: params.iter(), depth: 0 };
    let value = parser.value(false)?;
    if call.is_some() {
        parser.expect(")")?;
    }
    parser.eat(";");
    if !parser.ahead().is_empty() {
        return parser.expected("the end of the pipeline");
    }
    if parser.params.len() > 0 {
        return plan_err!("params has more values than the pipeline has `?`");
    }
    serde_json::from_value(value).map_err(|error| plan_datafusion_err!("in the pipeline: {error}"))
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    params: std::slice::Iter<'a, Cell<'a>>,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// In a `$match`, text is only text. Elsewhere, text that begins with `$` names a field.
    fn value(&mut self, is_in_match: bool) -> Result<Value> {
        self.depth += 1;
        if self.depth > limits::SQL_NESTING {
            return plan_err!("the pipeline nests more than {} levels deep", limits::SQL_NESTING);
        }
        let value = if self.eat("{") {
            let mut fields = Map::new();
            self.list("}", |parser| parser.field(&mut fields, is_in_match))?;
            Value::Object(fields)
        } else if self.eat("[") {
            Value::Array(self.list("]", |parser| parser.value(is_in_match))?)
        } else if self.eat("?") {
            let param = self
                .params
                .next()
                .ok_or_else(|| plan_datafusion_err!("the pipeline has more `?` than params has values"))?;
            let value = extended_json(param)?;
            if !is_in_match && value.to_string().contains("\"$") {
                json!({ "$literal": value })
            } else {
                value
            }
        } else if self.eat("/") {
            self.regex()?
        } else if let Some(text) = self.quoted()? {
            Value::String(text)
        } else {
            self.bare()?
        };
        self.depth -= 1;
        Ok(value)
    }

    fn field(&mut self, fields: &mut Map<String, Value>, is_in_match: bool) -> Result<()> {
        let name = match self.quoted()?.or_else(|| self.word().map(String::from)) {
            Some(name) if fields.contains_key(&name) => {
                return plan_err!("the pipeline has `{name}` twice in one pair of braces");
            }
            Some(name) => name,
            None => return self.expected("a field's name or `}`"),
        };
        self.expect(":")?;
        let value = self.value(name == "$match" || is_in_match && name != "$expr")?;
        fields.insert(name, value);
        Ok(())
    }

    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.ahead().starts_with(close) {
                return self.expected(&format!("a comma or `{close}`"));
            }
        }
        Ok(items)
    }

    /// A number, a keyword, or a call such as `ISODate("...")`.
    fn bare(&mut self) -> Result<Value> {
        let start = self.ahead();
        let word = match self.word() {
            Some("new") => self.word(),
            word => word,
        };
        let value = match word.unwrap_or_default() {
            word if self.eat("(") => call(word, &self.list(")", Self::argument)?),
            "null" | "undefined" => Some(Value::Null),
            word if let Ok(flag) = word.parse::<bool>() => Some(flag.into()),
            word if let Ok(number) = word.parse::<i64>() => Some(number.into()),
            word => word.parse::<f64>().ok().map(double),
        };
        value.map_or_else(|| Self { rest: start, params: [].iter(), ..*self }.expected("a value"), Ok)
    }

    /// Kept as it is spelt, so that no digit of a long number is lost.
    fn argument(&mut self) -> Result<String> {
        let spelt = self.quoted()?.or_else(|| self.word().map(String::from));
        spelt.map_or_else(|| self.expected("a number, or text in quotes"), Ok)
    }

    fn regex(&mut self) -> Result<Value> {
        let (mut is_escaped, mut is_in_class) = (false, false);
        let is_end = |character: char| {
            match (std::mem::take(&mut is_escaped), character) {
                (false, '/') => return !is_in_class,
                (false, '\\') => is_escaped = true,
                (false, '[' | ']') => is_in_class = character == '[',
                _ => {}
            }
            false
        };
        let Some((pattern, after)) = self.rest.split_once(is_end) else {
            return self.expected("a regular expression that ends in `/`");
        };
        self.rest = after.trim_start_matches(|flag: char| flag.is_ascii_lowercase());
        let mut flags: Vec<char> =
            after[..after.len() - self.rest.len()].chars().filter(|&flag| flag != 'g').collect();
        flags.sort_unstable();
        Ok(json!({ "$regularExpression": { "pattern": pattern, "options": String::from_iter(flags) } }))
    }

    fn quoted(&mut self) -> Result<Option<String>> {
        let Some((open, closers)) = QUOTES.into_iter().find(|(open, _)| self.ahead().starts_with(*open))
        else {
            return Ok(None);
        };
        // Rewritten as JSON, whose reader knows the escapes.
        let (mut json, mut characters) = (String::from('"'), self.rest[open.len_utf8()..].chars());
        while let Some(character) = characters.next() {
            match (character, (character == '\\').then(|| characters.next()).flatten()) {
                (_, Some(escaped)) if "\"\\bfnrtu".contains(escaped) => json.extend(['\\', escaped]),
                (_, None) if closers.contains(character) => {
                    let text = serde_json::from_str(&(json + "\""))
                        .or_else(|_| self.expected("text with valid escapes"))?;
                    self.rest = characters.as_str();
                    return Ok(Some(text));
                }
                (plain, None) | (_, Some(plain)) => {
                    let spelt = Value::from(plain.to_string()).to_string();
                    json.push_str(&spelt[1..spelt.len() - 1]);
                }
            }
        }
        self.expected("text whose quote is closed")
    }

    fn word(&mut self) -> Option<&'a str> {
        let ahead = self.ahead();
        self.rest = ahead
            .trim_start_matches(|character: char| character.is_alphanumeric() || "_$.+-".contains(character));
        Some(&ahead[..ahead.len() - self.rest.len()]).filter(|word| !word.is_empty())
    }

    /// What follows any spaces and comments.
    fn ahead(&mut self) -> &'a str {
        loop {
            self.rest = self.rest.trim_start();
            match [("//", "\n"), ("/*", "*/")].into_iter().find(|(open, _)| self.rest.starts_with(open)) {
                Some((_, close)) => {
                    self.rest = self.rest[2..].split_once(close).map_or("", |(_, after)| after)
                }
                None => return self.rest,
            }
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.ahead().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { self.expected(&format!("`{token}`")) }
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let (line, column) = (
            before.split('\n').count(),
            before.rsplit('\n').next().map_or(0, |line| line.chars().count()) + 1,
        );
        let found =
            self.rest.lines().next().map_or("the end".into(), |line| format!("`{:.30}`", line.trim_end()));
        plan_err!("expected {what} at line {line}, column {column} of the pipeline, and found {found}")
    }
}

fn call(function: &str, arguments: &[String]) -> Option<Value> {
    Some(match (function, arguments) {
        ("ISODate" | "Date", []) => date(jiff::Timestamp::now().as_millisecond()),
        ("ISODate" | "Date", [text]) => match Moment::read(text, DayOrder::MonthFirst) {
            Some(Moment { days, nanos, offset, .. }) => date(
                (i64::from(days) * 86_400 - i64::from(offset.unwrap_or(0))) * 1000
                    + nanos.unwrap_or(0) / 1_000_000,
            ),
            None => date(text.parse().ok()?),
        },
        ("ObjectId", [hex]) => json!({ "$oid": hex }),
        ("UUID", [id]) => json!({ "$uuid": id }),
        ("NumberInt" | "Int32", [number]) => json!({ "$numberInt": number }),
        ("NumberLong" | "Long", [number]) => json!({ "$numberLong": number }),
        ("NumberDecimal" | "Decimal128", [number]) => json!({ "$numberDecimal": number }),
        ("Double", [number]) => double(number.parse().ok()?),
        ("RegExp", [pattern, flags @ ..]) => {
            json!({ "$regularExpression": { "pattern": pattern, "options": flags.concat() } })
        }
        ("BinData", [kind, bytes]) => {
            json!({ "$binary": { "base64": bytes, "subType": format!("{:02x}", kind.parse::<u8>().ok()?) } })
        }
        ("Timestamp", [seconds, order]) => {
            json!({ "$timestamp": { "t": seconds.parse::<u32>().ok()?, "i": order.parse::<u32>().ok()? } })
        }
        ("MinKey", []) => json!({ "$minKey": 1 }),
        ("MaxKey", []) => json!({ "$maxKey": 1 }),
        _ => return None,
    })
}

fn date(millis: i64) -> Value {
    json!({ "$date": { "$numberLong": millis.to_string() } })
}

fn double(number: f64) -> Value {
    if number.is_finite() {
        number.into()
    } else {
        json!({ "$numberDouble": Cell::Float(number).to_string() })
    }
}

/// A record is refused, since its names would be read as operators.
fn extended_json(param: &Cell) -> Result<Value> {
    Ok(match *param {
        Cell::Null => Value::Null,
        Cell::Bool(flag) => flag.into(),
        Cell::Int(number) => number.into(),
        Cell::Float(number) => double(number),
        Cell::Decimal { .. } | Cell::LongDecimal(_) => json!({ "$numberDecimal": param.to_string() }),
        Cell::Text(ref text) => text.as_ref().into(),
        Cell::Date(days) => date(i64::from(days) * 86_400_000),
        Cell::Timestamp(micros) | Cell::Instant(micros) => date(micros.div_euclid(1000)),
        Cell::List(ref items) => items.iter().map(extended_json).collect::<Result<_>>()?,
        _ => return plan_err!("{param} cannot be a parameter of a pipeline"),
    })
}
