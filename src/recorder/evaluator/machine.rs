//! What the DSL's own syntax needs, on live objects.

use super::{Dying, Evaluator, Value};
use crate::cpython::field::Location;
use crate::cpython::{self, Obj, OwnedRef, StackRef, holds};
use crate::layout::{Key, Layout};
use crate::uops::{self, Field, Flow, Helper, Known, Machine, Op, Probe, SlotKind, Stop, Storage, Ty};

fn read_word(word: StackRef, kind: SlotKind) -> Flow<Value> {
    match (word.as_int(), kind) {
        (Some(index), SlotKind::Index | SlotKind::Any) => Ok(index.into()),
        (Some(_), _) | (None, SlotKind::Index) => Err(Stop::Guard),
        (None, SlotKind::Object) if word.object().is_none() => Err(Stop::Guard),
        (None, _) => Ok(word.object().into()),
    }
}

fn locate(field: Field, base: Value, index: Option<Value>) -> Location {
    // SAFETY: a uop guards the class and the bounds before it touches a field.
    unsafe { Location::new(field, base.bits, index.map_or(0, Value::int)) }
}

// Hundreds of uops call these. Inlined, they would double the code that a process has to load.
impl Machine for Evaluator<'_> {
    type Value = Value;

    fn layout(&self) -> &'static Layout {
        cpython::layout()
    }

    fn int(&mut self, value: i64) -> Value {
        value.into()
    }

    fn float(&mut self, value: f64) -> Value {
        value.into()
    }

    fn boolean(&mut self, value: bool) -> Value {
        value.into()
    }

    fn null(&mut self) -> Value {
        Value::NULL
    }

    fn known(&mut self, known: Known) -> Value {
        self.thread.gil().known(known).into()
    }

    #[inline(never)]
    fn peek(&mut self, depth: usize, kind: SlotKind) -> Flow<Value> {
        read_word(self.stack_word(depth)?, kind)
    }

    #[inline(never)]
    fn pop(&mut self, kind: SlotKind) -> Flow<Value> {
        let word = self.stack_word(0)?;
        let value = read_word(word, kind)?;
        let dying = self.pushed.pop().map(Dying::Taken).unwrap_or_else(|| {
            self.slots_left -= 1;
            Dying::OnStack(word)
        });
        self.popped.insert(if holds(Key::RELEASES_DEEPEST_FIRST) { 0 } else { self.popped.len() }, dying);
        self.inputs.push(word);
        Ok(value)
    }

    #[inline(never)]
    fn push(&mut self, value: Value) -> Flow<()> {
        let word = if value.ty == Ty::Object {
            self.new_word(value.nullable())
        } else {
            OwnedRef::copy_of(StackRef::tagged(value.int()))
        };
        self.pushed.push(word);
        Ok(())
    }

    #[inline(never)]
    fn push_input(&mut self, _: Value, depth: usize) -> Flow<()> {
        self.pushed.push(OwnedRef::copy_of(self.input(depth)?));
        Ok(())
    }

    fn guard(&mut self, condition: Value) -> Flow<()> {
        if condition.holds() { Ok(()) } else { Err(Stop::Guard) }
    }

    #[inline(never)]
    fn op(&mut self, op: Op, args: &[Value]) -> Flow<Value> {
        let bits: [u64; 3] = std::array::from_fn(|index| args.get(index).map_or(0, |value| value.bits));
        Ok(Value { bits: uops::ops::evaluate(op, &bits[..args.len()]).ok_or(Stop::Guard)?, ty: op.info().result })
    }

    #[inline(never)]
    fn load(&mut self, field: Field, base: Value, index: Option<Value>) -> Flow<Value> {
        let (location, storage) = (locate(field, base, index), field.info().storage);
        Ok(if storage == Storage::Object {
            self.pin(location.object())
        } else if field == Field::ReferenceCount {
            // Compiled code has none of the references that keep what was loaded alive.
            let pins = self.held.iter().filter(|held| Some(held.get()) == base.nullable()).count();
            Value { bits: location.load() - pins as u64, ty: storage.ty() }
        } else {
            Value { bits: location.load(), ty: storage.ty() }
        })
    }

    #[inline(never)]
    fn store(&mut self, field: Field, base: Value, index: Option<Value>, value: Value) -> Flow<()> {
        let location = locate(field, base, index);
        if field.info().storage == Storage::Object {
            let old = location.replace(value.nullable().map(Obj::new_ref));
            self.displaced.extend(old.map(|old| Dying::Taken(OwnedRef::strong(old))));
        } else {
            location.store(value.bits);
        }
        Ok(())
    }

    fn call(&mut self, helper: Helper, args: &[Value]) -> Flow<Value> {
        Ok(self.call_helper(helper, args)?.0)
    }

    fn call_for_pair(&mut self, helper: Helper, args: &[Value]) -> Flow<(Value, Value)> {
        self.call_helper(helper, args)
    }

    #[inline(never)]
    fn observe_static(&mut self, probe: Probe, args: &[Value]) -> Flow<i64> {
        Ok(self.observe(probe, args, false)? as i64)
    }

    #[inline(never)]
    fn observe_object(&mut self, probe: Probe, args: &[Value]) -> Flow<Value> {
        let answer = Value { bits: self.observe(probe, args, true)?, ty: Ty::Object };
        Ok(self.pin(answer.nullable()))
    }
}
