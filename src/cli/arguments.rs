//! What can be typed on the command line.

use std::num::NonZero;
use std::path::PathBuf;

use assay::report::FileFormat;
use assay::{Engine, quoted_text};
use clap::{Parser, Subcommand, ValueEnum};

const AFTER_HELP: &str = "With no command, assay starts a REPL, or runs the SQL that is piped to it.

Exit code: 0 if nothing failed, 1 if a check failed or tables differ, 2 if something could not run.";

/// Profile and check data in SQL
#[derive(Debug, Parser)]
#[command(name = "assay", version, after_help = AFTER_HELP)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// Run this SQL; can be given more than once
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    pub sql: Vec<String>,

    /// Give ${NAME} a value
    #[arg(long = "var", global = true, value_name = "NAME=VALUE", value_parser = variable)]
    pub variables: Vec<(String, String)>,

    /// How to print results
    #[arg(long, global = true, value_enum, default_value_t)]
    pub format: Format,

    /// Write the last result to a .parquet, .csv, .tsv, .json, .jsonl, .arrows, .html or JUnit .xml file; if that is a RUN, every RUN's
    #[arg(short, long, global = true, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Spill to disk past this much memory, such as 2GB [default: 60% of the machine's or container's]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    pub memory_limit: Option<usize>,

    /// Use this many threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = threads)]
    pub threads: Option<NonZero<usize>>,

    /// Keep the results of every RUN in this folder or at this URL
    #[arg(long, global = true, value_name = "DIR|URL", default_value = ".assay")]
    pub store: String,

    /// Keep no record of the results
    #[arg(long, global = true, conflicts_with = "store")]
    pub no_store: bool,

    /// Read files on the cluster whose scheduler this is
    #[arg(long, global = true, value_name = "df://HOST:PORT")]
    pub cluster: Option<String>,

    /// If anything fails, post a message that Slack accepts to this URL [default: $ASSAY_WEBHOOK]
    #[arg(long, global = true, value_name = "URL")]
    pub webhook: Option<String>,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run scripts or .yaml data contracts, and stop at the first statement that cannot run
    Run {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,

        /// Which of a contract's servers to check
        #[arg(long, value_name = "NAME")]
        server: Option<String>,

        /// Print the SQL that a contract stands for, and run nothing
        #[arg(long)]
        print: bool,
    },
    /// Describe every column of a table
    Profile {
        /// A file, folder or glob, - for standard input, a name, a table function, or a query
        table: String,

        /// Use constant memory, and estimate where the values are many
        #[arg(long)]
        approximate: bool,
    },
    /// Print a suite of checks that hold on this data
    Suggest {
        /// A table as for profile; or a folder of several, or the schema of an attached source
        table: String,
    },
    /// Find the rows that differ between two tables; exits 1 if any do
    Compare(Compare),
    /// Find every dataset under a lake's root, learn what is normal, and report what is not
    Monitor(Monitor),
    /// Check records over HTTP, and run the monitors that have EVERY
    Serve(Serve),
    /// Be a node of a cluster
    #[command(subcommand)]
    Cluster(Node),
    /// Write the store's history as a page, by default to report.html
    Report,
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Subcommand)]
pub enum Node {
    /// Take plans from clients, and deal their tasks out
    Scheduler {
        /// Whoever can reach it can read what the executors can
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
        listen: String,
    },
    /// Run tasks, one on each thread
    Executor {
        #[arg(long, value_name = "df://HOST:PORT", default_value = "df://127.0.0.1:50050")]
        scheduler: String,

        /// Where clients and other executors fetch its results; port 0 is any that is free
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
        listen: String,
    },
}

#[derive(Debug, clap::Args)]
pub struct Serve {
    /// Scripts or contracts that declare the suites and monitors
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// Any address but this machine's own needs a token in $ASSAY_TOKEN
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    pub listen: String,

    /// Add the accepted records to a .jsonl file, a folder/ or a table; {suite} stands for the suite's name
    #[arg(long, value_name = "TARGET")]
    pub accepted: Option<String>,

