//! Running inside a host, whose traces say what is compiled and which installs the executors.
//!
//! A host's trace lacks most of the values that our expansions are chosen by. So it becomes a [`Route`], and the
//! recorder observes the operands along that. Where the program leaves the route, the recorder stops and the host is
//! asked for a side trace. Samples only keep time and install what is compiled.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::entry::{self, Phase};
use super::{Unit, jit, sweep, unit};
use crate::compiler::trace::{Link, Position, Recording, StepId};
use crate::cpython::bytecode;
use crate::cpython::executors::{Site, site_entry};
use crate::cpython::frame::{Frame, Thread};
use crate::cpython::object::Obj;
use crate::cpython::raw_trace::{Mark, Numbering, RawTrace, Waypoint};
use crate::cpython::sys::Ptr;
use crate::engine::options::Options;
use crate::layout::Key;
use crate::reasons::Reason;

/// Gets the addresses of the frame and the instruction that an exit leads to, and says whether the host records there.
pub type ExitListener = Rc<dyn Fn(usize, usize) -> bool>;

#[derive(Default)]
pub struct State {
    pub(super) active: Cell<bool>,
    numbering: RefCell<Numbering>,
    listener: RefCell<Option<ExitListener>>,
    /// Where the recorder has just stopped for want of a side trace.
    hot_exit: Cell<Option<(Frame, Ptr)>>,
}

/// What the host's traces have said about the instructions of one code object, by offset.
#[derive(Default)]
pub struct Route(RefCell<FxHashSet<(u32, Mark)>>);

impl Route {
    fn has(&self, offset: u32, mark: Mark) -> bool {
        self.0.borrow().contains(&(offset, mark))
    }
}

pub fn start(options: Options, numbering: Numbering, listener: Option<ExitListener>) -> Result<(), &'static str> {
    super::disable();
    let host = &jit().host;
    host.numbering.replace(numbering);
    host.listener.replace(listener);
    host.active.set(true);
    super::enable(options).inspect_err(|_| host.active.set(false))
}

pub fn is_hosted() -> bool {
    jit().host.active.get()
}

pub fn read(trace: &RawTrace) -> Result<Vec<Waypoint>, &'static str> {
    trace.path(&jit().host.numbering.borrow())
}

/// Lets every region that runs these instructions take this path.
pub fn extend_routes(path: &[Waypoint]) {
    for stretch in path.chunk_by(|a, b| a.code == b.code).filter(|stretch| !stretch[0].code.is_hidden_code()) {
        unit(stretch[0].code).route.0.borrow_mut().extend(stretch.iter().map(|point| (point.offset, point.mark)));
    }
}

/// The address of a new executor, to replace the instruction at which a path starts.
pub fn make_executor(path: &[Waypoint]) -> Result<usize, &'static str> {
    let Waypoint { code, offset, .. } = path[0];
    if code.is_hidden_code() {
        return Err("the code is not the program's");
    }
    if bytecode::obstacle(Thread::current(), code).is_some() {
        return Err("a tool is watching the code");
    }
    let unit = unit(code);
    let entry = unit.all_entries().iter().find(|entry| entry.has_site_at(offset));
    let entry =
        entry.ok_or("the trace starts at neither the end of a loop nor the start or resumption of a function")?;
    if matches!(entry.phase.get(), Phase::Dropped(_)) {
        return Err("compiling this code has not paid");
    }
    let site = Site::new(hosts_site_reached, Rc::as_ptr(entry) as usize).ok_or("there is not enough memory")?;
    // The site owns this reference.
    std::mem::forget(entry.clone());
    extend_routes(path);
    entry.visit_next_time();
    Ok(site.address())
}

site_entry!(hosts_site_reached => arrive);

/// As any site, but it then reports a hot exit. The low bit of the result has the interpreter run its recorder.
extern "C" fn arrive(site: Site, frame: Frame, stack_pointer: Ptr, thread: Thread) -> Ptr {
    let next = entry::arrive(site, frame, stack_pointer, thread);
    if has_exit_to_report() { Ptr(next.0 | usize::from(report_exit(thread.frame(), next))) } else { next }
}

/// While this holds, compiled callers have to unwind, since only the interpreter that called a site can record.
#[inline]
pub(super) fn has_exit_to_report() -> bool {
    jit().host.hot_exit.get().is_some()
}

#[cold]
fn report_exit(frame: Frame, next: Ptr) -> bool {
    // Unwinding may have run finalizers or raised, and the exit is then reported another time.
    let is_current = jit().host.hot_exit.take() == Some((frame, next)) && is_hosted();
    let listener = jit().host.listener.borrow().clone();
    listener.is_some_and(|listener| is_current && listener(frame.0.0, next.0))
}

/// Whether the recorder may add this link, which leads to `next` in the current frame. If not, it has to stop there.
pub fn allows(recording: &Recording, (from, link): (StepId, Link), thread: Thread, next: Ptr) -> bool {
    if !is_hosted() {
        return true;
    }
    let (step, frame) = (recording.step(from), thread.frame());
    let code = Obj(Ptr(recording.constants[step.code].address));
    let starts_trace = || unit(frame.code()).route.has(bytecode::offset_of(frame.code(), next), Mark::Start);
    let is_allowed = code.is_hidden_code() || is_on_route(code, step.position, link) || starts_trace();
    if !is_allowed && jit().host.listener.borrow().is_some() {
        jit().host.hot_exit.set(Some((frame, next)));
    }
    is_allowed
}

/// Whether a trace has left an instruction in this way, or there is no other way to leave it.
fn is_on_route(code: Obj, Position { start, offset, end, .. }: Position, link: Link) -> bool {
    let (instruction, unit) = (bytecode::decode(code, start), unit(code));
    let is_any = |opcodes: [Key; 2]| opcodes.into_iter().any(|opcode| instruction.is(opcode));
    if link == Link::Retry {
        false
    } else if start == end {
        // The step that begins a trace stands for no instruction.
        true
    } else if is_any([Key::op_POP_JUMP_IF_TRUE, Key::op_POP_JUMP_IF_NONE]) {
        unit.route.has(offset, Mark::Found(link == Link::Taken))
    } else if is_any([Key::op_POP_JUMP_IF_FALSE, Key::op_POP_JUMP_IF_NOT_NONE]) {
        unit.route.has(offset, Mark::Found(link != Link::Taken))
    } else if instruction.is(Key::op_FOR_ITER) {
        // CPython's recorder gives up at the end of an iterator.
        link != Link::Taken && unit.route.has(offset, Mark::Ran)
    } else {
        true
    }
}

/// Code that no trace has run through stays a call.
pub fn allows_inlining(callee: &Unit) -> bool {
    !is_hosted() || callee.code.is_hidden_code() || !callee.route.0.borrow().is_empty()
}

/// Discards what depends on `code`, or everything.
pub fn invalidate(code: Option<Obj>) {
    let generations: Vec<_> = jit().generations.borrow().values().cloned().collect();
    for generation in generations.iter().filter(|generation| code.is_none_or(|code| generation.has_steps_of(code))) {
        generation.invalidate(Reason::InvalidatedByHost);
    }
    sweep();
}
