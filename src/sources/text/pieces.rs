//! Splits a text file into pieces that start at a record, in parallel.
//!
//! A line end may lie inside a quoted value, so the start of each piece is only a guess. It is
//! right if the piece before ends there; if not, the piece is surveyed again from the true place.

use std::ops::Range;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use rayon::prelude::*;

use super::decode::Text;
use crate::job::Job;
use crate::limits::RECORD_BYTES;

/// Small enough to stay in cache between splitting it into cells and converting them.
pub const PIECE_BYTES: u64 = 1 << 20;
/// Read past a piece's end, for the record that crosses it.
const SLACK_BYTES: u64 = 16 << 10;
/// The pieces surveyed at once, for each thread.
const WAVE: usize = 16;

#[derive(Debug, Clone)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Piece {
    pub bytes: Range<u64>,
    pub first_line: u64,
    pub rows: u64,
}

/// Why a survey stopped.
#[derive(Debug)]
pub enum Stop {
    /// The record that starts at this byte goes on past the text.
    Unfinished(usize),
    /// Something is wrong at this byte.
    Fault(usize, String),
}

pub struct Surveyed<T> {
    pub found: T,
    pub rows: u64,
    /// Where the next record starts.
    pub end: usize,
}

pub trait Surveyor: Sync {
    type Found: Send;

    /// The first place after the start of `bytes` that looks like the start of a record.
    fn guess_start(&self, bytes: &[u8]) -> Option<usize>;

    /// Reads the records that start before `stop`. `is_last` says that the file ends with `text`.
    fn survey(&self, text: &str, stop: usize, is_last: bool) -> Result<Surveyed<Self::Found>, Stop>;
}

struct Attempt<T> {
    start: u64,
    /// The lines before the end, or before the fault.
    lines: u64,
    outcome: Result<Surveyed<T>, String>,
}

/// Surveys all of `text`, whose first line is `first_line`, and hands over each piece's findings in order.
pub fn survey<S: Surveyor>(
    text: &Text,
    first_line: u64,
    piece_bytes: u64,
    surveyor: &S,
    job: &Job,
    mut keep: impl FnMut(S::Found),
) -> Result<Vec<Piece>> {
    let len = text.content.len();
    job.progress.expect(len - text.start);
    let starts: Vec<u64> = (text.start..len).step_by(piece_bytes as usize).collect();
    let (mut pieces, mut position, mut line) = (Vec::new(), text.start, first_line);
    for wave in starts.chunks(WAVE * rayon::current_num_threads()) {
        let guess = |&start: &u64| {
            job.workspace.check_running()?;
            let stop = (start + piece_bytes).min(len);
            job.progress.advance(stop - start);
            attempt(text, start..stop, start > text.start, surveyor)
        };
        let guesses: Vec<_> = wave.par_iter().map(guess).collect::<Result<_>>()?;
        for (guess, stop) in guesses.into_iter().zip(wave.iter().map(|start| (start + piece_bytes).min(len)))
        {
            let sure = match guess {
                _ if position >= stop => continue,
                Some(guess) if guess.start == position => Some(guess),
                _ => attempt(text, position..stop, false, surveyor)?,
            };
            let Some(Attempt { lines, outcome, .. }) = sure else { continue };
            let Surveyed { found, rows, end } = outcome.map_err(|fault| at_line(line + lines, &fault))?;
            keep(found);
            pieces.push(Piece { bytes: position..position + end as u64, first_line: line, rows });
            (position, line) = (position + end as u64, line + lines);
        }
    }
    pieces.retain(|piece| piece.rows > 0);
    Ok(pieces)
}

pub fn at_line(line: u64, fault: &str) -> DataFusionError {
    exec_datafusion_err!("line {line}: {fault}")
}

/// `None` if a guess led nowhere.
fn attempt<S: Surveyor>(
    text: &Text,
    range: Range<u64>,
    is_guess: bool,
    surveyor: &S,
) -> Result<Option<Attempt<S::Found>>> {
    // The byte before the range shows whether a record starts right at it.
    let (from, mut slack) = (range.start - u64::from(is_guess), SLACK_BYTES);
    loop {
        let bytes = text.content.read(from..range.end + slack)?;
        let is_last = from + bytes.len() as u64 == text.content.len();
        let Some(skipped) = (if is_guess { surveyor.guess_start(&bytes) } else { Some(0) }) else {
            return Ok(None);
        };
        let (start, bytes) = (from + skipped as u64, &bytes[skipped..]);
        let stop = range.end.saturating_sub(start) as usize;
        let (end, outcome) = match survey_bytes(bytes, stop, is_last, surveyor) {
            Ok(surveyed) => (surveyed.end, Ok(surveyed)),
            Err(Stop::Fault(at, fault)) => (at, Err(fault)),
            Err(Stop::Unfinished(_)) if is_guess && slack >= PIECE_BYTES => return Ok(None),
            Err(Stop::Unfinished(at)) if bytes.len() - at > RECORD_BYTES => (
                at,
                Err(format!(
                    "the record is longer than the limit of {} MB; is a quote not closed?",
                    RECORD_BYTES >> 20
                )),
            ),
            Err(Stop::Unfinished(_)) => {
                slack = (slack * 8).min(RECORD_BYTES as u64 + 8);
                continue;
            }
        };
        return Ok(Some(Attempt { start, lines: count_lines(&bytes[..end]), outcome }));
    }
}

fn survey_bytes<S: Surveyor>(
    bytes: &[u8],
    stop: usize,
    is_last: bool,
    surveyor: &S,
) -> Result<Surveyed<S::Found>, Stop> {
    surveyor.survey(as_utf8(bytes, is_last)?, stop, is_last)
}

/// The text of `bytes`, less a character that the end cuts in two.
pub fn as_utf8(bytes: &[u8], is_last: bool) -> Result<&str, Stop> {
    simdutf8::compat::from_utf8(bytes).or_else(|error| match error.error_len() {
        None if !is_last => as_utf8(&bytes[..error.valid_up_to()], true),
        _ => {
            let fault =
                "the text is not UTF-8; name its encoding, as in read_csv(path, encoding => 'windows-1252')";
            Err(Stop::Fault(error.valid_up_to(), fault.into()))
        }
    })
}

/// A line ends with LF, CR LF or CR.
pub fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|&at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// The place after the first line end.
pub fn next_line(bytes: &[u8]) -> Option<usize> {
    let end = memchr::memchr2(b'\n', b'\r', bytes)?;
    Some(end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 })
}

/// The text of a piece, for the scan.
pub fn read(text: &Text, piece: &Piece) -> Result<Vec<u8>> {
    text.content.read(piece.bytes.clone())
}

/// For a fault in the scan, which the survey would have met first.
pub fn changed<T>(_: T) -> DataFusionError {
    exec_datafusion_err!("the file changed while it was being read")
}

/// The line on which each record of a piece starts, from the bytes at which they do.
pub fn line_numbers(text: &str, piece: &Piece, starts: &[usize]) -> Vec<i64> {
    let (mut line, mut counted) = (piece.first_line, 0);
    let line_at = |&start: &usize| {
        (line, counted) = (line + count_lines(&text.as_bytes()[counted..start]), start);
        line as i64
    };
    starts.iter().map(line_at).collect()
}
