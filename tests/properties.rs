//! Seeded random tables, against answers worked out in plain Rust.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use assay::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use fastrand::Rng;

use crate::support::Session;

fn awkward_text(rng: &mut Rng) -> String {
    let pieces = [
        "x",
        "word ",
        "é",
        ",",
        "\"",
        "\n",
        "\r\n",
        "\n7,\"looks like a row\"\n",
        "},\n{\"id\": 0}",
        "\\",
        "and a longer stretch of plain text",
    ];
    (0..rng.usize(1..12)).map(|_| rng.choice(pieces).unwrap()).collect()
}

/// The files are several pieces long, and most line ends in them are inside values.
#[test]
fn split_text_files_give_every_row_once_with_its_line() {
    let rng = &mut Rng::with_seed(1);
    let notes: Vec<String> = (0..45_000).map(|_| awkward_text(rng)).collect();
    let (mut csv, mut expected, mut line) = (String::from("id,note\r\n"), Vec::new(), 2);
    for (id, note) in notes.iter().enumerate() {
        write!(csv, "{id},\"{}\"\r\n", note.replace('"', "\"\"")).unwrap();
        expected.push(format!("{id}|{note}|{line}"));
        line += 1 + note.matches('\n').count();
    }
    let records: Vec<_> = notes
        .iter()
        .enumerate()
        .map(|(id, note)| serde_json::json!({"id": id, "more": [{"a": 1}, {"a": 2}], "note": note}))
        .collect();
    for threads in [1, 4] {
        let session = Session::with(threads, None);
        session.write("notes.csv", &csv);
        assert!(
            session.lines("SELECT id, note, _line FROM read_csv('${dir}/notes.csv', origin => true)")
                == expected
        );
        session.write("ragged.csv", format!("{csv}1,2,3\r\n"));
        assert!(
            session
                .error("FROM '${dir}/ragged.csv'")
                .contains(&format!("line {line}: the row has 3 field(s)"))
        );
    }
    let (session, expected) =
        (Session::new(), expected.iter().map(|row| row.rsplit_once('|').unwrap().0).collect::<Vec<_>>());
    let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
    for json in
        [lines, serde_json::to_string(&records).unwrap(), serde_json::to_string_pretty(&records).unwrap()]
    {
        session.write("notes.json", json);
        assert!(session.lines("SELECT id, note FROM '${dir}/notes.json'") == expected);
    }
}

struct Row {
    key: Option<i64>,
    amount: Option<f64>,
    code: Option<String>,
    note: String,
}

fn random_rows(rng: &mut Rng, count: usize) -> Vec<Row> {
    let row = |_| Row {
        key: (rng.u8(..20) > 0).then(|| rng.i64(..).rem_euclid(3 * count as i64)),
        amount: rng
            .choice([None, Some(f64::NAN), Some(-1.5), Some(0.0), Some(4.0), Some(99.0), Some(7.25)])
            .unwrap(),
        code: rng
            .choice([None, Some("7"), Some("12"), Some("n/a"), Some("a code longer than a view")])
            .unwrap()
            .map(String::from),
        note: awkward_text(rng),
    };
    (0..count).map(row).collect()
}

