//! When a process saves what it has to tell of itself.
//!
//! A signal can end a process at any moment, and a handler for it would change what the program sees. So the process
//! saves as it goes, and spends only a small share of its time on that.

use std::time::Duration;

/// Counts are saved this often, if that is cheap enough.
const PERIOD: Duration = Duration::from_millis(50);
const SHARE: f64 = 0.02;
const MAX_CREDIT: f64 = 0.01;
/// A program may send signals in a loop, so even those checkpoints have a limit.
const MAX_DEBT: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Routine,
    /// The process may be about to end, or to have no more routine checkpoints.
    Urgent,
    /// It is ending, or is about to become another program.
    Last,
}

#[derive(Debug)]
pub struct Pace {
    /// In seconds.
    credit: f64,
    now: Duration,
    saved: Duration,
    /// How many of the next checkpoints need not wait for the period.
    early: u32,
}

impl Pace {
    pub fn new(now: Duration) -> Pace {
        Pace { credit: MAX_CREDIT, now, saved: now, early: 0 }
    }

    /// One checkpoint is to tell of the region, and another that it has run.
    pub fn note_new_region(&mut self) {
        self.early = 2;
    }

    pub fn is_due(&mut self, moment: Moment, now: Duration) -> bool {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.now, now));
        self.credit = (self.credit + SHARE * elapsed.as_secs_f64()).min(MAX_CREDIT);
        match moment {
            Moment::Routine => self.credit > 0.0 && (self.early > 0 || now >= self.saved + PERIOD),
            Moment::Urgent => self.credit > -MAX_DEBT,
            Moment::Last => true,
        }
    }

    pub fn note_attempt(&mut self, cost: Duration, has_saved: bool) {
        self.credit -= cost.as_secs_f64();
        if has_saved {
            (self.saved, self.early) = (self.now, self.early.saturating_sub(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The checkpoints among 10,000 chances that are a millisecond apart.
    fn taken(moment: Moment, cost: Duration, has_news: bool) -> usize {
        let mut pace = Pace::new(Duration::ZERO);
        let is_taken = |&time: &u64| {
            has_news.then(|| pace.note_new_region());
            pace.is_due(moment, Duration::from_millis(time)).then(|| pace.note_attempt(cost, true)).is_some()
        };
        (1..=10_000).filter(is_taken).count()
    }

    #[test]
    fn cheap_checkpoints_keep_to_the_period_and_dear_ones_to_their_share() {
        let (cheap, dear) = (Duration::from_micros(10), Duration::from_millis(10));
        assert_eq!([false, true].map(|has_news| taken(Moment::Routine, cheap, has_news)), [200, 10_000]);
        assert!((20..=22).contains(&taken(Moment::Routine, dear, true)));
        assert!((25..=27).contains(&taken(Moment::Urgent, dear, false)));
    }
}
