//! The paths, and who may ask for them.

use std::sync::Arc;
use std::time::Instant;

use assay::report::Document;
use assay::{Encoding, Error};
use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use subtle::ConstantTimeEq;

use super::limits::Refusal;
use super::{Served, Service};

const JSON: [(HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// A larger collection is judged on a thread of its own, so that small ones need not wait for it.
const SMALL_BYTES: usize = 32 << 10;

type Shared = State<Arc<Service>>;

pub fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route("/suites/{name}", post(check))
        .route("/", get(report))
        .route(
            "/metrics",
            get(async |State(service): Shared| {
                ([(header::CONTENT_TYPE, OPEN_METRICS)], service.metrics.text())
            }),
        )
        .route("/openapi.json", get(async || (JSON, include_str!("openapi.json"))))
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "there is no such path; see /openapi.json".into()))
        .layer(from_fn_with_state(Arc::clone(&service), guard))
        .route("/health", get(async || (JSON, r#"{"status":"ok"}"#)))
        .with_state(service)
}

fn text_of(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn guard(State(service): Shared, request: Request, next: Next) -> Response {
    let started = Instant::now();
    let response = match refusal(&service, request.headers()) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    };
    service.metrics.add_response(response.status().as_str());
    service.metrics.seconds.observe(started.elapsed().as_secs_f64());
    response
}

fn refusal(service: &Service, headers: &HeaderMap) -> Option<Refusal> {
    let Some(token) = &service.token else {
        // A web page can make a name of its own stand for this machine, and so reach the service through a browser.
        let host = text_of(headers, header::HOST).parse::<axum::http::uri::Authority>().ok()?;
        let host = host.host().trim_matches(['[', ']']);
        let is_local = host.eq_ignore_ascii_case("localhost") || host.parse::<std::net::IpAddr>().is_ok();
        return (!is_local).then(|| {
            Refusal(StatusCode::FORBIDDEN, "with no token, the host must be localhost or an address".into())
        });
    };
    let given = text_of(headers, header::AUTHORIZATION)
        .split_once(' ')
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let is_right = given.is_some_and(|(_, given)| given.trim().as_bytes().ct_eq(token.as_bytes()).into());
    (!is_right).then(|| Refusal(StatusCode::UNAUTHORIZED, "send the token as Authorization: Bearer".into()))
}

fn encoding(headers: &HeaderMap) -> Result<Encoding, Refusal> {
    let unsupported = |why: &str| Err(Refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, why.into()));
    match text_of(headers, header::CONTENT_TYPE)
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
        .to_lowercase()
        .as_str()
    {
        _ if !["", "identity"].contains(&text_of(headers, header::CONTENT_ENCODING)) => {
            unsupported("a collection cannot be compressed")
        }
        "application/json" | "application/jsonl" | "application/x-ndjson" => Ok(Encoding::Json),
        "text/csv" => Ok(Encoding::Csv),
        "application/vnd.apache.arrow.stream" => Ok(Encoding::Arrow),
        _ => unsupported(
            "Content-Type must be application/json, application/x-ndjson, text/csv or application/vnd.apache.arrow.stream",
        ),
    }
}

async fn check(
    State(service): Shared,
    Path(name): Path<String>,
    request: Request,
) -> Result<Response, Refusal> {
    let absent = || Refusal(StatusCode::NOT_FOUND, format!("there is no suite `{name}`"));
    let served = Arc::clone(service.suites.get(&name.to_lowercase()).ok_or_else(absent)?);
    let encoding = encoding(request.headers())?;
    let mut body = service.limits.admit(request.into_body()).await?;
    let (bytes, own) = (std::mem::take(&mut body.bytes), Arc::clone(&service));
    let is_small = bytes.len() <= SMALL_BYTES;
    let work = async move { judge(&own, &served, &bytes, encoding).await };
    let answer = match is_small {
        true => work.await,
        false => tokio::task::spawn_blocking(|| tokio::runtime::Handle::current().block_on(work))
            .await
            .map_err(|error| service.failure(&Error::new(error.to_string())))?,
    };
    Ok((JSON, answer?).into_response())
}

async fn judge(
    service: &Service,
    Served { checker, outlets }: &Served,
    bytes: &[u8],
    encoding: Encoding,
) -> Result<Vec<u8>, Refusal> {
    let records =
        checker.read(bytes, encoding).map_err(|error| Refusal(StatusCode::BAD_REQUEST, error.to_string()))?;
    let answer = async {
        let verdict = checker.check(&records).await?;
        if outlets.iter().any(Option::is_some) {
            let writes = outlets
                .iter()
                .zip(verdict.split()?)
                .filter_map(|(outlet, records)| Some(outlet.as_ref()?.write(records)));
            futures::future::try_join_all(Vec::from_iter(writes)).await?;
        }
        service.metrics.add_verdict(checker.name(), records.num_rows(), &verdict);
        verdict.to_json()
    };
    answer.await.map_err(|error| service.failure(&error))
}

async fn report(State(service): Shared) -> Result<Html<String>, Refusal> {
    let history = service.engine.history().await.map_err(|error| service.failure(&error))?;
    let history = history.ok_or(Refusal(StatusCode::NOT_FOUND, "the store has no results yet".into()))?;
    let page = move || {
        let mut page = Document::page("History");
        page.add(&history).and_then(|()| page.render(None))
    };
    let page =
        tokio::task::spawn_blocking(page).await.unwrap_or_else(|error| Err(Error::new(error.to_string())));
    page.map(Html).map_err(|error| service.failure(&error))
}

impl Service {
    fn failure(&self, error: &Error) -> Refusal {
        (self.log)(&format!("error: {error}"));
        Refusal(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}
