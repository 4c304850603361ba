//! Our part in a full collection.
//!
//! CPython calls the slots of each object that it examines, and *sentinels* are objects of ours whose slots do the work.
//!
//! | Step of the collection | Sentinel | What it does |
//! |---|---|---|
//! | Subtracting the references among all objects | the searcher | It searches all, and leaves CPython only the garbage. |
//! | Calling finalizers, at the start | the restorer | It puts back what was [withheld](Withheld). |
//! | The same, at the end | the checker | It takes all the garbage away. |
//! | Subtracting the references among the garbage | the checker | It searches the garbage for what has been revived. |
//! | Clearing the garbage, at the start | the restorer | It puts back what was withheld. |
//!
//! The last four take place only if something is withheld. Nothing is before the interpreter shuts down, since the program
//! could tell from the number of objects that CPython reports.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};

use super::generations::Totals;
use super::links::{Link, Ring};
use super::reachability::Search;
use super::withholding::Withheld;
use super::{Collector, takeover};
use crate::cpython::imports::function_types::{destructor, traverseproc, visitproc};
use crate::cpython::memory::Ptr;
use crate::cpython::memory::structs::{PyObject, PyTypeObject};
use crate::cpython::private_classes::private_class;
use crate::cpython::{ClassSlot, Gil, Obj, c};
use crate::layout::Key;

/// What the searcher's count is set to, to tell CPython's second call in a collection from its first.
const SEARCHED: u64 = 2;

pub(super) struct Sentinels {
    /// It stands in the oldest generation for the objects that are set aside.
    searcher: Link,
    /// They follow this one in the permanent generation, which no collection touches, but where C code can still visit them.
    divider: Link,
    checker: Link,
    restorer: Link,
    withheld: RefCell<Option<Withheld>>,
    /// It is empty between our steps, unless the garbage awaits the checker.
    scratch: Ring,
    awaits_check: Cell<bool>,
    /// What CPython's figures lack, since it saw only the sentinels.
    survivors: Cell<Option<usize>>,
    totals: Cell<Totals>,
    pub searches: Cell<u64>,
}

impl Sentinels {
    pub fn new(gil: Gil) -> Sentinels {
        Sentinels {
            searcher: new_sentinel(gil, search, None),
            divider: new_sentinel(gil, visit_nothing, None),
            checker: new_sentinel(gil, check, Some(take_finalized)),
            restorer: new_sentinel(gil, visit_nothing, Some(restore_to_finalize)),
            withheld: RefCell::default(),
            scratch: Ring::new(),
            awaits_check: Cell::default(),
            survivors: Cell::default(),
            totals: Cell::default(),
            searches: Cell::default(),
        }
    }

    /// # Safety
    ///
    /// Nothing is set aside, and no collection is under way.
    pub unsafe fn set_aside(&self, collector: Collector) {
        collector.permanent().push(self.divider);
        collector.permanent().append(collector.oldest());
        collector.oldest().push(self.searcher);
    }

    /// # Safety
    ///
    /// The old objects are set aside, and Python code could run.
    pub unsafe fn put_back(&self, collector: Collector) {
        // SAFETY: by the contract, the rings are whole.
        unsafe {
            let (permanent, oldest) = (collector.permanent(), collector.oldest());
            permanent.append(oldest);
            oldest.append_after(permanent, self.divider);
            [self.searcher, self.divider].into_iter().for_each(|sentinel| sentinel.unlink());
        }
    }

    /// # Safety
    ///
    /// CPython has counted the members of the oldest generation, and has reached the searcher in the pass that subtracts
    /// references with this function. It goes on with whatever follows the searcher.
    unsafe fn search(&self, collector: Collector, subtract: visitproc, may_withhold: bool) {
        let (examined, all) = (collector.oldest(), self.scratch);
        let counted_by_cpython = examined.members().count();
        // SAFETY: the searcher is in a generation only while the divider is.
        unsafe { all.append_after(collector.permanent(), self.divider) };
        examined.members().filter(|&link| link != self.searcher).for_each(|link| all.push(link));
        examined.forget_members();
        self.survivors.set(None);
        collector.add_totals(self.totals.take());
        // SAFETY: by the contract. What CPython had counted has just been moved.
        let Ok(mut search) = (unsafe { Search::run(all, subtract, true) }) else {
            examined.push_counted(self.searcher, SEARCHED);
            return hand_over_unsearched(all, examined);
        };
        search.hand_over_plain_dicts(examined);
        collector.permanent().append(all);
        self.hand_over_garbage(&search, examined, may_withhold);
        examined.push_counted(self.searcher, SEARCHED);
        self.survivors.set(Some(search.survivors()));
        self.totals
            .update(|it| Totals { examined: it.examined + search.examined() as i64 - counted_by_cpython as i64, ..it });
        self.searches.update(|count| count + 1);
    }

    /// # Safety
    ///
    /// As for [`Sentinels::search`], with the checker, which is the only member.
    unsafe fn check(&self, examined: Ring, subtract: visitproc, may_withhold: bool) {
        examined.forget_members();
        // SAFETY: by the contract.
        let Ok(search) = (unsafe { Search::run(self.scratch, subtract, false) }) else {
            hand_over_unsearched(self.scratch, examined);
            // CPython goes on with what the checker links to.
            return self.checker.set_next(examined.first());
        };
        self.scratch.members().for_each(|revived| examined.push_counted(revived, 1));
        self.scratch.forget_members();
        self.hand_over_garbage(&search, examined, may_withhold);
    }

