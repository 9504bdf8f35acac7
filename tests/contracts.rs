//! Contracts in the Open Data Contract Standard.

use crate::store::query;
use crate::support::Shell;

const HEAD: &str = "apiVersion: v3.1.0\nkind: DataContract\nid: test\nversion: 1.0.0\nstatus: active\n";
const ROWS: &str = "id,code,n,day,mail\n1,NO,10,2020-01-01,a@example.com\n2,NO,20,2020-01-02,b@example.com\n3,N/A,,2020-01-03,\n4,,35,2020-01-04,c at home\n";

/// The status and the name of each check, on the rows as CSV and as Parquet, which must agree.
fn run(object: &str) -> Vec<String> {
    let shell = Shell::new();
    shell.write("t.csv", ROWS);
    shell.write("c.yaml", format!("{HEAD}schema:\n- name: t\n{object}"));
    query(&shell, "store", "COPY 't.csv' TO 't.parquet'");
    let [of_text, of_parquet] = ["t=t.csv", "t=t.parquet"].map(|place| {
        let ran = shell.assay(&["run", "c.yaml", "--var", place, "-o", "out.parquet"]);
        assert!(shell.files().contains(&"out.parquet".into()), "{ran:?}");
        query(
            &shell,
            "store",
            "SELECT check_name || ' ' || status FROM 'out.parquet' WHERE check_name !~ 'shape|logicaltype' ORDER BY 1",
        )
    });
    assert_eq!(of_text, of_parquet);
    of_text.lines().map(String::from).collect()
}

/// Each rule stands under a property, or the object if that is empty, and has the status that its id ends with.
fn assert_rules(rules: &[(&str, &str, &str)]) {
    let under = |owner: &str| {
        let own = rules.iter().enumerate().filter(|(_, rule)| rule.0 == owner);
        format!(
            "[{}]",
            Vec::from_iter(own.map(|(at, (_, rule, _))| format!("{{id: r{at:02}, {rule}}}"))).join(", ")
        )
    };
    let properties =
        ["id", "code", "n"].map(|name| format!("  - {{name: {name}, quality: {}}}\n", under(name))).concat();
    let expected: Vec<String> =
        rules.iter().enumerate().map(|(at, (.., status))| format!("r{at:02} {status}")).collect();
    assert_eq!(run(&format!("  quality: {}\n  properties:\n{properties}", under(""))), expected);
}

#[test]
fn each_operator_passes_and_fails() {
    let operators = [
        ("mustBe", "4", "5"),
        ("mustNotBe", "5", "4"),
        ("mustBeGreaterThan", "3", "4"),
        ("mustBeGreaterOrEqualTo", "4", "5"),
        ("mustBeLessThan", "5", "4"),
        ("mustBeLessOrEqualTo", "4", "3"),
        ("mustBeBetween", "[3, 5]", "[4, 5]"),
        ("mustNotBeBetween", "[4, 5]", "[3, 5]"),
    ];
    let rules = operators.map(|(operator, passes, fails)| {
        [(passes, "pass"), (fails, "fail")]
            .map(|(bound, status)| (format!("metric: rowCount, {operator}: {bound}"), status))
    });
    assert_rules(&Vec::from_iter(rules.iter().flatten().map(|(rule, status)| ("", rule.as_str(), *status))));
}

#[test]
fn each_metric_passes_and_fails() {
    let metrics = [
        ("n", "metric: nullValues", 1),
        ("n", "metric: nullValues, unit: percent", 25),
        ("code", "metric: missingValues", 2),
        ("code", "metric: missingValues, arguments: {missingValues: [NO, null]}", 3),
        ("code", "metric: invalidValues, arguments: {validValues: [NO, SE]}", 1),
        ("n", "metric: invalidValues, arguments: {validValues: [10, 20.0]}", 1),
        ("code", "metric: invalidValues, arguments: {pattern: '^[A-Z]/'}", 2),
        ("code", "metric: duplicateValues", 1),
        ("", "metric: duplicateValues, arguments: {properties: [code, id]}", 0),
        ("", "metric: duplicateValues, arguments: {properties: [code]}", 1),
        ("n", "type: sql, query: 'SELECT sum({property}) FROM ${object};'", 65),
        ("", "type: sql, query: 'SELECT count(*) > 3 FROM T'", 1),
    ];
    let rules = metrics.map(|(owner, rule, value)| {
        [(value, "pass"), (value + 1, "fail")]
            .map(|(value, status)| (owner, format!("{rule}, mustBe: {value}"), status))
    });
    assert_rules(&Vec::from_iter(
        rules.iter().flatten().map(|(owner, rule, status)| (*owner, rule.as_str(), *status)),
    ));
}

