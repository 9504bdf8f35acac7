//! A scheduler and executors as processes of their own, against the same work on one machine.

use std::process::Child;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use assay::{Options, Rows};
use regex::Regex;

use crate::support::{Session, Shell, lines};

struct Cluster {
    shell: Shell,
    url: String,
    /// The scheduler comes first.
    nodes: Vec<Child>,
}

impl Cluster {
    fn with_executors(count: usize) -> Self {
        let mut cluster = Self { shell: Shell::new(), url: String::new(), nodes: Vec::new() };
        cluster.start(&["scheduler", "--listen", "127.0.0.1:0"]);
        cluster.url = cluster.wait_for(0, "df://").trim().rsplit(' ').next().unwrap().into();
        for node in 1..=count {
            cluster.start(&["executor", "--scheduler", &cluster.url.clone(), "--threads", "1"]);
            cluster.wait_for(node, "executor at");
        }
        cluster
    }

    fn start(&mut self, arguments: &[&str]) {
        let log =
            std::fs::File::create(self.shell.0.path().join(format!("{}.log", self.nodes.len()))).unwrap();
        let mut command = self.shell.command("assay");
        self.nodes.push(
            command
                .env("TMPDIR", self.shell.0.path())
                .arg("cluster")
                .args(arguments)
                .stderr(log)
                .spawn()
                .unwrap(),
        );
    }

    fn log(&self, node: usize) -> String {
        self.shell.read(&format!("{node}.log"))
    }

