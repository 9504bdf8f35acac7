//! What looks wrong in a column, from its row of a profile.

use crate::row::Row;
use crate::words::{brief, percent};

/// Values that are put where there is none.
const STAND_INS: [&str; 10] = [
    "-999",
    "-9999",
    "-99999",
    "9999",
    "99999",
    "999999",
    "0001-01-01",
    "1900-01-01",
    "1970-01-01",
    "9999-12-31",
];
/// In standard deviations from the mean.
const FAR_OUT: f64 = 50.0;

/// A sentence for each, the gravest first.
pub fn concerns(column: Row) -> Vec<String> {
    let count = |name| column.number(name).unwrap_or(0.0);
    let (rows, missing) = (count("row_count"), count("missing_count"));
    let present = rows - missing;
    if present == 0.0 {
        return Vec::from_iter((rows > 0.0).then(|| "it has no values".into()));
    }
    let some = |count: f64, [one, many]: [&str; 2]| {
        (count > 0.0).then(|| format!("{} {}", brief(count), if count == 1.0 { one } else { many }))
    };
    let is_text = column.text("data_type") == Some("TEXT");
    let semantic = column.text("semantic_type").zip(column.number("conformity"));
    let invalid = semantic.and_then(|(kind, share)| {
        let words = [format!("value is not a valid {kind}"), format!("values are not a valid {kind}")]
            .map(|words| words.replace('_', " "));
        some((present * (100.0 - share) / 100.0).round(), [&words[0], &words[1]])
    });
    let numbers = count("number_count");
    let mostly_numbers = is_text && semantic.is_none() && numbers >= 0.8 * present;
    let repeats = count("not_null_count") - count("distinct_count");
    let looks_like_key = (is_text
        || column.text("column_name").is_some_and(|name| name.to_lowercase().ends_with("id")))
        && semantic.is_none();
    let is_exact = column.number("unique_count").is_some();
    let found = [
        invalid,
        some(
            present - numbers,
            ["value is not a number, as the others are", "values are not numbers, as the others are"],
        )
        .filter(|_| mostly_numbers),
        misspelt(column).first().map(|(rare, common)| format!("'{rare}' is rare, and looks like '{common}'")),
        some(
            repeats,
            ["value repeats, and all others are different", "values repeat, and all others are different"],
        )
        .filter(|_| looks_like_key && is_exact && missing == 0.0 && repeats <= 0.005 * present),
        odd_pattern(column).filter(|_| semantic.is_none() && !mostly_numbers),
        odd_number(column, present),
        ["min", "max"]
            .into_iter()
            .filter_map(|end| column.text(end))
            .find(|end| is_stand_in(column, end))
            .map(|end| format!("{end} may stand for a value that is unknown")),
        some(
            count("nan_count") + count("infinite_count"),
            ["value is NaN or infinite", "values are NaN or infinite"],
        ),
        some(
            missing - count("null_count") - count("nan_count"),
            ["value is blank or a placeholder such as N/A", "values are blank or placeholders such as N/A"],
        ),
        some(
            column.entries("non_printable").iter().map(|entry| entry.1).fold(0.0, f64::max),
            ["value has characters that do not print", "values have characters that do not print"],
        ),
        (missing >= rows / 2.0)
            .then(|| format!("{} of its values are missing", percent(100.0 * missing / rows))),
        some(
            count("null_count"),
            [
                "value is missing, in a column that is otherwise full",
                "values are missing, in a column that is otherwise full",
            ],
        )
        .filter(|_| missing <= 0.005 * rows),
    ];
    found.into_iter().flatten().collect()
}

/// Each rare value that is all but a common one, with that one.
pub fn misspelt(column: Row) -> Vec<(String, String)> {
    if column.text("data_type") != Some("TEXT") {
        return Vec::new();
    }
    let (common, plain) = (column.entries("top_values"), |text: &str| text.trim().to_lowercase());
    let is_slip = |rare: &str, common: &str| {
        let is_word = rare.chars().filter(|letter| letter.is_alphabetic()).count() >= 5
            && !rare.contains(|digit: char| digit.is_ascii_digit());
        plain(rare) == plain(common)
            || is_word
                && rare.len().max(common.len()) <= 100
                && strsim::damerau_levenshtein(rare, common) == 1
    };
    let like = |(rare, few, _): (String, f64, f64)| {
        let (common, ..) =
            common.iter().find(|(common, many, _)| *many >= 20.0 * few && is_slip(&rare, common))?;
        Some((rare, common.clone()))
    };
    column.entries("rare_values").into_iter().filter_map(like).collect()
}

fn odd_pattern(column: Row) -> Option<String> {
    let (usual, _, share) =
        column.entries("top_patterns").into_iter().next().filter(|(usual, ..)| usual.contains('9'))?;
    let (rare, ..) = column.entries("rare_patterns").into_iter().find(|(rare, ..)| *rare != usual)?;
    (share >= 97.0 && column.number("missing_count") == column.number("null_count")).then(|| {
        format!(
            "{} of its values have the form {usual}, but some have others, such as {rare}",
            percent(share)
        )
    })
}

fn odd_number(column: Row, present: f64) -> Option<String> {
    let [min, max] = ["min", "max"]
        .map(|end| column.text(end).and_then(|end| end.parse::<f64>().ok()).filter(|end| end.is_finite()));
    let (min, max, mean, deviation) = (min?, max?, column.number("mean")?, column.number("stddev")?);
    // One wild value is itself most of the deviation.
    let far = FAR_OUT.min(0.8 * present.sqrt()).max(6.0) * deviation;
    let chart = column.entries("interval_chart");
    let negative: f64 =
        chart.iter().filter(|(bucket, ..)| bucket.starts_with("[-")).map(|bucket| bucket.2).sum();
    let is_skewed = column.number("median").is_some_and(|median| mean - median > 0.1 * deviation);
    match [max, min]
        .into_iter()
        .find(|end| (end - mean).abs() > far && column.number("outlier_count") < Some(0.05 * present))
    {
        Some(end) => {
            Some(format!("{} lies far from the other values, whose mean is {}", brief(end), brief(mean)))
        }
        None => (min < 0.0 && negative < 0.5 && is_skewed)
            .then(|| format!("a few values are negative, down to {}", brief(min))),
    }
}

fn is_stand_in(column: Row, end: &str) -> bool {
    let bare = end.trim_end_matches(".0").trim_end_matches("T00:00:00");
    // It must stand apart from the rest, which an id that reaches 9999 does not.
    STAND_INS.contains(&bare)
        && column.entries("interval_chart").iter().filter(|bucket| bucket.1 == 0.0).count() >= 2
}
