//! The interpreter's state, and the calls that it makes for us at its safe points.

use std::ffi::{CStr, c_int};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::memory::structs::{_PyRuntimeState, PyConfig, PyInterpreterState};
use super::memory::{Member, Presents, members, view};
use super::{Gil, Obj, binding, c, has, imports, series};
use crate::layout::Key;
use crate::os::exports;

view! {
    pub struct Interpreter(PyInterpreterState);
}

impl Interpreter {
    members! {
        /// It rises whenever a tool starts or stops watching all code.
        pub fn tool_version: u64 = PyInterpreterState::ceval_instrumentation_version;
        fn active_code_watchers, fn set_active_code_watchers: u8 = PyInterpreterState::active_code_watchers;
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.ptr().address()
    }

    /// Whether CPython's own JIT is on. It comes on only after `site` has run.
    pub fn has_own_jit(self) -> bool {
        if PyInterpreterState::jit.exists() {
            self.0.get(PyInterpreterState::jit) != 0
        } else {
            // The one that does nothing is static. Finding that out takes too long to do at each sample.
            static IDLE: AtomicUsize = AtomicUsize::new(0);
            let optimizer = self.0.get(PyInterpreterState::optimizer).address();
            let is_idle = optimizer == 0 || optimizer == IDLE.load(Relaxed) || exports::is_in_a_library(optimizer);
            if is_idle {
                IDLE.store(optimizer, Relaxed);
            }
            !is_idle
        }
    }

    /// Whether the interpreter can run the machine code of executors that are laid out as the JIT knows them.
    pub fn has_executors(self) -> bool {
        has(Key::_PyExecutorObject_jit_code) && series::has_executors()
    }

    /// Whether the environment asks for CPython's own JIT.
    pub fn is_own_jit_asked_for(self) -> bool {
        // SAFETY: the name is a C string, and so is the value unless it is null.
        let value = unsafe { <&CStr>::from_c(imports::Py_GETENV(c"PYTHON_JIT".as_ptr())) };
        !matches!(value.to_bytes().first(), None | Some(b'0'))
    }

    /// Whether something has replaced the frame evaluator, as PEP 523 allows.
    #[inline(always)]
    pub fn has_frame_evaluator(self) -> bool {
        !self.0.get(PyInterpreterState::eval_frame).is_null()
    }

    pub fn has_audit_hooks(self) -> bool {
        // SAFETY: the symbol is the runtime's state.
        let runtime = unsafe { imports::_PyRuntime().live() };
        !runtime.get(_PyRuntimeState::audit_hooks_head).is_null()
            || !self.0.get(PyInterpreterState::audit_hooks).is_null()
    }

    fn has_option(self, option: Member<PyConfig, c_int>) -> bool {
        // SAFETY: the interpreter has a configuration.
        unsafe { imports::_Py_GetConfig().live() }.get(option) != 0
    }

    /// Whether comparing a string with bytes warns, as under `-b`.
    pub fn warns_of_bytes(self) -> bool {
        self.has_option(PyConfig::bytes_warning)
    }

    /// Whether imports are reported, as under `-X importtime`.
    pub fn times_imports(self) -> bool {
        self.has_option(PyConfig::import_time)
    }

    /// The names that lazy imports have put off, by the names of their packages.
    pub fn pending_submodules(self) -> Option<Obj> {
        PyInterpreterState::imports_lazy_pending_submodules.exists().then_some(())?;
        // SAFETY: it is null or an object.
        unsafe { Presents::from_c(self.0.get(PyInterpreterState::imports_lazy_pending_submodules)) }
    }

    /// The operand of `LOAD_COMMON_CONSTANT`.
    pub fn common_constant(self, index: usize) -> Option<Obj> {
        let constants = self.0.items(PyInterpreterState::common_consts).cast::<Option<Obj>>();
        // SAFETY: the array has this length, and is filled at start-up.
        *unsafe { constants.slice(c(Key::NUM_COMMON_CONSTANTS) as usize) }.get(index)?
    }

    /// The ids of the type watchers that are in use.
    pub fn type_watchers(self) -> impl Iterator<Item = c_int> {
        let callbacks = self.0.address_of(PyInterpreterState::type_watchers).cast::<usize>();
        // SAFETY: the array has this many function pointers.
        let callbacks = unsafe { callbacks.slice(c(Key::TYPE_MAX_WATCHERS) as usize) };
        (0..).zip(callbacks).filter(|(_, callback)| **callback != 0).map(|(id, _)| id)
    }

    /// Runs `action` unheard by the code watchers.
    pub fn without_code_watchers<R>(self, action: impl FnOnce() -> R) -> R {
        let active = self.active_code_watchers();
        self.set_active_code_watchers(0);
        let result = action();
        self.set_active_code_watchers(active);
        result
    }
}

/// A function with its argument, for the interpreter to call with the GIL. Any thread may hold and schedule one.
#[derive(Clone, Copy, Debug)]
pub struct PendingCall {
    function: usize,
    argument: usize,
}

/// What runs as a pending call.
pub trait Pending: 'static {
    type Argument;

    /// Says whether it has raised an exception.
    fn run(gil: Gil, argument: &'static Self::Argument) -> bool;
}

impl PendingCall {
    pub fn new<P: Pending>(_: Gil, argument: &'static P::Argument) -> PendingCall {
        extern "C" fn call<P: Pending>(argument: &'static P::Argument) -> c_int {
            // SAFETY: the main interpreter makes its pending calls with the GIL.
            -c_int::from(P::run(unsafe { Gil::assume() }, argument))
        }
        PendingCall { function: call::<P> as *const () as usize, argument: std::ptr::from_ref(argument) as usize }
    }

    /// Has it run by whichever thread next reaches a safe point. False if the queue is full. It allocates nothing.
    pub fn schedule(self) -> bool {
        self.add(0)
    }

    /// The same, in the main thread's own queue, which CPython empties after the general one.
    pub fn schedule_on_main_thread(self) -> bool {
        const MAIN_THREAD_ONLY: c_int = 1;
        self.add(MAIN_THREAD_ONLY)
    }

    /// Makes the call at once.
    pub fn call(self, _: Gil) -> bool {
        // SAFETY: `new` paired the function with its argument, and the caller has the GIL.
        unsafe { std::mem::transmute::<usize, extern "C" fn(usize) -> c_int>(self.function)(self.argument) != 0 }
    }

    fn add(self, flags: c_int) -> bool {
        // SAFETY: `new` took a token, so the interpreter is bound, and paired the function with its argument.
        unsafe {
            imports::_PyEval_AddPendingCall(binding::interpreter_address(), self.function, self.argument, flags) == 0
        }
    }
}
