//! The binary, as a shell sees it.

use crate::support::{Ran, Shell, finish};

const SUITE: &str = "CREATE SUITE s ON 'sql/data/orders.csv' CHECKS";

fn assert_refused(ran: &Ran, message: &str) {
    assert_eq!((ran.code, ran.stdout.as_str()), (2, ""), "{ran:?}");
    assert!(ran.stderr.contains(message), "{}", ran.stderr);
}

#[test]
fn mistakes_get_a_clear_message_and_exit_2() {
    let shell = Shell::new();
    for (arguments, message) in [
        (&["profile", "sql/data/order.csv"][..], "there is no file or folder 'sql/data/order.csv'"),
        (&["-c", "FROM 'sql/data/order.csv'"], "did you mean `orders.csv`?"),
        (&["-c", "FROM read_csv('sql/data/orders.csv', delimeter => ';')"], "did you mean `delimiter`?"),
        (&["-c", "SELECT 1 FORM t"], "syntax error: expected the end of the statement, found t"),
        (&["-c", "SELECT '${day}'"], "the variable `day` is not set"),
        (&["--formt", "csv"], "a similar argument exists: '--format'"),
        (&["-c", "SELECT 1", "--output", "x.xls"], "cannot tell the format of 'x.xls'"),
        (&["-c", "SELECT 1", "--memory-limit", "lots"], "write a size such as"),
        (&["run", "absent.sql"], "cannot read the script 'absent.sql'"),
    ] {
        assert_refused(&shell.assay(arguments), message);
    }
}

#[test]
fn an_error_underlines_its_place() {
    let shell = Shell::new();
    shell.write("a.sql", "-- Zoë\nSELECT 'é', amont\nFROM 'sql/data/orders.csv';\nSELECT 2;");
    let expected = "error: there is no column `amont`\n --> a.sql:2:13\n  |\n2 | SELECT 'é', amont\n  |             ^^^^^\n  |\n  = help: did you mean `amount`?\n";
    assert_refused(&shell.assay(&["run", "a.sql"]), expected);
}

#[test]
fn exit_codes_follow_the_worst_check() {
    let shell = Shell::new();
    for (checks, code) in [
        ("a NOT NULL (id)", 0),
        ("a NOT NULL (amount) WARN", 0),
        ("a NOT NULL (amount)", 1),
        ("a NOT NULL (amount), b NOT NULL (amont) WARN", 2),
    ] {
        let ran = shell.assay(&["-c", &format!("{SUITE} ({checks}); RUN s; SELECT 'went on'")]);
        assert_eq!(ran.code, code, "{checks}");
        assert!(ran.stdout.contains("went on"));
    }
}

#[test]
fn a_script_stops_at_the_first_statement_that_cannot_run() {
    let ran = finish(
        Shell::new().command("assay").args(["--format", "csv"]),
        b"SELECT ';' AS a; SELECT nope; SELECT 3; SELECT 'open",
    );
    assert_eq!((ran.code, ran.stdout.as_str()), (2, "a\n\";\"\n"));
}

#[test]
fn formats_keep_nulls_and_odd_values() {
    let shell = Shell::new();
    let sql = "SELECT NULL::INT AS n, '' AS e, 'a,\"b\"' AS t, 'NaN'::DOUBLE AS f, [1, NULL] AS l, '=1+1' AS x, '-5' AS m";
    let object = r#"{"n":null,"e":"","t":"a,\"b\"","f":"NaN","l":[1,null],"x":"=1+1","m":"-5"}"#;
    let printed = |format: &str, sql: &str| shell.assay(&["--format", format, "-c", sql]).stdout;
    assert_eq!(printed("csv", sql), "n,e,t,f,l,x,m\n,\"\",\"a,\"\"b\"\"\",NaN,\"[1,null]\",'=1+1,-5\n");
    assert_eq!(printed("jsonl", sql), format!("{object}\n"));
    assert_eq!(printed("json", sql), format!("[\n{object}\n]\n"));
    assert_eq!(printed("json", "SELECT 1 WHERE false"), "[]\n");
    assert_eq!(printed("jsonl", "CREATE TABLE t AS SELECT 1; FROM t WHERE false"), "");
    assert_eq!(
        printed("table", "SELECT 'a' || chr(27) || '[2J' AS t, 12 AS n"),
        "t            n\n──────────  ──\na\\u{1b}[2J  12\n"
    );
    shell.assay(&["-c", "COPY (SELECT '=1+1' AS x) TO 'data.csv'"]);
    assert_eq!(shell.read("data.csv"), "x\n=1+1\n");
}

