//! No input makes the compiler panic, overflow its stack or run without end.

mod common;

use common::{LAYOUT, VOCABULARY, accept, compile};
use uoplift_dsl::Source;

#[test]
fn nesting_is_bounded() {
    for (open, close) in [("(", ")"), ("[", "]"), ("!", ""), ("note(", ")"), ("1 + ", ""), ("", ".f"), ("", "[0]")] {
        let text = format!("const A = {}1{};", open.repeat(20_000), close.repeat(20_000));
        assert!(compile(&text).unwrap_err().message.contains("nested more than"), "{open}1{close}");
    }
    for open in ["if 1 { ", "if 1 { } else ", "for i in 0..1 { "] {
        let error = compile(&format!("fn f() {{ {} }}", open.repeat(20_000))).unwrap_err();
        assert!(error.message.contains("nested more than"), "{open}");
    }
    accept(&format!("fn f(x: int) {{ {}x{}; {} }}", "if 1 { ".repeat(60), " + 1".repeat(60), "}".repeat(60)));
}

#[test]
fn long_chains_of_definitions_need_no_stack() {
    let link = |n| format!("const C{n} = C{0} + C{0}; fn f{n}() {{ f{0}(); f{0}(); }}\n", n + 1);
    accept(&((0..5000).map(link).collect::<String>() + "const C5000 = 1; fn f5000() { }"));
}

#[test]
fn families_are_bounded() {
    let binders: String = (0..100).map(|n| format!("T{n} in {{ a, b }}, ")).collect();
    assert!(compile(&format!("forall {binders}: fn f() {{ }}")).unwrap_err().message.contains("too many instances"));
}

/// Replaces, deletes and inserts words and symbols of valid input, the same way on every run.
#[test]
fn mutated_input_gives_a_result() {
    let family = "typeset S = { int, float }; derive d: S -> S { int => float, float => int };
                  forall T in S, U = d(T): primitive to_{T}(x: {U}) -> {T}; // é";
    let text = [VOCABULARY, include_str!("fixture/run.uops"), family].concat();
    let mut state = 1_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    let mut mutate = |text: &str| {
        let mut pieces = Vec::new();
        for piece in text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
            let (word, symbol) = piece.split_at(piece.char_indices().last().map_or(0, |(at, _)| at));
            pieces.extend([word, symbol].into_iter().filter(|part| !part.is_empty()));
        }
        let (at, other) = (below(pieces.len()), pieces[below(pieces.len())]);
        match below(3) {
            0 => pieces[at] = other,
            1 => pieces[at] = "",
            _ => pieces.insert(at, other),
        }
        pieces.concat()
    };
    for round in 0..5000 {
        let (text, layout) =
            if round % 10 == 0 { (text.clone(), mutate(LAYOUT)) } else { (mutate(&text), LAYOUT.into()) };
        let _ = uoplift_dsl::compile(&[Source::new("t.uops", text)], &[Source::new("3.15.0.txt", layout)]);
    }
}
