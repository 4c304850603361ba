//! Reading files of older versions: the table of what has changed in the uops since, and the rewrites that make up for it.
//!
//! A released version fixes the name, stack effect and operands of each uop. To change one of them, raise
//! [`VERSION`](super::VERSION) unless that has been done since the last release, and add a row to [`MIGRATIONS`].
//! `tests/rust/trace_versions.rs` fails until every such change has its row.

mod descriptor_frame;
mod frames;
mod hidden_programs;
mod iterators;

pub use iterators::maps_tuples;
use rustc_hash::FxHashSet;

use crate::compiler::trace::{Constants, Step, StepId};
use crate::uops::Opcode;

/// How to read one uop of older files.
#[derive(Debug)]
pub struct Migration {
    /// The last version of the format that has the old form.
    pub last_version: i64,
    /// What files up to that version call the uop.
    pub name: &'static str,
    /// What it is read as, with the same oparg and operands.
    pub successor: Opcode,
    /// What else it takes. Rewrites run once the whole file has been read, in the order of the table.
    rewrite: Option<Rewrite>,
}

/// Is given the steps that had the uop. It may add steps and constants, but keeps the numbers of those that exist.
type Rewrite = fn(&FxHashSet<StepId>, &mut Vec<Step>, &mut Constants) -> Result<(), &'static str>;

const fn read_as(last_version: i64, name: &'static str, successor: Opcode) -> Migration {
    Migration { last_version, name, successor, rewrite: None }
}

const fn rewritten(last_version: i64, name: &'static str, successor: Opcode, rewrite: Rewrite) -> Migration {
    Migration { last_version, name, successor, rewrite: Some(rewrite) }
}

/// Oldest first.
pub const MIGRATIONS: &[Migration] = &[
    // These pairs passed a helper's second result through a global, and now pass it on the stack. A step has both uops of
    // a pair, so its stack effect is as it was.
    read_as(1, "_SEND", Opcode::Send),
    read_as(1, "_JUMP_IF_RETURNED", Opcode::PopJumpIfTrue),
    read_as(1, "_FOR_ITER_VIRTUAL", Opcode::ForIterVirtual),
    read_as(1, "_ITER_ADVANCE_VIRTUAL", Opcode::IterAdvanceVirtual),
    // These had more operands for an iterator that gives tuples, which they no longer take.
    rewritten(1, "_CALL_NEXT", Opcode::CallNext, iterators::call_next_for_tuples),
    read_as(1, "_FOR_ITER_MAP_FRAME", Opcode::ForIterMapFrame),
    read_as(1, "_FOR_ITER_MAP_BUILTIN_FRAME", Opcode::ForIterMapBuiltinFrame),
    // These push a hidden frame whose bytecode has changed.
    rewritten(1, "_CALL_COLLECT_FRAME", Opcode::CallCollectFrame, hidden_programs::update),
    rewritten(1, "_CALL_SET_FRAME", Opcode::CallSetFrame, hidden_programs::update),
    rewritten(1, "_CALL_SUM_FRAME", Opcode::CallSumFrame, hidden_programs::update),
    rewritten(1, "_CALL_MIN_FRAME", Opcode::CallMinFrame, hidden_programs::update),
    rewritten(1, "_CALL_MAX_FRAME", Opcode::CallMaxFrame, hidden_programs::update),
    rewritten(1, "_CALL_MIN_KEY_FRAME", Opcode::CallMinKeyFrame, hidden_programs::update),
    rewritten(1, "_CALL_MAX_KEY_FRAME", Opcode::CallMaxKeyFrame, hidden_programs::update),
    rewritten(1, "_COMPARE_OP_FRAME", Opcode::CompareOpFrame, hidden_programs::update),
    rewritten(1, "_LOAD_ATTR_DESCRIPTOR_FRAME", Opcode::LoadAttrGetFrame, descriptor_frame::add_hidden_frames),
];

/// The migration of one file.
pub(super) struct Migrator {
    version: i64,
    /// For each row of the table that has a rewrite, the steps that need it.
    pending: Vec<FxHashSet<StepId>>,
}

impl Migrator {
    pub fn new(version: i64) -> Migrator {
        Migrator { version, pending: vec![FxHashSet::default(); MIGRATIONS.len()] }
    }

    /// The opcode that a name in `step` stands for today.
    pub fn opcode(&mut self, mut name: &str, step: StepId) -> Option<Opcode> {
        for (migration, pending) in MIGRATIONS.iter().zip(&mut self.pending) {
            if self.version <= migration.last_version && name == migration.name {
                pending.extend(migration.rewrite.map(|_| step));
                name = migration.successor.name();
            }
        }
        Opcode::from_name(name)
    }

    pub fn rewrite(&self, steps: &mut Vec<Step>, constants: &mut Constants) -> Result<(), &'static str> {
        let needed = MIGRATIONS.iter().zip(&self.pending).filter(|(_, sites)| !sites.is_empty());
        needed
            .filter_map(|(row, sites)| row.rewrite.zip(Some(sites)))
            .try_for_each(|(run, sites)| run(sites, steps, constants))
    }
}
