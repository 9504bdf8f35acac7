//! MongoDB: collections and pipelines. Their fields and types come from all the documents read.

mod documents;
mod filter;
mod pipeline;
mod shell;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_datafusion_err};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use futures::TryStreamExt;
use mongodb::bson::{Bson, Document, doc};
use mongodb::error::ErrorKind;
use mongodb::options::{ClientOptions, Tls, TlsOptions};
use mongodb::{Client, Collection};

use super::address::Address;
use super::link::{Link, failure};
use super::survey::read_through;
use super::{
    Column, Described, Evidence, Feed, Layout, Listing, Native, Reach, Reader, Relation, Request, Source,
    TableName, Trust, reader,
};
use crate::error::{Error, Explained, did_you_mean};

/// The documents that a first plan is made on.
const SAMPLE: i64 = 100;
/// Small enough that the server fills the next batch while this one is being read.
const BATCH_DOCUMENTS: u32 = 16_384;
const ID: &str = "_id";

#[derive(Debug, Clone)]
struct Mongo {
    client: Client,
    link: Arc<Link>,
}

pub(super) async fn connect(url: &str, address: &Address, link: &Arc<Link>) -> Result<Box<dyn Source>> {
    let mut options = link.connecting(async { ClientOptions::parse(url).await.map_err(describe) }).await?;
    if options.tls.is_none() && !address.is_loopback() {
        options.tls = Some(Tls::Enabled(TlsOptions::default()));
    }
    options.server_selection_timeout.get_or_insert(*options.connect_timeout.get_or_insert(link.connect_time));
    options.app_name.get_or_insert("assay".into());
    let client = Client::with_options(options).map_err(describe)?;
    client.database("admin").run_command(doc! { "ping": 1 }).await.map_err(describe)?;
    Ok(Box::new(Mongo { client, link: Arc::clone(link) }))
}

#[async_trait]
impl Source for Mongo {
    async fn list(&self) -> Result<Listing> {
        let default_schema = self.client.default_database().map(|database| database.name().to_owned());
        let is_own = |name: &String| !["admin", "config", "local"].contains(&name.as_str());
        let databases = match &default_schema {
            Some(name) => vec![name.clone()],
            None => self
                .client
                .list_database_names()
                .await
                .map_err(describe)?
                .into_iter()
                .filter(is_own)
                .collect(),
        };
        let mut tables = Vec::new();
        for database in databases {
            // In this form it needs no more right than to read the collections.
            let command = doc! { "listCollections": 1, "nameOnly": true, "authorizedCollections": true };
            let found =
                self.client.database(&database).run_cursor_command(command).await.map_err(describe)?;
            let table = |found: Document| {
                let name = found.get_str("name").ok().filter(|name| !name.starts_with("system."))?.into();
                Some(TableName {
                    schema: Some(database.clone()),
                    name,
                    is_view: found.get_str("type").ok()? == "view",
                })
            };
            tables
                .extend(found.try_collect::<Vec<_>>().await.map_err(describe)?.into_iter().filter_map(table));
        }
        Ok(Listing { tables, default_schema })
    }

    async fn table(&self, name: &TableName) -> Result<Described> {
        let all = self.aggregation(name, Vec::new());
        let sample = Arc::new(Aggregation { stages: vec![doc! { "$limit": SAMPLE }], ..all.clone() });
        let mut found =
            read_through(sample, Feed::of_survey(Vec::new(), false)).await?.into_findings().columns;
        found.extend(found.is_empty().then(|| (ID.into(), Evidence::default())));
        Ok(described(Arc::new(Documents(all)), found))
    }

    /// A collection that is not there would read as empty.
    async fn native(&self, Native { collection, text, params }: Native) -> Result<Described> {
        let (wanted, stages) = (collection.unwrap_or_default(), pipeline::read(&text, &params)?);
        let Listing { tables, default_schema } = self.list().await?;
        let spelt = |table: &TableName| match (&default_schema, &table.schema) {
            (None, Some(database)) => format!("{database}.{}", table.name),
            _ => table.name.clone(),
        };
        let find = |wanted: &str, among: &[&TableName], spelt: &dyn Fn(&TableName) -> String| {
            among.iter().find(|table| spelt(table) == wanted).map(|&table| table.clone()).ok_or_else(|| {
                let near = did_you_mean(wanted, among.iter().map(|table| spelt(table)));
                let with_database =
                    default_schema.is_none().then(|| "write it as 'database.collection'".into());
                plan_datafusion_err!("there is no collection `{wanted}`").help(near.or(with_database))
            })
        };
        let table = find(&wanted, &Vec::from_iter(&tables), &spelt)?;
        let beside: Vec<&TableName> = tables.iter().filter(|other| other.schema == table.schema).collect();
        for joined in pipeline::other_collections(&stages) {
            find(joined, &beside, &|table| table.name.clone())?;
        }
        let columns = pipeline::stated_fields(&stages);
        Ok(described(Arc::new(Pipeline(Arc::new(self.aggregation(&table, stages)))), columns))
    }
}

