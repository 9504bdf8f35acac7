//! Which format a file has.

use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Format {
    Parquet,
    Csv,
    Json,
    Xlsx,
    Arrow,
}

impl Format {
    pub const ALL: [Self; 5] = [Self::Parquet, Self::Csv, Self::Json, Self::Xlsx, Self::Arrow];

    /// As in `read_csv`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Xlsx => "xlsx",
            Self::Arrow => "arrow",
        }
    }

    /// The extension in lower case, less any for compression.
    pub(super) fn extension(path: &Path) -> Option<String> {
        let extension = path.extension()?.to_string_lossy().to_lowercase();
        match extension.as_str() {
            "gz" | "gzip" | "zst" | "zstd" => Self::extension(Path::new(path.file_stem()?)),
            _ => Some(extension),
        }
    }

    pub(super) fn by_extension(path: &Path) -> Option<Self> {
        Some(match Self::extension(path)?.as_str() {
            "parquet" | "parq" | "pq" => Self::Parquet,
            "csv" | "tsv" | "tab" | "psv" => Self::Csv,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "xlsx" | "xlsm" => Self::Xlsx,
            "arrow" | "arrows" | "ipc" | "feather" => Self::Arrow,
            _ => return None,
        })
    }

    /// From the first bytes of a file that has no telling name.
    pub(super) fn by_content(start: &[u8]) -> Self {
        let text = start.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(start).trim_ascii_start();
        match start {
            [b'P', b'A', b'R', b'1', ..] => Self::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', ..] | [0xFF, 0xFF, 0xFF, 0xFF, ..] => Self::Arrow,
            [b'P', b'K', 3, 4, ..] => Self::Xlsx,
            _ if text.starts_with(b"{") || text.starts_with(b"[") => Self::Json,
            _ => Self::Csv,
        }
    }
}
