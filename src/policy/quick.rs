//! When a function gets quick code, and when that is worth the optimizer's attention.

use std::time::Duration;

/// Longer code is left to the interpreter and the optimizer. Compiling it would hold the program up for milliseconds.
pub const MAX_CODE_UNITS: usize = 1 << 14;
/// The most arrivals that quick code counts by itself before the driver hears of them, while it is being explored.
pub const BATCH: u32 = 256;
/// The same for code that is not.
pub const IDLE_BATCH: u32 = 1 << 12;

/// How close a function without quick code is to getting some.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Warmth {
    #[default]
    Cold,
    /// It has reached the threshold this many times.
    Warming(u32),
    /// It has been compiled, or could not be.
    Declined,
}

impl Warmth {
    /// After it has reached the threshold once more, and whether it is then due. Each version that it has had, all of
    /// which still take memory, makes it wait four times as long.
    pub fn warmed(self, versions: u32) -> (Warmth, bool) {
        let times = match self {
            Warmth::Declined => return (self, false),
            Warmth::Cold => 1,
            Warmth::Warming(times) => times.saturating_add(1),
        };
        (Warmth::Warming(times), 4_u32.checked_pow(versions).is_some_and(|needed| times >= needed))
    }
}

/// Quick code gets half of `max_memory`. It cannot be evicted, so the rest has to stay for the optimizer.
pub fn has_room(bytes: usize, max_memory: usize) -> bool {
    bytes < max_memory / 2
}

/// Whether a function whose globals have changed is compiled again.
pub fn may_refresh(versions: u32) -> bool {
    versions < 4
}

/// Whether the optimizer should look at a function that has quick code, given the time for which samples have found it
/// running, and how long the program has run.
pub fn is_worth_exploring(own_time: Duration, total_time: Duration, age: Duration) -> bool {
    _ = total_time;
    own_time > age / 64
}

/// Whether a form that the interpreter has chosen is worth having in line, given its counter of misses and what that
/// began at.
pub fn is_steady(counter: i64, initial: i64) -> bool {
    counter * 4 >= initial * 3
}
