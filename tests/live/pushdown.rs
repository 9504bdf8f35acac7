//! Seeded random filters, aggregates and checks give the same results with pushdown on and off.

use fastrand::Rng;

use super::Servers;
use crate::support::{Session, lines};

const ROWS: usize = 120;

/// Each column with the values that rows and conditions draw from.
const COLUMNS: [(&str, &[&str]); 7] = [
    ("n", &["0", "1", "-1", "2", "7", "100", "2147483647"]),
    (
        "big",
        &["0", "1", "9007199254740992", "9007199254740993", "-9223372036854775807", "9223372036854775807"],
    ),
    ("price", &["0.00", "0.10", "1.00", "1.50", "-2.25", "7.00", "99999999.99"]),
    ("ratio", &["0e0", "0.1e0", "1e0", "1.5e0", "-2.25e0", "1e20"]),
    (
        "word",
        &[
            "'a'", "'A'", "'a '", "'á'", "'b'", "'B'", "''", "' '", "'_z'", "'n/a'", "'ß'", "'ss'", "'😀'",
            "'it''s'", "'7'", "'%'",
        ],
    ),
    ("day", &["'2024-01-31'", "'2024-02-29'", "'1969-12-31'", "'9999-12-31'"]),
    (
        "seen",
        &[
            "'2024-01-31 00:00:00'",
            "'2024-01-31 09:30:00.5'",
            "'1969-12-31 23:59:59'",
            "'2024-02-29 12:00:00'",
        ],
    ),
];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn rows(random: &mut Rng) -> Vec<Vec<&'static str>> {
    let mut value = |values| if random.u8(..6) == 0 { "NULL" } else { pick(random, values) };
    (0..ROWS).map(|_| COLUMNS.iter().map(|(_, values)| value(values)).collect()).collect()
}

fn condition(random: &mut Rng, depth: u32) -> String {
    let (column, values) = COLUMNS[random.usize(..COLUMNS.len())];
    let is_number = !values[0].starts_with('\'');
    // A number also meets those of the other numeric columns.
    let value = |random: &mut Rng| {
        let values = if is_number { COLUMNS[random.usize(..4)].1 } else { values };
        pick(random, values)
    };
    let operator = pick(random, &["=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"]);
    let not = pick(random, &["", "NOT "]);
    match random.u8(..if depth == 0 { 10 } else { 16 }) {
        0 => format!("{column} IS {not}NULL"),
        1 => format!(
            "{column} {not}IN ({}, {}, {}, {})",
            value(random),
            value(random),
            value(random),
            value(random)
        ),
        2 => format!("{column} {not}BETWEEN {} AND {}", value(random), value(random)),
        3 => format!("word {not}LIKE {}", pick(random, &["'a%'", "'_'", "'%s'", "'A'", "'%'"])),
        4 => format!(
            "{} {operator} {}",
            pick(random, &["n", "price", "n + 1", "n * price", "length(word)"]),
            pick(random, &["n", "ratio", "big", "2"])
        ),
        5 => format!("{not}is_missing({column})"),
        6..10 => format!("{column} {operator} {}", value(random)),
        10 | 11 => format!("({} AND {})", condition(random, depth - 1), condition(random, depth - 1)),
        12 | 13 => format!("({} OR {})", condition(random, depth - 1), condition(random, depth - 1)),
        14 => format!("NOT ({})", condition(random, depth - 1)),
        _ => {
            format!("({}) IS {not}{}", condition(random, depth - 1), pick(random, &["TRUE", "FALSE", "NULL"]))
        }
    }
}

