//! A suite's two plans for one set of columns: that of its results, and that of each record's failed checks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::registry::FunctionRegistry;
use datafusion::logical_expr::{ColumnarValue, LogicalPlan, LogicalPlanBuilder, Volatility, create_udf};
use datafusion::prelude::ident;

use super::Verdict;
use crate::engine::bind::Binder;
use crate::engine::{Engine, Task, suites};
use crate::error::Error;
use crate::plans::{Held, ROW_NUMBER, batch_of};
use crate::rules::{FAILED_CHECKS, Inline, Reading, SuitePlan, Wanted, judge, rows_plan};
use crate::semantics::UTC;
use crate::syntax::Suite;

/// How long the keys of other tables are taken to stay as they are.
const FRESH: Duration = Duration::from_secs(60);

pub struct Prepared {
    pub suite: SuitePlan,
    numbered: SchemaRef,
    /// `None` where the suite must be planned for each collection.
    plans: Option<[Inline; 2]>,
    expires: Option<Instant>,
}

impl Prepared {
    pub async fn new(engine: &Engine, suite: &Arc<Suite>, columns: &SchemaRef) -> Result<Self> {
        let (task, numbered) = (with_running_clock(engine.own_task())?, numbered_schema(columns));
        let suite = task.plan_on(suite, RecordBatch::new_empty(Arc::clone(&numbered))).await?;
        let inline = async |plan: Result<LogicalPlan>| {
            let plan = task.state.create_physical_plan(&plan.ok()?).await.ok()?;
            Inline::of(&plan, &task.state.task_ctx()).await.ok()?
        };
        let checks = suite.to_measure();
        let plans = inline(suite.measure(&checks)).await.zip(inline(failures(&suite)).await);
        let expires = suite.reads_other_tables(&checks).then(|| Instant::now() + FRESH);
        Ok(Self { suite, numbered, plans: plans.map(Into::into), expires })
    }

    pub fn is_stale(&self) -> bool {
        self.expires.is_some_and(|expires| expires < Instant::now())
    }

    pub fn mistake(&self) -> Option<Error> {
        self.suite.checks.iter().find_map(|check| check.bound.as_ref().err().cloned())
    }

    /// `None` if anything goes wrong: [`judge_afresh`] then finds which check is at fault.
    pub fn judge(&self, records: &RecordBatch) -> Option<Verdict> {
        let ([measure, failures], rows) = (self.plans.as_ref()?, numbered(records, &self.numbered).ok()?);
        let (mut readings, mut table_rows) = (vec![Vec::new(); self.suite.checks.len()], 0);
        for reading in Reading::all_in(&measure.run(&rows).ok()?) {
            match readings.get_mut(reading.measurement) {
                _ if reading.error.is_some() => return None,
                Some(groups) => groups.push(reading),
                None => table_rows = reading.rows,
            }
        }
        let judged = self.suite.checks.iter().zip(readings);
        let outcomes =
            judged.flat_map(|(check, readings)| judge(&self.suite.suite, check, Ok(readings), table_rows));
        let mut verdict = Verdict::new(&self.suite, records, outcomes.collect());
        if verdict.has_failed_records() {
            verdict.failures = Some(failures.run(&rows).ok()?);
        }
        Some(verdict)
    }
}

/// Just as `RUN` and `failed_rows` would.
pub async fn judge_afresh(engine: &Engine, suite: &Arc<Suite>, records: &RecordBatch) -> Result<Verdict> {
    let task = engine.own_task();
    let mut plan = task.plan_on(suite, numbered(records, &numbered_schema(records.schema_ref()))?).await?;
    let mut verdict = Verdict::new(&plan, records, task.judge_suite(&plan).await.outcomes);
    if verdict.has_failed_records() {
        plan.checks.retain(|check| !verdict.could_not_run(&check.declared.name.value));
        let found = task.query(failures(&plan)?).await?.collect().await?;
        verdict.failures = Some(concat_batches(&found.schema, &found.batches)?);
    }
    Ok(verdict)
}

impl Task {
    async fn plan_on(&self, suite: &Arc<Suite>, records: RecordBatch) -> Result<SuitePlan> {
        let (suite, held) = (Arc::clone(suite), Held::of_batch(records)?);
        let plan = move |binder: &Binder| Ok(SuitePlan::new(Arc::clone(&suite), held.plan(), binder));
        self.plan(plan, suites::all_that_is_read).await
    }
}

/// The number of each record that fails, with its checks.
fn failures(suite: &SuitePlan) -> Result<LogicalPlan> {
    LogicalPlanBuilder::from(rows_plan(suite, Wanted::Failed)?)
        .project([ident(ROW_NUMBER), ident(FAILED_CHECKS)])?
        .build()
}

fn numbered_schema(columns: &SchemaRef) -> SchemaRef {
    let number = Arc::new(Field::new(ROW_NUMBER, DataType::UInt64, false));
    Arc::new(Schema::new(Vec::from_iter(columns.fields().iter().cloned().chain([number]))))
}

fn numbered(records: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let numbers = Arc::new(UInt64Array::from_iter_values(0..records.num_rows() as u64));
    batch_of(schema, [records.columns(), &[numbers]].concat(), records.num_rows())
}

/// DataFusion would put the time of planning in place of `now()`. This also plans for one thread.
fn with_running_clock(task: Task) -> Result<Task> {
    let mut state = task.state.as_ref().clone();
    state.config_mut().options_mut().execution.target_partitions = 1;
    let instant = DataType::Timestamp(TimeUnit::Nanosecond, Some(UTC.into()));
    for (name, alias, data_type) in [
        ("now", Some("current_timestamp"), instant),
        ("current_date", Some("today"), DataType::Date32),
        ("current_time", None, DataType::Time64(TimeUnit::Nanosecond)),
    ] {
        let wanted = data_type.clone();
        let read = move |_: &[ColumnarValue]| {
            let now = ScalarValue::TimestampNanosecond(
                Some(jiff::Timestamp::now().as_nanosecond() as i64),
                Some(UTC.into()),
            );
            now.cast_to(&wanted).map(ColumnarValue::Scalar)
        };
        let clock = create_udf(name, Vec::new(), data_type, Volatility::Volatile, Arc::new(read));
        state.register_udf(Arc::new(clock.with_aliases(alias)))?;
    }
    Ok(Task { state: Arc::new(state), ..task })
}
