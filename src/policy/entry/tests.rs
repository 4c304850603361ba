use super::*;
use crate::policy::options::Options;

const SECOND: Duration = Duration::from_secs(1);
const SMALL: Candidate = Candidate { steps: 40, outer_arrivals: None };

fn eager() -> Tuning {
    Tuning::new(&Options::parse([("eager", "true")]).unwrap(), false)
}

fn start(tuning: &Tuning) -> Situation<'_> {
    let zero = Duration::ZERO;
    Situation {
        tuning,
        now: zero,
        age: zero,
        own_time: zero,
        setbacks: 0,
        doublings: 0,
        is_called_natively: false,
        has_region: false,
        working_set: 150,
    }
}

fn countdown_ended(arrivals: u32) -> Event {
    Event::CountdownEnded { arrivals, is_compiler_busy: false, has_recording_budget: true, can_record: true }
}

/// Plays the driver for a loop whose rounds would each save `saving`, for as long as it is only told to count. Gives the
/// state, the rounds and the visits that took, and the last actions.
fn explore(tuning: &Tuning, saving: f64, search: Search, candidate: Candidate) -> (EntryState, u64, u32, Actions) {
    let mut state = EntryState::new(EntryKind::Loop, Duration::ZERO);
    let (mut arrivals, mut rounds) = (tuning.loop_threshold, 0);
    for visits in 1.. {
        rounds += u64::from(arrivals);
        // The loop is a small part of what the program does.
        let at = Situation { now: Duration::from_micros(100 * rounds), ..start(tuning) };
        assert_eq!(state.handle(countdown_ended(arrivals), &at), actions([Action::Visit]));
        match state.handle(Event::Visited { arrivals, saving, search, candidate }, &at) {
            list if let Action::CountDown { left, .. } = list[0] => arrivals = left,
            list => return (state, rounds, visits, list),
        }
    }
    unreachable!()
}

fn compiled(tuning: &Tuning) -> EntryState {
    let (mut state, ..) = explore(tuning, 50.0, Search::Brief, SMALL);
    state.handle(Event::Installed, &start(tuning));
    state
}

fn review(forgone: f64, curable_exits: u64, lasting_exits: u64) -> Event {
    let counts =
        RegionCounts { runs: curable_exits + lasting_exits, curable_exits, lasting_exits, ..RegionCounts::default() };
    Event::ExitsReviewed { forgone, counts, candidate: SMALL }
}

#[test]
fn a_loop_is_compiled_soon_after_it_has_forgone_its_price_and_after_few_visits() {
    let tuning = Tuning::default();
    let price = cost_model::cost(SMALL.steps, tuning.generator == Generator::Auto).as_nanos() as f64 * tuning.payback;
    for saving in [5.0, 20.0] {
        let (state, rounds, visits, last) = explore(&tuning, saving, Search::Brief, SMALL);
        assert_eq!((state.phase(), last.last()), (Phase::Queued, Some(&Action::Compile)));
        assert!(
            (price..1.1 * price).contains(&(rounds as f64 * saving)) && visits < 25,
            "{rounds} rounds, {visits} visits"
        );
    }
}

#[test]
fn exploring_ends_even_if_every_visit_finds_something() {
    let (state, ..) = explore(&Tuning::default(), 20.0, Search::FoundNewPath, SMALL);
    assert!(state.phase() == Phase::Queued && state.account().forgone < 2e6, "{state:?}");
}

#[test]
fn eager_tuning_compiles_at_the_first_visit_whatever_there_is_to_gain() {
    let inner = Candidate { outer_arrivals: Some(1000), ..SMALL };
    let (_, rounds, visits, last) = explore(&eager(), -100.0, Search::FoundNewPath, inner);
    assert_eq!((rounds, visits, last.last()), (2, 1, Some(&Action::Compile)));
}

