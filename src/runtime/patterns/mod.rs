//! Matching regular expressions against ASCII strings.
//!
//! CPython's matcher runs signal handlers, so it is foreign code. This one runs nothing, and gives up where that one
//! would take long. It knows only the patterns for which CPython's results are those of plain backtracking.

mod graph;
pub mod iterator;
mod matcher;
mod syntax;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::cpython::{Class, Owned, Pattern, Str};
use graph::Graph;
pub use matcher::Span;
use matcher::{Matcher, Scratch, TooLong};

/// In words of code. No more patterns are taken on once those that are known have this many.
const CAPACITY: usize = 1 << 16;
/// Each call compares the code, which must take less time than CPython needs to start a match.
const LONGEST_CODE: usize = 1 << 10;
/// All the matches of a scan share one limit on the work, which a longer text would reach with ordinary patterns.
const LONGEST_SCAN: usize = 1 << 16;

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

pub struct Patterns {
    table: RefCell<Table>,
    /// `re.Match` and `re.Pattern`, once an [`iterator`] has been made.
    classes: Cell<Option<[Class; 2]>>,
}

impl Patterns {
    pub(super) const fn empty() -> Patterns {
        let table = Table { entries: HashMap::with_hasher(FxBuildHasher), size: 0, scratch: Scratch::empty() };
        Patterns { table: RefCell::new(table), classes: Cell::new(None) }
    }

    /// Has `work` run a matcher for the pattern on `text`, unless the work is left to CPython.
    #[inline(always)]
    fn with_matcher<R>(
        &self,
        pattern: Pattern,
        text: &[u8],
        work: impl FnOnce(&mut Matcher) -> Result<Option<R>, TooLong>,
    ) -> Option<R> {
        let (code, groups) = (pattern.code_for_strings()?, pattern.groups());
        // A run without a limit is taken to have one of 32 bits.
        if text.len() >= u32::MAX as usize || code.len() > LONGEST_CODE {
            return None;
        }
        let Table { entries, size, scratch } = &mut *self.table.try_borrow_mut().ok()?;
        let entry = match entries.get_mut(&pattern.address()) {
            Some(entry) if *entry.code == *code && entry.groups == groups => entry,
            _ if *size > CAPACITY => return None,
            _ => learn(entries, size, pattern, code),
        };
        work(&mut Matcher::new(entry.graph.as_ref()?, text, scratch)).unwrap_or_else(|TooLong| {
            // The work is about to be done again, which must not become the rule.
            entry.graph = None;
            None
        })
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
        let all = text.ascii()?;
        let [from, to] = [from, to].map(|bound| bound.clamp(0, all.len() as i64) as usize);
        (from <= to).then_some(())?;
        self.with_matcher(pattern, &all[..to], |matcher| {
            let is_found = matcher.find(from, anchoring, false)?.is_some();
            let (marks, last) = matcher.marks();
            // SAFETY: by the contract. The matcher has two marks for each group, which are positions in the text.
            let new_match = || unsafe { pattern.new_match(class, text, [from, to], marks, last) };
            Ok(if is_found { new_match() } else { Some(text.gil().none().new_ref()) })
        })
    }

    /// The same for the match that `finditer` gives after one that ends at `from`. It `must_advance` if that one was empty.
    ///
    /// # Safety
    ///
    /// As for [`Patterns::find`].
    pub unsafe fn find_from(
        &self,
        class: Class,
        pattern: Pattern,
        text: Str,
        from: usize,
        must_advance: bool,
    ) -> Option<Owned> {
        self.with_matcher(pattern, text.ascii()?, |matcher| {
            let is_found = matcher.find(from, Anchoring::Anywhere, must_advance)?.is_some();
            let (marks, last) = matcher.marks();
            // SAFETY: as above.
            let new_match = || unsafe { pattern.new_match(class, text, [0, text.len()], marks, last) };
            Ok(if is_found { new_match() } else { Some(text.gil().none().new_ref()) })
        })
    }

    /// Whether the pattern is one that the matcher knows, and the text one that it takes.
    pub fn can_scan(&self, pattern: Pattern, text: Str) -> bool {
        let text = text.ascii().filter(|text| text.len() <= LONGEST_SCAN);
        text.and_then(|text| self.with_matcher(pattern, text, |_| Ok(Some(())))).is_some()
    }

    /// Calls `visit` with the marks of each of the first `limit` matches that do not overlap. It gives `None` as soon as
    /// `visit` does, or if the work is left to CPython.
    #[inline(always)]
    pub fn scan(
        &self,
        pattern: Pattern,
        text: Str,
        limit: usize,
        mut visit: impl FnMut(&[i64]) -> Option<()>,
    ) -> Option<()> {
        self.with_matcher(pattern, text.ascii().filter(|text| text.len() <= LONGEST_SCAN)?, |matcher| {
            let (mut from, mut must_advance) = (0, false);
            for _ in 0..limit {
                let Some((start, end)) = matcher.find(from, Anchoring::Anywhere, must_advance)? else { break };
                if visit(matcher.marks().0).is_none() {
                    return Ok(None);
                }
                matcher.reset();
                (from, must_advance) = (end, start == end);
            }
            Ok(Some(()))
        })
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
