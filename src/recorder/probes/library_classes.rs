//! Probes of the classes of `dsl/library.uops`.

use super::library::owner_class;
use super::{Context, Text, require};
use crate::cpython::self_test::library::check_for;
use crate::cpython::{Class, ClassSlot, Obj, Str, Tuple, imports};
use crate::layout::Key;
use crate::runtime::{Disposal, Runtime};
use crate::uops::enums::LibraryClass;

pub(super) fn library_sort(_: &Context, value: Obj) -> Option<LibraryClass> {
    owner_class(value)?.library_sort()
}

pub(super) fn sort_of_class(_: &Context, class: Obj) -> Option<LibraryClass> {
    class.downcast::<Class>()?.library_sort()
}

pub(super) fn library_class(cx: &Context, value: Obj) -> Option<Obj> {
    let class = owner_class(value).filter(|class| class.library_sort().is_some())?;
    Some(cx.retained.pin(*cx.watch(class)?))
}

pub(super) fn is_chain(_: &Context, value: Obj) -> bool {
    value.class().library_sort() == Some(LibraryClass::Chain)
}

/// It also lets compiled code free instances of the class, which [`library_class`] has pinned.
pub(super) fn has_known_layout(cx: &Context, instance: Obj) -> Option<()> {
    let sort = instance.class().library_sort()?;
    require(check_for(sort).is_none_or(|(entry, check)| cx.retained.agrees(entry, || check(instance))))?;
    allow_freeing(cx, instance.class(), sort);
    Some(())
}

/// For a class that is pinned, and whose layout is known.
pub(super) fn allow_freeing(cx: &Context, class: Class, sort: LibraryClass) {
    let disposal = match sort {
        LibraryClass::Date | LibraryClass::Timedelta | LibraryClass::Decimal => Disposal::Nothing,
        LibraryClass::ReMatch => Disposal::Members(Key::Match_text, Key::Match_pattern),
        LibraryClass::Islice => Disposal::Member(Key::Islice_source),
        LibraryClass::Chain => Disposal::Reversed,
        _ => return,
    };
    Runtime::get(cx.gil()).disposals.add(class, disposal);
}

pub(super) fn name_among(_: &Context, name: Str, names: Text) -> Option<i64> {
    let name = name.ascii()?;
    names.position(|listed| listed.as_bytes() == name)
}

pub(super) fn timedelta_class(cx: &Context, date: Obj) -> Option<Obj> {
    let resolution = date.class().lookup(*Str::try_intern(cx.gil(), "resolution")?)?;
    require(resolution.class().library_sort() == Some(LibraryClass::Timedelta))?;
    library_class(cx, resolution)
}

pub(super) fn delta_unit(_: &Context, keywords: Option<Tuple>, arguments: i64, index: i64) -> Option<i64> {
    const SECOND: i64 = 1_000_000;
    const UNITS: [(&[u8], i64); 7] = [
        (b"days", 86_400 * SECOND),
        (b"seconds", SECOND),
        (b"microseconds", 1),
        (b"milliseconds", 1000),
        (b"minutes", 60 * SECOND),
        (b"hours", 3600 * SECOND),
        (b"weeks", 7 * 86_400 * SECOND),
    ];
    let names = keywords.map_or(&[][..], Tuple::items);
    let (positional, index) = ((arguments as usize).checked_sub(names.len())?, index as usize);
    let Some(keyword) = index.checked_sub(positional) else { return Some(UNITS.get(index)?.1) };
    let name = names[keyword].exactly::<Str>()?.ascii()?;
    UNITS.get(positional..)?.iter().find(|unit| unit.0 == name).map(|unit| unit.1)
}

pub(super) fn decimal_class(cx: &Context, value: Obj) -> Option<Obj> {
    let class = value.downcast::<Class>().or_else(|| owner_class(value))?;
    require(class.library_sort() == Some(LibraryClass::Decimal))?;
    let members = imports::PyModule_GetDict(class.defining_module()?.exactly()?).keys().entries_from(0);
    let classes = members.filter_map(|entry| entry.2.get()?.downcast::<Class>());
    for signal in classes.filter(|it| it.has_flag(Key::Py_TPFLAGS_BASE_EXC_SUBCLASS)).collect::<Vec<_>>() {
        let base = imports::PyExc_BaseException(cx.gil());
        let is_plain = [ClassSlot::New, ClassSlot::Init].into_iter().all(|slot| signal.slot(slot) == base.slot(slot));
        require(is_plain)?;
        cx.watch(signal)?;
    }
    let pinned = cx.retained.pin(*cx.watch(class)?);
    allow_freeing(cx, class, LibraryClass::Decimal);
    Some(pinned)
}
