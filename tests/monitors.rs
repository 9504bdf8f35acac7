//! Monitors on files: discovery, reading only what is new, arrival, and what the store keeps.

use std::time::{Duration, SystemTime};

use jiff::ToSpan;

use crate::store::query;
use crate::support::{Ran, Shell};

/// A day's CSV file. `quirk` makes its rows others.
fn orders(rows: u64, quirk: u64) -> String {
    let mut random = fastrand::Rng::with_seed(quirk);
    let row = |id| {
        format!(
            "{},{},{:.2}\n",
            quirk * 10_000 + id,
            ["web", "app"][random.usize(..2)],
            20.0 + 10.0 * random.f64()
        )
    };
    "id,channel,amount\n".to_owned() + &(0..rows).map(row).collect::<String>()
}

fn day(ago: i64) -> String {
    (jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date() - ago.days()).to_string()
}

fn set_age(path: std::path::PathBuf, hours: u64) {
    let file = std::fs::File::options().write(true).open(path).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
}

fn monitor(shell: &Shell, store: &str) -> Ran {
    shell.assay(&["monitor", "lake", "--store", store, "-o", &format!("{store}.parquet")])
}

fn findings(shell: &Shell, store: &str) -> String {
    query(
        shell,
        store,
        &format!(
            "SELECT status, check_name, pattern FROM '{store}.parquet' WHERE status NOT IN ('pass', 'measured') ORDER BY 1, 2"
        ),
    )
}

#[test]
fn datasets_are_found_by_their_paths() {
    let shell = Shell::new();
    for path in [
        "customers.csv",
        "products.csv",
        "sales/orders/day=2020-01-01/country=NL/part-00000-3f2a9c1e-77b1.csv",
        "sales/orders/day=2020-01-02/country=NL/part-00001-a1b2c3d4-9f00.csv",
        "sales/orders/_SUCCESS",
        "sales/returns/2020/01/01/data.csv",
        "sales/returns/2020/01/02/data.csv",
        "drop/stock_2020-01-01.csv",
        "drop/stock_2020-01-02.csv",
        "drop/20200101_prices.csv",
        "drop/20200102_prices.csv",
        "events/0a1b2c3d4e5f.csv",
        "events/ffeeddccbbaa.csv",
        "events/README.md",
        "tmp/scratch.csv",
        ".hidden/x.csv",
    ] {
        shell.write(&format!("lake/{path}"), orders(3, 1));
    }
    shell.write("lake/broken/part-0.parquet", "not Parquet");
    let ran = shell.assay(&["monitor", "lake/", "--exclude", "tmp", "-o", "found.parquet"]);
    assert!(ran.code == 2 && ran.stderr.contains("part-0.parquet"), "{ran:?}");
    let found = "SELECT dataset, count(*), sum(metric) FROM 'found.parquet' WHERE check_name = 'row_count' GROUP BY 1 ORDER BY 1";
    assert_eq!(
        query(&shell, "store", found),
        "lake/broken,1,\nlake/customers.csv,1,3.0\nlake/drop/*prices*.csv,2,6.0\nlake/drop/stock*.csv,2,6.0\nlake/events,1,6.0\n\
         lake/products.csv,1,3.0\nlake/sales/orders,2,6.0\nlake/sales/returns,2,6.0"
    );
    let ran = shell.assay(&["monitor", "lake", "--include", "sales/*"]);
    assert!(ran.code == 0 && ran.stderr.contains("read 0 of 4 file(s)"), "{ran:?}");
    assert_eq!(shell.assay(&["monitor", "lake", "--include", "nothing"]).code, 2);
}

