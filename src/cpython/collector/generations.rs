//! The cycle collector's schedule.
//!
//! A collection starts when enough objects have been made. It is a full one if the middle generation has been collected
//! often enough, and the objects that have become old since the last full one number a quarter of those that survived
//! that. A [`Hold`] overstates the survivors, which no function of the `gc` module shows. Thresholds and counts are never
//! written.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::links::{Link, Ring};
use crate::cpython::binding::is_known_release;
use crate::cpython::memory::structs::{
    PyInterpreterState, PyThreadState, gc_generation, gc_generation_stats, gc_old_stats_buffer, gc_stats,
};
use crate::cpython::memory::{Live, has, members, view};
use crate::cpython::{Gil, List, Obj, Thread, c, self_test};
use crate::layout::Key;
use crate::policy::pacing::Heap;

const YOUNG: i64 = 0;
const MIDDLE: i64 = 1;
const OLDEST: i64 = 2;
const DEFAULT_THRESHOLDS: [Key; 3] = [Key::GC_YOUNG_THRESHOLD, Key::GC_MIDDLE_THRESHOLD, Key::GC_OLDEST_THRESHOLD];
/// The survivors of a full collection for each new old object that the next one waits for.
const SURVIVORS_PER_PROMOTION: usize = 4;

view! {
    /// The main interpreter's collector, in a release whose members for this are where the layout table has them.
    pub struct Collector(PyInterpreterState);
}

/// Numbers of objects, as `gc.get_stats()` shows them.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub examined: i64,
    pub collected: i64,
}

/// Keeps automatic collections from being full ones, until it is released or lapses. `gc.collect()` ends it too.
#[must_use]
pub struct Hold {
    collector: Collector,
    survivors: usize,
    stated: usize,
}

impl Hold {
    pub fn release(self) {
        // A full collection may have counted them anew.
        if self.collector.survivors() == self.stated {
            self.collector.set_survivors(self.survivors);
        }
    }
}

impl Collector {
    members! {
        fn enabled: i32 = PyInterpreterState::gc_enabled;
        fn callbacks: Option<List> = PyInterpreterState::gc_callbacks;
        fn debug: i32 = PyInterpreterState::gc_debug;
        fn collecting: i32 = PyInterpreterState::gc_collecting;
        fn heap_size: usize = PyInterpreterState::gc_heap_size;
        fn survivors, fn set_survivors: usize = PyInterpreterState::gc_long_lived_total;
        fn promoted, fn set_promoted: usize = PyInterpreterState::gc_long_lived_pending;
    }

    /// For a caller that has had one from [`Collector::at_rest`].
    pub(super) fn of(gil: Gil) -> Collector {
        Collector(gil.interpreter().0)
    }

    /// `None` also during a collection, whose finalizers and callbacks reach safe points.
    pub fn at_rest(gil: Gil) -> Option<Collector> {
        let collector = Collector::of(gil);
        (self_test::collector_agrees() && collector.is_at_rest()).then_some(collector)
    }

    pub(super) fn is_at_rest(self) -> bool {
        self.collecting() == 0
    }

    /// It is not while C code visits all objects, which must then stay where they are.
    pub fn is_enabled(self) -> bool {
        self.enabled() != 0
    }

    fn generation(self, number: i64) -> Live<gc_generation> {
        // SAFETY: the callers ask for one of the three.
        unsafe { self.0.items(PyInterpreterState::gc_generations).nth(number).live() }
    }

    pub(super) fn has_callbacks(self) -> bool {
        self.callbacks().is_some_and(|list| list.len() != 0)
    }

    pub(super) fn is_debugged(self) -> bool {
        self.debug() != 0
    }

    /// Whether a collection would tell the program how many objects it examines.
    pub(super) fn tells_sizes(self) -> bool {
        self.is_debugged() || gc_generation_stats::candidates.exists() && self.has_callbacks()
    }

    pub(super) fn oldest(self) -> Ring {
        // SAFETY: a generation starts with the head of its ring.
        Ring(unsafe { Link::at(self.generation(OLDEST).ptr().address()) })
    }

    /// Gives an object the generation of another, and its place in it. Finalizers run in an order that follows from these.
    pub fn give_place(gil: Gil, object: Obj, predecessor: Obj) {
        if is_known_release()
            && Collector::at_rest(gil).is_some()
            && let (Some(link), Some(place)) = (Link::tracked(object), Link::tracked(predecessor))
            && link != place
        {
            // SAFETY: outside a collection, every tracked object has both its links.
            unsafe { link.move_before(place) };
        }
    }

