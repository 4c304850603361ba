//! Freeing objects without running foreign code.
//!
//! A dead container of a known class is emptied here, in the order in which CPython would do it. From the first
//! object that has a finalizer, weak references or an unknown class, the references are set aside instead, to be given
//! up in order when the frames are whole.
//!
//! These functions call each other in a circle, which keeps the compiler from inlining a closure or an iterator's adapter
//! among them. So the loops here are plain ones.

use std::mem::ManuallyDrop;

use smallvec::SmallVec;

use super::{Disposal, Runtime};
use crate::cpython::monitoring::objects_are_traced;
use crate::cpython::numpy::{self, NdArray, Numpy};
use crate::cpython::{
    AsyncSend, AsyncYield, Cell, Class, ClassSlot, Dead, Dict, DictMaker, Frame, FrameObject, Function, Generator,
    List, Obj, ObjCell, Owned, Set, Thread, Tuple, WeakReference, boxes, c, functions, operations, tuples,
};
use crate::layout::Key;
use crate::uops::Known;

/// Anything nested deeper is set aside, because CPython knows how to free it without recursion.
const MAX_DEPTH: u32 = 100;

/// [`crate::compiler::codegen::Routine::FreePlain`]. The exit that follows takes what is set aside, before the GIL can
/// be released.
pub(super) extern "C" fn free_plain(object: Dead) -> usize {
    let (gil, mut freeing) = (object.gil(), Freeing::default());
    freeing.free(object, MAX_DEPTH);
    let any = freeing.has_set_aside;
    if any {
        Runtime::get(gil).set_aside.set(ManuallyDrop::into_inner(freeing.set_aside).into_vec());
    }
    usize::from(any)
}

/// [`crate::compiler::codegen::Routine::Free`]
pub(super) extern "C" fn free(object: Dead) -> usize {
    let gil = object.gil();
    Frame::with_stale_counts(|| Thread::current(gil).frame(), || free_anything(object))
}

#[inline(always)]
fn free_anything(object: Dead) -> usize {
    // The call that had this as an argument may have installed the tool.
    if objects_are_traced(object.gil()) {
        object.free();
        return 1;
    }
    let Some(object) = boxes::recycle(object) else { return 0 };
    let (class, mut freeing) = (object.class(), Freeing::default());
    // The frames are in order, so CPython frees whatever is not plain.
    if let Some(object) = freeing.free_container::<true>(object, class, MAX_DEPTH - 1) {
        Thread::run_foreign(class.gil(), || object.free());
    }
    usize::from(freeing.finish())
}

/// Gives up a reference, and says if compiled code would have had to exit to do so.
#[inline]
pub fn release(object: Owned) -> bool {
    if objects_are_traced(object.gil()) {
        return false;
    }
    let mut freeing = Freeing::default();
    freeing.let_go(object, MAX_DEPTH);
    freeing.finish()
}

#[derive(Default)]
struct Freeing {
    /// It is nearly always empty, and then needs no dropping.
    set_aside: ManuallyDrop<SmallVec<[Owned; 4]>>,
    /// It is asked for each reference, and the vector would take several instructions to say.
    has_set_aside: bool,
}

impl Freeing {
    #[cold]
    #[inline(never)]
    fn put_aside(&mut self, object: Owned) {
        self.set_aside.push(object);
        self.has_set_aside = true;
    }

    #[inline]
    fn finish(self) -> bool {
        let any = self.has_set_aside;
        if any {
            let objects = ManuallyDrop::into_inner(self.set_aside);
            Thread::run_foreign(objects[0].gil(), || objects.into_iter().for_each(drop));
        }
        any
    }

    #[inline(always)]
    fn let_go(&mut self, object: Owned, depth: u32) {
        if object.is_immortal() {
            return std::mem::forget(object);
        }
        // A finalizer that is waiting may hold another reference, and must be the first to give it up.
        if self.has_set_aside {
            return self.put_aside(object);
        }
        if let Some(dead) = object.release() {
            self.free(dead, depth);
        }
    }

    /// For a place in a dead object, which is then freed in a way that does not let go of it again.
    #[inline(always)]
    fn empty(&mut self, place: &ObjCell, depth: u32) {
        // SAFETY: see above.
        if let Some(object) = unsafe { place.steal() } {
            self.let_go(object, depth);
        }
    }

    #[inline(always)]
    fn free(&mut self, object: Dead, depth: u32) {
        if let Some(object) = boxes::recycle(object) {
            self.free_other(object, depth);
        }
    }

    fn free_other(&mut self, object: Dead, depth: u32) {
        let class = object.class();
        let kept = if depth == 0 { Some(object) } else { self.free_container::<false>(object, class, depth - 1) };
        if let Some(object) = kept {
            self.put_aside(object.revive());
        }
    }

