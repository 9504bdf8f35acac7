//! The resources that an engine may use.

use std::num::NonZero;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::error::Error;

/// The share of the machine's or the container's memory that is used by default, in percent.
const DEFAULT_SHARE: u64 = 60;
const LEAST_MEMORY: usize = 16_000_000;

/// Settings for [`Engine::new`](crate::Engine::new). Start from `Options::default()`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// By default, one for each core.
    pub threads: Option<NonZero<usize>>,
    /// In bytes; past it, work spills to temporary files. By default, 60% of the memory of the
    /// machine or its container.
    pub memory_limit: Option<usize>,
    /// The folder or URL where each run's results are kept. By default, they are not.
    pub store: Option<String>,
    /// The scheduler of a cluster, as `df://HOST:PORT`, on which to read files. It needs the feature `cluster`.
    pub cluster: Option<String>,
    /// A file that the results will replace. Reading it as a table is then an error.
    pub output: Option<std::path::PathBuf>,
}

impl Options {
    /// The number of threads that will be used.
    pub fn threads(&self) -> usize {
        self.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get)
    }

    /// The bytes of memory that will be used.
    pub fn memory_limit(&self) -> Result<usize, Error> {
        match self.memory_limit {
            Some(..LEAST_MEMORY) => {
                Err(Error::new(format!("the memory limit must be at least {}MB", LEAST_MEMORY / 1_000_000)))
            }
            Some(limit) => Ok(limit),
            None => {
                let system = System::new_with_specifics(
                    RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
                );
                let memory =
                    system.cgroup_limits().map_or(system.total_memory(), |container| container.total_memory);
                Ok(usize::try_from(memory / 100 * DEFAULT_SHARE).unwrap_or(usize::MAX).max(LEAST_MEMORY))
            }
        }
    }
}
