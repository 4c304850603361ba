//! Straightens control flow: a branch to a bare exit becomes a guard, and chains of blocks merge.

use crate::compiler::ir::{BlockId, Edge, Inst, Kind, Origin, Region, Renaming, Terminator};

pub fn straighten(region: &mut Region) -> bool {
    let mut changed = skip_empty_blocks(region);
    let order = region.block_order();
    let mut entries = vec![0_u32; region.blocks.len()];
    entries[BlockId::ENTRY.index()] = 1;
    order.iter().flat_map(|&block| region[block].end.edges()).for_each(|edge| entries[edge.target.index()] += 1);

    let mut renaming = Renaming::new(region);
    for &block in &order {
        while entries[block.index()] > 0
            && (make_guard(region, block) || absorb(region, block, &mut entries, &mut renaming))
        {
            changed = true;
        }
    }
    renaming.apply(region);

    let mut reachable = vec![false; region.blocks.len()];
    region.block_order().iter().for_each(|block| reachable[block.index()] = true);
    for (block, _) in region.blocks.iter_mut().zip(reachable).filter(|(_, reachable)| !reachable) {
        block.params.clear();
        block.insts.clear();
        block.end = Terminator::Unreachable;
    }
    changed
}

/// Points edges past the blocks that only jump on.
fn skip_empty_blocks(region: &mut Region) -> bool {
    let mut changed = false;
    for block in region.block_order().into_iter().rev() {
        for side in 0..region[block].end.edges().len() {
            let passed = &region[region[block].end.edges()[side].target];
            if let Terminator::Jump(onward) = &passed.end
                && passed.insts.is_empty()
                && passed.params.is_empty()
                && *onward != region[block].end.edges()[side]
            {
                region[block].end.edges_mut()[side] = onward.clone();
                changed = true;
            }
        }
    }
    changed
}

fn make_guard(region: &mut Region, block: BlockId) -> bool {
    let Terminator::Branch(condition, edges) = &region[block].end else { return false };
    let bare_exit = |edge: &Edge| {
        let target = &region[edge.target];
        target.end.exit().filter(|_| target.insts.is_empty() && target.params.is_empty())
    };
    let Some((side, exit)) = [1, 0].into_iter().find_map(|side| Some((side, bare_exit(&edges[side])?))) else {
        return false;
    };
    let step = region[exit].step;
    let last = region[block].insts.last().map(|inst| inst.origin).filter(|origin| origin.step == step);
    let guard = Inst::new(Kind::Guard(side == 1), &[*condition], last.unwrap_or(Origin { step, uop: 0 }));
    region[block].end = Terminator::Jump(edges[1 - side].clone());
    region[block].insts.push(Inst { exit: Some(exit), ..guard });
    true
}

/// Appends the block that this one jumps to, if nothing else leads there.
fn absorb(region: &mut Region, block: BlockId, entries: &mut [u32], renaming: &mut Renaming) -> bool {
    let Terminator::Jump(edge) = region[block].end.clone() else { return false };
    if entries[edge.target.index()] != 1 || edge.target == block {
        return false;
    }
    entries[edge.target.index()] = 0;
    let next = &mut region[edge.target];
    for (&param, &arg) in next.params.iter().zip(&edge.args) {
        renaming.replace(param, arg);
    }
    let (insts, end) = (std::mem::take(&mut next.insts), std::mem::replace(&mut next.end, Terminator::Unreachable));
    region[block].insts.extend(insts);
    region[block].end = end;
    true
}
