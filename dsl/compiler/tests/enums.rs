//! Enums, strings and pairs of results: what the checker keeps apart.

mod common;

use common::{accept, reject};

const DECLARATIONS: &str = "
    enum Colour { red, green } enum Size { small, large }
    op equal(a: int, b: int) -> bool as \"==\";
    helper tint(colour: Colour) -> Colour; helper split(value: obj) -> (obj, int);
    probe sized(size: Size) -> Size; probe named(name: text);";

#[track_caller]
fn reject_body(body: &str, message: &str) {
    reject(&format!("{DECLARATIONS} uop _A(x -- x) {{ {body} }}"), message);
}

#[test]
fn an_enum_is_no_number_and_no_other_enum() {
    accept(&format!("{DECLARATIONS} uop _A(--) {{ guard tint(tint(Colour::red)) == Colour(oparg & 1); }}"));
    reject_body("sized(@0);", "expected `Size`, found `static`");
    reject_body("sized(@Colour::red);", "expected `Size`, found `Colour`");
    reject_body("tint(@Size::small);", "expected `dynamic Colour`, found `Size`");
    reject_body("note(@Size::small);", "expected `static`, found `Size`");
    reject_body("guard Size::small @== Colour::red;", "no operator `==` takes `Size` and `Colour`");
    reject_body("note(Size::small @+ Size::large);", "no operator `+`");
    reject_body("if @sized(Size::small) {}", "must be `static`, not `Size`");
    reject_body("sized(Size::@smal);", "did you mean `small`?");
    reject_body("note(number_of(@1));", "expected a member of an enum");
}

#[test]
fn what_a_helper_gives_is_not_static() {
    reject_body("if tint(Colour::red) @== Colour::red {}", "a trace cannot branch");
    reject_body("sized(Size(x.@tuple_size));", "expected `static`, found `int`");
}

#[test]
fn a_string_is_no_number() {
    reject_body("named(@1);", "expected `text`, found `static`");
    reject_body("note(@\"one\");", "expected `static`, found `text`");
    reject("helper h(name: @text);", "a helper cannot take `text`");
}

#[test]
fn wrong_declarations() {
    reject("enum @colour { red }", "CamelCase");
    reject("enum @Colour {}", "needs a member");
    reject("enum Colour { red, @red }", "already defined");
    reject("enum Colour { red = 2, @green = 2 }", "must ascend");
    reject("enum Colour { red } field f: f64 as @Colour;", "only an integer field");
    reject("enum Colour { red } helper h() -> @Colour raises;", "a helper that raises");
    reject("enum Colour { red } probe p(colour: dynamic @Colour);", "leave the word out");
}

#[test]
fn two_results_come_only_from_a_helper_and_only_together() {
    reject_body("let y = @split(x);", "has two results");
    reject_body("let (a, b) = @tint(Colour::red);", "a helper that has two results");
    reject("probe p() -> (obj, @int);", "only a helper");
    reject("helper h() -> (obj, @int) allocates;", "neither `pure` nor `allocates`");
    reject("helper h() -> (int, @obj);", "each of two results");
    reject("helper h() -> (float, @int);", "each of two results");
}