    /// The objects that `gc.freeze()` has taken out of all collections.
    pub(super) fn permanent(self) -> Ring {
        // SAFETY: the member starts the head of the ring.
        Ring(unsafe {
            Link::at(self.0.address_of(PyInterpreterState::gc_permanent_generation_head__gc_next).address())
        })
    }

    /// Adds those that [we have found](super::search) in the last full collection, in place of our sentinel.
    pub(super) fn add_survivors(self, survivors: usize) {
        self.set_survivors((self.survivors() + survivors).saturating_sub(1));
    }

    /// To those of the oldest generation.
    pub(super) fn add_totals(self, more: Totals) {
        self.totals(OLDEST).cell(gc_generation_stats::collected).update(|count| count + more.collected);
        if gc_generation_stats::candidates.exists() {
            self.totals(OLDEST).cell(gc_generation_stats::candidates).update(|count| count + more.examined);
        }
    }

    /// The totals of a generation, as of its last collection. The young one's are at hand only where they lie in line.
    fn totals(self, number: i64) -> Live<gc_generation_stats> {
        if has(Key::GC_TOTALS) {
            // SAFETY: each of the three has them.
            return unsafe {
                self.0.ptr().byte_offset(c(Key::GC_TOTALS)).cast::<gc_generation_stats>().nth(number).live()
            };
        }
        // SAFETY: the statistics last as long as the interpreter. Each of those generations has a ring of this length.
        unsafe {
            let statistics = self.0.get(PyInterpreterState::gc_generation_stats).live();
            let ring = statistics.items(gc_stats::old).nth(number - MIDDLE).live();
            let latest = i64::from(ring.get(gc_old_stats_buffer::index)).rem_euclid(c(Key::GC_OLD_STATS_SIZE));
            ring.items(gc_old_stats_buffer::items).nth(latest).live()
        }
    }

    /// The objects that all middle collections have examined.
    fn examined(self) -> u64 {
        if gc_generation_stats::candidates.exists() {
            return self.totals(MIDDLE).get(gc_generation_stats::candidates) as u64;
        }
        // Each young or middle collection follows a threshold's worth of new objects. What the young ones free goes no further.
        let collections = |number| self.totals(number).get(gc_generation_stats::collections);
        let made = (collections(YOUNG) + collections(MIDDLE)) * c(Key::GC_YOUNG_THRESHOLD);
        (made - self.totals(YOUNG).get(gc_generation_stats::collected)).max(0) as u64
    }

    /// Where CPython does not count its objects, the old ones stand for them all.
    fn objects(self) -> usize {
        if PyInterpreterState::gc_heap_size.exists() { self.heap_size() } else { self.survivors() + self.promoted() }
    }

    pub fn heap(self) -> Heap {
        let threshold = |number| self.generation(number).get(gc_generation::threshold);
        let found = |number| self.totals(number).get(gc_generation_stats::collected) as u64;
        let middle_collections = self.generation(OLDEST).get(gc_generation::count);
        Heap {
            is_tuned: !self.is_enabled()
                || (0..).zip(DEFAULT_THRESHOLDS).any(|(number, usual)| i64::from(threshold(number)) != c(usual)),
            is_due: middle_collections > threshold(OLDEST)
                && self.promoted() >= self.survivors() / SURVIVORS_PER_PROMOTION,
            middle_collections: middle_collections as u32,
            survivors: self.survivors() as u64,
            promoted: self.promoted() as u64,
            objects: self.objects() as u64,
            examined: self.examined(),
            found: found(MIDDLE) + found(OLDEST),
        }
    }

    /// The hold lapses when so many more objects have become old.
    pub fn hold(self, promotions: u64) -> Hold {
        let survivors = self.survivors();
        let stated = survivors.max((self.promoted() + promotions as usize) * SURVIVORS_PER_PROMOTION);
        self.set_survivors(stated);
        Hold { collector: self, survivors, stated }
    }

    /// Takes the objects that have become old to have survived a full collection, so that none is due.
    pub fn skip_full_collection(self) {
        self.set_survivors(self.survivors() + self.promoted());
        self.set_promoted(0);
    }

    /// Has the thread run whatever collection is due at its next safe point, as an allocation past the threshold does.
    pub fn catch_up(self, thread: Thread) {
        let breaker = thread.0.address_of(PyThreadState::eval_breaker).address();
        // SAFETY: the member is an aligned word, which other threads and signal handlers change atomically.
        unsafe { AtomicU64::from_ptr(breaker as *mut u64) }.fetch_or(c(Key::_PY_GC_SCHEDULED_BIT) as u64, Relaxed);
    }
}