    /// Gives the ring of the garbage, which the restorer and the checker have left.
    ///
    /// # Safety
    ///
    /// The restorer's turn has come in a pass over the garbage, whose last member is the checker.
    unsafe fn restore(&self) -> Ring {
        // SAFETY: by the contract.
        let garbage = unsafe {
            let head = self.checker.next();
            [self.restorer, self.checker].into_iter().for_each(|sentinel| sentinel.unlink());
            Ring(head)
        };
        self.withheld.take().into_iter().for_each(|withheld| withheld.restore(garbage));
        garbage
    }

    /// Puts the garbage that CPython is to have in the scratch ring, and gives the rest.
    fn sort_garbage(&self, search: &Search, may_withhold: bool) -> Option<Withheld> {
        let mut withheld = may_withhold.then(|| Withheld::with_room_for(search.most_garbage()).ok()).flatten();
        for (link, object) in search.garbage() {
            // CPython keeps all that an object with a legacy finalizer leads to, so it needs to see all.
            if let Some(withheld) = withheld.take_if(|_| object.class().has_slot(ClassSlot::Del)) {
                withheld.restore(self.scratch);
            }
            if !withheld.as_mut().is_some_and(|withheld| withheld.takes(link, object)) {
                self.scratch.push(link);
            }
        }
        withheld
    }

    /// Puts it between the restorer and the checker if some is withheld.
    fn hand_over_garbage(&self, search: &Search, examined: Ring, may_withhold: bool) {
        let withheld = self.sort_garbage(search, may_withhold);
        let push_sentinel = |sentinel: Link| {
            sentinel.forget_finalization();
            examined.push_counted(sentinel, 0);
        };
        withheld.as_ref().inspect(|_| push_sentinel(self.restorer));
        self.scratch.members().for_each(|link| examined.push_counted(link, 0));
        self.scratch.forget_members();
        withheld.as_ref().inspect(|_| push_sentinel(self.checker));
        self.withheld.replace(withheld);
    }

    /// Adds what CPython has not seen to its figures. The totals wait until it has added its own part.
    pub fn correct_figures(&self, collector: Collector) {
        self.survivors.take().inspect(|&survivors| collector.add_survivors(survivors));
        if collector.is_at_rest() {
            collector.add_totals(self.totals.take());
        }
    }
}

/// For want of memory, leaves the members to CPython's own pass.
fn hand_over_unsearched(members: Ring, examined: Ring) {
    for link in members.members() {
        examined.push(link);
        // SAFETY: it is a member.
        unsafe { link.count_references() };
    }
    members.forget_members();
}

fn new_sentinel(gil: Gil, traverse: traverseproc, finalize: Option<destructor>) -> Link {
    let class = private_class(gil);
    class.0.set(PyTypeObject::tp_traverse, Some(traverse));
    class.0.set(PyTypeObject::tp_finalize, finalize);
    class.0.set(PyTypeObject::tp_clear, Ptr::at(restore_to_clear as *const () as usize));
    class.0.cell(PyTypeObject::tp_flags).update(|flags| flags | c(Key::Py_TPFLAGS_HAVE_GC) as u64);
    let words = vec![0_u64; (c(Key::sizeof_PyGC_Head) + c(Key::sizeof_PyObject)) as usize / 8].leak();
    // SAFETY: the memory has room for a header and an object.
    let (sentinel, object) = unsafe {
        let sentinel = Link::at(words.as_mut_ptr() as usize);
        (sentinel, sentinel.object())
    };
    // CPython would stop tracking an immortal one.
    object.0.set(PyObject::ob_refcnt_full, 1);
    object.set_class(class);
    sentinel
}

unsafe extern "C" fn search(sentinel: Obj, visit: visitproc, _: *mut c_void) -> c_int {
    let (gil, it) = (sentinel.gil(), takeover::sentinels(sentinel.gil()));
    if it.searcher.is_counted() && it.searcher.count() != SEARCHED {
        // SAFETY: only a full collection counts the searcher, and it subtracts before it calls the slot for anything else.
        unsafe { it.search(Collector::of(gil), visit, takeover::may_withhold(gil)) };
        takeover::notice_search(gil);
    }
    0
}

unsafe extern "C" fn restore_to_finalize(sentinel: Obj) {
    let it = takeover::sentinels(sentinel.gil());
    // SAFETY: only that pass finalizes a sentinel.
    unsafe { it.restore() }.push(it.checker);
}

unsafe extern "C" fn take_finalized(sentinel: Obj) {
    let it = takeover::sentinels(sentinel.gil());
    // SAFETY: CPython has just moved it to the end of the ring of those that it has finalized.
    let finalized = unsafe {
        let head = it.checker.next();
        it.checker.unlink();
        Ring(head)
    };
    it.scratch.append(finalized);
    finalized.push(it.checker);
    it.awaits_check.set(true);
}

unsafe extern "C" fn check(sentinel: Obj, visit: visitproc, _: *mut c_void) -> c_int {
    let it = takeover::sentinels(sentinel.gil());
    if it.awaits_check.take() {
        // SAFETY: subtracting is the next thing that CPython does with the garbage, which is now the checker alone.
        unsafe { it.check(Ring(it.checker.next()), visit, takeover::may_withhold(sentinel.gil())) };
    }
    0
}

unsafe extern "C" fn visit_nothing(_: Obj, _: visitproc, _: *mut c_void) -> c_int {
    0
}

/// Of the sentinels, only the restorer stays among the garbage until its turn to be cleared.
unsafe extern "C" fn restore_to_clear(sentinel: Obj) -> c_int {
    let it = takeover::sentinels(sentinel.gil());
    // CPython has counted the restorer and the checker in their place.
    let collected = it.withheld.borrow().as_ref().map_or(0, Withheld::len) as i64 - 2;
    it.totals.update(|totals| Totals { collected, ..totals });
    // SAFETY: only that pass clears a sentinel.
    unsafe { it.restore() };
    0
}
