//! How much of a thread's C stack compiled code may take.
//!
//! The interpreter takes none for a call from Python to Python, so C code at the bottom of any recursion has all of
//! it. Compiled code keeps to the top of the stack, and below that only the interpreter runs.

/// A part at the top of a stack, whose size follows the stack's.
#[derive(Clone, Copy, Debug)]
pub struct StackShare {
    /// The stack's size is shifted right by this.
    pub(super) shift: u32,
    pub(super) most: usize,
}

impl StackShare {
    /// For code that can call anything.
    pub const GENERAL: StackShare = StackShare { shift: 5, most: 256 << 10 };
    /// For a recursion without foreign code, which gives all of it back before anything else runs.
    pub const FRAMELESS: StackShare = StackShare { shift: 2, most: 1 << 20 };
    /// What a thread has used before it runs any of the program. It comes on top of each share.
    pub(super) const BASE: usize = 8 << 10;

    #[inline]
    pub fn of(self, stack_size: usize) -> usize {
        (stack_size >> self.shift).min(self.most) + StackShare::BASE
    }
}
