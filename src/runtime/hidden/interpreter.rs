//! Runs a hidden frame that compiled code or the recorder has left. It calls Python code as C code would.

use smallvec::SmallVec;

use super::epilogue::{epilogue_function, truth};
use crate::cpython::bytecode::{Decoded, InstrPtr};
use crate::cpython::{
    Frame, Generator, List, Obj, Object, Owned, OwnedRef, Part, Slot, StackRef, Thread, Tuple, c, holds, imports,
    in_release_order, operations, raise,
};
use crate::layout::Key::{self, *};
use crate::runtime::boxing::box_int;
use crate::runtime::{self, helpers};
use crate::uops::Known;
use crate::uops::numbers::WANTS_BOOL;

/// Why [`run`] has stopped.
pub enum Stop {
    /// The frame has ended with this result.
    Returned(Owned),
    /// An exception is set, and the frame is at the instruction that raised it.
    Raised,
    /// It is at a backward jump, whose loop may have a region, and would go on at this instruction.
    BackEdge(InstrPtr),
}

/// Runs the current frame from its instruction.
pub fn run(frame: Frame, thread: Thread) -> Stop {
    let (code, stack) = (frame.code(), Stack(frame));
    loop {
        let instruction = code.decode(frame.offset());
        if instruction.is(op_RETURN_VALUE) {
            let result = stack.pop_object();
            thread.end_frame();
            return Stop::Returned(result);
        }
        let execute = || stack.execute(&instruction, thread);
        // The epilogue function and the sampler need to find this frame.
        let calls_epilogue =
            instruction.is(op_CALL) && Some(stack.object(instruction.oparg + 2)) == epilogue_function(thread.gil());
        let stays = calls_epilogue || instruction.is(op_JUMP_BACKWARD);
        let Some(distance) = (if stays { execute() } else { thread.without_hidden_frames(execute) }) else {
            return Stop::Raised;
        };
        let next = code.instruction(instruction.position.end.wrapping_add_signed(distance));
        if instruction.is(op_JUMP_BACKWARD) {
            return Stop::BackEdge(next);
        }
        frame.set_instruction(next);
    }
}

fn loop_slots() -> u32 {
    1 + c(LOOP_POSITIONS) as u32
}

/// A frame's stack. Operands stay on it until they have been used, so that an exception lets go of them.
///
/// The programs are ours, so a slot that does not hold what an instruction expects is a fault.
#[derive(Clone, Copy)]
struct Stack(Frame);

impl Stack {
    /// The top is at depth 1.
    fn slot<'a>(self, depth: u32) -> &'a Slot {
        &self.0.slots()[self.0.slots_in_use() - depth as usize]
    }

    fn object(self, depth: u32) -> Obj {
        self.slot(depth).get().object().expect("the slot holds an object")
    }

    fn view<T: Object>(self, depth: u32) -> T {
        self.object(depth).downcast().expect("the slot holds an object of this class")
    }

    fn push(self, object: Owned) {
        self.0.push(StackRef::stolen(object));
    }

    fn pop(self) -> OwnedRef {
        self.0.pop().expect("the stack is not empty")
    }

    fn pop_object(self) -> Owned {
        self.pop().into_owned().expect("the slot holds an object")
    }

    fn discard(self, count: u32) {
        (0..count).for_each(|_| drop(self.pop()));
    }

    fn replace(self, operands: u32, result: Option<Owned>) -> Option<()> {
        let result = result?;
        let mut operands: SmallVec<[OwnedRef; 6]> = (0..operands).map(|_| self.pop()).collect();
        operands.reverse();
        in_release_order(operands.into_iter()).for_each(drop);
        self.push(result);
        Some(())
    }

