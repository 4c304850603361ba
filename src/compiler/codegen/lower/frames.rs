//! Frames: their slots, linking and unlinking them, and the state of their thread.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder};

use super::headers::Member;
use super::{Condition, Lowering, Mortality};
use crate::compiler::codegen::emit::{Address, TRUSTED};
use crate::compiler::codegen::{Routine, StackShare, Stub, Symbol};
use crate::compiler::ir::{Inst, Kind, Release, SlotIndex, Value};
use crate::compiler::trace::{Code, ConstId};
use crate::layout::{Key, RUN_BY_COMPILED_CODE};
use crate::uops::{Known, Ty};

impl<'r> Lowering<'_, 'r> {
    pub(super) fn code(&self, id: ConstId) -> &'r Code {
        self.trace.constants().code(id).expect("a frame runs a code object")
    }

    pub(super) fn slot(&self, frame: clif::Value, index: SlotIndex) -> Address {
        Address(frame, self.emit.c(Key::_PyInterpreterFrame_localsplus) as i32 + 8 * index)
    }

    fn borrowed_tag(&self) -> i64 {
        self.emit.c(Key::Py_TAG_REFCNT)
    }

    pub(super) fn slot_bits(&mut self, index: SlotIndex, inst: &Inst) -> clif::Value {
        let [frame] = self.args(inst);
        self.emit.load(I64, self.slot(frame, index))
    }

    pub(super) fn load_slot(&mut self, index: SlotIndex, inst: &Inst) -> clif::Value {
        let (bits, mask) = (self.slot_bits(index, inst), !self.borrowed_tag());
        let plain_pointers = [
            Key::_PyInterpreterFrame_f_globals,
            Key::_PyInterpreterFrame_f_builtins,
            Key::_PyInterpreterFrame_f_locals,
        ];
        let is_plain = plain_pointers.into_iter().any(|member| self.emit.layout.frame_slot(member) == index);
        if is_plain || !self.emit.layout.has_tags() { bits } else { self.emit.ins().band_imm_s(bits, mask) }
    }

    /// The tagged word that shows a value without owning it.
    pub(super) fn borrowed_word(&mut self, value: Value) -> clif::Value {
        let (shift, tag) = match self.region[value].ty {
            Ty::Int => (self.emit.c(Key::Py_TAGGED_SHIFT), self.emit.c(Key::Py_INT_TAG)),
            _ => (0, self.borrowed_tag()),
        };
        if let Some(bits) = self.constant(value) {
            return self.emit.word(bits << shift | tag);
        }
        let mut bits = self.get(value);
        if shift != 0 {
            bits = self.emit.ins().ishl_imm_u(bits, shift);
        }
        // The low bits are clear, and an addition need not overwrite its operand.
        self.emit.ins().iadd_imm_s(bits, tag)
    }

    /// The tagged word that takes over a reference. The interpreter expects an immortal object to be tagged.
    pub(super) fn stolen_word(&mut self, value: Value) -> clif::Value {
        if self.is_uncounted(value) || self.region[value].ty == Ty::Int {
            return self.borrowed_word(value);
        }
        let object = self.get(value);
        if self.mortality(value) == Mortality::Mortal || !self.emit.layout.has_tags() {
            return object;
        }
        let mut counted = object;
        if self.region[value].nullable {
            let none = self.emit.word(self.known(Known::None));
            counted = self.emit.ins().select(object, object, none);
        }
        self.tag_if_immortal(object, counted)
    }

    /// `counted` is the object, or an immortal one in the place of null.
    pub(super) fn tag_if_immortal(&mut self, object: clif::Value, counted: clif::Value) -> clif::Value {
        if !self.emit.layout.has_tags() {
            return object;
        }
        let Address(base, offset) = self.emit.member(counted, Key::PyObject_ob_refcnt);
        let count = self.emit.ins().uload32(TRUSTED, base, offset);
        let is_immortal = self.emit.ins().ushr_imm_u(count, 31);
        debug_assert_eq!(self.borrowed_tag(), 1);
        self.emit.ins().iadd(object, is_immortal)
    }

    pub(super) fn shadow(&mut self, index: SlotIndex, inst: &Inst) {
        let ([frame], word) = (self.args(inst), self.borrowed_word(inst.args[1]));
        self.emit.store(self.slot(frame, index), word);
    }

    pub(super) fn store_slot(&mut self, index: SlotIndex, inst: &Inst) {
        let ([frame], word) = (self.args(inst), self.stolen_word(inst.args[1]));
        self.emit.store(self.slot(frame, index), word);
    }

    /// `[frame, bits]`
    pub(super) fn close_slot(&mut self, release: Release, inst: &Inst) {
        let (bits, done) = (self.get(inst.args[1]), self.emit.block());
        let mortality = self.require_strong(bits, done);
        let count = self.count_reference(bits, -1, mortality);
        self.free_if_zero(bits, count, release, inst, done);
    }

    /// Goes on only if the word of a slot is a strong reference, and says what is then known of its object.
    pub(super) fn require_strong(&mut self, bits: clif::Value, otherwise: clif::Block) -> Mortality {
        if !self.emit.layout.has_tags() {
            self.emit.require(bits, true, otherwise);
            return Mortality::Unknown;
        }
        let tag = self.borrowed_tag();
        let is_borrowed = self.emit.ins().band_imm_u(bits, tag);
        self.emit.require(is_borrowed, false, otherwise);
        Mortality::Mortal
    }

    /// See [`RUN_BY_COMPILED_CODE`].
    pub(super) fn mark_frame(&mut self, frame: clif::Value) {
        if !self.emit.layout.has_tags() {
            let mark = self.emit.ins().iconst(I32, i64::from(RUN_BY_COMPILED_CODE as u32));
            self.emit.set(frame, Key::_PyInterpreterFrame_stacktop, mark);
        }
    }

    pub(super) fn can_pop(&mut self, inst: &Inst) -> Condition {
        let [frame] = self.args(inst);
        !Condition::nonzero(self.emit.get(frame, Key::_PyInterpreterFrame_frame_obj))
    }

    pub(super) fn set_position(&mut self, frame: clif::Value, code: ConstId, offset: u32) {
        self.emit.set_word(frame, Key::_PyInterpreterFrame_instr_ptr, self.trace.instruction_address(code, offset));
    }

    /// `[parent, globals, builtins]`
    pub(super) fn push_frame(&mut self, id: ConstId, inst: &Inst, later: &[Inst]) -> clif::Value {
        let (code, thread) = (self.code(id), self.thread());
        let (new_chunk, (placed, frame)) = (self.emit.cold_block(), self.emit.join());
        let top = self.emit.get(thread, Key::PyThreadState_datastack_top);
        let new_top = self.emit.ins().iadd_imm_s(top, 8 * i64::from(code.frame_size));
        let limit = self.emit.get(thread, Key::PyThreadState_datastack_limit);
        let fits = self.emit.ins().icmp(IntCC::UnsignedLessThan, new_top, limit);
        self.emit.require(fits, true, new_chunk);
        self.emit.set(thread, Key::PyThreadState_datastack_top, new_top);
        self.emit.jump_with(placed, top);
        self.emit.switch(new_chunk);
        let size = self.emit.word(code.frame_size.into());
        let first = self.emit.ask_stub(Stub::Saving(Routine::PushFrame), size);
        self.emit.jump_with(placed, first);
        self.emit.switch(placed);

        let immortal = self.trace.constants()[id].immortal;
        let executable = self.emit.word(self.address_of(id) | if immortal { self.borrowed_tag() } else { 0 });
        if !immortal {
            self.count_reference(executable, 1, Mortality::Mortal);
        }
        let members = [
            (Key::_PyInterpreterFrame_f_executable, Member::Register(executable)),
            (Key::_PyInterpreterFrame_previous, Member::Value(inst.args[0])),
            (Key::_PyInterpreterFrame_f_globals, Member::Value(inst.args[1])),
            (Key::_PyInterpreterFrame_f_builtins, Member::Value(inst.args[2])),
        ];
        self.write_header(frame, members);
        if !is_positioned_at_once(inst.result, later) {
            self.set_position(frame, id, 0);
        }
        if self.emit.layout.has_tags() {
            let Address(_, stack_base) = self.slot(frame, code.locals as SlotIndex);
            let stack_base = self.emit.ins().iadd_imm_s(frame, i64::from(stack_base));
            self.emit.set(frame, Key::_PyInterpreterFrame_stackpointer, stack_base);
        }
        self.mark_frame(frame);
        // A hidden frame without a function, and so without globals, stands for one of CPython's own.
        let is_hidden = code.is_hidden && self.constant(inst.args[1]) != Some(0);
        self.set_small_members(
            frame,
            if is_hidden { Key::FRAME_OWNED_BY_INTERPRETER } else { Key::FRAME_OWNED_BY_THREAD },
        );
        self.emit.set(thread, Key::PyThreadState_current_frame, frame);
        self.charge_recursion(thread, 1);
        frame
    }

    pub(super) fn pop_frame(&mut self, code: Option<ConstId>, inst: &Inst) {
        let ([frame], thread) = (self.args(inst), self.thread());
        let previous = self.emit.get(frame, Key::_PyInterpreterFrame_previous);
        let (special, done) = (self.emit.cold_block(), self.emit.block());
        if self.region.recurses {
            // A stand-in has nothing to undo.
            let real = self.emit.cold_block();
            self.emit.ins().brif(previous, real, &[], done, &[]);
            self.emit.switch(real);
        }
        self.emit.set(thread, Key::PyThreadState_current_frame, previous);
        self.charge_recursion(thread, -1);

        let chunk = self.emit.get(thread, Key::PyThreadState_datastack_chunk);
        let data = self.emit.c(Key::_PyStackChunk_data);
        let first = self.emit.ins().iadd_imm_s(chunk, data);
        let begins_chunk = self.emit.ins().icmp(IntCC::Equal, frame, first);
        self.emit.require(begins_chunk, false, special);
        if self.emit.layout.has(Key::PyThreadState_last_profiled_frame) {
            let profiled = self.emit.get(thread, Key::PyThreadState_last_profiled_frame);
            let is_profiled = self.emit.ins().icmp(IntCC::Equal, frame, profiled);
            self.emit.require(is_profiled, false, special);
        }
        self.emit.set(thread, Key::PyThreadState_datastack_top, frame);
        self.emit.jump(done);
        self.emit.switch(special);
        self.emit.call_stub(Stub::Saving(Routine::PopFrame), frame);
        self.emit.jump(done);
        self.emit.switch(done);

        if let Some(code) = code.filter(|&code| !self.trace.constants()[code].immortal) {
            let code = self.emit.word(self.address_of(code));
            self.decref(code, Mortality::Mortal, Release::Quiet, inst);
        }
    }

    /// Whether the region's assumptions hold, and no tool has started that CPython does not announce.
    pub(super) fn is_valid(&mut self) -> Condition {
        let (byte, interpreter) = (self.emit.symbol(Symbol::Validity), self.emit.symbol(Symbol::Interpreter));
        let valid = self.emit.load(I8, Address(byte, 0));
        let tracer = self.emit.get(interpreter, Key::interpreter_ref_tracer);
        let Address(base, offset) = self.emit.member(interpreter, Key::PyInterpreterState_active_func_watchers);
        let watchers = self.emit.ins().uload8(I64, TRUSTED, base, offset);
        let mut tools = self.emit.ins().bor(tracer, watchers);
        if let Some(expected) = self.tool_version {
            let mut change = self.emit.get(interpreter, Key::PyInterpreterState_ceval_instrumentation_version);
            if expected != 0 {
                change = self.emit.ins().iadd_imm_s(change, -(expected as i64));
            }
            let evaluator = self.emit.get(interpreter, Key::PyInterpreterState_eval_frame);
            change = self.emit.ins().bor(change, evaluator);
            tools = self.emit.ins().bor(tools, change);
        }
        self.conjunction(Condition::nonzero(valid), !Condition::nonzero(tools))
    }

    /// Nonzero if the eval breaker is set.
    pub(super) fn events(&mut self) -> clif::Value {
        let (breaker, mask) =
            (self.emit.get(self.thread(), Key::PyThreadState_eval_breaker), self.emit.c(Key::_PY_EVAL_EVENTS_MASK));
        self.emit.ins().band_imm_u(breaker, mask)
    }

    pub(super) fn handle_events(&mut self, inst: &Inst) {
        let (events, pending, done) = (self.events(), self.emit.cold_block(), self.emit.block());
        self.emit.ins().brif(events, pending, &[], done, &[]);
        self.emit.switch(pending);
        let raised = self.emit.ask_stub(Stub::Saving(Routine::HandleEvents), self.thread());
        let exit = self.exit_of(inst);
        self.emit.ins().brif(raised, exit, &[], done, &[]);
        self.emit.switch(done);
    }

    /// Counts frames against the recursion limit, or gives them back if negative.
    pub(super) fn charge_recursion(&mut self, thread: clif::Value, frames: i64) {
        self.emit.bump(I32, self.emit.member(thread, Key::PyThreadState_py_recursion_remaining), -frames);
    }

    pub(super) fn recursion_remaining(&mut self) -> clif::Value {
        let Address(base, offset) = self.emit.member(self.thread(), Key::PyThreadState_py_recursion_remaining);
        self.emit.ins().sload32(TRUSTED, base, offset)
    }

    pub(super) fn has_stack_room(&mut self) -> Condition {
        let share = if self.region.recurses { StackShare::FRAMELESS } else { StackShare::GENERAL };
        let top = self.emit.get(self.thread(), Key::_PyThreadStateImpl_c_stack_top);
        let limit = self.emit.get(self.thread(), Key::_PyThreadStateImpl_c_stack_soft_limit);
        let size = self.emit.ins().isub(top, limit);
        let (part, most) =
            (self.emit.ins().ushr_imm_u(size, i64::from(share.shift)), self.emit.word(share.most as i64));
        let part = self.emit.ins().umin(part, most);
        let allowed = self.emit.ins().iadd_imm_s(part, StackShare::BASE as i64);
        let pointer = self.emit.ins().get_stack_pointer(I64);
        let used = self.emit.ins().isub(top, pointer);
        Condition::nonzero(self.emit.ins().icmp(IntCC::UnsignedLessThan, used, allowed))
    }
}

/// Whether a new frame gets its position before anything can look at it.
fn is_positioned_at_once(frame: Option<Value>, later: &[Inst]) -> bool {
    let is_unobserved = |inst: &&Inst| {
        inst.exit.is_none()
            && matches!(inst.kind, Kind::Nop | Kind::Constant(_) | Kind::Load(_) | Kind::Incref | Kind::Shadow(_))
            || matches!(inst.kind, Kind::SetPosition(..) | Kind::PushFrame(_))
    };
    let positions = |inst: &Inst| matches!(inst.kind, Kind::SetPosition(..)) && Some(inst.args[0]) == frame;
    later.iter().take_while(is_unobserved).any(positions)
}
