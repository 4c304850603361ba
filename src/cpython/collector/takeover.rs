//! When we [search for the garbage](super::search) of a full collection in CPython's place.
//!
//! For that, the old objects are set aside, and a sentinel takes their place in the oldest generation.
//! The collection still starts at the usual moment, and callbacks, finalizers and freeing are still CPython's work. The
//! functions of `gc` that show or move old objects first have them put back.

use std::cell::{Cell, OnceCell};
use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::Collector;
use super::search::Sentinels;
use crate::cpython::binding::{find_symbol, is_known_release};
use crate::cpython::interception::{Follower, Listener, Words, intercept};
use crate::cpython::memory::Ptr;
use crate::cpython::memory::structs::{PyMethodDef, PyModuleDef};
use crate::cpython::{Gil, GilCell, MethodDef, Pending, PendingCall, imports};

struct Takeover {
    sentinels: Sentinels,
    /// The fewest old objects that are worth it. There is no takeover without.
    least: Cell<Option<u64>>,
    is_aside: Cell<bool>,
    /// They are set aside again after any call of a function of `gc`.
    is_exiting: Cell<bool>,
    /// Calls that are about to look at the old objects. Audit hooks run first, and can do anything.
    onlookers: Cell<u32>,
    /// Calls of `gc.collect()` that are under way.
    collectors: Cell<u32>,
}

/// It holds `None` on a release whose collector we do not know.
static TAKEOVER: GilCell<OnceCell<Option<Takeover>>> = GilCell::new(OnceCell::new());

/// The interpreter has been finalized. An application may start another at the same address, which has none of our sentinels.
static IS_OVER: AtomicBool = AtomicBool::new(false);

fn takeover(gil: Gil) -> Option<&'static Takeover> {
    TAKEOVER.get(gil).get()?.as_ref().filter(|_| !IS_OVER.load(Relaxed))
}

extern "C" fn end() {
    IS_OVER.store(true, Relaxed);
}

/// Takes over `gc.collect()` from now on, while there are at least so many old objects. This must come before any code is
/// compiled, which may call a function of `gc` by its address.
pub fn prepare(gil: Gil, least: u64) {
    TAKEOVER.get(gil).get_or_init(|| Takeover::new(gil)).as_ref().inspect(|it| it.least.set(Some(least)));
}

pub fn stop(gil: Gil) {
    put_back(gil);
    takeover(gil).inspect(|it| it.least.set(None));
}

/// Takes over all full collections until the process ends, of which CPython's shutdown has four.
pub fn keep_until_exit(gil: Gil, least: u64) {
    prepare(gil, least);
    takeover(gil).inspect(|it| it.is_exiting.set(true));
    set_aside(gil);
}

/// How many collections have been taken over.
pub fn searches(gil: Gil) -> u64 {
    takeover(gil).map_or(0, |it| it.sentinels.searches.get())
}

/// Takes over the full collections from now until [`put_back`], if that is worth it.
pub fn set_aside(gil: Gil) {
    let (Some(it), Some(collector)) = (takeover(gil), Collector::at_rest(gil)) else { return };
    let is_worth_it = it.least.get().is_some_and(|least| collector.heap().objects >= least);
    if is_worth_it && !collector.tells_sizes() && it.onlookers.get() == 0 && !it.is_aside.replace(true) {
        // SAFETY: both have just been checked.
        unsafe { it.sentinels.set_aside(collector) };
    }
}

/// This may be called wherever Python code can run, also in the finalizers of a collection.
pub fn put_back(gil: Gil) {
    let (Some(it), collector) = (takeover(gil), Collector::of(gil)) else { return };
    if it.is_aside.replace(false) {
        // SAFETY: it has just been checked, and none of our steps in a collection calls this.
        unsafe { it.sentinels.put_back(collector) };
    }
    it.sentinels.correct_figures(collector);
}

