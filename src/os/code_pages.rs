//! Pages for machine code. A page belongs to one function, and is never writable and executable at once.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;

/// How much address space is mapped at a time.
const CHUNK: usize = 1 << 20;

/// The writable pages that no function has.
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

impl Pool {
    fn take(&mut self, size: usize) -> io::Result<Range<usize>> {
        let (start, end) = match self.free.iter().find(|(start, end)| *end - *start >= size) {
            Some((&start, &end)) => (start, end),
            None => {
                let mut chunk = MmapMut::map_anon(size.max(CHUNK))?;
                let Range { start, end } = chunk.as_mut_ptr_range();
                self.chunks.push(chunk);
                (start as usize, end as usize)
            }
        };
        self.free.remove(&start);
        if start + size < end {
            self.give_back(start + size..end);
        }
        Ok(start..start + size)
    }

    fn give_back(&mut self, run: Range<usize>) {
        let end = self.free.remove(&run.end).unwrap_or(run.end);
        let before = self.free.range(..run.start).next_back().filter(|(_, end)| **end == run.start);
        self.free.insert(before.map_or(run.start, |(&start, _)| start), end);
    }
}

/// A run of pages, which start out writable and go back to the pool when dropped.
#[derive(Debug)]
pub struct Pages(Range<usize>);

impl Pages {
    pub fn new(size: usize) -> io::Result<Pages> {
        // SAFETY: `sysconf` has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        pool().take(size.max(1).next_multiple_of(page)).map(Pages)
    }

    pub fn addresses(&self) -> Range<usize> {
        self.0.clone()
    }

    fn protect(&self, protection: libc::c_int) -> io::Result<()> {
        // SAFETY: the pages are ours alone, and no Rust reference points into them.
        let status = unsafe { libc::mprotect(self.0.start as *mut libc::c_void, self.0.len(), protection) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// They can then no longer be written.
    pub fn make_executable(&self) -> io::Result<()> {
        unsafe extern "C" {
            /// The compiler's runtime has this on every architecture. On x86-64 it does nothing.
            fn __clear_cache(start: usize, end: usize);
        }
        // SAFETY: the range is mapped.
        unsafe { __clear_cache(self.0.start, self.0.end) };
        self.protect(libc::PROT_READ | libc::PROT_EXEC)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // Pages that cannot be made writable again are given up for good.
        if self.protect(libc::PROT_READ | libc::PROT_WRITE).is_ok() {
            // SAFETY: as for `protect`. This only lets the kernel have the memory back.
            unsafe { libc::madvise(self.0.start as *mut libc::c_void, self.0.len(), libc::MADV_DONTNEED) };
            pool().give_back(self.0.clone());
        }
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
        let runs: Vec<_> = (0..3).map(|_| pool.take(CHUNK / 4).unwrap()).collect();
        for index in [0, 2, 1] {
            pool.give_back(runs[index].clone());
        }
        assert_eq!(pool.take(CHUNK).unwrap().start, runs[0].start);
        assert_eq!(pool.chunks.len(), 1);
    }

    #[test]
    fn refused_memory_is_an_error() {
        assert!(Pages::new(1 << 60).is_err());
    }
}
