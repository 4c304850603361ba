//! Functions, methods, and calls of C code.

use std::ffi::{CStr, c_char, c_int};

use super::{Code, Dict, Obj, ObjCell, Owned, Str, Tuple, object_view};
use crate::cpython::imports::function_types::{binaryfunc, vectorcallfunc};
use crate::cpython::memory::structs::*;
use crate::cpython::memory::{Ptr, members, view};
use crate::cpython::{Gil, Thread, c, imports, known_address};
use crate::layout::Key;
use crate::uops::Known;

object_view! {
    /// A function written in Python.
    pub struct Function(PyFunctionObject) of Function;
}

impl Function {
    members! {
        pub fn code, pub(super) fn set_code: Code = PyFunctionObject::func_code;
        pub fn globals: Dict = PyFunctionObject::func_globals;
        pub fn name: Str = PyFunctionObject::func_name;
        pub fn qualified_name: Str = PyFunctionObject::func_qualname;
        pub fn defaults: Option<Tuple> = PyFunctionObject::func_defaults;
        pub fn closure: Option<Tuple> = PyFunctionObject::func_closure;
        fn any_version: u32 = PyFunctionObject::func_version;
        fn annotations: Option<Obj> = PyFunctionObject::func_annotations;
        fn annotate: Option<Obj> = PyFunctionObject::func_annotate;
        fn type_parameters: Option<Obj> = PyFunctionObject::func_typeparams;
    }

    #[inline(always)]
    pub fn builtins<'a>(self) -> &'a ObjCell {
        // SAFETY: it is null or a strong reference.
        unsafe { ObjCell::of(self.0.cell(PyFunctionObject::func_builtins)) }
    }

    pub fn module<'a>(self) -> &'a ObjCell {
        // SAFETY: it is null or a strong reference.
        unsafe { ObjCell::of(self.0.cell(PyFunctionObject::func_module)) }
    }

    /// It loses its version when its code or its defaults are replaced.
    pub fn version(self) -> Option<u32> {
        Some(self.any_version()).filter(|&version| i64::from(version) >= c(Key::FUNC_VERSION_FIRST_VALID))
    }

    /// Whether calling it runs its code, which C code can change.
    #[inline(always)]
    pub fn has_default_vectorcall(self) -> bool {
        self.0.get(PyFunctionObject::vectorcall).address() == known_address(Known::DefaultVectorcall)
    }

    /// The `f_locals` of a new frame that runs `code` for this function.
    #[inline]
    pub fn new_namespace(self, code: Code) -> Option<Owned> {
        (!code.has_flag(Key::CO_OPTIMIZED)).then(|| self.globals().new_ref())
    }

    /// The places of its defaults, its keyword defaults and its cells, if its death would free nothing else but strings.
    #[inline]
    pub fn own_parts<'a>(self) -> Option<[&'a ObjCell; 3]> {
        use PyFunctionObject as F;
        // SAFETY: each of these members is null or a strong reference.
        let place = |member| unsafe { <ObjCell>::of(self.0.cell(member)) };
        let is_shared = |member| place(member).get().is_none_or(|it| it.refcount() > 2 || it.is_immortal());
        let is_text = |member| place(member).get().is_none_or(|it| it.exactly::<Str>().is_some() || it.is_immortal());
        let rare = [F::func_dict, F::func_annotations, F::func_annotate, F::func_typeparams];
        let is_plain = rare.into_iter().all(|member| place(member).get().is_none())
            && [F::func_name, F::func_qualname, F::func_doc, F::func_module].into_iter().all(is_text)
            && [F::func_globals, F::func_builtins].into_iter().all(is_shared)
            && self.code().refcount() != 1;
        is_plain.then(|| [F::func_defaults, F::func_kwdefaults, F::func_closure].map(place))
    }

    /// What a dying function lets go of after all else, in order.
    pub fn released_last(self) -> [Option<Obj>; 4] {
        [self.closure().map(|closure| *closure), self.annotations(), self.annotate(), self.type_parameters()]
    }
}

object_view! {
    /// A bound method.
    pub struct Method(PyMethodObject) of Method;
}

impl Method {
    members! {
        pub fn function: Obj = PyMethodObject::im_func;
        pub fn receiver: Obj = PyMethodObject::im_self;
    }
}

object_view! {
    /// What holds a variable that several functions share.
    pub struct Cell(PyCellObject) of Cell;
}

impl Cell {
    #[inline(always)]
    pub fn content<'a>(self) -> &'a ObjCell {
        // SAFETY: it is null or a strong reference.
        unsafe { ObjCell::of(self.0.cell(PyCellObject::ob_ref)) }
    }
}

