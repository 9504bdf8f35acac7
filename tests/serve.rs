//! `assay serve`, as a process on a port of its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;
use std::time::Duration;

use serde_json::{Value, json};

use crate::live::Servers;
use crate::store::query;
use crate::support::Shell;

const JSON: &str = "application/json";

struct Service {
    process: Child,
    address: String,
}

impl Service {
    fn start(shell: &Shell, arguments: &[&str], token: &str) -> Self {
        let mut command = shell.command("assay");
        let mut process = command
            .args(["serve", "--listen", "127.0.0.1:0"])
            .args(arguments)
            .env("ASSAY_TOKEN", token)
            .spawn()
            .unwrap();
        let (mut lines, mut said) =
            (BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok), String::new());
        let address = lines
            .by_ref()
            .inspect(|line| said += line)
            .find_map(|line| Some(line.strip_prefix("listening on http://")?.into()));
        std::thread::spawn(move || lines.count());
        Self { process, address: address.unwrap_or_else(|| panic!("{said}")) }
    }

    fn begin(&self, head: &str) -> std::io::Result<TcpStream> {
        let mut stream = TcpStream::connect(&self.address)?;
        stream.write_all(head.as_bytes()).map(|()| stream)
    }

    fn head(path: &str, kind: &str, length: usize) -> String {
        format!(
            "POST {path} HTTP/1.1\r\nconnection: close\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n\r\n"
        )
    }

    fn post(&self, suite: &str, kind: &str, body: impl AsRef<[u8]>) -> (u16, String) {
        let sent = self.begin(&Self::head(&format!("/suites/{suite}"), kind, body.as_ref().len()));
        sent.and_then(|mut stream| stream.write_all(body.as_ref()).map(|()| answer(stream)))
            .unwrap_or_default()
    }

    fn get(&self, path: &str, header: &str) -> (u16, String) {
        answer(self.begin(&format!("GET {path} HTTP/1.1\r\nconnection: close\r\n{header}\r\n\r\n")).unwrap())
    }

    /// The status, and then each record's failed checks.
    fn verdict(&self, suite: &str, kind: &str, body: impl AsRef<[u8]>) -> String {
        let (code, answer) = self.post(suite, kind, body);
        assert_eq!(code, 200, "{answer}");
        let answer: Value = serde_json::from_str(&answer).unwrap();
        let failed = Value::from_iter(
            answer["records"].as_array().unwrap().iter().map(|record| record["failed_checks"].clone()),
        );
        format!("{} {failed}", answer["status"]).replace('"', "")
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

/// 0 if none came whole.
fn answer(mut stream: TcpStream) -> (u16, String) {
    let mut text = String::new();
    drop(stream.read_to_string(&mut text));
    text.split_once("\r\n\r\n")
        .map(|(head, body)| (head[9..12].parse().unwrap(), body.into()))
        .unwrap_or_default()
}

fn orders(shell: &Shell, more: &[&str]) -> Service {
    Service::start(shell, &[&["sql/service.sql"], more].concat(), "")
}

#[test]
fn each_encoding_gets_the_verdicts_of_a_batch_run() {
    let shell = Shell::new();
    let checks = "CHECKS (shape COLUMNS (id BIGINT, amount DOUBLE), id_key PRIMARY KEY (id), once UNIQUE (customer_id) BY (status) WARN,
        customer FOREIGN KEY (customer_id) REFERENCES 'sql/data/customers.csv' (id), priced NOT NULL (amount) TOLERATE 1 PERCENT,
        positive CHECK (amount > 0) WHERE status <> 'returned', usual CHECK (avg(amount) < 60) BY (channel))";
    let script = format!(
        "CREATE SUITE plain ON 'sql/data/orders.csv' WHERE id <> 1002 {checks};
         CREATE SUITE joined ON 'sql/data/orders.csv' CHECKS (LIKE plain,
           known CHECK (EXISTS (SELECT 1 FROM 'sql/data/customers.csv' c WHERE c.id = customer_id AND country <> 'DE')));"
    );
    shell.write("s.sql", &script);
    let service = Service::start(&shell, &["s.sql"], "");
    for (file, kind) in [
        ("o.json", JSON),
        ("o.jsonl", "application/x-ndjson"),
        ("o.csv", "text/csv"),
        ("o.arrows", "application/vnd.apache.arrow.stream"),
    ] {
        query(&shell, "store", &format!("COPY 'sql/data/orders.csv' TO '{file}'"));
        for suite in ["plain", "joined", "plain"] {
            let batch = |sql: String| -> Vec<Value> {
                serde_json::from_str(&shell.assay(&["--format", "json", "-c", &script, "-c", &sql]).stdout)
                    .unwrap()
            };
            let served: Value = serde_json::from_str(
                &service.post(suite, kind, std::fs::read(shell.0.path().join(file)).unwrap()).1,
            )
            .unwrap();
            let only = |rows: &[Value], columns: &[&str]| {
                let mut rows = Vec::from_iter(rows.iter().map(|row| {
                    Value::from_iter(columns.iter().map(|&column| row[column].clone())).to_string()
                }));
                rows.sort();
                rows
            };
            let columns = ["check_name", "group_key", "status", "total", "unknown", "score"];
            assert_eq!(
                only(served["results"].as_array().unwrap(), &columns),
                only(&batch(format!("RUN {suite}")), &columns),
                "{served}"
            );
            let mut records = served["records"].as_array().unwrap().clone();
            assert_eq!(records.len(), 500);
            records.retain(|record| record["failed_checks"] != json!([]));
            let columns = ["id", "amount", "placed_at", "failed_checks"];
            assert_eq!(
                only(&records, &columns),
                only(&batch(format!("FROM failed_rows({suite})")), &columns)
            );
        }
    }
}

