//! What a loop does with the tuples of `enumerate`, `zip` and `dict.items()`.
//!
//! Those iterators keep their last tuple and use it again if they can. The quickest forms make a new one and keep
//! nothing, which no one can tell if the loop takes the tuple apart at once, the parts are sure to live on, and
//! nothing is called that could read their counts.

use super::bytecode::rebound;
use super::{Context, require};
use crate::cpython::bytecode::Decoded;
use crate::cpython::{Enumerate, Obj, Zip, c};
use crate::layout::Key;
use crate::uops::Known;

/// What an item is assigned to.
enum Target {
    /// A local that is not a cell.
    Local(u32),
    /// A variable that other code could assign too.
    Shared,
    Unpacked(Vec<Target>),
    /// An attribute, an item or a starred pattern, or whatever comes after one.
    Other,
}

/// Reads a loop's target from the start of its body.
struct Parser<'a> {
    body: &'a [Decoded],
    /// The second local of an instruction that stores two.
    pending: Option<u32>,
}

impl Parser<'_> {
    fn target(&mut self) -> Target {
        if let Some(local) = self.pending.take() {
            return Target::Local(local);
        }
        let Some((&next, rest)) = self.body.split_first() else { return Target::Other };
        let mut variables = rebound(next);
        let Some((is_slot, index)) = variables.next() else {
            if !next.is(Key::op_UNPACK_SEQUENCE) {
                return Target::Other;
            }
            self.body = rest;
            return Target::Unpacked((0..next.oparg).map(|_| self.target()).collect());
        };
        (self.body, self.pending) = (rest, variables.next().map(|second| second.1));
        if is_slot && !next.is(Key::op_STORE_DEREF) { Target::Local(index) } else { Target::Shared }
    }
}

impl Target {
    fn parts(&self, count: usize) -> Option<&[Target]> {
        match self {
            Target::Unpacked(parts) if parts.len() == count => Some(parts),
            _ => None,
        }
    }

    /// The locals, if that is all that it has and it unpacks no more than once.
    fn locals(&self) -> Option<Vec<u32>> {
        let local = |target: &Target| if let Target::Local(index) = *target { Some(index) } else { None };
        match self {
            Target::Unpacked(parts) => parts.iter().map(local).collect(),
            _ => Some(vec![local(self)?]),
        }
    }
}

fn keeps_a_tuple(iterator: Obj) -> bool {
    iterator.is_a(Known::Zip) || iterator.is_a(Known::DictItemsIterator)
}

/// The targets of the items that `source` takes from its containers, unless one of its own tuples is left whole.
fn item_targets(source: Obj, target: &Target) -> Option<&[Target]> {
    if let Some(zip) = source.exactly::<Zip>() {
        let inner = zip.inner().items();
        let parts = target.parts(inner.len())?;
        let is_taken_apart = |(&inner, part): (&Obj, &Target)| item_targets(inner, part).is_some();
        inner.iter().zip(parts).all(is_taken_apart).then_some(parts)
    } else if keeps_a_tuple(source) {
        target.parts(2)
    } else {
        Some(std::slice::from_ref(target))
    }
}

/// Whether the loop's iterable is the result of a call, and with `nested` whether that call's argument is one too.
/// `before` are the instructions up to the loop's head.
fn iterates_over_a_call(before: &[Decoded], nested: bool) -> bool {
    use Key::*;
    // A comprehension makes its container and saves its variables first, and `enumerate` may be given a start.
    const ASIDE: [Key; 9] = [
        op_LOAD_CONST,
        op_GET_ITER,
        op_SWAP,
        op_LOAD_FAST_AND_CLEAR,
        op_MAKE_CELL,
        op_BUILD_LIST,
        op_BUILD_SET,
        op_BUILD_MAP,
        op_LOAD_SMALL_INT,
    ];
    let mut makers = before.iter().rev().filter(|it| !it.is_any(&ASIDE));
    (0..=usize::from(nested)).all(|_| makers.next().is_some_and(|it| it.is(op_CALL) || it.is(op_CALL_KW)))
}

pub(super) fn holds_all_parts(cx: &Context) -> Option<i64> {
    held_parts(cx, false)
}

pub(super) fn holds_parts_across_calls(cx: &Context) -> Option<i64> {
    held_parts(cx, true)
}

fn held_parts(cx: &Context, allows_calls: bool) -> Option<i64> {
    let iterator = cx.frame.peek(c(Key::LOOP_POSITIONS) as usize)?.object()?;
    let enumerate = iterator.exactly::<Enumerate>();
    if enumerate.is_none() && !keeps_a_tuple(iterator) {
        return Some(0);
    }
    let code: Vec<Decoded> = cx.frame.code().instructions().collect();
    let index = code.iter().position(|it| it.position.offset == cx.frame.offset())?;
    let end = code[index].position.end + code[index].oparg;
    let body = &code[index + 1..code.partition_point(|it| it.position.start < end)];
    let mut parser = Parser { body, pending: None };
    let target = parser.target();
    let (source, source_target) = match enumerate {
        Some(enumerate) => (enumerate.inner(), &target.parts(2)?[1]),
        None => (iterator, &target),
    };
    let items = item_targets(source, source_target)?;

    let held = || {
        // An iterator that something else refers to may outlive the variables' values.
        require(iterator.refcount() == 1)?;
        require(iterates_over_a_call(&code[..index], enumerate.is_some() && keeps_a_tuple(source)))?;
        // A callee could read the count of an item, which the kept tuple adds to.
        require(allows_calls || !body.iter().any(Decoded::is_call))?;
        let inner = source.exactly::<Zip>().map(|zip| zip.inner().items());
        require(!inner.is_some_and(|inner| inner.iter().copied().any(keeps_a_tuple)))?;
        let locals = items.iter().map(Target::locals).collect::<Option<Vec<_>>>()?.concat();
        let stores = |local| body.iter().copied().flat_map(rebound).filter(|&it| it == (true, local)).count();
        require(locals.into_iter().all(|local| stores(local) == 1))?;
        let unpacked = (1..).zip(items).filter(|(_, item)| matches!(item, Target::Unpacked(_)));
        Some(unpacked.fold(1, |answer, (bit, _)| answer | 1 << bit))
    };
    Some(held().unwrap_or(0))
}

pub(super) fn starts_loop(cx: &Context) -> Option<()> {
    use Key::*;
    // A comprehension makes its container and saves its variables first.
    const ASIDE: [Key; 6] = [op_SWAP, op_LOAD_FAST_AND_CLEAR, op_MAKE_CELL, op_BUILD_LIST, op_BUILD_SET, op_BUILD_MAP];
    let mut rest = cx.frame.code().instructions_from(cx.frame.offset()).skip(1).filter(|it| !it.is_any(&ASIDE));
    require(rest.next()?.is(op_GET_ITER) && rest.next()?.is(op_FOR_ITER))
}
