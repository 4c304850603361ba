//! Finding, once, all that we need of the running CPython: its layout table, its symbols and some of its objects.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};

use super::imports::{self, Import, optional};
use super::memory::structs::PyObject;
use super::memory::{Presents, Ptr};
use super::series::Series;
use super::{AsyncYield, Class, ClassSlot, Gil, Interpreter, Obj, Str, Thread, private_classes, self_test};
use crate::layout::{Key, Layout};
use crate::os::exports;
use crate::uops::Known;

macro_rules! names {
    ($($name:ident = $text:literal,)*) => {
        /// A string that is interned when the interpreter is bound, so that no later use can run out of memory.
        #[derive(Clone, Copy, Debug)]
        pub enum Name { $($name,)* }

        const NAME_TEXTS: &[&str] = &[$($text,)*];
    };
}

names! {
    Empty = "",
    AbcImpl = "_abc_impl",
    AsyncEnter = "__aenter__",
    AsyncExit = "__aexit__",
    Enter = "__enter__",
    Exit = "__exit__",
    Import = "__import__",
    Annotations = "__annotations__",
    Bases = "__bases__",
    Bool = "__bool__",
    BuildClass = "__build_class__",
    Class = "__class__",
    Eq = "__eq__",
    Ge = "__ge__",
    GetAttr = "__getattr__",
    GetAttribute = "__getattribute__",
    Gt = "__gt__",
    Init = "__init__",
    InstanceCheck = "__instancecheck__",
    Le = "__le__",
    Len = "__len__",
    Lt = "__lt__",
    MatchArgs = "__match_args__",
    Ne = "__ne__",
    New = "__new__",
    Path = "__path__",
    Spec = "__spec__",
    Initializing = "_initializing",
    Identifier = "name",
    SearchLocations = "submodule_search_locations",
    Keys = "keys",
    Typecode = "typecode",
    Builtin = "<builtin>",
    Credit = "credit",
    Extra = "extra",
}

/// It is written only while the interpreter is being bound. Its address is fixed, so reading a word is a single load.
struct Binding {
    values: [AtomicI64; Key::ALL.len()],
    imports: [AtomicUsize; Import::NAMES.len()],
    known: [AtomicUsize; Known::ALL.len()],
    names: [AtomicUsize; NAME_TEXTS.len()],
    interpreter: AtomicUsize,
    /// The `tp_dealloc` of classes written in Python, which CPython does not export.
    subtype_dealloc: AtomicUsize,
    free_lists: AtomicUsize,
    release: OnceLock<(&'static Layout, &'static Series)>,
    outcome: OnceLock<Result<(), String>>,
}

static BINDING: Binding = Binding {
    values: [const { AtomicI64::new(0) }; _],
    imports: [const { AtomicUsize::new(0) }; _],
    known: [const { AtomicUsize::new(0) }; _],
    names: [const { AtomicUsize::new(0) }; _],
    interpreter: AtomicUsize::new(0),
    subtype_dealloc: AtomicUsize::new(0),
    free_lists: AtomicUsize::new(0),
    release: OnceLock::new(),
    outcome: OnceLock::new(),
};

/// Binds the interpreter unless that has been tried, and gives the token. The error says why the JIT cannot work here.
///
/// # Safety
///
/// If the process is CPython, the thread holds the GIL of its current interpreter.
pub unsafe fn bind() -> Result<Gil, String> {
    BINDING.outcome.get_or_init(|| bind_version(&running_version().ok_or("this process is not CPython")?)).clone()?;
    // SAFETY: by the contract.
    unsafe { is_bound() }.ok_or_else(|| "subinterpreters are not supported".to_owned())
}

/// The token, if the interpreter has been bound and this is the main one.
///
/// # Safety
///
/// As for [`bind`].
pub unsafe fn is_bound() -> Option<Gil> {
    BINDING.outcome.get()?.as_ref().ok()?;
    // SAFETY: the symbols are bound, and the token is handed out only if the interpreter is the main one.
    let gil = unsafe { Gil::assume() };
    (Thread::current(gil).interpreter() == gil.interpreter()).then_some(gil)
}

