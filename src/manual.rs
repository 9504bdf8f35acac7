//! Help on statements and functions, and the function reference, which is made from the code.

use assay_udfs::FunctionDoc;

use crate::engine::{Engine, RECORD_DESCRIPTOR, TABLE_FUNCTIONS};
use crate::error::{Error, did_you_mean};
use crate::report::wrap;

const HELP_WIDTH: usize = 96;

/// Each statement and table function: the words that find it, its syntax, and what it does.
const TOPICS: [(&[&str], &str, &str); 29] = [
    (
        &["select", "from", "with"],
        "SELECT ... FROM table [WHERE ...] [GROUP BY ...] [ORDER BY ...] [LIMIT n]",
        "A query. A table is a name, a quoted path, glob or folder, a table function or a subquery. `FROM 'orders.csv'` is a whole query.",
    ),
    (
        &[
            "create suite",
            "suite",
            "check",
            "checks",
            "create",
            "unique",
            "primary key",
            "foreign key",
            "not null",
            "not missing",
            "columns",
            "tolerate",
            "warn",
        ],
        "CREATE [OR REPLACE] SUITE name [ON table] [WHERE condition] [ALLOW EMPTY] CHECKS (\n  \
           name rule [WHERE condition] [BY (columns)] [TOLERATE n [PERCENT]] [WARN], ...,\n  LIKE other_suite\n)\n\n\
         rule: CHECK (condition) | NOT NULL (columns) | NOT MISSING (columns) | UNIQUE (columns)\n    \
           | PRIMARY KEY (columns) | FOREIGN KEY (columns) REFERENCES table (columns)\n    \
           | COLUMNS (name [type], ...) [ONLY]",
        "Declares checks. A row fails when its condition is false; NULL counts as unknown. A condition with aggregates judges the table, or each group of BY.",
    ),
    (
        &["run"],
        "RUN name, ... [ON table]\nRUN ALL",
        "Runs suites, probes and monitors, gives one row for each check, failures first, and adds those to assay.results.",
    ),
    (
        &["create probe", "probe"],
        "CREATE [OR REPLACE] PROBE name [CODE 'code']\n    SINGLE METRIC table [DEFAULT n]\n  | DOUBLE METRICS total [DEFAULT n], metric [DEFAULT n]\n  \
         | TABULAR METRICS table [DEFAULT n]\n  | RECORDS COMPARISON left, right [KEY (columns)]\n  | COPY ROWS ON source $$ statement $$\n  \
         | EXPORT ROWS table INTO target",
        "Declares a measurement. The aliases metric, total_elements and quality_check_code say which column is which.",
    ),
    (
        &["create indicator", "indicator", "score"],
        "CREATE [OR REPLACE] INDICATOR 'code' SCORE strategy [WARN BELOW n] [FAIL BELOW n]\n\n\
         strategy: error_percentage | percentage_deviation | minimum(expected => e, lowest => l)\n    \
         | maximum(expected => e, highest => h) | distance(expected => e, lowest => l, highest => h)\n    | an expression of metric and total",
        "Scores the probe with that code from 0 to 100, and judges the score.",
    ),
    (
        &["create monitor", "monitor", "versioned by", "metrics"],
        "CREATE [OR REPLACE] MONITOR name ON table | LAKE 'root' [INCLUDE ('pattern', ...)] [EXCLUDE ('pattern', ...)]\n  \
         [VERSIONED BY expression] [CONSISTENT WITH table] [EVERY 'interval']\n  \
         [METRICS (metric[(column)] | name AS aggregate  [MIN n] [MAX n] [DRIFT percent] | OFF, ...)]",
        "Declares a monitor, which learns what is normal for a dataset, and judges each new version by that.",
    ),
    (
        &["accept"],
        "ACCEPT monitor [ON 'pattern', ...]",
        "Makes the latest version that was judged the new normal. In a lake, patterns choose the datasets.",
    ),
    (
        &["drift"],
        "drift(before, after)",
        "For each column, how far two tables' values lie apart: PSI, Jensen-Shannon, Kolmogorov-Smirnov and Wasserstein.",
    ),
    (
        &["stop", "stop unless"],
        "STOP UNLESS name, ... [ON table]\nSTOP UNLESS (condition)",
        "Ends the script quietly on a failure, or on false or NULL.",
    ),
    (
        &["publish", "quarantine"],
        "PUBLISH suite [ON table] TO target [OVERWRITE | APPEND] [QUARANTINE target [OVERWRITE | APPEND]]\n\n\
         target: 'file' | 'folder/' [PARTITION BY (columns)] | source.table",
        "Checks the rows, and writes just those unless a check fails. Failing rows go to the quarantine.",
    ),
    (
        &["set variable", "variable"],
        "SET VARIABLE name = expression",
        "Gives ${name} a value, unless --var does.",
    ),
    (&["include"], "INCLUDE 'file.sql'", "Runs another script in place."),
    (
        &["create macro", "macro"],
        "CREATE [OR REPLACE] MACRO name(a, b := default) AS expression\nCREATE [OR REPLACE] MACRO name(a, b := default) AS TABLE query",
        "Declares a function that stands for its body.",
    ),
    (
        &[RECORD_DESCRIPTOR],
        "record_descriptor() OVER (PARTITION BY columns [ORDER BY columns])",
        "The text group_id:group_size:position, each from 1.",
    ),
    (
        &["explain"],
        "EXPLAIN RUN suite\nEXPLAIN [ANALYZE] query",
        "Shows the plan. The checks of a suite share one scan.",
    ),
    (
        &["copy"],
        "COPY table TO 'path' [(FORMAT name)]",
        "Writes a file: parquet, csv, tsv, json or jsonl, by its extension. It appears whole or not at all.",
    ),
    (
        &["attach", "detach"],
        "ATTACH [OR REPLACE] 'url' AS name [(READ_WRITE, NO_PUSHDOWN)]\nDETACH name",
        "Makes a live source's tables available as name.schema.table, or name.table. The URL begins with postgres://, mysql://, sqlite:, mongodb://, salesforce://, odbc: or jdbc:.",
    ),
    (
        &["query", "pipeline"],
        "query(source, $$ SQL or SOQL $$ [, params => [...]])\npipeline(source, 'collection', $$ [ stages ] $$ [, params => [...]])",
        "The result of a query in the source's own language, which may only read. Each ? takes one of the params.",
    ),
    (&["describe"], "DESCRIBE table", "Lists the columns and their types."),
    (
        &["show"],
        "SHOW TABLES | SUITES | CHECKS | PROBES | INDICATORS | MONITORS | MACROS | CONNECTIONS",
        "Lists what has been declared.",
    ),
    (
        &["create view", "create table", "view", "table", "insert"],
        "CREATE [OR REPLACE] VIEW name AS query\nCREATE [OR REPLACE] TABLE name AS query\nINSERT INTO name query",
        "A view reads its files again for each use. A table holds its rows in memory until assay ends.",
    ),
    (
        &["drop"],
        "DROP SUITE | PROBE | INDICATOR | MONITOR | MACRO | VIEW | TABLE [IF EXISTS] name",
        "Forgets a declaration.",
    ),
    (
        &["set", "placeholders"],
        "SET placeholders = ['NA', '?']",
        "Sets the words that count as missing, besides NULL, NaN and blank text.",
    ),
    (
        &["profile"],
        "profile(table [, approximate => false, top => 5, placeholders => [...]])",
        "A table with one row for each column: counts, spread, lengths, patterns, common values and a histogram.",
    ),
    (
        &["compare"],
        "compare(left, right [, key => ['a', 'b'], ignore => [...], tolerance => 0.01, by_position => false])",
        "The rows that differ, in key order: the key, `diff` and the list `changes`. A tolerance is a number, a percentage such as '0.5%' or an interval, or those by column: {price: 0.01}.",
    ),
    (
        &["match_records"],
        "match_records(table, fields => ['a', 'b'] [, block_by => [...], threshold => 0.5, weights => {a: 2}])",
        "The rows with `match_group`, which duplicates share; `match_score`; and `is_master`, which one row of each group is.",
    ),
    (
        &["failed_rows", "passed_rows"],
        "failed_rows(suite [, origin => false])\npassed_rows(suite [, origin => false])",
        "The rows that fail any of a suite's row checks, with the list `failed_checks`; or those that fail none. `origin` adds `_file` and `_line`.",
    ),
    (
        &["read_csv", "read_xlsx"],
        "read_csv('path' [, delimiter, quote, escape, encoding, bad_rows => 'collect', ...])\nread_xlsx('path' [, sheet, ...])\n\n\
         both: header, skip, trim, decimal, day_first, nulls => [...], text => [...], all_text, origin",
        "Reads files with options, each as name => value. Without them, a quoted path does the same.",
    ),
    (
        &["read_json", "read_parquet", "read_arrow"],
        "read_json('path' [, encoding, day_first, nulls => [...], text => [...], all_text, origin])\nread_parquet('path' [, origin])\nread_arrow('path' [, origin])",
        "Reads files of that format, whatever their extension. The path may be a list of paths.",
    ),
];

