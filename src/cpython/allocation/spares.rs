//! Free lists for instances, generators, cells and iterators, of which CPython has none that we can use. They are for
//! temporaries, so they are short.

use super::free_list::{FreeList, OwnList, release_substitutes};
use super::lists::SpareLists;
use super::{Dead, SpareTexts, collector};
use crate::cpython::memory::structs::_PyListIterObject;
use crate::cpython::private_classes::allow_recursion;
use crate::cpython::{
    Cell, Class, Code, Function, Generator, Gil, InlineValues, Int, Obj, Owned, c, imports, new_iterators,
};
use crate::layout::Key;
use crate::uops::Known;

const MOST_SPARES: usize = 8;
const MAX_WORDS: usize = 48;

pub struct SpareObjects {
    /// By the instance's size in words, for instances without and with the managed words before them.
    instances: [[OwnList; MAX_WORDS]; 2],
    /// By the size of the generator's frame in words.
    generators: [OwnList; MAX_WORDS],
    cells: OwnList,
    credits: OwnList,
    /// Those of lists, tuples, strings and bytes, which share a struct. Before 3.15 every loop over one has an iterator.
    sequence_iterators: OwnList,
    /// Of two digits, for which an int from CPython's own list may have no room.
    wide_ints: OwnList,
    pub texts: SpareTexts,
    pub lists: SpareLists,
}

impl SpareObjects {
    pub const fn empty() -> SpareObjects {
        SpareObjects {
            instances: [const { [const { OwnList::new() }; _] }; _],
            generators: [const { OwnList::new() }; _],
            cells: OwnList::new(),
            credits: OwnList::new(),
            sequence_iterators: OwnList::new(),
            wide_ints: OwnList::new(),
            texts: SpareTexts::empty(),
            lists: SpareLists::empty(),
        }
    }

    /// The list for instances of a class that have room for `capacity` inline values.
    #[inline(always)]
    fn instances(&self, class: Class, capacity: Option<usize>) -> Option<FreeList> {
        let is_managed =
            class.has_flag(Key::Py_TPFLAGS_MANAGED_DICT) || class.has_flag(Key::Py_TPFLAGS_MANAGED_WEAKREF);
        // A header, the values, and a byte for each that keeps their order.
        let values = capacity.map_or(0, |capacity| 1 + capacity + capacity.div_ceil(8));
        self.instances[usize::from(is_managed)].get(class.instance_size() as usize / 8 + values).map(OwnList::get)
    }

    /// What `PyType_GenericAlloc` gives.
    ///
    /// # Safety
    ///
    /// The class gets its instances from `object.__new__`, so one that is zeroed is whole.
    #[inline(always)]
    pub unsafe fn new_instance(&self, class: Class) -> Option<Owned> {
        // SAFETY: by the contract.
        self.reuse_instance(class).or_else(|| unsafe { imports::PyType_GenericAlloc(class, 0) })
    }

    #[inline(always)]
    fn reuse_instance(&self, class: Class) -> Option<Owned> {
        if !class.has_flag(Key::Py_TPFLAGS_HAVE_GC) || class.item_size() != 0 {
            return None;
        }
        let capacity = match class.shared_keys() {
            // Until this is down to one, each new instance shrinks the next.
            Some(keys) if keys.usable() as usize > 1 => return None,
            keys => keys.map(|keys| (keys.entry_count() + keys.usable()) as usize),
        };
        // The managed words are null, or the instance would not have been freed here.
        let instance = self.instances(class, capacity)?.pop()?;
        instance.set_class(Owned::new(class).leak());
        let words = (class.instance_size() - c(Key::sizeof_PyObject)) / 8 + capacity.map_or(0, |it| 1 + it as i64);
        let (start, body) = (instance.get().0.ptr(), instance.get().0.ptr().nth(1).cast::<u64>());
        // SAFETY: the list is for this size, and its objects have headers and are untracked.
        unsafe {
            (0..words).for_each(|index| body.offset(index).cell().set(0));
            if let Some(capacity) = capacity {
                let values = InlineValues(start.byte_offset(class.instance_size()).cast().live());
                values.set_capacity(capacity);
                values.set_embedded(true);
                values.set_valid(true);
            }
            collector::track(*instance);
        }
        Some(instance)
    }

    /// # Safety
    ///
    /// The instance is untracked, has neither a dict nor weak references, and has let go of all but its class.
    #[inline(always)]
    pub unsafe fn free_emptied_instance(&self, instance: Dead) {
        let list = self.instances(instance.class(), instance.inline_values().map(InlineValues::capacity));
        // SAFETY: by the contract.
        unsafe { keep_or_free(list, instance) }
    }

    /// A generator or coroutine for `code`, if a spare one fits.
    ///
    /// # Safety
    ///
    /// As for [`Generator::allocate`].
    #[inline(always)]
    pub unsafe fn reuse_generator(&self, function: Function, code: Code) -> Option<Owned<Generator>> {
        let class = Some(Generator::class_for(code)).filter(|&class| class != Known::AsyncGenerator)?;
        let object = self.generators.get(code.frame_size())?.get().pop()?;
        object.set_class(code.gil().class(class));
        // SAFETY: the list holds untracked generators.
        let generator = unsafe { (collector::track(*object), object.cast_owned::<Generator>()).1 };
        let [name, qualified_name] = generator.names();
        name.init(Some(function.name().new_ref()));
        qualified_name.init(Some(function.qualified_name().new_ref()));
        generator.clear_origin();
        Some(generator)
    }

