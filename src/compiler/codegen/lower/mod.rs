//! Lowers a region to Cranelift's IR. Cranelift does not optimize it, so the peepholes are here.

mod calls;
mod conditions;
mod entrances;
mod exits;
mod floats;
mod frames;
mod headers;
mod numbers;
mod objects;
mod ops;
mod registers;
mod transfers;

use std::collections::BTreeMap;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I8, I64, Type};
use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder, SourceLoc, StackSlot, StackSlotData, StackSlotKind};
use smallvec::SmallVec;

use self::conditions::Condition;
use self::objects::{Marked, Mortality};
use super::emit::{Address, Emitter};
use super::schedule::{self, Point, Schedule};
use super::{Routine, SpillLocation, Spills, Stub, Symbol};
use crate::compiler::ir::{Block, BlockId, Edge, ExitId, Inst, Kind, Origin, Region, Terminator, Value};
use crate::compiler::settings::Settings;
use crate::compiler::trace::{ConstId, Trace};
use crate::layout::Key;
use crate::uops::{Helper, Known, Op, Ty};

/// What an IR value has become.
#[derive(Clone, Copy)]
enum Lowered {
    Nothing,
    Plain(clif::Value),
    Condition(Condition),
}

impl From<clif::Value> for Lowered {
    fn from(value: clif::Value) -> Lowered {
        Lowered::Plain(value)
    }
}

impl From<Condition> for Lowered {
    fn from(condition: Condition) -> Lowered {
        Lowered::Condition(condition)
    }
}

impl From<()> for Lowered {
    fn from((): ()) -> Lowered {
        Lowered::Nothing
    }
}

struct Lowering<'a, 'r> {
    emit: Emitter<'a>,
    region: &'r Region,
    trace: &'r Trace,
    spills: &'r Spills,
    schedule: &'r Schedule,
    point: Point,
    /// For each value, and then for the thread, its latest copy in a register.
    values: &'r mut [Lowered],
    /// Where that copy was made and last used.
    last_seen: &'r mut [Point],
    /// The values that are known not to be immortal.
    mortal: &'r mut [bool],
    marked: &'r [Option<Marked>],
    /// Those of the function that is being built.
    blocks: &'r mut [Option<clif::Block>],
    /// The cold block of each exit that some instruction takes.
    exit_blocks: BTreeMap<u32, clif::Block>,
    /// A part is given the buffer instead.
    spill_buffer: Option<StackSlot>,
    /// Its address, which folds into the loads and stores that use it.
    spill_base: clif::Value,
    /// Where sequences are passed to helpers. It grows to fit the longest.
    argument_buffer: StackSlot,
    /// That of the last helper that was called, if it has two.
    second_result: Option<clif::Value>,
    /// Results that this block's `Succeeds` instructions have computed on the way.
    checked: Vec<(Op, [Value; 2], clif::Value)>,
    reads_float_status: bool,
    tool_version: Option<u64>,
}

/// Builds the functions of a region, one after another.
pub struct Lowerer<'r> {
    region: &'r Region,
    trace: &'r Trace,
    schedule: &'r Schedule,
    spills: &'r Spills,
    /// The tables of [`Lowering`] that are as long as the region, which all its parts share.
    values: Vec<Lowered>,
    last_seen: Vec<Point>,
    mortal: Vec<bool>,
    marked: Vec<Option<Marked>>,
    blocks: Vec<Option<clif::Block>>,
    reads_float_status: bool,
    tool_version: Option<u64>,
}

impl<'r> Lowerer<'r> {
    pub fn new(
        region: &'r Region,
        trace: &'r Trace,
        schedule: &'r Schedule,
        spills: &'r Spills,
        settings: &Settings,
    ) -> Self {
        let (count, blocks) = (region.values.len(), vec![None; region.blocks.len()]);
        // A whole region has its arguments in registers at its start.
        let last_seen = vec![if schedule.parts.is_whole() { Point::default() } else { Point::NOWHERE }; count + 1];
        let (values, mortal) = (vec![Lowered::Nothing; count + 1], vec![false; count]);
        let reads_float_status = region.contains(Kind::ResetFloatStatus);
        let marked = objects::find_markers(region, trace, schedule);
        Lowerer {
            region,
            trace,
            schedule,
            spills,
            values,
            last_seen,
            mortal,
            marked,
            blocks,
            reads_float_status,
            tool_version: settings.tool_version,
        }
    }

