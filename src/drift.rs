//! `drift(before, after)`: how far each column's values lie apart in two tables. Every value is counted.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, SchemaRef, TimeUnit};
use assay_udfs::counting::{Distribution, KeyCounts, NumberTally, TextTally};
use assay_udfs::values::{Class, Kind, Value, as_text};
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use rayon::prelude::*;

use crate::job::Job;
use crate::nested::{flatten, leaves};
use crate::plans::{self, Compiler, Plannable};
use crate::sources::places_among;

/// Numbers are put in this many bins, by the quantiles of `before`.
const BINS: u64 = 10;
/// The share that an empty bin counts as in PSI, which would otherwise be infinite.
const LEAST_SHARE: f64 = 1e-4;
/// A text's count in `after` is kept in the high half of its count in `before`.
const SIDE_BITS: u32 = 32;

/// What a bin adds to the Jensen-Shannon divergence, in bits, from its share on each side.
pub fn divergence(before: f64, after: f64) -> f64 {
    let part = |own: f64| if own > 0.0 { own * (2.0 * own / (before + after)).log2() } else { 0.0 };
    (part(before) + part(after)) / 2.0
}

#[derive(Debug, Default)]
struct Figures {
    name: String,
    counts: [Option<u64>; 2],
    psi: Option<f64>,
    jensen_shannon: Option<f64>,
    ks: Option<f64>,
    wasserstein: Option<f64>,
}

fn batch(rows: &[Figures]) -> Result<RecordBatch> {
    let count =
        |side: usize| Arc::new(rows.iter().map(|row| Some(row.counts[side]? as i64)).collect::<Int64Array>());
    let number =
        |cell: fn(&Figures) -> Option<f64>| Arc::new(rows.iter().map(cell).collect::<Float64Array>());
    let columns: [(&str, ArrayRef); 7] = [
        ("column_name", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.name)))),
        ("before_count", count(0)),
        ("after_count", count(1)),
        ("psi", number(|row| row.psi)),
        ("jensen_shannon", number(|row| row.jensen_shannon)),
        ("ks", number(|row| row.ks)),
        ("wasserstein", number(|row| row.wasserstein)),
    ];
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))?)
}

/// The sums over bins.
#[derive(Default)]
struct Binned {
    psi: f64,
    divergence: f64,
}

impl Binned {
    fn add(&mut self, counts: [u64; 2], totals: [u64; 2]) {
        let [before, after] = [0, 1].map(|side| counts[side] as f64 / totals[side] as f64);
        self.divergence += divergence(before, after);
        let floor = LEAST_SHARE.min(before.max(after));
        let [before, after] = [before, after].map(|share| if share > 0.0 { share } else { floor });
        self.psi += if before == after { 0.0 } else { (after - before) * (after / before).ln() };
    }

    fn into_figures(self) -> Figures {
        Figures {
            psi: Some(self.psi),
            jensen_shannon: Some(self.divergence.max(0.0).sqrt()),
            ..Figures::default()
        }
    }
}

enum Tally {
    Numbers(Box<[NumberTally; 2]>),
    Texts(Box<TextTally>),
}

struct Column {
    tally: Tally,
    counts: [u64; 2],
}

impl Column {
    fn add(&mut self, side: usize, values: &ArrayRef) -> Result<()> {
        match &mut self.tally {
            Tally::Numbers(tallies) => {
                let (kind, mut keys) = (Kind::of(&DataType::Float64), Vec::with_capacity(values.len()));
                kind.for_each(&as_numbers(values)?, |_, value| match value {
                    Value::Key(key) if kind.number(key).is_finite() => keys.push(key),
                    _ => {}
                })?;
                self.counts[side] += keys.len() as u64;
                tallies[side].add_keys(&keys)
            }
            Tally::Texts(tally) => {
                self.counts[side] += (values.len() - values.logical_null_count()) as u64;
                tally.add_texts(&as_text(values)?, Some(&vec![1 << (SIDE_BITS * side as u32); values.len()]))
            }
        }
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        match (&mut self.tally, other.tally) {
            (Tally::Numbers(own), Tally::Numbers(other)) => {
                own.iter_mut().zip(*other).try_for_each(|(own, other)| own.merge(other))
            }
            (Tally::Texts(own), Tally::Texts(other)) => own.merge(*other),
            _ => Ok(()),
        }
    }

