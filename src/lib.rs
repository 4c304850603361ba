//! A tracing JIT for stock CPython 3.15.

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