fn check(random: &mut Rng) -> String {
    let column = COLUMNS[random.usize(..COLUMNS.len())].0;
    let rule = match random.u8(..9) {
        0 => format!("{} ({column})", pick(random, &["NOT NULL", "NOT MISSING", "UNIQUE", "PRIMARY KEY"])),
        1 => format!("CHECK (count({}{column}) > 5)", pick(random, &["", "DISTINCT "])),
        2 => format!("CHECK ({}({column}) IS NULL)", pick(random, &["min", "max"])),
        3 => format!(
            "CHECK (round({}({}), 3) > 100)",
            pick(random, &["sum", "avg"]),
            pick(random, &["n", "price"])
        ),
        4 => format!("CHECK (count(*) FILTER (WHERE {}) / count(*) < 0.3)", condition(random, 1)),
        _ => format!("CHECK ({})", condition(random, 2)),
    };
    let scope = if random.u8(..3) == 0 { format!(" WHERE {}", condition(random, 1)) } else { String::new() };
    let by = if random.u8(..4) == 0 {
        format!(" BY ({})", pick(random, &["word", "day", "n, word"]))
    } else {
        String::new()
    };
    format!("{rule}{scope}{by}")
}

/// Gives the shares of filters and of checks that went to the source.
fn agree(url: &str, seed: u64) -> (f64, f64) {
    const FILTERS: usize = 80;
    const CHECKS: usize = 48;
    let (session, random) = (Session::new(), &mut Rng::with_seed(seed));
    session.lines(&format!("ATTACH '{url}' AS there; ATTACH '{url}' AS here (NO_PUSHDOWN)"));
    let is_pushed = |sql: &str, words: &[&str]| {
        let plan = session.lines(&format!("EXPLAIN {sql}")).concat();
        plan.split("RemoteScanExec").skip(1).any(|remote| words.iter().any(|word| remote.contains(word)))
    };
    let (mut filters, mut checks) = (0, 0);
    for _ in 0..FILTERS {
        let filter = condition(random, 2);
        let query = |source| format!("SELECT id FROM {source}.t WHERE {filter} ORDER BY id");
        assert_eq!(session.lines(&query("there")), session.lines(&query("here")), "{filter}");
        filters += usize::from(is_pushed(&query("there"), &["WHERE", "$match"]));
    }
    for _ in 0..CHECKS / 4 {
        let declared: Vec<String> = (0..4).map(|at| format!("c{at} {}", check(random))).collect();
        let scope = if random.bool() { format!("WHERE {}", condition(random, 0)) } else { String::new() };
        let suite = |checks: &str| format!("CREATE OR REPLACE SUITE s ON there.t {scope} CHECKS ({checks})");
        session.lines(&suite(&declared.join(", ")));
        let results = |source| {
            let mut rows = session.try_run(&format!("RUN s ON {source}.t")).unwrap().unwrap();
            rows.batches[0] = rows.batches[0].project(&[3, 5, 6, 7, 8, 9, 10, 11, 12, 13, 17]).unwrap();
            lines(&rows)
        };
        let there = results("there");
        assert_eq!(there, results("here"), "{scope} {declared:#?}");
        assert!(!there.iter().any(|row| row.contains("|error|")), "{there:#?}");
        for one in &declared {
            session.lines(&suite(one));
            checks += usize::from(is_pushed("RUN s", &["count("]));
        }
    }
    (filters as f64 / FILTERS as f64, checks as f64 / CHECKS as f64)
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("ASSAY_SEEDS").map_or(1, |count| count.parse().unwrap())
}

fn agree_in_sql(kind: &'static str, definition: &str, least_share: f64) {
    for seed in seeds() {
        let Some(servers) = Servers::new(&[kind]) else { return };
        let row = |(id, row): (usize, &Vec<&str>)| format!("({id}, {})", row.join(", "));
        let values: Vec<String> = rows(&mut Rng::with_seed(seed)).iter().enumerate().map(row).collect();
        servers.run(
            if kind == "odbc" { "postgres" } else { kind },
            &format!("{definition}; INSERT INTO t VALUES {}", values.join(", ")),
        );
        let (filters, checks) = agree(&servers.urls[kind], seed);
        assert!(
            filters >= least_share && checks >= least_share / 2.0,
            "{filters} of filters and {checks} of checks were pushed"
        );
    }
}

const POSTGRES: &str = "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
    CREATE TABLE t (id int, n int, big bigint, price numeric(10,2), ratio float8, word text COLLATE blind, day date, seen timestamp)";

#[test]
fn in_postgres_with_a_collation_blind_to_case_and_accents() {
    agree_in_sql("postgres", POSTGRES, 0.7);
}