    /// Builds the region's own function, or one of its parts, which must come in order. If `locate` is set, each
    /// instruction's source location is an index into the result.
    pub fn function(&mut self, mut emit: Emitter, part: Option<usize>, locate: bool) -> Vec<Origin> {
        let Lowerer { region, trace, schedule, spills, .. } = *self;
        let convention = emit.c_convention();
        let new_buffer = |emit: &mut Emitter, words: usize| {
            emit.builder.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8 * words as u32, 3))
        };
        let arguments = part.is_none().then(|| emit.begin(convention, Some(I64)));
        let spill_buffer = part.is_none().then(|| new_buffer(&mut emit, spills.size()));
        let spill_base = match spill_buffer {
            Some(buffer) => emit.ins().stack_addr(I64, buffer, 0),
            None => emit.begin::<1>(convention, Some(I64))[0],
        };
        let mut lowering = Lowering {
            argument_buffer: new_buffer(&mut emit, 0),
            emit,
            region,
            trace,
            spills,
            schedule,
            point: Point::default(),
            values: &mut self.values,
            last_seen: &mut self.last_seen,
            mortal: &mut self.mortal,
            marked: &self.marked,
            blocks: &mut self.blocks,
            exit_blocks: BTreeMap::new(),
            spill_buffer,
            spill_base,
            second_result: None,
            checked: Vec::new(),
            reads_float_status: self.reads_float_status,
            tool_version: self.tool_version,
        };
        if let Some([frame, thread]) = arguments {
            lowering.define_arguments(frame, thread);
            lowering.mark_frame(frame);
            lowering.count(0);
            lowering.forget_float_status();
        }
        let mut origins = Vec::new();
        match part.or(schedule.parts.is_whole().then_some(0)) {
            Some(part) => {
                lowering.body(&schedule.blocks[schedule.parts.ranges[part].clone()], locate.then_some(&mut origins))
            }
            None => lowering.call_parts(),
        }
        lowering.emit.finish();
        origins
    }
}

fn machine_type(ty: Ty) -> Type {
    match ty {
        Ty::Object | Ty::Int => I64,
        Ty::Float => F64,
        Ty::Bool => I8,
    }
}

impl Lowering<'_, '_> {
    fn body(&mut self, blocks: &[(BlockId, Point)], mut origins: Option<&mut Vec<Origin>>) {
        let region = self.region;
        for &(id, _) in blocks {
            let block = if schedule::is_cold(region, id) { self.emit.cold_block() } else { self.emit.block() };
            self.blocks[id.index()] = Some(block);
            for &param in &region[id].params {
                let value = self.emit.builder.append_block_param(block, machine_type(region[param].ty));
                self.values[param.index()] = value.into();
            }
        }
        match self.schedule.parts.is_whole() {
            true => self.jump(&Edge::to(BlockId::ENTRY)),
            false => self.enter_part(blocks.iter().map(|block| block.0)),
        }

        for &(id, start) in blocks {
            let block = &region[id];
            self.emit.switch(self.blocks[id.index()].expect("it can be reached"));
            self.point = start;
            self.checked.clear();
            block.params.iter().for_each(|&param| self.define(param, self.values[param.index()]));
            for (index, inst) in block.insts.iter().enumerate() {
                if let Some(origins) = &mut origins {
                    self.emit.builder.set_srcloc(SourceLoc::new(origins.len() as u32));
                    origins.push(inst.origin);
                }
                self.fetch_operands(inst);
                let lowered = self.inst(block, index);
                if self.reads_float_status && inst.kind.is_foreign() {
                    self.forget_float_status();
                }
                self.point.pass(inst.kind);
                if schedule::calls(inst.kind) {
                    self.checked.clear();
                }
                if let Some(result) = inst.result {
                    self.mortal[result.index()] = self.yields_mortal(inst);
                    self.define(result, lowered);
                }
            }
            block.end.operand().into_iter().for_each(|value| self.fetch(value));
            self.terminator(id);
        }
        self.emit.builder.set_srcloc(SourceLoc::default());
        self.exits();
        blocks.iter().for_each(|(id, _)| self.blocks[id.index()] = None);
    }

    /// The buffer as an argument. It is worked out anew if it can be, so that it holds no register until here.
    fn spill_address(&mut self) -> clif::Value {
        self.spill_buffer.map_or(self.spill_base, |buffer| self.emit.ins().stack_addr(I64, buffer, 0))
    }

    fn yields_mortal(&self, inst: &Inst) -> bool {
        match inst.kind {
            // Interning can make a string immortal at any time.
            Kind::Constant(id) => {
                let constant = &self.trace.constants()[id];
                !constant.immortal && constant.class != Some(Known::Unicode.into())
            }
            Kind::Call(Helper::NewTuple) => !inst.args.is_empty(),
            Kind::Call(Helper::NewInstance | Helper::NewList | Helper::NewCell | Helper::NewMethod) => true,
            Kind::Call(Helper::NewDict | Helper::NewSmallDict | Helper::NewFunction) => true,
            _ => false,
        }
    }