#[test]
fn a_loop_with_nothing_to_gain_is_dropped_for_longer_each_time() {
    let tuning = Tuning::default();
    let (mut state, _, _, last) = explore(&tuning, 1.0, Search::Brief, SMALL);
    assert_eq!(last, actions([Action::Detach(Reason::NothingToGain)]));
    let after = |millis| Situation { own_time: Duration::from_millis(millis), ..start(&tuning) };
    assert!(state.handle(Event::Sampled, &after(49)).is_empty());
    assert_eq!(
        state.handle(Event::Sampled, &after(50)),
        actions([count_down(tuning.loop_threshold.div_ceil(tuning.boldness)), Action::AttachLater])
    );
    state.handle(Event::Failed(Reason::NotRecorded), &after(50));
    assert_eq!(state.phase(), Phase::Dropped(Duration::from_millis(250)));
}

#[test]
fn a_short_loop_gives_way_to_its_surroundings_but_not_for_ever() {
    let tuning = Tuning { generator: Generator::Cranelift, payback: 0.5, ..Tuning::default() };
    let inner = Candidate { outer_arrivals: Some(1_000_000), ..SMALL };
    let (mut state, _, _, first) = explore(&tuning, 20.0, Search::Brief, inner);
    assert!(matches!(first[0], Action::PassOn(forgone) if forgone > 1e6) && state.phase() == Phase::Exploring);
    let at = Situation { now: 1000 * SECOND, ..start(&tuning) };
    let again = Event::Visited { arrivals: 60_000, saving: 20.0, search: Search::Brief, candidate: inner };
    let mut turns = std::iter::repeat_with(|| state.handle(again, &at));
    assert_eq!(turns.position(|list| list.contains(&Action::Compile)), Some(1));

    let (_, _, _, long) = explore(&tuning, 20.0, Search::Brief, Candidate { outer_arrivals: Some(1), ..SMALL });
    assert!(long.contains(&Action::Compile));
}

#[test]
fn only_a_slow_trickle_that_is_seen_twice_is_too_rare() {
    let tuning = Tuning::default();
    let at = |seconds| Situation { age: seconds * SECOND, ..start(&tuning) };
    let mut state = EntryState::new(EntryKind::Function, Duration::ZERO);
    assert_eq!(state.handle(countdown_ended(12_000), &at(2)), actions([Action::Visit]));
    assert_eq!(state.handle(countdown_ended(12_000), &at(62)), actions([count_down(3001)]));
    assert_eq!(state.clone().handle(countdown_ended(3001), &at(62)), actions([Action::Visit]));
    assert_eq!(state.handle(countdown_ended(3001), &at(82)), actions([Action::Detach(Reason::TooRare)]));
    assert!(state.handle(Event::CalledNatively, &at(82)).contains(&Action::AttachLater));
}

#[test]
fn what_is_too_rare_only_for_a_young_program_is_counted_until_that_is_older() {
    let tuning = Tuning::default();
    let mut state = EntryState::new(EntryKind::Function, Duration::ZERO);
    let is_visited = |&age: &u32| {
        let list = state.handle(countdown_ended(2000), &Situation { age: age * SECOND, ..start(&tuning) });
        assert!(list == actions([Action::Visit]) || list[0] == count_down(2000), "{list:?}");
        list == actions([Action::Visit])
    };
    assert_eq!((1..10).map(|turn| 4 * turn).find(is_visited), Some(12));
}

#[test]
fn a_small_function_is_not_worth_entering_in_a_large_program() {
    let tuning = Tuning::default();
    let last_action = |working_set| {
        let at = Situation { working_set, ..start(&tuning) };
        let mut state = EntryState::new(EntryKind::Function, Duration::ZERO);
        let visit = Event::Visited { arrivals: 100_000, saving: 30.0, search: Search::Brief, candidate: SMALL };
        (0..10).map(|_| state.handle(visit, &at)[0]).find(|action| !matches!(action, Action::CountDown { .. }))
    };
    assert!(matches!(last_action(20), Some(Action::Invest(_))));
    assert_eq!(last_action(1000), Some(Action::Detach(Reason::NothingToGain)));
}

#[test]
fn a_function_that_takes_much_of_the_time_does_not_wait_for_its_threshold() {
    let tuning = Tuning::default();
    let is_visited = |own_time| {
        let mut state = EntryState::new(EntryKind::Loop, Duration::ZERO);
        let arrivals = state.start_counting(&tuning, 0);
        let at = Situation { age: SECOND / 50, own_time, ..start(&tuning) };
        state.handle(countdown_ended(arrivals), &at) == actions([Action::Visit])
    };
    assert!(is_visited(SECOND / 100) && !is_visited(SECOND / 1000));
}

