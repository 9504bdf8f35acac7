//! Functions and expressions as bytes.
//!
//! A function goes by its name only if that gives the very same function on the other side.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::SchemaRef;
use assay_udfs::Placeholders;
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference, internal_datafusion_err, not_impl_err};
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::registry::{FunctionRegistry, MemoryFunctionRegistry};
use datafusion::logical_expr::{AggregateUDF, Expr, Extension, LogicalPlan, ScalarUDF, Volatility};
use datafusion::prelude::SessionConfig;
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::logical_plan::from_proto::parse_expr;
use datafusion_proto::logical_plan::to_proto::serialize_expr;
use datafusion_proto::protobuf::LogicalExprNode;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::routing::BUCKET;
use super::{pack, unpack};
use crate::error::Error;
use crate::semantics::{self, Flags};

/// A session as every machine has it, before any `SET`.
pub(super) fn state() -> Result<&'static SessionState> {
    static STATE: LazyLock<Result<SessionState, Error>> =
        LazyLock::new(|| Ok(semantics::session(SessionStateBuilder::new(), SessionConfig::new())?));
    Ok(STATE.as_ref().map_err(Error::clone)?)
}

pub(super) fn context() -> Result<&'static TaskContext> {
    static CONTEXT: LazyLock<Result<TaskContext, Error>> = LazyLock::new(|| Ok(state()?.into()));
    Ok(CONTEXT.as_ref().map_err(Error::clone)?)
}

/// What a function's name does not say.
#[derive(Serialize, Deserialize)]
enum Definition {
    Placeholders(Placeholders),
    /// Its place among those that SQL cannot name.
    Unnamed(usize),
    Flags(Option<Vec<String>>),
}

fn unnamed() -> impl Iterator<Item = ScalarUDF> {
    semantics::unnamed_functions().chain([BUCKET.clone()])
}

fn registry_with(placeholders: &Placeholders) -> Result<MemoryFunctionRegistry> {
    let mut registry = MemoryFunctionRegistry::new();
    assay_udfs::register_with(&mut registry, placeholders).map(|()| registry)
}

#[derive(Debug)]
pub(super) struct Functions;

impl LogicalExtensionCodec for Functions {
    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        // A task that is run again must give the same rows.
        let is_steady = function.signature().volatility != Volatility::Volatile;
        let definition = if is_steady && state()?.udf(function.name()).is_ok_and(|known| *known == *function)
        {
            return Ok(());
        } else if let Some(placeholders) = assay_udfs::placeholders_of(function) {
            Definition::Placeholders(placeholders.clone())
        } else if let Some(flags) = function.inner().downcast_ref::<Flags>() {
            Definition::Flags(flags.names.clone())
        } else if let Some(place) = unnamed().position(|known| known == *function) {
            Definition::Unnamed(place)
        } else {
            return not_impl_err!("{} on a cluster", function.name());
        };
        pack(&definition).map(|bytes| out.extend(bytes))
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        match unpack(bytes)? {
            Definition::Placeholders(placeholders) => registry_with(&placeholders)?.udf(name),
            Definition::Flags(names) => Ok(Arc::new(Flags::function(names))),
            Definition::Unnamed(place) => unnamed()
                .nth(place)
                .map(Arc::new)
                .ok_or_else(|| internal_datafusion_err!("there is no {name}")),
        }
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, out: &mut Vec<u8>) -> Result<()> {
        match assay_udfs::placeholders_of_aggregate(function) {
            _ if state()?.udaf(function.name()).is_ok_and(|known| *known == *function) => Ok(()),
            Some(placeholders) => pack(placeholders).map(|bytes| out.extend(bytes)),
            None => not_impl_err!("{} on a cluster", function.name()),
        }
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        registry_with(&unpack(bytes)?)?.udaf(name)
    }

    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        not_impl_err!("logical plans on a cluster")
    }

    fn try_encode(&self, _: &Extension, _: &mut Vec<u8>) -> Result<()> {
        not_impl_err!("logical plans on a cluster")
    }

    fn try_decode_table_provider(
        &self,
        _: &[u8],
        _: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        not_impl_err!("logical plans on a cluster")
    }

    fn try_encode_table_provider(
        &self,
        _: &TableReference,
        _: Arc<dyn TableProvider>,
        _: &mut Vec<u8>,
    ) -> Result<()> {
        not_impl_err!("logical plans on a cluster")
    }
}

/// An expression that is known to arrive as it left.
#[derive(Serialize, Deserialize)]
pub struct Sent(#[serde(with = "serde_bytes")] Vec<u8>);

impl Sent {
    pub fn new(expr: &Expr) -> Option<Self> {
        let sent = Self(serialize_expr(expr, &Functions).ok()?.encode_to_vec());
        (sent.expr().ok()? == *expr).then_some(sent)
    }

    pub fn expr(&self) -> Result<Expr> {
        let node =
            LogicalExprNode::decode(&self.0[..]).map_err(|error| internal_datafusion_err!("{error}"))?;
        Ok(parse_expr(&node, context()?, &Functions)?)
    }

    /// A session in which to compile them, with the client's settings.
    pub fn session(context: &TaskContext) -> Result<SessionState> {
        let mut state = state()?.clone();
        *state.config_mut() = context.session_config().clone();
        state.mark_start_execution();
        Ok(state)
    }
}