    /// Gives the distance of the jump, if any, from the instruction's end. None means that an exception is set.
    fn execute(self, instruction: &Decoded, thread: Thread) -> Option<i32> {
        let (gil, is, oparg) = (thread.gil(), |opcode: Key| instruction.is(opcode), instruction.oparg);
        let jump_if = |condition: bool, distance: u32| Some(if condition { distance as i32 } else { 0 });
        match () {
            () if is(op_COPY) => self.0.push(self.slot(oparg).get().duplicate()),
            () if is(op_SWAP) => self.slot(1).swap(self.slot(oparg)),
            () if is(op_POP_TOP) || is(op_END_FOR) => self.discard(1),
            () if is(op_POP_ITER) => self.discard(loop_slots()),
            () if is(op_NOP) => {}
            () if is(op_PUSH_NULL) => self.0.push(StackRef::null()),
            () if is(op_LOAD_SMALL_INT) => self.push(box_int(gil, oparg.into())),
            () if is(op_LOAD_CONST) => self.push(self.0.code().constants().items()[oparg as usize].new_ref()),
            () if is(op_LOAD_FAST) => self.0.push(self.0.locals()[oparg as usize].get().duplicate()),
            () if is(op_LOAD_FAST_BORROW) => {
                self.0.push(StackRef::borrowed(self.0.locals()[oparg as usize].get().object()))
            }
            () if is(op_STORE_FAST) => drop(OwnedRef::replace(&self.0.locals()[oparg as usize], self.pop().leak())),
            () if is(op_BINARY_OP) => {
                self.replace(2, operations::binary(oparg as usize, self.object(2), self.object(1)))?
            }
            () if is(op_STORE_SUBSCR) => {
                (imports::PyObject_SetItem(self.object(2), self.object(1), self.object(3)) >= 0).then_some(())?;
                self.discard(3);
            }
            () if is(op_GET_LEN) => self.push(box_int(gil, self.view::<List>(1).len() as i64)),
            () if is(op_UNARY_NOT) => {
                self.replace(1, Some(gil.boolean(self.object(1).is(Known::FalseObject)).new_ref()))?
            }
            () if is(op_IS_OP) => {
                self.replace(2, Some(gil.boolean((self.object(2) == self.object(1)) == (oparg == 0)).new_ref()))?
            }
            () if is(op_JUMP_BACKWARD_NO_INTERRUPT) => return Some(-(oparg as i32)),
            () if is(op_DELETE_FAST) => drop(OwnedRef::replace(&self.0.locals()[oparg as usize], StackRef::null())),
            // Only the empty one is ever built.
            () if is(op_BUILD_TUPLE) => self.push(Tuple::new(gil, &[])?.upcast()),
            () if is(op_CALL) => self.call(oparg, thread)?,
            () if is(op_COMPARE_OP) => {
                self.replace(2, imports::PyObject_RichCompare(self.object(2), self.object(1), oparg as i32 >> 5))?;
                if i64::from(oparg) & WANTS_BOOL != 0 {
                    self.make_bool()?;
                }
            }
            () if is(op_TO_BOOL) => self.make_bool()?,
            () if is(op_LIST_APPEND) => {
                (helpers::list_append(gil, self.view(oparg + 1), self.pop_object()) >= 0).then_some(())?
            }
            () if is(op_SET_ADD) => {
                (helpers::set_insert(gil, self.view(oparg + 1), self.pop_object()) >= 0).then_some(())?
            }
            () if is(op_GET_ITER) => {
                let (iterator, position) = operations::get_iterator(self.pop(), 0)?;
                self.0.push(iterator.leak());
                if holds(LOOP_POSITIONS) {
                    self.0.push(position);
                }
            }
            () if is(op_FOR_ITER) => return jump_if(!self.take_item()?, oparg + 1),
            () if is(op_SEND) => {
                let (receiver, sent) = (self.object(1 + loop_slots()), self.object(1));
                // The instruction moves its reference into a generator, which takes its own before any code runs.
                if Generator::of(receiver).is_some() && sent.refcount() > 1 {
                    self.replace(1, Some(gil.none().new_ref()))?;
                }
                let (result, has_returned) = helpers::send_to_iterator(gil, receiver, sent);
                self.replace(1, result)?;
                return jump_if(has_returned, oparg);
            }
            () if is(op_END_SEND) => self.replace(1 + loop_slots(), Some(self.object(1).new_ref()))?,
            () if is(op_POP_JUMP_IF_FALSE) => return jump_if(self.pop_object().is(Known::FalseObject), oparg),
            () if is(op_JUMP_FORWARD) => return Some(oparg as i32),
            () if is(op_JUMP_BACKWARD) => {
                return (!thread.has_events() || !thread.events_raise()).then_some(-(oparg as i32));
            }
            () if is(op_EXIT_INIT_CHECK) => {
                if !self.object(1).is(Known::None) {
                    let format = c"__init__() should return None, not '%.200s'";
                    raise(imports::PyExc_TypeError(gil), format, &[Part::Text(self.object(1).class().name())]);
                    return None;
                }
                self.discard(1);
            }
            () => unreachable!("no hidden frame runs {}", instruction.name()),
        }
        Some(0)
    }

    fn call(self, count: u32, thread: Thread) -> Option<()> {
        if self.object(count + 2).is_a(Known::Function) || self.object(count + 2).is_a(Known::Method) {
            // The program has made the references that the callee's frame is to have.
            let (mut values, mut lent) = (SmallVec::<[_; 6]>::new(), 0);
            for word in (0..count + 2).map(|_| self.pop().leak()) {
                values.push(word.object());
                lent = lent << 1 | u64::from(!word.is_strong());
            }
            values.reverse();
            // SAFETY: the references have just been taken off the stack, where only a receiver is ever null.
            return self.replace(0, unsafe { runtime::call(thread, &mut values, None, lent) });
        }
        let args: SmallVec<[Obj; 4]> =
            (1..=count + 1).rev().filter_map(|depth| self.slot(depth).get().object()).collect();
        self.replace(count + 2, self.object(count + 2).call(&args, None))
    }

    fn make_bool(self) -> Option<()> {
        self.replace(1, Some(self.0.gil().boolean(truth(self.object(1))?).new_ref()))
    }

    /// Pushes the loop's next item, and says whether there was one.
    fn take_item(self) -> Option<bool> {
        let (gil, source, position) = (self.0.gil(), self.object(loop_slots()), self.slot(1).get().as_int());
        // SAFETY: `GET_ITER` has left these two.
        let (item, following) = unsafe {
            position.map_or_else(
                || (helpers::next_plain_item(gil, source), 0),
                |position| helpers::item_at(gil, source, position),
            )
        };
        let item = item?;
        if item.is(Known::Exhausted) {
            return Some(false);
        }
        if position.is_some() {
            self.slot(1).set(StackRef::tagged(following));
        }
        self.push(item);
        Some(true)
    }
}
