//! Tools that hear of each object that is made or freed: a reference tracer, such as `tracemalloc`'s, and function
//! watchers.
//!
//! Compiled code leaves objects out, makes them late and frees them by short cuts, so it does not run while there is
//! such a tool. CPython does not announce one. It is looked for on the way into a region, and after foreign code.

use super::object::_PyRuntime;
use super::sys::Ptr;
use crate::layout::Key;

#[inline(always)]
pub fn objects_are_traced() -> bool {
    let interpreter = _PyRuntime().at(Key::runtime_main_interpreter);
    let tracer: Ptr = interpreter.get(Key::interpreter_ref_tracer);
    let watchers: u8 = interpreter.get(Key::PyInterpreterState_active_func_watchers);
    tracer.0 | usize::from(watchers) != 0
}
