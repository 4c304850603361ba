//! Each test breaks one thing in a sound region, and names the complaint.

use super::{references, structure};
use crate::compiler::ir::*;
use crate::compiler::trace::{Link, StepId, Trace, text};
use crate::uops::{Field, Helper, Op, Ty};

const LOOP: BlockId = BlockId(1);
const DONE: BlockId = BlockId(2);
const EXIT: ExitId = ExitId(0);
const SNAPSHOT: SnapshotId = SnapshotId(0);

/// ```text
/// b0:  first = box_int 7; jump b1(first)
/// b1(item):  valid = is_valid; guard valid else e0; decref item; next = box_int 7
///            if valid then b1(next) else b2
/// b2:  return next
/// ```
struct Sample {
    region: Region,
    trace: Trace,
    frame: Value,
    first: Value,
    item: Value,
    valid: Value,
    next: Value,
}

fn inst(kind: Kind, args: &[Value], result: Option<Value>) -> Inst {
    Inst { result, ..Inst::new(kind, args, Origin { step: StepId(0), uop: 0 }) }
}

fn sample() -> Sample {
    let trace = text::parse("uoplift-trace 1\nconst $f = code \"f\" locals 2\nin $f\n- _NOP\n").unwrap();
    let mut region = Region { counted: true, ..Region::default() };
    let [entry, ..] = [(); 3].map(|()| region.add_block());
    let [first, item, next] = [(); 3].map(|()| region.add_value(Ty::Object, Def::Computed, false));
    let valid = region.add_value(Ty::Bool, Def::Computed, false);
    let (frame, seven) = (region.fixed(Ty::Int, Def::Frame), region.int(7));
    let slots = vec![SlotSource::Original, SlotSource::Original, SlotSource::Write(item)];
    let root = FrameSnapshot {
        code: trace.steps()[0].code,
        pointer: Some(frame),
        in_generator: false,
        offset: 0,
        resume: 0,
        slots,
    };
    let snapshot = region.add_snapshot(Snapshot { frames: vec![root], ..Snapshot::default() });
    let kind = ExitKind::Unrecorded(Link::Retry);
    region.add_exit(Exit { kind, step: StepId(0), snapshot, dying: vec![], owned: vec![item] });
    let to_loop = |value| Edge { target: LOOP, args: [value].as_slice().into() };
    region[entry].insts = vec![inst(Kind::Box(Number::Int), &[seven], Some(first))];
    region[entry].end = Terminator::Jump(to_loop(first));
    region[LOOP].params = vec![item];
    region[LOOP].insts = vec![
        inst(Kind::IsValid, &[], Some(valid)),
        Inst { exit: Some(EXIT), ..inst(Kind::Guard(true), &[valid], None) },
        inst(Kind::Decref(Release::Quiet), &[item], None),
        inst(Kind::Box(Number::Int), &[seven], Some(next)),
    ];
    region[LOOP].end = Terminator::Branch(valid, [to_loop(next), Edge::to(DONE)]);
    region[DONE].end = Terminator::Return(next);
    Sample { region, trace, frame, first, item, valid, next }
}

impl Sample {
    fn slots(&mut self) -> &mut Vec<SlotSource> {
        &mut self.region[SNAPSHOT].frames[0].slots
    }

    fn append(&mut self, block: BlockId, kind: Kind, args: &[Value]) {
        self.region[block].insts.push(inst(kind, args, None));
    }
}

fn verdict(change: impl FnOnce(&mut Sample)) -> Result<(), String> {
    let mut sample = sample();
    change(&mut sample);
    structure(&sample.region, &sample.trace)?;
    references(&sample.region, &sample.trace)
}

#[track_caller]
fn rejects(complaint: &str, change: impl FnOnce(&mut Sample)) {
    let problem = verdict(change).expect_err(complaint);
    assert!(problem.contains(complaint), "`{problem}` does not mention `{complaint}`");
}

