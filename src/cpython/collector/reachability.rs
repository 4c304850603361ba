//! Telling garbage from the objects that live on, with the same outcome as CPython and in the same order.
//!
//! The method is the collector's own: take the references among the objects off their counts, and whatever has references
//! left is alive, with all that it leads to. But CPython follows a linked list five times over, and in a large heap each step
//! waits for memory. Here the list is followed once, from both ends, into an array. Every later access is known in advance
//! and is prefetched.

use std::collections::TryReserveError;
use std::ffi::c_void;

use super::links::{Link, Ring};
use crate::cpython::imports::function_types::visitproc;
use crate::cpython::memory::structs::{PyDictObject, PyTypeObject};
use crate::cpython::operations::traverse;
use crate::cpython::{Dict, List, Obj, Tuple, holds, imports};
use crate::layout::Key;
use crate::os::memory::prefetch;
use crate::uops::Known;

/// How many members ahead of the one in hand a header is prefetched.
const LOOKAHEAD: usize = 16;
/// How many referents wait for their memory at a time.
const WAITING: usize = 32;

/// A search that has been made.
pub(super) struct Search {
    /// Those that are kept did not survive at their turn, or are dicts that may need no tracking. Garbage is still counted.
    members: Members,
    survivors: usize,
}

impl Search {
    /// Leaves the survivors in the ring, less any tuples that it stops tracking. If memory runs out, all stay in it, and some of
    /// them are counted.
    ///
    /// # Safety
    ///
    /// A collection is under way, in which no object outside the ring is counted. `subtract` is CPython's function for taking
    /// one reference off a count. All of the garbage is handed to CPython before other code runs.
    pub unsafe fn run(ring: Ring, subtract: visitproc, untracks_tuples: bool) -> Result<Search, TryReserveError> {
        let (mut members, mut rescued) = (Members::count(ring)?, Vec::new());
        rescued.try_reserve_exact(members.len())?;
        // SAFETY: by the contract.
        unsafe { subtract_references(&members, subtract) };
        ring.forget_members();
        let mut marking = Marking { ring, untracks_tuples, referents: Referents::default(), rescued, survivors: 0 };
        marking.run(&mut members);
        Ok(Search { members, survivors: marking.survivors })
    }

    /// Moves the surviving dicts that hold no container to CPython's ring, since only it knows which of those to stop tracking.
    pub fn hand_over_plain_dicts(&mut self, examined: Ring) {
        let kept = if holds(Key::TRACKS_DICTS_LAZILY) { self.members.kept } else { 0 };
        for (link, object) in (0..kept).map(|index| self.members.get(index)) {
            if !link.is_counted() && is_plain_dict(object, may_be_tracked) {
                // SAFETY: it has survived into our ring.
                unsafe { link.unlink() };
                examined.push_counted(link, 1);
                self.survivors -= 1;
            }
        }
    }

    pub fn most_garbage(&self) -> usize {
        self.members.kept
    }

    /// It is in no ring.
    pub fn garbage(&self) -> impl Iterator<Item = (Link, Obj)> {
        (0..self.members.kept).map(|index| self.members.get(index)).filter(|(link, _)| link.links_to_itself())
    }

    pub fn examined(&self) -> usize {
        self.members.len()
    }

    pub fn survivors(&self) -> usize {
        self.survivors
    }
}

/// The members of a ring. They are stored as they were found, from its two ends in turn.
struct Members {
    links: Vec<Link>,
    /// This many at the start have been replaced by [`Members::keep`].
    kept: usize,
}

impl Members {
    /// Sets each member's count to that of its references.
    fn count(ring: Ring) -> Result<Members, TryReserveError> {
        let (mut links, mut ends) = (Vec::new(), [ring.first(), ring.last()]);
        while ends[0] != ring.0 {
            links.try_reserve(ends.len())?;
            let [front, back] = ends;
            // SAFETY: both are members, and neither has been counted yet.
            unsafe {
                ends = [front.next(), back.previous()];
                front.count_references();
                back.count_references();
            }
            links.push(front);
            links.extend((back != front).then_some(back));
            if back == front || back == ends[0] {
                break;
            }
        }
        Ok(Members { links, kept: 0 })
    }

    fn len(&self) -> usize {
        self.links.len()
    }

    /// It lies past the end if the index does.
    #[inline(always)]
    fn position(&self, index: usize) -> usize {
        (2 * index).min((2 * self.len()).wrapping_sub(2 * index + 1))
    }

    /// By its index in the order of the ring. The caller is taken to be going through them all.
    #[inline(always)]
    fn get(&self, index: usize) -> (Link, Obj) {
        if let Some(later) = self.links.get(self.position(index + LOOKAHEAD)) {
            prefetch_lines::<3>(later.address());
        }
        if let Some(sooner) = self.links.get(self.position(index + LOOKAHEAD / 2)) {
            // SAFETY: it is a member.
            prefetch_contents(unsafe { sooner.object() });
        }
        let link = self.links[self.position(index)];
        // SAFETY: it is a member.
        (link, unsafe { link.object() })
    }

    /// Stores a member in the place of one that has been dealt with.
    #[inline(always)]
    fn keep(&mut self, link: Link) {
        let position = self.position(self.kept);
        self.links[position] = link;
        self.kept += 1;
    }
}

#[inline(always)]
fn prefetch_lines<const COUNT: usize>(start: usize) {
    (0..COUNT).for_each(|line| prefetch(start + 64 * line));
}

/// For the objects that keep their referents in another block.
#[inline(always)]
fn prefetch_contents(object: Obj) {
    if let Some(list) = object.exactly::<List>() {
        prefetch(list.cells().as_ptr() as usize + 8 * list.len().saturating_sub(1));
    } else if let Some(dict) = object.exactly::<Dict>() {
        prefetch_lines::<3>(dict.0.get(PyDictObject::ma_keys).address());
    }
}

