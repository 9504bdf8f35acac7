//! Bulk API 2.0: a query runs as a job, whose result comes in pages of CSV.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{Result, exec_err};
use reqwest::Method;
use reqwest::header::ACCEPT;
use serde::Deserialize;
use serde_json::json;

use super::client::{Client, garbled};
use super::object::Kind;
use crate::live::{Cell, Feed};

/// A page is held in memory.
const PAGE_VALUES: usize = 2_000_000;
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub struct Job {
    client: Arc<Client>,
    path: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct State {
    id: String,
    state: String,
    error_message: Option<String>,
    number_records_processed: Option<u64>,
}

impl Job {
    pub async fn create(client: &Arc<Client>, soql: &str) -> Result<Self> {
        let (jobs, body) = (client.path("jobs/query"), json!({ "operation": "query", "query": soql }));
        let State { id, .. } =
            client.call(Method::POST, &jobs, |request| request.json(&body)).await?.json()?;
        Ok(Self { client: Arc::clone(client), path: format!("{jobs}/{id}") })
    }

    pub async fn read(&self, fields: &[(String, Kind)], feed: &mut Feed) -> Result<()> {
        let (client, path) = (Arc::clone(&self.client), self.path.clone());
        let abort = async move {
            drop(
                client
                    .call(Method::PATCH, &path, |request| request.json(&json!({ "state": "Aborted" })))
                    .await,
            )
        };
        let expected = self.client.link.cancellable(abort, self.wait()).await?;
        let mut query = vec![("maxRecords", (PAGE_VALUES / fields.len().max(10)).to_string())];
        let (results, mut total) = (format!("{}/results", self.path), 0);
        loop {
            let page = self
                .client
                .call(Method::GET, &results, |request| request.query(&query).header(ACCEPT, "text/csv"))
                .await?;
            let header = |name: &str| page.headers.get(name).and_then(|value| value.to_str().ok());
            let rows = feed_page(&page.body, fields, feed).await?;
            total += rows;
            match (
                header("Sforce-Locator"),
                header("Sforce-NumberOfRecords").and_then(|count| count.parse::<u64>().ok()),
            ) {
                (_, Some(stated)) if stated != rows => {
                    return exec_err!("a page has {rows} of its {stated} records");
                }
                (Some("null"), _) if expected.is_some_and(|expected| total < expected) => {
                    return exec_err!("the bulk job gave {total} of its {} records", expected.unwrap_or(0));
                }
                (Some("null"), _) => return Ok(()),
                (Some(locator), _) => query.splice(1.., [("locator", locator.into())]).for_each(drop),
                (None, _) => return exec_err!("a page does not say whether it is the last"),
            }
        }
    }

    /// Gives the number of records, if the job tells it.
    async fn wait(&self) -> Result<Option<u64>> {
        let mut wait = FIRST_WAIT;
        loop {
            tokio::time::sleep(wait).await;
            let job: State = self.client.get(&self.path, &[]).await?;
            match job.state.as_str() {
                "JobComplete" => return Ok(job.number_records_processed),
                "UploadComplete" | "InProgress" => wait = (wait * 2).min(LONGEST_WAIT),
                state => {
                    return exec_err!(
                        "the bulk job ended as {state}: {}",
                        job.error_message.unwrap_or_default()
                    );
                }
            }
        }
    }
}

/// An empty field is NULL: Salesforce stores no empty text.
async fn feed_page(body: &[u8], fields: &[(String, Kind)], feed: &mut Feed) -> Result<u64> {
    let (mut reader, mut record, mut rows) = (csv::Reader::from_reader(body), csv::StringRecord::new(), 0);
    let header = reader.headers().map_err(garbled)?.clone();
    let place = |(name, _): &(String, Kind)| {
        header
            .iter()
            .position(|given| given.eq_ignore_ascii_case(name))
            .ok_or_else(|| garbled(format!("it has no `{name}`")))
    };
    let places: Vec<usize> =
        fields.iter().filter(|_| !header.is_empty()).map(place).collect::<Result<_>>()?;
    while reader.read_record(&mut record).map_err(garbled)? {
        for (at, (&place, (_, kind))) in places.iter().zip(fields).enumerate() {
            feed.push(at, &if record[place].is_empty() { Cell::Null } else { kind.cell(&record[place]) })?;
        }
        rows += 1;
        if feed.end_row()? {
            feed.flush().await?;
        }
    }
    Ok(rows)
}
