//! The structs of the classes of `dsl/library.uops`. Each is checked when the recorder first meets an instance.

use std::ffi::CStr;

use super::{Table, Verdict, call, call_method, expect, made, two_three_seven};
use crate::cpython::{Builtin, Dict, Int, Name, Obj, Owned, Tuple, imports, layout, operations};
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
        LibraryClass::ReMatch | LibraryClass::RePattern => (Match_text, patterns),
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
    let blank = attribute(class.defining_module().ok_or("partials")?, c"Placeholder").ok();
    let first = blank.as_deref().copied().unwrap_or(gil.none());
    let sample = call(*class, &[gil.known(Known::Int), first, first, gil.none()])?;
    expect("partials", blank.is_none() || table.counts(*sample, &[(Partial_placeholders, 2)]))?;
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

/// An iterator that has four items to give.
fn iterator(of: Obj) -> Verdict<Owned> {
    made(of.gil(), imports::PyObject_GetIter(**tuple(of, &[of.gil().none(); 4])?))
}

fn chain(table: Table, instance: Obj) -> Verdict {
    let inner = iterator(instance)?;
    let sample = call(*instance.class(), &[*inner])?;
    call_method(*sample, c"__next__")?;
    let source = referent(table, *sample, Chain_source)?;
    expect(
        "chains",
        source != *inner && source.is_a(Known::TupleIterator) && table.holds(*sample, &[(Chain_active, *inner)]),
    )
}

fn islice(table: Table, instance: Obj) -> Verdict {
    let [two, three, seven] = two_three_seven(instance.gil());
    let inner = iterator(instance)?;
    let sample = call(*instance.class(), &[*inner, three, seven, two])?;
    call_method(*sample, c"__next__")?;
    let numbers = [(Islice_next, 5), (Islice_stop, 7), (Islice_step, 2), (Islice_count, 4)];
    expect("slices", table.holds(*sample, &[(Islice_source, *inner)]) && table.counts(*sample, &numbers))
}

/// The version of the code that patterns are compiled to, which `runtime::patterns` can read.
const PATTERN_VERSION: i64 = 20_230_612;

/// It checks both patterns and matches. The sample is made from its code, since compiling takes Python code.
fn patterns(table: Table, instance: Obj) -> Verdict {
    // `(k)()`
    const CODE: [u32; 11] = [17, 0, 16, b'k' as u32, 17, 1, 17, 2, 17, 3, 1];
    // `\B`
    const NO_BOUNDARY: [u32; 3] = [6, 4, 1];
    let (gil, module) = (instance.gil(), instance.class().defining_module().ok_or("patterns")?);
    let (version, compile) = (attribute(module, c"MAGIC")?, attribute(module, c"compile")?);
    let is_own = |it: Builtin| it.receiver() == Some(module) && it.definition().name() == c"compile";
    let is_known = version.exactly().and_then(Int::value) == Some(PATTERN_VERSION);
    expect("patterns", is_known && compile.exactly().is_some_and(is_own))?;

    let small = |value: u32| imports::PyLong_FromLong(gil, value.into()).expect("small ints need no memory").leak();
    let text = *gil.name(Name::Keys);
    let (indices, names) =
        (made(gil, Dict::from_pairs(gil, &[text, small(1)]))?, tuple(instance, &[gil.none(), text])?);
    let compiled = |source, code: &[Obj]| {
        let code = made(gil, imports::PySequence_List(**tuple(instance, code)?))?;
        call(*compile, &[source, small(8), **code, small(2), **indices, **names])
    };
    let (pattern, sourceless) = (compiled(text, &CODE.map(small))?, compiled(gil.none(), &CODE.map(small))?);
    let agrees = table.counts(*pattern, &[(Pattern_groups, 2), (Pattern_length, CODE.len() as i64)])
        && table.holds(*pattern, &[(Pattern_indices, **indices), (Pattern_names, **names)])
        && table.has(*pattern, Pattern_is_bytes, 0_i32)
        && table.has(*sourceless, Pattern_is_bytes, -1_i32)
        && table.has(*pattern, Pattern_code, CODE);
    expect("patterns", agrees)?;

    let in_empty = call(*attribute(*compiled(text, &NO_BOUNDARY.map(small))?, c"match")?, &[*gil.name(Name::Empty)])?;
    expect("patterns", in_empty.is(Known::None) == (table.of(NO_BOUNDARY_MATCHES_EMPTY) == 0))?;

    let found = call(*attribute(*pattern, c"search")?, &[text, small(0), small(4)])?;
    attributes(table, *found, &[(Match_text, c"string"), (Match_pattern, c"re"), (Match_spans, c"regs")])?;
    let numbers = [(Match_from, 0), (Match_to, 4), (Match_last, 2), (Match_groups, 3)];
    expect("matches", table.counts(*found, &numbers) && table.has(*found, Match_marks, [0_i64, 1, 0, 1, 1, 1]))
}

fn packer(table: Table, instance: Obj) -> Verdict {
    attributes(table, instance, &[(Packer_format, c"format")])
}
