//! Makes one set of columns from those of several files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray, new_null_array};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use assay_udfs::values::is_text;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;

use crate::types::sql_name;

/// Column names in the order first seen. Files are matched to them by name, in any case.
#[derive(Debug, Default)]
pub struct Names {
    names: Vec<String>,
    exact: HashMap<String, usize>,
    folded: HashMap<String, usize>,
}

impl Names {
    /// The place of each of one file's columns, adding those that are new. An exact name wins,
    /// so a file that has both `a` and `A` keeps them apart.
    pub fn place<'a>(&mut self, names: impl Iterator<Item = &'a String> + Clone) -> Vec<usize> {
        let exact: Vec<Option<usize>> = names.clone().map(|name| self.exact.get(name).copied()).collect();
        let mut taken = vec![false; self.names.len()];
        exact.iter().flatten().for_each(|&place| taken[place] = true);
        let place = |(name, exact): (&String, Option<usize>)| {
            exact.unwrap_or_else(|| {
                let folded = name.to_lowercase();
                match self.folded.get(&folded).copied().filter(|&place| taken.get(place) == Some(&false)) {
                    Some(place) => {
                        taken[place] = true;
                        place
                    }
                    None => {
                        self.folded.entry(folded).or_insert(self.names.len());
                        self.exact.insert(name.clone(), self.names.len());
                        self.names.push(name.clone());
                        self.names.len() - 1
                    }
                }
            })
        };
        names.zip(exact).map(place).collect()
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }
}

/// Names that differ, and are not empty: `a, a, ` become `a, a_2, column3`.
pub fn distinct_names(given: &[String]) -> Vec<String> {
    let mut used: std::collections::HashSet<String> = given.iter().cloned().collect();
    let mut seen = std::collections::HashSet::new();
    let name = |(at, name): (usize, &String)| {
        if !name.is_empty() && seen.insert(name.clone()) {
            return name.clone();
        }
        let stem = if name.is_empty() { format!("column{}", at + 1) } else { name.clone() };
        let candidates = (1..).map(|copy| if copy == 1 { stem.clone() } else { format!("{stem}_{copy}") });
        candidates.into_iter().find(|candidate| used.insert(candidate.clone())).unwrap_or_default()
    };
    given.iter().enumerate().map(name).collect()
}

pub fn distinct_field_names(fields: &Fields) -> Vec<String> {
    distinct_names(&fields.iter().map(|field| field.name().clone()).collect::<Vec<_>>())
}

/// The type that the engine reads a stored type as.
pub fn usual(stored: &DataType) -> DataType {
    match stored {
        DataType::Dictionary(_, values) => usual(values),
        DataType::RunEndEncoded(_, values) => usual(values.data_type()),
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Float16 => DataType::Float32,
        DataType::Decimal32(digits, scale) | DataType::Decimal64(digits, scale) => {
            DataType::Decimal128(*digits, *scale)
        }
        other => other.clone(),
    }
}

/// A type that holds every value of both, or `None` if they are nested in different ways.
pub fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let (a, b) = (&usual(a), &usual(b));
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => Float64,
        _ if a.is_numeric() && b.is_numeric() => binary_numeric_coercion(a, b)?,
        (Timestamp(a, None), Timestamp(b, None)) => Timestamp(*a.max(b), None),
        (Timestamp(a, Some(zone)), Timestamp(b, Some(other))) => Timestamp(
            *a.max(b),
            Some(if zone == other { Arc::clone(zone) } else { crate::types::UTC.into() }),
        ),
        (Date32 | Date64, wide @ (Timestamp(_, None) | Date64))
        | (wide @ (Timestamp(_, None) | Date64), Date32 | Date64) => wide.clone(),
        (
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_),
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_),
        ) => BinaryView,
        (List(a) | LargeList(a) | FixedSizeList(a, _), List(b) | LargeList(b) | FixedSizeList(b, _)) => {
            List(Arc::new(Field::new_list_field(widen(a.data_type(), b.data_type())?, true)))
        }
        (Struct(a), Struct(b)) => Struct(widen_fields(a, b)?),
        (Map(_, _), Map(_, _)) if a.equals_datatype(b) => a.clone(),
        _ if a.is_nested() || b.is_nested() => return None,
        _ => Utf8View,
    })
}

fn widen_fields(a: &Fields, b: &Fields) -> Option<Fields> {
    let mut fields: Vec<Field> =
        a.iter().map(|field| Field::new(field.name(), field.data_type().clone(), true)).collect();
    for (field, place) in b.iter().zip(places_among(a, b)) {
        match fields.get_mut(place) {
            Some(known) => known.set_data_type(widen(known.data_type(), field.data_type())?),
            None => fields.push(Field::new(field.name(), field.data_type().clone(), true)),
        }
    }
    Some(fields.into())
}

/// For each of `other`, its place in `known`, or one past them if it has none.
pub fn places_among(known: &Fields, other: &Fields) -> Vec<usize> {
    let mut names = Names::default();
    names.place(known.iter().map(|field| field.name()));
    names.place(other.iter().map(|field| field.name()))
}

/// A file's column as the table's type. A value that would change is an error.
pub fn convert(array: &ArrayRef, field: &FieldRef) -> Result<ArrayRef> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    Ok(match (array.data_type(), field.data_type()) {
        (from, to) if from == to => Arc::clone(array),
        (DataType::Dictionary(..), _) => convert(&assay_udfs::values::plain(array)?, field)?,
        (DataType::Struct(from), DataType::Struct(to)) => {
            let mut columns: Vec<ArrayRef> =
                to.iter().map(|field| new_null_array(field.data_type(), array.len())).collect();
            for (column, place) in array.as_struct().columns().iter().zip(places_among(to, from)) {
                columns[place] = convert(column, &to[place])?;
            }
            Arc::new(StructArray::try_new_with_length(
                to.clone(),
                columns,
                array.nulls().cloned(),
                array.len(),
            )?)
        }
        (
            DataType::List(from) | DataType::LargeList(from) | DataType::FixedSizeList(from, _),
            DataType::List(to),
        ) => {
            let (_, offsets, items, nulls) =
                cast(array, &DataType::List(Arc::clone(from)))?.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(Arc::clone(to), offsets, convert(&items, to)?, nulls)?)
        }
        (DataType::RunEndEncoded(_, values), _) => convert(&cast(array, values.data_type())?, field)?,
        (from, DataType::Float64) if from.is_integer() || from.is_decimal() => {
            let floats = cast(array, &DataType::Float64)?;
            if distinct(&cast(&floats, from)?, array)?.has_true() {
                let (name, from) = (field.name(), sql_name(from));
                return exec_err!(
                    "`{name}` is {from} here and DOUBLE in another file, which cannot hold its values exactly"
                );
            }
            floats
        }
        (from, to) if is_text(to) && from.is_temporal() => cast(&assay_udfs::values::as_text(array)?, to)?,
        (_, to) => cast_with_options(array, to, &strict)?,
    })
}
