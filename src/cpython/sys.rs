//! The process's CPython: its layout table, its symbols, and raw access to its memory.
//!
//! Symbols are looked up at run time, so the crate links without Python and a missing one is a
//! reason to stand down. Everything here needs [`bind`] to have succeeded, and the GIL.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};

use crate::layout::{Key, Layout, SHARED};

/// A symbol that [`bind`] looks up. [`imports!`] declares them.
pub struct Import {
    pub name: &'static str,
    pub address: &'static AtomicUsize,
}

#[linkme::distributed_slice]
pub static IMPORTS: [Import];

/// Declares C functions as Rust functions, and C data (`static NAME;`) as functions that give its address.
macro_rules! imports {
    () => {};
    ($visibility:vis static $name:ident; $($rest:tt)*) => {
        #[allow(non_snake_case)]
        #[inline]
        $visibility fn $name() -> $crate::cpython::sys::Ptr {
            $crate::cpython::sys::Ptr(imports!(@address $name))
        }
        imports!($($rest)*);
    };
    ($visibility:vis fn $name:ident($($param:ident: $ty:ty),* $(,)?) $(-> $result:ty)?; $($rest:tt)*) => {
        #[allow(non_snake_case, clippy::too_many_arguments)]
        #[inline]
        $visibility fn $name($($param: $ty),*) $(-> $result)? {
            let address = imports!(@address $name);
            // SAFETY: `bind` found the symbol, and the declaration follows CPython's header.
            unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($ty),*) $(-> $result)?>(address)($($param),*) }
        }
        imports!($($rest)*);
    };
    (@address $name:ident) => {{
        static ADDRESS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        #[linkme::distributed_slice($crate::cpython::sys::IMPORTS)]
        static IMPORT: $crate::cpython::sys::Import =
            $crate::cpython::sys::Import { name: stringify!($name), address: &ADDRESS };
        ADDRESS.load(std::sync::atomic::Ordering::Relaxed)
    }};
}
pub(crate) use imports;

static LAYOUT: OnceLock<&'static Layout> = OnceLock::new();
/// A copy of the table at a fixed address, which makes reading an offset a single load.
static VALUES: [AtomicI64; Key::ALL.len()] = [const { AtomicI64::new(0) }; Key::ALL.len()];

pub fn find_symbol(name: &str) -> Option<Ptr> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string.
    Ptr(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as usize).non_null()
}

/// Chooses the layout and finds every import. The error is the name of a missing symbol.
pub fn bind(layout: &'static Layout) -> Result<(), &'static str> {
    for import in IMPORTS {
        import.address.store(find_symbol(import.name).ok_or(import.name)?.0, Relaxed);
    }
    for &key in Key::ALL {
        VALUES[key as usize].store(layout.get(key), Relaxed);
    }
    LAYOUT.get_or_init(|| layout);
    Ok(())
}

pub fn layout() -> &'static Layout {
    LAYOUT.get().expect("the interpreter has been bound")
}

/// An offset or constant of the running CPython. One that is the same in all releases costs no load.
#[inline(always)]
pub fn c(key: Key) -> i64 {
    match const { &SHARED }[key as usize] {
        Some(value) => value,
        None => VALUES[key as usize].load(Relaxed),
    }
}

/// An address in the interpreter's memory. Whoever reads or writes through one knows, from a class
/// check or from where it came from, that it points at the struct whose member is named.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ptr(pub usize);

impl Ptr {
    pub const NULL: Ptr = Ptr(0);

    #[inline]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn non_null(self) -> Option<Ptr> {
        (!self.is_null()).then_some(self)
    }

    #[inline]
    pub fn offset(self, bytes: i64) -> Ptr {
        Ptr(self.0.wrapping_add(bytes as usize))
    }

    /// The address of a member.
    #[inline]
    pub fn at(self, member: Key) -> Ptr {
        self.offset(c(member))
    }

    #[inline]
    pub fn read<T: Copy>(self) -> T {
        // SAFETY: the type's invariant; the GIL keeps other threads from writing.
        unsafe { (self.0 as *const T).read() }
    }

    #[inline]
    pub fn write<T: Copy>(self, value: T) {
        // SAFETY: as for `read`.
        unsafe { (self.0 as *mut T).write(value) }
    }

    #[inline]
    pub fn get<T: Copy>(self, member: Key) -> T {
        self.at(member).read()
    }

    #[inline]
    pub fn set<T: Copy>(self, member: Key, value: T) {
        self.at(member).write(value);
    }

    /// The array at this address. It must not change while the slice is in use.
    #[inline]
    pub fn slice<'a, T>(self, count: usize) -> &'a [T] {
        // SAFETY: the type's invariant; an empty array may have no address.
        if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.0 as *const T, count) } }
    }

    /// The C function at this address, which is not null, as the function pointer type `F`.
    #[inline]
    pub fn function<F: Copy>(self) -> F {
        const { assert!(size_of::<F>() == size_of::<Ptr>()) };
        // SAFETY: the type's invariant; the caller names the type that the header gives the slot.
        unsafe { std::mem::transmute_copy(&self) }
    }

    pub fn c_string<'a>(self) -> &'a CStr {
        // SAFETY: the type's invariant.
        unsafe { CStr::from_ptr(self.0 as *const libc::c_char) }
    }
}

/// A `PyMethodDef`, which is part of the stable ABI.
#[repr(C)]
pub struct MethodDef {
    name: *const c_char,
    function: usize,
    flags: c_int,
    doc: usize,
}

impl MethodDef {
    /// Ends a list of them.
    pub const END: MethodDef = MethodDef { name: std::ptr::null(), function: 0, flags: 0, doc: 0 };

    /// `convention` is the `METH_` flag that says what the function takes.
    pub fn new(name: &'static CStr, function: usize, convention: Key) -> MethodDef {
        MethodDef { name: name.as_ptr(), function, flags: c(convention) as c_int, doc: 0 }
    }
}
