//! The probes that `dsl/` declares, where each is documented.
//!
//! A probe looks at live objects for the recorder. It runs no Python code and raises nothing. If its answer could stop
//! being true without a guard noticing, it first puts that under a watcher.
//!
//! Its function takes the [`Context`] and then the declared parameters, and the build fails if the two disagree. An
//! object may be taken as the view of a class that the uop has guarded. It returns its answer, in an `Option` if it can
//! decline.

mod abstract_classes;
mod algorithms;
mod attribute_protocol;
mod attributes;
mod binding;
mod buffers;
mod bytecode;
mod calls;
mod exceptions;
mod frame;
mod generators;
mod library;
mod library_classes;
mod loops;
mod modules;
mod namespaces;
mod numpy;
mod operators;
mod packing;
mod patterns;
mod retained;
mod subclasses;
mod values;

pub use retained::Retained;

use super::CodeFacts;
use crate::assumptions::Dependent;
use crate::cpython::{Class, Frame, Gil, Str, Thread};
use crate::uops::{Probe, STRINGS};

/// The situation in which a probe is asked.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub thread: Thread,
    /// The frame whose instruction is being recorded.
    pub frame: Frame,
    /// Of that frame's code.
    pub facts: &'a CodeFacts,
    /// What relies on the answers.
    pub dependent: &'a Dependent,
    pub retained: &'a Retained,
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

impl Context<'_> {
    fn gil(&self) -> Gil {
        self.thread.gil()
    }

    /// `class`, which from now on is watched.
    fn watch(&self, class: Class) -> Option<Class> {
        self.dependent.watch_class(class).map(|()| class)
    }

    /// The Python string for a literal, if there is memory for it.
    fn name(&self, text: Text) -> Option<Str> {
        self.retained.name(self.gil(), text)
    }
}

/// A string literal of the DSL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Text(usize);

impl Text {
    fn as_str(self) -> &'static str {
        STRINGS[self.0]
    }

    /// The position of the first of its words that passes the test.
    fn position(self, test: impl Fn(&str) -> bool) -> Option<i64> {
        self.as_str().split_whitespace().position(test).map(|position| position as i64)
    }
}

/// Declines unless `condition` holds.
fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

mod functions {
    pub(super) use super::abstract_classes::*;
    pub(super) use super::algorithms::*;
    pub(super) use super::attribute_protocol::*;
    pub(super) use super::attributes::*;
    pub(super) use super::binding::*;
    pub(super) use super::buffers::*;
    pub(super) use super::bytecode::*;
    pub(super) use super::calls::*;
    pub(super) use super::exceptions::*;
    pub(super) use super::frame::*;
    pub(super) use super::generators::*;
    pub(super) use super::library::*;
    pub(super) use super::library_classes::*;
    pub(super) use super::loops::*;
    pub(super) use super::modules::*;
    pub(super) use super::namespaces::*;
    pub(super) use super::numpy::*;
    pub(super) use super::operators::*;
    pub(super) use super::packing::*;
    pub(super) use super::patterns::*;
    pub(super) use super::subclasses::*;
    pub(super) use super::values::*;
}

/// Only generated code calls these. The `unsafe` ones ask that each word be null or an object.
mod convert {
    use smallvec::SmallVec;

    pub use crate::cpython::Obj;
    use crate::cpython::Object;

    pub unsafe fn nullable<T: Object>(word: u64) -> Option<T> {
        // SAFETY: by the module's contract.
        unsafe { Obj::from_bits(word) }
            .map(|object| object.downcast().expect("the uop has guarded the probe's argument"))
    }

    pub unsafe fn object<T: Object>(word: u64) -> T {
        // SAFETY: by the module's contract.
        unsafe { nullable(word) }.expect("the probe's argument is not null")
    }

    pub unsafe fn objects(words: &[u64]) -> SmallVec<[Obj; 8]> {
        // SAFETY: by the module's contract.
        words.iter().map(|&word| unsafe { object(word) }).collect()
    }

    pub fn text(word: u64) -> super::Text {
        super::Text(word as usize)
    }

    pub fn object_answer(answer: Obj) -> u64 {
        answer.address() as u64
    }
}

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, unsafe_op_in_unsafe_fn)]
mod table {
    use super::{Context, convert, functions};
    use crate::uops::{Probe, enums};
    include!(concat!(env!("OUT_DIR"), "/probe_table.rs"));
}

/// The answer of `probe`, a number or an object's address. `None` means that it declines.
///
/// # Safety
///
/// The arguments are the bits of values of the declared types.
pub unsafe fn ask(probe: Probe, cx: &Context, args: &[u64]) -> Option<u64> {
    // SAFETY: by the contract.
    unsafe { table::ask(probe, cx, args) }
}