    /// Gives the object back untouched, unless it is plain. With `ONLY_IF_QUICKER`, so it does if CPython would be as quick.
    #[inline(always)]
    fn free_container<const ONLY_IF_QUICKER: bool>(&mut self, object: Dead, class: Class, depth: u32) -> Option<Dead> {
        let spares = &Runtime::get(class.gil()).spares;
        // SAFETY: each of these has its class checked, and is emptied before it is freed.
        unsafe {
            if class.is_written_in_python() {
                return if object.has_weak_references() {
                    Some(object)
                } else {
                    self.free_instance(object, class, depth)
                };
            } else if let Some(tuple) = object.exactly::<Tuple>() {
                for item in tuple.cells().iter().rev() {
                    self.empty(item, depth);
                }
                tuples::free_emptied(object);
            } else if class.is(Known::Unicode) {
                spares.texts.free(object);
            } else if let Some(list) = object.exactly::<List>() {
                for item in list.cells().iter().rev() {
                    self.empty(item, depth);
                }
                spares.lists.free_emptied(object);
            } else if class.is(Known::Int) {
                spares.free_int(object);
            } else if class.is(Known::Credit) {
                spares.free_credit(object);
            } else if let Some(cell) = object.exactly::<Cell>() {
                self.empty(cell.content(), depth);
                spares.free_emptied_cell(object);
            } else if let Some(dict) = object.exactly::<Dict>() {
                return self.free_dict(object, dict, depth);
            } else if class.is(Known::ListIterator) || class.is(Known::TupleIterator) {
                if let Some(sequence) = spares.free_sequence_iterator(object) {
                    self.let_go(sequence, depth);
                }
            } else if object.has_weak_references() {
                return Some(object);
            } else if class.is(Known::Method) {
                let [function, receiver] = functions::free_method(object);
                self.let_go(function, depth);
                self.let_go(receiver, depth);
            } else if let Some(generator) = Generator::of(*object) {
                return self.free_generator(object, generator, depth);
            } else if ONLY_IF_QUICKER {
                return Some(object);
            } else {
                return self.free_uncommon(object, class, depth);
            }
        }
        None
    }

    #[inline(never)]
    fn free_uncommon(&mut self, object: Dead, class: Class, depth: u32) -> Option<Dead> {
        // SAFETY: the class has these members, each of which is null or a strong reference.
        let member = |key| unsafe { object.cell_at(c(key)) }.get();
        let held = if class.is(Known::Set) || class.is(Known::Frozenset) {
            return (self.free_set(object, depth), None).1;
        } else if is_plain_exception(class) {
            return (self.free_by_traversal(object, Disposal::Traversed, depth), None).1;
        } else if let Some(frame) = object.exactly::<FrameObject>() {
            return self.free_frame(object, frame, depth);
        } else if object.exactly::<WeakReference>().is_some_and(|it| it.callback().is_none()) {
            [None; 3]
        } else if let Some(parts) = object.exactly().and_then(Function::own_parts) {
            parts.map(ObjCell::get)
        } else if let Some(referent) = only_referent(*object) {
            [Some(referent), None, None]
        } else {
            match Runtime::get(class.gil()).disposals.of(class) {
                None => return self.free_numpy_object(object, depth),
                Some(Disposal::Nothing) => [None; 3],
                Some(Disposal::Member(key)) => [member(key), None, None],
                Some(Disposal::Members(first, second)) => [member(first), member(second), None],
                Some(order) => return (self.free_by_traversal(object, order, depth), None).1,
            }
        };
        let [first, second, third] = held.map(|referent| referent.map(Obj::new_ref));
        object.free_by_slot();
        for referent in [first, second, third].into_iter().flatten() {
            self.let_go(referent, depth);
        }
        None
    }

    fn free_numpy_object(&mut self, object: Dead, depth: u32) -> Option<Dead> {
        let object = match numpy::relabel_as_float(object) {
            Ok(float) => return (self.free(float, depth), None).1,
            Err(object) => object,
        };
        let is_scalar = Numpy::bound(object.gil()).and_then(|it| it.type_of_class(*object.class())).is_some();
        let base = object.downcast().and_then(NdArray::only_referent).map(Obj::new_ref);
        if !is_scalar && base.is_none() {
            return Some(object);
        }
        object.free_by_slot();
        if let Some(base) = base {
            self.let_go(base, depth);
        }
        None
    }

    #[inline(never)]
    fn free_dict(&mut self, object: Dead, dict: Dict, depth: u32) -> Option<Dead> {
        if dict.watchers() != 0 {
            return Some(object);
        } else if dict.is_split() {
            return (self.free_by_traversal(object, Disposal::Traversed, depth), None).1;
        }
        for (key, value) in dict.keys().cells() {
            self.empty(key, depth);
            self.empty(value, depth);
        }
        // SAFETY: it has just been checked and emptied.
        unsafe { DictMaker::free_emptied(object) };
        None
    }

