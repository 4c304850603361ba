//! A tracing JIT for stock CPython 3.15.
//!
//! The compiler is plain data in, plain data out, and needs no interpreter:
//!
//! | Stage | Entry point |
//! |---|---|
//! | a [`trace::Trace`] | [`trace::text::parse`], or [`trace::Trace::new`] |
//! | an optimized [`ir::Region`] | [`pipeline::optimize`], with [`settings::Settings`] |
//! | machine code for either target | [`codegen::assemble`] |
//!
//! ```
#![doc = include_str!("../examples/optimize.rs")]
//! ```
//!
//! Only [`cpython`] and [`capi`] touch a running CPython.

pub mod analysis;
pub mod capi;
pub mod cli;
pub mod codegen;
pub mod cpython;
pub mod engine;
pub mod ir;
pub mod lattice;
pub mod layout;
pub mod passes;
pub mod pipeline;
pub mod settings;
pub mod trace;
pub mod uops;
mod wording;
