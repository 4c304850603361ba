//! Loads and stores of real objects, and forwarding from one to the next.

use super::Rule;
use super::facts::{Area, Effect, Expression, Location};
use super::releases::Loss;
use super::state::Pending;
use super::walker::Walker;
use crate::compiler::ir::{Def, Kind, Value};
use crate::compiler::lattice::{Range, Symbol};
use crate::compiler::settings::Switch;
use crate::compiler::trace::Operand;
use crate::uops::{Field, Op, Storage, Ty};

impl Walker<'_> {
    fn area(&self, field: Field, owner: Value, index: Value) -> Area {
        // Memory that is reached through a pointer may be shared between objects of any class.
        let class = self.symbol(owner).class().filter(|_| field.info().via.is_none());
        Area { field, index: self.known_int(index), class }
    }

    pub fn learn_content(&mut self, field: Field, owner: Value, index: Value, content: Value) {
        if self.is_on(Switch::Forward) && !field.info().volatile {
            let area = self.area(field, owner, index);
            self.state.facts.set_content(Location { field, owner, index }, area, content);
        }
    }

    fn pointer(&mut self, field: Field, owner: Value) -> Value {
        let zero = self.int_value(0);
        field.info().via.map_or(owner, |via| self.load_field(via, owner, zero))
    }

    pub fn load_field(&mut self, field: Field, owner: Value, index: Value) -> Value {
        let (owner, index) = (self.canonical(owner), self.canonical(index));
        if let Some(content) =
            self.load_virtual(field, owner, index).or_else(|| self.load_constant(field, owner, index))
        {
            return content;
        }
        let owner = self.materialize(owner);
        if let Some(content) = self.state.facts.content_of(Location { field, owner, index }) {
            self.count(Rule::ForwardLoad);
            return content;
        }
        let info = field.info();
        let symbol =
            if info.nullable { Symbol::new_unknown() } else { Symbol::new_range(Range::of_storage(info.storage)) };
        let pointer = self.pointer(field, owner);
        let content = self.compute(Kind::Load(field), &[owner, pointer, index], info.storage.ty(), symbol);
        self.learn_content(field, owner, index, content);
        self.areas[content.index()] = (!info.volatile).then(|| self.area(field, owner, index));
        content
    }

    fn load_constant(&mut self, field: Field, owner: Value, index: Value) -> Option<Value> {
        let constant = &self.constants[self.symbol(owner).constant().filter(|_| self.is_on(Switch::Fold))?];
        self.budget.work += constant.fields.len();
        let content = match constant.field(field, self.known_int(index)?.try_into().ok()?)? {
            Operand::Const(id) if field.info().storage == Storage::Object => self.constant(id),
            Operand::Int(bits) if field.info().storage != Storage::Object => {
                self.fixed(field.info().storage.ty(), Def::Bits(bits as u64))
            }
            _ => return None,
        };
        self.count(Rule::ConstantField);
        Some(content)
    }

    /// Fills a field of an object that has just been made, and that nothing else can be.
    pub fn initialize(&mut self, field: Field, owner: Value, index: Value, content: Value) {
        let pointer = self.pointer(field, owner);
        self.emit(Kind::Store(field), &[owner, pointer, index, content], None);
        if !self.region.is_computed(content) {
            self.learn_content(field, owner, index, content);
        }
    }

    pub fn store_field(&mut self, field: Field, owner: Value, index: Value, content: Value) {
        let (owner, index, content) = (self.canonical(owner), self.canonical(index), self.canonical(content));
        if let Some(old) = self.store_virtual(field, owner, index, content) {
            return self.progress.displaced.push(Loss::Value(old));
        }
        let owner = self.materialize(owner);
        let pointer = self.pointer(field, owner);
        let storage = field.info().storage;
        let content = if storage == Storage::Object {
            self.store_object(field, [owner, pointer, index], content)
        } else {
            self.emit(Kind::Store(field), &[owner, pointer, index, content], None);
            content
        };

        if field.info().volatile {
            return self.apply_effect(Effect::Write(Area::whole(field)));
        }
        let area = self.area(field, owner, index);
        let mut facts = std::mem::take(&mut self.state.facts);
        facts.overwrite(area, |other| self.are_different(index, other.index));
        self.state.facts = facts;
        self.tell_loops(Effect::Write(area));
        let exact = match storage {
            Storage::Object | Storage::F64 | Storage::Size => true,
            Storage::F32 => false,
            _ => self.range(content).is_within(Range::of_storage(storage)),
        };
        if exact {
            self.learn_content(field, owner, index, content);
        }
    }

    /// Whether two indices are the same value plus different constants.
    fn are_different(&self, a: Value, b: Value) -> bool {
        let split = |value: Value| match self.definition(value) {
            Some(Expression { kind: Kind::Op(Op::Add | Op::IntAdd), args }) => {
                self.region.bits(args[1]).map_or((value, 0), |offset| (args[0], offset))
            }
            _ => (value, 0),
        };
        let (a, b) = (split(a), split(b));
        a.0 == b.0 && a.1 != b.1
    }

    /// Returns the real object that the field then holds.
    fn store_object(&mut self, field: Field, [owner, pointer, index]: [Value; 3], content: Value) -> Value {
        let old = self.load_field(field, owner, index);
        let old_symbol = self.symbol(old);
        let content = self.resolve(content);
        if let Some(&Pending::Number(unboxed)) = self.pending(content)
            && unboxed.object.is_none()
            && old_symbol.is_not_null()
            && old_symbol.class() == Some(unboxed.number.class())
            && !self.is_small_int(unboxed)
            && self.is_on(Switch::ReuseBoxes)
        {
            self.count(Rule::ReuseBox);
            let (kind, raw) = self.box_content(unboxed);
            let args = [owner, pointer, index, raw, old];
            let class = self.of_class(unboxed.number.class());
            let boxed = self.compute(Kind::StoreNumber(field, kind), &args, Ty::Object, class);
            self.label_box(unboxed.number, boxed);
            self.remember(Expression::new(Kind::Unbox(kind), &[boxed]), raw);
            self.state.replace(content, boxed);
            return boxed;
        }
        let content = self.materialize(content);
        if self.is_uncounted(old) {
            self.emit(Kind::Store(field), &[owner, pointer, index, content], None);
        } else {
            let args = [owner, pointer, index, content, old];
            let displaced = self.compute(Kind::Store(field), &args, Ty::Object, old_symbol);
            // While a frame holds the old value, the field's reference is not its last.
            if !self.state.holds(old) {
                self.progress.displaced.push(Loss::Value(displaced));
            }
        }
        self.consume(content);
        content
    }
}
