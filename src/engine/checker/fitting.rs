//! Gives a collection's column the type that the suite knows. A few records tell little of a type, and one bad
//! value must not turn the others into text, which compares in another way.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringViewArray, StructArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use assay_udfs::Placeholders;
use assay_udfs::values::{as_text, is_text, plain};
use datafusion::common::{Result, exec_err};

use crate::mask::excerpt;
use crate::sources::{convert, places_among, widen};
use crate::types::sql_name;
use crate::words::same_but_for_case;
use crate::writers::json;

const SHOWN_CHARACTERS: usize = 1000;

/// The rows whose value became NULL since its type cannot hold it, each with the reason.
pub type Misfits = Vec<(usize, String)>;

/// The known columns in their order, and then the others. With `pads`, one that is absent is NULL.
pub fn fit_all(
    found: &StructArray,
    known: &Fields,
    pads: bool,
    misfits: &mut Misfits,
) -> Result<Vec<(FieldRef, ArrayRef)>> {
    let mut columns: Vec<Option<(&String, ArrayRef)>> = vec![None; known.len()];
    for ((field, values), place) in
        found.fields().iter().zip(found.columns()).zip(places_among(known, found.fields()))
    {
        match known.get(place) {
            Some(known) => columns[place] = Some((known.name(), fit(values, known, misfits)?)),
            None if let Some(twin) =
                known.iter().find(|known| same_but_for_case(known.name(), field.name())) =>
            {
                return exec_err!("the field `{}` is also spelt `{}`", twin.name(), field.name());
            }
            None => columns.push(Some((field.name(), Arc::clone(values)))),
        }
    }
    for (column, known) in columns.iter_mut().zip(known).filter(|_| pads) {
        let data_type = if known.data_type().is_null() { &DataType::Utf8View } else { known.data_type() };
        column.get_or_insert_with(|| (known.name(), new_null_array(data_type, found.len())));
    }
    let with_field = |(name, values): (&String, ArrayRef)| {
        (Arc::new(Field::new(name, values.data_type().clone(), true)), values)
    };
    Ok(columns.into_iter().flatten().map(with_field).collect())
}

fn fit(values: &ArrayRef, known: &FieldRef, misfits: &mut Misfits) -> Result<ArrayRef> {
    let (values, wanted) = (&plain(values)?, known.data_type());
    Ok(match (values.data_type(), wanted) {
        (found, _) if found == wanted || wanted.is_null() => Arc::clone(values),
        _ if values.logical_null_count() == values.len() => new_null_array(wanted, values.len()),
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let (fields, columns): (Vec<_>, _) =
                fit_all(values.as_struct(), fields, true, misfits)?.into_iter().unzip();
            Arc::new(StructArray::try_new_with_length(
                fields.into(),
                columns,
                values.nulls().cloned(),
                values.len(),
            )?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let (lists, mut own) = (values.as_list::<i32>(), Misfits::new());
            let items =
                fit(lists.values(), &Arc::new(item.as_ref().clone().with_name(known.name())), &mut own)?;
            let row =
                |item: usize| lists.offsets().partition_point(|&start| start as usize <= item).checked_sub(1);
            misfits.extend(
                own.into_iter()
                    .filter_map(|(item, why)| Some((row(item).filter(|&row| row < lists.len())?, why))),
            );
            let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Arc::new(ListArray::try_new(item, lists.offsets().clone(), items, lists.nulls().cloned())?)
        }
        // 1.5 is no mistake in a column that has had only whole numbers so far.
        (found, _) if found.is_numeric() && wanted.is_numeric() => {
            let is_kept = |fitted: &ArrayRef| cast(fitted, found).is_ok_and(|back| *back == **values);
            convert(values, known).ok().filter(is_kept).unwrap_or_else(|| Arc::clone(values))
        }
        (DataType::Timestamp(unit, _), DataType::Timestamp(usual, zone)) => {
            cast(&cast(values, &DataType::Int64)?, &DataType::Timestamp(*unit, zone.clone()))
                .and_then(|moments| cast(&moments, &DataType::Timestamp(*unit.max(usual), zone.clone())))?
        }
        (DataType::Date32, DataType::Timestamp(..)) => convert(values, known)?,
        (found, _) if !found.is_nested() && is_text(wanted) => cast(&as_text(values)?, wanted)?,
        (found, _) if widen(found, wanted).is_some_and(|wide| !is_text(&wide)) => Arc::clone(values),
        _ => read_each(values, known, misfits)?,
    })
}

fn read_each(values: &ArrayRef, known: &FieldRef, misfits: &mut Misfits) -> Result<ArrayRef> {
    let spelt =
        if values.data_type().is_nested() { Arc::new(json::as_texts(values)?) } else { as_text(values)? };
    let (spelt, wanted, markers) =
        (cast(&spelt, &DataType::Utf8View)?, known.data_type(), Placeholders::default());
    if is_text(wanted) {
        return Ok(spelt);
    }
    let has_value = |text: &&str| !(markers.is_missing(text) || wanted.is_nested() && *text == "{}");
    let texts: StringViewArray =
        spelt.as_string_view().iter().map(|text| text.map(str::trim).filter(has_value)).collect();
    let read =
        |as_type: &DataType| cast(&texts, as_type).unwrap_or_else(|_| new_null_array(wanted, texts.len()));
    let typed = match wanted {
        DataType::Decimal128(_, scale) => read(&DataType::Decimal128(38, (*scale).max(12))),
        _ if wanted.is_integer() => [DataType::Int64, DataType::Float64]
            .iter()
            .map(read)
            .min_by_key(|typed| typed.null_count())
            .unwrap_or(spelt),
        _ if wanted.is_nested() => new_null_array(wanted, texts.len()),
        _ => read(wanted),
    };
    for (row, text) in texts.iter().enumerate().filter(|(row, _)| typed.is_null(*row)) {
        let why = |text| {
            format!(
                "`{}` is '{}', which is not {}",
                known.name(),
                excerpt(text, SHOWN_CHARACTERS),
                sql_name(wanted)
            )
        };
        misfits.extend(text.map(|text| (row, why(text))));
    }
    fit(&typed, known, misfits)
}

/// The paths of the columns and nested fields that are text.
pub fn text_paths(path: &str, data_type: &DataType, paths: &mut Vec<String>) {
    match data_type {
        DataType::Struct(fields) => fields
            .iter()
            .for_each(|field| text_paths(&format!("{path}.{}", field.name()), field.data_type(), paths)),
        DataType::List(item) => text_paths(path, item.data_type(), paths),
        _ => paths.extend(is_text(data_type).then(|| path.into())),
    }
}
