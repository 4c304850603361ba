//! A snapshot says all that the interpreter needs, in a form that the exit routine can build.

use super::{Checked, Subject, require};
use crate::compiler::ir::{Def, FrameSnapshot, Snapshot, Value, Virtual};
use crate::uops::Ty;

pub(super) fn check(snapshot: &Snapshot, subject: &Subject) -> Checked {
    match (snapshot.frames.first(), snapshot.result) {
        (Some(root), None) => {
            let is_entry = root.pointer.is_some_and(|pointer| subject.region[pointer].def == Def::Frame);
            let is_root = is_entry && root.code == subject.trace.steps()[0].code;
            require(is_root, || "the first frame is not the one that the region was entered in".to_owned())?;
        }
        (None, Some(result)) => described(result, snapshot, subject)?,
        (None, None) => return Err("the snapshot has no frames".to_owned()),
        (Some(_), Some(_)) => return Err("the snapshot has both frames and a result".to_owned()),
    }
    for (depth, frame) in snapshot.frames.iter().enumerate() {
        let untracked = if depth == 0 { subject.region.tracked.untracked() } else { 0 };
        check_frame(frame, untracked, snapshot, subject).map_err(|problem| format!("frame {depth}: {problem}"))?;
    }
    for (index, (value, object)) in snapshot.virtuals.iter().enumerate() {
        let first = snapshot.virtuals[..index].iter().all(|(other, _)| other != value);
        require(first, || format!("v{} is described twice", value.0))?;
        check_virtual(object, snapshot, subject).map_err(|problem| format!("virtual v{}: {problem}", value.0))?;
    }
    Ok(())
}

/// Checks that the snapshot says how to build the value, if it is virtual.
pub(super) fn described(value: Value, snapshot: &Snapshot, subject: &Subject) -> Checked {
    let known = subject.region[value].def != Def::Virtual || snapshot.virtuals.iter().any(|entry| entry.0 == value);
    require(known, || format!("v{} is virtual, but the snapshot does not describe it", value.0))
}

fn check_frame(frame: &FrameSnapshot, untracked: usize, snapshot: &Snapshot, subject: &Subject) -> Checked {
    let region = subject.region;
    let code = subject.trace.constants().code(frame.code).ok_or("its code is not a code object")?;
    let stack_start = 1 + code.locals as usize;
    let count = frame.slots.len() + untracked;
    require(count >= stack_start, || format!("{count} slots cannot hold a function and {} locals", code.locals))?;
    require(count <= code.frame_size as usize, || format!("{count} slots overflow a frame of {}", code.frame_size))?;
    require(frame.pointer.is_none_or(|pointer| region[pointer].ty == Ty::Int), || "bad frame pointer".to_owned())?;
    for (index, slot) in frame.slots.iter().enumerate() {
        let written = slot.written().is_some();
        require(written || frame.pointer.is_some() || frame.in_generator, || {
            format!("slot {index} of a virtual frame is not written")
        })?;
        let Some(value) = slot.value() else { continue };
        let is_condition = |condition: Value| region[condition].ty == Ty::Bool && region[value].ty == Ty::Object;
        require(slot.borrowed().is_none_or(is_condition), || format!("slot {index} cannot be borrowed like that"))?;
        let ty = region[value].ty;
        let fits = ty == Ty::Object || ty == Ty::Int && written && index + untracked >= stack_start;
        require(fits, || format!("slot {index} cannot hold {}, which is {ty:?}", subject.name(value)))?;
        described(value, snapshot, subject)?;
    }
    Ok(())
}

fn check_virtual(object: &Virtual, snapshot: &Snapshot, subject: &Subject) -> Checked {
    let typed = |value: Value, expected: Ty| {
        let found = subject.region[value].ty;
        require(found == expected, || format!("{} is {found:?}, not {expected:?}", subject.name(value)))?;
        described(value, snapshot, subject)
    };
    match object {
        Virtual::Number { number, raw, object } => {
            typed(*raw, number.ty())?;
            object.map_or(Ok(()), |object| typed(object, Ty::Object))
        }
        Virtual::Object { helper, args, stores } => {
            require(helper.info().effects.allocates, || format!("`{}` does not allocate", helper.name()))?;
            let complete =
                helper.sequence_start().map_or(args.len() == helper.info().params.len(), |n| args.len() >= n);
            require(complete, || format!("`{}` cannot take {} arguments", helper.name(), args.len()))?;
            args.iter().enumerate().try_for_each(|(index, &arg)| typed(arg, helper.param(index).ty))?;
            stores.iter().try_for_each(|&(field, _, value)| typed(value, field.info().storage.ty()))
        }
    }
}
