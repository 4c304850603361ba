//! Calls that compiled code does not see through.

use smallvec::SmallVec;

use super::{Completion, CompletionWord, Runtime, push_frame, unwinding};
use crate::compiler::codegen::HAS_STACK_REFS;
use crate::cpython::{
    Builtin, Code, Dict, Frame, Function, List, Method, Obj, Owned, OwnedRef, Sequence, StackRef, Thread, Tuple, c,
    imports, in_release_order,
};
use crate::layout::Key;
use crate::uops::Known;

/// The [`super::RegionFn`] of code that has no other: a nested interpreter, which starts at the frame's instruction.
///
/// # Safety
///
/// The frame is the current one, and is whole.
pub unsafe extern "C" fn run_in_interpreter(frame: Frame, thread: Thread) -> CompletionWord {
    frame.hand_to_interpreter();
    thread.unlink(frame);
    // SAFETY: by the contract.
    Completion::of_call(unsafe { unwinding::interpret_callee(thread, frame) }).encode()
}

/// Calls `values[0]` with the other values, of which the first may be null. Python code is run by the interpreter.
///
/// # Safety
///
/// No other value is null. The caller gives up a reference to each, except those whose bits are set in `lent`.
pub unsafe fn call(thread: Thread, values: &mut [Option<Obj>], keywords: Option<Tuple>, lent: u64) -> Option<Owned> {
    match (Call { thread, values, keywords, lent }).run(false).decode() {
        Completion::Returned(result) => Some(result),
        _ => None,
    }
}

/// [`crate::compiler::codegen::Routine::Call`]
pub(super) unsafe extern "C" fn call_in_frame(
    thread: Thread,
    words: *mut u64,
    count: usize,
    keywords: Option<Tuple>,
    mut lent: u64,
) -> CompletionWord {
    // SAFETY: compiled code passes a buffer of its own, with the values that `call` takes. With the flag, some of them
    // are the words of slots, none of which is a tagged integer.
    let values = unsafe {
        if lent & HAS_STACK_REFS != 0 {
            lent &= !HAS_STACK_REFS;
            for (index, bits) in (0..u32::BITS).zip(std::slice::from_raw_parts_mut(words, count)) {
                let word = StackRef::from_bits(*bits);
                (*bits, lent) = (Obj::bits(word.reference()), lent | u64::from(!word.is_strong()) << index);
            }
        }
        std::slice::from_raw_parts_mut(words.cast(), count)
    };
    Call { thread, values, keywords, lent }.run(true)
}

/// Its values are as [`call`] describes them.
struct Call<'a> {
    thread: Thread,
    /// The callable, the receiver or null, and the arguments.
    values: &'a mut [Option<Obj>],
    keywords: Option<Tuple>,
    /// Bit `i` says that value `i` is borrowed.
    lent: u64,
}

