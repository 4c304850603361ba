//! The module `enums`: a Rust enum for each one that the DSL declares.

use super::{path, rustdoc};
use crate::builder::Definitions;
use crate::defs::Enum;
use crate::names;

pub fn generate(defs: &Definitions) -> String {
    let mut out = String::new();
    emit!(out, "/// The DSL's enums. A trace holds a member as its number.\npub mod enums {{");
    defs.enums.iter().for_each(|definition| enumeration(&mut out, definition));
    out + "}\n\n"
}

fn enumeration(out: &mut String, Enum { name, doc, members }: &Enum) {
    rustdoc(out, doc);
    emit!(out, "#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]\n#[repr(i64)]\npub enum {} {{", name.text);
    for member in members.iter() {
        rustdoc(out, &member.doc);
        emit!(out, "    {} = {},", names::variant(&member.name.text), member.number);
    }
    emit!(out, "}}\n\nimpl {} {{", name.text);
    emit!(out, "    pub fn from_number(number: i64) -> Option<Self> {{\n        match number {{");
    for member in members.iter() {
        emit!(out, "            {} => Some({}),", member.number, path("Self", &member.name));
    }
    emit!(out, "            _ => None,\n        }}\n    }}\n}}\n");
}
