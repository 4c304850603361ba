//! What the JIT keeps for one code object.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::c_int;
use std::rc::Rc;
use std::time::Duration;

use super::entry_point::{EntryPoint, EntryPosition};
use super::{Jit, Speculation, hosted};
use crate::cpython::bytecode::Decoded;
use crate::cpython::{Code, c, monitoring};
use crate::layout::Key;
use crate::policy::entry::{EntryKind, Event};
use crate::reasons::Reason;
use crate::recorder::CodeFacts;
use crate::runtime::Runtime;

pub struct CodeState {
    pub jit: &'static Jit,
    /// Not a reference: the state is discarded when the code dies.
    pub code: Code,
    pub facts: Rc<CodeFacts>,
    entry_points: OnceCell<Vec<Rc<EntryPoint>>>,
    /// Whether every entry point that should be attached is.
    pub is_armed: Cell<bool>,
    pub speculation: RefCell<Option<Rc<Speculation>>>,
    /// How often its compiled code has been discarded.
    pub setbacks: Cell<u32>,
    pub is_called_natively: Cell<bool>,
    /// The time for which samples have found it running, and found it near the top of the stack.
    pub own_time: Cell<Duration>,
    pub total_time: Cell<Duration>,
    pub route: hosted::Route,
    /// These two are worked out when a frame of it first has to be asked.
    pub module: OnceCell<Box<str>>,
    pub exclusion: OnceCell<bool>,
}

impl Jit {
    pub(super) fn code_state(&'static self, code: Code) -> Rc<CodeState> {
        let new = || CodeState {
            jit: self,
            code,
            facts: Rc::new(CodeFacts::new(code)),
            entry_points: OnceCell::new(),
            is_armed: Cell::new(false),
            speculation: RefCell::new(None),
            setbacks: Cell::new(0),
            is_called_natively: Cell::new(false),
            own_time: Cell::default(),
            total_time: Cell::default(),
            route: hosted::Route::default(),
            module: OnceCell::new(),
            exclusion: OnceCell::new(),
        };
        self.codes.borrow_mut().entry(code).or_insert_with(|| Rc::new(new())).clone()
    }

    pub(super) fn code_states(&self) -> Vec<Rc<CodeState>> {
        self.codes.borrow().values().cloned().collect()
    }

    pub(super) fn detach_everything(&self) {
        self.code_states().iter().flat_map(|code| code.entry_points()).for_each(|entry| entry.detach());
    }
}

impl CodeState {
    /// Those that have been found so far.
    pub fn entry_points(&self) -> &[Rc<EntryPoint>] {
        self.entry_points.get().map_or(&[], Vec::as_slice)
    }

    pub fn find_entry_points(self: &Rc<CodeState>) -> &[Rc<EntryPoint>] {
        self.entry_points
            .get_or_init(|| entry_positions(self.code).into_iter().map(|it| EntryPoint::new(self, it)).collect())
    }

    /// Attaches its entry points, unless they are, a host does that or a tool is watching it. Says whether it did.
    pub fn arm(self: &Rc<CodeState>) -> bool {
        /// New code is counted in full for this many samples.
        const SAMPLES: u64 = 2;
        let jit = self.jit;
        if self.is_armed.get() || jit.has_host() || self.code.is_glue() {
            return false;
        }
        if monitoring::obstacle(jit.thread(), self.code).is_some() || !jit.can_attach() {
            return false;
        }
        if self.entry_points.get().is_none() {
            self.find_entry_points().iter().for_each(|entry| jit.count_in_full(entry, SAMPLES));
        }
        self.is_armed.set(true);
        self.entry_points().iter().for_each(EntryPoint::attach);
        true
    }

    pub fn report(&self, event: Event) {
        self.entry_points().iter().for_each(|entry| _ = entry.report(event));
    }

    /// Compiled code is going to call it, which is slow until it has a region.
    pub fn expect_native_calls(self: &Rc<CodeState>) {
        if !self.is_called_natively.replace(true) {
            self.report(Event::CalledNatively);
        }
        self.arm();
    }

    /// The speculation to record into, unless memory has run out.
    pub fn speculate(self: &Rc<CodeState>) -> Option<Rc<Speculation>> {
        let current = self.speculation.borrow().clone();
        current.or_else(|| Speculation::begin(self))
    }

    fn discard(&self, reason: Reason) {
        let speculation = self.speculation.borrow().clone();
        speculation.inspect(|speculation| _ = speculation.invalidate(reason));
    }

    /// Leaves the code as if the JIT had never seen it.
    pub fn give_back(&self) {
        self.discard(Reason::Disabled);
        self.jit.attachment().detach_all(self.code);
    }
}

fn entry_positions(code: Code) -> Vec<EntryPosition> {
    let site = |instruction: Decoded| match instruction.loop_head() {
        Some(head) => Some((head, EntryKind::Loop, instruction)),
        None if code.suspends() => {
            instruction.resumes_generator().then_some((instruction.position.end, EntryKind::Resume, instruction))
        }
        None => instruction.starts_function().then_some((instruction.position.end, EntryKind::Function, instruction)),
    };
    let mut sites: Vec<_> = code.instructions().filter_map(site).collect();
    sites.sort_by_key(|site| site.0);
    let position = |sites: &[(u32, EntryKind, Decoded)]| {
        let (head, kind, _) = sites[0];
        let sites = sites.iter().map(|site| site.2).collect();
        EntryPosition { kind, head, start: code.instruction(head), sites, local_count: code.local_count() }
    };
    sites.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).map(position).collect()
}

/// The callback of our code watcher.
pub extern "C" fn code_event(event: c_int, code: Code) -> c_int {
    let jit = Jit::of(code.gil());
    if i64::from(event) == c(Key::PY_CODE_EVENT_DESTROY) {
        let state = jit.codes.borrow_mut().remove(&code);
        if let Some(state) = state {
            state.discard(Reason::CodeFreed);
            drop(state);
            jit.attachment().forget(code);
        }
        Runtime::get(code.gil()).regions.forget(code);
        jit.retained.forget_caller(code);
    } else if jit.arms_everything() && !jit.yields_to_cpython() {
        jit.guarded("arm", || jit.code_state(code).arm());
    }
    0
}
