//! How much of the machine compiling and recording may take.
//!
//! On a core of its own the compiler costs the program nothing. Otherwise its time comes out of an
//! allowance that grows with the program's running time. The allowance starts above zero, so that
//! the first hot loop never waits.

use std::time::Duration;

const HEAD_START: f64 = 0.02;
/// Savings are capped, or a long quiet stretch would pay for a long stall.
const MAX_SAVINGS: f64 = 0.05;
/// A compilation that took this much longer than its CPU time was sharing a core.
const CONTENTION: f64 = 1.25;

#[derive(Debug)]
pub struct Budget {
    share: f64,
    single_core: bool,
    seconds: f64,
}

impl Budget {
    pub fn new(percent: u32, cores: usize) -> Budget {
        Budget { share: f64::from(percent) / 100.0, single_core: cores < 2, seconds: HEAD_START }
    }

    /// The program ran for this long.
    pub fn earn(&mut self, running: Duration) {
        self.seconds = (self.seconds + running.as_secs_f64() * self.share).min(MAX_SAVINGS);
    }

    /// A compilation used `cpu` over a span of `elapsed`.
    pub fn spend(&mut self, cpu: Duration, elapsed: Duration) {
        if self.single_core || elapsed > cpu.mul_f64(CONTENTION) {
            self.seconds -= cpu.as_secs_f64() * (1.0 - self.share);
        }
    }

    pub fn allows_compiling(&self) -> bool {
        self.seconds >= 0.0
    }
}

/// The recorder runs on the program's own thread. Its visits are paid for by a share of the running time, and by the
/// regions that come of them, so that many places which are only lukewarm cannot add up to a slowdown.
#[derive(Debug)]
pub struct RecordingBudget {
    seconds: f64,
}

impl Default for RecordingBudget {
    fn default() -> RecordingBudget {
        RecordingBudget { seconds: RecordingBudget::HEAD_START }
    }
}

impl RecordingBudget {
    const HEAD_START: f64 = 0.008;
    const SHARE: f64 = 0.04;

    /// The program ran for this long.
    pub fn earn(&mut self, running: Duration) {
        self.refund(running.mul_f64(RecordingBudget::SHARE));
    }

    /// Recording has led to a region, for which it may take this long.
    pub fn refund(&mut self, time: Duration) {
        self.seconds = (self.seconds + time.as_secs_f64()).min(MAX_SAVINGS);
    }

    /// A debt is limited, since a visit that was preempted only seems long.
    pub fn spend(&mut self, time: Duration) {
        self.seconds = (self.seconds - time.as_secs_f64()).max(-RecordingBudget::HEAD_START / 8.0);
    }

    pub fn allows_visit(&self) -> bool {
        self.seconds >= 0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn recording_takes_a_small_share_unless_it_leads_to_regions() {
        let visits = |refund: Duration| {
            let mut budget = RecordingBudget::default();
            let is_visited = |_: &u32| {
                budget.earn(MS);
                let is_allowed = budget.allows_visit();
                if is_allowed {
                    budget.spend(MS / 2);
                    budget.refund(refund);
                }
                is_allowed
            };
            (0..1000).filter(is_visited).count()
        };
        assert!((90..100).contains(&visits(Duration::ZERO)));
        assert_eq!(visits(MS), 1000);
    }

    /// The milliseconds, out of 10,000, that go to an endless supply of 5 ms compilations.
    fn time_compiling(cores: usize, slowdown: u32) -> u32 {
        let mut budget = Budget::new(10, cores);
        let (mut now, mut compiling) = (0, 0);
        while now < 10_000 {
            if budget.allows_compiling() {
                budget.spend(5 * MS, 5 * slowdown * MS);
                (now, compiling) = (now + 5, compiling + 5);
            } else {
                budget.earn(MS);
                now += 1;
            }
        }
        compiling
    }

    #[test]
    fn a_spare_core_is_used_freely() {
        assert_eq!(time_compiling(2, 1), 10_000);
    }

    #[test]
    fn a_shared_core_gives_compiling_its_share() {
        for compiling in [time_compiling(1, 1), time_compiling(2, 2)] {
            assert!((950..1050).contains(&compiling), "{compiling}");
        }
    }
}
