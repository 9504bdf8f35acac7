//! Counts the rows whose key repeats.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::datatypes::DataType;
use assay_udfs::counting::{KeyLayout, KeyTally};
use assay_udfs::values::is_text;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::PhysicalExpr;

use super::Reading;
use super::exec::{Meter, NewMeter, add_counts, same_kind};
use super::reading::{show_one, tuple};
use super::row_counts::{EXAMPLES, count_rows};
use super::slice::{Groups, Rows, Slice};
use crate::plans::Compiler;

struct Spec {
    key: Vec<Arc<dyn PhysicalExpr>>,
    types: Vec<DataType>,
    /// With `BY`, the group's number is the first part of the key.
    is_grouped: bool,
    layout: Arc<KeyLayout>,
}

pub fn compile(key: &[Expr], slice: &Slice, compiler: &Compiler) -> Result<NewMeter> {
    let key: Vec<_> = key.iter().map(|part| compiler.compile(part, &slice.schema)).collect::<Result<_>>()?;
    let types: Vec<_> =
        key.iter().map(|part| part.data_type(slice.schema.as_arrow())).collect::<Result<_>>()?;
    let layout = KeyLayout::new(slice.is_grouped().then_some(&DataType::UInt64).into_iter().chain(&types));
    let (spec, workspace) = (
        Arc::new(Spec { key, types, is_grouped: slice.is_grouped(), layout }),
        Arc::clone(&compiler.job.workspace),
    );
    Ok(Box::new(move |buffer_bytes| {
        let tally = KeyTally::new(&spec.layout, &workspace, buffer_bytes);
        Ok(Box::new(Repeats { spec: Arc::clone(&spec), tally, unknown: Vec::new(), found: Vec::new() }))
    }))
}

struct Repeats {
    spec: Arc<Spec>,
    tally: KeyTally,
    unknown: Vec<u64>,
    /// By group, once the tally has been read.
    found: Vec<Found>,
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct Found {
    failed: u64,
    /// The least keys are shown, since the order in which they are found is not fixed.
    least: Vec<(Vec<u8>, u64)>,
}

impl Found {
    fn offer(&mut self, key: &[u8], count: u64) {
        if self.least.get(EXAMPLES - 1).is_none_or(|(last, _)| key < &last[..]) {
            self.least
                .insert(self.least.partition_point(|(other, _)| &other[..] < key), (key.to_vec(), count));
            self.least.truncate(EXAMPLES);
        }
    }
}

impl Repeats {
    fn read_tally(&mut self, groups: usize) -> Result<()> {
        self.found.resize(groups, Found::default());
        let (found, is_grouped) = (&mut self.found, self.spec.is_grouped);
        self.tally.for_each_repeat(|key, count| {
            let grouped = key.split_first_chunk().filter(|_| is_grouped);
            let (group, key) =
                grouped.map_or((0, key), |(group, key)| (u64::from_be_bytes(*group) as usize, key));
            found[group].failed += count;
            found[group].offer(key, count);
        })
    }
}

impl Meter for Repeats {
    fn add(&mut self, rows: &Rows) -> Result<()> {
        let mut key = evaluate_expressions_to_arrays(&self.spec.key, &rows.batch)?;
        if let Some(known) = KeyLayout::known_rows(&key) {
            count_rows(&mut self.unknown, &!known.inner(), rows);
        }
        if let Some(groups) = &rows.groups {
            key.insert(
                0,
                Arc::new(UInt64Array::from_iter_values(groups.iter().map(|&group| group as u64))) as ArrayRef,
            );
        }
        self.tally.add(&key)
    }

    fn merge(&mut self, later: Box<dyn Meter>) -> Result<()> {
        let later = same_kind::<Self>(later)?;
        add_counts(&mut self.unknown, &later.unknown);
        self.tally.merge(later.tally)
    }

    /// Each task has been sent keys that no other has.
    #[cfg(feature = "cluster")]
    fn save(&mut self, groups: usize) -> Result<Vec<u8>> {
        self.read_tally(groups)?;
        crate::cluster::pack(&(&self.unknown, &self.found))
    }

    #[cfg(feature = "cluster")]
    fn load(&mut self, saved: &[u8], groups: &[usize], count: usize) -> Result<()> {
        let (unknown, found): (Vec<u64>, Vec<Found>) = crate::cluster::unpack(saved)?;
        super::cluster::add_by_group(&mut self.unknown, &unknown, groups, count);
        self.found.resize(count, Found::default());
        for (&group, found) in groups.iter().zip(found) {
            self.found[group].failed += found.failed;
            found.least.iter().for_each(|(key, count)| self.found[group].offer(key, *count));
        }
        Ok(())
    }

    fn finish(&mut self, _: &Groups, readings: &mut [Reading]) -> Result<()> {
        readings.iter_mut().zip(&self.unknown).for_each(|(reading, &unknown)| reading.unknown = unknown);
        self.read_tally(readings.len())?;
        let spec = &self.spec;
        for (reading, found) in readings.iter_mut().zip(&self.found).filter(|(_, found)| found.failed > 0) {
            reading.failed = found.failed;
            let example = |(key, count): &(Vec<u8>, u64)| {
                // The layout begins with the number of a group.
                let key = &[&[0; 8][..8 * usize::from(spec.is_grouped)], key].concat();
                let parts =
                    spec.layout.spell(key)?.into_iter().skip(usize::from(spec.is_grouped)).zip(&spec.types);
                let parts: Vec<String> =
                    parts.map(|(part, data_type)| show_one(&part, is_text(data_type))).collect();
                Ok(format!("{} ×{count}", tuple(&parts)))
            };
            reading.detail = Some(found.least.iter().map(example).collect::<Result<Vec<_>>>()?.join(", "));
        }
        Ok(())
    }
}
