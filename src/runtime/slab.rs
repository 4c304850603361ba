//! Small records that compiled code reads on its way, kept side by side.
//!
//! A real program has hundreds of regions, which each run briefly. With its record anywhere on the heap, every run would
//! start with a miss in the cache and in the TLB.

use std::cell::RefCell;
use std::ops::Deref;

const CHUNK_BYTES: usize = 4096;

/// Its memory is used again, but never freed.
#[derive(Debug)]
pub struct Slab<T: 'static> {
    spare: RefCell<Vec<&'static T>>,
}

/// A record that stays at its address, and goes back to its slab when dropped.
#[derive(Debug)]
pub struct Record<T: 'static> {
    value: &'static T,
    slab: &'static Slab<T>,
}

impl<T> Slab<T> {
    pub(super) const fn empty() -> Slab<T> {
        Slab { spare: RefCell::new(Vec::new()) }
    }

    /// The record is as its last user left it, or else as `new` makes it.
    pub fn take(&'static self, new: impl FnMut() -> T) -> Record<T> {
        let mut spare = self.spare.borrow_mut();
        if spare.is_empty() {
            let chunk: Vec<T> = std::iter::repeat_with(new).take(CHUNK_BYTES / size_of::<T>().max(8)).collect();
            spare.extend(chunk.leak().iter().rev());
        }
        Record { value: spare.pop().expect("a chunk has records"), slab: self }
    }
}

impl<T> Deref for Record<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.value
    }
}

impl<T> Drop for Record<T> {
    fn drop(&mut self) {
        self.slab.spare.borrow_mut().push(self.value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_lie_side_by_side_and_are_used_again() {
        let slab: &Slab<u64> = Box::leak(Box::new(Slab::empty()));
        let address = |record: &Record<u64>| std::ptr::from_ref::<u64>(record) as usize;
        let [first, second] = [(); 2].map(|()| slab.take(|| 0));
        let start = address(&first);
        drop(first);
        assert_eq!([address(&second), address(&slab.take(|| 0))], [start + 8, start]);
    }
}
