//! Freeing objects without running foreign code.
//!
//! A dead container of a known class is emptied here, in the order in which CPython would do it. From the first
//! object that has a finalizer, weak references or an unknown class, the references are set aside instead, to be given
//! up in order when the frames are whole.

use std::cell::UnsafeCell;
use std::hint::select_unpredictable;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{boxing, collected};
use crate::cpython::generator::Generator;
use crate::cpython::object::{Obj, Owned};
use crate::cpython::sys::{Ptr, c, imports};
use crate::cpython::tracers::objects_are_traced;
use crate::layout::Key;
use crate::uops::{Known, enums::SendState};

imports! {
    static PyComplex_Type;
    static PyUnicodeIter_Type;
    static PyBytesIter_Type;
    static PyFilter_Type;
    fn PyImport_ImportModule(name: *const libc::c_char) -> Owned;
    fn PyObject_GetAttrString(object: Obj, name: *const libc::c_char) -> Owned;
    fn PyErr_Clear();
    fn _Py_Dealloc(object: Obj);
}

/// Anything nested deeper is set aside, because CPython knows how to free it without recursion.
const MAX_DEPTH: u32 = 100;

/// The `tp_dealloc` of classes written in Python, which CPython does not export.
static SUBTYPE_DEALLOC: AtomicUsize = AtomicUsize::new(0);

pub(super) fn bind() -> Result<(), &'static str> {
    let module = PyImport_ImportModule(c"_frozen_importlib".as_ptr());
    let class = module.0.present().map(|module| PyObject_GetAttrString(module, c"ModuleSpec".as_ptr()));
    let Some(class) = class.filter(|class| !class.0.is_null() && class.0.is_class()) else {
        PyErr_Clear();
        return Err("subtype_dealloc");
    };
    SUBTYPE_DEALLOC.store(class.0.get(Key::PyTypeObject_tp_dealloc), Relaxed);
    Ok(())
}

/// References on their way from [`free_plain`] to the exit that follows it.
struct Handover(UnsafeCell<Vec<Obj>>);

// SAFETY: it is used only under the GIL, which is not released between the two.
unsafe impl Sync for Handover {}

static HANDOVER: Handover = Handover(UnsafeCell::new(Vec::new()));

#[inline]
fn hand_over(references: Vec<Obj>) -> Vec<Obj> {
    // SAFETY: see `Handover`; no reference to the vector outlives this statement.
    unsafe { HANDOVER.0.get().replace(references) }
}

#[inline]
pub(super) fn take_set_aside() -> Vec<Obj> {
    hand_over(Vec::new())
}

/// [`crate::compiler::codegen::Routine::FreePlain`]
pub(super) extern "C" fn free_plain(object: Obj) -> usize {
    let mut freeing = Freeing::default();
    freeing.free(object, MAX_DEPTH);
    let any = !freeing.set_aside.is_empty();
    if any {
        hand_over(freeing.set_aside.into_vec());
    }
    usize::from(any)
}

/// [`crate::compiler::codegen::Routine::Free`]
pub(super) extern "C" fn free(object: Obj) -> usize {
    // The call that had this as an argument may have installed the tool.
    if objects_are_traced() {
        object.incref().decref();
        return 1;
    }
    if boxing::recycle(object) {
        return 0;
    }
    // The frames are in order, so CPython frees all but the classes for which there is a quicker way.
    let (class, mut freeing) = (object.class(), Freeing::default());
    let is_quicker = class.is(Known::Tuple) || class.is(Known::List) || class.is(Known::Generator);
    if !(is_quicker || is_written_in_python(class)) || !freeing.free_container(object, class, MAX_DEPTH - 1) {
        _Py_Dealloc(object);
    }
    usize::from(freeing.finish())
}

/// Gives up a reference, which may be null, and says if compiled code would have had to exit to do so.
#[inline]
pub fn release(object: Obj) -> bool {
    if objects_are_traced() {
        object.decref();
        return false;
    }
    let mut freeing = Freeing::default();
    freeing.let_go(object, MAX_DEPTH);
    freeing.finish()
}

#[derive(Default)]
struct Freeing {
    set_aside: SmallVec<[Obj; 4]>,
}

impl Freeing {
    #[inline]
    fn finish(self) -> bool {
        let any = !self.set_aside.is_empty();
        if any {
            self.set_aside.into_iter().for_each(Obj::decref);
        }
        any
    }

    #[inline(always)]
    fn let_go(&mut self, object: Obj, depth: u32) {
        if object.is_null() || object.is_immortal() {
            return;
        }
        // A finalizer that is waiting may hold another reference, and must be the first to give it up.
        if !self.set_aside.is_empty() {
            return self.set_aside.push(object);
        }
        let count = object.refcount() - 1;
        object.write(count);
        if count == 0 {
            self.free(object, depth);
        }
    }

    /// The object's count is zero.
    #[inline(always)]
    fn free(&mut self, object: Obj, depth: u32) {
        if !boxing::recycle(object) {
            self.free_other(object, depth);
        }
    }

