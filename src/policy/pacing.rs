//! When a full collection of cyclic garbage may be put off.
//!
//! CPython examines each object at most twice on its way to the oldest generation, and would save little by doing that
//! later. But it examines the whole heap again whenever that has grown by a quarter, and in a program that is building
//! up its data those *full* collections take most of the collector's time and find next to nothing. Only they are paced.
//! So a cycle that dies young, whatever it holds, is freed when the interpreter would free it.

use std::time::Duration;

use crate::os::resources::{MOST_DESCRIPTORS_COUNTED, Usage};

/// Collections find little while less than one in so many of the objects that reach the middle generation is garbage.
const LITTLE: u64 = 10;
/// So many objects of garbage beyond that are put down to chance, ...
const TOLERATED: u64 = 5000;
/// ... or one for so many objects in the heap.
const OBJECTS_PER_TOLERATED: u64 = 64;
/// While a collection waits, the process may grow by half, or by this many bytes if that is more.
const LEAST_GROWTH: u64 = 32 << 20;
/// A collection waits for at most so many newly old objects, and three for each that survived the last one.
const MOST_PROMOTED: u64 = 1_000_000;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// Measuring the process takes tens of microseconds.
const BETWEEN_MEASUREMENTS: Duration = Duration::from_millis(20);
/// Until so many middle collections have followed a full one, the next is too far off to be held back.
const APPROACH: u32 = 3;

/// A hold lapses when so many more objects have become old. Should samples stop, CPython is soon at its own pace.
pub const HOLD_LASTS: u64 = 250_000;

/// The collector's state, as it would be without a hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Heap {
    /// The program has switched the collector off, or has thresholds other than CPython's.
    pub is_tuned: bool,
    /// CPython's next collection would be a full one.
    pub is_due: bool,
    /// Since the last full collection.
    pub middle_collections: u32,
    /// The objects that survived the last full collection.
    pub survivors: u64,
    /// The objects that have become old since.
    pub promoted: u64,
    /// All the objects that the collector tracks.
    pub objects: u64,
    /// The objects that all middle collections so far have examined.
    pub examined: u64,
    /// The garbage that all middle and full collections so far have found.
    pub found: u64,
}

/// What to do until the next sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Leave the collector alone.
    Usual,
    /// Keep it from starting a full collection.
    Hold,
    /// The same, for one that has just become due.
    Postpone,
    /// Have it catch up at once, for this reason.
    Collect(&'static str),
}

#[derive(Clone, Copy, Debug, Default)]
enum Phase {
    #[default]
    NotDue,
    /// Since this time, and until the process has this many resident bytes.
    Waiting { since: Duration, ceiling: u64 },
    /// The collection that is due is not to be held back.
    Released,
}

#[derive(Debug, Default)]
pub struct Pacer {
    phase: Phase,
    middle_collections: u32,
    examined: u64,
    found: u64,
    /// The garbage that was found beyond a little. A quiet past earns no credit against it.
    surplus: u64,
    /// The last measurement, unless it failed.
    usage: Option<Usage>,
    measured_at: Duration,
    /// The lowest of the ceilings so far, in bytes for each object. The allocator keeps much of what a late collection
    /// frees, so a ceiling that followed the resident size alone would rise with every wait.
    density: Option<f64>,
    /// The resident size at which growth last ended a wait.
    peak: u64,
}

