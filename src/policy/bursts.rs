//! Counting arrivals only part of the time, as in bursty tracing.
//!
//! Counting slows the interpreter, and most entry points take long to fall due or never do. So for most samples they are
//! detached, and in the bursts between, each arrival counts for several. An entry point is counted in full while it is new,
//! dominates the samples, or has much to gain.

/// The samples from one review of the entry points to the next. A burst lasts for the one sample before a review.
const REVIEW_PERIOD: u32 = 8;
/// In a small program there is a burst before each review. A large one finds its sites out of the cache, where an arrival
/// costs as much as a call. So for every so many entry points that are busy, one more review goes without a burst, ...
const BUSY_PER_SKIPPED_BURST: usize = 24;
/// ... up to this many.
const MOST_SKIPPED_BURSTS: usize = 2;
/// An entry point that is reached less often than this from one burst to the next costs less than detaching it would.
const BUSY: u32 = 8;
/// One that is not busy is looked at only once in so many reviews. A large program has thousands.
const IDLE_REVIEWS: u32 = 8;
/// Programs work in phases, so a busy entry point is expected to be busy again for this many bursts.
const MEMORY: u8 = 8;

/// What happens at a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    BurstBegins,
    /// It ends any burst.
    Review {
        includes_idle: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub samples: u64,
    /// The samples from the last burst to the next, which is how many arrivals each one in that stands for.
    pub cycle: u32,
    next_burst: u64,
}

impl Default for Schedule {
    fn default() -> Schedule {
        Schedule { samples: 0, cycle: REVIEW_PERIOD, next_burst: 0 }
    }
}

impl Schedule {
    /// Call this for each sample, with the number of entry points that are busy.
    pub fn advance(&mut self, busy: usize) -> Option<Turn> {
        self.samples += 1;
        let (reviews, ends_burst) = (self.samples / u64::from(REVIEW_PERIOD), self.samples == self.next_burst + 1);
        if ends_burst {
            self.cycle = REVIEW_PERIOD * (1 + (busy / BUSY_PER_SKIPPED_BURST).min(MOST_SKIPPED_BURSTS) as u32);
            self.next_burst += u64::from(self.cycle);
        }
        if self.samples % u64::from(REVIEW_PERIOD) == 1 {
            Some(Turn::Review { includes_idle: reviews.is_multiple_of(IDLE_REVIEWS.into()) })
        } else {
            (self.samples == self.next_burst).then_some(Turn::BurstBegins)
        }
    }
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
    pub fn begin(&mut self, sample: u64, countdown: u32) {
        (self.since, self.countdown) = (sample, countdown);
    }

    pub fn count_in_full_until(&mut self, sample: u64) {
        self.full_until = self.full_until.max(sample);
    }

    /// At a review, for one that is attached: whether it is detached until the next burst.
    pub fn pauses(&mut self, schedule: &Schedule, countdown: u32) -> bool {
        let samples =
            (schedule.samples - std::mem::replace(&mut self.since, schedule.samples)).max(REVIEW_PERIOD.into());
        let arrivals = std::mem::replace(&mut self.countdown, countdown).abs_diff(countdown);
        let is_busy = u64::from(arrivals) * u64::from(schedule.cycle) >= u64::from(BUSY) * samples;
        self.busy_cycles_left = if is_busy { MEMORY } else { self.busy_cycles_left.saturating_sub(1) };
        self.full_until <= schedule.samples && !self.is_idle()
    }

    /// The same between reviews, for one that has turned out to be busy.
    pub fn pauses_at_once(&mut self, schedule: &Schedule, countdown: u32) -> bool {
        let pauses = self.is_idle() && self.full_until <= schedule.samples;
        if pauses {
            self.begin(schedule.samples, countdown);
            self.busy_cycles_left = MEMORY;
        }
        pauses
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
        let pauses = |full_until, arrivals: fn(u64) -> u32| {
            let (mut schedule, mut counting, mut countdown) = (Schedule::default(), Counting::default(), 1_000_000);
            counting.begin(0, countdown);
            counting.count_in_full_until(full_until);
            let is_paused = |_: &u32| {
                matches!(schedule.advance(1), Some(Turn::Review { .. })) && {
                    countdown -= arrivals(schedule.samples);
                    counting.pauses(&schedule, countdown)
                }
            };
            (0..160).filter(is_paused).count()
        };
        assert_eq!([pauses(0, |_| 1000), pauses(80, |_| 1000), pauses(0, |_| 4)], [20, 10, 0]);
        assert_eq!(pauses(0, |sample| if sample == 1 { 1000 } else { 0 }), usize::from(MEMORY));
    }

    #[test]
    fn an_idle_entry_point_that_turns_out_busy_is_paused_once() {
        let (schedule, mut counting) = (Schedule::default(), Counting::default());
        let mut in_full = counting;
        in_full.count_in_full_until(1);
        assert!(!in_full.pauses_at_once(&schedule, 100));
        assert!(counting.pauses_at_once(&schedule, 100) && !counting.is_idle());
        assert!(!counting.pauses_at_once(&schedule, 100));
    }

    #[test]
    fn bursts_grow_rarer_with_the_number_of_busy_entry_points_and_still_stand_for_all_the_time() {
        for (busy, cycle) in [(0, 8), (BUSY_PER_SKIPPED_BURST, 16), (10_000, 24)] {
            let (mut schedule, mut weights, mut is_in_burst) = (Schedule::default(), Vec::new(), true);
            for _ in 0..640 {
                let turn = schedule.advance(busy);
                assert!(!is_in_burst || matches!(turn, Some(Turn::Review { .. })));
                is_in_burst = turn == Some(Turn::BurstBegins);
                weights.extend(is_in_burst.then_some(schedule.cycle));
            }
            assert_eq!(weights, vec![cycle; 640 / cycle as usize]);
        }
    }
}
