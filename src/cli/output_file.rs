//! The file of `--output`: rows in a format for programs, or a page or report made of them.

use std::path::Path;

use assay::arrow::array::RecordBatch;
use assay::arrow::datatypes::SchemaRef;
use assay::report::{Document, FileFormat, FileWriter, write_whole};
use assay::{Comparison, Error};

pub struct OutputFile<'a> {
    path: &'a Path,
    state: State,
    has_begun: bool,
}

enum State {
    Waiting(FileFormat),
    Rows(Box<FileWriter>),
    Document(Document),
}

impl<'a> OutputFile<'a> {
    /// Nothing is written until there are rows. `title` is for a page.
    pub fn new(path: &'a Path, title: &str) -> Result<Self, Error> {
        let state = match Document::for_path(path, title) {
            Some(document) => State::Document(document),
            None => State::Waiting(
                FileFormat::of_path(path)
                    .map_err(|error| Error::new(format!("{error}; or with .html or .xml for a report")))?,
            ),
        };
        Ok(Self { path, state, has_begun: false })
    }

    pub fn document(&mut self) -> Option<&mut Document> {
        if let State::Document(document) = &mut self.state { Some(document) } else { None }
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn begin(&mut self, schema: &SchemaRef) -> Result<(), Error> {
        self.has_begun = true;
        match &mut self.state {
            State::Waiting(format) => {
                self.state = State::Rows(FileWriter::create(self.path, *format, schema, true)?.into())
            }
            State::Document(document) => document.add(&RecordBatch::new_empty(schema.clone()))?,
            State::Rows(_) => {}
        }
        Ok(())
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        match &mut self.state {
            State::Rows(file) => file.write(batch),
            State::Document(document) => document.add(batch),
            State::Waiting(_) => self.begin(batch.schema_ref()).and_then(|()| self.write(batch)),
        }
    }

    pub fn finish(self, comparison: Option<&Comparison>) -> Result<(), Error> {
        match self.state {
            State::Rows(file) => file.finish(),
            State::Document(document) => write_whole(self.path, document.render(comparison)?.as_bytes()),
            State::Waiting(_) => Ok(()),
        }
    }
}
