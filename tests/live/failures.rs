//! Whatever goes wrong with a server gives an error and exit 2: never a short result, and never the secret.

use std::time::{Duration, Instant};

use super::Servers;
use crate::support::{Ran, Session, Shell};

const PASSWORD: &str = "s3cret-pw";
const SERVERS: [&str; 4] = ["postgres", "mysql", "mongodb", "odbc"];

fn assay(sql: &str) -> Ran {
    Shell::new().assay(&["--format", "csv", "-c", sql])
}

#[track_caller]
fn assert_refused(ran: &Ran, cause: &str) {
    assert!(ran.code == 2 && ran.stderr.to_lowercase().contains(cause), "no `{cause}` in {ran:?}");
    assert!(!format!("{ran:?}").contains("s3cret"), "{ran:?}");
}

fn eventually(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_wrong_password_or_a_missing_table() {
    for kind in SERVERS.into_iter().chain(["salesforce"]) {
        let Some(servers) = Servers::new(&[kind]) else { continue };
        let mut url = servers.urls[kind].clone();
        if kind == "mongodb" {
            servers.run(kind, &format!(r#"{{"createUser": "assay", "pwd": "{PASSWORD}", "roles": []}}"#));
            url = url.replace("//", &format!("//assay:{PASSWORD}@"));
        }
        assert_refused(
            &assay(&format!("ATTACH '{url}' AS db; FROM db.absent")),
            "there is no table `db.absent`",
        );
        let cause = [("mysql", "access denied"), ("salesforce", "invalid_client")]
            .into_iter()
            .find(|known| known.0 == kind);
        let ran = assay(&format!("ATTACH '{}' AS db; SELECT 1", url.replace("s3cret", "s3cret-not")));
        assert_refused(&ran, cause.map_or("authentication failed", |known| known.1));
    }
}

#[test]
fn a_mistake_near_a_password_does_not_show_it() {
    let scripts = [
        "ATTACH 'postgres://me:s3cret@localhost:1/db' AS db",
        "ATTACH 'postgres://me:s3cret/s3cret@localhost:1/db' AS db",
        "ATTACH 'postgres://me:s3cret@s3cret''s@localhost:1/db' AS",
        "ATTACH 'jdbc:mysql://localhost:1/db?user=me&password=s3cret' db",
        "ATTACH 'mysql://localhost:1/db?password=s3cret&oops=1' AS db",
        "ATTACH 'mongodb://me:s3cret@localhost:1/?nonsense=1' AS db",
        "ATTACH 'odbc:DSN=none;PWD={a;s3cret}' AS db",
        "ATTACH 'jdbc:oracle:thin:me/s3cret@//localhost:1/db' AS db",
        "ATTACH 'jdbc:sqlserver://localhost:1;user=me;password=s3cret' AS db",
        "ATTACH 'postgress://me:s3cret@localhost:1/db' AS db",
        "ATTACH 'postgres://me:s3cret@localhost:1/db AS db",
        "ATTACH \"postgres://me:s3cret@localhost:1/db\" AS db",
        "ATACH 'postgres://me:s3cret@localhost:1/db' AS db",
        "FROM 'postgres://me:s3cret@localhost:1/db'",
    ];
    scripts.into_iter().for_each(|script| assert_refused(&assay(script), "error"));
}

#[test]
fn a_certificate_must_be_from_a_trusted_authority_and_for_the_host() {
    let folder = std::env::var("ASSAY_CERTIFICATES").unwrap_or_default();
    for (kind, option) in
        [("postgres", "sslrootcert"), ("mysql", "ssl-ca"), ("mongodb", "connectTimeoutMS=2000&tlsCAFile")]
    {
        let Some(servers) = Servers::new(&[kind]) else { continue };
        let attach = |host: &str, options: &str| {
            assay(&format!(
                "ATTACH '{}?{options}' AS db; SHOW TABLES",
                servers.urls[kind].replace("localhost", host)
            ))
        };
        let (own, other) = (format!("{option}={folder}/ca.pem"), format!("{option}={folder}/other-ca.pem"));
        assert_eq!(attach("localhost", &own).code, 0, "{kind}");
        assert_refused(&attach("localhost", &other), "certificate");
        assert_refused(&attach("127.0.0.1", &own), "certificate");
        // The system takes this spelling for 127.0.0.1, but to us it is the name of some other host.
        let (elsewhere, trusting) =
            ("2130706433", if kind == "mongodb" { "tls=false" } else { "sslmode=disable" });
        assert_eq!(
            attach(elsewhere, if kind == "mongodb" { "connectTimeoutMS=2000" } else { "" }).code,
            2,
            "{kind}"
        );
        assert_eq!(attach(elsewhere, trusting).code, 0, "{kind}");
        if kind != "mongodb" {
            assert_refused(&attach("localhost", "ssl=true"), "certificate");
            assert_eq!(
                attach("127.0.0.1", &format!("sslmode=verify-ca&{own}")).code == 0,
                kind == "postgres"
            );
            assert_eq!(attach("127.0.0.1", "sslmode=require").code, 0, "{kind}");
        }
    }
}

#[test]
fn a_server_that_does_not_answer_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    for url in [
        "postgres://me@@/db?connect_timeout=1",
        "jdbc:mysql://me@@/db?connectTimeout=300",
        "mongodb://@/db?connectTimeoutMS=300",
    ] {
        let (before, after) = url.rsplit_once('@').unwrap();
        let ran = assay(&format!("ATTACH '{before}{address}{after}' AS db"));
        // MongoDB's driver has a clock of its own, which may run out first.
        assert_refused(&ran, if ran.stderr.contains("timed out") { "cannot reach" } else { "no answer" });
    }
}

/// A query that gives many rows at once, and then no more for a long time; and how to count those running.
fn stalling(kind: &str) -> (&'static str, &'static str) {
    match kind {
        "mysql" => (
            "query(db, $$ WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 200)
                SELECT a.n, CASE WHEN a.n + b.n = 400 THEN sleep(100) END AS stalling FROM s a, s b $$)",
            "query(db, $$ SELECT 1 FROM information_schema.processlist WHERE db = database() AND state = 'User sleep' $$)",
        ),
        "mongodb" => (
            "pipeline(db, 't', $$ [{ $project: { n: { $range: [0, 40001] } } }, { $unwind: '$n' }, { $set: { stalling: {
                $function: { body: 'function (n) { while (n == 40000) {} }', args: ['$n'], lang: 'js' } } } }] $$)",
            "pipeline(db, 't', $$ [] $$)",
        ),
        _ => (
            "query(db, $$ SELECT n, CASE WHEN n = 40000 THEN pg_sleep(100)::text END AS stalling FROM generate_series(1, 40000) n $$)",
            "query(db, $$ SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep' $$)",
        ),
    }
}

