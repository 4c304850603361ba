//! From `_LOAD_ATTR_DESCRIPTOR_FRAME` of version 1 to `_LOAD_ATTR_GET_FRAME`.
//!
//! The old uop pushed the frame of a descriptor's `__get__` itself. The new one pushes a hidden frame, whose own
//! instructions call `__get__`, drop two values and return. So a trace needs steps for those instructions before and
//! after the getter's, and each handler from the getter up lies one frame deeper. If the getter did not keep its
//! arguments alive, the old uop put another sort of hidden frame under it, whose two steps are replaced.
//!
//! Recursion can be inlined, so the code of a step does not tell which frame it runs in. One walk over the trace keeps
//! count of the frames instead.

use rustc_hash::{FxHashMap, FxHashSet};

use super::frames::{MOST_FRAMES, frames_pushed, leaves_frame};
use crate::compiler::trace::text::limits;
use crate::compiler::trace::{Code, ConstId, Constant, Constants, Content, Link, Operand, Position, Step, StepId, Uop};
use crate::uops::{Known, Opcode};

/// An instruction of the hidden frame: its uop, its oparg, and where it starts and ends.
type Instruction = (Opcode, u32, [u32; 2]);

const START: Instruction = (Opcode::Nop, 0, [0, 1]);
const CALL: Instruction = (Opcode::PyFrameGeneral, 2, [1, 5]);
const CLEAN_UP: [Instruction; 4] =
    [(Opcode::Swap, 2, [5, 6]), (Opcode::PopTop, 0, [6, 7]), (Opcode::Swap, 2, [7, 8]), (Opcode::PopTop, 0, [8, 9])];
const RETURN: Instruction = (Opcode::ReturnValue, 0, [9, 10]);

/// Both uops begin with these many operands, which find the getter.
const SHARED_OPERANDS: usize = 6;

/// A frame of the old trace.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Frame {
    /// A getter's, with no hidden frame under it yet.
    Getter,
    /// The old hidden frame under a getter's.
    Hidden,
    Other,
}

struct Rewriter<'a> {
    steps: &'a mut Vec<Step>,
    hidden_code: ConstId,
    /// By the step that a getter returned to, the first of those that now come before it.
    ways_back: FxHashMap<StepId, StepId>,
}

pub fn add_hidden_frames(
    sites: &FxHashSet<StepId>,
    steps: &mut Vec<Step>,
    constants: &mut Constants,
) -> Result<(), &'static str> {
    let mut is_seen = vec![false; steps.len()];
    let mut rewriter = Rewriter { steps, hidden_code: add_hidden_code(constants), ways_back: FxHashMap::default() };
    let mut pending = vec![(StepId(0), vec![Frame::Other])];
    while let Some((id, mut frames)) = pending.pop() {
        if std::mem::replace(&mut is_seen[id.index()], true) {
            continue;
        } else if frames.len() > MOST_FRAMES {
            return Err("the trace inlines too many calls to be migrated");
        }
        let old = rewriter.steps[id.index()].clone();
        let asides = [Link::Taken, Link::Retry].into_iter().filter_map(|link| old.link(link));
        pending.extend(asides.map(|target| (target, frames.clone())));
        if let Some(catch) = &mut rewriter.steps[id.index()].catch {
            let kept: Vec<_> = frames.iter().copied().take(catch.frame as usize + 1).collect();
            catch.frame += kept.iter().filter(|&&frame| frame == Frame::Getter).count() as u32;
            pending.extend(old.link(Link::Raised).map(|handler| (handler, kept)));
        }

        if sites.contains(&id) {
            frames.extend(rewriter.enter(id).ok_or("`_LOAD_ATTR_DESCRIPTOR_FRAME` is not as it was recorded")?);
        } else if leaves_frame(&old) {
            match frames.pop() {
                Some(Frame::Getter) => rewriter.return_through_hidden_frame(id),
                Some(Frame::Hidden) => rewriter.replace(id, RETURN),
                _ => {}
            }
        } else if frames.last() == Some(&Frame::Hidden) {
            rewriter.replace(id, CLEAN_UP[0]);
            rewriter.insert_after(id, &CLEAN_UP[1..]);
        } else {
            let pushed = old.uops.iter().map(|uop| frames_pushed(uop, constants)).sum::<usize>();
            frames.resize(frames.len() + pushed, Frame::Other);
        }
        pending.extend(old.link(Link::Next).map(|next| (next, frames)));
    }
    let fits = steps.len() <= limits::STEPS && constants.own().count() <= limits::CONSTANTS;
    fits.then_some(()).ok_or("the trace is too long to be migrated")
}

