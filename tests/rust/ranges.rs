//! Int ops and their ranges against big integers, around the edges of 30 and 64 bits.

use num_bigint::BigInt;
use proptest::prelude::*;
use uoplift::compiler::lattice::Range;
use uoplift::uops::ops::evaluate;
use uoplift::uops::{Op, Ty};

fn edge() -> BoxedStrategy<i64> {
    let edges = vec![0, 64, 1 << 30, 1 << 31, 1 << 32, 3_037_000_500, 1 << 53, 1 << 62, i64::MAX];
    let near = (prop::sample::select(edges), any::<bool>(), -3..=3_i64);
    let near = near.prop_map(|(edge, negative, nudge)| if negative { -edge } else { edge }.saturating_add(nudge));
    prop_oneof![6 => near, 3 => -4..70_i64, 1 => any::<i64>()].boxed()
}

/// A range and a member of it, which is often one of its ends.
fn member() -> impl Strategy<Value = (Range, i64)> {
    (edge(), edge(), edge(), 0..4).prop_map(|(value, a, b, shape)| {
        let (a, b) = [(value, value), (a, value), (a, b), (a, b)][shape as usize];
        (Range::new(value.min(a).min(b), value.max(a).max(b)), value)
    })
}

pub fn range() -> impl Strategy<Value = Range> {
    member().prop_map(|(range, _)| range)
}

/// What Python gives, or none where it raises or the op is allowed to give up.
fn python(op: Op, a: i64, b: i64) -> Option<BigInt> {
    let (x, y) = (BigInt::from(a), BigInt::from(b));
    let remainder = || (b != 0).then(|| (&x % &y + &y) % &y);
    match op {
        Op::IntAdd => Some(&x + &y),
        Op::IntSubtract => Some(&x - &y),
        Op::IntMultiply => Some(&x * &y),
        Op::IntFloorDivide => Some((&x - remainder()?) / &y),
        Op::IntRemainder => remainder().filter(|_| (a, b) != (i64::MIN, -1)),
        Op::IntLshift => (0..64).contains(&b).then(|| &x << b),
        _ => unreachable!("{op:?} is not one of Python's"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, ..crate::seeded() })]

    #[test]
    fn int_ops_give_pythons_answer_or_exit(a in edge(), b in edge()) {
        for op in [Op::IntAdd, Op::IntSubtract, Op::IntMultiply, Op::IntFloorDivide, Op::IntRemainder, Op::IntLshift] {
            let expected = python(op, a, b).and_then(|exact| i64::try_from(exact).ok());
            let actual = evaluate(op, &[a as u64, b as u64]).map(|bits| bits as i64);
            prop_assert_eq!(actual, expected, "{:?}", op);
        }
    }

    /// Every op of the DSL, so a new one is covered as it is declared.
    #[test]
    fn an_ops_range_holds_its_result(ints in [member(), member(), member()], flags in any::<[(bool, bool); 3]>()) {
        for &op in Op::ALL.iter().filter(|op| op.info().result != Ty::Float) {
            let argument = |(index, ty): (usize, &Ty)| match (ty, flags[index]) {
                (Ty::Bool, (true, flag)) => (Range::exactly(flag.into()), flag.into()),
                (Ty::Bool, (false, flag)) => (Range::BOOL, flag.into()),
                (Ty::Float, _) => (Range::ALL, (ints[index].1 as f64).to_bits()),
                _ => (ints[index].0, ints[index].1 as u64),
            };
            let (ranges, values): (Vec<_>, Vec<_>) = op.info().params.iter().enumerate().map(argument).unzip();
            if matches!(op, Op::Quotient | Op::Modulo) && (ints[0].1 < 0 || ints[1].1 <= 0) {
                continue;
            }
            let (range, may_exit) = Range::of_op(op, &ranges);
            match evaluate(op, &values) {
                Some(bits) => prop_assert!(range.contains(bits as i64), "{op:?} gave {} outside {range}", bits as i64),
                None => prop_assert!(may_exit, "{op:?} exited"),
            }
        }
    }

    #[test]
    fn a_comparison_keeps_the_values_that_passed_it((a, x) in member(), (b, y) in member()) {
        for op in [Op::Less, Op::LessEqual, Op::Equal, Op::Below] {
            let outcome = evaluate(op, &[x as u64, y as u64]) == Some(1);
            let (left, right) = Range::assuming(op, outcome, a, b);
            prop_assert!(left.contains(x) && right.contains(y), "{op:?}");
            prop_assert!(left.is_within(a) && right.is_within(b), "{op:?}");
        }
    }
}

#[test]
fn ranges_remove_the_overflow_check_up_to_the_edge_and_no_further() {
    let may_exit = |op, high| Range::of_op(op, &[Range::new(0, high), Range::new(0, high)]).1;
    assert!(!may_exit(Op::IntAdd, i64::MAX / 2) && may_exit(Op::IntAdd, i64::MAX / 2 + 1));
    assert!(!may_exit(Op::IntMultiply, i64::MAX.isqrt()) && may_exit(Op::IntMultiply, i64::MAX.isqrt() + 1));
}
