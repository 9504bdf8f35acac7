//! The one integration binary. Prefer a new case in `tests/slt/` to a new test here.

mod cli;
#[cfg(feature = "cluster")]
mod cluster;
mod compare;
mod contracts;
mod corpus;
mod docs;
mod files;
mod fuzz;
mod gates;
mod lakes;
mod limits;
mod live;
mod matching;
mod monitors;
mod properties;
mod reports;
mod serve;
mod slt;
mod store;
mod suggest;
mod support;
