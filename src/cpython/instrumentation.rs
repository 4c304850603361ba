//! A tool of `sys.monitoring`, which is one way for the interpreter to call us.
//!
//! Code gets the tool's local events for jumps, starts and resumptions. An instruction that is of no interest loses its
//! event the first time that it runs, and [`Tool::enable`] gives that back.
//!
//! The program has the first claim on every id. `get_tool` does not show ours, and any other use of it has us give it up.

use std::cell::{Cell, OnceCell};
use std::ffi::CStr;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::bytecode::{CodeUnit, Decoded};
use super::interception::{Listener, Words, intercept_method};
use super::memory::structs::{_PyCoMonitoringData, PyCFunctionObject, PyThreadState};
use super::memory::{Presents, Ptr};
use super::monitoring::{local_tools, monitoring_data};
use super::{
    Builtin, Callback, Code, Function, Gil, GilCell, Int, MethodDef, Name, Obj, Owned, Str, Thread, c, imports,
};
use crate::layout::Key;

const EVENTS: [Key; 3] =
    [Key::PY_MONITORING_EVENT_PY_START, Key::PY_MONITORING_EVENT_PY_RESUME, Key::PY_MONITORING_EVENT_JUMP];

static OWN_TOOL_BIT: AtomicU8 = AtomicU8::new(0);

/// The bit of the id that we hold, or zero.
#[inline(always)]
pub(super) fn own_tool_bit() -> u8 {
    OWN_TOOL_BIT.load(Relaxed)
}

/// What the tool does.
pub trait Client: 'static {
    /// The thread's frame is at an instruction that has the event. Tools are not muted, as they are in other callbacks.
    fn reached(&self, thread: Thread) -> Reply;

    /// The program is about to use our id, which must be given up.
    fn displaced(&self);

    /// The program is about to give a tool events from all code. If code has the events of two tools, CPython forgets those
    /// of its instructions that a debugger has just asked for. So ours must go first.
    fn all_code_watched(&self);

    /// The program is about to change the local events that a tool gets from this code.
    fn code_watched(&self, code: Code);
}

pub enum Reply {
    /// The frame goes on at the instruction that it has been put at. If that is the same, it runs as usual.
    Continue,
    /// The instruction runs as usual, and loses its event. No other code may have run.
    Disable,
    Raised,
}

/// The functions of `sys.monitoring` as they were, and its `DISABLE`.
struct Api {
    module: Obj,
    use_tool_id: MethodDef,
    free_tool_id: MethodDef,
    register_callback: MethodDef,
    set_local_events: MethodDef,
    disable: Obj,
    callback: Obj,
}

pub struct Tool {
    api: OnceCell<Api>,
    client: Cell<Option<&'static dyn Client>>,
}

static TOOL: GilCell<Tool> = GilCell::new(Tool { api: OnceCell::new(), client: Cell::new(None) });

fn small_int(gil: Gil, value: i64) -> Obj {
    imports::PyLong_FromLong(gil, value).expect("small ints need no memory").leak()
}

fn own_id() -> Option<i64> {
    own_tool_bit().checked_ilog2().map(i64::from)
}

