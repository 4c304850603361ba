//! Calls that compiled code does not see through.

use std::sync::OnceLock;

use smallvec::SmallVec;

use super::frames;
use crate::compiler::codegen::HAS_STACK_REFS;
use crate::cpython::frame::{Frame, StackRef, Thread};
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, c, imports};
use crate::layout::Key;
use crate::uops::Known;

imports! {
    static _PyFunction_Vectorcall;
    fn _PyEval_EvalFrameDefault(thread: Thread, frame: Frame, throwing: i32) -> Obj;
    fn _PyEvalFramePushAndInit(
        thread: Thread,
        function: StackRef,
        locals: Obj,
        args: *const StackRef,
        positional: usize,
        keywords: Obj,
        previous: Frame,
    ) -> Frame;
    fn _PyObject_MakeTpCall(thread: Thread, callable: Obj, args: *const Obj, positional: usize, keywords: Obj) -> Obj;
    fn _Py_CheckFunctionResult(thread: Thread, callable: Obj, result: Obj, place: Ptr) -> Obj;
    fn PyCell_New(value: Obj) -> Obj;
    fn PyErr_Clear();
}

/// Runs the current frame from just after its `RESUME`. An even word is the result, and the frame is gone. An odd one
/// is the instruction at which the interpreter goes on, in whichever frame is current then.
pub type Entry = extern "C" fn(Frame, Thread) -> usize;

/// The odd word that names no instruction: an exception is set.
pub(super) const RAISED: usize = 1;
/// The same, and the frame that was run has ended.
pub const GONE: usize = crate::compiler::codegen::CALLEE_RAISED as usize;

/// `PY_VECTORCALL_ARGUMENTS_OFFSET`: the callee may use the word before its arguments.
const ARGUMENTS_OFFSET: usize = 1 << (usize::BITS - 1);

static ENTRY_FINDER: OnceLock<fn(Obj) -> Option<Entry>> = OnceLock::new();

/// `finder` gives the compiled start of a code object, if it has one.
pub fn set_entry_finder(finder: fn(Obj) -> Option<Entry>) {
    ENTRY_FINDER.get_or_init(|| finder);
}

/// The [`Entry`] of code that has no other. It starts at the frame's `instr_ptr`.
pub extern "C" fn run_in_interpreter(frame: Frame, thread: Thread) -> usize {
    frames::unlink(thread, frame);
    word_of(_PyEval_EvalFrameDefault(thread, frame, 0))
}

#[inline]
fn word_of(result: Obj) -> usize {
    if result.is_null() { GONE } else { result.0.0 }
}

/// Calls `values[0]` with the other values, of which the first may be null. It takes over all but those whose
/// bits are set in `lent`, and gives null if the call raises.
pub fn call(thread: Thread, values: &mut [Obj], keywords: Obj, lent: u64) -> Obj {
    match (Call { thread, values, keywords, lent }).run(false) {
        GONE => Obj::NULL,
        result => Obj(Ptr(result)),
    }
}

/// [`crate::compiler::codegen::Routine::Call`]
pub(super) extern "C" fn call_in_frame(
    thread: Thread,
    values: *mut Obj,
    count: usize,
    keywords: Obj,
    mut lent: u64,
) -> usize {
    // SAFETY: compiled code passes a buffer of its own, with at least the callable and the receiver.
    let values = unsafe { std::slice::from_raw_parts_mut(values, count) };
    if lent & HAS_STACK_REFS != 0 {
        lent &= !HAS_STACK_REFS;
        for (index, value) in (0..u32::BITS).zip(values.iter_mut()) {
            let word = StackRef(value.bits());
            (*value, lent) = (word.object(), lent | u64::from(!word.is_strong()) << index);
        }
    }
    Call { thread, values, keywords, lent }.run(true)
}

struct Call<'a> {
    thread: Thread,
    /// The callable, the receiver or null, and the arguments.
    values: &'a mut [Obj],
    keywords: Obj,
    /// Bit `i` says that value `i` is borrowed.
    lent: u64,
}

