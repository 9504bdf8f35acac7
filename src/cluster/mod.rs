//! Runs parts of a plan on Apache Ballista.
//!
//! The client plans as it always does. What can go is sent as a physical plan, made of DataFusion's own
//! operators (`stock`) and of our [`Step`]s, which pass `parcels` to one another. `client` submits it and
//! fetches the result, which a [`ClusterExec`] gives to the rest of the plan. `nodes` are the other side.
//!
//! Each operator that can be spread has its steps in a `cluster.rs` beside it.

mod client;
mod codec;
mod distinct;
mod exec;
mod functions;
mod nodes;
mod parcels;
mod routing;
mod step;
mod stock;

use std::sync::Arc;

pub(crate) use client::Cluster;
pub(crate) use distinct::{counts_distinct, needs_order, split_distinct};
pub(crate) use exec::ClusterExec;
pub(crate) use functions::Sent;
pub(crate) use nodes::Address;
pub use nodes::{executor, scheduler};
pub(crate) use parcels::{Outbox, pack, pack_arrays, unpack, unpack_arrays};
pub(crate) use routing::{by_key, by_parcel, project};
pub(crate) use step::{Running, Site, Step, StepExec};
pub(crate) use stock::{can_go, is_repeatable};

pub(crate) type Plan = Arc<dyn datafusion::physical_plan::ExecutionPlan>;

/// Of a plan, or of one of its batches.
const MESSAGE_BYTES: usize = 1 << 30;
