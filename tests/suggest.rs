//! `assay suggest`: its suites hold today, hold on more of the same data, and catch real errors.

use std::collections::HashSet;

use crate::corpus::named;
use crate::store::query;
use crate::support::Shell;

/// The script, which has been seen to pass.
fn suggest(shell: &Shell, table: &str) -> String {
    drop(std::fs::remove_file(shell.0.path().join("checks.sql")));
    let ran = shell.assay(&["suggest", table, "-o", "checks.sql"]);
    assert!(ran.code == 0 && !shell.files().contains(&".assay".into()), "{ran:?}");
    let ran = shell.assay(&["run", "checks.sql", "--no-store"]);
    assert_eq!(ran.code, 0, "{ran:?}\n{}", shell.read("checks.sql"));
    shell.read("checks.sql")
}

/// One column of the results that fail.
fn failures(shell: &Shell, column: &str) -> Vec<String> {
    shell.assay(&["run", "checks.sql", "--no-store", "-o", "results.parquet"]);
    let sql = format!(
        "SELECT {column} FROM 'results.parquet' WHERE status IN ('fail', 'error') AND {column} IS NOT NULL"
    );
    query(shell, "store", &sql).lines().map(String::from).collect()
}

#[test]
fn a_folder_gets_keys_references_and_remarks() {
    let script = suggest(&Shell::new(), "sql/data");
    for part in [
        "PRIMARY KEY (id)",
        "REFERENCES 'sql/data/customers.csv' (id) TOLERATE",
        "is_email(email)",
        "IN ('paid', 'returned', 'shipped')",
        "-- status: 'shiped' is rare",
    ] {
        assert!(script.contains(part), "no {part} in {script}");
    }
}

#[test]
fn names_and_values_stay_what_they_are_and_none_is_sensitive() {
    let shell = Shell::new();
    let values = ["it's", "${env:HOME}", "'); DROP --", "a\\"];
    let row = |id: usize| {
        format!(
            "{id},{},x,078-05-112{},4111111111111111,no. 4111 1111 1111 1111,{id}\n",
            values[id % 4],
            id % 2
        )
    };
    shell.write(
        "it's ${x}.csv",
        "select,\"a \"\"b\"\"\n${c}\",null,ssn,card,note,078-05-1120\n".to_owned()
            + &(0..100).map(row).collect::<String>(),
    );
    let script = suggest(&shell, "it's ${x}.csv");
    assert!(
        script.contains("'$${env:HOME}'")
            && script.contains("is_ssn(ssn)")
            && !script.contains("078-05")
            && !script.contains("4111"),
        "{script}"
    );
    for (name, content) in
        [("empty.csv", "a,b\n"), ("nested.json", "{\"a\": {\"b\": 1}, \"c\": [1], \"d\": null}")]
    {
        shell.write(name, content);
        assert!(suggest(&shell, name).contains("COLUMNS (a"));
    }
}

#[test]
fn the_schema_of_an_attached_source_gets_a_suite_for_each_table() {
    let shell = Shell::new();
    let attach = "ATTACH 'sqlite:shop.db' AS db (READ_WRITE)";
    rusqlite::Connection::open(shell.0.path().join("shop.db"))
        .unwrap()
        .execute_batch("PRAGMA user_version = 1")
        .unwrap();
    let copy = |name| format!("CREATE TABLE db.{name} AS FROM 'sql/data/{name}.csv';");
    query(&shell, "store", &format!("{attach}; {}", ["orders", "customers"].map(copy).concat()));
    let ran = shell.assay(&["-c", attach, "suggest", "db", "-o", "checks.sql"]);
    assert!(shell.read("checks.sql").contains("REFERENCES db.customers (id)"), "{ran:?}");
    assert_eq!(shell.assay(&["-c", attach, "run", "checks.sql"]).code, 0);
}

#[test]
fn a_suite_from_one_half_holds_on_the_other() {
    let Some(flights) = named("ASSAY_FLIGHTS") else { return };
    // Every eighth flight, to be quick.
    for (name, step) in [("weather", 1), ("flights", 8)] {
        let text = std::fs::read_to_string(flights.join(format!("{name}.csv"))).unwrap();
        let (header, rows) = text.split_once('\n').unwrap();
        let (shell, rows) = (Shell::new(), rows.lines().step_by(step).collect::<Vec<_>>());
        let (first, second) = rows.split_at(rows.len() / 2);
        for (seen, unseen) in [(first, second), (second, first)] {
            shell.write("t.csv", format!("{header}\n{}\n", seen.join("\n")));
            suggest(&shell, "t.csv");
            shell.write("t.csv", format!("{header}\n{}\n", unseen.join("\n")));
            let mut failed = failures(&shell, "check_name || ': ' || message");
            // A wind of 1,048 miles an hour is a true error.
            failed.retain(|failure| !failure.contains("such as 1048.36"));
            assert!(failed.len() <= 1, "{name}: {failed:?}");
        }
    }
}

#[test]
fn a_suite_from_clean_data_catches_most_dirty_columns() {
    let Some(corpus) = named("ASSAY_CORPUS") else { return };
    let expected: serde_json::Value =
        serde_json::from_slice(&std::fs::read(corpus.join("raha/expected.json")).unwrap()).unwrap();
    let (mut caught, mut dirty) = (0, 0);
    for (name, expected) in expected.as_object().unwrap() {
        let shell = Shell::new();
        let [clean, spoilt] = ["clean", "dirty"]
            .map(|file| std::fs::read_to_string(corpus.join(format!("raha/{name}/{file}.csv"))).unwrap());
        shell.write("t.csv", &clean);
        suggest(&shell, "t.csv");
        // The two have other names for their columns.
        shell.write(
            "t.csv",
            format!("{}\n{}", clean.lines().next().unwrap(), spoilt.split_once('\n').unwrap().1),
        );
        let failed: HashSet<String> = failures(&shell, "column_name").into_iter().collect();
        let columns = expected["by_clean_column"].as_object().unwrap();
        assert!(failed.iter().all(|column| columns.contains_key(column)), "{name}: {failed:?}");
        (caught, dirty) = (caught + failed.len(), dirty + columns.len());
    }
    assert!(caught * 10 >= dirty * 7, "{caught} of {dirty}");
}
