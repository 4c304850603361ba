//! The values that an exit mentions, with its virtual objects made real.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::boxing::{box_float, box_int};
use super::compiled::Compiled;
use crate::codegen::Place;
use crate::cpython::frame::StackRef;
use crate::cpython::helpers;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, c};
use crate::ir::{ExitId, Number, Value, Virtual};
use crate::uops::{Field, Helper, Storage, Ty};

/// Both architectures pass this many words, and apart from them this many floats, in registers. So a helper with no
/// more of either can be called as if it took them all.
const WORDS: usize = 6;
const FLOATS: usize = 4;
type AnyHelper = extern "C" fn(u64, u64, u64, u64, u64, u64, f64, f64, f64, f64) -> Obj;

pub(super) type References = SmallVec<[(Value, Obj); 16]>;

pub(super) struct Values<'a> {
    compiled: &'a Compiled,
    exit: ExitId,
    buffer: &'a [u64],
    virtuals: &'a [(Value, Virtual)],
    /// For each of `virtuals`, a reference to it once it is made.
    built: SmallVec<[Option<Obj>; 16]>,
}

impl<'a> Values<'a> {
    #[inline]
    pub(super) fn new(compiled: &'a Compiled, exit: ExitId, buffer: &'a [u64]) -> Self {
        let virtuals = &compiled.region[compiled.region[exit].snapshot].virtuals[..];
        let mut values = Values { compiled, exit, buffer, virtuals, built: SmallVec::from_elem(None, virtuals.len()) };
        // Only stores can make cycles, so they wait until their targets exist.
        for (index, (_, object)) in virtuals.iter().enumerate() {
            if let Virtual::Object { stores, .. } = object {
                let target = values.build(index);
                stores.iter().for_each(|&(field, index, value)| values.store(target, field, index, value));
            }
        }
        values
    }

    /// A value that is not virtual.
    #[inline]
    pub(super) fn bits(&self, value: Value) -> u64 {
        self.compiled.loaded.spills.read(self.exit, value, self.buffer)
    }

    /// Borrowed, and possibly null.
    #[inline]
    pub(super) fn object(&mut self, value: Value) -> Obj {
        if self.compiled.loaded.spills.place(value) != Place::Virtual {
            return Obj::from_bits(self.bits(value));
        }
        self.build(self.virtuals.iter().position(|entry| entry.0 == value).expect("the snapshot describes the value"))
    }

    #[inline]
    pub(super) fn new_stack_ref(&mut self, value: Value) -> StackRef {
        match self.compiled.region[value].ty {
            Ty::Int => StackRef::tagged(self.bits(value) as i64),
            _ => StackRef::stolen(self.object(value).incref()),
        }
    }

    /// The references to what has been built, for the caller to give up.
    #[inline]
    pub(super) fn built_references(&self) -> References {
        self.virtuals.iter().zip(&self.built).filter_map(|(entry, object)| Some((entry.0, (*object)?))).collect()
    }

    fn build(&mut self, index: usize) -> Obj {
        if let Some(object) = self.built[index] {
            return object;
        }
        let object = match self.virtuals[index].1 {
            Virtual::Number { number, raw, object } => match object.map(|object| self.object(object)) {
                Some(object) if !object.is(number.marker()) => object.incref(),
                _ if number == Number::Int => box_int(self.bits(raw) as i64),
                _ => box_float(f64::from_bits(self.bits(raw))),
            },
            Virtual::Object { helper, ref args, .. } => self.call(helper, args),
        };
        self.built[index] = Some(object);
        object
    }

    fn argument(&mut self, value: Value, stolen: bool) -> u64 {
        match self.compiled.region[value].ty {
            Ty::Object if stolen => self.object(value).incref().bits(),
            Ty::Object => self.object(value).bits(),
            _ => self.bits(value),
        }
    }

    fn call(&mut self, helper: Helper, args: &[Value]) -> Obj {
        let (mut words, mut floats) = (ArrayVec::<u64, WORDS>::new(), ArrayVec::<f64, FLOATS>::new());
        let mut sequence = SmallVec::<[u64; 8]>::new();
        for (index, &value) in args.iter().enumerate() {
            let param = helper.param(index);
            let bits = self.argument(value, param.stolen);
            match param.ty {
                _ if param.sequence => sequence.push(bits),
                Ty::Float => floats.push(f64::from_bits(bits)),
                _ => words.push(bits),
            }
        }
        if helper.sequence_start().is_some() {
            words.extend([sequence.as_ptr() as u64, sequence.len() as u64]);
        }
        let [a, b, c, d, e, f] = std::array::from_fn(|index| words.get(index).copied().unwrap_or_default());
        let [w, x, y, z] = std::array::from_fn(|index| floats.get(index).copied().unwrap_or_default());
        Ptr(helpers::address(helper)).function::<AnyHelper>()(a, b, c, d, e, f, w, x, y, z)
    }

    fn store(&mut self, target: Obj, field: Field, index: i64, value: Value) {
        let (place, bits) = (place_of(target, field, index), self.argument(value, true));
        match field.info().storage {
            Storage::Object => {
                // Whatever the helper put there has another owner: compiled code, or `built`.
                let old: Obj = place.read();
                place.write(bits);
                old.decref();
            }
            Storage::I8 | Storage::U8 => place.write(bits as u8),
            Storage::I16 | Storage::U16 => place.write(bits as u16),
            Storage::I32 | Storage::U32 => place.write(bits as u32),
            Storage::F32 => place.write(f64::from_bits(bits) as f32),
            Storage::I64 | Storage::Size | Storage::F64 => place.write(bits),
        }
    }
}

fn place_of(owner: Obj, field: Field, index: i64) -> Ptr {
    let info = field.info();
    let base = info.via.map_or(owner.0, |via| place_of(owner, via, 0).read());
    base.offset(info.offset.map_or(0, c) + index * info.stride.map_or(0, i64::from))
}
