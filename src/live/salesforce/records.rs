//! Reads the result of a SOQL query, page by page.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, exec_err};
use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::bulk;
use super::client::{Client, garbled};
use super::object::Kind;
use crate::live::{Cell, Feed, Reader, Request, reader};

/// The values stay as they were spelt, so that no number is rounded.
type Record = BTreeMap<String, Box<RawValue>>;

const ATTRIBUTES: &str = "attributes";
/// With its escapes, a longer one may not fit in a URL. A bulk job takes it in its body.
const LONGEST_QUERY: usize = 11_000;
/// SOQL's own limit is five levels of relationships.
const MOST_LEVELS: usize = 16;

#[derive(Debug)]
pub struct Reading {
    pub client: Arc<Client>,
    pub soql: String,
    pub shape: Shape,
}

#[derive(Debug)]
pub enum Shape {
    /// Fields of an object: their columns, and their names and kinds.
    Fields { columns: Vec<usize>, fields: Vec<(String, Kind)>, may_use_bulk: bool },
    /// A user's query, with the names that its text selects.
    Named(Vec<String>),
    /// `SELECT COUNT()`, which gives no records.
    Count,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    total_size: u64,
    done: bool,
    next_records_url: Option<String>,
    records: Option<Vec<Record>>,
}

impl Page {
    async fn next(&self, client: &Client) -> Result<Option<Self>> {
        match &self.next_records_url {
            _ if self.done => Ok(None),
            Some(path) => client.get(path, &[]).await.map(Some),
            None => exec_err!("the result is not complete, and has no next page"),
        }
    }
}

#[async_trait]
impl Request for Reading {
    fn columns(&self) -> Option<&[usize]> {
        match &self.shape {
            Shape::Fields { columns, .. } => Some(columns),
            Shape::Named(_) => None,
            Shape::Count => Some(&[0]),
        }
    }

    async fn start(self: Arc<Self>) -> Result<Vec<Reader>> {
        Ok(vec![reader(move |mut feed| async move { self.read(&mut feed).await.map(|()| feed) })])
    }
}

impl Reading {
    async fn read(&self, feed: &mut Feed) -> Result<()> {
        if let Shape::Fields { fields, may_use_bulk: true, .. } = &self.shape
            && self.soql.len() > LONGEST_QUERY
        {
            return bulk::Job::create(&self.client, &self.soql).await?.read(fields, feed).await;
        }
        let first: Page = self.client.get(&self.client.path("query"), &[("q", &self.soql)]).await?;
        match &self.shape {
            Shape::Count => {
                return feed
                    .push(0, &Cell::Int(first.total_size as i64))
                    .and_then(|()| feed.end_row())
                    .map(drop);
            }
            Shape::Fields { fields, may_use_bulk: true, .. }
                if !first.done && first.total_size > self.client.bulk_rows =>
            {
                // Not every object can be read in bulk, nor by every user.
                if let Ok(job) = bulk::Job::create(&self.client, &self.soql).await {
                    return job.read(fields, feed).await;
                }
            }
            _ => {}
        }
        let mut next = Some(first);
        while let Some(page) = next {
            for record in page.records.iter().flatten() {
                self.feed(record, feed).await?;
                if feed.end_row()? {
                    feed.flush().await?;
                }
            }
            next = page.next(&self.client).await?;
        }
        Ok(())
    }

    async fn feed(&self, record: &Record, feed: &mut Feed) -> Result<()> {
        match &self.shape {
            Shape::Fields { fields, .. } => fields.iter().enumerate().try_for_each(|(at, (name, kind))| {
                let Some(value) = record.get(name) else {
                    return exec_err!("a record came without `{name}`");
                };
                feed.push(at, &text_of(value)?.as_deref().map_or(Cell::Null, |text| kind.cell(text)))
            }),
            Shape::Named(names) => {
                let fields = self.fields(record, 0).await?;
                fields.into_iter().try_for_each(|(name, cell)| feed_flat(&name, cell, names, feed))
            }
            Shape::Count => Ok(()),
        }
    }

    async fn fields(&self, record: &Record, level: usize) -> Result<Vec<(Cow<'static, str>, Cell<'static>)>> {
        let mut fields = Vec::new();
        for (name, value) in record.iter().filter(|(name, _)| *name != ATTRIBUTES) {
            let cell = match value.get().as_bytes()[0] {
                b'{' => self.nested(value, level + 1).await?,
                b'"' => {
                    text_of(value)?.map_or(Cell::Null, |text| Kind::of_text(&text).cell(&text).into_owned())
                }
                b'n' => Cell::Null,
                b't' | b'f' => Kind::Boolean.cell(value.get()).into_owned(),
                _ => value.get().parse().map_or_else(|_| Cell::number(value.get()).into_owned(), Cell::Int),
            };
            fields.push((name.clone().into(), cell));
        }
        Ok(fields)
    }

    /// A parent, a compound value, or a list of children, which has pages of its own.
    fn nested<'a>(&'a self, value: &'a RawValue, level: usize) -> BoxFuture<'a, Result<Cell<'static>>> {
        Box::pin(async move {
            if level > MOST_LEVELS {
                return exec_err!("a record nests more than {MOST_LEVELS} levels deep");
            }
            let (mut next, mut children) = (serde_json::from_str::<Page>(value.get()).ok(), Vec::new());
            if next.is_none() {
                let record = serde_json::from_str(value.get()).map_err(garbled)?;
                return self.fields(&record, level).await.map(Cell::Record);
            }
            while let Some(page) = next {
                for child in page.records.iter().flatten() {
                    children.push(Cell::Record(self.fields(child, level).await?));
                }
                next = page.next(&self.client).await?;
            }
            Ok(Cell::List(children))
        })
    }
}

/// A parent's fields are columns of their own, named as they were selected: `Account.Name`.
fn feed_flat(path: &str, cell: Cell, names: &[String], feed: &mut Feed) -> Result<()> {
    let is_below = |name: &String| name.to_lowercase().starts_with(&format!("{}.", path.to_lowercase()));
    match (names.iter().find(|name| name.eq_ignore_ascii_case(path)), cell) {
        (Some(name), cell) => feed.push_named(name, &cell),
        (None, Cell::Record(fields)) if names.iter().any(is_below) => fields
            .into_iter()
            .try_for_each(|(name, cell)| feed_flat(&format!("{path}.{name}"), cell, names, feed)),
        (None, Cell::Null) if names.iter().any(is_below) => Ok(()),
        (None, cell) => feed.push_named(path, &cell),
    }
}

fn text_of(value: &RawValue) -> Result<Option<Cow<'_, str>>> {
    Ok(match value.get() {
        "null" => None,
        quoted if quoted.starts_with('"') => {
            Some(serde_json::from_str::<String>(quoted).map_err(garbled)?.into())
        }
        bare => Some(bare.into()),
    })
}

impl fmt::Display for Reading {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.soql)
    }
}