    fn finish(self) -> Result<Figures> {
        let totals = self.counts;
        match self.tally {
            _ if totals.contains(&0) => Ok(Figures::default()),
            Tally::Numbers(tallies) => of_numbers(*tallies),
            Tally::Texts(_) if totals.iter().any(|total| total >> SIDE_BITS > 0) => {
                datafusion::common::exec_err!("drift takes at most {} texts in a column", u32::MAX)
            }
            Tally::Texts(mut tally) => {
                // By their counts, so that the sum does not depend on the order of the texts.
                let parts = tally.fold(BTreeMap::<u64, u64>::new, |pairs, counted| {
                    counted.counts.iter().for_each(|&pair| *pairs.entry(pair).or_default() += 1);
                    Ok(())
                })?;
                let mut binned = Binned::default();
                for (pair, texts) in KeyCounts::from_pairs(parts.into_iter().flatten().collect()).iter() {
                    let mut one = Binned::default();
                    one.add([pair & u64::from(u32::MAX), pair >> SIDE_BITS], totals);
                    binned.psi += one.psi * texts as f64;
                    binned.divergence += one.divergence * texts as f64;
                }
                Ok(binned.into_figures())
            }
        }
    }
}

/// Dates and timestamps count in days.
fn as_numbers(values: &ArrayRef) -> Result<ArrayRef> {
    if !values.data_type().is_temporal() {
        return Ok(cast(values, &DataType::Float64)?);
    }
    let unit = if let DataType::Timestamp(unit, _) = values.data_type() { *unit } else { TimeUnit::Second };
    let moments = cast(values, &DataType::Timestamp(unit, Some(crate::semantics::UTC.into())))?;
    let per_day = 86_400e9 / Kind::of(moments.data_type()).unit_nanos().unwrap_or(1) as f64;
    let units = cast(&cast(&moments, &DataType::Int64)?, &DataType::Float64)?;
    Ok(arrow::compute::kernels::numeric::div(&units, &Float64Array::new_scalar(per_day))?)
}

fn of_numbers([mut before, mut after]: [NumberTally; 2]) -> Result<Figures> {
    let kind = Kind::of(&DataType::Float64);
    let sides = [Distribution::of(&mut before, |_| ())?.0, Distribution::of(&mut after, |_| ())?.0];
    drop((before, after));
    let totals = sides.each_ref().map(Distribution::rows);
    // A bin ends at each decile. If one value fills the last decile, a bin of what is below it keeps them apart.
    let mut ends: Vec<u64> =
        (1..BINS).map(|bin| sides[0].key_at((totals[0] * bin).div_ceil(BINS) - 1)).collect::<Result<_>>()?;
    let tied: Vec<u64> = ends.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0] - 1).collect();
    ends.extend(tied.into_iter().chain([u64::MAX]));
    ends.sort_unstable();
    let (mut binned, mut below) = (Binned::default(), [0; 2]);
    for end in ends {
        let up_to = [sides[0].rows_while(|key| key <= end)?, sides[1].rows_while(|key| key <= end)?];
        binned.add([up_to[0] - below[0], up_to[1] - below[1]], totals);
        below = up_to;
    }

    let mut walks = sides.each_ref().map(Distribution::iter);
    let mut heads = [walks[0].next().transpose()?, walks[1].next().transpose()?];
    let (mut seen, mut last, mut gap, mut widest, mut area) = ([0; 2], None, 0.0, 0.0_f64, 0.0);
    while let Some(key) = heads.iter().flatten().map(|&(key, _)| key).min() {
        area += last.replace(kind.number(key)).map_or(0.0, |last| gap * (kind.number(key) - last));
        for side in [0, 1] {
            if let Some((_, count)) = heads[side].filter(|head| head.0 == key) {
                seen[side] += count;
                heads[side] = walks[side].next().transpose()?;
            }
        }
        gap = (seen[0] as f64 / totals[0] as f64 - seen[1] as f64 / totals[1] as f64).abs();
        widest = widest.max(gap);
    }
    Ok(Figures { ks: Some(widest), wasserstein: Some(area), ..binned.into_figures() })
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Drift;