impl Mongo {
    fn aggregation(&self, table: &TableName, stages: Vec<Document>) -> Aggregation {
        let collection =
            self.client.database(table.schema.as_deref().unwrap_or_default()).collection(&table.name);
        Aggregation { server: self.clone(), collection, stages, columns: None }
    }

    async fn kill(self, comment: String) -> mongodb::error::Result<()> {
        let own = doc! { "$or": [{ "command.comment": &comment }, { "cursor.originatingCommand.comment": &comment }] };
        let admin = self.client.database("admin");
        let mut running =
            admin.aggregate([doc! { "$currentOp": { "localOps": true } }, doc! { "$match": own }]).await?;
        while let Some(operation) = running.try_next().await? {
            admin.run_command(doc! { "killOp": 1, "op": operation.get("opid") }).await?;
        }
        Ok(())
    }
}

fn described(relation: Arc<dyn Relation>, known: Vec<(String, Evidence)>) -> Described {
    let columns =
        known.into_iter().map(|(name, evidence)| Column { name, evidence, trust: Trust::Hint }).collect();
    Described { relation, columns, is_open: true }
}

struct Pipeline(Arc<Aggregation>);

impl Relation for Pipeline {
    fn request(&self, _: &Reach, _: &Layout) -> Arc<dyn Request> {
        Arc::clone(&self.0) as _
    }
}

/// A whole collection.
struct Documents(Aggregation);

impl Relation for Documents {
    fn accepts(&self, filter: &Expr, layout: &Layout) -> TableProviderFilterPushDown {
        match filter::at_least(filter, layout) {
            Some(_) => TableProviderFilterPushDown::Inexact,
            None => TableProviderFilterPushDown::Unsupported,
        }
    }

    fn request(&self, reach: &Reach, layout: &Layout) -> Arc<dyn Request> {
        let filters: Vec<Document> =
            reach.filters.iter().filter_map(|filter| filter::at_least(filter, layout)).collect();
        let name = |column: &usize| layout.schema.field(*column).name();
        let columns = reach
            .columns
            .clone()
            .filter(|columns| columns.iter().map(name).all(|name| filter::is_plain_name(name)));
        let projection = |columns: &Vec<usize>| {
            let mut fields = doc! { ID: i32::from(columns.is_empty()) };
            fields.extend(columns.iter().map(|column| (name(column).clone(), Bson::Int32(1))));
            doc! { "$project": fields }
        };
        let stages = [
            (!filters.is_empty()).then(|| doc! { "$match": { "$and": filters } }),
            reach.limit.and_then(|rows| i64::try_from(rows.max(1)).ok()).map(|rows| doc! { "$limit": rows }),
            columns.as_ref().map(projection),
        ];
        Arc::new(Aggregation { stages: stages.into_iter().flatten().collect(), columns, ..self.0.clone() })
    }
}

#[derive(Debug, Clone)]
struct Aggregation {
    server: Mongo,
    collection: Collection<Document>,
    stages: Vec<Document>,
    columns: Option<Vec<usize>>,
}

#[async_trait]
impl Request for Aggregation {
    fn columns(&self) -> Option<&[usize]> {
        self.columns.as_deref()
    }

    async fn start(self: Arc<Self>) -> Result<Vec<Reader>> {
        Ok(vec![reader(move |mut feed| async move {
            let comment = format!("assay {}", uuid::Uuid::now_v7());
            let kill = self.server.clone().kill(comment.clone());
            self.server
                .link
                .cancellable(async { drop(kill.await) }, self.read(comment, &mut feed))
                .await
                .map(|()| feed)
        })])
    }
}

impl Aggregation {
    async fn read(&self, comment: String, feed: &mut Feed) -> Result<()> {
        let aggregate = self.collection.aggregate(self.stages.clone()).allow_disk_use(true).comment(comment);
        let mut cursor = aggregate.batch_size(BATCH_DOCUMENTS).batch().await.map_err(describe)?;
        let (sender, mut batches) = tokio::sync::mpsc::channel(1);
        let fetching = crate::plans::spawn(async move {
            while let Some(batch) = cursor.try_next().await.map_err(describe)? {
                sender.send(batch).await.map_err(failure)?;
            }
            Ok(())
        });
        while let Some(batch) = batches.recv().await {
            for document in batch.doc_slices().map_err(describe)? {
                documents::feed(document.map_err(failure)?, feed)?;
                if feed.end_row()? {
                    feed.flush().await?;
                }
            }
        }
        fetching.await
    }
}

impl fmt::Display for Aggregation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.aggregate({})", self.collection.namespace(), Bson::from(self.stages.clone()))
    }
}

fn describe(error: mongodb::error::Error) -> DataFusionError {
    match *error.kind {
        ErrorKind::Command(refusal) => exec_datafusion_err!("{}", refusal.message),
        // It goes on to describe every server that it knows of; the cause is in there.
        ErrorKind::ServerSelection { message, .. } => {
            let cause =
                message.split_once("Error: Kind: ").and_then(|(_, rest)| rest.split(", labels: ").next());
            Error::outage(format!("cannot reach the server: {}", cause.unwrap_or("no answer in time")))
        }
        other => Error::outage(other.to_string()),
    }
}
