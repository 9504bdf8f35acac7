//! Counts the rows that fail a condition, and keeps the first few.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, Expr};
use datafusion::physical_plan::PhysicalExpr;

use super::exec::{Meter, NewMeter, add_counts, same_kind};
use super::reading::{show, tuple};
use super::slice::{Groups, Rows, Slice};
use super::{Reading, Shown, kernels};
use crate::plans::Compiler;

/// The different values that a message shows.
pub const EXAMPLES: usize = 3;
/// They are taken from this many of the first failing rows, whatever the number of threads.
pub const SAMPLED_ROWS: usize = 20;

struct Spec {
    condition: Arc<dyn PhysicalExpr>,
    shown: Vec<Arc<dyn PhysicalExpr>>,
    /// Such as `(a, b) = `, where it is not plain which values are shown.
    heading: String,
    sampled_rows: usize,
}

pub fn compile(condition: &Expr, shown: &[Shown], slice: &Slice, compiler: &Compiler) -> Result<NewMeter> {
    let labels: Vec<&str> = shown.iter().map(|shown| shown.label.as_str()).collect();
    let spec = Arc::new(Spec {
        condition: kernels::compile(condition, &slice.schema, compiler)?,
        shown: shown
            .iter()
            .map(|shown| compiler.compile(&shown.value, &slice.schema))
            .collect::<Result<_>>()?,
        heading: if labels.len() > 1 { format!("{} = ", tuple(&labels)) } else { String::new() },
        sampled_rows: if slice.is_grouped() { EXAMPLES } else { SAMPLED_ROWS },
    });
    Ok(Box::new(move |_| {
        Ok(Box::new(RowCounts {
            spec: Arc::clone(&spec),
            failed: Vec::new(),
            unknown: Vec::new(),
            samples: HashMap::new(),
        }))
    }))
}

struct RowCounts {
    spec: Arc<Spec>,
    failed: Vec<u64>,
    unknown: Vec<u64>,
    samples: HashMap<usize, Vec<String>>,
}

/// Counts the rows whose bit is set, each in its group.
pub fn count_rows(counts: &mut Vec<u64>, marked: &BooleanBuffer, rows: &Rows) {
    counts.resize(rows.group_count, 0);
    match &rows.groups {
        Some(groups) => marked.set_indices().for_each(|row| counts[groups[row]] += 1),
        None => counts[0] += marked.count_set_bits() as u64,
    }
}

impl RowCounts {
    fn add_samples(&mut self, later: impl Iterator<Item = (usize, Vec<String>)>) {
        for (group, samples) in later {
            let own = self.samples.entry(group).or_default();
            own.extend(samples.into_iter().take(self.spec.sampled_rows.saturating_sub(own.len())));
        }
    }

    /// Counts the failing rows, and returns those that are among their group's first.
    fn count_failed(&mut self, failed: &BooleanBuffer, rows: &Rows) -> Vec<u32> {
        self.failed.resize(rows.group_count, 0);
        let wanted = self.spec.sampled_rows as u64;
        let Some(groups) = &rows.groups else {
            let sampled =
                failed.set_indices_u32().take(wanted.saturating_sub(self.failed[0]) as usize).collect();
            count_rows(&mut self.failed, failed, rows);
            return sampled;
        };
        let is_early = |&row: &u32| {
            self.failed[groups[row as usize]] += 1;
            self.failed[groups[row as usize]] <= wanted
        };
        failed.set_indices_u32().filter(is_early).collect()
    }
}

impl Meter for RowCounts {
    fn add(&mut self, rows: &Rows) -> Result<()> {
        let verdicts = match self.spec.condition.evaluate(&rows.batch)? {
            ColumnarValue::Scalar(ScalarValue::Boolean(Some(true))) => return Ok(()),
            other => other.into_array(rows.batch.num_rows())?,
        };
        let mut failed = !verdicts.as_boolean().values();
        if let Some(known) = verdicts.nulls() {
            failed &= known.inner();
            count_rows(&mut self.unknown, &!known.inner(), rows);
        }
        let sampled = UInt32Array::from(self.count_failed(&failed, rows));
        if sampled.is_empty() || self.spec.shown.is_empty() {
            return Ok(());
        }
        let shown = |value: &Arc<dyn PhysicalExpr>| {
            show(&take(&value.evaluate(&rows.batch)?.into_array(verdicts.len())?, &sampled, None)?)
        };
        let columns: Vec<Vec<String>> = self.spec.shown.iter().map(shown).collect::<Result<_>>()?;
        for (at, &row) in sampled.values().iter().enumerate() {
            let parts: Vec<&str> = columns.iter().map(|column| column[at].as_str()).collect();
            self.samples
                .entry(rows.groups.as_ref().map_or(0, |groups| groups[row as usize]))
                .or_default()
                .push(tuple(&parts));
        }
        Ok(())
    }

    fn merge(&mut self, later: Box<dyn Meter>) -> Result<()> {
        let later = same_kind::<Self>(later)?;
        add_counts(&mut self.failed, &later.failed);
        add_counts(&mut self.unknown, &later.unknown);
        self.add_samples(later.samples.into_iter());
        Ok(())
    }

    #[cfg(feature = "cluster")]
    fn save(&mut self, _: usize) -> Result<Vec<u8>> {
        crate::cluster::pack(&(&self.failed, &self.unknown, &self.samples))
    }

    #[cfg(feature = "cluster")]
    fn load(&mut self, saved: &[u8], groups: &[usize], count: usize) -> Result<()> {
        let (failed, unknown, samples): (Vec<u64>, Vec<u64>, HashMap<usize, Vec<String>>) =
            crate::cluster::unpack(saved)?;
        super::cluster::add_by_group(&mut self.failed, &failed, groups, count);
        super::cluster::add_by_group(&mut self.unknown, &unknown, groups, count);
        self.add_samples(samples.into_iter().map(|(group, samples)| (groups[group], samples)));
        Ok(())
    }

    fn finish(&mut self, _: &Groups, readings: &mut [Reading]) -> Result<()> {
        readings.iter_mut().zip(&self.failed).for_each(|(reading, &failed)| reading.failed = failed);
        readings.iter_mut().zip(&self.unknown).for_each(|(reading, &unknown)| reading.unknown = unknown);
        for (group, samples) in self.samples.drain() {
            let different: indexmap::IndexSet<String> =
                samples.into_iter().take(self.spec.sampled_rows).collect();
            let examples: Vec<String> = different.into_iter().take(EXAMPLES).collect();
            readings[group].detail = Some(format!("{}{}", self.spec.heading, examples.join(", ")));
        }
        Ok(())
    }
}
