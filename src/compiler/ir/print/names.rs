//! What constants and instructions are called.

use crate::compiler::ir::{Kind, Release, SlotIndex};
use crate::compiler::trace::{ConstId, Constants, Content, Trace};
use crate::layout::Key;
use crate::wording::printable;

/// A known object's name, or a description in angle brackets.
pub fn constant(id: ConstId, constants: &Constants) -> String {
    if let Some(known) = id.known() {
        return known.name().to_owned();
    }
    match &constants[id].content {
        Content::Int(value) => format!("<{value}>"),
        Content::Float(value) => format!("<{value:?}>"),
        Content::Text(text) => format!("<{text:?}>"),
        Content::Class { name, .. } => format!("<class {}>", printable(name)),
        Content::Code(code) => format!("<code {}>", printable(&code.name)),
        Content::Other(description) => format!("<{}>", printable(description)),
    }
}

/// An instruction's name, with whatever it holds apart from its arguments.
pub fn kind(kind: Kind, trace: &Trace) -> String {
    let name = |id| constant(id, trace.constants());
    let suffix = |release| match release {
        Release::Quiet => "",
        Release::Exit => ".checked",
        Release::Foreign => ".foreign",
    };
    match kind {
        Kind::Op(op) => op.name().to_owned(),
        Kind::Succeeds(op) => format!("succeeds.{}", op.name()),
        Kind::Guard(true) => "guard".to_owned(),
        Kind::Guard(false) => "guard_not".to_owned(),
        Kind::Constant(id) => format!("constant {}", name(id)),
        Kind::HasClass(id) => format!("has_class[{}]", name(id)),
        Kind::Box(number) => format!("box_{}", number.class().name()),
        Kind::Unbox(number) => format!("unbox_{}", number.class().name()),
        Kind::Load(field) => format!("load.{}", field.name()),
        Kind::Store(field) => format!("store.{}", field.name()),
        Kind::StoreNumber(field, number) => format!("store_{}.{}", number.class().name(), field.name()),
        Kind::Call(helper) => format!("call.{}", helper.name()),
        Kind::LoadSlot(index) => format!("load_slot[{}]", slot(index, trace)),
        Kind::SlotBits(index) => format!("slot_bits[{}]", slot(index, trace)),
        Kind::CloseSlot(index, release) => format!("close_slot{}[{}]", suffix(release), slot(index, trace)),
        Kind::Shadow(index) => format!("shadow[{}]", slot(index, trace)),
        Kind::StoreSlot(index) => format!("store_slot[{}]", slot(index, trace)),
        Kind::StoreSlotNumber(index, number) => format!("store_slot_{}[{}]", number.class().name(), slot(index, trace)),
        Kind::SetPosition(_, offset) => format!("set_position[{offset}]"),
        Kind::PushFrame(code) => format!("push_frame[{}]", name(code)),
        Kind::Recurse(frames) => format!("recurse[{frames}]"),
        Kind::Holds(strong) => format!("holds[{strong}]"),
        Kind::PopFrame(_) => "pop_frame".to_owned(),
        Kind::RunFrame(code) => format!("run_frame[{}]", name(code)),
        Kind::Drop(release) => format!("drop{}", suffix(release)),
        Kind::Decref(release) => format!("decref{}", suffix(release)),
        other => snake_case(&format!("{other:?}")),
    }
}

/// A local's number, or the name of one of the frame's own members.
fn slot(index: SlotIndex, trace: &Trace) -> String {
    let members = [
        (Key::_PyInterpreterFrame_f_executable, "code"),
        (Key::_PyInterpreterFrame_f_funcobj, "function"),
        (Key::_PyInterpreterFrame_f_globals, "globals"),
        (Key::_PyInterpreterFrame_f_builtins, "builtins"),
        (Key::_PyInterpreterFrame_f_locals, "namespace"),
    ];
    let member = members.into_iter().find(|&(key, _)| trace.layout().frame_slot(key) == index);
    member.map_or_else(|| index.to_string(), |(_, name)| name.to_owned())
}

fn snake_case(name: &str) -> String {
    let mut out = String::new();
    for character in name.chars() {
        if character.is_uppercase() && out.ends_with(char::is_alphanumeric) {
            out.push('_');
        }
        out.push(character.to_ascii_lowercase());
    }
    out
}
