//! Print then parse gives the same trace, and so does a file that an editor has roughened.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use uoplift::compiler::trace::text::{self, Object, Source, State, Term, TraceFile};
use uoplift::compiler::trace::{
    Catch, Code, ConstId, Constant, Constants, Content, Operand, Position, Step, StepId, Trace, Uop,
};
use uoplift::layout::Layout;
use uoplift::uops::{Field, Opcode};

/// The first of them is a code object.
const OWN_CONSTANTS: u32 = 6;
const STEPS: u32 = 5;

fn name() -> BoxedStrategy<String> {
    let awkward =
        select(vec!['"', '\\', '\n', '\r', '\t', '#', '|', ' ', '_', '2', 'é', '\u{301}', '\u{feff}', '\x1b']);
    vec(prop_oneof![awkward, any::<char>()], 0..6).prop_map(String::from_iter).boxed()
}

fn const_id() -> impl Strategy<Value = ConstId> + Clone {
    prop_oneof![0..ConstId::own(0).0, ConstId::own(0).0..ConstId::own(OWN_CONSTANTS).0].prop_map(ConstId)
}

fn operand() -> impl Strategy<Value = Operand> {
    prop_oneof![any::<i64>().prop_map(Operand::Int), const_id().prop_map(Operand::Const)]
}

fn code() -> impl Strategy<Value = Content> {
    (name(), name(), any::<u32>(), 0..300_u32, 1..300_u32).prop_map(|(name, file, first_line, locals, room)| {
        Content::Code(Code {
            name,
            file,
            first_line,
            locals,
            frame_size: locals + room,
            entry_cell: 0,
            is_hidden: false,
        })
    })
}

fn content() -> impl Strategy<Value = Content> {
    prop_oneof![
        any::<i64>().prop_map(Content::Int),
        (any::<f64>() | prop::num::f64::INFINITE).prop_map(Content::Float),
        name().prop_map(Content::Text),
        (name(), any::<bool>()).prop_map(|(name, mutable)| Content::Class { name, mutable }),
        code(),
        name().prop_map(Content::Other),
    ]
}

fn constant(content: impl Strategy<Value = Content>) -> impl Strategy<Value = Constant> {
    let fields = vec((select(Field::ALL), 0..3_u32, operand()), 0..3);
    (content, prop::option::of(const_id()), any::<bool>(), fields)
        .prop_map(|(content, class, immortal, fields)| Constant { content, class, immortal, fields, address: 0 })
}

fn step() -> impl Strategy<Value = Step> {
    let uop = (select(Opcode::ALL), prop_oneof![0..3_u32, 0..70_000_u32], vec(operand(), 0..3))
        .prop_map(|(opcode, oparg, operands)| Uop { opcode, oparg, operands: operands.into() });
    let position = (0..999_u32, 0..2_u32, 0..9_u32, 1..4_u32).prop_map(|(start, prefix, length, line)| Position {
        start,
        offset: start + prefix,
        end: start + prefix + length,
        line,
    });
    let links = prop::array::uniform4(prop::option::of((0..STEPS).prop_map(StepId)));
    let counts = prop::array::uniform4(prop_oneof![Just(0), any::<u32>()]);
    let catch = (0..9_u32, 0..9_u32, any::<bool>());
    let catch = prop::option::of(catch.prop_map(|(frame, depth, with_offset)| Catch { frame, depth, with_offset }));
    let parts = (vec(uop, 0..4), position, links, counts, catch, any::<bool>());
    parts.prop_map(|(uops, position, links, counts, catch, finalizes)| Step {
        links,
        counts,
        catch,
        finalizes,
        ..Step::new(uops.into(), ConstId::own(0), position)
    })
}

fn trace() -> impl Strategy<Value = Trace> {
    let others = vec(constant(content()), OWN_CONSTANTS as usize - 1);
    let release = select(vec!["3.15.0", "3.15.1"]);
    (constant(code()), others, vec(step(), STEPS as usize), 0..9_u32, release).prop_map(
        |(code, others, steps, depth, release)| {
            let mut constants = Constants::detached();
            for (index, constant) in (0..).zip([code].into_iter().chain(others)) {
                constants.add(Constant { address: Constants::stand_in_address(ConstId::own(index)), ..constant });
            }
            Trace::new(Layout::for_version(release).unwrap(), constants, depth, steps).unwrap()
        },
    )
}

fn state() -> impl Strategy<Value = State> {
    let terms = || {
        let atom = select(vec!["None", "-1", "1e-07", "-inf", "@a"]).prop_map(|atom| Term::Atom(atom.to_owned()));
        let leaf = prop_oneof![atom, name().prop_map(|text| Term::Text { text })];
        leaf.prop_recursive(3, 20, 6, |inner| vec(inner, 0..6).prop_map(Term::List))
    };
    (vec(terms(), 0..4), vec(terms(), 0..30)).prop_map(|(entry, parts)| State {
        entry,
        objects: vec![Object { name: "@a".to_owned(), sort: "list".to_owned(), parts }],
    })
}

fn file() -> impl Strategy<Value = TraceFile> {
    let exits = btree_map((0..STEPS).prop_map(StepId), btree_map("[a-z_]{1,9}", any::<u64>(), 1..3), 0..3);
    let extras = (name(), any::<Option<u64>>(), exits, prop::option::of(state()));
    (trace(), extras).prop_map(|(trace, (line, runs, exits, state))| {
        let mut source = Source::default();
        source.insert(&trace.constants().code(ConstId::own(0)).unwrap().file, trace.steps()[0].position.line, &line);
        TraceFile { trace, source, runs, exits, state }
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_trace_survives(trace in trace()) {
        let printed = text::print(&trace);
        prop_assert_eq!(text::parse(&printed), Ok(trace), "{}", printed);
    }

    #[test]
    fn a_recording_survives_any_editor(file in file()) {
        let clean = file.print();
        prop_assert!(!clean.contains(|character: char| character.is_control() && character != '\n'));
        for text in [
            clean.clone(),
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            format!("\u{feff}{clean}"),
            format!("\n# pasted from a report\n{}", clean.trim_end()),
            clean.replace("\n  ", "\n\t").replace('\n', " \t\n\n# \"note\n\u{a0}"),
        ] {
            prop_assert_eq!(TraceFile::from_bytes(text.as_bytes()), Ok(file.clone()), "{}", text);
        }
    }

    #[test]
    fn a_damaged_file_is_read_or_refused(file in file(), at in any::<prop::sample::Index>(), patch in name()) {
        let mut bytes = file.print().into_bytes();
        let start = at.index(bytes.len());
        bytes.splice(start..(start + 3).min(bytes.len()), patch.bytes());
        match TraceFile::from_bytes(&bytes) {
            Ok(read) => prop_assert_eq!(TraceFile::parse(&read.print()).map(|again| again.print()), Ok(read.print())),
            Err(error) => prop_assert!(error.line > 0 && error.column > 0 && !error.message.contains('\x1b')),
        }
    }
}

#[test]
fn a_nan_keeps_its_payload() {
    let bits = 0xfff8_0000_0000_0123_u64;
    let trace = text::parse(&format!("uoplift-trace 1 const $x = float bits {bits} const $f = code \"f\" in $f -"));
    let again = text::parse(&text::print(&trace.unwrap())).unwrap();
    assert!(matches!(again.constants()[ConstId::own(0)].content, Content::Float(value) if value.to_bits() == bits));
}
