//! The JIT's state in a live interpreter, and the way from hot code to installed machine code.
//!
//! ```text
//! sampler ─arms─▶ Unit (a code object) ─has─▶ Entry (its start, each loop) ─runs─▶ Region
//!                   └─▶ Generation (what was recorded, until an assumption fails) ◀──┘
//! ```
//!
//! The GIL guards all of it. CPython calls back from inside almost any operation, so no `RefCell`
//! is borrowed across a call into it, and what a callback discards is freed later, by [`sweep`].

mod compile;
mod crossing;
mod entry;
mod generation;
pub mod hosted;
mod job;
pub mod observer;
mod region;
mod rota;
mod sampler;
mod trial;
mod unit;

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::rc::{Rc, Weak};
use std::sync::{Arc, LazyLock, Once};

pub use generation::{Generation, discard_all};
use rustc_hash::FxHashMap;
pub use unit::{Unit, expect_native_calls, unit};

use super::executors::{self, Callbacks};
use super::frame::Thread;
use super::object::Obj;
use super::runtime;
use super::watchers::{self, Dependent};
use super::worker;
use crate::engine::budget::RecordingBudget;
use crate::engine::caution::Caution;
use crate::engine::options::{Options, Topic};
use crate::engine::stats::Stats;
use crate::wording::say;

#[derive(Default)]
struct Jit {
    enabled: Cell<bool>,
    options: RefCell<Arc<Options>>,
    stats: RefCell<Stats>,
    units: RefCell<FxHashMap<Obj, Rc<Unit>>>,
    /// The valid ones.
    generations: RefCell<FxHashMap<Dependent, Rc<Generation>>>,
    /// Whatever is out of use but not yet freed.
    dead_generations: RefCell<Vec<Rc<Generation>>>,
    dead_regions: RefCell<Vec<Rc<region::Region>>>,
    queue: RefCell<compile::Queue>,
    sampler: sampler::State,
    rota: rota::Rota,
    trial: trial::State,
    recording_budget: RefCell<RecordingBudget>,
    caution: RefCell<Caution<Weak<entry::Entry>>>,
    observer: std::cell::OnceCell<observer::Observer>,
    host: hosted::State,
    /// The last number that [`Jit::fresh_number`] gave out.
    serial: Cell<u64>,
}

struct UnderGil(Jit);

// SAFETY: only the thread that holds the main interpreter's GIL calls into this module.
unsafe impl Send for UnderGil {}
// SAFETY: as above.
unsafe impl Sync for UnderGil {}

fn jit() -> &'static Jit {
    static JIT: LazyLock<UnderGil> = LazyLock::new(|| UnderGil(Jit::default()));
    &JIT.0
}

impl Jit {
    fn options(&self) -> Arc<Options> {
        self.options.borrow().clone()
    }

    /// Whether code is armed whether or not it is hot.
    fn arms_everything(&self) -> bool {
        self.options.borrow().eager && !self.host.active.get()
    }

    fn count(&self, update: impl FnOnce(&mut Stats)) {
        update(&mut self.stats.borrow_mut());
    }

    fn fresh_number(&self) -> u64 {
        self.serial.update(|number| number + 1);
        self.serial.get()
    }

    fn log(&self, event: impl FnOnce() -> String) {
        if self.options.borrow().logs(Topic::Events) {
            say(&event());
        }
    }

    fn log_visit(&self, event: impl FnOnce() -> String) {
        if self.options.borrow().logs(Topic::Visits) {
            say(&event());
        }
    }

    /// Counts an internal error, after which the program carries on in the interpreter.
    fn fault(&self, stage: &'static str, message: &str) {
        if self.options.borrow().eager {
            say(&format!("internal fault in stage {stage}: {message}"));
            std::process::abort();
        }
        self.log(|| format!("fault in stage {stage}: {message}"));
        self.count(|stats| stats.faults.add(stage, 1));
    }
}

