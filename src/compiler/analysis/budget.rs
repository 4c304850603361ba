//! What the analysis of a trace may cost. It is proportional to the trace's length.
//!
//! The later stages are linear in what the analysis makes, so this bounds them too.

/// The trace is too wide or too tangled to compile in linear time. That is no fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the trace is too complex to compile: {0}")]
pub struct Declined(pub &'static str);

/// Work is counted in words that are read or written.
const WORK_PER_STEP: usize = 12_000;
/// The part of that which the later stages go over again.
const SIZE_PER_STEP: usize = 1_000;
/// A first attempt gets this part of both.
const FIRST_SHARE: usize = 2;
/// It may also pass only this many values to joins. With more, its code would do little else.
const MOVES_PER_STEP: usize = 3;
/// A short trace gets as much as if it had this many more steps.
const SPARE_STEPS: usize = 200;

/// The work of running a step's uops.
pub const STEP: usize = 200;
/// The work of drawing or fitting one node of a shape.
pub const NODE: usize = 16;
/// The size of an instruction without its arguments, or of a virtual object without its parts.
pub const RECORD: usize = 8;

/// The size of a snapshot's slots. Only a very deep stack makes for more than a few hundred, and nothing else bounds
/// that, so those count for more.
pub fn size_of_slots(count: usize) -> usize {
    count + 16 * count.saturating_sub(200)
}

/// One instruction may pop this many values, and an inlined frame may have as many locals. Letting go of them in order
/// compares each with all the others.
pub const MOST_AT_ONCE: usize = 2048;
/// Each loop around a step may double the walks of it.
pub const MOST_NESTED_LOOPS: usize = 64;

#[derive(Debug)]
pub struct Budget {
    steps: usize,
    pub work: usize,
    /// The size of the region so far, with each snapshot counted for every instruction that has it.
    pub size: usize,
    /// How many arguments its edges have.
    pub moves: usize,
    /// There is a cheaper way to compile the trace, should this one prove dear.
    is_first_attempt: bool,
    refusal: Option<Declined>,
}

impl Budget {
    pub fn new(steps: usize, is_first_attempt: bool) -> Budget {
        Budget { steps: steps + SPARE_STEPS, work: 0, size: 0, moves: 0, is_first_attempt, refusal: None }
    }

    /// Begins the second attempt, with the work that the first has left.
    pub fn start_over(&mut self) {
        *self = Budget { size: 0, moves: 0, is_first_attempt: false, refusal: None, ..*self };
    }

    /// Pays for something that becomes part of the region.
    pub fn grow(&mut self, words: usize) {
        self.work += words;
        self.size += words;
    }

    pub fn refuse(&mut self, reason: &'static str) {
        self.refusal.get_or_insert(Declined(reason));
    }

    pub fn check(&self) -> Result<(), Declined> {
        let steps = if self.is_first_attempt { self.steps / FIRST_SHARE } else { self.steps };
        match self.refusal {
            Some(declined) => Err(declined),
            None if self.size > SIZE_PER_STEP * steps => Err(Declined("too many values are live at its exits")),
            None if self.work > WORK_PER_STEP * steps => Err(Declined("its analysis takes too long")),
            None if self.is_first_attempt && self.moves > MOVES_PER_STEP * self.steps => {
                Err(Declined("its joins are wide"))
            }
            None => Ok(()),
        }
    }
}
