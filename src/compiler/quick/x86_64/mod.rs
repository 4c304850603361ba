//! Quick code for x86-64.
//!
//! `rbx` is the frame and `rax` is the accumulator. `rdi` and `r11` hold nothing from one node to the next. Every function
//! has the same native frame, so the stubs can leave any of them:
//!
//! ```text
//! [rbp + 8] return address    [rbp - 8] the caller's rbx    [rbp - 24] and down: spilled values
//! [rbp]     the caller's rbp  [rbp - 16] the thread         [rsp] and up: a helper's sequence
//! ```

mod assembler;
mod frames;
mod nodes;

pub use assembler::Label;
use assembler::*;

use super::node::Uses;
use super::{Callee, Departure, Function, Generated, Host, Point};
use crate::layout::Key;

/// Of the call that a [`Point`] has, or is patched to have.
pub const CALL_SIZE: u32 = 5;

const THREAD: Location = Location::Memory(RBP, -16);
/// The registers that values are kept in. A call preserves none of them.
const ALLOCATABLE: [Register; 7] = [RAX, RCX, RDX, RSI, R8, R9, R10];

/// The cold end of a release: the object in a register has died.
struct Death {
    start: Label,
    object: Register,
    offset: Option<u32>,
    back: Label,
}

pub struct Emitter<'a> {
    function: &'a Function,
    host: &'a dyn Host,
    asm: Assembler,
    uses: Uses,
    /// The end of each prologue's instruction that makes room on the stack.
    prologues: Vec<Spot>,
    epilogue: Option<Label>,
    spill_count: usize,
    sequence_length: usize,
    points: Vec<(Spot, Point)>,
    patch_points: Vec<Point>,
    /// Calls of the runtime that several jumps can share.
    departures: Vec<(Point, Label)>,
    deaths: Vec<Death>,
}

impl<'a> Emitter<'a> {
    pub fn new(function: &'a Function, host: &'a dyn Host) -> Emitter<'a> {
        Emitter {
            function,
            host,
            asm: Assembler::default(),
            uses: Uses::default(),
            prologues: Vec::new(),
            epilogue: None,
            spill_count: 0,
            sequence_length: 0,
            points: Vec::new(),
            patch_points: Vec::new(),
            departures: Vec::new(),
            deaths: Vec::new(),
        }
    }

    pub fn label(&mut self) -> Label {
        self.asm.label()
    }

    pub fn bind(&mut self, label: Label) {
        self.asm.bind(label);
    }

    pub fn jump(&mut self, label: Label) {
        self.asm.jump(None, label);
    }

    pub fn begin_cold(&mut self, label: Label) {
        self.asm.is_cold = true;
        self.asm.bind(label);
    }

    pub fn end_cold(&mut self, back: Option<Label>) {
        back.inspect(|&back| self.asm.jump(None, back));
        self.asm.is_cold = false;
    }

    fn enter_frame(&mut self, frame: Register, thread: Register) {
        let asm = &mut self.asm;
        asm.push_or_pop(RBP, false);
        asm.mov(RBP, RSP);
        [RBX, thread].into_iter().for_each(|register| asm.push_or_pop(register, false));
        asm.mov(RBX, frame);
        asm.alu_constant(Alu::Subtract, Width::Quad, RSP, i32::MAX);
        self.prologues.push(asm.here());
    }

    /// A C function of a frame and a thread, which goes on at the block that is about to be bound.
    pub fn entrance(&mut self, block: Label, is_reached_in_line: bool) -> Label {
        let start = self.asm.label();
        self.asm.is_cold = is_reached_in_line;
        self.asm.bind(start);
        self.enter_frame(RDI, RSI);
        self.end_cold(is_reached_in_line.then_some(block));
        start
    }

    fn call(&mut self, address: usize, is_tail: bool) {
        match self.host.is_near(address) {
            true => self.asm.call(Callee::Address(address), is_tail),
            false => self.asm.call_far(address, is_tail),
        }
    }

    /// Leaves room for a call here. Nothing may return or jump into the middle of it once it has been written.
    pub fn patch_point(&mut self, departure: Departure, offset: u32, depth: usize) {
        let mut point =
            Point { position: self.asm.hot_size() + CALL_SIZE, departure, offset, depth: depth as u8, unwritten: 0 };
        if self.patch_points.last() != Some(&point) {
            self.pad_patch_point();
            point.position = self.asm.hot_size() + CALL_SIZE;
            self.patch_points.push(point);
        }
    }

    fn pad_patch_point(&mut self) {
        let end = self.patch_points.last().map_or(0, |last| last.position);
        self.asm.pad(end.saturating_sub(self.asm.hot_size()) as usize);
    }

    pub fn count_down(&mut self, counter: usize, offset: u32, depth: usize) {
        let [run_out, back] = [(); 2].map(|()| self.asm.label());
        self.asm.constant(RAX, counter as i64);
        self.asm.alu_constant(Alu::Subtract, Width::Long, Location::Memory(RAX, 0), 1);
        self.asm.jump(Some(Condition::BELOW_OR_EQUAL), run_out);
        self.asm.bind(back);
        self.begin_cold(run_out);
        self.depart(Point { position: 0, departure: Departure::Hot, offset, depth: depth as u8, unwritten: 0 });
        self.end_cold(Some(back));
    }

    fn depart(&mut self, point: Point) {
        self.asm.call(Callee::Depart, false);
        self.points.push((self.asm.here(), point));
    }

    fn shared_departure(&mut self, point: Point) -> Label {
        // Neighbours are the most alike, and a bounded search keeps the time linear.
        let found = self.departures.iter().rev().take(16).find(|other| other.0 == point).map(|other| other.1);
        found.unwrap_or_else(|| {
            let label = self.asm.label();
            self.departures.push((point, label));
            label
        })
    }

    pub fn finish(mut self, start: Label, entrances: &[(u32, Label)], handlers: &[(u32, Label)]) -> Generated {
        self.pad_patch_point();
        let position = Location::Memory(RBX, self.function.layout.get(Key::_PyInterpreterFrame_instr_ptr) as i32);
        for Death { start, object, offset, back } in std::mem::take(&mut self.deaths) {
            self.begin_cold(start);
            if let Some(offset) = offset {
                self.asm.store_constant(Width::Long, position, (self.function.first_unit + 2 * offset as usize) as i32);
            }
            self.asm.mov(RDI, object);
            self.asm.call(Callee::Free, false);
            self.end_cold(Some(back));
        }
        for (point, label) in std::mem::take(&mut self.departures) {
            self.begin_cold(label);
            self.depart(point);
        }
        let (asm, room) = (&mut self.asm, (8 * (self.spill_count + self.sequence_length)).next_multiple_of(16));
        self.prologues.iter().for_each(|&end| asm.patch(end, room as i32));
        let mut points: Vec<_> =
            self.points.iter().map(|&(spot, point)| Point { position: asm.position(spot), ..point }).collect();
        points.sort_unstable_by_key(|point| point.position);
        let [entrances, handlers] = [entrances, handlers]
            .map(|list| list.iter().map(|&(offset, label)| (offset, asm.position_of(label))).collect());
        let (start, hot_size, (bytes, calls)) = (asm.position_of(start), asm.hot_size() as usize, self.asm.finish());
        Generated { bytes, hot_size, calls, points, patch_points: self.patch_points, entrances, start, handlers }
    }
}

