//! Modules, and the classes of the standard library's extension modules.
//!
//! Those classes have no symbols. They are told by their names, their modules and the size of their instances.

use std::ffi::CStr;

use super::{Class, Dict, Obj, Owned, Tuple, object_view};
use crate::cpython::memory::structs::{self, CacheLink, PyModuleDef, PyModuleObject, PyObject};
use crate::cpython::memory::{Live, Presents, members};
use crate::cpython::{c, imports};
use crate::layout::Key;
use crate::uops::enums::LibraryClass;

object_view! {
    pub struct Module(PyModuleObject) of Module;
}

impl Module {
    /// The name of `module`, which may be anything, if it is an extension module.
    pub fn extension_name(module: Option<Obj>) -> Option<&'static CStr> {
        // SAFETY: a module's definition is null or static, and has a name.
        unsafe {
            Some(Presents::from_c(imports::PyModule_GetDef(module?.exactly()?).optional()?.get(PyModuleDef::m_name)))
        }
    }
}

object_view! {
    /// An import that has been put off.
    pub struct LazyImport(PyObject) of LazyImport;
}

impl Class {
    /// Whether it is the class of this qualified name that the extension module defines.
    pub fn is_extension_class(self, module: &CStr, name: &CStr) -> bool {
        self.name() == name && Module::extension_name(self.defining_module()) == Some(module)
    }

    /// The same for `collections`, if its instances are the struct that we know of and one more pointer.
    pub fn is_collection(self, name: &CStr, known_part: Key) -> bool {
        self.instance_size() == c(known_part) + 8 && self.is_extension_class(c"_collections", name)
    }
}

object_view! {
    pub struct Array(structs::Array) if |object| object.class().is_extension_class(c"array", c"array.array");
}

impl Array {
    /// The address of the static description of its type code.
    pub fn format(self) -> usize {
        self.0.get(structs::Array::descr).address()
    }
}

object_view! {
    /// A field of a named tuple.
    pub struct TupleGetter(structs::TupleGetter) if |object| {
        object.class().is_collection(c"collections._tuplegetter", Key::sizeof_TupleGetter)
    };
}

impl TupleGetter {
    members! {
        pub fn index: i64 = structs::TupleGetter::index;
    }
}

object_view! {
    /// What `functools.lru_cache` makes.
    pub struct Cache(structs::Cache) if |object| {
        object.class().instance_size() == c(Key::sizeof_Cache)
            && object.class().is_extension_class(c"_functools", c"functools._lru_cache_wrapper")
    };
}

impl Cache {
    members! {
        pub fn entries: Dict = structs::Cache::entries;
    }

    /// Makes an entry the most recently used, and gives its result.
    ///
    /// # Safety
    ///
    /// The cache has a limit, and `entry` is a value in its dict.
    pub unsafe fn touch(self, entry: Obj) -> Owned {
        let link = |before: Live<CacheLink>, after: Live<CacheLink>| {
            before.set(CacheLink::next, after.ptr().cast());
            after.set(CacheLink::previous, before.ptr().cast());
        };
        // SAFETY: the entries are links of a ring, which the cache itself closes.
        unsafe {
            let (root, entry) = (self.0.ptr().cast::<CacheLink>().live(), entry.0.ptr().cast::<CacheLink>().live());
            link(entry.get(CacheLink::previous).cast().live(), entry.get(CacheLink::next).cast().live());
            link(root.get(CacheLink::previous).cast().live(), entry);
            link(entry, root);
            Obj::from_c(entry.get(CacheLink::result)).new_ref()
        }
    }
}

object_view! {
    pub struct AttrGetter(structs::AttrGetter) if |object| object.class().library_sort() == Some(LibraryClass::Attrgetter);
}

impl AttrGetter {
    members! {
        /// Each is a string, or a tuple of the parts of one that has dots.
        pub fn names: Tuple = structs::AttrGetter::names;
    }
}

object_view! {
    pub struct ItemGetter(structs::ItemGetter) if |object| object.class().library_sort() == Some(LibraryClass::Itemgetter);
}

