//! Writing to PostgreSQL, by COPY in its text format, which it reads as each column's own type.

use std::fmt::Write;
use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::{Result, plan_err};
use futures::stream::BoxStream;
use futures::{SinkExt, TryStreamExt};

use super::Postgres;
use super::connection::{Connection, describe};
use super::wire::AsText;
use crate::live::Cell;
use crate::live::link::failure;
use crate::live::sql::{Rows, Transaction};

/// The statements that are sent before the first one's answer is waited for.
const IN_FLIGHT: usize = 512;

pub struct Writing {
    pub driver: Arc<Postgres>,
    pub connection: Connection,
}

#[async_trait]
impl Transaction for Writing {
    async fn execute(&mut self, sql: &str, params: Vec<Cell<'static>>) -> Result<u64> {
        let params: Vec<AsText> = params.iter().map(|cell| AsText(cell, true)).collect();
        let work = async { self.connection.client.execute_raw(sql, params).await.map_err(describe) };
        self.driver.server.cancellable(&self.connection, work).await
    }

    async fn execute_each(
        &mut self,
        sql: &str,
        mut batches: BoxStream<'static, Result<Rows>>,
    ) -> Result<u64> {
        let (client, mut written) = (&self.connection.client, 0);
        let work = async {
            let statement = &self.connection.prepare(sql).await?;
            while let Some(rows) = batches.try_next().await? {
                if statement.params().len() != rows.width() {
                    return plan_err!(
                        "the statement takes {} value(s), and the rows have {}",
                        statement.params().len(),
                        rows.width()
                    );
                }
                for start in (0..rows.count).step_by(IN_FLIGHT) {
                    let cells = (start..rows.count.min(start + IN_FLIGHT))
                        .map(|row| rows.row(row))
                        .collect::<Result<Vec<_>>>()?;
                    let mut sent = Vec::new();
                    for row in &cells {
                        let params: Vec<AsText> = row.iter().map(|cell| AsText(cell, true)).collect();
                        sent.push(client.execute_raw(statement, params));
                    }
                    // In order, so that the error is the first one's, and not one that it caused.
                    for changed in futures::future::join_all(sent).await {
                        written += changed.map_err(describe)?;
                    }
                }
            }
            Ok(written)
        };
        self.driver.server.cancellable(&self.connection, work).await
    }

    async fn load(&mut self, target: &str, mut batches: BoxStream<'static, Result<Rows>>) -> Result<u64> {
        let work = async {
            let copy = format!("COPY {target} FROM STDIN");
            let mut sink = pin!(self.connection.client.copy_in::<_, Bytes>(&copy).await.map_err(describe)?);
            while let Some(rows) = batches.try_next().await? {
                sink.send(lines(&rows)?.into()).await.map_err(describe)?;
            }
            sink.finish().await.map_err(describe)
        };
        self.driver.server.cancellable(&self.connection, work).await
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        self.connection.client.batch_execute("COMMIT").await.map_err(describe)
    }
}

fn lines(rows: &Rows) -> Result<String> {
    let mut out = String::with_capacity(rows.count * rows.width() * 16);
    for row in 0..rows.count {
        for column in 0..rows.width() {
            match rows.cell(row, column)? {
                Cell::Null => out.push_str("\\N"),
                Cell::Text(text) => escape(&text, &mut out),
                cell @ (Cell::Bytes(_) | Cell::List(_) | Cell::Record(_)) => {
                    escape(&AsText(&cell, rows.is_array(column)).to_string(), &mut out)
                }
                plain => write!(out, "{plain}").map_err(failure)?,
            }
            out.push(if column + 1 == rows.width() { '\n' } else { '\t' });
        }
    }
    Ok(out)
}

fn escape(text: &str, out: &mut String) {
    // Not stopping at the first lets this be done many bytes at a time.
    if !text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'\\')) {
        return out.push_str(text);
    }
    text.chars().for_each(|character| match character {
        '\\' | '\n' | '\r' | '\t' => out.extend(character.escape_default()),
        plain => out.push(plain),
    });
}
