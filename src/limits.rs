//! The limits on input. Each is far above what real data needs, and is refused quickly.

/// One row of a CSV or JSON file.
pub const RECORD_BYTES: usize = 64 << 20;
/// The columns of a table, counting nested fields.
pub const COLUMNS: usize = 20_000;
/// Levels of nesting in a value.
pub const NESTING: usize = 64;
/// Levels of parentheses and subqueries in a statement, and of views upon views.
pub const SQL_NESTING: usize = 100;
/// Tokens in one chain of operators, such as `a OR b OR ...`.
pub const EXPRESSION_TOKENS: usize = 5_000;
/// The stack of every thread that plans or runs a statement, which the two above must fit in.
pub const STACK_BYTES: usize = 256 << 20;
/// The groups of one check's `BY`.
pub const GROUPS: usize = 10_000_000;
/// The different fields of a nested document. One with more is read as JSON text.
pub const DOCUMENT_FIELDS: usize = 1_000;
/// The SQL that the macros in one statement grow to.
pub const MACRO_BYTES: usize = 4 << 20;
/// The versions that `VERSIONED BY` may divide one table or file into.
pub const VERSIONS: usize = 20_000;
/// The records times the columns of one collection that is sent to be checked.
pub const COLLECTION_VALUES: u64 = 20_000_000;
