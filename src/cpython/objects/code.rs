//! Code objects. [`crate::cpython::bytecode`] reads their instructions.

use std::cell::Cell;

use super::{Bytes, Obj, Owned, Str, Tuple, object_view};
use crate::cpython::bytecode::{CodeUnit, InstrPtr};
use crate::cpython::memory::structs::{PyCodeObject, PyVarObject};
use crate::cpython::memory::{Extends, Presents, Ptr, members};
use crate::cpython::{Gil, Name, c, imports};
use crate::layout::Key;

object_view! {
    pub struct Code(PyCodeObject) of Code;
}

// SAFETY: it begins with `PyObject_VAR_HEAD`.
unsafe impl Extends<PyVarObject> for PyCodeObject {}

/// What hidden code is made from. The variables are the names of its locals.
#[derive(Default)]
pub struct Assembly<'a> {
    pub units: &'a [u8],
    pub handlers: &'a [u8],
    pub constants: &'a [Obj],
    pub variables: &'a [Obj],
    pub stack_size: i32,
    pub flags: i64,
}

impl Code {
    members! {
        pub fn constants: Tuple = PyCodeObject::co_consts;
        pub fn file: Str = PyCodeObject::co_filename;
        pub fn qualified_name: Str = PyCodeObject::co_qualname;
        pub fn first_line: u32 = PyCodeObject::co_firstlineno;
        pub fn flags: i64 = PyCodeObject::co_flags;
        /// With the positional-only ones.
        pub fn positional_count: usize = PyCodeObject::co_argcount;
        pub fn positional_only_count: usize = PyCodeObject::co_posonlyargcount;
        pub fn keyword_only_count: usize = PyCodeObject::co_kwonlyargcount;
        /// With its cells and free variables.
        pub fn local_count: usize = PyCodeObject::co_nlocalsplus;
        pub fn stack_size: usize = PyCodeObject::co_stacksize;
        /// In words.
        pub fn frame_size: usize = PyCodeObject::co_framesize;
        /// A number that no other code object has had.
        pub fn version: u32 = PyCodeObject::co_version;
        /// The offset of its first `RESUME`.
        pub fn first_traceable: u32 = PyCodeObject::_co_firsttraceable;
        /// It equals a thread's eval breaker while nothing is pending and no tool has come or gone.
        pub fn instrumentation_version: i64 = PyCodeObject::_co_instrumentation_version;
        pub(in crate::cpython) fn exception_table: Bytes = PyCodeObject::co_exceptiontable;
        pub(in crate::cpython) fn line_table: Bytes = PyCodeObject::co_linetable;
        fn name_tuple: Tuple = PyCodeObject::co_names;
        fn local_name_tuple: Tuple = PyCodeObject::co_localsplusnames;
    }

    pub fn names<'a>(self) -> &'a [Str] {
        // SAFETY: CPython makes no code object with names that are not exact strings.
        unsafe { self.name_tuple().items_as() }
    }

    pub fn local_names<'a>(self) -> &'a [Str] {
        // SAFETY: as for `names`.
        unsafe { self.local_name_tuple().items_as() }
    }

    #[inline(always)]
    pub fn has_flag(self, flag: Key) -> bool {
        self.flags() & c(flag) != 0
    }

    /// Whether it belongs to a frame that the program never sees, ours or CPython's.
    #[inline(always)]
    pub fn is_hidden(self) -> bool {
        self.has_flag(Key::CO_NO_MONITORING_EVENTS)
    }

    /// Whether it is CPython's own, for the frame that follows an `__init__`. That may lie in memory that cannot be written.
    pub fn is_glue(self) -> bool {
        self.is_hidden() && self.is_immortal()
    }

    /// New code that does what that does.
    pub(in crate::cpython) fn assemble_glue(gil: Gil) -> Option<Owned<Code>> {
        let units = [Key::op_EXIT_INIT_CHECK, Key::op_RETURN_VALUE, Key::op_RESUME].map(|opcode| [c(opcode) as u8, 0]);
        let program = Assembly { units: units.as_flattened(), stack_size: 2, ..Assembly::default() };
        Code::hidden(gil, &program)
    }

    /// Code that no tool and no watcher hears of. It raises nothing.
    pub fn hidden(gil: Gil, program: &Assembly) -> Option<Owned<Code>> {
        let make = || {
            let [units, handlers, no_bytes] =
                [program.units, program.handlers, &[]].map(|it| Bytes::from_slice(gil, it));
            let [constants, variables, none] =
                [program.constants, program.variables, &[]].map(|it| Tuple::new(gil, it));
            let (variables, none, name) = (variables?, none?, gil.name(Name::Builtin));
            let flags = c(Key::CO_OPTIMIZED) | c(Key::CO_NO_MONITORING_EVENTS) | program.flags;
            // SAFETY: the programs are ours, and keep within their stack and their locals.
            #[rustfmt::skip]
            let code = unsafe {
                imports::PyUnstable_Code_New(
                    0, 0, variables.len() as i32, program.stack_size, flags as i32, *units?, *constants?, *none,
                    *variables, *none, *none, name, name, name, 0, *no_bytes?, *handlers?,
                )
            };
            code
        };
        gil.interpreter().without_code_watchers(make).or_else(|| (imports::PyErr_Clear(gil), None).1)
    }

    /// Whether calling it makes a generator, a coroutine or an async generator.
    pub fn suspends(self) -> bool {
        [Key::CO_GENERATOR, Key::CO_COROUTINE, Key::CO_ASYNC_GENERATOR].into_iter().any(|flag| self.has_flag(flag))
    }

    #[inline(always)]
    fn first_unit(self) -> Ptr<CodeUnit> {
        self.0.items(PyCodeObject::co_code_adaptive).cast()
    }

    /// Its code units, which the interpreter rewrites as it specializes them.
    #[inline(always)]
    pub(in crate::cpython) fn units<'a>(self) -> &'a [Cell<CodeUnit>] {
        // SAFETY: the object's size counts them.
        unsafe { self.first_unit().cast().slice(self.unit_count()) }
    }

    #[inline(always)]
    pub fn unit_count(self) -> usize {
        self.0.get(PyVarObject::ob_size) as usize
    }

    #[inline(always)]
    pub fn unit(self, offset: u32) -> CodeUnit {
        self.units()[offset as usize].get()
    }

    #[inline(always)]
    pub fn instruction(self, offset: u32) -> InstrPtr {
        // SAFETY: it is not null.
        unsafe { InstrPtr::from_c(self.first_unit().offset(offset.into())) }
    }

    #[inline(always)]
    pub fn offset_of(self, instruction: InstrPtr) -> u32 {
        instruction.units_after(self.instruction(0)) as u32
    }

    pub fn contains(self, instruction: InstrPtr) -> bool {
        (self.instruction(0)..self.instruction(self.unit_count() as u32)).contains(&instruction)
    }

    /// The source line of one code unit. It allocates nothing.
    pub fn line_at(self, offset: u32) -> Option<u32> {
        u32::try_from(imports::PyCode_Addr2Line(self, 2 * offset as i32)).ok().filter(|&line| line > 0)
    }

    /// The first line and column of an instruction's expression, and the last.
    pub fn span_at(self, offset: u32) -> [i32; 4] {
        let mut span = [0; 4];
        let [line, column, end_line, end_column] = &mut span;
        imports::PyCode_Addr2Location(self, 2 * offset as i32, line, column, end_line, end_column);
        span
    }
}
