//! Results as people read them: text for a terminal, pages, JUnit and alerts.

mod alert;
mod comparison;
mod document;
mod grid;
mod junit;
mod monitors;
mod page;
mod profile;
mod results;
mod terminal;
mod versions;

pub use alert::Alert;
pub use document::Document;
pub(crate) use grid::wrap;
pub use results::summary;
pub use terminal::Terminal;

pub use crate::words::{grouped, printable};
use crate::writers::json;
pub use crate::writers::{FileFormat, FileWriter, Writer, write_whole};
