//! Making generators, and sending to whatever else is awaited.

use super::Stolen;
use crate::cpython::bytecode::InstrPtr;
use crate::cpython::{
    AsyncGenerator, AsyncSend, AsyncYield, Code, Function, Generator, Gil, Obj, Owned, Part, StackRef, Thread, c,
    imports, operations, raise,
};
use crate::layout::Key;
use crate::runtime::Runtime;
use crate::runtime::reserve::insist;

/// `slots` are the frame's function, its locals and its stack. A generator that has finished has none.
///
/// # Safety
///
/// The code is a generator's, and the position, the state and the slots are those of one of its frames.
pub unsafe fn new_generator(
    gil: Gil,
    function: Function,
    code: Code,
    position: InstrPtr,
    state: i64,
    slots: Stolen<Option<Obj>>,
) -> Owned<Generator> {
    /// # Safety
    ///
    /// As for [`Generator::allocate`].
    #[inline(never)]
    unsafe fn allocate(function: Function, code: Code) -> Owned<Generator> {
        // SAFETY: by the contract.
        insist(code.gil(), || unsafe { Generator::allocate(function, code) })
    }
    // SAFETY: the frame is started at once.
    let generator =
        unsafe { Runtime::get(gil).spares.reuse_generator(function, code).unwrap_or_else(|| allocate(function, code)) };
    let (frame, mut values) = (generator.start_frame(code, function), slots.take());
    frame.set_instruction(position);
    frame.function_slot().set(values.next().map_or(StackRef::borrowed(Some(gil.none())), StackRef::stolen_or_null));
    frame.set_slots_in_use(
        frame.slots().iter().zip(values).map(|(slot, it)| slot.set(StackRef::stolen_or_null(it))).count(),
    );
    generator.set_state(state);
    generator
}

pub fn send_to_iterator(gil: Gil, receiver: Obj, sent: Obj) -> (Option<Owned>, bool) {
    let mut result = None;
    let outcome = Thread::run_foreign(gil, || imports::PyIter_Send(receiver, sent, &mut result));
    (result, i64::from(outcome) == c(Key::PYGEN_RETURN))
}

fn await_next(generator: AsyncGenerator) -> Option<Owned> {
    operations::async_next(*generator).expect("an async generator has the slot")
}

pub fn new_async_send(gil: Gil, generator: AsyncGenerator) -> Owned {
    insist(gil, || await_next(generator))
}

/// CPython runs them as it makes the first awaitable.
pub fn run_async_hooks(_: Gil, generator: AsyncGenerator) -> i64 {
    let Some(awaitable) = await_next(generator) else { return -1 };
    awaitable.exactly::<AsyncSend>().inspect(|awaitable| awaitable.close());
    0
}

pub fn new_async_yield(gil: Gil, value: Obj) -> Owned {
    insist(gil, || AsyncYield::wrapping(value))
}

pub fn get_async_iterator(gil: Gil, iterable: Obj) -> Option<Owned> {
    let complain = |format, about: Obj| {
        (raise(imports::PyExc_TypeError(gil), format, &[Part::Text(about.class().name())]), None).1
    };
    match operations::async_iterator(iterable) {
        None => complain(c"'async for' requires an object with __aiter__ method, got %.100s", iterable),
        Some(Some(iterator)) if !operations::is_async_iterator(*iterator) => complain(
            c"'async for' received an object from __aiter__ that does not implement __anext__: %.100s",
            *iterator,
        ),
        Some(iterator) => iterator,
    }
}
