//! Which floating-point errors `np.errstate` ignores at the moment.
//!
//! NumPy keeps that in a context variable, in a capsule whose struct is in no header. It starts with an `int` that has a
//! few bits for each sort of error, which are zero if that is ignored. Samples show which bits those are.

use std::ffi::c_int;

use super::entry;
use crate::cpython::{Dict, Obj, Owned, Str, Tuple, imports};
use crate::os::float_flags::ERRORS;

/// In the order of [`ERRORS`].
const SORTS: [&str; 4] = ["divide", "over", "under", "invalid"];
const RESPONSES: [&str; 3] = ["warn", "raise", "print"];

pub struct ErrorState {
    variable: Obj,
    masks: [c_int; 4],
}

fn responses_in(capsule: Obj) -> Option<c_int> {
    // SAFETY: the name is a C string. A capsule of that name holds a struct that is at least as large as an `int`.
    let found = unsafe {
        let state = imports::PyCapsule_GetPointer(capsule, c"numpy.ufunc.extobj".as_ptr());
        (!state.is_null()).then(|| state.cast().cell().get())
    };
    found.or_else(|| (imports::PyErr_Clear(capsule.gil()), None).1)
}

impl ErrorState {
    pub(super) fn bind(namespace: Dict) -> Option<ErrorState> {
        let (gil, make) = (namespace.gil(), entry(namespace, "_make_extobj")?.exactly::<crate::cpython::Builtin>()?);
        let sample = |sort: &str, response: &str| {
            let texts = ["all", sort, "ignore", response].map(|text| Str::try_intern(gil, text));
            let [Some(all), Some(sort), Some(ignore), Some(response)] = texts else { return None };
            let keywords = Tuple::new(gil, &[*all.get(), *sort.get()])?;
            responses_in(*make.call(&[*ignore.get(), *response.get()], Some(keywords.get()))?)
        };
        let mut masks = [0; 4];
        for (index, sort) in SORTS.into_iter().enumerate() {
            let [warn, raise, print] = RESPONSES.map(|response| sample(sort, response).filter(|&bits| bits != 0));
            let mask = warn? | raise? | print?;
            // Three bits in a row have room for the responses that need a callable too.
            let is_field = mask >> mask.trailing_zeros() == 7 && masks.iter().all(|other| other & mask == 0);
            masks[index] = (is_field && sample(sort, "ignore")? == 0).then_some(mask)?;
        }
        let variable = entry(namespace, "_extobj_contextvar")?;
        let state = ErrorState { variable: variable.new_ref().leak(), masks };
        state.responses().map(|_| state)
    }

    fn responses(&self) -> Option<c_int> {
        let mut capsule: Option<Owned> = None;
        // SAFETY: it checks that it is given a context variable.
        if unsafe { imports::PyContextVar_Get(self.variable, None, &mut capsule) } < 0 {
            imports::PyErr_Clear(self.variable.gil());
        }
        responses_in(*capsule?)
    }

    /// Whether NumPy would say nothing of the errors with these flags.
    pub fn ignores(&self, flags: c_int) -> bool {
        let relevant = ERRORS.iter().zip(self.masks).filter(|&(flag, _)| flags & flag != 0);
        let mask = relevant.fold(0, |all, (_, mask)| all | mask);
        self.responses().is_some_and(|responses| responses & mask == 0)
    }
}
