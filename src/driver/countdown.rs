//! Counting the arrivals at an entry point.

use std::cell::Cell;

pub struct Countdown {
    left: Cell<u32>,
    /// How many arrivals each one counts for.
    weight: Cell<u32>,
    /// How many its end stands for.
    interval: Cell<u32>,
}

impl Countdown {
    pub fn new(arrivals: u32) -> Countdown {
        Countdown { left: Cell::new(arrivals), weight: Cell::new(1), interval: Cell::new(arrivals) }
    }

    /// Counts an arrival, and says whether that ends the countdown.
    #[inline(always)]
    pub fn tick(&self) -> bool {
        self.left.update(|left| left.saturating_sub(self.weight.get()));
        self.left.get() == 0
    }

    /// The end is to stand for `counted` earlier arrivals too.
    pub fn restart(&self, left: u32, counted: u32) {
        self.left.set(left);
        self.interval.set(left.saturating_add(counted));
    }

    pub fn left(&self) -> u32 {
        self.left.get()
    }

    pub fn interval(&self) -> u32 {
        self.interval.get()
    }

    pub fn counted(&self) -> u32 {
        self.interval.get().saturating_sub(self.left.get())
    }

    pub fn set_weight(&self, weight: u32) {
        self.weight.set(weight);
    }
}