    #[inline(never)]
    fn free_set(&mut self, object: Dead, depth: u32) {
        // SAFETY: the caller has checked the class. The set forgets its keys below.
        unsafe {
            let set = object.cast::<Set>();
            for key in set.members() {
                self.let_go(key.assume_owned(), depth);
            }
            set.forget_keys();
        }
        object.free_by_slot();
    }

    #[inline(always)]
    fn free_instance(&mut self, object: Dead, class: Class, depth: u32) -> Option<Dead> {
        if class.has_finalizer() || !class.has_flag(Key::Py_TPFLAGS_HAVE_GC) {
            return Some(object);
        }
        let Some(root) = class.lineage().find(|base| !base.is_written_in_python()) else { return Some(object) };
        if !root.is(Known::Object) || object.own_dict() != Some(None) {
            if !(root.is(Known::Tuple) || root.is(Known::List) || holds_nothing(root) || is_plain_exception(class)) {
                return Some(object);
            }
            self.free_by_traversal(object, Disposal::Traversed, depth);
            return None;
        }
        // SAFETY: the class has the flag, and these are its own bases and their members. The instance has no dict and
        // no weak references, and its reference to its class is given up last.
        unsafe {
            object.untrack();
            for base in class.lineage().take_while(|base| base.instance_size() > root.instance_size()) {
                for place in base.own_slots().filter_map(|member| object.slot_for(member)) {
                    self.empty(place, depth);
                }
            }
            if let Some(values) = object.inline_values().filter(|values| values.are_valid()) {
                for value in values.cells() {
                    self.empty(value, depth);
                }
            }
            Runtime::get(class.gil()).spares.free_emptied_instance(object);
            self.let_go(class.assume_owned(), depth);
        }
        None
    }

    #[inline(never)]
    fn free_frame(&mut self, object: Dead, frame: FrameObject, depth: u32) -> Option<Dead> {
        let Some(releases) = frame.releases() else { return Some(object) };
        let held: SmallVec<[Owned; 16]> = releases.into_iter().map(Obj::new_ref).collect();
        object.free_by_slot();
        for referent in held {
            self.let_go(referent, depth);
        }
        None
    }

    /// Closing one that has not finished may run its code.
    #[inline(always)]
    fn free_generator(&mut self, object: Dead, generator: Generator, depth: u32) -> Option<Dead> {
        if !generator.is_in(Key::FRAME_CLEARED) || generator.has_origin() || generator.handled().value().get().is_some()
        {
            return Some(object);
        }
        let code = generator.frame().code();
        // SAFETY: it has just been checked. A finished generator has references only to its code and its names.
        let (code, name, qualified_name) = unsafe {
            let [name, qualified_name] = generator.names();
            let held = (code.assume_owned(), name.steal(), qualified_name.steal());
            Runtime::get(code.gil()).spares.free_emptied_generator(object, code);
            held
        };
        self.let_go(code, depth);
        if let Some(name) = name {
            self.let_go(name, depth);
        }
        if let Some(qualified_name) = qualified_name {
            self.let_go(qualified_name, depth);
        }
        None
    }

    /// Holds on to all that the object refers to while CPython frees it.
    #[inline(never)]
    fn free_by_traversal(&mut self, object: Dead, order: Disposal, depth: u32) {
        let mut held = SmallVec::<[Owned; 16]>::new();
        operations::traverse(*object, |referent| held.push(referent.new_ref()));
        // These classes visit their referents in another order than they let them go.
        if object.is_a(Known::Slice) {
            held.rotate_right(1);
        } else if order == Disposal::Reversed {
            held.reverse();
        } else if let Some(last) = object.exactly().map(Function::released_last) {
            held.sort_by_key(|referent| last.iter().position(|&member| member == Some(referent.get())));
        }
        object.free_by_slot();
        for referent in held.drain(..) {
            self.let_go(referent, depth);
        }
    }
}

/// For the objects that each round of `async for` makes: all that they refer to.
#[inline(always)]
fn only_referent(object: Obj) -> Option<Obj> {
    // One that was never awaited warns of that.
    let spent = || object.exactly::<AsyncSend>().filter(|send| send.is_spent()).map(|send| *send.generator());
    object.exactly().map(AsyncYield::value).or_else(spent)
}

fn is_plain_exception(class: Class) -> bool {
    class.has_flag(Key::Py_TPFLAGS_BASE_EXC_SUBCLASS)
        && !class.has_finalizer()
        && class.has_plain_exception_slot(ClassSlot::Dealloc)
}

/// Whether instances refer to nothing, or only to exact ints and bytes.
fn holds_nothing(class: Class) -> bool {
    use Known::*;
    [RangeIterator, Range, Bytes, Bytearray, Object, Int, Float, Unicode, Complex].into_iter().any(|it| class.is(it))
}
