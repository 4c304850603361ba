//! From a trace to machine code, as plain data. It needs no interpreter, and can compile for another target.
//!
//! It depends only on `layout`, `uops`, `reasons` and `wording`. Whatever touches the process is in the loader.

#![forbid(unsafe_code)]

pub mod analysis;
pub mod codegen;
pub mod ir;
pub mod lattice;
pub mod passes;
pub mod pipeline;
pub mod settings;
pub mod trace;
