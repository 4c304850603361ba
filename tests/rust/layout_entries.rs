//! Every entry of `tools/layout/entries.txt` is used, by the Rust source or by the DSL.

use std::collections::HashSet;

use uoplift::layout::Key;

use crate::source::{files, tokens};

/// Generic code takes the sizes of these structs through `CSized`, so no line names them.
const SIZED_BY_TYPE: &[&str] = &[
    "PyMemberDef",
    "_PyUOpInstruction",
    "_Py_GlobalMonitors",
    "_Py_LocalMonitors",
    "_Py_SpecialMethod",
    "_Py_freelist",
    "gc_generation",
    "gc_generation_stats",
    "gc_old_stats_buffer",
    "intrinsic_func1_info",
    "intrinsic_func2_info",
    "setentry",
];

/// The words of a file, and each `Struct::member` as its `Key` is spelled.
fn mentions(text: &str) -> Vec<String> {
    let tokens = tokens(text);
    let renamed: Vec<_> = tokens.windows(3).filter(|it| it[1] == "as").map(|it| (it[2], it[0])).collect();
    let mut names: Vec<_> = tokens.iter().map(|token| token.to_string()).collect();
    for at in 0..tokens.len() {
        match tokens[at..] {
            // A macro is given the members, each after an `=`.
            [owner, "::", "$", ..] => {
                names.extend(tokens.windows(2).filter(|it| it[0] == "=").map(|it| format!("{owner}_{}", it[1])));
            }
            [owner, "::", "r", "#", member, ..] | [owner, "::", member, ..] => {
                let originals = renamed.iter().filter(|it| it.0 == owner).map(|it| it.1);
                names.extend(originals.chain([owner]).map(|owner| format!("{owner}_{member}")));
            }
            _ => {}
        }
    }
    names
}

fn unused<'a>(entries: impl IntoIterator<Item = &'a str>, texts: &[&str]) -> Vec<&'a str> {
    let mut used: HashSet<_> = texts.iter().flat_map(|text| mentions(text)).collect();
    used.extend(SIZED_BY_TYPE.iter().map(|name| format!("sizeof_{name}")));
    entries.into_iter().filter(|entry| !used.contains(&entry.replace('.', "_"))).collect()
}

#[test]
fn every_entry_is_used() {
    let files = files();
    // The DSL's families build names from parts, so its uses are read from the generated code.
    let mut texts = vec![include_str!(concat!(env!("OUT_DIR"), "/uops.rs"))];
    texts.extend(files.iter().map(|(_, text)| text.as_str()));
    let entries = Key::ALL.iter().map(|key| key.name()).filter(|name| !name.starts_with("op."));
    assert_eq!(unused(entries, &texts), [""; 0], "remove these from tools/layout/entries.txt");
}

#[test]
fn an_entry_without_a_use_is_found() {
    let text = "use structs::Cell as C; f(Key::FLAG, Key::List_size, List::items, C::r#ref); // Key::MASK";
    let entries = ["FLAG", "List.size", "List.items", "Cell.ref", "MASK", "Cell.items", "sizeof.List"];
    assert_eq!(unused(entries, &[text]), ["MASK", "Cell.items", "sizeof.List"]);
}