#[test]
fn the_sample_is_sound_and_prints() {
    assert_eq!(verdict(|_| {}), Ok(()));
    let sample = sample();
    let text = print::region(&sample.region, &sample.trace);
    assert!(text.contains("if v3 then b1(v2) else b2"), "{text}");
    assert!(text.contains("e0: guard_failed at s0, f@0 in frame [_ | _, v1 | ]; owns v1"), "{text}");
}

#[test]
fn definitions_come_once_and_first() {
    rejects("defined twice", |s| s.region[LOOP].insts[3].result = Some(s.first));
    rejects("never defined", |s| drop(s.region[LOOP].insts.remove(0)));
    rejects("does not dominate", |s| s.region[LOOP].insts.swap(0, 1));
    rejects("does not dominate", |s| s.append(BlockId::ENTRY, Kind::Incref, &[s.item]));
    rejects("does not dominate", |s| s.slots()[2] = SlotSource::Write(s.next));
}

#[test]
fn types_match() {
    rejects("argument 0 is Object, not Bool", |s| s.region[LOOP].insts[1].args[0] = s.item);
    rejects("1 arguments where 2 belong", |s| s.append(DONE, Kind::Op(Op::Add), &[s.frame]));
    rejects("the result is", |s| s.region[LOOP].insts[0].kind = Kind::RecursionRemaining);
    rejects("is Bool, not Object", |s| s.region[DONE].end = Terminator::Return(s.valid));
}

#[test]
fn edges_fit_their_targets() {
    rejects("0 arguments for 1 parameters", |s| s.region[LOOP].end.edges_mut()[0].args.clear());
    rejects("is Bool, not Object", |s| s.region[LOOP].end.edges_mut()[0].args[0] = s.valid);
    rejects("not nullable", |s| s.region[LOOP].end.edges_mut()[0].args[0] = s.region.fixed(Ty::Object, Def::Null));
    rejects("b9 does not exist", |s| s.region[DONE].end = Terminator::Jump(Edge::to(BlockId(9))));
    rejects("no terminator", |s| s.region[DONE].end = Terminator::Unreachable);
}

#[test]
fn exits_are_where_they_are_needed() {
    rejects("needs an exit", |s| s.region[LOOP].insts[1].exit = None);
    rejects("needs an exit", |s| s.region[LOOP].insts[2].kind = Kind::Decref(Release::Exit));
    rejects("no call that has two results", |s| s.append(DONE, Kind::SecondResult, &[]));
    rejects("needs an exit", |s| s.append(DONE, Kind::Call(Helper::ForeignTruth), &[s.next]));
    rejects("cannot take its exit", |s| s.region[LOOP].insts[0].exit = Some(EXIT));
}

#[test]
fn snapshots_are_complete() {
    rejects("no frames", |s| s.region[SNAPSHOT].frames.clear());
    rejects("cannot hold a function and 2 locals", |s| s.slots().truncate(2));
    rejects("cannot hold frame", |s| s.slots()[2] = SlotSource::Write(s.frame));
    rejects("does not describe it", |s| {
        s.slots()[2] = SlotSource::Write(s.region.add_value(Ty::Object, Def::Virtual, false));
    });
    rejects("of a virtual frame is not written", |s| {
        let frames = &mut s.region[SNAPSHOT].frames;
        frames.push(FrameSnapshot { pointer: None, ..frames[0].clone() });
    });
    rejects("only snapshots can use it", |s| {
        s.region[DONE].end = Terminator::Return(s.region.add_value(Ty::Object, Def::Virtual, false));
    });
}

