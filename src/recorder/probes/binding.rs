//! Probes of how a call's arguments meet a function's parameters.

use super::bytecode::rebound;
use super::{Context, Text, require};
use crate::cpython::bytecode::Decoded;
use crate::cpython::{Class, Dict, Function, Obj, Str, Tuple, holds};
use crate::layout::Key;
use crate::uops::Known;
use crate::uops::enums::ArgumentSource;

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

/// The source of each parameter, if the call binds without error.
fn sources(callable: Obj, arguments: i64, keywords: Option<Tuple>) -> Option<Vec<Source>> {
    let (function, arguments) = (callable.exactly::<Function>()?, arguments as usize);
    let (code, keywords) = (function.code(), keywords.map_or(&[][..], Tuple::items));
    let has = |flag| code.has_flag(flag);
    require(arguments <= u8::MAX.into() && keywords.len() <= 16)?;

    let positional = code.positional_count();
    let named = &code.local_names()[..positional + code.keyword_only_count()];
    let given = arguments.checked_sub(keywords.len())?;
    require(given <= positional || has(Key::CO_VARARGS))?;

    let mut bound = vec![None; named.len()];
    (0..given.min(positional)).for_each(|index| bound[index] = Some(Source::Argument(index)));
    let (first_by_name, mut surplus) = (code.positional_only_count(), 0);
    for (index, &keyword) in keywords.iter().enumerate() {
        let keyword = keyword.downcast::<Str>()?;
        let Some(parameter) = (first_by_name..named.len()).find(|&at| named[at].has_same_text(keyword)) else {
            require(has(Key::CO_VARKEYWORDS))?;
            surplus |= 1 << index;
            continue;
        };
        require(bound[parameter].replace(Source::Argument(given + index)).is_none())?;
    }

    let defaults = function.defaults().map_or(0, Tuple::len);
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

pub(super) fn binding(_: &Context, callable: Obj, arguments: i64, keywords: Option<Tuple>) -> Option<i64> {
    let sources = sources(callable, arguments, keywords)?;
    let is_direct = sources.iter().copied().eq((0..arguments as usize).map(Source::Argument));
    Some(if is_direct { 0 } else { sources.len() as i64 + 1 })
}

pub(super) fn keeps_arguments(_: &Context, callable: Obj, arguments: i64, keywords: Option<Tuple>) -> Option<bool> {
    let (sources, code) = (sources(callable, arguments, keywords)?, callable.exactly::<Function>()?.code());
    let position = |source: &Source| match *source {
        Source::Argument(index) | Source::Surplus { first: index, count: 1.. } => Some(index),
        _ => None,
    };
    let fills_dict = sources.iter().any(|source| matches!(source, Source::SurplusKeywords(1..)));
    let is_given = |slot: u32| sources.get(slot as usize).and_then(position).is_some();
    let rebinds = code.instructions().flat_map(rebound).any(|(is_slot, slot)| is_slot && is_given(slot));
    let hands_on = code.instructions().any(|instruction| instruction.is_call());
    // A tuple lets go of its last item first in every series.
    let packs_several = sources.iter().any(|source| matches!(source, Source::Surplus { count: 2.., .. }));
    let is_reordered = packs_several && holds(Key::RELEASES_DEEPEST_FIRST);
    Some(sources.iter().filter_map(position).is_sorted() && !is_reordered && !fills_dict && !rebinds && !hands_on)
}

pub(super) fn is_leaf_initializer(
    cx: &Context,
    class: Class,
    init: Function,
    arguments: i64,
    keywords: Option<Tuple>,
) -> Option<bool> {
    use Key::*;
    const SINGLE_LOADS: [Key; 2] = [op_LOAD_FAST, op_LOAD_FAST_BORROW];
    const DOUBLE_LOADS: [Key; 2] = [op_LOAD_FAST_LOAD_FAST, op_LOAD_FAST_BORROW_LOAD_FAST_BORROW];
    const OTHERS: [Key; 7] = [
        op_NOP,
        op_LOAD_CONST,
        op_LOAD_COMMON_CONSTANT,
        op_LOAD_SMALL_INT,
        op_BUILD_LIST,
        op_RETURN_VALUE,
        op_RETURN_CONST,
    ];
    let code = init.code();
    let loads_instance = |load: &Decoded| {
        load.is_any(&SINGLE_LOADS) && load.oparg == 0 || load.is_any(&DOUBLE_LOADS) && load.oparg & 15 == 0
    };
    let is_quiet = |(previous, instruction): (Decoded, Decoded)| {
        if instruction.is(op_STORE_ATTR) {
            let entry = class.lookup(code.names()[instruction.oparg as usize]);
            loads_instance(&previous) && entry.is_none_or(|it| it.is_plain_value() || it.is_a(Known::MemberDescriptor))
        } else {
            [&SINGLE_LOADS[..], &DOUBLE_LOADS, &OTHERS].iter().any(|opcodes| instruction.is_any(opcodes))
                || instruction.is(op_BUILD_MAP) && instruction.oparg == 0
        }
    };
    Some(
        keeps_arguments(cx, *init, arguments, keywords)?
            && class.has_plain_setattr()
            && code.positional_count() > 0
            && code.instructions().zip(code.instructions().skip(1)).all(is_quiet),
    )
}

pub(super) fn source(
    _: &Context,
    callable: Obj,
    arguments: i64,
    keywords: Option<Tuple>,
    parameter: i64,
) -> Option<i64> {
    Some(sources(callable, arguments, keywords)?.get(parameter as usize)?.encode())
}

pub(super) fn keyword_names(cx: &Context, dict: Dict) -> Option<Obj> {
    let keys = dict.keys();
    require(keys.is_of_strings() && (1..=8).contains(&dict.len()) && keys.entry_count() as usize == dict.len())?;
    cx.retained.keyword_names(cx.gil(), keys.entries_from(0).filter_map(|entry| entry.1).collect()).map(|names| *names)
}

pub(super) fn parameter_name(_: &Context, function: Function, parameter: i64) -> Option<Obj> {
    function.code().local_names().get(parameter as usize).map(|&name| *name)
}

pub(super) fn small_dict_keys(cx: &Context, dict: Dict) -> Option<Obj> {
    let keys = dict.keys();
    require(!cx.wide && (keys.is_smallest() || keys.is_placeholder()) && keys.entry_count() as usize == dict.len())?;
    let names: Vec<Obj> = keys.entries_from(0).filter_map(|entry| entry.1).collect();
    // Other strings are data, which the next dict will not have.
    require(names.iter().all(|name| name.exactly().is_some_and(Str::is_interned)))?;
    cx.retained.keyword_names(cx.gil(), names).map(|names| *names)
}

pub(super) fn text_position(_: &Context, texts: Tuple, wanted: Str) -> i64 {
    let position = texts.items().iter().position(|text| text.exactly().is_some_and(|text| wanted.has_same_text(text)));
    position.map_or(-1, |position| position as i64)
}

pub(super) fn keyword_position(cx: &Context, keywords: Tuple, name: Text) -> Option<i64> {
    Some(text_position(cx, keywords, cx.name(name)?))
}
