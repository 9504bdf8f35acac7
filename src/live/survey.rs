//! Settles the types of a source's columns before any row is given out.
//!
//! A declared type may not hold every value (NaN in a `numeric`, a zero date, anything in SQLite),
//! and documents declare nothing. So a statement is planned on the likeliest types; the columns and
//! rows that the plan can reach are surveyed; and if a type changes, it is planned again. A SQL
//! database answers a survey with a few values. Any other source is read, and its rows are kept.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::TableProviderFilterPushDown::Inexact;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::link::Link;
use super::table::{Layout, LiveTable, OTHER_FIELDS};
use super::values::{Feed, Spool};
use super::{Column, Described, Reach, Relation, Request, Trust};
use crate::error::Error;
use crate::job::lock;
use crate::sources::distinct_names;

/// Which columns of a plan are surveyed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Depth {
    /// Those that could have a value that their type does not hold, as is needed to read them.
    Values,
    /// Only those that have no declared type.
    Undeclared,
}

/// A relation, with what one statement has learnt about it.
pub struct Remote {
    pub(super) link: Arc<Link>,
    pub(super) relation: Arc<dyn Relation>,
    state: Mutex<State>,
    /// Surveys take turns, so that new columns get one place each.
    turn: tokio::sync::Mutex<()>,
}

struct State {
    columns: Vec<Column>,
    is_open: bool,
    /// Whether the statement needs columns that may not be known yet.
    wants_all: bool,
    surveys: Vec<Survey>,
    failure: Option<Error>,
}

struct Survey {
    rows: String,
    columns: Option<Vec<usize>>,
    spool: Option<Arc<Spool>>,
}

impl Remote {
    pub(super) fn new(
        Described { relation, mut columns, is_open }: Described,
        link: &Arc<Link>,
    ) -> Arc<Self> {
        let names = distinct_names(&columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>());
        columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name);
        let state = State { columns, is_open, wants_all: false, surveys: Vec::new(), failure: None };
        Arc::new(Self { link: Arc::clone(link), relation, state: state.into(), turn: Default::default() })
    }

    /// The table as it is known now.
    pub fn table(self: &Arc<Self>) -> Result<Arc<LiveTable>> {
        let state = lock(&self.state);
        state.failure.clone().map_or(Ok(()), Err)?;
        let layout = Layout::new(&state.columns, state.is_open && !state.wants_all);
        if layout.schema.fields().is_empty() {
            return plan_err!("{}: there are no rows to take the columns from", self.link.name);
        }
        Ok(Arc::new(LiveTable { remote: Arc::clone(self), layout }))
    }

    /// The rows of a scan, if a survey kept them.
    pub(super) fn spool(&self, reach: &Reach, layout: &Layout) -> Option<Arc<Spool>> {
        let state = lock(&self.state);
        self.covering(&state, reach, layout).find_map(|survey| survey.spool.clone())
    }

    fn covering<'a>(
        &self,
        state: &'a State,
        reach: &Reach,
        layout: &Layout,
    ) -> impl Iterator<Item = &'a Survey> {
        // All the rows will do where the plan filters them again.
        let is_refiltered =
            reach.filters.iter().all(|filter| self.relation.accepts(filter, layout) == Inexact);
        let rows = [Some(reach), is_refiltered.then_some(&Reach::default())]
            .map(|reach| Some(self.rows(reach?, layout)));
        let columns = reach.columns.clone();
        state.surveys.iter().filter(move |survey| {
            let has = |known: &Vec<usize>| {
                columns.as_ref().is_some_and(|all| all.iter().all(|at| known.contains(at)))
            };
            rows.iter().flatten().any(|rows| *rows == survey.rows) && survey.columns.as_ref().is_none_or(has)
        })
    }

    /// The same text for reaches of the same rows.
    fn rows(&self, reach: &Reach, layout: &Layout) -> String {
        self.relation
            .request(&Reach { columns: Some(Vec::new()), threads: 1, ..reach.clone() }, layout)
            .to_string()
    }

    async fn survey(&self, mut reach: Reach, layout: &Layout, depth: Depth) {
        let _turn = self.turn.lock().await;
        let (request, keeps_rows, known) = {
            let mut state = lock(&self.state);
            state.wants_all |= reach.columns.is_none();
            // A filter that the source applies is right only if it means its columns as we do.
            let filtered = reach.filters.iter().flat_map(Expr::column_refs);
            let filtered: Vec<usize> =
                filtered.filter_map(|column| layout.schema.index_of(&column.name).ok()).collect();
            if let Some(columns) = &mut reach.columns {
                *columns =
                    columns.iter().chain(&filtered).copied().collect::<BTreeSet<_>>().into_iter().collect();
            }
            let trusted = if depth == Depth::Values { Trust::Sure } else { Trust::Likely };
            let is_doubtful = |column: &usize| state.columns[*column].trust < trusted;
            let doubtful = reach.columns.iter().flatten().copied().filter(is_doubtful).collect();
            reach.columns.take_if(|_| state.wants_all);
            let doubts = Reach { columns: reach.columns.as_ref().map(|_| doubtful), ..reach.clone() };
            let is_known = doubts.columns.as_ref().is_some_and(Vec::is_empty)
                || self.covering(&state, &doubts, layout).next().is_some();
            if is_known || state.failure.is_some() {
                return;
            }
            let known =
                state.columns.iter().map(|column| (column.name.clone(), column.evidence.clone())).collect();
            match self.relation.witnesses(&doubts, layout) {
                Some(witnesses) => (witnesses, false, known),
                None => (self.relation.request(&reach, layout), true, known),
            }
        };
        let columns = request.columns().map(Vec::from);
        let outcome = read_through(request, Feed::of_survey(known, keeps_rows)).await;
        let mut state = lock(&self.state);
        match outcome.map(Feed::into_findings) {
            Err(error) => state.failure = Some(self.link.blame(error).into()),
            Ok(findings) => {
                let trust = |at: usize| state.columns.get(at).map_or(Trust::Hint, |column| column.trust);
                let columns_now = findings.columns.into_iter().enumerate();
                state.columns = columns_now
                    .map(|(at, (name, evidence))| Column { name, evidence, trust: trust(at) })
                    .collect();
                state.surveys.push(Survey {
                    rows: self.rows(&reach, layout),
                    columns,
                    spool: findings.spool.map(Arc::new),
                });
            }
        }
    }
}

