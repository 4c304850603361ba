//! Proofs of the optimizer's rules for ints and booleans. `scripts/prove` runs them, since they need a solver.
//!
//! The rules are the compiler's own generic functions, which are run here on symbolic integers. Only what each op means
//! is stated anew, and a test compares that with the evaluator.

mod solver;
mod term;

use uoplift::compiler::lattice::identities::{self, Values};
use uoplift::compiler::lattice::{Integer, Interval, Range};
use uoplift::uops::{Op, Ty, ops};

use self::solver::Verdict;
use self::term::{Term, choose, counterexamples};

fn int_ops() -> impl Iterator<Item = Op> {
    // The ops on floats of single precision, and the tests of their results, take their bits as ints.
    let is_on_floats = |op: &Op| {
        op.info().params.iter().chain([&op.info().result]).any(|&ty| ty == Ty::Float)
            || ["single", "quiet"].iter().any(|word| op.name().contains(word))
    };
    Op::ALL.iter().copied().filter(move |op| !is_on_floats(op))
}

/// Python's `a // b`, for a divisor that is not zero.
fn floor_divide(a: Term, b: Term) -> Term {
    let zero = Term::from(0);
    if b > zero { a.floor_divide(b) } else { (zero - a).floor_divide(zero - b) }
}

/// The op's result, unless it exits.
fn meaning(op: Op, args: &[Term]) -> Option<Term> {
    let (n, a, b) = (Term::from, args[0], *args.get(1).unwrap_or(&args[0]));
    let checked = |exact: Term| Range::ALL.convert().contains(exact).then_some(exact);
    let unsigned = |word: Term| if word < n(0) { word + (n(1) << n(64)) } else { word };
    let is_count = || b >= n(0) && b < n(64);
    let count = || if is_count() { b } else { b & n(63) };
    let flag = |flag: bool| n(flag.into());
    Some(match op {
        Op::IntAdd => checked(a + b)?,
        Op::IntSubtract => checked(a - b)?,
        Op::IntMultiply => checked(a * b)?,
        Op::IntLshift => is_count().then(|| checked(a << b))??,
        Op::IntFloorDivide | Op::IntRemainder if b.is(0) || b.is(-1) && a.is(i64::MIN) => return None,
        Op::IntFloorDivide => floor_divide(a, b),
        Op::IntRemainder => a - floor_divide(a, b) * b,
        Op::Add => (a + b).wrapped(),
        Op::Subtract => (a - b).wrapped(),
        Op::Multiply => (a * b).wrapped(),
        Op::And | Op::Both => a & b,
        Op::Or | Op::Either => a | b,
        Op::Xor => a ^ b,
        Op::ShiftLeft => (a << count()).wrapped(),
        Op::ShiftRight => a >> count(),
        Op::Quotient | Op::Modulo if b.is(0) => n(0),
        Op::Quotient => unsigned(a).floor_divide(unsigned(b)).wrapped(),
        Op::Modulo => (unsigned(a) - unsigned(a).floor_divide(unsigned(b)) * unsigned(b)).wrapped(),
        Op::Less => flag(a < b),
        Op::LessEqual => flag(a <= b),
        Op::Equal => flag(a == b),
        Op::Below => flag(unsigned(a) < unsigned(b)),
        Op::Select => args[if a.is(0) { 2 } else { 1 }],
        Op::Not => n(1) - a,
        Op::BoolToInt => a,
        _ => panic!("{op:?} needs a meaning, so that its rules can be proved"),
    })
}

#[test]
fn each_op_means_what_the_evaluator_does() {
    let words =
        [i64::MIN, i64::MIN + 1, -(1 << 32), -65, -7, -2, -1, 0, 1, 2, 7, 63, 64, 65, 1 << 31, 1 << 62, i64::MAX];
    for op in int_ops() {
        let choices = |ty: &Ty| if *ty == Ty::Bool { &[0, 1][..] } else { &words[..] };
        let extend = |rows: Vec<Vec<i64>>, ty| {
            rows.iter().flat_map(|row| choices(ty).iter().map(move |&word| [&row[..], &[word]].concat())).collect()
        };
        for args in op.info().params.iter().fold(vec![vec![]], extend) {
            let stated = meaning(op, &args.iter().map(|&arg| arg.into()).collect::<Vec<_>>());
            let evaluated = ops::evaluate(op, &args.iter().map(|&arg| arg as u64).collect::<Vec<_>>());
            assert_eq!(
                stated.map(|it| it.constant().unwrap()),
                evaluated.map(|it| i128::from(it as i64)),
                "{op:?} {args:?}"
            );
        }
    }
}

