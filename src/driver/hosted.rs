//! Running inside a host, whose traces say what is compiled and which installs the executors.
//!
//! A host's trace lacks most of the values that our expansions are chosen by. So it becomes a [`Route`], and the
//! recorder observes the operands along that. Where the program leaves the route, the recorder stops and the host is
//! asked for a side trace. Samples only keep time and install what is compiled.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::Jit;
use crate::compiler::trace::{Link, Position, StepId};
use crate::cpython::bytecode::InstrPtr;
use crate::cpython::uop_trace::{Mark, Numbering, RawTrace, Waypoint};
use crate::cpython::{Code, Frame, Owned, monitoring};
use crate::layout::Key;
use crate::policy::entry::Phase;
use crate::policy::options::Options;
use crate::policy::tuning::Discovery;
use crate::reasons::Reason;
use crate::recorder::LiveRecording;

/// Gets the frame and the instruction that an exit leads to, and says whether the host records there.
pub type ExitListener = Rc<dyn Fn(Frame, InstrPtr) -> bool>;

#[derive(Default)]
pub(super) struct State {
    numbering: RefCell<Numbering>,
    listener: RefCell<Option<ExitListener>>,
    /// Where the recorder has just stopped for want of a side trace.
    hot_exit: Cell<Option<(Frame, InstrPtr)>>,
}

/// What the host's traces have said about the instructions of one code object, by offset.
#[derive(Default)]
pub(super) struct Route(RefCell<FxHashSet<(u32, Mark)>>);

impl Route {
    fn has(&self, offset: u32, mark: Mark) -> bool {
        self.0.borrow().contains(&(offset, mark))
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// Whether a trace has left an instruction in this way, or there is no other way to leave it.
    fn leaves(&self, code: Code, Position { start, offset, end, .. }: Position, link: Link) -> bool {
        let instruction = code.decode(start);
        if link == Link::Retry {
            false
        } else if start == end {
            // The step that begins a trace stands for no instruction.
            true
        } else if instruction.is_any(&[Key::op_POP_JUMP_IF_TRUE, Key::op_POP_JUMP_IF_NONE]) {
            self.has(offset, Mark::Found(link == Link::Taken))
        } else if instruction.is_any(&[Key::op_POP_JUMP_IF_FALSE, Key::op_POP_JUMP_IF_NOT_NONE]) {
            self.has(offset, Mark::Found(link != Link::Taken))
        } else if instruction.is(Key::op_FOR_ITER) {
            // CPython's recorder gives up at the end of an iterator.
            link != Link::Taken && self.has(offset, Mark::Ran)
        } else {
            true
        }
    }
}

impl Jit {
    pub fn start_hosted(
        &'static self,
        options: Options,
        numbering: Numbering,
        listener: Option<ExitListener>,
    ) -> Result<(), &'static str> {
        self.host.numbering.replace(numbering);
        self.host.listener.replace(listener);
        self.restart(options, true)
    }

    pub fn has_host(&self) -> bool {
        self.is_enabled() && self.tuning().discovery == Discovery::Host
    }

    pub fn read_trace(&self, trace: &RawTrace) -> Result<Vec<Waypoint>, &'static str> {
        trace.path(self.gil, &self.host.numbering.borrow())
    }

    /// Lets every region that runs these instructions take this path.
    pub fn extend_routes(&'static self, path: &[Waypoint]) {
        for stretch in path.chunk_by(|a, b| a.code == b.code).filter(|stretch| !stretch[0].code.is_hidden()) {
            self.code_state(stretch[0].code)
                .route
                .0
                .borrow_mut()
                .extend(stretch.iter().map(|point| (point.offset, point.mark)));
        }
    }

    /// A new executor, to replace the instruction at which a path starts.
    pub fn make_executor(&'static self, path: &[Waypoint]) -> Result<Owned, &'static str> {
        let Waypoint { code, offset, .. } = path[0];
        if code.is_hidden() {
            return Err("the code is not the program's");
        }
        if monitoring::obstacle(self.thread(), code).is_some() {
            return Err("a tool is watching the code");
        }
        let code = self.code_state(code);
        let entry =
            code.find_entry_points().iter().find(|entry| entry.position.site_offsets().any(|site| site == offset));
        let entry =
            entry.ok_or("the trace starts at neither the end of a loop nor the start or resumption of a function")?;
        if matches!(entry.phase(), Phase::Dropped(_)) {
            return Err("compiling this code has not paid");
        }
        let executor = self.executors().new_executor(entry).ok_or("there is not enough memory")?;
        self.extend_routes(path);
        // The host has found it hot.
        entry.countdown.restart(0, entry.countdown.interval());
        Ok(executor)
    }

    /// Discards what depends on `code`, or everything.
    pub fn invalidate(&self, code: Option<Code>) {
        for speculation in self.speculations().iter().filter(|it| code.is_none_or(|code| it.live.has_steps_of(code))) {
            speculation.invalidate(Reason::InvalidatedByHost);
        }
        self.sweep();
    }

    /// While this holds, compiled callers have to unwind, since only the interpreter that called a site can record.
    #[inline(always)]
    pub(super) fn host_awaits_exit(&self) -> bool {
        self.host.hot_exit.get().is_some()
    }

    /// Gives `next`, with its low bit set if the host's interpreter is to run its recorder there.
    #[cold]
    pub(super) fn tell_host_of_exit(&self, frame: Frame, next: Option<InstrPtr>) -> Option<InstrPtr> {
        let (exit, listener, next) = (self.host.hot_exit.take(), self.host.listener.borrow().clone(), next?);
        // Unwinding may have run finalizers or raised, and the exit is then reported another time.
        let records =
            exit == Some((frame, next)) && self.has_host() && listener.is_some_and(|listener| listener(frame, next));
        InstrPtr::at(next.address() | usize::from(records))
    }

    /// Whether the recorder may add this link, which leads to `next` in the frame. If not, it has to stop there.
    pub(super) fn is_on_route(
        &'static self,
        live: &LiveRecording,
        (from, link): (StepId, Link),
        frame: Frame,
        next: InstrPtr,
    ) -> bool {
        let (code, position) = (live.code(live.recording().step(from).code), live.recording().step(from).position);
        let starts_trace = || self.code_state(frame.code()).route.has(frame.code().offset_of(next), Mark::Start);
        let is_allowed = code.is_hidden() || self.code_state(code).route.leaves(code, position, link) || starts_trace();
        if !is_allowed && self.host.listener.borrow().is_some() {
            self.host.hot_exit.set(Some((frame, next)));
        }
        is_allowed
    }
}
