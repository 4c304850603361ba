//! Which frame a step of version 1 runs in. Its code does not tell, since one code can run in several frames.

use crate::compiler::trace::{Constants, Link, Operand, Step, StepId, Uop};
use crate::uops::Opcode;

/// Far more than the recorder inlines. It keeps a walk linear.
pub const MOST_FRAMES: usize = 256;

pub fn leaves_frame(step: &Step) -> bool {
    use Opcode::*;
    let returns =
        [ReturnValue, ReturnValueSeen, ReturnGenerator, ReturnFromGenerator, ReturnFromSeenGenerator, YieldValue];
    step.runs_as_call() || step.uops.iter().any(|uop| returns.contains(&uop.opcode))
}

/// In version 1, the uops that push frames say so in their names, and have the code of each frame among their operands.
pub fn frames_pushed(uop: &Uop, constants: &Constants) -> usize {
    let is_code = |operand: &&Operand| matches!(**operand, Operand::Const(id) if constants.code(id).is_some());
    let codes = uop.operands.iter().filter(is_code).count();
    match uop.opcode.name() {
        // It only checks the getter's code.
        "_LOAD_ATTR_GETTER_FRAME" => 1,
        // The code that checks the result of `__init__` is a known object.
        name if name.starts_with("_CREATE_INIT_FRAME") => codes + 1,
        name if name.contains("_FRAME") || name.ends_with("_THROUGH_C") => codes,
        _ => 0,
    }
}

/// For each step, the one that pushed its frame.
pub fn callers(steps: &[Step], constants: &Constants) -> Vec<Option<StepId>> {
    let (mut callers, mut is_seen) = (vec![None; steps.len()], vec![false; steps.len()]);
    // The outermost frame is left out, since no step has pushed it.
    let mut pending = vec![(StepId(0), Vec::new())];
    while let Some((id, mut frames)) = pending.pop() {
        if frames.len() > MOST_FRAMES || std::mem::replace(&mut is_seen[id.index()], true) {
            continue;
        }
        let step = &steps[id.index()];
        callers[id.index()] = frames.last().copied();
        let asides = [Link::Taken, Link::Retry].into_iter().filter_map(|link| step.link(link));
        pending.extend(asides.map(|target| (target, frames.clone())));
        if let Some((handler, catch)) = step.link(Link::Raised).zip(step.catch) {
            pending.push((handler, frames.iter().copied().take(catch.frame as usize).collect()));
        }
        if leaves_frame(step) {
            frames.pop();
        } else {
            let pushed = step.uops.iter().map(|uop| frames_pushed(uop, constants)).sum::<usize>();
            frames.resize(frames.len() + pushed, id);
        }
        pending.extend(step.link(Link::Next).map(|next| (next, frames)));
    }
    callers
}
