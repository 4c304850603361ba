//! Computes what became constant after the analysis, when parameters went.

use smallvec::SmallVec;

use crate::compiler::ir::{Def, Inst, Kind, Region, Renaming, Terminator, Value};
use crate::uops::rounding::is_same_in_every_mode;
use crate::uops::{Ty, ops};

pub fn fold(region: &mut Region) -> bool {
    let mut renaming = Renaming::new(region);
    let mut changed = false;
    for block in region.block_order() {
        let mut insts = std::mem::take(&mut region[block].insts);
        for inst in &mut insts {
            inst.args.iter_mut().for_each(|arg| *arg = renaming.of(*arg));
            if let Kind::Guard(expected) = inst.kind {
                if region.bits(inst.args[0]) == Some(expected.into()) {
                    inst.erase();
                    changed = true;
                }
            } else if let Some((result, value)) = inst.result.zip(simplified(region, inst)) {
                renaming.replace(result, value);
                inst.erase();
            }
        }
        region[block].insts = insts;
        if let Terminator::Branch(condition, edges) = &region[block].end
            && let Some(bits) = region.bits(renaming.of(*condition))
        {
            region[block].end = Terminator::Jump(edges[usize::from(bits == 0)].clone());
            changed = true;
        }
    }
    renaming.apply(region) || changed
}

fn simplified(region: &mut Region, inst: &Inst) -> Option<Value> {
    let constants = || inst.args.iter().map(|&arg| region.bits(arg)).collect::<Option<SmallVec<[u64; 3]>>>();
    let (ty, bits) = match inst.kind {
        Kind::Op(op) => {
            let bits = constants().filter(|bits| is_same_in_every_mode(op, bits))?;
            (op.info().result, ops::evaluate(op, &bits)?)
        }
        Kind::Succeeds(op) => (Ty::Bool, ops::evaluate(op, &constants()?).is_some().into()),
        Kind::Same if inst.args[0] == inst.args[1] => (Ty::Bool, 1),
        Kind::Same if !inst.args.iter().any(|&arg| region.is_computed(arg)) => (Ty::Bool, 0),
        Kind::Choose => return Some(inst.args[if region.bits(inst.args[0])? != 0 { 1 } else { 2 }]),
        _ => return None,
    };
    Some(region.fixed(ty, Def::Bits(bits)))
}