/// Starts the stalling query, and gives its process and a count of such queries on the server.
fn stall(kind: &'static str, url: &str, shell: &Shell) -> (std::process::Child, impl Fn() -> usize + use<>) {
    let (session, url) = (Session::new(), url.to_owned());
    let mongo = |command: mongodb::bson::Document, url: &str, session: &Session, database: Option<&str>| {
        session.runtime.block_on(async {
            let client = mongodb::Client::with_uri_str(url).await.unwrap();
            database
                .map_or(client.default_database().unwrap(), |name| client.database(name))
                .run_command(command)
                .await
                .unwrap()
        })
    };
    if kind == "mongodb" {
        mongo(mongodb::bson::doc! { "insert": "t", "documents": [{}] }, &url, &session, None);
    }
    session.lines(&format!("ATTACH '{url}' AS db"));
    let sql = format!("ATTACH '{url}' AS db; SELECT count(n), count(stalling) FROM {}", stalling(kind).0);
    let child = shell.command("assay").args(["-c", &sql]).spawn().unwrap();
    let running = move || match kind {
        "mongodb" => {
            let own = format!("{}.t", url.rsplit('/').next().unwrap());
            let command = mongodb::bson::doc! { "currentOp": 1, "ns": own, "op": "getmore", "secs_running": { "$gte": 2 } };
            mongo(command, &url, &session, Some("admin")).get_array("inprog").unwrap().len()
        }
        _ => session.lines(&format!("FROM {}", stalling(kind).1)).len(),
    };
    eventually(|| running() == 1);
    (child, running)
}

fn signal(name: &str, process: &str) {
    assert!(std::process::Command::new("kill").args([name, process]).status().unwrap().success());
}

#[test]
fn ctrl_c_cancels_the_remote_query() {
    for kind in SERVERS {
        let (Some(servers), shell) = (Servers::new(&[kind]), Shell::new()) else { continue };
        let (mut child, running) = stall(kind, &servers.urls[kind], &shell);
        signal("-INT", &child.id().to_string());
        assert_eq!(child.wait().unwrap().code(), Some(130), "{kind}");
        eventually(|| running() == 0);
    }
}

