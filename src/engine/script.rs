//! Statements in turn, with `INCLUDE` and `STOP UNLESS`.

use std::path::{Path, PathBuf};

use super::{Done, Engine, Output};
use crate::error::Error;
use crate::syntax::Statement;

/// Runs statements one at a time, so that each one's rows can be read before the next begins.
pub struct Script {
    engine: Engine,
    /// What is left of the script itself, and then of each file that is being included.
    files: Vec<(Option<PathBuf>, std::vec::IntoIter<Statement>)>,
    begun: usize,
    stopped: Option<String>,
}

/// A statement that has run, or whose rows are ready to be read.
#[non_exhaustive]
pub struct Step {
    /// The statement.
    pub statement: Statement,
    /// Its place in the script, or that of the `INCLUDE` that brought it in.
    pub place: usize,
    /// `None` for a statement such as `CREATE`.
    pub output: Option<Output>,
}

impl Script {
    /// Nothing runs until [`Script::next`].
    pub fn new(engine: &Engine, statements: Vec<Statement>) -> Self {
        Self { engine: engine.clone(), files: vec![(None, statements.into_iter())], begun: 0, stopped: None }
    }

    /// `None` at the end, or once a `STOP UNLESS` has ended the script. Dropping the future or the
    /// step's output cancels the work.
    pub async fn next(&mut self) -> Result<Option<Step>, Error> {
        while let Some((_, rest)) = self.files.last_mut() {
            let Some(statement) = rest.next() else {
                self.files.pop();
                continue;
            };
            if let [(path, _)] = &mut self.files[..] {
                *path = statement.source.name.as_ref().and_then(|name| std::fs::canonicalize(name).ok());
                self.begun += 1;
            }
            match self.engine.step(&statement).await? {
                Done::Output(output) => return Ok(Some(Step { statement, place: self.begun - 1, output })),
                Done::Include(path) => {
                    self.include(&statement, &path).map_err(|error| statement.place(&error.into()))?
                }
                Done::Stop(why) => (self.files, self.stopped) = (Vec::new(), Some(why)),
            }
        }
        Ok(None)
    }

    /// Why a `STOP UNLESS` ended the script, if one did.
    pub fn stopped(&self) -> Option<&str> {
        self.stopped.as_deref()
    }

    /// The path starts from the folder of the script that names it.
    fn include(&mut self, statement: &Statement, path: &str) -> Result<(), Error> {
        let folder = statement.source.name.as_ref().and_then(|name| Path::new(name).parent());
        let path = folder.unwrap_or(Path::new("")).join(path);
        let (statements, full_path) = (Statement::read(&path)?, std::fs::canonicalize(&path).ok());
        if let Some(start) = self.files.iter().position(|(open, _)| open.is_some() && *open == full_path) {
            let cycle = self.files[start..].iter().map(|(open, _)| open).chain([&full_path]).flatten();
            let names: Vec<_> = cycle.filter_map(|path| Some(path.file_name()?.to_string_lossy())).collect();
            return Err(Error::new(format!(
                "the scripts include one another in a cycle: {}",
                names.join(", ")
            )));
        }
        self.files.push((full_path, statements.into_iter()));
        Ok(())
    }
}
