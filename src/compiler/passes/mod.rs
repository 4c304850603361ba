//! Passes over a region, one to a file. Each says whether it changed anything.

mod blocks;
mod dead_code;
mod fold;
mod null_checks;
mod params;
mod refcounts;

pub use refcounts::count_references;

use crate::compiler::ir::Region;
use crate::compiler::settings::Switch;

pub struct Pass {
    pub name: &'static str,
    pub switch: Option<Switch>,
    pub run: fn(&mut Region) -> bool,
}

/// One change can enable the next without end, and the region is correct after any number of rounds.
pub const MOST_ROUNDS: usize = 8;

/// These run in turn until none of them changes anything.
pub const CLEANUPS: &[Pass] = &[
    Pass { name: "params", switch: Some(Switch::DeadCode), run: params::remove_trivial },
    Pass { name: "fold", switch: Some(Switch::Fold), run: fold::fold },
    Pass { name: "dead_code", switch: Some(Switch::DeadCode), run: dead_code::remove },
    Pass { name: "blocks", switch: None, run: blocks::straighten },
    Pass { name: "null_checks", switch: Some(Switch::Forward), run: null_checks::fuse },
];
