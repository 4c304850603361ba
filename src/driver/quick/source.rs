//! What the quick compiler is told of a live function.

use std::rc::Rc;

use crate::compiler::codegen::{Addresses, Symbol};
use crate::compiler::quick::{Answer, Bytecode, Entrance, FramePath, Function, Host, MAX_STACK_SIZE};
use crate::cpython::{self, Class, Code, Dict, Frame, Obj, c, imports};
use crate::driver::EntryPoint;
use crate::layout::Key;
use crate::loader::quick::Space;
use crate::policy::quick::{MAX_CODE_UNITS, is_steady};
use crate::runtime::{self, Runtime};
use crate::uops::enums::{Namespace, SharedPath};
use crate::uops::{Instruction, Known, Probe, STRINGS};

/// An error says what about the code is beyond the quick tier.
pub fn describe(code: Code, entry_points: &[Rc<EntryPoint>]) -> Result<Function, &'static str> {
    let [first_unit, end] = [0, code.unit_count() as u32].map(|offset| code.instruction(offset).address());
    match () {
        () if !code.has_flag(Key::CO_OPTIMIZED) || code.is_hidden() => return Err("it is not a function"),
        () if code.stack_size() > MAX_STACK_SIZE => return Err("its stack is too deep"),
        () if code.unit_count() > MAX_CODE_UNITS => return Err("it is too long"),
        () if first_unit >> 32 != end >> 32 => return Err("it lies across a multiple of 4 GB"),
        () => {}
    }
    let describe = |it: cpython::bytecode::Decoded| Bytecode {
        instruction: it.instruction(),
        oparg: it.oparg,
        position: it.position,
    };
    let mut handlers: Vec<_> =
        code.handlers().map(|(_, it)| (it.start, it.depth + 1 + u32::from(it.with_offset))).collect();
    handlers.sort_unstable();
    handlers.dedup();
    let entrance = |entry: &Rc<EntryPoint>| Entrance { offset: entry.position.head, counter: entry.batch.address() };
    Ok(Function {
        layout: cpython::layout(),
        instructions: code.instructions().map(describe).collect(),
        first_unit,
        address: code.address(),
        is_immortal: code.is_immortal(),
        parameter_count: code.parameter_count() as u32,
        local_count: code.local_count() as u32,
        frame_size: code.frame_size() as u32,
        entrances: entry_points.iter().map(entrance).collect(),
        handlers,
    })
}

pub struct Source<'a> {
    /// One that is running the code.
    pub frame: Frame,
    pub function: &'a Function,
    pub space: &'a Space,
}

fn object(object: Obj) -> Answer {
    let classes = [Known::Int, Known::Unicode, Known::Float, Known::Bool, Known::NoneType, Known::Tuple];
    let class = classes.into_iter().find(|&class| object.is_a(class));
    Answer::Object { address: object.address(), is_immortal: object.is_immortal(), class }
}

impl Source<'_> {
    fn namespace(&self, number: i64) -> Option<Dict> {
        let is_global = Namespace::from_number(number)? == Namespace::Globals;
        let namespace = if is_global { self.frame.globals() } else { self.frame.builtins() };
        namespace?.exactly::<Dict>().filter(|dict| dict.keys().is_of_strings())
    }

    fn keys_version(&self, namespace: Dict) -> Option<u32> {
        // This watcher of CPython's takes the version away when a lazy import is stored.
        imports::PyDict_Watch(c(Key::MODULE_WATCHER_ID) as i32, namespace);
        Some(imports::_PyDict_GetKeysVersionForCurrentState(namespace.gil().interpreter(), namespace))
            .filter(|&it| it != 0)
    }

    fn stored_next(&self, at: &Bytecode) -> i64 {
        let instructions = &self.function.instructions;
        match instructions.get(instructions.partition_point(|it| it.position.start < at.position.end)) {
            Some(Bytecode { instruction: Some(Instruction::StoreFast), oparg, .. }) => (*oparg).into(),
            Some(Bytecode { instruction: Some(Instruction::StoreFastLoadFast), oparg, .. }) => (oparg >> 4).into(),
            _ => -1,
        }
    }
}

impl Addresses for Source<'_> {
    fn address(&self, symbol: Symbol) -> usize {
        runtime::quick::symbol_address(symbol)
    }
}

impl Host for Source<'_> {
    fn answer(&self, probe: Probe, at: &Bytecode, args: &[Option<i64>]) -> Option<Answer> {
        let (code, offset) = (self.frame.code(), at.position.offset);
        let (arg, gil) = (|index: usize| args[index], code.gil());
        let is_specialized = || {
            let (name, pattern) = (code.specialized_name(offset), STRINGS[arg(0)? as usize]);
            Some(
                pattern
                    .strip_suffix('*')
                    .map_or_else(|| name.eq_ignore_ascii_case(pattern), |start| name.starts_with(start)),
            )
        };
        let callee = || {
            let callee = gil.interpreter().code_with_version(code.cached(offset, 1, 2) as u32);
            callee.filter(|&callee| runtime::quick::takes_exactly(callee, callee.positional_count()))
        };
        let number = match probe {
            Probe::Constant => return code.constants().items().get(arg(0)? as usize).copied().map(object),
            Probe::Name => return code.names().get(arg(0)? as usize).map(|&name| object(*name)),
            Probe::CommonConstant => return gil.interpreter().common_constant(arg(0)? as usize).map(object),
            Probe::CachedObject => {
                let address = code.cached(offset, arg(0)? as u32, 4) as usize;
                return Some(Answer::Object { address, is_immortal: false, class: None });
            }
            Probe::IsGenerator => code.suspends().into(),
            Probe::LocalCount => code.local_count() as i64,
            // No box is reused, and only ints of one digit are unboxed.
            Probe::SharedNumberKind | Probe::IsWide => 0,
            Probe::IsSpecialized => is_specialized()?.into(),
            // The interpreter counts down each time that a form does not apply.
            Probe::Steadily => (is_specialized()?
                && is_steady(code.cached(offset, 0, 1) as i64, c(Key::ADAPTIVE_COOLDOWN)))
            .then_some(0)?,
            Probe::IsInitializer => {
                code.qualified_name().ascii().is_some_and(|name| name.ends_with(b".__init__")).into()
            }
            Probe::CachedParameters => callee()?.positional_count() as i64,
            Probe::CachedCallee => Runtime::get(gil).quick.starts.pointer_to_call(callee()?) as i64,
            Probe::Cached => code.cached(offset, arg(0)? as u32, arg(1)? as u32) as i64,
            Probe::CachedValuesOffset => {
                let class = gil.interpreter().class_with_version(code.cached(offset, 1, 2) as u32);
                class.and_then(Class::values_offset).unwrap_or(0)
            }
            Probe::KeysVersion => self.keys_version(self.namespace(arg(0)?)?)?.into(),
            Probe::ValueIndex => {
                let keys = self.namespace(arg(0)?)?.keys();
                let Some(place) = keys.value_of_name(*code.names().get(arg(1)? as usize)?) else {
                    return Some(Answer::Number(0));
                };
                place.get().filter(|value| !value.is_a(Known::LazyImport)).map(|_| keys.distance_to(place))?
            }
            Probe::StoredNext => self.stored_next(at),
            _ => return None,
        };
        Some(Answer::Number(number))
    }

    fn shared_path(&self, path: SharedPath, argument: Option<i64>) -> usize {
        runtime::quick::address(path, argument)
    }

    fn frame_path(&self, path: FramePath) -> usize {
        runtime::quick::frame_path_address(path)
    }

    fn is_near(&self, address: usize) -> bool {
        self.space.is_near(address)
    }
}