#[test]
fn a_run_on_an_old_store_equals_a_fresh_one_whatever_happens_to_the_files() {
    let (shell, mut random) = (Shell::new(), fastrand::Rng::with_seed(7));
    let path =
        |day: u64, part: u64| format!("lake/t/2020-{:02}-{:02}/part-{part}.csv", 1 + day / 28, 1 + day % 28);
    for at in 0..90 {
        shell.write(&path(at, 0), orders(if at % 17 == 16 { 20 } else { 100 }, at));
    }
    monitor(&shell, "old");
    for round in 0..8 {
        let at = if round % 2 == 0 { random.u64(80..92) } else { random.u64(..90) };
        match round % 4 {
            0 => drop(shell.write(&path(at, 1), orders(1500, 100 + round))),
            1 => drop(shell.write(&path(at, 0), orders(30, 200 + round))),
            2 => drop(shell.write(&path(90 + round, 0), orders(100, 300 + round))),
            _ => std::fs::remove_dir_all(shell.0.path().join(path(at, 0)).parent().unwrap()).unwrap(),
        }
        let (old, fresh) = (monitor(&shell, "old"), monitor(&shell, &format!("fresh{round}")));
        assert!(
            old.stderr.contains(if round % 4 == 3 { "read 0 of" } else { "read 1 of" })
                // From round 2, days are missing, which only a store that saw the time before can call news.
                && if round < 2 { old.code == fresh.code } else { old.code >= fresh.code },
            "{old:?}"
        );
        let rows = |store: &str| {
            format!(
                "(SELECT * EXCLUDE (run_id, run_at) FROM '{store}.parquet' WHERE check_name <> 'recency' AND group_key IS NOT NULL)"
            )
        };
        let differing = format!(
            "SELECT count(*) FROM compare({}, {}) WHERE diff <> 'only_right'",
            rows("old"),
            rows(&format!("fresh{round}"))
        );
        assert_eq!(query(&shell, "old", &differing), "0", "round {round}");
    }
}

#[test]
fn a_file_that_is_rewritten_with_its_old_size_and_time_is_read_again() {
    let shell = Shell::new();
    let path = shell.write("lake/t/a.csv", "n\n1\n2\n");
    let written = path.metadata().unwrap().modified().unwrap();
    monitor(&shell, "store");
    shell.write("lake/t/a.csv", "n\n1\n1\n");
    std::fs::File::options().write(true).open(path).unwrap().set_modified(written).unwrap();
    assert!(monitor(&shell, "store").stderr.contains("read 1 of 1"));
    assert_eq!(
        query(
            &shell,
            "store",
            "SELECT metric FROM 'store.parquet' WHERE column_name = 'n' AND check_name = 'uniqueness'"
        ),
        "50.0"
    );
}

#[test]
fn an_incident_stays_one_until_it_is_accepted_however_often_the_monitor_runs() {
    let shell = Shell::new();
    for (run, rows) in [1000, 1020, 990, 1010].into_iter().enumerate() {
        shell.write("lake/t.csv", orders(rows, run as u64));
        assert_eq!(monitor(&shell, "store").code, 0);
    }
    shell.write("lake/t.csv", orders(300, 9));
    (0..16).for_each(|_| assert_eq!(monitor(&shell, "store").code, 1));
    assert_eq!(query(&shell, "store", "SELECT count(DISTINCT group_key) FROM assay.results"), "5");
    assert_eq!(shell.assay(&["monitor", "lake", "--store", "store", "--accept"]).code, 0);
    assert_eq!(monitor(&shell, "store").code, 0);
    shell.write("lake/t.csv", orders(310, 10));
    assert_eq!(monitor(&shell, "store").code, 0);
    shell.write("lake/t.csv", orders(1000, 11));
    assert_eq!(
        (monitor(&shell, "store").code, findings(&shell, "store").as_str()),
        (1, "fail,row_count,sudden")
    );
}

