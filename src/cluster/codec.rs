//! Physical plans as bytes: Ballista's codec, with our steps and functions.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use super::functions::Functions;
use super::{Plan, StepExec, pack, unpack};

/// Starts a step. No message of protobuf's, as Ballista's operators are, can start with it.
const STEP: u8 = 0;

#[derive(Debug, Default)]
pub struct Codec(BallistaPhysicalExtensionCodec);

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        plan: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(step) = plan.downcast_ref::<StepExec>() else {
            return self.0.try_encode(plan, out, converter);
        };
        pack(&(STEP, &step.sealed)).map(|bytes| out.extend(bytes))
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match bytes {
            [STEP, sealed @ ..] => Ok(StepExec::new(unpack(sealed)?, inputs.to_vec()).plan()),
            _ => self.0.try_decode(bytes, inputs, context, converter),
        }
    }

    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        Functions.try_encode_udf(function, out)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        Functions.try_decode_udf(name, bytes)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, out: &mut Vec<u8>) -> Result<()> {
        Functions.try_encode_udaf(function, out)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        Functions.try_decode_udaf(name, bytes)
    }
}
