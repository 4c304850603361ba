//! Intervals of 64-bit integers, and what each op does to them.

use std::fmt;

use crate::uops::{Op, Storage};

/// The integers from `low` to `high`, both included. Booleans are 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    low: i64,
    high: i64,
}

impl Range {
    pub const ALL: Range = Range { low: i64::MIN, high: i64::MAX };
    pub const EMPTY: Range = Range { low: i64::MAX, high: i64::MIN };
    pub const BOOL: Range = Range { low: 0, high: 1 };

    pub fn new(low: i64, high: i64) -> Range {
        if low <= high { Range { low, high } } else { Range::EMPTY }
    }

    pub fn exactly(value: i64) -> Range {
        Range::new(value, value)
    }

    /// The values that a field can hold.
    pub fn of_storage(storage: Storage) -> Range {
        match storage {
            Storage::I8 => Range::new(i8::MIN.into(), i8::MAX.into()),
            Storage::U8 => Range::new(0, u8::MAX.into()),
            Storage::I16 => Range::new(i16::MIN.into(), i16::MAX.into()),
            Storage::U16 => Range::new(0, u16::MAX.into()),
            Storage::I32 => Range::new(i32::MIN.into(), i32::MAX.into()),
            Storage::U32 => Range::new(0, u32::MAX.into()),
            // No address space is larger.
            Storage::Size => Range::new(0, 1 << 57),
            Storage::I64 | Storage::Object | Storage::F32 | Storage::F64 => Range::ALL,
        }
    }

    pub fn low(self) -> i64 {
        self.low
    }

    pub fn high(self) -> i64 {
        self.high
    }