impl ItemGetter {
    members! {
        pub fn count: usize = structs::ItemGetter::count;
        /// The key, or a tuple if there are several.
        pub fn keys: Obj = structs::ItemGetter::keys;
    }
}

object_view! {
    /// A compiled regular expression.
    pub struct Pattern(structs::Pattern) if |object| object.class().library_sort() == Some(LibraryClass::RePattern);
}

impl Pattern {
    members! {
        /// Without the whole match.
        pub fn groups: usize = structs::Pattern::groups;
    }

    /// `None` unless it was compiled from a string.
    #[inline(always)]
    pub fn code_for_strings<'a>(self) -> Option<&'a [u32]> {
        let (first, length) = (self.0.address_of(structs::Pattern::code), self.0.get(structs::Pattern::length));
        // SAFETY: the code has that many words, and never changes.
        (self.0.get(structs::Pattern::is_bytes) == 0).then(|| unsafe { first.cast::<u32>().slice(length as usize) })
    }
}

object_view! {
    pub struct Match(structs::Match) if |object| object.class().library_sort() == Some(LibraryClass::ReMatch);
}

impl Match {
    /// Where the whole match starts and ends.
    #[inline(always)]
    pub fn span(self) -> (i64, i64) {
        // SAFETY: the first two marks are always there.
        let marks = unsafe { self.0.address_of(structs::Match::marks).cast::<i64>().slice(2) };
        (marks[0], marks[1])
    }

    /// For a new one: makes its `pos` zero.
    pub fn set_searched_from_start(self) {
        self.0.set(structs::Match::from, 0);
    }
}

impl Class {
    /// The class of this sort that is defined by the same module.
    pub fn sibling(self, sort: LibraryClass) -> Option<Class> {
        let mut found = None;
        super::operations::traverse(self.defining_module()?, |referent| {
            found = found.or(referent.downcast::<Class>().filter(|class| class.library_sort() == Some(sort)));
        });
        found
    }

    /// Which of the classes of `dsl/library.uops` it is.
    pub fn library_sort(self) -> Option<LibraryClass> {
        use LibraryClass::*;
        if self.is_mutable() {
            return None;
        }
        // A class that is static has no module. The size is given where all of the struct is known.
        let (sort, module, size) = match self.name().to_bytes() {
            b"functools.partial" => (Partial, Some(c"_functools"), Some(Key::sizeof_Partial)),
            b"operator.attrgetter" => (Attrgetter, Some(c"_operator"), Some(Key::sizeof_AttrGetter)),
            b"operator.itemgetter" => (Itemgetter, Some(c"_operator"), Some(Key::sizeof_ItemGetter)),
            b"itertools.chain" => (Chain, Some(c"itertools"), Some(Key::sizeof_Chain)),
            b"itertools.islice" => (Islice, Some(c"itertools"), Some(Key::sizeof_Islice)),
            b"re.Match" => (ReMatch, Some(c"_sre"), None),
            b"re.Pattern" => (RePattern, Some(c"_sre"), None),
            b"_struct.Struct" => (Packer, Some(c"_struct"), None),
            b"datetime.date" => (Date, None, Some(Key::sizeof_PyDateTime_Date)),
            b"datetime.datetime" => (Datetime, None, Some(Key::sizeof_PyDateTime_DateTime)),
            b"datetime.timedelta" => (Timedelta, None, Some(Key::sizeof_PyDateTime_Delta)),
            b"_io.StringIO" => (StringIo, Some(c"io"), None),
            b"_io.BytesIO" => (BytesIo, Some(c"io"), None),
            b"decimal.Decimal" => (Decimal, Some(c"decimal"), None),
            b"collections.OrderedDict" => (OrderedDict, None, None),
            b"_contextvars.ContextVar" => (ContextVariable, None, None),
            _ => return None,
        };
        let is_at_home = Module::extension_name(self.defining_module()) == module
            && self.has_flag(Key::Py_TPFLAGS_HEAPTYPE) == module.is_some();
        (is_at_home && size.is_none_or(|size| self.instance_size() == c(size))).then_some(sort)
    }
}
