//! Identity, classes, and objects that stay virtual until they escape.

use smallvec::SmallVec;

use super::Rule;
use super::releases::Loss;
use super::state::{NumberClass, Pending, VirtualObject};
use super::walker::Walker;
use crate::compiler::ir::{Def, Kind, Value};
use crate::compiler::lattice::{Range, Symbol};
use crate::compiler::settings::Switch;
use crate::compiler::trace::ConstId;
use crate::uops::{Field, Flow, Helper, Known, Op, Returns, Stop, Storage, Ty};

/// Exits describe every virtual object that they can reach, so large ones are made at once.
const MOST_VIRTUAL_PARTS: usize = 24;
const MOST_VIRTUAL_DEPTH: usize = 6;

impl VirtualObject {
    /// The argument that becomes this field.
    fn argument(&self, field: Field, index: i64) -> Option<usize> {
        let params = self.helper.info().params;
        let position = params.iter().position(|param| param.field == Some(field))?;
        let position = if params[position].sequence { position.checked_add(index.try_into().ok()?)? } else { position };
        (position < self.args.len()).then_some(position)
    }

    /// Whether it is a [copy of mutable state](Helper::copies_mutable_state) that is taken from `source`.
    fn is_copy_from(&self, source: Value) -> bool {
        self.helper.copies_mutable_state() && self.args.contains(&source)
    }

    /// The field that counts the sequence argument, and that count.
    fn size(&self) -> Option<(Field, i64)> {
        let start = self.helper.sequence_start()?;
        Some((self.helper.param(start).field?.size_field()?, (self.args.len() - start) as i64))
    }
}

/// Whether only the allocation itself can tell what a field holds.
fn describes_storage(field: Field) -> bool {
    field == Field::ListCapacity || Field::ALL.iter().any(|other| other.info().via == Some(field))
}

