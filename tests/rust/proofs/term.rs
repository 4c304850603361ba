//! Symbolic integers. Ordinary Rust code can compute with them, and is run once for each way its comparisons can go.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Shl, Shr, Sub};

use uoplift::compiler::lattice::Integer;

/// An index into the nodes of the path that is being explored.
#[derive(Clone, Copy, Debug)]
pub struct Term(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    FloorDivide,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// Any word.
    Variable(usize),
    Constant(i128),
    /// The word with the same low bits.
    Wrapped(usize),
    Binary(Operator, usize, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Less(usize, usize),
    Equal(usize, usize),
}

/// One run of the code.
#[derive(Clone, Debug, Default)]
pub struct Path {
    pub nodes: Vec<Node>,
    /// What must hold for the code to run this way.
    pub conditions: Vec<(Comparison, bool)>,
    indices: HashMap<Node, usize>,
    choices: Vec<bool>,
    choices_made: usize,
}

thread_local! {
    static PATH: RefCell<Path> = RefCell::default();
}

/// Runs the claim along every path, and gives those on which it is false. It is true if none of them can be taken.
pub fn counterexamples(claim: impl Fn() -> bool) -> Vec<Path> {
    let (mut choices, mut found) = (Vec::new(), Vec::new());
    loop {
        PATH.set(Path { choices, ..Path::default() });
        let (holds, path) = (claim(), PATH.take());
        choices = path.choices.clone();
        found.extend((!holds).then_some(path));
        let Some(last) = choices.iter().rposition(|&choice| choice) else { return found };
        choices.truncate(last);
        choices.push(false);
    }
}

/// Both answers are explored.
pub fn choose() -> bool {
    PATH.with_borrow_mut(|path| {
        path.choices_made += 1;
        path.choices.resize(path.choices.len().max(path.choices_made), true);
        path.choices[path.choices_made - 1]
    })
}

fn test(comparison: Comparison) -> bool {
    let (Comparison::Less(a, b) | Comparison::Equal(a, b)) = comparison;
    let order =
        if a == b { Some(Ordering::Equal) } else { Term(a).constant().zip(Term(b).constant()).map(|(a, b)| a.cmp(&b)) };
    if let Some(order) = order {
        return order == if let Comparison::Less(..) = comparison { Ordering::Less } else { Ordering::Equal };
    }
    let known = PATH.with_borrow(|path| path.conditions.iter().find(|it| it.0 == comparison).map(|it| it.1));
    known.unwrap_or_else(|| {
        let outcome = choose();
        PATH.with_borrow_mut(|path| path.conditions.push((comparison, outcome)));
        outcome
    })
}

impl Term {
    fn new(node: Node) -> Term {
        PATH.with_borrow_mut(|Path { nodes, indices, .. }| {
            Term(*indices.entry(node).or_insert_with(|| (nodes.len(), nodes.push(node)).0))
        })
    }

    pub fn variable() -> Term {
        Term::new(Node::Variable(PATH.with_borrow(|path| path.nodes.len())))
    }

    pub fn constant(self) -> Option<i128> {
        PATH.with_borrow(|path| if let Node::Constant(value) = path.nodes[self.0] { Some(value) } else { None })
    }

    pub fn wrapped(self) -> Term {
        self.constant().map_or_else(|| Term::new(Node::Wrapped(self.0)), |value| (value as i64).into())
    }

    fn binary(self, operator: Operator, other: Term, fold: fn(i128, i128) -> i128) -> Term {
        Term::new(match (self.constant(), other.constant()) {
            (Some(a), Some(b)) => Node::Constant(fold(a, b)),
            _ => Node::Binary(operator, self.0, other.0),
        })
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $operator:ident,)*) => {$(
        impl $name for Term {
            type Output = Term;

            fn $method(self, other: Term) -> Term {
                self.binary(Operator::$operator, other, i128::$method)
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Subtract, Mul mul Multiply, Shl shl ShiftLeft, Shr shr ShiftRight,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,
}

impl Integer for Term {
    fn floor_divide(self, divisor: Term) -> Term {
        self.binary(Operator::FloorDivide, divisor, i128::floor_divide)
    }
}

impl From<i64> for Term {
    fn from(value: i64) -> Term {
        Term::new(Node::Constant(value.into()))
    }
}

impl PartialEq for Term {
    fn eq(&self, other: &Term) -> bool {
        test(Comparison::Equal(self.0.min(other.0), self.0.max(other.0)))
    }
}

impl Eq for Term {}

impl PartialOrd for Term {
    fn partial_cmp(&self, other: &Term) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    fn lt(&self, other: &Term) -> bool {
        test(Comparison::Less(self.0, other.0))
    }

    fn gt(&self, other: &Term) -> bool {
        other.lt(self)
    }

    fn le(&self, other: &Term) -> bool {
        !other.lt(self)
    }

    fn ge(&self, other: &Term) -> bool {
        !self.lt(other)
    }
}

impl Ord for Term {
    fn cmp(&self, other: &Term) -> Ordering {
        match () {
            () if self < other => Ordering::Less,
            () if self == other => Ordering::Equal,
            () => Ordering::Greater,
        }
    }

    fn min(self, other: Term) -> Term {
        self.binary(Operator::Min, other, Ord::min)
    }

    fn max(self, other: Term) -> Term {
        self.binary(Operator::Max, other, Ord::max)
    }
}
