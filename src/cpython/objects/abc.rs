//! The caches in which `_abc` keeps what it has found out about the subclasses of an abstract class.

use super::comparison::{PlainKey, Undecided};
use super::{Class, ClassSlot, Module, Obj, Set, WeakReference};
use crate::cpython::imports;
use crate::cpython::memory::structs::{AbcData, AbcState};
use crate::cpython::memory::{Live, Presents, members, view};
use crate::uops::Known;

view! {
    /// The state of the module `_abc`.
    pub struct AbcModule(AbcState);
}

/// A weak reference to a class that hashes and compares by identity.
#[derive(Clone, Copy)]
struct ReferenceTo(Class, i64);

impl PlainKey for ReferenceTo {
    fn hash(self) -> Result<i64, Undecided> {
        Ok(self.1)
    }

    fn equals(self, held: Obj) -> Result<bool, Undecided> {
        if held.exactly().and_then(WeakReference::referent) == Some(*self.0) { Ok(true) } else { Err(Undecided) }
    }
}

impl AbcModule {
    members! {
        fn data_class: Option<Class> = AbcState::data_class;
        /// It grows with each registration.
        fn version: u64 = AbcState::version;
    }

    /// # Safety
    ///
    /// It is that module, and the self-test has agreed with its structs.
    #[inline]
    pub unsafe fn of(module: Module) -> AbcModule {
        // SAFETY: by the contract.
        unsafe { AbcModule::from_c(imports::PyModule_GetState(module)) }
    }

    /// What the abstract class whose `_abc_impl` is `data` remembers of instances of `class`.
    #[inline]
    pub fn remembered(self, data: Obj, class: Class) -> Result<bool, Undecided> {
        let is_like_type = |slot| class.class().shares_slot(slot, Known::Type);
        if Some(data.class()) != self.data_class()
            || !is_like_type(ClassSlot::Hash)
            || !is_like_type(ClassSlot::RichCompare)
        {
            return Err(Undecided);
        }
        let key = ReferenceTo(class, imports::PyObject_Hash(*class));
        // SAFETY: the class says which struct it has, and each cache is null or a set.
        let (data, accepted, refused) = unsafe {
            let data: Live<AbcData> = data.0.ptr().cast().live();
            let set = |member| Option::<Set>::from_c(data.get(member));
            (data, set(AbcData::accepted), set(AbcData::refused))
        };
        let is_in = |cache: Option<Set>| cache.map_or(Ok(false), |cache| cache.holds(key));
        if is_in(accepted)? {
            Ok(true)
        } else if data.get(AbcData::refused_version) == self.version() && is_in(refused)? {
            Ok(false)
        } else {
            Err(Undecided)
        }
    }
}
