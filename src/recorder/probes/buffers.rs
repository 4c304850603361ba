//! Probes of strided memory.

use super::Context;
use crate::uops::enums::ArrayElement;

pub(super) fn is_later_form(cx: &Context) -> bool {
    cx.wide
}

pub(super) fn element_of_format(_: &Context, character: i64) -> Option<ArrayElement> {
    Some(match u8::try_from(character).ok()? {
        b'd' => ArrayElement::F64,
        b'f' => ArrayElement::F32,
        b'q' | b'l' | b'n' => ArrayElement::I64,
        b'i' => ArrayElement::I32,
        b'I' => ArrayElement::U32,
        b'h' => ArrayElement::I16,
        b'H' => ArrayElement::U16,
        b'b' => ArrayElement::I8,
        b'B' => ArrayElement::U8,
        _ => return None,
    })
}
