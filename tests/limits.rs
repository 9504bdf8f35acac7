//! Damaged files, input past each limit, and input just within them.

use crate::support::Session;

#[test]
fn input_past_a_limit_is_refused() {
    let session = Session::new();
    let names = |count: usize| (0..count).map(|at| format!("c{at}")).collect::<Vec<_>>();
    let long = "x".repeat(65 << 20);
    for (name, content, message) in [
        ("wide.csv", names(20_001).join(","), "20001 columns, and the limit is 20000"),
        (
            "wide.json",
            format!("{{\"{}\":1}}", names(20_001).join("\":1,\"")),
            "more than 20000 different keys",
        ),
        (
            "deep.json",
            format!("{{\"a\":{}1{}}}", "[".repeat(100_000), "]".repeat(100_000)),
            "line 1: the value nests more than 64 levels deep",
        ),
        (
            "long.csv",
            format!("a,b\n1,2\n3,4\n5,\"{long}\"\n"),
            "line 4: the record is longer than the limit of 64 MB",
        ),
        (
            "long.json",
            format!("{{\"a\":1}}\n{{\"a\":\"{long}\"}}"),
            "line 2: the record is longer than the limit of 64 MB",
        ),
    ] {
        session.write(name, content);
        let error = session.error(&format!("FROM '${{dir}}/{name}'"));
        assert!(error.contains(message) && error.contains(name), "{error}");
    }
    for (sql, message) in [
        (
            format!("SELECT {}1{}", "(".repeat(100_000), ")".repeat(100_000)),
            "nests more than 100 levels deep",
        ),
        (format!("SELECT 1{}", " + 1".repeat(100_000)), "longer than the limit of 5000 tokens"),
        (format!("SELECT 1, 2{}", " UNION ALL SELECT 1, 2".repeat(10_000)), "longer than the limit"),
        (
            "CREATE VIEW v AS SELECT 1; CREATE OR REPLACE VIEW v AS FROM v; FROM v".into(),
            "does one refer to itself?",
        ),
    ] {
        let error = session.error(&sql);
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn input_within_the_limits_runs() {
    let session = Session::new();
    assert_eq!(session.lines(&format!("SELECT {}1{}", "(".repeat(95), ")".repeat(95))), ["1"]);
    let alternatives: Vec<String> = (0..300).map(|at| format!("value * 2 = {at}")).collect();
    assert_eq!(
        session.lines(&format!("SELECT count(*) FROM range(1000) WHERE {}", alternatives.join(" OR "))),
        ["150"]
    );
    let list: Vec<String> = (0..20_000).map(|at| at.to_string()).collect();
    assert_eq!(
        session.lines(&format!("SELECT count(*) FROM range(30000) WHERE value IN ({})", list.join(","))),
        ["20000"]
    );
    session.write("deep.json", format!("{}1{}", "{\"a\":".repeat(60), "}".repeat(60)));
    assert_eq!(session.lines("SELECT length(column_name), max FROM profile('${dir}/deep.json')"), ["119|1"]);
}

#[test]
fn two_thousand_columns_and_checks() {
    let session = Session::new();
    let line = |cell: &dyn Fn(usize) -> String| (0..2000).map(cell).collect::<Vec<_>>().join(",");
    let rows: String = (0..20).map(|row| line(&|column| (row + column).to_string()) + "\n").collect();
    session.write("wide.csv", format!("{}\n{rows}", line(&|column| format!("c{column}"))));
    assert_eq!(
        session.lines("SELECT count(*), sum(distinct_count) FROM profile('${dir}/wide.csv')"),
        ["2000|40000"]
    );
    session.lines(&format!(
        "CREATE SUITE s ON '${{dir}}/wide.csv' CHECKS ({})",
        line(&|column| format!("k{column} CHECK (c{column} < 2010)"))
    ));
    let statuses = session.lines("RUN s");
    assert_eq!((statuses.len(), statuses.iter().filter(|row| row.contains("|fail|")).count()), (2000, 9));
}

#[test]
fn a_damaged_parquet_file_is_an_error_that_names_it() {
    let session = Session::new();
    session.lines("COPY (SELECT value, 'text ' || value AS t FROM range(3000)) TO '${dir}/whole.parquet'");
    let whole = std::fs::read(session.folder.path().join("whole.parquet")).unwrap();
    let mut zeroed = whole.clone();
    zeroed[4..400].fill(0);
    let cut_in_the_middle = [&whole[..1000], &whole[whole.len() / 2..]].concat();
    for bytes in
        [&whole[..whole.len() - 1], &whole[..whole.len() / 2], &whole[..3], &[], &zeroed, &cut_in_the_middle]
    {
        session.write("parts/bad.parquet", bytes);
        session.write("parts/good.parquet", &whole);
        let error = session.error("COPY (FROM profile('${dir}/parts')) TO '${dir}/out/profile.parquet'");
        assert!(error.contains("cannot read") && error.contains("bad.parquet"), "{error}");
        assert_eq!(std::fs::read_dir(session.folder.path().join("out")).map_or(0, Iterator::count), 0);
    }
    // A check that does not need the damaged column still runs.
    session.write("parts/bad.parquet", zeroed);
    let results = session.lines("CREATE SUITE s ON '${dir}/parts' CHECKS (a CHECK (value >= 0), b CHECK (t <> ''), c UNIQUE (t) WARN); RUN s");
    let verdicts: Vec<String> = results
        .iter()
        .map(|row| row.split('|').collect::<Vec<_>>())
        .map(|cells| format!("{} {}", cells[3], cells[7]))
        .collect();
    assert_eq!(verdicts, ["a error", "c warn", "b pass"]);
}

#[test]
fn profiles_and_keys_stay_exact_past_the_memory_limit() {
    let sql =
        "CREATE VIEW t AS SELECT value % 400000 AS n, md5((value % 500000)::TEXT) AS text FROM range(600000);
        CREATE SUITE s ON t CHECKS (by_text UNIQUE (text));";
    let session = Session::with(2, Some(16_000_000));
    session.lines(sql);
    assert_eq!(
        session.lines("SELECT distinct_count, unique_count, median FROM profile(t)"),
        ["400000|200000|149999.5", "500000|400000|NULL"]
    );
    assert!(session.lines("RUN s")[0].contains("|fail|200000.0|600000.0|"));
}
