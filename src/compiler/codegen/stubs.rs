//! The code of the stubs through which regions reach rare routines.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};
use cranelift_codegen::isa::CallConv;

use super::emit::{Address, Emitter};
use super::{Routine, Stub, Symbol};
use crate::compiler::ir::Number;
use crate::layout::Key;

pub fn build(mut emit: Emitter, stub: Stub) {
    let [] = emit.begin(CallConv::PreserveAll, None);
    let cell = emit.symbol(Symbol::StubWord);
    let argument = emit.load(I64, Address(cell, 0));
    match stub {
        Stub::Saving(routine) => {
            let callee = emit.symbol(Symbol::Routine(routine));
            let result = emit.call_for_word(callee, &[argument]);
            answer(&mut emit, result);
        }
        Stub::Recycling(routine) => recycle(&mut emit, routine, argument),
        Stub::UnboxLong => unbox_long(&mut emit, argument),
    }
    emit.finish();
}

fn answer(emit: &mut Emitter, result: Value) {
    let cell = emit.symbol(Symbol::StubWord);
    emit.store(Address(cell, 0), result);
    emit.ins().return_(&[]);
}

fn recycle(emit: &mut Emitter, routine: Routine, object: Value) {
    let (not_float, other) = (emit.block(), emit.block());
    for (number, limit, mismatch) in
        [(Number::Float, Key::Py_floats_MAXFREELIST, not_float), (Number::Int, Key::Py_ints_MAXFREELIST, other)]
    {
        let class = emit.get(object, Key::PyObject_ob_type);
        let matches = emit.compare(IntCC::Equal, class, emit.address_of(Symbol::Known(number.class())));
        emit.require(matches, true, mismatch);
        if number == Number::Int {
            let compact = emit.is_compact(object);
            emit.require(compact, true, other);
        }
        let list = emit.free_list(number);
        let size = emit.get(list, Key::_Py_freelist_size);
        // The size of a list that has been shut down is negative.
        let has_room = emit.compare(IntCC::UnsignedLessThan, size, emit.c(limit));
        emit.require(has_room, true, other);
        let size = emit.ins().iadd_imm_s(size, 1);
        emit.set(list, Key::_Py_freelist_size, size);
        let first = emit.get(list, Key::_Py_freelist_freelist);
        emit.store(Address(object, 0), first);
        emit.set(list, Key::_Py_freelist_freelist, object);
        let nothing_set_aside = emit.word(0);
        answer(emit, nothing_set_aside);
        emit.switch(mismatch);
    }
    emit.enter_stub(Stub::Saving(routine));
    emit.ins().return_(&[]);
}

fn unbox_long(emit: &mut Emitter, object: Value) {
    let (too_long, shift) = (emit.block(), emit.c(Key::PyLong_SHIFT));
    let tag = emit.get(object, Key::PyLongObject_long_value_lv_tag);
    let has_three = emit.compare(IntCC::UnsignedLessThan, tag, 4 << emit.c(Key::_PyLong_NON_SIZE_BITS));
    emit.require(has_three, true, too_long);
    let mut magnitude = emit.digit(object, 2);
    let fits = emit.compare(IntCC::UnsignedLessThan, magnitude, 1 << (63 - 2 * shift));
    emit.require(fits, true, too_long);
    for index in [1, 0] {
        let (high, low) = (emit.ins().ishl_imm_u(magnitude, shift), emit.digit(object, index));
        magnitude = emit.ins().bor(high, low);
    }
    let value = emit.with_sign(tag, magnitude);
    answer(emit, value);
    emit.switch(too_long);
    let none = emit.word(i64::MIN);
    answer(emit, none);
}
