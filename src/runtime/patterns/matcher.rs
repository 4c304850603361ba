//! Walking a pattern's graph, with backtracking.

use super::Anchoring;
use super::graph::{Graph, Members, NodeId, Step, Symbols};
use super::syntax::{Appetite, Place, Repetition, is_word};
use crate::cpython::holds;
use crate::layout::Key;

/// In nodes visited and characters passed. It is a few milliseconds, for which signals must wait.
const MOST_WORK: usize = 1 << 20;
const MOST_UNDOS: usize = 1 << 14;

pub struct TooLong;

/// Where a match starts and ends.
pub type Span = (usize, usize);

#[derive(Clone, Copy)]
enum Undo {
    /// The node is still to be tried at `at`, and then at each position on the way to `last`.
    Retry {
        node: NodeId,
        at: usize,
        last: usize,
    },
    /// The lazy run at this node may take the character at `at`, and more up to `limit`.
    Extend {
        node: NodeId,
        at: usize,
        limit: usize,
    },
    Unmark {
        mark: u32,
        old: i64,
        old_last: i64,
    },
}

/// Memory that is used again.
pub struct Scratch {
    undos: Vec<Undo>,
    marks: Vec<i64>,
}

impl Scratch {
    pub const fn empty() -> Scratch {
        Scratch { undos: Vec::new(), marks: Vec::new() }
    }
}

pub struct Matcher<'a> {
    graph: &'a Graph,
    text: &'a [u8],
    undos: &'a mut Vec<Undo>,
    marks: &'a mut [i64],
    /// The group that was closed last, or -1.
    last: i64,
    work: usize,
}

