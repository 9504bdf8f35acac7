//! A mock of a Salesforce org, which keeps to the documented API: its logins, paging, errors and Bulk 2.0.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

pub const SECRET: &str = "0RG-s3cret";
const API: &str = "/services/data/v66.0/";

pub struct Org {
    server: MockServer,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub accounts: Vec<Value>,
    /// The most records in a page, of either API.
    pub page_size: usize,
    /// In PEM, for JWT logins.
    pub public_key: Vec<u8>,
    /// Each call so far, as its method and path; for a query, its SOQL.
    pub calls: Vec<String>,
    /// The calls after which a token expires, if it does.
    pub token_life: Option<usize>,
    /// Calls with this in their URL get this answer, so many times.
    pub trouble: Option<(&'static str, ResponseTemplate, usize)>,
    /// What a bulk job comes to, if not `JobComplete`.
    pub job_state: Option<&'static str>,
    base: String,
    token: (usize, usize),
    /// The results of queries and jobs: their fields and records.
    results: Vec<(Vec<String>, Vec<Value>)>,
}

impl Org {
    pub async fn start() -> Self {
        let server = MockServer::builder().disable_request_recording().start().await;
        let data: Value = serde_json::from_str(include_str!("org.json")).unwrap();
        let accounts = data["accounts"].as_array().unwrap().clone();
        let state =
            Arc::new(Mutex::new(State { accounts, page_size: 2, base: server.uri(), ..State::default() }));
        let shared = Arc::clone(&state);
        let respond = move |request: &Request| shared.lock().unwrap().respond(request, &data);
        Mock::given(wiremock::matchers::any()).respond_with(respond).mount(&server).await;
        Self { server, state }
    }

    pub fn address(&self) -> String {
        format!("salesforce://{}", self.server.address())
    }

