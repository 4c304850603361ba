//! A pointer for each thread. Unlike a `thread_local!`, reading it never calls `malloc`, so an allocator can use it.

use std::marker::PhantomData;
use std::ptr::null;
use std::sync::OnceLock;

/// It is null in each thread until that thread sets it. The key is never freed, so this belongs in a static.
pub struct ThreadKey<T> {
    key: OnceLock<Option<libc::pthread_key_t>>,
    target: PhantomData<fn(T) -> T>,
}

impl<T> ThreadKey<T> {
    pub const fn unset() -> ThreadKey<T> {
        ThreadKey { key: OnceLock::new(), target: PhantomData }
    }

    #[inline]
    pub fn get(&self) -> *const T {
        match self.key.get() {
            // SAFETY: the key exists.
            Some(&Some(key)) => unsafe { libc::pthread_getspecific(key) }.cast(),
            _ => null(),
        }
    }

    /// If the system has no key or no memory left, the pointer stays null.
    pub fn set(&self, pointer: *const T) {
        let create = || {
            let mut key = 0;
            // SAFETY: the pointer is to a key.
            (unsafe { libc::pthread_key_create(&mut key, None) } == 0).then_some(key)
        };
        if let Some(key) = *self.key.get_or_init(create) {
            // SAFETY: the key exists, and has no destructor that would read through the pointer.
            unsafe { libc::pthread_setspecific(key, pointer.cast()) };
        }
    }
}
