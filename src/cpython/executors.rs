//! Objects laid out as CPython's executors, which is how the interpreter comes to call us.
//!
//! A **site** replaces one `RESUME` or `JUMP_BACKWARD`. A **sentinel** is never run: it sits in the
//! interpreter's list of executors so that we hear of whatever would invalidate one (a tool being
//! switched on, a write to `f_locals`, a cleared cache). CPython has no callback for that, but it
//! releases the executors that an invalid one is linked to, so each sentinel is linked to a
//! **tripwire** whose destructor tells us.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::OnceLock;

use super::bytecode::{self, CodeUnit, Decoded};
use super::frame::{Frame, Thread};
use super::object::Obj;
use super::sys::{MethodDef, Ptr, c, imports};
use crate::layout::Key;

imports! {
    fn PyType_FromSpec(spec: *const TypeSpec) -> Obj;
    fn PyType_GenericAlloc(class: Obj, items: isize) -> Obj;
    fn PyObject_Free(object: Obj);
    fn PyObject_GC_UnTrack(object: Obj);
    fn PyObject_GC_Del(object: Obj);
    fn PyMem_Realloc(memory: Ptr, size: usize) -> Ptr;
    fn PyMem_Free(memory: Ptr);
    fn PyLong_FromLong(value: i64) -> Obj;
    fn PyErr_Clear();
    fn _Py_ExecutorDetach(executor: Obj);
    fn _Py_Executors_InvalidateDependency(interpreter: Ptr, object: Obj, is_invalidation: c_int);
    fn _Py_Executor_DependsOn(executor: Obj, object: Obj);
}

/// What the owner of these objects does when something happens to one. Each gets the word it was made with.
#[derive(Clone, Copy)]
pub struct Callbacks {
    /// CPython has removed a site, or it was detached.
    pub site_gone: fn(usize),
    /// A sentinel was invalidated or dropped. This must not run Python code.
    pub tripped: fn(usize),
}

struct Classes {
    site: Obj,
    sentinel: Obj,
    tripwire: Obj,
    callbacks: Callbacks,
}

static CLASSES: OnceLock<Classes> = OnceLock::new();

fn classes() -> &'static Classes {
    CLASSES.get().expect("the executor classes have been made")
}

/// Makes the three classes, once. It fails only for lack of memory. The process must be allowed to make code.
pub fn prepare(callbacks: Callbacks) -> Option<()> {
    if CLASSES.get().is_none() {
        // `dis` asks an executor for the instruction that it replaced.
        let method =
            |name, function: extern "C" fn(Obj, Obj) -> Obj| MethodDef::new(name, function as usize, Key::METH_NOARGS);
        let methods =
            Box::leak(Box::new([method(c"get_opcode", get_opcode), method(c"get_oparg", get_oparg), MethodDef::END]));
        let methods = (Key::Py_tp_methods, methods.as_ptr() as usize);
        let traverse = (Key::Py_tp_traverse, traverse_nothing as *const () as usize);
        let classes = Classes {
            site: new_class(c"uoplift.Site", 0, free_site, Some(methods))?,
            sentinel: new_class(c"uoplift.Sentinel", c(Key::Py_TPFLAGS_HAVE_GC), free_sentinel, Some(traverse))?,
            tripwire: new_class(c"uoplift.Tripwire", 0, free_tripwire, None)?,
            callbacks,
        };
        CLASSES.get_or_init(|| classes);
    }
    // CPython makes code of its own the first time that it invalidates an executor, and aborts if it cannot.
    let mut rehearsal = Sentinel::new(NO_OWNER)?;
    rehearsal.depend_on(classes().sentinel);
    _Py_Executors_InvalidateDependency(Thread::current().interpreter(), classes().sentinel, 0);
    Some(())
}

// These three structs are part of the stable ABI.
#[repr(C)]
struct TypeSpec {
    name: *const c_char,
    basic_size: c_int,
    item_size: c_int,
    flags: c_uint,
    slots: *const TypeSlot,
}

#[repr(C)]
struct TypeSlot(c_int, usize);

