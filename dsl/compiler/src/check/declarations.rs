//! Enums, known objects, fields and signatures: all that a body can name.

use super::expr::BUILT_IN;
use super::order;
use crate::ast::{self, CallableKind, Item, ItemKind};
use crate::builder::DefinitionsBuilder;
use crate::defs::{Callable, Enum, Field, Known, Linkage, Member, Param, Tables};
use crate::error::Result;
use crate::table::Table;
use crate::types::{Effects, Ref, Ty};
use crate::{names, parser};

/// Each storage's DSL name, Rust name, size in bytes, and the type of a load.
const STORAGES: &[(&str, &str, u8, Ty)] = &[
    ("obj", "Object", 8, Ty::OBJECT),
    ("i8", "I8", 1, Ty::Int),
    ("u8", "U8", 1, Ty::Int),
    ("i16", "I16", 2, Ty::Int),
    ("u16", "U16", 2, Ty::Int),
    ("i32", "I32", 4, Ty::Int),
    ("u32", "U32", 4, Ty::Int),
    ("i64", "I64", 8, Ty::Int),
    ("size", "Size", 8, Ty::Int),
    ("f32", "F32", 4, Ty::Float),
    ("f64", "F64", 8, Ty::Float),
];

pub fn declare(defs: &mut DefinitionsBuilder, items: &[Item]) -> Result<()> {
    for Item { doc, kind } in items {
        if let ItemKind::Enum { name, members } = kind {
            defs.add_enum(enumeration(name, members, doc)?)?;
        }
    }
    for Item { doc, kind } in items {
        match kind {
            ItemKind::Known { name, symbol, class } => {
                let symbol = symbol.text.clone();
                defs.add_known(Known { name: name.clone(), doc: doc.clone(), symbol, class: class.clone() })?;
            }
            ItemKind::Field(source) => defs.add_field(field(source, doc, &defs.enums)?)?,
            ItemKind::Callable(source) => defs.add_callable(callable(source, doc, &defs.enums)?)?,
            ItemKind::Const { name, .. } => defs.declare_const(name)?,
            _ => {}
        }
    }
    check_references(defs)
}

fn check_references(defs: &Tables) -> Result<()> {
    let linkages = || defs.callables.iter().map(|callable| &callable.linkage);
    let classes = defs.knowns.iter().map(|known| &known.class);
    for class in classes.chain(linkages().flat_map(|linkage| &linkage.class)) {
        defs.knowns.find(class)?;
    }
    for param in defs.callables.iter().flat_map(|callable| &callable.params) {
        let Some(name) = &param.field else { continue };
        let field = &defs.fields[defs.fields.find(name)?];
        // A virtual object is made late, with whatever has been stored in it by then.
        if field.ty == Ty::NULLABLE && !field.immutable && param.ty == Ty::OBJECT {
            return Err(name
                .pos
                .error(format!("`{}` can come to be null, so the parameter must be `obj?`", name.text)));
        }
    }
    for field in linkages().flat_map(|linkage| &linkage.writes) {
        defs.fields.find(field)?;
    }
    let mut graph = Vec::new();
    for field in defs.fields.iter() {
        if let Some(offset) = &field.offset {
            defs.layouts.keys.find(offset)?;
        }
        let mut uses = Vec::new();
        if let Some(via) = &field.via {
            let index = defs.fields.find(via)?;
            if defs.fields[index].stride.is_some() || defs.fields[index].ty == Ty::Float {
                return Err(via.pos.error(format!("`{}` does not hold a single pointer", via.text)));
            }
            uses.push((index, &via.pos));
        }
        graph.push((&field.name, uses));
    }
    order::dependencies_first(graph).map(drop)
}

/// A member without a number has the one after that of the member before it.
fn enumeration(name: &ast::Name, source: &[ast::Member], doc: &[String]) -> Result<Enum> {
    if !name.text.starts_with(|c: char| c.is_ascii_uppercase()) || names::variant(&name.text) != name.text {
        return Err(name.pos.error("the name of an enum is written in `CamelCase`"));
    }
    if source.is_empty() {
        return Err(name.pos.error("an enum needs a member"));
    }
    let mut members = Table::<Member>::new("member");
    for ast::Member { name, doc, number } in source {
        let least = members.last().map_or(0, |previous| previous.number + 1);
        let number = number.unwrap_or(least);
        if number < least {
            return Err(name.pos.error("the numbers of an enum's members must ascend"));
        }
        members.insert(name, Member { name: name.clone(), doc: doc.clone(), number })?;
    }
    Ok(Enum { name: name.clone(), doc: doc.to_vec(), members })
}

