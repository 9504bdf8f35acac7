//! Rows as CSV, JSON, Arrow and Parquet, in files and folders that appear whole or not at all.

mod csv;
mod file;
mod folder;
pub mod json;
mod writer;

pub(crate) use file::cannot_write;
pub use file::{FileWriter, write_whole};
pub use folder::FolderWriter;
pub use writer::{FileFormat, Writer};
