//! Each kind of mistake, and where it is reported. `@` marks the place.

mod common;

use common::{accept, compile, reject};
use uoplift_dsl::Source;

#[test]
fn format() {
    let error = compile("// A comment.\nuop _A(-- res) {\n    res = box_itn(1);\n}").unwrap_err();
    assert_eq!(error.to_string(), "t.uops:3:11: unknown function `box_itn`; did you mean `box_int`?");
}

#[test]
fn lexical() {
    reject("const A = @$;", "unexpected character '$'");
    reject("const A = \"é\" + @\"abc;\n", "unterminated string");
    reject("const A = \"a@\\q\";", "unknown escape");
    reject("const A = @99999999999999999999;", "not a 64-bit number");
}

#[test]
fn syntax() {
    reject("@primitve f();", "did you mean `primitive`?");
    reject("uop _A(x@) { }", "expected `,` or `--`, found `)`");
    reject("uop _A(--) { note(1) @}", "expected `;`");
    reject("uop _A(--) {@", "found the end of the file");
    reject("uop _A(@null --) { }", "expected a name");
    reject("uop _A(--) variants 4..@4 { }", "a number from 5 to 256");
}

#[test]
fn unknown_names() {
    reject("uop _A(value -- res) { res = @valeu; }", "unknown name `valeu`; did you mean `value`?");
    reject("uop _A(x --) { x.@tuple_sise; }", "did you mean `tuple_size`?");
    reject("const A = c.@NB_AD;", "unknown layout constant `NB_AD`; did you mean `NB_ADD`?");
    reject("field f: i64 = @PyVarObject.size;", "unknown layout constant");
    reject("field f: @i63;", "unknown storage");
    reject("field f: i64 via @nothing;", "unknown field");
    reject("known k = K: @tpye;", "did you mean `type`?");
    reject("helper h() writes(@nothing);", "unknown field");
    reject("primitive p(x: @object);", "unknown type");
    reject("primitive p() @exit;", "did you mean `exits`?");
    reject("uop _NOP(--) { } instr CALL = @_NOOP;", "unknown uop `_NOOP`; did you mean `_NOP`?");
    reject("uop _A(--) for @CALLS { }", "did you mean `op.CALL`?");
    reject("uop _A(--) { if 1 { let x = 1; } note(@x); }", "unknown name `x`");
    reject("uop _A(--) { @list = type; }", "unknown variable");
}

#[test]
fn clashing_names() {
    reject("uop _A(--) { }\nuop @_A(--) { }", "already defined at t.uops:1:5");
    reject("uop _A(--) variants 0..2 { note(oparg); } uop @_A_1(--) { }", "already defined");
    reject("uop _A_B(--) { } uop @_A__B(--) { }", "both `AB` in Rust");
    reject("uop @_1(--) { }", "does not make a Rust name");
    reject("const @list = 1;", "already defined");
    reject("uop _A(x, @x --) { }", "already defined");
    reject("primitive @push();", "built in");
    accept("field list: i64; fn list(list: obj) -> int { return list.list; }");
}

#[test]
fn stack_effects() {
    reject("uop _A(x -- @res) { }", "wrong stack effect: output `res` is not assigned");
    reject("uop _A(x -- @res) { if oparg { res = x; } }", "not assigned on every path");
    reject("uop _A(x -- @res) { for i in 0..oparg { res = x; } }", "not assigned on every path");
    reject("uop _A(x -- @res) { if oparg { return; } res = x; }", "not assigned on every path");
    reject("uop _A(x -- @res) { let res = x; }", "not assigned on every path");
    reject("uop _A(x: obj? -- @x) { }", "is `obj` but holds `obj?`");
    reject("uop _A(x: obj? -- @x) { if oparg { x = x!; } }", "is `obj` but holds `obj?`");
    reject("uop _A(x -- @x[1]) { }", "an array on one side");
    reject("uop _A(-- res) { res = @res; }", "may not be assigned yet");
    reject("uop _A(x, @_ -- _) { }", "`_` does not move");
    reject("uop _A(x, @_ -- x, _) { x = list; }", "`_` does not move");
    reject("uop _A(@x: float --) { }", "a stack slot cannot hold `float`");
    reject("uop _A(x[@observed(1)] --) { }", "only numbers, constants and operators");
    reject("uop @_A(--) variants 0..2 { }", "does not use `oparg`");
    accept("uop _A(x -- res) { if oparg { res = x; return; } else { res = list; } }");
}