    fn wait_for(&self, node: usize, words: &str) -> String {
        let started = Instant::now();
        loop {
            match self.log(node) {
                log if log.contains(words) && log.ends_with('\n') => return log,
                log => assert!(started.elapsed() < Duration::from_secs(120), "no `{words}` in {log}"),
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn session(&self, data: &str) -> Session {
        let mut options = Options::default();
        options.cluster = Some(self.url.clone());
        let session = Session::of(options);
        session.engine.set_variable("data", data);
        session
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.nodes.iter_mut().for_each(|node| drop((node.kill(), node.wait())));
    }
}

fn with_data(folder: &str) -> Session {
    let session = Session::new();
    session.engine.set_variable("data", folder);
    session.try_run(include_str!("data.sql")).unwrap();
    session
}

/// Without what names a run, and with fractions to ten digits: their sums depend on the partitions.
fn comparable(outcome: Result<Option<Rows>, assay::Error>) -> Vec<String> {
    static FRACTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+\.\d{6,}(e-?\d+)?").unwrap());
    let rounded = |found: &regex::Captures| format!("{:.9e}", found[0].parse::<f64>().unwrap());
    let tidy = |rows: &Rows| {
        let skipped = if rows.schema.index_of("run_at").is_ok() { 2 } else { 0 };
        let line = move |line: String| {
            FRACTION.replace_all(line.splitn(skipped + 1, '|').last().unwrap(), rounded).into_owned()
        };
        // The age of files is measured by the clock.
        lines(rows).into_iter().filter(|line| !line.contains("|recency|")).map(line)
    };
    outcome.map_or_else(|error| vec![format!("error: {error}")], |rows| rows.iter().flat_map(tidy).collect())
}

#[test]
fn everything_gives_what_it_gives_on_one_machine() {
    let Some((_, folder)) = crate::store::on_s3() else { return };
    let (local, cluster) = (with_data(&folder), Cluster::with_executors(2));
    let (remote, mut faults, mut errors) = (cluster.session(&folder), Vec::new(), Vec::new());
    for sql in include_str!("same.sql").split_inclusive(";\n") {
        let [expected, found] = [&local, &remote].map(|session| comparable(session.try_run(sql)));
        errors.extend(expected.first().filter(|line| line.starts_with("error: ")).cloned());
        let differing =
            (0..expected.len().max(found.len())).filter(|&at| expected.get(at) != found.get(at)).take(5);
        faults.extend(
            differing
                .map(|at| format!("{sql}  local:   {:?}\n  cluster: {:?}", expected.get(at), found.get(at))),
        );
        let notices = remote.engine.progress().take_notices();
        faults.extend(
            notices
                .iter()
                .filter(|notice| notice.contains("this machine"))
                .map(|notice| format!("{sql}  {notice}")),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(matches!(&errors[..], [only] if only.contains("Cannot cast")), "{errors:?}");
    for executor in [1, 2] {
        assert!(cluster.log(executor).matches("done in").count() > 50);
    }
}

#[test]
fn the_subcommands_print_the_same() {
    let (cluster, data) = (Cluster::with_executors(2), tempfile::tempdir().unwrap());
    with_data(data.path().to_str().unwrap());
    let path = |name: &str| data.path().join(name).to_str().unwrap().to_owned();
    let compressed = cluster.shell.bash(&format!("gzip {}/2.csv", path("swapped")));
    assert_eq!(compressed.code, 0);
    let (left, right, swapped) = (path("lineitem.parquet"), path("shuffled.parquet"), path("swapped"));
    for (arguments, code) in [
        (vec!["compare", &left, &right, "--key", "l_orderkey,l_linenumber"], 1),
        (vec!["profile", &swapped], 0),
    ] {
        let (local, remote) = (
            cluster.shell.assay(&arguments),
            cluster.shell.assay(&[&arguments[..], &["--cluster", &cluster.url]].concat()),
        );
        assert_eq!((remote.code, &remote.stdout, &remote.stderr), (code, &local.stdout, &local.stderr));
    }
}

#[test]
fn an_approximate_profile_is_near_the_exact_one() {
    let (cluster, local) = (Cluster::with_executors(1), Session::new());
    for file in 0..2 {
        let rows = format!(
            "SELECT md5(value::TEXT) AS text, value % 3 AS few FROM range({}, {})",
            file * 200_000,
            file * 200_000 + 300_000
        );
        local.lines(&format!("COPY ({rows}) TO '${{dir}}/{file}.parquet'"));
    }
    let remote = cluster.session(local.folder.path().to_str().unwrap());
    let sql = "SELECT row_count, exact, round(distinct_count / 50000), min_length, median FROM profile('${data}', approximate => true)";
    assert_eq!(remote.lines(sql), ["600000|false|10.0|32|NULL", "600000|true|0.0|NULL|1.0"]);
}

#[test]
fn what_cannot_go_runs_here_and_says_so() {
    let (cluster, local) = (Cluster::with_executors(1), Session::new());
    let database = local.folder.path().join("codes.db");
    rusqlite::Connection::open(&database)
        .unwrap()
        .execute_batch("CREATE TABLE codes (code INTEGER); INSERT INTO codes VALUES (1), (2)")
        .unwrap();
    local.lines("COPY (SELECT value AS code FROM range(4)) TO '${dir}/t.parquet'");
    let remote = cluster.session(local.folder.path().to_str().unwrap());
    remote.lines(
        "ATTACH 'sqlite:${data}/codes.db' AS db;
         CREATE SUITE s ON '${data}/t.parquet' CHECKS (known FOREIGN KEY (code) REFERENCES db.codes (code), small CHECK (code < 3))",
    );
    let plan = remote.lines("EXPLAIN RUN s").concat();
    assert!(
        plan.contains("ClientExec: on this machine, not on the cluster: ")
            && plan.contains("ClusterExec: measure"),
        "{plan}"
    );
    remote.engine.progress().take_notices();
    let results = remote.lines("RUN s").concat();
    assert!(
        results.contains("|known|") && results.contains("fail|2.0|4.0") && results.contains("fail|1.0|4.0"),
        "{results}"
    );
    assert!(remote.engine.progress().take_notices().concat().contains("reading db"));
    assert_eq!(remote.lines("SELECT count(*) FROM '${data}/t.parquet' WHERE random() < 2"), ["4"]);
    assert!(remote.engine.progress().take_notices().concat().contains("on this machine"));
}

#[test]
fn what_protobuf_would_change_is_not_sent() {
    let (cluster, local) = (Cluster::with_executors(1), Session::new());
    local.lines("COPY (SELECT value AS id, nullif(value % 3, 0) AS k FROM range(9)) TO '${dir}/t.parquet'");
    let folder = local.folder.path().to_str().unwrap();
    local.engine.set_variable("data", folder);
    let remote = cluster.session(folder);
    for values in [
        "id, count(*) FILTER (WHERE id < 2) OVER (PARTITION BY k)",
        "id, lag(id) OVER (ORDER BY id), lag(id) OVER (ORDER BY id DESC)",
        "id, last_value(k) IGNORE NULLS OVER (ORDER BY id)",
        "1, first_value(k ORDER BY id) IGNORE NULLS, first_value(id ORDER BY id DESC), nth_value(id, 2 ORDER BY id DESC)",
    ] {
        let sql = format!("SELECT {values} FROM '${{data}}/t.parquet' ORDER BY 1");
        assert_eq!(remote.lines(&sql), local.lines(&sql), "{sql}");
    }
}

#[test]
fn executors_use_their_own_credentials() {
    let Some((shell, folder)) = crate::store::on_s3() else { return };
    assert_eq!(shell.assay(&["-c", &format!("COPY (SELECT 1 AS n) TO '{folder}/t.parquet'")]).code, 0);
    let mut cluster = Cluster::with_executors(0);
    let mut executor = shell.command("assay");
    executor.env("AWS_SECRET_ACCESS_KEY", "wrong").env("TMPDIR", shell.0.path());
    cluster.nodes.push(executor.args(["cluster", "executor", "--scheduler", &cluster.url]).spawn().unwrap());
    let ran =
        shell.assay(&["--cluster", &cluster.url, "-c", &format!("SELECT sum(n) FROM '{folder}/t.parquet'")]);
    assert!(ran.code == 2 && ran.stderr.contains("cannot read") && ran.stderr.contains("403"), "{ran:?}");
}

#[test]
fn the_answer_survives_a_killed_executor() {
    let (mut cluster, data) = (Cluster::with_executors(2), tempfile::tempdir().unwrap());
    let (data, sql) = (data.path().to_str().unwrap(), "FROM profile('${data}/lineitem.parquet')");
    let (expected, remote) = (comparable(with_data(data).try_run(sql)), cluster.session(data));
    let found = std::thread::scope(|scope| {
        let running = scope.spawn(|| comparable(remote.try_run(sql)));
        // It now holds part of a shuffle, which must be made again.
        let before = cluster.wait_for(1, "done in");
        cluster.nodes[1].kill().unwrap();
        assert!(!before.contains("stage 3") && !running.is_finished());
        running.join().unwrap()
    });
    assert_eq!(found, expected);
}

#[test]
fn a_cluster_that_cannot_work_is_an_error() {
    let mut cluster = Cluster::with_executors(0);
    let suite =
        "CREATE SUITE s ON 'sql/data/orders.csv' CHECKS (a CHECK (amount > 0), b UNIQUE (amount)); RUN s";
    let fails_with = |cluster: &Cluster, url: &str, words: &str| {
        let ran = cluster.shell.assay(&["--cluster", url, "-c", suite]);
        assert!(ran.code == 2 && ran.stderr.contains(words), "{ran:?}");
    };
    fails_with(&cluster, &cluster.url, "has no executors");
    fails_with(&cluster, "localhost:50050", "df://HOST:PORT");
    drop((cluster.nodes[0].kill(), cluster.nodes[0].wait()));
    fails_with(&cluster, &cluster.url, "cannot reach the scheduler");
    let ran = cluster.shell.assay(&["cluster", "executor", "--scheduler", &cluster.url]);
    assert!(ran.code == 2 && ran.stderr.contains("cannot reach the scheduler"), "{ran:?}");
}
