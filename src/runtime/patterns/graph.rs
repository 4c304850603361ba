//! A pattern as a graph. Each node knows what the next character must be, which spares most backtracking.

use memchr::memmem::Finder;

use super::syntax::{Appetite, Characters, Place, Repetition, Syntax, Term, UNBOUNDED};

const MOST_NODES: usize = 1 << 10;
const MOST_GROUPS: usize = 64;

/// A set of ASCII characters, which may also hold [`Symbols::END`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Symbols([u64; 4]);

impl Symbols {
    /// Stands for the end of the text.
    pub const END: u8 = 128;
    const NONE: Symbols = Symbols([0; 4]);
    const ALL: Symbols = Symbols([!0; 4]);

    fn of(characters: Characters) -> Symbols {
        Symbols([characters as u64, (characters >> 64) as u64, 0, 0])
    }

    fn or(self, other: Symbols) -> Symbols {
        Symbols(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    /// Its member, if that is one character.
    fn only_character(self) -> Option<u8> {
        let [low, high, 0, 0] = self.0 else { return None };
        let characters = Characters::from(high) << 64 | Characters::from(low);
        characters.is_power_of_two().then(|| characters.ilog2() as u8)
    }

    #[inline(always)]
    pub fn has(&self, symbol: u8) -> bool {
        self.0[usize::from(symbol / 64)] >> (symbol % 64) & 1 != 0
    }
}

/// The characters that a run takes. CPython is quick with the first two sorts, which long runs mostly are.
#[derive(Clone, Copy)]
pub enum Members {
    All,
    AllBut(u8),
    Among(Symbols),
}

impl Members {
    fn of(characters: Characters) -> Members {
        match Symbols::of(!characters).only_character() {
            Some(other) => Members::AllBut(other),
            None if characters == !0 => Members::All,
            None => Members::Among(Symbols::of(characters)),
        }
    }

    fn symbols(self) -> Symbols {
        match self {
            Members::All => Symbols::of(!0),
            Members::AllBut(other) => Symbols::of(!(1 << other)),
            Members::Among(symbols) => symbols,
        }
    }

    #[inline(always)]
    pub fn has(&self, character: u8) -> bool {
        match self {
            Members::All => true,
            Members::AllBut(other) => character != *other,
            Members::Among(symbols) => symbols.has(character),
        }
    }

    /// How many characters at the start of the text are members.
    #[inline(always)]
    pub fn span(&self, text: &[u8]) -> usize {
        match self {
            Members::All => text.len(),
            Members::AllBut(other) => memchr::memchr(*other, text).unwrap_or(text.len()),
            Members::Among(symbols) => text.iter().take_while(|&&byte| symbols.has(byte)).count(),
        }
    }
}

pub type NodeId = u16;

#[derive(Clone, Copy)]
pub enum Step {
    /// Takes one of the node's `openers`.
    One,
    Run(Members, Repetition),
    /// Goes to this node if the next one fails.
    Otherwise(NodeId),
    Mark(u32),
    At(Place),
    Look {
        body: NodeId,
        behind: u32,
        is_negated: bool,
    },
    Atomic(NodeId),
    /// The end of the pattern, or of the body of a `Look` or an `Atomic`.
    Accept,
}

pub struct Node {
    pub step: Step,
    pub next: NodeId,
    /// The node cannot succeed before any other symbol.
    pub openers: Symbols,
}

impl Node {
    /// The last position from `low` to `high` at which it may be entered.
    #[inline(always)]
    pub fn last_opening(&self, text: &[u8], low: usize, high: usize) -> Option<usize> {
        const SHORT: usize = 16;
        match (high - low > SHORT).then(|| self.openers.only_character()).flatten() {
            Some(opener) => memchr::memrchr(opener, &text[low..text.len().min(high + 1)]).map(|at| low + at),
            None => (low..high + 1).rfind(|&at| self.openers.has(text.get(at).copied().unwrap_or(Symbols::END))),
        }
    }
}

pub struct Graph {
    pub nodes: Vec<Node>,
    pub entry: NodeId,
    pub groups: usize,
    /// Where a search makes an attempt.
    pub openers: Symbols,
    /// Whether it can match only at the start of the text.
    pub is_anchored: bool,
    /// Finds the text that every match starts with, if there is one.
    pub prefix: Option<Box<Finder<'static>>>,
    /// No match has fewer characters.
    pub shortest: usize,
}

impl Graph {
    pub fn new(syntax: &Syntax, groups: usize) -> Option<Graph> {
        (groups <= MOST_GROUPS).then_some(())?;
        let is_anchored = matches!(syntax.terms.first(), Some(Term::At(Place::Start)));
        let (openers, shortest) = (Symbols::NONE, syntax.shortest);
        let mut graph = Graph { nodes: Vec::new(), entry: 0, groups, openers, is_anchored, prefix: None, shortest };
        graph.entry = graph.add_body(&syntax.terms)?;
        while graph.spread_openers() {}
        graph.openers = syntax.openers.map_or(graph.node(graph.entry).openers, Symbols::of);
        graph.prefix = graph.literal_prefix().map(|prefix| Box::new(Finder::new(&prefix).into_owned()));
        Some(graph)
    }

    fn literal_prefix(&self) -> Option<Vec<u8>> {
        let path = std::iter::successors(Some(self.node(self.entry)), |node| Some(self.node(node.next)));
        let literal = |node: &Node| node.openers.only_character().filter(|_| matches!(node.step, Step::One));
        let prefix: Vec<u8> = path.filter(|node| !matches!(node.step, Step::Mark(_))).map_while(literal).collect();
        (!prefix.is_empty()).then_some(prefix)
    }

    #[inline(always)]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[usize::from(id)]
    }

    fn add(&mut self, step: Step, next: NodeId, openers: Symbols) -> Option<NodeId> {
        self.nodes.push(Node { step, next, openers });
        (self.nodes.len() <= MOST_NODES).then_some(self.nodes.len() as NodeId - 1)
    }

    fn add_body(&mut self, terms: &[Term]) -> Option<NodeId> {
        let accept = self.add(Step::Accept, 0, Symbols::ALL)?;
        self.add_terms(terms, accept)
    }

    fn add_terms(&mut self, terms: &[Term], next: NodeId) -> Option<NodeId> {
        terms.iter().try_rfold(next, |next, term| self.add_term(term, next))
    }

    fn add_term(&mut self, term: &Term, next: NodeId) -> Option<NodeId> {
        let step = match *term {
            Term::One(members) => return self.add(Step::One, next, Symbols::of(members)),
            Term::Repeat(ref body, repetition) => return self.add_repeat(body, repetition, next),
            Term::Choice(ref bodies) => {
                let (last, others) = bodies.split_last()?;
                let last = self.add_terms(last, next)?;
                return others.iter().try_rfold(last, |rest, body| {
                    let first = self.add_terms(body, next)?;
                    self.add(Step::Otherwise(rest), first, Symbols::NONE)
                });
            }
            Term::Run(members, repetition) => Step::Run(Members::of(members), repetition),
            Term::Mark(mark) => Step::Mark(mark),
            Term::At(place) => Step::At(place),
            Term::Look { ref body, behind, is_negated } => {
                Step::Look { body: self.add_body(body)?, behind, is_negated }
            }
            Term::Atomic(ref body) => Step::Atomic(self.add_body(body)?),
        };
        self.add(step, next, Symbols::NONE)
    }

    /// Rounds that are counted are written out.
    fn add_repeat(&mut self, body: &[Term], repetition: Repetition, next: NodeId) -> Option<NodeId> {
        let Repetition { least, most, appetite } = repetition;
        let (is_endless, mut entry) = (most == UNBOUNDED, next);
        (least as usize <= MOST_NODES && !body.is_empty()).then_some(())?;
        for _ in 0..if is_endless { 1 } else { most - least } {
            let fork = self.add(Step::Accept, 0, Symbols::NONE)?;
            let round = self.add_terms(body, if is_endless { fork } else { entry })?;
            let (first, second) = if appetite == Appetite::Lazy { (next, round) } else { (round, next) };
            self.nodes[usize::from(fork)] = Node { step: Step::Otherwise(second), next: first, openers: Symbols::NONE };
            entry = fork;
        }
        // A round that adds no node must not be repeated for long.
        (0..least).try_fold(entry, |entry, _| self.add_terms(body, entry).filter(|&earlier| earlier != entry))
    }

    /// Whether anything has changed.
    fn spread_openers(&mut self) -> bool {
        let mut has_changed = false;
        for index in 0..self.nodes.len() {
            let (node, of) = (&self.nodes[index], |id| self.node(id).openers);
            let openers = match node.step {
                Step::One | Step::Accept => continue,
                Step::Run(members, Repetition { least: 1.., .. }) => members.symbols(),
                Step::Run(members, _) => members.symbols().or(of(node.next)),
                Step::Otherwise(other) => of(other).or(of(node.next)),
                Step::Atomic(body) => of(body),
                Step::Mark(_) | Step::At(_) | Step::Look { .. } => of(node.next),
            };
            has_changed |= std::mem::replace(&mut self.nodes[index].openers, openers) != openers;
        }
        has_changed
    }
}
