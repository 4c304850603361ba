//! Removes instructions and block parameters whose values nothing needs.

use smallvec::SmallVec;

use crate::compiler::ir::{ExitId, Inst, Kind, Region, Value};

fn is_needed(inst: &Inst) -> bool {
    inst.exit.is_some() || !inst.kind.is_removable()
}

pub fn remove(region: &mut Region) -> bool {
    let order = region.block_order();
    let mut inputs: Vec<SmallVec<[Value; 4]>> = vec![SmallVec::new(); region.values.len()];
    let mut wanted = Vec::new();
    let mut seen_snapshots = vec![false; region.snapshots.len()];
    let mut want_exit = |exit: ExitId, wanted: &mut Vec<Value>| {
        let exit = &region[exit];
        wanted.extend(exit.dying.iter().map(|dying| dying.value()));
        if !std::mem::replace(&mut seen_snapshots[exit.snapshot.0 as usize], true) {
            region[exit.snapshot].for_each_value(|value| wanted.push(value));
        }
    };
    for block in order.iter().map(|&block| &region[block]) {
        for inst in &block.insts {
            match inst.result {
                _ if is_needed(inst) => wanted.extend(&inst.args),
                Some(result) => inputs[result.index()].clone_from(&inst.args),
                None => {}
            }
            inst.exit.into_iter().for_each(|exit| want_exit(exit, &mut wanted));
        }
        for edge in block.end.edges() {
            region[edge.target].params.iter().zip(&edge.args).for_each(|(param, &arg)| inputs[param.index()].push(arg));
        }
        wanted.extend(block.end.operand());
        block.end.exit().into_iter().for_each(|exit| want_exit(exit, &mut wanted));
    }

    let mut live = vec![false; region.values.len()];
    while let Some(value) = wanted.pop() {
        if !std::mem::replace(&mut live[value.index()], true) {
            wanted.extend(&inputs[value.index()]);
        }
    }
    let mut changed = region.retain_params(|param| live[param.index()]);
    for block in order {
        let insts = &mut region[block].insts;
        let before = insts.len();
        insts
            .retain(|inst| inst.kind != Kind::Nop && (is_needed(inst) || inst.result.is_some_and(|r| live[r.index()])));
        changed |= insts.len() < before;
    }
    changed
}
