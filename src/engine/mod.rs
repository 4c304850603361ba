//! Policy: what is hot, when a region grows or is dropped, what may be compiled next, and the
//! statistics. Nothing here touches an interpreter.

pub mod budget;
pub mod caution;
pub mod economy;
pub mod forks;
pub mod journal;
pub mod options;
pub mod policy;
pub mod shape;
pub mod stats;
pub mod trial;
