//! Arrow IPC files and streams. The whole file is one piece.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::RecordBatchReader;
use arrow::datatypes::Fields;
use arrow::ipc::reader::{FileReader, StreamReader};
use datafusion::common::Result;

use super::content::Content;
use super::{Batches, DataFile, in_batches};

#[derive(Debug)]
pub struct ArrowFile {
    content: Content,
    fields: Fields,
}

impl ArrowFile {
    pub fn open(content: &Content) -> Result<Self> {
        Ok(Self { content: content.clone(), fields: reader(content, None)?.schema().fields().clone() })
    }
}

fn reader(content: &Content, columns: Option<Vec<usize>>) -> Result<Box<dyn RecordBatchReader + Send>> {
    let input = BufReader::new(content.open()?);
    Ok(match content.read(0..6)? == b"ARROW1" {
        true => Box::new(FileReader::try_new(input, columns)?),
        false => Box::new(StreamReader::try_new(input, columns)?),
    })
}

impl DataFile for ArrowFile {
    #[cfg(feature = "cluster")]
    fn recipe(&self, pieces: &[usize]) -> Option<crate::sources::cluster::Recipe> {
        use crate::sources::cluster::{Reader, Recipe};
        Recipe::new(&self.content, Reader::Arrow, pieces.iter().copied())
    }

    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn pieces(&self) -> usize {
        1
    }

    fn rows(&self, _: usize) -> Option<u64> {
        None
    }

    fn bytes(&self, _: usize, _: &[usize]) -> u64 {
        self.content.len()
    }

    fn read(self: Arc<Self>, _: usize, columns: &[usize]) -> Result<Batches> {
        let batches = reader(&self.content, Some(columns.to_vec()))?;
        Ok(Box::new(batches.flat_map(|batch| in_batches(batch.map_err(Into::into)))))
    }
}
