//! What the evaluator computes with.

use crate::cpython::{Obj, Object};
use crate::uops::Ty;

/// It owns nothing. The DSL's checker has given it its type, and an object stays alive until its instruction ends.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub(super) bits: u64,
    pub(super) ty: Ty,
}

impl Value {
    pub(super) const NULL: Value = Value { bits: 0, ty: Ty::Object };

    pub(super) fn nullable(self) -> Option<Obj> {
        // SAFETY: the type's invariant.
        if self.ty == Ty::Object { unsafe { Obj::from_bits(self.bits) } } else { None }
    }

    pub(super) fn object(self) -> Obj {
        self.nullable().expect("the uop has an object here")
    }

    pub(super) fn view<T: Object>(self) -> T {
        self.object().downcast().expect("the uop has guarded the class")
    }

    pub(super) fn int(self) -> i64 {
        self.bits as i64
    }

    pub(super) fn holds(self) -> bool {
        self.bits != 0
    }
}

impl From<Obj> for Value {
    fn from(object: Obj) -> Value {
        Some(object).into()
    }
}

impl From<Option<Obj>> for Value {
    fn from(object: Option<Obj>) -> Value {
        Value { bits: Obj::bits(object), ty: Ty::Object }
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Value {
        Value { bits: value as u64, ty: Ty::Int }
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Value {
        Value { bits: value.to_bits(), ty: Ty::Float }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Value {
        Value { bits: value.into(), ty: Ty::Bool }
    }
}
