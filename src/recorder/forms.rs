//! Which forms the recorder tries for an instruction that has met other operands before, and in which order.
//!
//! Each special form is a step to compile, and each that is found late costs a new version of the region. A class from
//! a large family is seldom the last that its site will see. So such a site goes on at once to the forms that serve
//! any class.

use smallvec::SmallVec;

use super::LiveRecording;
use super::evaluator::Observation;
use crate::compiler::trace::{Content, Operand, StepId, Uop};
use crate::cpython::bytecode::Decoded;
use crate::cpython::{Class, Frame, Obj, StackRef};
use crate::layout::Key;
use crate::policy::inlining::{LARGE_FAMILY, MAX_FAMILY_CALLEES, MAX_SPECIAL_FORMS};
use crate::runtime::hidden::{epilogue_function, step_function};
use crate::uops::{Expansion, Known, Rank};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Preference {
    Special,
    /// The fallbacks that run no foreign code come before the special forms.
    Shared,
    /// Only the fallbacks are tried.
    Fallback,
    /// There is room for only the most general of them.
    General,
}

impl Preference {
    /// For an instruction of the current frame that has the steps `earlier`, none of which fits.
    pub fn at(live: &LiveRecording, frame: Frame, instruction: &Decoded, earlier: &[StepId]) -> Preference {
        let Some(&last) = earlier.last() else { return Preference::Special };
        let operand = |depth: u32| frame.peek(depth as usize).and_then(StackRef::object);
        let is_call = instruction.is(Key::op_CALL);
        let callable = operand(instruction.oparg + 1).filter(|_| is_call);
        // Some epilogues of hidden frames have no general form.
        let is_own = |callable| [epilogue_function, step_function].iter().any(|own| own(frame.gil()) == Some(callable));
        if frame.code().is_hidden() && callable.is_some_and(is_own) {
            return Preference::Special;
        }
        if earlier.len() >= 2 * MAX_SPECIAL_FORMS - 2 {
            return Preference::General;
        }
        if earlier.len() >= MAX_SPECIAL_FORMS || live.is_last_special_form(last) {
            return Preference::Fallback;
        }
        if callable.is_some_and(|callable| callable.is_a(Known::Function)) {
            let is_from_family = |receiver: Obj| receiver.class().lineage().any(heads_large_family);
            let is_full = earlier.len() >= MAX_FAMILY_CALLEES && operand(instruction.oparg).is_some_and(is_from_family);
            return if is_full { Preference::Fallback } else { Preference::Special };
        }
        let subject = match () {
            () if is_call => instruction.oparg.checked_sub(1).and_then(operand),
            () if instruction.is_any(&ABOUT_TOP) => operand(0),
            () => None,
        };
        let class = subject.map(|subject| subject.downcast().unwrap_or(subject.class()));
        if class.is_some_and(|class| is_new_relative(live, class, earlier)) {
            Preference::Shared
        } else {
            Preference::Special
        }
    }

    pub fn arrange(self, expansions: &[Expansion]) -> impl Iterator<Item = &Expansion> {
        let is_fallback = |expansion: &&Expansion| expansion.rank == Rank::Fallback;
        let is_foreign = |expansion: &&Expansion| expansion.uops.iter().any(|uop| uop.0.info().effects.foreign);
        let comes_first = move |expansion: &&Expansion| match self {
            Preference::Special | Preference::Fallback => false,
            Preference::Shared => is_fallback(expansion) && !is_foreign(expansion),
            Preference::General => is_fallback(expansion) && is_foreign(expansion),
        };
        let may_be_special = matches!(self, Preference::Special | Preference::Shared);
        let others =
            move |expansion: &&Expansion| !comes_first(expansion) && (may_be_special || is_fallback(expansion));
        let first = if self == Preference::Special { &[] } else { expansions };
        first.iter().filter(comes_first).chain(expansions.iter().filter(others))
    }
}

/// Whether `new`, whose operands are these observations, differs from `old` only in unboxing more ints to 64 bits. It then
/// takes the other's place. Where ints of both sizes come, as in arithmetic on 32 bits, which is next cannot be predicted.
pub(super) fn only_widens(old: &[Uop], new: &[Uop], observations: &[(usize, Observation)]) -> bool {
    let shape = |uop: &Uop| (uop.opcode, uop.oparg, uop.operands.len());
    let [before, after] = [old, new].map(|uops| uops.iter().flat_map(|uop| &uop.operands));
    old.iter().map(shape).eq(new.iter().map(shape))
        && before.zip(after).zip(observations).all(|((a, b), (_, seen))| a == b || matches!(seen, Observation::Wide))
}

/// The instructions whose forms go by the class of the top of the stack.
const ABOUT_TOP: [Key; 4] = [Key::op_LOAD_ATTR, Key::op_STORE_ATTR, Key::op_LOAD_SUPER_ATTR, Key::op_TO_BOOL];

/// Whether none of the steps is for this class, but one is for another of a large family that it belongs to.
fn is_new_relative(live: &LiveRecording, class: Class, steps: &[StepId]) -> bool {
    let recording = live.recording();
    let as_class = |operand: &Operand| match *operand {
        Operand::Const(id) if matches!(recording.constants[id].content, Content::Class { .. }) && live.is_valid() => {
            // SAFETY: the constants of a valid recording are alive.
            unsafe { Obj::at(recording.constants[id].address) }.downcast::<Class>()
        }
        _ => None,
    };
    let uops = steps.iter().flat_map(|&step| recording.step(step).uops.iter());
    let seen: SmallVec<[Class; 8]> = uops.flat_map(|uop| uop.operands.iter().filter_map(as_class)).collect();
    let is_relative =
        |other: &Class| class.lineage().find(|&base| other.is_subclass_of(base)).is_some_and(heads_large_family);
    !seen.contains(&class) && seen.iter().any(is_relative)
}

fn heads_large_family(class: Class) -> bool {
    let mut family = SmallVec::<[Class; LARGE_FAMILY]>::from_slice(&[class]);
    let mut next = 0;
    while next < family.len() && family.len() < LARGE_FAMILY {
        let room = LARGE_FAMILY - family.len();
        family.extend(family[next].subclasses().take(room));
        next += 1;
    }
    family.len() >= LARGE_FAMILY
}