impl Plannable for Drift {
    const NAME: &'static str = "Drift";

    fn schema(&self, _: &[LogicalPlan]) -> Result<DFSchemaRef> {
        Ok(Arc::new(DFSchema::try_from(batch(&[])?.schema())?))
    }

    fn explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("exact")
    }

    fn plan(&self, inputs: &[Arc<dyn ExecutionPlan>], compiler: &Compiler) -> Result<Arc<dyn ExecutionPlan>> {
        let properties = plans::properties(batch(&[])?.schema(), 1);
        Ok(Arc::new(DriftExec { inputs: inputs.into(), job: Arc::clone(&compiler.job), properties }))
    }
}

#[derive(Debug, Clone)]
struct DriftExec {
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    job: Arc<Job>,
    properties: Arc<PlanProperties>,
}

impl DriftExec {
    async fn measure(self, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let fields = |schema: SchemaRef| arrow::datatypes::Fields::from(leaves(schema.fields(), ""));
        let (before, after) = (fields(self.inputs[0].schema()), fields(self.inputs[1].schema()));
        let places = [(0..before.len()).collect(), places_among(&before, &after)];
        let mut pairs: Vec<[Option<&Field>; 2]> = before.iter().map(|field| [Some(&**field), None]).collect();
        for (field, &place) in after.iter().zip(&places[1]) {
            pairs.resize(pairs.len().max(place + 1), [None; 2]);
            pairs[place][1] = Some(field);
        }
        let partitions =
            self.inputs.iter().map(|input| input.output_partitioning().partition_count()).sum::<usize>();
        let (workspace, bytes) =
            (&self.job.workspace, self.job.workspace.buffer_bytes(pairs.len() * partitions));
        let column = |pair: &[Option<&Field>; 2]| {
            let kinds = || pair.iter().flatten().map(|field| Kind::of(field.data_type()));
            let tally = match kinds().all(|kind| kind.is_number())
                || kinds().all(|kind| matches!(kind.class(), Class::Moment { .. }))
            {
                true => Tally::Numbers(Box::new([0, 1].map(|_| NumberTally::new(workspace, bytes)))),
                false => Tally::Texts(Box::new(TextTally::new(workspace, bytes))),
            };
            Column { tally, counts: [0; 2] }
        };
        let mut columns: Vec<Column> = pairs.iter().map(column).collect();
        for (side, input) in self.inputs.iter().enumerate() {
            let start = || Ok((side, places[side].clone(), pairs.iter().map(column).collect::<Vec<_>>()));
            let add = |(side, places, columns): &mut (usize, Vec<usize>, Vec<Column>), batch: RecordBatch| {
                let mut arrays = Vec::new();
                batch.columns().iter().try_for_each(|column| flatten(column, &mut arrays))?;
                places.iter().zip(&arrays).try_for_each(|(&place, values)| columns[place].add(*side, values))
            };
            for (.., parts) in plans::fold_partitions(input, &context, start, add).await? {
                columns.iter_mut().zip(parts).try_for_each(|(column, part)| column.merge(part))?;
            }
        }
        let label = |pair: &[Option<&Field>; 2]| {
            (pair[0].or(pair[1]).map(|field| field.name().clone()), pair.map(|field| field.is_some()))
        };
        let labels: Vec<_> = pairs.iter().map(label).collect();
        let finish = |(column, (name, has)): (Column, (Option<String>, [bool; 2]))| {
            let counts = [0, 1].map(|side| has[side].then_some(column.counts[side]));
            Ok(Figures { name: name.unwrap_or_default(), counts, ..column.finish()? })
        };
        self.job
            .compute(move || {
                batch(&columns.into_par_iter().zip(labels).map(finish).collect::<Result<Vec<_>>>()?)
            })
            .await
    }
}

impl DisplayAs for DriftExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("DriftExec")
    }
}

impl ExecutionPlan for DriftExec {
    plans::operator_basics!("DriftExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { inputs, ..Self::clone(&self) }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(plans::stream_of(self.schema(), self.clone().measure(context)))
    }
}
