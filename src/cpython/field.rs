//! The fields that the DSL declares, in live memory. The evaluator and exits load and store them as compiled code does.

use super::memory::Ptr;
use super::{Obj, Owned, c};
use crate::uops::{Field, Storage};

/// A field of one object or struct.
#[derive(Clone, Copy)]
pub struct Location {
    field: Field,
    address: Ptr<u8>,
}

impl Location {
    /// # Safety
    ///
    /// `base` is the address of something that has this field, with an item at `index`, and the thread holds the GIL.
    #[inline]
    pub unsafe fn new(field: Field, base: u64, index: i64) -> Location {
        let info = field.info();
        // SAFETY: what has a field has the one that it is reached by.
        let origin = info.via.map_or(base, |via| unsafe { Location::new(via, base, 0) }.read::<u64>());
        let distance = info.offset.map_or(0, c) + index * info.stride.map_or(0, i64::from);
        Location { field, address: Ptr::at(origin as usize).byte_offset(distance) }
    }

    #[inline(always)]
    fn read<T: Copy>(self) -> T {
        // SAFETY: the callers pick `T` by the field's storage.
        unsafe { self.address.cast().cell() }.get()
    }

    #[inline(always)]
    fn write<T: Copy>(self, value: T) {
        // SAFETY: as for `read`.
        unsafe { self.address.cast().cell() }.set(value);
    }

    /// The bits of an object's address, of an `i64` or of an `f64`.
    pub fn load(self) -> u64 {
        match self.field.info().storage {
            Storage::I8 => self.read::<i8>() as u64,
            Storage::U8 => self.read::<u8>().into(),
            Storage::I16 => self.read::<i16>() as u64,
            Storage::U16 => self.read::<u16>().into(),
            Storage::I32 => self.read::<i32>() as u64,
            Storage::U32 => self.read::<u32>().into(),
            Storage::F32 => f64::from(self.read::<f32>()).to_bits(),
            Storage::Object | Storage::I64 | Storage::Size | Storage::F64 => self.read(),
        }
    }

    /// For a field that holds an object.
    pub fn object(self) -> Option<Obj> {
        assert!(self.field.info().storage == Storage::Object);
        self.read()
    }

    /// For a field that holds an object. Gives what it held.
    pub fn replace(self, new: Option<Owned>) -> Option<Owned> {
        let old = self.object();
        self.write(new.map(Owned::leak));
        // SAFETY: the field held this reference.
        old.map(|old| unsafe { old.assume_owned() })
    }

    /// For a field that holds a number, of which these are the bits as [`Location::load`] gives them.
    pub fn store(self, bits: u64) {
        match self.field.info().storage {
            Storage::Object => unreachable!("an object is stored with its reference"),
            Storage::I8 | Storage::U8 => self.write(bits as u8),
            Storage::I16 | Storage::U16 => self.write(bits as u16),
            Storage::I32 | Storage::U32 => self.write(bits as u32),
            Storage::F32 => self.write(f64::from_bits(bits) as f32),
            Storage::I64 | Storage::Size | Storage::F64 => self.write(bits),
        }
    }
}