fn leave_frame(asm: &mut Assembler) {
    asm.mov(RBX, Location::Memory(RBP, -8));
    asm.bytes(&[0xc9]);
}

/// The code that functions call by [`Callee::Free`] and [`Callee::Depart`], with the position of each.
pub struct Stubs {
    pub bytes: Vec<u8>,
    pub free: usize,
    pub depart: usize,
}

/// `free` is a C function of a dead object.
///
/// `depart` is one of the frame, the thread, the address that its call would return to, and the accumulator. It gives a
/// completion and zero, or else anything and the address at which the code is to go on.
pub fn stubs(free: usize, depart: usize) -> Stubs {
    const RETURN: &[u8] = &[0xc3];
    let mut asm = Assembler::default();
    // An odd number of them aligns the stack again.
    ALLOCATABLE.into_iter().for_each(|register| asm.push_or_pop(register, false));
    asm.call_far(free, false);
    ALLOCATABLE.into_iter().rev().for_each(|register| asm.push_or_pop(register, true));
    asm.bytes(RETURN);

    let (epilogue, top) = (asm.hot_size(), Location::Memory(RSP, 0));
    leave_frame(&mut asm);
    asm.bytes(RETURN);

    let second = asm.hot_size();
    asm.mov(RDI, RBX);
    asm.mov(RSI, THREAD);
    asm.mov(RDX, top);
    asm.mov(RCX, RAX);
    asm.push_or_pop(RAX, false);
    asm.call_far(depart, false);
    asm.push_or_pop(RCX, true);
    asm.test(RDX, RDX);
    // Either way it returns, so that the processor goes on predicting the returns of its callers.
    asm.skip(Condition::NOT_EQUAL, |asm| {
        asm.bytes(&[0x48, 0x8d, 0x15, 0, 0, 0, 0]); // lea rdx, [rip + ...]
        asm.patch(asm.here(), epilogue.wrapping_sub(asm.hot_size()) as i32);
    });
    asm.store(Width::Quad, top, RDX);
    asm.bytes(RETURN);
    Stubs { bytes: asm.finish().0, free: 0, depart: second as usize }
}

/// Completes the direct calls of code that is to lie at `start`. Fails if one of them does not reach.
pub fn link(code: &mut Generated, start: usize, address_of: impl Fn(Callee) -> usize) -> Option<()> {
    code.calls.iter().try_for_each(|&(position, callee)| {
        let end = position as usize + 4;
        let distance = i32::try_from(address_of(callee).wrapping_sub(start + end) as isize).ok()?;
        code.bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        Some(())
    })
}

/// A call of the stub at `depart` that returns to `end`.
pub fn patch_bytes(end: usize, depart: usize) -> [u8; CALL_SIZE as usize] {
    let [a, b, c, d] = (depart.wrapping_sub(end) as i32).to_le_bytes();
    [0xe8, a, b, c, d]
}