    /// Bumps one of the [`Symbol::Counters`].
    fn count(&mut self, counter: i32) {
        let counters = self.emit.symbol(Symbol::Counters);
        self.emit.bump(I64, Address(counters, 8 * counter), 1);
    }

    /// The bits of a value, if they are known now. That includes the addresses of constants.
    fn constant(&self, value: Value) -> Option<i64> {
        match self.spills.location(value) {
            SpillLocation::Constant(bits) => Some(bits as i64),
            _ => None,
        }
    }

    fn address_of(&self, id: ConstId) -> i64 {
        self.trace.constants()[id].address as i64
    }

    fn known(&self, known: Known) -> i64 {
        self.address_of(known.into())
    }

    /// A constant is made anew for each use, so that it becomes an immediate or at least holds no register for long.
    fn get(&mut self, value: Value) -> clif::Value {
        let info = self.region[value];
        match (self.constant(value), self.values[self.index_of(value)]) {
            (Some(bits), _) if info.ty == Ty::Float => self.emit.float(f64::from_bits(bits as u64)),
            (Some(bits), _) => self.emit.ins().iconst(machine_type(info.ty), bits),
            (_, Lowered::Plain(value)) => value,
            (_, Lowered::Condition(condition)) => self.flag(condition),
            (_, Lowered::Nothing) => panic!("{value:?} is used where it has not been computed"),
        }
    }

    fn args<const N: usize>(&mut self, inst: &Inst) -> [clif::Value; N] {
        std::array::from_fn(|index| self.get(inst.args[index]))
    }

    fn exit_of(&mut self, inst: &Inst) -> clif::Block {
        self.exit_block(inst.exit.unwrap_or_else(|| panic!("{:?} has no exit", inst.kind)))
    }

    fn exit_block(&mut self, exit: ExitId) -> clif::Block {
        *self.exit_blocks.entry(exit.0).or_insert_with(|| self.emit.cold_block())
    }

    fn jump(&mut self, edge: &Edge) {
        let Some(target) = self.blocks[edge.target.index()] else { return self.leave_part(edge) };
        let args: SmallVec<[BlockArg; 8]> = edge.args.iter().map(|&arg| self.get_in_passing(arg).into()).collect();
        self.emit.ins().jump(target, &args);
    }

    /// The target of an edge that needs no code of its own.
    fn block_of(&self, edge: &Edge) -> Option<clif::Block> {
        self.blocks[edge.target.index()].filter(|_| edge.args.is_empty())
    }

    fn branch(&mut self, condition: Value, edges: &[Edge; 2], preferred: usize) {
        let condition = self.condition(condition);
        let test = (!matches!(condition, Condition::Quiet(..))).then(|| match self.test(condition) {
            (value, sense) if sense == (preferred == 0) => (self.emit.opposite(value), !sense),
            test => test,
        });
        // Arguments are made on their own edge, where the other edge does not pay for them.
        let blocks = edges.each_ref().map(|edge| match self.block_of(edge) {
            Some(block) => block,
            None if schedule::is_cold(self.region, edge.target) => self.emit.cold_block(),
            None => self.emit.block(),
        });
        let ordered = |sense: bool| if sense { blocks } else { [blocks[1], blocks[0]] };
        if let Condition::Quiet(operation, sense) = condition {
            self.branch_on_quiet(operation, ordered(sense));
        } else if let Some((value, [nonzero, zero])) = test.map(|(value, sense)| (value, ordered(sense))) {
            self.emit.ins().brif(value, nonzero, &[], zero, &[]);
        }
        for (edge, block) in edges.iter().zip(blocks) {
            if self.block_of(edge).is_none() {
                self.emit.switch(block);
                self.jump(edge);
            }
        }
    }

    fn terminator(&mut self, id: BlockId) {
        let region = self.region;
        match &region[id].end {
            Terminator::Unreachable => _ = self.emit.ins().trap(clif::TrapCode::unwrap_user(1)),
            Terminator::Jump(edge) => self.jump(edge),
            Terminator::Branch(condition, edges) => self.branch(*condition, edges, self.schedule.preferred_edge(id)),
            Terminator::Exit(exit) => {
                let block = self.exit_block(*exit);
                self.emit.jump(block);
            }
            Terminator::Return(value) => {
                self.count(1);
                let value = self.get(*value);
                self.emit.ins().return_(&[value]);
            }
        }
    }