impl Call<'_> {
    #[inline(always)]
    fn run(mut self, natively: bool) -> CompletionWord {
        if let (Some(method), None) = (self.callable().exactly::<Method>(), self.values[1]) {
            let parts = [method.function(), method.receiver()].map(|part| Some(part.new_ref().leak()));
            drop(self.take(0));
            self.values[..2].copy_from_slice(&parts);
            self.lent &= !0b11;
        }
        if self.values[1].is_some_and(|receiver| receiver.is(Known::Unpacked)) {
            return self.run_unpacked(natively);
        }
        let (callable, first) = (self.callable(), 1 + usize::from(self.values[1].is_none()));
        if let Some(function) = callable.exactly::<Function>()
            && function.has_default_vectorcall()
            && !self.thread.interpreter().has_frame_evaluator()
        {
            return self.run_python(function, first, natively);
        }
        let (thread, keywords) = (self.thread, self.keywords);
        let args = std::ptr::slice_from_raw_parts_mut(
            self.values.as_mut_ptr().wrapping_add(first).cast(),
            self.values.len() - first,
        );
        // SAFETY: the arguments are not null, and the callable's word or the receiver's lies before them.
        let result = thread.without_hidden_frames(|| unsafe { callable.call_in_buffer(thread, args, keywords) });
        let result = thread.check_result(callable, result);
        in_release_order(0..self.values.len()).for_each(|index| drop(self.take(index)));
        Completion::of_call(result).encode()
    }

    #[inline(always)]
    fn callable(&self) -> Obj {
        // SAFETY: the type's invariant.
        unsafe { self.values[0].unwrap_unchecked() }
    }

    #[inline(always)]
    fn is_lent(&self, index: usize) -> bool {
        self.lent.unbounded_shr(index as u32) & 1 == 1
    }

    /// The caller's reference to a value, if it has given us one. Each is taken once.
    #[inline(always)]
    fn take(&self, index: usize) -> Option<Owned> {
        // SAFETY: the type's invariant.
        self.values[index].filter(|_| !self.is_lent(index)).map(|value| unsafe { value.assume_owned() })
    }

    /// The same, for a slot of the callee's frame.
    #[inline(always)]
    fn take_word(&self, index: usize) -> StackRef {
        self.take(index).map_or(StackRef::borrowed(self.values[index]), StackRef::stolen)
    }

    #[inline(always)]
    fn run_python(&self, function: Function, first: usize, natively: bool) -> CompletionWord {
        let frame = self.push_exact(function, first).or_else(|| self.push_and_bind(function, first));
        frame.map_or(Completion::Unwound.encode(), |frame| self.enter(frame, natively))
    }

    /// Its values are the callable, a marker, the positional arguments, and the dict of keywords if there is one.
    #[inline(never)]
    fn run_unpacked(&self, natively: bool) -> CompletionWord {
        let own =
            |index: usize| self.values.get(index)?.map(|value| self.take(index).unwrap_or_else(|| value.new_ref()));
        let (Some(callable), Some(args)) = (own(0), own(2)) else { unreachable!("the uop passes both") };
        match start_unpacked(self.thread, callable, args, own(3).and_then(|keywords| keywords.narrow().ok())) {
            Ok(frame) => self.enter(frame, natively),
            Err(result) => Completion::of_call(result).encode(),
        }
    }

    /// Runs a frame that has just been linked.
    #[inline(always)]
    fn enter(&self, frame: Frame, natively: bool) -> CompletionWord {
        let thread = self.thread;
        // Binding can run foreign code, so the frame's code is not always the one that the function had.
        let code = frame.code();
        // The interpreter's `RESUME` would look at the same things.
        let is_calm = thread.eval_breaker() == code.instrumentation_version() && thread.recursion_remaining() >= 0;
        let find = || Runtime::get(thread.gil()).regions.after(code.instruction(code.first_traceable()));
        let region = (natively && is_calm).then(find).flatten().filter(|_| run_to_resume(frame, code));
        // SAFETY: the frame is current, and has come to the region's start if there is one.
        unsafe { region.unwrap_or(run_in_interpreter)(frame, thread) }
    }

    /// Pushes the frame, if the arguments are exactly the parameters.
    #[inline(always)]
    fn push_exact(&self, function: Function, first: usize) -> Option<Frame> {
        let (code, count) = (function.code(), self.values.len() - first);
        (self.keywords.is_none() && takes_exactly(code, count)).then(|| {
            let frame = push_frame(self.thread, code, *function, self.thread.frame());
            frame.function_slot().set(self.take_word(0));
            let locals = frame.locals();
            for (index, slot) in locals.iter().enumerate() {
                slot.set(if index < count { self.take_word(first + index) } else { StackRef::null() });
            }
            frame.set_slots_in_use(locals.len());
            frame
        })
    }

    #[inline(never)]
    fn push_and_bind(&self, function: Function, first: usize) -> Option<Frame> {
        let args: SmallVec<[StackRef; 8]> = (first..self.values.len()).map(|index| self.take_word(index)).collect();
        let (thread, keywords, locals) = (self.thread, self.keywords, function.new_namespace(function.code()));
        let count = args.len() - keywords.map_or(0, Tuple::len);
        // SAFETY: there is a word for each argument, and the call takes them all over.
        let frame = unsafe {
            imports::_PyEvalFramePushAndInit(
                thread,
                self.take_word(0),
                locals,
                args.as_ptr(),
                count,
                keywords,
                thread.frame(),
            )
        };
        frame.inspect(|&frame| thread.link(frame))
    }
}

#[inline(always)]
fn takes_exactly(code: Code, count: usize) -> bool {
    let shape = code.flags() & (c(Key::CO_VARARGS) | c(Key::CO_VARKEYWORDS) | c(Key::CO_OPTIMIZED));
    shape == c(Key::CO_OPTIMIZED) && code.positional_count() == count && code.keyword_only_count() == 0
}