/// Help on a statement or a function, as plain text.
pub fn help(engine: &Engine, topic: &str) -> Result<String, Error> {
    let topic =
        topic.trim_end_matches(['(', ')']).split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    let paragraphs = |text: &str| {
        text.trim().lines().flat_map(|line| wrap(line, HELP_WIDTH)).collect::<Vec<_>>().join("\n")
    };
    if let Some((_, syntax, description)) = TOPICS.iter().find(|(words, ..)| words.contains(&topic.as_str()))
    {
        return Ok(format!("{syntax}\n\n{}\n", paragraphs(description)));
    }
    let functions = engine.functions();
    match functions.iter().find(|(name, _)| *name == topic) {
        Some((_, Some(doc))) => {
            let arguments: String = doc
                .arguments
                .iter()
                .flatten()
                .map(|(name, about)| paragraphs(&format!("{name}: {about}")) + "\n")
                .collect();
            let example =
                doc.sql_example.as_deref().unwrap_or_default().replace("```sql", "").replace("```", "");
            let parts =
                [doc.syntax_example.trim(), &paragraphs(&doc.description), arguments.trim(), example.trim()];
            Ok(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n")
        }
        Some((name, None)) => Ok(format!("`{name}` is a function with no description.\n")),
        None => {
            let known = TOPICS
                .iter()
                .flat_map(|(words, ..)| words.iter().copied())
                .chain(functions.iter().map(|(name, _)| name.as_str()));
            let near = did_you_mean(&topic, known).map_or(String::new(), |near| format!("; {near}"));
            Err(Error::new(format!("there is no help on `{topic}`{near}")))
        }
    }
}

/// The topics that are particular to assay, as plain text.
pub fn contents() -> String {
    let list = |title: &str, names: Vec<&str>| {
        format!("{title}\n  {}\n", wrap(&names.join(", "), HELP_WIDTH).join("\n  "))
    };
    let statements = TOPICS.iter().map(|(words, ..)| words[0]).filter(|word| !TABLE_FUNCTIONS.contains(word));
    [
        list("Statements", statements.collect()),
        list("Table functions", TABLE_FUNCTIONS.to_vec()),
        list("Metrics", assay_udfs::aggregate_docs().map(|doc| doc.name).collect()),
        list("Over a series", vec![assay_udfs::series::DOC.name]),
        list("Tests", assay_udfs::scalar_docs().map(|doc| doc.name).collect()),
    ]
    .concat()
}

/// The text of `docs/functions.md`.
pub fn function_reference() -> String {
    let entry = |doc: &FunctionDoc| {
        let (name, syntax, query, result) = (doc.name, doc.syntax(), doc.example_query(), doc.example.1);
        format!(
            "\n### {name}\n\n`{syntax}`\n\n{}\n\n```sql\n{query}\n-- {result}\n```\n",
            wrap(doc.description, 110).join("\n")
        )
    };
    format!(
        "# Functions\n\n\
         <!-- Made from the code. To write it again: ASSAY_UPDATE=1 tests/run -->\n\n\
         These come on top of [DataFusion's own](https://datafusion.apache.org/user-guide/sql/), which keep their meaning:\n\
         `min`, `max`, `mean`, `stddev` and `median` among them. In the REPL, `.help NAME` describes any of either.\n\n\
         Options are constants. Give them in order, or by name: `date_count(x, mask => 'dd.MM.yyyy')`. NULL values are\n\
         left out unless an entry says otherwise. A function of text takes any other value as its spelling.\n\n\
         The locales are {}.\n\n\
         ## Metrics\n\nEach is an aggregate, for `GROUP BY`, `FILTER`, windows and checks.\n{}\n## Tests and patterns\n{}",
        wrap(&assay_udfs::formats::Locale::tags().join(", "), 94).join("\n"),
        assay_udfs::aggregate_docs().map(entry).collect::<String>(),
        assay_udfs::scalar_docs().map(entry).collect::<String>(),
    )
}
