//! Checks of a region that share no code with the passes that they watch over.

mod borrows;
mod original_slots;
mod recursion;
mod references;
mod signatures;
mod snapshots;
mod ssa;
#[cfg(test)]
mod tests;

use super::{BlockId, Inst, Region, Value, print};
use crate::compiler::trace::Trace;

type Checked = Result<(), String>;

/// Checks SSA form, types, exits, snapshots, and every write-back that a snapshot leaves out.
pub fn structure(region: &Region, trace: &Trace) -> Checked {
    let subject = Subject::new(region, trace)?;
    ssa::check(&subject)?;
    recursion::check(&subject)?;
    original_slots::check(&subject)
}

/// Checks a counted region whose [`structure`] is sound: references balance on every path, edge and exit, foreign code
/// finds the interpreter's counts, and every object is alive where it is used.
pub fn references(region: &Region, trace: &Trace) -> Checked {
    references::check(&Subject::new(region, trace)?)
}

fn require(condition: bool, problem: impl FnOnce() -> String) -> Checked {
    if condition { Ok(()) } else { Err(problem()) }
}

struct Subject<'a> {
    region: &'a Region,
    trace: &'a Trace,
    /// The blocks that can be reached, in reverse postorder. No others are checked.
    order: Vec<BlockId>,
}

impl<'a> Subject<'a> {
    fn new(region: &'a Region, trace: &'a Trace) -> Result<Self, String> {
        require(!region.blocks.is_empty(), || "the region has no blocks".to_owned())?;
        for edge in region.blocks.iter().flat_map(|block| block.end.edges()) {
            require(edge.target.index() < region.blocks.len(), || format!("b{} does not exist", edge.target.0))?;
        }
        Ok(Subject { region, trace, order: region.block_order() })
    }

    fn name(&self, value: Value) -> String {
        print::value(value, self.region, self.trace)
    }

    fn at_inst(&self, block: BlockId, inst: &Inst, problem: String) -> String {
        let text = print::inst(inst, self.region, self.trace);
        format!("b{}: `{text}` (from s{}): {problem}", block.0, inst.origin.step.0)
    }

    fn at_end(&self, block: BlockId, problem: String) -> String {
        format!("end of b{}: {problem}", block.0)
    }
}
