//! Which instructions need code of their own, and which values are needed at the start of each block.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockCall, Function, Inst, InstructionData, Opcode, Value};
use smallvec::SmallVec;

/// How a value comes to be where it is needed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// Nothing needs it.
    #[default]
    Unused,
    /// Its instruction computes it, and it is kept until its last use.
    Computed,
    /// It is a constant, or an address on the stack, and is made anew for each use.
    Constant(i64),
    StackAddress(i32),
    /// Its only user, which is in the same block, does the work of its instruction too. An intrinsic leaves it in the flags.
    Folded(Inst),
}

/// What the last user that was seen could do with a value's instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Role {
    #[default]
    Plain,
    /// It only asks whether the value is zero.
    Condition,
    /// It compares or tests it, which can be done in memory.
    Compared,
}

#[derive(Clone, Copy, Default)]
struct Use {
    is_shared: bool,
    role: Role,
    /// The block, and the number of stores and calls that had been passed, on the way back to the user.
    place: Option<(Block, u32)>,
}

pub struct Liveness {
    sources: Vec<Source>,
    /// The values of each block in turn, and where those of each begin.
    live_in: Vec<Value>,
    starts: Vec<u32>,
    /// How many edges lead to each block. It is 0 for one that cannot be reached, and for the entry.
    pub edge_counts: Vec<u32>,
}

pub fn edges(function: &Function, block: Block) -> &[BlockCall] {
    let (graph, last) = (&function.dfg, function.layout.last_inst(block).expect("a block has a terminator"));
    graph.insts[last].branch_destination(&graph.jump_tables, &graph.exception_tables)
}

pub fn has_effect(opcode: Opcode) -> bool {
    opcode.can_store() || opcode.is_call() || opcode.is_terminator()
}

/// Each block comes after those that it leads to, except along a loop's backward edge.
fn postorder(function: &Function) -> Vec<Block> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; function.dfg.num_blocks()]);
    let entry = function.layout.entry_block().expect("a function has a body");
    let mut path = vec![(entry, edges(function, entry).iter())];
    while let Some((block, remaining)) = path.last_mut() {
        match remaining.next().map(|edge| edge.block(&function.dfg.value_lists)) {
            Some(next) if !std::mem::replace(&mut is_seen[next.index()], true) => {
                path.push((next, edges(function, next).iter()))
            }
            Some(_) => {}
            None => (order.push(*block), path.pop()).0,
        }
    }
    order
}

/// Sorts pairs by their first parts, which are below `count`. Gives where each group starts, and the second parts.
fn grouped<T: Copy>(pairs: &[(u32, T)], count: usize) -> (Vec<u32>, Vec<T>) {
    let mut starts = vec![0; count + 1];
    pairs.iter().for_each(|&(key, _)| starts[key as usize] += 1);
    (1..=count).for_each(|key| starts[key] += starts[key - 1]);
    let mut items: Vec<_> = pairs.iter().map(|pair| pair.1).collect();
    for &(key, item) in pairs {
        starts[key as usize] -= 1;
        items[starts[key as usize] as usize] = item;
    }
    (starts, items)
}

