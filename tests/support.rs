//! Ways to drive the engine and the binary.

use std::io::Write;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use assay::arrow::util::display::{ArrayFormatter, FormatOptions};
use assay::{Engine, Error, Options, Rows};
use tempfile::TempDir;

/// Whether generated files are to be written again, and not compared.
pub fn is_updating() -> bool {
    std::env::var_os("ASSAY_UPDATE").is_some()
}

/// An engine with a runtime, and a scratch folder that SQL knows as `${dir}`.
pub struct Session {
    pub engine: Engine,
    pub folder: TempDir,
    pub runtime: tokio::runtime::Runtime,
}

impl Session {
    pub fn new() -> Self {
        Self::with(3, None)
    }

    pub fn with(threads: usize, memory_limit: Option<usize>) -> Self {
        let mut options = Options::default();
        (options.threads, options.memory_limit) = (NonZero::new(threads), memory_limit);
        Self::of(options)
    }

    pub fn of(options: Options) -> Self {
        let (engine, folder) = (Engine::new(options).unwrap(), TempDir::new().unwrap());
        engine.set_variable("dir", folder.path().to_str().unwrap());
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_stack_size(assay::STACK_BYTES)
            .enable_all()
            .build()
            .unwrap();
        Self { engine, folder, runtime }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        write(self.folder.path(), name, content)
    }

    /// The last result of a script, if it has any.
    pub fn try_run(&self, sql: &str) -> Result<Option<Rows>, Error> {
        Ok(self.runtime.block_on(self.engine.execute(sql))?.pop())
    }

    /// Each row of the last result, with `|` between its values.
    pub fn lines(&self, sql: &str) -> Vec<String> {
        self.try_run(sql)
            .unwrap_or_else(|error| panic!("{error}\nin {:.2000}", sql))
            .iter()
            .flat_map(lines)
            .collect()
    }

    pub fn error(&self, sql: &str) -> String {
        self.try_run(sql).err().unwrap_or_else(|| panic!("no error from {sql:.2000}")).to_string()
    }
}

pub fn lines(rows: &Rows) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut lines = Vec::new();
    for batch in &rows.batches {
        let spelt = |column: &arrow::array::ArrayRef| match column.data_type().is_temporal() {
            true => assay_udfs::values::as_text(column).unwrap(),
            false => column.clone(),
        };
        let columns: Vec<_> = batch.columns().iter().map(spelt).collect();
        let columns: Vec<_> =
            columns.iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
        lines.extend((0..batch.num_rows()).map(|row| {
            columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|")
        }));
    }
    lines
}

pub fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path
}

/// A scratch folder with a copy of `sql/`, in which to run the binary.
pub struct Shell(pub TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        for entry in walkdir::WalkDir::new("sql")
            .into_iter()
            .map(Result::unwrap)
            .filter(|entry| entry.file_type().is_file())
        {
            write(folder.path(), entry.path().to_str().unwrap(), std::fs::read(entry.path()).unwrap());
        }
        Self(folder)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        write(self.0.path(), name, content)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// The names at the top of the folder, but for `sql`.
    pub fn files(&self) -> Vec<String> {
        let names = std::fs::read_dir(self.0.path())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<String> = names.filter(|name| name != "sql").collect();
        names.sort();
        names
    }

    /// A command in the folder, with `assay` on its path.
    pub fn command(&self, program: &str) -> Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_assay"));
        let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env("PATH", path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn assay(&self, arguments: &[&str]) -> Ran {
        finish(self.command("assay").args(arguments), b"")
    }

    /// Runs a script of the project's, which must succeed. `None` if there is no Python for it.
    pub fn python(&self, script: &str, arguments: &[&str]) -> Option<String> {
        let (python, script) =
            (crate::corpus::named("ASSAY_PYTHON")?, Path::new(env!("CARGO_MANIFEST_DIR")).join(script));
        let ran = finish(self.command(python.to_str().unwrap()).arg("-B").arg(script).args(arguments), b"");
        assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
        Some(ran.stdout)
    }

    pub fn bash(&self, script: &str) -> Ran {
        finish(self.command("bash").args(["-c", script]), b"")
    }
}

pub fn finish(command: &mut Command, input: &[u8]) -> Ran {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
}
