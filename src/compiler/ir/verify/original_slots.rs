//! An exit leaves a slot alone only if, on every path, the slot still holds its own reference.

use std::collections::BTreeSet;

use super::{Checked, Subject, require};
use crate::compiler::ir::{Def, Dying, ExitId, Inst, Kind, SlotIndex, SlotSource};
use crate::layout::Key;

/// The tracked slots of the entry frame that some path has closed or shadowed.
type Touched = BTreeSet<SlotIndex>;

pub(super) fn check(subject: &Subject) -> Checked {
    let region = subject.region;
    for (&block, mut touched) in subject.order.iter().zip(touched_on_entry(subject)) {
        for inst in &region[block].insts {
            touched.extend(touches(inst, subject));
            if let Some(exit) = inst.exit {
                check_exit(exit, &touched, subject).map_err(|problem| subject.at_inst(block, inst, problem))?;
            }
        }
        if let Some(exit) = region[block].end.exit() {
            check_exit(exit, &touched, subject).map_err(|problem| subject.at_end(block, problem))?;
        }
    }
    Ok(())
}

fn touches(inst: &Inst, subject: &Subject) -> Option<SlotIndex> {
    match inst.kind {
        Kind::CloseSlot(index, _) | Kind::Shadow(index) if subject.region[inst.args[0]].def == Def::Frame => {
            Some(index).filter(|&index| !subject.region.tracked.is_untracked(index))
        }
        _ => None,
    }
}

/// For each block, in the subject's order.
fn touched_on_entry(subject: &Subject) -> Vec<Touched> {
    let region = subject.region;
    let mut entries = vec![Touched::new(); region.blocks.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &subject.order {
            let mut touched = entries[block.index()].clone();
            touched.extend(region[block].insts.iter().filter_map(|inst| touches(inst, subject)));
            for edge in region[block].end.edges() {
                touched.iter().for_each(|&slot| changed |= entries[edge.target.index()].insert(slot));
            }
        }
    }
    subject.order.iter().map(|block| std::mem::take(&mut entries[block.index()])).collect()
}

fn check_exit(id: ExitId, touched: &Touched, subject: &Subject) -> Checked {
    let region = subject.region;
    let exit = &region[id];
    let function = subject.trace.layout().frame_slot(Key::_PyInterpreterFrame_f_funcobj);
    let Some(root) = region[exit.snapshot].frames.first() else { return Ok(()) };
    let indices = std::iter::once(function).chain((0..).map(|rank| region.tracked.slot(rank)));
    for (index, _) in indices.zip(&root.slots).filter(|(_, slot)| **slot == SlotSource::Original) {
        let problem = |what: &str| format!("exit e{} leaves slot {index} as it is, but {what}", id.0);
        require(!touched.contains(&index), || problem("a path has closed or shadowed it"))?;
        let closes = |dying: &Dying| matches!(*dying, Dying::Slot { frame, index: slot, .. } if slot == index && Some(frame) == root.pointer);
        require(!exit.dying.iter().any(closes), || problem("also gives up its reference"))?;
    }
    Ok(())
}
