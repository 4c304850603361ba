//! Has statistics and an observer's notes saved, when [`crate::policy::checkpoints`] says so.

use std::cell::RefCell;
use std::ffi::CStr;
use std::rc::Rc;
use std::sync::{Once, OnceLock};

use super::Jit;
use crate::cpython::{self, AnyCFunction, Builtin, Gil, Owned};
use crate::os::clock::{monotonic, thread_cpu_time};
use crate::policy::checkpoints::{Moment, Pace};

/// Something that must reach a file, however the process ends. Its methods run no Python code.
pub trait Keeper {
    /// False if it has to try again.
    fn save(&self, moment: Moment) -> bool;

    /// This process is a new child. What has happened so far is for its parent to tell.
    fn forked(&self);
}

/// There is at most one keeper of each.
#[derive(Clone, Copy)]
pub enum Kept {
    Statistics,
    Notes,
}

struct Slot {
    keeper: Rc<dyn Keeper>,
    pace: RefCell<Pace>,
    /// A child of a `fork` that CPython was not told of must leave the files alone.
    process: u32,
}

#[derive(Default)]
pub struct State(RefCell<[Option<Rc<Slot>>; 2]>);

impl Slot {
    fn new(keeper: Rc<dyn Keeper>) -> Rc<Slot> {
        Rc::new(Slot { keeper, pace: RefCell::new(Pace::new(monotonic())), process: std::process::id() })
    }

    fn offer(&self, moment: Moment) {
        /// Waiting for a slow disk is a cost, but most waiting is for a core.
        const WAITING_DISCOUNT: u32 = 8;
        let started = monotonic();
        if self.pace.borrow_mut().is_due(moment, started) && self.process == std::process::id() {
            let cpu_before = thread_cpu_time();
            let has_saved = self.keeper.save(moment);
            let cost = (thread_cpu_time() - cpu_before).max((monotonic() - started) / WAITING_DISCOUNT);
            self.pace.borrow_mut().note_attempt(cost, has_saved);
        }
    }
}

impl Jit {
    /// The keeper that is replaced saves for the last time.
    pub fn keep(&self, what: Kept, keeper: Option<Rc<dyn Keeper>>) {
        static INTERCEPTED: Once = Once::new();
        INTERCEPTED.call_once(|| intercept_endings(self.gil));
        let old = std::mem::replace(&mut self.checkpoints.0.borrow_mut()[what as usize], keeper.map(Slot::new));
        old.inspect(|slot| slot.offer(Moment::Last));
    }

    /// Has each keeper save for the last time.
    pub(super) fn stop_keeping(&self) {
        self.checkpoint(Moment::Last);
        self.checkpoints.0.take();
    }

    fn slots(&self) -> impl Iterator<Item = Rc<Slot>> {
        self.checkpoints.0.borrow().clone().into_iter().flatten()
    }

    pub fn checkpoint(&self, moment: Moment) {
        self.slots().for_each(|slot| _ = self.guarded("save", || slot.offer(moment)));
    }

    /// Where nothing is compiled in the background there are no samples, so this is a checkpoint too.
    pub(super) fn note_new_region(&self) {
        self.slots().for_each(|slot| slot.pace.borrow_mut().note_new_region());
        if !self.tuning().compiles_in_background {
            self.checkpoint(Moment::Routine);
        }
    }

    /// For a new child, once CPython has made it fit to run.
    pub fn tell_keepers_of_fork(&self) {
        self.adopt_observer();
        self.checkpoints.0.borrow_mut().iter_mut().flatten().for_each(|slot| *slot = Slot::new(slot.keeper.clone()));
        self.slots().for_each(|slot| _ = self.guarded("save", || slot.keeper.forked()));
    }
}

/// The built-in functions with which a process can end itself without its exit handlers.
const ENDINGS: [(&CStr, &CStr, Moment); 7] = [
    (c"posix", c"_exit", Moment::Last),
    (c"posix", c"abort", Moment::Last),
    // These may fail, or be meant for another process.
    (c"posix", c"execv", Moment::Urgent),
    (c"posix", c"execve", Moment::Urgent),
    (c"posix", c"kill", Moment::Urgent),
    (c"posix", c"killpg", Moment::Urgent),
    (c"_signal", c"raise_signal", Moment::Urgent),
];

/// A built-in function gets no context.
static ORIGINALS: [OnceLock<AnyCFunction>; ENDINGS.len()] = [const { OnceLock::new() }; _];

extern "C" fn save_and_call<const INDEX: usize>(a: usize, b: usize, c: usize, d: usize) -> Option<Owned> {
    // SAFETY: CPython calls a built-in function with the GIL of the caller's interpreter.
    unsafe { cpython::is_bound() }.inspect(|&gil| Jit::of(gil).checkpoint(ENDINGS[INDEX].2));
    ORIGINALS[INDEX].get()?(a, b, c, d)
}

fn intercept_endings(gil: Gil) {
    let wrappers: [AnyCFunction; ENDINGS.len()] = [
        save_and_call::<0>,
        save_and_call::<1>,
        save_and_call::<2>,
        save_and_call::<3>,
        save_and_call::<4>,
        save_and_call::<5>,
        save_and_call::<6>,
    ];
    for (((module, name, _), wrapper), original) in ENDINGS.into_iter().zip(wrappers).zip(&ORIGINALS) {
        Builtin::intercept(gil, module, name, wrapper).inspect(|&function| _ = original.set(function));
    }
}
