//! Boxing and unboxing.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder};

use super::{Lowering, Mortality};
use crate::compiler::codegen::emit::Address;
use crate::compiler::codegen::{Routine, Stub};
use crate::compiler::ir::{Inst, Number, Release, SlotIndex};
use crate::layout::Key;
use crate::uops::{Field, Known};

impl Lowering<'_, '_> {
    pub(super) fn unbox(&mut self, number: Number, inst: &Inst) -> clif::Value {
        let [object] = self.args(inst);
        if number == Number::Float {
            return self.emit.load(F64, self.emit.member(object, Key::PyFloatObject_ob_fval));
        }
        let tag = self.emit.get(object, Key::PyLongObject_long_value_lv_tag);
        let digit = self.emit.digit(object, 0);
        self.emit.with_sign(tag, digit)
    }

    pub(super) fn unbox_wide(&mut self, inst: &Inst) -> clif::Value {
        let [object] = self.args(inst);
        let (long, (done, result)) = (self.emit.cold_block(), self.emit.join());
        let one_digit = 1 << self.emit.c(Key::_PyLong_NON_SIZE_BITS);
        let tag = self.emit.get(object, Key::PyLongObject_long_value_lv_tag);
        let is_short = self.emit.compare(IntCC::UnsignedLessThan, tag, 3 * one_digit);
        self.emit.require(is_short, true, long);
        // Alignment leaves room for a second digit in every int, so it can be read before it is known to count.
        let (low, high) = (self.emit.digit(object, 0), self.emit.digit(object, 1));
        let shift = self.emit.c(Key::PyLong_SHIFT);
        let high = self.emit.ins().ishl_imm_u(high, shift);
        let both = self.emit.ins().bor(low, high);
        let is_compact = self.emit.compare(IntCC::UnsignedLessThan, tag, 2 * one_digit);
        let magnitude = self.emit.ins().select(is_compact, low, both);
        let value = self.emit.with_sign(tag, magnitude);
        self.emit.jump_with(done, value);

        self.emit.switch(long);
        let value = self.emit.ask_stub(Stub::UnboxLong, object);
        self.emit.jump_with(done, value);
        self.emit.switch(done);
        result
    }

    /// `[raw]`, `[raw, object]` or `[raw, object, marker]`
    pub(super) fn box_unless_boxed(&mut self, number: Number, inst: &Inst) -> clif::Value {
        let (done, result) = self.emit.join();
        if let Some(&value) = inst.args.get(1) {
            let (object, unboxed) = (self.get(value), self.emit.block());
            let is_marker = match inst.args.get(2).map(|&marker| self.get(marker)) {
                Some(marker) => self.emit.ins().icmp(IntCC::Equal, object, marker),
                None => self.emit.compare(IntCC::Equal, object, self.known(number.marker())),
            };
            self.emit.require(is_marker, false, unboxed);
            self.incref_value(value);
            self.emit.jump_with(done, object);
            self.emit.switch(unboxed);
        }
        let [raw] = self.args(inst);
        self.new_box(number, raw, done);
        self.emit.switch(done);
        result
    }

    /// A new reference to the number.
    fn boxed(&mut self, number: Number, raw: clif::Value) -> clif::Value {
        let (done, object) = self.emit.join();
        self.new_box(number, raw, done);
        self.emit.switch(done);
        object
    }

    /// Jumps to `done` with a new reference.
    fn new_box(&mut self, number: Number, raw: clif::Value, done: clif::Block) {
        let slow = self.emit.cold_block();
        if number == Number::Int {
            let (index, is_small) = self.small_int_index(raw);
            let (is_large, large) = (self.emit.opposite(is_small), self.emit.block());
            self.emit.require(is_large, false, large);
            let size = self.emit.c(Key::sizeof_PyLongObject);
            let offset = match (size as u64).is_power_of_two() {
                true => self.emit.ins().ishl_imm_u(index, i64::from(size.trailing_zeros())),
                false => self.emit.ins().imul_imm_s(index, size),
            };
            let table = self.known(Known::FirstSmallInt);
            let object = self.emit.ins().iadd_imm_s(offset, table);
            self.emit.jump_with(done, object);
            self.emit.switch(large);
            let fits = self.fits_one_digit(raw);
            self.emit.require(fits, true, slow);
        }
        let list = self.emit.free_list(number);
        let object = self.emit.get(list, Key::_Py_freelist_freelist);
        self.emit.require(object, true, slow);
        // The list is linked through the reference counts, and its objects keep their class.
        let next = self.emit.load(I64, Address(object, 0));
        self.emit.set(list, Key::_Py_freelist_freelist, next);
        self.emit.bump(I64, self.emit.member(list, Key::_Py_freelist_size), -1);
        self.emit.set_word(object, Key::PyObject_ob_refcnt, 1);
        self.fill_box(number, object, raw);
        self.emit.jump_with(done, object);

        self.emit.switch(slow);
        let routine = if number == Number::Int { Routine::BoxInt } else { Routine::BoxFloat };
        let object = self.emit.ask_stub(Stub::Saving(routine), raw);
        self.emit.jump_with(done, object);
    }

