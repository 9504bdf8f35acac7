//! The operator behind `Measure`.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use indexmap::IndexMap;

use super::slice::{Groups, Rows, Slice};
use super::{Gauge, Measurement, Reading, aggregates, remote, repeats, row_counts};
use crate::error::Error;
use crate::job::{Job, lock, without_panic};
use crate::plans::{self, Compiler};

/// Makes a new [`Meter`] for each partition, given the bytes that it may buffer.
pub type NewMeter = Box<dyn Fn(usize) -> Result<Box<dyn Meter>> + Send + Sync>;

/// The state of one measurement over some rows.
pub trait Meter: Any + Send {
    fn add(&mut self, rows: &Rows) -> Result<()>;

    /// Takes in the meter of the rows that follow; use [`same_kind`] to get at it.
    fn merge(&mut self, later: Box<dyn Meter>) -> Result<()>;

    /// What it has found in so many groups, for another machine. It is of no use afterwards.
    #[cfg(feature = "cluster")]
    fn save(&mut self, groups: usize) -> Result<Vec<u8>>;

    /// Takes in what a meter of the rows that follow has saved. Its groups are `groups` here, of `count` in all.
    #[cfg(feature = "cluster")]
    fn load(&mut self, saved: &[u8], groups: &[usize], count: usize) -> Result<()>;

    /// Fills in the reading of each group, which has its `rows` already.
    fn finish(&mut self, groups: &Groups, readings: &mut [Reading]) -> Result<()>;
}

pub fn same_kind<M: Meter>(meter: Box<dyn Meter>) -> Result<Box<M>> {
    (meter as Box<dyn Any>)
        .downcast()
        .map_err(|_| internal_datafusion_err!("meters of different kinds cannot merge"))
}

/// A slice with its measurements, each under its place in the plan. What cannot run has its reason.
pub(super) struct Section {
    pub slice: Result<Slice, Error>,
    pub meters: Vec<(usize, Result<NewMeter, Error>)>,
    /// A slice numbers the groups of one run at a time.
    turn: Mutex<()>,
}

#[derive(Clone)]
pub struct MeasureExec {
    input: Arc<dyn ExecutionPlan>,
    pub(super) sections: Arc<[Section]>,
    /// How many measurements count keys, and so share the memory for buffers.
    tallies: usize,
    pub(super) job: Arc<Job>,
    properties: Arc<PlanProperties>,
    /// With the schema that they are over.
    #[cfg(feature = "cluster")]
    pub(super) planned: Arc<(Vec<Measurement>, datafusion::common::DFSchema)>,
}

impl MeasureExec {
    pub fn new(
        input: &Arc<dyn ExecutionPlan>,
        measurements: &[Measurement],
        compiler: &Compiler,
    ) -> Result<Self> {
        let mut alike: IndexMap<_, Vec<&Measurement>> = IndexMap::new();
        for measurement in measurements {
            alike.entry((&measurement.scope, &measurement.by)).or_default().push(measurement);
        }
        Ok(Self {
            input: Arc::clone(input),
            sections: alike
                .into_iter()
                .map(|((scope, by), alike)| Section::new(scope.as_ref(), by, &alike, compiler))
                .collect(),
            tallies: measurements
                .iter()
                .filter(|measurement| matches!(measurement.gauge, Gauge::Repeats { .. }))
                .count(),
            job: Arc::clone(&compiler.job),
            properties: plans::properties(Reading::batch(&[])?.schema(), 1),
            #[cfg(feature = "cluster")]
            planned: Arc::new((measurements.to_vec(), compiler.schema.clone())),
        })
    }

    /// Of one batch, on this thread. It may be called again and again.
    pub fn measure_one(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let of_section = |section: &Section| {
            let _turn = section.slice.as_ref().is_ok_and(Slice::is_grouped).then(|| lock(&section.turn));
            let mut state = section.start(self.job.workspace.buffer_bytes(self.tallies));
            state.add(section, batch);
            state.finish(section)
        };
        Reading::batch(&self.sections.iter().flat_map(of_section).collect::<Vec<_>>())
    }

    /// `finish` is given each section's state over all the rows.
    pub(super) async fn measure<T: Send + 'static>(
        self,
        context: Arc<TaskContext>,
        finish: impl FnOnce(&[Section], Vec<State>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let buffer_bytes = self
            .job
            .workspace
            .buffer_bytes(self.tallies * self.input.output_partitioning().partition_count());
        let start = || {
            Ok((
                Arc::clone(&self.sections),
                self.sections.iter().map(|section| section.start(buffer_bytes)).collect::<Vec<_>>(),
            ))
        };
        let partitions = plans::fold_partitions(&self.input, &context, start, |(sections, states), batch| {
            sections.iter().zip(states).for_each(|(section, state)| state.add(section, &batch));
            Ok(())
        });
        let (partitions, sections) = (partitions.await?, Arc::clone(&self.sections));
        let finish = move || {
            let mut partitions: Vec<_> =
                partitions.into_iter().map(|(_, states)| states.into_iter()).collect();
            let merged = |section: &Section| {
                let states = partitions.iter_mut().filter_map(Iterator::next);
                states.reduce(State::merge).unwrap_or_else(|| section.start(buffer_bytes))
            };
            finish(&sections, sections.iter().map(merged).collect())
        };
        self.job.compute(finish).await
    }
}

