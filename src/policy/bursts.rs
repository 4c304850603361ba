//! Counting arrivals only part of the time, as in bursty tracing.
//!
//! Counting slows the interpreter by as much as a few instructions, and most entry points take long to fall due or never
//! do. So for most samples they are detached, and in the bursts between, each arrival counts for several. An entry point
//! is counted in full while it is new, dominates the samples, or has much to gain.

/// The samples from the start of one burst to that of the next. A burst lasts for one.
const CYCLE: u32 = 8;
/// An entry point that is reached less often than this in a cycle costs less than detaching it would.
const BUSY: u32 = 64;
/// Programs work in phases, so a busy entry point is expected to be busy again for this many cycles.
const MEMORY: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Burst {
    Begins,
    Ends,
}

/// What happens at the sample with this number.
pub fn at_sample(sample: u64) -> Option<Burst> {
    [Burst::Begins, Burst::Ends].get((sample % u64::from(CYCLE)) as usize).copied()
}

/// How one entry point is counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counting {
    /// The sample until which it is counted in full.
    full_until: u64,
    /// Its countdown a cycle ago.
    countdown: u32,
    busy_cycles_left: u8,
}

impl Counting {
    /// How many arrivals each one in a burst stands for.
    pub const WEIGHT: u32 = CYCLE;

    pub fn begin(&mut self, countdown: u32) {
        self.countdown = countdown;
    }

    pub fn count_in_full_until(&mut self, sample: u64) {
        self.full_until = self.full_until.max(sample);
    }

    /// At the end of a burst: whether it is detached until the next.
    pub fn pauses(&mut self, sample: u64, countdown: u32) -> bool {
        let is_busy = std::mem::replace(&mut self.countdown, countdown).abs_diff(countdown) >= BUSY;
        self.busy_cycles_left = if is_busy { MEMORY } else { self.busy_cycles_left.saturating_sub(1) };
        self.full_until <= sample && self.busy_cycles_left > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_busy_entry_point_is_paused_and_not_while_it_is_counted_in_full() {
        let pauses = |full_until, arrivals: fn(u32) -> u32| {
            let (mut counting, mut countdown) = (Counting::default(), 1_000_000);
            counting.begin(countdown);
            counting.count_in_full_until(full_until);
            let ends = (0..160).filter(|&sample| at_sample(sample) == Some(Burst::Ends));
            let paused = ends.zip(0..).filter(|&(sample, cycle)| {
                countdown -= arrivals(cycle);
                counting.pauses(sample, countdown)
            });
            paused.count()
        };
        assert_eq!([pauses(0, |_| 1000), pauses(80, |_| 1000), pauses(0, |_| 10)], [20, 10, 0]);
        assert_eq!(pauses(0, |cycle| if cycle == 0 { 1000 } else { 0 }), usize::from(MEMORY));
    }
}