/// Any value of the type, and any interval that contains it. `None` is a path on which they are something else.
fn any(ty: Ty) -> Option<(Term, Interval<Term>)> {
    let [low, value, high] = [(); 3].map(|()| Term::variable());
    let is_typed = ty != Ty::Bool || low >= 0.into() && high <= 1.into();
    (is_typed && low <= value && value <= high && low <= high).then(|| (value, Interval::new(low, high)))
}

fn any_operands(op: Op) -> Option<(Vec<Term>, Vec<Interval<Term>>)> {
    op.info().params.iter().map(|&ty| any(ty)).collect()
}

/// The compiler keeps its ends as words.
fn is_sound(interval: Interval<Term>, value: Term) -> bool {
    interval.contains(value) && interval.low() >= i64::MIN.into() && interval.high() <= i64::MAX.into()
}

/// The operands of an op, and what a rule makes of them. A value is an index.
#[derive(Default)]
struct Symbols {
    values: Vec<(Term, Interval<Term>)>,
    /// What a rule was told of some value cannot be true.
    is_vacuous: bool,
    has_exited: bool,
}

impl Symbols {
    fn add(&mut self, value: Option<(Term, Interval<Term>)>) -> usize {
        self.is_vacuous |= value.is_none();
        self.values.push(value.unwrap_or((0.into(), Range::exactly(0).convert())));
        self.values.len() - 1
    }

    fn terms(&self, values: &[usize]) -> Vec<Term> {
        values.iter().map(|&value| self.values[value].0).collect()
    }

    /// An operand of the op. The second may be the value `same`.
    fn operand(&mut self, op: Op, index: usize, same: usize) -> usize {
        let params = op.info().params;
        if index == 1 && params[1] == params[0] && choose() { same } else { self.add(any(params[index])) }
    }
}

impl Values for Symbols {
    type Value = usize;
    type Integer = Term;

    fn constant(&mut self, value: usize) -> Option<Term> {
        Some(self.values[value].0)
    }

    fn interval(&mut self, value: usize) -> Interval<Term> {
        self.values[value].1
    }

    fn operands(&mut self, value: usize, op: Op) -> Option<[usize; 2]> {
        let outer_second = self.values.len() - 1;
        let args: Vec<_> = (0..op.info().params.len()).map(|index| self.operand(op, index, outer_second)).collect();
        (!self.is_vacuous && meaning(op, &self.terms(&args))? == self.values[value].0)
            .then(|| [args[0], args[args.len() - 1]])
    }

    fn int(&mut self, value: i64) -> usize {
        self.add(Some((value.into(), Range::exactly(value).convert())))
    }

    fn bool(&mut self, value: bool) -> usize {
        self.int(value.into())
    }

    fn compute(&mut self, op: Op, args: &[usize]) -> usize {
        let result = meaning(op, &self.terms(args));
        self.has_exited |= result.is_none();
        self.add(Some((result.unwrap_or(0.into()), Range::ALL.convert())))
    }
}

/// A claim gives `None` where its premises do not hold.
fn verdict(claim: impl Fn() -> Option<bool>) -> Verdict {
    solver::judge(&counterexamples(|| claim().unwrap_or(true)))
}

fn prove(name: &str, claim: impl Fn() -> Option<bool>) {
    let started = std::time::Instant::now();
    assert_eq!(verdict(claim), Verdict::Proved, "{name}");
    println!("proved {name} in {:.1?}", started.elapsed());
}

type RangeRule = fn(Op, &[Interval<Term>]) -> (Interval<Term>, bool);

