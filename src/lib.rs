//! A tracing JIT for stock CPython 3.13 to 3.15. As a Rust library it is the compiler alone, which needs no interpreter: a
//! [`Trace`] goes into an [`Optimizer`], and out comes a [`Region`], with its IR and machine code for each [`Target`].
//!
//! ```
#![doc = include_str!("../examples/optimize.rs")]
//! ```
//!
//! Semantic versioning covers what is documented here. The hidden modules serve the crate's own executable, tests and
//! fuzzers, and may change in any release.

// The C library has no use for the parts of the lower layers that serve the launcher and the tools.
#![cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]

#[deny(missing_docs)]
mod api;
mod assumptions;
mod attach;
mod capi;
mod cpython;
mod driver;
#[cfg(feature = "python")]
mod extension;
mod recorder;
mod runtime;
mod worker;

pub use api::{Error, Optimizer, Region, Target, Trace};

#[doc(hidden)]
pub mod arena;
#[doc(hidden)]
pub mod compiler;
#[doc(hidden)]
pub mod layout;
#[doc(hidden)]
pub mod loader;
#[doc(hidden)]
pub mod os;
#[doc(hidden)]
pub mod policy;
#[doc(hidden)]
pub mod reasons;
#[doc(hidden)]
pub mod tools;
#[doc(hidden)]
pub mod uops;
#[doc(hidden)]
pub mod wording;
