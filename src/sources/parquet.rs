//! Parquet files. A piece is a row group.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewBuilder};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use assay_udfs::values::is_text;
use bytes::Bytes;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::FixedLenByteArrayType;
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescPtr, TypePtr};
use uuid::Uuid;

use super::content::{Content, Reader};
use super::{BATCH_ROWS, Batches, Bounds, DataFile};
use crate::limits;
use crate::plans::batch_of;

/// Enough for most page headers, which is all that is read through the buffer.
const HEADER_BYTES: usize = 512;

#[derive(Debug)]
pub struct ParquetFile {
    content: Content,
    metadata: ArrowReaderMetadata,
    /// As `metadata` has them, but with UUIDs as text.
    fields: Fields,
    /// The leaf columns under each field.
    leaves: Vec<Vec<usize>>,
}

impl ParquetFile {
    pub fn open(content: &Content) -> Result<Self> {
        let footer = ParquetMetaDataReader::new().parse_and_finish(&content.open()?);
        let footer =
            footer.map_err(|error| exec_datafusion_err!("it is cut short, or is not Parquet ({error})"))?;
        let footer = Arc::new(with_true_row_count(footer));
        let columns = footer.file_metadata().schema_descr();
        if columns.columns().iter().any(|leaf| leaf.path().parts().len() > 2 * limits::NESTING) {
            return exec_err!("it nests more than {} levels deep", limits::NESTING);
        }
        let stored = ArrowReaderMetadata::try_new(Arc::clone(&footer), ArrowReaderOptions::new())?;
        let mut leaves = vec![Vec::new(); stored.schema().fields().len()];
        (0..columns.num_columns()).for_each(|leaf| leaves[columns.get_column_root_idx(leaf)].push(leaf));

        let mut remaining = columns.columns().iter();
        let fields = stored.schema().fields().iter().map(|field| as_read(field, true, &mut remaining));
        let wanted = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Fields>())));
        let metadata = ArrowReaderMetadata::try_new(footer, wanted)?;
        let stored = metadata.parquet_schema().root_schema().get_fields();
        let shown = |(field, stored): (&FieldRef, &TypePtr)| match stored.get_basic_info().logical_type_ref()
        {
            Some(LogicalType::Uuid) if !field.data_type().is_nested() => {
                Arc::new(Field::new(field.name(), DataType::Utf8View, field.is_nullable()))
            }
            _ => Arc::clone(field),
        };
        let fields = metadata.schema().fields().iter().zip(stored).map(shown).collect();
        Ok(Self { content: content.clone(), metadata, fields, leaves })
    }

    /// Arrow reads an interval without its months, which are its first four bytes.
    fn refuse_months(&self, piece: usize, leaf: usize) -> Result<()> {
        let chunk = self.metadata.metadata().row_group(piece).column(leaf);
        if chunk.column_descr().converted_type() != ConvertedType::INTERVAL {
            return Ok(());
        }
        let rows = self.rows(piece).unwrap_or(0) as usize;
        let pages = SerializedPageReader::new(Arc::new(self.content.open()?), chunk, rows, None)?;
        let mut reader =
            ColumnReaderImpl::<FixedLenByteArrayType>::new(chunk.column_descr_ptr(), Box::new(pages));
        let mut spans = Vec::new();
        while reader.read_records(BATCH_ROWS, Some(&mut Vec::new()), Some(&mut Vec::new()), &mut spans)?.0 > 0
        {
            if spans.drain(..).any(|span| !span.data().starts_with(&[0; 4])) {
                return exec_err!(
                    "`{}` has intervals with months, which cannot be read from Parquet",
                    chunk.column_path().string()
                );
            }
        }
        Ok(())
    }
}