    pub fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub fn single(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn contains(self, value: i64) -> bool {
        self.low <= value && value <= self.high
    }

    pub fn is_within(self, other: Range) -> bool {
        self.join(other) == other
    }

    pub fn join(self, other: Range) -> Range {
        Range::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn meet(self, other: Range) -> Range {
        Range::new(self.low.max(other.low), self.high.min(other.high))
    }

    /// A join in which each bound can move at most twice more.
    pub fn widen(self, other: Range) -> Range {
        let joined = self.join(other);
        if self.is_empty() {
            return joined;
        }
        let low = match joined.low {
            low if low == self.low => low,
            0.. => 0,
            _ => i64::MIN,
        };
        Range::new(low, if joined.high == self.high { self.high } else { i64::MAX })
    }

    /// This range less `value`, where an interval can say so.
    pub fn without(self, value: i64) -> Range {
        match self.single() {
            Some(only) if only == value => Range::EMPTY,
            _ if self.is_empty() => self,
            _ => Range::new(self.low + i64::from(self.low == value), self.high - i64::from(self.high == value)),
        }
    }

    /// The range of `op`'s result where it does not exit, and whether it may exit.
    pub fn of_op(op: Op, args: &[Range]) -> (Range, bool) {
        let (a, b) = (args[0], args.get(1).copied().unwrap_or(Range::ALL));
        let corners = |combine: fn(i128, i128) -> i128| {
            let all = [(a.low, b.low), (a.low, b.high), (a.high, b.low), (a.high, b.high)];
            let all = all.map(|(x, y)| combine(x.into(), y.into()));
            let (low, high) = all.iter().fold((i128::MAX, i128::MIN), |(low, high), &x| (low.min(x), high.max(x)));
            let clamp = |x: i128| x.clamp(i64::MIN.into(), i64::MAX.into());
            (Range::new(clamp(low) as i64, clamp(high) as i64), clamp(low) != low || clamp(high) != high)
        };
        let wrapping = |(range, overflows): (Range, bool)| (if overflows { Range::ALL } else { range }, false);
        let decided = |always: bool, never: bool| (Range::new(always.into(), (!never).into()), false);
        let is_shift = !b.is_empty() && b.is_within(Range::new(0, 63));
        let division_fails = b.contains(0) || (a.contains(i64::MIN) && b.contains(-1));
        match op {
            Op::IntAdd => corners(|x, y| x + y),
            Op::IntSubtract => corners(|x, y| x - y),
            Op::IntMultiply => corners(|x, y| x * y),
            Op::Add => wrapping(corners(|x, y| x + y)),
            Op::Subtract => wrapping(corners(|x, y| x - y)),
            Op::Multiply => wrapping(corners(|x, y| x * y)),
            Op::IntLshift if is_shift => corners(|x, y| x << y),
            Op::IntLshift => (Range::new(if a.low >= 0 { 0 } else { i64::MIN }, i64::MAX), true),
            Op::ShiftLeft if is_shift => wrapping(corners(|x, y| x << y)),
            Op::ShiftRight if is_shift => corners(|x, y| x >> y),
            Op::ShiftRight => (a.join(Range::new(a.low.clamp(-1, 0), a.high.clamp(-1, 0))), false),
            Op::IntFloorDivide if b.low > 0 && b.high > 0 => corners(i128::div_euclid),
            Op::Quotient if a.low >= 0 && b.low > 0 && b.high > 0 => corners(i128::div_euclid),
            Op::IntFloorDivide if a.low >= 0 && b.low >= 0 => (Range::new(0, a.high), division_fails),
            Op::IntFloorDivide => (Range::ALL, division_fails),
            Op::IntRemainder => (Range::new(b.low.min(-1) + 1, b.high.max(1) - 1), division_fails),
            Op::Modulo if b.low > 0 && b.high > 0 => (Range::new(0, b.high - 1), false),
            Op::And if a.low >= 0 && b.low >= 0 => (Range::new(0, a.high.min(b.high)), false),
            Op::And if a.low >= 0 || b.low >= 0 => (Range::new(0, if a.low >= 0 { a.high } else { b.high }), false),
            Op::And | Op::Or | Op::Xor => {
                let magnitude = |x: i64| x ^ (x >> 63);
                let bits = magnitude(a.low) | magnitude(a.high) | magnitude(b.low) | magnitude(b.high);
                let high = u64::MAX.checked_shr(bits.leading_zeros()).unwrap_or(0) as i64;
                (Range::new(if a.low >= 0 && b.low >= 0 { 0 } else { !high }, high), false)
            }
            Op::Less => decided(a.high < b.low, a.low >= b.high),
            Op::LessEqual => decided(a.high <= b.low, a.low > b.high),
            Op::Equal => decided(a.single().is_some() && a == b, a.meet(b).is_empty()),
            Op::Below if b.low >= 0 => decided(a.low >= 0 && a.high < b.low, a.high < 0 || a.low >= b.high),
            Op::Select => (b.join(args[2]), false),
            Op::Not => decided(a.high == 0, a.low == 1),
            Op::Both => decided(a.low == 1 && b.low == 1, a.high == 0 || b.high == 0),
            Op::Either => decided(a.low == 1 || b.low == 1, a.high == 0 && b.high == 0),
            Op::BoolToInt => (a.meet(Range::BOOL), false),
            Op::Below | Op::FloatLess | Op::FloatLessEqual | Op::FloatEqual => (Range::BOOL, false),
            _ => (Range::ALL, op.info().exits),
        }
    }

    /// What the operands of a comparison must be, given its outcome.
    pub fn assuming(op: Op, outcome: bool, a: Range, b: Range) -> (Range, Range) {
        let ordered = |small: Range, large: Range, gap: i64| {
            let below = Range::new(i64::MIN, large.high.saturating_sub(gap));
            (small.meet(below), large.meet(Range::new(small.low.saturating_add(gap), i64::MAX)))
        };
        let swapped = |(first, second)| (second, first);
        let apart = |one: Range, other: Range| other.single().map_or(one, |value| one.without(value));
        match (op, outcome) {
            (Op::Less, true) => ordered(a, b, 1),
            (Op::Less, false) => swapped(ordered(b, a, 0)),
            (Op::LessEqual, true) => ordered(a, b, 0),
            (Op::LessEqual, false) => swapped(ordered(b, a, 1)),
            (Op::Equal, true) => (a.meet(b), a.meet(b)),
            (Op::Equal, false) => (apart(a, b), apart(b, a)),
            (Op::Below, true) if b.low >= 0 => ordered(a.meet(Range::new(0, i64::MAX)), b, 1),
            _ => (a, b),
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.low, self.high) {
            _ if self.is_empty() => write!(f, "no value"),
            (low, high) if low == high => write!(f, "{low}"),
            (i64::MIN, i64::MAX) => write!(f, "any value"),
            (i64::MIN, high) => write!(f, "at most {high}"),
            (low, i64::MAX) => write!(f, "at least {low}"),
            (low, high) => write!(f, "{low} to {high}"),
        }
    }
}
