//! Intervals of 64-bit integers, and what each op does to them. `scripts/prove` checks each rule for all operands.

use std::fmt;

use smallvec::SmallVec;

use super::{Bound, Integer};
use crate::uops::{Op, Storage, Ty};

/// The integers from `low` to `high`, both included. Booleans are 0 and 1. Both ends fit in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interval<N> {
    low: N,
    high: N,
}

pub type Range = Interval<i64>;

impl Range {
    pub const ALL: Range = Range { low: i64::MIN, high: i64::MAX };
    pub const EMPTY: Range = Range { low: i64::MAX, high: i64::MIN };
    pub const BOOL: Range = Range { low: 0, high: 1 };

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

    pub fn convert<N: Bound>(self) -> Interval<N> {
        Interval { low: self.low.into(), high: self.high.into() }
    }

    fn from_wide(wide: Interval<i128>) -> Range {
        Range { low: wide.low as i64, high: wide.high as i64 }
    }

    /// See [`Interval::of_result`].
    pub fn of_op(op: Op, args: &[Range]) -> (Range, bool) {
        let args: SmallVec<[_; 3]> = args.iter().map(|arg| arg.convert()).collect();
        let (result, may_exit) = Interval::of_result(op, &args);
        (Range::from_wide(result), may_exit)
    }

    /// See [`Interval::of_operands`].
    pub fn assuming(op: Op, outcome: bool, a: Range, b: Range) -> (Range, Range) {
        let (a, b) = Interval::of_operands(op, outcome, a.convert(), b.convert());
        (Range::from_wide(a), Range::from_wide(b))
    }
}

impl<N: Bound> Interval<N> {
    pub fn new(low: N, high: N) -> Self {
        if low <= high { Interval { low, high } } else { Range::EMPTY.convert() }
    }

    pub fn exactly(value: N) -> Self {
        Interval { low: value, high: value }
    }

    pub fn low(self) -> N {
        self.low
    }

    pub fn high(self) -> N {
        self.high
    }

    pub fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub fn single(self) -> Option<N> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn contains(self, value: N) -> bool {
        self.low <= value && value <= self.high
    }

    pub fn is_within(self, other: Self) -> bool {
        self.join(other) == other
    }

