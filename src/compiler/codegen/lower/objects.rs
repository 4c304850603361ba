//! Fields and reference counts.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder};
use rustc_hash::FxHashSet;

use super::{Lowered, Lowering};
use crate::compiler::codegen::emit::{Address, TRUSTED};
use crate::compiler::codegen::schedule::Schedule;
use crate::compiler::codegen::{Routine, Stub, Symbol};
use crate::compiler::ir::{Def, Inst, Kind, Number, Region, Release, Value, ValueInfo};
use crate::compiler::trace::{ConstId, Trace};
use crate::layout::Key;
use crate::uops::{Field, Known, Storage};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mortality {
    /// Should the object be made immortal after all, its count is so far from zero that a few changes do no harm.
    Mortal,
    Unknown,
}

/// A value that some path gives the marker of an unboxed number.
#[derive(Clone, Copy)]
pub struct Marked {
    /// The number's class, if the region makes its boxes out of floats.
    scalar: Option<ConstId>,
}

pub(super) fn find_markers(region: &Region, trace: &Trace, schedule: &Schedule) -> Vec<Option<Marked>> {
    let blocks = || schedule.blocks.iter().map(|block| &region[block.0]);
    let labels = blocks().flat_map(|block| &block.insts).filter(|inst| inst.kind == Kind::Store(Field::BoxClass));
    let scalar_classes: FxHashSet<u64> = labels.filter_map(|label| region.bits(label.args[3])).collect();
    let class_of_marker = |info: &ValueInfo| {
        let Def::Immortal(id) = info.def else { return None };
        trace.constants()[id].class.filter(|&class| match Number::of_class(class) {
            Some(number) => id == number.marker().into(),
            None => class.known().is_none(),
        })
    };
    let mut marked: Vec<_> = region.values.iter().map(class_of_marker).collect();
    // The second sweep passes on what backward edges have brought.
    for edge in blocks().chain(blocks()).flat_map(|block| block.end.edges()) {
        for (param, arg) in region[edge.target].params.iter().zip(&edge.args) {
            marked[param.index()] = marked[param.index()].or(marked[arg.index()]);
        }
    }
    let with_label = |class: ConstId| Marked {
        scalar: Some(class).filter(|&class| scalar_classes.contains(&(trace.constants()[class].address as u64))),
    };
    marked.into_iter().map(|class| class.map(with_label)).collect()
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
    fn if_counted(&mut self, value: Value, action: impl FnOnce(&mut Self, clif::Value, Mortality)) {
        if self.is_uncounted(value) {
            return;
        }
        // Counting without a branch would write to the marker in every round, and each write would wait for the last.
        let (object, skips_immortal) = (self.get(value), self.marked[value.index()].is_some() && self.point.depth > 0);
        let mortality = if skips_immortal { Mortality::Mortal } else { self.mortality(value) };
        if !self.region[value].nullable && !skips_immortal {
            return action(self, object, mortality);
        }
        let done = self.emit.block();
        if self.region[value].nullable {
            self.emit.require(object, true, done);
        }
        if skips_immortal {
            let count = self.emit.load(I32, self.emit.member(object, Key::PyObject_ob_refcnt));
            let is_immortal = self.emit.compare(IntCC::SignedLessThan, count, 0);
            self.emit.require(is_immortal, false, done);
        }
        action(self, object, mortality);
        self.emit.jump(done);
        self.emit.switch(done);
    }

    pub(super) fn mortality(&self, value: Value) -> Mortality {
        if self.mortal[value.index()] { Mortality::Mortal } else { Mortality::Unknown }
    }

    pub(super) fn incref_value(&mut self, value: Value) {
        self.if_counted(value, |this, object, mortality| _ = this.count_reference(object, 1, mortality));
    }

    pub(super) fn decref_value(&mut self, release: Release, inst: &Inst) {
        self.if_counted(inst.args[0], |this, object, mortality| this.decref(object, mortality, release, inst));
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
        let marked = self.marked[inst.args[0].index()].filter(|_| matches!(inst.kind, Kind::Decref(_)));
        if let Some(scalar) = marked.and_then(|marked| marked.scalar) {
            // As a float, it takes the short way to the list that its successor will come from.
            let class = self.emit.get(object, Key::PyObject_ob_type);
            let is_scalar = self.emit.compare(IntCC::Equal, class, self.address_of(scalar));
            let float = self.emit.word(self.known(Known::Float));
            let label = self.emit.ins().select(is_scalar, float, class);
            self.emit.set(object, Key::PyObject_ob_type, label);
        }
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
