//! Objects laid out as CPython's executors, which is one way for the interpreter to call us.
//!
//! A [`Site`] replaces one `RESUME` or `JUMP_BACKWARD`. A [`Sentinel`] is never run: it sits in the interpreter's list
//! of executors so that we hear of whatever would invalidate one (a tool being switched on, a write to `f_locals`, a
//! cleared cache). CPython has no callback for that, but it releases the executors that an invalid one is linked to, so
//! each sentinel is linked to an object whose destructor tells us.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::marker::PhantomData;
use std::rc::Rc;

use super::bytecode::{CodeUnit, Decoded, InstrPtr};
use super::memory::structs::*;
use super::memory::{Live, Presents, Ptr};
use super::objects::OwnMethodDef;
use super::{Class, Code, Frame, Gil, Obj, ObjCell, Owned, StackTop, Thread, c, imports};
use crate::layout::Key;

/// What the interpreter calls in place of a site's instruction, with its arguments in the registers of clang's
/// `preserve_none` convention. [`site_entry!`] makes one.
pub type SiteEntry = unsafe extern "C" fn();

/// Defines `$name`, a [`SiteEntry`] that passes its arguments to `$handler`. That gets the site, the frame, the top of
/// the stack and the thread, and returns the address of the next instruction, or zero with an exception set.
macro_rules! site_entry {
    ($visibility:vis fn $name:ident$(<$parameter:ident: $bound:path>)? => $handler:expr) => {
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name$(<$parameter: $bound>)?() {
            use $crate::compiler::codegen::Target;
            // The text is the same for every architecture, and the assembler picks the jump.
            std::arch::naked_asm!(
                ".quad {}, {}",
                ".if {}",
                "b {handler}",
                ".else",
                "jmp {handler}",
                ".endif",
                const Target::HOST.entry_moves()[0],
                const Target::HOST.entry_moves()[1],
                const matches!(Target::HOST, Target::Aarch64) as u8,
                handler = sym $handler,
            );
        }
    };
}
pub(super) use site_entry;

/// What a site stands for.
pub trait SiteOwner: 'static {
    /// Runs in place of the instruction, and returns the address that the interpreter goes on at. The site, and with it
    /// `self`, may be gone once other code has run.
    fn reached(&self, frame: Frame, top: StackTop, thread: Thread) -> Option<InstrPtr>;

    /// CPython has removed the site, or it was detached.
    fn site_removed(self: Rc<Self>, gil: Gil);
}

extern "C" fn reach<O: SiteOwner>(site: Site<O>, frame: Frame, top: StackTop, thread: Thread) -> Option<InstrPtr> {
    // SAFETY: the site has a reference to its owner.
    unsafe { &*site.owner_address() }.reached(frame, top, thread)
}

site_entry!(fn enter<O: SiteOwner> => reach::<O>);

/// The three classes. They live for good.
pub struct ExecutorClasses<O> {
    site: Class,
    sentinel: Class,
    notifier: Class,
    owner: PhantomData<O>,
}

// These two structs are part of the stable ABI.
#[repr(C)]
pub struct TypeSpec {
    name: *const c_char,
    basic_size: c_int,
    item_size: c_int,
    flags: c_uint,
    slots: *const TypeSlot,
}

#[repr(C)]
struct TypeSlot(c_int, usize);

fn new_class(
    gil: Gil,
    name: &'static CStr,
    flags: i64,
    free: extern "C" fn(Obj),
    extra: &[(Key, usize)],
) -> Option<Class> {
    let slots = [(Key::Py_tp_dealloc, free as usize)].into_iter().chain(extra.iter().copied());
    let slots: Vec<_> = slots.map(|(key, value)| TypeSlot(c(key) as c_int, value)).chain([TypeSlot(0, 0)]).collect();
    let spec = TypeSpec {
        name: name.as_ptr(),
        basic_size: (c(Key::sizeof__PyExecutorObject) + 8) as c_int,
        item_size: 0,
        flags: (flags | c(Key::Py_TPFLAGS_DISALLOW_INSTANTIATION) | c(Key::Py_TPFLAGS_IMMUTABLETYPE)) as c_uint,
        slots: slots.as_ptr(),
    };
    // SAFETY: the slots are terminated, and each caller gives values of the slots' types.
    or_clear_error(gil, unsafe { imports::PyType_FromSpec(&spec) }).map(Owned::leak)
}

fn or_clear_error<T>(gil: Gil, result: Option<T>) -> Option<T> {
    result.or_else(|| (imports::PyErr_Clear(gil), None).1)
}

/// For an object that is laid out as an executor.
#[inline(always)]
fn executor(object: Obj) -> Live<_PyExecutorObject> {
    // SAFETY: see above.
    unsafe { object.0.ptr().cast().live() }
}

