//! Quick code in a live interpreter: when a function gets some, and how long that lasts.

mod departure;
mod source;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Instant;

use rustc_hash::FxHashMap;

use self::source::Source;
use super::{CodeState, EntryPoint, Jit};
use crate::assumptions::Listener;
use crate::attach::Subscription;
use crate::compiler::codegen::{Routine, Symbol};
use crate::compiler::quick::{self, Generated, Point};
use crate::compiler::settings::Stage;
use crate::cpython::{Code, Frame, Gil, monitoring};
use crate::loader::quick::{Placed, Space, is_supported};
use crate::policy::options::Topic;
use crate::policy::quick::{self as policy, Warmth};
use crate::reasons::Reason;
use crate::recorder::constants::MAX_PATH;
use crate::runtime::quick::{CallFn, Start};
use crate::runtime::{self, RegionFn, Runtime};

/// One version of a function's quick code.
///
/// Nothing says whether it is running, except that a frame keeps its code object alive. So even a version that has been
/// discarded stays until that dies.
pub struct QuickCode {
    jit: &'static Jit,
    code: Weak<CodeState>,
    memory: Placed,
    start: u32,
    points: Box<[Point]>,
    patch_points: Box<[Point]>,
    handlers: Box<[(u32, u32)]>,
    /// The code counts in them.
    entry_points: Box<[Rc<EntryPoint>]>,
    is_valid: Cell<bool>,
    subscription: OnceCell<Box<dyn Subscription>>,
}

#[derive(Default)]
pub struct State {
    space: RefCell<Option<Space>>,
    /// Oldest first.
    versions: RefCell<FxHashMap<Code, Vec<Rc<QuickCode>>>>,
    dead: RefCell<Vec<Rc<QuickCode>>>,
    bytes: Cell<usize>,
}

impl State {
    pub fn bytes(&self) -> usize {
        self.bytes.get()
    }

    /// Its departure may have been what let the code die, and then returns through its chunk.
    pub fn sweep(&self) {
        let unused: Vec<_> = self.dead.borrow_mut().extract_if(.., |code| Rc::strong_count(code) == 1).collect();
        unused.iter().for_each(|code| self.bytes.update(|bytes| bytes - code.bytes()));
    }

    /// The code object is about to die.
    pub fn forget(&self, code: Code) {
        let versions = self.versions.borrow_mut().remove(&code);
        for version in versions.into_iter().flatten() {
            version.is_valid.set(false);
            self.dead.borrow_mut().push(version);
        }
    }

    /// The version of the code that a call returns into.
    fn at(&self, code: Code, address: usize) -> Option<Rc<QuickCode>> {
        self.versions.borrow().get(&code)?.iter().rfind(|it| it.memory.addresses.contains(&(address - 1))).cloned()
    }

    fn version_count(&self, code: Code) -> u32 {
        self.versions.borrow().get(&code).map_or(0, |versions| versions.len() as u32)
    }
}

impl QuickCode {
    fn bytes(&self) -> usize {
        let tables = size_of_val(&*self.points) + size_of_val(&*self.patch_points) + size_of_val(&*self.handlers);
        size_of::<QuickCode>()
            + self.memory.addresses.len()
            + tables
            + self.entry_points.len() * size_of::<EntryPoint>()
    }

    fn function_at(&self, position: u32) -> RegionFn {
        // SAFETY: the compiler has given the position as a way in, and the type is its convention.
        unsafe { std::mem::transmute(self.memory.addresses.start + position as usize) }
    }

    pub fn start(&self) -> Start {
        // SAFETY: the code's first byte is a way in with this convention.
        Start {
            run: self.function_at(self.start),
            call: Some(unsafe { std::mem::transmute::<usize, CallFn>(self.memory.addresses.start) }),
        }
    }

    /// Keeps the code from being entered again. Says whether it could be until now.
    fn withdraw(&self, reason: Reason) -> bool {
        let is_current =
            |code: &Rc<CodeState>| code.quick.borrow().as_deref().is_some_and(|own| std::ptr::eq(own, self));
        let Some(code) = self.code.upgrade().filter(is_current) else { return false };
        code.quick.take();
        code.warmth.set(Warmth::Cold);
        self.entry_points.iter().for_each(|entry| entry.set_quick_entrance(None));
        code.choose_start();
        self.jit.log(Topic::Events, || format!("discarded the quick code of {}: {reason}", code.name()));
        self.jit.count(|stats| stats.quick_discarded.add(reason, 1));
        true
    }

    /// Also has whatever is running it leave at the end of its instruction. This calls nothing of CPython's.
    pub fn invalidate(&self, reason: Reason) {
        self.withdraw(reason);
        if self.is_valid.replace(false)
            && let Err(error) = self.memory.patch(&self.patch_points)
        {
            self.jit.fault("protect", &error.to_string());
        }
    }
}

impl Listener for QuickCode {
    fn invalidated(self: Rc<Self>, _: Gil, reason: Reason) {
        if self.is_valid.get() {
            self.invalidate(reason);
            self.jit.notice_disarming();
        }
    }
}

impl Jit {
    pub(super) fn has_quick_tier(&self) -> bool {
        self.tuning().quick_threshold.is_some() && is_supported()
    }