impl Call<'_> {
    #[inline(always)]
    fn run(mut self, natively: bool) -> usize {
        let callable = self.values[0];
        if callable.is_a(Known::Method) && self.values[1].is_null() {
            self.values[0] = callable.get::<Obj>(Key::PyMethodObject_im_func).incref();
            self.values[1] = callable.get::<Obj>(Key::PyMethodObject_im_self).incref();
            if !self.is_lent(0) {
                callable.decref();
            }
            self.lent &= !0b11;
        }
        let callable = self.values[0];
        let first = 1 + usize::from(self.values[1].is_null());
        if callable.is_a(Known::Function)
            && callable.get::<Ptr>(Key::PyFunctionObject_vectorcall) == _PyFunction_Vectorcall()
            && self.thread.interpreter().get::<Ptr>(Key::PyInterpreterState_eval_frame).is_null()
        {
            return self.run_python(first, natively);
        }
        let mut result = self.thread.without_hidden_frames(|| self.run_c(first));
        if result.is_null() || !self.thread.get::<Ptr>(Key::PyThreadState_current_exception).is_null() {
            result = _Py_CheckFunctionResult(self.thread, callable, result, Ptr::NULL);
        }
        for index in (0..self.values.len()).rev().filter(|&index| !self.is_lent(index)) {
            self.values[index].decref();
        }
        word_of(result)
    }

    #[inline(always)]
    fn is_lent(&self, index: usize) -> bool {
        self.lent.unbounded_shr(index as u32) & 1 == 1
    }

    #[inline(always)]
    fn positional_count(&self, first: usize) -> usize {
        self.values.len() - first - self.keywords.present().map_or(0, Obj::size)
    }

    #[inline(always)]
    fn run_c(&mut self, first: usize) -> Obj {
        let (callable, count) = (self.values[0], self.positional_count(first));
        let args = self.values[first..].as_mut_ptr().cast_const();
        let class = callable.class();
        let direct = if class.is(Known::BuiltinFunction) {
            let (method, receiver) = (Key::PyCFunctionObject_m_ml, Key::PyCFunctionObject_m_self);
            call_c_method(callable.get(method), callable.get(receiver), args, count, self.keywords)
        } else if class.is(Known::MethodDescriptor)
            && count > 0
            && self.values[first].class() == callable.get(Key::PyDescrObject_d_type)
        {
            let method = callable.get(Key::PyMethodDescrObject_d_method);
            call_c_method(method, self.values[first], args.wrapping_add(1), count - 1, self.keywords)
        } else {
            None
        };
        direct.unwrap_or_else(|| {
            let has_vectorcall = class.has_flag(Key::Py_TPFLAGS_HAVE_VECTORCALL);
            let slot = has_vectorcall.then(|| callable.offset(class.get(Key::PyTypeObject_tp_vectorcall_offset)));
            match slot.and_then(|slot| slot.read::<Ptr>().non_null()) {
                Some(function) => function.function::<Fast>()(callable, args, count | ARGUMENTS_OFFSET, self.keywords),
                None => _PyObject_MakeTpCall(self.thread, callable, args, count, self.keywords),
            }
        })
    }

    #[inline(always)]
    fn stack_ref(&self, index: usize) -> StackRef {
        let value = self.values[index];
        if self.is_lent(index) { StackRef::borrowed(value) } else { StackRef::stolen(value) }
    }

    #[inline(always)]
    fn run_python(&self, first: usize, natively: bool) -> usize {
        let thread = self.thread;
        let code: Obj = self.values[0].get(Key::PyFunctionObject_func_code);
        let Some(frame) = self.push_exact(code, first).or_else(|| self.push_and_bind(code, first)) else {
            return GONE;
        };
        // Binding can run foreign code, so the frame's code is not always the one that the function had.
        let code = frame.code();
        // The interpreter's `RESUME` would look at the same two things.
        let version: usize = code.get(Key::PyCodeObject__co_instrumentation_version);
        let is_calm = thread.get::<usize>(Key::PyThreadState_eval_breaker) == version;
        let finder = ENTRY_FINDER.get().filter(|_| natively && is_calm && frames::recursion_remaining(thread) >= 0);
        match finder.and_then(|find| find(code)) {
            Some(entry) if run_to_resume(frame, code) => entry(frame, thread),
            _ => run_in_interpreter(frame, thread),
        }
    }

    /// Pushes the frame, if the arguments are exactly the parameters.
    #[inline(always)]
    fn push_exact(&self, code: Obj, first: usize) -> Option<Frame> {
        let count = self.values.len() - first;
        let number = |member| i64::from(code.get::<i32>(member));
        let shape =
            number(Key::PyCodeObject_co_flags) & (c(Key::CO_VARARGS) | c(Key::CO_VARKEYWORDS) | c(Key::CO_OPTIMIZED));
        if !self.keywords.is_null()
            || shape != c(Key::CO_OPTIMIZED)
            || number(Key::PyCodeObject_co_argcount) != count as i64
            || number(Key::PyCodeObject_co_kwonlyargcount) != 0
        {
            return None;
        }
        let frame = frames::push(self.thread, code, self.values[0], self.thread.frame());
        frame.set(Key::_PyInterpreterFrame_f_funcobj, self.stack_ref(0));
        let (slots, locals) = (frame.slot(0), number(Key::PyCodeObject_co_nlocalsplus));
        let null = StackRef::borrowed(Obj::NULL);
        for index in 0..locals as usize {
            slots.offset(8 * index as i64).write(if index < count { self.stack_ref(first + index) } else { null });
        }
        frame.set(Key::_PyInterpreterFrame_stackpointer, slots.offset(8 * locals));
        Some(frame)
    }

    #[inline(never)]
    fn push_and_bind(&self, code: Obj, first: usize) -> Option<Frame> {
        let args: SmallVec<[StackRef; 8]> = (first..self.values.len()).map(|index| self.stack_ref(index)).collect();
        let is_optimized = i64::from(code.get::<i32>(Key::PyCodeObject_co_flags)) & c(Key::CO_OPTIMIZED) != 0;
        let globals: Obj = self.values[0].get(Key::PyFunctionObject_func_globals);
        let locals = if is_optimized { Obj::NULL } else { globals.incref() };
        let (thread, count) = (self.thread, self.positional_count(first));
        let frame = _PyEvalFramePushAndInit(
            thread,
            self.stack_ref(0),
            locals,
            args.as_ptr(),
            count,
            self.keywords,
            thread.frame(),
        );
        frame.non_null()?;
        frames::link(thread, frame);
        Some(frame)
    }
}