impl Pacer {
    pub fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Waiting { .. })
    }

    /// `now` is the program's running time. `measure` is called only when there is something to decide.
    pub fn decide(&mut self, heap: &Heap, now: Duration, measure: impl FnOnce() -> Option<Usage>) -> Pace {
        self.weigh_garbage(heap);
        let has_moved =
            std::mem::replace(&mut self.middle_collections, heap.middle_collections) != heap.middle_collections;
        if !heap.is_due {
            self.phase = Phase::NotDue;
        }
        if heap.is_tuned || heap.middle_collections < APPROACH || matches!(self.phase, Phase::Released) {
            if self.is_waiting() {
                self.phase = Phase::Released;
            }
            return Pace::Usual;
        }
        if self.surplus > TOLERATED.max(heap.objects / OBJECTS_PER_TOLERATED) {
            return self.release(heap, "collections are finding garbage");
        }
        let was_waiting = self.is_waiting();
        if has_moved || heap.is_due && (!was_waiting || now.abs_diff(self.measured_at) >= BETWEEN_MEASUREMENTS) {
            (self.usage, self.measured_at) = (measure(), now);
        }
        let Some(resident) = self.usage.filter(has_room).map(|usage| usage.resident.used) else {
            return self.release(heap, "memory or descriptors are not ample");
        };
        if heap.is_due && !was_waiting {
            self.phase = Phase::Waiting { since: now, ceiling: self.ceiling(heap, resident) };
        }
        match self.phase {
            Phase::Waiting { ceiling, .. } if resident >= ceiling => {
                self.peak = if was_waiting { resident } else { self.peak };
                self.release(heap, "the process has grown")
            }
            Phase::Waiting { .. } if heap.promoted >= MOST_PROMOTED + 3 * heap.survivors => {
                self.release(heap, "many objects have become old")
            }
            Phase::Waiting { since, .. } if now.abs_diff(since) >= LONGEST_WAIT => {
                self.release(heap, "it has waited long")
            }
            Phase::Waiting { .. } if !was_waiting => Pace::Postpone,
            _ => Pace::Hold,
        }
    }

    /// Takes in the collections since the last sample.
    fn weigh_garbage(&mut self, heap: &Heap) {
        let examined = heap.examined.saturating_sub(std::mem::replace(&mut self.examined, heap.examined));
        let found = heap.found.saturating_sub(std::mem::replace(&mut self.found, heap.found));
        self.surplus = (self.surplus + found).saturating_sub(examined / LITTLE);
    }

    fn ceiling(&mut self, heap: &Heap, resident: u64) -> u64 {
        let objects = heap.objects.max(1) as f64;
        let wanted = (resident + (resident / 2).max(LEAST_GROWTH)) as f64 / objects;
        let density = *self.density.insert(self.density.map_or(wanted, |density| density.min(wanted)));
        // If the process has hardly grown since that peak, the late collection has freed much.
        let has_outgrown_peak = resident >= self.peak + self.peak / 16;
        ((density * objects).round() as u64).min(if has_outgrown_peak { u64::MAX } else { self.peak })
    }

    fn release(&mut self, heap: &Heap, reason: &'static str) -> Pace {
        let pace = if self.is_waiting() { Pace::Collect(reason) } else { Pace::Usual };
        if heap.is_due {
            self.phase = Phase::Released;
        }
        pace
    }
}