fn bounds_the_result(op: Op, rule: RangeRule) -> Option<bool> {
    let (args, intervals) = any_operands(op)?;
    let (interval, may_exit) = rule(op, &intervals);
    Some(meaning(op, &args).map_or(may_exit, |result| is_sound(interval, result)))
}

fn keeps_the_result(op: Op, rule: impl Fn(&mut Symbols, Op, &[usize]) -> Option<usize>) -> Option<bool> {
    let mut symbols = Symbols::default();
    let args: Vec<_> = (0..op.info().params.len()).map(|index| symbols.operand(op, index, 0)).collect();
    (!symbols.is_vacuous).then_some(())?;
    let simpler = rule(&mut symbols, op, &args)?;
    Some(!symbols.has_exited && meaning(op, &symbols.terms(&args)) == Some(symbols.values[simpler].0))
}

#[test]
#[ignore = "it needs Z3"]
fn the_range_of_each_result() {
    int_ops().for_each(|op| prove(&format!("the range of {op:?}"), || bounds_the_result(op, Interval::of_result)));
}

#[test]
#[ignore = "it needs Z3"]
fn what_comparisons_and_joins_say_of_ranges() {
    for op in [Op::Less, Op::LessEqual, Op::Equal, Op::Below] {
        prove(&format!("the operands of {op:?}"), || {
            let (args, intervals) = any_operands(op)?;
            let (a, b) = Interval::of_operands(op, meaning(op, &args)?.is(1), intervals[0], intervals[1]);
            Some(is_sound(a, args[0]) && is_sound(b, args[1]))
        });
    }
    prove("joins, widening, meets and inclusion", || {
        let ((a, first), (b, second)) = (any(Ty::Int)?, any(Ty::Int)?);
        let has_both = |interval| is_sound(interval, a) && is_sound(interval, b);
        Some(match (choose(), choose()) {
            (true, true) => has_both(first.join(second)),
            (true, false) => has_both(first.widen(second)),
            (false, true) => a != b || is_sound(first.meet(second), a),
            (false, false) => !first.is_within(second) || second.contains(a),
        })
    });
}

#[test]
#[ignore = "it needs Z3"]
fn each_identity() {
    for op in int_ops() {
        prove(&format!("the identities of {op:?}"), || keeps_the_result(op, identities::simplify));
        if identities::is_commutative(op) {
            prove(&format!("that {op:?} commutes"), || {
                let (args, _) = any_operands(op)?;
                Some(meaning(op, &args) == meaning(op, &[args[1], args[0]]))
            });
        }
        if let Some(unchecked) = identities::unchecked(op) {
            prove(&format!("{unchecked:?} for {op:?}"), || {
                let (args, _) = any_operands(op)?;
                Some(Some(meaning(op, &args)?) == meaning(unchecked, &args))
            });
        }
    }
    for op in [Op::IntFloorDivide, Op::IntRemainder] {
        prove(&format!("{op:?} by a positive number"), || {
            keeps_the_result(op, |symbols, op, args| {
                let is_positive = symbols.interval(args[1]).low() > 0.into();
                is_positive.then(|| identities::divide_by_positive(symbols, op, args[0], args[1]))
            })
        });
    }
}

#[test]
#[ignore = "it needs Z3"]
fn wrong_rules_are_refuted() {
    let never_overflows: RangeRule = |op, args| (Interval::of_result(op, args).0, false);
    assert_eq!(verdict(|| bounds_the_result(Op::IntSubtract, never_overflows)), Verdict::Refuted);
    let at_most_the_larger: RangeRule = |_, args| (args[0].join(args[1]), false);
    assert_eq!(verdict(|| bounds_the_result(Op::Or, at_most_the_larger)), Verdict::Refuted);
    // It forgets that a shift to the left can lose bits.
    let shifts_cancel = |symbols: &mut Symbols, _, args: &[usize]| {
        symbols.operands(args[0], Op::ShiftLeft).filter(|inner| inner[1] == args[1]).map(|inner| inner[0])
    };
    assert_eq!(verdict(|| keeps_the_result(Op::ShiftRight, shifts_cancel)), Verdict::Refuted);
    println!("refuted three wrong rules");
}
