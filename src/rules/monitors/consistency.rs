//! How well a dataset agrees with another, in percent, for each column and as their mean.

use super::digest::{Column, Digest, is_named_as_id};
use super::sketch::Family;
use super::verdict::Fixed;
use crate::syntax::Metric;
use crate::words::brief;

/// The percent of rows, on the worse side, whose category the other side has.
const LEAST_CATEGORICAL: f64 = 99.0;
/// The smaller scale as a percent of the larger.
const LEAST_NORMALIZATION: f64 = 67.0;

pub fn figures<'a>(own: &'a Digest, other: &'a Digest) -> Vec<Fixed<'a>> {
    let paired = own
        .columns
        .iter()
        .enumerate()
        .map(|(place, column)| (Some(column), other.column(&column.name, place)));
    let lacking =
        other.columns.iter().enumerate().filter(|(place, column)| own.column(&column.name, *place).is_none());
    let pairs: Vec<_> = paired.chain(lacking.map(|(_, column)| (None, Some(column)))).collect();
    let mut all = Vec::new();
    for (metric, least) in [
        (Metric::DatatypeConsistency, 100.0),
        (Metric::CategoricalConsistency, LEAST_CATEGORICAL),
        (Metric::NormalizationConsistency, LEAST_NORMALIZATION),
    ] {
        let of_pair = |&(own, other): &(Option<&'a Column>, Option<&'a Column>)| {
            let (value, change) = match metric {
                Metric::DatatypeConsistency => types(own, other)?,
                Metric::CategoricalConsistency => categories(own?, other?)?,
                _ => scales(own?, other?)?,
            };
            let name = &own.or(other)?.name;
            Some(Fixed {
                metric,
                column: Some(name),
                value,
                min: Some(least),
                max: None,
                change: format!("`{name}` {change}"),
            })
        };
        let columns: Vec<Fixed> = pairs.iter().filter_map(of_pair).collect();
        if let Some(worst) = columns.iter().min_by(|a, b| a.value.total_cmp(&b.value)) {
            let value = columns.iter().map(|column| column.value).sum::<f64>() / columns.len() as f64;
            all.push(Fixed { column: None, value, ..worst.clone() });
        }
        all.extend(columns);
    }
    all
}

/// Types agree if they hold the same sort of value, as INTEGER and BIGINT do.
fn types(own: Option<&Column>, other: Option<&Column>) -> Option<(f64, String)> {
    let (Some(own), Some(other)) = (own, other) else {
        return Some((
            0.0,
            format!("is only in {} dataset", if own.is_some() { "this" } else { "the other" }),
        ));
    };
    if (own.present == 0) != (other.present == 0) {
        return Some((
            0.0,
            format!("has no values in {} dataset", if own.present == 0 { "this" } else { "the other" }),
        ));
    }
    let is_inferred_number = [own, other].iter().any(|column| column.data_type == "NUMBER");
    let agree = match (own.family, other.family) {
        (Family::Unknown, _) | (_, Family::Unknown) => return None,
        (Family::Other, Family::Other) => own.data_type == other.data_type,
        (a, b) => a == b || is_inferred_number && a.is_number() && b.is_number(),
    };
    let name =
        |column: &Column| if column.data_type.is_empty() { "TEXT".into() } else { column.data_type.clone() };
    Some((
        if agree { 100.0 } else { 0.0 },
        format!("is {} here, and {} in the other dataset", name(own), name(other)),
    ))
}

fn categories(own: &Column, other: &Column) -> Option<(f64, String)> {
    // In a small table, no value need come twice.
    let is_listed = |column: &Column| {
        column.present > 0 && column.common.iter().map(|&(_, count)| count).sum::<u64>() == column.present
    };
    let is_label = |column: &Column| {
        column.is_categorical() || column.family != Family::Whole && column.present <= 20 && is_listed(column)
    };
    if !(is_label(own) && other.present > 0 || is_label(other) && own.present > 0)
        || [own, other].iter().any(|column| column.family == Family::Fraction)
    {
        return None;
    }
    let side = |from: &Column, to: &Column, place: &str| {
        let shared: u64 = to.common.iter().map(|(value, _)| from.count_of(value)).sum();
        let stranger =
            from.common.iter().filter(|(value, _)| to.count_of(value) == 0).max_by_key(|&(_, count)| count);
        let such_as = stranger.map_or(String::new(), |(value, _)| format!(", such as '{value}'"));
        (
            100.0 * shared as f64 / from.present as f64,
            format!("has values that are only in {place} dataset{such_as}"),
        )
    };
    [side(own, other, "this"), side(other, own, "the other")].into_iter().min_by(|a, b| a.0.total_cmp(&b.0))
}

fn scales(own: &Column, other: &Column) -> Option<(f64, String)> {
    let size = |column: &Column| {
        let usual = column.quartiles.iter().map(|quartile| quartile.abs()).sum::<f64>() / 3.0;
        let extreme = || column.numbers.quantile(0.01).abs().max(column.numbers.quantile(0.99).abs());
        (column.numbers.count() > 0 && !is_named_as_id(&column.name)).then(|| (usual, extreme()))
    };
    let (here, there) = (size(own)?, size(other)?);
    let (here, there) = if here.0 > 0.0 && there.0 > 0.0 { (here.0, there.0) } else { (here.1, there.1) };
    let value = if here == there { 100.0 } else { 100.0 * here.min(there) / here.max(there) };
    let is_below = |column: &Column, other: &Column| column.quartiles[2] < 0.0 && other.quartiles[0] > 0.0;
    if is_below(own, other) || is_below(other, own) {
        return Some((0.0, "is mostly negative in one dataset, and positive in the other".into()));
    }
    Some((
        value,
        format!(
            "has values of about {} here, and of about {} in the other dataset",
            brief(here),
            brief(there)
        ),
    ))
}
