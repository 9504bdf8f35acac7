//! Which column of the left goes with which of the right.

use arrow::datatypes::{Field, Fields};
use assay_udfs::values::Kind;
use datafusion::common::{Result, plan_datafusion_err, plan_err};

use super::CompareOptions;
use super::conversion::Conversion;
use super::tolerance::Tolerance;
use crate::error::{Explained, did_you_mean, suggest};
use crate::sources::places_among;
use crate::types::sql_name;
use crate::words::same_but_for_case;

const SIDES: [&str; 2] = ["left", "right"];

#[derive(Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Pair {
    /// The left's.
    pub name: String,
    pub conversion: Conversion,
    pub tolerance: Tolerance,
}

#[derive(Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Columns {
    /// With no key given, every column.
    pub key: Vec<Pair>,
    pub values: Vec<Pair>,
    /// The differences of schema that do not stop the comparison.
    pub notes: Vec<String>,
}

/// The place of a name: an exact match, or else one in any case.
fn find(fields: &Fields, name: &str) -> Option<usize> {
    fields
        .find(name)
        .map(|(place, _)| place)
        .or_else(|| fields.iter().position(|field| same_but_for_case(field.name(), name)))
}

fn names(fields: &Fields) -> Vec<&String> {
    fields.iter().map(|field| field.name()).collect()
}

impl Columns {
    /// Also gives, for each side, the places of its columns in the order of the pairs.
    pub fn pair(sides: [&Fields; 2], options: &CompareOptions) -> Result<(Self, [Vec<usize>; 2])> {
        let mut notes = Vec::new();
        let mut pairs = partners(sides, options, &mut notes)?;
        let take = |pairs: &mut Vec<[usize; 2]>, name: &String, role: &str| {
            let on_side =
                |side: usize| pairs.iter().position(|pair| Some(pair[side]) == find(sides[side], name));
            let unusable =
                || plan_datafusion_err!("`{name}` cannot {role}: it is ignored, or is in the key already");
            on_side(0).or_else(|| on_side(1)).ok_or_else(unusable)
        };
        let mut key = Vec::new();
        for name in &options.key {
            let place = take(&mut pairs, name, "be in the key")?;
            key.push(pairs.remove(place));
        }
        if options.key.is_empty() {
            key = std::mem::take(&mut pairs);
        }
        let mut own_tolerances = vec![None; pairs.len()];
        for (name, tolerance) in &options.tolerances.by_column {
            own_tolerances[take(&mut pairs, name, "have a tolerance")?] = Some(*tolerance);
        }
        match (key.is_empty(), options.key.is_empty() && !options.tolerances.for_all.is_none()) {
            (true, _) => return plan_err!("there are no columns to compare"),
            (_, true) => {
                return plan_err!("a tolerance needs a key: with none, every column is part of the key");
            }
            _ => {}
        }

        let mut convert = |places: &[usize; 2], is_key| {
            let [left, right]: [&Field; 2] = [0, 1].map(|side| sides[side][places[side]].as_ref());
            let [left_type, right_type] = [left, right].map(|field| sql_name(field.data_type()));
            let types = format!("{} is {left_type} on the left and {right_type} on the right", left.name());
            let conversion = Conversion::between(left.data_type(), right.data_type(), is_key);
            let conversion = conversion.ok_or_else(|| {
                plan_datafusion_err!("{types}, which cannot be compared")
                    .help(Some("cast one in a subquery, or ignore it".into()))
            })?;
            notes.extend(
                (left.name().to_lowercase() != right.name().to_lowercase())
                    .then(|| format!("{} is called {} on the right", left.name(), right.name())),
            );
            notes.extend((left_type != right_type).then_some(types));
            Ok::<_, datafusion::error::DataFusionError>(Pair {
                name: left.name().clone(),
                conversion,
                tolerance: Tolerance::default(),
            })
        };
        let key_pairs = key.iter().map(|places| convert(places, true)).collect::<Result<_>>()?;
        let mut values: Vec<Pair> =
            pairs.iter().map(|places| convert(places, false)).collect::<Result<_>>()?;
        for (pair, own) in values.iter_mut().zip(own_tolerances) {
            pair.tolerance =
                options.tolerances.for_column(&pair.name, own, &Kind::of(pair.conversion.data_type()))?;
        }
        let places = [0, 1].map(|side| key.iter().chain(&pairs).map(|pair| pair[side]).collect());
        Ok((Self { key: key_pairs, values, notes }, places))
    }
}

/// The places of the columns that are paired and not ignored.
fn partners(
    sides: [&Fields; 2],
    options: &CompareOptions,
    notes: &mut Vec<String>,
) -> Result<Vec<[usize; 2]>> {
    let tolerated = options.tolerances.by_column.iter().map(|(name, _)| name);
    for name in options.key.iter().chain(&options.ignore).chain(tolerated) {
        let lacking = [0, 1].map(|side| find(sides[side], name).is_none());
        let must_be_in_both = options.key.contains(name) && !options.by_position;
        if let Some(side) =
            lacking.iter().position(|&lacks| lacks).filter(|_| must_be_in_both || lacking == [true; 2])
        {
            let place = if lacking == [true; 2] {
                "either table".into()
            } else {
                format!("the {} table", SIDES[side])
            };
            return plan_err!("there is no column `{name}` in {place}").help(suggest(
                name,
                "columns",
                &names(sides[side]),
            ));
        }
    }
    let ignored: [Vec<usize>; 2] =
        sides.map(|fields| options.ignore.iter().filter_map(|name| find(fields, name)).collect());
    let pairs: Vec<[usize; 2]> = if options.by_position {
        // Where one side has more columns, the ignored ones are taken out first.
        let are_as_many = sides[0].len() == sides[1].len();
        let kept = |side: usize| {
            (0..sides[side].len())
                .filter(|place| are_as_many || !ignored[side].contains(place))
                .collect::<Vec<_>>()
        };
        kept(0).into_iter().zip(kept(1)).map(Into::into).collect()
    } else {
        let mut pairs: Vec<_> = places_among(sides[0], sides[1])
            .into_iter()
            .enumerate()
            .map(|(right, left)| [left, right])
            .collect();
        pairs.retain(|pair| pair[0] < sides[0].len());
        pairs.sort_unstable();
        pairs.dedup_by_key(|pair| pair[0]);
        pairs
    };
    for side in [0, 1] {
        let mut is_paired = vec![false; sides[side].len()];
        pairs.iter().for_each(|pair| is_paired[pair[side]] = true);
        for (place, field) in sides[side].iter().enumerate().filter(|(place, _)| !is_paired[*place]) {
            let (name, here) = (field.name(), SIDES[side]);
            if !ignored[side].contains(&place) {
                let near = did_you_mean(name, names(sides[1 - side])).filter(|_| !options.by_position);
                let help = near.map_or("leave it out with ignore".into(), |near| {
                    format!("{near} Rename it, or use ignore or by_position")
                });
                return plan_err!("the column `{name}` is only on the {here}").help(Some(help));
            }
            notes.push(format!("{name} is only on the {here}, and is ignored"));
        }
    }
    Ok(pairs
        .into_iter()
        .filter(|pair| [0, 1].iter().all(|&side| !ignored[side].contains(&pair[side])))
        .collect())
}