impl<'a> Matcher<'a> {
    pub fn new(graph: &'a Graph, text: &'a [u8], scratch: &'a mut Scratch) -> Matcher<'a> {
        let Scratch { undos, marks } = scratch;
        undos.clear();
        marks.clear();
        marks.resize(2 * graph.groups + 2, -1);
        Matcher { graph, text, undos, marks, last: -1, work: 0 }
    }

    /// The start and the end of each group of the match that has just been found, and the group that was closed last.
    pub fn marks(&self) -> (&[i64], i64) {
        (self.marks, self.last)
    }

    /// Forgets that match. The work that it took still counts.
    pub fn reset(&mut self) {
        self.undos.clear();
        self.marks.fill(-1);
        self.last = -1;
    }

    /// The span of the first match. With `must_advance`, an empty one at `from` does not count.
    pub fn find(&mut self, from: usize, anchoring: Anchoring, must_advance: bool) -> Result<Option<Span>, TooLong> {
        let least_end = if anchoring == Anchoring::Whole { self.text.len() } else { from + usize::from(must_advance) };
        let (graph, is_search) = (self.graph, anchoring == Anchoring::Anywhere);
        let Some(latest) = self.text.len().checked_sub(graph.shortest) else { return Ok(None) };
        let (mut from, last) = (from, if is_search && !graph.is_anchored { latest } else { latest.min(from) });
        while from <= last {
            let Some(start) = (if is_search { self.next_attempt(from, last) } else { Some(from) }) else { break };
            from = start + 1;
            if let Some(end) = self.walk(graph.entry, start, least_end)? {
                (self.marks[0], self.marks[1]) = (start as i64, end as i64);
                return Ok(Some((start, end)));
            }
        }
        Ok(None)
    }

    /// The first position from `from` to `last` at which a search makes an attempt.
    #[inline(always)]
    fn next_attempt(&self, from: usize, last: usize) -> Option<usize> {
        let skipped = self.graph.prefix.as_ref().map_or(Some(0), |prefix| prefix.find(&self.text[from..]))?;
        (from + skipped..last + 1).find(|&at| self.graph.openers.has(self.symbol(at)))
    }

    #[inline(always)]
    fn symbol(&self, at: usize) -> u8 {
        self.text.get(at).copied().unwrap_or(Symbols::END)
    }

    #[inline(always)]
    fn may_enter(&self, node: NodeId, at: usize) -> bool {
        self.graph.node(node).openers.has(self.symbol(at))
    }

    fn is_at(&self, place: Place, at: usize) -> bool {
        let (before, after) = (self.symbol(at.wrapping_sub(1)), self.symbol(at));
        match place {
            Place::Start => at == 0,
            Place::LineStart => at == 0 || before == b'\n',
            Place::End => after == Symbols::END,
            Place::LastLineEnd => after == Symbols::END || after == b'\n' && at + 1 == self.text.len(),
            Place::LineEnd => after == Symbols::END || after == b'\n',
            Place::Boundary => is_word(before) != is_word(after),
            Place::NoBoundary if self.text.is_empty() => holds(Key::NO_BOUNDARY_MATCHES_EMPTY),
            Place::NoBoundary => is_word(before) == is_word(after),
        }
    }

    /// Where the run at node `id` first ends.
    #[inline(always)]
    fn run(&mut self, id: NodeId, members: &Members, repetition: Repetition, at: usize) -> Option<usize> {
        let (shortest, limit) = (at + repetition.least as usize, self.text.len().min(at + repetition.most as usize));
        if shortest > limit {
            return None;
        }
        let reach = if repetition.appetite == Appetite::Lazy { shortest } else { limit };
        let end = at + members.span(&self.text[at..reach]);
        self.work += end - at;
        match repetition.appetite {
            _ if end < shortest => return None,
            Appetite::Greedy if end > shortest => {
                self.undos.push(Undo::Retry { node: self.graph.node(id).next, at: end - 1, last: shortest });
            }
            Appetite::Lazy => self.undos.push(Undo::Extend { node: id, at: end, limit }),
            _ => {}
        }
        Some(end)
    }

    /// Undoes what was done since the latest choice above `floor`, and gives what is to be tried instead.
    #[inline(always)]
    fn backtrack(&mut self, floor: usize) -> Option<(NodeId, usize)> {
        while self.undos.len() > floor {
            match self.undos.pop()? {
                Undo::Unmark { mark, old, old_last } => (self.marks[mark as usize], self.last) = (old, old_last),
                Undo::Retry { node, at, last } => {
                    let Some(at) = self.graph.node(node).last_opening(self.text, last, at) else { continue };
                    if at > last {
                        self.undos.push(Undo::Retry { node, at: at - 1, last });
                    }
                    return Some((node, at));
                }
                Undo::Extend { node, at, limit } => {
                    let run = self.graph.node(node);
                    let Step::Run(ref members, _) = run.step else { unreachable!("only a run is extended") };
                    for end in at + 1..limit + 1 {
                        self.work += 1;
                        if !members.has(self.text[end - 1]) {
                            break;
                        } else if self.may_enter(run.next, end) {
                            self.undos.push(Undo::Extend { node, at: end, limit });
                            return Some((run.next, end));
                        }
                    }
                }
            }
        }
        None
    }

    /// The same as `walk`, but a success is final, and leaves only its marks to be undone.
    fn walk_once(&mut self, body: NodeId, at: usize) -> Result<Option<usize>, TooLong> {
        let floor = self.undos.len();
        let end = self.walk(body, at, 0)?;
        self.undos.extract_if(floor.., |undo| !matches!(undo, Undo::Unmark { .. })).for_each(drop);
        Ok(end)
    }

    /// Where the first way from this node to an `Accept` ends, of those that reach `least_end`.
    fn walk(&mut self, mut id: NodeId, mut at: usize, least_end: usize) -> Result<Option<usize>, TooLong> {
        let (graph, floor) = (self.graph, self.undos.len());
        loop {
            self.work += 1;
            if self.work > MOST_WORK || self.undos.len() > MOST_UNDOS {
                return Err(TooLong);
            }
            let node = graph.node(id);
            let end = match node.step {
                _ if !node.openers.has(self.symbol(at)) => None,
                Step::One => Some(at + 1),
                Step::Run(ref members, repetition) => self.run(id, members, repetition, at),
                Step::Otherwise(other) if !self.may_enter(node.next, at) => {
                    id = other;
                    continue;
                }
                Step::Otherwise(other) => {
                    if self.may_enter(other, at) {
                        self.undos.push(Undo::Retry { node: other, at, last: at });
                    }
                    Some(at)
                }
                Step::Mark(mark) => {
                    let old = std::mem::replace(&mut self.marks[mark as usize], at as i64);
                    self.undos.push(Undo::Unmark { mark, old, old_last: self.last });
                    if mark % 2 == 1 {
                        self.last = (mark / 2).into();
                    }
                    Some(at)
                }
                Step::At(place) => self.is_at(place, at).then_some(at),
                Step::Look { body, behind, is_negated } => {
                    let end = at.checked_sub(behind as usize).map_or(Ok(None), |start| self.walk_once(body, start))?;
                    (end.is_some() != is_negated).then_some(at)
                }
                Step::Atomic(body) => self.walk_once(body, at)?,
                Step::Accept if at < least_end => None,
                Step::Accept => return Ok(Some(at)),
            };
            let Some(next) = end.map(|end| (node.next, end)).or_else(|| self.backtrack(floor)) else { return Ok(None) };
            (id, at) = next;
        }
    }
}
