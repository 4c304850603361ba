//! Asks Z3 whether paths can be taken.
//!
//! Products and quotients are easy as integers, and bits as bit vectors, so there are two encodings. That with integers
//! knows only some facts about shifts and bits. So it can show that a path is impossible, but not that it is possible.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Stdio};

use super::term::{Comparison, Node, Operator, Path};

const TIMEOUT_MILLISECONDS: u32 = 120_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Theory {
    Integers,
    /// Of 128 bits, as the compiler's own numbers are.
    BitVectors,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Proved,
    Refuted,
    Unknown,
}

fn integer(value: i128) -> String {
    if value < 0 { format!("(- {})", -value) } else { value.to_string() }
}

fn as_integer(path: &Path, node: Node) -> String {
    use Operator::*;
    let (operator, a, b) = match node {
        Node::Variable(index) => return format!("v{index}"),
        Node::Constant(value) => return integer(value),
        Node::Wrapped(a) => return format!("(ite (word t{a}) t{a} (- (mod (+ t{a} half) (* 2 half)) half))"),
        Node::Binary(operator, a, b) => (operator, a, b),
    };
    let constant = if let Node::Constant(value) = path.nodes[b] { Some(value) } else { None };
    let power =
        constant.filter(|count| (0..=64).contains(count)).map_or(format!("(power t{b})"), |count| integer(1 << count));
    match operator {
        Add => format!("(+ t{a} t{b})"),
        Subtract => format!("(- t{a} t{b})"),
        Multiply => format!("(* t{a} t{b})"),
        FloorDivide => format!("(div t{a} t{b})"),
        ShiftLeft => format!("(* t{a} {power})"),
        ShiftRight => format!("(div t{a} {power})"),
        And if let Some(mask @ 0..) = constant
            && mask & (mask + 1) == 0 =>
        {
            format!("(mod t{a} {})", mask + 1)
        }
        And | Or => format!("(bits{operator:?} t{a} t{b})"),
        Xor => format!("(ite (= t{b} 0) t{a} (ite (= t{b} (- 1)) (- (- t{a}) 1) (bitsXor t{a} t{b})))"),
        Min => format!("(ite (< t{a} t{b}) t{a} t{b})"),
        Max => format!("(ite (< t{a} t{b}) t{b} t{a})"),
    }
}

fn as_bit_vector(node: Node) -> String {
    use Operator::*;
    match node {
        Node::Variable(index) => format!("((_ sign_extend 64) v{index})"),
        Node::Constant(value) => format!("#x{value:032x}"),
        Node::Wrapped(a) => format!("((_ sign_extend 64) ((_ extract 63 0) t{a}))"),
        Node::Binary(operator, a, b) => match operator {
            Add => format!("(bvadd t{a} t{b})"),
            Subtract => format!("(bvsub t{a} t{b})"),
            Multiply => format!("(bvmul t{a} t{b})"),
            FloorDivide => format!("(bvsdiv (bvsub t{a} (bvsmod t{a} t{b})) t{b})"),
            ShiftLeft => format!("(bvshl t{a} t{b})"),
            ShiftRight => format!("(bvashr t{a} t{b})"),
            And => format!("(bvand t{a} t{b})"),
            Or => format!("(bvor t{a} t{b})"),
            Xor => format!("(bvxor t{a} t{b})"),
            Min => format!("(ite (bvslt t{a} t{b}) t{a} t{b})"),
            Max => format!("(ite (bvslt t{a} t{b}) t{b} t{a})"),
        },
    }
}

/// Powers of two are positive, and grow with their exponents.
fn facts_about_powers(path: &Path, script: &mut String) -> std::fmt::Result {
    let count = |node: &Node| match *node {
        Node::Binary(Operator::ShiftLeft | Operator::ShiftRight, _, count) => Some(count),
        _ => None,
    };
    let counts: Vec<_> = path.nodes.iter().filter_map(count).collect();
    for a in &counts {
        writeln!(script, "(assert (and (>= (power t{a}) 1) (=> (= t{a} 0) (= (power t{a}) 1))))")?;
        counts
            .iter()
            .try_for_each(|b| writeln!(script, "(assert (=> (<= t{a} t{b}) (<= (power t{a}) (power t{b}))))"))?;
    }
    Ok(())
}

fn query(path: &Path, theory: Theory, script: &mut String) -> std::fmt::Result {
    let is_integers = theory == Theory::Integers;
    writeln!(script, "(reset) (set-option :timeout {TIMEOUT_MILLISECONDS})")?;
    if is_integers {
        writeln!(script, "(define-const half Int {}) (declare-fun power (Int) Int)", 1_u64 << 63)?;
        writeln!(script, "(define-fun word ((x Int)) Bool (and (<= (- half) x) (< x half)))")?;
        ["And", "Or", "Xor"].iter().try_for_each(|name| writeln!(script, "(declare-fun bits{name} (Int Int) Int)"))?;
    } else {
        writeln!(script, "(set-logic QF_BV)")?;
    }
    for (index, &node) in path.nodes.iter().enumerate() {
        match node {
            Node::Variable(it) if is_integers => writeln!(script, "(declare-const v{it} Int) (assert (word v{it}))")?,
            Node::Variable(it) => writeln!(script, "(declare-const v{it} (_ BitVec 64))")?,
            _ => {}
        }
        match theory {
            Theory::Integers => writeln!(script, "(define-const t{index} Int {})", as_integer(path, node))?,
            Theory::BitVectors => writeln!(script, "(define-const t{index} (_ BitVec 128) {})", as_bit_vector(node))?,
        }
    }
    if is_integers {
        facts_about_powers(path, script)?;
    }
    for &(comparison, outcome) in &path.conditions {
        let (name, a, b) = match comparison {
            Comparison::Less(a, b) => (if is_integers { "<" } else { "bvslt" }, a, b),
            Comparison::Equal(a, b) => ("=", a, b),
        };
        writeln!(script, "(assert (= {outcome} ({name} t{a} t{b})))")?;
    }
    writeln!(script, "(check-sat)")
}

/// Z3's answer for each path.
fn ask(paths: &[&Path], theory: Theory) -> Vec<String> {
    let mut script = String::new();
    paths.iter().for_each(|path| query(path, theory, &mut script).unwrap());
    let mut z3 = Command::new("z3").arg("-in").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("z3 runs");
    let mut input = z3.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || input.write_all(script.as_bytes()).unwrap());
        z3.wait_with_output().unwrap()
    });
    let answers: Vec<_> = String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect();
    assert!(output.status.success() && answers.len() == paths.len(), "{answers:?}");
    answers
}

/// The verdict on a claim that is false along these paths.
pub fn judge(paths: &[Path]) -> Verdict {
    let is_bitwise = |node: &Node| matches!(node, Node::Binary(Operator::Or, ..));
    let (mut open, others): (Vec<_>, Vec<_>) = paths.iter().partition(|path| path.nodes.iter().any(is_bitwise));
    open.extend(others.iter().zip(ask(&others, Theory::Integers)).filter(|it| it.1 != "unsat").map(|it| *it.0));
    for path in open {
        match &*ask(&[path], Theory::BitVectors)[0] {
            "unsat" => {}
            "sat" => return Verdict::Refuted,
            _ => return Verdict::Unknown,
        }
    }
    Verdict::Proved
}
