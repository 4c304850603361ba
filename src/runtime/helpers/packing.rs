//! `struct`.

use crate::cpython::{Bytearray, Bytes, Float, Gil, Int, Obj, Owned, Str, imports};
use crate::runtime::packing::{Field, Format, LONGEST};
use crate::uops::enums::PackedSort;

pub fn float_of_bits(_: Gil, bits: u64, size: i64) -> f64 {
    if size == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

pub fn part_of_bytes(gil: Gil, data: Obj, start: usize, size: usize) -> Option<Owned> {
    let all = data.exactly().map(Bytes::bytes).or_else(|| data.exactly().map(Bytearray::bytes));
    Bytes::from_slice(gil, &all.expect("the uop has checked the class")[start..start + size])
}

pub fn bytes_of_int(gil: Gil, value: i64, size: usize, is_big: i64) -> Option<Owned> {
    let bytes = if is_big != 0 { (value << (64 - 8 * size)).to_be_bytes() } else { value.to_le_bytes() };
    Bytes::from_slice(gil, &bytes[..size])
}

fn bits_of(value: Obj, field: Field) -> Option<u64> {
    let (int, spare_bits) = (|| value.exactly::<Int>()?.value(), 64 - 8 * field.size as u32);
    match field.sort {
        PackedSort::Signed => int().filter(|&int| int << spare_bits >> spare_bits == int).map(|int| int as u64),
        PackedSort::Unsigned => u64::try_from(int()?).ok().filter(|int| int.leading_zeros() >= spare_bits),
        PackedSort::Real if field.size == 8 => {
            Some(value.exactly::<Float>()?.value()).filter(|it| !it.is_nan()).map(f64::to_bits)
        }
        _ => None,
    }
}

pub fn pack_numbers(gil: Gil, format: Str, values: &[Obj]) -> Option<Owned> {
    let format = Format::parse(format).filter(|format| format.fields.len() == values.len())?;
    // Each field is written as a word whose other bytes are zero.
    let mut packed = [0; LONGEST + 8];
    for (&field, &value) in format.fields.iter().zip(values) {
        let spare_bits = 8 * 8_usize.checked_sub(field.size).filter(|&spare| spare < 8)?;
        let bits = bits_of(value, field)? << spare_bits;
        let bytes = if format.is_big_endian { bits.to_be_bytes() } else { (bits >> spare_bits).to_le_bytes() };
        packed[field.offset..][..8].copy_from_slice(&bytes);
    }
    Bytes::from_slice(gil, &packed[..format.size]).or_else(|| (imports::PyErr_Clear(gil), None).1)
}
