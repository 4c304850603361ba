//! Fields and reference counts.

use cranelift_codegen::ir::types::{F32, F64, I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder};

use super::{Lowered, Lowering};
use crate::compiler::codegen::emit::{Address, TRUSTED};
use crate::compiler::codegen::{Routine, Stub, Symbol};
use crate::compiler::ir::{Def, Inst, Release, Value};
use crate::layout::Key;
use crate::uops::{Field, Storage};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mortality {
    /// Should the object be made immortal after all, its count is so far from zero that a few changes do no harm.
    Mortal,
    Unknown,
}

impl Lowering<'_, '_> {
    /// `[owner, pointer, index, ..]`
    pub(super) fn field_address(&mut self, field: Field, inst: &Inst) -> Address {
        let info = field.info();
        let base = self.get(inst.args[1]);
        let offset = info.offset.map_or(0, |key| self.emit.c(key));
        let Some(stride) = info.stride.map(i64::from) else { return Address(base, offset as i32) };
        let fixed = self.constant(inst.args[2]).and_then(|index| index.checked_mul(stride)?.checked_add(offset));
        if let Some(offset) = fixed.and_then(|offset| i32::try_from(offset).ok()) {
            return Address(base, offset);
        }
        let index = self.get(inst.args[2]);
        let distance = match stride {
            1 => index,
            _ if (stride as u64).is_power_of_two() => self.emit.ins().ishl_imm_u(index, i64::from(stride.ilog2())),
            _ => self.emit.ins().imul_imm_s(index, stride),
        };
        Address(self.emit.ins().iadd(base, distance), offset as i32)
    }

    pub(super) fn load_field(&mut self, field: Field, inst: &Inst) -> clif::Value {
        let Address(base, offset) = self.field_address(field, inst);
        let ins = self.emit.ins();
        let value = match field.info().storage {
            Storage::Object | Storage::I64 | Storage::Size => ins.load(I64, TRUSTED, base, offset),
            Storage::I8 => ins.sload8(I64, TRUSTED, base, offset),
            Storage::U8 => ins.uload8(I64, TRUSTED, base, offset),
            Storage::I16 => ins.sload16(I64, TRUSTED, base, offset),
            Storage::U16 => ins.uload16(I64, TRUSTED, base, offset),
            Storage::I32 => ins.sload32(TRUSTED, base, offset),
            Storage::U32 => ins.uload32(TRUSTED, base, offset),
            Storage::F64 => ins.load(F64, TRUSTED, base, offset),
            Storage::F32 => {
                let single = ins.load(F32, TRUSTED, base, offset);
                self.emit.ins().fpromote(F64, single)
            }
        };
        if inst.exit.is_some() {
            let exit = self.exit_of(inst);
            self.emit.require(value, true, exit);
        }
        value
    }

    pub(super) fn store_field(&mut self, field: Field, inst: &Inst) -> Lowered {
        let Address(base, offset) = self.field_address(field, inst);
        let mut value = self.get(inst.args[3]);
        if field.info().storage == Storage::F32 {
            value = self.emit.ins().fdemote(F32, value);
        }
        let ins = self.emit.ins();
        match field.info().storage {
            Storage::I8 | Storage::U8 => ins.istore8(TRUSTED, value, base, offset),
            Storage::I16 | Storage::U16 => ins.istore16(TRUSTED, value, base, offset),
            Storage::I32 | Storage::U32 => ins.istore32(TRUSTED, value, base, offset),
            _ => ins.store(TRUSTED, value, base, offset),
        };
        inst.args.get(4).map_or(Lowered::Nothing, |&old| self.get(old).into())
    }

    /// Whether references to the value need no counting.
    pub(super) fn is_uncounted(&self, value: Value) -> bool {
        matches!(self.region[value].def, Def::Null | Def::Immortal(_))
    }

    /// Runs `action` on the object, unless it is null or known to be immortal.
    fn if_counted(&mut self, value: Value, action: impl FnOnce(&mut Self, clif::Value)) {
        if self.is_uncounted(value) {
            return;
        }
        let object = self.get(value);
        if !self.region[value].nullable {
            return action(self, object);
        }
        let done = self.emit.block();
        self.emit.require(object, true, done);
        action(self, object);
        self.emit.jump(done);
        self.emit.switch(done);
    }

    pub(super) fn mortality(&self, value: Value) -> Mortality {
        if self.mortal[value.index()] { Mortality::Mortal } else { Mortality::Unknown }
    }

    pub(super) fn incref_value(&mut self, value: Value) {
        self.if_counted(value, |this, object| _ = this.count_reference(object, 1, this.mortality(value)));
    }

    pub(super) fn decref_value(&mut self, release: Release, inst: &Inst) {
        let mortality = self.mortality(inst.args[0]);
        self.if_counted(inst.args[0], |this, object| this.decref(object, mortality, release, inst));
    }

    /// Adds 1 or -1 to the count, and gives the sum as [`Emitter::bump`] does. An immortal object's is negative.
    ///
    /// [`Emitter::bump`]: crate::compiler::codegen::emit::Emitter::bump
    pub(super) fn count_reference(&mut self, object: clif::Value, change: i64, mortality: Mortality) -> clif::Value {
        let address = self.emit.member(object, Key::PyObject_ob_refcnt);
        match mortality {
            Mortality::Mortal => self.emit.bump(I32, address, change),
            Mortality::Unknown => self.emit.bump_unless_negative(I32, address, change),
        }
    }

    /// `inst` has the exit, if `release` needs one.
    pub(super) fn decref(&mut self, object: clif::Value, mortality: Mortality, release: Release, inst: &Inst) {
        let (count, done) = (self.count_reference(object, -1, mortality), self.emit.block());
        self.free_if_zero(object, count, release, inst, done);
    }

    /// Goes on in `done`.
    pub(super) fn free_if_zero(
        &mut self,
        object: clif::Value,
        count: clif::Value,
        release: Release,
        inst: &Inst,
        done: clif::Block,
    ) {
        let dead = self.emit.cold_block();
        self.emit.ins().brif(count, done, &[], dead, &[]);

        self.emit.switch(dead);
        let routine = if release == Release::Exit { Routine::FreePlain } else { Routine::Free };
        // Where few values are in registers, a stub that saves them all would only cost.
        let set_aside = if release == Release::Foreign || self.point.is_early_in_span() {
            let callee = self.emit.symbol(Symbol::Routine(routine));
            Some(self.emit.call_for_word(callee, &[object]))
        } else if release == Release::Exit {
            Some(self.emit.ask_stub(Stub::Recycling(routine), object))
        } else {
            self.emit.call_stub(Stub::Recycling(routine), object);
            None
        };
        match set_aside.filter(|_| release == Release::Exit) {
            Some(set_aside) => {
                let exit = self.exit_of(inst);
                self.emit.ins().brif(set_aside, exit, &[], done, &[]);
            }
            None => self.emit.jump(done),
        }
        self.emit.switch(done);
    }
}