/// Some writers leave the file's own count at zero; the row groups have the truth.
fn with_true_row_count(footer: ParquetMetaData) -> ParquetMetaData {
    let (file, rows) =
        (footer.file_metadata(), footer.row_groups().iter().map(|group| group.num_rows()).sum());
    if file.num_rows() == rows {
        return footer;
    }
    let (writer, pairs) = (file.created_by().map(String::from), file.key_value_metadata().cloned());
    let file = FileMetaData::new(
        file.version(),
        rows,
        writer,
        pairs,
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    ParquetMetaData::new(file, footer.row_groups().to_vec())
}

/// The field as it is best decoded: text as views, and INT96 in microseconds, which reach the year 9999.
fn as_read(field: &FieldRef, is_top: bool, leaves: &mut std::slice::Iter<ColumnDescPtr>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| as_read(field, false, leaves)).collect())
        }
        DataType::List(item) => DataType::List(as_read(item, false, leaves)),
        DataType::LargeList(item) => DataType::LargeList(as_read(item, false, leaves)),
        DataType::ListView(item) => DataType::ListView(as_read(item, false, leaves)),
        DataType::LargeListView(item) => DataType::LargeListView(as_read(item, false, leaves)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(as_read(item, false, leaves), *size),
        DataType::Map(entries, sorted) => DataType::Map(as_read(entries, false, leaves), *sorted),
        leaf => match leaves.next().map(|leaf| leaf.physical_type()) {
            Some(PhysicalType::INT96) => DataType::Timestamp(TimeUnit::Microsecond, None),
            _ if is_top && is_text(leaf) => DataType::Utf8View,
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// So that a UUID equals its text in a CSV file or in a check.
fn spell_uuids((column, field): (&ArrayRef, &FieldRef)) -> ArrayRef {
    let Some(uuids) = column.as_fixed_size_binary_opt().filter(|_| is_text(field.data_type())) else {
        return Arc::clone(column);
    };
    let mut texts = StringViewBuilder::with_capacity(uuids.len());
    for uuid in uuids.iter().map(|bytes| Uuid::from_slice(bytes?).ok()) {
        let mut buffer = Uuid::encode_buffer();
        texts.append_option(uuid.map(|uuid| uuid.hyphenated().encode_lower(&mut buffer)));
    }
    Arc::new(texts.finish())
}

impl DataFile for ParquetFile {
    #[cfg(feature = "cluster")]
    fn recipe(&self, pieces: &[usize]) -> Option<crate::sources::cluster::Recipe> {
        use crate::sources::cluster::{Reader, Recipe};
        Recipe::new(&self.content, Reader::Parquet, pieces.iter().copied())
    }

    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn pieces(&self) -> usize {
        self.metadata.metadata().num_row_groups()
    }

    fn rows(&self, piece: usize) -> Option<u64> {
        self.metadata.metadata().row_group(piece).num_rows().try_into().ok()
    }

    fn bytes(&self, piece: usize, columns: &[usize]) -> u64 {
        let group = self.metadata.metadata().row_group(piece);
        let leaves = columns.iter().flat_map(|&column| &self.leaves[column]);
        leaves
            .map(|&leaf| (group.column(leaf).compressed_size().unsigned_abs()).min(self.content.len()))
            .sum()
    }

    fn read(self: Arc<Self>, piece: usize, columns: &[usize]) -> Result<Batches> {
        let leaves = columns.iter().flat_map(|&column| self.leaves[column].iter().copied());
        leaves.clone().try_for_each(|leaf| self.refuse_months(piece, leaf))?;
        let chunks =
            leaves.clone().map(|leaf| self.metadata.metadata().row_group(piece).column(leaf).byte_range());
        let input =
            self.content.open_ranges(chunks.map(|(start, length)| start..start.saturating_add(length)))?;
        let mut batches = ParquetRecordBatchReaderBuilder::new_with_metadata(input, self.metadata.clone())
            .with_row_groups(vec![piece])
            .with_projection(ProjectionMask::leaves(self.metadata.parquet_schema(), leaves))
            .with_batch_size(BATCH_ROWS)
            .build()?;
        let (stated, mut found) = (self.rows(piece), 0);
        let wanted = Arc::new(Schema::new(
            columns.iter().map(|&column| Arc::clone(&self.fields[column])).collect::<Fields>(),
        ));
        Ok(Box::new(std::iter::from_fn(move || match batches.next() {
            Some(Err(error)) => Some(Err(error.into())),
            Some(Ok(batch)) => {
                found += batch.num_rows() as u64;
                let columns = batch.columns().iter().zip(wanted.fields()).map(spell_uuids).collect();
                Some(batch_of(&wanted, columns, batch.num_rows()))
            }
            None if stated == Some(found) => None,
            None => Some(exec_err!("row group {piece} has {found} rows, which is not what the footer says")),
        })))
    }

    /// Statistics leave out NaN, and old ones order text and unsigned numbers wrongly.
    fn bounds(&self, column: usize) -> Option<Bounds> {
        let (field, groups) = (&self.fields()[column], self.metadata.metadata().row_groups());
        let &[leaf] = &self.leaves[column][..] else { return None };
        let is_trusted = |group: &parquet::file::metadata::RowGroupMetaData| {
            let chunk = group.column(leaf);
            chunk.column_type() != PhysicalType::INT96
                && field == &self.metadata.schema().fields()[column]
                && chunk.statistics().is_none_or(|known| !known.is_min_max_deprecated())
        };
        if field.data_type().is_floating() || field.data_type().is_nested() || !groups.iter().all(is_trusted)
        {
            return None;
        }
        let converter =
            StatisticsConverter::from_column_index(leaf, field, self.metadata.parquet_schema()).ok()?;
        Some(Bounds {
            least: converter.row_group_mins(groups).ok()?,
            greatest: converter.row_group_maxes(groups).ok()?,
        })
    }
}

impl Length for Reader {
    fn len(&self) -> u64 {
        Reader::len(self)
    }
}

impl ChunkReader for Reader {
    type T = BufReader<Reader>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(HEADER_BYTES, self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        match start.checked_add(length as u64).filter(|&end| end <= Reader::len(self)) {
            Some(end) => Ok(self.read_range(start..end)?.into()),
            None => Err(ParquetError::EOF("a page lies past the end of the file".into())),
        }
    }
}
