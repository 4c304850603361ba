//! Formatting, and making short strings.

use super::sequences::list_with_room;
use super::strings::character;
use crate::cpython::{Bytes, Dict, Gil, List, Name, Obj, Owned, Str, Tuple, imports};
use crate::runtime::Runtime;
use crate::runtime::formatting::{Spec, Writer};

/// A new string of these characters, which are ASCII.
#[inline(always)]
pub(super) fn new_ascii(gil: Gil, text: &[u8]) -> Option<Owned<Str>> {
    Runtime::get(gil).spares.texts.join(gil, text.len(), [text])
}

/// The same, but CPython's own if it has one.
#[inline(always)]
pub(super) fn shared_ascii(gil: Gil, text: &[u8]) -> Option<Owned> {
    match *text {
        [] => Some(gil.name(Name::Empty).new_ref()),
        [single] => character(gil, single.into()),
        _ => new_ascii(gil, text).map(Owned::upcast),
    }
}

/// It raises nothing. If there is no memory, CPython will find that out for itself.
#[inline(always)]
pub(super) fn written(gil: Gil, write: impl FnOnce(&mut Writer) -> Option<()>) -> Option<Owned> {
    let mut writer = Writer::new();
    let text = write(&mut writer).and_then(|()| new_ascii(gil, writer.finish()?));
    text.map(Owned::upcast).or_else(|| (imports::PyErr_Clear(gil), None).1)
}

pub fn format_percent(gil: Gil, template: Str, values: &[Obj]) -> Option<Owned> {
    let mut values = values.iter().copied();
    written(gil, |writer| {
        writer.percent(template, |key| values.next().filter(|_| key.is_none()))?;
        values.next().is_none().then_some(())
    })
}

pub fn format_percent_named(gil: Gil, template: Str, values: Dict) -> Option<Owned> {
    written(gil, |writer| writer.percent(template, |key| values.find(*shared_ascii(gil, key?)?).ok()??.get()))
}

pub fn format_braces(gil: Gil, template: Str, keywords: Option<Tuple>, values: &[Obj]) -> Option<Owned> {
    let names = keywords.map_or(&[][..], Tuple::items);
    let (positional, named) = values.split_at(values.len().checked_sub(names.len())?);
    let find = |name: &[u8]| names.iter().position(|it| it.exactly().and_then(Str::ascii) == Some(name));
    written(gil, |writer| writer.braces(template, positional, |name| Some(named[find(name)?])))
}

pub fn format_plain(gil: Gil, value: Obj, spec: Str) -> Option<Owned> {
    written(gil, |writer| writer.value(value, &Spec::parse(spec.ascii()?)?))
}

pub fn substring(gil: Gil, text: Str, low: i64, high: i64) -> Option<Owned> {
    match text.ascii().and_then(|all| all.get(low as usize..high as usize)) {
        Some(part) if part.len() < text.len() => shared_ascii(gil, part),
        _ => imports::PyUnicode_Substring(text, low, high),
    }
}

pub fn split_ascii(gil: Gil, text: Str, separator: i64) -> Option<Owned<List>> {
    const MOST_ROOM: usize = 12;
    let all = text.ascii().expect("the uop has checked");
    // As much as CPython starts with.
    let parts = list_with_room(gil, if all.is_empty() { 1 } else { MOST_ROOM.min(all.len() + 2) })?;
    for part in all.split(|&byte| i64::from(byte) == separator) {
        let part = if part.len() == all.len() { text.new_ref() } else { shared_ascii(gil, part)? };
        (parts.append(part) >= 0).then_some(())?;
    }
    Some(parts)
}

/// Whether these are an encoding that CPython knows without looking it up and that leaves ASCII as it is, and then the
/// name of one of its own error handlers.
fn are_usual_options(options: &[Obj]) -> bool {
    let spelling = |index: usize, default| options.get(index).map_or(Some(default), |it| it.exactly::<Str>()?.ascii());
    matches!(spelling(0, b"utf-8"), Some(b"utf-8" | b"utf8" | b"UTF-8" | b"ascii" | b"latin-1" | b"latin1"))
        && matches!(
            spelling(1, b"strict"),
            Some(b"strict" | b"ignore" | b"replace" | b"surrogatepass" | b"surrogateescape")
        )
}

pub fn encode_ascii(gil: Gil, text: Str, options: &[Obj]) -> Option<Owned> {
    let text = text.ascii().filter(|_| are_usual_options(options))?;
    Bytes::from_slice(gil, text).or_else(|| (imports::PyErr_Clear(gil), None).1)
}

pub fn decode_ascii(gil: Gil, data: Bytes, options: &[Obj]) -> Option<Owned> {
    let text = Some(data.bytes()).filter(|text| are_usual_options(options) && text.is_ascii())?;
    shared_ascii(gil, text).or_else(|| (imports::PyErr_Clear(gil), None).1)
}
