//! What happens when quick code cannot simply go on: exceptions, exits, and counters that have run out.

use std::rc::Rc;

use super::QuickCode;
use crate::compiler::quick::{Departure, Point};
use crate::cpython::bytecode::InstrPtr;
use crate::cpython::{Frame, StackRef, Thread, monitoring};
use crate::driver::{EntryPoint, Jit};
use crate::layout::Key;
use crate::runtime::unwinding::{self, Cause};
use crate::runtime::{Completion, CompletionWord, has_stack_room};

/// The two results of [`depart`].
#[repr(C)]
pub(super) struct Continuation(CompletionWord, usize);

enum Next {
    /// The code goes on at this position.
    Here(u32),
    Done(Completion),
}

/// See [`crate::compiler::quick::stubs`].
pub(super) unsafe extern "C" fn depart(frame: Frame, thread: Thread, address: usize, accumulator: u64) -> Continuation {
    let code = Jit::of(thread.gil()).quick.at(frame.code(), address).expect("running code is listed");
    let position = (address - code.memory.addresses.start) as u32;
    let search =
        |points: &[Point]| points.binary_search_by_key(&position, |point| point.position).ok().map(|it| points[it]);
    let point = search(&code.points).or_else(|| search(&code.patch_points)).expect("it has come from a point");
    // SAFETY: the point says what the accumulator holds.
    match unsafe { code.go_on(point, frame, thread, accumulator) } {
        Next::Here(position) => {
            frame.set_slots_in_use(frame.code().local_count());
            Continuation(CompletionWord::flag(false), code.memory.addresses.start + position as usize)
        }
        Next::Done(completion) => Continuation(completion.encode(), 0),
    }
}

impl QuickCode {
    /// # Safety
    ///
    /// The frame and the accumulator are as the point says.
    unsafe fn go_on(&self, point: Point, frame: Frame, thread: Thread, accumulator: u64) -> Next {
        let code = frame.code();
        let make_whole = || {
            frame.set_slots_in_use(code.local_count() + usize::from(point.depth));
            let unwritten = frame.stack().iter().zip(0..).filter(|(_, index)| point.unwritten >> index & 1 == 1);
            unwritten.for_each(|(slot, _)| slot.set(StackRef::null()));
        };
        if point.departure == Departure::Hot {
            let entry = self.entry_points.iter().find(|entry| entry.position.head == point.offset);
            return self.arrive(entry.expect("it has counted for an entry point"), point, frame, thread, make_whole);
        }
        make_whole();
        match point.departure {
            Departure::Raised => return self.unwind(Cause::Instruction, frame, thread),
            Departure::Reraised => return self.unwind(Cause::Reraise(point.offset), frame, thread),
            // SAFETY: by the contract.
            Departure::Incomplete => match unsafe { CompletionWord::from_bits(accumulator) }.decode() {
                Completion::Unwound => return self.unwind(Cause::Instruction, frame, thread),
                resume => {
                    // The interpreter is going to return here. A generator that finishes takes the instruction's jump.
                    let call = code.decode(frame.offset());
                    let jump = if call.is_any(&[Key::op_FOR_ITER, Key::op_SEND]) { self.full_oparg(frame) } else { 0 };
                    frame.set_return_offset((call.position.end - call.position.offset + jump) as u16);
                    return Next::Done(resume);
                }
            },
            // SAFETY: by the contract.
            Departure::ExitWithWord => frame.push(unsafe { StackRef::from_bits(accumulator) }),
            Departure::ExitWithFlag => frame.push(StackRef::borrowed(Some(thread.gil().boolean(accumulator != 0)))),
            Departure::Exit | Departure::Hot => {}
        }
        self.leave(frame, Some(code.instruction(point.offset)), thread)
    }

    /// The oparg of the frame's instruction, with its prefixes.
    fn full_oparg(&self, frame: Frame) -> u32 {
        frame.code().instructions().find(|it| it.position.offset == frame.offset()).map_or(0, |it| it.oparg)
    }

    fn leave(&self, root: Frame, next: Option<InstrPtr>, thread: Thread) -> Next {
        self.jit.count(|stats| stats.quick_exits += 1);
        Next::Done(self.jit.finish_exit(root, next, thread, || self.is_valid.get()))
    }

    fn unwind(&self, cause: Cause, frame: Frame, thread: Thread) -> Next {
        // Only the interpreter tells a tool of exceptions. But it cannot take over one that is raised again.
        if !self.is_valid.get() && cause == Cause::Instruction {
            return self.leave(frame, None, thread);
        }
        let Some(start) = unwinding::unwind_frame(thread, cause) else { return Next::Done(Completion::Unwound) };
        let found = self.handlers.binary_search_by_key(&frame.code().offset_of(start), |handler| handler.0);
        match found.ok().filter(|_| self.is_valid.get()) {
            Some(index) => Next::Here(self.handlers[index].1),
            None => self.leave(frame, Some(start), thread),
        }
    }

    /// Runs the entry point's region, or else counts the arrivals that the code has seen.
    fn arrive(
        &self,
        entry: &Rc<EntryPoint>,
        point: Point,
        frame: Frame,
        thread: Thread,
        make_whole: impl Fn(),
    ) -> Next {
        let may_enter = has_stack_room(thread) && !monitoring::objects_are_traced(thread.gil());
        if let Some(region) = entry.running_region() {
            entry.batch.restart(1);
            // SAFETY: the frame is at the entry point that the region was compiled for.
            return if may_enter {
                Next::Done(unsafe { region(frame, thread) }.decode())
            } else {
                Next::Here(point.position)
            };
        }
        if !entry.count_batch() || !may_enter {
            return Next::Here(point.position);
        }
        make_whole();
        frame.set_instruction(frame.code().instruction(entry.position.sites[0].position.offset));
        let next = entry.end_countdown(thread);
        entry.start_batch();
        let is_back = next == Some(entry.position.start) && thread.frame() == frame && self.is_valid.get();
        if is_back { Next::Here(point.position) } else { self.leave(frame, next, thread) }
    }
}
