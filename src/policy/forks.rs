//! Whether a `fork` is worth following with a new thread in both processes.
//!
//! That doubles the cost of a fork, and gains nothing in a child that ends at once. So it is paid for out of the time
//! that passes and the time that children use.

use std::time::Duration;

/// About a hundred times what the threads cost.
const PRICE: Duration = Duration::from_millis(80);
/// While no child is seen to end, they are probably workers that have come to stay.
const PRICE_OF_WORKER: Duration = Duration::from_millis(3);
const MAX_CREDIT: Duration = Duration::from_millis(800);

#[derive(Debug)]
pub struct ForkBudget {
    credit: Duration,
    now: Duration,
    children: Duration,
}

impl Default for ForkBudget {
    fn default() -> ForkBudget {
        ForkBudget { credit: MAX_CREDIT, now: Duration::ZERO, children: Duration::ZERO }
    }
}

impl ForkBudget {
    /// The process forks at time `now`, when the children that it has waited for have used this much CPU time.
    pub fn allows_threads(&mut self, now: Duration, children: Duration) -> bool {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.now, now));
        let used = children.saturating_sub(std::mem::replace(&mut self.children, children));
        self.credit = (self.credit + elapsed.max(used)).min(MAX_CREDIT);
        let left = self.credit.checked_sub(if used.is_zero() { PRICE_OF_WORKER } else { PRICE });
        left.inspect(|&left| self.credit = left).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `forks`, a millisecond apart, get threads if each child uses so many milliseconds.
    fn allowed(forks: u32, child: u32) -> usize {
        let (mut budget, step) = (ForkBudget::default(), Duration::from_millis(1));
        (1..=forks).filter(|&count| budget.allows_threads(step * count, step * count * child)).count()
    }

    #[test]
    fn only_a_stream_of_short_children_goes_without() {
        assert!((15..30).contains(&allowed(1000, 1)));
        assert_eq!((allowed(1000, 100), allowed(256, 0)), (1000, 256));
    }
}