/// A queue of objects whose memory is on its way to the cache.
#[derive(Default)]
struct Referents {
    objects: [Option<Obj>; WAITING],
    pushed: usize,
    popped: usize,
}

impl Referents {
    /// Gives the oldest, if that has to make room.
    #[inline(always)]
    fn push(&mut self, object: Obj) -> Option<Obj> {
        // The header and the class may lie in two lines.
        prefetch(object.address() - 8);
        prefetch(object.address() + 8);
        let oldest = self.objects[self.pushed % WAITING].replace(object);
        self.pushed += 1;
        self.popped += usize::from(oldest.is_some());
        oldest
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Obj> {
        let oldest = self.objects[self.popped % WAITING].take()?;
        self.popped += 1;
        Some(oldest)
    }
}

/// Calls `visit` with the object's referents, in the collector's order.
#[inline(always)]
fn each_referent(object: Obj, mut visit: impl FnMut(Obj)) {
    match object.exactly::<Tuple>().map(Tuple::cells).or_else(|| object.exactly::<List>().map(List::cells)) {
        Some(items) => items.iter().rev().filter_map(|item| item.get()).for_each(&mut visit),
        None => traverse(object, visit),
    }
}

/// # Safety
///
/// As for [`Search::run`].
unsafe fn subtract_references(members: &Members, subtract: visitproc) {
    let decrement = |object| _ = Link::counted(object).inspect(|link| link.set_count(link.count().wrapping_sub(1)));
    let mut referents = Referents::default();
    for (_, object) in (0..members.len()).map(|index| members.get(index)) {
        if holds_no_frame(object) {
            each_referent(object, |referent| referents.push(referent).into_iter().for_each(decrement));
        } else if let Some(traverse) = object.class().0.get(PyTypeObject::tp_traverse) {
            // SAFETY: the slot is the object's own, and this is how CPython calls it.
            unsafe { traverse(object, subtract, object.address() as *mut c_void) };
        }
    }
    std::iter::from_fn(|| referents.pop()).for_each(decrement);
}

/// A frame leaves out the references that it has only borrowed, but only if the visitor is CPython's own.
#[inline(always)]
fn holds_no_frame(object: Obj) -> bool {
    [Known::Dict, Known::List, Known::Tuple, Known::Function, Known::Set].into_iter().any(|class| object.is_a(class))
}

struct Marking {
    /// The survivors so far.
    ring: Ring,
    untracks_tuples: bool,
    /// Those of survivors, which are yet to be marked as reachable.
    referents: Referents,
    /// Members that were found to be reachable after their turn. It has room for all.
    rescued: Vec<Link>,
    survivors: usize,
}

impl Marking {
    fn run(&mut self, members: &mut Members) {
        for index in 0..members.len() {
            let (link, object) = members.get(index);
            while link.count() == 0 && self.mark_next() {}
            if link.count() == 0 {
                link.set_next(link);
                members.keep(link);
            } else {
                self.survive(link, object);
                if is_plain_dict(object, is_surely_tracked) {
                    members.keep(link);
                }
            }
        }
        for index in 0.. {
            while index == self.rescued.len() && self.mark_next() {}
            self.rescued.get(index + LOOKAHEAD).inspect(|later| prefetch_lines::<3>(later.address()));
            let Some(&link) = self.rescued.get(index) else { break };
            // SAFETY: it is a member.
            self.survive(link, unsafe { link.object() });
        }
    }

    #[inline(always)]
    fn survive(&mut self, link: Link, object: Obj) {
        self.ring.push(link);
        each_referent(object, |referent| {
            self.referents.push(referent).into_iter().for_each(|oldest| self.mark(oldest))
        });
        let needs_no_tracking =
            |tuple: Tuple| tuple.cells().iter().all(|it| it.get().is_some_and(|it| !may_be_tracked(it)));
        if self.untracks_tuples && object.exactly().is_some_and(needs_no_tracking) {
            // SAFETY: it is tracked, and its ring is whole.
            unsafe { imports::PyObject_GC_UnTrack(object) };
        } else {
            self.survivors += 1;
        }
    }

    #[inline(always)]
    fn mark_next(&mut self) -> bool {
        self.referents.pop().map(|referent| self.mark(referent)).is_some()
    }

    #[inline(always)]
    fn mark(&mut self, object: Obj) {
        if let Some(link) = Link::counted(object).filter(|link| link.count() == 0) {
            link.set_count(1);
            if link.links_to_itself() {
                self.rescued.push(link);
            }
        }
    }
}

/// Whether the collector tracks the object, or might later.
#[inline(always)]
fn may_be_tracked(object: Obj) -> bool {
    is_surely_tracked(object) || object.is_a(Known::Tuple) && imports::PyObject_GC_IsTracked(object) != 0
}

/// The same, whatever becomes of tuples.
#[inline(always)]
fn is_surely_tracked(object: Obj) -> bool {
    object.class().has_flag(Key::Py_TPFLAGS_HAVE_GC)
        && !object.is_a(Known::Tuple)
        && imports::PyObject_IS_GC(object) != 0
}

/// Whether it is a dict that CPython would stop tracking, if `counts` said which objects keep one tracked.
#[inline(always)]
fn is_plain_dict(object: Obj, counts: fn(Obj) -> bool) -> bool {
    let is_plain = |dict: Dict| !dict.entries().any(|(key, value)| counts(key) || counts(value));
    holds(Key::TRACKS_DICTS_LAZILY) && object.exactly().is_some_and(is_plain)
}