fn new_class(name: &'static CStr, flags: i64, free: extern "C" fn(Obj), extra: Option<(Key, usize)>) -> Option<Obj> {
    let slots = [(Key::Py_tp_dealloc, free as usize)].into_iter().chain(extra);
    let slots: Vec<_> = slots.map(|(key, value)| TypeSlot(c(key) as c_int, value)).chain([TypeSlot(0, 0)]).collect();
    let spec = TypeSpec {
        name: name.as_ptr(),
        basic_size: (c(Key::sizeof__PyExecutorObject) + 8) as c_int,
        item_size: 0,
        flags: (flags | c(Key::Py_TPFLAGS_DISALLOW_INSTANTIATION) | c(Key::Py_TPFLAGS_IMMUTABLETYPE)) as c_uint,
        slots: slots.as_ptr(),
    };
    or_clear_error(PyType_FromSpec(&spec))
}

fn or_clear_error(result: Obj) -> Option<Obj> {
    if result.is_null() {
        PyErr_Clear();
    }
    result.present()
}

/// Where an object of ours keeps its owner's word.
#[inline]
fn payload(object: Obj) -> Ptr {
    object.at(Key::sizeof__PyExecutorObject)
}

fn new_object(class: Obj, word: usize) -> Option<Obj> {
    or_clear_error(PyType_GenericAlloc(class, 0)).inspect(|&object| payload(object).write(word))
}

extern "C" fn free_site(site: Obj) {
    (classes().callbacks.site_gone)(payload(site).read());
    PyObject_Free(site);
    classes().site.decref();
}

extern "C" fn free_tripwire(tripwire: Obj) {
    let word = payload(tripwire).read();
    if word != NO_OWNER {
        (classes().callbacks.tripped)(word);
    }
    PyObject_Free(tripwire);
    classes().tripwire.decref();
}

extern "C" fn free_sentinel(sentinel: Obj) {
    PyObject_GC_UnTrack(sentinel);
    linked_executor(sentinel).read::<Obj>().decref();
    PyObject_GC_Del(sentinel);
    classes().sentinel.decref();
}

extern "C" fn traverse_nothing(_sentinel: Obj, _visit: usize, _argument: usize) -> c_int {
    0
}

extern "C" fn get_opcode(site: Obj, _: Obj) -> Obj {
    PyLong_FromLong(site.get::<u8>(Key::_PyExecutorObject_vm_data_opcode).into())
}

extern "C" fn get_oparg(site: Obj, _: Obj) -> Obj {
    PyLong_FromLong(site.get::<u8>(Key::_PyExecutorObject_vm_data_oparg).into())
}

/// An executor that is installed in a code object, which owns it.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct Site(Obj);

/// What runs in place of a site's instruction. It gets the stack pointer and returns the next instruction, or null
/// with an exception set.
pub type Handler = extern "C" fn(Site, Frame, Ptr, Thread) -> Ptr;

/// An oparg has one byte in which to name an executor.
const MAX_SITES: i32 = 256;

impl Site {
    /// One that is in no code object yet. `entry` is what the interpreter calls: see [`site_entry!`].
    pub fn new(entry: unsafe extern "C" fn(), word: usize) -> Option<Site> {
        let site = new_object(classes().site, word)?;
        site.set(Key::_PyExecutorObject_vm_data_valid, 1_u8);
        site.set(Key::_PyExecutorObject_jit_code, entry);
        Some(Site(site))
    }

    pub fn address(self) -> usize {
        self.0.bits() as usize
    }