#[test]
fn variables_stay_inside_their_literal_or_name() {
    let script = r#"SELECT '${v}' AS "${v}", ${n} + 1 AS sum, '${env:WHO}' AS who, '$${v}' AS plain FROM (SELECT 1) AS t_${n}"#;
    let shell = Shell::new();
    let ran = finish(
        shell
            .command("assay")
            .args(["--format", "jsonl", "--var", "v=x'; --\"", "--var", "n=-2", "-c", script])
            .env("WHO", "me"),
        b"",
    );
    assert_eq!(
        ran.stdout, "{\"x'; --\\\"\":\"x'; --\\\"\",\"sum\":-1,\"who\":\"me\",\"plain\":\"${v}\"}\n",
        "{}",
        ran.stderr
    );
    assert_refused(
        &shell.assay(&["--var", "c=1 AS a, 2", "-c", "SELECT ${c}"]),
        "there is no column `1 AS a, 2`",
    );
}

#[test]
fn output_takes_the_last_result_or_every_run() {
    let shell = Shell::new();
    let ran = shell.assay(&[
        "-o",
        "out/runs.parquet",
        "-c",
        &format!("{SUITE} (a NOT NULL (amount)); RUN s; SELECT 'shown'; RUN s"),
    ]);
    assert!(ran.code == 1 && ran.stdout.contains("shown") && ran.stderr.contains("1 failed"), "{ran:?}");
    shell.assay(&[
        "-o",
        "last.csv",
        "-c",
        "SELECT 1; SELECT count(DISTINCT run_id) AS runs, sum(metric) AS rows FROM 'out/runs.parquet'",
    ]);
    assert_eq!(shell.read("last.csv"), "runs,rows\n2,4.0\n");
    assert_eq!(shell.assay(&["-o", "last.csv", "-c", "SELECT 1; CREATE TABLE t AS FROM nope"]).code, 2);
    assert_eq!(
        (shell.read("last.csv").as_str(), shell.files()),
        ("runs,rows\n2,4.0\n", vec![".assay".into(), "last.csv".into(), "out".into()])
    );
}

#[test]
fn standard_input_is_a_table_in_any_format() {
    let shell = Shell::new();
    let query = "SELECT count(*) AS n FROM '-'";
    shell.assay(&["-c", "COPY 'sql/data/orders.csv' TO 'o.parquet'; COPY 'o.parquet' TO 'o.json'"]);
    for input in ["cat sql/data/orders.csv", "gzip -c sql/data/orders.csv", "cat o.parquet", "cat o.json"] {
        assert_eq!(
            shell.bash(&format!("{input} | assay --format csv -c \"{query}; {query}\"")).stdout,
            "n\n500\nn\n500\n",
            "{input}"
        );
    }
}