/// For an instance of one of the three classes: the word after the executor.
#[inline(always)]
fn payload<'a, T>(object: Obj) -> &'a Cell<*const T> {
    // SAFETY: the classes have room for it.
    unsafe { executor(object).ptr().nth(1).cast().cell() }
}

fn new_object(class: Class) -> Option<Owned> {
    // SAFETY: an instance that is zeroed is whole.
    or_clear_error(class.gil(), unsafe { imports::PyType_GenericAlloc(class, 0) })
}

/// # Safety
///
/// The object is dead, and `free` is how its class frees memory.
unsafe fn free_with_class(object: Obj, free: impl FnOnce(Obj)) {
    let class = object.class();
    free(object);
    // SAFETY: an instance of a heap class has a reference to it.
    drop(unsafe { class.assume_owned() });
}

extern "C" fn free_site<O: SiteOwner>(site: Obj) {
    // SAFETY: the word came from `Rc::into_raw`, and this is the end of the site that owned it.
    unsafe {
        Rc::from_raw(payload::<O>(site).get()).site_removed(site.gil());
        free_with_class(site, |site| imports::PyObject_Free(site.0.ptr()));
    }
}

type Notification = Box<dyn FnOnce(Gil)>;

extern "C" fn free_notifier(notifier: Obj) {
    // SAFETY: the word came from `Box::into_raw`, and this is the end of the object that owned it.
    unsafe {
        Box::from_raw(payload::<Notification>(notifier).get().cast_mut())(notifier.gil());
        free_with_class(notifier, |notifier| imports::PyObject_Free(notifier.0.ptr()));
    }
}

extern "C" fn free_sentinel(sentinel: Obj) {
    // SAFETY: it is dead, and its class is one that the collector tracks.
    unsafe {
        imports::PyObject_GC_UnTrack(sentinel);
        drop(linked_executor(sentinel).replace(None));
        free_with_class(sentinel, |sentinel| imports::PyObject_GC_Del(sentinel));
    }
}

/// A sentinel's one exit lies over the word after the executor, and points at the object that notifies us.
fn linked_executor<'a>(sentinel: Obj) -> &'a ObjCell {
    // SAFETY: see above. It is null or a strong reference.
    unsafe { ObjCell::of(executor(sentinel).items(_PyExecutorObject::exits).live().cell(_PyExitData::executor)) }
}

extern "C" fn traverse_nothing(_sentinel: Obj, _visit: usize, _argument: usize) -> c_int {
    0
}

extern "C" fn get_opcode(site: Obj, _: usize) -> Option<Owned> {
    imports::PyLong_FromLong(site.gil(), executor(site).get(_PyExecutorObject::vm_data_opcode).into())
}

extern "C" fn get_oparg(site: Obj, _: usize) -> Option<Owned> {
    imports::PyLong_FromLong(site.gil(), executor(site).get(_PyExecutorObject::vm_data_oparg).into())
}

impl<O: SiteOwner> ExecutorClasses<O> {
    /// It fails only for lack of memory.
    pub fn new(gil: Gil) -> Option<ExecutorClasses<O>> {
        // `dis` asks an executor for the instruction that it replaced.
        let method = OwnMethodDef::without_arguments;
        let methods = Box::new([method(c"get_opcode", get_opcode), method(c"get_oparg", get_oparg), OwnMethodDef::END]);
        let methods = (Key::Py_tp_methods, Box::leak(methods).as_ptr() as usize);
        let traverse = (Key::Py_tp_traverse, traverse_nothing as *const () as usize);
        Some(ExecutorClasses {
            site: new_class(gil, c"uoplift.Site", 0, free_site::<O>, &[methods])?,
            sentinel: new_class(gil, c"uoplift.Sentinel", c(Key::Py_TPFLAGS_HAVE_GC), free_sentinel, &[traverse])?,
            notifier: new_class(gil, c"uoplift.Notifier", 0, free_notifier, &[])?,
            owner: PhantomData,
        })
    }

    /// CPython makes code of its own the first time that it invalidates an executor, and aborts if it cannot. So have
    /// that happen now, while the process is known to be allowed to make code.
    pub fn rehearse_invalidation(&self) -> Option<()> {
        let mut sentinel = self.new_sentinel(|_| {})?;
        sentinel.depend_on(*self.sentinel);
        // SAFETY: any object will do.
        unsafe { imports::_Py_Executors_InvalidateDependency(self.site.gil().interpreter(), *self.sentinel, 0) };
        Some(())
    }

    /// A site that is in no code object yet.
    pub fn new_site(&self, owner: &Rc<O>) -> Option<Owned> {
        let site = new_object(self.site)?;
        payload(*site).set(Rc::into_raw(owner.clone()));
        executor(*site).set(_PyExecutorObject::vm_data_valid, 1);
        executor(*site).set(_PyExecutorObject::jit_code, Ptr::at(enter::<O> as SiteEntry as usize));
        Some(site)
    }

