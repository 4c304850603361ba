//! Room for machine code, in pages that are never writable and executable at once.
//!
//! Pages keep their protection when they become free, so the kernel sees few mappings, and a child shares with its parent
//! all that it does not write to.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;

/// How much address space is mapped at a time.
const CHUNK: usize = 1 << 20;
/// Packed functions start at a cache line.
pub const ALIGNMENT: usize = 64;

/// Whether a function shares its first and last pages with others.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    shares_pages: bool,
}

impl Packing {
    pub const OWN_PAGES: Packing = Packing { shares_pages: false };

    /// # Safety
    ///
    /// A function's neighbours cannot run while it is written. So until the room is executable or has been dropped, no
    /// thread may run or write any function that was packed.
    pub unsafe fn shared_pages() -> Packing {
        Packing { shares_pages: true }
    }
}

/// The room that no function has.
#[derive(Default)]
struct Pool {
    chunks: Vec<MmapMut>,
    /// From the start of each free run to its end. Runs do not touch.
    free: BTreeMap<usize, usize>,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { chunks: Vec::new(), free: BTreeMap::new() });

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn pages_around(range: &Range<usize>) -> Range<usize> {
    range.start / page_size() * page_size()..range.end.next_multiple_of(page_size())
}

impl Pool {
    /// Also says whether other functions are in its pages.
    fn take(&mut self, size: usize, alignment: usize) -> io::Result<(Range<usize>, bool)> {
        let size = size.max(1).next_multiple_of(alignment);
        let run = match self.free.iter().find(|(start, end)| start.next_multiple_of(alignment) + size <= **end) {
            Some((&start, &end)) => start..end,
            None => {
                let mut chunk = MmapMut::map_anon(size.next_multiple_of(CHUNK))?;
                let Range { start, end } = chunk.as_mut_ptr_range();
                self.chunks.push(chunk);
                self.give_back(start as usize..end as usize)
            }
        };
        let start = run.start.next_multiple_of(alignment);
        self.free.remove(&run.start);
        self.free.extend([(run.start, start), (start + size, run.end)].into_iter().filter(|(start, end)| start < end));
        let pages = pages_around(&(start..start + size));
        Ok((start..start + size, pages.start < run.start || pages.end > run.end))
    }

    /// Gives the free run that it has become a part of.
    fn give_back(&mut self, range: Range<usize>) -> Range<usize> {
        let end = self.free.remove(&range.end).unwrap_or(range.end);
        let before = self.free.range(..range.start).next_back().filter(|(_, end)| **end == range.start);
        let start = before.map_or(range.start, |(&start, _)| start);
        self.free.insert(start, end);
        start..end
    }
}

/// The room for one function. It starts out writable, and goes back to the pool when dropped.
#[derive(Debug)]
pub struct Room {
    range: Range<usize>,
    is_writable: bool,
    has_neighbours: bool,
}

impl Room {
    pub fn new(size: usize, packing: Packing) -> io::Result<Room> {
        let (range, has_neighbours) = pool().take(size, if packing.shares_pages { ALIGNMENT } else { page_size() })?;
        let mut room = Room { range, is_writable: false, has_neighbours };
        // A program can forbid new code at any time, and the neighbours must be able to run again.
        if has_neighbours && !may_make_code() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        room.protect(libc::PROT_READ | libc::PROT_WRITE)?;
        room.is_writable = true;
        Ok(room)
    }

    pub fn addresses(&self) -> Range<usize> {
        self.range.clone()
    }

    /// `None` once it is executable.
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        // SAFETY: the range is mapped, writable and ours alone.
        self.is_writable
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.range.start as *mut u8, self.range.len()) })
    }

    fn protect(&self, protection: libc::c_int) -> io::Result<()> {
        let pages = pages_around(&self.range);
        // SAFETY: the pages hold nothing else but neighbours, which stay readable and are not running.
        let status = unsafe { libc::mprotect(pages.start as *mut libc::c_void, pages.len(), protection) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// It can then no longer be written.
    pub fn make_executable(&mut self) -> io::Result<()> {
        unsafe extern "C" {
            /// The compiler's runtime has this on every architecture. On x86-64 it does nothing.
            fn __clear_cache(start: usize, end: usize);
        }
        // SAFETY: the range is mapped.
        unsafe { __clear_cache(self.range.start, self.range.end) };
        self.protect(libc::PROT_READ | libc::PROT_EXEC)?;
        self.is_writable = false;
        Ok(())
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        // The system allowed this a moment ago. Going on would only crash later, in code that is on some stack.
        if self.is_writable && self.has_neighbours && self.make_executable().is_err() {
            eprintln!("uoplift: the system refuses to make compiled code executable again");
            std::process::abort();
        }
        let mut pool = pool();
        let (run, pages) = (pool.give_back(self.range.clone()), pages_around(&self.range));
        let start = if pages.start < run.start { pages.start + page_size() } else { pages.start };
        let end = if pages.end > run.end { pages.end - page_size() } else { pages.end };
        // SAFETY: these pages are wholly free, and stay so while the pool is locked. The kernel gets their memory back.
        unsafe { libc::madvise(start as *mut libc::c_void, end.saturating_sub(start), libc::MADV_DONTNEED) };
    }
}

/// Whether the system lets this process make pages executable.
pub fn may_make_code() -> bool {
    MmapMut::map_anon(1).and_then(MmapMut::make_exec).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_runs_merge_and_are_used_again() {
        let mut pool = Pool::default();
        let runs: Vec<_> = (0..3).map(|_| pool.take(CHUNK / 4, ALIGNMENT).unwrap().0).collect();
        for index in [0, 2, 1] {
            pool.give_back(runs[index].clone());
        }
        assert_eq!(pool.take(CHUNK, ALIGNMENT).unwrap().0.start, runs[0].start);
        assert_eq!(pool.chunks.len(), 1);
    }

    #[test]
    fn packed_functions_follow_each_other_and_keep_out_of_the_pages_of_others() {
        let mut pool = Pool::default();
        let (first, has_neighbours) = pool.take(100, ALIGNMENT).unwrap();
        assert!(!has_neighbours);
        let apart = first.start + page_size()..first.start + 2 * page_size();
        assert_eq!(pool.take(100, page_size()).unwrap(), (apart.clone(), false));
        assert_eq!(pool.take(1, ALIGNMENT).unwrap(), (first.end..first.end + ALIGNMENT, true));
        assert_eq!(pool.take(page_size(), ALIGNMENT).unwrap().0.start, apart.end);
    }

    #[test]
    fn refused_memory_is_an_error() {
        assert!(Room::new(1 << 60, Packing::OWN_PAGES).is_err());
    }
}