#[test]
fn a_profile_fits_100_columns() {
    let shell = Shell::new();
    shell.write(
        "long.csv",
        format!("{},b\n{},1\n日本語{},2\n", "name ".repeat(30), "word ".repeat(50), "語".repeat(80)),
    );
    for table in [
        "sql/data/customers.csv",
        "long.csv",
        "SELECT amount * 1e9 AS a, placed_at FROM 'sql/data/orders.csv'",
    ] {
        let ran = shell.assay(&["profile", table]);
        assert!(ran.code == 0 && ran.stdout.contains("distinct"), "{ran:?}");
        assert!(
            ran.stdout.lines().all(|line| unicode_width::UnicodeWidthStr::width(line) <= 100),
            "{}",
            ran.stdout
        );
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_hides_no_failure() {
    let script = format!(
        "set -o pipefail; assay --format csv -c \"FROM range(100000000); {SUITE} (a NOT NULL (amount)); RUN s\" | head -1"
    );
    let ran = Shell::new().bash(&script);
    assert_eq!((ran.code, ran.stdout.as_str(), ran.stderr.as_str()), (1, "value\n", ""));
}

#[test]
fn a_full_disk_leaves_the_old_file() {
    let shell = Shell::new();
    for name in ["old.csv", "old.parquet"] {
        shell.write(name, "old");
        // Past this limit a write fails, as it does on a full disk.
        let ran = shell.bash(&format!(
            "trap '' XFSZ; ulimit -f 64; assay -c \"COPY (FROM range(1000000)) TO '{name}'\""
        ));
        assert_refused(&ran, "cannot write");
        assert_eq!(shell.read(name), "old");
    }
    assert_eq!(shell.files(), ["old.csv", "old.parquet"]);
    let spill = "trap '' XFSZ; ulimit -f 64; TMPDIR=. assay --memory-limit 16MB profile 'SELECT random() AS x FROM range(3000000)'";
    assert_refused(&shell.bash(spill), "cannot spill to");
    assert_eq!(shell.files(), ["old.csv", "old.parquet"]);
}

#[test]
fn an_export_that_is_ended_leaves_the_old_file() {
    for signal in ["INT", "TERM", "KILL"] {
        let shell = Shell::new();
        shell.write("old.csv", "old");
        let mut child = shell
            .command("assay")
            .args(["-c", "COPY (FROM range(10000000000)) TO 'old.csv'"])
            .spawn()
            .unwrap();
        while shell.files().len() < 2 {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        shell.bash(&format!("kill -{signal} {}", child.id()));
        assert_eq!(child.wait().unwrap().code(), (signal != "KILL").then_some(130));
        assert_eq!(shell.read("old.csv"), "old");
        // Nothing can tidy up after a kill, but what it leaves is hidden from readers.
        assert!(
            shell
                .files()
                .iter()
                .all(|name| name == "old.csv" || signal == "KILL" && name.starts_with(".assay-"))
        );
    }
}

#[test]
fn compare_sums_up_and_writes_every_difference() {
    let shell = Shell::new();
    shell.write("a.csv", "id,name,price,old\n1,Ada,1,x\n2,Bo,2,x\n3,Cy,3,x\n4,Di,4,x\n");
    shell.write("b.csv", "id,name,price\n5,Ed,5\n3,Cy ,3.5\n2,Bo,2.01\n1,Ada,1.0\n");
    let compare = |more: &[&str]| {
        shell.assay(
            &[
                &["compare", "a.csv", "b.csv", "--key", "id", "--ignore", "old", "--tolerance", "price=0.01"],
                more,
            ]
            .concat(),
        )
    };
    let summary = "\
left rows   4
right rows  4
equal       2  40%
changed     1  20%
only left   1  20%
only right  1  20%

column  changes  of pairs
──────  ───────  ────────
name          1     33.3%
price         1     33.3%

schema
  old is only on the left, and is ignored
  price is BIGINT on the left and DOUBLE on the right

example     id
──────────  ──  ───────────────────────────────────
changed     3   name: Cy → 'Cy '   price: 3.0 → 3.5
only_left   4
only_right  5
";
    for ran in [compare(&[]), compare(&["--output", "out.jsonl"])] {
        assert_eq!((ran.code, ran.stdout.as_str()), (1, summary), "{}", ran.stderr);
    }
    let printed = compare(&["--format", "jsonl"]);
    assert_eq!((printed.code, printed.stdout.lines().count()), (1, 3));
    assert_eq!(shell.read("out.jsonl"), printed.stdout);
    let same = shell.assay(&["compare", "a.csv", "FROM 'a.csv' ORDER BY id DESC"]);
    assert!(same.code == 0 && same.stdout.ends_with("No rows differ.\n"), "{same:?}");
    assert_refused(
        &shell.assay(&["compare", "a.csv", "b.csv", "--key", "id"]),
        "the column `old` is only on the left",
    );
}

#[test]
fn output_never_replaces_what_is_read_or_was_edited() {
    let shell = Shell::new();
    shell.write("t.csv", "n\n1\n");
    shell.write("checks.sql", "-- mine");
    for arguments in [["profile", "t.csv", "-o", "./t.csv"], ["suggest", "t.csv", "-o", "checks.sql"]] {
        assert_eq!(shell.assay(&arguments).code, 2);
    }
    assert_eq!([shell.read("t.csv"), shell.read("checks.sql")], ["n\n1\n", "-- mine"]);
    shell.write("folder/theirs.parquet", "PAR1");
    let ran = shell.assay(&["-c", "CREATE PROBE p EXPORT ROWS (SELECT 1 AS n) INTO 'folder/'; RUN p"]);
    assert!(ran.code == 2 && shell.read("folder/theirs.parquet") == "PAR1", "{ran:?}");
}

#[test]
fn a_script_that_runs_none_of_its_checks_does_not_pass() {
    let shell = Shell::new();
    shell.write("checks.sql", "CREATE SUITE s ON 'sql/data/orders.csv' CHECKS (a CHECK (false))");
    let ran = shell.assay(&["run", "checks.sql"]);
    assert!(ran.code == 2 && ran.stderr.contains("RUN ALL"), "{ran:?}");
}