    fn free_other(&mut self, object: Obj, depth: u32) {
        let class = object.class();
        if class.is(Known::Unicode) || class.is(Known::Int) || class.is(Known::Float) {
            return deallocate(object);
        }
        if depth == 0 || !self.free_container(object, class, depth - 1) {
            object.write(1_i32);
            self.set_aside.push(object);
        }
    }

    #[inline(always)]
    fn let_go_backward(&mut self, items: &[Obj], depth: u32) {
        for &item in items.iter().rev() {
            self.let_go(item, depth);
        }
    }

    /// Does nothing, and says so, unless the object is plain.
    #[inline(always)]
    fn free_container(&mut self, object: Obj, class: Obj, depth: u32) -> bool {
        if class.is(Known::Tuple) {
            self.let_go_backward(object.tuple_items(), depth);
            collected::free_empty_tuple(object);
        } else if class.is(Known::List) {
            self.let_go_backward(object.list_items(), depth);
            object.set(Key::PyVarObject_ob_size, 0_usize);
            deallocate(object);
        } else if class.is(Known::Credit) {
            deallocate(object);
        } else if let Some(member) = only_referent(object, class) {
            let referent = object.get::<Obj>(member).incref();
            deallocate(object);
            self.let_go(referent, depth);
        } else if has_weak_references(object, class) {
            return false;
        } else if class.is(Known::Set) || class.is(Known::Frozenset) {
            self.free_set(object, depth);
        } else if is_written_in_python(class) {
            return self.free_instance(object, class, depth);
        } else if let Some(generator) = Generator::of(object) {
            return self.free_generator(generator, depth);
        } else if holds_nothing(class) {
            deallocate(object);
        } else if is_plain_container(object, class) {
            self.free_by_traversal(object, class, depth);
        } else {
            return false;
        }
        true
    }

    #[inline(never)]
    fn free_set(&mut self, set: Obj, depth: u32) {
        let (table, none) = (set.get::<Ptr>(Key::PySetObject_table), Obj::from(Known::None));
        for index in 0..=set.get::<i64>(Key::PySetObject_mask) {
            let key: Obj = table.offset(index * c(Key::sizeof_setentry)).get(Key::setentry_key);
            // Which entries are empty cannot be predicted. The mark of a deleted one is immortal too.
            self.let_go(select_unpredictable(key.is_null(), none, key), depth);
        }
        set.set(Key::PySetObject_used, 0_usize);
        deallocate(set);
    }

    #[inline(always)]
    fn free_instance(&mut self, object: Obj, class: Obj, depth: u32) -> bool {
        let lacks = |slot| class.type_slot(slot).is_null();
        if !lacks(Key::PyTypeObject_tp_finalize)
            || !lacks(Key::PyTypeObject_tp_del)
            || !class.has_flag(Key::Py_TPFLAGS_HAVE_GC)
        {
            return false;
        }
        let mut root = base_of(class);
        while is_written_in_python(root) {
            root = base_of(root);
        }
        let has_dict = class.dict_offset().is_none_or(|at| at != 0 && !object.offset(at).read::<Ptr>().is_null());
        if !root.is(Known::Object) || has_dict {
            let is_plain = root.is(Known::Tuple) || root.is(Known::List) || holds_nothing(root);
            if is_plain {
                self.free_by_traversal(object, class, depth);
            }
            return is_plain;
        }

        collected::untrack(object);
        let mut base = class;
        while base.get::<i64>(Key::PyTypeObject_tp_basicsize) > c(Key::sizeof_PyObject) {
            self.clear_slots(object, base, depth);
            base = base_of(base);
        }
        if let Some(values) = class.values_offset().map(|offset| object.offset(offset))
            && values.get::<u8>(Key::PyDictValues_valid) != 0
        {
            for &value in values.at(Key::PyDictValues_values).slice(values.get::<u8>(Key::PyDictValues_capacity).into())
            {
                self.let_go(value, depth);
            }
        }
        collected::free_empty_instance(object, class);
        self.let_go(class, depth);
        true
    }

    /// Lets go of the `__slots__` that one class adds.
    #[inline(always)]
    fn clear_slots(&mut self, object: Obj, class: Obj, depth: u32) {
        let members: Ptr = class.get(Key::PyTypeObject_tp_members);
        for index in 0..class.size() as i64 {
            let member = members.offset(index * c(Key::sizeof_PyMemberDef));
            let flags = i64::from(member.get::<i32>(Key::PyMemberDef_flags));
            if i64::from(member.get::<i32>(Key::PyMemberDef_type)) == c(Key::Py_T_OBJECT_EX)
                && flags & c(Key::Py_READONLY) == 0
            {
                self.let_go(object.offset(member.get(Key::PyMemberDef_offset)).read(), depth);
            }
        }
    }

