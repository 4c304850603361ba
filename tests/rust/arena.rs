//! Tasks under the allocator that serves them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use uoplift::arena::{self, Error, Limits, Task};

#[cfg(not(feature = "global-allocator"))]
#[global_allocator]
static ALLOCATOR: arena::Allocator<std::alloc::System> = arena::Allocator(std::alloc::System);

fn run<T: Clone>(work: impl Fn() -> T) -> Result<T, Error> {
    // SAFETY: each test's work only computes its result.
    unsafe { arena::run(Limits::SMALL, work) }
}

fn words(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

#[test]
fn a_task_is_abandoned_only_beyond_its_limit() {
    assert_eq!(run(|| words(1_000_000)), Err(Error::Exhausted));
    assert_eq!(run(|| words(10_000)), Ok(words(10_000)));
    assert_eq!(run(|| (0..100).map(|_| words(10_000).len()).sum()), Ok(1_000_000_usize));
}

#[test]
fn a_recursion_that_allocates_is_abandoned_before_it_overflows() {
    fn descend(depth: usize) -> usize {
        drop(std::hint::black_box(Box::new(depth)));
        if depth == 0 { 0 } else { std::hint::black_box(descend(depth - 1)) + 1 }
    }
    assert_eq!(run(|| descend(1 << 30)), Err(Error::Exhausted));
    assert_eq!(run(|| descend(1000)), Ok(1000));
}

#[test]
fn a_paused_task_goes_on_in_another_thread() {
    static PAUSE: AtomicBool = AtomicBool::new(false);
    let work = |done: &AtomicUsize| {
        let word = |number: usize| {
            PAUSE.store(done.fetch_add(1, Relaxed) == 500, Relaxed);
            number.to_string()
        };
        (0..1000).map(word).collect::<Vec<_>>()
    };
    // SAFETY: the work only counts, and computes its result.
    let mut task = unsafe { Task::new(Arc::default(), work, Limits::SMALL) }.unwrap();
    assert!(!task.run(&PAUSE));
    assert_eq!(task.input().load(Relaxed), 501);
    std::thread::scope(|scope| assert!(scope.spawn(|| task.run(&PAUSE)).join().unwrap()));
    assert_eq!(task.finish(), Ok(words(1000)));
}

#[test]
fn a_result_that_shares_a_block_is_refused() {
    assert_eq!(run(|| Arc::new(1)), Err(Error::Escaped));
    let shared = Arc::new(1);
    assert_eq!(run(|| shared.clone()), Ok(Arc::new(1)));
}

#[test]
fn a_panic_reaches_the_caller() {
    let payload = std::panic::catch_unwind(|| run(|| assert!(words(100).is_empty(), "{}", words(3).concat())));
    assert_eq!(payload.unwrap_err().downcast_ref::<String>().unwrap(), "012");
}