/// Whether the process is far from its limits, even if all that it has is held by garbage.
fn has_room(usage: &Usage) -> bool {
    [usage.resident, usage.mapped].iter().all(|memory| memory.used < memory.limit / 2)
        && usage.descriptors.used < (usage.descriptors.limit / 16).min(MOST_DESCRIPTORS_COUNTED)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::resources::Share;

    const MB: u64 = 1 << 20;
    /// The objects in one middle collection.
    const BATCH: u64 = 22_000;

    /// A process whose collector keeps CPython's schedule unless it is held back.
    struct Process {
        pacer: Pacer,
        heap: Heap,
        usage: Option<Usage>,
        now: Duration,
        measurements: u32,
    }

    impl Process {
        fn new() -> Process {
            let share = |used, limit| Share { used, limit };
            let (resident, mapped) = (share(100 * MB, 64_000 * MB), share(200 * MB, u64::MAX));
            let usage = Some(Usage { resident, mapped, descriptors: share(3, 1024) });
            Process { pacer: Pacer::default(), heap: Heap::default(), usage, now: Duration::ZERO, measurements: 0 }
        }

        fn waiting() -> Process {
            let mut process = Process::new();
            assert_eq!(process.run_until_due(), Pace::Postpone);
            process
        }

        fn usage(&mut self) -> &mut Usage {
            self.usage.as_mut().unwrap()
        }

        fn sample(&mut self) -> Pace {
            self.now += BETWEEN_MEASUREMENTS;
            self.pacer.decide(&self.heap, self.now, || {
                self.measurements += 1;
                self.usage
            })
        }

        fn collect_middle(&mut self, garbage: u64) -> Pace {
            let heap = &mut self.heap;
            heap.middle_collections += 1;
            heap.examined += BATCH;
            heap.found += garbage;
            heap.promoted += BATCH - garbage;
            heap.objects += BATCH - garbage;
            heap.is_due = heap.middle_collections > 10 && heap.promoted >= heap.survivors / 4;
            self.sample()
        }

        fn collect_fully(&mut self, garbage: u64) -> Pace {
            let (objects, found) = (self.heap.objects - garbage, self.heap.found + garbage);
            self.heap = Heap { survivors: objects, objects, found, examined: self.heap.examined, ..Heap::default() };
            self.sample()
        }

        fn run_until_due(&mut self) -> Pace {
            loop {
                let pace = self.collect_middle(0);
                if self.heap.is_due {
                    return pace;
                }
            }
        }

        /// The resident size, in MB, at which the collection that is waiting runs.
        fn grow_until_collected(&mut self) -> u64 {
            while self.sample() == Pace::Hold {
                self.usage().resident.used += MB;
            }
            self.usage().resident.used / MB
        }
    }

    #[test]
    fn a_hold_begins_ahead_of_the_collection() {
        let mut process = Process::new();
        let paces: Vec<_> = (0..12).map(|_| process.collect_middle(100)).collect();
        assert_eq!(paces, [&[Pace::Usual; 2][..], &[Pace::Hold; 8], &[Pace::Postpone, Pace::Hold]].concat());
    }

    #[test]
    fn a_heap_at_rest_is_not_measured() {
        let mut process = Process::new();
        (0..5).for_each(|_| _ = process.collect_middle(0));
        process.measurements = 0;
        assert!((0..100).all(|_| process.sample() == Pace::Hold));
        assert_eq!(process.measurements, 0);
    }

    #[test]
    fn garbage_ends_a_wait_however_quiet_the_past() {
        let mut process = Process::waiting();
        assert!((0..20).all(|_| process.collect_middle(0) == Pace::Hold));
        assert!(matches!(process.collect_middle(BATCH * 3 / 4), Pace::Collect(_)));
        assert!((0..10).all(|_| process.collect_middle(0) == Pace::Usual));
    }

    #[test]
    fn a_larger_heap_tolerates_more_garbage() {
        let (mut small, mut large) = (Process::waiting(), Process::waiting());
        large.heap.objects = 1_000_000;
        assert!(matches!(small.collect_middle(BATCH / 2), Pace::Collect(_)));
        assert_eq!(large.collect_middle(BATCH / 2), Pace::Hold);
    }

    #[test]
    fn much_garbage_is_remembered_for_about_ten_times_as_many_objects() {
        let mut process = Process::waiting();
        process.collect_fully(200_000);
        let before = process.heap.examined;
        while process.run_until_due() == Pace::Usual {
            process.collect_fully(0);
        }
        assert!((1_600_000..2_500_000).contains(&(process.heap.examined - before)));
    }

    #[test]
    fn the_process_may_grow_by_half() {
        for (resident, ceiling) in [(20, 52), (100, 150), (2000, 3000)] {
            let mut process = Process::new();
            process.usage().resident.used = resident * MB;
            process.run_until_due();
            assert_eq!(process.grow_until_collected(), ceiling);
        }
    }

    #[test]
    fn the_ceiling_rises_only_with_the_objects() {
        let mut process = Process::waiting();
        assert_eq!(process.grow_until_collected(), 150);
        // The objects die by their counts, and the allocator keeps what the garbage held.
        process.heap.objects = 0;
        process.collect_fully(0);
        assert!(matches!(process.run_until_due(), Pace::Collect(_)));
        process.collect_fully(0);
        process.usage().resident.used = 160 * MB;
        assert_eq!(process.run_until_due(), Pace::Postpone);
        assert_eq!(process.grow_until_collected(), 240);
    }

    #[test]
    fn the_ceiling_stays_while_the_process_lives_on_what_a_late_collection_freed() {
        let mut process = Process::waiting();
        assert_eq!(process.grow_until_collected(), 150);
        for _ in 0..3 {
            process.collect_fully(0);
            assert!(matches!(process.run_until_due(), Pace::Collect(_)));
        }
    }

    #[test]
    fn a_wait_ends_even_if_memory_stays_flat() {
        let mut busy = Process::waiting();
        while busy.collect_middle(0) == Pace::Hold {}
        assert!((MOST_PROMOTED..MOST_PROMOTED + BATCH).contains(&busy.heap.promoted));

        let mut idle = Process::waiting();
        let start = idle.now;
        while idle.sample() == Pace::Hold {}
        assert_eq!(idle.now - start, LONGEST_WAIT);
    }

    #[test]
    fn nothing_waits_near_a_limit() {
        let changes: [fn(&mut Process); 5] = [
            |process| process.usage().resident.limit = 200 * MB,
            |process| process.usage().mapped.limit = 400 * MB,
            |process| process.usage().descriptors.used = 64,
            |process| process.usage().descriptors = Share { used: MOST_DESCRIPTORS_COUNTED, limit: 1 << 20 },
            |process| process.usage = None,
        ];
        for change in changes {
            let (mut before, mut meanwhile) = (Process::new(), Process::waiting());
            change(&mut before);
            assert!((0..20).all(|_| before.collect_middle(0) == Pace::Usual));
            change(&mut meanwhile);
            assert!(matches!(meanwhile.sample(), Pace::Collect(_)));
            assert_eq!(meanwhile.sample(), Pace::Usual);
        }
    }

    #[test]
    fn a_tuned_collector_is_neither_held_nor_hurried() {
        let mut process = Process::waiting();
        process.heap.is_tuned = true;
        assert_eq!(process.collect_middle(BATCH), Pace::Usual);
        assert!((0..100).all(|_| process.collect_middle(0) == Pace::Usual));
        // The program puts the thresholds back.
        process.collect_fully(0);
        assert_eq!(process.run_until_due(), Pace::Postpone);
    }
}
