//! The operating system, behind small safe types. This is the bottom layer, and the only one that uses `libc`.

pub mod address_space;
pub mod clock;
pub mod code_pages;
pub mod exports;
pub mod files;
pub mod float_flags;
pub mod limits;
pub mod memory;
pub mod panics;
pub mod process;
pub mod profiling;
pub mod resources;
pub mod thread;
pub mod thread_key;
