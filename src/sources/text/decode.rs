//! Turns a file into UTF-8.

use std::io::{Read, Write};

use datafusion::common::{Result, exec_err};
use encoding_rs::{DecoderResult, Encoding, UTF_8};

use crate::job::Job;
use crate::sources::content::{Content, ContentWriter};

const STEP_BYTES: u64 = 1 << 20;

/// Text that starts at `start`, after any byte-order mark. It is checked as it is read.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Text {
    #[cfg_attr(feature = "cluster", serde(skip))]
    pub content: Content,
    pub start: u64,
}

/// A byte-order mark decides the encoding; with none, it is the one given, or else UTF-8.
pub fn decode(content: &Content, given: Option<&'static Encoding>, job: &Job) -> Result<Text> {
    let content = content.decompressed(job)?;
    let (encoding, mark) = Encoding::for_bom(&content.read(0..3)?).unwrap_or((given.unwrap_or(UTF_8), 0));
    if encoding == UTF_8 {
        return Ok(Text { content, start: mark as u64 });
    }
    let (mut input, mut output) = (content.open()?.at(mark as u64), ContentWriter::new(job));
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let (mut bytes, mut text, mut line) = (Vec::new(), String::with_capacity(4 * STEP_BYTES as usize), 1);
    loop {
        bytes.clear();
        text.clear();
        let is_last = input.by_ref().take(STEP_BYTES).read_to_end(&mut bytes)? == 0;
        let (outcome, _) = decoder.decode_to_string_without_replacement(&bytes, &mut text, is_last);
        line += super::pieces::count_lines(text.as_bytes());
        if outcome != DecoderResult::InputEmpty {
            return exec_err!("line {line} is not valid {}", encoding.name());
        }
        output.write_all(text.as_bytes())?;
        if is_last {
            return Ok(Text { content: output.finish(content.name())?, start: 0 });
        }
    }
}
