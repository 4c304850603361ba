//! How often the program is sampled.

use std::time::Duration;

use super::options::Options;

/// The time between samples, once the program has run for `age`. Each costs tens of microseconds in a virtual machine,
/// and matters less the longer the program has run.
pub fn sample_period(options: &Options, age: Duration) -> Duration {
    let shortest = Duration::from_micros(options.sample_period.into());
    (age / 16).clamp(shortest, shortest * 4).max((age / 192).min(shortest * 10))
}

/// After a region is installed, this many samples are taken as at the program's start.
pub const HURRIED_SAMPLES: u32 = 12;

/// How long to wait for the next sample, if the program used `cpu` during the `last` wait. Samples are meant to be
/// `period` of running time apart, or a mostly idle server would pay for one with every request.
pub fn next_wait(period: Duration, last: Duration, cpu: Duration) -> Duration {
    // The kernel adds up another thread's time only at its own ticks.
    const SHORTEST_MEASURABLE: Duration = Duration::from_millis(4);
    const LONGEST: Duration = Duration::from_millis(100);
    let factor = if period < SHORTEST_MEASURABLE { 0.0 } else { period.div_duration_f64(cpu).min(2.0) };
    last.mul_f64(factor).min(LONGEST).max(period)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_follow_running_time() {
        let period = Duration::from_millis(5);
        let settle = |load: f64| (0..20).fold(period, |wait, _| next_wait(period, wait, wait.mul_f64(load)));
        assert_eq!([1.0, 0.125, 0.0].map(|load| settle(load).as_secs_f64() * 1e3).map(f64::round), [5.0, 40.0, 100.0]);
    }
}
