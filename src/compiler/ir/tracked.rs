//! Which locals of the outermost frame are values of the region.

use super::{SlotIndex, SlotSource};

/// The locals that the snapshots of the outermost frame list. The others always hold their own references in the
/// frame, where compiled code reads and writes them. By default there are no others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tracked {
    /// In ascending order, and empty if every local is tracked.
    locals: Vec<u32>,
    untracked: u32,
}

impl Tracked {
    /// Only `locals`, of a frame that has `count`.
    pub fn only(mut locals: Vec<u32>, count: u32) -> Tracked {
        locals.sort_unstable();
        Tracked { untracked: count - locals.len() as u32, locals }
    }

    /// How many locals are left in the frame.
    pub fn untracked(&self) -> usize {
        self.untracked as usize
    }

    pub fn is_all(&self) -> bool {
        self.untracked == 0
    }

    /// A local's rank among those that are tracked.
    pub fn rank(&self, local: usize) -> Option<usize> {
        if self.is_all() { Some(local) } else { self.locals.binary_search(&(local as u32)).ok() }
    }

    /// The slot of the real frame for a rank. The stack's ranks follow those of the tracked locals.
    pub fn slot(&self, rank: usize) -> SlotIndex {
        self.locals.get(rank).map_or(rank + self.untracked(), |&local| local as usize) as SlotIndex
    }

    /// The slots of a snapshot's outermost frame, with the untracked locals in their places.
    pub fn spread(&self, listed: &[SlotSource]) -> Vec<SlotSource> {
        let mut all = vec![SlotSource::Original; listed.len() + self.untracked()];
        all[0] = listed[0];
        listed[1..].iter().enumerate().for_each(|(rank, &source)| all[1 + self.slot(rank) as usize] = source);
        all
    }

    pub fn is_untracked(&self, slot: SlotIndex) -> bool {
        usize::try_from(slot).is_ok_and(|slot| slot < self.locals.len() + self.untracked() && self.rank(slot).is_none())
    }
}
