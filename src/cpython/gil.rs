//! The token for the GIL, and state that it guards.

use std::marker::PhantomData;

/// Proof that this thread holds the GIL of the main interpreter, and that [`super::bind`] has succeeded.
#[derive(Clone, Copy, Debug)]
pub struct Gil(PhantomData<*mut ()>);

impl Gil {
    /// # Safety
    ///
    /// What the type stands for must be true, as it is when CPython or compiled code calls one of our functions.
    #[inline(always)]
    pub unsafe fn assume() -> Gil {
        Gil(PhantomData)
    }
}

/// Makes a static of something that only the holder of the GIL may touch.
///
/// Any call into CPython may let another thread run, or call us back. So a `RefCell` in here is never borrowed across one.
pub struct GilCell<T>(T);

// SAFETY: the content is reached only with a token, and the GIL orders the threads that have one.
unsafe impl<T> Sync for GilCell<T> {}

impl<T> GilCell<T> {
    pub const fn new(content: T) -> GilCell<T> {
        GilCell(content)
    }

    #[inline(always)]
    pub fn get(&self, _: Gil) -> &T {
        &self.0
    }
}
