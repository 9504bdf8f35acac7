//! Salesforce: objects as tables, and SOQL, through its REST and Bulk APIs.

mod bulk;
mod client;
mod login;
mod object;
mod records;
mod soql;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::address::Address;
use super::link::Link;
use super::{
    Column, Described, Evidence, Layout, Listing, Native, Reach, Relation, Request, Source, TableName, Trust,
};
use client::Client;
use records::{Reading, Shape};

struct Salesforce {
    client: Arc<Client>,
    /// Asked for once, since every call counts against the org's quota.
    objects: OnceCell<Vec<TableName>>,
}

pub(super) async fn connect(address: Address, link: &Arc<Link>) -> Result<Box<dyn Source>> {
    Ok(Box::new(Salesforce {
        client: Arc::new(Client::connect(address, link).await?),
        objects: OnceCell::new(),
    }))
}

#[async_trait]
impl Source for Salesforce {
    async fn list(&self) -> Result<Listing> {
        #[derive(Deserialize)]
        struct Object {
            name: String,
            queryable: bool,
        }
        #[derive(Deserialize)]
        struct Objects {
            sobjects: Vec<Object>,
        }
        let list = async || -> Result<_> {
            let Objects { sobjects } = self.client.get(&self.client.path("sobjects"), &[]).await?;
            let objects = sobjects.into_iter().filter(|object| object.queryable);
            Ok(objects.map(|object| TableName { schema: None, name: object.name, is_view: false }).collect())
        };
        Ok(Listing { tables: self.objects.get_or_try_init(list).await?.clone(), default_schema: None })
    }

    async fn table(&self, name: &TableName) -> Result<Described> {
        object::describe(&self.client, &name.name).await
    }

    async fn native(&self, query: Native) -> Result<Described> {
        let soql = soql::with_params(&query.text, &query.params)?;
        let soql::Selected { names, is_count, is_open } = soql::selected(&soql)?;
        let column =
            |name: &String| Column { name: name.clone(), evidence: Evidence::default(), trust: Trust::Hint };
        let columns = names.iter().map(column).collect();
        let shape = if is_count { Shape::Count } else { Shape::Named(names) };
        let relation = Arc::new(Query(Arc::new(Reading { client: Arc::clone(&self.client), soql, shape })));
        Ok(Described { relation, columns, is_open })
    }
}

struct Query(Arc<Reading>);

impl Relation for Query {
    fn request(&self, _: &Reach, _: &Layout) -> Arc<dyn Request> {
        Arc::clone(&self.0) as _
    }
}
