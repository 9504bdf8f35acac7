//! A suite made ready for one collection of records after another.
//!
//! `intake` reads a collection, and `fitting` gives it the suite's columns;
//! `prepared` plans the suite once for each set of columns;
//! `verdict` is the answer; and `outlet` writes records away.

mod fitting;
mod intake;
mod outlet;
mod prepared;
mod verdict;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::Ident;

use super::{Engine, Task};
use crate::error::Error;
use crate::job::lock;
use crate::rules::{Bind, usual_type};
use crate::sources::usual;
use crate::syntax::{Rule, Statement, Suite};
pub use intake::Encoding;
pub use outlet::Outlet;
use prepared::Prepared;
pub use verdict::Verdict;

/// The sets of columns that plans are kept for.
const MOST_PLANS: usize = 256;

/// Checks collections of records against one suite. Aggregates and keys see only the one collection,
/// and a check with nothing to judge passes. The results are not stored.
pub struct Checker {
    engine: Engine,
    suite: Arc<Suite>,
    /// Those of the suite's own table, or else of its `COLUMNS`.
    columns: Fields,
    has_table: bool,
    plans: Mutex<HashMap<SchemaRef, Arc<Prepared>>>,
    /// Many requests with new columns at once need only one plan.
    planning: tokio::sync::Mutex<()>,
}

impl Engine {
    /// The names of the suites that are declared.
    pub fn suite_names(&self) -> Vec<String> {
        self.declared().suites.values().map(|suite| suite.name.value.clone()).collect()
    }

    /// The names of the monitors that have `EVERY`, with their intervals.
    pub fn schedule(&self) -> Vec<(String, std::time::Duration)> {
        let monitors = self.declared().monitors.clone().into_values();
        monitors
            .filter_map(|monitor| Some((monitor.name.value.clone(), monitor.every?.unsigned_abs())))
            .collect()
    }

    /// If the suite has a table, only its columns are taken from it, and a check that does not fit them is an error now.
    pub async fn checker(&self, suite: &str) -> Result<Checker, Error> {
        let declared = self.declared().suite(&Ident::new(suite))?;
        let columns = self.own_task().columns_of(Arc::clone(&declared)).await?;
        let suite =
            Suite { table: None, allow_empty: true, is_on_collection: true, ..Suite::clone(&declared) };
        let (engine, suite) = (self.clone(), Arc::new(suite));
        let has_table = declared.table.is_some();
        let checker = Checker {
            engine,
            suite,
            columns,
            has_table,
            plans: Mutex::default(),
            planning: Default::default(),
        };
        if has_table {
            let none =
                RecordBatch::new_empty(Arc::new(arrow::datatypes::Schema::new(checker.columns.clone())));
            checker.plan_for(&none).await?.mistake().map_or(Ok(()), Err)?;
        }
        Ok(checker)
    }

    /// For work that no statement asks for.
    fn own_task(&self) -> Task {
        self.task(&Statement::none())
    }
}

impl Task {
    async fn columns_of(&self, suite: Arc<Suite>) -> Result<Fields> {
        let columns = move |binder: &super::bind::Binder| {
            if let Some(table) = &suite.table {
                let plan = binder.table(table).map_err(|error| Error::placed(&error, &suite.source, None))?;
                let fields =
                    plan.schema().fields().iter().filter(|field| field.name() != crate::live::OTHER_FIELDS);
                return Ok(fields
                    .map(|field| Field::new(field.name(), usual(field.data_type()), true))
                    .collect());
            }
            let wanted = suite.checks.iter().flat_map(|check| match &check.rule {
                Rule::Columns { wanted, .. } => &wanted[..],
                _ => &[],
            });
            let field = |(name, stated): &(Ident, Option<_>)| {
                let stated = stated.as_ref().and_then(|stated| usual_type(stated, binder));
                Field::new(&name.value, stated.as_ref().map_or(DataType::Null, usual), true)
            };
            Ok(wanted.map(field).collect())
        };
        self.plan(columns, |_| Vec::new()).await
    }
}

impl Checker {
    /// The suite's name.
    pub fn name(&self) -> &str {
        &self.suite.name.value
    }

    /// The suite is planned for the first collection with these columns, and not again.
    /// A check that cannot run is a status, and not an error.
    pub async fn check(&self, records: &RecordBatch) -> Result<Verdict, Error> {
        let plan = self.plan_for(records).await?;
        if records.num_rows() + records.num_columns() == 0 {
            return Ok(Verdict::new(&plan.suite, records, Vec::new()));
        }
        match plan.judge(records) {
            Some(verdict) => Ok(verdict),
            None => Ok(prepared::judge_afresh(&self.engine, &self.suite, records).await?),
        }
    }

    async fn plan_for(&self, records: &RecordBatch) -> Result<Arc<Prepared>> {
        let known = || lock(&self.plans).get(records.schema_ref()).cloned();
        let _turn = match known() {
            Some(plan) if !plan.is_stale() => return Ok(plan),
            // While one request reads the other tables again, the rest go on with the old keys.
            Some(stale) => match self.planning.try_lock() {
                Ok(turn) => turn,
                Err(_) => return Ok(stale),
            },
            None => self.planning.lock().await,
        };
        if let Some(plan) = known().filter(|plan| !plan.is_stale()) {
            return Ok(plan);
        }
        let plan = Arc::new(Prepared::new(&self.engine, &self.suite, records.schema_ref()).await?);
        let mut plans = lock(&self.plans);
        if plans.len() >= MOST_PLANS {
            plans.clear();
        }
        plans.insert(records.schema(), Arc::clone(&plan));
        Ok(plan)
    }
}
