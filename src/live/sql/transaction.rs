//! What a driver must do to be written to.

use async_trait::async_trait;
use datafusion::common::Result;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::Rows;
use crate::live::Cell;

/// Under the 4 MB that MySQL takes by default.
const STATEMENT_BYTES: usize = 1 << 20;

/// Dropping it undoes all that it did. The counts are of rows changed.
#[async_trait]
pub trait Transaction: Send {
    async fn execute(&mut self, sql: &str, params: Vec<Cell<'static>>) -> Result<u64>;

    /// Runs the statement once for each row, whose values stand for its parameters.
    async fn execute_each(
        &mut self,
        sql: &str,
        mut batches: BoxStream<'static, Result<Rows>>,
    ) -> Result<u64> {
        let mut written = 0;
        while let Some(rows) = batches.try_next().await? {
            for row in 0..rows.count {
                written +=
                    self.execute(sql, rows.row(row)?.into_iter().map(Cell::into_owned).collect()).await?;
            }
        }
        Ok(written)
    }

    /// The most parameters that one statement of several rows may have.
    fn most_params(&self) -> usize {
        999
    }

    /// Inserts many rows to a statement. `target` is a table and its columns, as after `INSERT INTO`.
    async fn load(&mut self, target: &str, mut batches: BoxStream<'static, Result<Rows>>) -> Result<u64> {
        let mut written = 0;
        while let Some(rows) = batches.try_next().await? {
            let (width, mut params, mut bytes) = (rows.width(), Vec::new(), 0);
            let tuple = format!("({})", vec!["?"; width].join(","));
            for row in 0..rows.count {
                params.extend(
                    rows.row(row)?.into_iter().inspect(|cell| bytes += length(cell)).map(Cell::into_owned),
                );
                if params.len() + width > self.most_params()
                    || bytes >= STATEMENT_BYTES
                    || row + 1 == rows.count
                {
                    let tuples = vec![tuple.as_str(); params.len() / width].join(",");
                    written += self
                        .execute(
                            &format!("INSERT INTO {target} VALUES {tuples}"),
                            std::mem::take(&mut params),
                        )
                        .await?;
                    bytes = 0;
                }
            }
        }
        Ok(written)
    }

    async fn commit(self: Box<Self>) -> Result<()>;
}

fn length(cell: &Cell) -> usize {
    match cell {
        Cell::Text(text) => text.len(),
        Cell::Bytes(bytes) => bytes.len(),
        Cell::List(_) | Cell::Record(_) => cell.to_string().len(),
        _ => size_of::<Cell>(),
    }
}