    /// Replaces an instruction with a new site, if the code has room.
    pub fn install(code: Obj, instruction: &Decoded, entry: unsafe extern "C" fn(), word: usize) -> Option<Site> {
        if executor_at(code, instruction.position.offset).is_some() {
            return None;
        }
        let index = free_slot(code)?;
        let Site(site) = Site::new(entry, word)?;
        // The interpreter runs this in our place while events are pending. It must not be one that rewrites itself.
        let stand_in = if instruction.is(Key::op_RESUME) { Key::RESUME_CHECK } else { Key::JUMP_BACKWARD_NO_JIT };
        site.set(Key::_PyExecutorObject_vm_data_opcode, c(stand_in) as u8);
        site.set(Key::_PyExecutorObject_vm_data_oparg, instruction.oparg as u8);
        site.set(Key::_PyExecutorObject_vm_data_index, instruction.position.offset);
        site.set(Key::_PyExecutorObject_vm_data_code, code);
        executor_slot(code.get(Key::PyCodeObject_co_executors), index).write(site);
        let unit = bytecode::address(code, instruction.position.offset);
        unit.write(CodeUnit { opcode: c(Key::op_ENTER_EXECUTOR) as u8, oparg: index as u8 });
        Some(Site(site))
    }

    #[inline]
    pub fn at(code: Obj, offset: u32) -> Option<Site> {
        executor_at(code, offset).filter(|executor| executor.class() == classes().site).map(Site)
    }

    /// The sites that the code has now.
    pub fn all(code: Obj) -> Vec<Site> {
        executors(code).iter().copied().filter(|it| !it.is_null() && it.class() == classes().site).map(Site).collect()
    }

    /// Detaches the code's sites, and frees the array that held them unless a host has a use for it.
    pub fn detach_all(code: Obj) {
        Site::all(code).into_iter().for_each(Site::detach);
        let array: Ptr = code.get(Key::PyCodeObject_co_executors);
        if !array.is_null() && executors(code).iter().all(|executor| executor.is_null()) {
            PyMem_Free(array);
            code.set(Key::PyCodeObject_co_executors, Ptr::NULL);
        }
    }

    #[inline]
    pub fn word(self) -> usize {
        payload(self.0).read()
    }

    /// Puts the instruction back.
    pub fn detach(self) {
        _Py_ExecutorDetach(self.0);
    }
}

/// The executor that replaces an instruction. A host may have some of its own.
#[inline]
fn executor_at(code: Obj, offset: u32) -> Option<Obj> {
    let unit: CodeUnit = bytecode::address(code, offset).read();
    let is_replaced = i64::from(unit.opcode) == c(Key::op_ENTER_EXECUTOR);
    is_replaced.then(|| executor_slot(code.get(Key::PyCodeObject_co_executors), unit.oparg.into()).read())
}

/// The slots of `co_executors`, some of which may be null.
fn executors<'a>(code: Obj) -> &'a [Obj] {
    let Some(array) = code.get::<Ptr>(Key::PyCodeObject_co_executors).non_null() else { return &[] };
    executor_slot(array, 0).slice(array.get::<i32>(Key::_PyExecutorArray_size) as usize)
}

fn executor_slot(array: Ptr, index: i32) -> Ptr {
    array.at(Key::_PyExecutorArray_executors).offset(8 * i64::from(index))
}

/// The index of an empty slot in `co_executors`, which grows if it has to.
fn free_slot(code: Obj) -> Option<i32> {
    let array: Ptr = code.get(Key::PyCodeObject_co_executors);
    let size = array.non_null().map_or(0, |array| array.get(Key::_PyExecutorArray_size));
    if let Some(hole) = (0..size).find(|&index| executor_slot(array, index).read::<Obj>().is_null()) {
        return Some(hole);
    }
    if size == MAX_SITES {
        return None;
    }
    let array = PyMem_Realloc(array, executor_slot(Ptr::NULL, size + 1).0).non_null()?;
    array.set(Key::_PyExecutorArray_size, size + 1);
    array.set(Key::_PyExecutorArray_capacity, size + 1);
    executor_slot(array, size).write(Obj::NULL);
    code.set(Key::PyCodeObject_co_executors, array);
    Some(size)
}