    pub fn join(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn meet(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    /// A join in which each bound can move at most twice more.
    pub fn widen(self, other: Self) -> Self {
        let joined = self.join(other);
        if self.is_empty() {
            return joined;
        }
        let low = match joined.low {
            low if low == self.low => low,
            low if low >= 0.into() => 0.into(),
            _ => i64::MIN.into(),
        };
        Self::new(low, if joined.high == self.high { self.high } else { i64::MAX.into() })
    }

    /// This range less `value`, where an interval can say so.
    pub fn without(self, value: N) -> Self {
        let step = |end: N| N::from(i64::from(end == value));
        match self.single() {
            Some(only) if only == value => Range::EMPTY.convert(),
            _ if self.is_empty() => self,
            _ => Self::new(self.low + step(self.low), self.high - step(self.high)),
        }
    }
}

impl<N: Integer> Interval<N> {
    /// The range of `op`'s result where it does not exit, and whether it may exit.
    pub fn of_result(op: Op, args: &[Self]) -> (Self, bool) {
        let (n, all) = (N::from, Range::ALL.convert());
        let (a, b, zero) = (args[0], args.get(1).copied().unwrap_or(all), n(0));
        let corners = |combine: fn(N, N) -> N| {
            let ends = [(a.low, b.low), (a.low, b.high), (a.high, b.low), (a.high, b.high)];
            let [w, x, y, z] = ends.map(|(x, y)| combine(x, y));
            let (low, high) = (w.min(x).min(y).min(z), w.max(x).max(y).max(z));
            let clamp = |x: N| x.max(all.low).min(all.high);
            (Self::new(clamp(low), clamp(high)), low < all.low || high > all.high)
        };
        let wrapping = |(range, overflows): (Self, bool)| (if overflows { all } else { range }, false);
        let decided = |always: bool, never: bool| (Self::new(n(always.into()), n((!never).into())), false);
        let is_shift = || !b.is_empty() && b.low >= zero && b.high < n(64);
        let is_positive = || b.low > zero && b.high > zero;
        let division_fails = || b.contains(zero) || (a.contains(all.low) && b.contains(n(-1)));
        let sign = |x: N| x.max(n(-1)).min(zero);
        match op {
            Op::IntAdd => corners(|x, y| x + y),
            Op::IntSubtract => corners(|x, y| x - y),
            Op::IntMultiply => corners(|x, y| x * y),
            Op::Add => wrapping(corners(|x, y| x + y)),
            Op::Subtract => wrapping(corners(|x, y| x - y)),
            Op::Multiply => wrapping(corners(|x, y| x * y)),
            Op::IntLshift if is_shift() => corners(|x, y| x << y),
            Op::IntLshift => (Self::new(if a.low >= zero { zero } else { all.low }, all.high), true),
            Op::ShiftLeft if is_shift() => wrapping(corners(|x, y| x << y)),
            Op::ShiftRight if is_shift() => corners(|x, y| x >> y),
            Op::ShiftRight => (a.join(Self::new(sign(a.low), sign(a.high))), false),
            Op::IntFloorDivide if is_positive() => corners(N::floor_divide),
            Op::Quotient if a.low >= zero && is_positive() => corners(N::floor_divide),
            Op::IntFloorDivide if a.low >= zero && b.low >= zero => (Self::new(zero, a.high), division_fails()),
            Op::IntFloorDivide => (all, division_fails()),
            Op::IntRemainder => (Self::new(b.low.min(n(-1)) + n(1), b.high.max(n(1)) - n(1)), division_fails()),
            Op::Modulo if is_positive() => (Self::new(zero, b.high - n(1)), false),
            Op::And if a.low >= zero && b.low >= zero => (Self::new(zero, a.high.min(b.high)), false),
            Op::And if a.low >= zero => (Self::new(zero, a.high), false),
            Op::And if b.low >= zero => (Self::new(zero, b.high), false),
            Op::And | Op::Or | Op::Xor => {
                let magnitude = |x: N| x ^ (x >> n(63));
                let bits = magnitude(a.low) | magnitude(a.high) | magnitude(b.low) | magnitude(b.high);
                let high = [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits | bits >> n(shift));
                (Self::new(if a.low >= zero && b.low >= zero { zero } else { n(-1) - high }, high), false)
            }
            Op::Less => decided(a.high < b.low, a.low >= b.high),
            Op::LessEqual => decided(a.high <= b.low, a.low > b.high),
            Op::Equal => decided(a.single().is_some() && a == b, a.meet(b).is_empty()),
            Op::Below if b.low >= zero => decided(a.low >= zero && a.high < b.low, a.high < zero || a.low >= b.high),
            Op::Select => (b.join(args[2]), false),
            Op::Not => decided(a.high.is(0), a.low.is(1)),
            Op::Both => decided(a.low.is(1) && b.low.is(1), a.high.is(0) || b.high.is(0)),
            Op::Either => decided(a.low.is(1) || b.low.is(1), a.high.is(0) && b.high.is(0)),
            Op::BoolToInt => (a.meet(Range::BOOL.convert()), false),
            Op::FloatToSingle | Op::SingleAdd | Op::SingleSubtract | Op::SingleMultiply | Op::SingleDivide => {
                (Range::of_storage(Storage::U32).convert(), false)
            }
            _ if op.info().result == Ty::Bool => (Range::BOOL.convert(), false),
            _ => (all, op.info().exits),
        }
    }

    /// What the operands of a comparison must be, given its outcome.
    pub fn of_operands(op: Op, outcome: bool, a: Self, b: Self) -> (Self, Self) {
        let (n, all) = (N::from, Range::ALL.convert::<N>());
        let ordered = |small: Self, large: Self, gap: i64| {
            let below = Self::new(all.low, (large.high - n(gap)).max(all.low));
            (small.meet(below), large.meet(Self::new((small.low + n(gap)).min(all.high), all.high)))
        };
        let swapped = |(first, second)| (second, first);
        let apart = |one: Self, other: Self| other.single().map_or(one, |value| one.without(value));
        match (op, outcome) {
            (Op::Less, true) => ordered(a, b, 1),
            (Op::Less, false) => swapped(ordered(b, a, 0)),
            (Op::LessEqual, true) => ordered(a, b, 0),
            (Op::LessEqual, false) => swapped(ordered(b, a, 1)),
            (Op::Equal, true) => (a.meet(b), a.meet(b)),
            (Op::Equal, false) => (apart(a, b), apart(b, a)),
            (Op::Below, true) if b.low >= n(0) => ordered(a.meet(Self::new(n(0), all.high)), b, 1),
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