impl Walker<'_> {
    pub fn allocate(&mut self, helper: Helper, args: &[Value]) -> Flow<Value> {
        let class = match helper.info().returns {
            Returns::Object { class: Some(class), .. } => Some(class.into()),
            _ => args.first().and_then(|&class| self.symbol(class).constant()),
        };
        let class = class.ok_or(Stop::Malformed("the class of a new object is not a constant"))?;
        let args = args.iter().map(|&arg| self.canonical(arg)).collect();
        let mut object =
            VirtualObject { helper, class, args, stores: Vec::new(), bounds: Range::ALL, finalizes: false };
        if helper == Helper::NewRangeIterator && self.is_on(Switch::Ranges) {
            let [first, step, count] = [0, 1, 2].map(|index| self.range(object.args[index]));
            let (span, _) = Range::of_op(Op::Multiply, &[step, count.join(Range::exactly(0))]);
            object.bounds = Range::of_op(Op::IntAdd, &[first, span]).0;
            if span == Range::ALL {
                object.bounds = Range::ALL;
            }
        }
        // The empty tuple is a singleton, so it is not a new object.
        let is_new = helper != Helper::NewTuple || !object.args.is_empty();
        let is_small = self.is_small(&object);
        let value = self.new_pending(Pending::Object(object));
        Ok(if self.is_on(Switch::Escape) && is_new && is_small { value } else { self.materialize(value) })
    }

    pub fn is_small(&self, object: &VirtualObject) -> bool {
        object.args.len() <= MOST_VIRTUAL_PARTS && object.args.iter().all(|&arg| self.is_shallow(arg))
    }

    /// Whether the value may become a part of another virtual object.
    pub fn is_shallow(&self, value: Value) -> bool {
        let mut level = SmallVec::<[Value; 8]>::from_slice(&[value]);
        for _ in 0..MOST_VIRTUAL_DEPTH {
            let objects = level.iter().filter_map(|&it| self.pending(it).filter(|it| matches!(it, Pending::Object(_))));
            if objects.clone().next().is_none() {
                return true;
            }
            level = objects.flat_map(Pending::parts).collect();
            level.sort_unstable();
            level.dedup();
        }
        false
    }

    /// The value as a real object, which is made now if need be.
    pub fn materialize(&mut self, value: Value) -> Value {
        let real = match self.pending(value) {
            None => return value,
            Some(&Pending::Made(real)) => return real,
            Some(&Pending::Number(unboxed)) => self.make_box(unboxed),
            Some(Pending::Object(object)) if object.helper.copies_mutable_state() => {
                return self.make_copy(value, object.clone());
            }
            Some(Pending::Object(object)) => self.make_object(object.clone()),
        };
        self.note_made(value, real);
        real
    }

    fn note_made(&mut self, value: Value, real: Value) {
        self.count(Rule::Materialize);
        self.budget.work += self.state.slots.len() + self.state.pending.len();
        self.state.replace(value, real);
        self.progress.guard_exit = None;
    }

    /// A virtual copy of a virtual copy points into the original, which the real ones do not keep alive. So when one is
    /// made, so are those that were taken from it.
    fn make_copy(&mut self, value: Value, copy: VirtualObject) -> Value {
        if let Some(&source) = copy.args.iter().find(|&&arg| matches!(self.pending(arg), Some(Pending::Object(_)))) {
            self.materialize(source);
            return self.materialize(value);
        }
        let real = self.make_object(copy);
        self.note_made(value, real);
        for dependent in self.virtual_objects(|object| object.is_copy_from(real)) {
            self.materialize(dependent);
        }
        real
    }

    fn virtual_objects(&self, wanted: impl Fn(&VirtualObject) -> bool) -> Vec<Value> {
        let is_wanted = |pending: &Pending| matches!(pending, Pending::Object(object) if wanted(object));
        let mut values: Vec<Value> = self.state.pending.iter().filter(|it| is_wanted(it.1)).map(|it| *it.0).collect();
        values.sort_unstable();
        values
    }

    fn make_object(&mut self, mut object: VirtualObject) -> Value {
        object.args.iter_mut().for_each(|arg| *arg = self.materialize(*arg));
        object.stores.iter_mut().for_each(|store| store.2 = self.materialize(store.2));
        if let Some(made) = self.make_stand_in(&object) {
            return made;
        }
        let made = self.compute(Kind::Call(object.helper), &object.args, Ty::Object, self.of_class(object.class));
        for &(field, index, content) in &object.stores {
            let index = self.int_value(index);
            self.initialize(field, made, index, content);
        }
        // Its arguments only stood in for the copies that it has now.
        if object.helper.copies_mutable_state() {
            return made;
        }
        let start = object.helper.sequence_start().unwrap_or(usize::MAX);
        // Forwarding an object would keep a second reference to it, and loading it costs less.
        let scalars = object.args.iter().enumerate().filter_map(|(position, &arg)| {
            Some((object.helper.param(position).field.filter(|_| position < start)?, arg))
        });
        let size = object.size().map(|(field, count)| (field, self.int_value(count)));
        let zero = self.int_value(0);
        for (field, content) in scalars.chain(size) {
            if field.info().storage != Storage::Object {
                self.learn_content(field, made, zero, content);
            }
        }
        made
    }

    /// Makes the objects that would come out differently after foreign code.
    pub fn make_copies_of_mutable_state(&mut self) {
        let losses = |walker: &Self| walker.progress.popped.iter().chain(&walker.progress.displaced).copied().collect();
        for value in self.virtual_objects(|object| object.helper.copies_mutable_state()) {
            let losses: SmallVec<[Loss; 8]> = losses(self);
            if self.state.holds(value) || losses.iter().any(|loss| self.state.leads_to(loss.value(), value)) {
                self.materialize(value);
            }
        }
    }

    /// Reads a field of a virtual object, unless that needs the real one.
    pub fn load_virtual(&mut self, field: Field, owner: Value, index: Value) -> Option<Value> {
        let index = self.known_int(index)?;
        if let Some(content) = self.load_from_dict(field, owner, index) {
            return Some(content);
        }
        let Some(Pending::Object(object)) = self.pending(owner) else { return None };
        let stored = object.stores.iter().find(|store| (store.0, store.1) == (field, index)).map(|store| store.2);
        let bounds = object.bounds;
        let content = match (stored.or(object.argument(field, index).map(|at| object.args[at])), object.size()) {
            (Some(content), _) => content,
            (None, Some((size_field, count))) if size_field == field => self.int_value(count),
            _ if describes_storage(field) || field.info().via.is_some() || field.info().immutable => return None,
            _ if field.info().storage == Storage::Object => self.null_value(),
            _ => self.fixed(field.info().storage.ty(), Def::Bits(0)),
        };
        if field == Field::RangeNext {
            self.refine(content, Symbol::new_range(bounds));
        }
        self.count(Rule::VirtualField);
        Some(content)
    }

    /// Writes a field of a virtual object and returns what it held, unless that needs the real one.
    pub fn store_virtual(&mut self, field: Field, owner: Value, index: Value, content: Value) -> Option<Value> {
        let Some(Pending::Object(object)) = self.pending(owner) else { return None };
        let position = self.known_int(index)?;
        let storage = field.info().storage;
        let truncates = storage == Storage::F32 || !self.range(content).is_within(Range::of_storage(storage));
        if (truncates && storage != Storage::Size)
            || object.size().is_some_and(|size| size.0 == field)
            || object.stores.len() >= 2 * MOST_VIRTUAL_PARTS
            || !self.is_shallow(content)
            // A cycle would outlive its last reference, which a virtual object cannot.
            || self.state.leads_to(content, owner)
        {
            return None;
        }
        let argument = object.argument(field, position).or(self.entry_argument(object, field, position));
        let old = self.load_virtual(field, owner, index)?;
        let Some(Pending::Object(object)) = self.state.pending.get_mut(&owner) else { return None };
        match (argument, object.stores.iter_mut().find(|store| (store.0, store.1) == (field, position))) {
            (Some(argument), _) => object.args[argument] = content,
            (None, Some(store)) => store.2 = content,
            (None, None) => object.stores.push((field, position, content)),
        }
        Some(old)
    }

    /// A real value of the same class that is null exactly if this one is.
    pub fn representative(&self, value: Value) -> Value {
        match self.pending(value) {
            Some(Pending::Number(unboxed)) => unboxed.object.unwrap_or(value),
            _ => value,
        }
    }

    pub fn identical(&mut self, a: Value, b: Value) -> Value {
        let (mut a, mut b) = (self.canonical(a), self.canonical(b));
        let is_fixed = |value: Value| self.symbol(value).is_null() || self.symbol(value).constant().is_some();
        if is_fixed(a) && !self.symbol(b).is_null() {
            (a, b) = (b, a);
        }
        let (first, second) = (self.symbol(a), self.symbol(b));
        let is_new = |value: Value| match self.pending(value) {
            Some(Pending::Number(unboxed)) => unboxed.number != NumberClass::INT && unboxed.object.is_none(),
            // A small int is shared, and so is the `timedelta` of zero.
            Some(Pending::Object(object)) => !matches!(object.helper, Helper::NewUnsigned | Helper::NewTimedelta),
            pending => pending.is_some(),
        };
        let same_constant = first.constant().is_some() && first.constant() == second.constant();
        let known = if a == b || same_constant || (first.is_null() && second.is_null()) {
            Some(true)
        } else {
            (!first.overlaps(second) || is_new(a) || is_new(b)).then_some(false)
        };
        if let Some(known) = known {
            self.note_reason(|walker| format!("the value is {}", walker.describe(a)));
            return self.bool_value(known);
        }
        if let Some([condition, chosen, _]) = self.choice_of_singletons(a).filter(|choice| choice[1..].contains(&b)) {
            return if b == chosen { self.canonical(condition) } else { self.calculate(Op::Not, &[condition]) };
        }
        let constant = second.constant();
        let is_number = second.class().is_none_or(|class| crate::compiler::ir::Number::of_class(class).is_some());
        if second.is_null() || !is_number {
            a = self.representative(a);
        }
        match (self.definition(a).map(|definition| (definition.kind, definition.args[0])), constant) {
            (Some((Kind::BoxBool, flag)), Some(id)) if id == Known::TrueObject.into() => self.canonical(flag),
            (Some((Kind::BoxBool, flag)), Some(id)) if id == Known::FalseObject.into() => {
                self.calculate(Op::Not, &[flag])
            }
            (Some((Kind::ClassOf, object)), Some(class)) if !self.constants.is_mutable_class(class) => {
                self.has_class(object, class)
            }
            _ => {
                let args = [self.materialize(a), self.materialize(b)];
                self.condition(Kind::Same, &args)
            }
        }
    }

    pub fn has_class(&mut self, value: Value, class: ConstId) -> Value {
        let value = self.resolve(value);
        match self.symbol(value).class() {
            Some(known) => {
                self.count(Rule::KnownClass);
                self.note_reason(|walker| format!("the value is {}", walker.describe(value)));
                self.bool_value(known == class)
            }
            None => self.condition(Kind::HasClass(class), &[self.representative(value)]),
        }
    }

    pub fn class_object(&mut self, value: Value) -> Value {
        let value = self.resolve(value);
        match self.symbol(value).class() {
            Some(class) => self.constant(class),
            None => self.pure(Kind::ClassOf, &[self.representative(value)], Ty::Object, Symbol::new_not_null()),
        }
    }
}
