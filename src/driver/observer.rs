//! What the driver tells a tool that takes notes on a run.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::{EntryPoint, Jit, Region};
use crate::compiler::trace::Trace;
use crate::cpython::bytecode::Decoded;
use crate::cpython::{Code, Frame, Slot, Thread};
use crate::policy::entry::EntryKind;
use crate::reasons::Reason;
use crate::runtime::{Completion, CompletionWord, RegionFn, Shell};
use crate::uops::Expansion;

pub trait Observer {
    /// Whether the Python code that is running is its own, which is not to be recorded.
    fn is_running_python(&self) -> bool;

    /// The recorder needs a new step for the frame's instruction.
    fn meets(&self, frame: Frame, instruction: &Decoded);

    /// That instruction, of the code with this version, has run by this expansion.
    fn expanded(&self, code_version: u32, instruction: &Decoded, expansion: &Expansion);

    /// Something is left to the interpreter here.
    fn obstacle(&self, code: Code, offset: u32, reason: Reason, detail: Option<&'static str>);

    /// A region has been compiled for the entry point at the offset `head`.
    fn installed(&self, region: &Rc<Region>, head: u32, trace: &Trace, took: Duration);

    /// An entry point is about to run `new` in place of `old`. Says whether it wants to see the first frame.
    fn replacing(&self, old: Option<&Rc<Region>>, new: Option<&Rc<Region>>) -> bool;

    /// Shows that frame and its stack. It may run Python code.
    fn entering(&self, region: &Rc<Region>, frame: Frame, stack: &[Slot]);
}

/// With the process that it belongs to. A child of a `fork` that CPython was not told of is not observed.
#[derive(Default)]
pub struct State(RefCell<Option<(Rc<dyn Observer>, u32)>>);

impl Jit {
    /// An observer must see each region come about, so all that has been recorded before it is discarded.
    pub fn observe(&'static self, observer: Option<Rc<dyn Observer>>) {
        if observer.is_some() && self.is_enabled() && self.stats.borrow().steps_recorded > 0 {
            let _ = self.restart((*self.options()).clone(), self.has_host());
        }
        drop(self.observer.0.replace(observer.map(|observer| (observer, std::process::id()))));
    }

    pub fn observer(&self) -> Option<Rc<dyn Observer>> {
        self.observer.0.borrow().as_ref().filter(|it| it.1 == std::process::id()).map(|it| it.0.clone())
    }

    /// The addresses of the functions under which the recorder runs and exits are taken.
    pub fn own_routines() -> [usize; 2] {
        [EntryPoint::end_countdown as *const () as usize, Shell::exit_routine::<Region>()]
    }

    pub(super) fn adopt_observer(&self) {
        self.observer.0.borrow_mut().iter_mut().for_each(|(_, process)| *process = std::process::id());
    }

    /// What an entry point is to call instead of its new region, if anything.
    pub(super) fn detour(&self, old: Option<&Rc<Region>>, new: Option<&Rc<Region>>) -> Option<RegionFn> {
        self.observer()?.replacing(old, new).then_some(show_and_enter)
    }
}

/// Stands in for a region's code until it is first entered.
unsafe extern "C" fn show_and_enter(frame: Frame, thread: Thread) -> CompletionWord {
    let (jit, offset) = (Jit::of(thread.gil()), frame.offset());
    let code = jit.code_state(frame.code());
    // A frame that compiled code calls or resumes has not reached its site.
    let at_site = code.entry_points().iter().find(|entry| entry.position.site_offsets().any(|site| site == offset));
    let ahead = || {
        code.entry_points().iter().find(|entry| entry.position.kind != EntryKind::Loop && entry.position.head > offset)
    };
    let entry = at_site.or_else(ahead).expect("only an entry point leads here");
    let stack = entry.position.local_count..entry.position.local_count + entry.stack_depth.get() as usize;
    if let (Some(observer), Some(region)) = (jit.observer(), entry.region()) {
        observer.entering(&region, frame, &frame.slots()[stack.clone()]);
    }
    // Other threads may have run, and replaced the region.
    entry.run_region(true);
    match entry.machine_code() {
        // SAFETY: the frame is as our caller made it ready for this entry point.
        Some(region) => unsafe { region(frame, thread) },
        None => {
            frame.set_slots_in_use(stack.end);
            Completion::Resume(Some(entry.position.start)).encode()
        }
    }
}