    pub fn url(&self) -> String {
        format!("{}?client_id=app&client_secret={SECRET}", self.address())
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

pub fn refusal(status: u16, code: &str, message: &str) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(json!([{ "errorCode": code, "message": message }]))
}

/// JSON has no other way to keep the spelling of a number, which `org.json` gives as `"#1.0E7"`.
fn ok(body: &Value) -> ResponseTemplate {
    let body =
        regex::Regex::new(r##""#([-0-9.E]+)""##).unwrap().replace_all(&body.to_string(), "$1").into_owned();
    ResponseTemplate::new(200).set_body_raw(body, "application/json")
}

impl State {
    fn respond(&mut self, request: &Request, data: &Value) -> ResponseTemplate {
        let (path, query) = (request.url.path(), request.url.query_pairs().collect::<HashMap<_, _>>());
        self.calls.push(query.get("q").map_or(format!("{} {path}", request.method), ToString::to_string));
        if let Some((part, answer, times @ 1..)) = &mut self.trouble
            && request.url.as_str().contains(*part)
        {
            *times -= 1;
            return answer.clone();
        }
        if path == "/services/oauth2/token" {
            return self.log_in(&url::form_urlencoded::parse(&request.body).into_owned().collect());
        }
        self.token.1 += 1;
        let is_current = request
            .headers
            .get("authorization")
            .is_some_and(|given| *given == format!("Bearer 00D!token{}", self.token.0));
        if !is_current || self.token_life.is_some_and(|life| self.token.1 > life) {
            return refusal(401, "INVALID_SESSION_ID", "Session expired or invalid");
        }
        let number = |text: &str| text.parse::<usize>().unwrap();
        match (request.method.as_str(), &Vec::from_iter(path.trim_start_matches(API).split('/'))[..]) {
            ("GET", ["sobjects"]) => ok(&data["objects"]),
            ("GET", ["sobjects", "Account", "describe"]) => ok(&data["describe"]),
            ("GET", ["query"]) if let Some(answer) = data["answers"].get(query["q"].as_ref()) => ok(answer),
            ("GET", ["query"]) => {
                self.select(&query["q"], data).map_or_else(|refused| *refused, |result| self.page(result, 0))
            }
            ("GET", ["query", locator]) if let Some(answer) = data["answers"].get(locator) => ok(answer),
            ("GET", ["query", locator]) if let Some((result, start)) = locator.split_once('-') => {
                self.page(number(result), number(start))
            }
            ("POST", ["jobs", "query"]) => {
                let job = self.select(request.body_json::<Value>().unwrap()["query"].as_str().unwrap(), data);
                job.map_or_else(
                    |refused| *refused,
                    |id| ok(&json!({ "id": id.to_string(), "state": "UploadComplete" })),
                )
            }
            ("GET" | "PATCH", ["jobs", "query", id]) => {
                let is_first_look = self.calls.iter().filter(|call| call.ends_with(path)).count() == 1;
                let state =
                    if is_first_look { "InProgress" } else { self.job_state.unwrap_or("JobComplete") };
                let count = self.results[number(id)].1.len();
                ok(
                    &json!({ "id": id, "state": state, "numberRecordsProcessed": count, "errorMessage": "Retried too often" }),
                )
            }
            ("GET", ["jobs", "query", id, "results"]) => {
                self.csv_page(number(id), query.get("locator").map_or(0, |start| number(start)))
            }
            _ => refusal(404, "NOT_FOUND", "The requested resource does not exist"),
        }
    }

    fn log_in(&mut self, form: &HashMap<String, String>) -> ResponseTemplate {
        let is_known = match form["grant_type"].as_str() {
            "client_credentials" => form["client_id"] == "app" && form["client_secret"] == SECRET,
            "urn:ietf:params:oauth:grant-type:jwt-bearer" => {
                let mut rules = Validation::new(Algorithm::RS256);
                rules.set_audience(&["https://login.salesforce.com"]);
                rules.set_issuer(&["app"]);
                rules.sub = Some("checks@example.com".into());
                let key = DecodingKey::from_rsa_pem(&self.public_key).unwrap();
                jsonwebtoken::decode::<Value>(&form["assertion"], &key, &rules).is_ok()
            }
            _ => false,
        };
        if !is_known {
            let error =
                json!({ "error": "invalid_client", "error_description": "invalid client credentials" });
            return ResponseTemplate::new(400).set_body_json(error);
        }
        self.token = (self.token.0 + 1, 0);
        ok(
            &json!({ "access_token": format!("00D!token{}", self.token.0), "instance_url": self.base, "token_type": "Bearer" }),
        )
    }

    /// Keeps the result of a plain query of accounts, and gives its number.
    fn select(&mut self, soql: &str, data: &Value) -> Result<usize, Box<ResponseTemplate>> {
        let form =
            regex::Regex::new(r"^SELECT ([\w, ]+) FROM Account(?: WHERE (.*?))?(?: LIMIT (\d+))?$").unwrap();
        let parts = form.captures(soql).ok_or_else(|| refusal(400, "MALFORMED_QUERY", "unexpected token"))?;
        let spelt = |name: &str| {
            let known = data["describe"]["fields"]
                .as_array()
                .unwrap()
                .iter()
                .map(|field| field["name"].as_str().unwrap());
            let unknown =
                || refusal(400, "INVALID_FIELD", &format!("No such column '{name}' on entity 'Account'"));
            known
                .into_iter()
                .find(|known| known.eq_ignore_ascii_case(name))
                .map(String::from)
                .ok_or_else(|| Box::new(unknown()))
        };
        let fields = parts[1].split(',').map(str::trim).map(spelt).collect::<Result<_, _>>()?;
        let token = regex::Regex::new(r"'(?:[^'\\]|\\.)*'|[()]|[^\s()]+").unwrap();
        let tokens: Vec<&str> = parts
            .get(2)
            .iter()
            .flat_map(|test| token.find_iter(test.as_str()))
            .map(|token| token.as_str())
            .collect();
        let records =
            self.accounts.iter().filter(|record| tokens.is_empty() || holds(&mut &tokens[..], record));
        let limit = parts.get(3).map_or(usize::MAX, |limit| limit.as_str().parse().unwrap());
        self.results.push((fields, records.take(limit).cloned().collect()));
        Ok(self.results.len() - 1)
    }

    fn page(&self, result: usize, start: usize) -> ResponseTemplate {
        let ((fields, all), end) = (&self.results[result], start + self.page_size);
        let record = |whole: &Value| {
            let values = fields.iter().map(|field| (field.clone(), whole[field].clone()));
            [("attributes".into(), json!({ "type": "Account" }))].into_iter().chain(values).collect::<Value>()
        };
        let records: Vec<Value> = all[start..end.min(all.len())].iter().map(record).collect();
        let mut page = json!({ "totalSize": all.len(), "done": end >= all.len(), "records": records });
        if end < all.len() {
            page["nextRecordsUrl"] = format!("{API}query/{result}-{end}").into();
        }
        ok(&page)
    }

    fn csv_page(&self, result: usize, start: usize) -> ResponseTemplate {
        let (fields, all) = &self.results[result];
        let (end, mut csv) = (
            all.len().min(start + self.page_size),
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new()),
        );
        csv.write_record(fields).unwrap();
        for record in &all[start..end] {
            csv.write_record(
                fields
                    .iter()
                    .map(|field| plain(&record[field]).unwrap_or_default().replace(".000+0000", ".000Z")),
            )
            .unwrap();
        }
        ResponseTemplate::new(200)
            .set_body_raw(csv.into_inner().unwrap(), "text/csv")
            .insert_header("Sforce-NumberOfRecords", end - start)
            .insert_header("Sforce-Locator", if end < all.len() { end.to_string() } else { "null".into() })
    }
}

fn plain(value: &Value) -> Option<String> {
    (!value.is_null())
        .then(|| value.as_str().map_or(value.to_string(), |text| text.trim_start_matches('#').into()))
}

/// A condition as SOQL means it: text is compared in any case.
fn holds(tokens: &mut &[&str], record: &Value) -> bool {
    let mut verdict = match **tokens {
        ["(", ..] => {
            *tokens = &tokens[1..];
            (holds(tokens, record), *tokens = &tokens[1..]).0
        }
        [field, operator, literal, ..] => {
            *tokens = &tokens[3..];
            let order = match (plain(&record[field]), literal.strip_prefix('\'')) {
                (value, _) if literal == "null" => Some(value.is_some().cmp(&false)),
                (None, _) => None,
                (Some(value), Some(text)) => {
                    let text = text[..text.len() - 1]
                        .replace("\\'", "'")
                        .replace("\\\"", "\"")
                        .replace("\\\\", "\\");
                    Some(value.to_lowercase().cmp(&text.to_lowercase()))
                }
                (Some(value), None) => match (value.parse::<f64>(), literal.parse::<f64>()) {
                    (Ok(value), Ok(literal)) => value.partial_cmp(&literal),
                    _ => Some(value.replace(".000+0000", "Z").as_str().cmp(literal)),
                },
            };
            let operators: &[&str] = order.map_or(&["!="], |order| {
                [&["<", "<=", "!="], &["=", "<=", ">="], &[">", ">=", "!="]][(order as i8 + 1) as usize]
            });
            operators.contains(&operator)
        }
        _ => panic!("not SOQL: {tokens:?}"),
    };
    if let [joint @ ("AND" | "OR"), ..] = **tokens {
        *tokens = &tokens[1..];
        verdict =
            if joint == "AND" { verdict & holds(tokens, record) } else { verdict | holds(tokens, record) };
    }
    verdict
}