    /// # Safety
    ///
    /// It is a finished generator of this code, with no weak references, origin or exception. The caller lets go of
    /// its code and its names.
    #[inline(always)]
    pub unsafe fn free_emptied_generator(&self, generator: Dead, code: Code) {
        // SAFETY: by the contract.
        unsafe {
            generator.untrack();
            keep_or_free(self.generators.get(code.frame_size()).map(OwnList::get), generator);
        }
    }

    /// A cell whose content the caller sets at once.
    #[inline(always)]
    pub fn new_cell(&self, gil: Gil) -> Option<Owned<Cell>> {
        let Some(cell) = self.cells.get().pop() else { return imports::PyCell_New(gil, None) };
        // SAFETY: the list holds untracked cells.
        unsafe { Some((collector::track(*cell), cell.cast_owned()).1) }
    }

    /// # Safety
    ///
    /// It is a cell whose content has been let go.
    #[inline(always)]
    pub unsafe fn free_emptied_cell(&self, cell: Dead) {
        // SAFETY: by the contract.
        unsafe {
            cell.untrack();
            self.cells.get().keep_or_free(cell, 2 * MOST_SPARES);
        }
    }

    /// # Safety
    ///
    /// As for [`new_iterators::sequence_iterator`].
    #[inline(always)]
    pub unsafe fn new_sequence_iterator(
        &self,
        gil: Gil,
        class: Known,
        sequence: Option<Obj>,
        index: i64,
    ) -> Option<Owned> {
        // SAFETY: by the contract. The list holds untracked objects that have this struct.
        unsafe {
            let Some(iterator) = self.sequence_iterators.get().pop() else {
                return new_iterators::sequence_iterator(gil, class, sequence, index);
            };
            iterator.set_class(gil.class(class));
            iterator.cell_at(c(Key::_PyListIterObject_it_seq)).init(sequence.map(Obj::new_ref));
            iterator.get().0.ptr().cast::<_PyListIterObject>().live().set(_PyListIterObject::it_index, index);
            collector::track(*iterator);
            Some(iterator)
        }
    }

    /// Returns the iterator's reference to its sequence.
    ///
    /// # Safety
    ///
    /// It is an iterator over a list or a tuple.
    #[inline(always)]
    pub unsafe fn free_sequence_iterator(&self, iterator: Dead) -> Option<Owned> {
        // SAFETY: by the contract.
        unsafe {
            let sequence = iterator.cell_at(c(Key::_PyListIterObject_it_seq)).steal();
            iterator.untrack();
            self.sequence_iterators.get().keep_or_free(iterator, MOST_SPARES);
            sequence
        }
    }

    /// What a hidden frame holds, so that it does not count against the recursion limit.
    #[inline(always)]
    pub fn new_credit(&self, gil: Gil) -> Option<Owned> {
        // SAFETY: an instance has no members.
        let allocate = || unsafe { imports::_PyObject_New(gil.class(Known::Credit)) };
        self.credits.get().pop().or_else(allocate).inspect(|_| allow_recursion(gil, 1))
    }

    /// # Safety
    ///
    /// It is a credit.
    #[inline(always)]
    pub unsafe fn free_credit(&self, credit: Dead) {
        if !self.credits.get().has_room(MOST_SPARES) {
            return credit.free_by_slot();
        }
        allow_recursion(credit.gil(), -1);
        self.credits.get().push(credit);
    }

    /// An int that has room for two digits, which the caller fills in.
    #[inline(always)]
    pub(super) fn reuse_wide_int(&self) -> Option<Owned> {
        self.wide_ints.get().pop()
    }

    /// # Safety
    ///
    /// It is an exact int.
    #[inline(always)]
    pub unsafe fn free_int(&self, int: Dead) {
        // SAFETY: by the contract.
        if unsafe { int.cast::<Int>() }.digits().len() == 2 && self.wide_ints.get().has_room(MOST_SPARES) {
            self.wide_ints.get().push(int);
        } else {
            int.free_by_slot();
        }
    }

    /// Gives back the memory of all that wait to be used again. Their classes may be gone.
    pub fn release(&self, gil: Gil) {
        release_substitutes(gil);
        self.texts.release();
        self.lists.release();
        let (header, [plain, managed]) = (-c(Key::sizeof_PyGC_Head), &self.instances);
        let kinds = [
            (&self.generators[..], header),
            (plain, header),
            (managed, c(Key::MANAGED_WEAKREF_OFFSET)),
            (std::slice::from_ref(&self.cells), header),
            (std::slice::from_ref(&self.sequence_iterators), header),
            (std::slice::from_ref(&self.credits), 0),
            (std::slice::from_ref(&self.wide_ints), 0),
        ];
        for (lists, start) in kinds {
            for spare in lists.iter().flat_map(|list| std::iter::from_fn(|| list.get().pop())) {
                // SAFETY: its block begins at this distance.
                unsafe { imports::PyObject_Free(spare.leak().0.ptr().byte_offset(start)) }
            }
        }
    }
}

/// # Safety
///
/// The object is untracked and holds nothing, and the list is for its size.
#[inline(always)]
unsafe fn keep_or_free(list: Option<FreeList>, object: Dead) {
    // SAFETY: by the contract.
    unsafe {
        match list {
            Some(list) => list.keep_or_free(object, MOST_SPARES),
            None => imports::PyObject_GC_Del(*object),
        }
    }
}
