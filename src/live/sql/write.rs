//! Writing to a database: in one transaction, and with no value rounded on the way in.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_err};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::{Database, Dialect, SqlColumn, ask};
use crate::error::{Explained, suggest};
use crate::live::values::{Cells, DAY_MICROS, cells_of};
use crate::live::{Cell, TableName};
use crate::types::sql_name;
use crate::words::same_but_for_case;

type Batches = BoxStream<'static, Result<RecordBatch>>;

pub enum Write {
    /// A statement in the database's own SQL.
    Statement {
        statement: String,
        params: Vec<Cell<'static>>,
    },
    /// The same, once for each row.
    EachRow {
        statement: String,
        schema: SchemaRef,
        batches: Batches,
    },
    Insert {
        table: TableName,
        filling: Filling,
        replaces: bool,
        schema: SchemaRef,
        batches: Batches,
    },
    Create {
        table: TableName,
        schema: SchemaRef,
        batches: Batches,
    },
}

/// Which of a table's columns the rows fill.
pub enum Filling {
    ByPosition,
    Named(Vec<String>),
    /// Those of the same names. If the table lacks any, they go by position, unless that would put
    /// one under another's name.
    Matching,
}

/// A batch on its way into a database.
pub struct Rows {
    pub count: usize,
    columns: Vec<Cells>,
    /// Empty where it is not known which columns the values go to.
    targets: Arc<[SqlColumn]>,
    dialect: Dialect,
}

impl Rows {
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Whether a list in that column is to be an array, and not JSON.
    pub fn is_array(&self, column: usize) -> bool {
        self.targets.get(column).is_none_or(|target| target.is_array)
    }

    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> Result<Cell<'_>> {
        let (cell, target) = (self.columns[column].get(row), self.targets.get(column));
        match (&cell, target.and_then(|target| target.stores.as_ref())) {
            // SQLite would store NULL for it.
            (Cell::Float(number), _)
                if number.is_nan() && matches!(self.dialect, Dialect::MySql | Dialect::Sqlite) =>
            {
                Err(exec_datafusion_err!("the database cannot store NaN; write nanvl(x, NULL) to store NULL"))
            }
            (Cell::Null, _) | (_, None | Some((DataType::Utf8View, _))) => Ok(cell),
            (_, Some((data_type, digits))) => unrounded(&cell, data_type, *digits)
                .ok_or_else(|| {
                    let name = target.map_or("", |target| &target.column.name);
                    exec_datafusion_err!("`{name}` is {}, which would round {cell}", sql_name(data_type))
                        .help(Some(
                            "if that is meant, say so in the query, with round() or date_trunc()".into(),
                        ))
                })
                .map(|whole| whole.unwrap_or(cell)),
        }
    }

    pub fn row(&self, row: usize) -> Result<Vec<Cell<'_>>> {
        (0..self.width()).map(|column| self.cell(row, column)).collect()
    }
}