#[test]
fn a_visit_that_the_budget_refuses_is_put_off_without_losing_the_count() {
    let refused = Event::CountdownEnded {
        arrivals: 5000,
        is_compiler_busy: false,
        has_recording_budget: false,
        can_record: true,
    };
    let first = |tuning| EntryState::new(EntryKind::Loop, Duration::ZERO).handle(refused, &start(&tuning))[0];
    assert_eq!(first(Tuning::default()), Action::CountDown { left: 5000, counted: 5000 });
    assert_eq!(first(eager()), Action::Visit);
}

#[test]
fn each_invalidation_doubles_the_threshold_without_overflowing() {
    let tuning = Tuning::default();
    for (setbacks, threshold) in [(3, 8 * tuning.loop_threshold), (1000, u32::MAX)] {
        let list =
            compiled(&tuning).handle(Event::Invalidated(Reason::Evicted), &Situation { setbacks, ..start(&tuning) });
        assert_eq!(
            list,
            actions([Action::DiscardRegion(Reason::Evicted), count_down(threshold.div_ceil(tuning.boldness))])
        );
    }
}

#[test]
fn a_region_grows_once_its_exits_have_paid_for_that_and_only_so_often() {
    let tuning = Tuning::default();
    let (mut state, at) = (compiled(&tuning), Situation { has_region: true, ..start(&tuning) });
    assert!(state.handle(review(1e3, 400, 0), &at).is_empty());
    let mut grows = || {
        state.handle(review(1e7, 1000, 0), &at).contains(&Action::Compile)
            && state.handle(Event::Installed, &at).is_empty()
    };
    assert_eq!((0..100).filter(|_| grows()).count() as u32, MAX_VERSIONS - 1);
}

#[test]
fn exits_to_the_loop_around_are_passed_on_early_if_the_code_is_short() {
    let tuning = Tuning { payback: 0.5, ..Tuning::default() };
    let at = Situation { has_region: true, ..start(&tuning) };
    let after = |code_bytes, outer_arrivals| {
        let counts = RegionCounts { code_bytes, runs: 2000, curable_exits: 2000, ..RegionCounts::default() };
        let candidate = Candidate { outer_arrivals, ..SMALL };
        compiled(&tuning).handle(Event::ExitsReviewed { forgone: 1e3, counts, candidate }, &at)
    };
    assert_eq!(after(3000, Some(2000)), actions([Action::PassOn(1e3)]));
    assert!(after(3000, Some(10)).is_empty() && after(3000, None).is_empty() && after(9000, Some(2000)).is_empty());
}

#[test]
fn a_region_that_always_leaves_is_dropped_but_not_in_eager_tuning() {
    let verdict =
        |tuning| compiled(&tuning).handle(review(0.0, 0, 100_000), &Situation { has_region: true, ..start(&tuning) });
    assert_eq!(verdict(Tuning::default()), actions([Action::Detach(Reason::DoesNotPay)]));
    assert!(verdict(eager()).is_empty());
}

#[test]
fn a_failure_leaves_the_region_that_there_is() {
    let tuning = Tuning::default();
    let mut state = compiled(&tuning);
    assert!(state.clone().handle(Event::Declined, &start(&tuning)).contains(&Action::Detach(Reason::TooComplex)));
    assert!(state.handle(Event::Declined, &Situation { has_region: true, ..start(&tuning) }).is_empty());
    assert_eq!(state.phase(), Phase::Final);
}

#[test]
fn only_a_dominant_region_goes_on_from_the_single_pass_to_cranelift() {
    let tuning = Tuning { generator: Generator::Auto, ..Tuning::default() };
    let (mut state, at) = (compiled(&tuning), start(&tuning));
    assert!(state.uses_single_pass(&tuning));
    assert_eq!(state.handle(Event::Dominant, &at), actions([Action::Compile]));
    assert!(!state.uses_single_pass(&tuning));
    state.handle(Event::Installed, &at);
    assert!(state.handle(Event::Dominant, &at).is_empty() && !state.uses_single_pass(&tuning));

    assert!(cost_model::deserves_cranelift(SMALL.steps, 0, SECOND, 2 * SECOND));
    assert!(!cost_model::deserves_cranelift(SMALL.steps, SMALL.steps / 5, SECOND, 2 * SECOND));
    assert!(!cost_model::deserves_cranelift(SMALL.steps, 0, SECOND, 10 * SECOND));
    assert!(!cost_model::deserves_cranelift(SMALL.steps, 0, SECOND / 1000, SECOND / 1000));
}

