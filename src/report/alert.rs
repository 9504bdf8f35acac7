//! A message on what failed, for a webhook. Its body is `{"text": ...}`, which Slack and its like accept.

use std::time::Duration;

use arrow::array::RecordBatch;
use reqwest::{StatusCode, Url};

use super::results::label;
use super::versions::Versions;
use super::{grouped, printable};
use crate::error::{Error, with_causes};
use crate::mask::harmless;
use crate::row::Row;
use crate::secrets::is_loopback;

/// Slack cuts a message at 40,000 characters, and people stop long before.
const MOST_LINES: usize = 20;
const LONGEST_LINE: usize = 400;
const TRIES: u32 = 3;
const TIME_LIMIT: Duration = Duration::from_secs(15);

/// Collects failures, and then posts them as one message.
pub struct Alert {
    /// It is a secret, and so is never shown.
    url: Url,
    lines: Vec<String>,
    count: u64,
    subjects: String,
}

impl Alert {
    /// Nothing is sent until [`Alert::send`].
    pub fn new(url: &str) -> Result<Self, Error> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| Error::new("the webhook must be a URL that begins with https:// or http://"))?;
        Ok(Self { url, lines: Vec::new(), count: 0, subjects: String::new() })
    }

    /// Adds the rows of a `RUN` that are `fail` or `error`, but for a monitor's past.
    pub fn add_results(&mut self, results: &RecordBatch) {
        let versions = Versions::of(results);
        for row in Row::all(results)
            .filter(|&row| matches!(row.text("status"), Some("fail" | "error")) && !versions.is_past(row))
        {
            let [status, suite, dataset, message] = ["status", "suite_name", "dataset", "message"]
                .map(|column| row.text(column).unwrap_or_default());
            // Examples are values of the data, and a webhook is a third party.
            let without_examples = message.split_once(", such as ").filter(|_| !versions.is_monitored(row));
            let message = without_examples.map_or(message, |(counts, _)| counts);
            let subject = format!("{status}: {suite}.{} on {dataset}", label(row, &versions));
            self.add_line(&format!("{subject}: {message}"));
            self.subjects.extend([&subject, row.text("group_key").unwrap_or_default()]);
        }
    }

    /// The same for alerts on the same checks and versions, whatever their figures.
    pub fn subjects(&self) -> String {
        self.subjects.clone()
    }

    /// Adds a failure of any other kind.
    pub fn add_line(&mut self, line: &str) {
        self.count += 1;
        if self.lines.len() < MOST_LINES {
            let line = super::grid::cut(&printable(&harmless(line)), LONGEST_LINE);
            // In Slack, these would make links and mentions.
            self.lines
                .push(format!("• {}", line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")));
        }
    }

    /// Does nothing if nothing failed.
    pub async fn send(self) -> Result<(), Error> {
        if self.count == 0 {
            return Ok(());
        }
        let left_out = self.count - self.lines.len() as u64;
        let more = if left_out > 0 { format!("\n… and {} more", grouped(left_out)) } else { String::new() };
        let text = format!(
            "assay found {} problem{}\n{}{more}",
            grouped(self.count),
            if self.count == 1 { "" } else { "s" },
            self.lines.join("\n")
        );
        let body = serde_json::json!({ "text": text, "mrkdwn": false, "unfurl_links": false });
        let unsent = |why: String| Error::new(format!("cannot post to the webhook: {why}"));
        let client =
            reqwest::Client::builder().timeout(TIME_LIMIT).redirect(reqwest::redirect::Policy::none());
        let client = if self.url.host_str().is_some_and(is_loopback) { client.no_proxy() } else { client };
        let client = client.build().map_err(|error| unsent(with_causes(&error)))?;
        let mut why = String::new();
        for attempt in 0..TRIES {
            tokio::time::sleep(Duration::from_secs(attempt.into())).await;
            match client.post(self.url.clone()).json(&body).send().await.map(|answer| answer.status()) {
                Ok(status) if status.is_success() => return Ok(()),
                Ok(status) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                    why = format!("it answered {status}")
                }
                Ok(status) => return Err(unsent(format!("it answered {status}"))),
                Err(error) => why = with_causes(&error.without_url()),
            }
        }
        Err(unsent(why))
    }
}
