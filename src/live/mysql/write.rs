//! Writing to MySQL.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, exec_err};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use super::{MySql, describe, types};
use crate::live::Cell;
use crate::live::sql::Transaction;

/// Without strict mode the server cuts a value to fit, and without the second it takes an id of 0 for none.
pub const SETUP: &[&str] = &[
    "SET sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO'), autocommit = 0",
];
/// Even in strict mode, the server may only note that it has changed a value.
const VALUE_CHANGED: [u16; 3] = [1264, 1265, 1292];

pub struct Writing {
    pub driver: Arc<MySql>,
    pub connection: Conn,
}

#[async_trait]
impl Transaction for Writing {
    async fn execute(&mut self, sql: &str, params: Vec<Cell<'static>>) -> Result<u64> {
        let (id, connection) = (self.connection.id(), &mut self.connection);
        let params: Vec<_> = params.iter().map(types::value).collect();
        self.driver
            .cancellable(id, async { connection.exec_drop(sql, params).await.map_err(describe) })
            .await?;
        let changed = connection.affected_rows();
        if connection.get_warnings() > 0 {
            let notes: Vec<(String, u16, String)> =
                connection.query("SHOW WARNINGS").await.map_err(describe)?;
            if let Some((.., note)) = notes.iter().find(|(_, code, _)| VALUE_CHANGED.contains(code)) {
                return exec_err!("a value would not be stored whole: {note}");
            }
        }
        Ok(changed)
    }

    fn most_params(&self) -> usize {
        16_384
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        self.connection.query_drop("COMMIT").await.map_err(describe)
    }
}
