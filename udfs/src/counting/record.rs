//! A value with its count, as bytes: the unit of spilled runs and of aggregate states.
//!
//! A record is a varint of `length * 2 + (count != 1)`, the count if it is not 1, and the value.

use datafusion_common::{Result, exec_datafusion_err};

#[inline(always)]
pub fn write(out: &mut Vec<u8>, value: &[u8], count: u64) {
    write_varint(out, (value.len() as u64) << 1 | u64::from(count != 1));
    if count != 1 {
        write_varint(out, count);
    }
    out.extend_from_slice(value);
}

#[inline]
pub fn for_each<'a>(mut records: &'a [u8], mut visit: impl FnMut(&'a [u8], u64)) -> Result<()> {
    while !records.is_empty() {
        let (value, count) = read(&mut records).ok_or_else(damaged)?;
        visit(value, count);
    }
    Ok(())
}

#[cold]
pub fn damaged() -> datafusion_common::DataFusionError {
    exec_datafusion_err!("the stored counts of a metric are damaged")
}

#[inline(always)]
pub fn read<'a>(records: &mut &'a [u8]) -> Option<(&'a [u8], u64)> {
    let head = read_varint(records)?;
    let count = if head & 1 == 1 { read_varint(records)? } else { 1 };
    Some((records.split_off(..(head >> 1) as usize)?, count))
}

#[inline(always)]
fn write_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline(always)]
fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// The bytes that [`write`] appends.
pub fn size(value: &[u8], count: u64) -> usize {
    let varint = |number: u64| (64 - (number | 1).leading_zeros()).div_ceil(7) as usize;
    varint((value.len() as u64) << 1) + if count == 1 { 0 } else { varint(count) } + value.len()
}
