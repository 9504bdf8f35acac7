//! Round bounds for a column of numbers, with room beyond today's values.

use super::Proposal;
use super::columns::Column;

/// What a name says of its values.
const KNOWN: [(&[&str], f64, f64); 6] = [
    (&["month"], 1.0, 12.0),
    (&["day"], 1.0, 31.0),
    (&["hour"], 0.0, 24.0),
    (&["minute", "second"], 0.0, 60.0),
    (&["lat", "latitude"], -90.0, 90.0),
    (&["lon", "lng", "longitude"], -180.0, 180.0),
];
/// In standard deviations from the mean. What lies beyond is taken to be wrong.
const WILD: f64 = 40.0;

/// To one digit, as SQL.
fn rounded(number: f64, round: fn(f64) -> f64) -> String {
    if number == 0.0 || !number.is_finite() {
        return "0".into();
    }
    let power = number.abs().log10().floor() as i32;
    let digit = round((number / 10_f64.powi(power) * 1e9).round() / 1e9);
    let number: f64 = format!("{digit}e{power}").parse().unwrap_or(number);
    if (-9..15).contains(&power) { number.to_string() } else { format!("{number:e}") }
}

pub fn round_up(number: f64) -> String {
    rounded(number, f64::ceil)
}

pub fn round_down(number: f64) -> String {
    rounded(number, f64::floor)
}

/// The strictest first.
pub fn ranges(column: Column) -> Option<Vec<Proposal>> {
    let [min, max] =
        ["min", "max"].map(|end| column.0.text(end)?.parse::<f64>().ok().filter(|end| end.is_finite()));
    let (min, max, mean, deviation) = (min?, max?, column.0.number("mean")?, column.0.number("stddev")?);
    let (name, lower) = (column.sql(), column.name().to_lowercase());
    let range =
        |condition: String| Proposal::new(column.name(), "range", format!("CHECK ({name} {condition})"));
    if let Some((_, least, most)) = KNOWN
        .iter()
        .find(|(names, least, most)| names.contains(&lower.as_str()) && *least <= min && max <= *most)
    {
        return Some(vec![range(format!("BETWEEN {least} AND {most}"))]);
    } else if lower.ends_with("year") && 1000.0 <= min && max <= 2100.0 {
        return Some(vec![range(format!("BETWEEN {} AND 2100", (min / 100.0).floor().min(19.0) * 100.0))]);
    } else if column.is_whole() && column.is_id() {
        // Ids go on rising.
        return (min >= 0.0).then(|| vec![range(">= 0".into())]);
    }
    let span = if max > min { max - min } else { max.abs().max(1.0) };
    let is_skewed = column.0.number("median").is_some_and(|median| mean - median > 0.1 * deviation);
    let (least, most) = (min - span, max + span);
    let least = round_down(if min >= 0.0 { least.max(0.0) } else { least });
    let tame = mean + WILD * deviation;
    let mut proposals = Vec::new();
    for (least, is_tight) in
        [("0", true), (&least, false)].into_iter().filter(|(_, is_tight)| !is_tight || min < 0.0 && is_skewed)
    {
        // A long tail reaches further tomorrow.
        let has_tail = deviation > 0.0 && tame < most;
        let most = if has_tail && tame < max { round_up(tame) } else { round_up(most) };
        let may_fail = if is_tight || has_tail { 0.5 } else { 0.0 };
        proposals.push(
            range(format!("BETWEEN {least} AND {most}")).allowing(may_fail, if has_tail { 0.1 } else { 0.0 }),
        );
    }
    proposals.push(range(format!("BETWEEN {least} AND {}", round_up(most))));
    Some(proposals)
}