#[test]
fn a_day_that_is_overdue_is_a_finding_and_one_that_is_being_written_is_not() {
    let shell = Shell::new();
    let write = |ago: i64, rows, age| {
        set_age(shell.write(&format!("lake/t/day={}/a.csv", day(ago)), orders(rows, 99 - ago as u64)), age)
    };
    (3..24).for_each(|ago| write(ago, 400, 24 * (ago as u64 - 1)));
    assert_eq!(
        (monitor(&shell, "store").code, findings(&shell, "store").as_str()),
        (1, "fail,recency,sudden\nfail,row_count,sudden")
    );
    [(2, 400, 24), (1, 400, 1), (0, 15, 0)].into_iter().for_each(|(ago, rows, age)| write(ago, rows, age));
    assert_eq!((monitor(&shell, "store").code, findings(&shell, "store").as_str()), (0, ""));
    // Yesterday is then the newest that is complete, and so still decides.
    write(1, 100, 1);
    assert_eq!(
        (monitor(&shell, "store").code, findings(&shell, "store").as_str()),
        (1, "fail,row_count,sudden")
    );
}

fn messages(shell: &Shell, status: &str) -> String {
    monitor(shell, "store");
    query(
        shell,
        "store",
        &format!("SELECT message FROM 'store.parquet' WHERE status = '{status}' ORDER BY 1"),
    )
}

#[test]
fn what_is_deleted_fails_until_it_is_accepted() {
    let shell = Shell::new();
    shell.write("lake/users.csv", orders(10, 0));
    (1..=9).for_each(|day| drop(shell.write(&format!("lake/t/2020-01-0{day}/a.csv"), orders(200, day))));
    assert_eq!(
        messages(&shell, "warn"),
        "\"its files are new, but the newest version in them is 2020-01-09\""
    );
    shell.bash("rm -r lake/t/2020-01-01");
    assert_eq!(messages(&shell, "fail"), "");
    shell.bash("rm -r lake/t/2020-01-09 lake/users.csv");
    for _ in 0..2 {
        assert_eq!(
            messages(&shell, "fail"),
            "\"1 version(s), such as 2020-01-09, were deleted\"\nthe dataset is gone"
        );
    }
    shell.assay(&["monitor", "lake", "--store", "store", "--accept"]);
    assert_eq!(messages(&shell, "fail"), "");
    shell.bash("rm -r lake/t/2020-01-0[2-7]");
    assert!(messages(&shell, "fail").contains("6 version(s)"));
}

#[test]
fn a_file_that_is_replaced_each_day_has_a_past() {
    let shell = Shell::new();
    let replace = |day: u64, rows, quirk| {
        shell.bash("rm -rf lake");
        shell.write(&format!("lake/t_202001{day:02}020304.csv"), orders(rows, quirk));
        messages(&shell, "fail")
    };
    (1..=8).for_each(|day| assert_eq!(replace(day, 500, day), ""));
    assert_eq!(replace(9, 500, 8), "its rows are those of 2020-01-08 again");
    assert_eq!(replace(10, 50, 10), "the number of rows fell from the usual 500 to 50");
}

#[test]
fn a_new_table_may_pile_up_rows() {
    let shell = Shell::new();
    for run in 0..14 {
        shell.write(&format!("lake/t/part-{run}.csv"), orders(300 + 50 * (run % 2), run));
        assert_eq!(messages(&shell, "fail"), "", "run {run}");
    }
}

#[test]
fn touched_files_and_stray_dates_hide_no_missing_day() {
    let shell = Shell::new();
    let write = |ago: i64| shell.write(&format!("lake/t/day={}/a.csv", day(ago)), orders(200, ago as u64));
    (5..24).for_each(|ago| set_age(write(ago), 24 * (ago as u64 - 1)));
    monitor(&shell, "store");
    write(5);
    shell.write("lake/t/day=2099-01-01/a.csv", orders(200, 1));
    assert!(messages(&shell, "fail").contains("never arrived"));
    assert!(messages(&shell, "warn").contains("such as 2099-01-01, lie far in the future"));
}

