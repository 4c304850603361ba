//! What the vocabulary says of a uop. `tests/rust/trace_versions.rs` compares it with those of released versions.

mod common;

fn line_of(text: &str) -> String {
    let text = format!("probe seen(value: obj) -> obj; fn twice(x: obj) {{ seen(x); seen(x); }} {text}");
    common::accept(&text).vocabulary.lines().find(|line| line.starts_with("uop ")).unwrap().to_owned()
}

#[test]
fn a_line_has_the_operands_in_order_through_calls_choices_and_loops() {
    let body = "if observed(1) { twice(x); } else { observed(2); } for i in 0..oparg { seen(rest[i]); }";
    assert_eq!(
        line_of(&format!("uop _A(rest[oparg], x --) {{ {body} }}")),
        "uop _A(obj[oparg], obj --) [observed (seen seen|observed) (seen)*]"
    );
}

#[test]
fn a_line_ignores_what_no_file_holds() {
    let plain = line_of("uop _A(x -- x) { seen(x); seen(x); }");
    assert_eq!(line_of("uop _A(y -- y) { if oparg { guard y.tuple_size < 3; } twice(y); }"), plain);
    assert_ne!(line_of("uop _A(x -- x) { seen(x); }"), plain);
    assert_ne!(line_of("uop _A(x --) { twice(x); }"), plain);
}
