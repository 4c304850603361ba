//! Holding a layout table against the running interpreter.
//!
//! CPython keeps the structs of its public headers as they are within a minor release. The others change, and some
//! are in no header. So each check reads an offset from the table, and compares what it finds there with what it knows
//! by other means. It follows no pointer that it has not confirmed.

mod behaviour;
mod executors;
pub mod extensions;
mod generators;
mod instances;
mod interpreter;
pub mod library;
mod objects;
mod opcodes;
mod published;
mod tools;

use super::memory::Ptr;
use super::{Assembly, Code, Function, Gil, Obj, Owned, bytecode, imports};
use crate::layout::{Key, Layout};

/// The error names what differs.
type Verdict<T = ()> = Result<T, &'static str>;

/// The table under test. Views would not do, since they have most offsets compiled in.
///
/// The checks give it only addresses of the struct whose member they name, and ask only for plain numbers. An offset
/// that is wrong is off by a few words, and so still lies in the memory around that struct.
#[derive(Clone, Copy)]
struct Table(&'static Layout);

/// Where a struct starts.
trait Start: Copy {
    fn start(self) -> usize;
}

impl Start for usize {
    fn start(self) -> usize {
        self
    }
}

impl Start for Obj {
    fn start(self) -> usize {
        self.address()
    }
}

impl Table {
    fn of(self, key: Key) -> i64 {
        self.0.get(key)
    }

    fn knows(self, key: Key) -> bool {
        self.0.has(key)
    }

    fn at(self, start: impl Start, member: Key) -> usize {
        start.start().wrapping_add(self.of(member) as usize)
    }

    fn read<T: Copy>(self, start: impl Start, member: Key) -> T {
        Table::at_address(self.at(start, member))
    }

    /// For an address that has been worked out from the table.
    fn at_address<T: Copy>(address: usize) -> T {
        // SAFETY: see the type.
        unsafe { (address as *const T).read_unaligned() }
    }

    /// For an imitation of ours.
    fn write<T: Copy>(self, start: usize, member: Key, value: T) {
        // SAFETY: see the type.
        unsafe { Ptr::at(self.at(start, member)).cell() }.set(value);
    }

    fn has<T: Copy + PartialEq>(self, start: impl Start, member: Key, value: T) -> bool {
        self.read::<T>(start, member) == value
    }

    fn holds(self, start: impl Start, members: &[(Key, Obj)]) -> bool {
        members.iter().all(|&(member, value)| self.has(start, member, value.address()))
    }

    fn counts(self, start: impl Start, members: &[(Key, i64)]) -> bool {
        members.iter().all(|&(member, value)| self.has(start, member, value))
    }

    /// For a member whose place has been confirmed.
    fn object(self, start: Obj, member: Key) -> Option<Obj> {
        self.read(start, member)
    }
}

/// Needs only the address of the runtime's state, and comes first.
pub(super) fn check_published(layout: &'static Layout, runtime: usize) -> Verdict {
    published::check(Table(layout), runtime)
}

/// Whether the members that pace the collector can be trusted. Where they cannot, the JIT does without pacing.
pub(super) fn collector_agrees() -> bool {
    published::has_collector_schedule(Table(super::layout()))
}

/// Needs the known objects too.
pub(super) fn check_samples(gil: Gil, layout: &'static Layout) -> Verdict {
    let checks = [
        objects::check,
        interpreter::check,
        opcodes::check,
        instances::check,
        generators::check,
        tools::check,
        executors::check,
    ];
    checks.into_iter().try_for_each(|check| check(gil, Table(layout)))
}

/// Comes last, and gives the constants whose observed values are to replace the table's. `is_own_table` says that the table
/// was made for this very release.
pub(super) fn observe_behaviour(gil: Gil, layout: &'static Layout, is_own_table: bool) -> Verdict<Vec<(Key, bool)>> {
    behaviour::observe(gil, Table(layout), is_own_table)
}

fn expect(what: &'static str, holds: bool) -> Verdict {
    if holds { Ok(()) } else { Err(what) }
}

fn made<T>(gil: Gil, object: Option<T>) -> Verdict<T> {
    object.ok_or_else(|| (imports::PyErr_Clear(gil), "how objects are made").1)
}

fn call(callable: Obj, args: &[Obj]) -> Verdict<Owned> {
    made(callable.gil(), callable.call(args, None))
}

/// Makes hidden code without names or handlers from these instructions, and has `check` run it as a function. That is
/// also given the offset in bytes at which each instruction ends.
fn with_function<T>(
    gil: Gil,
    program: &[(Key, u8)],
    [constants, variables]: [&[Obj]; 2],
    flags: i64,
    check: impl FnOnce(Function, &[usize]) -> Verdict<T>,
) -> Verdict<T> {
    const STACK_SIZE: i32 = 4;
    let (mut units, mut ends) = (Vec::new(), Vec::new());
    for &(opcode, oparg) in program {
        let number = super::layout().get(opcode) as u8;
        units.extend([number, oparg]);
        units.resize(units.len() + 2 * (bytecode::instruction_length(gil, number) as usize - 1), 0);
        ends.push(units.len());
    }
    let assembly = Assembly { units: &units, constants, variables, stack_size: STACK_SIZE, flags, handlers: &[] };
    let code = made(gil, Code::hidden(gil, &assembly))?;
    let function = imports::PyDict_New(gil).and_then(|globals| imports::PyFunction_New(*code, *globals));
    let verdict = made(gil, function).and_then(|function| check(*function, &ends));
    gil.interpreter().without_code_watchers(|| drop(code));
    verdict
}

fn call_method(object: Obj, name: &std::ffi::CStr) -> Verdict<Owned> {
    call(*made(object.gil(), object.attribute(name))?, &[])
}

/// Small ints are immortal, so these need no release.
fn two_three_seven(gil: Gil) -> [Obj; 3] {
    [2, 3, 7].map(|value| imports::PyLong_FromLong(gil, value).expect("small ints need no memory").leak())
}
