//! What one form of an instruction does, as a list of simple operations for a back end.

use smallvec::SmallVec;

use super::{Departure, Point};
use crate::uops::Storage;

/// The result of the node with this index. It is one word, and a float is its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value(pub u16);

impl Value {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    /// The count of a shift is a constant.
    ShiftLeft,
    ShiftRight,
    /// The first operand with the bit that the second one names.
    SetBit,
    FloatAdd,
    FloatSubtract,
    FloatMultiply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal,
    Less,
    LessEqual,
    Below,
    /// The two have a bit in common.
    Overlaps,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub base: Value,
    pub offset: i32,
    pub storage: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The block at this offset in the bytecode, with this many values on the stack.
    Block(u32, u32),
    /// The instruction's next form.
    NextForm,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    // These are computed wherever they are used.
    Constant(i64),
    Frame,
    Thread,
    /// An address this far into the frame.
    InFrame(i32),
    /// The flag says whether the relation is to hold or not to hold.
    Compare(Relation, bool, Value, Value),

    /// What the last instruction left in a register.
    Accumulator,
    Load(Place),
    Binary(Arithmetic, Value, Value),
    Select(Value, Value, Value),
    /// The second result of the call just before.
    SecondResult,
    /// The tagged word for an object whose reference is in hand.
    Tag(Value),

    // The rest have effects.
    /// Takes a reference to an object, and gives the tagged word.
    NewWord(Value),
    /// Takes another reference if the word is strong.
    Duplicate(Value),
    /// Gives up the word's reference if it is strong.
    Release(Value),
    Store(Place, Value),
    /// The values from `sequence` on are passed as a pointer and a count.
    Call {
        address: usize,
        args: SmallVec<[Value; 4]>,
        sequence: Option<usize>,
        returns_i32: bool,
    },
    /// Calls the function whose address is at this one.
    CallThrough {
        pointer: usize,
        args: SmallVec<[Value; 4]>,
    },
    SetAccumulator(Value),
    /// The nodes up to the next `End` run if the condition holds. The last of them never goes on.
    If {
        condition: Value,
        is_cold: bool,
    },
    End,
    Jump(Target),
    Depart(Point),
    /// Ends the Python frame, and returns the reference in the accumulator.
    Return,
    /// Leaves the native frame, and jumps to a C function.
    TailCall {
        address: usize,
        args: SmallVec<[Value; 4]>,
    },
}

impl Node {
    pub fn departure(departure: Departure, offset: u32, depth: usize, unwritten: u32) -> Node {
        Node::Depart(Point { position: 0, departure, offset, depth: depth as u8, unwritten })
    }

    pub fn has_effect(&self) -> bool {
        use Node::*;
        !self.is_inline() && !matches!(self, Accumulator | Load(_) | Binary(..) | Select(..) | SecondResult | Tag(_))
    }

    /// Whether it is computed wherever it is used.
    pub fn is_inline(&self) -> bool {
        matches!(self, Node::Constant(_) | Node::Frame | Node::Thread | Node::InFrame(_) | Node::Compare(..))
    }

    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        use Node::*;
        match *self {
            Compare(_, _, a, b) | Binary(_, a, b) | Store(Place { base: a, .. }, b) => {
                [a, b].into_iter().for_each(visit)
            }
            Select(condition, a, b) => [condition, a, b].into_iter().for_each(visit),
            Load(Place { base: a, .. }) | If { condition: a, .. } => visit(a),
            Tag(a) | NewWord(a) | Duplicate(a) | Release(a) | SetAccumulator(a) => visit(a),
            Call { ref args, .. } | CallThrough { ref args, .. } | TailCall { ref args, .. } => {
                args.iter().copied().for_each(visit)
            }
            Constant(_) | Frame | Thread | InFrame(_) | Accumulator | SecondResult | End | Jump(_) | Depart(_)
            | Return => {}
        }
    }
}

/// How the nodes of a form use each other's values.
#[derive(Default)]
pub struct Uses {
    /// For each value, the last node that needs it, or 0.
    last: Vec<u16>,
    count: Vec<u16>,
}

impl Uses {
    pub fn find(&mut self, nodes: &[Node]) {
        for list in [&mut self.last, &mut self.count] {
            list.clear();
            list.resize(nodes.len(), 0);
        }
        for (index, node) in nodes.iter().enumerate().rev() {
            if node.has_effect() || self.count[index] > 0 {
                let (user, times) =
                    if node.is_inline() { (self.last[index], self.count[index]) } else { (index as u16, 1) };
                node.for_each_operand(|operand| {
                    self.last[operand.index()] = self.last[operand.index()].max(user);
                    self.count[operand.index()] += times;
                });
            }
        }
    }

    pub fn last(&self, value: Value) -> usize {
        self.last[value.index()].into()
    }

    pub fn count(&self, value: Value) -> usize {
        self.count[value.index()].into()
    }

    /// Keeps a value until a later node.
    pub fn extend(&mut self, value: Value, user: usize) {
        self.last[value.index()] = self.last[value.index()].max(user as u16);
    }
}