object_view! {
    /// A function written in C, or such a method once it is bound.
    pub struct Builtin(PyCFunctionObject) of BuiltinFunction;
}

/// Every calling convention of a `PyMethodDef` passes a prefix of four words.
pub type AnyCFunction = extern "C" fn(usize, usize, usize, usize) -> Option<Owned>;

impl Builtin {
    members! {
        pub fn definition: MethodDef = PyCFunctionObject::m_ml;
        /// The module, for a function.
        pub fn receiver: Option<Obj> = PyCFunctionObject::m_self;
    }

    /// Puts `wrapper` in the place of a built-in module's function, for good, and returns what was there.
    pub fn intercept(gil: Gil, module: &CStr, name: &CStr, wrapper: AnyCFunction) -> Option<AnyCFunction> {
        // SAFETY: the keys are C strings.
        let item = |dict: Obj, key: &CStr| unsafe { imports::PyDict_GetItemString(dict, key.as_ptr()) };
        let module = item(imports::PyImport_GetModuleDict(gil), module)?.exactly::<super::Module>()?;
        let function = item(*imports::PyModule_GetDict(module), name)?.exactly::<Builtin>()?;
        // The program may have put something else there, whose definition need not be writable.
        let definition = (function.receiver() == Some(*module)).then(|| function.definition())?;
        // SAFETY: the member holds a function of one of the conventions.
        unsafe { definition.0.address_of(PyMethodDef::ml_meth).cast().cell() }.replace(Some(wrapper))
    }
}

view! {
    /// The definition of a C function or method.
    pub struct MethodDef(PyMethodDef);
}

/// A `PyMethodDef` of ours. The struct is part of the stable ABI.
#[repr(C)]
pub(in crate::cpython) struct OwnMethodDef(*const c_char, usize, c_int, usize);

impl OwnMethodDef {
    /// Ends a list of them.
    pub const END: OwnMethodDef = OwnMethodDef(std::ptr::null(), 0, 0, 0);

    pub fn without_arguments(
        name: &'static CStr,
        function: extern "C" fn(Obj, usize) -> Option<Owned>,
    ) -> OwnMethodDef {
        OwnMethodDef(name.as_ptr(), function as usize, c(Key::METH_NOARGS) as c_int, 0)
    }
}

/// A C function that Python code can call with positional arguments.
pub trait Callback {
    fn call(gil: Gil, args: &[Obj]) -> Option<Owned>;
}

impl MethodDef {
    members! {
        pub fn name: &'static CStr = PyMethodDef::ml_name;
        fn flags: i64 = PyMethodDef::ml_flags;
    }

    /// A definition that lasts for good.
    pub fn of<F: Callback>(_: Gil, name: &'static CStr) -> MethodDef {
        extern "C" fn call<F: Callback>(_: Option<Obj>, args: Ptr<Obj>, count: usize) -> Option<Owned> {
            // SAFETY: CPython calls it with the GIL, and with an array of this length.
            unsafe { F::call(Gil::assume(), args.slice(count)) }
        }
        let definition =
            OwnMethodDef(name.as_ptr(), call::<F> as *const () as usize, c(Key::METH_FASTCALL) as c_int, 0);
        // SAFETY: it has the same members.
        unsafe { MethodDef::at(Box::into_raw(Box::new(definition)) as usize) }
    }

    /// # Safety
    ///
    /// It is the address of a definition, and the thread holds the GIL.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> MethodDef {
        // SAFETY: by the contract.
        MethodDef(unsafe { Ptr::at(address).live() })
    }

    pub fn address(self) -> usize {
        self.0.ptr().address()
    }

    /// Whether the function wants to be told the class that defines it.
    pub fn takes_class(self) -> bool {
        self.flags() & c(Key::METH_METHOD) != 0
    }

    /// Whether [`MethodDef::call`] can call the function with this many positional arguments.
    #[inline(always)]
    pub fn takes(self, count: usize) -> bool {
        let flags = self.flags() & !c(Key::METH_COEXIST);
        flags == c(Key::METH_NOARGS) && count == 0
            || flags == c(Key::METH_O) && count == 1
            || flags & !c(Key::METH_KEYWORDS) == c(Key::METH_FASTCALL)
    }

    /// Whether it can also be given keyword arguments.
    #[inline(always)]
    pub fn takes_keywords(self) -> bool {
        self.flags() & !c(Key::METH_COEXIST) == c(Key::METH_FASTCALL) | c(Key::METH_KEYWORDS)
    }

    /// The last of `args` have the names in `keywords`. The result has not been checked against the exception.
    ///
    /// # Safety
    ///
    /// The function takes these arguments, and the receiver is one that it could be bound to.
    #[inline(always)]
    pub unsafe fn call(self, receiver: Option<Obj>, args: &[Obj], keywords: Option<Tuple>) -> Option<Owned> {
        // SAFETY: the flags give the function's real type. One that takes no keywords does not look for them.
        unsafe {
            let function = self.0.get(PyMethodDef::ml_meth).unwrap_unchecked();
            if self.flags() & c(Key::METH_FASTCALL) == 0 {
                return function(receiver, args.first().copied());
            }
            let function = std::mem::transmute::<binaryfunc, vectorcallfunc>(function);
            function(receiver, args.as_ptr(), args.len() - keywords.map_or(0, Tuple::len), keywords.map(|names| *names))
        }
    }
}