impl Section {
    fn new(scope: Option<&Expr>, by: &[Expr], measurements: &[&Measurement], compiler: &Compiler) -> Self {
        let read = |&measurement: &&Measurement| {
            Measurement { scope: None, ..measurement.clone() }
                .expressions()
                .into_iter()
                .map(std::mem::take)
                .collect::<Vec<_>>()
        };
        let exprs: Vec<Expr> = measurements.iter().flat_map(read).collect();
        let slice =
            Slice::new(scope, by, exprs.iter().flat_map(Expr::column_refs), compiler).map_err(Error::from);
        let meter = |Measurement { gauge, counted, .. }: &Measurement| {
            let slice = slice.as_ref().map_err(Error::clone)?;
            let meter = match gauge {
                Gauge::Rows { condition, shown } => row_counts::compile(condition, shown, slice, compiler)?,
                Gauge::Repeats { key } => repeats::compile(key, slice, compiler)?,
                Gauge::Aggregates { condition, shown, bounds } => {
                    aggregates::compile(condition, shown, bounds.as_deref(), by, slice, compiler)?
                }
            };
            Ok(match counted {
                Some(counts) => remote::with_counts(meter, counts, slice, compiler)?,
                None => meter,
            })
        };
        Self {
            meters: measurements.iter().map(|measurement| (measurement.place, meter(measurement))).collect(),
            slice,
            turn: Mutex::default(),
        }
    }

    pub fn readings(sections: &[Self], states: Vec<State>) -> Result<RecordBatch> {
        let readings = states.into_iter().zip(sections).flat_map(|(state, section)| state.finish(section));
        Reading::batch(&readings.collect::<Vec<_>>())
    }

    pub fn start(&self, buffer_bytes: usize) -> State {
        let start = |(_, new): &(usize, Result<NewMeter, Error>)| {
            Ok(new.as_ref().map_err(Error::clone)?(buffer_bytes)?)
        };
        State { rows: Vec::new(), meters: self.meters.iter().map(start).collect() }
    }
}

/// One section in one partition.
pub(super) struct State {
    /// In each group.
    pub rows: Vec<u64>,
    pub meters: Vec<Result<Box<dyn Meter>, Error>>,
}

/// Runs a step on a meter that still works. If it fails, the error takes the meter's place.
pub(super) fn attempt(
    slot: &mut Result<Box<dyn Meter>, Error>,
    step: impl FnOnce(&mut dyn Meter) -> Result<()>,
) {
    if let Ok(meter) = slot
        && let Err(error) = without_panic(|| step(meter.as_mut()))
    {
        *slot = Err(error.into());
    }
}

impl State {
    fn add(&mut self, section: &Section, batch: &RecordBatch) {
        let Some(slice) = section.slice.as_ref().ok().filter(|_| self.meters.iter().any(Result::is_ok))
        else {
            return;
        };
        let rows = without_panic(|| slice.rows(batch)).map_err(Error::from);
        if let Ok(Rows { batch, groups, group_count }) = &rows {
            if batch.num_rows() == 0 {
                return;
            }
            self.rows.resize(*group_count, 0);
            match groups {
                Some(groups) => groups.iter().for_each(|&group| self.rows[group] += 1),
                None => self.rows[0] += batch.num_rows() as u64,
            }
        }
        self.meters
            .iter_mut()
            .for_each(|slot| attempt(slot, |meter| meter.add(rows.as_ref().map_err(Error::clone)?)));
    }

    fn merge(mut self, later: Self) -> Self {
        add_counts(&mut self.rows, &later.rows);
        self.meters
            .iter_mut()
            .zip(later.meters)
            .for_each(|(slot, later)| attempt(slot, |meter| meter.merge(later?)));
        self
    }

    fn finish(self, section: &Section) -> Vec<Reading> {
        let groups = section.slice.as_ref().map_err(Error::clone).and_then(|slice| Ok(slice.finish()?));
        let readings = |(mut slot, &(measurement, _)): (Result<Box<dyn Meter>, Error>, &(usize, _))| {
            let mut found = Vec::new();
            attempt(&mut slot, |meter| {
                let groups = groups.as_ref().map_err(Error::clone)?;
                let blank = |group| Reading {
                    measurement,
                    rows: self.rows.get(group).copied().unwrap_or(0),
                    ..Reading::default()
                };
                let mut readings: Vec<Reading> = (0..groups.count).map(blank).collect();
                if groups.count > 0 {
                    meter.finish(groups, &mut readings)?;
                }
                found.extend(groups.in_order.iter().map(|(group, key)| Reading {
                    group_key: key.clone(),
                    ..std::mem::take(&mut readings[*group])
                }));
                Ok(())
            });
            slot.map_or_else(
                |error| vec![Reading { measurement, error: Some(error.to_string()), ..Reading::default() }],
                |_| found,
            )
        };
        self.meters.into_iter().zip(&section.meters).flat_map(readings).collect()
    }
}

/// Adds counts by group. Either list may stop short of the last group.
pub fn add_counts(counts: &mut Vec<u64>, more: &[u64]) {
    counts.resize(counts.len().max(more.len()), 0);
    counts.iter_mut().zip(more).for_each(|(count, more)| *count += more);
}

impl fmt::Debug for MeasureExec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let measurements: usize = self.sections.iter().map(|section| section.meters.len()).sum();
        write!(out, "MeasureExec: measurements={measurements}, slices={}", self.sections.len())
    }
}

impl DisplayAs for MeasureExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{self:?}")
    }
}

impl ExecutionPlan for MeasureExec {
    plans::operator_basics!("MeasureExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: Arc::clone(&children[0]), ..Self::clone(&self) }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(plans::stream_of(self.schema(), self.clone().measure(context, Section::readings)))
    }
}
