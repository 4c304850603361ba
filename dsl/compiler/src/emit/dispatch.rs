//! `helper_table.rs` and `probe_table.rs`: the calls of the Rust functions that helpers and probes are named for.
//!
//! Each argument and result goes through a conversion that only fits the Rust types for its declaration. So a function
//! whose signature disagrees with the DSL does not build. The conversions are in a module `convert`, beside the place
//! where each table is included.

use super::{commas, path};
use crate::ast::CallableKind;
use crate::builder::Definitions;
use crate::defs::{Callable, Param};
use crate::error::Pos;
use crate::names::{identifier, variant};
use crate::types::{Effects, Ref, Ty};

fn enum_path(defs: &Definitions, ty: Ty) -> String {
    let index = ty.enumeration().expect("the checker allows no other type here");
    format!("enums::{}", variant(&defs.enums[index].name.text))
}

/// Puts a piece of a call on a line of its own, with a comment by which the Rust compiler's message says what is wrong.
fn labelled(code: &str, callable: &Callable, part: &str) -> String {
    let Pos { file, line, .. } = &callable.name.pos;
    format!("\n    {code} // {part} of `{}`, {file}:{line}\n", callable.name.text)
}

fn arguments(callable: &Callable, converted: impl Iterator<Item = String>) -> String {
    let argument =
        |(code, param): (String, &Param)| labelled(&(code + ","), callable, &format!("`{}`", param.name.text));
    converted.zip(&callable.params).map(argument).collect()
}

/// For each parameter of a helper: its part of the C signature, the argument of the Rust function, and how the
/// evaluator passes it.
fn helper_param(defs: &Definitions, index: usize, param: &Param) -> [String; 3] {
    let (word, stolen) = (format!("a{index}"), if param.stolen { "stolen_" } else { "" });
    let converted = match param.ty {
        Ty::Float => return [format!("{word}: f64"), word, format!("f64::from_bits(args[{index}])")],
        Ty::Seq(element) => {
            let name = if element == Ref::Object { "objects" } else { "nullables" };
            let rest = format!("args[{index}..]");
            let items = format!("convert::{stolen}{name}({word}, count)");
            return [format!("{word}: *const u64, count: usize"), items, format!("{rest}.as_ptr(), {rest}.len()")];
        }
        Ty::OBJECT => format!("convert::{stolen}object({word})"),
        Ty::Ref(_) => format!("convert::{stolen}nullable({word})"),
        Ty::Int | Ty::Static => format!("convert::int({word})"),
        Ty::Bool => format!("{word} as u8 != 0"),
        ty => format!("{}::from_number({word} as i64).unwrap()", enum_path(defs, ty)),
    };
    [format!("{word}: u64"), converted, format!("args[{index}]")]
}

/// The bits of one of a helper's results, given the name that it is bound to.
fn helper_result(defs: &Definitions, helper: &Callable, ty: Ty, name: &str) -> String {
    let (is_first, linkage) = (name == "first", &helper.linkage);
    match ty {
        Ty::Nothing => format!("{{ let () = {name}; 0 }}"),
        Ty::Float => format!("f64::to_bits({name})"),
        Ty::Bool => format!("u64::from(std::convert::identity::<bool>({name}))"),
        Ty::Ref(_) => {
            let optional = if ty == Ty::NULLABLE || helper.effects.has(Effects::RAISES) { "optional_" } else { "" };
            format!("convert::{optional}{}_result({name})", if linkage.borrowed { "borrowed" } else { "owned" })
        }
        // Compiled code calls these directly, so the width is the C function's.
        Ty::Int if is_first && linkage.external => {
            format!("std::convert::identity::<{}>({name}) as u64", if linkage.returns_i32 { "i32" } else { "i64" })
        }
        Ty::Int if is_first && helper.effects.has(Effects::RAISES) => format!("convert::status_result({name})"),
        Ty::Int => format!("convert::int_result({name})"),
        ty => format!("std::convert::identity::<{}>({name}) as u64", enum_path(defs, ty)),
    }
}