    pub(super) fn invalidate_quick_code(&self, reason: Reason) {
        let all: Vec<_> = self.quick.versions.borrow().values().flatten().cloned().collect();
        all.iter().for_each(|code| code.invalidate(reason));
    }

    /// The code has been entered, or has gone round a loop, as often again as the threshold says. `frame` is running it.
    pub(super) fn warm_up(&'static self, code: &Rc<CodeState>, frame: Frame) {
        let may_compile = code.quick.borrow().is_none() && self.is_enabled() && self.has_quick_tier();
        let (warmth, is_due) = code.warmth.get().warmed(self.quick.version_count(code.code));
        if !may_compile
            || (code.warmth.set(warmth), !is_due).1
            || monitoring::obstacle(self.thread(), code.code).is_some()
        {
            return;
        }
        code.warmth.set(Warmth::Declined);
        let started = Instant::now();
        let outcome = self.guarded("quick", || self.compile_quick(code, frame));
        self.count(|stats| stats.quick_seconds += started.elapsed());
        if let Some(Err((reason, detail))) = outcome {
            self.log(Topic::Events, || format!("no quick code for {}: {}", code.name(), reason.with_detail(detail)));
            self.count(|stats| stats.quick_declined.add(reason.with_detail(detail), 1));
        }
    }

    fn compile_quick(&'static self, code: &Rc<CodeState>, frame: Frame) -> Result<(), (Reason, Option<&'static str>)> {
        const NO_MEMORY: (Reason, Option<&str>) = (Reason::OutOfMemory, None);
        let (options, runtime) = (self.options(), &Runtime::get(self.gil).quick);
        if !policy::has_room(self.quick.bytes(), options.max_memory) || !self.hold_reserve() {
            return Err(NO_MEMORY);
        }
        let entry_points = code.find_entry_points();
        let function = source::describe(code.code, entry_points).map_err(|why| (Reason::BeyondQuickTier, Some(why)))?;
        runtime.prepare(self.gil, self);
        runtime.starts.threshold.set(self.tuning().quick_threshold.unwrap_or(1));
        options.settings().enter(Stage::Quick);

        let mut space = self.quick.space.borrow_mut();
        let free = runtime::quick::symbol_address(Symbol::Routine(Routine::Free));
        let space = space.get_or_insert_with(|| Space::new(free, departure::depart as *const () as usize));
        space.reserve(0).or(Err(NO_MEMORY))?;
        let source = Source { frame, function: &function, space };
        let mut generated = quick::compile(&function, &source).map_err(|why| (Reason::BeyondQuickTier, Some(why)))?;
        let memory = space.place(&mut generated).or(Err(NO_MEMORY))?;
        if let Some(format) = options.perf {
            let (file, line) = (code.code.file().text(MAX_PATH), code.code.first_line());
            let name = format!("py::{}:{file}:{line} [quick]", code.code.qualified_name().text(MAX_PATH));
            memory.announce(format, &name.replace(char::is_control, " "), &file, line);
        }
        self.count(|stats| {
            stats.quick_functions += 1;
            stats.quick_instructions += function.instructions.len() as u64;
            stats.quick_code_bytes += generated.bytes.len() as u64;
        });
        self.log(Topic::Events, || {
            let (size, hot) = (generated.bytes.len(), generated.hot_size);
            format!(
                "made quick code for {}: {} instructions, {size} bytes, {hot} of them hot",
                code.name(),
                function.instructions.len()
            )
        });

        let Generated { points, patch_points, entrances, start, handlers, .. } = generated;
        let quick = Rc::new(QuickCode {
            jit: self,
            code: Rc::downgrade(code),
            memory,
            start,
            points: points.into(),
            patch_points: patch_points.into(),
            handlers: handlers.into(),
            entry_points: entry_points.into(),
            is_valid: Cell::new(true),
            subscription: OnceCell::new(),
        });
        self.quick.bytes.update(|bytes| bytes + quick.bytes());
        self.quick.versions.borrow_mut().entry(code.code).or_default().push(quick.clone());
        let mut subscription = self.attachment().subscribe(Rc::downgrade(&quick) as Weak<dyn Listener>);
        subscription.add(code.code).ok_or(NO_MEMORY)?;
        quick.subscription.get_or_init(|| subscription);

        code.quick.replace(Some(quick.clone()));
        for entry in entry_points {
            let entrance = entrances.iter().find(|entrance| entrance.0 == entry.position.head);
            entry.set_quick_entrance(entrance.map(|&(_, position)| quick.function_at(position)));
        }
        code.choose_start();
        code.is_armed.set(false);
        code.arm();
        Ok(())
    }
}

impl runtime::quick::Driver for Jit {
    fn compile_callee(&'static self, code: Code) {
        if self.is_enabled() {
            self.warm_up(&self.code_state(code), self.thread().frame());
        }
    }

    fn notice_tracing(&'static self) {
        self.invalidate_quick_code(Reason::ObjectsTraced);
    }

    fn notice_stale_globals(&'static self, code: Code) {
        let state = self.codes.borrow().get(&code).cloned();
        let quick = state.and_then(|state| state.quick.borrow().clone());
        if let Some(quick) = quick.filter(|_| policy::may_refresh(self.quick.version_count(code))) {
            quick.withdraw(Reason::AssumptionChanged);
        }
    }
}
