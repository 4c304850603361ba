//! Counting arrivals only part of the time, as in bursty tracing.
//!
//! Counting slows the interpreter by as much as a few instructions, and most entry points take long to fall due or never
//! do. So for most samples they are detached, and in the bursts between, each arrival counts for several. An entry point
//! is counted in full while it is new, dominates the samples, or has much to gain.

/// The samples from the start of one burst to that of the next. A burst lasts for one.
const CYCLE: u32 = 8;
/// An entry point that is reached less often than this in a cycle costs less than detaching it would.
const BUSY: u32 = 32;
/// One that is not busy is looked at only once in so many cycles. A large program has thousands.
const IDLE_CYCLES: u32 = 8;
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

/// Whether the burst that ends at this sample is one after which the idle entry points are looked at too.
pub fn reviews_idle(sample: u64) -> bool {
    (sample / u64::from(CYCLE)).is_multiple_of(IDLE_CYCLES.into())
}

/// How one entry point is counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counting {
    /// The sample until which it is counted in full.
    full_until: u64,
    /// Its countdown when it was last looked at, and the number of that sample.
    countdown: u32,
    since: u64,
    busy_cycles_left: u8,
}

impl Counting {
    /// How many arrivals each one in a burst stands for.
    pub const WEIGHT: u32 = CYCLE;

    pub fn begin(&mut self, sample: u64, countdown: u32) {
        (self.since, self.countdown) = (sample, countdown);
    }

    pub fn count_in_full_until(&mut self, sample: u64) {
        self.full_until = self.full_until.max(sample);
    }

    /// At the end of a burst: whether it is detached until the next.
    pub fn pauses(&mut self, sample: u64, countdown: u32) -> bool {
        let cycles = (sample - std::mem::replace(&mut self.since, sample)).div_ceil(CYCLE.into()).max(1);
        let is_busy = u64::from(std::mem::replace(&mut self.countdown, countdown).abs_diff(countdown))
            >= u64::from(BUSY) * cycles;
        self.busy_cycles_left = if is_busy { MEMORY } else { self.busy_cycles_left.saturating_sub(1) };
        self.full_until <= sample && !self.is_idle()
    }

    pub fn is_idle(&self) -> bool {
        self.busy_cycles_left == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_busy_entry_point_is_paused_and_not_while_it_is_counted_in_full() {
        let pauses = |full_until, arrivals: fn(u32) -> u32| {
            let (mut counting, mut countdown) = (Counting::default(), 1_000_000);
            counting.begin(0, countdown);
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
