//! The step function: the C function that the frames of `dsl/algorithms.uops` call for whatever bytecode cannot do.

use std::ffi::CStr;

use super::substitution;
use crate::cpython::{
    Callback, Dict, Gil, Int, List, MethodDef, Obj, Owned, Part, Set, Str, Thread, Tuple, c, functions, imports,
    operations, raise,
};
use crate::layout::Key;
use crate::runtime::boxing::box_int;
use crate::runtime::{Runtime, helpers, sorting};
use crate::uops::Known;
use crate::uops::enums::AlgorithmStep as Step;
use crate::uops::numbers::CURSOR_BITS;

/// `None` if there was no memory for it.
pub fn step_function(gil: Gil) -> Option<Obj> {
    *Runtime::get(gil).step_function.get_or_init(|| {
        let function = imports::PyCMethod_New(MethodDef::of::<Step>(gil, c"step"), None, None, None);
        function.map(Owned::leak).or_else(|| (imports::PyErr_Clear(gil), None).1)
    })
}

fn number(value: Obj) -> Option<i64> {
    value.exactly::<Int>()?.value()
}

impl Callback for Step {
    fn call(gil: Gil, args: &[Obj]) -> Option<Owned> {
        let (&step, args) = args.split_first()?;
        let none = || gil.none().new_ref();
        let fail = |class, message| (raise(class, message, &[]), None).1;
        let entry = |dict: Obj, cursor| dict.downcast::<Dict>()?.keys().entry_at(number(cursor)? >> CURSOR_BITS);
        match (Step::from_number(number(step)?)?, args) {
            (Step::RoomFor, &[items]) => {
                helpers::list_with_room(gil, items.exactly::<List>()?.len()).map(Owned::upcast)
            }
            (Step::Sort, &[items, keys, reverse]) => sort(items.exactly()?, keys.exactly()?, reverse),
            (Step::NextKey, &[keys, _]) => Some(keys.exactly::<List>()?.take_last().unwrap_or_else(none)),
            (Step::PutBack, &[target, items, outcome]) => {
                let is_modified = target.exactly::<List>()?.capacity() >= 0;
                helpers::attach_items(gil, target.exactly()?, items.exactly()?);
                if !outcome.is(Known::None) {
                    return (imports::PyErr_SetRaisedException(outcome.new_ref()), None).1;
                }
                if is_modified {
                    fail(imports::PyExc_ValueError(gil), c"list modified during sort")
                } else {
                    Some(none())
                }
            }
            (Step::Trim, &[target]) => (helpers::trim_list(gil, target.exactly()?) >= 0).then(none),
            (Step::FailResized, _) => fail(imports::PyExc_RuntimeError(gil), c"list changed size during iteration"),
            (Step::FailEmpty, _) => {
                fail(imports::PyExc_TypeError(gil), c"reduce() of empty iterable with no initial value")
            }
            (Step::HashValue, &[result]) => match result.downcast::<Int>() {
                Some(hash) => Some(box_int(gil, hash.as_hash())),
                None => fail(imports::PyExc_TypeError(gil), c"__hash__ method should return an integer"),
            },
            (Step::FailHash, &[key, exception]) => fail_hash(key, exception, c"cannot use '%T' as a dict key (%S)"),
            (Step::FailMissing, &[key]) => (imports::_PyErr_SetKeyError(key), None).1,
            (Step::NextCandidate, &[dict, hash, cursor]) => {
                Some(box_int(gil, helpers::next_candidate(gil, dict.downcast()?, number(hash)?, number(cursor)?)))
            }
            (Step::CandidateKey, &[dict, cursor]) => entry(dict, cursor)?.0.get().map(Obj::new_ref),
            (Step::CandidateValue, &[dict, cursor]) => entry(dict, cursor)?.1.get().map(Obj::new_ref),
            (Step::Table, &[dict]) => Some(box_int(gil, dict.downcast::<Dict>()?.keys().address() as i64)),
            (Step::IsUnchanged, &[dict, cursor, table, key]) => {
                let has_table = dict.downcast::<Dict>()?.keys().address() as i64 == number(table)?;
                Some(gil.boolean(has_table && entry(dict, cursor).is_some_and(|it| it.0.get() == Some(key))).new_ref())
            }
            (step, _) => search_step(gil, step, args),
        }
    }
}

fn fail_hash(key: Obj, exception: Obj, format: &CStr) -> Option<Owned> {
    if exception.class() == imports::PyExc_TypeError(key.gil()) {
        raise(exception.class(), format, &[key, exception].map(Part::Object));
    } else {
        imports::PyErr_SetRaisedException(exception.new_ref());
    }
    None
}

/// The step function, with its first argument given.
fn bound_step(gil: Gil, step: Step) -> Option<Owned> {
    functions::new_method(step_function(gil)?, *box_int(gil, step as i64))
}

