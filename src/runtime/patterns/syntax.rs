//! Reading the code that `re` compiles a pattern to. The numbers are those of `re._constants`, whose version the
//! self-test checks.

const FAILURE: u32 = 0;
const SUCCESS: u32 = 1;
const ANY: u32 = 2;
const ANY_ALL: u32 = 3;
const ASSERT: u32 = 4;
const ASSERT_NOT: u32 = 5;
const AT: u32 = 6;
const BRANCH: u32 = 7;
const CATEGORY: u32 = 8;
const CHARSET: u32 = 9;
const BIGCHARSET: u32 = 10;
const IN: u32 = 13;
const INFO: u32 = 14;
const JUMP: u32 = 15;
const LITERAL: u32 = 16;
const MARK: u32 = 17;
const MAX_UNTIL: u32 = 18;
const MIN_UNTIL: u32 = 19;
const NOT_LITERAL: u32 = 20;
const NEGATE: u32 = 21;
const RANGE: u32 = 22;
const REPEAT: u32 = 23;
const REPEAT_ONE: u32 = 24;
const MIN_REPEAT_ONE: u32 = 26;
const ATOMIC_GROUP: u32 = 27;
const POSSESSIVE_REPEAT_ONE: u32 = 29;
const IN_IGNORE: u32 = 31;
const LITERAL_IGNORE: u32 = 32;
const NOT_LITERAL_IGNORE: u32 = 33;
const IN_UNI_IGNORE: u32 = 39;
const LITERAL_UNI_IGNORE: u32 = 40;
const NOT_LITERAL_UNI_IGNORE: u32 = 41;
const INFO_HAS_CHARSET: u32 = 4;
pub const UNBOUNDED: u32 = u32::MAX;

const DEEPEST: usize = 16;

/// A bit for each ASCII character.
pub type Characters = u128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Start,
    LineStart,
    End,
    /// The end, or before a newline that ends the text.
    LastLineEnd,
    LineEnd,
    Boundary,
    NoBoundary,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Appetite {
    Greedy,
    Lazy,
    Possessive,
}

#[derive(Clone, Copy)]
pub struct Repetition {
    pub least: u32,
    pub most: u32,
    pub appetite: Appetite,
}

pub enum Term {
    One(Characters),
    Run(Characters, Repetition),
    Repeat(Vec<Term>, Repetition),
    Choice(Vec<Vec<Term>>),
    /// Group 1 has the marks 2 and 3.
    Mark(u32),
    At(Place),
    Look {
        body: Vec<Term>,
        behind: u32,
        is_negated: bool,
    },
    Atomic(Vec<Term>),
}

pub struct Syntax {
    pub terms: Vec<Term>,
    /// Where CPython's search makes an attempt, if it is not everywhere. Flags that apply to a part of the pattern can
    /// make this less than what the terms allow.
    pub openers: Option<Characters>,
    /// No match has fewer characters.
    pub shortest: usize,
}

fn characters(has: impl Fn(u8) -> bool) -> Characters {
    (0..128).filter(|&byte| has(byte)).fold(0, |all, byte| all | 1 << byte)
}

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn literal(code_point: u32) -> Characters {
    1_u128.checked_shl(code_point).unwrap_or(0)
}

/// The characters whose lower case is in the set.
fn either_case(set: Characters) -> Characters {
    characters(|byte| set >> byte.to_ascii_lowercase() & 1 != 0)
}

/// Each category is followed by its opposite. Those from 10 on are Unicode's.
fn category(number: u32) -> Option<Characters> {
    let set = match number & !1 {
        0 | 10 => characters(|byte| byte.is_ascii_digit()),
        2 => characters(|byte| matches!(byte, b'\t'..=b'\r' | b' ')),
        12 => characters(|byte| matches!(byte, b'\t'..=b'\r' | 0x1c..=b' ')),
        4 | 14 => characters(is_word),
        _ => return None,
    };
    Some(if number & 1 == 0 { set } else { !set })
}

fn bitmap(words: &[u32]) -> Option<Characters> {
    Some(words.get(..4)?.iter().rfold(0, |all, &word| all << 32 | Characters::from(word)))
}

fn set(mut code: &[u32]) -> Option<Characters> {
    let (mut all, mut is_negated) = (0, false);
    loop {
        let (members, length) = match *code {
            [FAILURE, ..] => return Some(if is_negated { !all } else { all }),
            [NEGATE, ..] if all == 0 && !is_negated => (is_negated = true, (0, 1)).1,
            [LITERAL, code_point, ..] => (literal(code_point), 2),
            [CATEGORY, number, ..] => (category(number)?, 2),
            [RANGE, low, high, ..] => (characters(|byte| (low..=high).contains(&byte.into())), 3),
            [CHARSET, ref words @ ..] => (bitmap(words)?, 9),
            // A byte for each 256 characters says which of the bitmaps is theirs.
            [BIGCHARSET, count, first, ..] => {
                (bitmap(code.get(66 + 8 * usize::from(first.to_ne_bytes()[0])..)?)?, 66 + 8 * count as usize)
            }
            _ => return None,
        };
        all |= members;
        code = code.get(length..)?;
    }
}

