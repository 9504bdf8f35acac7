//! The operator behind `Match`. It holds all its rows in memory.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use assay_udfs::cleansing::normalize;
use assay_udfs::values::as_text;
use datafusion::common::{Result, resources_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, execute_stream_partitioned,
};
use futures::TryStreamExt;
use rayon::prelude::*;

use super::groups::{Settings, group};
use super::records::{Records, Texts};
use super::{Match, added_fields};
use crate::job::Job;
use crate::plans::{self, Compiler};

/// About what matching needs for each value, besides the rows themselves.
const BYTES_PER_VALUE: usize = 70;

#[derive(Debug, Clone)]
pub struct MatchExec {
    input: Arc<dyn ExecutionPlan>,
    /// The parts of each field, and last of the block, if there is one.
    fields: Vec<Vec<Arc<dyn PhysicalExpr>>>,
    node: Match,
    job: Arc<Job>,
    properties: Arc<PlanProperties>,
}

impl MatchExec {
    pub fn new(input: &Arc<dyn ExecutionPlan>, node: &Match, compiler: &Compiler) -> Result<Self> {
        let fields = node.fields.chunks(1).chain(node.block_by.chunks(node.block_by.len().max(1)));
        let fields =
            fields.map(|parts| parts.iter().map(|part| compiler.compile(part, compiler.schema)).collect());
        let columns: Vec<_> =
            input.schema().fields().iter().cloned().chain(added_fields().map(Arc::new)).collect();
        Ok(Self {
            input: Arc::clone(input),
            fields: fields.collect::<Result<_>>()?,
            node: node.clone(),
            job: Arc::clone(&compiler.job),
            properties: plans::properties(
                Arc::new(Schema::new_with_metadata(columns, input.schema().metadata().clone())),
                1,
            ),
        })
    }

    async fn read_all(&self, context: Arc<TaskContext>) -> Result<Vec<RecordBatch>> {
        let (mut batches, mut bytes) = (Vec::new(), 0);
        for mut partition in execute_stream_partitioned(Arc::clone(&self.input), context)? {
            while let Some(batch) = partition.try_next().await? {
                let own = batch
                    .columns()
                    .iter()
                    .map(|column| column.to_data().get_slice_memory_size().unwrap_or(0));
                bytes += own.sum::<usize>() + batch.num_rows() * self.fields.len() * BYTES_PER_VALUE;
                if bytes > self.job.workspace.limit() {
                    return resources_err!(
                        "match_records needs more than the memory limit; raise it, or match the table in parts"
                    );
                }
                batches.push(batch);
            }
        }
        Ok(batches)
    }

    /// A block with any part missing is missing.
    fn texts(&self, field: usize, batches: &[RecordBatch]) -> Result<Texts> {
        let mut texts = Texts::default();
        let way = self.node.ways.get(field);
        texts.role = way.map(|way| way.role).unwrap_or_default();
        // In a block or a number, a sign matters.
        let is_plain = way.is_none() || self.fields[field][0].data_type(&self.input.schema())?.is_numeric();
        for batch in batches {
            let spelt = |part: &Arc<dyn PhysicalExpr>| {
                Ok(cast(
                    &as_text(&part.evaluate(batch)?.into_array(batch.num_rows())?)?,
                    &DataType::Utf8View,
                )?)
            };
            let parts: Vec<ArrayRef> = self.fields[field].iter().map(spelt).collect::<Result<_>>()?;
            let parts: Vec<_> = parts.iter().map(AsArray::as_string_view).collect();
            for row in 0..batch.num_rows() {
                let is_whole = parts
                    .iter()
                    .all(|part| part.is_valid(row) && !self.node.placeholders.is_missing(part.value(row)));
                texts.push(|out| {
                    for (at, part) in parts.iter().enumerate().filter(|_| is_whole) {
                        out.extend((at > 0).then_some('|'));
                        if is_plain {
                            out.push_str(&part.value(row).trim().to_lowercase())
                        } else {
                            normalize(part.value(row), out)
                        }
                    }
                });
            }
        }
        Ok(texts)
    }

    fn mark(&self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
        let texts = (0..self.fields.len()).into_par_iter().map(|field| self.texts(field, &batches));
        let (texts, Match { fields, ways, block_by, threshold, .. }) =
            (texts.collect::<Result<Vec<_>>>()?, &self.node);
        let block = (!block_by.is_empty()).then_some(fields.len());
        // To share a block is evidence too, unless it is counted as a field.
        let of_block = block.map(|_| f32::from(u8::from(!block_by.iter().any(|part| fields.contains(part)))));
        let weights = ways.iter().map(|way| f32::from_bits(way.weight)).chain(of_block).collect();
        let members =
            group(&Records::new(&texts), &Settings { block, weights, threshold: f64::from_bits(*threshold) });
        let mut rest = &members[..];
        let marked = |batch: RecordBatch| {
            let own = rest.split_off(..batch.num_rows()).unwrap_or_default().iter();
            let added: [ArrayRef; 3] = [
                Arc::new(Int64Array::from_iter_values(own.clone().map(|member| member.group as i64))),
                Arc::new(own.clone().map(|member| member.score).collect::<Float64Array>()),
                Arc::new(own.map(|member| Some(member.is_master)).collect::<BooleanArray>()),
            ];
            Ok(RecordBatch::try_new(self.schema(), [batch.columns(), &added].concat())?)
        };
        batches.into_iter().map(marked).collect()
    }
}

impl DisplayAs for MatchExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("MatchExec")
    }
}

impl ExecutionPlan for MatchExec {
    plans::operator_basics!("MatchExec");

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
        let this = self.clone();
        let marked = async move {
            let (batches, job) = (this.read_all(context).await?, Arc::clone(&this.job));
            job.compute(move || this.mark(batches))
                .await
                .map(|marked| futures::stream::iter(marked.into_iter().map(Ok)))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::once(marked).try_flatten(),
        )))
    }
}