    /// The same for the rejected records
    #[arg(long, value_name = "TARGET")]
    pub rejected: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct Monitor {
    /// A folder, or a URL such as s3://bucket/lake/
    pub path: String,

    /// Only the datasets that match, such as 'sales/*'; can be given more than once
    #[arg(long, value_name = "PATTERN")]
    pub include: Vec<String>,

    /// Leave out the datasets that match; can be given more than once
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Vec<String>,

    /// What divides the rows into versions [default: the dates in the paths, or else each run is one]
    #[arg(long, value_name = "EXPRESSION")]
    pub versioned_by: Option<String>,

    /// Take the versions that were last judged as the new normal, and judge nothing
    #[arg(long)]
    pub accept: bool,
}

impl Monitor {
    pub fn sql(&self) -> String {
        let list = |word: &str, patterns: &[String]| match patterns {
            [] => String::new(),
            _ => format!(
                " {word} ({})",
                Vec::from_iter(patterns.iter().map(|pattern| quoted_text(pattern))).join(", ")
            ),
        };
        format!(
            "CREATE OR REPLACE MONITOR lake ON LAKE {}{}{}{};\n{} lake",
            quoted_text(&self.path),
            list("INCLUDE", &self.include),
            list("EXCLUDE", &self.exclude),
            self.versioned_by.as_ref().map_or(String::new(), |version| format!(" VERSIONED BY {version}")),
            if self.accept { "ACCEPT" } else { "RUN" },
        )
    }
}

#[derive(Debug, clap::Args)]
pub struct Compare {
    /// A file, folder or glob, a name, a table function, or a query
    pub left: String,

    /// The same
    pub right: String,

    /// The columns that identify a row [default: all of them]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub key: Vec<String>,

    /// Columns to leave out
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub ignore: Vec<String>,

    /// A difference that counts as none, such as 0.01, 0.5% or '1 second'; for one column, price=0.01
    #[arg(long, value_name = "[COLUMN=]AMOUNT", value_delimiter = ',')]
    pub tolerance: Vec<String>,

    /// Pair columns by their order, not their names
    #[arg(long)]
    pub by_position: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
    Jsonl,
    /// An Arrow IPC stream
    Arrow,
}

impl Format {
    /// `None` for the format that is for people.
    pub fn for_programs(self) -> Option<FileFormat> {
        match self {
            Self::Table => None,
            Self::Csv => Some(FileFormat::Csv),
            Self::Json => Some(FileFormat::Json),
            Self::Arrow => Some(FileFormat::Arrow),
            Self::Jsonl => Some(FileFormat::JsonLines),
        }
    }
}

/// A table from the command line as SQL. A path needs no quotes there.
pub fn table_sql(typed: &str, engine: &Engine) -> String {
    let text = typed.trim();
    let starts_query =
        ["select ", "from ", "with ", "values "].iter().any(|word| text.to_lowercase().starts_with(word));
    let is_call = text.ends_with(')')
        && text
            .split_once('(')
            .is_some_and(|(name, _)| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'));
    match () {
        () if std::path::Path::new(typed).exists() => quoted_text(typed),
        () if starts_query => format!("({})", text.trim_end_matches(';')),
        () if is_call || text.starts_with('\'') && text.ends_with('\'') => text.into(),
        () if engine.knows_table(text) => text.into(),
        () => format!("'{}'", typed.replace('\'', "''")),
    }
}

fn variable(typed: &str) -> Result<(String, String), String> {
    let (name, value) =
        typed.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn threads(typed: &str) -> Result<NonZero<usize>, String> {
    typed
        .parse()
        .ok()
        .filter(|threads: &NonZero<usize>| threads.get() <= 1024)
        .ok_or("write a number from 1 to 1024".into())
}

fn size(typed: &str) -> Result<usize, String> {
    let (number, unit) =
        typed.split_at(typed.find(|character: char| character.is_ascii_alphabetic()).unwrap_or(typed.len()));
    let unit = unit.to_uppercase();
    let (prefix, base) =
        unit.strip_suffix("IB").map_or((unit.trim_end_matches('B'), 1000.0_f64), |prefix| (prefix, 1024.0));
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == prefix);
    let size =
        number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * base.powi(power as i32));
    size.filter(|size| *size >= 1.0)
        .map(|size| size as usize)
        .ok_or("write a size such as 500MB or 2GB".into())
}
