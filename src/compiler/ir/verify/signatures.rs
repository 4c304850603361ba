//! The arguments, result and exit that each kind of instruction has.

use smallvec::{SmallVec, smallvec};

use super::{Checked, require};
use crate::compiler::ir::{Inst, Kind, Region, Release, Value};
use crate::uops::Ty::{self, Bool, Int, Object};

/// `None` stands for an object or a word, such as an address to load through.
type Params = SmallVec<[Option<Ty>; 8]>;

pub(super) fn check(inst: &Inst, region: &Region) -> Checked {
    let found: SmallVec<[Ty; 8]> = inst.args.iter().map(|&arg| region[arg].ty).collect();
    let (params, result) = signature(inst.kind, &found);
    require(found.len() == params.len(), || format!("{} arguments where {} belong", found.len(), params.len()))?;
    for (index, (&found, expected)) in found.iter().zip(params).enumerate() {
        let fits = expected.map_or(matches!(found, Object | Int), |expected| found == expected);
        require(fits, || format!("argument {index} is {found:?}, not {:?}", expected.unwrap_or(Object)))?;
    }
    let produced = inst.result.map(|value| region[value].ty);
    // A result may be ignored, unless it is a reference that someone has to give up.
    let ignored = produced.is_none() && result != Some(Object);
    require(produced == result || ignored, || format!("the result is {produced:?}, not {result:?}"))?;
    let tells_failure = |result: Value| region[result].nullable || region[result].ty == Int;
    match inst.exit {
        None if matches!(inst.kind, Kind::Call(_)) && inst.result.is_some_and(tells_failure) => Ok(()),
        None => require(!needs_exit(inst.kind), || "it needs an exit".to_owned()),
        Some(_) => require(needs_exit(inst.kind) || may_exit(inst.kind), || "it cannot take its exit".to_owned()),
    }
}

fn needs_exit(kind: Kind) -> bool {
    match kind {
        Kind::Guard(_)
        | Kind::RunFrame(_)
        | Kind::Recurse(_)
        | Kind::CallInFrame
        | Kind::Resume
        | Kind::HandleEvents => true,
        Kind::Call(helper) => helper.info().effects.raises,
        Kind::CloseSlot(_, release) | Kind::Drop(release) | Kind::Decref(release) => release == Release::Exit,
        _ => false,
    }
}

fn may_exit(kind: Kind) -> bool {
    matches!(kind, Kind::Load(_) | Kind::Call(_) | Kind::Drop(_))
}

/// `found` settles the kinds that take several types or numbers of arguments.
fn signature(kind: Kind, found: &[Ty]) -> (Params, Option<Ty>) {
    let of = |types: &[Ty]| types.iter().copied().map(Some).collect::<Params>();
    let location = |rest: &[Ty]| [None, None, Some(Int)].into_iter().chain(of(rest)).collect::<Params>();
    match kind {
        Kind::Nop | Kind::HandleEvents => (of(&[]), None),
        Kind::Op(op) => (of(op.info().params), Some(op.info().result)),
        Kind::Succeeds(op) => (of(op.info().params), Some(Bool)),
        Kind::Guard(_) => (of(&[Bool]), None),
        Kind::Constant(_) => (of(&[]), Some(Object)),
        Kind::Same => (of(&[Object, Object]), Some(Bool)),
        Kind::HasClass(_) | Kind::IsCompact => (of(&[Object]), Some(Bool)),
        Kind::ClassOf => (of(&[Object]), Some(Object)),
        Kind::Address | Kind::UnboxWide => (of(&[Object]), Some(Int)),
        Kind::LoadSlot(_) if found.len() > 1 => (of(&[Int, Object]), Some(Object)),
        Kind::StoreSlot(_) => (smallvec![Some(Int), None], None),
        Kind::StoreSlotNumber(_, number) => (of(&[Int, number.ty()]), Some(Int)),
        Kind::Resume => (of(&[Object, Object]), Some(Object)),
        Kind::Immortal | Kind::LoadSlot(_) => (of(&[Int]), Some(Object)),
        Kind::Choose => {
            let ty = found.get(1).copied().unwrap_or(Object);
            (of(&[Bool, ty, ty]), Some(ty))
        }
        Kind::Box(number) if found.len() > 2 => (of(&[number.ty(), Object, Object]), Some(Object)),
        Kind::Box(number) if found.len() > 1 => (of(&[number.ty(), Object]), Some(Object)),
        Kind::Box(number) => (of(&[number.ty()]), Some(Object)),
        Kind::BoxBool => (of(&[Bool]), Some(Object)),
        Kind::Unbox(number) => (of(&[Object]), Some(number.ty())),
        Kind::Load(field) => (location(&[]), Some(field.info().storage.ty())),
        Kind::Store(field) => match field.info().storage.ty() {
            Object if found.len() > 4 => (location(&[Object, Object]), Some(Object)),
            ty => (location(&[ty]), None),
        },
        Kind::StoreNumber(_, number) => (location(&[number.ty(), Object]), Some(Object)),
        Kind::Call(helper) => {
            let count = helper.sequence_start().map_or(helper.info().params.len(), |start| start.max(found.len()));
            ((0..count).map(|index| Some(helper.param(index).ty)).collect(), helper.info().returns.ty())
        }
        Kind::SlotBits(_) => (of(&[Int]), Some(Int)),
        Kind::CloseSlot(..) => (of(&[Int, Int]), None),
        Kind::Shadow(_) => (of(&[Int, Object]), None),
        Kind::SetPosition(..) | Kind::PopFrame(_) => (of(&[Int]), None),
        Kind::PushFrame(_) => (of(&[Int, Object, Object]), Some(Int)),
        Kind::CanPop => (of(&[Int]), Some(Bool)),
        Kind::StackRef => (of(&[Bool, Object]), Some(Int)),
        Kind::RunFrame(_) => {
            let mut params: Params = smallvec![None; found.len().max(2)];
            params[0] = Some(Int);
            (params, Some(Object))
        }
        Kind::Recurse(_) => (smallvec![None; found.len().max(1)], Some(Object)),
        Kind::CallInFrame => (smallvec![None; found.len().max(3)], Some(Object)),
        Kind::IsValid
        | Kind::NoEvents
        | Kind::CountPass
        | Kind::HasStackRoom
        | Kind::StressCheck
        | Kind::ResetFloatStatus => (of(&[]), Some(Bool)),
        Kind::CountInstruction => (of(&[]), None),
        Kind::RecursionRemaining | Kind::SecondResult => (of(&[]), Some(Int)),
        Kind::Holds(strong) => (smallvec![Some(Object); found.len().max(strong as usize)], None),
        Kind::Drop(_) | Kind::Incref | Kind::Decref(_) => (of(&[Object]), None),
    }
}