pub(super) fn find_symbol(name: &str) -> Option<usize> {
    exports::find(&CString::new(name).ok()?).map(|address| address.as_ptr() as usize)
}

fn running_version() -> Option<String> {
    // SAFETY: it gives a static string in every CPython.
    let version = unsafe { CStr::from_ptr(optional::Py_GetVersion()?()) };
    version.to_str().ok()?.split(' ').next().map(str::to_owned)
}

fn bind_version(version: &str) -> Result<(), String> {
    if !cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))) {
        return Err("only Linux on x86-64 and AArch64 is supported".to_owned());
    }
    let candidates = Layout::candidates_for(version);
    let series = candidates.first().and_then(|layout| Series::of(layout));
    let series = series.ok_or_else(|| format!("CPython {version} is not supported"))?;
    let missing = |symbol| format!("this CPython does not export {symbol}");
    let differs = |what| format!("this build of CPython {version} differs from our layout table in {what}");
    let runtime = find_symbol("_PyRuntime").ok_or_else(|| missing("_PyRuntime"))?;
    let fits = |layout: &&'static Layout| self_test::check_published(layout, runtime).is_ok();
    let layout = candidates.iter().copied().find(fits).unwrap_or(candidates[0]);
    self_test::check_published(layout, runtime).map_err(differs)?;
    for ((&import, name), address) in Import::ALL.iter().zip(Import::NAMES).zip(&BINDING.imports) {
        address.store(series.find(import, name).ok_or_else(|| missing(*name))?, Relaxed);
    }
    Key::ALL.iter().for_each(|&key| BINDING.values[key as usize].store(layout.get(key), Relaxed));
    BINDING.release.get_or_init(|| (layout, series));

    // SAFETY: the caller holds a GIL. The token stays in this folder, and each step below uses only what is bound.
    let gil = unsafe { Gil::assume() };
    BINDING.interpreter.store(imports::PyInterpreterState_Main(gil).address(), Relaxed);
    BINDING.free_lists.store(super::allocation::find_free_lists(gil), Relaxed);
    for (text, address) in NAME_TEXTS.iter().zip(&BINDING.names) {
        address.store(Str::try_intern(gil, text).ok_or("there is not enough memory")?.leak().address(), Relaxed);
    }
    bind_known(gil).and_then(|()| find_subtype_dealloc(gil)).map_err(missing)?;
    self_test::check_samples(gil, layout).map_err(differs)?;
    let observed = self_test::observe_behaviour(gil, layout, is_known_release()).map_err(differs)?;
    observed.into_iter().for_each(|(key, holds)| BINDING.values[key as usize].store(holds.into(), Relaxed));
    Ok(())
}

/// The error is the name of a missing symbol.
fn bind_known(gil: Gil) -> Result<(), &'static str> {
    let (own, theirs): (Vec<Known>, _) =
        Known::ALL.iter().partition(|known| known.info().symbol.starts_with("uoplift_"));
    let (substituted, exported): (Vec<_>, _) = theirs.into_iter().partition(|&known| series().maker(known).is_some());
    for known in exported {
        let symbol = known.info().symbol;
        BINDING.known[known as usize].store(find_symbol(symbol).ok_or(symbol)?, Relaxed);
    }
    for known in substituted {
        let made = series().maker(known).and_then(|make| make(gil));
        BINDING.known[known as usize].store(made.ok_or(known.info().symbol)?, Relaxed);
    }
    for known in own {
        let singleton = |key| imports::_PyRuntime().byte_offset(super::c(key)).address();
        let class_of = |sample: Option<super::Owned>| Ok(sample.ok_or(known.info().symbol)?.class().address());
        let address = match known {
            Known::FirstCharacter => singleton(Key::runtime_ascii),
            Known::FirstSmallInt => singleton(Key::runtime_small_ints),
            Known::AsciiIterator => class_of(imports::PyObject_GetIter(*gil.name(Name::Keys)))?,
            Known::AsyncYield => class_of(AsyncYield::wrapping(gil.none()))?,
            Known::SinkClass => private_classes::sink_class(gil).address(),
            Known::Credit => private_classes::credit_class(gil).address(),
            _ => private_classes::new_marker(gil.class(known.info().class)).address(),
        };
        BINDING.known[known as usize].store(address, Relaxed);
    }
    Ok(())
}

