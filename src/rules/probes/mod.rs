//! Probes and indicators: a query gives figures, an indicator scores them, and the score decides the status.

mod figures;
mod fusion;
mod score;

pub use figures::{Figure, Figures, Found, comparison_plan};
pub use fusion::{Fused, fuse};
pub use score::Scorer;