    /// Closing one that has not finished may run its code.
    #[inline(always)]
    fn free_generator(&mut self, generator: Generator, depth: u32) -> bool {
        let (object, code) = (generator.0, generator.frame().code());
        let is_plain = generator.state() == c(Key::FRAME_CLEARED)
            // CPython leaves the origin of a plain generator unset.
            && (object.is_a(Known::Generator) || object.get::<Obj>(Key::PyGenObject_gi_origin_or_finalizer).is_null())
            && object.at(Key::PyGenObject_gi_exc_state).get::<Obj>(Key::_PyErr_StackItem_exc_value).is_null();
        if is_plain {
            let held = [code, object.get(Key::PyGenObject_gi_name), object.get(Key::PyGenObject_gi_qualname)];
            collected::free_empty_generator(object, code);
            for referent in held {
                self.let_go(referent, depth);
            }
        }
        is_plain
    }

    /// Holds on to all that the object refers to while CPython frees it.
    #[inline(never)]
    fn free_by_traversal(&mut self, object: Obj, class: Obj, depth: u32) {
        type Held = SmallVec<[Obj; 16]>;
        type Visit = extern "C" fn(Obj, &mut Held) -> i32;
        extern "C" fn hold(referent: Obj, held: &mut Held) -> i32 {
            held.push(referent.incref());
            0
        }
        let mut held = Held::new();
        class.type_slot(Key::PyTypeObject_tp_traverse).function::<extern "C" fn(Obj, Visit, &mut Held) -> i32>()(
            object, hold, &mut held,
        );
        // These classes visit their referents in another order than they let them go.
        if class.is(Known::Dict) && has_general_keys(object) {
            held.chunks_exact_mut(2).for_each(|pair| pair.swap(0, 1));
        } else if class.is(Known::Slice) {
            held.rotate_right(1);
        } else if class.0 == PyFilter_Type() {
            held.reverse();
        } else if class.is(Known::Function) {
            let last = [
                Key::PyFunctionObject_func_closure,
                Key::PyFunctionObject_func_annotations,
                Key::PyFunctionObject_func_annotate,
                Key::PyFunctionObject_func_typeparams,
            ]
            .map(|member| object.get::<Obj>(member));
            held.sort_by_key(|referent| last.iter().position(|member| member == referent));
        }
        deallocate(object);
        for &referent in &held {
            self.let_go(referent, depth);
        }
    }
}

#[inline]
fn deallocate(object: Obj) {
    object.class().type_slot(Key::PyTypeObject_tp_dealloc).function::<extern "C" fn(Obj)>()(object);
}

#[inline]
fn base_of(class: Obj) -> Obj {
    class.get(Key::PyTypeObject_tp_base)
}

#[inline]
fn has_weak_references(object: Obj, class: Obj) -> bool {
    let offset: i64 = class.get(Key::PyTypeObject_tp_weaklistoffset);
    offset != 0 && !object.offset(offset).read::<Ptr>().is_null()
}

#[inline]
fn is_written_in_python(class: Obj) -> bool {
    class.get::<usize>(Key::PyTypeObject_tp_dealloc) == SUBTYPE_DEALLOC.load(Relaxed)
}

fn has_general_keys(dict: Obj) -> bool {
    let kind: u8 = dict.get::<Ptr>(Key::PyDictObject_ma_keys).get(Key::PyDictKeysObject_dk_kind);
    i64::from(kind) == c(Key::DICT_KEYS_GENERAL)
}

/// For the objects that each round of `async for` makes: the member that holds all that they refer to.
#[inline]
fn only_referent(object: Obj, class: Obj) -> Option<Key> {
    if class.is(Known::AsyncYield) {
        return Some(Key::AsyncYield_value);
    }
    // One that was never awaited warns of that.
    let is_spent = class.is(Known::AsyncSend)
        && i64::from(object.get::<i32>(Key::AsyncSend_state)) != SendState::Unstarted as i64
        && object.get::<Obj>(Key::AsyncSend_value).is_null();
    is_spent.then_some(Key::AsyncSend_generator)
}

/// Whether instances refer to nothing, or only to exact ints and bytes.
fn holds_nothing(class: Obj) -> bool {
    use Known::*;
    [RangeIterator, Range, Bytes, Bytearray, Object, Int, Float, Unicode].into_iter().any(|known| class.is(known))
        || class.0 == PyComplex_Type()
}

/// Whether the object's `tp_dealloc` only lets go of what its `tp_traverse` visits, and of strings.
fn is_plain_container(object: Obj, class: Obj) -> bool {
    use Known::*;
    const ALWAYS: [Known; 22] = [
        SetIterator,
        Map,
        Method,
        BuiltinFunction,
        Cell,
        Function,
        Slice,
        ListIterator,
        TupleIterator,
        ReversedListIterator,
        DictKeys,
        DictValues,
        DictItems,
        DictKeysIterator,
        DictValuesIterator,
        DictItemsIterator,
        Enumerate,
        Zip,
        Reversed,
        Super,
        Classmethod,
        Staticmethod,
    ];
    if class.is(Dict) {
        return object.get::<i64>(Key::PyDictObject__ma_watcher_tag) & c(Key::DICT_WATCHER_MASK) == 0;
    }
    ALWAYS.into_iter().any(|known| class.is(known))
        || [PyUnicodeIter_Type(), PyBytesIter_Type(), PyFilter_Type()].contains(&class.0)
}
