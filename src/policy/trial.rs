//! Whether a region is faster than the interpreter, by measurement.
//!
//! [`super::cost_model`] only estimates what compiling saves. So a region in which the program spends much of its time is
//! put on trial: it and the interpreter take turns of a millisecond or so, and each turn gives a rate of progress, in
//! passes through the region's start. Programs change pace and machines are noisy, so a region is dropped only if it
//! loses by far more than the pairs of turns differ from each other. One that clearly wins ends its trial at once.

use std::time::Duration;

/// The first trial comes when samples have found the function on the stack for this long, and each further one after
/// this many times as long as the last.
const FIRST_WAIT: Duration = Duration::from_millis(24);
const WAIT_GROWTH: u32 = 4;
/// A region with a smaller share of the running time cannot be told from the noise, and cannot lose much.
const LEAST_SHARE: f64 = 0.3;
/// Fewer passes in a turn give no rate.
const LEAST_PASSES: u64 = 24;
/// The interpreter's turn ends after this long if it is this much slower. It starts with cold caches.
const SHORTEST_TURN: Duration = Duration::from_micros(150);
const CLEAR_WIN: f64 = 1.5;
/// What counting a pass costs the interpreter, which it is spared once the region is dropped, and at most as a share.
const COUNTING_NANOSECONDS: f64 = 8.0;
const MOST_COUNTING: f64 = 0.45;

const FEWEST_PAIRS: usize = 8;
const MOST_PAIRS: usize = 24;
/// These two are logarithms of speed ratios: the least loss that matters, and what a single pair can count for.
const TOLERATED_LOSS: f64 = 0.03;
const LARGEST_GAIN: f64 = 0.5;
/// How many standard errors a loss must be beyond the tolerated one.
const CONFIDENCE: f64 = 2.5;

/// When a region is next tried.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The program's age, and the time that samples had found the function running, when the wait began.
    since: (Duration, Duration),
    wait: Duration,
}

impl Schedule {
    pub fn new(age: Duration, function_time: Duration) -> Schedule {
        Schedule { since: (age, function_time), wait: FIRST_WAIT }
    }

    /// Whether a trial is to begin now.
    pub fn take_turn(&mut self, age: Duration, function_time: Duration) -> bool {
        let ran = function_time.saturating_sub(self.since.1);
        if ran < self.wait {
            return false;
        }
        let is_prominent = ran >= age.saturating_sub(self.since.0).mul_f64(LEAST_SHARE);
        let wait = if is_prominent { self.wait.saturating_mul(WAIT_GROWTH) } else { self.wait };
        *self = Schedule { since: (age, function_time), wait };
        is_prominent
    }
}

/// What was done in one turn.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub passes: u64,
    pub time: Duration,
    /// The nanoseconds that the interpreter spent on each pass only to reach the counter.
    pub entry_cost: f64,
}

impl Progress {
    pub fn gives_a_rate(self) -> bool {
        self.passes >= LEAST_PASSES && !self.time.is_zero()
    }

    /// How many times as fast this turn of the region was as one of the interpreter.
    fn speed_over(self, interpreted: Progress) -> f64 {
        let pace = |turn: Progress| turn.time.as_nanos() as f64 / turn.passes.max(1) as f64;
        let counting = (COUNTING_NANOSECONDS + interpreted.entry_cost).min(MOST_COUNTING * pace(interpreted));
        (pace(interpreted) - counting) / pace(self)
    }

    /// Whether the interpreter, which is in the middle of its turn, need not go on.
    pub fn clearly_beats(self, interpreted: Progress) -> bool {
        interpreted.time >= SHORTEST_TURN && self.speed_over(interpreted) >= CLEAR_WIN
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Undecided,
    Keep,
    /// With the region's speed, as a share of the interpreter's.
    Drop(f64),
}

#[derive(Clone, Debug, Default)]
pub struct Trial {
    /// For each pair of turns, the logarithm of the region's speed over the interpreter's.
    gains: Vec<f64>,
}

impl Trial {
    pub fn note_pair(&mut self, compiled: Progress, interpreted: Progress) -> Verdict {
        self.gains.push(compiled.speed_over(interpreted).ln().clamp(-LARGEST_GAIN, LARGEST_GAIN));
        let count = self.gains.len() as f64;
        let mean = self.gains.iter().sum::<f64>() / count;
        let variance = self.gains.iter().map(|gain| (gain - mean).powi(2)).sum::<f64>() / (count - 1.0).max(1.0);
        let (loss, error) = (-mean - TOLERATED_LOSS, (variance / count).sqrt());
        match self.gains.len() {
            FEWEST_PAIRS.. if loss > CONFIDENCE * error => Verdict::Drop(mean.exp()),
            MOST_PAIRS.. => Verdict::Keep,
            3.. if loss < -error => Verdict::Keep,
            _ => Verdict::Undecided,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turn(passes: f64) -> Progress {
        Progress { passes: passes as u64, time: Duration::from_millis(10), entry_cost: 0.0 }
    }

    /// The share of trials that drop a region of this speed, if each turn's pace is off by up to `noise`.
    fn dropped(speed: f64, noise: f64) -> f64 {
        let mut state = 1_u32;
        let mut disturbed = |passes: f64| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            turn(passes * (1.0 + noise * (f64::from(state >> 8) / f64::from(1 << 23) - 1.0)))
        };
        let is_dropped = |_: &u32| {
            let mut trial = Trial::default();
            let mut verdicts = std::iter::repeat_with(|| trial.note_pair(disturbed(1e3 * speed), disturbed(1e3)));
            verdicts.find(|verdict| *verdict != Verdict::Undecided) != Some(Verdict::Keep)
        };
        (0..1000).filter(is_dropped).count() as f64 / 1e3
    }

    #[test]
    fn a_loser_is_dropped_and_noise_seldom_drops_another() {
        assert!(dropped(0.85, 0.05) > 0.99 && dropped(0.6, 0.4) > 0.9);
        assert!(dropped(1.0, 0.05) < 0.01 && dropped(1.0, 0.4) < 0.06 && dropped(1.2, 0.4) < 0.01);
    }

    #[test]
    fn only_a_clear_win_cuts_the_interpreter_short() {
        assert!(turn(5e3).clearly_beats(turn(1e3)) && !turn(1.2e3).clearly_beats(turn(1e3)));
        assert!(!turn(5e3).clearly_beats(Progress { passes: 1, time: Duration::from_micros(20), entry_cost: 0.0 }));
    }

    #[test]
    fn the_interpreter_is_not_charged_for_the_callbacks_that_count_its_passes() {
        assert!(turn(5e4).speed_over(turn(5e4)) > 0.95);
        assert!(turn(5e4).speed_over(Progress { entry_cost: 30.0, ..turn(5e4) }) < 0.85);
    }

    #[test]
    fn trials_thin_out_and_pass_over_a_function_with_a_small_share() {
        let trials = |share: u32| {
            let mut schedule = Schedule::new(Duration::ZERO, Duration::ZERO);
            let ages = (1..=10_000).map(Duration::from_millis);
            ages.filter(|&age| schedule.take_turn(age, age * share / 100)).count()
        };
        assert_eq!([trials(100), trials(10)], [5, 0]);
    }
}
