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
        Ok(Box::new(Repeats { spec: Arc::clone(&spec), tally, unknown: Vec::new() }))
    }))
}

struct Repeats {
    spec: Arc<Spec>,
    tally: KeyTally,
    unknown: Vec<u64>,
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

    fn finish(&mut self, _: &Groups, readings: &mut [Reading]) -> Result<()> {
        readings.iter_mut().zip(&self.unknown).for_each(|(reading, &unknown)| reading.unknown = unknown);
        // The least keys are shown, since the order in which they are found is not fixed.
        let mut least: Vec<Vec<(Vec<u8>, u64)>> = vec![Vec::new(); readings.len()];
        let spec = &self.spec;
        self.tally.for_each_repeat(|key, count| {
            let group = key
                .first_chunk()
                .filter(|_| spec.is_grouped)
                .map_or(0, |group| u64::from_be_bytes(*group) as usize);
            readings[group].failed += count;
            let kept = &mut least[group];
            if kept.get(EXAMPLES - 1).is_none_or(|(last, _)| key < &last[..]) {
                kept.insert(kept.partition_point(|(other, _)| &other[..] < key), (key.to_vec(), count));
                kept.truncate(EXAMPLES);
            }
        })?;
        for (reading, kept) in readings.iter_mut().zip(least).filter(|(_, kept)| !kept.is_empty()) {
            let example = |(key, count): &(Vec<u8>, u64)| {
                let parts =
                    spec.layout.spell(key)?.into_iter().skip(usize::from(spec.is_grouped)).zip(&spec.types);
                let parts: Vec<String> =
                    parts.map(|(part, data_type)| show_one(&part, is_text(data_type))).collect();
                Ok(format!("{} ×{count}", tuple(&parts)))
            };
            reading.detail = Some(kept.iter().map(example).collect::<Result<Vec<_>>>()?.join(", "));
        }
        Ok(())
    }
}
