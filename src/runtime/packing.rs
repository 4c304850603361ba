//! The formats of `struct`, as far as `dsl/packing.uops` knows them.

use arrayvec::ArrayVec;

use crate::cpython::Str;
use crate::uops::enums::PackedSort::{self, *};

const MOST_FIELDS: usize = 16;
/// In bytes.
pub const LONGEST: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub sort: PackedSort,
    pub offset: usize,
    pub size: usize,
}

/// It has at least one field.
pub struct Format {
    pub fields: ArrayVec<Field, MOST_FIELDS>,
    pub size: usize,
    pub is_big_endian: bool,
}

impl Format {
    #[inline]
    pub fn parse(format: Str) -> Option<Format> {
        let (order, codes) = match format.ascii()? {
            [order @ (b'<' | b'>' | b'!' | b'=' | b'@'), codes @ ..] => (*order, codes),
            codes => (b'@', codes),
        };
        // Both targets are little-endian, align a number to its size, and have eight bytes in a `long`.
        let is_native = order == b'@';
        let (mut fields, mut offset, mut count) = (ArrayVec::new(), 0_usize, None::<usize>);
        for &code in codes {
            let integer = if code.is_ascii_lowercase() { Signed } else { Unsigned };
            let (sort, size) = match code {
                b'0'..=b'9' => {
                    count = Some(Some(10 * count.unwrap_or(0) + usize::from(code - b'0')).filter(|&it| it <= LONGEST)?);
                    continue;
                }
                b'x' => {
                    offset += count.take().unwrap_or(1);
                    continue;
                }
                b's' => (Text, count.take().unwrap_or(1)),
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'i' | b'I' => (integer, 4),
                b'l' | b'L' => (integer, if is_native { 8 } else { 4 }),
                b'q' | b'Q' => (integer, 8),
                b'f' => (Real, 4),
                b'd' => (Real, 8),
                b'?' if !is_native => (Truth, 1),
                _ => return None,
            };
            if is_native && sort != Text {
                offset = offset.next_multiple_of(size);
            }
            for _ in 0..count.take().unwrap_or(1) {
                fields.try_push(Field { sort, offset, size }).ok()?;
                offset += size;
            }
        }
        let is_big_endian = matches!(order, b'>' | b'!');
        (count.is_none() && !fields.is_empty() && offset <= LONGEST).then_some(Format {
            fields,
            size: offset,
            is_big_endian,
        })
    }
}
