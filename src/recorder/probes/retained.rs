//! What probes keep alive, so that compiled code can refer to it.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Text;
use crate::cpython::{Code, Gil, Obj, Owned, Str, Tuple, c, imports};
use crate::layout::Key;
use crate::runtime::hidden;
use crate::uops::enums::HiddenProgram;

/// There must be an end to what is kept for each place in a program.
const MOST_OF_A_KIND: usize = 4096;

/// A program, the `__future__` flags of the calling code, and the offset in that if the program is not shared.
type HiddenUse = (HiddenProgram, i64, Option<u32>);
type HiddenCode = FxHashMap<HiddenUse, Owned<Code>>;

/// Only the references to hidden code are ever given up.
#[derive(Default)]
pub struct Retained {
    pinned: RefCell<FxHashSet<Obj>>,
    names: RefCell<FxHashMap<Text, Str>>,
    keyword_names: RefCell<FxHashMap<Vec<Obj>, Tuple>>,
    /// By the calling code, for what is not shared.
    hidden_code: RefCell<FxHashMap<Option<Code>, HiddenCode>>,
    /// The structs of extension modules that have been found to agree with the layout table, by their sizes' keys.
    checked: RefCell<Vec<Key>>,
}

fn get_or_make<K: Eq + std::hash::Hash, V: Copy>(
    map: &RefCell<FxHashMap<K, V>>,
    key: K,
    make: impl FnOnce() -> Option<V>,
) -> Option<V> {
    let (found, has_room) = (map.borrow().get(&key).copied(), map.borrow().len() < MOST_OF_A_KIND);
    found.or_else(|| has_room.then(make)?.inspect(|&made| _ = map.borrow_mut().insert(key, made)))
}

impl Retained {
    /// Keeps a part of the standard library alive, which no program can tell.
    pub(super) fn pin(&self, object: Obj) -> Obj {
        if self.pinned.borrow_mut().insert(object) { object.new_ref().leak() } else { object }
    }

    pub(super) fn name(&self, gil: Gil, text: Text) -> Option<Str> {
        get_or_make(&self.names, text, || Str::try_intern(gil, text.as_str()).map(Owned::leak))
    }

    pub(super) fn keyword_names(&self, gil: Gil, names: Vec<Obj>) -> Option<Tuple> {
        let make = || Tuple::new(gil, &names).map(Owned::leak).or_else(|| (imports::PyErr_Clear(gil), None).1);
        get_or_make(&self.keyword_names, names.clone(), make)
    }

    /// The code for a call from `offset` in `caller`. A loop can get a region of its own, and so is not shared.
    pub(super) fn hidden_code(&self, program: HiddenProgram, caller: Code, offset: u32) -> Option<Code> {
        let future_flags = caller.flags() & c(Key::PyCF_MASK);
        let (owner, offset) = hidden::has_loop(program).then_some((caller, offset)).unzip();
        let key = (program, future_flags, offset);
        let found = self.hidden_code.borrow().get(&owner).and_then(|uses| uses.get(&key)).map(|code| **code);
        found.or_else(|| {
            let made = hidden::assemble(caller.gil(), program, future_flags)?;
            let code = *made;
            let replaced = self.hidden_code.borrow_mut().entry(owner).or_default().insert(key, made);
            drop(replaced);
            Some(code)
        })
    }

    /// Lets go of the hidden code that was made for a caller which is dying. As with any code, a frame keeps its own
    /// alive, and its death invalidates the recordings that mention it.
    pub fn forget_caller(&self, caller: Code) {
        let uses = self.hidden_code.borrow_mut().remove(&Some(caller));
        drop(uses);
    }

    /// The same for all hidden code.
    pub fn forget_hidden_code(&self) {
        drop(self.hidden_code.take());
    }

    /// Runs the check of the struct that has this entry in the layout table, until it passes once.
    pub(super) fn agrees(&self, entry: Key, check: impl FnOnce() -> bool) -> bool {
        let has_passed = self.checked.borrow().contains(&entry);
        has_passed || check() && (self.checked.borrow_mut().push(entry), true).1
    }
}