    /// Replaces an instruction with a new site, unless it has an executor or the code has no room for one.
    pub fn install(&self, code: Code, instruction: &Decoded, owner: &Rc<O>) -> Option<()> {
        let offset = instruction.position.offset;
        executor_at(code, offset).is_none().then_some(())?;
        let (index, site) = (free_slot(code)?, self.new_site(owner)?);
        // The interpreter runs this in our place while events are pending. It must not be one that rewrites itself.
        let stand_in = if instruction.is(Key::op_RESUME) { Key::RESUME_CHECK } else { Key::JUMP_BACKWARD_NO_JIT };
        executor(*site).set(_PyExecutorObject::vm_data_opcode, c(stand_in) as u8);
        executor(*site).set(_PyExecutorObject::vm_data_oparg, instruction.oparg as u8);
        executor(*site).set(_PyExecutorObject::vm_data_index, offset as i32);
        executor(*site).set(_PyExecutorObject::vm_data_code, code.to_c());
        executors(code)[index].init(Some(site));
        code.units()[offset as usize].set(CodeUnit { opcode: c(Key::op_ENTER_EXECUTOR) as u8, oparg: index as u8 });
        Some(())
    }

    /// A host may have executors of its own.
    #[inline]
    fn as_site(&self, executor: Option<Obj>) -> Option<Site<O>> {
        executor.filter(|executor| executor.class() == self.site).map(|site| Site(site, PhantomData))
    }

    #[inline]
    pub fn site_at(&self, code: Code, offset: u32) -> Option<Site<O>> {
        self.as_site(executor_at(code, offset))
    }

    /// Detaches the code's sites, and frees the array that held them unless a host has a use for it.
    pub fn detach_all(&self, code: Code) {
        let sites: Vec<_> = executors(code).iter().filter_map(|slot| self.as_site(slot.get())).collect();
        sites.into_iter().for_each(Site::detach);
        // The code of CPython's own glue frames lies in memory that cannot be written.
        if !executors(code).is_empty() && executors(code).iter().all(|slot| slot.get().is_none()) {
            // SAFETY: the array came from `PyMem_Realloc`, and only the code refers to it.
            unsafe { imports::PyMem_Free(code.0.cell(PyCodeObject::co_executors).replace(Ptr::NULL).cast()) }
        }
    }

    /// `notify` is called once, when the sentinel is invalidated or dropped. It must not run Python code.
    pub fn new_sentinel(&self, notify: impl FnOnce(Gil) + 'static) -> Option<Sentinel> {
        let list = ExecutorList(self.site.gil());
        list.reserve()?;
        let (object, notifier) = (new_object(self.sentinel)?, new_object(self.notifier)?);
        payload(*notifier).set(Box::into_raw(Box::new(Box::new(notify) as Notification)).cast_const());
        linked_executor(*object).init(Some(notifier));
        executor(*object).set(_PyExecutorObject::exit_count, 1);
        executor(*object).set(_PyExecutorObject::vm_data_valid, 1);
        list.push(executor(*object));
        Some(Sentinel { object, dependencies: 0 })
    }
}

/// An executor that is installed in a code object, which owns it.
#[repr(transparent)]
pub struct Site<O>(Obj, PhantomData<O>);

impl<O> Site<O> {
    #[inline(always)]
    fn owner_address(&self) -> *const O {
        payload(self.0).get()
    }

    pub fn owner(&self) -> Rc<O> {
        // SAFETY: the word came from `Rc::into_raw`, and the site still has that reference.
        unsafe {
            Rc::increment_strong_count(self.owner_address());
            Rc::from_raw(self.owner_address())
        }
    }

    /// Puts the instruction back.
    pub fn detach(self) {
        // SAFETY: it is installed.
        unsafe { imports::_Py_ExecutorDetach(executor(self.0).ptr()) }
    }
}

#[inline]
fn executor_at(code: Code, offset: u32) -> Option<Obj> {
    let unit = code.unit(offset);
    unit.is(Key::op_ENTER_EXECUTOR).then(|| executors(code)[usize::from(unit.oparg)].get())?
}

/// The slots of `co_executors`, some of which may be null.
#[inline]
fn executors<'a>(code: Code) -> &'a [ObjCell] {
    // SAFETY: the array is null, or says how many slots it has.
    unsafe {
        let Some(array) = code.0.get(PyCodeObject::co_executors).optional() else { return &[] };
        array.items(_PyExecutorArray::executors).cast().slice(array.get(_PyExecutorArray::size) as usize)
    }
}

