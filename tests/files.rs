//! Formats that a `.slt` file cannot spell out.

use std::io::Write;

use assay::arrow::ipc::writer::{FileWriter, StreamWriter};

use crate::support::{Session, Shell, finish};

#[test]
fn compressed_text() {
    let session = Session::new();
    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let members = [gzip("a,b\n1,x\n"), gzip("2,y\n")].concat();
    session.write("t.csv.gz", &members);
    session.write(
        "t.JSONL.zst",
        zstd::encode_all(&b"{\"a\":1,\"b\":\"x\"}\n{\"a\":2,\"b\":\"y\"}"[..], 1).unwrap(),
    );
    session.write("parts/000000_0.gz", &members);
    for name in ["t.csv.gz", "t.JSONL.zst", "parts"] {
        assert_eq!(
            session.lines(&format!("SELECT a + 1, b FROM '${{dir}}/{name}'")),
            ["2|x", "3|y"],
            "{name}"
        );
    }
    session.write("cut.csv.gz", &members[..members.len() - 6]);
    assert!(session.error("FROM '${dir}/cut.csv.gz'").contains("cut.csv.gz"));
}

#[test]
fn arrow_files_and_streams() {
    let session = Session::new();
    let rows = session
        .try_run("SELECT value, arrow_cast('x' || value, 'Dictionary(Int8, Utf8)') AS text FROM range(2)")
        .unwrap()
        .unwrap();
    let (mut file, mut stream) = (
        FileWriter::try_new(Vec::new(), &rows.schema).unwrap(),
        StreamWriter::try_new(Vec::new(), &rows.schema).unwrap(),
    );
    file.write(&rows.batches[0]).unwrap();
    stream.write(&rows.batches[0]).unwrap();
    session.write("t/a.arrow", file.into_inner().unwrap());
    session.write("t/b", stream.into_inner().unwrap());
    assert_eq!(session.lines("SELECT text, value FROM '${dir}/t'"), ["x0|0", "x1|1", "x0|0", "x1|1"]);
    assert_eq!(session.lines("SELECT count(*) FROM '${dir}/t'"), ["4"]);
}

#[test]
fn workbooks() {
    let session = Session::new();
    let expected = [
        "1|00501|a, \"b\"\nc|1234.5|2024-01-31|2024-01-31T09:30:05|09:30:00|true",
        "2|90210|NULL|NULL|2024-02-01|2024-02-01T00:00:00|NULL|false",
    ];
    assert_eq!(session.lines("FROM 'tests/data/workbook.xlsx'"), expected);
    assert!(
        session.engine.progress().take_notices()[0]
            .ends_with("read the sheet 'Orders'; for 'Rates', say read_xlsx(path, sheet => name)")
    );
    for sheet in ["'rates'", "3"] {
        assert_eq!(
            session.lines(&format!(
                "SELECT rate * 2 FROM read_xlsx('tests/data/workbook.xlsx', sheet => {sheet})"
            )),
            ["0.2"]
        );
    }
    assert!(
        session
            .error("FROM read_xlsx('tests/data/workbook.xlsx', sheet => 'Rate')")
            .ends_with("did you mean `Rates`?")
    );
    assert!(session.error("FROM read_xlsx('sql/data/orders.csv')").contains("is not an xlsx workbook"));
}

#[test]
fn duckdb_reads_exported_parquet() {
    let Some(python) = crate::corpus::named("ASSAY_PYTHON") else { return };
    let shell = Shell::new();
    shell.assay(&["profile", "sql/data/orders.csv", "-o", "profile.parquet"]);
    shell.assay(&[
        "-o",
        "results.parquet",
        "-c",
        "CREATE SUITE s ON 'sql/data/orders.csv' CHECKS (a NOT NULL (amount)); RUN s",
    ]);
    let script = r#"
import duckdb
print(duckdb.sql("SELECT null_count, top_values[1].count FROM 'profile.parquet' WHERE column_name = 'id'").fetchall())
print(duckdb.sql("SELECT status, metric, typeof(run_at) FROM 'results.parquet'").fetchall())
"#;
    let ran = finish(&mut shell.command(python.to_str().unwrap()), script.as_bytes());
    assert_eq!(ran.stdout, "[(0, 1)]\n[('fail', 2.0, 'TIMESTAMP WITH TIME ZONE')]\n", "{}", ran.stderr);
}
