//! CPython's cycle collector: when it runs, and the search for garbage that we take over from it.

mod generations;
mod links;
mod reachability;
mod search;
pub mod takeover;
mod withholding;

pub use generations::{Collector, Hold};
