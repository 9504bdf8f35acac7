//! Where a driver puts its rows: into batches for a scan, or into the findings of a survey.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use indexmap::IndexSet;
use tokio::sync::mpsc::Sender;

use super::builder::Builder;
use super::{Cell, Evidence, Spool};
use crate::limits;
use crate::plans::batch_of;
use crate::types::sql_name;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;
/// Past this, reading the rows again costs less than keeping them.
const MOST_SPOOLED: u64 = 4 << 30;

pub struct Feed {
    /// The relation's columns.
    names: IndexSet<String, foldhash::fast::RandomState>,
    /// The column of each value in a row that comes by position.
    order: Vec<usize>,
    /// Documents tend to have their fields in one order.
    next_named: usize,
    rows: usize,
    target: Target,
}

enum Target {
    Batches(Batches),
    Survey(Vec<Evidence>, Option<Spool>),
}

struct Batches {
    schema: SchemaRef,
    /// For each of the relation's columns, its place in the schema.
    places: Vec<Option<usize>>,
    builders: Vec<Builder>,
    bytes: usize,
    sender: Sender<Result<RecordBatch>>,
}

pub struct Findings {
    pub columns: Vec<(String, Evidence)>,
    pub spool: Option<Spool>,
}

impl Feed {
    /// Batches of `schema`, whose columns are the `wanted` among `names`.
    pub fn of_batches(
        names: impl Iterator<Item = String>,
        wanted: &[usize],
        schema: &SchemaRef,
        sender: Sender<Result<RecordBatch>>,
    ) -> Result<Self> {
        let mut places = vec![None; wanted.iter().max().map_or(0, |last| last + 1)];
        wanted.iter().enumerate().for_each(|(place, &column)| places[column] = Some(place));
        let builders =
            schema.fields().iter().map(|field| Builder::new(field.data_type())).collect::<Result<_>>()?;
        let batches = Batches { schema: Arc::clone(schema), places, builders, bytes: 0, sender };
        Ok(Self::new(names, Target::Batches(batches)))
    }

    pub fn of_survey(columns: Vec<(String, Evidence)>, keeps_rows: bool) -> Self {
        let (names, evidence): (Vec<_>, _) = columns.into_iter().unzip();
        Self::new(names.into_iter(), Target::Survey(evidence, keeps_rows.then(Spool::new)))
    }

    fn new(names: impl Iterator<Item = String>, target: Target) -> Self {
        Self { names: names.collect(), order: Vec::new(), next_named: 0, rows: 0, target }
    }

    pub fn in_order(self, columns: Option<&[usize]>) -> Self {
        Self { order: columns.unwrap_or_default().into(), ..self }
    }

    /// The value at a position in the row.
    #[inline(always)]
    pub fn push(&mut self, position: usize, cell: &Cell) -> Result<()> {
        match self.order.get(position) {
            Some(&column) => self.push_to(column, cell),
            None => Ok(()),
        }
    }

    /// The same, and spares a cell that owns nothing the call that would drop it.
    #[inline(always)]
    pub fn give(&mut self, position: usize, cell: Cell) -> Result<()> {
        let pushed = self.push(position, &cell);
        if matches!(
            cell,
            Cell::Int(_)
                | Cell::Float(_)
                | Cell::Decimal { .. }
                | Cell::Date(_)
                | Cell::Text(Cow::Borrowed(_))
        ) {
            std::mem::forget(cell);
        }
        pushed
    }

    pub fn push_named(&mut self, name: &str, cell: &Cell) -> Result<()> {
        let is_next = self.names.get_index(self.next_named).is_some_and(|next| next == name);
        let column = match (
            is_next.then_some(self.next_named).or_else(|| self.names.get_index_of(name)),
            &mut self.target,
        ) {
            (Some(column), _) => column,
            (None, Target::Batches(_)) => return Ok(()),
            (None, _) if self.names.len() >= limits::COLUMNS => {
                return exec_err!("the rows have more than {} different fields", limits::COLUMNS);
            }
            (None, Target::Survey(evidence, _)) => {
                evidence.push(Evidence::default());
                self.names.insert_full(name.into()).0
            }
        };
        self.next_named = column + 1;
        self.push_to(column, cell)
    }

