//! Which classes the recorder met at each instruction.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::cpython::bytecode::Decoded;
use crate::cpython::{Class, Frame, Int, Obj, StackRef, c, has};
use crate::layout::Key;
use crate::tools::journal::{Place, Site, WIDE_INT};
use crate::uops::{Expansion, Known, Rank};

/// The code's version and the instruction's offset.
pub type SiteId = (u32, u32);

#[derive(Default)]
pub struct Sites {
    all: FxHashMap<SiteId, (Place, Site)>,
    changed: FxHashSet<SiteId>,
}

/// How far below the top of the stack the operands lie that decide how an instruction runs, left to right.
fn operand_depths(instruction: &Decoded) -> Vec<usize> {
    match instruction.name() {
        "BINARY_OP" | "COMPARE_OP" | "CONTAINS_OP" | "STORE_SUBSCR" => vec![1, 0],
        "LOAD_ATTR" | "STORE_ATTR" | "UNARY_NEGATIVE" => vec![0],
        "FOR_ITER" => vec![c(Key::LOOP_POSITIONS) as usize],
        "CALL" => vec![instruction.oparg as usize + 1],
        "CALL_KW" => vec![instruction.oparg as usize + 2],
        // Where the instruction has an argument, that says whether there is a slot for keywords.
        "CALL_FUNCTION_EX" if has(Key::op_RETURN_CONST) => vec![2 + instruction.oparg as usize],
        "CALL_FUNCTION_EX" => vec![3],
        _ => Vec::new(),
    }
}

fn name_of(class: Class) -> String {
    class.name().to_string_lossy().into_owned()
}

fn class_name(value: Obj) -> String {
    let is_wide = value.exactly::<Int>().is_some_and(|int| int.value().is_none());
    if is_wide { WIDE_INT.to_owned() } else { name_of(value.class()) }
}

/// None for a function written in Python, in which time is counted on its own lines.
fn c_callee(callee: Obj) -> Option<String> {
    if callee.is_a(Known::Function) || callee.is_a(Known::Method) {
        None
    } else {
        Some(callee.downcast().map_or_else(|| class_name(callee), name_of))
    }
}

impl Sites {
    pub fn note_operands(&mut self, frame: Frame, instruction: &Decoded, place: impl FnOnce() -> Place) {
        let (depths, code, offset) = (operand_depths(instruction), frame.code(), instruction.position.offset);
        if depths.is_empty() || code.is_hidden() {
            return;
        }
        let new = || Site {
            span: code.span_at(offset),
            instruction: instruction.name().to_owned(),
            seen: vec![Default::default(); depths.len()],
            ..Site::default()
        };
        let (_, site) = self.all.entry((code.version(), offset)).or_insert_with(|| (place(), new()));
        self.changed.insert((code.version(), offset));
        let is_call = site.instruction.starts_with("CALL");
        for (seen, depth) in site.seen.iter_mut().zip(depths) {
            let value = frame.peek(depth).and_then(StackRef::object);
            seen.extend(if is_call { value.and_then(c_callee) } else { value.map(class_name) });
        }
    }

    pub fn note_expansion(&mut self, id: SiteId, expansion: &Expansion) {
        if let Some((_, site)) = self.all.get_mut(&id) {
            self.changed.insert(id);
            site.general |= expansion.rank == Rank::Fallback;
        }
    }

    /// Those that may have changed since the last call.
    pub fn take_changed(&mut self) -> impl Iterator<Item = (Place, Site)> {
        self.changed.drain().map(|id| self.all[&id].clone())
    }
}