/// `PY_VECTORCALL_ARGUMENTS_OFFSET`: the callee may use the word before its arguments.
const ARGUMENTS_OFFSET: usize = 1 << (usize::BITS - 1);

#[inline(always)]
fn positional_count(args: &[Obj], keywords: Option<Tuple>) -> usize {
    args.len().checked_sub(keywords.map_or(0, Tuple::len)).expect("each keyword has an argument")
}

impl Obj {
    /// The last of `args` have the names in `keywords`.
    #[inline(always)]
    pub fn call(self, args: &[Obj], keywords: Option<Tuple>) -> Option<Owned> {
        // SAFETY: the array has an item for each argument.
        unsafe { imports::PyObject_Vectorcall(self, args.as_ptr(), positional_count(args, keywords), keywords) }
    }

    /// The C function behind a builtin or a method descriptor, with its receiver and the remaining arguments, if
    /// [`MethodDef::call`] can call that.
    #[inline(always)]
    fn direct_call(self, args: &[Obj], keywords: Option<Tuple>) -> Option<(MethodDef, Option<Obj>, &[Obj])> {
        let (definition, receiver, rest) = if let Some(builtin) = self.exactly::<Builtin>() {
            (builtin.definition(), builtin.receiver(), args)
        } else {
            let (descriptor, (&receiver, rest)) = (self.exactly::<super::MethodDescriptor>()?, args.split_first()?);
            let is_bound = receiver.class() == descriptor.owner() && keywords.is_none_or(|it| it.len() <= rest.len());
            is_bound.then(|| (descriptor.definition(), Some(receiver), rest))?
        };
        let fits = if keywords.is_some() { definition.takes_keywords() } else { definition.takes(rest.len()) };
        fits.then_some((definition, receiver, rest))
    }

    /// As [`Obj::call`], but it goes straight to the C function where the interpreter would.
    #[inline(always)]
    pub fn call_directly(self, thread: Thread, args: &[Obj]) -> Option<Owned> {
        match self.direct_call(args, None) {
            // SAFETY: `direct_call` has checked the convention and the receiver.
            Some((definition, receiver, rest)) => {
                thread.check_result(self, unsafe { definition.call(receiver, rest, None) })
            }
            None => self.call(args, None),
        }
    }

    /// The same with keywords, but the result has not been checked, and the callee may use the word before `args`.
    ///
    /// # Safety
    ///
    /// That word may be written, through the pointer that `args` is made of.
    #[inline(always)]
    pub unsafe fn call_in_buffer(self, thread: Thread, args: *mut [Obj], keywords: Option<Tuple>) -> Option<Owned> {
        // SAFETY: by the contract. The class says where an instance keeps its function.
        unsafe {
            let (start, count) = (args.cast::<Obj>().cast_const(), positional_count(&*args, keywords));
            if let Some((definition, receiver, rest)) = self.direct_call(&*args, keywords) {
                return definition.call(receiver, rest, keywords);
            }
            let function = self.class().has_flag(Key::Py_TPFLAGS_HAVE_VECTORCALL).then(|| {
                self.0.ptr().byte_offset(self.class().vectorcall_offset()).cast::<Option<vectorcallfunc>>().cell().get()
            });
            match function.flatten() {
                Some(function) => function(Some(self), start, count | ARGUMENTS_OFFSET, keywords.map(|names| *names)),
                None => imports::_PyObject_MakeTpCall(thread, self, start, count, keywords),
            }
        }
    }
}

impl Thread {
    /// A C function must either return something or set an exception. Anything else becomes a `SystemError`.
    #[inline(always)]
    pub fn check_result(self, callable: Obj, result: Option<Owned>) -> Option<Owned> {
        let is_in_order = result.is_some() && self.raised().get().is_none();
        if is_in_order { result } else { imports::_Py_CheckFunctionResult(self, callable, result, None) }
    }
}
