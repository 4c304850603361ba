//! Calls of C functions.

use smallvec::SmallVec;

use super::facts::{Area, Effect, Expression};
use super::releases::Loss;
use super::walker::Walker;
use crate::compiler::ir::{Def, ExitKind, Kind, Value};
use crate::compiler::lattice::{Range, Symbol};
use crate::uops::{Field, Flow, Helper, Returns, Storage, Ty};

impl Walker<'_> {
    /// Gives the result, and the second one if the helper has two.
    pub fn call_helper(&mut self, helper: Helper, args: &[Value]) -> Flow<(Value, Option<Value>)> {
        let info = helper.info();
        if info.effects.allocates {
            return Ok((self.allocate(helper, args)?, None));
        }
        if let Some(answer) = self.unbuilt_int_answer(helper, args) {
            return Ok((answer, None));
        }
        if let Some(answer) = self.virtual_dict_answer(helper, args)? {
            return Ok((answer, None));
        }
        if let Some(answer) = self.handle_virtually(helper, args)? {
            return Ok((answer, None));
        }
        let args = self.materialize_all(args);
        let kind = Kind::Call(helper);
        let ty = info.returns.ty();
        let catches = info.effects.raises && self.catch().is_some();
        let symbol = self.result_symbol(helper, catches);
        if let Some(ty) = ty.filter(|&ty| ty != Ty::Object && info.pure && args.len() <= Expression::MOST_ARGS) {
            return Ok((self.pure(kind, &args, ty, symbol), None));
        }

        if helper.exposes_lifetime() {
            self.make_copies_of_mutable_state();
        }
        if info.effects.foreign {
            self.show_frames();
        } else if catches || info.writes.contains(&Field::HandledException) {
            self.settle_exceptions();
            self.link_generators();
        }
        for (index, &arg) in args.iter().enumerate() {
            if kind.steals(index) {
                self.consume(arg);
            }
        }
        let exit =
            (info.effects.raises && !catches).then(|| self.exit_here(ExitKind::Raised, &self.losses_for_finalizers()));
        if info.effects.foreign {
            self.show_counts();
            self.after_foreign_code();
        } else if !info.writes.is_empty() {
            self.apply_effect(Effect::Helper);
            info.writes.iter().for_each(|&field| self.apply_effect(Effect::Write(Area::whole(field))));
        }
        if helper.raises_float_flags() {
            self.apply_effect(Effect::Write(Area::whole(Field::FloatStatus)));
        }
        let result = ty.map(|ty| self.new_value(ty, Def::Computed, symbol));
        self.emit(kind, &args, exit).result = result;
        let any_int = Symbol::new_range(Range::new(i64::MIN, i64::MAX));
        let second = info.has_second_result.then(|| self.compute(Kind::SecondResult, &[], Ty::Int, any_int));
        if let Some(result) = result.filter(|_| catches) {
            self.catch_failure(result);
        }
        self.progress.popped.extend(result.filter(|_| ty == Some(Ty::Object)).map(Loss::Value));
        Ok((result.unwrap_or_else(|| self.int_value(0)), second))
    }

    pub fn materialize_all(&mut self, values: &[Value]) -> SmallVec<[Value; 8]> {
        let real = |&value: &Value| {
            let value = self.canonical(value);
            self.materialize(value)
        };
        values.iter().map(real).collect()
    }

    /// With `may_fail`, it includes the result by which the helper says that it has raised.
    fn result_symbol(&self, helper: Helper, may_fail: bool) -> Symbol {
        let info = helper.info();
        let least = if info.effects.raises && !may_fail { 0 } else { i64::MIN };
        match info.returns {
            Returns::Object { nullable, class, .. } => {
                let symbol = class.map_or(Symbol::new_not_null(), |class| self.of_class(class));
                if nullable || may_fail { symbol.join(Symbol::new_null()) } else { symbol }
            }
            Returns::Int => Symbol::new_range(Range::new(least, i64::MAX)),
            Returns::I32 => Symbol::new_range(Range::of_storage(Storage::I32).meet(Range::new(least, i64::MAX))),
            Returns::Bool => Symbol::new_range(Range::BOOL),
            Returns::Float | Returns::Nothing => Symbol::new_not_null(),
        }
    }
}
