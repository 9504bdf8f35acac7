//! The store, in a folder and on S3, and files on S3.

use std::process::Child;

use crate::support::{Ran, Shell, finish};

const SUITE: &str = "CREATE SUITE s ON (SELECT 1 AS n) CHECKS (a NOT NULL (n), b CHECK (n > 0));";
const COUNTS: &str = "SELECT count(*) AS n, count(DISTINCT run_id) AS runs FROM assay.results";

/// A shell whose commands can reach the S3 server, and a new folder there.
pub fn on_s3() -> Option<(Shell, String)> {
    crate::live::server("s3").map(|_| (Shell::new(), format!("s3://test/{}", fastrand::u64(..))))
}

fn start(shell: &Shell, store: &str, sql: &str) -> Child {
    shell
        .command("assay")
        .args(["--store", store, "-c", sql])
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap()
}

pub fn query(shell: &Shell, store: &str, sql: &str) -> String {
    let Ran { code, stdout, stderr } = shell.assay(&["--format", "csv", "--store", store, "-c", sql]);
    assert!(code < 2, "{stderr}");
    stdout.split_once('\n').unwrap_or_default().1.trim_end().into()
}

fn record_from_eight_processes(shell: &Shell, store: &str) {
    let mut writers: Vec<Child> =
        (0..8).map(|_| start(shell, store, &format!("{SUITE} {}", "RUN s;".repeat(25)))).collect();
    let mut seen = 0;
    // Meanwhile a reader sees each run once, and never fewer than it saw before.
    while writers.iter_mut().any(|writer| writer.try_wait().unwrap().is_none()) {
        let counts: Vec<u32> =
            query(shell, store, COUNTS).split(',').map(|count| count.parse().unwrap()).collect();
        assert!(counts[0] == 2 * counts[1] && counts[1] >= seen, "{counts:?} after {seen}");
        seen = counts[1];
    }
    assert!(writers.iter_mut().all(|writer| writer.wait().unwrap().success()));
    assert_eq!(query(shell, store, COUNTS), "400,200");
    let files =
        format!("SELECT count(DISTINCT _file) < 100 FROM read_parquet('{store}/results/', origin => true)");
    assert_eq!(query(shell, store, &files), "true");
}

#[test]
fn eight_processes_record_at_once() {
    record_from_eight_processes(&Shell::new(), "store");
}

#[test]
fn eight_processes_record_at_once_on_s3() {
    on_s3().into_iter().for_each(|(shell, folder)| record_from_eight_processes(&shell, &folder));
}

#[test]
fn a_merge_that_was_killed_before_it_tidied_up_counts_no_run_twice() {
    let shell = Shell::new();
    query(&shell, "store", &format!("{SUITE} {}", "RUN s;".repeat(47)));
    shell.bash("cp -r store/results before");
    query(&shell, "store", &format!("{SUITE} RUN s"));
    assert_eq!(
        shell
            .bash("ls store/results; cp before/* store/results; echo cut > store/results/.assay-1.tmp")
            .stdout,
        "merged-00000001.parquet\n"
    );
    assert_eq!(query(&shell, "store", COUNTS), "96,48");
    query(&shell, "store", &format!("{SUITE} RUN s"));
    assert_eq!(query(&shell, "store", "SELECT count(*) FROM 'store/results/*.parquet'"), "98");
}

#[test]
fn other_tools_read_it_and_find_no_card_number() {
    let shell = Shell::new();
    let sql = "CREATE SUITE s ON (SELECT '078-05-1120' AS ssn, 'no. 4111 1111 1111 1111.' AS card, 4111111111111111 AS n) CHECKS (
        a CHECK (card = '') BY (ssn), b CHECK (max(n) < 0)); RUN s";
    assert_eq!(shell.assay(&["-c", sql]).code, 1);
    assert_eq!(
        query(&shell, ".assay", "SELECT group_key, metric, message FROM assay.results"),
        "***-**-1120,1.0,\"1 of 1 row fails, such as 'no. **** **** **** 1111.'\"\n,,\"max(n) is ************1111, which fails max(n) < 0\""
    );
    if let Ok(python) = std::env::var("ASSAY_PYTHON") {
        let read = "import duckdb; print(duckdb.sql(\"SELECT check_name, status, total FROM '.assay/results/*.parquet'\").fetchall())";
        assert_eq!(
            finish(shell.command(&python).args(["-c", read]), b"").stdout,
            "[('a', 'fail', 1.0), ('b', 'fail', 1.0)]\n"
        );
    }
}

#[test]
fn a_store_that_cannot_be_used_is_an_error_but_the_results_are_shown() {
    let shell = Shell::new();
    shell.write("newer/format.json", r#"{"format": 2}"#);
    shell.write("file", "");
    for (store, cause) in [
        ("newer", "it has format 2, which needs a newer assay"),
        ("file", "cannot record the results in the store 'file'"),
    ] {
        let ran = shell.assay(&["--store", store, "-c", &format!("{SUITE} RUN s")]);
        assert!(ran.code == 2 && ran.stderr.contains(cause) && ran.stdout.contains("2 passed"), "{ran:?}");
    }
    assert_eq!(shell.bash("ls newer").stdout, "format.json\n");
}

#[test]
fn files_and_folders_on_s3_are_written_and_read() {
    let Some((shell, folder)) = on_s3() else { return };
    let run = |sql: &str| query(&shell, "store", &sql.replace('~', &folder));
    run("COPY 'sql/data/orders.csv' TO '~/orders.csv'; COPY (FROM range(3000000)) TO '~/long.parquet';
         CREATE SUITE s ON (SELECT value AS n, value % 1100 AS part FROM range(2200)) CHECKS (a NOT NULL (n)); PUBLISH s TO '~/parts/' PARTITION BY (part)");
    assert_eq!(run("SELECT count(*) FROM compare('~/orders.csv', 'sql/data/orders.csv')"), "0");
    assert_eq!(run("SELECT sum(value) FROM '~/long.parquet'"), "4499998500000");
    assert_eq!(run("SELECT count(*), count(DISTINCT part), sum(n) FROM '~/parts'"), "2200,1100,2418900");
    assert_eq!(run("SELECT count(*) FROM '~/parts/part=10?'"), "20");
    run(
        "CREATE SUITE s ON (SELECT 5 AS n) CHECKS (a NOT NULL (n)); PUBLISH s TO '~/parts/' OVERWRITE; PUBLISH s TO '~/parts/' APPEND",
    );
    assert_eq!(run("SELECT sum(n) FROM '~/parts/'"), "10");
    for (sql, cause) in [
        ("FROM '~/absent'", "no file is there"),
        (
            "CREATE SUITE s ON (SELECT 5 AS n) CHECKS (a NOT NULL (n)); PUBLISH s TO '~/orders.csv'",
            "there already",
        ),
    ] {
        let ran = shell.assay(&["-c", &sql.replace('~', &folder)]);
        assert!(ran.code == 2 && ran.stderr.contains(cause), "{ran:?}");
    }
}