pub fn helpers(defs: &Definitions) -> String {
    let (mut wrappers, mut addresses, mut calls) = (String::new(), String::new(), String::new());
    for helper in defs.callables_of(CallableKind::Helper) {
        let (name, case) = (identifier(&helper.name.text), path("Helper", &helper.name));
        let params: Vec<_> = helper.params.iter().enumerate().map(|(at, it)| helper_param(defs, at, it)).collect();
        let [signature, passed] = [0, 2].map(|part| commas(params.iter().map(|it| it[part].clone())));
        let converted = arguments(helper, params.iter().map(|it| it[1].clone()));
        let (call, address) = match helper.linkage.external {
            true => (format!("imports::{name}({converted})"), format!("imports::Import::{name}.address()")),
            false => {
                (format!("functions::{name}(convert::gil(), {converted})"), format!("{name} as *const () as usize"))
            }
        };
        let result_of = |ty, name| labelled(&helper_result(defs, helper, ty, name), helper, "result");
        let first = result_of(helper.result, "first");
        let (result, body, words) = match helper.second_result.map(|ty| result_of(ty, "second")) {
            Some(second) => ("Words", format!("let (first, second) = {call}; Words({first}, {second})"), "result"),
            None if helper.result == Ty::Float => ("f64", call, "Words(result.to_bits(), 0)"),
            None => ("u64", format!("let first = {call}; {first}"), "Words(result, 0)"),
        };
        emit!(wrappers, "#[inline(never)]\nunsafe extern \"C\" fn {name}({signature}) -> {result} {{ {body} }}");
        emit!(addresses, "        {case} => {address},");
        emit!(calls, "        {case} => {{ let result = {name}({passed}); {words} }}");
    }
    let mut out = String::from(
        "/// Two results, which come back in two registers.\n#[repr(C)]\npub struct Words(pub u64, pub u64);\n",
    );
    emit!(
        out,
        "\n{wrappers}\npub fn address(helper: Helper) -> usize {{\n    match helper {{\n{addresses}    }}\n}}\n"
    );
    emit!(out, "pub unsafe fn call(helper: Helper, args: &[u64]) -> Words {{\n    match helper {{\n{calls}    }}\n}}");
    out
}

fn probe_param(defs: &Definitions, index: usize, param: &Param) -> String {
    match param.ty {
        Ty::OBJECT => format!("convert::object(args[{index}])"),
        Ty::Ref(_) => format!("convert::nullable(args[{index}])"),
        Ty::Seq(_) => format!("&convert::objects(&args[{index}..])"),
        Ty::Int | Ty::Static => format!("args[{index}] as i64"),
        Ty::Float => format!("f64::from_bits(args[{index}])"),
        Ty::Bool => format!("args[{index}] != 0"),
        Ty::Text => format!("convert::text(args[{index}])"),
        ty => format!("{}::from_number(args[{index}] as i64)?", enum_path(defs, ty)),
    }
}

/// A probe's function returns its answer, or an `Option` of that if it can decline.
pub fn probes(defs: &Definitions) -> String {
    let mut out = String::from(
        "pub unsafe fn ask(probe: Probe, cx: &Context, args: &[u64]) -> Option<u64> {\n    Some(match probe {\n",
    );
    for probe in defs.callables_of(CallableKind::Probe) {
        let args =
            arguments(probe, probe.params.iter().enumerate().map(|(index, param)| probe_param(defs, index, param)));
        let answer =
            |ty: &str| format!("Option::<{ty}>::from(functions::{}(cx, {args}))?", identifier(&probe.name.text));
        let bits = match probe.result {
            Ty::Nothing => format!("{{ {}; 0 }}", answer("()")),
            Ty::Ref(_) => format!("convert::object_answer({})", answer("convert::Obj")),
            Ty::Bool => format!("{} as u64", answer("bool")),
            Ty::Static => format!("{} as u64", answer("i64")),
            ty => format!("{} as u64", answer(&enum_path(defs, ty))),
        };
        emit!(out, "        {} => {bits},", path("Probe", &probe.name));
    }
    out + "    })\n}\n"
}