pub(super) async fn read_through(request: Arc<dyn Request>, feed: Feed) -> Result<Feed> {
    let mut feed = feed.in_order(request.columns());
    for read in request.start().await? {
        feed = read(feed).await?;
    }
    feed.flush().await.map(|()| feed)
}

/// Surveys what optimized plans need of the `tables` that they were made from. `mistakes` are the
/// reasons why others could not be made, which may be the want of a column or of its true type.
/// Returns whether any table has changed, so that the plans must be made again.
pub async fn settle(
    tables: &[Arc<LiveTable>],
    plans: &[(LogicalPlan, Depth)],
    mistakes: &[String],
) -> Result<bool> {
    let shows_unknown =
        plans.iter().any(|(plan, _)| plan.schema().has_column_with_unqualified_name(OTHER_FIELDS));
    let mut scans = Vec::new();
    for (plan, depth) in plans {
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && let Some(table) = LiveTable::of_scan(scan)
            {
                let reach = table.reach(scan.projection.as_ref(), &scan.filters, scan.fetch, 1);
                scans.push((table, reach, *depth));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    let is_scanned =
        |table: &LiveTable| scans.iter().any(|(scanned, ..)| Arc::ptr_eq(&scanned.remote, &table.remote));
    let suspect = |table: &Arc<LiveTable>| {
        let Layout { schema, is_open, is_loose, .. } = &table.layout;
        // Text can stand in for a number or a date, but not for these.
        let is_blamed = |&column: &usize| {
            let field = schema.field(column);
            matches!(field.data_type(), DataType::List(_) | DataType::Interval(_))
                && mistakes.iter().any(|mistake| mistake.contains(field.name()))
        };
        let is_all = *is_loose && !mistakes.is_empty() || *is_open && shows_unknown && !is_scanned(table);
        let columns = (!is_all).then(|| (0..schema.fields().len()).filter(is_blamed).collect::<Vec<_>>());
        (columns != Some(Vec::new()))
            .then(|| (Arc::clone(table), Reach { columns, ..Reach::default() }, Depth::Values))
    };
    let whole: Vec<_> = tables.iter().filter_map(suspect).collect();
    // In order for each table, since an earlier survey often covers those after it.
    let mut queues: indexmap::IndexMap<_, Vec<_>> = Default::default();
    for scan in whole.into_iter().chain(scans) {
        queues.entry(Arc::as_ptr(&scan.0.remote) as usize).or_default().push(scan);
    }
    let surveys = queues.into_values().map(|scans| {
        crate::plans::spawn(async move {
            for (table, reach, depth) in scans {
                table.remote.survey(reach, &table.layout, depth).await;
            }
            Ok(())
        })
    });
    futures::future::try_join_all(surveys.collect::<Vec<_>>()).await?;
    Ok(tables.iter().any(|table| !table.remote.table().is_ok_and(|now| now.layout == table.layout)))
}