    #[expect(clippy::unit_arg, reason = "`()` converts to `Lowered::Nothing`, which keeps each arm on a line")]
    fn inst(&mut self, block: &Block, index: usize) -> Lowered {
        let inst = &block.insts[index];
        if let Some(lowered) = self.transfer(&block.insts, index) {
            return lowered;
        }
        match inst.kind {
            Kind::Nop | Kind::Constant(_) => Lowered::Nothing,
            Kind::Op(op) => self.op(op, inst),
            Kind::Succeeds(op) => self.succeeds(op, inst).into(),
            Kind::Guard(expected) => {
                let (condition, exit) = (self.condition(inst.args[0]), self.exit_of(inst));
                self.require(if expected { condition } else { !condition }, exit).into()
            }

            Kind::Same => self.compare(IntCC::Equal, inst).into(),
            Kind::HasClass(class) => {
                let [object] = self.args(inst);
                let actual = self.emit.get(object, Key::PyObject_ob_type);
                self.emit.compare(IntCC::Equal, actual, self.address_of(class)).into()
            }
            Kind::ClassOf => {
                let [object] = self.args(inst);
                self.emit.get(object, Key::PyObject_ob_type).into()
            }
            Kind::Address | Kind::Immortal => self.get(inst.args[0]).into(),
            Kind::Choose => self.choose(inst).into(),

            Kind::Box(number) => self.box_unless_boxed(number, inst).into(),
            Kind::BoxBool => {
                let [yes, no] = [Known::TrueObject, Known::FalseObject].map(|known| self.emit.word(self.known(known)));
                self.select(inst.args[0], yes, no).into()
            }
            Kind::IsCompact => {
                let [object] = self.args(inst);
                self.emit.is_compact(object).into()
            }
            Kind::Unbox(number) => self.unbox(number, inst).into(),
            Kind::UnboxWide => self.unbox_wide(inst).into(),

            Kind::Load(field) => self.load_field(field, inst).into(),
            Kind::Store(field) => self.store_field(field, inst),
            Kind::StoreNumber(field, number) => self.store_number(field, number, inst).into(),
            Kind::Call(Helper::SquareAsPower) => self.square(inst).into(),
            Kind::Call(helper) => self.call_helper(helper, inst),
            Kind::SecondResult => self.second_result.expect("it follows its call").into(),

            Kind::LoadSlot(slot) => self.load_slot(slot, inst).into(),
            Kind::SlotBits(slot) => self.slot_bits(slot, inst).into(),
            Kind::CloseSlot(_, release) => self.close_slot(release, inst).into(),
            Kind::Shadow(slot) => self.shadow(slot, inst).into(),
            Kind::StoreSlot(slot) => self.store_slot(slot, inst).into(),
            Kind::StoreSlotNumber(slot, number) => self.store_slot_number(slot, number, inst).into(),
            Kind::StackRef => self.stack_ref(inst).into(),
            Kind::SetPosition(code, offset) => {
                let [frame] = self.args(inst);
                self.set_position(frame, code, offset).into()
            }
            Kind::PushFrame(code) => self.push_frame(code, inst, &block.insts[index + 1..]).into(),
            Kind::CanPop => self.can_pop(inst).into(),
            Kind::PopFrame(code) => self.pop_frame(code, inst).into(),
            Kind::RunFrame(code) => self.run_frame(code, inst).into(),
            Kind::Recurse(frames) => self.recurse(frames, inst).into(),
            Kind::Resume => self.resume(inst).into(),
            Kind::CallInFrame => self.call_in_frame(inst).into(),

            Kind::IsValid => self.is_valid().into(),
            Kind::NoEvents => (!Condition::nonzero(self.events())).into(),
            Kind::CountPass => {
                let passes = Address(self.emit.symbol(Symbol::Counters), 24);
                let count = self.emit.load(I64, passes);
                let count = self.emit.ins().iadd_imm_s(count, 1);
                self.emit.store(passes, count);
                Condition::nonzero(self.emit.compare(IntCC::SignedGreaterThanOrEqual, count, 0)).into()
            }
            Kind::CountInstruction => self.count(4).into(),
            Kind::HasStackRoom => self.has_stack_room().into(),
            Kind::RecursionRemaining => self.recursion_remaining().into(),
            Kind::StressCheck => {
                let anything = self.emit.word(0);
                Condition::nonzero(self.emit.ask_stub(Stub::Saving(Routine::StressCheck), anything)).into()
            }
            Kind::ResetFloatStatus => self.reset_float_status().into(),
            Kind::HandleEvents => self.handle_events(inst).into(),

            Kind::Incref => self.incref_value(inst.args[0]).into(),
            Kind::Decref(release) => self.decref_value(release, inst).into(),
            Kind::Drop(_) | Kind::Holds(_) => panic!("{:?} is only for counting references", inst.kind),
        }
    }
}
