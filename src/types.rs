//! Data types under their SQL names.

use arrow::datatypes::DataType;

/// The column that numbers the rows, from 0.
pub const ROW_NUMBER: &str = "__row";
/// The session's time zone. Nothing depends on the machine's.
pub const UTC: &str = "+00:00";
/// In the metadata of a column of text that is mostly not text: `numbers` or `dates`.
pub const MOSTLY: &str = "assay.mostly";

pub(crate) fn sql_name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match data_type {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        UInt8 => "TINYINT UNSIGNED",
        UInt16 => "SMALLINT UNSIGNED",
        UInt32 => "INTEGER UNSIGNED",
        UInt64 => "BIGINT UNSIGNED",
        Float16 | Float32 => "REAL",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "TEXT",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BYTEA",
        Date32 | Date64 => "DATE",
        Timestamp(_, None) => "TIMESTAMP",
        Timestamp(_, Some(_)) => "TIMESTAMPTZ",
        Time32(_) | Time64(_) => "TIME",
        Duration(_) | Interval(_) => "INTERVAL",
        Map(..) => "MAP",
        Union(..) => "UNION",
        Dictionary(_, values) => return sql_name(values),
        RunEndEncoded(_, values) => return sql_name(values.data_type()),
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => {
            return format!("DECIMAL({digits},{scale})");
        }
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            return format!("{}[]", sql_name(item.data_type()));
        }
        Struct(fields) => {
            let fields =
                fields.iter().map(|field| format!("{} {}", field.name(), sql_name(field.data_type())));
            return format!("STRUCT<{}>", fields.collect::<Vec<_>>().join(", "));
        }
    };
    name.into()
}
