//! What can be told of a pipeline from its text.

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use mongodb::bson::{Bson, Document};

use super::{ID, shell};
use crate::live::{Cell, Evidence};

pub fn read(text: &str, params: &[Cell]) -> Result<Vec<Document>> {
    let stage = |stage: Bson| match stage {
        Bson::Document(stage) => Ok(stage),
        other => plan_err!("a pipeline is a list of stages, each in braces, and {other} is not one"),
    };
    let stages: Vec<Document> = match shell::parse(text, params)? {
        Bson::Array(stages) => stages.into_iter().map(stage).collect::<Result<_>>()?,
        one => vec![stage(one)?],
    };
    match fields_at_any_depth(&stages).into_iter().find(|(name, _)| ["$out", "$merge"].contains(name)) {
        Some((name, _)) => plan_err!("pipeline() only reads, and {name} writes"),
        None => Ok(stages),
    }
}

fn fields_at_any_depth(stages: &[Document]) -> Vec<(&str, &Bson)> {
    let mut found: Vec<(&str, &Bson)> =
        stages.iter().flatten().map(|(name, value)| (name.as_str(), value)).collect();
    for at in 0.. {
        match found.get(at) {
            Some((_, Bson::Document(inner))) => {
                found.extend(inner.iter().map(|(name, value)| (name.as_str(), value)))
            }
            Some((_, Bson::Array(items))) => found.extend(items.iter().map(|item| ("", item))),
            Some(_) => {}
            None => break,
        }
    }
    found
}

/// The collections that the stages join.
pub fn other_collections(stages: &[Document]) -> impl Iterator<Item = &str> {
    fields_at_any_depth(stages).into_iter().filter_map(|field| match field {
        ("$lookup" | "$graphLookup", Bson::Document(join)) => join.get_str("from").ok(),
        ("$unionWith", Bson::Document(union)) => union.get_str("coll").ok(),
        ("$unionWith", Bson::String(name)) => Some(name),
        _ => None,
    })
}

/// The fields that the last stage to shape the documents names, in its order. They are columns
/// even if no document comes, or none has them.
pub fn stated_fields(stages: &[Document]) -> Vec<(String, Evidence)> {
    let keeps_shape = |name: &str| ["$match", "$sort", "$limit", "$skip", "$sample"].contains(&name);
    let is_left_out = |value: &Bson| matches!(value, Bson::Boolean(false) | Bson::Int32(0) | Bson::Int64(0));
    let names: indexmap::IndexSet<&str> =
        match stages.iter().flatten().filter(|(name, _)| !keeps_shape(name)).last() {
            Some((stage, Bson::String(name))) if stage == "$count" => {
                return vec![(name.clone(), Evidence::declared(DataType::Int64))];
            }
            Some((stage, Bson::Document(fields))) if stage == "$group" => {
                fields.keys().map(String::as_str).collect()
            }
            Some((stage, Bson::Document(fields))) if stage == "$project" => {
                let kept = fields
                    .iter()
                    .filter(|(_, value)| !is_left_out(value))
                    .filter_map(|(path, _)| path.split('.').next());
                (!fields.contains_key(ID)).then_some(ID).into_iter().chain(kept).collect()
            }
            Some(_) => Default::default(),
            None => [ID].into(),
        };
    names.into_iter().map(|name| (name.into(), Evidence::default())).collect()
}
