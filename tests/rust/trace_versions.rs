//! A file of each version of the format still says what it said.

use std::collections::{BTreeSet, HashSet};
use std::fs;

use uoplift::compiler::trace::text::{self, MIGRATIONS, TraceFile, VERSION};
use uoplift::compiler::trace::{Catch, Code, ConstId, Content, Link, Operand, Position, StepId, Trace};
use uoplift::reasons::Reason;
use uoplift::uops::{Field, Known, Opcode};

fn version_1() -> TraceFile {
    let parsed = TraceFile::parse(include_str!("../traces/format/version-1.trace"));
    parsed.unwrap_or_else(|error| panic!("version 1 no longer opens; write a migration: {error}"))
}

#[test]
fn version_1_has_its_header_and_constants() {
    let file = version_1();
    let trace = &file.trace;
    assert_eq!((trace.layout().version(), trace.stack_depth(), file.runs), ("3.15.0", 2, Some(5_000_000_000)));
    let constant = |index| &trace.constants()[ConstId::own(index)];
    assert_eq!([&constant(0).content, &constant(1).content], [&Content::Int(i64::MIN), &Content::Float(0.5)]);
    assert!(matches!(constant(2).content, Content::Float(nan) if nan.to_bits() == 0x7ff8_0000_0000_0001));
    assert_eq!((&constant(3).content, constant(3).immortal), (&Content::Text("\n\r\t\0\\\"é".into()), true));
    assert_eq!(constant(4).content, Content::Class { name: "Körper".into(), mutable: true });
    assert_eq!(
        [0, 5, 6].map(|index| constant(index).class),
        [Some(Known::Int.into()), Some(Known::Tuple.into()), None]
    );
    assert_eq!(constant(5).field(Field::TupleSize, 0), Some(Operand::Int(2)));
    assert_eq!(constant(5).field(Field::TupleItem, 1), Some(Operand::Const(ConstId::own(6))));
    let Some(Code { name, file, first_line, locals, frame_size, .. }) = trace.constants().code(ConstId::own(7)) else {
        panic!("$f is no code")
    };
    assert_eq!((name.as_str(), file.as_str(), *first_line, *locals, *frame_size), ("f", "f.py", 30, 2, 25));
}

#[test]
fn version_1_has_its_steps() {
    let file = version_1();
    let [top, add, last, raise, raise_again] = file.trace.steps() else { panic!("there are five steps") };
    assert_eq!(file.source.line("f.py", 31), Some("total += step  # kept as text"));
    assert_eq!((top.link(Link::Next), top.counts[Link::Next as usize]), (Some(StepId(1)), 7));
    assert_eq!(add.position, Position { start: 5, offset: 6, end: 9, line: 31 });
    assert_eq!(add.uops[1].operands[..], [Operand::Int(0), Operand::Int(-1)]);
    let links = [Link::Next, Link::Taken, Link::Retry].map(|link| (add.link(link), add.counts[link as usize]));
    assert_eq!(links, [(Some(StepId(0)), 3), (Some(StepId(2)), 2), (None, 1)]);
    assert_eq!([top.finalizes, add.finalizes], [false, true]);
    assert_eq!(file.exits[&StepId(1)], [("guard_failed".into(), 9), ("a_reason_of_some_release".into(), 1)].into());
    assert_eq!(Vec::from_iter(file.exit_counts()), [(StepId(1), Reason::GuardFailed, 9)]);
    assert_eq!((last.code, last.position.offset, last.successors().count()), (ConstId::own(8), 0, 0));
    assert_eq!((last.uops[0].opcode, last.uops[0].oparg), (Opcode::from_name("_LOAD_FAST_1").unwrap(), 1));
    assert_eq!(last.uops[1].operands[..], [ConstId::own(5), Known::List.into()].map(Operand::Const));
    assert_eq!((raise.link(Link::Raised), raise.counts[Link::Raised as usize]), (Some(StepId(0)), 4));
    assert_eq!(raise.catch, Some(Catch { frame: 1, depth: 2, with_offset: true }));
    assert_eq!(raise_again.catch, Some(Catch { frame: 0, depth: 3, with_offset: false }));
}