/// The steps of `dsl/searches.uops` and `dsl/substitutions.uops`.
fn search_step(gil: Gil, step: Step, args: &[Obj]) -> Option<Owned> {
    let none = || gil.none().new_ref();
    let done = |status: i32| (status >= 0).then(none);
    let member = |set: Obj, cursor| set.downcast::<Set>()?.member_at(number(cursor)?);
    match (step, args) {
        (Step::Hold, &[value]) => Some(value.new_ref()),
        (Step::Attend, _) => {
            let thread = Thread::current(gil);
            (!thread.has_events() || !thread.events_raise()).then(none)
        }
        (Step::FailIndex, _) => (raise(imports::PyExc_IndexError(gil), c"index out of range", &[]), None).1,
        (Step::DirectLess, &[left, right, is_direct]) => {
            let class = left.class();
            if !class.is_mutable() || class != right.class() || !is_direct.is(Known::TrueObject) {
                return Some(none());
            }
            helpers::less_method(gil, class).or_else(|| bound_step(gil, Step::LessBySlot))
        }
        (Step::LessBySlot, &[left, right]) => operations::compare_reflected(right, left, c(Key::Py_GT))
            .unwrap_or_else(|| Some(gil.known(Known::NotImplemented).new_ref())),
        (Step::Insert, &[list, index, item]) => done(imports::PyList_Insert(list, number(index)?, item)),
        // A watcher that the key's own methods have installed must hear of the store.
        (Step::SwapValue, &[dict, cursor, value]) => {
            let (key, place) = dict.downcast::<Dict>()?.keys().entry_at(number(cursor)? >> CURSOR_BITS)?;
            if dict.downcast::<Dict>()?.watchers() == 0 {
                return place.replace(Some(value.new_ref()));
            }
            done(imports::PyDict_SetItem(dict, *key.get()?.new_ref(), value))
        }
        (Step::AddEntry, &[dict, key, hash, value]) => done(match dict.downcast::<Dict>()? {
            dict if dict.watchers() == 0 => helpers::add_hashed_entry(gil, dict, key, number(hash)?, value),
            _ => imports::PyDict_SetItem(dict, key, value),
        }),
        (Step::FailMemberHash, &[key, exception]) => {
            fail_hash(key, exception, c"cannot use '%T' as a set element (%S)")
        }
        (Step::NextMember, &[set, hash, cursor]) => {
            Some(box_int(gil, set.downcast::<Set>()?.next_with_hash(number(hash)?, number(cursor)?)))
        }
        (Step::Member, &[set, cursor]) => member(set, cursor).map(Obj::new_ref),
        (Step::MemberTable, &[set]) => Some(box_int(gil, set.downcast::<Set>()?.table_address() as i64)),
        (Step::IsSameMember, &[set, cursor, table, key]) => {
            let has_table = set.downcast::<Set>()?.table_address() as i64 == number(table)?;
            Some(gil.boolean(has_table && member(set, cursor) == Some(key)).new_ref())
        }
        (Step::AddMember, &[set, key, hash]) => set.downcast::<Set>()?.insert_new(key, number(hash)?).map(|()| none()),
        (Step::EqualsMember, &[set, cursor, key]) => {
            let is_equal = imports::PyObject_RichCompareBool(member(set, cursor)?, key, c(Key::Py_EQ) as i32);
            (is_equal >= 0).then(|| gil.boolean(is_equal > 0).new_ref())
        }
        (Step::RemoveEntry, &[dict, cursor]) => {
            let (table, distance) = (dict.downcast::<Dict>()?, number(cursor)? >> CURSOR_BITS);
            if table.take_entry(distance).is_some() {
                return Some(none());
            }
            done(imports::PyDict_Pop(dict, *table.keys().entry_at(distance)?.0.get()?.new_ref(), None))
        }
        (Step::RemoveMember, &[set, cursor]) => set.downcast::<Set>()?.take_member(number(cursor)?).map(|_| none()),
        (Step::NextMatch, &[class, pattern, text, progress]) => {
            substitution::next_match(class.downcast()?, pattern.downcast()?, text.exactly()?, number(progress)?)
        }
        (Step::PassMatch, &[pieces, text, progress, found]) => {
            let after = helpers::keep_text_before(
                gil,
                pieces.exactly()?,
                text.exactly()?,
                number(progress)?,
                found.downcast()?,
            );
            (after >= 0).then(|| box_int(gil, after))
        }
        (Step::JoinPieces, &[pieces, text, progress]) => {
            helpers::join_with_rest(gil, pieces.exactly()?, text.exactly()?, number(progress)?)
        }
        _ => None,
    }
}

/// Keys that are not plain are handed to `list.sort` one by one, which then holds the only references to them.
fn sort(items: List, keys: List, reverse: Obj) -> Option<Owned> {
    let gil = items.gil();
    if items.len() == keys.len() && sorting::are_plain(keys.items()) {
        return sorting::sort(items, keys, reverse.is(Known::TrueObject)).map(|()| gil.none().new_ref());
    }
    imports::PyList_Reverse(*keys);
    let next_key = bound_step(gil, Step::NextKey)?;
    let key = functions::new_method(*next_key, *keys)?;
    let names = Tuple::new(gil, &[**Str::intern(gil, "key")?, **Str::intern(gil, "reverse")?])?;
    items.attribute(c"sort")?.call(&[*key, reverse], Some(*names))
}