/// The index of an empty slot in `co_executors`, which grows if it has to.
fn free_slot(code: Code) -> Option<usize> {
    /// An oparg has one byte in which to name an executor.
    const MAX_SITES: usize = 256;
    let count = executors(code).len();
    if let Some(hole) = executors(code).iter().position(|slot| slot.get().is_none()) {
        return Some(hole);
    }
    let size = (count < MAX_SITES).then(|| _PyExecutorArray::executors.offset() as usize + 8 * (count + 1))?;
    // SAFETY: the array is null or came from this allocator, and only the code refers to it.
    let array: Live<_PyExecutorArray> =
        unsafe { imports::PyMem_Realloc(code.0.get(PyCodeObject::co_executors).cast(), size).cast().optional() }?;
    array.set(_PyExecutorArray::size, count as i32 + 1);
    array.set(_PyExecutorArray::capacity, count as i32 + 1);
    code.0.set(PyCodeObject::co_executors, array.ptr());
    executors(code)[count].init(None);
    Some(count)
}

/// Reports when CPython invalidates all executors, or those that depend on one of a few objects.
#[derive(Debug)]
pub struct Sentinel {
    object: Owned,
    dependencies: u32,
}

impl Sentinel {
    /// Dependencies are kept in a Bloom filter of 256 bits. With more than these it would often match by accident.
    const MAX_DEPENDENCIES: u32 = 8;

    pub fn is_valid(&self) -> bool {
        executor(*self.object).get(_PyExecutorObject::vm_data_valid) != 0
    }

    pub fn has_room(&self) -> bool {
        self.is_valid() && self.dependencies < Sentinel::MAX_DEPENDENCIES
    }

    pub fn depend_on(&mut self, object: Obj) {
        assert!(self.has_room());
        self.dependencies += 1;
        // SAFETY: a valid sentinel is in the interpreter's list.
        unsafe { imports::_Py_Executor_DependsOn(*self.object, object) }
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        if self.is_valid() {
            executor(*self.object).set(_PyExecutorObject::vm_data_valid, 0);
            ExecutorList(self.object.gil()).remove(executor(*self.object));
        }
    }
}

/// The interpreter's valid executors and their Bloom filters, as two parallel arrays.
struct ExecutorList(Gil);

impl ExecutorList {
    fn state(&self) -> Live<PyInterpreterState> {
        self.0.interpreter().0
    }

    fn count(&self) -> &Cell<u64> {
        self.state().cell(PyInterpreterState::executor_count)
    }

    /// The place of an executor, and the words of its filter.
    fn item(&self, index: u64) -> (&Cell<Ptr<_PyExecutorObject>>, &[Cell<u64>]) {
        assert!(index < self.state().get(PyInterpreterState::executor_capacity));
        let pointer = self.state().get(PyInterpreterState::executor_ptrs).offset(index as i64);
        let filter = self.state().get(PyInterpreterState::executor_blooms).nth(index as i64);
        // SAFETY: the index is below the capacity of both arrays.
        unsafe { (pointer.cell(), filter.cast().slice(c(Key::sizeof__PyBloomFilter) as usize / 8)) }
    }

    fn reserve(&self) -> Option<()> {
        fn grow<T>(array: &Cell<Ptr<T>>, size: u64) -> Option<()> {
            // SAFETY: the array is null or came from this allocator, and only the interpreter's state refers to it.
            let grown = unsafe { imports::PyMem_Realloc(array.get().cast(), size as usize) };
            (!grown.is_null()).then(|| array.set(grown.cast()))
        }
        if self.count().get() == self.state().get(PyInterpreterState::executor_capacity) {
            let capacity = (2 * self.count().get()).max(64);
            grow(self.state().cell(PyInterpreterState::executor_ptrs), capacity * 8)?;
            grow(
                self.state().cell(PyInterpreterState::executor_blooms),
                capacity * c(Key::sizeof__PyBloomFilter) as u64,
            )?;
            self.state().set(PyInterpreterState::executor_capacity, capacity);
        }
        Some(())
    }

    fn put(&self, index: u64, executor: Live<_PyExecutorObject>, filter_word: impl Fn(usize) -> u64) {
        let (pointer, filter) = self.item(index);
        pointer.set(executor.ptr());
        filter.iter().enumerate().for_each(|(position, word)| word.set(filter_word(position)));
        executor.set(_PyExecutorObject::vm_data_bloom_array_idx, index as i32);
    }

    fn push(&self, executor: Live<_PyExecutorObject>) {
        self.put(self.count().get(), executor, |_| 0);
        self.count().update(|count| count + 1);
    }

    fn remove(&self, executor: Live<_PyExecutorObject>) {
        self.count().update(|count| count - 1);
        let (last, filter) = self.item(self.count().get());
        let index = executor.get(_PyExecutorObject::vm_data_bloom_array_idx) as u64;
        // SAFETY: the list holds executors.
        self.put(index, unsafe { last.get().live() }, |position| filter[position].get());
    }
}
