//! How quick code finds the machine code for a call, and counts the calls of code that has none.

use std::cell::{Cell, RefCell};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Operands, State, binding, look_for_tracing};
use crate::cpython::{Code, Frame, Function, StackRef, Thread};
use crate::runtime::calls::run_to_resume;
use crate::runtime::{CompletionWord, RegionFn, Runtime, has_stack_room, run_in_interpreter};

/// Pushes a frame and runs it, given a word for each parameter and the function's word, all of which it takes over.
pub type CallFn = unsafe extern "C" fn(Operands, StackRef, Thread) -> CompletionWord;

/// The machine code for the start of a code object.
#[derive(Clone, Copy)]
pub struct Start {
    /// For a frame that is at the first instruction.
    pub run: RegionFn,
    pub call: Option<CallFn>,
}

#[derive(Clone, Copy)]
#[repr(align(32))]
struct Line {
    /// The code's version, and above it the number of arguments that need no binding. No other code has that version.
    key: u64,
    /// The two are there together or not at all.
    call: Option<CallFn>,
    run: Option<RegionFn>,
    /// How often code without them has been called.
    calls: u32,
}

const NEEDS_BINDING: u64 = 0xffff;
const LINES: usize = 1 << 14;

pub struct Starts {
    /// By the code's version. Functions of one module are neighbours.
    cache: [Cell<Line>; LINES],
    all: RefCell<FxHashMap<u32, Start>>,
    /// What code that knows its callee's version calls through. The version never comes back, so a pointer can be used
    /// again for other code, though it is never freed.
    pointers: RefCell<FxHashMap<u32, &'static Cell<CallFn>>>,
    spare_pointers: RefCell<Vec<&'static Cell<CallFn>>>,
    /// The number of calls after which the driver hears of a callee.
    pub threshold: Cell<u32>,
}

impl Starts {
    pub(super) const fn empty() -> Starts {
        Starts {
            cache: [const { Cell::new(Line { key: 0, call: None, run: None, calls: 0 }) }; _],
            all: RefCell::new(FxHashMap::with_hasher(FxBuildHasher)),
            pointers: RefCell::new(FxHashMap::with_hasher(FxBuildHasher)),
            spare_pointers: RefCell::new(Vec::new()),
            threshold: Cell::new(0),
        }
    }

    #[inline(always)]
    fn line(&self, version: u32) -> &Cell<Line> {
        &self.cache[version as usize % LINES]
    }

    fn fill(&self, code: Code) {
        let start = self.all.borrow().get(&code.version()).copied();
        let is_exact = start.is_some() && binding::takes_exactly(code, code.positional_count());
        let key =
            u64::from(code.version()) | if is_exact { code.positional_count() as u64 } else { NEEDS_BINDING } << 32;
        let call = start.map(|start| start.call.unwrap_or(binding::push_and_enter));
        self.line(code.version()).set(Line { key, call, run: start.map(|start| start.run), calls: 0 });
    }

    /// # Safety
    ///
    /// The machine code is for this code object, and is taken out again before it is freed.
    pub unsafe fn set(&self, code: Code, start: Option<Start>) {
        // A function that has lost its version has one of the first few numbers instead.
        if !code.has_valid_version() {
            return;
        }
        let known = match start {
            Some(start) => self.all.borrow_mut().insert(code.version(), start),
            None => self.all.borrow_mut().remove(&code.version()),
        };
        if start.or(known).is_some() {
            self.fill(code);
            self.pointers.borrow().get(&code.version()).inspect(|pointer| pointer.set(bound_call(code)));
        }
    }

    /// The address of a pointer to the [`CallFn`] for the code.
    pub fn pointer_to_call(&self, code: Code) -> usize {
        let call =
            self.all.borrow().get(&code.version()).and_then(|start| start.call).unwrap_or(binding::push_and_enter);
        let new = || self.spare_pointers.borrow_mut().pop().unwrap_or_else(|| Box::leak(Box::new(Cell::new(call))));
        let pointer = *self.pointers.borrow_mut().entry(code.version()).or_insert_with(new);
        pointer.set(call);
        pointer.as_ptr() as usize
    }

    /// For code that is about to die.
    pub fn forget(&self, code: Code) {
        self.spare_pointers.borrow_mut().extend(self.pointers.borrow_mut().remove(&code.version()));
    }
}

impl Start {
    /// For code that has a region after its first `RESUME`.
    pub fn of_region(code: Code, region: RegionFn) -> Start {
        unsafe extern "C" fn set_up_cells(frame: Frame, thread: Thread) -> CompletionWord {
            let code = frame.code();
            let find = || Runtime::get(thread.gil()).regions.after(code.instruction(code.first_traceable()));
            // SAFETY: the frame is current, and has come to the region's start if there is one.
            unsafe { run_to_resume(frame, code).then(find).flatten().unwrap_or(run_in_interpreter)(frame, thread) }
        }
        Start { run: if code.first_traceable() == 0 { region } else { set_up_cells }, call: None }
    }
}

/// The machine code for a call, if the function has some and this many arguments are just its parameters.
///
/// A function has its code's version until its code, its defaults or its vectorcall are replaced.
#[inline(always)]
pub(super) fn exact_call(function: Function, count: usize) -> Option<CallFn> {
    let version = function.any_version();
    let line = State::get(function.gil()).starts.line(version).get();
    line.call.filter(|_| line.key == u64::from(version) | (count as u64) << 32)
}

/// The same once the arguments have been bound.
#[inline(always)]
pub(super) fn bound_call(code: Code) -> CallFn {
    let line = State::get(code.gil()).starts.line(code.version()).get();
    line.call.filter(|_| line.key as u32 == code.version()).unwrap_or(binding::push_and_enter)
}

/// Runs a new frame, which is the current one.
#[inline(always)]
pub(super) fn enter(frame: Frame, code: Code, thread: Thread) -> CompletionWord {
    let line = State::get(thread.gil()).starts.line(code.version()).get();
    // The interpreter's `RESUME` would look at the same things.
    let may_run = || !thread.has_events() && thread.recursion_remaining() >= 0 && has_stack_room(thread);
    match line.run.filter(|_| line.key as u32 == code.version() && may_run()) {
        // SAFETY: the frame is at the code's first instruction.
        Some(run) => unsafe { run(frame, thread) },
        None => enter_slowly(frame, thread),
    }
}

#[inline(never)]
extern "C" fn enter_slowly(frame: Frame, thread: Thread) -> CompletionWord {
    let (state, code) = (State::get(thread.gil()), frame.code());
    let line = state.starts.line(code.version());
    if line.get().key as u32 != code.version() {
        state.starts.fill(code);
        if line.get().run.is_some() {
            return enter(frame, code, thread);
        }
    }
    if line.get().run.is_none() {
        line.update(|line| Line { calls: line.calls.wrapping_add(1), ..line });
        if line.get().calls.is_multiple_of(state.starts.threshold.get()) {
            state.driver().compile_callee(code);
        }
    }
    // SAFETY: the frame is current and whole.
    let completion = unsafe { run_in_interpreter(frame, thread) };
    look_for_tracing(thread);
    completion
}
