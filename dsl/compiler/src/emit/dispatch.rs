//! `helper_table.rs` and `probe_table.rs`: from enum variants to the Rust functions of the same names.

use super::path;
use crate::ast::CallableKind;
use crate::builder::Definitions;
use crate::names::identifier;

pub fn helpers(defs: &Definitions) -> String {
    let mut out = String::from("match helper {\n");
    for helper in defs.callables_of(CallableKind::Helper) {
        let address = format!("{} as *const () as usize", identifier(&helper.name.text));
        let address = super::option((!helper.linkage.external).then_some(address));
        emit!(out, "    {} => {address},", path("Helper", &helper.name));
    }
    out + "}\n"
}

pub fn probes(defs: &Definitions) -> String {
    let mut out = String::from("match probe {\n");
    for probe in defs.callables_of(CallableKind::Probe) {
        emit!(out, "    {} => Answer::bits({}(cx, args)),", path("Probe", &probe.name), identifier(&probe.name.text));
    }
    out + "}\n"
}