/// What the first instruction matches, if that is a single character, and its length.
fn unit(code: &[u32]) -> Option<(Characters, usize)> {
    Some(match *code {
        [FAILURE, ..] => (0, 1),
        [ANY, ..] => (!literal(b'\n'.into()), 1),
        [ANY_ALL, ..] => (!0, 1),
        [LITERAL, code_point, ..] => (literal(code_point), 2),
        [NOT_LITERAL, code_point, ..] => (!literal(code_point), 2),
        [LITERAL_IGNORE | LITERAL_UNI_IGNORE, code_point, ..] => (either_case(literal(code_point)), 2),
        [NOT_LITERAL_IGNORE | NOT_LITERAL_UNI_IGNORE, code_point, ..] => (!either_case(literal(code_point)), 2),
        [IN, skip, ref members @ ..] => (set(members)?, 1 + skip as usize),
        [IN_IGNORE | IN_UNI_IGNORE, skip, ref members @ ..] => (either_case(set(members)?), 1 + skip as usize),
        _ => return None,
    })
}

fn place(number: u32) -> Option<Place> {
    Some(match number {
        0 | 2 => Place::Start,
        1 => Place::LineStart,
        3 | 10 => Place::Boundary,
        4 | 11 => Place::NoBoundary,
        5 => Place::LastLineEnd,
        6 => Place::LineEnd,
        7 => Place::End,
        _ => return None,
    })
}

fn may_be_empty(terms: &[Term]) -> bool {
    terms.iter().all(|term| match term {
        Term::One(_) => false,
        Term::Run(_, repetition) => repetition.least == 0,
        Term::Repeat(body, repetition) => repetition.least == 0 || may_be_empty(body),
        Term::Choice(bodies) => bodies.iter().any(|body| may_be_empty(body)),
        Term::Atomic(body) => may_be_empty(body),
        Term::Mark(_) | Term::At(_) | Term::Look { .. } => true,
    })
}

struct Parser {
    groups: usize,
    opened: usize,
}

impl Parser {
    /// CPython undoes marks properly only if groups are nested, and numbered in order.
    fn terms(&mut self, mut code: &[u32], depth: usize) -> Option<Vec<Term>> {
        let (mut terms, mut open) = (Vec::new(), Vec::new());
        while !code.is_empty() {
            let (term, length) = self.term(code, depth.checked_sub(1)?)?;
            if let Term::Mark(mark) = term {
                let group = mark as usize / 2;
                if mark % 2 == 0 && self.opened < group && group <= self.groups {
                    self.opened = group;
                    open.push(mark + 1);
                } else if open.pop() != Some(mark) {
                    return None;
                }
            }
            terms.push(term);
            code = code.get(length..)?;
        }
        open.is_empty().then_some(terms)
    }

    fn term(&mut self, code: &[u32], depth: usize) -> Option<(Term, usize)> {
        // Most instructions that hold others give their length, and end in `SUCCESS`.
        let inside = |from: usize, skip: u32| code.get(from..=skip as usize)?.strip_suffix(&[SUCCESS]);
        Some(match *code {
            [MARK, mark, ..] => (Term::Mark(mark.checked_add(2)?), 2),
            [AT, number, ..] => (Term::At(place(number)?), 2),
            [sort @ (ASSERT | ASSERT_NOT), skip, behind, ..] => {
                let body = self.terms(inside(3, skip)?, depth)?;
                (Term::Look { body, behind, is_negated: sort == ASSERT_NOT }, 1 + skip as usize)
            }
            [ATOMIC_GROUP, skip, ..] => (Term::Atomic(self.terms(inside(2, skip)?, depth)?), 1 + skip as usize),
            [sort @ (REPEAT_ONE | MIN_REPEAT_ONE | POSSESSIVE_REPEAT_ONE), skip, least, most, ..] if least <= most => {
                let item = inside(4, skip)?;
                let (members, _) = unit(item).filter(|unit| unit.1 == item.len())?;
                let appetite = match sort {
                    REPEAT_ONE => Appetite::Greedy,
                    MIN_REPEAT_ONE => Appetite::Lazy,
                    _ => Appetite::Possessive,
                };
                (Term::Run(members, Repetition { least, most, appetite }), 1 + skip as usize)
            }
            [REPEAT, skip, least, most, ..] => {
                let body = self.terms(code.get(4..=skip as usize)?, depth)?;
                let appetite = match *code.get(1 + skip as usize)? {
                    MAX_UNTIL => Appetite::Greedy,
                    MIN_UNTIL => Appetite::Lazy,
                    _ => return None,
                };
                // CPython has rules of its own for what follows a round that takes nothing.
                (most.checked_sub(least)? <= 1 || !may_be_empty(&body)).then_some(())?;
                (Term::Repeat(body, Repetition { least, most, appetite }), 2 + skip as usize)
            }
            [BRANCH, ..] => {
                let (mut bodies, mut at) = (Vec::new(), 1);
                while let skip @ 1.. = *code.get(at)? as usize {
                    let [ref body @ .., JUMP, _] = *code.get(at + 1..at + skip)? else { return None };
                    bodies.push(self.terms(body, depth)?);
                    at += skip;
                }
                (Term::Choice(bodies), at + 1)
            }
            _ => unit(code).map(|(members, length)| (Term::One(members), length))?,
        })
    }
}

pub fn parse(code: &[u32], groups: usize) -> Option<Syntax> {
    let [INFO, skip, flags, shortest, ..] = *code else { return None };
    let openers = if flags & INFO_HAS_CHARSET == 0 { None } else { Some(set(code.get(5..)?)?) };
    let body = code.get(1 + skip as usize..)?.strip_suffix(&[SUCCESS])?;
    Some(Syntax { terms: Parser { groups, opened: 0 }.terms(body, DEEPEST)?, openers, shortest: shortest as usize })
}