impl Tool {
    /// It fails if `sys.monitoring` is not as CPython made it, or for lack of memory.
    pub fn get(gil: Gil) -> Option<&'static Tool> {
        let tool = TOOL.get(gil);
        if tool.api.get().is_none() {
            let api = Api::take_over(gil).or_else(|| (imports::PyErr_Clear(gil), None).1)?;
            tool.api.get_or_init(|| api);
        }
        Some(tool)
    }

    fn api(&self) -> &Api {
        self.api.get().expect("`get` has set it")
    }

    /// Takes the last id that is free, unless it has one. The first three have customary users.
    pub fn claim(&self, client: &'static dyn Client) -> bool {
        let (api, gil) = (self.api(), self.api().module.gil());
        self.client.set(Some(client));
        if own_id().is_none() {
            let name = Str::intern(gil, "uoplift").map_or(*gil.name(Name::Empty), |name| *name.leak());
            let is_taken = |&id: &i64| api.call(api.use_tool_id, &[small_int(gil, id), name]);
            let Some(id) = (0..c(Key::PY_MONITORING_SYS_PROFILE_ID)).rev().find(is_taken) else { return false };
            OWN_TOOL_BIT.store(1 << id, Relaxed);
            if !api.register(id, api.callback) {
                self.release();
            }
        }
        own_id().is_some()
    }

    /// No code may have events any more.
    pub fn release(&self) {
        let (api, Some(id)) = (self.api(), own_id()) else { return };
        api.register(id, api.module.gil().none());
        api.call(api.free_tool_id, &[small_int(api.module.gil(), id)]);
        OWN_TOOL_BIT.store(0, Relaxed);
    }

    /// Whether a sample gets its events where the layout table says. The tool must have an id.
    pub fn agrees_with_layout(&self) -> bool {
        // SAFETY: the name is a C string.
        let module = unsafe { imports::PyImport_ImportModule(c"_frozen_importlib".as_ptr()) };
        let function = module.and_then(|module| module.attribute(c"_wrap")?.exactly::<Function>());
        let Some(code) = function.map(Function::code) else {
            return (imports::PyErr_Clear(self.api().module.gil()), false).1;
        };
        if monitoring_data(code).is_some() {
            // A tool has been here, so the sample would show nothing.
            return true;
        }
        let agrees = self.set_events(code, true) && {
            let tools = local_tools(code);
            let is_ours = |event: Key| tools.get(c(event) as usize) == Some(&own_tool_bit());
            code.unit(code.first_traceable()).is(Key::INSTRUMENTED_RESUME) && EVENTS.into_iter().all(is_ours)
        };
        self.leave(code);
        agrees
    }

    /// Gives all the code's instructions their events, or takes them away. Says whether it could.
    pub fn set_events(&self, code: Code, are_on: bool) -> bool {
        let events = EVENTS.into_iter().filter(|_| are_on).map(|event| 1 << c(event)).sum();
        let (api, gil) = (self.api(), code.gil());
        own_id().is_some_and(|id| api.call(api.set_local_events, &[small_int(gil, id), *code, small_int(gil, events)]))
    }

    /// Takes the events away. What CPython keeps for tools has to stay: a frame may be waiting for the GIL, or for a signal
    /// handler, in an instruction that is about to read that.
    pub fn leave(&self, code: Code) {
        self.set_events(code, false);
    }

    /// Gives a `RESUME` or a `JUMP_BACKWARD` its event back. The code has our events, and those of no other tool.
    pub fn enable(&self, code: Code, instruction: &Decoded) {
        let offset = instruction.position.offset;
        let opcode =
            if instruction.is(Key::op_RESUME) { Key::INSTRUMENTED_RESUME } else { Key::INSTRUMENTED_JUMP_BACKWARD };
        code.units()[offset as usize].update(|unit| CodeUnit { opcode: c(opcode) as u8, ..unit });
        let tools = monitoring_data(code).expect("the code has events").get(_PyCoMonitoringData::tools);
        if !tools.is_null() {
            // SAFETY: code that has had several tools has a byte for each unit.
            unsafe { tools.offset(offset.into()).cell() }.set(own_tool_bit());
        }
    }
}

impl Callback for Tool {
    fn call(gil: Gil, _: &[Obj]) -> Option<Owned> {
        Some(gil.none().new_ref())
    }
}

impl Api {
    fn take_over(gil: Gil) -> Option<Api> {
        // SAFETY: the name is a C string.
        let module = unsafe { imports::PySys_GetObject(c"monitoring".as_ptr()) }?.new_ref().leak();
        // SAFETY: as above.
        let sys = unsafe { imports::PyImport_ImportModule(c"sys".as_ptr()) }?;
        let find_in = |module: Obj, name: &CStr| {
            let function =
                module.attribute(name).or_else(|| (imports::PyErr_Clear(gil), None).1)?.exactly::<Builtin>()?;
            (function.receiver() == Some(module) && function.definition().name() == name).then_some(function)
        };
        let find = |name| find_in(module, name);
        let original = |name| find(name).map(Builtin::definition);
        let callback = imports::PyCMethod_New(MethodDef::of::<Tool>(gil, c"uoplift"), None, None, None)?.leak();
        callback.exactly::<Builtin>()?.0.set(PyCFunctionObject::vectorcall, Ptr::at(on_event as *const () as usize));
        let api = Api {
            module,
            use_tool_id: original(c"use_tool_id")?,
            free_tool_id: original(c"free_tool_id")?,
            register_callback: original(c"register_callback")?,
            set_local_events: original(c"set_local_events")?,
            disable: module.attribute(c"DISABLE")?.leak(),
            callback,
        };
        let listeners: [(&CStr, Listener); 9] = [
            (c"get_tool", hide_id),
            (c"get_events", before_call_with_id),
            (c"clear_tool_id", before_call_with_id),
            (c"free_tool_id", before_call_with_id),
            (c"use_tool_id", before_call_with_array),
            (c"register_callback", before_call_with_array),
            (c"set_events", before_setting_events),
            (c"get_local_events", before_call_with_array),
            (c"set_local_events", before_setting_local_events),
        ];
        let tracing =
            [c"settrace", c"_settraceallthreads"].map(|name| (find_in(*sys, name), before_tracing as Listener));
        for (function, listener) in listeners.map(|(name, listener)| (find(name), listener)).into_iter().chain(tracing)
        {
            let Some(function) = function else { continue };
            let definition = function.0.cell(PyCFunctionObject::m_ml);
            // SAFETY: none of them takes keywords.
            definition.set(unsafe { intercept_method(definition.get(), listener) });
        }
        Some(api)
    }

