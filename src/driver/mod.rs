//! The JIT's state in a live interpreter. It tells the policy what happens, and does what that asks for.
//!
//! ```text
//! sampler ─arms─▶ CodeState ─has─▶ EntryPoint (the code's start, each loop) ─runs─▶ Region
//!                   └─▶ Speculation (what was recorded, until an assumption fails) ◀──┘
//! ```
//!
//! The GIL guards all of it. CPython calls back from inside almost any operation, so no `RefCell` is borrowed across a
//! call into it, and what a callback discards is freed later, by [`Jit::sweep`].

mod attaching;
mod bursts;
mod callbacks;
mod checkpoints;
mod code_state;
mod compile;
mod control;
mod countdown;
mod crossing;
mod entry_point;
pub mod hosted;
mod in_callback;
mod memory;
mod observer;
mod pacing;
mod recording;
mod region;
mod resuming;
mod sampler;
mod speculation;
mod trial;

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

pub use checkpoints::{Keeper, Kept};
pub use observer::Observer;
pub use region::Region;
use rustc_hash::FxHashMap;

use self::code_state::CodeState;
use self::entry_point::EntryPoint;
use self::speculation::Speculation;
use crate::assumptions::{Watchers, add_code_watcher};
use crate::cpython::collector::takeover;
use crate::cpython::{Code, Frame, Gil, GilCell, Thread, arena_allocator};
use crate::os::{code_pages, panics};
use crate::policy::backoff::Backoff;
use crate::policy::budget::RecordingBudget;
use crate::policy::checkpoints::Moment;
use crate::policy::options::{Attach, Options, Topic};
use crate::policy::stats::Stats;
use crate::policy::tuning::Tuning;
use crate::recorder::probes::Retained;
use crate::runtime::{self, Runtime};
use crate::wording::say;
use crate::worker::{WORKER, Worker};

pub const CPYTHON_JIT_IS_ON: &str = "CPython's own JIT is on; set PYTHON_JIT=0";

/// It lives for good, since CPython keeps objects and pending calls that refer to it.
pub struct Jit {
    gil: Gil,
    worker: &'static Worker,
    watchers: OnceCell<&'static Watchers>,
    attaching: attaching::State,
    is_enabled: Cell<bool>,
    options: RefCell<Arc<Options>>,
    tuning: RefCell<Tuning>,
    stats: RefCell<Stats>,
    codes: RefCell<FxHashMap<Code, Rc<CodeState>>>,
    /// The valid ones, oldest first.
    speculations: RefCell<BTreeMap<u64, Rc<Speculation>>>,
    memory: memory::State,
    queue: RefCell<compile::Queue>,
    sampler: sampler::State,
    bursts: bursts::State,
    trial: trial::State,
    pacing: pacing::State,
    recording_budget: RefCell<RecordingBudget>,
    backoff: RefCell<Backoff<Weak<EntryPoint>>>,
    retained: Retained,
    observer: observer::State,
    checkpoints: checkpoints::State,
    control: control::State,
    host: hosted::State,
    /// The frame with which the interpreter last entered a region that is still running. Another thread can make this
    /// wrong, which costs only time: either way of leaving suits either kind of caller.
    entered_by_interpreter: Cell<Option<Frame>>,
    /// For the statistics.
    native_resumptions: Cell<u64>,
}

