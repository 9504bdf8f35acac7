//! A SQL-native data-quality engine on Arrow and DataFusion.
//!
//! Everything goes through an [`Engine`]: give it SQL, and get Arrow batches and a [`Status`].
//! `docs/library.md` has an example.
//!
//! Modules depend one way: `engine` on `syntax`, `rules`, `profile` and `compare`; those on `sources`,
//! `live`, `semantics` and the crate `assay-udfs`. Nothing here prints.

#![warn(missing_docs)]

mod arguments;
#[cfg(feature = "cluster")]
pub mod cluster;
mod compare;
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
mod row;
mod rules;
mod secrets;
mod semantics;
mod sources;
mod storage;
mod suggest;
mod syntax;
mod types;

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
