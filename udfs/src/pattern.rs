//! The shape of a text: a letter becomes `A`, a digit `9`, and all else stays.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, LargeStringArray};
use arrow::buffer::OffsetBuffer;
use datafusion_common::Result;

use crate::values::{as_text, for_each_text};

#[inline]
fn mask_byte(byte: u8) -> u8 {
    let letter = if (byte | 0x20).wrapping_sub(b'a') < 26 { b'A' } else { byte };
    if byte.wrapping_sub(b'0') < 10 { b'9' } else { letter }
}

/// The pattern of each value's spelling, as large strings.
pub fn patterns(array: &ArrayRef) -> Result<ArrayRef> {
    let texts = as_text(array)?;
    let (mut bytes, offsets) = match texts.as_string_opt::<i64>().filter(|texts| is_whole_ascii(texts)) {
        Some(texts) => (texts.value_data().to_vec(), texts.offsets().clone()),
        None => mask_wide_letters(&texts),
    };
    // One pass over the whole buffer, which the compiler turns into vector instructions.
    bytes.iter_mut().for_each(|byte| *byte = mask_byte(*byte));
    Ok(Arc::new(LargeStringArray::try_new(offsets, bytes.into(), texts.logical_nulls())?))
}

fn is_whole_ascii(texts: &LargeStringArray) -> bool {
    let offsets = texts.value_offsets();
    (offsets[texts.len()] - offsets[0]) as usize == texts.value_data().len() && texts.is_ascii()
}

/// Copies the texts into one buffer, with `A` for each letter that is not ASCII.
fn mask_wide_letters(texts: &ArrayRef) -> (Vec<u8>, OffsetBuffer<i64>) {
    let (mut masked, mut lengths) = (String::new(), vec![0; texts.len()]);
    for_each_text(texts, |row, text| {
        let start = masked.len();
        if text.is_ascii() {
            masked.push_str(text);
        } else {
            masked.extend(text.chars().map(|character| if is_letter(character) { 'A' } else { character }));
        }
        lengths[row] = masked.len() - start;
    });
    (masked.into_bytes(), OffsetBuffer::from_lengths(lengths))
}

#[inline]
fn is_letter(character: char) -> bool {
    // Unicode's own tables are searched slowly, so each block of 64 characters is looked up once.
    static BLOCKS: [OnceLock<u64>; 1 << 10] = [const { OnceLock::new() }; 1 << 10];
    let slowly = |code: u32| char::from_u32(code).is_some_and(|own| own.is_alphabetic() && !own.is_numeric());
    let (block, bit) = (character as u32 / 64, character as u32 % 64);
    let letters = || (0..64).map(|bit| u64::from(slowly(block * 64 + bit)) << bit).sum();
    BLOCKS
        .get(block as usize)
        .map_or_else(|| slowly(character.into()), |known| known.get_or_init(letters) >> bit & 1 == 1)
}