/// `None` if storing the value would round it. Otherwise the value to send in its place, if any.
/// What cannot be stored at all is left for the database to refuse.
#[inline]
fn unrounded(cell: &Cell, stored: &DataType, second_digits: u32) -> Option<Option<Cell<'static>>> {
    let is_exact = match (stored, cell) {
        (DataType::Float64, Cell::Float(_)) | (DataType::Date32, Cell::Date(_)) => true,
        (DataType::Decimal128(_, kept @ ..0), _) => cell.plain_number().is_none_or(|plain| {
            plain == "0" || !plain.contains('.') && plain.ends_with(&"0".repeat(kept.unsigned_abs().into()))
        }),
        (_, Cell::Int(_)) if !stored.is_floating() => true,
        (DataType::Decimal128(_, kept), Cell::Decimal { scale, .. }) if *scale as i8 <= *kept => true,
        (_, &Cell::Bool(flag)) if stored.is_numeric() => return Some(Some(Cell::Int(flag.into()))),
        _ if stored.is_numeric() => {
            let Some(plain) = cell.plain_number() else { return Some(None) };
            let scale = plain.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            match *stored {
                DataType::Float32 => plain.parse::<f32>().is_ok_and(|float| float.to_string() == plain),
                DataType::Float64 => plain.parse::<f64>().is_ok_and(|float| float.to_string() == plain),
                DataType::Decimal128(_, kept) | DataType::Decimal256(_, kept) => scale <= kept as usize,
                _ => return (scale == 0).then(|| Some(Cell::number(&plain).into_owned())),
            }
        }
        _ if stored.is_temporal() => {
            let micros = match *cell {
                Cell::Timestamp(micros) | Cell::Instant(micros)
                    if micros.unsigned_abs() == i64::MAX as u64 =>
                {
                    0
                }
                Cell::Timestamp(micros)
                | Cell::Instant(micros)
                | Cell::Time(micros)
                | Cell::Duration(micros) => micros,
                _ => cell.moment().and_then(|moment| moment.nanos).unwrap_or(0) / 1000,
            };
            micros % if *stored == DataType::Date32 { DAY_MICROS } else { 10_i64.pow(6 - second_digits) } == 0
        }
        _ => true,
    };
    is_exact.then_some(None)
}

impl Database {
    /// The errors of the rows' own query are not the database's, and keep their wording.
    pub async fn write(&self, write: Write) -> Result<u64> {
        self.try_write(write).await.map_err(|error| match error {
            of_rows @ DataFusionError::Shared(_) => of_rows,
            own => self.link.blame(own),
        })
    }

    async fn try_write(&self, write: Write) -> Result<u64> {
        let (driver, dialect) = (|| Arc::clone(&self.driver), self.driver.dialect());
        let mut transaction = driver().begin().await?;
        let written = match write {
            Write::Statement { statement, params } => {
                transaction.execute(&dialect.one_statement(&statement, params.len())?, params).await?
            }
            Write::EachRow { statement, schema, batches } => {
                let sql = dialect.one_statement(&statement, schema.fields().len())?;
                transaction.execute_each(&sql, self.rows(batches, Vec::new())).await?
            }
            Write::Insert { table, filling, replaces, schema, batches } => {
                let facts = driver().describe_table(&table).await?;
                if facts.lacks_transactions {
                    return plan_err!(
                        "`{}` has no transactions, so a write that failed would leave a part",
                        table.name
                    );
                }
                let targets = targets(&table, facts.columns, filling, &schema)?;
                if replaces {
                    if let Some((sql, names)) = dialect.dependents(&table)
                        && let Some([other]) =
                            ask(driver(), sql.into(), &Vec::from_iter(names.iter().map(String::as_str)))
                                .await?
                                .pop()
                    {
                        return plan_err!(
                            "to empty `{}` would change `{other}` too, through its foreign key",
                            table.name
                        );
                    }
                    transaction
                        .execute(&format!("DELETE FROM {}", dialect.table(&table)), Vec::new())
                        .await?;
                }
                let target = self.target(&table, targets.iter().map(|target| &target.column.name));
                transaction.load(&target, self.rows(batches, targets)).await?
            }
            Write::Create { table, schema, batches } => {
                return self.create(transaction, &table, &schema, batches).await;
            }
        };
        transaction.commit().await.map(|()| written)
    }

