//! The REPL's history, which keeps no secret.

use std::path::PathBuf;

use reedline::{
    FileBackedHistory, History, HistoryItem, HistoryItemId, HistorySessionId, Result, SearchQuery,
};

const ENTRIES: usize = 10_000;

/// Queries hold values from the data, so only their author may read the file.
pub fn open() -> Box<dyn History> {
    let path = std::env::var_os("ASSAY_HISTORY").map(PathBuf::from);
    let path = path.or_else(|| Some(std::env::home_dir()?.join(".assay_history")));
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let path = path.filter(|path| options.create(true).append(true).open(path).is_ok());
    Box::new(Redacted(
        path.and_then(|path| FileBackedHistory::with_file(ENTRIES, path).ok()).unwrap_or_default(),
    ))
}

struct Redacted(FileBackedHistory);

impl History for Redacted {
    fn save(&mut self, item: HistoryItem) -> Result<HistoryItem> {
        self.0.save(HistoryItem { command_line: assay::redacted(&item.command_line).into(), ..item })
    }

    fn load(&self, id: HistoryItemId) -> Result<HistoryItem> {
        self.0.load(id)
    }

    fn count(&self, query: SearchQuery) -> Result<i64> {
        self.0.count(query)
    }

    fn search(&self, query: SearchQuery) -> Result<Vec<HistoryItem>> {
        self.0.search(query)
    }

    fn update(&mut self, id: HistoryItemId, updater: &dyn Fn(HistoryItem) -> HistoryItem) -> Result<()> {
        self.0.update(id, updater)
    }

    fn clear(&mut self) -> Result<()> {
        self.0.clear()
    }

    fn delete(&mut self, id: HistoryItemId) -> Result<()> {
        self.0.delete(id)
    }

    fn sync(&mut self) -> std::io::Result<()> {
        self.0.sync()
    }

    fn session(&self) -> Option<HistorySessionId> {
        self.0.session()
    }
}
