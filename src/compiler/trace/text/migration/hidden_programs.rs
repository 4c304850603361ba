//! From the bytecode that hidden frames had in version 1 to that of version 2.
//!
//! Each old instruction is still there, in the same order. Some have been replaced by others of the same length, and new
//! ones lie between them. So a list of edits says what becomes of each step, and how far each jump now goes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::frames::callers;
use super::iterators::after_iterator;
use crate::compiler::trace::{ConstId, Constants, Content, Link, Operand, Position, Step, StepId, Uop};
use crate::uops::{Instruction, Opcode};

/// An instruction that needs no operands, as its uop and its oparg.
type Plain = (Opcode, u32);

enum Edit {
    /// New instructions come before the old one. A jump to it now goes to them.
    Insert(&'static [Plain]),
    Replace(Plain),
}
use Edit::{Insert, Replace};

/// Edits by the offset of the old instruction.
#[derive(Clone, Copy)]
struct Edits(&'static [(u32, Edit)]);

const fn copy(depth: u32) -> Plain {
    (Opcode::Copy, depth)
}

const fn swap(depth: u32) -> Plain {
    (Opcode::Swap, depth)
}

const POP: Plain = (Opcode::PopTop, 0);
const TO_BOOL: Plain = (Opcode::ToBoolBool, 0);

// A builtin's frame now holds its iterable until it returns.
const HOLD: Edit = Insert(&[copy(1), swap(3), swap(2)]);
const LET_GO: Edit = Insert(&[swap(2), POP]);

const LIST_OR_SET: Edits = Edits(&[(0, HOLD), (9, LET_GO)]);
const SORTED: Edits = Edits(&[(0, HOLD), (16, LET_GO)]);
const COLLECT: Edits = Edits(&[(0, Insert(&[copy(1), swap(5), swap(4), swap(3), swap(2)])), (13, LET_GO)]);
const EXTREME: Edits = Edits(&[
    (0, Insert(&[copy(1)])),
    // The best is held twice while the next item is taken.
    (6, Insert(&[copy(3), swap(3), swap(2)])),
    (8, Insert(&[swap(4), POP, swap(2), swap(3)])),
    (20, Insert(&[POP, swap(2), POP])),
]);
const CONDITION: Edits = Edits(&[(4, Insert(&[TO_BOOL]))]);

const LIFT_TOTAL: Edit = Insert(&[(Opcode::LoadSmallInt, 0), swap(5)]);
const SUM: Edits = Edits(&[
    (0, HOLD),
    // The loop over ints.
    (4, LIFT_TOTAL),
    (6, Replace(copy(3))),
    (7, Replace(copy(4))),
    (8, Replace(copy(6))),
    (13, Replace(swap(6))),
    (14, Insert(&[POP])),
    // The loop over anything.
    (31, LIFT_TOTAL),
    (33, Replace(copy(3))),
    (34, Replace(copy(4))),
    (35, Replace(copy(6))),
    (40, Replace(swap(6))),
    (41, Insert(&[POP])),
    (58, LET_GO),
    (72, LET_GO),
]);

/// The key function has moved from the local to the stack, which also holds the iterator a second time.
const EXTREME_BY_KEY: Edits = Edits(&[
    (0, Insert(&[(Opcode::LoadFast, 1), (Opcode::DeleteFast, 1), copy(2)])),
    (2, Insert(&[copy(2), swap(3), swap(2)])),
    (4, Replace(copy(5))),
    (17, Replace(copy(7))),
    (33, Insert(&[swap(2)])),
    (42, Insert(&[swap(2), POP, swap(2), POP, swap(2), POP])),
    (45, Insert(&[POP, POP, POP])),
]);

/// Every hidden code had the first size. One that was written by hand may have any, and is left alone.
const OLD_FRAME_SIZE: u32 = 24;
const FRAME_SIZE: u32 = 26;
/// In the oparg of `COMPARE_OP`.
const WANTS_BOOL: u32 = 16;
/// The epilogue that ends the caller's loop.
const END_LOOP: i64 = 14;

fn length(instruction: Plain) -> u32 {
    if instruction == TO_BOOL { 4 } else { 1 }
}

fn uops((opcode, oparg): Plain) -> [Uop; 1] {
    [Uop { opcode, oparg, operands: Default::default() }]
}

impl Edits {
    fn of(site: &Uop) -> Option<Edits> {
        use Operand::{Const, Int};
        Some(match site.opcode {
            Opcode::CallSetFrame => LIST_OR_SET,
            Opcode::CallSumFrame => SUM,
            Opcode::CallMinFrame | Opcode::CallMaxFrame => EXTREME,
            Opcode::CallMinKeyFrame | Opcode::CallMaxKeyFrame => EXTREME_BY_KEY,
            Opcode::CompareOpFrame if site.oparg & WANTS_BOOL != 0 => CONDITION,
            Opcode::CallCollectFrame => {
                let (&is_map, rest) = site.operands.split_first()?;
                // The answers to whether the callable is `list`, is a class, and has no receiver.
                match if is_map == Int(0) { rest } else { after_iterator(rest)? } {
                    [Int(1), ..] => LIST_OR_SET,
                    [Int(0), Int(0), Int(1), Const(_), ..] => SORTED,
                    _ => COLLECT,
                }
            }
            _ => return None,
        })
    }

    fn inserted_at(self, offset: u32) -> &'static [Plain] {
        let found = self.0.iter().find_map(|(at, edit)| match edit {
            Insert(added) if *at == offset => Some(*added),
            _ => None,
        });
        found.unwrap_or_default()
    }

    /// Where a jump to an old offset now goes.
    fn moved(self, offset: u32) -> u32 {
        let growth = self.0.iter().map(|(at, edit)| match edit {
            Insert(added) if *at < offset => added.iter().copied().map(length).sum(),
            _ => 0,
        });
        offset.saturating_add(growth.sum())
    }

    /// The new distance of a jump ahead from an instruction with this old end.
    fn ahead(self, end: u32, distance: u32) -> u32 {
        self.moved(end.saturating_add(distance)) - self.moved(end)
    }

    fn apply(self, step: &mut Step) {
        let Position { start, offset, end, line } = step.position;
        let retarget = |uop: &Uop| {
            let oparg = match uop.opcode {
                Opcode::JumpBackwardNoInterrupt => self.moved(end) - self.moved(end.saturating_sub(uop.oparg)),
                opcode if jumps_ahead(opcode) => self.ahead(end, uop.oparg),
                _ => uop.oparg,
            };
            Uop { oparg, ..uop.clone() }
        };
        let replacement = self.0.iter().find_map(|(at, edit)| match edit {
            Replace(instruction) if *at == start => Some(uops(*instruction).into()),
            _ => None,
        });
        step.uops = replacement.unwrap_or_else(|| step.uops.iter().map(retarget).collect());
        let shift = self.moved(start + 1) - (start + 1);
        step.position = Position { start: start + shift, offset: offset + shift, end: end + shift, line };
    }
}

fn jumps_ahead(opcode: Opcode) -> bool {
    let mut of_loop = Instruction::ForIter.info().expansions.iter().flat_map(|expansion| expansion.uops);
    opcode == Opcode::PopJumpIfFalse || opcode.info().uses_oparg && of_loop.any(|uop| uop.0 == opcode)
}

/// Where among a uop's operands the code of its hidden frame is, if that is an old one.
fn hidden_code(uop: &Uop, constants: &Constants) -> Option<(usize, ConstId)> {
    uop.operands.iter().enumerate().find_map(|(index, operand)| {
        let Operand::Const(id) = *operand else { return None };
        let code = constants.code(id)?;
        (code.name == "<builtin>" && code.frame_size == OLD_FRAME_SIZE).then_some((index, id))
    })
}

fn add_successor(old: ConstId, constants: &mut Constants) -> ConstId {
    let mut constant = constants[old].clone();
    if let Content::Code(code) = &mut constant.content {
        code.frame_size = FRAME_SIZE;
    }
    constant.address = Constants::stand_in_address(ConstId(constants.count() as u32));
    constants.add(constant)
}

/// A hidden frame that a site pushes.
#[derive(Clone, Copy)]
struct Frame {
    edits: Edits,
    old_code: ConstId,
    code: ConstId,
}

pub fn update(sites: &FxHashSet<StepId>, steps: &mut Vec<Step>, constants: &mut Constants) -> Result<(), &'static str> {
    let callers = callers(steps, constants);
    let (mut successors, mut pushed) = (FxHashMap::default(), vec![None; steps.len()]);
    for index in (0..steps.len()).filter(|&index| sites.contains(&StepId(index as u32))) {
        let [uop] = &*steps[index].uops else { continue };
        let Some((edits, (place, old_code))) = Edits::of(uop).zip(hidden_code(uop, constants)) else { continue };
        let code = *successors.entry(old_code).or_insert_with(|| add_successor(old_code, constants));
        let mut uop = uop.clone();
        uop.operands[place] = Operand::Const(code);
        (steps[index].uops, pushed[index]) = ([uop].into(), Some(Frame { edits, old_code, code }));
    }
    // A comparison pushes its method's frame too, which the code tells apart.
    let frame_of = |(step, caller): (&Step, &Option<StepId>)| {
        pushed[caller.as_ref()?.index()].filter(|frame| frame.old_code == step.code)
    };
    let frames: Vec<_> = steps.iter().zip(&callers).map(frame_of).collect();

