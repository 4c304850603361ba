//! Machine code against `ops::evaluate`, on random regions. With the emulator preloaded, the code is aarch64's.

use std::sync::Mutex;

use uoplift::compiler::codegen::{self, Addresses, Routine, Spills, StandIns, Symbol, Target};
use uoplift::compiler::ir::{Def, Exit, ExitId, ExitKind, Inst, Kind, Origin, Region, Snapshot, Terminator, Value};
use uoplift::compiler::settings::Settings;
use uoplift::compiler::trace::{Link, StepId, Trace, text};
use uoplift::loader::{self, Emulator};
use uoplift::uops::ops::{INT_LIMIT, evaluate};
use uoplift::uops::{Field, Helper, Op, Storage, Ty};

const REGIONS: usize = 1500;
const RUNS: usize = 8;
const INPUTS: usize = 4;

struct Random(u64);

impl Random {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed ^ mixed >> 31
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.bits() as usize % choices.len()]
    }

    /// Often at an edge of the type.
    fn value(&mut self, ty: Ty) -> u64 {
        let (any, power) = (self.bits() as i64 >> (self.bits() % 64), 1_i64 << (self.bits() % 64));
        let int =
            self.pick(&[0, 1, -1, 3, 7, 10, -5, 63, 64, i64::MIN, i64::MAX, power, power.wrapping_sub(1), any, any]);
        let edge = self.pick(&[-0.0, 0.5, -2.5, f64::NAN, f64::INFINITY, f64::MIN_POSITIVE, 5e-324, 2_f64.powi(1023)]);
        match ty {
            Ty::Float => self.pick(&[int as f64, int as f64 / 3.0, edge, INT_LIMIT, -INT_LIMIT]).to_bits(),
            Ty::Bool => self.bits() & 1,
            _ => int as u64,
        }
    }
}

fn field_of(storage: Storage) -> Field {
    let is_array = |field: &&Field| field.info().storage == storage && field.info().offset.is_none();
    *Field::ALL.iter().filter(is_array).find(|field| field.info().stride > Some(1)).expect("arrays have such items")
}

fn has_floats(op: &Op) -> bool {
    op.info().result == Ty::Float || op.info().params.contains(&Ty::Float) || op.info().name.contains("single")
}

/// How far the evaluator's bits for a value are those of every processor.
#[derive(Clone, Copy, PartialEq)]
enum Certainty {
    Exact,
    AnyNan,
    /// It has been computed from the bits of a NaN.
    Unknown,
}

fn certainty(op: Op, args: &[Certainty], result: u64) -> Certainty {
    let reads_bits = matches!(op, Op::FloatBits | Op::FloatToSingle | Op::IsQuietSum | Op::IsQuietProduct);
    let is_single = matches!(op, Op::SingleAdd | Op::SingleSubtract | Op::SingleMultiply | Op::SingleDivide);
    if args.contains(&Certainty::Unknown)
        || reads_bits && args.contains(&Certainty::AnyNan)
        || is_single && f32::from_bits(result as u32).is_nan()
    {
        Certainty::Unknown
    } else if op.info().result == Ty::Float && f64::from_bits(result).is_nan() {
        Certainty::AnyNan
    } else {
        Certainty::Exact
    }
}

/// A straight line of ops, whose exits each keep some of the values so far.
struct Generator<'a> {
    random: &'a mut Random,
    region: Region,
    insts: Vec<Inst>,
    values: Vec<Value>,
}