#[test]
fn net_stack_effects() {
    let general = "uop _CALL(f, args[oparg] -- f) for CALL fallback { }\n";
    accept(&format!("{general} uop _ONE(f, arg -- f) for CALL when oparg == 1 {{ }}"));
    accept(&format!("{general} fn enter() {{ push_frame([]); }} uop _ENTER(f --) for CALL {{ enter(); }}"));
    reject(
        &format!("{general} uop @_ONE(f, arg -- f) for CALL when oparg >= 1 {{ }}"),
        "with oparg 2, this case of CALL changes the depth by -1, but the one at t.uops:1:5 by -2",
    );
    reject(&format!("{general} instr CALL {{ @case => _CALL(oparg + 1); }}"), "wrong stack effect");
    reject(
        "uop _CALL(f -- res) for CALL fallback { res = f; } uop @_SAME(f -- f) for CALL { }",
        "leaves an operand in place, which may be a borrowed reference",
    );
}

#[test]
fn types() {
    reject("uop _A(x: obj? -- res) { res = @x; }", "expected `obj`, found `obj?`; rule out null");
    reject("uop _A(x: any -- res: obj?) { res = @x; }", "expected `obj?`, found `any`");
    reject("uop _A(x: int --) { note(@x); }", "expected `static`, found `int`");
    reject("uop _A(x: obj? --) { if @is_null(x) { } }", "the condition of `if` must be `static`");
    reject("uop _A(x: int --) { x @+ 1.0; }", "no operator `+` takes `int` and `float`");
    reject("op sum(a: int, b: int) -> int as \"+\"; uop _A(x: int --) { x @+ x; }", "could be `add` or `sum`");
    reject("uop _A(--) { @note(1, 2); }", "takes 1 argument, not 2");
    reject("uop _A(x --) { count(@x); }", "expected a sequence");
    reject("uop _A(--) { new_list(0, @[null]); }", "expected `obj[]`, found `obj?[]`");
    reject("uop _A(--) { let x = @note(1); }", "has no value");
    reject("uop _A(x --) { x.@list_item; }", "needs an index");
    reject("uop _A(x --) { x.@tuple_size[0]; }", "takes no index");
    reject("uop _A(x --) { x.@tuple_size = 1; }", "is immutable");
    reject("field shared: @obj[] volatile;", "only numbers can be in a shared buffer");
    reject("uop _A(--) { @1 = 2; }", "only a variable or a field");
}

#[test]
fn the_closest_overload_wins() {
    let text = "primitive loose(a: obj?, b: obj?) -> bool as \"==\";
                primitive exact(a: obj, b: obj) -> static as \"==\";
                uop _A(x, y: obj? --) { note(x == x); guard x == y; }";
    accept(text);
}

#[test]
fn declarations() {
    reject("op o(a: @static) -> int;", "an op cannot take `static`");
    reject("op o(a: int) -> int @writes;", "no effect but `exits`");
    reject("op o(a: int) -> int as @\"*\";", "no operator `*` of arity 1");
    reject("probe p() -> @int;", "a probe cannot return `int`");
    reject("helper h(a: @obj[], b: int);", "must be the last parameter");
    reject("helper h(a: stolen @int);", "only a reference can be stolen");
    reject("field f: obj?[1]; helper h(a: obj as @f) -> obj allocates;", "can come to be null");
    reject("primitive @p(a: stolen obj);", "only a helper");
    reject("field f: @i8?;", "only `obj` can be nullable");
    reject("field f: i64 via @f;", "in terms of itself");
}

