//! Calls to Salesforce, with a new token when one expires and a few tries when one fails.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err, plan_err};
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use super::login::Login;
use crate::error::Error;
use crate::live::address::Address;
use crate::live::link::{Link, failure};
use crate::live::tls::{Mode, Tls};
use crate::secrets::is_loopback;

const API_VERSION: &str = "66.0";
/// A larger read goes through the Bulk API, which takes a few calls where paging takes one for each 2,000 rows.
const BULK_ROWS: u64 = 50_000;
/// The waits before each try after the first.
const WAITS: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];
/// Salesforce gives a query two minutes to start answering.
const SILENCE: Duration = Duration::from_secs(300);
const PASSING_TROUBLE: [u16; 6] = [420, 429, 500, 502, 503, 504];
const LIMIT_EXCEEDED: &str = "REQUEST_LIMIT_EXCEEDED";

pub struct Client {
    http: reqwest::Client,
    login_url: Url,
    login: Login,
    version: String,
    pub bulk_rows: u64,
    pub link: Arc<Link>,
    session: Mutex<Option<Arc<Session>>>,
}

struct Session {
    instance: Url,
    token: String,
}

pub struct Reply {
    status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Client {
    pub async fn connect(mut address: Address, link: &Arc<Link>) -> Result<Self> {
        let [(host, port)] = &address.hosts.clone()[..] else {
            return plan_err!("the URL must have the org's host, such as example.my.salesforce.com");
        };
        let tls = Tls::take(&mut address)?;
        let (scheme, port) =
            (if tls.mode == Mode::Off { "http" } else { "https" }, port.map(|port| format!(":{port}")));
        let login_url = format!("{scheme}://{host}{}/services/oauth2/token", port.unwrap_or_default());
        let http = reqwest::Client::builder()
            .use_preconfigured_tls(tls.client_config()?)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(link.connect_time)
            .read_timeout(SILENCE);
        let client = Self {
            http: if is_loopback(host) { http.no_proxy() } else { http }.build().map_err(failure)?,
            login_url: login_url.parse().map_err(failure)?,
            login: Login::take(&mut address, host)?,
            version: address.take(&["apiversion"]).unwrap_or(API_VERSION.into()),
            bulk_rows: address.number("bulkrows")?.unwrap_or(BULK_ROWS),
            link: Arc::clone(link),
            session: Mutex::default(),
        };
        address.finish()?;
        client.session(None).await.map(|_| client)
    }

    pub fn path(&self, resource: &str) -> String {
        format!("/services/data/v{}/{resource}", self.version)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        self.call(Method::GET, path, |request| request.query(query)).await?.json()
    }

    pub async fn call(
        &self,
        method: Method,
        path: &str,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Reply> {
        let send = async |session: &Session| {
            // A path comes from the server, and the token must go to no other.
            let url =
                session.instance.join(path).ok().filter(|url| url.origin() == session.instance.origin());
            let url =
                url.ok_or_else(|| exec_datafusion_err!("the next page is said to be on another server"))?;
            with_retries(
                || finish(self.http.request(method.clone(), url.clone()).bearer_auth(&session.token)),
                None,
            )
            .await
        };
        let session = self.session(None).await?;
        let mut reply = send(&session).await?;
        if reply.status == StatusCode::UNAUTHORIZED {
            reply = send(&*self.session(Some(&session)).await?).await?;
        }
        reply.successful()
    }

    /// Logs in if there is no session but the one that has `expired`.
    async fn session(&self, expired: Option<&Arc<Session>>) -> Result<Arc<Session>> {
        #[derive(Deserialize)]
        struct Token {
            access_token: String,
            instance_url: String,
        }
        let mut current = self.session.lock().await;
        if let Some(session) =
            current.as_ref().filter(|&current| expired.is_none_or(|expired| !Arc::ptr_eq(current, expired)))
        {
            return Ok(Arc::clone(session));
        }
        let form = self.login.form()?;
        form.last().into_iter().for_each(|(_, secret)| self.link.keep_secret(secret));
        let reply =
            with_retries(|| self.http.post(self.login_url.clone()).form(&form), Some(self.link.connect_time))
                .await?;
        let Token { access_token, instance_url } = reply.successful()?.json()?;
        self.link.keep_secret(&access_token);
        let instance: Url = instance_url.parse().map_err(failure)?;
        if instance.scheme() != "https" && self.login_url.scheme() == "https" {
            return exec_err!("the org's address does not begin with https");
        }
        Ok(Arc::clone(current.insert(Arc::new(Session { instance, token: access_token }))))
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.link.fmt(out)
    }
}

/// A reply is read whole, so one that breaks off is asked for again and never used in part.
async fn with_retries(request: impl Fn() -> RequestBuilder, patience: Option<Duration>) -> Result<Reply> {
    let attempt = async || -> reqwest::Result<Reply> {
        let response = patience.into_iter().fold(request(), RequestBuilder::timeout).send().await?;
        Ok(Reply {
            status: response.status(),
            headers: response.headers().clone(),
            body: response.bytes().await?,
        })
    };
    let mut waits = WAITS.into_iter();
    loop {
        let outcome = attempt().await;
        let may_pass =
            outcome.as_ref().map_or_else(|error| patience.is_none() && !error.is_timeout(), Reply::may_pass);
        match waits.next().filter(|_| may_pass) {
            Some(wait) => tokio::time::sleep(wait).await,
            None => return outcome.map_err(|error| failure(error.without_url())),
        }
    }
}

/// The API's errors come in a list, and those of logging in come alone, under other names.
#[derive(Deserialize)]
struct Refusal {
    #[serde(rename = "errorCode", alias = "error")]
    code: String,
    #[serde(default, alias = "error_description")]
    message: String,
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(garbled)
    }

    fn refusal(&self) -> Option<Refusal> {
        self.json::<Vec<Refusal>>().ok().and_then(|list| list.into_iter().next()).or_else(|| self.json().ok())
    }

    /// The same code stands for too many calls at once, which passes, and for the day's quota, which does not.
    fn is_quota_spent(&self) -> bool {
        self.refusal()
            .is_some_and(|refusal| refusal.code == LIMIT_EXCEEDED && !refusal.message.contains("Concurrent"))
    }

    fn may_pass(&self) -> bool {
        let is_limited = || self.refusal().is_some_and(|refusal| refusal.code == LIMIT_EXCEEDED);
        !self.status.is_success()
            && !self.is_quota_spent()
            && (PASSING_TROUBLE.contains(&self.status.as_u16()) || is_limited())
    }

    fn successful(self) -> Result<Self> {
        let message = match (!self.status.is_success()).then(|| self.refusal()) {
            None => return Ok(self),
            Some(Some(Refusal { message, .. })) if self.is_quota_spent() => {
                format!("the org's API quota is spent ({message}); it frees up over 24 hours")
            }
            Some(Some(Refusal { code, message })) => format!("{code}: {}", message.trim()),
            Some(None) => format!("the server answered {}", self.status),
        };
        // Even where one check is at fault, trying the checks apart would spend too much of the quota.
        Err(Error::outage(message))
    }
}

pub fn garbled(error: impl std::fmt::Display) -> DataFusionError {
    Error::outage(format!("the server's answer cannot be read: {error}"))
}