thread_local! {
    /// How many calls of [`catching`] are under way.
    static CATCHING: Cell<u32> = const { Cell::new(0) };
    /// What the last panic inside one said. Its first use registers a destructor, which calls `malloc`.
    static MESSAGE: Cell<String> = const { Cell::new(String::new()) };
}

/// Keeps the panics that [`catching`] catches from being printed.
fn quieten_panics() {
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let loud = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            MESSAGE.set(info.to_string());
            if CATCHING.get() == 0 || std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value == "full") {
                loud(info);
            }
        }));
    });
}

/// Runs `action`, and turns a panic into its message.
pub fn catching<R>(action: impl FnOnce() -> R) -> Result<R, String> {
    quieten_panics();
    CATCHING.set(CATCHING.get() + 1);
    let result = super::float_flags::quietly(|| panic::catch_unwind(AssertUnwindSafe(action)));
    CATCHING.set(CATCHING.get() - 1);
    result.map_err(|_| MESSAGE.take())
}

/// Runs part of the JIT for a caller in C, and counts a panic as a fault.
fn guarded<R>(stage: &'static str, action: impl FnOnce() -> R) -> Option<R> {
    catching(action).inspect_err(|message| jit().fault(stage, message)).ok()
}

/// Switches the JIT on, or applies new options. The interpreter must have been bound.
pub fn enable(options: Options) -> Result<(), &'static str> {
    let jit = jit();
    if jit.enabled.get() && *jit.options() == options {
        return Ok(());
    }
    disable();
    if !crate::loader::may_make_code() {
        return Err("the system gives this process no executable memory");
    }
    let callbacks = Callbacks { site_gone: entry::site_gone, tripped: generation::tripped };
    executors::prepare(callbacks).ok_or("there is not enough memory")?;
    watchers::install(generation::assumption_failed)?;
    unit::watch_code_objects()?;
    runtime::set_exit_hook(region::after_exit);
    runtime::set_entry_finder(entry::native_entry);
    runtime::set_resume_finder(entry::native_resumption);
    jit.options.replace(Arc::new(options));
    jit.enabled.set(true);
    Thread::current().map_stack_share();
    sampler::start(Thread::current());
    Ok(())
}

/// Gives all code back to the interpreter. Compiled code that is running leaves at its next check.
pub fn disable() {
    let jit = jit();
    if jit.enabled.replace(false) {
        worker::stop();
        crate::arena::release_spare();
        jit.queue.take();
        jit.rota.clear();
        jit.caution.take();
        jit.units.take().values().for_each(|unit| unit.give_back());
        watchers::uninstall();
        jit.host.active.set(false);
        runtime::free_spare_instances();
        sweep();
    }
}

/// As [`disable`], in a process that is about to end. Freeing a thousand regions would hold that up for 30 ms.
pub fn shut_down() {
    for generation in jit().generations.borrow().values() {
        std::mem::forget((generation.regions(), generation.clone()));
    }
    disable();
}

pub fn is_enabled() -> bool {
    jit().enabled.get()
}

pub fn before_fork() {
    worker::pause();
}

pub fn after_fork() {
    sampler::start_soon(Thread::current());
}

pub fn stats() -> Stats {
    let jit = jit();
    sweep();
    let mut stats = jit.stats.borrow().clone();
    let mut regions = jit.dead_regions.borrow().clone();
    regions.extend(jit.generations.borrow().values().flat_map(|generation| generation.regions()));
    regions.iter().for_each(|region| region.report(&mut stats));
    stats.memory_bytes = compile::memory_in_use();
    stats
}

/// Frees what is out of use. It must not be called from a watcher's or a sentinel's callback.
fn sweep() {
    let jit = jit();
    let unused: Vec<_> = jit.dead_regions.borrow_mut().extract_if(.., |region| !region.is_running()).collect();
    unused.iter().for_each(|region| jit.count(|stats| region.report(stats)));
    jit.dead_generations.take().iter().for_each(|generation| generation.release());
}