type Fast = extern "C" fn(Obj, *const Obj, usize, Obj) -> Obj;

/// Calls a `PyMethodDef`'s function, if its convention takes these arguments as they are.
#[inline(always)]
fn call_c_method(method: Ptr, receiver: Obj, args: *const Obj, count: usize, keywords: Obj) -> Option<Obj> {
    let flags = i64::from(method.get::<i32>(Key::PyMethodDef_ml_flags));
    let function: Ptr = method.get(Key::PyMethodDef_ml_meth);
    if flags == c(Key::METH_FASTCALL) | c(Key::METH_KEYWORDS) || flags == c(Key::METH_FASTCALL) && keywords.is_null() {
        return Some(function.function::<Fast>()(receiver, args, count, keywords));
    }
    let argument = match count {
        0 if flags == c(Key::METH_NOARGS) => Obj::NULL,
        1 if flags == c(Key::METH_O) => Ptr(args as usize).read(),
        _ => return None,
    };
    keywords.is_null().then(|| function.function::<extern "C" fn(Obj, Obj) -> Obj>()(receiver, argument))
}

/// Runs the instructions that set up a new frame's cells. It stops at anything else, and says if that is the `RESUME`.
#[inline(always)]
fn run_to_resume(frame: Frame, code: Obj) -> bool {
    for offset in 0..code.get::<i32>(Key::PyCodeObject__co_firsttraceable) as u32 {
        let [opcode, oparg] = frame.instruction(offset).read::<[u8; 2]>().map(i64::from);
        if opcode == c(Key::op_COPY_FREE_VARS) {
            let function = frame.get::<StackRef>(Key::_PyInterpreterFrame_f_funcobj).object();
            let cells = function.get::<Obj>(Key::PyFunctionObject_func_closure).tuple_items();
            for (index, cell) in (frame.local_count() - oparg..frame.local_count()).zip(cells) {
                frame.slot(index).write(StackRef::stolen(cell.incref()));
            }
        } else if opcode == c(Key::op_MAKE_CELL) {
            let initial: StackRef = frame.slot(oparg).read();
            let Some(cell) = PyCell_New(initial.object()).present() else {
                // The interpreter tries again, and raises.
                PyErr_Clear();
                return false;
            };
            frame.slot(oparg).write(StackRef::stolen(cell));
            initial.close();
        } else {
            return false;
        }
        frame.set(Key::_PyInterpreterFrame_instr_ptr, frame.instruction(offset + 1));
    }
    true
}