#[test]
fn the_layouts_of_common_writers_are_understood() {
    let shell = Shell::new();
    for (day, random) in [("2020-01-01", "qzkwm"), ("2020-01-02", "hhrtx"), ("2020-01-03", "bnmpo")] {
        for path in [
            format!("first/dt={day}/orders/part-0.csv"),
            format!("first/dt={day}/users/part-0.csv"),
            format!("runs/run_{day}/a.csv"),
            format!("trino/dt={day}/{}_020304_00012_{random}.csv", day.replace('-', "")),
            format!("odd/dt={day}/{random}.csv"),
            format!("dump/public.orders.{day}.csv"),
            format!("dump/public.users.{day}.csv"),
            format!("dump/{day}_stock_ab12cd3{}.csv", &day[9..]),
            format!("monthly/year=2020/month={}/p{}.csv", &day[8..], &day[9..]),
        ] {
            shell.write(&format!("lake/{path}"), orders(3, 1));
        }
    }
    monitor(&shell, "store");
    let found = "SELECT dataset FROM 'store.parquet' WHERE check_name = 'row_count' GROUP BY 1 HAVING count(*) = 3 ORDER BY 1";
    assert_eq!(
        query(&shell, "store", found).replace("lake/", "").replace('\n', " "),
        "dump/*stock*.csv dump/public.orders*.csv dump/public.users*.csv first/*/orders first/*/users monthly odd runs/run* trino"
    );
}

#[test]
fn the_store_keeps_no_card_number_and_says_when_it_is_damaged() {
    let shell = Shell::new();
    shell.write("lake/t.csv", format!("ssn,card\n{}", "078-05-1120,4111111111111111\n".repeat(50)));
    assert_eq!(monitor(&shell, "store").code, 0);
    assert_eq!(
        shell
            .bash("grep -rlaE '078-05|41111111' store; grep -rla '1120' store/monitors | wc -l")
            .stdout
            .trim(),
        "2"
    );
    shell.bash("for head in store/monitors/*/*.head; do echo x >> $head; done");
    let ran = monitor(&shell, "store");
    assert!(ran.code == 2 && ran.stderr.contains("is damaged; delete that folder"), "{ran:?}");
}

#[test]
fn runs_at_the_same_time_leave_a_store_that_works() {
    let shell = Shell::new();
    for round in 0..3 {
        (0..5).for_each(|part| {
            drop(shell.write(&format!("lake/t/part-{round}{part}.csv"), orders(200, 10 * round + part)))
        });
        let runs: Vec<_> = (0..4)
            .map(|_| shell.command("assay").args(["monitor", "lake", "--store", "store"]).spawn().unwrap())
            .collect();
        runs.into_iter()
            .map(|run| run.wait_with_output().unwrap())
            .for_each(|ran| assert!(ran.status.code() < Some(2), "{ran:?}"));
    }
    assert!(monitor(&shell, "store").stderr.contains("read 0 of 15"));
}

/// `benches/run incidents` does the same on more and larger lakes.
#[test]
fn incidents_are_caught_with_few_false_alarms() {
    Shell::new()
        .python("benches/incidents.py", &["--assay", "assay", "--datasets", "6", "--scale", "0.3", "7"]);
}

#[test]
fn drift_agrees_with_scipy() {
    Shell::new().python("tests/python/drift.py", &[]);
}

#[test]
fn a_bad_day_is_heard_of_though_a_good_one_came_before_the_run() {
    let shell = crate::support::Shell::new();
    let run_until = |last: u32| {
        let rows = format!(
            "SELECT DATE '2025-01-01' + value % 30 AS day, CASE WHEN value % 30 <> 27 THEN value % 7 END AS n FROM range(6000) WHERE value % 30 <= {last}"
        );
        let sql = "CREATE MONITOR m ON 't.parquet' VERSIONED BY day METRICS (recency OFF); RUN m";
        shell.assay(&["--format", "csv", "-c", &format!("COPY ({rows}) TO 't.parquet'; {sql}")])
    };
    assert_eq!(run_until(26).code, 0);
    let ran = run_until(28);
    assert!(ran.code == 1 && ran.stdout.contains("in 2025-01-28, "), "{ran:?}");
    assert_eq!(run_until(29).code, 0);
}
