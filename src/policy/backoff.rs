//! Backing off from a program whose hot code does not stay hot.
//!
//! Each compilation is a bet that what has been hot will go on running, and [`super::cost_model`] bounds what one bet can
//! lose. A program that keeps making short-lived functions would lose every one. So the bets are checked afterwards,
//! and while most of them are lost, all code has to be hot for longer before it is recorded.

use std::collections::VecDeque;
use std::time::Duration;

/// A bet is checked between these two numbers of samples after it was made.
const FIRST_LOOK: u64 = 8;
const LAST_LOOK: u64 = 24;
/// Code that has run for this many times the cost of compiling it has paid, whatever it does next.
const PAYING_TIME: u32 = 4;
/// Lost bets for each doubling of the thresholds, and the lost ones that a bet which is won makes up for.
const LOSSES_PER_DOUBLING: u32 = 4;
const WORTH_OF_A_WIN: u32 = 2;
/// A loss is forgotten after this many samples, since no evidence comes in while nothing is compiled.
const SAMPLES_PER_LOSS: u64 = 128;

/// What compiled code has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    pub runs: u64,
    /// For which samples have found its function on the stack.
    pub time: Duration,
}

struct Bet<T> {
    subject: T,
    made_at: u64,
    /// The function's time at which it has paid.
    paid_by: Duration,
    first_look: Option<Activity>,
}

pub struct Backoff<T> {
    bets: VecDeque<Bet<T>>,
    samples: u64,
    losses: u32,
    most_doublings: u32,
}

impl<T> Backoff<T> {
    pub fn new(most_doublings: u32) -> Backoff<T> {
        Backoff { bets: VecDeque::new(), samples: 0, losses: 0, most_doublings }
    }

    /// How often the thresholds of new code are to be doubled.
    pub fn doublings(&self) -> u32 {
        self.losses / LOSSES_PER_DOUBLING
    }

    /// `subject` is about to be compiled at this `cost`, when its function has run for `time`.
    pub fn note_bet(&mut self, subject: T, time: Duration, cost: Duration) {
        if self.most_doublings == 0 {
            return;
        }
        self.bets.push_back(Bet {
            subject,
            made_at: self.samples,
            paid_by: time + cost * PAYING_TIME,
            first_look: None,
        });
    }

    /// Call this for each sample. `activity_of` gives `None` for code that is gone.
    pub fn advance(&mut self, activity_of: impl Fn(&T) -> Option<Activity>) {
        self.samples += 1;
        self.losses = self.losses.saturating_sub(self.samples.is_multiple_of(SAMPLES_PER_LOSS).into());
        for bet in self.bets.iter_mut().filter(|bet| bet.made_at + FIRST_LOOK == self.samples) {
            bet.first_look = activity_of(&bet.subject);
        }
        while let Some(bet) = self.bets.pop_front_if(|bet| bet.made_at + LAST_LOOK <= self.samples) {
            let last_seen = activity_of(&bet.subject).or(bet.first_look);
            let is_won = last_seen != bet.first_look || last_seen.is_some_and(|activity| activity.time >= bet.paid_by);
            self.losses = match is_won {
                true => self.losses.saturating_sub(WORTH_OF_A_WIN),
                false => (self.losses + 1).min(self.most_doublings * LOSSES_PER_DOUBLING + WORTH_OF_A_WIN),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes a bet at each of 100 samples, on code that then runs for as many samples as `lifetime` says.
    fn after_bets(lifetime: impl Fn(u64) -> u64) -> Backoff<u64> {
        let mut backoff = Backoff::new(4);
        for now in 0..100 {
            backoff.note_bet(now, Duration::ZERO, Duration::from_millis(1));
            backoff.advance(|&made| {
                Some(Activity { runs: 1, time: Duration::from_millis((now - made).min(lifetime(made))) })
            });
        }
        backoff
    }

    #[test]
    fn only_a_program_that_loses_most_of_its_bets_has_its_thresholds_raised() {
        assert_eq!(after_bets(|_| 1).doublings(), 4);
        assert_eq!(after_bets(|_| 5).doublings(), 0);
        assert_eq!(after_bets(|made| if made % 2 == 0 { 1 } else { 1000 }).doublings(), 0);
    }

    #[test]
    fn backoff_wears_off() {
        let mut backoff = after_bets(|_| 1);
        (0..20 * SAMPLES_PER_LOSS).for_each(|_| backoff.advance(|_| None));
        assert_eq!(backoff.doublings(), 0);
    }
}
