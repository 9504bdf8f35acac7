//! `match_records` on public data with answers, and on tables that could make it slow or rash.

use crate::support::Session;

/// Pairwise, of a query that has the columns `truth` and `match_group`.
fn f1(session: &Session, matched: &str) -> f64 {
    let pairs =
        |by: &str| format!("(SELECT sum(n * (n - 1)) FROM (SELECT count(*) AS n FROM found GROUP BY {by}))");
    let (both, claimed, real) = (pairs("truth, match_group"), pairs("match_group"), pairs("truth"));
    let sql = format!("CREATE OR REPLACE TABLE found AS {matched}; SELECT 2 * {both} / ({claimed} + {real})");
    session.lines(&sql)[0].parse().unwrap()
}

#[test]
fn public_sets_are_matched_with_the_defaults() {
    let Some(corpus) = crate::corpus::named("ASSAY_CORPUS") else { return };
    let session = Session::new();
    session.engine.set_variable("corpus", corpus.to_str().unwrap());
    let fields = "['given_name', 'surname', 'street_number', 'address_1', 'address_2', 'suburb', 'postcode', 'state', 'date_of_birth', 'soc_sec_id']";
    for set in ["dataset1", "dataset2"] {
        let matched = format!("match_records('${{corpus}}/febrl/{set}.csv', fields => {fields})");
        let score =
            f1(&session, &format!("SELECT split_part(rec_id, '-', 2) AS truth, match_group FROM {matched}"));
        assert!(score >= 0.98, "{set}: {score}");
    }
    let matched = "match_records('${corpus}/restaurants/restaurant-nophone-training.csv', fields => ['name', 'address', 'city', 'cuisine'])";
    let score = f1(&session, &format!("SELECT unique_id AS truth, match_group FROM {matched}"));
    assert!(score >= 0.9, "{score}");
}

#[test]
fn a_huge_block_and_empty_fields_merge_no_strangers_whatever_the_threads() {
    let people = "SELECT value % 19000 AS truth, 'Smith' AS surname, NULL::TEXT AS phone, 'N/A' AS note,
        CASE WHEN value % 19000 < 15000 THEN left(md5((value % 19000)::TEXT), 9) END AS name,
        CASE WHEN value % 19000 < 15000 THEN substr(md5((value % 19000 + 1e6)::TEXT), 1 + (value >= 19000)::INT, 12) END AS code FROM range(20000)";
    let matched = format!(
        "FROM match_records(({people}), fields => ['surname', 'phone', 'note', 'name', 'code'], block_by => 'surname')"
    );
    let [one, several] = [1, 4].map(|threads| Session::with(threads, None));
    assert_eq!(one.lines(&matched), several.lines(&matched));
    assert_eq!(f1(&one, &matched), 1.0);
}