#[test]
fn a_server_killed_during_a_read() {
    for kind in SERVERS.into_iter().filter(|kind| Servers::new(&[kind]).is_some()) {
        // A server of its own, which lasts until its input is closed.
        let (shell, name) = (Shell::new(), kind.to_uppercase());
        let process = if kind == "odbc" { "POSTGRES" } else { &name };
        let tell = format!("echo \"$ASSAY_{process}_PID $ASSAY_{name}\"; cat");
        let mut command = shell.command(&format!("{}/tests/servers", env!("CARGO_MANIFEST_DIR")));
        let mut server = command
            .args((kind == "odbc").then_some("postgres"))
            .args([kind, "--", "bash", "-c", &tell])
            .spawn()
            .unwrap();
        let mut line = String::new();
        std::io::BufRead::read_line(&mut std::io::BufReader::new(server.stdout.as_mut().unwrap()), &mut line)
            .unwrap();
        let (pid, url) = line.trim().split_once(' ').unwrap();
        let (child, _) = stall(kind, url, &shell);
        // PostgreSQL is several processes, which this ends at once.
        signal(if process == "POSTGRES" { "-QUIT" } else { "-KILL" }, pid);
        let output = child.wait_with_output().unwrap();
        let ran = Ran {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        };
        assert_refused(&ran, "db: ");
        assert_eq!(ran.stdout, "");
        server.wait().unwrap();
    }
}

#[test]
fn a_write_that_fails_halfway_leaves_nothing() {
    for kind in ["postgres", "mysql", "sqlite", "odbc"] {
        let (Some(servers), session) = (Servers::new(&[kind]), Session::new()) else { continue };
        servers.run(
            if kind == "odbc" { "postgres" } else { kind },
            "CREATE TABLE t (n bigint PRIMARY KEY); INSERT INTO t VALUES (20000)",
        );
        session.lines(&format!("ATTACH '{}' AS db (READ_WRITE)", servers.urls[kind]));
        let spoilt = "SELECT CAST(CASE WHEN value = 19000 THEN 'x' ELSE CAST(value AS TEXT) END AS BIGINT) AS n FROM range(19500)";
        assert!(session.error("INSERT INTO db.t FROM range(25000)").starts_with("db: "), "{kind}");
        assert!(session.error(&format!("INSERT INTO db.t {spoilt}")).contains("'x'"), "{kind}");
        let refusal = session.error(&format!("CREATE TABLE db.u AS {spoilt}"));
        assert!(refusal.contains(if kind == "odbc" { "ODBC" } else { "'x'" }), "{kind}: {refusal}");
        session.runtime.block_on(session.engine.wind_down());
        assert_eq!(session.lines("FROM db.t"), ["20000"], "{kind}");
        assert_eq!(session.lines("SHOW TABLES").len(), 1, "{kind}");
        assert_eq!(
            session.lines("INSERT INTO db.t FROM range(20000); SELECT count(*), sum(n) FROM db.t"),
            ["20001|200010000"]
        );
        assert_eq!(
            session.lines("INSERT INTO db.t SELECT -1 - n FROM db.t; SELECT count(*) FROM db.t"),
            ["40002"]
        );
    }
}

/// Rows move between the ends of the table while it is read, so parts with snapshots of their own would not add up.
#[test]
fn a_parallel_read_sees_one_moment() {
    let (Some(servers), session) = (Servers::new(&["postgres"]), Session::new()) else { return };
    servers.run("postgres", "CREATE TABLE t WITH (fillfactor = 10) AS SELECT n, 0 AS amount FROM generate_series(1, 40000) n; CREATE INDEX ON t (n)");
    session.lines(&format!("ATTACH '{}' AS db (NO_PUSHDOWN)", servers.urls["postgres"]));
    assert!(session.lines("EXPLAIN FROM db.t").concat().contains("parts=3"));
    let transfers = "DO $$ DECLARE stop timestamptz := now() + '2 s'; BEGIN WHILE clock_timestamp() < stop LOOP
        UPDATE t SET amount = amount + CASE n WHEN 1 THEN 1 ELSE -1 END WHERE n IN (1, 40000); COMMIT; PERFORM pg_sleep(0.0001); END LOOP; END $$";
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| servers.run("postgres", transfers));
        while !writer.is_finished() {
            assert_eq!(session.lines("SELECT count(*), sum(amount) FROM db.t"), ["40000|0"]);
        }
    });
    assert_eq!(session.lines("SELECT count(*) FROM db.t WHERE amount <> 0"), ["2"]);
}
