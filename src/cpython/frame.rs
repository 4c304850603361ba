//! The interpreter's frames.

use super::bytecode::{CodeUnit, InstrPtr};
use super::memory::structs::{_PyInterpreterFrame, PyObject};
use super::memory::{Presents, Ptr, members, view};
use super::{Code, Function, Gil, Obj, ObjCell, OwnedRef, Slot, StackRef, c, holds, imports};
use crate::layout::{Key, RUN_BY_COMPILED_CODE};
use crate::uops::Known;

/// In place of [`RUN_BY_COMPILED_CODE`]. The interpreter uses no depth below -1.
const STALE_COUNTS: i32 = RUN_BY_COMPILED_CODE - 1;

view! {
    /// A frame on a thread's data stack or in a generator.
    pub struct Frame(_PyInterpreterFrame);
}

view! {
    /// Room for a frame.
    pub struct FrameMemory(_PyInterpreterFrame);
}

impl FrameMemory {
    /// Writes the header of a frame at the start of `code`, for which there must be room. The caller then sets the
    /// function, the locals and the stack pointer. CPython's own frames that only glue others together have no function.
    #[inline(always)]
    pub fn start(self, code: Code, function: Obj, previous: Frame) -> Frame {
        let function = function.exactly::<Function>();
        let is_hidden = code.is_hidden() && function.is_some();
        let owner = if is_hidden { Key::FRAME_OWNED_BY_INTERPRETER } else { Key::FRAME_OWNED_BY_THREAD };
        self.write_header(code, function, Some(previous), owner)
    }

    #[inline(always)]
    pub(super) fn write_header(
        self,
        code: Code,
        function: Option<Function>,
        previous: Option<Frame>,
        owner: Key,
    ) -> Frame {
        use _PyInterpreterFrame as F;
        self.0.set(F::f_executable, StackRef::stolen(code.new_ref()));
        self.0.set(F::previous, previous.to_c());
        self.0.set(F::f_globals, function.map(Function::globals).to_c());
        self.0.set(F::f_builtins, function.and_then(|function| function.builtins().get()).to_c());
        self.0.set(F::f_locals, Ptr::NULL);
        self.0.set(F::frame_obj, Ptr::NULL);
        self.0.set(F::instr_ptr, code.instruction(0).to_c());
        self.0.set(F::return_offset, 0);
        self.0.set(F::owner, c(owner) as u8);
        self.0.set(F::visited, 0);
        Frame(self.0)
    }
}

impl Frame {
    members! {
        /// Only the frame at the bottom of a thread, and that of a suspended generator, have none.
        pub fn previous, pub(super) fn set_previous: Option<Frame> = _PyInterpreterFrame::previous;
        pub fn globals: Option<Obj> = _PyInterpreterFrame::f_globals;
        pub fn builtins: Option<Obj> = _PyInterpreterFrame::f_builtins;
        /// The instruction that it is running, or is to start with.
        pub fn instruction, pub fn set_instruction: InstrPtr = _PyInterpreterFrame::instr_ptr;
        /// How many code units after its instruction it goes on, once the call that it is making returns.
        pub fn return_offset, pub fn set_return_offset: u16 = _PyInterpreterFrame::return_offset;
        fn owner, fn set_owner: i64 = _PyInterpreterFrame::owner;
        fn executable: StackRef = _PyInterpreterFrame::f_executable;
        fn frame_object: Option<Obj> = _PyInterpreterFrame::frame_obj;
    }