fn field(source: &ast::Field, doc: &[String], enums: &Table<Enum>) -> Result<Field> {
    let ast::Name { text, pos } = &source.storage;
    let Some(&(_, storage, size, ty)) = STORAGES.iter().find(|storage| storage.0 == text) else {
        return Err(pos.unknown("storage", text, STORAGES.iter().map(|storage| storage.0)));
    };
    if source.nullable && ty != Ty::OBJECT {
        return Err(pos.error("only `obj` can be nullable"));
    }
    if (source.exported || source.volatile) && ty == Ty::OBJECT {
        return Err(pos.error("only numbers can be in a shared buffer"));
    }
    let ty = match &source.members_of {
        Some(name) if ty == Ty::Int => Ty::DynamicEnum(enums.find(name)?),
        Some(name) => return Err(name.pos.error("only an integer field can hold an enum")),
        None => ty,
    };
    Ok(Field {
        name: source.name.clone(),
        doc: doc.to_vec(),
        storage,
        ty: if source.nullable { Ty::NULLABLE } else { ty },
        offset: source.offset.clone(),
        stride: source.indexed.then_some(source.stride.unwrap_or(size)),
        via: source.via.clone(),
        immutable: source.immutable,
        exported: source.exported,
        volatile: source.volatile,
    })
}

fn callable(source: &ast::Callable, doc: &[String], enums: &Table<Enum>) -> Result<Callable> {
    let ast::Callable { kind, name, .. } = source;
    let is_machine_method = names::MACHINE_METHODS.split(' ').any(|method| method == name.text);
    if BUILT_IN.contains(&name.text.as_str()) || (*kind == CallableKind::Primitive && is_machine_method) {
        return Err(name.pos.error(format!("`{}` is built in", name.text)));
    }
    if let Some(operator) = &source.operator
        && !parser::is_overloadable(&operator.text, source.params.len())
    {
        let message = format!("there is no operator `{}` of arity {}", operator.text, source.params.len());
        return Err(operator.pos.error(message));
    }
    let linkage = linkage(source)?;
    let params = params(source, enums)?;
    let result = if linkage.returns_i32 { Ty::Int } else { result(source, enums)? };
    if (linkage.borrowed || linkage.class.is_some()) && !result.fits(Ty::NULLABLE) {
        return Err(name.pos.error("only an object result can be borrowed or have a class"));
    }
    Ok(Callable {
        name: name.clone(),
        doc: doc.to_vec(),
        kind: *kind,
        params,
        result,
        second_result: second_result(source, result, &linkage, enums)?,
        effects: effects(source)?,
        operator: source.operator.as_ref().map(|operator| operator.text.clone()),
        linkage,
        body: Default::default(),
    })
}

fn has_word(source: &ast::Callable, text: &str) -> bool {
    source.words.iter().any(|word| word.text == text)
}

fn resolve(ty: &ast::Type, kind: CallableKind, enums: &Table<Enum>) -> Result<Ty> {
    if ty.dynamic && matches!(kind, CallableKind::Helper | CallableKind::Probe) {
        return Err(ty
            .name
            .pos
            .error("a helper's enums are always dynamic and a probe's never are, so leave the word out"));
    }
    Ty::resolve(ty, enums)
}

fn linkage(source: &ast::Callable) -> Result<Linkage> {
    if source.kind != CallableKind::Helper {
        let owns = source.params.iter().any(|param| param.stolen || param.field.is_some());
        if owns || source.borrowed || source.class.is_some() || !source.writes.is_empty() {
            return Err(source.name.pos.error("only a helper can declare ownership, fields or its result's class"));
        }
        return Ok(Linkage::default());
    }
    Ok(Linkage {
        external: source.external,
        pure: has_word(source, "pure"),
        borrowed: source.borrowed,
        returns_i32: source.result.as_ref().is_some_and(|ty| ty.name.text == "i32" && !ty.nullable && !ty.sequence),
        class: source.class.clone(),
        writes: source.writes.clone(),
    })
}

