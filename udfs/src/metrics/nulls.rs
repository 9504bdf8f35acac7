//! How many values are there.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::BooleanBuffer;
use datafusion_common::Result;

use super::{Definition, Metric, Returns, Sink, Sum, counts, numbers, percent};
use crate::docs::FunctionDoc;
use crate::missing::Placeholders;

pub static METRICS: [Definition; 5] = [
    Definition {
        doc: FunctionDoc::new(
            "row_count",
            "The number of rows, NULL or not.",
            ("row_count(x) OF 1, NULL", "2"),
        ),
        returns: Returns::Count,
        build: |_, _| Metric::sum(Rows::All),
    },
    Definition {
        doc: FunctionDoc::new("null_count", "The number of NULLs.", ("null_count(x) OF 1, NULL, NULL", "2")),
        returns: Returns::Count,
        build: |_, _| Metric::sum(Rows::Null),
    },
    Definition {
        doc: FunctionDoc::new(
            "not_null_count",
            "The number of values that are not NULL.",
            ("not_null_count(x) OF 1, NULL, NULL", "1"),
        ),
        returns: Returns::Count,
        build: |_, _| Metric::sum(Rows::NotNull),
    },
    Definition {
        doc: FunctionDoc::new(
            "missing_count",
            "The number of values for which `is_missing` holds: NULL, NaN, blank or a placeholder.",
            ("missing_count(x) OF 'a', '', 'N/A', NULL", "3"),
        )
        .with_options(&["placeholders"]),
        returns: Returns::Count,
        build: |_, options| Metric::sum(Rows::Missing(options.placeholders()?)),
    },
    Definition {
        doc: FunctionDoc::new(
            "fill_rate",
            "The percent of rows that are not missing. NULL with no rows.",
            ("fill_rate(x, ['?']) OF 'a', 'NA', '?', NULL", "50.0"),
        )
        .with_options(&["placeholders"]),
        returns: Returns::Number,
        build: |_, options| Metric::sum(FillRate(options.placeholders()?)),
    },
];

/// A count of some of the rows.
#[derive(Debug)]
pub enum Rows {
    All,
    Null,
    NotNull,
    Missing(Placeholders),
}

impl Sum for Rows {
    fn width(&self) -> usize {
        1
    }

    fn add(&self, values: &ArrayRef, sink: &mut Sink) -> Result<()> {
        let all = || BooleanBuffer::new_set(values.len());
        let not_null = || values.logical_nulls().map_or_else(all, |nulls| nulls.into_inner());
        let rows = match self {
            Self::All => all(),
            Self::Null => !&not_null(),
            Self::NotNull => not_null(),
            Self::Missing(placeholders) => placeholders.missing_rows(values)?,
        };
        sink.add_rows(&rows, 0);
        Ok(())
    }

    fn finish(&self, counters: &[u64]) -> Result<ArrayRef> {
        Ok(counts(counters.iter().copied().map(Some)))
    }
}

#[derive(Debug)]
struct FillRate(Placeholders);

impl Sum for FillRate {
    fn width(&self) -> usize {
        2
    }

    fn add(&self, values: &ArrayRef, sink: &mut Sink) -> Result<()> {
        sink.add_rows(&!&self.0.missing_rows(values)?, 0);
        sink.add_rows(&BooleanBuffer::new_set(values.len()), 1);
        Ok(())
    }

    fn finish(&self, counters: &[u64]) -> Result<ArrayRef> {
        Ok(numbers(counters.as_chunks().0.iter().map(|&[filled, rows]| percent(filled, rows))))
    }
}
