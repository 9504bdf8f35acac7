//! Writes records away as they come. Those that wait while one write lasts share the next.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::compute::concat_batches;
use datafusion::common::{Result, plan_err};
use indexmap::IndexMap;
use tokio::sync::{mpsc, oneshot};

use crate::engine::Engine;
use crate::error::Error;
use crate::plans::Held;
use crate::rules::FAILED_CHECKS;
use crate::storage::{Existing, Location, folder_of, sync_folder};
use crate::syntax::{Place, Target};
use crate::writers::{FileFormat, Writer, cannot_write, json};

const MOST_WAITING: usize = 1024;
/// Each write to a folder is a file, so it waits this long for company.
const LINGER: std::time::Duration = std::time::Duration::from_millis(200);

type Request = (RecordBatch, oneshot::Sender<Result<(), Error>>);

/// A `.jsonl` file, a folder of Parquet files or a table, that records are added to.
#[derive(Clone)]
pub struct Outlet(mpsc::Sender<Request>);

enum Destination {
    Lines(String, Arc<File>),
    Other(Engine, Target),
}

impl Engine {
    /// `target` is a quoted path, or a table of a source that is attached `READ_WRITE`.
    pub async fn outlet(&self, target: &str) -> Result<Outlet, Error> {
        let target = Target::of_text(target)?;
        let destination = match &target.place {
            Place::Path { path, .. } if !path.ends_with('/') => match Location::parse(path)? {
                Location::Local(file) if FileFormat::of_path(&file).ok() == Some(FileFormat::JsonLines) => {
                    Destination::Lines(
                        path.clone(),
                        open_lines(&file).map_err(|error| cannot_write(path, &error))?.into(),
                    )
                }
                _ => {
                    return Ok(plan_err!(
                        "records cannot be added to '{path}'; name a .jsonl file, a folder/ or a table"
                    )?);
                }
            },
            _ => self
                .own_task()
                .sink(&target, Existing::Append)
                .await
                .map(|_| Destination::Other(self.clone(), target))?,
        };
        let (sender, requests) = mpsc::channel(MOST_WAITING);
        tokio::spawn(destination.serve(requests));
        Ok(Outlet(sender))
    }
}

impl Outlet {
    /// When this returns, the records would outlast a crash.
    pub async fn write(&self, records: RecordBatch) -> Result<(), Error> {
        if records.num_rows() == 0 {
            return Ok(());
        }
        let ((sender, done), ended) = (oneshot::channel(), || Error::new("the writer has stopped"));
        self.0.send((records, sender)).await.map_err(|_| ended())?;
        done.await.map_err(|_| ended())?
    }
}

impl Destination {
    async fn serve(self, mut requests: mpsc::Receiver<Request>) {
        let mut waiting = Vec::new();
        while requests.recv_many(&mut waiting, MOST_WAITING).await > 0 {
            if matches!(&self, Self::Other(_, Target { place: Place::Path { .. }, .. })) {
                tokio::time::sleep(LINGER).await;
                waiting.extend(std::iter::from_fn(|| requests.try_recv().ok()).take(MOST_WAITING));
            }
            let mut alike = IndexMap::<_, Vec<Request>>::new();
            waiting.drain(..).for_each(|request| alike.entry(request.0.schema()).or_default().push(request));
            for (schema, requests) in alike {
                let all = concat_batches(&schema, requests.iter().map(|(records, _)| records));
                let together = async { self.write(all?).await }.await.map_err(Error::from);
                // A value that a table refuses must not cost the others their place.
                let may_differ = requests.len() > 1 && together.as_ref().is_err_and(|error| !error.is_outage);
                for (records, done) in requests {
                    drop(done.send(if may_differ {
                        self.write(records).await.map_err(Error::from)
                    } else {
                        together.clone()
                    }));
                }
            }
        }
    }

    async fn write(&self, mut records: RecordBatch) -> Result<()> {
        match self {
            Self::Lines(name, file) => {
                let (file, name) = (Arc::clone(file), name.clone());
                let append = move || {
                    let mut lines =
                        Writer::new(Vec::new(), FileFormat::JsonLines, records.schema_ref(), false)?;
                    let (lines, mut file) = (lines.write(&records).and_then(|()| lines.finish())?, &*file);
                    let length = file.metadata()?.len();
                    let written = file.write_all(&lines).and_then(|()| file.sync_data());
                    Ok(written
                        .inspect_err(|_| drop(file.set_len(length)))
                        .map_err(|error| cannot_write(&name, &error))?)
                };
                tokio::task::spawn_blocking(append).await.map_err(io::Error::other)?
            }
            Self::Other(engine, target) => {
                if matches!(target.place, Place::Table { .. })
                    && records.column_by_name(FAILED_CHECKS).is_some()
                {
                    records = as_json(records)?;
                }
                let task = engine.own_task();
                let sink = match &target.place {
                    // It was looked into at the start, and may by now have very many files.
                    Place::Path { path, .. } => crate::engine::sink::Sink::of_folder(Location::parse(path)?),
                    _ => task.sink(target, Existing::Append).await?,
                };
                task.write(sink, Held::of_batch(records)?.plan()?).await.map(drop)
            }
        }
    }
}

/// A rejected record may not fit a table's types, so it goes there as JSON.
fn as_json(mut records: RecordBatch) -> Result<RecordBatch> {
    let checks = records.remove_column(records.schema().index_of(FAILED_CHECKS)?);
    let texts: ArrayRef = Arc::new(json::as_texts(&(Arc::new(StructArray::from(records)) as _))?);
    Ok(RecordBatch::try_from_iter([("record", texts), (FAILED_CHECKS, checks)])?)
}

/// Takes off a last line that a crash left unfinished, and so was never acknowledged.
fn open_lines(path: &Path) -> io::Result<File> {
    std::fs::create_dir_all(folder_of(path))?;
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    file.try_lock().map_err(|_| io::Error::other("something else is writing to it"))?;
    let (length, mut end) = (file.metadata()?.len(), Vec::new());
    file.seek(SeekFrom::Start(length.saturating_sub(crate::limits::RECORD_BYTES as u64)))?;
    file.read_to_end(&mut end)?;
    match end.rsplit(|&byte| byte == b'\n').next().unwrap_or_default() {
        [] => {}
        last if serde_json::from_slice::<serde::de::IgnoredAny>(last).is_ok() => file.write_all(b"\n")?,
        last @ [b'{', ..] => file.set_len(length - last.len() as u64)?,
        _ => return Err(io::Error::other("its last line is not JSON")),
    }
    sync_folder(folder_of(path));
    Ok(file)
}