impl Jit {
    /// For callers that are given no context: the module's functions, the C API and two callbacks.
    pub fn of(gil: Gil) -> &'static Jit {
        static JIT: GilCell<OnceCell<Jit>> = GilCell::new(OnceCell::new());
        JIT.get(gil).get_or_init(|| Jit {
            gil,
            worker: &WORKER,
            watchers: OnceCell::new(),
            attaching: Default::default(),
            is_enabled: Cell::new(false),
            options: RefCell::default(),
            tuning: RefCell::default(),
            stats: RefCell::default(),
            codes: RefCell::default(),
            speculations: RefCell::default(),
            memory: Default::default(),
            queue: RefCell::default(),
            sampler: Default::default(),
            bursts: Default::default(),
            trial: Default::default(),
            pacing: Default::default(),
            recording_budget: RefCell::default(),
            backoff: RefCell::new(Backoff::new(0)),
            retained: Retained::default(),
            observer: Default::default(),
            checkpoints: Default::default(),
            control: Default::default(),
            host: Default::default(),
            entered_by_interpreter: Cell::new(None),
            native_resumptions: Cell::new(0),
        })
    }

    /// Switches the JIT on, or applies new options.
    pub fn enable(&'static self, options: Options) -> Result<(), &'static str> {
        // CPython switches its own JIT on only after `site` has run, which is later than our start-up hook.
        if self.gil.interpreter().is_own_jit_asked_for() || self.gil.interpreter().has_own_jit() {
            return Err(CPYTHON_JIT_IS_ON);
        }
        if self.is_enabled.get() && *self.options() == options { Ok(()) } else { self.restart(options, false) }
    }

    fn restart(&'static self, options: Options, has_host: bool) -> Result<(), &'static str> {
        self.disable();
        if !code_pages::may_make_code() {
            return Err("the system gives this process no executable memory");
        }
        if self.watchers.get().is_none() {
            let watchers = Watchers::install(self.gil)?;
            add_code_watcher(self.gil, code_state::code_event)?;
            self.watchers.get_or_init(|| watchers);
        }
        self.choose_attachment(if has_host { Attach::Executors } else { options.attach })?;
        self.tuning.replace(Tuning::new(&options, has_host));
        self.backoff.replace(Backoff::new(self.tuning().most_doublings));
        self.tuning().least_objects_searched.inspect(|&least| takeover::prepare(self.gil, least));
        self.options.replace(Arc::new(options));
        self.is_enabled.set(true);
        runtime::map_stack_share(self.thread());
        arena_allocator::keep_spare_chunks(self.gil);
        self.start_sampling();
        Ok(())
    }

    /// Gives all code back to the interpreter. Compiled code that is running leaves at its next check.
    pub fn disable(&self) {
        if self.is_enabled.replace(false) {
            self.worker.stop();
            crate::arena::release_spare();
            self.queue.take();
            self.bursts.clear();
            takeover::stop(self.gil);
            self.pacing.clear();
            self.backoff.replace(Backoff::new(0));
            self.codes.take().values().for_each(|code| code.give_back());
            self.attachment().withdraw();
            self.retained.forget_hidden_code();
            Runtime::get(self.gil).clear_caches(self.gil);
            self.sweep();
            self.checkpoint(Moment::Urgent);
        }
    }

    /// As [`Jit::disable`], in a process that is about to end. Freeing a thousand regions would hold that up for 30 ms.
    pub fn shut_down(&self) {
        self.stop_keeping();
        for speculation in self.speculations() {
            std::mem::forget((speculation.regions(), speculation));
        }
        let least = self.tuning().least_objects_searched.filter(|_| self.is_enabled());
        self.disable();
        least.inspect(|&least| takeover::keep_until_exit(self.gil, least));
    }

    pub fn is_enabled(&self) -> bool {
        self.is_enabled.get()
    }

    pub fn before_fork(&self) {
        self.worker.pause();
    }

    pub fn after_fork(&'static self) {
        self.start_sampling_soon();
    }

    pub fn stats(&self) -> Stats {
        self.sweep();
        self.stats_so_far()
    }

    /// Unlike [`Jit::stats`] this frees nothing, so the moment at which it is called makes no difference to the program.
    pub fn stats_so_far(&self) -> Stats {
        let mut stats = self.stats.borrow().clone();
        self.regions().iter().for_each(|region| region.report(&mut stats));
        (stats.memory_bytes, stats.native_resumptions) = (self.memory_in_use(), self.native_resumptions.get());
        stats.collections_searched = takeover::searches(self.gil);
        stats
    }

    fn watchers(&self) -> &'static Watchers {
        self.watchers.get().expect("the JIT has been enabled")
    }

    fn thread(&self) -> Thread {
        Thread::current(self.gil)
    }

    fn options(&self) -> Arc<Options> {
        self.options.borrow().clone()
    }

    fn tuning(&self) -> Ref<'_, Tuning> {
        self.tuning.borrow()
    }

    fn count(&self, update: impl FnOnce(&mut Stats)) {
        update(&mut self.stats.borrow_mut());
    }

    fn log(&self, topic: Topic, event: impl FnOnce() -> String) {
        if self.options.borrow().logs(topic) {
            say(&event());
        }
    }

    /// Counts an internal error, after which the program carries on in the interpreter.
    fn fault(&self, stage: &'static str, message: &str) {
        if self.tuning().aborts_on_fault {
            say(&format!("internal fault in stage {stage}: {message}"));
            std::process::abort();
        }
        self.log(Topic::Events, || format!("fault in stage {stage}: {message}"));
        self.count(|stats| stats.faults.add(stage, 1));
    }

    /// Runs part of the JIT for a caller in C, and counts a panic as a fault.
    fn guarded<R>(&self, stage: &'static str, action: impl FnOnce() -> R) -> Option<R> {
        panics::catching(action).inspect_err(|message| self.fault(stage, message)).ok()
    }
}
