//! `layout.rs`: the names of the layout constants, and each release's values.

use super::{commas, key};
use crate::layout::{Layouts, Release};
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
    emit!(out, "/// The supported releases, oldest first.\npub static RELEASES: &[Layout] = &[");
    for Release { version, values } in &layouts.releases {
        emit!(out, "    Layout {{ version: {version:?}, values: &{values:?} }},");
    }
    emit!(out, "];");
    out
}
