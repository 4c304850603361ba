//! How much of the machine compiling may take.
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

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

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
