//! The share of the C stack that the JIT may use.

use crate::compiler::codegen::StackShare;
use crate::cpython::Thread;
use crate::os::address_space;

/// Whether the JIT may put anything more on the C stack.
#[inline(always)]
pub fn has_stack_room(thread: Thread) -> bool {
    let (top, size) = thread.c_stack();
    let here = 0_u8;
    top.wrapping_sub(&raw const here as usize) < StackShare::GENERAL.of(size)
}

/// Has the kernel map as much of the C stack as compiled code can take. The main thread's grows on demand, which a
/// limit that the program sets later could refuse with a signal.
pub fn map_stack_share(thread: Thread) {
    const FOR_HELPERS: usize = 64 << 10;
    let (top, size) = thread.c_stack();
    let depth = StackShare::FRAMELESS.of(size) + FOR_HELPERS;
    if has_stack_room(thread) && depth < size {
        // SAFETY: the address is in this thread's stack, far below the part in use.
        unsafe { address_space::grow_stack_to(top - depth) };
    }
}
