//! Data-quality metrics and tests for DataFusion: Arrow in, Arrow out.
//!
//! [`register_all`] adds every function to a session. The code flows one way:
//! [`values`] reduces any column to keys or text, [`counting`] counts those, [`metrics`] turns
//! values and counts into figures, and `aggregate` and [`profile`] put the metrics to work.

mod aggregate;
pub mod cleansing;
pub mod counting;
mod docs;
pub mod formats;
pub mod metrics;
mod missing;
mod options;
mod pattern;
pub mod profile;
mod scalar;
pub mod semantic;
pub mod series;
pub mod values;

use std::sync::Arc;

use datafusion_common::Result;
use datafusion_expr::registry::FunctionRegistry;

pub use aggregate::placeholders_of_aggregate;
pub use docs::FunctionDoc;
pub use missing::Placeholders;
pub use options::Options;
pub use scalar::placeholders_of;

/// Registers every aggregate, scalar and window function.
pub fn register_all(registry: &mut dyn FunctionRegistry) -> Result<()> {
    register_with(registry, &Placeholders::default())
}

/// Like [`register_all`], with other words for a missing value.
pub fn register_with(registry: &mut dyn FunctionRegistry, placeholders: &Placeholders) -> Result<()> {
    for function in scalar::functions(placeholders).chain(cleansing::functions()) {
        registry.register_udf(Arc::new(function))?;
    }
    for function in aggregate::functions(placeholders) {
        registry.register_udaf(Arc::new(function))?;
    }
    registry.register_udwf(Arc::new(series::function())).map(drop)
}

pub fn aggregate_docs() -> impl Iterator<Item = &'static FunctionDoc> {
    metrics::all().map(|metric| &metric.doc)
}

pub fn scalar_docs() -> impl Iterator<Item = &'static FunctionDoc> {
    scalar::docs().chain(cleansing::docs())
}

/// Implements `Eq` and `Hash`, which DataFusion wants of a function, by what identifies it.
macro_rules! same_if_same {
    ($type:ty, |$item:ident| $identity:expr) => {
        impl $type {
            fn identity(&self) -> (&str, Option<&$crate::Placeholders>) {
                let $item = self;
                let (name, placeholders) = $identity;
                (name, placeholders.into())
            }
        }
        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                self.identity() == other.identity()
            }
        }
        impl Eq for $type {}
        impl std::hash::Hash for $type {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.identity().hash(state);
            }
        }
    };
}
use same_if_same;