#[test]
fn tight_code_gets_cranelift_sooner() {
    let deserves =
        |foreign_steps| cost_model::deserves_cranelift(SMALL.steps, foreign_steps, SECOND / 200, SECOND / 200);
    assert!(deserves(0) && !deserves(1));

    let (state, auto) = (EntryState::new(EntryKind::Loop, Duration::ZERO), Generator::Auto);
    let chooses =
        |is_tight_nest, generator, tuning| state.chooses_single_pass(is_tight_nest, &Tuning { generator, ..tuning });
    assert!(!chooses(true, auto, Tuning::default()) && chooses(false, auto, Tuning::default()));
    assert!(chooses(true, Generator::SinglePass, Tuning::default()) && chooses(true, auto, eager()));
}

#[test]
fn a_chosen_generator_is_kept_and_eager_mode_takes_both_in_turn() {
    let chosen = Tuning { generator: Generator::SinglePass, ..Tuning::default() };
    let mut state = compiled(&chosen);
    assert!(state.handle(Event::Dominant, &start(&chosen)).is_empty() && state.uses_single_pass(&chosen));

    let eager = Tuning { generator: Generator::Auto, ..eager() };
    let mut state = EntryState::new(EntryKind::Loop, Duration::ZERO);
    for expected in [true, false, true] {
        assert_eq!(state.uses_single_pass(&eager), expected);
        state.handle(Event::Installed, &start(&eager));
    }
}

/// The arrivals at a function until the policy does more than count, if it is armed at this age and reached at this rate.
fn arrivals_counted(working_set: usize, age: Duration, per_second: u32) -> (u32, Action) {
    let (tuning, mut state) = (Tuning::default(), EntryState::new(EntryKind::Function, age));
    let mut arrivals = state.start_counting(&tuning, 0);
    loop {
        let at = Situation { age: age + SECOND * arrivals / per_second, working_set, ..start(&tuning) };
        match state.handle(countdown_ended(arrivals), &at)[0] {
            Action::CountDown { left, counted } if counted > 0 => arrivals = left + counted,
            other => return (arrivals, other),
        }
    }
}

#[test]
fn the_threshold_is_lower_for_hot_code_and_in_a_small_or_old_program() {
    let Tuning { call_threshold, boldness, .. } = Tuning::default();
    assert_eq!(arrivals_counted(1000, Duration::ZERO, 50_000), (call_threshold, Action::Visit));
    assert_eq!(arrivals_counted(10, Duration::ZERO, 50_000), (6 * call_threshold / boldness, Action::Visit));
    assert_eq!(arrivals_counted(1000, Duration::ZERO, 5_000_000), (2 * call_threshold / boldness, Action::Visit));
    assert_eq!(arrivals_counted(1000, 60 * SECOND, 1000), (call_threshold / boldness, Action::Visit));
    // It is counted a little longer, in case it has only just become hot.
    assert!(matches!(arrivals_counted(1000, Duration::ZERO, 200), (750, Action::CountDown { .. })));
}

#[test]
fn an_old_program_pays_less_for_a_region() {
    let tuning = Tuning::default();
    let price = |age| EntryState::new(EntryKind::Loop, age).price(SMALL.steps, &Situation { age, ..start(&tuning) });
    assert_eq!([price(SECOND), 2.0 * price(3 * SECOND), 16.0 * price(60 * SECOND)], [price(Duration::ZERO); 3]);
}

#[test]
fn a_small_program_pays_less_for_a_region_unless_it_keeps_losing_its_bets() {
    let tuning = Tuning::default();
    let price = |working_set, doublings| {
        let at = Situation { working_set, doublings, ..start(&tuning) };
        EntryState::new(EntryKind::Loop, Duration::ZERO).price(SMALL.steps, &at).round()
    };
    assert_eq!([3.0 * price(10, 0), price(10, 1)], [price(1000, 0); 2]);
}