fn find_subtype_dealloc(gil: Gil) -> Result<(), &'static str> {
    // SAFETY: the name is a C string.
    let module = unsafe { imports::PyImport_ImportModule(c"_frozen_importlib".as_ptr()) };
    let found = module.and_then(|module| module.attribute(c"ModuleSpec"));
    let Some(class) = found.as_ref().and_then(|found| found.downcast::<Class>()) else {
        imports::PyErr_Clear(gil);
        return Err("subtype_dealloc");
    };
    BINDING.subtype_dealloc.store(class.slot(ClassSlot::Dealloc), Relaxed);
    Ok(())
}

/// The table of the running CPython.
pub fn layout() -> &'static Layout {
    BINDING.release.get().expect("the interpreter has been bound").0
}

/// Whether the table was made for this very release.
pub(super) fn is_known_release() -> bool {
    running_version().is_some_and(|version| version == layout().version())
}

pub(super) fn series() -> &'static Series {
    BINDING.release.get().expect("the interpreter has been bound").1
}

#[inline(always)]
pub(super) fn free_lists() -> usize {
    BINDING.free_lists.load(Relaxed)
}

#[inline(always)]
pub(super) fn value(key: Key) -> i64 {
    BINDING.values[key as usize].load(Relaxed)
}

#[inline(always)]
pub(super) fn import_address(import: Import) -> usize {
    BINDING.imports[import as usize].load(Relaxed)
}

#[inline(always)]
pub(super) fn subtype_dealloc() -> usize {
    BINDING.subtype_dealloc.load(Relaxed)
}

/// These need no GIL, and are zero until the interpreter is bound.
#[inline(always)]
pub fn known_address(known: Known) -> usize {
    BINDING.known[known as usize].load(Relaxed)
}

#[inline(always)]
pub fn interpreter_address() -> usize {
    BINDING.interpreter.load(Relaxed)
}

impl Gil {
    #[inline(always)]
    pub fn known(self, known: Known) -> Obj {
        // SAFETY: the token shows that the object has been found, and it lives for ever.
        unsafe { Obj::from_c(Ptr::<PyObject>::at(known_address(known))) }
    }

    /// A known object that is a class.
    #[inline(always)]
    pub fn class(self, known: Known) -> Class {
        assert!(known.info().class == Known::Type);
        // SAFETY: the DSL says so.
        unsafe { self.known(known).cast() }
    }

    #[inline(always)]
    pub fn none(self) -> Obj {
        self.known(Known::None)
    }

    #[inline(always)]
    pub fn boolean(self, value: bool) -> Obj {
        self.known(if value { Known::TrueObject } else { Known::FalseObject })
    }

    #[inline(always)]
    pub fn name(self, name: Name) -> Str {
        // SAFETY: the token shows that the string has been made, and its reference is never given up.
        unsafe { Str::from_c(Ptr::<PyObject>::at(BINDING.names[name as usize].load(Relaxed))) }
    }

    /// The main interpreter, which is the only one that runs compiled code.
    #[inline(always)]
    pub fn interpreter(self) -> Interpreter {
        // SAFETY: the token shows that it has been found, and it is static data.
        unsafe { Interpreter::from_c(Ptr::<PyObject>::at(interpreter_address())) }
    }
}