/// Does what `CALL_FUNCTION_EX` does, up to where it has linked the frame of a Python function. Anything else is called,
/// and the error is then its result.
pub(super) fn start_unpacked(
    thread: Thread,
    callable: Owned,
    args: Owned,
    keywords: Option<Owned<Dict>>,
) -> Result<Frame, Option<Owned>> {
    // They are let go in the opposite order.
    let (callable, mut args, keywords) = (callable, args, keywords);
    let find_function = || {
        let is_ordinary = |it: &Function| it.has_default_vectorcall() && it.code().has_flag(Key::CO_OPTIMIZED);
        callable.exactly().filter(is_ordinary).filter(|_| !thread.interpreter().has_frame_evaluator())
    };
    let items = args.downcast::<Sequence>().filter(|_| args.is_a(Known::Tuple) || args.is_a(Known::List));
    if let (Some(function), Some(items), None) = (find_function(), items.map(Sequence::items), &keywords)
        && takes_exactly(function.code(), items.len())
    {
        let frame = push_frame(thread, function.code(), *function, thread.frame());
        frame.function_slot().set(StackRef::stolen(callable));
        frame
            .locals()
            .iter()
            .enumerate()
            .for_each(|(index, slot)| slot.set(StackRef::strong(items.get(index).copied())));
        frame.set_slots_in_use(frame.locals().len());
        return Ok(frame);
    }
    if let (Some(builtin), Some(items), None) = (callable.exactly::<Builtin>(), args.exactly::<List>(), &keywords)
        && builtin.definition().takes(items.len())
    {
        // These references stand for the tuple's, which lets go of the last first.
        let held: SmallVec<[Owned; 4]> = items.items().iter().map(|item| item.new_ref()).collect();
        drop(args);
        let result = callable.call_directly(thread, &held.iter().map(Owned::get).collect::<SmallVec<[Obj; 4]>>());
        held.into_iter().rev().for_each(drop);
        return Err(result);
    }
    if !args.is_a(Known::Tuple) {
        (imports::_Py_Check_ArgsIterable(thread, *callable, *args) >= 0).then_some(()).ok_or(None)?;
        args = imports::PySequence_Tuple(*args).ok_or(None)?.upcast();
    }
    let positional = args.downcast::<Tuple>().ok_or(None)?;
    if find_function().is_none() {
        let result = imports::PyObject_Call(*callable, positional, keywords.as_deref().copied());
        in_release_order([Some(callable), Some(args), keywords.map(Owned::upcast)].into_iter()).for_each(drop);
        return Err(result);
    }
    // SAFETY: these are a function and a tuple of this length.
    let frame = unsafe {
        let (function, args, count) = (StackRef::stolen(callable), args.cast_owned(), positional.len());
        imports::_PyEvalFramePushAndInit_Ex(thread, function, None, count, args, keywords, thread.frame())
    };
    frame.inspect(|&frame| thread.link(frame)).ok_or(None)
}

/// Runs the instructions that set up a new frame's cells. It stops at anything else, and says if that is the `RESUME`.
#[inline(always)]
fn run_to_resume(frame: Frame, code: Code) -> bool {
    for offset in 0..code.first_traceable() {
        let (unit, locals) = (code.unit(offset), frame.locals());
        if unit.is(Key::op_COPY_FREE_VARS) {
            let cells = frame.function().and_then(Function::closure).map_or(&[][..], Tuple::items);
            for (slot, &cell) in locals[locals.len() - usize::from(unit.oparg)..].iter().zip(cells) {
                slot.set(StackRef::stolen(cell.new_ref()));
            }
        } else if unit.is(Key::op_MAKE_CELL) {
            let slot = &locals[usize::from(unit.oparg)];
            let Some(cell) = imports::PyCell_New(frame.gil(), slot.get().object()) else {
                // The interpreter tries again, and raises.
                imports::PyErr_Clear(frame.gil());
                return false;
            };
            drop(OwnedRef::replace(slot, StackRef::stolen(cell.upcast())));
        } else {
            return false;
        }
        frame.set_instruction(code.instruction(offset + 1));
    }
    true
}