    /// # Safety
    ///
    /// It is the address of a frame, and the thread holds the GIL.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Frame {
        // SAFETY: by the contract.
        Frame(unsafe { Ptr::at(address).live() })
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.ptr().address()
    }

    #[inline(always)]
    pub fn gil(self) -> Gil {
        // SAFETY: a view proves it.
        unsafe { Gil::assume() }
    }

    /// The frame below one that is running.
    #[inline(always)]
    pub fn caller(self) -> Frame {
        self.previous().expect("a running frame has one below it")
    }

    /// It must not be asked of an entry frame, which has none.
    #[inline(always)]
    pub fn code(self) -> Code {
        debug_assert!(!self.is_entry());
        // SAFETY: every other frame runs a code object.
        unsafe { Code::from_c(Ptr::<PyObject>::at(Obj::bits(self.executable().reference()) as usize)) }
    }

    /// The code of any frame that has some.
    pub fn any_code(self) -> Option<Code> {
        self.executable().object()?.exactly()
    }

    #[inline(always)]
    pub fn function_slot<'a>(self) -> &'a Slot {
        self.0.cell(_PyInterpreterFrame::f_funcobj)
    }

    #[inline(always)]
    pub fn function(self) -> Option<Function> {
        self.function_slot().get().object()?.exactly()
    }

    /// The mapping in which a module or a class body keeps its names.
    #[inline(always)]
    pub fn namespace<'a>(self) -> &'a ObjCell {
        // SAFETY: it is null or a strong reference.
        unsafe { ObjCell::of(self.0.cell(_PyInterpreterFrame::f_locals)) }
    }

    #[inline(always)]
    fn first_slot(self) -> Ptr<StackRef> {
        self.0.items(_PyInterpreterFrame::localsplus)
    }

    /// The locals, and then the room for the stack.
    #[inline(always)]
    pub fn slots<'a>(self) -> &'a [Slot] {
        // SAFETY: a frame has room for these.
        unsafe { self.first_slot().cast().slice(self.code().local_count() + self.code().stack_size()) }
    }

    #[inline(always)]
    pub fn locals<'a>(self) -> &'a [Slot] {
        // SAFETY: a frame has these.
        unsafe { self.first_slot().cast().slice(self.code().local_count()) }
    }

    /// A slot, counted from the first local.
    ///
    /// # Safety
    ///
    /// The frame has it. The function's slot is one of them, at a negative index.
    #[inline(always)]
    pub unsafe fn slot<'a>(self, index: i64) -> &'a Slot {
        // SAFETY: by the contract.
        unsafe { self.first_slot().offset(index).cell() }
    }

    #[inline(always)]
    fn stack_pointer(self) -> Ptr<StackRef> {
        if _PyInterpreterFrame::stackpointer.exists() {
            self.0.get(_PyInterpreterFrame::stackpointer)
        } else {
            self.first_slot().offset(self.0.get(_PyInterpreterFrame::stacktop).into())
        }
    }

    #[inline(always)]
    fn set_stack_pointer(self, top: Ptr<StackRef>) {
        if _PyInterpreterFrame::stackpointer.exists() {
            self.0.set(_PyInterpreterFrame::stackpointer, top);
        } else {
            let count = (top.address() - self.first_slot().address()) / size_of::<StackRef>();
            self.0.set(_PyInterpreterFrame::stacktop, count as i32);
        }
    }

    /// Whether compiled code is running it, and its slots cannot say which of them own their values.
    #[inline(always)]
    pub fn may_show_unowned_locals(self) -> bool {
        _PyInterpreterFrame::stacktop.exists() && self.0.get(_PyInterpreterFrame::stacktop) <= RUN_BY_COMPILED_CODE
    }

    /// Runs foreign code for which compiled code has not brought the reference counts up to date, such as a finalizer. Where
    /// slots have no tags, the frame says so meanwhile. It is asked for only there, and must outlast `run`.
    #[inline(always)]
    pub fn with_stale_counts<R>(frame: impl FnOnce() -> Frame, run: impl FnOnce() -> R) -> R {
        let depth = _PyInterpreterFrame::stacktop.exists().then(|| frame().0.cell(_PyInterpreterFrame::stacktop));
        let marked = depth.filter(|depth| depth.get() == RUN_BY_COMPILED_CODE).inspect(|depth| depth.set(STALE_COUNTS));
        let result = run();
        marked.inspect(|depth| depth.set(RUN_BY_COMPILED_CODE));
        result
    }

    /// See [`Frame::with_stale_counts`].
    pub fn has_stale_counts(self) -> bool {
        _PyInterpreterFrame::stacktop.exists() && self.0.get(_PyInterpreterFrame::stacktop) == STALE_COUNTS
    }

    /// For a frame that compiled code has pushed and filled, and that the interpreter is to start.
    #[inline(always)]
    pub fn hand_to_interpreter(self) {
        if self.may_show_unowned_locals() {
            self.set_slots_in_use(self.code().local_count());
        }
    }

    /// How many slots are in use: the locals, and the values on the stack.
    #[inline(always)]
    pub fn slots_in_use(self) -> usize {
        (self.stack_pointer().address() - self.first_slot().address()) / size_of::<StackRef>()
    }

    #[inline(always)]
    pub fn set_slots_in_use(self, count: usize) {
        self.set_stack_pointer(self.first_slot().offset(count as i64));
    }

    /// The interpreter keeps its stack pointer in a register, and passes that on.
    #[inline(always)]
    pub fn set_stack_top(self, top: StackTop) {
        self.set_stack_pointer(top.0);
    }

    #[inline(always)]
    pub fn stack_top(self) -> StackTop {
        StackTop(self.stack_pointer())
    }

    /// The values on the stack, deepest first.
    #[inline]
    pub fn stack<'a>(self) -> &'a [Slot] {
        let locals = self.code().local_count();
        // SAFETY: the stack pointer is within the frame, above the locals.
        unsafe { self.first_slot().offset(locals as i64).cast().slice(self.slots_in_use() - locals) }
    }

    /// The word `depth` below the top of the stack.
    #[inline]
    pub fn peek(self, depth: usize) -> Option<StackRef> {
        self.stack().iter().nth_back(depth).map(Slot::get)
    }

    /// The stack must have room.
    #[inline(always)]
    pub fn push(self, value: StackRef) {
        let top = self.stack_pointer();
        // SAFETY: the bytecode compiler has sized the stack for what its instructions push.
        unsafe { top.cell() }.set(value);
        self.set_stack_pointer(top.offset(1));
    }

    pub fn pop(self) -> Option<OwnedRef> {
        let value = self.peek(0)?;
        self.set_stack_pointer(self.stack_pointer().offset(-1));
        // SAFETY: its slot is no longer in use.
        Some(unsafe { value.assume_owned() })
    }

    /// A bit for each slot of the stack that holds a tagged integer, if a word has room for them.
    pub fn stack_tags(self) -> Option<u64> {
        let mut tagged = self.stack().iter().zip(0..).filter(|(slot, _)| slot.get().as_int().is_some());
        tagged.try_fold(0, |mask, (_, index)| Some(mask | 1_u64.checked_shl(index)?))
    }

    /// A bit for each of the first 63 locals that is null.
    pub fn unbound_locals(self) -> i64 {
        let unbound = self.locals().iter().zip(0..63).filter(|(slot, _)| slot.get().object().is_none());
        unbound.fold(0, |mask, (_, index)| mask | 1 << index)
    }

    /// The offset of the instruction that it is at.
    #[inline]
    pub fn offset(self) -> u32 {
        self.code().offset_of(self.instruction())
    }

    /// The code unit that it is at, as the interpreter has made it.
    #[inline(always)]
    pub fn code_unit(self) -> CodeUnit {
        // SAFETY: a frame is always at one of its code's units.
        unsafe { self.0.get(_PyInterpreterFrame::instr_ptr).cell() }.get()
    }

    /// Where the frame goes on once the call that it is making returns.
    #[inline(always)]
    pub fn resume_point(self) -> InstrPtr {
        self.instruction().offset(self.return_offset().into())
    }

    /// Whether it lives in a generator, and not on its thread's data stack.
    #[inline(always)]
    pub fn is_generator(self) -> bool {
        self.owner() == c(Key::FRAME_OWNED_BY_GENERATOR)
    }

    #[inline(always)]
    pub fn has_frame_object(self) -> bool {
        self.frame_object().is_some()
    }

    /// Its frame object, which is made if need be. The frame must have started.
    pub(super) fn materialize(self) -> Option<Obj> {
        // SAFETY: it has none yet.
        self.frame_object().or_else(|| unsafe { imports::_PyFrame_MakeAndSetFrameObject(self) })
    }

    #[inline(always)]
    pub(super) fn has_interpreter_as_owner(self) -> bool {
        self.owner() == c(Key::FRAME_OWNED_BY_INTERPRETER)
    }

    /// Whether it marks where C code has entered the interpreter, or is the bottom of the stack. Those have no code.
    #[inline]
    pub fn is_entry(self) -> bool {
        self.has_interpreter_as_owner() && self.executable().object().is_none_or(|code| code.is(Known::None))
    }

    /// Whether it is one of ours that stands in for C code, and that the program must not see.
    ///
    /// Most who walk a thread's frames skip one that has not reached its `RESUME`. But `faulthandler` and the samplers
    /// that read another process skip only entry frames, so a hidden frame is given their owner. CPython must then
    /// neither run it nor return to it.
    ///
    /// Other C code, such as `sys._getframe` and `TypeVar`, takes the current frame as it finds it. So a hidden frame
    /// steps aside while it calls or iterates. For what else it may run, such as a finalizer, it has its caller's
    /// function, globals and `__future__` flags.
    #[inline]
    pub fn is_hidden(self) -> bool {
        self.has_interpreter_as_owner() && !self.is_entry()
    }

    /// Moves a frame that is on the data stack to other memory of its size.
    ///
    /// # Safety
    ///
    /// Nothing but its frame object will be using the old address.
    pub unsafe fn move_to(self, memory: FrameMemory) -> Frame {
        let frame = Frame(memory.0);
        // SAFETY: both have this size, and are different blocks.
        unsafe {
            (frame.address() as *mut u64)
                .copy_from_nonoverlapping(self.address() as *const u64, self.code().frame_size())
        };
        frame.set_slots_in_use(self.slots_in_use());
        frame.frame_object().and_then(Obj::exactly::<super::FrameObject>).inspect(|object| object.set_frame(frame));
        frame
    }

    /// # Safety
    ///
    /// It has ended or been moved, and holds nothing.
    pub unsafe fn into_memory(self) -> FrameMemory {
        FrameMemory(self.0)
    }

    /// Makes the frame of a generator that has finished one that the interpreter can end once more.
    pub fn make_blank(self) {
        self.0.set(_PyInterpreterFrame::frame_obj, Ptr::NULL);
        self.0.set(_PyInterpreterFrame::f_locals, Ptr::NULL);
        self.function_slot().set(StackRef::borrowed(Some(self.gil().none())));
        self.set_slots_in_use(0);
    }

    /// The programs of hidden frames count on the opposite order in every series.
    #[inline(always)]
    pub fn clears_first_local_first(self) -> bool {
        holds(Key::RELEASES_DEEPEST_FIRST) && !self.code().is_hidden()
    }

    /// Makes a hidden frame one that CPython can run and end.
    #[inline]
    pub fn reveal(self) {
        if self.is_hidden() {
            self.set_owner(c(Key::FRAME_OWNED_BY_THREAD));
        }
    }
}

/// Goes through an instruction's operands, or a frame's locals, in the order in which the interpreter lets go of them.
pub fn in_release_order<I: DoubleEndedIterator>(mut deepest_first: I) -> impl Iterator<Item = I::Item> {
    let is_forward = holds(Key::RELEASES_DEEPEST_FIRST);
    std::iter::from_fn(move || if is_forward { deepest_first.next() } else { deepest_first.next_back() })
}

/// The end of the values on a frame's stack.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct StackTop(pub(super) Ptr<StackRef>);
