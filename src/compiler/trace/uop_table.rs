//! One copy of each sequence of uops. Most steps have the same uops as some other, in their own recording or another.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{ALLOCATION_OVERHEAD, Uop, table_bytes};

#[derive(Debug, Default)]
pub struct UopTable {
    sequences: FxHashSet<Arc<[Uop]>>,
    sequence_bytes: usize,
}

impl UopTable {
    pub fn share(&mut self, mut uops: Vec<Uop>) -> Arc<[Uop]> {
        if let Some(shared) = self.sequences.get(&uops[..]) {
            return shared.clone();
        }
        if self.sequences.len() == self.sequences.capacity() {
            self.drop_unused();
        }
        uops.iter_mut().for_each(|uop| uop.operands.shrink_to_fit());
        let shared = Arc::<[Uop]>::from(uops);
        self.sequence_bytes += bytes_of(&shared);
        self.sequences.insert(shared.clone());
        shared
    }

    /// Frees the sequences that no step has.
    pub fn drop_unused(&mut self) {
        let unused = self.sequences.extract_if(|uops| Arc::strong_count(uops) == 1);
        self.sequence_bytes -= unused.map(|uops| bytes_of(&uops)).sum::<usize>();
        // The spare room keeps `share` from doing this again soon.
        let count = self.sequences.len();
        self.sequences.shrink_to(count + count / 2);
        self.sequences.reserve(count / 2);
    }

    /// An estimate of the memory in use.
    pub fn bytes(&self) -> usize {
        self.sequence_bytes + table_bytes::<Arc<[Uop]>>(self.sequences.capacity())
    }
}

fn bytes_of(uops: &[Uop]) -> usize {
    let spilled = uops.iter().filter(|uop| uop.operands.spilled());
    let operands: usize =
        spilled.map(|uop| ALLOCATION_OVERHEAD + size_of_val(&uop.operands[0]) * uop.operands.capacity()).sum();
    ALLOCATION_OVERHEAD + 2 * size_of::<usize>() + size_of_val(uops) + operands
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::uops::Opcode;

    fn uops(oparg: u32) -> Vec<Uop> {
        vec![Uop { opcode: Opcode::LoadFast, oparg, operands: Default::default() }]
    }

    #[test]
    fn equal_sequences_are_one() {
        let mut table = UopTable::default();
        let [first, other, same] = [1, 2, 1].map(|oparg| table.share(uops(oparg)));
        assert!(Arc::ptr_eq(&first, &same));
        assert_eq!(*other, *uops(2));
    }

    #[test]
    fn unused_sequences_do_not_pile_up() {
        let mut table = UopTable::default();
        let kept = table.share(uops(0));
        (1..10_000).for_each(|oparg| drop(table.share(uops(oparg))));
        assert!(table.bytes() < 4096);
        assert!(Arc::ptr_eq(&kept, &table.share(uops(0))));
        drop(kept);
        table.drop_unused();
        assert_eq!(table.bytes(), 0);
    }
}