/// Defines the function `$name`, which the interpreter can call and which passes its arguments to a [`Handler`].
/// They arrive in the registers of clang's `preserve_none` convention.
macro_rules! site_entry {
    ($name:ident => $handler:path) => {
        const _: $crate::cpython::executors::Handler = $handler;

        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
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
pub(crate) use site_entry;

/// Reports when CPython invalidates all executors, or those that depend on one of a few code objects.
#[derive(Debug)]
pub struct Sentinel {
    object: Obj,
    dependencies: u32,
}

/// Dependencies are kept in a Bloom filter of 256 bits. With more than these it would often match by accident.
const MAX_DEPENDENCIES: u32 = 8;
const NO_OWNER: usize = usize::MAX;

fn linked_executor(sentinel: Obj) -> Ptr {
    sentinel.at(Key::_PyExecutorObject_exits).at(Key::_PyExitData_executor)
}

impl Sentinel {
    pub fn new(word: usize) -> Option<Sentinel> {
        let list = ExecutorList::current();
        list.reserve()?;
        let sentinel = Sentinel { object: new_object(classes().sentinel, 0)?, dependencies: 0 };
        linked_executor(sentinel.object).write(new_object(classes().tripwire, word)?);
        sentinel.object.set(Key::_PyExecutorObject_exit_count, 1_u32);
        sentinel.object.set(Key::_PyExecutorObject_vm_data_valid, 1_u8);
        list.push(sentinel.object);
        Some(sentinel)
    }

    fn is_listed(&self) -> bool {
        self.object.get::<u8>(Key::_PyExecutorObject_vm_data_valid) != 0
    }

    pub fn has_room(&self) -> bool {
        self.is_listed() && self.dependencies < MAX_DEPENDENCIES
    }

    /// The sentinel must have room.
    pub fn depend_on(&mut self, code: Obj) {
        self.dependencies += 1;
        _Py_Executor_DependsOn(self.object, code);
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        if self.is_listed() {
            self.object.set(Key::_PyExecutorObject_vm_data_valid, 0_u8);
            ExecutorList::current().remove(self.object);
        }
        self.object.decref();
    }
}

/// The interpreter's valid executors and their Bloom filters, as two parallel arrays.
struct ExecutorList(Ptr);

impl ExecutorList {
    /// Each array, with the size of its items.
    fn arrays() -> [(Key, usize); 2] {
        [
            (Key::PyInterpreterState_executor_ptrs, size_of::<Obj>()),
            (Key::PyInterpreterState_executor_blooms, c(Key::sizeof__PyBloomFilter) as usize),
        ]
    }

    fn current() -> ExecutorList {
        ExecutorList(Thread::current().interpreter())
    }

    fn count(&self) -> usize {
        self.0.get(Key::PyInterpreterState_executor_count)
    }

    /// The addresses of an executor and of its filter.
    fn item(&self, index: usize) -> [Ptr; 2] {
        Self::arrays().map(|(array, size)| self.0.get::<Ptr>(array).offset((index * size) as i64))
    }

    fn reserve(&self) -> Option<()> {
        if self.count() == self.0.get::<usize>(Key::PyInterpreterState_executor_capacity) {
            let capacity = (2 * self.count()).max(64);
            for (array, size) in Self::arrays() {
                self.0.set(array, PyMem_Realloc(self.0.get(array), capacity * size).non_null()?);
            }
            self.0.set(Key::PyInterpreterState_executor_capacity, capacity);
        }
        Some(())
    }

    fn put(&self, index: usize, executor: Obj, filter_word: impl Fn(i64) -> u64) {
        let [pointer, filter] = self.item(index);
        pointer.write(executor);
        (0..c(Key::sizeof__PyBloomFilter)).step_by(8).for_each(|byte| filter.offset(byte).write(filter_word(byte)));
        executor.set(Key::_PyExecutorObject_vm_data_bloom_array_idx, index as i32);
    }

    fn push(&self, executor: Obj) {
        self.put(self.count(), executor, |_| 0);
        self.0.set(Key::PyInterpreterState_executor_count, self.count() + 1);
    }

    fn remove(&self, executor: Obj) {
        let last = self.count() - 1;
        let [pointer, filter] = self.item(last);
        let index: i32 = executor.get(Key::_PyExecutorObject_vm_data_bloom_array_idx);
        self.put(index as usize, pointer.read(), |byte| filter.offset(byte).read());
        self.0.set(Key::PyInterpreterState_executor_count, last);
    }
}