#[test]
fn what_cannot_run_is_reported() {
    assert_rules(&[
        ("", "type: text, description: Checked by eye", "warn"),
        ("", "type: custom, engine: soda, implementation: x", "error"),
        ("", "type: custom, engine: soda, implementation: x, severity: info", "warn"),
        ("", "metric: rowCount, mustBe: 9, severity: warning", "warn"),
        ("", "metric: rowCount", "error"),
        ("", "metric: median, mustBe: 1", "error"),
        ("", "metric: nullValues, mustBe: 0", "error"),
        ("", "metric: rowCount, mustBe: '4 OR true'", "error"),
        ("n", "metric: nullValues, mustBe: 1, arguments: {of: 1}", "error"),
        ("n", "metric: nullValues, mustBe: 1, mustBeLessThan: null", "error"),
        ("n", "metric: nullValues, mustBe: 1, validValues: [1]", "error"),
        ("n", "metric: nullValues, mustBe: 1, arguments: [1]", "error"),
        (
            "n",
            "metric: invalidValues, mustBe: 0, arguments: {pattern: [a], validValues: [10, 20, 35]}",
            "error",
        ),
        ("", "type: sql, query: 'SELECT 1; DROP VIEW t', mustBe: 1", "error"),
        ("", "type: sql, query: 'SELECT id FROM t', mustBe: 4", "error"),
        ("", "type: sql, query: 'SELECT max(nope) FROM t', mustBe: 1", "error"),
    ]);
    assert_eq!(
        run("  x-team: a\n  properties: [{name: id, requird: true}]\n"),
        ["unknown_requird error", "unknown_x_team warn"]
    );
}

#[test]
fn properties_have_their_keys_and_options_checked() {
    let found = run("  properties:
  - {name: id, logicalType: object, primaryKey: true, relationships: [{to: t.n}]}
  - {name: country, physicalName: code, physicalType: char(2), required: yes, unique: true, logicalTypeOptions: {minLength: 2, pattern: ^N}}
  - {name: n, logicalTypeOptions: {minimum: 10, exclusiveMaximum: 35, multipleOf: 10, format: u8}}
  - {name: mail, logicalType: string, logicalTypeOptions: {format: email}}\n");
    let expected = "code_minlength pass,code_pattern pass,code_physicaltype fail,code_required fail,code_unique fail,id_to_t_n fail,\
        mail_format fail,n_exclusivemaximum fail,n_format pass,n_minimum pass,n_multipleof fail,primary_key pass";
    assert_eq!(found.join(","), expected);
}

#[test]
fn types_and_what_is_nested_are_checked_at_the_server() {
    let shell = Shell::new();
    query(
        &shell,
        "store",
        "COPY (SELECT 1.5 AS n, DATE '2020-01-01' AS day, [{zip: 'a'}, {zip: NULL}] AS homes) TO 'c/data/t.parquet'",
    );
    let contract = "servers: [{server: real, type: local, path: 'data/{model}.parquet'}, {server: other, type: kafka}]
slaProperties: [{property: latency, value: 4, unit: d, element: t.day}, {property: retention, value: 1}]
schema:
- name: t
  properties:
  - {name: n, logicalType: integer}
  - {name: day, logicalType: date, logicalTypeOptions: {minimum: 2020-01-01}}
  - {name: homes, logicalType: array, logicalTypeOptions: {maxItems: 1}, items: {logicalType: object, properties: [{name: zip, logicalType: string, required: true}]}}";
    shell.write("c/t.yml", format!("{HEAD}{contract}"));
    assert!(shell.assay(&["run", "c/t.yml"]).stderr.contains("choose one with --server"));
    shell.write("t.sql", shell.assay(&["run", "c/t.yml", "--server", "real", "--print"]).stdout);
    assert_eq!(shell.assay(&["run", "t.sql", "-o", "out.parquet"]).code, 1);
    assert_eq!(
        query(
            &shell,
            "store",
            "SELECT string_agg(suite_name || '.' || check_name, ' ' ORDER BY suite_name, check_name) FROM 'out.parquet' WHERE status <> 'pass'"
        ),
        "contract.sla_retention t.homes_maxitems t.latency t.shape t_homes_item.zip_required"
    );
}

#[test]
fn strings_are_judged_as_they_are_written() {
    let shell = Shell::new();
    shell.write("t.csv", "price,flag\n1.5,TRUE\n1.50,true\n");
    let properties = "[{name: price, logicalType: string, unique: true, physicalType: VARCHAR2 (3)}, \
        {name: flag, logicalType: string, logicalTypeOptions: {pattern: ^true$}}]";
    shell.write("c.yaml", format!("{HEAD}schema: [{{name: prices, properties: {properties}}}]"));
    shell.assay(&["run", "c.yaml", "--var", "prices=t.csv", "-o", "out.parquet"]);
    let failed = "SELECT check_name FROM 'out.parquet' WHERE status <> 'pass' ORDER BY 1";
    assert_eq!(query(&shell, "store", failed), "flag_pattern\nprice_physicaltype");
    assert!(shell.assay(&["run", "c.yaml", "--var", "price=t.csv"]).stderr.contains("has no object `price`"));
}

#[test]
fn the_standards_examples_load() {
    let Some(corpus) = crate::corpus::named("ASSAY_CORPUS") else { return };
    let paths: Vec<_> =
        glob::glob(&format!("{}/odcs/*/*.yaml", corpus.display())).unwrap().map(Result::unwrap).collect();
    assert_eq!(paths.len(), 8);
    for path in paths {
        let sql = assay::contract::to_sql(&std::fs::read_to_string(&path).unwrap(), &path, Some("none"), &[])
            .unwrap();
        assay::Statement::split(&sql, None).iter().for_each(|statement| statement.check_syntax().unwrap());
        assert!(sql.contains("\nRUN ") && !sql.contains("unknown"), "{sql}");
    }
}