/// Until its figures are corrected, CPython takes the heap to be tiny and would start full collections far too often.
pub(super) fn notice_search(gil: Gil) {
    struct Correction;

    impl Pending for Correction {
        type Argument = ();

        fn run(gil: Gil, _: &()) -> bool {
            takeover(gil).inspect(|it| it.sentinels.correct_figures(Collector::of(gil)));
            false
        }
    }
    if imports::Py_IsFinalizing(gil) == 0 && takeover(gil).is_some_and(|it| it.collectors.get() == 0) {
        PendingCall::new::<Correction>(gil, &()).schedule();
    }
}

/// For one of them, which proves that they exist.
pub(super) fn sentinels(gil: Gil) -> &'static Sentinels {
    &takeover(gil).expect("it has made them").sentinels
}

/// Whether nothing will hear how many objects the present collection frees.
pub(super) fn may_withhold(gil: Gil) -> bool {
    let collector = Collector::of(gil);
    imports::Py_IsFinalizing(gil) != 0
        && takeover(gil).is_some_and(|it| it.collectors.get() == 0)
        && !collector.has_callbacks()
        && !collector.is_debugged()
}

impl Takeover {
    fn new(gil: Gil) -> Option<Takeover> {
        // The order of the collector's steps cannot be checked without a collection, which the program would see.
        Collector::at_rest(gil).filter(|_| is_known_release())?;
        (imports::Py_AtExit(gil, end) == 0).then(listen_to_gc_module)??;
        let (least, is_aside, is_exiting, onlookers, collectors) = Default::default();
        Some(Takeover { sentinels: Sentinels::new(gil), least, is_aside, is_exiting, onlookers, collectors })
    }
}

/// Changes the table from which every `gc` module gets its functions, so none has to be imported.
fn listen_to_gc_module() -> Option<()> {
    let listeners: [(&CStr, Listener, Follower); 8] = [
        (c"collect", before_collect, after_collect),
        (c"get_objects", before_looking, after_looking),
        (c"get_referrers", before_looking, after_looking),
        (c"freeze", before_looking, after_looking),
        (c"unfreeze", before_looking, after_looking),
        (c"get_freeze_count", before_looking, after_looking),
        (c"get_stats", before_looking, after_looking),
        (c"set_debug", before_looking, after_looking),
    ];
    // SAFETY: a module that is initialized in phases only gives its definition here. Its table ends with a nameless entry.
    let table: Vec<MethodDef> = unsafe {
        let definition = std::mem::transmute::<usize, extern "C" fn() -> Ptr<PyModuleDef>>(find_symbol("PyInit_gc")?)();
        let first = definition.optional()?.get(PyModuleDef::m_methods);
        (0..).map(|index| MethodDef(first.nth(index).live())).take_while(|it| !it.name().is_empty()).collect()
    };
    let find = |&(name, ..): &(&CStr, _, _)| table.iter().copied().find(|definition| definition.name() == name);
    let definitions: Vec<MethodDef> = listeners.iter().map(find).collect::<Option<_>>()?;
    for (definition, (_, listener, follower)) in definitions.into_iter().zip(listeners) {
        // SAFETY: the member is a word of a table that CPython does not declare constant.
        let function = unsafe { definition.0.address_of(PyMethodDef::ml_meth).cast::<usize>().cell() };
        function.set(intercept(function.get(), listener, Some(follower)));
    }
    Some(())
}

fn before_collect(gil: Gil, _: Words) -> Option<usize> {
    takeover(gil).inspect(|it| it.collectors.update(|count| count + 1));
    put_back(gil);
    set_aside(gil);
    None
}

fn after_collect(gil: Gil, _: Words) {
    takeover(gil).inspect(|it| it.collectors.update(|count| count - 1));
    after_call(gil);
}

fn after_call(gil: Gil) {
    put_back(gil);
    if takeover(gil).is_some_and(|it| it.is_exiting.get()) {
        set_aside(gil);
    }
}

fn before_looking(gil: Gil, _: Words) -> Option<usize> {
    put_back(gil);
    takeover(gil).inspect(|it| it.onlookers.update(|count| count + 1));
    None
}

fn after_looking(gil: Gil, _: Words) {
    takeover(gil).inspect(|it| it.onlookers.update(|count| count - 1));
    after_call(gil);
}
