//! What is hot, when a region is compiled, grown or dropped, and how much of the machine that may take.
//!
//! Nothing here touches an interpreter or reads a clock, so tests can drive all of it. The centre is [`entry`]: a
//! function from what happens at an entry point to what the driver is to do about it.

#![forbid(unsafe_code)]

pub mod backoff;
pub mod budget;
pub mod bursts;
pub mod checkpoints;
pub mod cost_model;
pub mod entry;
pub mod forks;
pub mod inlining;
pub mod options;
pub mod pacing;
pub mod sampling;
pub mod selection;
pub mod shape;
pub mod stats;
pub mod trial;
pub mod tuning;
