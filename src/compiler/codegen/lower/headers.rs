//! The members that come before a frame's locals, for a real frame and for a stand-in.
//!
//! A stand-in serves a region that runs no foreign code, and has only the members that such a region reads.

use cranelift_codegen::ir::types::{I8, I16, I32};
use cranelift_codegen::ir::{self as clif, InstBuilder};

use super::Lowering;
use crate::compiler::ir::Value;
use crate::layout::Key;

/// Where a member's value comes from. It is only fetched for its store, so that it holds no register before.
#[derive(Clone, Copy)]
pub enum Member {
    Register(clif::Value),
    Value(Value),
    Word(i64),
    /// A member of another struct.
    CopyOf(clif::Value, Key),
}

impl Lowering<'_, '_> {
    /// Writes what every frame has: its code, its caller, its globals and its builtins, in the order given. It starts
    /// without a mapping of locals or a frame object.
    pub(super) fn write_header(&mut self, frame: clif::Value, members: [(Key, Member); 4]) {
        let absent = [Key::_PyInterpreterFrame_f_locals, Key::_PyInterpreterFrame_frame_obj];
        for (key, member) in members.into_iter().chain(absent.map(|key| (key, Member::Word(0)))) {
            let value = match member {
                Member::Register(value) => value,
                Member::Value(value) => self.get(value),
                Member::Word(word) => self.emit.word(word),
                Member::CopyOf(base, source) => self.emit.get(base, source),
            };
            self.emit.set(frame, key, value);
        }
    }

    /// Writes the members that are narrower than a word, with one store if they are adjacent.
    pub(super) fn set_small_members(&mut self, frame: clif::Value, owner: Key) {
        let members = [
            (Key::_PyInterpreterFrame_return_offset, I16, 0),
            (Key::_PyInterpreterFrame_owner, I8, self.emit.c(owner)),
            (Key::_PyInterpreterFrame_visited, I8, 0),
        ];
        let start = self.emit.c(members[0].0);
        let packed = [(members[0].0, I32, members[1].2 << 16)];
        let adjacent = members.map(|member| self.emit.c(member.0) - start) == [0, 2, 3];
        for &(member, ty, value) in if adjacent { &packed[..] } else { &members[..] } {
            let value = self.emit.ins().iconst(ty, value);
            self.emit.set(frame, member, value);
        }
    }
}
