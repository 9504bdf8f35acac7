//! `compare` against a plain reference, on seeded random tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use assay::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use fastrand::Rng;

use crate::support::Session;

/// A value that sorts with NULL last.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Cell<T> {
    Is(T),
    Null,
}

impl<T: ToString + Clone> Cell<T> {
    fn random(rng: &mut Rng, value: impl FnOnce(&mut Rng) -> T) -> Self {
        if rng.u8(..12) == 0 { Self::Null } else { Self::Is(value(rng)) }
    }

    fn get(&self) -> Option<T> {
        if let Self::Is(value) = self { Some(value.clone()) } else { None }
    }

    fn text(&self) -> String {
        self.get().map_or("NULL".into(), |value| value.to_string())
    }
}

type Half = (Cell<i64>, Cell<String>);
/// The key, then the other values.
type Row = (Half, Half);

fn half(rng: &mut Rng, spread: i64) -> Half {
    let number = |rng: &mut Rng| match rng.u8(..20) {
        0 => rng.choice([i64::MIN, i64::MAX, -1, 237, 238, 255, 256, -256, -257]).unwrap(),
        _ => rng.i64(-spread..spread),
    };
    let text = |rng: &mut Rng| match rng.u8(..30) {
        0 => "long ".repeat(rng.usize(24..27)),
        _ => rng
            .choice([
                "",
                "a",
                "a\0",
                "ab",
                "B",
                "é",
                "the same long start, then 1",
                "the same long start, then 2",
            ])
            .unwrap()
            .into(),
    };
    (Cell::random(rng, number), Cell::random(rng, text))
}

fn tables(rng: &mut Rng, rows: usize) -> [Vec<Row>; 2] {
    let (spread, fault_share) =
        (rng.choice([2, rows as i64 + 1, 1 << 50]).unwrap(), rng.choice([0, 3, 60]).unwrap());
    let mut left: Vec<Row> = (0..rows).map(|_| (half(rng, spread), half(rng, 3))).collect();
    let mut right = Vec::new();
    for row in &left {
        match (rng.u8(..100) < fault_share).then(|| rng.u8(..4)) {
            None => right.push(row.clone()),
            Some(0) => {}
            Some(1) => right.extend([row.clone(), row.clone()]),
            Some(2) => right.extend([row.clone(), (half(rng, spread), half(rng, 3))]),
            Some(_) => right.push((row.0.clone(), half(rng, 3))),
        }
    }
    for side in [&mut left, &mut right] {
        match rng.u8(..5) {
            0 => rng.shuffle(side),
            1 => {}
            order => {
                side.sort_by(|a, b| a.0.cmp(&b.0));
                // The order holds until the very last row.
                let moved = usize::from(order == 2).min(side.len());
                side.rotate_left(moved);
            }
        }
    }
    [left, right]
}

