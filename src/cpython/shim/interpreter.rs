//! Runs a hidden frame that compiled code or the recorder has left. It calls Python code as C code would.

use super::finish::{WANTS_BOOL, boolean, finisher};
use crate::cpython::bytecode::{self, Decoded};
use crate::cpython::errors::raise;
use crate::cpython::executors::Site;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::helpers::{item_at, list_append, next_plain_item, send_to_iterator, set_insert};
use crate::cpython::object::{Obj, Owned};
use crate::cpython::runtime::{self, box_int, unwinding};
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key::{self, *};
use crate::uops::{Known, Pair};

imports! {
    static PyExc_TypeError;
    fn _PyEval_GetIter(iterable: StackRef, index: &mut StackRef, mode: i32) -> StackRef;
    fn _Py_HandlePending(thread: Thread) -> i32;
    fn PyObject_Vectorcall(callable: Obj, args: *const Obj, count: usize, keywords: Obj) -> Owned;
    fn PyObject_RichCompare(left: Obj, right: Obj, operator: i32) -> Owned;
    fn PyObject_IsTrue(value: Obj) -> i32;
    fn PyTuple_New(count: usize) -> Obj;
}

/// Why [`run`] has stopped.
pub enum Stop {
    /// The frame has ended with this result.
    Returned(Obj),
    /// An exception is set, and the frame is at the instruction that raised it.
    Raised,
    /// It has come to a back edge that has this site.
    Site(Site),
}

/// Runs the current frame from its `instr_ptr`.
pub fn run(frame: Frame, thread: Thread) -> Stop {
    let mut offset = frame.offset_in_code();
    loop {
        let instruction = bytecode::decode(frame.code(), offset);
        frame.set(_PyInterpreterFrame_instr_ptr, frame.instruction(offset));
        if instruction.is(op_RETURN_VALUE) {
            let result = Stack(frame).pop().into_owned();
            unwinding::end_frame(thread);
            return Stop::Returned(result);
        }
        let execute = || Stack(frame).execute(&instruction, thread);
        // The finisher and the sampler need to find this frame.
        let calls_finisher = instruction.is(op_CALL) && Some(Stack(frame).object(instruction.oparg + 2)) == finisher();
        let stays = calls_finisher || instruction.is(op_JUMP_BACKWARD);
        let Some(distance) = (if stays { execute() } else { thread.without_hidden_frames(execute) }) else {
            return Stop::Raised;
        };
        if let Some(site) = Site::at(frame.code(), offset) {
            return Stop::Site(site);
        }
        offset = instruction.position.end.wrapping_add_signed(distance);
    }
}

/// A frame's stack. Operands stay on it until they have been used, so that an exception lets go of them.
#[derive(Clone, Copy)]
struct Stack(Frame);

impl Stack {
    /// The top is at depth 1.
    fn place(self, depth: u32) -> Ptr {
        self.0.get::<Ptr>(_PyInterpreterFrame_stackpointer).offset(-8 * i64::from(depth))
    }

    fn object(self, depth: u32) -> Obj {
        self.place(depth).read::<StackRef>().object()
    }

    fn push(self, object: Obj) {
        self.0.push(StackRef::stolen(object));
    }

    fn push_copy(self, place: Ptr) {
        let value: StackRef = place.read();
        if value.is_strong() { self.push(value.object().incref()) } else { self.0.push(value) }
    }

    fn pop(self) -> StackRef {
        self.0.set(_PyInterpreterFrame_stackpointer, self.place(1));
        self.place(0).read()
    }

    fn discard(self, count: u32) {
        (0..count).for_each(|_| self.pop().close());
    }

    fn replace(self, operands: u32, result: Owned) -> Option<()> {
        let result = result.present()?;
        self.discard(operands);
        self.push(result.release());
        Some(())
    }

