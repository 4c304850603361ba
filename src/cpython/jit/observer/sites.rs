//! Which classes the recorder met at each instruction.

use std::collections::BTreeMap;

use super::line_of;
use crate::cpython::bytecode::Decoded;
use crate::cpython::frame::Frame;
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, imports};
use crate::engine::journal::{Site, WIDE_INT};
use crate::layout::Key;
use crate::uops::{Expansion, Known, Rank};

imports! {
    fn PyCode_Addr2Location(code: Obj, byte_offset: i32, a: *mut i32, b: *mut i32, c: *mut i32, d: *mut i32) -> i32;
}

/// The code's version and the instruction's offset.
pub type SiteId = (u32, u32);

#[derive(Default)]
pub struct Sites(BTreeMap<SiteId, Site>);

/// How far below the top of the stack the operands lie that decide how an instruction runs, left to right.
fn operand_depths(instruction: &Decoded) -> Vec<usize> {
    match instruction.name() {
        "BINARY_OP" | "COMPARE_OP" | "CONTAINS_OP" | "STORE_SUBSCR" => vec![1, 0],
        "LOAD_ATTR" | "STORE_ATTR" | "UNARY_NEGATIVE" => vec![0],
        "FOR_ITER" => vec![1],
        "CALL" => vec![instruction.oparg as usize + 1],
        "CALL_KW" => vec![instruction.oparg as usize + 2],
        _ => Vec::new(),
    }
}

fn c_name(name: Ptr) -> String {
    name.c_string().to_string_lossy().into_owned()
}

fn class_name(value: Obj) -> String {
    let is_wide = value.is_a(Known::Int) && value.int_value().is_none();
    if is_wide { WIDE_INT.to_owned() } else { c_name(value.class().get(Key::PyTypeObject_tp_name)) }
}

/// None for a function written in Python, in which time is counted on its own lines.
fn c_callee(callee: Obj) -> Option<String> {
    if callee.is_a(Known::Function) || callee.is_a(Known::Method) {
        None
    } else if callee.is_class() {
        Some(c_name(callee.get(Key::PyTypeObject_tp_name)))
    } else {
        Some(class_name(callee))
    }
}

impl Sites {
    pub fn note_operands(&mut self, frame: Frame, instruction: &Decoded) -> Option<SiteId> {
        let (depths, code, offset) = (operand_depths(instruction), frame.code(), instruction.position.offset);
        if depths.is_empty() || code.is_hidden_code() {
            return None;
        }
        let id = (code.get(Key::PyCodeObject_co_version), offset);
        let site = self.0.entry(id).or_insert_with(|| {
            let mut span = [0; 4];
            let [line, column, end_line, end_column] = span.each_mut().map(std::ptr::from_mut);
            PyCode_Addr2Location(code, 2 * offset as i32, line, column, end_line, end_column);
            let seen = vec![Default::default(); depths.len()];
            Site {
                at: line_of(code, offset),
                span,
                instruction: instruction.name().to_owned(),
                seen,
                ..Site::default()
            }
        });
        let is_call = site.instruction.starts_with("CALL");
        for (seen, depth) in site.seen.iter_mut().zip(depths) {
            let slot = frame.stack().iter().nth_back(depth).filter(|slot| slot.as_int().is_none());
            let value = slot.and_then(|slot| slot.object().present());
            seen.extend(if is_call { value.and_then(c_callee) } else { value.map(class_name) });
        }
        Some(id)
    }

    pub fn note_expansion(&mut self, id: SiteId, expansion: &Expansion) {
        if let Some(site) = self.0.get_mut(&id) {
            let mut effects = expansion.uops.iter().map(|(opcode, _)| opcode.info().effects);
            site.general |= expansion.rank == Rank::Fallback;
            site.calls_c |= effects.any(|effects| effects.foreign || effects.raises);
        }
    }

    pub fn into_list(self) -> Vec<Site> {
        self.0.into_values().collect()
    }
}