    #[inline(always)]
    pub(super) fn push_to(&mut self, column: usize, cell: &Cell) -> Result<()> {
        match &mut self.target {
            Target::Batches(batches) => {
                let Some(&Some(place)) = batches.places.get(column) else { return Ok(()) };
                match batches.builders[place].push(cell) {
                    Some(bytes) => batches.bytes += bytes,
                    None => return Err(batches.misfit(place, cell)),
                }
                Ok(())
            }
            Target::Survey(evidence, spool) => survey(&mut evidence[column], spool, column, cell),
        }
    }

    /// Names the column in an error about the value at a position.
    pub fn unreadable(&self, position: usize, why: &str) -> DataFusionError {
        let name = self.order.get(position).and_then(|&column| self.names.get_index(column));
        exec_datafusion_err!("a value of `{}` {why}", name.map_or("a column", String::as_str))
    }

    /// Whether it is time to flush. A column that got no value is NULL.
    #[inline]
    pub fn end_row(&mut self) -> Result<bool> {
        (self.rows, self.next_named) = (self.rows + 1, 0);
        let bytes = match &mut self.target {
            Target::Batches(Batches { builders, bytes, schema, .. }) => {
                for (at, builder) in
                    builders.iter_mut().enumerate().filter(|(_, builder)| builder.len() != self.rows)
                {
                    if builder.len() > self.rows {
                        return exec_err!("a row has the field `{}` twice", schema.field(at).name());
                    }
                    builder.push_null();
                }
                *bytes
            }
            Target::Survey(_, Some(spool)) => spool.add(None).map(|()| spool.pending_bytes())?,
            Target::Survey(_, None) => 0,
        };
        Ok(self.rows >= BATCH_ROWS || bytes >= BATCH_BYTES)
    }

    pub async fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        match &mut self.target {
            Target::Batches(batches) if rows > 0 => {
                let columns = batches.builders.iter_mut().map(Builder::finish).collect::<Result<_>>()?;
                batches.bytes = 0;
                let sent = batches.sender.send(batch_of(&batches.schema, columns, rows)).await;
                sent.map_err(|_| exec_datafusion_err!("cancelled"))?;
            }
            Target::Survey(_, kept @ Some(_)) if rows > 0 => {
                let bytes = kept.as_mut().map(Spool::end_chunk).transpose()?;
                kept.take_if(|_| bytes > Some(MOST_SPOOLED));
            }
            _ => {}
        }
        Ok(())
    }

    /// [`Feed::end_row`] and [`Feed::flush`], for a driver on a thread of its own.
    pub fn end_row_blocking(&mut self) -> Result<()> {
        if self.end_row()? { futures::executor::block_on(self.flush()) } else { Ok(()) }
    }

    pub fn into_findings(self) -> Findings {
        match self.target {
            Target::Survey(evidence, spool) => {
                Findings { columns: self.names.into_iter().zip(evidence).collect(), spool }
            }
            Target::Batches(_) => Findings { columns: Vec::new(), spool: None },
        }
    }
}

/// Out of line, so that the path to a builder stays short.
#[inline(never)]
fn survey(evidence: &mut Evidence, spool: &mut Option<Spool>, column: usize, cell: &Cell) -> Result<()> {
    evidence.observe(cell);
    spool.as_mut().map_or(Ok(()), |spool| spool.add(Some((column, cell))))
}

impl Batches {
    #[cold]
    fn misfit(&self, place: usize, cell: &Cell) -> DataFusionError {
        let field = self.schema.field(place);
        exec_datafusion_err!(
            "`{}` has the value {}, which {} cannot hold; if the data has just changed, run again, or else cast \
             the column to text in query()",
            field.name(),
            crate::mask::excerpt(&cell.to_string(), 60),
            sql_name(field.data_type())
        )
    }
}
