//! `STOP UNLESS` and `PUBLISH`, through the binary.

use std::time::{Duration, Instant};

use crate::support::{Session, Shell};

#[test]
fn one_false_value_stops_the_gate_quietly() {
    let shell = Shell::new();
    let gate = |false_rows: &str| {
        shell.assay(&["run", "sql/gate.sql", "--no-store", "--var", "share_false=0", "--var", false_rows])
    };
    let stopped = gate("false_rows=1");
    assert_eq!((stopped.code, stopped.stdout.as_str()), (0, ""));
    assert_eq!(stopped.stderr, "stopped: all_true.is_true: 1 of 100 rows fails, such as false\n");
    assert!(shell.files().is_empty());
    assert_eq!(gate("false_rows=0").code, 0);
    let expected: Vec<String> = (1..=100).map(|place| format!("true,1:100:{place}")).collect();
    assert_eq!(shell.read("out/batch.csv").lines().skip(1).collect::<Vec<_>>(), expected);
}

#[test]
fn a_stop_keeps_an_earlier_failure_and_reaches_out_of_an_included_file() {
    let shell = Shell::new();
    shell.write(
        "parts/gate.sql",
        "INCLUDE 'suite.sql'; RUN s; STOP UNLESS (SELECT count(*) FROM range(3)) > 5; SELECT 'inner'",
    );
    shell.write("parts/suite.sql", "CREATE SUITE s ON (SELECT 1 AS n) CHECKS (big CHECK (n > 1))");
    let ran = shell.assay(&[
        "--no-store",
        "-o",
        "runs.csv",
        "-c",
        "INCLUDE 'parts/gate.sql'; COPY (SELECT 1) TO 'after.csv'",
    ]);
    assert_eq!((ran.code, ran.stdout.as_str()), (1, ""), "{ran:?}");
    assert!(ran.stderr.ends_with("stopped: (SELECT count(*) FROM range(3)) > 5 is false\n"), "{ran:?}");
    assert_eq!(shell.files(), ["parts", "runs.csv"]);
}

#[test]
fn a_variable_from_the_command_line_wins() {
    let sql = "SET VARIABLE a = 'own'; SET VARIABLE b = (SELECT max(value) FROM range(8)); SELECT '${a}' AS a, ${b} + 1 AS b";
    assert_eq!(
        Shell::new().assay(&["--format", "csv", "--var", "a=given", "-c", sql]).stdout,
        "a,b\ngiven,8\n"
    );
}

#[test]
fn a_source_that_changes_on_each_read_is_published_as_it_was_checked() {
    let session = Session::with(3, Some(32_000_000));
    session.lines(
        "CREATE SUITE s ON (SELECT value AS id, random() AS x, floor(random() * 500000) AS key, repeat('-', 60) AS padding FROM range(200000)) CHECKS (
           low CHECK (x < 0.9) TOLERATE 20 PERCENT, single UNIQUE (key) TOLERATE 50 PERCENT, high CHECK (x > 0.5) WARN);
         PUBLISH s TO '${dir}/good.parquet' QUARANTINE '${dir}/bad.parquet'",
    );
    let both = "(SELECT id FROM '${dir}/good.parquet' UNION ALL SELECT id FROM '${dir}/bad.parquet')";
    assert_eq!(session.lines(&format!("SELECT count(*), count(DISTINCT id) FROM {both}")), ["200000|200000"]);
    assert_eq!(
        session.lines("SELECT max(x) < 0.9, min(x) < 0.5, count(*) = count(DISTINCT key), count(*) > 100000 FROM '${dir}/good.parquet'"),
        ["true|true|true|true"]
    );
    let unexplained = "SELECT count(*) FROM (SELECT *, count(*) OVER (PARTITION BY key) AS sharing FROM '${dir}/bad.parquet')
        WHERE array_has(failed_checks, 'low') <> (x >= 0.9) OR array_has(failed_checks, 'single') <> (sharing > 1)";
    assert_eq!(session.lines(unexplained), ["0"]);
}

#[test]
fn a_publish_that_is_killed_leaves_the_old_data_or_the_new() {
    const KILLS: u32 = 50;
    for (target, path) in [("'t.parquet'", "t.parquet"), ("'t/' PARTITION BY (part)", "t")] {
        let (shell, session, mut random) = (Shell::new(), Session::new(), fastrand::Rng::with_seed(7));
        let publish = |version: u32| {
            let sql = format!(
                "CREATE SUITE s ON (SELECT value % 4 AS part, {version} AS version FROM range(20000)) CHECKS (known NOT NULL (part));
                 PUBLISH s TO {target} OVERWRITE"
            );
            shell.command("assay").args(["--no-store", "-c", &sql]).spawn().unwrap()
        };
        let (started, mut current, mut replaced) = (Instant::now(), 0, 0);
        assert!(publish(0).wait().unwrap().success());
        let mut usual = started.elapsed();
        for version in 1..=KILLS {
            let mut process = publish(version);
            std::thread::sleep(usual.mul_f64(0.5 + random.f64()).max(Duration::from_millis(1)));
            process.kill().and_then(|()| process.wait()).unwrap();
            let found = session.lines(&format!(
                "SELECT version, count(*) FROM '{}' GROUP BY version",
                shell.0.path().join(path).display()
            ));
            let is_new = found == [format!("{version}|20000")];
            assert!(is_new || found == [format!("{current}|20000")], "{found:?}");
            (current, replaced) = if is_new { (version, replaced + 1) } else { (current, replaced) };
            // Keeps the kills around the moment at which the target changes.
            usual = usual.mul_f64(if is_new { 0.85 } else { 1.15 });
        }
        assert!((1..KILLS).contains(&replaced), "{replaced}");
    }
}

#[test]
fn appends_at_the_same_time_lose_nothing() {
    let shell = Shell::new();
    let append = |writer: u32| {
        let sql = format!(
            "CREATE SUITE s ON (SELECT {writer} AS n) CHECKS (known NOT NULL (n)); PUBLISH s TO 't.parquet' APPEND; PUBLISH s TO 't/' APPEND"
        );
        shell.command("assay").args(["--no-store", "-c", &sql]).spawn().unwrap()
    };
    Vec::from_iter((1..=6).map(append))
        .into_iter()
        .for_each(|mut process| assert!(process.wait().unwrap().success()));
    let ran = shell.assay(&[
        "--format",
        "csv",
        "-c",
        "SELECT (SELECT sum(n) FROM 't.parquet') AS a, (SELECT sum(n) FROM 't/') AS b",
    ]);
    assert_eq!(ran.stdout, "a,b\n21,21\n");
}

#[test]
fn a_quarantine_never_replaces_its_source() {
    let shell = Shell::new();
    let source = shell.write("in.csv", "n\n1\n-1\n");
    let sql = "CREATE SUITE s ON 'in.csv' CHECKS (positive CHECK (n > 0)); PUBLISH s TO 'out.csv' QUARANTINE './in.csv' OVERWRITE";
    assert!(shell.assay(&["-c", sql]).stderr.contains("apart from the source"));
    assert_eq!(std::fs::read_to_string(source).unwrap(), "n\n1\n-1\n");
}