/// Whether the generated tables have a `Ty` for it.
fn is_machine_type(ty: Ty) -> bool {
    matches!(ty, Ty::Ref(Ref::Object | Ref::Nullable) | Ty::Int | Ty::Float | Ty::Bool)
}

fn params(source: &ast::Callable, enums: &Table<Enum>) -> Result<Vec<Param>> {
    let mut seen = Table::new("parameter");
    let param = |(index, param): (usize, &ast::Param)| {
        seen.insert(&param.name, ())?;
        let (ty, pos) = (resolve(&param.ty, source.kind, enums)?, &param.ty.name.pos);
        let spread = matches!(source.kind, CallableKind::Helper | CallableKind::Probe);
        if spread && ty.is_sequence() && index + 1 != source.params.len() {
            return Err(pos.error("a sequence must be the last parameter"));
        }
        if source.kind == CallableKind::Op && !is_machine_type(ty) {
            return Err(pos.error(format!("an op cannot take `{ty}`")));
        }
        if param.stolen && !matches!(ty, Ty::Ref(_) | Ty::Seq(_)) {
            return Err(pos.error("only a reference can be stolen"));
        }
        if source.kind == CallableKind::Helper && ty == Ty::Text {
            return Err(pos.error("a helper cannot take `text`"));
        }
        Ok(Param { name: param.name.clone(), ty, stolen: param.stolen, field: param.field.clone() })
    };
    source.params.iter().enumerate().map(param).collect()
}

fn result(source: &ast::Callable, enums: &Table<Enum>) -> Result<Ty> {
    let ty = source.result.as_ref().map_or(Ok(Ty::Nothing), |ty| resolve(ty, source.kind, enums))?;
    let (allowed, what) = match source.kind {
        CallableKind::Op => (is_machine_type(ty), "an op"),
        // A negative number reports the exception, and no member is one.
        CallableKind::Helper if matches!(ty, Ty::Enum(_)) => (!has_word(source, "raises"), "a helper that raises"),
        CallableKind::Helper => (is_machine_type(ty) || ty == Ty::Nothing, "a helper"),
        CallableKind::Probe => {
            (matches!(ty, Ty::Static | Ty::Bool | Ty::Enum(_) | Ty::OBJECT | Ty::Nothing), "a probe")
        }
        CallableKind::Primitive | CallableKind::Fn => return Ok(ty),
    };
    let pos = source.result.as_ref().map_or(&source.name.pos, |ty| &ty.name.pos);
    if allowed { Ok(ty) } else { Err(pos.error(format!("{what} cannot return `{ty}`"))) }
}

/// Two results come back in two general registers. The optimizer neither merges nor puts off such a call.
fn second_result(source: &ast::Callable, first: Ty, linkage: &Linkage, enums: &Table<Enum>) -> Result<Option<Ty>> {
    let Some(second) = &source.second_result else { return Ok(None) };
    let (ty, pos) = (resolve(second, source.kind, enums)?, &second.name.pos);
    if source.kind != CallableKind::Helper || linkage.pure || has_word(source, "allocates") {
        return Err(pos.error("only a helper that is neither `pure` nor `allocates` can have two results"));
    }
    let is_word = |ty| matches!(ty, Ty::Int | Ty::Enum(_));
    if !is_word(ty) || !(is_word(first) || first.fits(Ty::NULLABLE)) || linkage.returns_i32 {
        return Err(pos.error("each of two results is an `int` or an enum, except that the first may be an object"));
    }
    Ok(Some(ty))
}

fn effects(source: &ast::Callable) -> Result<Effects> {
    let mut effects = Effects::default();
    for ast::Name { text, pos } in &source.words {
        let effect = match (source.kind, Effects::from_word(text)) {
            (CallableKind::Fn | CallableKind::Probe, _) => return Err(pos.error("its effects are inferred")),
            (CallableKind::Helper, None) if text == "pure" => continue,
            (_, None) => return Err(pos.unknown("effect", text, Effects::WORDS)),
            (CallableKind::Op, Some(effect)) if effect != Effects::EXITS => {
                return Err(pos.error("an op can have no effect but `exits`"));
            }
            (_, Some(effect)) => effect,
        };
        effects |= effect;
    }
    match source.kind {
        CallableKind::Probe => effects |= Effects::EXITS,
        CallableKind::Primitive if source.name.text.ends_with("_frame") => effects |= Effects::SWITCHES_FRAME,
        _ => {}
    }
    Ok(effects)
}
