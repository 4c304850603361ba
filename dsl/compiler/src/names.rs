//! How DSL names are spelled in Rust.

use std::collections::HashMap;

use crate::ast::Name;
use crate::error::Result;

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false final fn \
    for gen if impl in let loop macro match mod move mut override priv pub ref return static struct trait true try \
    type typeof unsafe unsized use virtual where while yield";

/// The methods of `Machine`. A primitive with such a name would make calls ambiguous.
pub const MACHINE_METHODS: &str = "layout int float boolean null known peek pop push guard op load store call call_for_pair observe_static observe_object";

/// `name`, escaped if Rust reserves it.
pub fn identifier(name: &str) -> String {
    if matches!(name, "_" | "self" | "Self" | "super" | "crate") {
        format!("{name}_")
    } else if KEYWORDS.split(' ').any(|keyword| keyword == name) {
        format!("r#{name}")
    } else {
        name.to_owned()
    }
}

/// `_LOAD_FAST_0` is `LoadFast0`, and `PyObject_GetItem` is `PyObjectGetItem`.
pub fn variant(name: &str) -> String {
    let mut camel = String::new();
    for part in name.split('_') {
        let mixed = part.contains(char::is_lowercase);
        let mut chars = part.chars();
        camel.extend(chars.next().map(|c| c.to_ascii_uppercase()));
        camel.extend(chars.map(|c| if mixed { c } else { c.to_ascii_lowercase() }));
    }
    identifier(&camel)
}

/// The variant of `Key` for a layout constant.
pub fn key(name: &str) -> String {
    identifier(&name.replace('.', "_"))
}

/// Checks that `spell` makes distinct, valid enum variants of `names`.
pub fn check_variants<'a>(names: impl Iterator<Item = &'a Name>, spell: fn(&str) -> String) -> Result<()> {
    let mut seen = HashMap::new();
    for name in names {
        let variant = spell(&name.text);
        if variant == "ALL" || !variant.starts_with(|c: char| !c.is_ascii_digit()) {
            return Err(name.pos.error(format!("`{}` does not make a Rust name", name.text)));
        }
        if let Some(first) = seen.insert(variant.clone(), name) {
            let message = format!("`{}` and `{}` at {} are both `{variant}` in Rust", name.text, first.text, first.pos);
            return Err(name.pos.error(message));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings() {
        let names = ["_LOAD_FAST_0", "list_item", "PyObject_GetItem", "BINARY_OP", "self"];
        assert_eq!(names.map(variant), ["LoadFast0", "ListItem", "PyObjectGetItem", "BinaryOp", "Self_"]);
        assert_eq!(["type", "self", "value"].map(identifier), ["r#type", "self_", "value"]);
        assert_eq!(key("op.BINARY_OP"), "op_BINARY_OP");
    }
}
