//! What the series of CPython differ in, besides their layout tables and the overlays of the DSL.
//!
//! All other code is written for the newest series. An older one supplies what it lacks of that, and inherits what
//! the next one has supplied.

mod errors;
mod v3_13;
mod v3_14;

pub use errors::errors;

use self::errors::Errors;
use super::Gil;
use super::binding::find_symbol;
use super::bytecode::Decoded;
use super::imports::Import;
use crate::layout::{Key, Layout};
use crate::uops::Known;

/// What takes the place of an import.
enum Substitute {
    /// A function of ours with the same signature.
    Own(usize),
    /// Another of CPython's.
    Symbol(&'static str),
    /// Nothing can reach a call of it.
    Unused,
}

/// Makes or finds a known object, and gives its address.
type Maker = fn(Gil) -> Option<usize>;

pub(super) struct Series {
    /// As `PY_SERIES`.
    number: i64,
    newer: Option<&'static Series>,
    pub opcodes: &'static str,
    substitute: fn(Import) -> Option<Substitute>,
    maker: fn(Known) -> Option<Maker>,
    /// Turns an instruction into the one of the next series that does the same, if that is another.
    translate: fn(&mut Decoded),
    errors: Errors,
}

static V3_15: Series = Series {
    number: 0x30f,
    newer: None,
    opcodes: include_str!("../../../layouts/opcodes/3.15.txt"),
    substitute: |import| (is_for_executors(import) && !has_executors()).then_some(Substitute::Unused),
    maker: |_| None,
    translate: |_| {},
    errors: errors::NEWEST,
};

fn is_for_executors(import: Import) -> bool {
    use Import::*;
    matches!(import, _Py_ExecutorDetach | _Py_Executor_DependsOn | _Py_Executors_InvalidateDependency)
}

/// Builds with the uop interpreter have executors too, but never call their machine code. Only 3.15 has these symbols.
pub(super) fn has_executors() -> bool {
    use super::imports::optional::{_PyJIT_AddressInJitCode, _PyJIT_Entry};
    _PyJIT_Entry().is_some() || _PyJIT_AddressInJitCode().is_some()
}

extern "C" fn unused() {
    unreachable!("this series of CPython has no use for the function");
}

impl Series {
    pub fn of(layout: &Layout) -> Option<&'static Series> {
        v3_13::SERIES.and_newer().find(|series| series.number == layout.get(Key::PY_SERIES))
    }

    fn and_newer(&'static self) -> impl Iterator<Item = &'static Series> {
        std::iter::successors(Some(self), |series| series.newer)
    }

    /// The address for an import of this name.
    pub fn find(&'static self, import: Import, name: &str) -> Option<usize> {
        match self.and_newer().find_map(|series| (series.substitute)(import)) {
            None => find_symbol(name),
            Some(Substitute::Own(address)) => Some(address),
            Some(Substitute::Symbol(other)) => find_symbol(other),
            Some(Substitute::Unused) => Some(unused as *const () as usize),
        }
    }

    /// For a known object that this series does not export.
    pub fn maker(&'static self, known: Known) -> Option<Maker> {
        self.and_newer().find_map(|series| (series.maker)(known))
    }

    pub fn translate(&'static self, instruction: &mut Decoded) {
        self.and_newer().for_each(|series| (series.translate)(instruction));
    }
}

/// The substitute for a function of ours.
macro_rules! own {
    ($function:ident) => {
        $crate::cpython::series::Substitute::Own($function as *const () as usize)
    };
}
use own;

/// Defines a function that calls one of CPython's which is not among the imports, or has another signature there.
macro_rules! exported {
    ($(fn $name:ident($($param:ident: $ty:ty),*) -> $result:ty = $symbol:literal;)*) => {$(
        /// # Safety
        ///
        /// As for CPython's function, in the series that this is declared for.
        unsafe fn $name($($param: $ty),*) -> $result {
            static ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
            let find = || $crate::cpython::binding::find_symbol($symbol).expect("binding has looked for it");
            type Signature = unsafe extern "C" fn($($ty),*) -> $result;
            // SAFETY: the type follows CPython's header.
            unsafe { std::mem::transmute::<usize, Signature>(*ADDRESS.get_or_init(find))($($param),*) }
        }
    )*};
}
use exported;

/// One of our functions, which calls these of CPython's. If any is missing, so is the import.
fn needing(symbols: &[&'static str], substitute: Substitute) -> Substitute {
    symbols.iter().find(|symbol| find_symbol(symbol).is_none()).map_or(substitute, |symbol| Substitute::Symbol(symbol))
}