    /// Gives the distance of the jump, if any, from the instruction's end. None means that an exception is set.
    fn execute(self, instruction: &Decoded, thread: Thread) -> Option<i32> {
        let (is, oparg) = (|opcode: Key| instruction.is(opcode), instruction.oparg);
        let jump_if = |condition: bool, distance: u32| Some(if condition { distance as i32 } else { 0 });
        match () {
            () if is(op_COPY) => self.push_copy(self.place(oparg)),
            () if is(op_SWAP) => {
                let (top, other) = (self.place(1).read::<StackRef>(), self.place(oparg).read::<StackRef>());
                self.place(1).write(other);
                self.place(oparg).write(top);
            }
            () if is(op_POP_TOP) || is(op_END_FOR) => self.discard(1),
            () if is(op_POP_ITER) => self.discard(2),
            () if is(op_NOP) => {}
            () if is(op_PUSH_NULL) => self.push(Obj::NULL),
            () if is(op_LOAD_SMALL_INT) => self.push(box_int(oparg.into())),
            () if is(op_LOAD_CONST) => {
                self.push(self.0.code().get::<Obj>(PyCodeObject_co_consts).tuple_items()[oparg as usize].incref());
            }
            () if is(op_LOAD_FAST) => self.push_copy(self.0.slot(oparg.into())),
            () if is(op_DELETE_FAST) => {
                let old: StackRef = self.0.slot(oparg.into()).read();
                self.0.slot(oparg.into()).write(StackRef::borrowed(Obj::NULL));
                old.close();
            }
            // Only the empty one is ever built.
            () if is(op_BUILD_TUPLE) => self.push(PyTuple_New(0)),
            () if is(op_CALL) => self.call(oparg, thread)?,
            () if is(op_COMPARE_OP) => {
                self.replace(2, PyObject_RichCompare(self.object(2), self.object(1), oparg as i32 >> 5))?;
                if i64::from(oparg) & WANTS_BOOL != 0 {
                    self.make_bool()?;
                }
            }
            () if is(op_TO_BOOL) => self.make_bool()?,
            () if is(op_LIST_APPEND) || is(op_SET_ADD) => {
                let (add, item) = (if is(op_SET_ADD) { set_insert } else { list_append }, self.pop().into_owned());
                (add(self.object(oparg), item) >= 0).then_some(())?;
            }
            () if is(op_GET_ITER) => self.get_iterator()?,
            () if is(op_FOR_ITER) => return jump_if(!self.take_item()?, oparg + 1),
            () if is(op_SEND) => {
                let Pair(result, has_returned) = send_to_iterator(self.object(3), self.object(1));
                self.replace(1, Owned(result))?;
                return jump_if(has_returned != 0, oparg);
            }
            () if is(op_END_SEND) => self.replace(3, Owned(self.object(1).incref()))?,
            () if is(op_POP_JUMP_IF_FALSE) => return jump_if(self.pop().object().is(Known::FalseObject), oparg),
            () if is(op_JUMP_FORWARD) => return Some(oparg as i32),
            () if is(op_JUMP_BACKWARD) => {
                let has_events = thread.get::<i64>(PyThreadState_eval_breaker) & c(_PY_EVAL_EVENTS_MASK) != 0;
                return (!has_events || _Py_HandlePending(thread) == 0).then_some(-(oparg as i32));
            }
            () if is(op_EXIT_INIT_CHECK) => {
                if !self.object(1).is(Known::None) {
                    raise(PyExc_TypeError(), c"__init__() should return None, not '%T'", [self.object(1).0]);
                    return None;
                }
                self.discard(1);
            }
            () => unreachable!("no hidden frame runs {}", instruction.name()),
        }
        Some(0)
    }

    fn call(self, count: u32, thread: Thread) -> Option<()> {
        if self.object(count + 2).is_a(Known::Function) {
            // The program has made the references that the callee's frame is to have.
            let mut values: smallvec::SmallVec<[Obj; 6]> = (0..count + 2).map(|_| self.pop().into_owned()).collect();
            values.reverse();
            return self.replace(0, Owned(runtime::call(thread, &mut values, Obj::NULL, 0)));
        }
        let values = (1..=count + 1).rev().map(|depth| self.object(depth)).filter(|value| !value.is_null());
        let args: smallvec::SmallVec<[Obj; 4]> = values.collect();
        self.replace(count + 2, PyObject_Vectorcall(self.object(count + 2), args.as_ptr(), args.len(), Obj::NULL))
    }

    fn make_bool(self) -> Option<()> {
        self.replace(1, boolean(u8::try_from(PyObject_IsTrue(self.object(1))).ok()? != 0))
    }

    fn get_iterator(self) -> Option<()> {
        let mut index = StackRef::borrowed(Obj::NULL);
        let iterator = _PyEval_GetIter(self.pop(), &mut index, 0);
        // Failure is a tagged word of its own, below any object's address.
        (iterator.0 >= 8).then(|| [iterator, index].into_iter().for_each(|value| self.0.push(value)))
    }

    /// Pushes the loop's next item, and says whether there was one.
    fn take_item(self) -> Option<bool> {
        let index = self.place(1).read::<StackRef>().as_int();
        let next = || Pair(next_plain_item(self.object(2)), 0);
        let Pair(item, following) = index.map_or_else(next, |index| item_at(self.object(2), index));
        let item = item.present()?;
        if item.is(Known::Exhausted) {
            return Some(false);
        }
        if index.is_some() {
            self.place(1).write(StackRef::tagged(following));
        }
        self.push(item);
        Some(true)
    }
}
