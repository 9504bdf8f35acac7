//! A SQL-native data-quality engine on Arrow and DataFusion.
//!
//! Everything goes through an [`Engine`]: give it SQL, and get Arrow batches and a [`Status`].
//! `docs/library.md` has an example.
//!
//! `docs/architecture.md` has the modules, and the order in which they depend on one another.

#![warn(missing_docs)]

mod arguments;
#[cfg(feature = "cluster")]
pub mod cluster;
mod compare;
mod comparison;
pub mod contract;
mod drift;
mod engine;
mod error;
mod history;
mod job;
mod limits;
mod live;
pub mod manual;
mod mask;
mod matching;
mod nested;
mod plans;
mod profile;
mod quoting;
pub mod report;
mod results;
mod row;
mod rules;
mod secrets;
mod semantics;
mod sources;
mod storage;
mod suggest;
mod suite_text;
mod syntax;
mod types;
mod words;
mod writers;

pub use arrow;
pub use compare::{Comparison, Counts, Examples};
pub use engine::{Checker, Encoding, Engine, Options, Outlet, Output, Rows, Script, Step, Verdict};
pub use error::Error;
pub use job::Progress;
pub use limits::STACK_BYTES;
pub use quoting::{quoted_name, quoted_text};
pub use rules::Status;
pub use secrets::redacted;
pub use syntax::Statement;