impl Liveness {
    /// `slot_offsets` says where each stack slot lies. It gives up if the result would exceed `budget` entries.
    pub fn new(function: &Function, slot_offsets: &[i32], budget: usize) -> Option<Liveness> {
        let (graph, order) = (&function.dfg, postorder(function));
        let (mut sources, mut uses) =
            (vec![Source::Unused; graph.num_values()], vec![Use::default(); graph.num_values()]);
        // Each block that uses a value, unless the last use that was seen is in it too.
        let (mut users, mut homes) = (Vec::new(), vec![order[0]; graph.num_values()]);
        let (mut predecessors, mut barriers) = (Vec::new(), 0);
        for &block in &order {
            predecessors
                .extend(edges(function, block).iter().map(|edge| (edge.block(&graph.value_lists).as_u32(), block)));
            for inst in function.layout.block_insts(block).rev() {
                let (data, results) = (&graph.insts[inst], graph.inst_results(inst));
                let mut place = Some((block, barriers));
                if has_effect(data.opcode()) {
                    barriers += 1;
                    place = Some((block, barriers));
                } else if results.iter().all(|result| uses[result.index()].place.is_none()) {
                    continue;
                }
                for &result in results.iter().filter(|result| uses[result.index()].place.is_some()) {
                    let usage = uses[result.index()];
                    homes[result.index()] = block;
                    sources[result.index()] = source_of(data, inst, usage, (block, barriers), slot_offsets);
                    if matches!(sources[result.index()], Source::Folded(_)) && data.opcode() != Opcode::Call {
                        place = usage.place;
                    }
                }
                let is_folded = results.first().is_some_and(|it| matches!(sources[it.index()], Source::Folded(_)));
                for (index, value) in graph.inst_values(inst).enumerate() {
                    let usage = &mut uses[value.index()];
                    if usage.place.is_none_or(|earlier| earlier.0 != block) {
                        users.push((value.as_u32(), block));
                    }
                    let role = if index == 0 { role_of_first(function, data, is_folded) } else { Role::Plain };
                    *usage = Use { is_shared: usage.place.is_some(), role, place };
                }
            }
            for &param in graph.block_params(block).iter().filter(|param| uses[param.index()].place.is_some()) {
                (sources[param.index()], homes[param.index()]) = (Source::Computed, block);
            }
        }

        // A value is live in each block on a path back from a use to its definition.
        let (first_predecessors, predecessors) = grouped(&predecessors, graph.num_blocks());
        users.retain(|&(value, block)| sources[value as usize] == Source::Computed && homes[value as usize] != block);
        users.sort_unstable_by_key(|user| user.0);
        let (mut live, mut marks, mut pending) =
            (Vec::new(), vec![u32::MAX; graph.num_blocks()], SmallVec::<[Block; 16]>::new());
        for (value, block) in users {
            pending.push(block);
            while let Some(block) = pending.pop() {
                if block != homes[value as usize] && std::mem::replace(&mut marks[block.index()], value) != value {
                    live.push((block.as_u32(), Value::from_u32(value)));
                    let range =
                        first_predecessors[block.index()] as usize..first_predecessors[block.index() + 1] as usize;
                    pending.extend_from_slice(&predecessors[range]);
                }
            }
            (live.len() <= budget).then_some(())?;
        }
        let (starts, live_in) = grouped(&live, graph.num_blocks());
        let edge_counts = first_predecessors.windows(2).map(|pair| pair[1] - pair[0]).collect();
        Some(Liveness { sources, live_in, starts, edge_counts })
    }

    pub fn source(&self, value: Value) -> Source {
        self.sources[value.index()]
    }

    /// The block's own parameters are not among them.
    pub fn live_in(&self, block: Block) -> &[Value] {
        &self.live_in[self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }
}

fn source_of(data: &InstructionData, inst: Inst, usage: Use, here: (Block, u32), slot_offsets: &[i32]) -> Source {
    let has_one_user_here = !usage.is_shared && usage.place.is_some_and(|place| place.0 == here.0);
    let is_foldable = match data.opcode() {
        Opcode::Icmp | Opcode::Band | Opcode::Call => usage.role == Role::Condition,
        Opcode::Load => usage.role != Role::Plain && usage.place == Some(here),
        _ => false,
    };
    match *data {
        InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => Source::Constant(imm.bits()),
        InstructionData::UnaryIeee64 { imm, .. } => Source::Constant(imm.bits() as i64),
        InstructionData::StackAddr { stack_slot, offset, .. } => {
            Source::StackAddress(slot_offsets[stack_slot.index()] + i32::from(offset))
        }
        _ if is_foldable && has_one_user_here => Source::Folded(inst),
        _ => Source::Computed,
    }
}

fn role_of_first(function: &Function, data: &InstructionData, is_folded: bool) -> Role {
    let is_zero = |value| {
        let definition = function.dfg.value_def(value).inst().map(|inst| function.dfg.insts[inst]);
        matches!(definition, Some(InstructionData::UnaryImm { imm, .. }) if imm.bits() == 0)
    };
    match *data {
        InstructionData::IntCompare { cond: IntCC::Equal | IntCC::NotEqual, args, .. } if is_zero(args[1]) => {
            Role::Condition
        }
        InstructionData::IntCompare { .. } => Role::Compared,
        InstructionData::Binary { opcode: Opcode::Band, .. } if is_folded => Role::Compared,
        _ if matches!(data.opcode(), Opcode::Brif | Opcode::Select) => Role::Condition,
        _ => Role::Plain,
    }
}