impl Generator<'_> {
    fn emit(&mut self, kind: Kind, args: &[Value], ty: Ty) -> Value {
        let result = self.region.add_value(ty, Def::Computed, false);
        self.insts.push(Inst { result: Some(result), ..Inst::new(kind, args, Origin { step: StepId(0), uop: 0 }) });
        self.values.push(result);
        result
    }

    fn exit(&mut self, owned: Vec<Value>) -> ExitId {
        let snapshot = self.region.add_snapshot(Snapshot::default());
        let kind = ExitKind::Unrecorded(Link::Retry);
        self.region.add_exit(Exit { kind, step: StepId(0), snapshot, dying: Vec::new(), owned })
    }

    fn guard(&mut self, condition: Value, expected: bool) {
        let owned = self.values.iter().copied().filter(|_| self.random.bits().is_multiple_of(3)).collect();
        let exit = Some(self.exit(owned));
        self.insts.push(Inst { exit, ..Inst::new(Kind::Guard(expected), &[condition], self.insts[0].origin) });
    }

    fn operand(&mut self, ty: Ty) -> Value {
        let computed: Vec<_> = self.values.iter().copied().filter(|&value| self.region[value].ty == ty).collect();
        if computed.is_empty() || self.random.bits().is_multiple_of(3) {
            return self.region.fixed(ty, Def::Bits(self.random.value(ty)));
        }
        self.random.pick(&computed)
    }

    fn op(&mut self, op: Op) {
        let args: Vec<_> = op.info().params.iter().map(|&ty| self.operand(ty)).collect();
        if matches!(op, Op::Quotient | Op::Modulo) {
            let zero = self.region.int(0);
            for (order, arg) in [Op::LessEqual, Op::Less].into_iter().zip(&args) {
                let is_in_domain = self.emit(Kind::Op(order), &[zero, *arg], Ty::Bool);
                self.guard(is_in_domain, true);
            }
        } else if op.info().exits {
            let succeeds = self.emit(Kind::Succeeds(op), &args, Ty::Bool);
            self.guard(succeeds, true);
        }
        let result = self.emit(Kind::Op(op), &args, op.info().result);
        if op.info().result == Ty::Bool && self.random.bits().is_multiple_of(8) {
            let expected = self.random.bits() & 1 == 1;
            self.guard(result, expected);
        }
    }

    /// The region reads its ints, and then its floats, from the array that it is given as its frame.
    fn region(random: &mut Random, ops: &[Op]) -> Region {
        let mut this = Generator { random, region: Region::default(), insts: Vec::new(), values: Vec::new() };
        let inputs = this.region.fixed(Ty::Int, Def::Frame);
        for index in 0..if ops.iter().any(has_floats) { 2 * INPUTS } else { INPUTS } {
            let storage = if index < INPUTS { Storage::I64 } else { Storage::F64 };
            let index = this.region.int(index as i64);
            this.emit(Kind::Load(field_of(storage)), &[inputs, inputs, index], storage.ty());
        }
        for _ in 0..=this.random.bits() % 80 {
            let op = this.random.pick(ops);
            this.op(op);
        }
        let (block, exit) = (this.region.add_block(), this.exit(this.values.clone()));
        this.region[block].insts = this.insts;
        this.region[block].end = Terminator::Exit(exit);
        this.region
    }
}

/// The exit that the region takes, if that is certain, and the values by then. `seen` collects the ops that ran.
fn interpret(region: &Region, inputs: &[u64], seen: &mut Vec<Op>) -> Option<(ExitId, Vec<u64>, Vec<Certainty>)> {
    let mut certain = vec![Certainty::Exact; region.values.len()];
    let mut bits: Vec<_> =
        (0..region.values.len() as u32).map(|value| region.bits(Value(value)).unwrap_or(0)).collect();
    for inst in &region.blocks[0].insts {
        let args: Vec<_> = inst.args.iter().map(|arg| bits[arg.index()]).collect();
        let known: Vec<_> = inst.args.iter().map(|arg| certain[arg.index()]).collect();
        let result = match inst.kind {
            Kind::Guard(_) | Kind::Succeeds(_) if known.contains(&Certainty::Unknown) => return None,
            Kind::Guard(expected) if args[0] == u64::from(expected) => continue,
            Kind::Guard(_) => return Some((inst.exit.unwrap(), bits, certain)),
            Kind::Succeeds(op) => evaluate(op, &args).is_some().into(),
            Kind::Op(op) => {
                seen.push(op);
                let result = evaluate(op, &args).unwrap();
                certain[inst.result.unwrap().index()] = certainty(op, &known, result);
                result
            }
            _ => inputs[args[2] as usize],
        };
        bits[inst.result.unwrap().index()] = result;
    }
    Some((region.blocks[0].end.exit().unwrap(), bits, certain))
}

/// A runtime whose exit routine copies the spill buffer and returns the exit's number.
#[derive(Default)]
struct Recorder {
    counters: Mutex<[u64; 4]>,
    buffer: Mutex<Vec<u64>>,
}

extern "C" fn copy_buffer(recorder: &Recorder, buffer: *const u64) -> usize {
    let mut copy = recorder.buffer.lock().unwrap();
    // SAFETY: the copy has been given the buffer's size.
    unsafe { buffer.copy_to(copy.as_mut_ptr(), copy.len()) };
    copy[Spills::EXIT as usize] as usize
}

impl Addresses for Recorder {
    fn address(&self, symbol: Symbol) -> usize {
        match symbol {
            Symbol::Routine(Routine::Exit) => copy_buffer as *const () as usize,
            Symbol::Context => std::ptr::from_ref(self) as usize,
            Symbol::Counters => self.counters.lock().unwrap().as_mut_ptr() as usize,
            _ => StandIns.address(symbol),
        }
    }
}

impl Recorder {
    fn run(&self, entry: usize, spills: &Spills, inputs: &[u64]) -> (ExitId, Vec<u64>) {
        self.buffer.lock().unwrap().resize(spills.size(), 0);
        // SAFETY: this is a region's type, and these regions only read their inputs.
        let entry: extern "C" fn(*const u64, usize) -> usize = unsafe { std::mem::transmute(entry) };
        (ExitId(entry(inputs.as_ptr(), 0) as u32), self.buffer.lock().unwrap().clone())
    }
}

fn any_trace() -> Trace {
    text::parse("uoplift-trace 1\nconst $f = code \"f\" locals 1\nin $f\n- _NOP next exit\n").unwrap()
}

