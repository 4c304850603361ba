//! Matching regular expressions against ASCII strings.
//!
//! CPython's matcher runs signal handlers, so it is foreign code. This one runs nothing, and gives up where that one
//! would take long. It knows only the patterns for which CPython's results are those of plain backtracking.

mod graph;
mod matcher;
mod syntax;

use std::cell::RefCell;
use std::collections::HashMap;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::cpython::{Class, Owned, Pattern, Str};
use graph::Graph;
use matcher::{Matcher, Scratch};

/// In words of code. No more patterns are taken on once those that are known have this many.
const CAPACITY: usize = 1 << 16;
/// Each call compares the code, which must take less time than CPython needs to start a match.
const LONGEST_CODE: usize = 1 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchoring {
    Start,
    Whole,
    Anywhere,
}

struct Entry {
    /// The entry does not keep its pattern alive, so another may come to have the address.
    code: Box<[u32]>,
    groups: usize,
    /// `None` if the pattern is left to CPython.
    graph: Option<Graph>,
}

struct Table {
    entries: FxHashMap<usize, Entry>,
    size: usize,
    scratch: Scratch,
}

pub struct Patterns(RefCell<Table>);

impl Patterns {
    pub(super) const fn empty() -> Patterns {
        Patterns(RefCell::new(Table {
            entries: HashMap::with_hasher(FxBuildHasher),
            size: 0,
            scratch: Scratch::empty(),
        }))
    }

    /// An instance of `class` or Python's `None`, unless the work is left to CPython.
    ///
    /// # Safety
    ///
    /// `class` is `re.Match`.
    pub unsafe fn find(
        &self,
        class: Class,
        pattern: Pattern,
        text: Str,
        [from, to]: [i64; 2],
        anchoring: Anchoring,
    ) -> Option<Owned> {
        let (all, code, groups) = (text.ascii()?, pattern.code_for_strings()?, pattern.groups());
        let [from, to] = [from, to].map(|bound| bound.clamp(0, all.len() as i64) as usize);
        // A run without a limit is taken to have one of 32 bits.
        if from > to || all.len() >= u32::MAX as usize || code.len() > LONGEST_CODE {
            return None;
        }
        let Table { entries, size, scratch } = &mut *self.0.try_borrow_mut().ok()?;
        let entry = match entries.get_mut(&pattern.address()) {
            Some(entry) if *entry.code == *code && entry.groups == groups => entry,
            _ if *size > CAPACITY => return None,
            _ => learn(entries, size, pattern, code),
        };
        match Matcher::new(entry.graph.as_ref()?, &all[..to], scratch).find(from, anchoring) {
            // SAFETY: by the contract. The matcher has two marks for each group, which are positions in the text.
            Ok(Some((marks, last))) => unsafe { pattern.new_match(class, text, [from, to], marks, last) },
            Ok(None) => Some(text.gil().none().new_ref()),
            Err(matcher::TooLong) => {
                // The work is about to be done again, which must not become the rule.
                entry.graph = None;
                None
            }
        }
    }
}

#[cold]
fn learn<'a>(
    entries: &'a mut FxHashMap<usize, Entry>,
    size: &mut usize,
    pattern: Pattern,
    code: &[u32],
) -> &'a mut Entry {
    let graph = syntax::parse(code, pattern.groups()).and_then(|syntax| Graph::new(&syntax, pattern.groups()));
    let weight = |entry: &Entry| entry.code.len() + entry.graph.as_ref().map_or(0, |graph| graph.nodes.len());
    let entry = Entry { code: code.into(), groups: pattern.groups(), graph };
    *size = *size + weight(&entry) - entries.get(&pattern.address()).map_or(0, weight);
    entries.entry(pattern.address()).insert_entry(entry).into_mut()
}