#[test]
fn an_omitted_write_back_needs_an_untouched_slot() {
    // These come after the exit, and reach it around the loop.
    rejects("leaves slot 0 as it is", |s| s.append(LOOP, Kind::Shadow(0), &[s.frame, s.next]));
    rejects("leaves slot 0 as it is", |s| s.append(LOOP, Kind::CloseSlot(0, Release::Quiet), &[s.frame, s.frame]));
    rejects("also gives up", |s| s.region[EXIT].dying.push(Dying::Slot { frame: s.frame, index: 0, bits: s.frame }));
    assert_eq!(verdict(|s| s.append(LOOP, Kind::Shadow(1), &[s.frame, s.next])), Ok(()));
    assert_eq!(verdict(|s| s.append(DONE, Kind::Shadow(0), &[s.frame, s.next])), Ok(()));
}

#[test]
fn references_balance_on_paths_and_edges() {
    rejects("old v1 leaks", |s| drop(s.region[LOOP].insts.remove(2)));
    rejects("no reference to v1", |s| s.append(LOOP, Kind::Decref(Release::Quiet), &[s.item]));
    rejects("no reference to v2", |s| s.append(DONE, Kind::Decref(Release::Quiet), &[s.next]));
    rejects("the return leaks [v2]", |s| s.append(DONE, Kind::Incref, &[s.next]));
    rejects("another brings", |s| s.append(LOOP, Kind::Incref, &[s.first]));
    rejects("but [v0] is held", |s| s.region[s.item].borrowed = true);
    rejects("has no drops", |s| s.append(DONE, Kind::Drop(Release::Quiet), &[s.next]));
}

#[test]
fn exits_give_up_exactly_what_is_held() {
    rejects("gives up [], but [v1] is held", |s| s.region[EXIT].owned.clear());
    rejects("gives up [v1, v1]", |s| s.region[EXIT].owned.push(s.item));
    rejects("gives up [v1], but [] is held", |s| {
        s.region[LOOP].insts[2] = Inst { exit: Some(EXIT), ..inst(Kind::Decref(Release::Exit), &[s.item], None) };
    });
}

#[test]
fn a_stolen_argument_is_consumed_unless_lent() {
    let call = |lent: u32| {
        move |s: &mut Sample| {
            let null = s.region.fixed(Ty::Object, Def::Null);
            let call = inst(Kind::CallInFrame, &[null, s.item, null], Some(s.next));
            s.region[LOOP].insts[3] = Inst { exit: Some(EXIT), lent, ..call };
            s.region[LOOP].insts.swap(2, 3);
        }
    };
    assert_eq!(verdict(call(0b10)), Ok(()));
    rejects("but [] is held", call(0));
}

impl Sample {
    /// Replaces the way out of the loop with these instructions, which may use the result of an earlier one by its
    /// position. `next` is owned there, and is returned.
    fn finish_with(&mut self, steps: &[(Kind, &[Operand])]) {
        let mut results = Vec::new();
        for &(kind, operands) in steps {
            let args: Vec<_> = (operands.iter())
                .map(|operand| match *operand {
                    Next => self.next,
                    Frame => self.frame,
                    Null => self.region.fixed(Ty::Object, Def::Null),
                    Int(value) => self.region.int(value),
                    Made(position) => results[position],
                })
                .collect();
            let ty = match kind {
                Kind::Load(_) | Kind::LoadSlot(_) | Kind::Call(Helper::AppendText) => Some(Ty::Object),
                Kind::Store(_) if args.len() > 4 => Some(Ty::Object),
                Kind::Call(Helper::ForeignTruth) => Some(Ty::Int),
                _ => None,
            };
            let result = ty.map(|ty| self.region.add_value(ty, Def::Computed, true));
            results.push(result.unwrap_or(self.frame));
            self.region[DONE].insts.push(inst(kind, &args, result));
        }
    }
}

enum Operand {
    Next,
    Frame,
    Null,
    Int(i64),
    Made(usize),
}

use Operand::{Frame, Int, Made, Next, Null};

const QUIET: Kind = Kind::Decref(Release::Quiet);
const FOREIGN: Kind = Kind::Call(Helper::ForeignTruth);
const LOAD_ITEM: (Kind, &[Operand]) = (Kind::Load(Field::ListItem), &[Next, Next, Int(0)]);
const LOOK_AT_FIRST: (Kind, &[Operand]) = (Kind::Address, &[Made(0)]);