    async fn create(
        &self,
        mut transaction: Box<dyn super::Transaction>,
        table: &TableName,
        schema: &SchemaRef,
        batches: Batches,
    ) -> Result<u64> {
        let (dialect, fields) = (self.driver.dialect(), schema.fields());
        if dialect.is_odbc() {
            return plan_err!(
                "the names of types differ among ODBC's databases; create `{}` there first",
                table.name
            );
        }
        // MySQL commits a new table at once, so it gets its name only when it is full.
        let draft = match dialect {
            Dialect::MySql => {
                TableName { name: format!("assay_draft_{}", uuid::Uuid::now_v7().simple()), ..table.clone() }
            }
            _ => table.clone(),
        };
        let (name, draft_name) = (dialect.table(table), dialect.table(&draft));
        let column = |field: &arrow::datatypes::FieldRef| {
            format!("{} {}", dialect.quote(field.name()), dialect.column_type(field.data_type()))
        };
        let definition = format!(
            "CREATE TABLE {draft_name} ({})",
            fields.iter().map(column).collect::<Vec<_>>().join(", ")
        );
        let target = |field: &arrow::datatypes::FieldRef| SqlColumn {
            is_array: dialect.column_type(field.data_type()).ends_with("[]"),
            ..SqlColumn::new(field.name(), None, dialect)
        };
        let rows = self.rows(batches, fields.iter().map(target).collect());
        let (driver, discard) = (Arc::clone(&self.driver), format!("DROP TABLE IF EXISTS {draft_name}"));
        let discard = async move {
            if dialect == Dialect::MySql
                && let Ok(mut transaction) = driver.begin().await
            {
                let _ = transaction.execute(&discard, Vec::new()).await;
            }
        };
        let fill = async {
            transaction.execute(&definition, Vec::new()).await?;
            let target = self.target(&draft, fields.iter().map(|field| field.name()));
            let written = transaction.load(&target, rows).await?;
            if draft_name != name {
                transaction.execute(&format!("RENAME TABLE {draft_name} TO {name}"), Vec::new()).await?;
            }
            transaction.commit().await.map(|()| written)
        };
        self.link.cancellable(discard, fill).await
    }

    fn target<'a>(&self, table: &TableName, columns: impl Iterator<Item = &'a String>) -> String {
        let dialect = self.driver.dialect();
        format!(
            "{} ({})",
            dialect.table(table),
            columns.map(|name| dialect.quote(name)).collect::<Vec<_>>().join(", ")
        )
    }

    fn rows(&self, batches: Batches, targets: Vec<SqlColumn>) -> BoxStream<'static, Result<Rows>> {
        let (targets, dialect) = (Arc::<[_]>::from(targets), self.driver.dialect());
        let rows = move |batch: RecordBatch| {
            let columns = batch.columns().iter().map(cells_of).collect::<Result<_>>()?;
            Ok(Rows { count: batch.num_rows(), columns, targets: Arc::clone(&targets), dialect })
        };
        batches
            .map_err(|error| DataFusionError::Shared(error.into()))
            .map(move |batch| batch.and_then(&rows))
            .boxed()
    }
}

fn targets(
    table: &TableName,
    all: Vec<SqlColumn>,
    filling: Filling,
    rows: &SchemaRef,
) -> Result<Vec<SqlColumn>> {
    let known: Vec<String> = all.iter().map(|column| column.column.name.clone()).collect();
    let place = |name: &String| {
        let in_any_case = || known.iter().position(|known| same_but_for_case(known, name));
        known.iter().position(|known| known == name).or_else(in_any_case)
    };
    let (own, width) =
        (Vec::from_iter(rows.fields().iter().map(|field| field.name().clone())), rows.fields().len());
    let is_in_place = |(at, name)| place(name).is_none_or(|place| place == at);
    let names = match filling {
        Filling::Named(names) => names,
        Filling::Matching if width != known.len() || !own.iter().enumerate().all(is_in_place) => own,
        _ => known.clone(),
    };
    let find = |name: &String| match place(name) {
        Some(place) => Ok(all[place].clone()),
        None => plan_err!("`{}` has no column `{name}`", table.name).help(suggest(name, "columns", &known)),
    };
    let targets: Vec<SqlColumn> = names.iter().map(find).collect::<Result<_>>()?;
    if targets.len() != width {
        return plan_err!(
            "the rows have {width} column(s), but {} are to be filled in `{}`",
            targets.len(),
            table.name
        )
        .help(Some(format!("name those to fill, as in INSERT INTO {} (a, b)", table.name)));
    }
    Ok(targets)
}
