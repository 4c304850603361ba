//! Hearing of the calls of some of CPython's C functions, by putting others of ours before them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::memory::Ptr;
use super::memory::structs::PyMethodDef;
use super::{Gil, Thread, c, interpreter_address};
use crate::layout::Key;

/// The first arguments of a function that takes up to four words, and gives one.
pub(super) type Words = [usize; 3];

/// Runs before the function, in the main interpreter. It may give the result in its place.
pub(super) type Listener = fn(Gil, Words) -> Option<usize>;

/// Runs after the function, in the main interpreter. An exception may be set.
pub(super) type Follower = fn(Gil, Words);

/// The function, the listener and any follower of each relay that is in use.
static TARGETS: [[AtomicUsize; 3]; RELAYS.len()] = [const { [const { AtomicUsize::new(0) }; 3] }; _];

type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> usize;

macro_rules! relays {
    ($($index:literal)*) => { [$(relay::<$index>),*] };
}

const RELAYS: [Function; 23] = relays!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22);

unsafe extern "C" fn relay<const INDEX: usize>(first: usize, second: usize, third: usize, fourth: usize) -> usize {
    let [function, listener, follower] = TARGETS[INDEX].each_ref().map(|word| word.load(Relaxed));
    // SAFETY: `intercept` has stored these. CPython calls with some interpreter's GIL, which is checked before it is used.
    unsafe {
        let gil = Gil::assume();
        let is_ours = Thread::current(gil).interpreter().address() == interpreter_address();
        let answer = is_ours.then(|| std::mem::transmute::<usize, Listener>(listener)(gil, [first, second, third]));
        let result = answer
            .flatten()
            .unwrap_or_else(|| std::mem::transmute::<usize, Function>(function)(first, second, third, fourth));
        if is_ours && follower != 0 {
            std::mem::transmute::<usize, Follower>(follower)(gil, [first, second, third]);
        }
        result
    }
}

/// A function to put in the place of another, for good.
pub(super) fn intercept(function: usize, listener: Listener, follower: Option<Follower>) -> usize {
    let index = TARGETS.iter().position(|target| target[0].load(Relaxed) == 0).expect("each caller intercepts once");
    TARGETS[index][0].store(function, Relaxed);
    TARGETS[index][1].store(listener as usize, Relaxed);
    TARGETS[index][2].store(follower.map_or(0, |follower| follower as usize), Relaxed);
    RELAYS[index] as usize
}

/// A copy of a struct of this many words, with another function in one of them. The original may be read-only.
///
/// # Safety
///
/// The struct has that size.
pub(super) unsafe fn copy_with<S>(original: Ptr<S>, words: usize, offset: i64, function: usize) -> Ptr<S> {
    // SAFETY: by the contract.
    let copy = unsafe { original.cast::<usize>().slice(words) }.to_vec().leak();
    copy[offset as usize / 8] = function;
    Ptr::at(copy.as_ptr() as usize)
}

/// A definition like this one, whose calls the listener hears of.
///
/// # Safety
///
/// Its function takes no keywords.
pub(super) unsafe fn intercept_method(definition: Ptr<PyMethodDef>, listener: Listener) -> Ptr<PyMethodDef> {
    let offset = PyMethodDef::ml_meth.offset();
    // SAFETY: by the contract.
    unsafe {
        copy_with(
            definition,
            c(Key::sizeof_PyMethodDef) as usize / 8,
            offset,
            intercept(definition.byte_offset(offset).cast::<usize>().cell().get(), listener, None),
        )
    }
}