fn add_hidden_code(constants: &mut Constants) -> ConstId {
    let name = "<builtin>".to_owned();
    let code =
        Code { file: name.clone(), name, first_line: 0, locals: 2, frame_size: 26, entry_cell: 0, is_hidden: false };
    let (content, class) = (Content::Code(code), Some(Known::Code.into()));
    let address = Constants::stand_in_address(ConstId(constants.count() as u32));
    constants.add(Constant { content, class, immortal: false, fields: Vec::new(), address })
}

impl Rewriter<'_> {
    /// Splits the old uop into the new one and the hidden frame's call. Gives the frames that the old one pushed.
    fn enter(&mut self, site: StepId) -> Option<&'static [Frame]> {
        let [uop] = &*self.steps[site.index()].uops.clone() else { return None };
        let uop = uop.clone();
        let (shared, rest) = uop.operands.split_at_checked(SHARED_OPERANDS)?;
        // What follows the answer of `keeps_arguments` are the operands of the call, and those of the old hidden frame.
        let (call, frames): (_, &[Frame]) = match rest {
            [Operand::Int(0), call @ .., _, _] => (call, &[Frame::Hidden, Frame::Other]),
            [Operand::Int(1), call @ ..] => (call, &[Frame::Getter]),
            _ => return None,
        };
        let operands = shared.iter().copied().chain([Operand::Const(self.hidden_code)]).collect();
        self.steps[site.index()].uops = [Uop { operands, ..uop.clone() }].into();
        let last = self.insert_after(site, &[START, CALL]);
        // The descriptor is the receiver, so that is not null.
        let operands = [Operand::Int(0)].into_iter().chain(call.iter().copied()).collect();
        self.steps[last.index()].uops = [Uop { opcode: CALL.0, oparg: CALL.1, operands }].into();
        Some(frames)
    }

    fn return_through_hidden_frame(&mut self, from: StepId) {
        let Some(target) = self.steps[from.index()].link(Link::Next) else { return };
        if let Some(&first) = self.ways_back.get(&target) {
            self.steps[from.index()].links[Link::Next as usize] = Some(first);
            return;
        }
        self.ways_back.insert(target, StepId(self.steps.len() as u32));
        let last = self.insert_after(from, &CLEAN_UP);
        self.insert_after(last, &[RETURN]);
    }

    /// Makes a step run an instruction of the hidden frame. Its links stay.
    fn replace(&mut self, id: StepId, (opcode, oparg, [start, end]): Instruction) {
        let step = &mut self.steps[id.index()];
        step.uops = [Uop { opcode, oparg, operands: Default::default() }].into();
        (step.code, step.position) = (self.hidden_code, Position { start, offset: start, end, line: 0 });
    }

    /// Puts new steps between a step and its next one, and gives the last of them.
    fn insert_after(&mut self, mut previous: StepId, instructions: &[Instruction]) -> StepId {
        const NEXT: usize = Link::Next as usize;
        for &instruction in instructions {
            let id = StepId(self.steps.len() as u32);
            let before = &mut self.steps[previous.index()];
            let mut step = Step::new([].into(), self.hidden_code, Position::default());
            (step.links[NEXT], step.counts[NEXT]) = (before.links[NEXT].replace(id), before.counts[NEXT]);
            // The hidden frame is now the one to let go of the owner.
            step.finalizes = before.finalizes;
            self.steps.push(step);
            self.replace(id, instruction);
            previous = id;
        }
        previous
    }
}
