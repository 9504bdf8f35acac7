//! The one integration binary. Prefer a new case in `tests/slt/` to a new test here.

mod cli;
mod compare;
mod corpus;
mod docs;
mod files;
mod fuzz;
mod gates;
mod limits;
mod live;
mod properties;
mod slt;
mod store;
mod support;
