//! NumPy, as far as the program has loaded it. It is never imported here.
//!
//! It is *bound* when a probe first meets one of its objects: its classes are found in its extension module, and
//! [`samples`] holds our layout table against objects that it makes. If anything differs, NumPy stays unbound for good
//! and only general forms run. `dsl/numpy/` has the uops.

mod arrays;
mod error_state;
mod samples;
mod scalars;
mod ufuncs;

use std::cell::OnceCell;

pub use arrays::NdArray;
use error_state::ErrorState;
use scalars::ScalarType;
pub use scalars::{Dtype, new_complex_scalar, relabel_as_float, relabel_as_scalar};
pub use ufuncs::Ufunc;

use super::{Class, Dict, Gil, GilCell, Module, Obj, imports};
use crate::os::float_flags;

/// The objects here are immortal, or have a reference that is never given up.
pub struct Numpy {
    /// That of the extension module.
    namespace: Dict,
    pub array_class: Class,
    ufunc_class: Class,
    scalar_types: Vec<ScalarType>,
    /// `False_` and `True_`.
    pub booleans: [Obj; 2],
    pub error_state: ErrorState,
    pub habits: Habits,
}

/// What the compiler that built NumPy has decided.
#[derive(Clone, Copy, Debug)]
pub struct Habits {
    /// Complex products and quotients use no fused multiply-add.
    pub rounds_each_product: bool,
    /// Comparing a scalar with a NaN for order raises the flag of an invalid operation.
    pub flags_unordered_comparisons: bool,
}

/// The error says in what NumPy differs.
static BINDING: GilCell<OnceCell<Result<Numpy, &'static str>>> = GilCell::new(OnceCell::new());

impl Numpy {
    #[inline]
    pub fn bound(gil: Gil) -> Option<&'static Numpy> {
        BINDING.get(gil).get()?.as_ref().ok()
    }

    /// Binds NumPy if this is the first class of its to be met. That runs no Python code.
    #[inline]
    pub fn for_class(class: Class) -> Option<&'static Numpy> {
        let (gil, binding) = (class.gil(), BINDING.get(class.gil()));
        let is_numpy_class = || !class.is_mutable() && class.name().to_bytes().starts_with(b"numpy.");
        if binding.get().is_none() && is_numpy_class() && is_initialized(gil) {
            let namespace =
                namespace_of(gil, "numpy._core._multiarray_umath").ok_or("the name of its extension module");
            let outcome =
                float_flags::preserving(|| namespace.and_then(|it| samples::bind(super::Owned::new(it).leak())));
            imports::PyErr_Clear(gil);
            binding.get_or_init(|| outcome);
        }
        Numpy::bound(gil)
    }

    /// In what the program's NumPy differs from the one that we know, if it has been met and does.
    pub fn difference(gil: Gil) -> Option<&'static str> {
        BINDING.get(gil).get()?.as_ref().err().copied()
    }
}

/// NumPy's extension calls Python code while it is still making its classes. The package names them only afterwards.
fn is_initialized(gil: Gil) -> bool {
    namespace_of(gil, "numpy").is_some_and(|namespace| entry(namespace, "ndarray").is_some())
}

fn namespace_of(gil: Gil, module: &str) -> Option<Dict> {
    let module = entry(imports::PyImport_GetModuleDict(gil).exactly()?, module)?.exactly::<Module>()?;
    Some(imports::PyModule_GetDict(module))
}

/// Finding it compares no keys but strings.
fn entry(namespace: Dict, name: &str) -> Option<Obj> {
    let name = super::Str::try_intern(namespace.gil(), name)?;
    namespace.find(*name.get()).ok()??.get()
}
