//! Type sets, type variables and derived variables.

mod common;

use common::{accept, reject};

const SETS: &str = "
typeset Element = { i8, i32, f64 };
typeset Number = { int, float };
derive boxed: Element -> Number { i8 => int, i32 => int, f64 => float };
derive narrowest: Number -> Element { int => i8, float => f64 };
derive only_int: { int } -> { i64 } { int => i64 };
";

/// The uops that `text` defines, in order.
fn uops(text: &str) -> Vec<String> {
    let reference = accept(&format!("{text}{SETS}")).reference;
    reference.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split('`').next()?.to_owned())).collect()
}

#[test]
fn every_combination_is_instantiated() {
    let names = uops("forall T in Number, O in { add, subtract }: uop _{O}_OP_{T}(--) { note(c.NB_{O}); }");
    assert_eq!(names, ["_ADD_OP_INT", "_SUBTRACT_OP_INT", "_ADD_OP_FLOAT", "_SUBTRACT_OP_FLOAT"]);
}

#[test]
fn a_derived_variable_follows_its_parent() {
    let names = uops("forall E in Element, B = boxed(E), N = narrowest(B): uop _X_{E}_{B}_{N}(--) { }");
    assert_eq!(names, ["_X_I8_INT_I8", "_X_I32_INT_I8", "_X_F64_FLOAT_F64"]);
}

#[test]
fn a_derived_set_is_the_image_of_its_parents() {
    // `B` can only be `int` here, although `boxed` targets all of `Number`.
    assert_eq!(uops("forall E in { i8, i32 }, B = boxed(E), W = only_int(B): uop _X_{E}_{W}(--) { }").len(), 2);
    reject(
        &format!("forall E in Element, B = boxed(E), W = @only_int(B): uop _X_{{E}}(--) {{ }}{SETS}"),
        "`B` can be type `float`, which is outside the set { int } that `only_int` accepts",
    );
}

#[test]
fn placeholders_reach_types_storages_strings_and_docs() {
    let text = "forall E in Element: field item_{E}: {E}[];
                /// Loads {E} as {B}, unlike {Z}.
                forall E in Element, B = boxed(E):
                fn load_{E}(array: obj) -> {B} { let name = \"array.{E}\"; return array.item_{E}[0]; }
                /// Checks for {T}.
                forall T in Number: uop _IS_{T}(--) { }";
    let output = accept(&format!("{text}{SETS}"));
    assert!(output.uops.contains(r#"&["array.i8", "array.i32", "array.f64"]"#));
    assert!(output.uops.contains("name: \"item_i32\", storage: Storage::I32, nullable: false, offset: None"));
    assert!(output.reference.contains("Checks for float."));
}

#[test]
fn cases_and_variants_can_be_families() {
    let text = "forall O in { add, subtract }: uop _DO_{O}(--) variants 0..2 { note(oparg); }
                instr BINARY_OP { forall O in { add, subtract }: case when oparg == c.NB_{O} => _DO_{O}_1; }";
    assert!(accept(text).reference.contains("| special | `oparg == c.NB_SUBTRACT` | `_DO_SUBTRACT_1` |"));
}

#[test]
fn mistakes() {
    let reject = |text: &str, message| reject(&format!("{text}{SETS}"), message);
    reject("derive d: Number -> Number { int => int, @str => int };", "type `str` is outside the set { int, float }");
    reject("derive d: Number -> Number { int => @i8, float => int };", "type `i8` is outside the set");
    reject("derive @d: Number -> Number { int => int };", "does not map `float`");
    reject("derive d: Number -> Number { int => int, @int => int };", "mapped twice");
    reject("typeset S = { a, @a };", "already defined");
    reject("forall T in @Numbre: uop _X_{T}(--) { }", "did you mean `Number`?");
    reject("forall T in Number, @T = narrowest(T): uop _X_{T}(--) { }", "already defined");
    reject("forall B = boxed(@E): uop _X_{B}(--) { }", "unknown type variable `E`");
    reject("forall T in Number: uop @_X_{U}(--) { }", "unknown type variable `U`");
    reject("forall T in Number: uop @_X(--) { }", "already defined");
    reject("forall T in Number: uop _X_{T}(--) { @box_{T}(1); }", "unknown function `box_float`");
    reject("uop @_X_{T}(--) { }", "outside a `forall`");
}
