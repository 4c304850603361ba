//! Probes of how a call's arguments meet a function's parameters.

use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::bytecode::rebound;
use super::{Args, Context, require};
use crate::cpython::bytecode::instructions;
use crate::cpython::object::Obj;
use crate::cpython::plain::text_equal;
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::ArgumentSource;

imports! {
    fn PyDict_Next(dict: Obj, position: &mut isize, key: &mut Obj, value: Ptr) -> i32;
    fn PyTuple_FromArray(items: *const Obj, count: usize) -> Obj;
    fn PyErr_Clear();
}

/// Where a parameter's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Argument(usize),
    /// Counted from the end of `__defaults__`.
    Default(usize),
    KeywordDefault,
    Surplus {
        first: usize,
        count: usize,
    },
    /// A bit for each keyword argument that goes into `**kwargs`.
    SurplusKeywords(usize),
}

impl Source {
    /// The form that `dsl/calls.uops` takes apart.
    fn encode(self) -> i64 {
        let (sort, index) = match self {
            Source::Argument(index) => (ArgumentSource::Argument, index),
            Source::Default(index) => (ArgumentSource::Default, index),
            Source::KeywordDefault => (ArgumentSource::KeywordDefault, 0),
            Source::Surplus { first, count } => (ArgumentSource::Surplus, first << 8 | count),
            Source::SurplusKeywords(chosen) => (ArgumentSource::SurplusKeywords, chosen),
        };
        (index as i64) << 3 | sort as i64
    }
}

fn parameter_names<'a>(function: Obj) -> &'a [Obj] {
    function.get::<Obj>(Key::PyFunctionObject_func_code).get::<Obj>(Key::PyCodeObject_co_localsplusnames).tuple_items()
}

/// The source of each parameter, if the call binds without error.
fn sources(args: Args) -> Option<Vec<Source>> {
    let (function, arguments) = (args.object(0), args.int(1) as usize);
    require(function.is_a(Known::Function))?;
    let keywords = args.object(2).present().map_or(&[][..], Obj::tuple_items);
    let code: Obj = function.get(Key::PyFunctionObject_func_code);
    let number = |member| code.get::<i32>(member) as usize;
    let has = |flag| number(Key::PyCodeObject_co_flags) as i64 & c(flag) != 0;
    require(arguments <= u8::MAX.into() && keywords.len() <= 16)?;

    let positional = number(Key::PyCodeObject_co_argcount);
    let named = &parameter_names(function)[..positional + number(Key::PyCodeObject_co_kwonlyargcount)];
    let given = arguments.checked_sub(keywords.len())?;
    require(given <= positional || has(Key::CO_VARARGS))?;

    let mut bound = vec![None; named.len()];
    (0..given.min(positional)).for_each(|index| bound[index] = Some(Source::Argument(index)));
    let (first_by_name, mut surplus) = (number(Key::PyCodeObject_co_posonlyargcount), 0);
    for (index, &keyword) in keywords.iter().enumerate() {
        let Some(parameter) = (first_by_name..named.len()).find(|&at| text_equal(named[at], keyword)) else {
            require(has(Key::CO_VARKEYWORDS))?;
            surplus |= 1 << index;
            continue;
        };
        require(bound[parameter].replace(Source::Argument(given + index)).is_none())?;
    }

    let defaults = function.get::<Obj>(Key::PyFunctionObject_func_defaults).present().map_or(0, Obj::size);
    let default_for = |parameter: usize| match positional.checked_sub(parameter + 1) {
        Some(from_end) => (from_end < defaults).then_some(Source::Default(from_end)),
        None => Some(Source::KeywordDefault),
    };
    let mut sources: Vec<Source> = bound
        .iter()
        .enumerate()
        .map(|(parameter, source)| source.or_else(|| default_for(parameter)))
        .collect::<Option<_>>()?;
    if has(Key::CO_VARARGS) {
        sources.push(Source::Surplus { first: given.min(positional), count: given.saturating_sub(positional) });
    }
    if has(Key::CO_VARKEYWORDS) {
        sources.push(Source::SurplusKeywords(surplus));
    }
    Some(sources)
}

pub(super) fn binding(_: &Context, args: Args) -> Option<i64> {
    let sources = sources(args)?;
    let is_direct = sources.iter().copied().eq((0..args.int(1) as usize).map(Source::Argument));
    Some(if is_direct { 0 } else { sources.len() as i64 + 1 })
}

pub(super) fn keeps_arguments(_: &Context, args: Args) -> Option<bool> {
    let (sources, code) = (sources(args)?, args.object(0).get(Key::PyFunctionObject_func_code));
    let position = |source: &Source| match *source {
        Source::Argument(index) | Source::Surplus { first: index, count: 1.. } => Some(index),
        _ => None,
    };
    let fills_dict = sources.iter().any(|source| matches!(source, Source::SurplusKeywords(1..)));
    let is_given = |slot: u32| sources.get(slot as usize).and_then(position).is_some();
    let rebinds = instructions(code).flat_map(rebound).any(|(is_slot, slot)| is_slot && is_given(slot));
    let calls = [Key::op_CALL, Key::op_CALL_KW, Key::op_CALL_FUNCTION_EX];
    let hands_on = instructions(code).any(|instruction| calls.iter().any(|&call| instruction.is(call)));
    Some(sources.iter().filter_map(position).is_sorted() && !fills_dict && !rebinds && !hands_on)
}

pub(super) fn source(_: &Context, args: Args) -> Option<i64> {
    Some(sources(args)?.get(args.int(3) as usize)?.encode())
}

pub(super) fn keyword_names(_: &Context, args: Args) -> Option<Obj> {
    /// The tuples are kept for good, so there must be an end to them.
    const MOST_TUPLES: usize = 4096;
    static TUPLES: LazyLock<Mutex<FxHashMap<Vec<Obj>, Obj>>> = LazyLock::new(Mutex::default);
    let dict = args.object(0);
    let (keys, size): (Ptr, usize) = (dict.get(Key::PyDictObject_ma_keys), dict.get(Key::PyDictObject_ma_used));
    require(i64::from(keys.get::<u8>(Key::PyDictKeysObject_dk_kind)) == c(Key::DICT_KEYS_UNICODE))?;
    require((1..=8).contains(&size) && keys.get::<usize>(Key::PyDictKeysObject_dk_nentries) == size)?;
    let (mut position, mut key, mut names) = (0, Obj::NULL, Vec::new());
    while PyDict_Next(dict, &mut position, &mut key, Ptr::NULL) != 0 {
        names.push(key);
    }
    let mut tuples = TUPLES.lock().unwrap_or_else(PoisonError::into_inner);
    if !tuples.contains_key(&names) && tuples.len() < MOST_TUPLES {
        let Some(tuple) = PyTuple_FromArray(names.as_ptr(), size).present() else {
            PyErr_Clear();
            return None;
        };
        tuples.insert(names.clone(), tuple);
    }
    tuples.get(&names).copied()
}

pub(super) fn parameter_name(_: &Context, args: Args) -> Option<Obj> {
    parameter_names(args.object(0)).get(args.int(1) as usize).copied()
}
