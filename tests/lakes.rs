//! Lakes in an object store, and table formats.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::store::{on_s3, query};
use crate::support::{Ran, finish};

#[test]
fn a_lake_of_more_than_a_page_of_keys_is_monitored_with_its_store_beside_it() {
    let Some((shell, folder)) = on_s3() else { return };
    let publish = |rows: &str| {
        format!(
            "CREATE SUITE s ON (SELECT value AS n, value % 1100 AS part FROM {rows}) CHECKS (a NOT NULL (n)); PUBLISH s TO '{folder}/lake/t/' PARTITION BY (part) APPEND"
        )
    };
    let store = format!("{folder}/store");
    for (rows, read) in [("range(2200)", "read 1,100 of 1,100"), ("range(2200, 2203)", "read 3 of 1,103")] {
        query(&shell, "local", &publish(rows));
        let ran = shell.assay(&["monitor", &format!("{folder}/lake/"), "--store", &store]);
        assert!(ran.code == 0 && ran.stderr.contains(read), "{ran:?}");
    }
    assert_eq!(
        query(
            &shell,
            &store,
            "SELECT metric FROM assay.results WHERE check_name = 'row_count' ORDER BY run_at"
        ),
        "2200.0\n2203.0"
    );
}

#[test]
fn a_delta_table_is_read_from_an_object_store() {
    let (Some((shell, folder)), Some(corpus)) = (on_s3(), crate::corpus::named("ASSAY_CORPUS")) else {
        return;
    };
    let table = corpus.join("delta/dv-partitioned-with-checkpoint");
    let Some(_) = shell.python(
        "tests/python/upload.py",
        &[table.join("delta").to_str().unwrap(), &format!("{folder}/lake/d")],
    ) else {
        return;
    };
    assert_eq!(
        query(
            &shell,
            "store",
            &format!("SELECT count(*) FROM compare('{folder}/lake/d', '{}/expected')", table.display())
        ),
        "0"
    );
    assert!(shell.assay(&["-c", &format!("FROM '{folder}/lake/d/part=1'")]).stderr.contains("Delta format"));
    assert_eq!(shell.assay(&["monitor", &format!("{folder}/lake"), "--store", "store"]).code, 0);
    assert_eq!(
        query(&shell, "store", "SELECT metric FROM assay.results WHERE check_name = 'row_count'"),
        "35.0"
    );
}

#[cfg(feature = "iceberg")]
#[test]
fn an_iceberg_table_has_the_rows_that_pyiceberg_reads() {
    let shell = crate::support::Shell::new();
    let Some(_) = shell.python("tests/python/iceberg.py", &[]) else { return };
    let differing = |table: &str| {
        query(
            &shell,
            "store",
            &format!(
                "SELECT count(*), (SELECT count(*) FROM '{table}') FROM compare('{table}', 'expected.parquet')"
            ),
        )
    };
    assert_eq!(differing("warehouse/shop/orders"), "0,790");
    assert_eq!(query(&shell, "store", "SELECT count(note), count(*) FROM 'warehouse/shop/empty'"), "0,0");
    assert!(shell.assay(&["-c", "FROM 'warehouse/shop/orders/data'"]).stderr.contains("Iceberg format"));
    if let Some((_, folder)) = on_s3() {
        shell.python("tests/python/upload.py", &["warehouse/shop/orders", &folder]);
        assert_eq!(differing(&folder), "0,790");
    }
    shell.bash("mv warehouse moved");
    assert_eq!(differing("moved/shop/orders"), "0,790");
    assert_eq!(shell.assay(&["monitor", "moved", "--include", "shop/orders", "--store", "store"]).code, 0);
    assert_eq!(
        query(&shell, "store", "SELECT sum(metric) FROM assay.results WHERE check_name = 'row_count'"),
        "790.0"
    );
}

/// Stands before the S3 server. The first `faults` requests that have `mark` in their first line are refused, or their answers cut short.
fn faulty(mark: &'static str, refuses: bool, faults: usize) -> (String, Arc<AtomicUsize>) {
    let server = std::env::var("AWS_ENDPOINT_URL").unwrap().replace("http://", "");
    let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (endpoint, count) = (format!("http://{}", listener.local_addr().unwrap()), Arc::clone(&seen));
    let serve = move |mut client: TcpStream| -> std::io::Result<()> {
        let (mut request, mut answer) = (Vec::new(), Vec::new());
        while !request.ends_with(b"\r\n\r\n") {
            request.extend(
                Read::bytes(&client)
                    .next()
                    .transpose()?
                    .ok_or(std::io::ErrorKind::UnexpectedEof)
                    .map(|byte| [byte])?,
            );
        }
        let request = String::from_utf8_lossy(&request).replacen("\r\n", "\r\nConnection: close\r\n", 1);
        let is_struck = request.lines().next().is_some_and(|line| line.contains(mark))
            && count.fetch_add(1, SeqCst) < faults;
        if is_struck && refuses {
            return client
                .write_all(b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
        let mut server = TcpStream::connect(&server)?;
        server.write_all(request.as_bytes()).and_then(|()| server.read_to_end(&mut answer))?;
        client
            .write_all(&answer[..answer.len() - if is_struck { 40 } else { 0 }])
            .and_then(|()| client.shutdown(Shutdown::Both))
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(serve(client))));
    (endpoint, seen)
}

#[test]
fn a_refused_request_or_a_dropped_connection_is_tried_again_and_never_gives_less() {
    let Some((shell, folder)) = on_s3() else { return };
    let copy = |name: &str| format!("COPY (FROM range(1000)) TO '{folder}/{name}';");
    query(
        &shell,
        "store",
        &["p/part-1.parquet", "p/part-2.parquet", "c/part-1.csv", "c/part-2.csv"].map(copy).concat(),
    );
    for (mark, refuses) in [("part-2", true), ("part-2", false), ("list-type", true), ("list-type", false)] {
        for faults in [2, usize::MAX] {
            let (endpoint, seen) = faulty(mark, refuses, faults);
            let arguments = ["monitor", &folder, "--no-store", "--format", "csv"];
            let Ran { code, stdout, stderr } =
                finish(shell.command("assay").args(arguments).env("AWS_ENDPOINT_URL", endpoint), b"");
            let counts: Vec<&str> = stdout.lines().filter(|line| line.contains(",row_count,")).collect();
            let is_whole =
                code == 0 && counts.len() == 2 && counts.iter().all(|line| line.contains(",2000.0,"));
            let is_refused = code == 2 && counts.iter().all(|line| line.contains(",error,"));
            assert!(
                if faults == 2 { is_whole } else { is_refused },
                "{mark} {refuses} {faults}: {counts:?} {stderr}"
            );
            assert!((3..40).contains(&seen.load(SeqCst)), "{mark} {refuses} {faults}: {seen:?}");
        }
    }
}