fn batch(rows: &[Row]) -> RecordBatch {
    let columns: [(&str, ArrayRef); 4] = [
        ("key", Arc::new(rows.iter().map(|row| row.key).collect::<Int64Array>())),
        ("amount", Arc::new(rows.iter().map(|row| row.amount).collect::<Float64Array>())),
        ("code", Arc::new(rows.iter().map(|row| row.code.as_ref()).collect::<StringArray>())),
        ("note", Arc::new(rows.iter().map(|row| Some(&row.note)).collect::<StringArray>())),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

#[test]
fn counts_and_failed_rows_agree_with_plain_code_on_any_threads_and_files() {
    let rows = random_rows(&mut Rng::with_seed(2), 24_000);
    let mut uses: HashMap<_, usize> = HashMap::new();
    rows.iter().for_each(|row| *uses.entry((row.key, &row.code)).or_default() += 1);
    let repeats = |row: &Row| uses[&(row.key, &row.code)] > 1;
    type Verdict<'a> = &'a dyn Fn(&Row) -> Option<bool>;
    let checks: [(&str, Verdict); 10] = [
        ("CHECK (amount BETWEEN 0 AND 9)", &|row| row.amount.map(|amount| (0.0..=9.0).contains(&amount))),
        ("CHECK (NOT (amount > 5))", &|row| row.amount.map(|amount| amount <= 5.0)),
        ("CHECK (code < 10)", &|row| row.code.as_ref().map(|code| code == "7")),
        ("CHECK (note NOT LIKE '%é,%')", &|row| Some(!row.note.contains("é,"))),
        ("CHECK (length(note) < 30)", &|row| Some(row.note.chars().count() < 30)),
        ("CHECK (length(code) = 2 OR code ~ 'view$')", &|row| {
            row.code.as_ref().map(|code| code == "12" || code.ends_with("view"))
        }),
        ("NOT MISSING (code)", &|row| Some(row.code.as_ref().is_some_and(|code| code != "n/a"))),
        ("UNIQUE (key, code)", &|row| row.key.and(row.code.as_ref()).map(|_| !repeats(row))),
        ("FOREIGN KEY (key) REFERENCES (SELECT value * 2 AS even FROM range(100000)) (even)", &|row| {
            row.key.map(|key| key % 2 == 0)
        }),
        ("CHECK (key IN (SELECT value * 3 FROM range(100000)))", &|row| row.key.map(|key| key % 3 == 0)),
    ];
    let count =
        |verdict: Verdict, wanted: Option<bool>| rows.iter().filter(|row| verdict(row) == wanted).count();
    let declared: Vec<String> =
        checks.iter().enumerate().map(|(at, (rule, _))| format!("k{at} {rule}")).collect();
    let mut profiles = Vec::new();
    for (threads, files) in [(1, 1), (2, 2), (5, 7)] {
        let session = Session::with(threads, None);
        for (at, part) in rows.chunks(rows.len().div_ceil(files)).enumerate() {
            session.engine.register("part", vec![batch(part)]).unwrap();
            session.lines(&format!("COPY part TO '${{dir}}/t/{at}.parquet'"));
        }
        let results =
            session.lines(&format!("CREATE SUITE s ON '${{dir}}/t' CHECKS ({}); RUN s", declared.join(", ")));
        let listed = session.lines("SELECT name, count(*) FROM (SELECT unnest(failed_checks) AS name FROM failed_rows(s)) GROUP BY name ORDER BY name");
        for (at, (rule, verdict)) in checks.iter().enumerate() {
            let (failed, unknown) = (count(verdict, Some(false)), count(verdict, None));
            assert!(
                results[at].contains(&format!("|fail|{failed}.0|24000.0|{unknown}|")),
                "{rule}: {failed} and {unknown}, not {}",
                results[at]
            );
            assert_eq!(listed[at], format!("k{at}|{failed}"), "{rule}");
        }
        let passing =
            rows.iter().filter(|row| checks.iter().all(|(_, verdict)| verdict(row) != Some(false))).count();
        assert_eq!(session.lines("SELECT count(*) FROM passed_rows(s)"), [passing.to_string()]);
        profiles.push(session.lines(
            "SELECT * EXCLUDE (mean, stddev), round(mean, 6), round(stddev, 6) FROM profile('${dir}/t')",
        ));
        assert_eq!(
            session.lines("SELECT first_not_null(key) FROM '${dir}/t'"),
            [rows.iter().find_map(|row| row.key).unwrap().to_string()]
        );
    }
    assert!(profiles.windows(2).all(|pair| pair[0] == pair[1]));
}
