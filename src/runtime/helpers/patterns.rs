//! Regular expressions.

use smallvec::SmallVec;

use super::formatting::substring;
use super::sequences::{list_append, list_with_room};
use crate::cpython::{Class, Gil, List, Match, Name, Obj, Owned, Pattern, Str, Tuple, imports};
use crate::runtime::Runtime;
use crate::runtime::patterns::Anchoring;
use crate::runtime::patterns::iterator::Search;
use crate::uops::Known;

/// # Safety
///
/// The class is `re.Match`.
pub unsafe fn find_pattern(
    gil: Gil,
    class: Class,
    pattern: Pattern,
    text: Str,
    from: i64,
    to: i64,
    anchoring: i64,
) -> Option<Owned> {
    let anchoring =
        [Anchoring::Start, Anchoring::Whole, Anchoring::Anywhere].into_iter().find(|&it| it as i64 == anchoring)?;
    // SAFETY: by the contract.
    unsafe { Runtime::get(gil).patterns.find(class, pattern, text, [from, to], anchoring) }
}

/// If there is no memory, CPython will find that out for itself.
fn without_error<T>(gil: Gil, make: impl FnOnce() -> Option<T>) -> Option<T> {
    make().or_else(|| (imports::PyErr_Clear(gil), None).1)
}

fn append(list: List, item: Owned) -> Option<()> {
    (list_append(list.gil(), list, item) >= 0).then_some(())
}

/// `span` has a group's two marks, which are -1 if it has taken no part.
fn group_or(text: Str, span: &[i64], otherwise: Obj) -> Option<Owned> {
    if span[0] < 0 || span[1] < 0 { Some(otherwise.new_ref()) } else { substring(text.gil(), text, span[0], span[1]) }
}

pub fn find_all_matches(gil: Gil, pattern: Pattern, text: Str) -> Option<Owned<List>> {
    let group = |span: &[i64]| group_or(text, span, *gil.name(Name::Empty));
    let item = |marks: &[i64]| {
        if marks.len() <= 4 {
            return group(&marks[marks.len() - 2..]);
        }
        let groups: SmallVec<[Owned; 8]> = marks[2..].chunks(2).map(group).collect::<Option<_>>()?;
        let tuple = Tuple::new(gil, &groups.iter().map(Owned::get).collect::<SmallVec<[Obj; 8]>>())?;
        tuple.ensure_tracked();
        Some(tuple.upcast())
    };
    without_error(gil, || {
        let found = list_with_room(gil, 0)?;
        Runtime::get(gil).patterns.scan(pattern, text, usize::MAX, |marks| append(*found, item(marks)?))?;
        Some(found)
    })
}

pub fn split_at_matches(gil: Gil, pattern: Pattern, text: Str) -> Option<Owned<List>> {
    without_error(gil, || {
        let (parts, mut from) = (list_with_room(gil, 0)?, 0);
        Runtime::get(gil).patterns.scan(pattern, text, usize::MAX, |marks| {
            append(*parts, substring(gil, text, std::mem::replace(&mut from, marks[1]), marks[0])?)?;
            marks[2..].chunks(2).try_for_each(|span| append(*parts, group_or(text, span, gil.none())?))
        })?;
        append(*parts, substring(gil, text, from, text.len() as i64)?).map(|()| parts)
    })
}

pub fn replace_matches(gil: Gil, pattern: Pattern, replacement: Str, text: Str, limit: i64) -> Option<Owned> {
    replace(gil, pattern, replacement, text, limit, &mut 0)
}

pub fn replace_and_count(gil: Gil, pattern: Pattern, replacement: Str, text: Str, limit: i64) -> (Option<Owned>, i64) {
    let mut count = 0;
    (replace(gil, pattern, replacement, text, limit, &mut count), count)
}

fn replace(gil: Gil, pattern: Pattern, replacement: Str, text: Str, limit: i64, count: &mut i64) -> Option<Owned> {
    let (all, filling) = (text.ascii()?, replacement.ascii().filter(|filling| !filling.contains(&b'\\'))?);
    let limit = if limit == 0 { usize::MAX } else { usize::try_from(limit).ok()? };
    // Each is a part of the text that is not empty, or stands for the replacement.
    let (mut pieces, mut from) = (SmallVec::<[Option<(usize, usize)>; 16]>::new(), 0);
    Runtime::get(gil).patterns.scan(pattern, text, limit, |marks| {
        let before = (std::mem::replace(&mut from, marks[1] as usize), marks[0] as usize);
        pieces.extend((before.0 < before.1).then_some(Some(before)));
        pieces.push(None);
        *count += 1;
        Some(())
    })?;
    pieces.extend((from < all.len()).then_some(Some((from, all.len()))));
    let parts = pieces.iter().map(|piece| piece.map_or(filling, |(start, end)| &all[start..end]));
    // CPython joins the pieces, and so gives an only piece itself.
    without_error(gil, || match (&pieces[..], parts.clone().map(<[u8]>::len).sum()) {
        ([None], _) => Some(replacement.new_ref()),
        (&[Some((start, end))], _) => substring(gil, text, start as i64, end as i64),
        (_, 0) => Some(gil.name(Name::Empty).new_ref()),
        (_, length) => Runtime::get(gil).spares.texts.join(gil, length, parts).map(Owned::upcast),
    })
}

/// The class is `re.Match`.
pub fn iterate_matches(gil: Gil, class: Class, pattern: Pattern, text: Str) -> Option<Owned> {
    Runtime::get(gil).patterns.can_scan(pattern, text).then_some(())?;
    without_error(gil, || Search::iterator(class, pattern, text))
}

pub fn coming_match(_: Gil, iterator: Obj) -> Option<Owned> {
    Search::of(iterator)?.coming()
}

/// # Safety
///
/// `found` is what [`coming_match`] has given.
pub unsafe fn pass_match(_: Gil, iterator: Obj, found: Obj) {
    if let Some(search) = Search::of(iterator).filter(|_| !found.is(Known::None)) {
        // SAFETY: by the contract.
        search.pass(unsafe { found.cast() });
    }
}

pub fn can_scan(gil: Gil, pattern: Pattern, text: Str) -> bool {
    Runtime::get(gil).patterns.can_scan(pattern, text)
}

/// # Safety
///
/// The class is `re.Match`.
pub unsafe fn match_after(gil: Gil, class: Class, pattern: Pattern, text: Str, progress: i64) -> Option<Owned> {
    let from = usize::try_from(progress >> 1).ok().filter(|&from| from <= text.len())?;
    // SAFETY: by the contract.
    unsafe { Runtime::get(gil).patterns.find_from(class, pattern, text, from, progress & 1 == 1) }
}

fn keep_part(pieces: List, text: Str, from: i64, to: i64) -> Option<()> {
    if from < to { append(pieces, substring(text.gil(), text, from, to)?) } else { Some(()) }
}

pub fn keep_text_before(_: Gil, pieces: List, text: Str, progress: i64, found: Match) -> i64 {
    let (start, end) = found.span();
    keep_part(pieces, text, progress >> 1, start).map_or(-1, |()| end << 1 | i64::from(start == end))
}

pub fn join_with_rest(gil: Gil, pieces: List, text: Str, progress: i64) -> Option<Owned> {
    keep_part(pieces, text, progress >> 1, text.len() as i64).and_then(|()| Str::join(gil, pieces.items()))
}