fn batch(rows: &[Row]) -> RecordBatch {
    let numbers = |cell: fn(&Row) -> &Cell<i64>| {
        Arc::new(rows.iter().map(|row| cell(row).get()).collect::<Int64Array>()) as ArrayRef
    };
    let texts = |cell: fn(&Row) -> &Cell<String>| {
        Arc::new(rows.iter().map(|row| cell(row).get()).collect::<StringArray>()) as ArrayRef
    };
    let columns = [
        ("k", numbers(|row| &row.0.0)),
        ("t", texts(|row| &row.0.1)),
        ("n", numbers(|row| &row.1.0)),
        ("s", texts(|row| &row.1.1)),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

/// For each key in order, the values of each side that have no equal on the other, in order.
fn unmatched<K: Ord>(sides: &[Vec<Row>; 2], key: fn(&Row) -> K) -> BTreeMap<K, [Vec<&Row>; 2]> {
    let mut surplus: BTreeMap<&Row, i64> = BTreeMap::new();
    sides
        .iter()
        .zip([1, -1])
        .for_each(|(rows, sign)| rows.iter().for_each(|row| *surplus.entry(row).or_default() += sign));
    let mut groups: BTreeMap<K, [Vec<&Row>; 2]> = BTreeMap::new();
    for (row, count) in surplus {
        groups.entry(key(row)).or_default()[usize::from(count < 0)]
            .extend(vec![row; count.unsigned_abs() as usize]);
    }
    groups
}

fn expected_by_key(sides: &[Vec<Row>; 2]) -> Vec<String> {
    let mut lines = Vec::new();
    for (key, [left, right]) in unmatched(sides, |row| row.0.clone()) {
        for at in 0..left.len().max(right.len()) {
            let (diff, changes) = match (left.get(at), right.get(at)) {
                (Some((_, a)), Some((_, b))) => {
                    ("changed", vec![("n", a.0.text(), b.0.text()), ("s", a.1.text(), b.1.text())])
                }
                (Some(_), None) => ("only_left", Vec::new()),
                _ => ("only_right", Vec::new()),
            };
            let changes = changes
                .into_iter()
                .filter(|(_, a, b)| a != b)
                .map(|(name, a, b)| format!("{{column_name: {name}, left: {a}, right: {b}}}"));
            lines.push(format!(
                "{}|{}|{diff}|[{}]",
                key.0.text(),
                key.1.text(),
                changes.collect::<Vec<_>>().join(", ")
            ));
        }
    }
    lines
}

fn expected_with_no_key(sides: &[Vec<Row>; 2]) -> Vec<String> {
    let line = |((k, t), (n, s)): &Row, diff: &str| {
        format!("{}|{}|{}|{}|{diff}|[]", k.text(), t.text(), n.text(), s.text())
    };
    let lines = |[left, right]: [Vec<&Row>; 2]| {
        [
            left.iter().map(|row| line(row, "only_left")).collect::<Vec<_>>(),
            right.iter().map(|row| line(row, "only_right")).collect(),
        ]
        .concat()
    };
    unmatched(sides, Row::clone).into_values().flat_map(lines).collect()
}

fn check(session: &Session, tables: &str, sides: &[Vec<Row>; 2], seed: u64) {
    assert!(
        session.lines(&format!("FROM compare({tables}, key => ['k', 't'])")) == expected_by_key(sides),
        "seed {seed}"
    );
    assert!(
        session.lines(&format!("FROM compare({tables})")) == expected_with_no_key(sides),
        "seed {seed}, with no key"
    );
}

#[test]
fn small_tables_in_batches_of_any_size() {
    let sessions = [1, 2, 5].map(|threads| Session::with(threads, None));
    for seed in 0..90 {
        let (rng, session) = (&mut Rng::with_seed(seed), &sessions[seed as usize % 3]);
        let sides = tables(rng, [0, 1, 8, 70, 300][seed as usize % 5]);
        for (name, rows) in ["a", "b"].into_iter().zip(&sides) {
            let size = if seed % 2 == 0 { 1 } else { rng.usize(1..40) };
            session
                .engine
                .register(name, rows.chunks(size).map(batch).chain([batch(&[])]).collect())
                .unwrap();
        }
        check(session, "a, b", &sides, seed);
    }
}

#[test]
fn files_in_several_partitions_and_past_the_memory_limit() {
    for (seed, threads, rows) in
        [(1, 1, 5000), (2, 2, 5000), (3, 3, 5000), (4, 4, 5000), (5, 8, 5000), (7, 2, 150_000)]
    {
        let (rng, session) = (&mut Rng::with_seed(seed), Session::with(threads, Some(16_000_000)));
        let mut sides = tables(rng, rows);
        if rows > 5000 {
            rng.shuffle(&mut sides[1]);
        }
        for (name, rows) in ["a", "b"].into_iter().zip(&sides) {
            for (at, part) in rows.chunks(rows.len() / rng.usize(1..8) + 1).enumerate() {
                session.engine.register("part", vec![batch(part)]).unwrap();
                session.lines(&format!("COPY part TO '${{dir}}/{name}/{at}.parquet'"));
            }
        }
        check(&session, "'${dir}/a', '${dir}/b'", &sides, seed);
    }
}