    // By an old step, the first of those that now come before it.
    let mut lead_ins = FxHashMap::default();
    for from in 0..frames.len() {
        for link in [Link::Next, Link::Taken] {
            let Some(to) = steps[from].link(link) else { continue };
            // After `__iter__` has returned, the first instruction runs again, but not what comes before it.
            let reruns = steps[to.index()].position.start == 0 && pushed[from].is_none();
            if let Some(frame) = frames[to.index()].filter(|_| !reruns) {
                let first = *lead_ins.entry(to).or_insert_with(|| add_lead_in(frame, to, steps));
                steps[from].links[link as usize] = Some(first);
            }
        }
        if let Some((caller, frame)) = callers[from].and_then(|caller| Some(caller).zip(frames[caller.index()])) {
            let head = steps[caller.index()].position.start;
            lengthen_loop(&mut steps[from], frame.edits, head);
        }
    }
    for (step, frame) in steps.iter_mut().zip(frames) {
        if let Some(frame) = frame {
            frame.edits.apply(step);
            step.code = frame.code;
        }
    }
    Ok(())
}

/// Adds steps for the instructions that are new before an old step. Gives the first, or else the old one.
fn add_lead_in(frame: Frame, old: StepId, steps: &mut Vec<Step>) -> StepId {
    const NEXT: usize = Link::Next as usize;
    let (at, counts) = (steps[old.index()].position.start, steps[old.index()].counts);
    let (mut first, mut end) = (old, frame.edits.moved(at + 1) - 1);
    for &instruction in frame.edits.inserted_at(at).iter().rev() {
        let start = end - length(instruction);
        let mut step = Step::new(uops(instruction).into(), frame.code, Position { start, offset: start, end, line: 0 });
        step.links[NEXT] = Some(first);
        if instruction == TO_BOOL {
            // The epilogue function used to take the truth of any other result.
            steps.push(Step { uops: uops((Opcode::ToBool, 0)).into(), ..step.clone() });
            step.links[Link::Retry as usize] = Some(StepId(steps.len() as u32 - 1));
        }
        step.counts[NEXT] = counts.into_iter().fold(0, u32::saturating_add);
        // The frame now lets go of its iterable here, and no longer at the end of the loop.
        step.finalizes = instruction == POP && steps[old.index()].finalizes;
        (first, end) = (StepId(steps.len() as u32), start);
        steps.push(step);
    }
    first
}

/// An epilogue that ends its caller's loop has the length of that loop as its last operand.
fn lengthen_loop(step: &mut Step, edits: Edits, head: u32) {
    use Operand::Int;
    if let [uop @ Uop { opcode: Opcode::FinishOperator, .. }] = &*step.uops
        && let [_, _, Int(END_LOOP), Int(1), Int(length)] = uop.operands[..]
        && let Ok(length @ 1..) = u32::try_from(length)
    {
        let mut uop = uop.clone();
        uop.operands[4] = Int(1 + i64::from(edits.ahead(head + 1, length - 1)));
        step.uops = [uop].into();
    }
}