#[test]
fn a_collection_stands_alone_and_may_lack_fields() {
    let shell = Shell::new();
    shell.write(
        "more.sql",
        "CREATE SUITE bare CHECKS (known CHECK (n > 0), risky CHECK (m::INT > 0)); RUN nothing",
    );
    let service = orders(&shell, &["more.sql"]);
    let verdict = |body: Value| service.verdict("Orders", JSON, body.to_string());
    (0..2).for_each(|_| assert_eq!(verdict(json!({"id": 1})), "pass [[]]"));
    assert_eq!(verdict(json!([])), "pass []");
    assert_eq!(
        verdict(json!([{"id": 1}, {"id": 1}, {"status": "lost"}])),
        "fail [[id_key],[id_key],[id_key,status]]"
    );
    assert_eq!(
        verdict(json!([{"id": 1, "amount": "free"}, {"id": 2, "amount": 3}])),
        "fail [[readable_rows],[]]"
    );
    assert_eq!(
        verdict(json!([{"id": 1, "amount": ""}, {"id": "1"}, {"id": "x"}])),
        "fail [[id_key],[id_key],[id_key,readable_rows]]"
    );
    assert_eq!(verdict(json!({"id": 1, "amount": 5000, "customer_id": 99})), "fail [[customer]]");
    assert_eq!(verdict(json!({"amount": 5})), "fail [[id_key]]");
    // The clock goes on after the suite was planned.
    for (seconds, expected) in [(60, "fail [[past]]"), (0, "pass [[]]")] {
        let at = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now() + Duration::from_secs(seconds));
        assert_eq!(verdict(json!({"id": 1, "placed_at": format!("{at:.6}")})), expected);
    }
    assert_eq!(service.verdict("bare", JSON, r#"{"m": 1}"#), "error [[]]");
    assert_eq!(service.verdict("bare", JSON, r#"{"n": -1, "m": "x"}"#), "error [[known]]");
}

#[test]
fn values_are_judged_in_the_types_of_the_table() {
    let shell = Shell::new();
    shell.write("t.json", r#"{"lo": 1, "hi": 2, "on": "2020-01-01", "home": {"zip": "0150", "geo": {"lat": 1.5}}, "items": [{"n": 1}]}"#);
    shell.write(
        "s.sql",
        "CREATE SUITE t ON 't.json' CHECKS (rising CHECK (lo <= hi), ratio CHECK (sum(lo) / sum(hi) < 5),
           zip CHECK (length(home.zip) = 4), lat CHECK (home.geo.lat < 90), counted CHECK (items[1].n > 0));
         CREATE SUITE shape CHECKS (shape COLUMNS (id WHOLE, x NUMBER, m MOMENT, l LIST, o OBJECT))",
    );
    let service = Service::start(&shell, &["s.sql"], "");
    for (body, expected) in [
        (
            json!([{"lo": 10, "hi": 9}, {"lo": "9", "hi": "10"}, {"lo": "x", "hi": 1.5}]),
            "fail [[rising],[],[readable_rows]]",
        ),
        (json!({"lo": 0, "hi": 0}), "fail [[]]"),
        (json!({"on": "01/02/2025"}), "fail [[readable_rows]]"),
        (json!({"home": {"more": 1, "geo": {"lat": 5}}, "items": []}), "pass [[]]"),
        (json!({"home": {}, "other": [1]}), "pass [[]]"),
        (
            json!([{"items": [{"n": 1}, {"n": 2}]}, {"items": [{"n": "many"}]}, {"lo": [1]}]),
            "fail [[],[readable_rows],[readable_rows]]",
        ),
    ] {
        assert_eq!(service.verdict("t", JSON, body.to_string()), expected, "{body}");
    }
    assert_eq!(service.post("t", JSON, r#"[{"lo": 1}, {"LO": 2}]"#).0, 400);
    assert_eq!(service.verdict("shape", JSON, r#"{"id": 1, "x": null}"#), "pass [[]]");
}

#[test]
fn bad_requests_get_a_clear_refusal_and_disturb_no_others() {
    let shell = Shell::new();
    let service = orders(&shell, &[]);
    let slow = [
        "POST /suites/orders HTTP/1.1\r\nhost: loc".into(),
        Service::head("/suites/orders", JSON, 99) + "[{",
    ];
    let slow = slow.map(|start| service.begin(&start).unwrap());
    let sparse = format!(
        "{{{}}}{}",
        Vec::from_iter((0..5000).map(|at| format!("\"k{at}\":1"))).join(","),
        "{}".repeat(5000)
    );
    let arrow = "application/vnd.apache.arrow.stream";
    for (kind, body, code, why) in [
        (JSON, b"[{\"id\": 1},\n{\"id\": }]".to_vec(), 400, "line 2"),
        (JSON, b"[{\"id\": 1}".into(), 400, "before its array is closed"),
        (JSON, b"[1, {\"id\": 1}]".into(), 400, "must be a JSON object"),
        (JSON, b"{\"id\": \"\xFF\"}".into(), 400, "not UTF-8"),
        (JSON, "{\"a\":".repeat(100_000).into(), 400, "64 levels"),
        (JSON, sparse.into(), 400, "send it in parts"),
        (JSON, Vec::new(), 400, "empty"),
        (JSON, vec![0x1F, 0x8B, 8, 0], 400, "compressed"),
        ("text/csv", b"id,amount\n1,2,3\n".into(), 400, "line 2"),
        (arrow, vec![0xFF; 64], 400, "Arrow IPC stream"),
        ("text/plain", b"{}".into(), 415, "Content-Type"),
    ] {
        let answer = service.post("orders", kind, body);
        assert!(answer.0 == code && answer.1.contains(why), "{why}: {answer:?}");
    }
    assert_eq!(service.post("nope", JSON, "{}").0, 404);
    assert_eq!(answer(service.begin(&Service::head("/suites/orders", JSON, 17 << 20)).unwrap()).0, 413);
    assert_eq!(service.get("/metrics", "host: rebound.example").0, 403);
    assert_eq!(service.verdict("orders", JSON, r#"{"id": 1}"#), "pass [[]]");
    assert_eq!(slow.map(|stream| answer(stream).0), [408, 408]);

    // Nine bodies of 15 MB are more than may be held at once.
    let hold = |_| {
        let mut stream = service.begin(&Service::head("/suites/orders", JSON, 16 << 20)).unwrap();
        drop(stream.write_all(&vec![b' '; 15 << 20]));
        stream
    };
    let held: Vec<TcpStream> = (0..9).map(hold).collect();
    assert!(held.into_iter().rev().any(|stream| answer(stream).0 == 429));
}

#[test]
fn only_the_health_check_answers_without_the_token() {
    let shell = Shell::new();
    let service = Service::start(&shell, &["sql/service.sql"], "sesame");
    for header in ["accept: */*", "authorization: Bearer sesam", "authorization: Basic sesame"] {
        assert_eq!(
            ["/", "/metrics", "/openapi.json", "/nope", "/health"].map(|path| service.get(path, header).0),
            [401, 401, 401, 401, 200]
        );
    }
    assert_eq!(service.post("orders", JSON, "{}").0, 401);
    let get = |path| service.get(path, "authorization: Bearer sesame").1;
    let has_run = |_| {
        std::thread::sleep(Duration::from_millis(100));
        get("/metrics").contains(r#"assay_monitor_runs_total{monitor="orders_watch",status="pass"} 1"#)
    };
    assert!((0..300).any(has_run) && get("/").contains("orders_watch"));
    assert!(
        serde_json::from_str::<Value>(&get("/openapi.json")).unwrap()["paths"]["/suites/{name}"].is_object()
    );
}

#[test]
fn a_service_that_could_not_work_does_not_start() {
    let shell = Shell::new();
    shell.write("typo.sql", "CREATE SUITE s ON 'sql/data/orders.csv' CHECKS (positive CHECK (amont > 0))");
    for (arguments, why) in [
        (&["typo.sql"][..], "amont"),
        (&["sql/service.sql", "--listen", "0.0.0.0:0"], "ASSAY_TOKEN"),
        (&["sql/service.sql", "--accepted", "a.parquet"], "a .jsonl file"),
    ] {
        let ran = shell.assay(&[&["serve"], arguments].concat());
        assert!(ran.code == 2 && ran.stderr.contains(why), "{ran:?}");
    }
}

#[test]
fn a_request_that_has_begun_is_finished_after_sigterm() {
    let shell = Shell::new();
    let mut service = orders(&shell, &[]);
    let mut stream = service.begin(&(Service::head("/suites/orders", JSON, 9) + "{\"id\"")).unwrap();
    assert_eq!(service.get("/health", "accept: */*").0, 200);
    shell.bash(&format!("kill -TERM {}; sleep 0.5", service.process.id()));
    stream.write_all(b": 1}").unwrap();
    assert_eq!((answer(stream).0, service.process.wait().unwrap().code()), (200, Some(0)));
}

#[test]
fn every_acknowledged_record_outlasts_a_kill() {
    let Some(servers) = Servers::new(&["postgres"]) else { return };
    let (shell, attach) =
        (Shell::new(), format!("ATTACH '{}' AS db (READ_WRITE);", servers.urls["postgres"]));
    shell.write("db.sql", &attach);
    for (good, bad, read) in [
        (
            "{suite}.jsonl",
            "bad/",
            "SELECT id FROM 'orders.jsonl' UNION ALL SELECT id FROM 'bad/' WHERE failed_checks = ['positive']",
        ),
        (
            "db.good",
            "db.bad",
            r"SELECT id FROM db.good UNION ALL SELECT regexp_match(record, '\d+')[1]::BIGINT FROM db.bad",
        ),
    ] {
        let mut acknowledged = Vec::new();
        for round in 0..3 {
            let service = orders(&shell, &["db.sql", "--accepted", good, "--rejected", bad]);
            let send = |id: &i64| {
                service
                    .post(
                        "orders",
                        JSON,
                        json!([{"id": id, "amount": 1}, {"id": id + 1, "amount": -1}]).to_string(),
                    )
                    .0
                    == 200
            };
            std::thread::scope(|scope| {
                let ids = |client: i64| (0..).map(move |at| round * 1_000_000 + client * 100_000 + 2 * at);
                assert!(send(&-2));
                let clients = [0, 1, 2, 3]
                    .map(|client| scope.spawn(move || Vec::from_iter(ids(client).take_while(send))));
                shell.bash(&format!("sleep 1.{}; kill -KILL {}", 3 * round, service.process.id()));
                acknowledged.extend(clients.into_iter().flat_map(|client| client.join().unwrap()));
            });
            shell.bash(r#"printf '{"id": 7, "amo' >> orders.jsonl"#);
        }
        drop(orders(&shell, &["db.sql", "--accepted", good]));
        let stored: std::collections::HashSet<i64> = query(&shell, "store", &format!("{attach} {read}"))
            .lines()
            .map(|id| id.parse().unwrap())
            .collect();
        assert!(
            !acknowledged.is_empty()
                && acknowledged.iter().all(|id| stored.contains(id) && stored.contains(&(id + 1))),
            "{good}"
        );
    }
}