#[test]
fn a_borrowed_value_must_outlive_whatever_could_free_it() {
    let store: [(Kind, &[Operand]); 2] =
        [(Kind::Store(Field::ListItem), &[Next, Next, Int(0), Null, Made(0)]), (QUIET, &[Made(1)])];
    let after =
        |threat: &[(Kind, &[Operand])]| verdict(|s| s.finish_with(&[&[LOAD_ITEM], threat, &[LOOK_AT_FIRST]].concat()));
    assert_eq!(after(&[]), Ok(()));
    assert_eq!(after(&[(Kind::CloseSlot(1, Release::Quiet), &[Frame, Frame])]), Ok(()));
    for threat in [&store[..], &[(FOREIGN, &[Next])]] {
        assert!(after(threat).unwrap_err().contains("may have been freed"));
    }
    let secured = [LOAD_ITEM, (Kind::Incref, &[Made(0)]), (FOREIGN, &[Next]), LOOK_AT_FIRST, (QUIET, &[Made(0)])];
    assert_eq!(verdict(|s| s.finish_with(&secured)), Ok(()));

    let load_slot: (Kind, &[Operand]) = (Kind::LoadSlot(0), &[Frame]);
    let after_closing = |slot| {
        verdict(|s| {
            s.finish_with(&[load_slot, (Kind::CloseSlot(slot, Release::Quiet), &[Frame, Frame]), LOOK_AT_FIRST])
        })
    };
    assert_eq!(after_closing(1), Ok(()));
    assert!(after_closing(0).unwrap_err().contains("may have been freed"));
}

#[test]
fn a_part_dies_with_its_holder_and_an_argument_must_last_through_the_call() {
    rejects("may have been freed", |s| s.finish_with(&[LOAD_ITEM, (FOREIGN, &[Made(0)])]));
    rejects("may have been freed", |s| {
        let part = s.region.add_value(Ty::Object, Def::Computed, false);
        let load = inst(Kind::Load(Field::TupleItem), &[s.item, s.item, s.region.int(0)], Some(part));
        s.region[LOOP].insts.insert(2, load);
        s.append(DONE, Kind::Address, &[part]);
    });
}

#[test]
fn foreign_code_finds_the_counts_of_the_frames() {
    let call = |strong: u32, listed: &'static [Operand]| {
        move |s: &mut Sample| s.finish_with(&[(Kind::Holds(strong), listed), (FOREIGN, &[Next])])
    };
    assert_eq!(verdict(call(1, &[Next])), Ok(()));
    rejects("has 1 references where the frames have 2", call(2, &[Next, Next]));
    rejects("has 1 references where the frames have 0", call(0, &[Next]));
}

#[test]
fn nothing_of_ours_keeps_a_string_from_growing_in_place() {
    let append: [(Kind, &[Operand]); 3] =
        [(Kind::Incref, &[Next]), (Kind::Call(Helper::AppendText), &[Next, Null]), (QUIET, &[Made(1)])];
    rejects("a local still refers to", |s| {
        s.finish_with(&[&append[..], &[(Kind::CloseSlot(0, Release::Quiet), &[Frame, Frame])]].concat());
    });
    let keep: (Kind, &[Operand]) = (Kind::Incref, &[Made(0)]);
    let kept = [LOAD_ITEM, keep, keep, (Kind::Call(Helper::AppendText), &[Made(0), Null]), (QUIET, &[Made(3)])];
    let release: (Kind, &[Operand]) = (QUIET, &[Made(0)]);
    assert_eq!(verdict(|s| s.finish_with(&[&kept[..], &[LOOK_AT_FIRST, release]].concat())), Ok(()));
    rejects("a second reference to", |s| s.finish_with(&[&kept[..], &[release]].concat()));
}
