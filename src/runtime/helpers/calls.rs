//! Making functions, and calling them.

use crate::cpython::monitoring::objects_are_traced;
use crate::cpython::{Code, Dict, Function, Gil, MethodDef, Obj, Owned, Thread, Tuple, functions, imports};
use crate::runtime::calls::start_unpacked;
use crate::runtime::hidden::epilogue_function;
use crate::runtime::reserve::insist;
use crate::runtime::unwinding::interpret_callee;

pub fn make_function(_: Gil, code: Code, globals: Dict) -> Option<Owned<Function>> {
    imports::PyFunction_New(code, globals)
        .inspect(|function| imports::_PyFunction_SetVersion(**function, code.version()))
}

pub fn new_function(
    gil: Gil,
    code: Code,
    globals: Dict,
    builtins: Obj,
    module: Option<Obj>,
    _version: i64,
) -> Owned<Function> {
    if !objects_are_traced(gil) {
        return insist(gil, || functions::new_function(code, globals, builtins, module));
    }
    let function = insist(gil, || make_function(gil, code, globals));
    // The globals may have changed since the function was due. They still hold what is replaced.
    drop(function.builtins().replace(Some(builtins.new_ref())));
    drop(function.module().replace(module.map(Obj::new_ref)));
    function
}

/// # Safety
///
/// A probe has found that the definition takes these arguments, and that it belongs to the receiver.
#[inline(always)]
pub unsafe fn call_plain(_: Gil, definition: MethodDef, receiver: Obj, args: &[Obj]) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { definition.call(Some(receiver), args, None) }
}

// These differ from `call_plain` only in what the DSL says of them.
pub use {call_plain as call_changing, call_plain as call_deque, call_plain as next_random};

/// # Safety
///
/// As for [`call_plain`].
pub unsafe fn random_float(gil: Gil, definition: MethodDef, generator: Obj) -> Option<Owned> {
    // SAFETY: by the contract.
    unsafe { call_plain(gil, definition, generator, &[]) }
}

pub fn call_unpacked(gil: Gil, callable: Owned, args: Owned, keywords: Option<Owned<Dict>>) -> Option<Owned> {
    let thread = Thread::current(gil);
    // SAFETY: the new frame is whole, and the last on the data stack.
    let interpret = |frame| unsafe { (thread.unlink(frame), interpret_callee(thread, frame)).1 };
    start_unpacked(thread, callable, args, keywords).map_or_else(|result| result, interpret)
}

#[inline(always)]
pub fn call_foreign(gil: Gil, thread: Thread, callable: Obj, keywords: Option<Tuple>, args: &[Obj]) -> Option<Owned> {
    // The epilogue function looks for the hidden frame that calls it.
    if thread.frame().is_hidden() && Some(callable) != epilogue_function(gil) {
        return call_from_hidden_frame(thread, callable, keywords, args);
    }
    if keywords.is_some() { callable.call(args, keywords) } else { callable.call_directly(thread, args) }
}

#[cold]
#[inline(never)]
fn call_from_hidden_frame(thread: Thread, callable: Obj, keywords: Option<Tuple>, args: &[Obj]) -> Option<Owned> {
    thread.without_hidden_frames(|| call_foreign(thread.gil(), thread, callable, keywords, args))
}

pub fn has_audit_hooks(gil: Gil) -> bool {
    gil.interpreter().has_audit_hooks()
}