#[test]
fn functions_and_constants() {
    reject("fn f() { g(); } fn g() { @f(); }", "`f` is defined in terms of itself");
    reject("const A = B; const B = @A;", "in terms of itself");
    reject("const @A = 1 / c.NB_ADD;", "divides by zero");
    reject("fn f() { note(@oparg); }", "`oparg` exists only in a uop");
    reject("fn @f(x: static) -> int { if x { return 1; } }", "can end without returning `int`");
    reject("uop _A(--) { @return 1; }", "a uop returns nothing");
}

#[test]
fn nothing_exits_after_a_write() {
    let message = "can exit after the write or foreign call";
    reject("uop _A(x --) { x.list_items = 0; @guard true; }", message);
    reject("uop _A(x, y: obj? --) { PyObject_Str(x); @y!; }", message);
    reject("fn f() { observed(1); } uop _A(x --) { if oparg { PyObject_Str(x); } @f(); }", message);
    reject("uop _A(x --) { for i in 0..2 { @guard true; x.list_items = i; } }", message);
    reject("uop _W(--) { push_frame([]); } uop _G(--) { guard true; } instr CALL = _W @_G;", message);
    accept("uop _A(x --) { if oparg { x.list_items = 0; } else { guard true; } }");
    accept("uop _A(x --) { if oparg { x.list_items = 0; return; } guard true; }");
    accept("uop _A(x --) { guard true; for i in 0..2 { x.list_items = i; } }");
}

fn layouts(tables: &[(&str, &str)]) -> Result<String, String> {
    let tables: Vec<_> = tables.iter().map(|(name, text)| Source::new(*name, *text)).collect();
    uoplift_dsl::compile(&[], &tables).map(|output| output.layout).map_err(|error| error.to_string())
}

#[test]
fn layout_tables() {
    let error = |tables| layouts(tables).unwrap_err();
    assert_eq!(error(&[("1.txt", "# x\nA  0x1")]), "1.txt:2:4: expected a decimal 64-bit number");
    assert_eq!(error(&[("1.txt", "A.b 1\nA_b 2")]), "1.txt:2:1: `A_b` and `A.b` at 1.txt:1:1 are both `A_b` in Rust");
    assert_eq!(
        error(&[("1.txt", "A.b 1 u8"), ("2.txt", "A.b 1 i8")]),
        "2.txt:1:1: `A.b` has another type at 1.txt:1:1"
    );
    assert_eq!(error(&[("1.txt", "A 1 u8")]), "1.txt:1:3: expected a decimal 64-bit number");

    let code = layouts(&[("3.15.10.txt", "B -4\nA 3"), ("3.15.9.txt", "A 1\nB 2")]).unwrap();
    assert!(code.contains("\"3.15.9\", values: &TABLE_0 },\n    Layout { version: \"3.15.10\", values: &TABLE_1"));
    assert!(code.find("[1, 2]").unwrap() < code.find("[3, -4]").unwrap());

    // A section inherits from the one before it in its file, and from no other.
    let code = layouts(&[("1.txt", "[1.0]\nA 1\nB 2\n[1.1]\nB 3\n[1.2]\nA absent"), ("2.txt", "B 4")]).unwrap();
    let absent = i64::MIN;
    for values in ["1, 2".to_owned(), "1, 3".to_owned(), format!("{absent}, 3"), format!("{absent}, 4")] {
        assert!(code.replace("ABSENT", &absent.to_string()).contains(&format!("[{values}]")), "{values}");
    }

    let code = layouts(&[("libraries/some.txt", "A 5"), ("1.txt", "B 1"), ("2.txt", "B 2")]).unwrap();
    assert!(code.contains("[1, 5]") && code.contains("[2, 5]"));
    assert!(error(&[("1.txt", "A 1"), ("some.txt", "A 1")]).starts_with("some.txt:1:1: "));
}