    /// Says whether it succeeded. It raises nothing, and leaves alone any exception that is set.
    fn call(&self, function: MethodDef, args: &[Obj]) -> bool {
        let raised = Thread::current(self.module.gil()).raised();
        let earlier = raised.replace(None);
        // SAFETY: the function is the module's, and takes this many arguments.
        let succeeds = function.takes(args.len()) && unsafe { function.call(Some(self.module), args, None) }.is_some();
        drop(raised.replace(earlier));
        succeeds
    }

    fn register(&self, id: i64, callback: Obj) -> bool {
        let number = |value| small_int(self.module.gil(), value);
        EVENTS
            .into_iter()
            .all(|event| self.call(self.register_callback, &[number(id), number(1 << c(event)), callback]))
    }
}

/// The vectorcall function of the callback.
extern "C" fn on_event(callback: Obj) -> Option<Owned> {
    let (gil, tool) = (callback.gil(), TOOL.get(callback.gil()));
    let thread = Thread::current(gil);
    let (tracing, event) = (thread.0.cell(PyThreadState::tracing), thread.0.cell(PyThreadState::what_event));
    // The program runs inside this call. CPython restores the event by itself.
    tracing.update(|depth| depth - 1);
    event.set(-1);
    let reply = tool.client.get().map_or(Reply::Disable, |client| client.reached(thread));
    tracing.update(|depth| depth + 1);
    match reply {
        Reply::Continue => Some(gil.none().new_ref()),
        Reply::Disable => Some(tool.api().disable.new_ref()),
        Reply::Raised => None,
    }
}

fn is_own_id(id: Obj) -> bool {
    own_id().is_some_and(|own| id.downcast().and_then(Int::value) == Some(own))
}

fn make_way(id: Obj) {
    TOOL.get(id.gil()).client.get().filter(|_| is_own_id(id)).inspect(|client| client.displaced());
}

fn only_argument([_, argument, _]: Words) -> Obj {
    // SAFETY: it is that of a function that takes one.
    unsafe { Obj::from_c(Ptr::<super::memory::structs::PyObject>::at(argument)) }
}

fn arguments<'a>([_, array, count]: Words) -> &'a [Obj] {
    // SAFETY: they are those of a function that takes an array.
    if count == 0 { &[] } else { unsafe { Ptr::at(array).slice(count) } }
}

fn hide_id(gil: Gil, words: Words) -> Option<usize> {
    is_own_id(only_argument(words)).then(|| gil.none().address())
}

fn before_call_with_id(_: Gil, words: Words) -> Option<usize> {
    make_way(only_argument(words));
    None
}

fn before_call_with_array(_: Gil, words: Words) -> Option<usize> {
    make_way(*arguments(words).first()?);
    None
}

fn before_setting_local_events(gil: Gil, words: Words) -> Option<usize> {
    before_call_with_array(gil, words);
    TOOL.get(gil).client.get()?.code_watched(arguments(words).get(1)?.exactly()?);
    None
}

fn before_setting_events(gil: Gil, words: Words) -> Option<usize> {
    before_call_with_array(gil, words);
    let is_any = arguments(words).get(1)?.downcast().and_then(Int::value) != Some(0);
    TOOL.get(gil).client.get().filter(|_| is_any)?.all_code_watched();
    None
}

fn before_tracing(gil: Gil, words: Words) -> Option<usize> {
    TOOL.get(gil).client.get().filter(|_| only_argument(words) != gil.none())?.all_code_watched();
    None
}
