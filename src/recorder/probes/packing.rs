//! Probes of the formats of `struct`.

use super::{Context, require};
use crate::cpython::{Obj, Str};
use crate::runtime::packing::Format;
use crate::uops::enums::PackedSort;

pub(super) fn packing_format(cx: &Context, format: Obj) -> Option<Obj> {
    Format::parse(format.exactly()?)?;
    // The module's cache of formats may hold equal bytes.
    require(!cx.thread.interpreter().warns_of_bytes())?;
    cx.retained.keyword_names(cx.gil(), vec![format]).map(|_| format)
}

pub(super) fn packed_size(_: &Context, format: Str) -> Option<i64> {
    Some(Format::parse(format)?.size as i64)
}

pub(super) fn packed_field_count(_: &Context, format: Str) -> Option<i64> {
    Some(Format::parse(format)?.fields.len() as i64)
}

pub(super) fn is_big_endian(_: &Context, format: Str) -> Option<bool> {
    Some(Format::parse(format)?.is_big_endian)
}

pub(super) fn packed_sort(_: &Context, format: Str, index: i64) -> Option<PackedSort> {
    Some(Format::parse(format)?.fields.get(index as usize)?.sort)
}

pub(super) fn packed_extent(_: &Context, format: Str, index: i64) -> Option<i64> {
    let field = *Format::parse(format)?.fields.get(index as usize)?;
    Some((field.offset << 16 | field.size) as i64)
}
