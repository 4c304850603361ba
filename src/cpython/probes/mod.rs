//! The probes that `dsl/` declares, where each is documented.
//!
//! A probe looks at live objects for the recorder. It runs no Python code and raises nothing. If
//! its answer could stop being true without a guard noticing, it first puts that under a watcher.

mod attributes;
mod binding;
mod bytecode;
mod calls;
mod frame;
mod generators;
mod library;
mod loops;
mod namespaces;
mod operators;
mod values;

use attributes::*;
use binding::*;
use bytecode::*;
use calls::*;
use frame::*;
use generators::*;
use library::*;
use loops::*;
use namespaces::*;
use operators::*;
use values::*;

use super::class::try_intern;
use super::frame::{Frame, Thread};
use super::object::Obj;
use super::sys::Ptr;
use super::watchers::{self, Dependent};
use crate::uops::{Probe, STRINGS};

/// The situation in which a probe is asked.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub thread: Thread,
    /// The frame whose instruction is being recorded.
    pub frame: Frame,
    /// What relies on the answers.
    pub dependent: Dependent,
    /// The frame has just started, and is not to be inlined.
    pub runs_as_call: bool,
    /// The generator that the instruction resumes, if it does, is to be inlined.
    pub inlines_generator: bool,
    /// The trace begins at the start of a function.
    pub starts_function: bool,
    /// Ints are to be unboxed to 64 bits even if those at hand are small.
    pub wide: bool,
    /// Which stack slots hold tagged integers. Bit 0 is the deepest.
    pub stack_tags: u64,
}

impl Context {
    /// `class`, which from now on is watched.
    fn watch(&self, class: Obj) -> Option<Obj> {
        watchers::watch_class(self.dependent, class).map(|()| class)
    }
}

/// The bits of a probe's arguments.
#[derive(Clone, Copy)]
struct Args<'a>(&'a [u64]);

impl Args<'_> {
    fn object(self, index: usize) -> Obj {
        Obj::from_bits(self.0[index])
    }

    fn int(self, index: usize) -> i64 {
        self.0[index] as i64
    }

    fn flag(self, index: usize) -> bool {
        self.0[index] != 0
    }

    /// A string literal of the DSL.
    fn text(self, index: usize) -> &'static str {
        STRINGS[self.0[index] as usize]
    }

    /// The same, as a Python string, if there is memory for that.
    fn name(self, index: usize) -> Option<Obj> {
        use std::sync::OnceLock;
        static NAMES: [OnceLock<Obj>; STRINGS.len()] = [const { OnceLock::new() }; STRINGS.len()];
        let place = &NAMES[self.0[index] as usize];
        place.get().copied().or_else(|| try_intern(self.text(index)).map(|name| *place.get_or_init(|| name.release())))
    }
}

/// What a probe's function may return.
trait Answer {
    fn bits(self) -> Option<u64>;
}

impl Answer for Obj {
    fn bits(self) -> Option<u64> {
        self.present().map(Obj::bits)
    }
}

impl Answer for Ptr {
    fn bits(self) -> Option<u64> {
        Some(self.0 as u64)
    }
}

impl Answer for i64 {
    fn bits(self) -> Option<u64> {
        Some(self as u64)
    }
}

impl Answer for bool {
    fn bits(self) -> Option<u64> {
        Some(self.into())
    }
}

/// For a probe that only accepts or declines.
impl Answer for () {
    fn bits(self) -> Option<u64> {
        Some(0)
    }
}

impl<T: Answer> Answer for Option<T> {
    fn bits(self) -> Option<u64> {
        self?.bits()
    }
}

/// Declines unless `condition` holds.
fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// The answer of `probe`, a number or an object's address. `None` means that it declines.
pub fn observe(probe: Probe, cx: &mut Context, args: &[u64]) -> Option<u64> {
    let (cx, args) = (&*cx, Args(args));
    include!(concat!(env!("OUT_DIR"), "/probe_table.rs"))
}
