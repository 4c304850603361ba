//! A region that calls itself without frames does nothing that would need them.

use super::{Checked, Subject, require};
use crate::compiler::ir::Kind;

pub(super) fn check(subject: &Subject) -> Checked {
    let region = subject.region;
    for (block, inst) in subject.order.iter().flat_map(|&block| region[block].insts.iter().map(move |it| (block, it))) {
        let (is_allowed, problem) = match inst.kind {
            Kind::Recurse(_) => (region.recurses, "the region does not expect a stand-in"),
            kind => {
                let needs_frames = kind.is_foreign() || matches!(kind, Kind::PushFrame(_) | Kind::SetPosition(..));
                (!region.recurses || !needs_frames, "it needs real frames, in a region that recurses without")
            }
        };
        require(is_allowed, || subject.at_inst(block, inst, problem.to_owned()))?;
    }
    Ok(())
}
