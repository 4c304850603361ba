//! Running inside a host that finds the hot code itself. Samples then only keep time and install what is compiled.

use std::cell::{Cell, RefCell};

use super::entry::Phase;
use super::{jit, sweep, unit};
use crate::cpython::bytecode;
use crate::cpython::frame::Thread;
use crate::cpython::object::Obj;
use crate::cpython::runtime::ExitInfo;
use crate::cpython::sys::Ptr;
use crate::engine::options::Options;
use crate::engine::policy::EntryKind;
use crate::layout::Key;

/// Gets the code and offset at which the interpreter goes on, the exit's reason, and its count.
pub type ExitListener = Box<dyn Fn(Obj, u32, &'static str, u64)>;

#[derive(Default)]
pub struct State {
    pub(super) active: Cell<bool>,
    listener: RefCell<Option<ExitListener>>,
}

pub fn start(options: Options) -> Result<(), &'static str> {
    super::disable();
    listen_to_exits(None);
    jit().host.active.set(true);
    super::enable(options).inspect_err(|_| jit().host.active.set(false))
}

pub fn is_hosted() -> bool {
    jit().host.active.get()
}

/// Has the innermost entry around an instruction recorded when it is next reached.
pub fn adopt(code: Obj, offset: u32) -> Result<(), &'static str> {
    if bytecode::obstacle(Thread::current(), code).is_some() {
        return Err("a tool is watching the code");
    }
    let unit = unit(code);
    let around = unit.all_entries().iter().filter(|entry| entry.covers(offset));
    let entry = around.max_by_key(|entry| (entry.kind == EntryKind::Loop, entry.head));
    let entry = entry.ok_or("the trace starts in neither a loop nor a plain function")?;
    if matches!(entry.phase.get(), Phase::Dropped(_)) {
        return Err("compiling this code has not paid");
    }
    entry.attach();
    entry.visit_next_time();
    Ok(())
}

/// Discards what depends on `code`, or everything.
pub fn invalidate(code: Option<Obj>) {
    let generations: Vec<_> = jit().generations.borrow().values().cloned().collect();
    for generation in generations.iter().filter(|generation| code.is_none_or(|code| generation.has_steps_of(code))) {
        generation.invalidate("invalidated_by_host");
    }
    sweep();
}

pub fn listen_to_exits(listener: Option<ExitListener>) {
    jit().host.listener.replace(listener);
}

pub(super) fn report_exit(exit: ExitInfo, thread: Thread, next: Ptr) {
    if let Some(listener) = jit().host.listener.borrow().as_ref().filter(|_| is_hosted()) {
        let frame = thread.frame();
        let instruction = next.non_null().unwrap_or_else(|| frame.get(Key::_PyInterpreterFrame_instr_ptr));
        listener(frame.code(), bytecode::offset_of(frame.code(), instruction), exit.reason.name(), exit.count);
    }
}
