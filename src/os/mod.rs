//! The operating system, behind small safe types. This is the bottom layer, and the only one that uses `libc`.

pub mod code_pages;
pub mod exports;
pub mod files;
pub mod monotonic;
pub mod process;
pub mod thread_key;
