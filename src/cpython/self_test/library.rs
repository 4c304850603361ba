//! The structs of the classes of `dsl/library.uops`. Each is checked when the recorder first meets an instance.

use std::ffi::CStr;

use super::{Table, Verdict, call, call_method, expect, made, two_three_seven};
use crate::cpython::{Dict, Int, Name, Obj, Owned, Tuple, imports, layout, operations};
use crate::layout::Key::{self, *};
use crate::uops::Known;
use crate::uops::enums::LibraryClass;

type Check = fn(Table, Obj) -> Verdict;

/// An entry of the layout table that stands for the class's struct, and whether an instance agrees with that. A class has
/// neither if none of its members is read, or if its struct is in a public header.
pub fn check_for(sort: LibraryClass) -> Option<(Key, impl FnOnce(Obj) -> bool)> {
    let (entry, check): (Key, Check) = match sort {
        LibraryClass::Partial => (sizeof_Partial, partial),
        LibraryClass::Attrgetter => (sizeof_AttrGetter, attribute_getter),
        LibraryClass::Itemgetter => (sizeof_ItemGetter, item_getter),
        LibraryClass::Chain => (sizeof_Chain, chain),
        LibraryClass::Islice => (sizeof_Islice, islice),
        LibraryClass::ReMatch => (Match_text, re_match),
        LibraryClass::Packer => (Packer_format, packer),
        _ => return None,
    };
    Some((entry, move |instance| check(Table(layout()), instance).is_ok()))
}

fn attribute(owner: Obj, name: &CStr) -> Verdict<Owned> {
    made(owner.gil(), owner.attribute(name))
}

/// Checks that these members hold what these attributes give.
fn attributes(table: Table, owner: Obj, members: &[(Key, &CStr)]) -> Verdict {
    let check =
        |&(member, name): &(Key, &CStr)| expect("members", table.holds(owner, &[(member, *attribute(owner, name)?)]));
    members.iter().try_for_each(check)
}

/// What a member holds, if the collector reaches that from the owner.
fn referent(table: Table, owner: Obj, member: Key) -> Verdict<Obj> {
    let mut found = Err("members");
    operations::traverse(owner, |referent| {
        if table.holds(owner, &[(member, referent)]) {
            found = Ok(referent);
        }
    });
    found
}

fn tuple(of: Obj, items: &[Obj]) -> Verdict<Owned<Tuple>> {
    made(of.gil(), Tuple::new(of.gil(), items))
}

fn partial(table: Table, instance: Obj) -> Verdict {
    let (gil, class) = (instance.gil(), instance.class());
    let blank = attribute(class.defining_module().ok_or("partials")?, c"Placeholder")?;
    let sample = call(*class, &[gil.known(Known::Int), *blank, *blank, gil.none()])?;
    expect("partials", table.counts(*sample, &[(Partial_placeholders, 2)]))?;
    attributes(
        table,
        *sample,
        &[(Partial_function, c"func"), (Partial_arguments, c"args"), (Partial_keywords, c"keywords")],
    )
}

fn attribute_getter(table: Table, instance: Obj) -> Verdict {
    let names = [Name::Keys, Name::Typecode].map(|name| *instance.gil().name(name));
    let sample = call(*instance.class(), &names)?;
    let held = referent(table, *sample, AttrGetter_names)?.exactly().map(Tuple::items);
    expect("getters", table.counts(*sample, &[(AttrGetter_count, 2)]) && held == Some(&names[..]))
}

fn item_getter(table: Table, instance: Obj) -> Verdict {
    let seven = two_three_seven(instance.gil())[2];
    let sample = call(*instance.class(), &[seven])?;
    expect(
        "getters",
        table.counts(*sample, &[(ItemGetter_count, 1)]) && table.holds(*sample, &[(ItemGetter_keys, seven)]),
    )
}

/// An iterator that has three items to give.
fn iterator(of: Obj) -> Verdict<Owned> {
    made(of.gil(), imports::PyObject_GetIter(**tuple(of, &two_three_seven(of.gil()))?))
}

fn chain(table: Table, instance: Obj) -> Verdict {
    let inner = iterator(instance)?;
    let sample = call(*instance.class(), &[*inner])?;
    call_method(*sample, c"__next__")?;
    expect("chains", table.holds(*sample, &[(Chain_active, *inner)]))
}

fn islice(table: Table, instance: Obj) -> Verdict {
    let (inner, [two, three, seven]) = (iterator(instance)?, two_three_seven(instance.gil()));
    let sample = call(*instance.class(), &[*inner, three, seven, two])?;
    let numbers = [(Islice_next, 3), (Islice_stop, 7), (Islice_step, 2), (Islice_count, 0)];
    expect("slices", table.holds(*sample, &[(Islice_source, *inner)]) && table.counts(*sample, &numbers))
}

/// It takes one of the program's matches, since making a pattern takes Python code.
fn re_match(table: Table, instance: Obj) -> Verdict {
    attributes(table, instance, &[(Match_text, c"string"), (Match_pattern, c"re")])?;
    let number = |value: Verdict<Owned>| value.map(|value| value.exactly().and_then(Int::value).unwrap_or(-1));
    let pattern = attribute(instance, c"re")?;
    let (groups, last) = (number(attribute(*pattern, c"groups"))?, number(attribute(instance, c"lastindex"))?);
    let span = [number(call_method(instance, c"start"))?, number(call_method(instance, c"end"))?];
    // A pattern without named groups has neither of these.
    let is_null_or = |member, fits: fn(Obj) -> bool| {
        table.has(*pattern, member, 0_usize) || referent(table, *pattern, member).is_ok_and(fits)
    };
    let agrees = table.counts(instance, &[(Match_groups, groups + 1), (Match_last, last)])
        && table.has(instance, Match_marks, span)
        && is_null_or(Pattern_indices, |held| held.downcast::<Dict>().is_some())
        && is_null_or(Pattern_names, |held| held.downcast::<Tuple>().is_some());
    expect("matches", agrees)
}

fn packer(table: Table, instance: Obj) -> Verdict {
    attributes(table, instance, &[(Packer_format, c"format")])
}
