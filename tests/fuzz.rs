//! Mutated statements, formats and files must give a result or an error, and never a panic.
//!
//! These are seeded and quick. `ASSAY_FUZZ_SECONDS=600` keeps each going, on further seeds.

use std::time::{Duration, Instant};

use assay::Statement;
use assay_udfs::formats::{DateMask, DayOrder, Locale, Moment, NumberFormat};
use fastrand::Rng;

use crate::support::Session;

const PIECES: [&str; 40] = [
    "'",
    "\"",
    "(",
    ")",
    ",",
    ";",
    " ",
    "\n",
    "\r",
    "\t",
    "${",
    "}",
    "$$",
    "--",
    "/*",
    "-",
    ".",
    ":",
    "/",
    "%",
    "#",
    "0",
    "99999999999999999999",
    "E",
    "e+",
    "é",
    "İ",
    "語",
    "\u{202F}",
    "\0",
    "[",
    "]",
    "{",
    "\\",
    "MMMM",
    "yy",
    "SSSSSSSSSSSS",
    " NOT ",
    " IS DISTINCT FROM ",
    " TOLERATE ",
];

fn mutate(rng: &mut Rng, samples: &[&str]) -> String {
    let mut text: Vec<char> = rng.choice(samples).unwrap().chars().collect();
    for _ in 0..rng.usize(..4) {
        let start = rng.usize(..=text.len());
        let end = (start + rng.usize(..3) * rng.usize(..8)).min(text.len());
        let other =
            rng.choice(samples).unwrap().chars().skip(rng.usize(..20)).take(rng.usize(..20)).collect();
        text.splice(
            start..end,
            if rng.bool() {
                rng.choice(PIECES).unwrap().into()
            } else {
                String::from_iter::<Vec<char>>(other)
            }
            .chars(),
        );
    }
    text.into_iter().collect()
}

/// `case` says whether its input was accepted. Both outcomes must occur, or the fuzzing is idle.
fn fuzz(cases: u64, mut case: impl FnMut(&mut Rng) -> bool) {
    let seconds = std::env::var("ASSAY_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let (started, mut outcomes) = (Instant::now(), [0_u64; 2]);
    for seed in (0..).take_while(|&seed| seed < cases || started.elapsed() < Duration::from_secs(seconds)) {
        outcomes[usize::from(case(&mut Rng::with_seed(seed)))] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > cases / 50), "{outcomes:?}");
}

#[test]
fn statements() {
    let samples = [
        "CREATE OR REPLACE SUITE s ON 'a' WHERE x ALLOW EMPTY CHECKS (a COLUMNS (id BIGINT, b) ONLY, b CHECK (x IS DISTINCT FROM 1) BY (y) TOLERATE 0.5 PERCENT WARN)",
        "CREATE SUITE s ON read_csv('a', skip => 1) CHECKS (f FOREIGN KEY (a) REFERENCES t (b) WHERE c, k PRIMARY KEY (a, b) TOLERATE 5,)",
        "EXPLAIN RUN a, b ON (SELECT 1); RUN ALL; DROP SUITE IF EXISTS s",
        "COPY (FROM profile(SELECT '$${x}')) TO 'x.csv' (FORMAT csv); DESCRIBE t; SET placeholders = ['a']",
    ];
    fuzz(5000, |rng| {
        let sql = mutate(rng, &samples);
        Statement::is_complete(&sql);
        let errors: Vec<_> = Statement::split(&sql, Some("fuzz.sql"))
            .iter()
            .filter_map(|statement| statement.check_syntax().err())
            .collect();
        errors.iter().for_each(|error| assert!(error.render(false).starts_with("error")));
        errors.is_empty()
    });
}

#[test]
fn date_masks() {
    let masks = ["yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "EEEE, d MMMM yy h:mm a z", "yyyyDDD", "d MMM yyyy"];
    let values = [
        "2024-01-31T09:05:59.123+02:00",
        "Wednesday, 31 January 24 9:05 PM EST",
        "2024366",
        "1 Mar 2024",
        "1/31/2024 9:05 pm",
        "Sept 3, 2024",
    ];
    fuzz(100_000, |rng| {
        let (value, locale) = (
            mutate(rng, &values),
            Locale::named(if rng.bool() { "en" } else { rng.choice(Locale::tags()).unwrap() }).unwrap(),
        );
        let moment = Moment::read(&value, DayOrder::MonthFirst).and_then(|moment| moment.epoch_units(1));
        DateMask::new(&mutate(rng, &masks), locale).is_ok_and(|mask| mask.matches(&value)) || moment.is_some()
    });
}

#[test]
fn number_formats() {
    let formats = ["#,##0.00;(#)", "'#'0.0E0 kg", "#,##,##0%", "0"];
    let values = [
        "1,234.50",
        "(12)",
        "#1.5E-3 kg",
        "12,34,567%",
        "-7",
        "a@example.com",
        "https://a.b/c?d#e",
        "4111 1111 1111 1111",
    ];
    fuzz(100_000, |rng| {
        let (value, locale) =
            (mutate(rng, &values), Locale::named(rng.choice(Locale::tags()).unwrap()).unwrap());
        let conforms = assay_udfs::semantic::TYPES.iter().filter(|kind| kind.conforms(&value)).count() > 0;
        NumberFormat::new(&mutate(rng, &formats), locale).is_ok_and(|format| format.matches(&value))
            || conforms
    });
}

#[test]
fn text_files() {
    let samples = [
        "a,b,c\n1,\"x,\"\"y\"\"\",2024-01-31\n2.5,,31/01/2024\r\n",
        "Title\n\na;b\n1.234,5;true\n−7;NA\n",
        "{\"a\":1,\"b\":{\"c\":[1,2.5e3,null]}}\n{\"a\":\"é\\n\",\"b\":\"N/A\"}\n",
        "[\n {\"a\": 12345678901234567.5},\n {\"a\": NaN, \"b\": [[true]]}\n]",
    ];
    let session = Session::with(1, None);
    fuzz(400, |rng| {
        session.write("file", mutate(rng, &samples));
        let table = rng
            .choice(["'${dir}/file'", "read_csv('${dir}/file', bad_rows => 'collect', origin => true)"])
            .unwrap();
        let error = session.try_run(&format!("FROM {table}")).err().map(|error| error.to_string());
        let content = std::fs::read_to_string(session.folder.path().join("file")).unwrap();
        assert!(
            error
                .iter()
                .all(|error| !error.contains("unexpected failure") && !error.contains("changed while")),
            "{error:?} from {content:?}"
        );
        error.is_none()
    });
}
