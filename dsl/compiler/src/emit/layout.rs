//! `layout.rs`: the names of the layout constants, and each release's values. `structs.rs`: the typed members.

use std::collections::BTreeMap;

use super::{commas, key};
use crate::layout::{ABSENT, Layouts, Release};
use crate::names;

pub fn generate(layouts: &Layouts) -> String {
    let mut out = String::new();
    emit!(out, "/// A constant that each CPython release gives a value.");
    emit!(out, "#[allow(non_camel_case_types, missing_docs, clippy::upper_case_acronyms)]");
    emit!(out, "#[derive(Clone, Copy, Debug, PartialEq, Eq)]\npub enum Key {{");
    for name in layouts.keys.iter() {
        emit!(out, "    {},", names::key(&name.text));
    }
    emit!(out, "}}\n\nimpl Key {{");
    emit!(out, "    /// Every key, in the order of a layout's values.");
    emit!(out, "    pub const ALL: &[Self] = &[{}];\n", commas(layouts.keys.iter().map(key)));
    emit!(out, "    /// Its name in the layout tables.\n    pub fn name(self) -> &'static str {{");
    let quoted = commas(layouts.keys.iter().map(|name| format!("{:?}", name.text)));
    emit!(out, "        static NAMES: &[&str] = &[{quoted}];\n        NAMES[self as usize]\n    }}\n}}\n");
    emit!(out, "/// The value of a key that a release lacks.\npub const ABSENT: i64 = {ABSENT};\n");
    let tables: Vec<_> = layouts.releases.chunk_by(|a, b| a.values == b.values).collect();
    for (index, equal) in tables.iter().enumerate() {
        emit!(out, "static TABLE_{index}: [i64; Key::ALL.len()] = {:?};", equal[0].values);
    }
    emit!(out, "/// The supported releases, oldest first.\npub static RELEASES: &[Layout] = &[");
    for (index, equal) in tables.iter().enumerate() {
        for Release { version, .. } in *equal {
            emit!(out, "    Layout {{ version: {version:?}, values: &TABLE_{index} }},");
        }
    }
    emit!(out, "];");
    out
}

/// `*T` is a pointer, `[]T` an array and `fn:T` a function pointer. Any other name must be in scope.
fn rust_type(ty: &str) -> String {
    let wrappers = [("*", "Ptr"), ("[]", "Items"), ("fn:", "Option")];
    let wrap = |(prefix, wrapper)| Some(format!("{wrapper}<{}>", rust_type(ty.strip_prefix(prefix)?)));
    wrappers.into_iter().find_map::<String, _>(wrap).unwrap_or_else(|| ty.to_owned())
}

pub fn structs(layouts: &Layouts) -> String {
    let mut structs = BTreeMap::<&str, (String, String)>::new();
    for (name, ty) in layouts.keys.iter().zip(&layouts.types) {
        match (name.text.split_once('.'), ty) {
            (Some(("sizeof", sized)), _) => {
                let size = &mut structs.entry(sized).or_default().1;
                emit!(size, "impl CSized for {sized} {{\n    const SIZE: Key = {};\n}}", key(name));
            }
            (Some((owner, member)), Some(ty)) => {
                let (members, member, ty) =
                    (&mut structs.entry(owner).or_default().0, names::key(member), rust_type(ty));
                emit!(members, "    pub const {member}: Member<Self, {ty}> = Member::new({});", key(name));
            }
            _ => {}
        }
    }
    let mut out = String::new();
    for (name, (members, size)) in structs {
        emit!(out, "#[repr(C)]\npub struct {name}([u8; 0]);\nimpl {name} {{\n{members}}}\n{size}");
    }
    out
}
