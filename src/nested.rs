//! The fields of structs as columns of their own, such as `address.city`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;

/// The fields that are not structs, named by their paths.
pub fn leaves(fields: &Fields, prefix: &str) -> Vec<Field> {
    let of_field = |field: &Arc<Field>| match field.data_type() {
        DataType::Struct(inner) if !inner.is_empty() => leaves(inner, &format!("{prefix}{}.", field.name())),
        other => vec![Field::new(format!("{prefix}{}", field.name()), other.clone(), true)],
    };
    fields.iter().flat_map(of_field).collect()
}

/// The arrays of [`leaves`]. A field of a NULL struct is NULL.
pub fn flatten(array: &ArrayRef, arrays: &mut Vec<ArrayRef>) -> Result<()> {
    let Some(parent) = array.as_struct_opt().filter(|parent| parent.num_columns() > 0) else {
        arrays.push(Arc::clone(array));
        return Ok(());
    };
    parent.columns().iter().try_for_each(|child| match parent.null_count() {
        0 => flatten(child, arrays),
        _ => flatten(&nullif(child, &is_null(parent)?)?, arrays),
    })
}
