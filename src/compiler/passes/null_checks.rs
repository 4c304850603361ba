//! Fuses a load with the guard that its result is not null, after which no count need test for null.

use crate::compiler::ir::{Def, Kind, Region};

pub fn fuse(region: &mut Region) -> bool {
    let mut changed = false;
    for block in region.block_order() {
        for at in 2..region[block].insts.len() {
            let [load, test, guard] = &region[block].insts[at - 2..=at] else { continue };
            let (Some(loaded), Some(exit)) = (load.result, guard.exit) else { continue };
            let is_check =
                matches!((load.kind, test.kind, guard.kind), (Kind::Load(_), Kind::Same, Kind::Guard(false)))
                    && load.exit.is_none()
                    && test.result == Some(guard.args[0])
                    && test.args[0] == loaded
                    && region[test.args[1]].def == Def::Null;
            if !is_check {
                continue;
            }
            let mut exit_needs_it = false;
            region.for_each_exit_use(exit, |value| exit_needs_it |= value == loaded || Some(value) == test.result);
            if !exit_needs_it {
                region[block].insts[at - 2].exit = Some(exit);
                region[block].insts[at].erase();
                region[loaded].nullable = false;
                changed = true;
            }
        }
    }
    changed
}
