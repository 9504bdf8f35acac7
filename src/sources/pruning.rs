//! Leaves out the pieces that a filter cannot match, by partition values and Parquet statistics.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt64Array, new_null_array};
use arrow::compute::concat;
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, DFSchema, Result, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;

use super::table::{Origin, Part, Piece};
use super::{Bounds, FileTable};

pub(super) fn pieces_to_read(table: &FileTable, filters: &[Expr], session: &dyn Session) -> Vec<Piece> {
    let pieces = table.pieces().into_iter();
    // A filter that cannot be judged here is still applied to the rows.
    match conjunction(filters.iter().cloned()).map(|filter| may_match(table, filter, session)) {
        Some(Ok(wanted)) => {
            pieces.zip(wanted).filter_map(|(piece, wanted)| wanted.then_some(piece)).collect()
        }
        _ => pieces.collect(),
    }
}

fn may_match(table: &FileTable, filter: Expr, session: &dyn Session) -> Result<Vec<bool>> {
    let filter = session.create_physical_expr(filter, &DFSchema::try_from(Arc::clone(&table.schema))?)?;
    PruningPredicateBuilder::new()
        .with_file_schema(Arc::clone(&table.schema))
        .try_build(filter)?
        .prune(&Known(table))
}

struct Known<'a>(&'a FileTable);

impl Known<'_> {
    fn bound(&self, column: &Column, end: fn(Bounds) -> ArrayRef) -> Option<ArrayRef> {
        let (place, field) = self.0.schema.column_with_name(&column.name)?;
        let of_part = |part: &Arc<Part>| {
            let pieces = part.file.pieces();
            let known = match part.origin(place) {
                Origin::Constant(value) => value.to_array_of_size(pieces).ok(),
                Origin::Stored(at) => part.file.bounds(*at).map(end),
                Origin::Absent => None,
            };
            known
                .filter(|known| known.data_type() == field.data_type())
                .unwrap_or_else(|| new_null_array(field.data_type(), pieces))
        };
        let arrays: Vec<ArrayRef> = self.0.parts.iter().map(of_part).collect();
        concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).ok()
    }
}

impl PruningStatistics for Known<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bound(column, |bounds| bounds.least)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bound(column, |bounds| bounds.greatest)
    }

    fn num_containers(&self) -> usize {
        self.0.parts.iter().map(|part| part.file.pieces()).sum()
    }

    // Writers get null counts wrong too often for them to hide rows.
    fn null_counts(&self, _: &Column) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::new_null(self.num_containers())))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