#[test]
fn in_mysql_with_a_collation_blind_to_case_accents_and_padding() {
    let table = "CREATE TABLE t (id int PRIMARY KEY, n int, big bigint, price decimal(10,2), ratio double,
        word varchar(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci, day date, seen datetime(6))";
    agree_in_sql("mysql", table, 0.6);
}

#[test]
fn in_sqlite_with_a_collation_blind_to_case() {
    agree_in_sql(
        "sqlite",
        "CREATE TABLE t (id int, n int, big bigint, price numeric, ratio real, word text COLLATE NOCASE, day date, seen datetime)",
        0.3,
    );
}

#[test]
fn through_odbc() {
    agree_in_sql("odbc", POSTGRES, 0.1);
}

#[test]
fn in_mongodb_with_a_collation_blind_to_case_and_accents() {
    for seed in seeds() {
        let Some(servers) = Servers::new(&["mongodb"]) else { return };
        let field = |(&(name, _), &value): (&(&str, _), &&str)| {
            let text = value.trim_matches('\'').replace("''", "'");
            Some(match name {
                // Absent, or null.
                _ if value == "NULL" => return (name.len() % 2 == 0).then(|| format!("\"{name}\": null")),
                "day" => format!("\"day\": {{\"$date\": \"{text}T00:00:00Z\"}}"),
                "seen" => format!("\"seen\": {{\"$date\": \"{}Z\"}}", text.replace(' ', "T")),
                "word" => format!("\"word\": \"{text}\""),
                _ => format!("\"{name}\": {value}"),
            })
        };
        let document = |(id, row): (usize, &Vec<&str>)| {
            format!(
                "{{\"id\": {id}, {}}}",
                COLUMNS.iter().zip(row).filter_map(field).collect::<Vec<_>>().join(", ")
            )
        };
        let documents: Vec<String> =
            rows(&mut Rng::with_seed(seed)).iter().enumerate().map(document).collect();
        servers.run("mongodb", r#"{"create": "t", "collation": {"locale": "en", "strength": 1}}"#);
        servers.run("mongodb", &format!(r#"{{"insert": "t", "documents": [{}]}}"#, documents.join(", ")));
        assert!(agree(&servers.urls["mongodb"], seed).0 > 0.15);
    }
}

#[test]
fn in_salesforce_which_ignores_case() {
    let (servers, session) = (Servers::new(&["salesforce"]).unwrap(), Session::new());
    let url = &servers.urls["salesforce"];
    session.lines(&format!("ATTACH '{url}' AS there; ATTACH '{url}' AS here (NO_PUSHDOWN)"));
    let tests = [
        ("Name", &["'Acme'", "'acme'", "'O''Neil \\ Sons'", "'B'", "''"][..]),
        ("Id", &["'001D000000IRFmaIAH'", "'001D000000IRFma'", "'x'"]),
        ("NumberOfEmployees", &["0", "7", "7.5", "3000000000"]),
        ("Share__c", &["12.5", "0.123456", "100"]),
        ("IsPartner", &["true", "false"]),
        ("Founded__c", &["'2024-02-29'", "'0001-01-01'"]),
        ("CreatedDate", &["'2024-04-16 19:00:00'", "'2024-04-16 18:59:59.5'", "'2024-04-16 19:00:00.5'"]),
    ];
    let random = &mut Rng::with_seed(5);
    let mut test = || {
        let (field, values) = tests[random.usize(..tests.len())];
        match pick(random, &["=", "=", "<>", "<", "<=", ">", ">=", "IS NULL", "IS NOT NULL"]) {
            test if test.starts_with("IS") => format!("{field} {test}"),
            operator => format!("{field} {operator} {}", pick(random, values)),
        }
    };
    for round in 0..90 {
        let filter = [test(), format!("{} AND {}", test(), test()), format!("{} OR {}", test(), test())]
            [round % 3]
            .clone();
        let query = |source| format!("SELECT Id FROM {source}.Account WHERE {filter}");
        assert_eq!(session.lines(&query("there")), session.lines(&query("here")), "{filter}");
    }
    assert!(servers.org.unwrap().state().calls.iter().filter(|call| call.contains("WHERE")).count() > 25);
}