#[test]
fn version_1_has_its_entry_state() {
    let state = version_1().state.unwrap();
    let spell = |terms: &[_]| terms.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
    assert_eq!(spell(&state.entry), "@f [@items, null, -1.5e3] [[index, 3], None] @items");
    let items = &state.objects[1];
    assert_eq!((&*items.name, &*items.sort, &*spell(&items.parts)), ("@items", "list", r#""a" 0xff True [@items]"#));
}

#[test]
fn whatever_a_released_version_has_and_the_dsl_lacks_is_migrated() {
    let current: BTreeSet<&str> = include_str!(concat!(env!("OUT_DIR"), "/vocabulary.txt")).lines().collect();
    for version in 1..=VERSION {
        let path = format!("tests/traces/format/vocabulary-{version}.txt");
        let released = match fs::read_to_string(&path) {
            // The newest version gets its file when it is released.
            Err(_) if version == VERSION => continue,
            read => read.unwrap_or_else(|error| panic!("{path}: {error}")),
        };
        let rows = || MIGRATIONS.iter().filter(|row| row.last_version >= version);
        let is_migrated = |line: &str| line.split([' ', '(']).any(|word| rows().any(|row| row.name == word));
        let lost: Vec<_> = released.lines().filter(|line| !current.contains(line) && !is_migrated(line)).collect();
        assert!(
            lost.is_empty(),
            "Files of version {version} rely on these lines of {path}, which the DSL has changed or lost:\n\n{}\n\n\
             Add a row for each uop to MIGRATIONS in src/compiler/trace/text/migration/mod.rs. If only a spelling has \
             changed that no file holds, correct the line instead. docs/traces.md#versions has the steps.",
            lost.join("\n"),
        );
    }
}

fn one_step(version: i64, uops: &str) -> Result<Trace, text::Error> {
    text::parse(&format!("uoplift-trace {version} const $f = code \"f\" in $f - {uops}"))
}

#[test]
fn only_an_old_file_can_use_an_old_name() {
    let (old, new) = ("_SEND _JUMP_IF_RETURNED(3)", "_SEND _POP_JUMP_IF_TRUE(3)");
    assert_eq!(one_step(1, old).unwrap(), one_step(2, new).unwrap());
    assert!(one_step(2, old).unwrap_err().to_string().contains("unknown uop `_JUMP_IF_RETURNED`"));
}

#[test]
fn an_old_uop_with_too_few_operands_is_an_error() {
    let error = one_step(1, "_LOAD_ATTR_DESCRIPTOR_FRAME[list, 1]").unwrap_err();
    assert!(error.to_string().contains("is not as it was recorded"), "{error}");
}

#[test]
fn a_migrated_descriptor_has_the_steps_that_are_recorded_today() {
    let old = text::parse(include_str!("../traces/replay/descriptors_version_1.trace")).unwrap();
    let new = text::parse(include_str!("../traces/replay/descriptors_version_2.trace")).unwrap();
    let outline = |trace: &Trace, id: StepId| {
        let step = trace.step(id);
        let code = trace.constants().code(step.code).unwrap();
        let uops: Vec<_> = step.uops.iter().map(|uop| (uop.opcode, uop.oparg, uop.operands.len())).collect();
        // The first step has gained a uop that is optional.
        let uops = if id == StepId(0) { &uops[..1] } else { &uops[..] };
        let links = step.links.map(|link| link.is_some());
        format!("{} {} {:?} {uops:?} {links:?} {:?}", code.name, code.frame_size, step.position, step.catch)
    };
    let (mut pending, mut seen) = (vec![(StepId(0), StepId(0))], HashSet::new());
    while let Some((migrated, recorded)) = pending.pop() {
        assert_eq!(outline(&old, migrated), outline(&new, recorded));
        if seen.insert(migrated) {
            pending.extend(old.step(migrated).successors().zip(new.step(recorded).successors()));
        }
    }
    assert_eq!([seen.len(), old.steps().len()], [new.steps().len(); 2]);
    assert!(old.steps().iter().any(|step| step.catch.is_some_and(|catch| catch.frame == 2)));
}

/// `replay` finds this operand anew, so only `opt` and `asm` would see a wrong one.
#[test]
fn a_migrated_epilogue_skips_the_whole_of_its_callers_loop() {
    let trace = text::parse(include_str!("../traces/format/stopped_map_version_1.trace")).unwrap();
    let (head, epilogue, end) = (trace.step(StepId(8)), trace.step(StepId(24)), trace.step(StepId(28)));
    assert_eq!((head.position.start, end.position.start), (5, 70));
    assert_eq!(epilogue.uops[0].operands.last(), Some(&Operand::Int(65)));
}

#[test]
fn a_map_over_tuples_is_told_from_any_other() {
    let has_one = |file| text::parse(file).unwrap().steps().iter().any(|step| step.uops.iter().any(text::maps_tuples));
    assert!(has_one(include_str!("../traces/format/map_of_tuples_version_1.trace")));
    assert!(!has_one(include_str!("../traces/format/stopped_map_version_1.trace")));
}
