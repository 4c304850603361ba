//! Memory for quick code. Functions are packed into chunks, one after another.
//!
//! Quick code runs only while its thread holds the GIL, and so does this. So the pages that are being written can stop
//! being executable for that long, and pages that are full are never touched again, which keeps them shared after a fork.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use super::tools::{self, Line};
use super::{Emulator, Error};
use crate::compiler::codegen::{self, Target};
use crate::compiler::quick::{self, CALL_SIZE, Callee, Generated, Point, Stubs};
use crate::compiler::settings::Perf;
use crate::os::code_pages::Pages;

const CHUNK_SIZE: usize = 256 << 10;
const ALIGNMENT: usize = 16;
/// Direct calls reach twice as far. The rest is for the next chunk, which may lie elsewhere.
const NEAR: usize = 1 << 30;

pub fn is_supported() -> bool {
    Target::HOST == Target::X86_64 && Emulator::preloaded().is_none()
}

/// It begins with a copy of the stubs, and is freed with the last of its functions.
struct Chunk {
    pages: Pages,
    next: Cell<usize>,
    free_stub: usize,
    depart_stub: usize,
}

pub struct Space {
    stubs: Stubs,
    chunk: Option<Rc<Chunk>>,
}

/// One function's code.
pub struct Placed {
    chunk: Rc<Chunk>,
    pub addresses: Range<usize>,
}

impl Space {
    /// The arguments are those of [`quick::stubs`].
    pub fn new(free: usize, depart: usize) -> Space {
        Space { stubs: quick::stubs(free, depart), chunk: None }
    }

    pub fn is_near(&self, address: usize) -> bool {
        self.chunk.as_ref().is_some_and(|chunk| chunk.next.get().abs_diff(address) < NEAR)
    }

    /// Makes sure that a function of this size will fit.
    pub fn reserve(&mut self, size: usize) -> Result<(), Error> {
        if self.chunk.as_ref().is_none_or(|chunk| chunk.next.get() + size > chunk.pages.addresses().end) {
            let room = self.stubs.bytes.len().next_multiple_of(ALIGNMENT);
            let pages = Pages::new(CHUNK_SIZE.max(room + size)).map_err(Error::Memory)?;
            let (start, Stubs { bytes, free, depart }) = (pages.addresses().start, &self.stubs);
            pages.write([(start, &bytes[..])].into_iter()).map_err(Error::Protect)?;
            let chunk =
                Chunk { pages, next: Cell::new(start + room), free_stub: start + free, depart_stub: start + depart };
            self.chunk = Some(Rc::new(chunk));
        }
        Ok(())
    }

    pub fn place(&mut self, code: &mut Generated) -> Result<Placed, Error> {
        self.reserve(code.bytes.len())?;
        let chunk = self.chunk.clone().expect("there is room in it");
        let addresses = chunk.next.get()..chunk.next.get() + code.bytes.len();
        let address_of = |callee| match callee {
            Callee::Address(address) => address,
            Callee::Free => chunk.free_stub,
            Callee::Depart => chunk.depart_stub,
        };
        quick::link(code, addresses.start, address_of).ok_or(codegen::Error::new("a call does not reach"))?;
        chunk.pages.write([(addresses.start, &code.bytes[..])].into_iter()).map_err(Error::Protect)?;
        chunk.next.set(addresses.end.next_multiple_of(ALIGNMENT));
        Ok(Placed { chunk, addresses })
    }
}

impl Placed {
    /// Writes the calls of these patch points.
    pub fn patch(&self, points: &[Point]) -> Result<(), Error> {
        let ends = points.iter().map(|point| self.addresses.start + point.position as usize);
        let calls: Vec<_> =
            ends.map(|end| (end - CALL_SIZE as usize, quick::patch_bytes(end, self.chunk.depart_stub))).collect();
        self.chunk.pages.write(calls.iter().map(|(address, bytes)| (*address, &bytes[..]))).map_err(Error::Protect)
    }

    pub fn announce(&self, format: Perf, name: &str, file: &str, line: u32) {
        // SAFETY: the pages are readable for as long as `self` lives.
        let bytes = unsafe { std::slice::from_raw_parts(self.addresses.start as *const u8, self.addresses.len()) };
        tools::announce(format, name, bytes, &[Line { offset: 0, file, number: line }]);
    }
}