/// Gives the number of regions that the single pass compiled.
fn compare_with_the_evaluator(ops: &[Op], single_pass: bool) -> usize {
    let (mut random, trace, recorder, mut seen) = (Random(1), any_trace(), Recorder::default(), Vec::new());
    let mut settings = Settings::default();
    (settings.verify, settings.single_pass) = (true, single_pass);
    let mut in_one_pass = 0;
    for _ in 0..REGIONS {
        let region = Generator::region(&mut random, ops);
        let loaded = loader::load(&region, &trace, &recorder, &settings).unwrap();
        in_one_pass += usize::from(loaded.is_single_pass);
        for _ in 0..RUNS {
            let types = [[Ty::Int; INPUTS], [Ty::Float; INPUTS]];
            let inputs: Vec<_> = types.as_flattened().iter().map(|&ty| random.value(ty)).collect();
            let (exit, buffer) = recorder.run(loaded.code.address(), &loaded.spills, &inputs);
            let Some((expected_exit, expected, certain)) = interpret(&region, &inputs, &mut seen) else { continue };
            assert_eq!(exit, expected_exit, "{inputs:x?} {:#?}", region.blocks[0].insts);
            for &value in &region[exit].owned {
                let (found, wanted) = (loaded.spills.source(exit, value).read(&buffer), expected[value.index()]);
                let agrees = match certain[value.index()] {
                    Certainty::Exact => found == wanted,
                    Certainty::AnyNan => f64::from_bits(found).is_nan(),
                    Certainty::Unknown => true,
                };
                let definition = region.blocks[0].insts.iter().find(|inst| inst.result == Some(value));
                assert!(agrees, "{found:x}, not {wanted:x}: {definition:?}");
            }
        }
    }
    assert_eq!(recorder.counters.lock().unwrap()[0], (REGIONS * RUNS) as u64);
    for op in ops {
        assert!(seen.iter().filter(|&seen| seen == op).count() > 100, "{op:?} has hardly run");
    }
    in_one_pass
}

#[test]
fn ops_and_exits_agree_with_the_evaluator() {
    assert_eq!(compare_with_the_evaluator(Op::ALL, false), 0);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_single_pass_agrees_with_the_evaluator_or_leaves_the_region_to_cranelift() {
    let has_no_floats: Vec<_> = Op::ALL.iter().copied().filter(|op| !has_floats(op)).collect();
    let in_one_pass = compare_with_the_evaluator(&has_no_floats, true);
    assert!(if Emulator::preloaded().is_some() { in_one_pass == 0 } else { in_one_pass > REGIONS / 5 });
    assert!(compare_with_the_evaluator(Op::ALL, true) < REGIONS / 5);
}

#[test]
#[ignore = "needs the emulator"]
fn the_aarch64_entry_stub_passes_on_four_arguments() {
    // add x0, x0, x1, lsl 8; add x0, x0, x2, lsl 16; add x0, x0, x3, lsl 24; ret
    let handler = [0x8b01_2000_u32, 0x8b02_4000, 0x8b03_6000, 0xd65f_03c0].map(u32::to_le_bytes);
    let code = [Target::Aarch64.entry_moves().map(u64::to_le_bytes).as_flattened(), handler.as_flattened()].concat();
    // SAFETY: the emulator gives a function of this type, and the code touches no memory.
    let entry: extern "C" fn(usize, usize) -> u32 =
        unsafe { std::mem::transmute(Emulator::preloaded().unwrap().install(&code, true)) };
    // The emulator starts each saved register at its number plus the first argument.
    assert_eq!(entry(100, 0).to_le_bytes(), [120, 121, 122, 123]);
}

#[test]
fn every_target_maps_its_code_to_uops() {
    let (region, trace) = (Generator::region(&mut Random(2), Op::ALL), any_trace());
    for target in Target::ALL {
        let assembly = codegen::assemble(&region, &trace, target).unwrap();
        assert!(assembly.origins.is_sorted_by(|a, b| a.0.end <= b.0.start));
        assert!(assembly.origins.last().unwrap().0.end as usize <= assembly.bytes.len());
    }
}

#[test]
fn a_call_and_its_second_result_stay_in_one_block() {
    let trace = text::parse(include_str!("../traces/replay/any_sequence_version_1.trace")).unwrap();
    let mut settings = Settings::default();
    // With so little memory, blocks are cut after every instruction.
    settings.working_memory = Some(1);
    let region = uoplift::compiler::pipeline::optimize(&trace, &settings).unwrap().region;
    let long: Vec<_> = region.blocks.iter().map(|block| &block.insts[..]).filter(|insts| insts.len() > 1).collect();
    assert!(!long.is_empty());
    for insts in long {
        let ends = [insts[0].kind, insts[insts.len() - 1].kind];
        assert_eq!(ends, [Kind::Call(Helper::ItemAt), Kind::SecondResult]);
    }
}