    /// The place of an int among the small ones, and whether it is one of them.
    fn small_int_index(&mut self, raw: clif::Value) -> (clif::Value, clif::Value) {
        let small = self.emit.layout.small_ints();
        let index = self.emit.ins().iadd_imm_s(raw, -small.start);
        (index, self.emit.compare(IntCC::UnsignedLessThan, index, small.end - small.start))
    }

    fn fits_one_digit(&mut self, raw: clif::Value) -> clif::Value {
        let largest = (1 << self.emit.c(Key::PyLong_SHIFT)) - 1;
        let shifted = self.emit.ins().iadd_imm_s(raw, largest);
        self.emit.compare(IntCC::UnsignedLessThanOrEqual, shifted, 2 * largest)
    }

    /// An int must have exactly one digit.
    fn fill_box(&mut self, number: Number, object: clif::Value, raw: clif::Value) {
        if number == Number::Float {
            return self.emit.set(object, Key::PyFloatObject_ob_fval, raw);
        }
        // Twice the sign bit is the code of the sign.
        let negative = self.emit.ins().ushr_imm_u(raw, 63);
        let sign_bits = self.emit.ins().iadd(negative, negative);
        let one_digit = 1 << self.emit.c(Key::_PyLong_NON_SIZE_BITS);
        let tag = self.emit.ins().iadd_imm_s(sign_bits, one_digit);
        self.emit.set(object, Key::PyLongObject_long_value_lv_tag, tag);
        let magnitude = self.emit.ins().iabs(raw);
        let digit = self.emit.ins().ireduce(I32, magnitude);
        self.emit.set(object, Key::PyLongObject_long_value_ob_digit, digit);
    }

    /// Overwrites a box of the number's class, or goes to `otherwise` if it is shared or would not do.
    fn refill_box(&mut self, number: Number, old: clif::Value, raw: clif::Value, otherwise: clif::Block) {
        let count = self.emit.load(I32, self.emit.member(old, Key::PyObject_ob_refcnt));
        let is_unique = self.emit.compare(IntCC::Equal, count, 1);
        self.emit.require(is_unique, true, otherwise);
        if number == Number::Int {
            let (_, is_small) = self.small_int_index(raw);
            self.emit.require(is_small, false, otherwise);
            let fits = self.fits_one_digit(raw);
            self.emit.require(fits, true, otherwise);
        }
        self.fill_box(number, old, raw);
    }

    /// `[frame, raw]`
    pub(super) fn store_slot_number(&mut self, index: SlotIndex, number: Number, inst: &Inst) -> clif::Value {
        let ([frame, raw], tag) = (self.args(inst), self.emit.c(Key::Py_TAG_REFCNT));
        let replace = if number == Number::Int { self.emit.block() } else { self.emit.cold_block() };
        let (done, result) = self.emit.join();
        let old = self.emit.load(I64, self.slot(frame, index));
        self.require_strong(old, replace);
        let class = self.emit.get(old, Key::PyObject_ob_type);
        let is_alike = self.emit.compare(IntCC::Equal, class, self.known(number.class()));
        self.emit.require(is_alike, true, replace);
        self.refill_box(number, old, raw, replace);
        let null = self.emit.word(tag);
        self.emit.jump_with(done, null);

        self.emit.switch(replace);
        let new = self.boxed(number, raw);
        let word = if number == Number::Int { self.tag_if_immortal(new, new) } else { new };
        self.emit.store(self.slot(frame, index), word);
        self.emit.jump_with(done, old);
        self.emit.switch(done);
        result
    }

    /// `[owner, pointer, index, raw, old]`
    pub(super) fn store_number(&mut self, field: Field, number: Number, inst: &Inst) -> clif::Value {
        let (raw, old) = (self.get(inst.args[3]), self.get(inst.args[4]));
        // Small ints are common, and never have a box of their own.
        let replace = if number == Number::Int { self.emit.block() } else { self.emit.cold_block() };
        let (done, result) = self.emit.join();
        self.refill_box(number, old, raw, replace);
        self.emit.jump_with(done, old);

        self.emit.switch(replace);
        let new = self.boxed(number, raw);
        let address = self.field_address(field, inst);
        self.emit.store(address, new);
        self.decref(old, Mortality::Unknown, Release::Quiet, inst);
        self.emit.jump_with(done, new);
        self.emit.switch(done);
        result
    }
}
